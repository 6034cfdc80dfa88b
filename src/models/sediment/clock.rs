//! The length of each step, and the time that the steps have reached.

use serde::{Deserialize, Serialize};

use crate::histories::Histories;
use crate::params::{Pace, STRETCH};
use halite_base::{Error, Result};

/// The automatic step is this part of the longest that is safe.
pub const SAFETY: f64 = 0.9;
const TOO_SHORT: &str =
    "that is too short to advance time; thicken the top layer, or check the diffusivities and the spacing";
const UNBOUNDED: &str = "nothing bounds it; give run.dt or run.max_dt, or run.end_time in place of run.steps";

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
    /// Refuses a first step that nothing bounds.
    pub fn first_step(pace: &Pace, largest_rate: f64, histories: &Histories) -> Result<f64> {
        match Self::default().tick(pace, largest_rate, histories).0 {
            dt if dt.is_finite() => Ok(dt),
            _ => Err(Error::refused(format!("run.steps: a step has no length, as {UNBOUNDED}"))),
        }
    }

    /// The length of an automatic explicit step that meets no stop.
    pub fn automatic_dt(&self, pace: &Pace, largest_rate: f64, histories: &Histories) -> f64 {
        let stable = (SAFETY / largest_rate).min(pace.max_dt);
        stable.min(histories.longest_explicit_step).min(histories.longest_step(self.time))
    }

    /// The length of the next explicit step, and the clock after it.
    pub fn tick(&self, pace: &Pace, largest_rate: f64, histories: &Histories) -> (f64, Self) {
        let automatic = || self.automatic_dt(pace, largest_rate, histories);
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
