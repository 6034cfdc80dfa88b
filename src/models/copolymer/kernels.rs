//! What the simulation asks of the CPU and of a GPU.

use super::analysis::Tally;
use super::scheme::{Instant, Scheme};
use halite_base::Result;
use halite_device::{Device, Real};
use halite_exchange::Part;
use halite_grid::Region;
use halite_numerics::HasReducer;
use halite_numerics::spectrum::HasTransformer;

pub type Buffer<S, T> = <<S as Backend<T>>::Device as Device>::Buffer<T>;
pub type Queue<S, T> = <<S as Backend<T>>::Device as Device>::Queue;

/// How a backend walks its block.
pub trait Backend<T: Real>: Sized + 'static {
    type Device: HasTransformer + HasReducer;
    type Tally: Tally<Self::Device>;

    /// `parts` is `Halos::parts`, given the margin.
    fn new(
        device: &Self::Device,
        scheme: Scheme<T>,
        parts: impl Fn([usize; 3]) -> [Vec<Region>; 2],
    ) -> Result<Self>;

    fn update(
        &mut self,
        old: &Buffer<Self, T>,
        new: &mut Buffer<Self, T>,
        now: &Instant<T>,
        part: Part<'_, Queue<Self, T>>,
    ) -> Result<()>;

    /// Fills the ghost rows at the sheared boundary from the strip.
    fn fill_seam(
        &mut self,
        psi: &mut Buffer<Self, T>,
        now: &Instant<T>,
        queue: &Queue<Self, T>,
    ) -> Result<()>;

    /// Sets each cell's local free energy. ψ must have its halos.
    fn fill_energy(&self, psi: &Buffer<Self, T>, energy: &mut Buffer<Self, T>) -> Result<()>;

    /// The first step that gave a value that is not finite, or `u64::MAX`. Waits for queued work.
    fn first_non_finite_step(&self) -> Result<u64>;
}
