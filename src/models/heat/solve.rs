//! The progress of a solve, whatever its solver: the stopping measure, its history and the outcome.

use serde::{Deserialize, Serialize};

use super::kernels::{NEXT, Pass, STATE};
use super::params::Params;
use super::physics::Kind;
use super::workspace::Workspace;
use halite_base::Result;
use halite_device::Real;
use halite_model::Backend;

/// A transient keeps at least this many of the latest entries, as every checkpoint holds them all.
const KEPT_REPORTS: usize = 10_000;

pub type AnySolver<B, T> = Box<dyn Solver<B, T>>;

/// Every method is collective.
pub trait Solver<B: Backend, T: Real> {
    /// Says that the state or the loads have changed since the last iteration.
    fn restart(&mut self, work: &mut Workspace<B, T>);

    /// Frees what the next iteration can build again.
    fn release(&mut self) {}

    /// Takes at least one iteration and at most `most`, and notes them in `solve`.
    fn iterate(&mut self, work: &mut Workspace<B, T>, solve: &mut Solve, most: u64) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Converged,
    RoundoffLimited,
    OutOfIterations,
    NotFinite,
}

/// The latest solve, and what is kept of earlier ones. A checkpoint stores it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Solve {
    pub has_begun: bool,
    pub iterations: u64,
    /// Of this and all earlier solves.
    pub total_iterations: u64,
    /// T_ref.
    pub reference: f64,
    /// What ‖r‖ is relative to.
    pub divisor: f64,
    pub largest_divisor: f64,
    /// What the measure must fall below, where the case's tolerance is not enough.
    #[serde(default)]
    pub goal: Option<f64>,
    /// The latest value of the stopping measure.
    pub measure: f64,
    /// Its value when the iterations were last a power of two.
    pub earlier_measure: f64,
    /// Computed from the state, once the solve has ended.
    pub relative_residual: f64,
    pub outcome: Option<Outcome>,
    pub was_roundoff_limited: bool,
    /// Total iterations and measures, if they are to be written.
    pub report: Option<Vec<(u64, f64)>>,
}

impl Solve {
    /// Collective.
    pub fn begin<B: Backend, T: Real>(&mut self, work: &mut Workspace<B, T>) -> Result<()> {
        let at_start = work.norm_near(work.pass(Kind::Norm), self.divisor)?;
        work.run(work.pass(Kind::Reset))?;
        let at_reference =
            work.norm_near(Pass { from: NEXT, to: STATE, ..work.pass(Kind::Norm) }, self.divisor)?;
        (self.has_begun, self.iterations, self.divisor) = (true, 0, at_start.max(at_reference));
        self.largest_divisor = self.largest_divisor.max(self.divisor);
        // A transient that has settled at T_ref would otherwise go on decaying until it underflows.
        let is_solved = at_start <= T::EPSILON * T::EPSILON * self.largest_divisor && !work.is_only_timed();
        self.outcome = match at_start + at_reference {
            sum if !sum.is_finite() => Some(Outcome::NotFinite),
            _ if is_solved => Some(Outcome::Converged),
            _ => None,
        };
        (self.measure, self.relative_residual) = (if is_solved { 0.0 } else { 1.0 }, 0.0);
        Ok(())
    }

    /// Counts some iterations, and the last one's measure if that was taken. Only the last may be due for the report.
    pub fn note(&mut self, params: &Params, count: u64, measure: Option<f64>) {
        self.iterations += count;
        self.total_iterations += count;
        self.measure = measure.unwrap_or(self.measure);
        if let Some(report) = &mut self.report
            && self.total_iterations.is_multiple_of(params.report_every)
        {
            if params.transient.is_some() && report.len() == 2 * KEPT_REPORTS {
                report.drain(..KEPT_REPORTS);
            }
            report.push((self.total_iterations, self.measure));
        }
        if !self.measure.is_finite() {
            self.outcome = Some(Outcome::NotFinite);
        }
    }

    /// For a solve from a checkpoint, whose limit may have been raised since.
    pub fn reopen(&mut self, params: &Params) {
        if self.iterations < params.max_iterations {
            self.outcome.take_if(|outcome| *outcome == Outcome::OutOfIterations);
        }
    }

    pub fn tolerance(&self, params: &Params) -> f64 {
        self.goal.unwrap_or(params.tolerance)
    }

    pub fn is_solved(&self) -> bool {
        matches!(self.outcome, Some(Outcome::Converged | Outcome::RoundoffLimited))
    }

    /// The iterations up to the next entry of the report.
    pub fn to_report(&self, params: &Params) -> u64 {
        params.report_every - self.total_iterations % params.report_every
    }

    /// The true one. Collective.
    pub fn residual_now<B: Backend, T: Real>(&self, work: &mut Workspace<B, T>) -> Result<f64> {
        Ok(work.norm(work.pass(Kind::Norm))? / self.divisor)
    }

    /// With the last iteration, if that is off the schedule.
    pub fn full_report(&self) -> Vec<(u64, f64)> {
        let mut report = self.report.clone().unwrap_or_default();
        if report.last().is_none_or(|last| last.0 < self.total_iterations) {
            report.push((self.total_iterations, self.measure));
        }
        report
    }
}
