//! What the solvers ask of a backend, and the arrays that it works on.

use super::apron::Apron;
use super::assembly::Term;
use super::multigrid::Algebra;
use super::named_kernels::AnyNamedSweep;
use super::params::Params;
use super::physics::{Kind, UNITS};
use super::stencil::Stencil;
use halite_base::Result;
use halite_device::{Device, Real};
use halite_exchange::{HasTransport, Part};
use halite_grid::{Block, Region};
use halite_numerics::HasReducer;

/// A place among `Arrays::vectors`.
pub type Vector = usize;
/// The temperatures, less T_ref, so that their zero costs no digits.
pub const STATE: Vector = 0;
/// Where a sweep writes; between steps, room for derived fields.
pub const NEXT: Vector = 1;

/// The bits of the largest magnitude, and then the sum of squares in each unit.
pub type Tally = [u64; 1 + UNITS.len()];

#[derive(Clone, Copy, Debug)]
pub struct Pass {
    /// 0 is the case's own; multigrid may add coarser ones.
    pub lattice: usize,
    pub kind: Kind,
    pub from: Vector,
    /// Another than those that are read, even if the pass writes nothing.
    pub to: Vector,
    /// Whether b has the stencil's load, besides `loads`. Without it, all vectors are 0 where no node is free.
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

/// Work with the formulas in t.
#[derive(Clone, Copy, Debug)]
pub enum Forcing {
    /// Sets a vector to the loads of the sources. It overwrites `NEXT`.
    Sources { to: Vector },
    /// Sets the loads of the faces, or adds them to those of the sources.
    Faces { to: Vector, keeps_old: bool },
    /// Sets the fixed nodes of `STATE`.
    Temperatures { offset: f64 },
}

/// A `Stencil` on a device.
pub struct Lattice<D: Device, T: Real> {
    pub block: Block,
    pub bricks: D::Buffer<T>,
    pub index: D::Buffer<u32>,
}

pub struct Arrays<D: Device, T: Real> {
    pub lattices: Vec<Lattice<D, T>>,
    pub vectors: Vec<D::Buffer<T>>,
    pub tallies: D::Buffer<Tally>,
    /// Of the cells; empty unless a source depends on t.
    pub materials: D::Buffer<u16>,
    pub timed_loads: D::Buffer<Term>,
    pub timed_temperatures: D::Buffer<Term>,
    /// The nodes that the results need, and room for their values.
    pub watched: D::Buffer<usize>,
    pub picked: D::Buffer<T>,
}

pub type Queue<B, T> = <<B as Backend<T>>::Device as Device>::Queue;

/// How a backend walks its block.
pub trait Backend<T: Real>: Sized + 'static {
    type Device: HasTransport + HasReducer;
    type Algebra: Algebra<Self::Device>;

    fn new(device: &Self::Device, params: &Params, block: Block) -> Result<Self>;

    /// Readies the passes over the next lattice. `parts` are those of `Halos::parts`, in whole rows.
    fn add_lattice(&mut self, parts: [Vec<Region>; 2]) -> Result<()>;

    fn pass(
        &self,
        pass: &Pass,
        arrays: &mut Arrays<Self::Device, T>,
        part: Part<'_, Queue<Self, T>>,
    ) -> Result<()>;

    /// Readies `march`, for a block whose halo is deeper than one node. Only a GPU gets such a block.
    fn ready_march(
        &mut self,
        _: &Params,
        _: &Stencil,
        _: &Apron,
        _parts: impl Fn([usize; 3]) -> [Vec<Region>; 2],
    ) -> Result<()> {
        unreachable!()
    }

    /// Takes as many passes as the halo is deep, which relax one after another, in one trip through memory.
    fn march(&self, _: &[Pass], _: &mut Arrays<Self::Device, T>, _: Part<'_, Queue<Self, T>>) -> Result<()> {
        unreachable!()
    }

    fn force(&self, forcing: Forcing, time: f64, arrays: &mut Arrays<Self::Device, T>) -> Result<()>;

    /// Fills `Arrays::picked`.
    fn pick(&self, from: Vector, arrays: &mut Arrays<Self::Device, T>) -> Result<()>;

    /// The case's named Jacobi kernel, if this backend has one.
    fn named_sweep(
        &self,
        params: &Params,
        stencil: &Stencil,
        arrays: &Arrays<Self::Device, T>,
    ) -> Result<Option<AnyNamedSweep<Self::Device, T>>>;

    /// The share of a GPU's threads that a sweep keeps resident.
    fn occupancy(&self) -> Option<f64> {
        None
    }
}

/// The parts of a tally that was made in several.
pub fn merged(first: Tally, second: Tally) -> Tally {
    std::array::from_fn(|n| if n == 0 { first[n].max(second[n]) } else { first[n].wrapping_add(second[n]) })
}
