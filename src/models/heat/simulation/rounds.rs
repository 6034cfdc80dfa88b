//! Radiation, and conductivities that depend on the temperature.
//!
//! A *round* makes the equations linear about the state, and solves them roughly. That is Newton's method for
//! radiation, and Picard's for the conductivities. Rounds repeat until the true residual meets the tolerance.

use super::Conduction;
use crate::case_fields::FieldId;
use crate::kernels::{NEXT, Pass, STATE, Vector};
use crate::physics::Kind;
use crate::radiation::About;
use crate::solve::{Outcome, Solve};
use crate::vectors::{HasVectors, VectorKernels, dots};
use crate::workspace::Workspace;
use halite_base::Result;
use halite_case::Point;
use halite_device::Real;
use halite_model::Backend;

pub const MOST_ROUNDS: u32 = 100;
/// What a round's solve leaves of its residual.
const ROUGHLY: f64 = 0.01;
const LEAST_SHARE: f64 = 0.05;
/// A film's load is uncertain by this many roundings of the absolute temperature.
const ROUNDINGS: f64 = 16.0;

pub struct Rounds<B: Backend, T: Real> {
    kernels: Box<dyn VectorKernels<B, T>>,
    /// The state as the round began.
    start: Vector,
    /// What this round's solve and the last one's changed. Their halos stay 0.
    changes: [Vector; 2],
    /// How much of its change the last round kept.
    share: f64,
    /// Of the present solve.
    pub count: u32,
}

impl<B: Backend, T: Real> Rounds<B, T> {
    /// `None` if the case is linear. Collective.
    pub fn new(work: &mut Workspace<B, T>) -> Result<Option<Self>>
    where
        B: HasVectors,
    {
        if !work.params.design.is_nonlinear() {
            return Ok(None);
        }
        let kernels = work.comm.agree(work.backend.vector_kernels(work.block.stored()))?;
        let (start, changes) = (work.add_field()?, [work.add_field()?, work.add_field()?]);
        Ok(Some(Self { kernels, start, changes, share: 1.0, count: 0 }))
    }

    /// Readies a round of a solve, which starts at a relative residual of `measure`.
    pub fn begin(&mut self, work: &mut Workspace<B, T>, solve: &Solve, measure: f64) -> Result<()> {
        work.tolerance = (ROUGHLY * measure).max(0.5 * solve.tolerance(&work.params));
        work.copy(STATE, self.start)
    }

    /// Takes back part of the change where rounds swing to and fro, as they do if k rises steeply with T
    /// (Irons and Tuck 1969). Collective.
    fn calm(&mut self, work: &mut Workspace<B, T>) -> Result<()> {
        self.changes.reverse();
        self.kernels.combine(&mut work.arrays.vectors, &[STATE, self.start], &[NEXT], &[1.0, -1.0])?;
        work.run(Pass::new(Kind::SubtractOffset, NEXT, self.changes[0]))?;
        let [with_new, with_old] = dots(work, &*self.kernels, self.changes, &self.changes)?;
        let (new, mixed, old) = (with_new[0], with_new[1], with_old[1]);
        let share = self.share * (old - mixed) / (new - 2.0 * mixed + old);
        self.share = if self.count > 0 && share > 0.0 { share.clamp(LEAST_SHARE, 1.0) } else { 1.0 };
        self.kernels.combine(
            &mut work.arrays.vectors,
            &[STATE, self.changes[0]],
            &[STATE],
            &[1.0, self.share - 1.0],
        )
    }
}

impl<B: Backend, T: Real> Conduction<B, T> {
    /// Makes the equations those of the state and the present loads. A `guess` stands for the temperature of
    /// the radiating surfaces. It overwrites `NEXT`. Collective.
    pub(super) fn linearize(&mut self, guess: Option<f64>) -> Result<()> {
        let Self { assembly, work, forcing, .. } = self;
        if work.params.design.fields.laws().next().is_some() {
            work.run(Pass { number: work.offset, ..work.pass(Kind::AddOffset) })?;
            work.halos[0].exchange(&mut work.arrays.vectors[NEXT])?;
            work.comm.agree(forcing.conduct(work, &mut assembly.body, NEXT))?;
            work.comm.agree(assembly.conduct_cuts(&work.arrays.vectors[NEXT]))?;
            work.comm.agree(assembly.update_depths())?;
        }
        let nodes = Vec::from_iter(assembly.boundary_nodes.pieces.iter().map(|piece| piece.node));
        let rises = work.backend.gather(&work.arrays.vectors[STATE], &nodes)?;
        let temperatures = Vec::from_iter(rises.into_iter().map(|rise| rise.to_f64() + work.offset));
        let about = guess.map_or(About::Nodes(&temperatures), About::Guess);
        let present = |field: FieldId, point: Point| forcing.value_at(field, point);
        assembly.linearize_surface(about, &present)?;
        work.refill(assembly)
    }

    /// What a residual is relative to: at least so much that the rounding of the films' loads is within the tolerance.
    pub(super) fn least_divisor(&self) -> f64 {
        let (params, film_norm) = (&self.work.params, self.assembly.totals.film_norm);
        let kelvin = self.work.offset.abs() + params.design.zero_in_kelvin();
        ROUNDINGS * T::EPSILON * film_norm * kelvin / params.tolerance
    }

    /// After a round's solve. It clears the outcome if another round must follow. Collective.
    pub(super) fn end_round(&mut self) -> Result<()> {
        let Some(mut rounds) = self.rounds.take() else { return Ok(()) };
        rounds.calm(&mut self.work)?;
        rounds.count += 1;
        self.linearize(None)?;
        self.solve.divisor = self.solve.divisor.max(self.least_divisor());
        let Self { work, solve, solver, .. } = self;
        solve.measure = solve.residual_now(work)?;
        solve.outcome = match solve.measure {
            measure if !measure.is_finite() => Some(Outcome::NotFinite),
            measure if measure < solve.tolerance(&work.params) => Some(Outcome::Converged),
            measure if work.over_roundoff(measure * solve.divisor)? < ROUNDINGS => {
                Some(Outcome::RoundoffLimited)
            }
            _ if rounds.count == MOST_ROUNDS => Some(Outcome::OutOfIterations),
            _ => None,
        };
        solver.restart(work);
        rounds.begin(work, solve, solve.measure)?;
        self.rounds = Some(rounds);
        Ok(())
    }
}
