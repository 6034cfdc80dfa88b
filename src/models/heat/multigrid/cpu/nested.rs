//! Restriction and prolongation between two lattices. A block may reach into the finer one's halo, where
//! residuals are 0 and corrections do no harm.

use crate::multigrid::regular::Nesting;
use halite_device::cpu::Pool;
use halite_grid::{X, Y, Z};

const COARSE: usize = 0;
const FINE: usize = 1;
/// With fewer entries than this, waking a thread costs more than it gives.
const FEWEST_ENTRIES: usize = 8192;

/// Runs `work(j, k, offset, row)` on the stored rows of one level that belong to coarse row (j, k), each
/// from its first such node on.
fn for_rows(
    pool: &Pool,
    nesting: &Nesting,
    level: usize,
    values: &mut [f64],
    work: impl Fn(usize, usize, usize, &mut [f64]) + Sync,
) {
    let first = nesting.first[level] as usize;
    let [row, plane] = nesting.strides[level].map(|stride| stride as usize);
    let shift = if level == FINE { nesting.halving } else { [0; 3] };
    let width = (nesting.nodes[X] as usize) << shift[X];
    pool.for_chunks(&mut values[first / row * row..], row, FEWEST_ENTRIES.div_ceil(row), |n, values| {
        let (j, k) = ((n % (plane / row)) >> shift[Y], (n / (plane / row)) >> shift[Z]);
        if j < nesting.nodes[Y] as usize && k < nesting.nodes[Z] as usize {
            work(j, k, first + n * row, &mut values[first % row..][..width]);
        }
    });
}

pub fn restrict(pool: &Pool, nesting: &Nesting, fine: &[f64], coarse: &mut [f64]) {
    for_rows(pool, nesting, COARSE, coarse, |j, k, _, sums| {
        sums.fill(0.0);
        for row in nesting.rows(j, k).1.map(|start| &fine[start..]) {
            match nesting.halving[X] {
                0 => sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value),
                _ => sums.iter_mut().zip(row.as_chunks().0).for_each(|(sum, [a, b])| *sum += a + b),
            }
        }
    });
}

pub fn prolong(pool: &Pool, nesting: &Nesting, free: &[u32], coarse: &[f64], fine: &mut [f64]) {
    let shift = nesting.halving[X];
    for_rows(pool, nesting, FINE, fine, |j, k, start, row| {
        let parents = coarse[nesting.rows(j, k).0..].chunks(32 >> shift);
        for ((values, parents), start) in row.chunks_mut(32).zip(parents).zip((start..).step_by(32)) {
            let words =
                u64::from(free[start / 32]) | u64::from(free.get(start / 32 + 1).copied().unwrap_or(0)) << 32;
            match (words >> (start % 32)) as u32 {
                0 => {}
                u32::MAX if shift == 1 => {
                    for (pair, parent) in values.as_chunks_mut::<2>().0.iter_mut().zip(parents) {
                        *pair = pair.map(|value| value + parent);
                    }
                }
                bits => {
                    for (n, value) in values.iter_mut().enumerate().filter(|(n, _)| bits >> n & 1 == 1) {
                        *value += parents[n >> shift];
                    }
                }
            }
        }
    });
}
