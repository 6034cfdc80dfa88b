//! Flexible conjugate gradients, preconditioned by a K-cycle (Notay and Vassilevski 2008) on blocks that
//! are split at weak links. `docs/heat.md` states the method.
//!
//! A solve starts by relaxing the red nodes, and every cycle ends so. Their residual then stays zero, and
//! the cycle's first half sweep falls away.

mod algebra;
mod cpu;
mod cuda;
mod cycle;
mod direct;
mod hierarchy;
mod level;

pub use self::algebra::Algebra;
use self::algebra::{BLACK, Gradients, RED, Smoothing};
pub use self::cpu::CpuAlgebra;
pub use self::cuda::CudaAlgebra;
use self::cycle::{Cycle, SUM_DOTS};
use self::level::{Level, MOST_NODES};
use super::assembly::Totals;
use super::kernels::{NEXT, Pass, STATE};
use super::physics::Kind;
use super::solve::{AnySolver, Outcome, Solve, Solver};
use super::workspace::{Coefficients, Workspace};
use halite_base::{Error, Result};
use halite_exchange::AllReduce;
use halite_model::Backend;

/// No true residual is smaller, so the recurrence need not go further.
const LEAST_RESIDUAL: f64 = 1e-16;
/// The coarse levels serve while the inertia is within this factor of theirs.
const INERTIA_SLACK: f64 = 2.0;

struct Multigrid<B: Backend, A: Algebra<B>> {
    algebra: A,
    mean_conductivity: [f64; 3],
    /// The first iteration builds it, so that this counts as solving.
    built: Option<Built<B, A>>,
    /// Whether the recurrence is yet to start.
    is_fresh: bool,
}

/// All that depends on the coefficients.
struct Built<B: Backend, A: Algebra<B>> {
    coefficients: Coefficients,
    recording: A::Recording,
    levels: Vec<Level<B>>,
    vectors: Gradients<B>,
}

/// Collective.
pub fn start<B: Backend, A: Algebra<B>>(
    work: &mut Workspace<B, f64>,
    totals: &Totals,
) -> Result<AnySolver<B, f64>> {
    if work.comm.max([work.block.stored() as u64])[0] >= MOST_NODES {
        return Err(Error::refused("multigrid takes at most 2^31 nodes on a rank; use more ranks"));
    }
    let algebra = work.comm.agree(A::new(&work.backend, &work.params))?;
    Ok(Box::new(Multigrid {
        algebra,
        mean_conductivity: totals.mean_conductivity,
        built: None,
        is_fresh: true,
    }))
}

impl<B: Backend, A: Algebra<B>> Built<B, A> {
    fn serves(&self, now: Coefficients) -> bool {
        let then = self.coefficients;
        then.version == now.version
            && then.inertia.max(now.inertia) <= INERTIA_SLACK * then.inertia.min(now.inertia)
    }

    /// Computes r from the state.
    fn start_recurrence(&mut self, algebra: &A, work: &mut Workspace<B, f64>) -> Result<()> {
        work.relax(&[Pass { color: Some(RED), ..work.pass(Kind::Relax) }])?;
        work.run(work.pass(Kind::Residual))?;
        algebra.take_residual(&work.arrays.lattice, &work.arrays.vectors[NEXT], &mut self.vectors)
    }

    /// Finishes the cycle whose first sweep is in z.
    fn precondition(&mut self, algebra: &A, work: &mut Workspace<B, f64>) -> Result<()> {
        let Workspace { halos, reducers, arrays, .. } = work;
        let (Gradients { r, z, w, .. }, lattice) = (&mut self.vectors, &arrays.lattice);
        if !self.levels.is_empty() {
            halos[0].exchange(z)?;
            algebra.smooth_lattice(lattice, Smoothing::Residual, r, z, w)?;
            // A metered rank counts each exchange as it is queued.
            let only_queues = halos[0].connections.meter.is_none()
                && halos.iter().all(|halos| halos.connections.only_queues)
                && reducers.iter().all(AllReduce::only_queues);
            let mut cycle =
                Cycle { algebra, halos, reducers, only_queues, recording: Some(&mut self.recording) };
            cycle.correct(&mut self.levels, w, z)?;
        }
        halos[0].exchange(z)?;
        algebra.smooth_lattice(lattice, Smoothing::Relax(BLACK), r, z, w)?;
        halos[0].exchange(w)?;
        algebra.smooth_lattice(lattice, Smoothing::Relax(RED), r, w, z)
    }

    /// Takes a step along z, and gives the recurrence's ‖r‖. That is all that the host waits for in an iteration.
    fn descend(&mut self, algebra: &A, work: &mut Workspace<B, f64>, is_first: bool) -> Result<f64> {
        let (Workspace { halos, reducers, arrays, .. }, vectors) = (&mut *work, &mut self.vectors);
        halos[0].exchange(&mut vectors.z)?;
        algebra.multiply_lattice(&arrays.lattice, vectors)?;
        reducers[SUM_DOTS].sum(&mut vectors.products, 0)?;
        algebra.update(&arrays.lattice, is_first, &mut arrays.vectors[STATE], vectors)?;
        reducers[SUM_DOTS].sum(&mut vectors.norms, 0)?;
        Ok(work.backend.read(&vectors.norms, 0..1)?[0][0].sqrt())
    }
}

impl<B: Backend, A: Algebra<B>> Solver<B, f64> for Multigrid<B, A> {
    fn restart(&mut self, _: &mut Workspace<B, f64>) {
        self.is_fresh = true;
    }

    fn release(&mut self) {
        (self.built, self.is_fresh) = (None, true);
    }

    fn iterate(&mut self, work: &mut Workspace<B, f64>, solve: &mut Solve, _: u64) -> Result<()> {
        let algebra = &self.algebra;
        if self.built.take_if(|built| !built.serves(work.coefficients())).is_some() {
            self.is_fresh = true;
        }
        let built = match &mut self.built {
            Some(built) => built,
            None => self.built.insert(Built {
                coefficients: work.coefficients(),
                recording: A::Recording::default(),
                levels: hierarchy::build(algebra, work, self.mean_conductivity)?,
                vectors: Gradients::new(&work.backend, &work.block)?,
            }),
        };
        if self.is_fresh {
            built.start_recurrence(algebra, work)?;
        }
        built.precondition(algebra, work)?;
        let residual = built.descend(algebra, work, std::mem::take(&mut self.is_fresh))?;
        let mut measure = residual / solve.divisor;
        if work.is_only_timed() {
            measure = 1.0;
        } else if measure < work.tolerance.max(LEAST_RESIDUAL) {
            (measure, self.is_fresh) =
                (work.norm_near(work.pass(Kind::Norm), residual)? / solve.divisor, true);
            if measure < work.tolerance {
                solve.outcome = Some(Outcome::Converged);
            } else if work.over_roundoff(measure * solve.divisor)? < 1.0 {
                solve.outcome = Some(Outcome::RoundoffLimited);
            }
        }
        solve.note(&work.params, 1, Some(measure));
        Ok(())
    }
}
