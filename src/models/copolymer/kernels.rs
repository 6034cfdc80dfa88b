//! What the simulation asks of the CPU and of a GPU.

use crate::scheme::{Instant, Scheme};
use crate::spectrum::{Accumulator, Modes};
use halite_base::Result;
use halite_device::Real;
use halite_exchange::{Halos, Part};
use halite_model::Backend;

/// The model's passes over a block. A field has the block with its halos, and then the `Strip`.
pub trait Kernels<B: Backend, T: Real>: 'static {
    fn new(backend: &B, scheme: Scheme<T>, halos: &Halos<B, T>) -> Result<Self>
    where
        Self: Sized;

    /// With room for the `largest` portion of a spectrum, and for `window_sums` of its projections.
    fn accumulator(&self, largest: &Modes, window_sums: usize) -> Result<Box<dyn Accumulator<B>>>;

    /// Takes one step of the interior or of the border.
    fn update(
        &self,
        old: &B::Buffer<T>,
        new: &mut B::Buffer<T>,
        now: &Instant<T>,
        part: Part<B::Queue>,
    ) -> Result<()>;

    /// Fills the ghost rows at the sheared boundary from the strip.
    fn fill_seam(&self, psi: &mut B::Buffer<T>, now: &Instant<T>, queue: &B::Queue) -> Result<()>;

    /// Sets each cell's local free energy. ψ must have its halos.
    fn fill_energy(&mut self, psi: &B::Buffer<T>, energy: &mut B::Buffer<T>) -> Result<()>;

    /// The first step that gave a value that is not finite, or `u64::MAX`. Waits for queued work.
    fn first_non_finite_step(&self) -> Result<u64>;
}
