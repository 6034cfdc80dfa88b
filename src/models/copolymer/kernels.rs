//! What the simulation asks of the CPU and of a GPU.

use crate::scheme::Scheme;
use crate::spectrum::{Accumulator, Modes};
use crate::timetable::Now;
use halite_base::Result;
use halite_device::Real;
use halite_exchange::{Halos, Part};
use halite_model::Backend;

/// The model's passes over a block. A field has the block with its halos, and then the `Strip`.
pub trait Kernels<B: Backend, T: Real>: 'static {
    /// `template` is the field of affinities besides the walls', with its halos and its strip.
    fn new(
        backend: &B,
        scheme: Scheme<T>,
        template: Option<B::Buffer<T>>,
        halos: &Halos<B, T>,
    ) -> Result<Self>
    where
        Self: Sized;

    /// With room for the `largest` portion of a spectrum, and for `window_sums` of its projections.
    fn accumulator(&self, largest: &Modes, window_sums: usize) -> Result<Box<dyn Accumulator<B>>>;

    /// Takes one sub-step of the interior or of the border.
    fn update(
        &self,
        old: &B::Buffer<T>,
        new: &mut B::Buffer<T>,
        now: &Now<'_, B, T>,
        part: Part<B::Queue>,
    ) -> Result<()>;

    /// Fills the ghost rows at the sheared boundary from the strip.
    fn fill_seam(&self, psi: &mut B::Buffer<T>, now: &Now<'_, B, T>, queue: &B::Queue) -> Result<()>;

    /// Sets each cell's local free energy. ψ must have its halos.
    fn fill_energy(
        &mut self,
        psi: &B::Buffer<T>,
        energy: &mut B::Buffer<T>,
        now: &Now<'_, B, T>,
    ) -> Result<()>;

    /// The first step that gave a value that is not finite, or `u64::MAX`. Waits for queued work.
    fn first_non_finite_step(&self) -> Result<u64>;
}
