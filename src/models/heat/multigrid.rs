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

pub use self::cpu::CpuAlgebra;
pub use self::cuda::CudaAlgebra;
use self::levels::Hierarchy;
pub use self::program::Algebra;
use self::program::{DOTS, Program, RHO, Step};
use super::assembly::Totals;
use super::kernels::Pass;
use super::physics::Kind;
use super::solve::{AnySolver, Outcome, Solve, Solver};
use super::stencil::Stencil;
use super::workspace::Workspace;
use halite_base::{Error, Result};
use halite_model::Backend;

/// No true residual is smaller, so the recurrence need not go further.
const LEAST_RESIDUAL: f64 = 1e-16;

struct Multigrid<B: Backend, A> {
    /// The stencil and its mean conductivity, until the first solve builds the levels, which counts as solving.
    problem: Option<(Stencil, [f64; 3])>,
    algebra: A,
    hierarchy: Hierarchy<B>,
    steps: Vec<Step>,
    is_fresh: bool,
}

/// Collective.
pub fn start<B: Backend, A: Algebra<B>>(
    work: &mut Workspace<B, f64>,
    stencil: Stencil,
    totals: &Totals,
) -> Result<AnySolver<B, f64>> {
    if work.comm.max([stencil.block.stored() as u64])[0] >= u32::MAX.into() {
        return Err(Error::refused("multigrid takes at most 2^32 nodes on a rank; use more ranks"));
    }
    let (problem, algebra) =
        (Some((stencil, totals.mean_conductivity)), work.comm.agree(A::new(&work.backend))?);
    Ok(Box::new(Multigrid {
        problem,
        algebra,
        hierarchy: Hierarchy::empty(),
        steps: Vec::new(),
        is_fresh: true,
    }))
}

impl<B: Backend, A: Algebra<B>> Multigrid<B, A> {
    /// Computes r from the state, and forgets the old direction.
    fn start_recurrence(&mut self, work: &mut Workspace<B, f64>) -> Result<()> {
        if let Some((stencil, conductivity)) = self.problem.take() {
            self.hierarchy.build(work, stencil, conductivity)?;
            let Program { steps, batches, .. } = Program::of_iteration(&self.hierarchy.levels);
            self.algebra.load(batches, &work.arrays.vectors, &self.hierarchy.lists)?;
            self.steps = steps;
        }
        let finest = self.hierarchy.levels[0].vectors;
        work.backend.write(&mut work.arrays.vectors[finest.scalars], RHO, &[0.0])?;
        work.run(Pass { to: finest.r, ..work.pass(Kind::Residual) })
    }

    /// Gives the recurrence's ‖r‖.
    fn take_iteration(&mut self, work: &mut Workspace<B, f64>) -> Result<f64> {
        for step in &self.steps {
            let vectors = &mut work.arrays.vectors;
            match *step {
                Step::Pass(pass) => work.run(pass)?,
                Step::Batch(batch) => self.algebra.run(batch, vectors, &self.hierarchy.lists)?,
                Step::Exchange { halos, vector } => work.halos[halos].exchange(&mut vectors[vector])?,
                Step::SumOverRanks { vector, count } => {
                    let mut values = work.backend.read(&vectors[vector], 0..count)?.into_owned();
                    work.comm.sum_each(&mut values);
                    work.backend.write(&mut vectors[vector], 0, &values)?;
                }
            }
        }
        let scalars = &work.arrays.vectors[self.hierarchy.levels[0].vectors.scalars];
        // A maximum gives all ranks the same bits, which MPI does not promise of a sum.
        let [square] = work.comm.max([work.backend.read(scalars, 0..DOTS)?[0].to_bits()]);
        Ok(f64::from_bits(square).sqrt())
    }
}

impl<B: Backend, A: Algebra<B>> Solver<B, f64> for Multigrid<B, A> {
    fn restart(&mut self, _: &mut Workspace<B, f64>) {
        self.is_fresh = true;
    }

    fn iterate(&mut self, work: &mut Workspace<B, f64>, solve: &mut Solve, _: u64) -> Result<()> {
        if std::mem::take(&mut self.is_fresh) {
            self.start_recurrence(work)?;
        }
        let mut measure = self.take_iteration(work)? / solve.divisor;
        if measure < work.params.tolerance.max(LEAST_RESIDUAL) {
            (measure, self.is_fresh) = (solve.residual_now(work)?, true);
            if measure < work.params.tolerance {
                solve.outcome = Some(Outcome::Converged);
            } else if work.over_roundoff(measure * solve.divisor)? < 1.0 {
                solve.outcome = Some(Outcome::RoundoffLimited);
            }
        }
        solve.note(&work.params, 1, Some(measure));
        Ok(())
    }
}
