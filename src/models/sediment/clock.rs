//! The length of each step, and the stops that steps land on: the ends of layers and of the run.

use serde::{Deserialize, Serialize};

use crate::histories::{Histories, QUIET_PART};
use halite_base::{Error, Result};
use halite_case::tables::{Length, Moment};

/// The automatic step is this part of the longest that is safe.
pub const SAFETY: f64 = 0.9;
/// A step stretches by up to this part to land on a stop, rather than leave a tiny one.
pub const STRETCH: f64 = 1e-6;
const TOO_SHORT: &str =
    "that is too short to advance time; thicken the top layer, or check the diffusivities and the spacing";
const UNBOUNDED: &str = "nothing bounds it; give run.dt or run.max_dt, or run.end_time in place of run.steps";

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub end: Moment,
    /// `None` for the automatic step.
    pub dt: Option<f64>,
    pub max_dt: f64,
    pub layers: u64,
}

impl Pace {
    pub fn length(&self) -> Length {
        let stops = self.layers.max(1);
        let between_stops = |dt: f64| (self.end.time / stops as f64 / dt - STRETCH).ceil() as u64;
        let (steps, time) = match self.end.time.is_finite() {
            true => (self.dt.map(|dt| between_stops(dt).saturating_mul(stops)), Some(self.end.time)),
            false => (Some(self.end.step), self.dt.map(|dt| self.end.step as f64 * dt)),
        };
        Length { end: self.end, steps, time, may_change: self.layers == 0, is_steady: false }
    }

    /// Refuses a first step that nothing bounds.
    pub fn first_step(&self, largest_rate: f64, histories: &Histories) -> Result<f64> {
        match Clock::default().tick(self, largest_rate, histories).0 {
            dt if dt.is_finite() => Ok(dt),
            _ => Err(Error::refused(format!("run.steps: a step has no length, as {UNBOUNDED}"))),
        }
    }

    pub fn layer_end(&self, layer: u64) -> f64 {
        self.end.time * ((layer + 1) as f64 / self.layers.max(1) as f64)
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Clock {
    pub step: u64,
    pub time: f64,
    /// The layer that takes deposits.
    pub layer: u64,
    /// With a fixed step, time is counted from the last stop, so that it does not drift.
    last_stop: (u64, f64),
}

impl Clock {
    /// The length of the next explicit step, and the clock after it. The rate and the histories bound an automatic one.
    pub fn tick(&self, pace: &Pace, largest_rate: f64, histories: &Histories) -> (f64, Self) {
        let stable = SAFETY / largest_rate;
        let wanted = if stable > histories.sea_time { QUIET_PART * histories.sea_time } else { stable };
        let automatic = || wanted.min(pace.max_dt).min(histories.longest_step(self.time));
        let (dt, step) = (pace.dt.unwrap_or_else(automatic), self.step + 1);
        if pace.layer_end(self.layer) - self.time <= dt * (1.0 + STRETCH) {
            return self.land(pace);
        }
        let time =
            pace.dt.map_or(self.time + dt, |dt| self.last_stop.1 + (step - self.last_stop.0) as f64 * dt);
        // An automatic step is rounded to what the clock gains, so that the steps sum to the time.
        (pace.dt.unwrap_or(time - self.time), Self { step, time, ..*self })
    }

    /// The same for a long step, which is one of equal parts of the time to the next stop.
    pub fn divide(&self, pace: &Pace, longest: f64) -> (f64, Self) {
        let left = pace.layer_end(self.layer) - self.time;
        let parts = (left / longest - STRETCH).ceil();
        let time = self.time + left / parts;
        if parts <= 1.0 {
            self.land(pace)
        } else {
            (time - self.time, Self { step: self.step + 1, time, ..*self })
        }
    }

    fn land(&self, pace: &Pace) -> (f64, Self) {
        let (stop, step) = (pace.layer_end(self.layer), self.step + 1);
        let layer = (self.layer + 1).min(pace.layers.saturating_sub(1));
        (stop - self.time, Self { step, time: stop, layer, last_stop: (step, stop) })
    }

    /// Counts the step that `tick` or `divide` gave, and gives its length.
    pub fn advance(&mut self, (dt, after): (f64, Self)) -> Result<f64> {
        if !(after.time.is_finite() && after.time > self.time) {
            let remedy = if dt.is_finite() { TOO_SHORT } else { UNBOUNDED };
            return Err(Error::failed(format!("step {} would last {dt:e} years; {remedy}", after.step)));
        }
        *self = after;
        Ok(dt)
    }
}
