//! The table `[run]`: the scheme, the step and the length of a run.

use crate::audit::Audit;
use crate::schemes::Scheme;
use crate::system::{Form, System};
use halite_base::text::rounded;
use halite_base::{Error, Result};
use halite_case::tables::{Clock, Length, MAX_STEPS, Moment};
use halite_case::{Limit, Section};

const RATE_SCHEMES: [(&str, Scheme); 3] =
    [("rk4", Scheme::RungeKutta), ("rk2", Scheme::Heun), ("euler", Scheme::Euler)];
/// A run to `end_time` with the default step takes at least so many steps.
const LEAST_STEPS: f64 = 100.0;

/// What follows from the start of a run.
pub struct Pace {
    pub clock: Clock,
    pub step_limit: Option<f64>,
    pub audit: Audit,
}

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub scheme: Scheme,
    /// Unless the step is to follow from the limit.
    pub clock: Option<Clock>,
    end: Moment,
    pub seed: u64,
    pub max_step_error: f64,
}

impl Timing {
    pub fn read(root: &mut Section<'_>, system: &System, warnings: &mut Vec<String>) -> Result<Self> {
        let run = &mut root.table("run", &["steps", "end_time", "dt", "scheme", "seed", "max_step_error"])?;
        let scheme = read_scheme(run, system, warnings)?;
        let clock = (run.has("dt") || scheme == Scheme::Map).then(|| Clock::read(run, 1.0)).transpose()?;
        run.refuse_both("steps", "end_time")?;
        let end = match (run.count("steps", 0)?, run.number("end_time", Limit::NotNegative)?) {
            (Some(step), _) if step <= MAX_STEPS => Moment { step, ..Moment::NEVER },
            (Some(_), _) => return Err(run.mistyped("steps", "at most 2^53")),
            (None, Some(time)) => Moment { time, ..Moment::NEVER },
            (None, None) => return Err(run.refuse("steps", "is missing; give `steps` or `end_time`")),
        };
        let seed = run.count("seed", 0)?;
        if system.has_draws || system.has_noise() {
            run.record("seed", seed.unwrap_or(0) as i64);
        } else if seed.is_some() {
            warnings.push("run.seed has no effect, as the equations have neither `random` nor noise".into());
        }
        let max_step_error = if scheme == Scheme::Map {
            run.refuse_unused(&["max_step_error"], "`rate` or `acceleration`").map(|()| f64::INFINITY)
        } else {
            run.number_or("max_step_error", Limit::Positive, 0.9)
        }?;
        Ok(Self { scheme, clock, end, seed: seed.unwrap_or(0), max_step_error })
    }

    pub fn length(&self) -> Length {
        let Moment { step, time } = self.end;
        let (steps, time) = ((step < u64::MAX).then_some(step), time.is_finite().then_some(time));
        let unclocked = Length { end: self.end, steps, time, may_change: true, is_steady: false };
        self.clock.map_or(unclocked, |clock| clock.length())
    }

    /// When a run with this step ends.
    pub fn end_time(&self, dt: f64) -> f64 {
        if self.end.step < u64::MAX { self.end.step as f64 * dt } else { self.end.time }
    }

    /// The longest default step that the run's length allows.
    pub fn longest_step(&self) -> f64 {
        if self.end.time > 0.0 { self.end.time / LEAST_STEPS } else { f64::INFINITY }
    }

    /// With the default step, shortened so that it ends at `end_time`.
    pub fn clock_of_default(&self, dt: f64) -> Result<Clock> {
        match self.end {
            Moment { step: steps, .. } if steps < u64::MAX => Ok(Clock { steps, dt }),
            Moment { time: 0.0, .. } => Ok(Clock { steps: 0, dt }),
            Moment { time, .. } => match (time / dt - 1e-6).ceil().max(LEAST_STEPS) {
                steps if steps <= MAX_STEPS as f64 => Ok(Clock { steps: steps as u64, dt: time / steps }),
                _ => Err(Error::refused(format!(
                    "run.end_time makes more than 2^53 steps of the default length, {}; shorten the run",
                    rounded(dt, 3)
                ))),
            },
        }
    }

    /// A resumed run keeps its step. If that was the default, the run ends at the first step at or past `end_time`.
    pub fn resumed_clock(&self, dt: f64) -> Clock {
        self.clock.unwrap_or_else(|| {
            let near =
                Clock { steps: self.end.step.min(MAX_STEPS).min((self.end.time / dt).round() as u64), dt };
            let falls_short = !self.moment(&near, near.steps).reaches(self.end);
            Clock { steps: near.steps + u64::from(falls_short), dt }
        })
    }

    /// A step that misses `end_time` only by rounding has that time.
    pub fn moment(&self, clock: &Clock, step: u64) -> Moment {
        let (now, end) = (clock.moment(step), self.end.time);
        if (now.time - end).abs() <= 2.0 * f64::EPSILON * now.time { Moment { step, time: end } } else { now }
    }
}

fn read_scheme(run: &mut Section<'_>, system: &System, warnings: &mut Vec<String>) -> Result<Scheme> {
    if system.form != Form::Rate {
        run.refuse_unused(&["scheme"], "fields that have a `rate`")?;
        return Ok(if system.form == Form::Next { Scheme::Map } else { Scheme::Leapfrog });
    }
    let (is_given, mut schemes) = (run.has("scheme"), RATE_SCHEMES);
    if system.has_noise() {
        schemes.reverse();
    }
    let scheme = run.choice("scheme", &schemes)?;
    if system.has_noise() && scheme != Scheme::Euler {
        return Err(run.refuse("scheme", "noise needs \"euler\"; choose that, or remove the noise"));
    }
    if let Some(field) = system.field_with_waves().filter(|_| scheme != Scheme::RungeKutta) {
        let name = if scheme == Scheme::Euler { "euler" } else { "rk2" };
        let risk = format!(
            "the rate of {field} may carry waves, which {name} slowly amplifies unless they are damped"
        );
        if !is_given {
            return Err(run.refuse(
                "scheme",
                format_args!("noise needs \"euler\", but {risk}; set this key to accept that"),
            ));
        }
        let remedy = if system.has_noise() {
            "compare with a run of half the step"
        } else {
            "run.scheme = \"rk4\" does not"
        };
        warnings.push(format!("{risk}; {remedy}"));
    }
    Ok(scheme)
}
