//! The coefficients of a block's nodes.
//!
//! A row is cut into segments of `LANES` nodes, and each segment names a *brick* that holds its
//! coefficients, a column after another. Equal bricks are stored once, so a uniform region costs an
//! index for each segment, and its one brick stays in the cache.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::params::{Method, Params};
use halite_base::{Error, Result};
use halite_device::cpu::Pool;
use halite_grid::{Block, X, Y};

/// This and the columns are the twins of those in `physics.cuh`.
pub const LANES: usize = 16;
/// H, and in a free node of an implicit step also its inertia.
pub const SINK: usize = 0;
/// The part of b that does not depend on t.
pub const LOAD: usize = 1;
/// What a sweep multiplies r by. It is 0 unless the node is free.
pub const WEIGHT: usize = 2;
/// G toward −x, +x, −y and so on. In a transient, the inertia follows: C/(θ dt), but C until `prepare`.
pub const LINKS: usize = 3;

pub struct Stencil {
    pub block: Block,
    pub columns: usize,
    pub bricks: Vec<f64>,
    /// The brick of each segment, in C order.
    pub index: Vec<u32>,
}

/// One lane of a brick.
#[derive(Clone, Copy)]
pub struct Lane<'a>(&'a [f64]);

impl Lane<'_> {
    #[inline]
    pub fn get(self, column: usize) -> f64 {
        self.0[column * LANES]
    }

    #[inline]
    pub fn is_free(self) -> bool {
        self.get(WEIGHT) > 0.0
    }

    pub fn diagonal(self, dimensions: usize) -> f64 {
        (0..2 * dimensions).fold(self.get(SINK), |sum, link| sum + self.get(LINKS + link))
    }
}

pub fn columns(params: &Params) -> usize {
    LINKS + 2 * params.grid.dimensions + usize::from(params.transient.is_some())
}

pub fn segments_in_row(block: &Block) -> usize {
    block.local().size()[X].div_ceil(LANES)
}

/// The number of each brick that is stored, by its hash. With 128 bits, no two hashes are equal by chance.
#[derive(Default)]
pub struct Known(HashMap<u128, u32, BuildHasherDefault<LowBits>>);

/// A hash needs no second hashing.
#[derive(Default)]
struct LowBits(u64);

impl Hasher for LowBits {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytemuck::pod_read_unaligned(&bytes[..size_of::<u64>()]);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

impl Known {
    pub fn learn(&mut self, stencil: &Stencil, numbers: &[u32]) {
        self.0.extend(numbers.iter().map(|&number| (hash(stencil.brick(number)), number)));
    }
}

pub fn hash(brick: &[f64]) -> u128 {
    xxh3_128(bytemuck::cast_slice(brick))
}

impl Stencil {
    pub fn empty(params: &Params, block: Block) -> Self {
        Self { block, columns: columns(params), bricks: Vec::new(), index: Vec::new() }
    }

    /// Adds the next `segments`, which all have this brick.
    pub fn push(&mut self, known: &mut Known, (hash, brick): (u128, &[f64]), segments: usize) {
        let number = self.number(known, (hash, brick));
        self.index.extend(std::iter::repeat_n(number, segments));
    }

    /// The same for many, each with its hash. All threads store the new ones, as touching fresh pages is most of the work.
    pub fn extend<'a>(
        &mut self,
        pool: &Pool,
        known: &mut Known,
        runs: impl Iterator<Item = (u128, &'a [f64], usize)>,
    ) {
        let (length, mut fresh) = (self.columns * LANES, Vec::new());
        let first = self.bricks.len() / length;
        for (hash, brick, segments) in runs {
            let number = *known.0.entry(hash).or_insert_with(|| {
                fresh.push(brick);
                (first + fresh.len() - 1) as u32
            });
            self.index.extend(std::iter::repeat_n(number, segments));
        }
        pool.resize(&mut self.bricks, (first + fresh.len()) * length, 0.0);
        pool.install(|| {
            self.bricks[first * length..]
                .par_chunks_mut(length)
                .zip(fresh)
                .for_each(|(to, from)| to.copy_from_slice(from));
        });
    }

