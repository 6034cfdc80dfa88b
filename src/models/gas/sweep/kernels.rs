//! The passes that the solvers ask of the CPU or a GPU, and the arrays that they work on.

use std::ops::Range;

use super::diffusion::Shape;
use super::physics::{Layout, Ray, Terms};
use super::timing::Phase;
use crate::params::Params;
use halite_base::Result;
use halite_device::Stopwatch;
use halite_model::Backend;

/// The most steps in a cycle of GMRES. Its basis has one vector more.
pub const RESTART: usize = 60;

#[derive(Clone, Copy, Debug)]
pub struct Sweep {
    pub terms: Terms,
    /// 2 if it finds q as well as u.
    pub moments: usize,
    /// Its number in a batch. Once one has changed no u by more than the tolerance, the later ones do nothing.
    pub number: usize,
}

pub struct Arrays<B: Backend> {
    pub rays: B::Buffer<Ray>,
    /// What a team adds up, as `Layout::sums` lists it.
    pub sums: B::Buffer<f64>,
    /// u and then q at the nodes.
    pub moments: B::Buffer<f64>,
    /// The unknowns that the latest sweep gave, or its change to them.
    pub result: B::Buffer<f64>,
    /// The eigenvectors, off-diagonals and pivots of `diffusion::tables`.
    pub diffusion: [B::Buffer<f64>; 3],
    /// The diffusion correction at the nodes, and its transform.
    pub correction: [B::Buffer<f64>; 2],
    pub stopwatch: Stopwatch<Phase>,
}

impl<B: Backend> Arrays<B> {
    pub fn new(backend: &B, layout: &Layout) -> Result<Self> {
        let (zeros, shape) = (|length| backend.zeros(length), Shape::of(layout));
        let [eigenvectors, off_diagonals, pivots, nodes, modes] = shape.lengths();
        Ok(Self {
            rays: backend.zeros(layout.rays)?,
            sums: zeros(layout.sums())?,
            moments: zeros(2 * layout.nodes())?,
            result: zeros(layout.unknowns())?,
            diffusion: [zeros(eigenvectors)?, zeros(off_diagonals)?, zeros(pivots)?],
            correction: [zeros(nodes)?, zeros(modes)?],
            stopwatch: Stopwatch::new(backend.as_cuda()),
        })
    }
}

/// Only the inside of the march has the run's precision, so the solvers need not know it.
pub trait Kernels<B: Backend>: 'static {
    /// For a rank with `rays` rays, which the layout pads.
    fn new(backend: &B, params: &Params, rays: usize) -> Result<(Self, Layout)>
    where
        Self: Sized;
    /// For kernels that keep the rays of a new δ in a form of their own.
    fn set_rays(&mut self, _rays: &[Ray]) {}

    /// Marches this rank's rays from the unknowns. That gives its part of the sums, and the result's inflow.
    fn march(&mut self, arrays: &mut Arrays<B>, sweep: &Sweep, from: &B::Buffer<f64>) -> Result<()>;
    /// From the whole team's sums to the moments at the nodes, and the result's cells.
    fn finish(&mut self, arrays: &mut Arrays<B>, sweep: &Sweep, from: &B::Buffer<f64>) -> Result<()>;
    /// How many sweeps of the batch changed u, from its first on. It starts a new batch.
    fn take_changes(&mut self) -> Result<usize>;
    /// Adds the diffusion correction to the result, which is a residual.
    fn correct(&self, arrays: &mut Arrays<B>, terms: &Terms) -> Result<()>;

    /// The dot products, over some of the unknowns, of one vector with each of `basis` and then with itself.
    fn dots(&self, of: &B::Buffer<f64>, basis: &[B::Buffer<f64>], over: Range<usize>) -> Result<Vec<f64>>;
    /// to ← own × to + Σ factor × term. With `own` 0 the old values do not matter.
    fn combine(&self, to: &mut B::Buffer<f64>, own: f64, terms: &[(f64, &B::Buffer<f64>)]) -> Result<()>;

    /// Between plates, each ray's value in the march at the far wall.
    fn outflow(&self) -> Result<Vec<f64>>;
    /// The memory traffic of a march, in bytes.
    fn traffic(&self, moments: usize) -> f64;
}
