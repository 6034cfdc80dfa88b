//! The figures that Kritikos (2019) and Gummadi (2014) report, from counts of a sweep's nominal work.

use serde_json::json;

use crate::assembly::Totals;
use crate::params::{Method, Params};
use halite_output::summary::Results;

/// Of this job.
pub struct Performance {
    method: Method,
    unknowns: u64,
    /// For each unknown in a sweep or an iteration.
    bytes: f64,
    flops: f64,
    iterations: u64,
    pub solves: u64,
    pub time_steps: u64,
    /// The least and the most that an iteration took, as a mean over its batch; and the sum of all.
    seconds: [f64; 3],
}

impl Performance {
    pub fn new(params: &Params, totals: &Totals, is_uniform: bool) -> Self {
        let by_dimensions = |counts: [f64; 2]| counts[params.grid.dimensions - 2];
        let (values, flops) = match params.method {
            Method::Multigrid => (50.0, by_dimensions([150.0, 170.0])),
            _ if params.is_dense() => (totals.nodes as f64, 2.0 * totals.nodes as f64),
            _ if is_uniform => (2.0, by_dimensions([6.0, 8.0])),
            _ => (by_dimensions([6.0, 7.0]), by_dimensions([21.0, 29.0])),
        };
        Self {
            method: params.method,
            unknowns: totals.unknowns,
            bytes: values * params.precision.bytes() as f64,
            flops,
            iterations: 0,
            solves: 0,
            time_steps: 0,
            seconds: [f64::INFINITY, 0.0, 0.0],
        }
    }

    pub fn note_iterations(&mut self, count: u64, seconds: f64) {
        let ([least, most, sum], each) = (self.seconds, seconds / count as f64);
        self.iterations += count;
        self.seconds = [least.min(each), most.max(each), sum + seconds];
    }

    pub fn updates(&self) -> u128 {
        let count = match self.method {
            Method::Multigrid => self.solves,
            Method::Explicit => self.time_steps,
            _ => self.iterations,
        };
        u128::from(count) * u128::from(self.unknowns)
    }

    pub fn figures(&self, solve_seconds: f64, regroup_seconds: f64, occupancy: Option<f64>) -> Results {
        let (sweeps, [least, most, sum]) = match self.method {
            // These are queued without a pause, so only their mean is known.
            Method::Explicit => (self.time_steps as f64, [f64::NAN, f64::NAN, solve_seconds]),
            _ => (self.iterations as f64, self.seconds),
        };
        let rate = sweeps * self.unknowns as f64 / solve_seconds / 1e9;
        let figures = json!({
            "regroup_seconds": regroup_seconds,
            // The equations are built where they are solved.
            "transfer_seconds": 0.0,
            "sweep_seconds": { "min": least, "mean": sum / sweeps, "max": most },
            "gigabytes_per_second": rate * self.bytes,
            "gigaflops": rate * self.flops,
            "occupancy": occupancy,
        });
        figures.as_object().cloned().unwrap_or_default()
    }
}
