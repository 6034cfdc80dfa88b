//! Where the arithmetic runs: a pool of CPU threads, or a CUDA card.

pub mod cpu;
pub mod cuda;
mod real;
mod stored;

pub use self::real::{Number, Real};
use self::stored::Memory;
pub use self::stored::{Courier, Snapshot, StoredField};
use crate::error::Result;
use crate::grid::Block;

/// What the engine needs of either backend.
pub trait Device: Clone + 'static {
    type Buffer<T: Real>;
    /// What orders work that the host does not wait for.
    type Queue;

    fn queue(&self) -> Self::Queue;
    fn zeros<T: Real>(&self, length: usize) -> Result<Self::Buffer<T>>;

    /// The buffer from value `start` on.
    fn memory<'a, T: Real>(&'a self, buffer: &'a mut Self::Buffer<T>, start: usize) -> Memory<'a>;

    /// One of the fields on `block` that a buffer holds one after another, in a form that names no backend.
    fn stored<'a, T: Real>(
        &'a self,
        buffer: &'a mut Self::Buffer<T>,
        block: Block,
        index: usize,
    ) -> StoredField<'a> {
        StoredField { block, precision: T::PRECISION, memory: self.memory(buffer, index * block.stored()) }
    }
}
