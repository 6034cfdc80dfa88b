//! The coefficients in a block's halo, which a pass of several sweeps needs too.

use std::array::from_fn;
use std::collections::HashMap;

use crate::kernels::Lattice;
use crate::stencil::{LANES, segments_in_row};
use halite_base::Result;
use halite_comm::Comm;
use halite_device::cuda::Cuda;
use halite_device::{Device, Real};
use halite_exchange::Borders;
use halite_grid::{Split, X, Y};

/// The most that a 2D brick has.
const COLUMNS: usize = 8;

/// An index of a 2D lattice's bricks over all stored rows, with one segment more at either end of each.
pub struct PaddedIndex<T> {
    pub bricks: Vec<u32>,
    pub segments: usize,
    /// Bricks with nodes of the halo, whose numbers go on from the lattice's.
    pub added: Vec<T>,
}

/// Some of a lattice's bricks, one after another.
pub fn fetch<T: Real>(
    cuda: &Cuda,
    lattice: &Lattice<Cuda, T>,
    columns: usize,
    numbers: &[u32],
) -> Result<Vec<T>> {
    let length = columns * LANES;
    let places = numbers.iter().flat_map(|&number| number as usize * length..(number as usize + 1) * length);
    cuda.gather(&lattice.bricks, &places.collect::<Vec<_>>())
}

impl<T: Real> PaddedIndex<T> {
    /// Off the lattice, no node exists. Collective.
    pub fn exchange(
        cuda: &Cuda,
        comm: &Comm,
        split: &Split,
        lattice: &Lattice<Cuda, T>,
        columns: usize,
    ) -> Result<Self> {
        let (block, length) = (lattice.block, columns * LANES);
        let (local, padded, own_segments) = (block.local(), block.padded(), segments_in_row(&block));
        let index = comm.agree(cuda.read(&lattice.index, 0..lattice.index.len()))?;
        let brick_at = |[i, j, _]: [isize; 3]| index[j as usize * own_segments + i as usize / LANES];

        let borders = Borders::of_halos(split, comm.rank(), &block);
        let mut numbers: Vec<u32> = borders.sent().map(|place| brick_at(padded.cell_at(place))).collect();
        numbers.sort_unstable();
        numbers.dedup();
        let fetched = comm.agree(fetch(cuda, lattice, columns, &numbers))?;
        let fetched: HashMap<u32, &[T]> = numbers.into_iter().zip(fetched.chunks(length)).collect();
        let received = borders.exchange(comm, |place| -> [T; COLUMNS] {
            let node = padded.cell_at(place);
            let lane = &fetched[&brick_at(node)][node[X] as usize % LANES..];
            from_fn(|column| lane.get(column * LANES).copied().unwrap_or(T::ZERO))
        })?;
        let mut received_by_segment = HashMap::<[isize; 2], Vec<_>>::new();
        for ([i, j, _], values) in borders.received().map(|place| padded.cell_at(place)).zip(received) {
            let lane = i.rem_euclid(LANES as isize) as usize;
            received_by_segment.entry([i.div_euclid(LANES as isize), j]).or_default().push((lane, values));
        }

        // Where a neighbor's bricks equal the block's own, its rows are seen to continue those.
        let bytes = |brick: &[T]| bytemuck::cast_slice::<T, u8>(brick).to_vec();
        let mut known: HashMap<_, _> =
            fetched.iter().map(|(&number, brick)| (bytes(brick), number)).collect();
        let (mut bricks, mut added) = (Vec::new(), Vec::new());
        for j in padded.range(Y) {
            for segment in -1..=own_segments as isize {
                let first = [segment * LANES as isize, j, 0];
                let (own, theirs) =
                    (local.contains(first).then(|| brick_at(first)), received_by_segment.get(&[segment, j]));
                if let (Some(own), None) = (own, theirs) {
                    bricks.push(own);
                    continue;
                }
                // An own segment that reaches into the halo has a node that was sent.
                let mut brick = own.map_or_else(|| vec![T::ZERO; length], |own| fetched[&own].to_vec());
                for (lane, values) in theirs.into_iter().flatten() {
                    (0..columns).for_each(|column| brick[column * LANES + lane] = values[column]);
                }
                bricks.push(*known.entry(bytes(&brick)).or_insert_with(|| {
                    added.extend(brick);
                    ((lattice.bricks.len() + added.len()) / length - 1) as u32
                }));
            }
        }
        Ok(Self { bricks, segments: own_segments + 2, added })
    }
}
