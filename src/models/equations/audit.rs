//! Equations can stiffen as they run, and an instability can stay bounded. So some steps are measured on a scale that
//! reaches 1 where stability ends.

use serde::{Deserialize, Serialize};

use crate::schemes::Scheme;

/// The steps that are audited double from the first to the interval, and then come at that interval.
const FIRST: u64 = 32;
const INTERVAL: u64 = 1024;
pub const PEAKS_PER_FIELD: usize = 3;

/// What the audit has found, as a checkpoint keeps it. Step n leads from state n − 1 to state n.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Audit {
    /// The latest step that was measured, and each field's measure.
    latest: Option<(u64, Vec<f64>)>,
    /// The largest error so far, its field and its step.
    pub worst: (f64, usize, u64),
}

/// The first step after `done` that is audited, in a run of `steps`.
fn next_audited(done: u64, steps: u64) -> u64 {
    let regular = if done < INTERVAL {
        (done + 1).next_power_of_two().max(FIRST)
    } else {
        (done + 1).next_multiple_of(INTERVAL)
    };
    if done < steps { regular.min(steps) } else { regular }
}

/// The first step after `done` that is measured: an audited one, or the one before.
pub fn next_measured(done: u64, steps: u64) -> u64 {
    (next_audited(done, steps) - 1).max(done + 1)
}

/// Each field's measure, from the peaks of `Lowering::audit`.
pub fn measures(peaks: &[f64], scheme: Scheme, dt: f64, epsilon: f64) -> Vec<f64> {
    let fields = peaks.as_chunks::<PEAKS_PER_FIELD>().0;
    // Below this, differences are rounding.
    let floor = 1000.0 * epsilon * fields.iter().map(|&[.., size]| size).fold(0.0, f64::max);
    let measure = |&[first, second, size]: &[f64; PEAKS_PER_FIELD]| {
        let (error, scale) = match scheme {
            Scheme::Leapfrog => (dt * dt * first, 4.0 * size.max(second) + floor),
            _ => (first, second + size / 1000.0 + floor),
        };
        match scale {
            _ if !(first + second + size).is_finite() => f64::NAN,
            0.0 => 0.0,
            _ => error / scale,
        }
    };
    fields.iter().map(measure).collect()
}

impl Audit {
    /// Takes in a measured step. A sudden source upsets one step, and an instability both, so the smaller of two counts.
    pub fn add(&mut self, step: u64, steps: u64, measures: Vec<f64>) {
        if next_audited(step - 1, steps) == step {
            let before = self
                .latest
                .as_ref()
                .filter(|latest| latest.0 + 1 == step)
                .map_or(&measures, |latest| &latest.1);
            for (field, (now, before)) in measures.iter().zip(before).enumerate() {
                if now.min(*before) > self.worst.0 {
                    self.worst = (now.min(*before), field, step);
                }
            }
        }
        self.latest = Some((step, measures));
    }
}
