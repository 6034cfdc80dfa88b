//! The length of a run, and the stops that steps land on: the ends of layers and of the run.

use halite_case::tables::{Length, Moment};

/// A step stretches by up to this part to land on a stop, rather than leave a tiny one.
pub const STRETCH: f64 = 1e-6;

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

    pub fn layer_end(&self, layer: u64) -> f64 {
        self.end.time * ((layer + 1) as f64 / self.layers.max(1) as f64)
    }
}
