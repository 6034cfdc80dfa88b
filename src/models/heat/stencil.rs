//! The coefficients of a block's nodes.
//!
//! A row is cut into segments of `LANES` nodes, and each segment names a *brick* that holds its
//! coefficients, a column after another. Equal bricks are stored once, so a uniform region costs an
//! index for each segment, and its one brick stays in the cache.

use super::params::Params;
use halite_base::text::bytes;
use halite_base::{Error, Result};
use halite_grid::{Block, X, Y};

/// This and the columns are the twins of those in `physics.cuh`.
pub const LANES: usize = 16;
/// H, and in a free node of an implicit step also its inertia.
pub const SINK: usize = 0;
/// The part of b that does not depend on t.
pub const LOAD: usize = 1;
/// What a sweep multiplies r by. It is −0 in a fixed node, and +0 where none exists.
pub const WEIGHT: usize = 2;
/// G toward −x, +x, −y and so on. In a transient, the capacity C follows.
pub const LINKS: usize = 3;

/// A lattice's copy on the host.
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

impl Stencil {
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
}