    /// Stores the brick, unless it is known.
    pub fn number(&mut self, known: &mut Known, (hash, brick): (u128, &[f64])) -> u32 {
        *known.0.entry(hash).or_insert_with(|| {
            self.bricks.extend(brick);
            (self.bricks.len() / brick.len() - 1) as u32
        })
    }

    pub fn brick(&self, number: u32) -> &[f64] {
        &self.bricks[number as usize * self.columns * LANES..][..self.columns * LANES]
    }

    /// The bricks of a local row.
    #[inline]
    pub fn row_index(&self, j: isize, k: isize) -> &[u32] {
        let segments = segments_in_row(&self.block);
        &self.index[(k * self.block.axes[Y].cells + j) as usize * segments..][..segments]
    }

    pub fn weights(&self, brick: u32) -> &[f64; LANES] {
        &self.bricks.as_chunks().0[brick as usize * self.columns + WEIGHT]
    }

    /// Whether all lanes of a brick are alike.
    pub fn is_level(&self, brick: u32) -> bool {
        let columns = &self.bricks.as_chunks::<LANES>().0[brick as usize * self.columns..][..self.columns];
        columns.iter().all(|column| column.iter().all(|&value| value == column[0]))
    }

    /// Of a local node.
    #[inline]
    pub fn lane(&self, [i, j, k]: [isize; 3]) -> Lane<'_> {
        let brick = self.row_index(j, k)[i as usize / LANES] as usize;
        Lane(&self.bricks[brick * self.columns * LANES + i as usize % LANES..])
    }

    /// From a node's offset to those of its neighbors, in the order of its links, with wrapping sums.
    pub fn steps(&self) -> Vec<usize> {
        let view = self.block.view_from([0; 3]);
        [1, view.row, view.plane][..self.block.grid.dimensions]
            .iter()
            .flat_map(|&step| [step.wrapping_neg(), step])
            .collect()
    }

    /// Whether most segments share their brick with others.
    pub fn is_mostly_uniform(&self) -> bool {
        4 * self.bricks.len() < self.index.len() * self.columns * LANES
    }

    /// The least C/D of a free node.
    pub fn explicit_limit(&self) -> f64 {
        let dimensions = self.block.grid.dimensions;
        let lanes = self
            .bricks
            .chunks(self.columns * LANES)
            .flat_map(|brick| (0..LANES).map(|lane| Lane(&brick[lane..])));
        let limits = lanes
            .filter(|lane| lane.is_free())
            .map(|lane| lane.get(LINKS + 2 * dimensions) / lane.diagonal(dimensions));
        limits.fold(f64::INFINITY, f64::min)
    }

    /// Gives the columns their meaning for sweeps with `relaxation` on temperatures less `offset`.
    pub fn prepare(&mut self, pool: &Pool, params: &Params, relaxation: f64, offset: f64) -> Result<()> {
        let (dimensions, precision) = (params.grid.dimensions, params.precision);
        let inertia = (LINKS + 2 * dimensions) * LANES;
        let prepare = |brick: &mut [f64]| {
            let mut is_usable = true;
            for lane in 0..LANES {
                let node = &mut brick[lane..];
                node[LOAD * LANES] -= node[SINK * LANES] * offset;
                if let Some(transient) = params.implicit() {
                    node[inertia] *= node[WEIGHT * LANES] / (transient.theta * transient.clock.dt);
                    node[SINK * LANES] += node[inertia];
                }
                if Lane(node).is_free() {
                    let weight = match params.transient.filter(|_| params.method == Method::Explicit) {
                        Some(transient) => transient.clock.dt / node[inertia],
                        None => relaxation / Lane(node).diagonal(dimensions),
                    };
                    node[WEIGHT * LANES] = weight;
                    is_usable &= precision.holds(1.0 / weight);
                }
            }
            is_usable && brick.iter().all(|&value| precision.holds(value))
        };
        pool.install(|| self.bricks.par_chunks_mut(self.columns * LANES).all(prepare)).then_some(()).ok_or_else(|| {
            Error::refused(format!(
                "the conductances or loads leave the range of {}; check the units of the grid and the materials",
                precision.name()
            ))
        })
    }
}
