//! Flexible conjugate gradients, preconditioned by a K-cycle (Notay and Vassilevski 2008) on blocks that
//! are split at weak links. `docs/heat.md` states the method.
//!
//! The host builds the levels once, and from them a fixed program for one iteration. Its scalars stay
//! on the device, so a rank that is alone reads one number in each iteration.

mod coarsen;
mod cpu;
mod cuda;
mod direct;
mod graph;
mod levels;
mod program;
mod regular;
mod splitter;

pub use self::cpu::HostAlgebra;
pub use self::cuda::GpuAlgebra;
use self::levels::Hierarchy;
use self::program::{DOTS, Op, Program, RHO, Step};
use super::assembly::Totals;
use super::backend::{Backend, Pass};
use super::params::Params;
use super::physics::Kind;
use super::solve::{Outcome, Solve, Solver};
use super::stencil::Stencil;
use super::workspace::Workspace;
use halite_base::{Error, Result};
use halite_device::Device;

/// No true residual is smaller, so the recurrence need not go further.
const LEAST_RESIDUAL: f64 = 1e-16;

/// Runs the operations on vectors and on coarse levels.
pub trait Algebra<D: Device>: Sized {
    fn new(device: &D) -> Result<Self>;
    /// The buffers must stay where they are from now on.
    fn load(
        &mut self,
        batches: Vec<Vec<Op>>,
        vectors: &[D::Buffer<f64>],
        lists: &[D::Buffer<u32>],
    ) -> Result<()>;
    fn run(&mut self, batch: usize, vectors: &mut [D::Buffer<f64>], lists: &[D::Buffer<u32>]) -> Result<()>;
}

pub struct Multigrid<B: Backend<f64>> {
    /// Until the first solve builds the levels, which counts as solving.
    problem: Option<(Stencil, [f64; 3])>,
    algebra: B::Algebra,
    hierarchy: Hierarchy<B>,
    steps: Vec<Step>,
    is_fresh: bool,
}

impl<B: Backend<f64>> Multigrid<B> {
    /// Collective.
    pub fn start(
        stencil: Stencil,

        totals: &Totals,
        work: &mut Workspace<f64, B>,
    ) -> Result<Box<dyn Solver<f64, B>>> {
        let is_small = stencil.block.stored() < u32::MAX as usize;
        work.comm.agree(
            is_small.then_some(()).ok_or_else(|| {
                Error::refused("multigrid takes at most 2^32 nodes on a rank; use more ranks")
            }),
        )?;
        Ok(Box::new(Self {
            problem: Some((stencil, totals.mean_conductivity)),
            algebra: work.comm.agree(B::Algebra::new(&work.device))?,
            hierarchy: Hierarchy::empty(),
            steps: Vec::new(),
            is_fresh: true,
        }))
    }

    /// Computes r from the state, and forgets the old direction.
    fn start_recurrence(&mut self, work: &mut Workspace<f64, B>) -> Result<()> {
        if let Some((stencil, conductivity)) = self.problem.take() {
            self.hierarchy.build(work, stencil, conductivity)?;
            let Program { steps, batches } = Program::of_iteration(&self.hierarchy.levels);
            self.algebra.load(batches, &work.arrays.vectors, &self.hierarchy.lists)?;
            self.steps = steps;
        }
        let finest = self.hierarchy.levels[0].vectors;
        work.device.write(&mut work.arrays.vectors[finest.scalars], RHO, &[0.0])?;
        work.run(Pass { to: finest.r, ..work.pass(Kind::Residual) })
    }

    /// Gives the recurrence's ‖r‖.
    fn take_iteration(&mut self, work: &mut Workspace<f64, B>) -> Result<f64> {
        for step in &self.steps {
            let vectors = &mut work.arrays.vectors;
            match *step {
                Step::Pass(pass) => work.run(pass)?,
                Step::Batch(batch) => self.algebra.run(batch, vectors, &self.hierarchy.lists)?,
                Step::Exchange { halos, vector } => {
                    self.hierarchy.halos[halos].exchange(&mut vectors[vector])?
                }
                Step::SumOverRanks { vector, count } => {
                    let mut values = work.device.read(&vectors[vector], 0..count)?.into_owned();
                    work.comm.sum_each(&mut values);
                    work.device.write(&mut vectors[vector], 0, &values)?;
                }
            }
        }
        let scalars = &work.arrays.vectors[self.hierarchy.levels[0].vectors.scalars];
        // A maximum gives all ranks the same bits, which MPI does not promise of a sum.
        let [square] = work.comm.max([work.device.read(scalars, 0..DOTS)?[0].to_bits()]);
        Ok(f64::from_bits(square).sqrt())
    }
}

impl<B: Backend<f64>> Solver<f64, B> for Multigrid<B> {
    fn restart(&mut self, _: &mut Workspace<f64, B>) -> Result<()> {
        self.is_fresh = true;
        Ok(())
    }

    fn iterate(
        &mut self,
        work: &mut Workspace<f64, B>,
        params: &Params,
        solve: &mut Solve,
        _: u64,
    ) -> Result<()> {
        if std::mem::take(&mut self.is_fresh) {
            self.start_recurrence(work)?;
        }
        let mut measure = self.take_iteration(work)? / solve.divisor;
        if measure < params.tolerance.max(LEAST_RESIDUAL) {
            (measure, self.is_fresh) = (solve.residual_now(work)?, true);
            if measure < params.tolerance {
                solve.outcome = Some(Outcome::Converged);
            } else if solve.over_roundoff(work, measure)? < 1.0 {
                solve.outcome = Some(Outcome::RoundoffLimited);
            }
        }
        solve.note(params, Some(measure));
        Ok(())
    }

    fn take_wait_seconds(&mut self) -> Result<f64> {
        self.hierarchy.halos.iter_mut().map(|halos| halos.take_wait_seconds()).sum()
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.hierarchy.halos.into_iter().try_for_each(|halos| halos.close())
    }
}
