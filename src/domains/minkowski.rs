//! Minkowski functionals, from the distinct vertices, edges, faces and cubes of a mask's closed cells
//! (Michielsen and De Raedt 2001).

use std::array::from_fn;
use std::sync::atomic::{AtomicU64, Ordering};

use super::mask::Mask;
use super::space::Space;
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_grid::{X, Y, Z};

/// In the order of `outputs::FUNCTIONALS`. The mask must have its ghosts. Collective.
pub fn functionals(comm: &Comm, pool: &Pool, space: &Space, mask: &Mask) -> [f64; 4] {
    let [vertices, edges, faces, cubes] = comm.sum(count(pool, space, mask)).map(|count| count as f64);
    // A 2D lattice is counted as one layer between walls, whose faces are no part of the perimeter.
    let on_walls = if space.grid.dimensions == 2 { 2.0 * cubes } else { 0.0 };
    [
        cubes / space.grid.cells() as f64,
        2.0 * faces - 6.0 * cubes - on_walls,
        vertices - edges + faces - cubes,
        (3.0 * cubes - 2.0 * faces + edges) / 2.0,
    ]
}

/// Each cell counts what starts at its lowest corner. Beyond a wall, a layer of empty cells counts the rest.
fn count(pool: &Pool, space: &Space, mask: &Mask) -> [u64; 4] {
    let own = mask.region;
    let size: [usize; 3] = from_fn(|axis| {
        own.size()[axis] + usize::from(!space.periodic[axis] && own.end[axis] == space.cells.end[axis])
    });
    let nothing = vec![0; Mask::row_words(&own)];
    let row = |j: isize, k: isize| if j < own.end[Y] && k < own.end[Z] { mask.row(j, k) } else { &nothing };
    let count_row = |mut counts: [u64; 4], n: usize| {
        let (j, k) = (own.start[Y] + (n % size[Y]) as isize, own.start[Z] + (n / size[Y]) as isize);
        let (rows, mut carries) = ([row(j, k), row(j - 1, k), row(j, k - 1), row(j - 1, k - 1)], [0; 4]);
        for word in 0..nothing.len() {
            let counted = u64::MAX.unbounded_shr((64 * word + 63).saturating_sub(size[X]) as u32)
                & !u64::from(word == 0);
            let [here, south, below, diagonal] = rows.map(|row| row[word]);
            // Of the cells, faces and edges that run along x, by their dimension. At their low ends lies one less.
            let along_x =
                [(3, here), (2, here | south), (2, here | below), (1, here | south | below | diagonal)];
            for ((dimension, bits), carry) in along_x.into_iter().zip(&mut carries) {
                counts[dimension] += u64::from((bits & counted).count_ones());
                counts[dimension - 1] += u64::from(((bits | bits << 1 | *carry) & counted).count_ones());
                *carry = bits >> 63;
            }
        }
        counts
    };
    let totals: [AtomicU64; 4] = Default::default();
    pool.for_ranges(size[Y] * size[Z], Mask::GRAIN.div_ceil(nothing.len()), &|rows| {
        for (total, count) in totals.iter().zip(rows.fold([0; 4], count_row)) {
            total.fetch_add(count, Ordering::Relaxed);
        }
    });
    totals.map(AtomicU64::into_inner)
}
