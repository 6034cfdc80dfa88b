//! Where the arithmetic runs: a pool of CPU threads, or a CUDA card.

pub mod cpu;
pub mod cuda;
mod real;

pub use self::real::{Number, Real};
use crate::error::Result;
use crate::grid::{Block, Region};

/// What the engine needs of either backend. Regions are in a block's local indices, and their
/// values are dense, in C order.
pub trait Device: Clone + 'static {
    type Buffer<T: Real>;
    /// What orders work that the host does not wait for.
    type Queue;

    fn zeros<T: Real>(&self, length: usize) -> Result<Self::Buffer<T>>;

    fn write<T: Real>(
        &self,
        field: &mut Self::Buffer<T>,
        block: &Block,
        region: &Region,
        values: &[T],
    ) -> Result<()>;

    fn read<T: Real>(
        &self,
        field: &Self::Buffer<T>,
        block: &Block,
        region: &Region,
        values: &mut [T],
    ) -> Result<()>;

    /// Waits for all queued work.
    fn drain(&self) -> Result<()>;
}
