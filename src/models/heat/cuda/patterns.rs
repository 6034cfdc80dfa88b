//! Where a lattice's coefficients are alike, so that a march need not read them.

use std::collections::HashMap;

use super::padded_index::PaddedIndex;
use crate::stencil::{LANES, SINK, Stencil};
use halite_grid::{Region, X, Y};

/// The twin of the type in `march.cu`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    Plain,
    Striped,
    Mixed,
}

impl Pattern {
    /// The time of a row, over a plain one's.
    pub fn cost(self) -> f64 {
        match self {
            Self::Plain => 1.0,
            Self::Striped => 2.0,
            Self::Mixed => 4.0,
        }
    }
}

/// The most frequent brick whose nodes are alike, free, and without a sink.
pub fn common_brick(stencil: &Stencil) -> Option<u32> {
    let mut counts: HashMap<u32, usize> = HashMap::new();
    for run in stencil.index.chunk_by(|a, b| a == b).filter(|run| run.len() > 1) {
        *counts.entry(run[0]).or_default() += run.len();
    }
    let is_free_without_sink =
        |brick| stencil.weights(brick)[0] > 0.0 && stencil.brick(brick)[SINK * LANES] == 0.0;
    counts.retain(|&brick, _| stencil.is_uniform(brick) && is_free_without_sink(brick));
    counts.into_iter().max_by_key(|&(brick, count)| (count, brick)).map(|(brick, _)| brick)
}

/// Cuts a strip where its pattern changes within `depth` nodes.
pub fn stretches(
    index: &PaddedIndex,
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
