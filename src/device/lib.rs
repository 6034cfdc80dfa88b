//! Where the arithmetic runs: a pool of CPU threads, or a CUDA GPU.

#![allow(unsafe_code)]

mod ceilings;
pub mod cpu;
pub mod cuda;
mod real;
mod stopwatch;
mod stored;

use std::borrow::Cow;
use std::ops::Range;

pub use self::ceilings::Ceilings;
pub use self::real::{Number, Real};
pub use self::stopwatch::Stopwatch;
pub use self::stored::{Downloader, Memory, Snapshot, StoredField};
use halite_base::Result;
use halite_grid::Block;

/// What a buffer can hold.
pub trait Value: bytemuck::Pod + Send + Sync {}

impl<T: bytemuck::Pod + Send + Sync> Value for T {}

/// What the engine needs of either backend.
pub trait Device: Clone + 'static {
    type Buffer<T: Value>;
    /// What orders work that the host does not wait for.
    type Queue;

    fn queue(&self) -> Self::Queue;
    fn as_cuda(&self) -> Option<&cuda::Cuda> {
        None
    }
    /// Waits for the main queue.
    fn drain(&self) -> Result<()> {
        Ok(())
    }
    fn zeros<T: Value>(&self, length: usize) -> Result<Self::Buffer<T>>;

    fn length<T: Value>(buffer: &Self::Buffer<T>) -> usize;

    /// Sets the values from `start` on, after all queued work.
    fn write<T: Value>(&self, buffer: &mut Self::Buffer<T>, start: usize, values: &[T]) -> Result<()>;

    /// Some of the values, after all queued work.
    fn read<'a, T: Value>(&self, buffer: &'a Self::Buffer<T>, range: Range<usize>) -> Result<Cow<'a, [T]>>;

    /// The values at some places, after all queued work. For set-up and results, as it allocates.
    fn gather<T: Value>(&self, buffer: &Self::Buffer<T>, places: &[usize]) -> Result<Vec<T>>;

    /// Sets the values at some places, which all differ. For set-up and results, too.
    fn scatter<T: Value>(&self, buffer: &mut Self::Buffer<T>, places: &[usize], values: &[T]) -> Result<()>;

    /// Between buffers of one length.
    fn copy<T: Value>(&self, from: &Self::Buffer<T>, to: &mut Self::Buffer<T>) -> Result<()>;

    fn holding<T: Value>(&self, values: &[T]) -> Result<Self::Buffer<T>> {
        let mut buffer = self.zeros(values.len())?;
        self.write(&mut buffer, 0, values).map(|()| buffer)
    }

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
