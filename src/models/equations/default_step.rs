//! The step of a case that gives none. It must suit the start, the times to come, and the state that a step leads to.

use crate::case::Case;
use crate::lattice::{Lattice, Start};
use crate::lowering::Terms;
use crate::pass::Bank;
use crate::schemes::Scheme;
use crate::sources::Drive;
use crate::survey::{Findings, Survey};
use halite_base::{Error, Result};
use halite_case::tables::Clock;
use halite_device::Real;
use halite_model::Backend;

/// The step is at most this part of the limit.
const SHARE_OF_LIMIT: f64 = 0.5;
/// It takes at least so many steps while a source goes up and down.
const STEPS_PER_SWING: f64 = 20.0;
/// Leapfrog may put a spring out of phase by so many radians in a whole run.
const PHASE_ERROR: f64 = 0.01;
/// No search halves the step more often.
const MOST_HALVINGS: usize = 60;

/// `start` is what `survey` has found at t = 0. Collective.
pub fn default_clock<B: Backend, T: Real>(
    lattice: &mut Lattice<B, T>,
    survey: &mut Survey<B, T>,
    start: &Findings,
) -> Result<Clock> {
    let case = lattice.case.clone();
    let mut dt = suitable_step(&case, start).min(case.timing.longest_step());
    let mut has_limit = start.step_limit(&case, Terms::All).is_some();
    for _ in 0..MOST_HALVINGS {
        let end = case.timing.end_time(dt);
        if !(end > 0.0 && end.is_finite()) {
            break;
        }
        let (drive, mut later) = (Drive::of(&case.system, end), f64::INFINITY);
        // A curve that ends too soon is refused later.
        if survey.depends_on_time() && case.system.curves.iter().all(|curve| curve.check_covers(end).is_ok())
        {
            for &time in &drive.extremes {
                later = later.min(suitable_step(&case, &survey.take(lattice, Start::at(time))?));
            }
        }
        has_limit |= later.is_finite();
        // In a run of so many steps, a shorter step may end before the stiff times come.
        if later < dt / 2.0 && case.timing.end_time(dt / 2.0) < end {
            dt /= 2.0;
        } else {
            dt = dt.min(later).min(drive.shortest_swing / STEPS_PER_SWING);
            break;
        }
    }
    if !has_limit {
        return Err(Error::refused(
            "run.dt is missing, and no step follows from the equations: at the start they depend on the fields \
             not at all, or without bound; give run.dt",
        ));
    }
    case.timing.clock_of_default(shortened_by_trial(lattice, survey, dt)?)
}

/// A slope may be 0 at the start and steep a step later, as that of 1 − u² is from u = 0. Collective.
fn shortened_by_trial<B: Backend, T: Real>(
    lattice: &mut Lattice<B, T>,
    survey: &mut Survey<B, T>,
    mut dt: f64,
) -> Result<f64> {
    let case = lattice.case.clone();
    if !survey.depends_on_fields() || case.system.curves.iter().any(|curve| curve.at(dt).is_err()) {
        return Ok(dt);
    }
    let mut trial = lattice.comm.agree(lattice.prepare(case.lowering(Case::ANY_DT).extrapolation()))?;
    for _ in 0..MOST_HALVINGS {
        let outcome = lattice.run(&mut trial, Start::at(dt), 0);
        lattice.comm.or_abort(outcome)?;
        lattice.swap(Bank::Current, Bank::Next);
        let findings = survey.take(lattice, Start::at(dt));
        lattice.swap(Bank::Current, Bank::Next);
        // The shares leave room for a small change.
        if suitable_step(&case, &findings?) >= dt / 2.0 {
            break;
        }
        dt /= 2.0;
    }
    Ok(dt)
}

/// The fastest mode of a stencil is mere roughness, and need only be stable. That of a reaction or a spring is the
/// solution itself, and the lower a scheme's order is, the more steps it needs to follow that.
fn suitable_step(case: &Case, findings: &Findings) -> f64 {
    let Some(limit) = findings.step_limit(case, Terms::All) else { return f64::INFINITY };
    let Some(local) = findings.step_limit(case, Terms::Local) else { return SHARE_OF_LIMIT * limit };
    let share: f64 = match case.timing.scheme {
        Scheme::RungeKutta => 0.1,
        Scheme::Euler => 0.01,
        _ => 0.02,
    };
    let dt = (SHARE_OF_LIMIT * limit).min(share * local);
    if case.timing.scheme != Scheme::Leapfrog {
        return dt;
    }
    // In a time T, the phase of a spring of frequency ω gains ω³dt²T/24.
    let frequency = 2.0 / local;
    let radians = frequency * case.timing.end_time(dt);
    dt.min((24.0 * PHASE_ERROR / radians).sqrt() / frequency)
}
