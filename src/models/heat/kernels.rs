//! The passes that each backend implements, and the arrays that they work on.

use std::rc::Rc;

use super::params::Params;
use super::physics::{Kind, LIMBS};
use super::stencil::{self, LANES, Stencil};
use super::weighing::Weighing;
use halite_base::Result;
use halite_comm::Comm;
use halite_device::Real;
use halite_device::cpu::HostBuffer;
use halite_exchange::{Halos, Part};
use halite_grid::{Block, Region, Split};
use halite_model::Backend;

/// A place among `Arrays::vectors`.
pub type Vector = usize;
/// The temperatures, less T_ref, so that their zero costs no digits.
pub const STATE: Vector = 0;
/// Where a sweep writes; between steps, room for derived fields.
pub const NEXT: Vector = 1;

/// The bits of the largest magnitude, and then the sum of squares in fixed point.
pub type Tally = [u64; 1 + LIMBS];

#[derive(Clone, Copy, Debug, Default)]
pub struct Pass {
    pub kind: Kind,
    pub from: Vector,
    /// Another than those that are read, even if the pass writes nothing.
    pub to: Vector,
    /// Whether b has the stencil's load, besides `loads`.
    pub has_own_load: bool,
    pub loads: [Option<Vector>; 2],
    /// The parity of the global i + j + k of the nodes that are due; `None` for all.
    pub color: Option<usize>,
    pub number: f64,
    /// What a tallied value is multiplied by before it is squared.
    pub scale: f64,
    /// A place among `Arrays::tallies`.
    pub tally: usize,
}

impl Pass {
    /// On all nodes, with only the stencil's load.
    pub fn new(kind: Kind, from: Vector, to: Vector) -> Self {
        Self { kind, from, to, has_own_load: true, ..Self::default() }
    }
}

/// A `Stencil` on a backend.
pub struct Lattice<B: Backend, T: Real> {
    pub block: Block,
    pub bricks: B::Buffer<T>,
    pub index: B::Buffer<u32>,
}

impl<B: Backend, T: Real> Lattice<B, T> {
    pub fn download(&self, backend: &B, params: &Params) -> Result<Stencil> {
        let bricks = backend.read(&self.bricks, 0..B::length(&self.bricks))?;
        let index = backend.read(&self.index, 0..B::length(&self.index))?.into_owned();
        let bricks = bricks.iter().map(|value| value.to_f64()).collect();
        Ok(Stencil { block: self.block, columns: stencil::columns(params), bricks, index })
    }

    /// The bricks for each segment: 1 if no two share one.
    pub fn brick_share(&self, params: &Params) -> f64 {
        B::length(&self.bricks) as f64 / (B::length(&self.index) * stencil::columns(params) * LANES) as f64
    }

    /// Whether most segments share their brick with others.
    pub fn is_mostly_uniform(&self, params: &Params) -> bool {
        self.brick_share(params) < 0.25
    }
}

pub struct Arrays<B: Backend, T: Real> {
    pub lattice: Lattice<B, T>,
    /// In an implicit step, what a capacity is multiplied by: 1/(θ dt).
    pub inertia: f64,
    pub vectors: Vec<B::Buffer<T>>,
    pub tallies: B::Buffer<Tally>,
}

/// All vectors on the host but the one that is being written.
pub struct Inputs<'a, T>([&'a [HostBuffer<T>]; 2]);

impl<'a, T: Real> Inputs<'a, T> {
    pub fn get(&self, vector: Vector) -> &'a [T] {
        let [before, after] = self.0;
        before.get(vector).unwrap_or_else(|| &after[vector - before.len() - 1])
    }
}

pub fn split_off<T: Real>(vectors: &mut [HostBuffer<T>], to: Vector) -> (&mut [T], Inputs<'_, T>) {
    let (before, rest) = vectors.split_at_mut(to);
    let (to, after) = rest.split_first_mut().expect("the vector exists");
    (to, Inputs([before, after]))
}

/// How a backend walks its block.
pub trait Kernels<B: Backend, T: Real>: 'static {
    /// `parts` are those of `Halos::parts`, in whole rows.
    fn new(backend: &B, params: &Rc<Params>, block: Block, parts: [Vec<Region>; 2]) -> Result<Self>
    where
        Self: Sized;

    /// Gives each free node its sink and weight, in bricks that are as the assembly leaves them.
    /// Returns the bits of the largest weight, those of the least inverted, and 1 if a value is out of range.
    fn weigh(&self, bricks: &mut B::Buffer<T>, weighing: Weighing) -> Result<[u64; 3]>;

    fn pass(&self, pass: &Pass, arrays: &mut Arrays<B, T>, part: Part<'_, B::Queue>) -> Result<()>;

    /// A kernel of its own for this case's sweeps, if the backend has one. Collective.
    fn sweeper(
        &self,
        comm: &Comm,
        split: &Split,
        lattice: &Lattice<B, T>,
        halos: &Halos<B, T>,
    ) -> Result<AnySweeper<B, T>>;

    /// The share of a GPU's threads that a general sweep keeps resident.
    fn occupancy(&self) -> Option<f64> {
        None
    }
}

pub type AnySweeper<B, T> = Option<Box<dyn Sweeper<B, T>>>;

/// Sweeps that do not go through `Kernels::pass`: several in one trip through memory, or those of a named kernel.
pub trait Sweeper<B: Backend, T: Real> {
    /// Takes the first passes, which each relax `STATE` further, and says how many. All ranks must call it.
    fn relax(&mut self, passes: &[Pass], arrays: &mut Arrays<B, T>, halos: &mut Halos<B, T>)
    -> Result<usize>;

    /// Says that the next sweep's input is not the last one's output.
    fn forget_state(&mut self) {}

    /// In place of the general sweep's.
    fn occupancy(&self) -> Option<f64> {
        None
    }

    fn regroup_seconds(&self) -> f64 {
        0.0
    }
}
