//! Sums and dot products of whole vectors, which implicit steps and their guesses are made of.

mod cpu;
mod cuda;

use super::kernels::Vector;
use super::workspace::Workspace;
use halite_base::Result;
use halite_device::Real;
use halite_model::Backend;
use halite_numerics::ExactSum;

/// The most vectors that one pass reads or writes. The twins of those in `kernels/heat/vectors.cu`.
pub const MOST_READ: usize = 20;
pub const MOST_WRITTEN: usize = 16;

/// Both passes cover the stored block, with its halos.
pub trait VectorKernels<B: Backend, T: Real> {
    /// Sets each of `to`, which may be among `from`, to a weighted sum of `from`. `weights` has a row for each.
    fn combine(
        &self,
        all: &mut [B::Buffer<T>],
        from: &[Vector],
        to: &[Vector],
        weights: &[f64],
    ) -> Result<()>;

    /// Says that all vectors are 0 where this one is NaN, so that `combine` need not read them there.
    fn note_voids(&mut self, _vector: &B::Buffer<T>) -> Result<()> {
        Ok(())
    }

    /// This rank's part of the dot products of two vectors with each of `with`.
    fn dots(&self, all: &[B::Buffer<T>], of: [Vector; 2], with: &[Vector]) -> Result<Vec<[f64; 2]>>;
}

pub trait HasVectors: Backend {
    fn vector_kernels<T: Real>(&self, length: usize) -> Result<Box<dyn VectorKernels<Self, T>>>;
}

/// Those of each of two vectors, over all ranks. Each gets the same bits, and so takes the same choices. Collective.
pub fn dots<B: Backend, T: Real>(
    work: &Workspace<B, T>,
    kernels: &dyn VectorKernels<B, T>,
    of: [Vector; 2],
    with: &[Vector],
) -> Result<[Vec<f64>; 2]> {
    let own = kernels.dots(&work.arrays.vectors, of, with)?;
    let sums =
        ExactSum::over_ranks(&work.comm, own.as_flattened().iter().map(|&sum| [sum].into_iter().collect()));
    Ok([0, 1].map(|first| sums.iter().skip(first).step_by(2).copied().collect()))
}
