//! What the solvers ask of a backend. Only the march has the run's precision; all else is f64.

use std::ops::Range;

use super::diffusion::Diffusion;
use super::params::Params;
use super::physics::{Layout, Ray, Terms};
use halite_base::Result;
use halite_device::{Device, Real, Stopwatch};

/// The most sweeps that are queued before their verdicts are read.
pub const BATCH: usize = 32;
/// The most steps in a cycle of GMRES. Its basis has one vector more.
pub const RESTART: usize = 60;

/// Shakhov's vectors are twice as long, so on a large grid its cycles are shorter, to stay within 100 values a node.
pub fn cycle_length(layout: &Layout) -> usize {
    if layout.carried == 2 && layout.cells() > 1 << 18 { 28 } else { RESTART }
}

pub type Vector<D> = <D as Device>::Buffer<f64>;

#[derive(Clone, Copy, Debug)]
pub struct Sweep {
    pub terms: Terms,
    /// 2 if it finds q as well as u.
    pub moments: usize,
    /// Its number in a batch. Once one has changed no u by more than the tolerance, the later ones do nothing.
    pub turn: usize,
}

/// The parts of an iteration that are timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Sources,
    March,
    Moments,
    Correction,
    Krylov,
}

pub trait Backend<T: Real>: Sized + 'static {
    type Device: Device;
    /// The updates that take it a fraction of a second.
    const BATCH_UPDATES: u64;

    /// For a rank with `rays` rays, on a section whose cells have these `shares` of gas.
    fn new(device: &Self::Device, params: &Params, rays: usize, shares: &[f64]) -> Result<Self>;
    fn layout(&self) -> &Layout;
    /// For a new δ. The rays are padded as the layout says. It clears u.
    fn prepare(&mut self, rays: Vec<Ray>, diffusion: Option<Diffusion>) -> Result<()>;

    /// Marches this rank's rays from `unknowns`. That gives its part of the sums, and the inflow of `result`.
    fn march(
        &mut self,
        sweep: &Sweep,
        unknowns: &Vector<Self::Device>,
        result: &mut Vector<Self::Device>,
    ) -> Result<()>;
    fn sums(&mut self) -> &mut Vector<Self::Device>;
    /// From the whole team's sums to the moments at the nodes, and the cells of `result`.
    fn finish(
        &mut self,
        sweep: &Sweep,
        unknowns: &Vector<Self::Device>,
        result: &mut Vector<Self::Device>,
    ) -> Result<()>;
    /// How many sweeps of the batch changed u, from its first on. It starts a new batch.
    fn take_changes(&mut self) -> Result<usize>;
    /// Adds the diffusion correction to the residual that the last sweep gave.
    fn correct(&mut self, terms: &Terms, residual: &mut Vector<Self::Device>) -> Result<()>;

    /// The dot products, over some of the unknowns, of `vector` with each of `basis` and then with itself.
    fn dots(
        &mut self,
        vector: &Vector<Self::Device>,
        basis: &[Vector<Self::Device>],
        over: Range<usize>,
    ) -> Result<Vec<f64>>;
    /// vector ← own × vector + Σ share × basis. With `own` 0 the old values do not matter.
    fn combine(
        &mut self,
        vector: &mut Vector<Self::Device>,
        own: f64,
        basis: &[Vector<Self::Device>],
        shares: &[f64],
    ) -> Result<()>;

    /// u and then q at the nodes.
    fn moments(&self) -> Result<Vec<f64>>;
    /// Between plates, each ray's value in the march at the far wall.
    fn outflow(&self) -> Result<Vec<f64>>;
    /// The memory traffic of a march, in bytes.
    fn traffic(&self, moments: usize) -> f64;

    fn stopwatch(&mut self) -> &mut Stopwatch<Phase>;
}
