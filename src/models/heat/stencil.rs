//! The coefficients of a block's nodes.
//!
//! A row is cut into segments of `LANES` nodes, and each segment names a *brick* that holds its
//! coefficients, a column after another. Equal bricks are stored once, so a uniform region costs an
//! index for each segment, and its one brick stays in the cache.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use xxhash_rust::xxh3::xxh3_128;

use super::params::Params;
use halite_base::text::bytes;
use halite_base::{Error, Result};
use halite_device::cpu::Pool;
use halite_grid::{Block, X, Y};

/// The bricks that are worth a thread's while.
const GRAIN: usize = 256;

/// This and the columns are the twins of those in `physics.cuh`.
pub const LANES: usize = 16;
/// H, and in a free node of an implicit step also its inertia.
pub const SINK: usize = 0;
/// The part of b that does not depend on t.
pub const LOAD: usize = 1;
/// What a sweep multiplies r by. It is 0 unless the node is free.
pub const WEIGHT: usize = 2;
/// G toward −x, +x, −y and so on. In a transient, the capacity C follows.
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
pub struct BrickTable(HashMap<u128, u32, BuildHasherDefault<LowBits>>);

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

pub fn hash(brick: &[f64]) -> u128 {
    xxh3_128(bytemuck::cast_slice(brick))
}

impl Stencil {
    pub fn empty(block: Block, columns: usize) -> Self {
        Self { block, columns, bricks: Vec::new(), index: Vec::new() }
    }

    /// Adds runs of segments, each with its hash, its brick and its length. All threads store the new bricks,
    /// as touching fresh pages is most of the work.
    pub fn extend<'a>(
        &mut self,
        pool: &Pool,
        table: &mut BrickTable,
        runs: impl Iterator<Item = (u128, &'a [f64], usize)>,
    ) {
        let (length, mut fresh) = (self.columns * LANES, Vec::new());
        let first = self.bricks.len() / length;
        for (hash, brick, segments) in runs {
            let number = *table.0.entry(hash).or_insert_with(|| {
                fresh.push(brick);
                (first + fresh.len() - 1) as u32
            });
            self.index.extend(std::iter::repeat_n(number, segments));
        }
        pool.resize(&mut self.bricks, (first + fresh.len()) * length, 0.0);
        pool.for_chunks(&mut self.bricks[first * length..], length, GRAIN, |n, to| {
            to.copy_from_slice(fresh[n])
        });
    }

    /// The bricks of a local row.
    #[inline]
    pub fn row_index(&self, j: isize, k: isize) -> &[u32] {
        let segments = segments_in_row(&self.block);
        &self.index[(k * self.block.axes[Y].cells + j) as usize * segments..][..segments]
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

    /// The least and the largest of a positive value over the free nodes.
    pub fn range_over_free(&self, pool: &Pool, value: impl Fn(Lane<'_>) -> f64 + Sync) -> [f64; 2] {
        let (length, empty) = (self.columns * LANES, [f64::INFINITY, 0.0]);
        let join = |a: [f64; 2], b: [f64; 2]| [a[0].min(b[0]), a[1].max(b[1])];
        let pieces: Vec<_> = self.bricks.chunks(GRAIN * length).collect();
        let ranges = pool.map(pieces.len(), 1, |piece| {
            let lanes = pieces[piece].chunks(length).flat_map(|brick| (0..LANES).map(|n| Lane(&brick[n..])));
            lanes.filter(|lane| lane.is_free()).map(|lane| [value(lane); 2]).fold(empty, join)
        });
        ranges.into_iter().fold(empty, join)
    }

    /// The offsets of the nodes that exist, if a dense matrix of them fits the memory that is free.
    pub fn dense_nodes(&self, value_bytes: usize, free: Option<u64>) -> Result<Vec<usize>> {
        let exists = |&node: &[isize; 3]| self.lane(node).diagonal(self.block.grid.dimensions) > 0.0;
        let nodes = self.block.local().each_cell().filter(exists);
        let nodes: Vec<usize> = nodes.map(|node| self.block.view_from(node).start).collect();
        let needed = (nodes.len() as u64).saturating_pow(2).saturating_mul(value_bytes as u64);
        let Some(free) = free.filter(|&free| needed > free) else { return Ok(nodes) };
        let (count, needed, free) = (nodes.len(), bytes(needed), bytes(free));
        Err(Error::refused(format!(
            "run.kernel: the dense matrix of {count} nodes needs {needed}, and {free} is free; use a coarser grid, or a stencil kernel"
        )))
    }

    /// Makes the loads those of temperatures less `offset`.
    pub fn shift_loads(&mut self, pool: &Pool, offset: f64) {
        pool.for_chunks(&mut self.bricks, self.columns * LANES, GRAIN, |_, brick| {
            (0..LANES).for_each(|lane| brick[LOAD * LANES + lane] -= brick[SINK * LANES + lane] * offset);
        });
    }
}
