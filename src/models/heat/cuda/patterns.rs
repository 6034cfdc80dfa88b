//! Where a lattice's coefficients are alike, so that a march need not read them.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::padded_index::{PaddedIndex, fetch};
use crate::kernels::Lattice;
use crate::stencil::{LANES, SINK, WEIGHT};
use halite_base::Result;
use halite_device::Real;
use halite_device::cuda::Cuda;
use halite_grid::{Region, X, Y};

/// The common brick is looked for among this many of the most frequent.
const CANDIDATES: usize = 8;

/// The twin of the type in `march.cu`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    Plain,
    Striped,
    Mixed,
    Varying,
}

impl Pattern {
    /// The time of a row, over a plain one's.
    pub fn cost(self) -> f64 {
        match self {
            // A varying row has no others beside it.
            Self::Plain | Self::Varying => 1.0,
            Self::Striped => 2.0,
            Self::Mixed => 4.0,
        }
    }
}

/// A frequent brick whose nodes are alike, free, and without a sink: its number, and the columns of a node.
pub fn common_brick<T: Real>(
    cuda: &Cuda,
    lattice: &Lattice<Cuda, T>,
    columns: usize,
    index: &PaddedIndex<T>,
) -> Result<Option<(u32, Vec<T>)>> {
    let (own_bricks, mut counts) = (lattice.bricks.len() / (columns * LANES), HashMap::<u32, usize>::new());
    for run in
        index.bricks.chunk_by(|a, b| a == b).filter(|run| run.len() > 1 && (run[0] as usize) < own_bricks)
    {
        *counts.entry(run[0]).or_default() += run.len();
    }
    let mut numbers: Vec<u32> = counts.keys().copied().collect();
    numbers.sort_unstable_by_key(|number| (Reverse(counts[number]), *number));
    numbers.truncate(CANDIDATES);
    let bricks = fetch(cuda, lattice, columns, &numbers)?;
    let mut candidates = numbers.into_iter().zip(bricks.as_chunks::<LANES>().0.chunks(columns));
    let common = candidates.find(|(_, brick)| {
        let is_uniform = brick.iter().all(|column| *column == [column[0]; LANES]);
        is_uniform && brick[WEIGHT][0] > T::ZERO && brick[SINK][0] == T::ZERO
    });
    Ok(common.map(|(number, brick)| (number, brick.iter().map(|column| column[0]).collect())))
}

/// Cuts a strip where its pattern changes within `depth` nodes.
pub fn stretches<T>(
    index: &PaddedIndex<T>,
    common: Option<u32>,
    depth: usize,
    strip: &Region,
) -> Vec<(Region, Pattern)> {
    let reach = depth as isize;
    let [first, last] =
        [strip.start[X] - reach, strip.end[X] + reach - 1].map(|i| (i + LANES as isize) as usize / LANES);
    let rows: Vec<_> = (strip.start[Y] - reach..strip.end[Y] + reach)
        .map(|j| (j, &index.bricks[(j + reach) as usize * index.segments..][first..=last]))
        .collect();
    let (mut stretches, mut done) = (Vec::new(), strip.start[Y]);
    // A shorter one would not repay the rows that it reads twice.
    for run in rows.chunk_by(|a, b| a.1 == b.1).filter(|run| run.len() >= 4 * depth) {
        let (start, end) = (run[0].0 + reach, run[run.len() - 1].0 + 1 - reach);
        let is_plain = run[0].1.iter().all(|&brick| Some(brick) == common);
        let pattern = if is_plain { Pattern::Plain } else { Pattern::Striped };
        stretches
            .extend([(strip.with(Y, done..start), Pattern::Mixed), (strip.with(Y, start..end), pattern)]);
        done = end;
    }
    stretches.push((strip.with(Y, done..strip.end[Y]), Pattern::Mixed));
    stretches.retain(|(stretch, _)| !stretch.is_empty());
    stretches
}
