//! What a transient remembers of all its steps. A checkpoint stores it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::design::Design;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// The first time that the extremes cover. It is 0, unless the run was resumed from a checkpoint without them.
    since: f64,
    lowest: f64,
    peak: f64,
    peak_time: f64,
    probe_peaks: Vec<f64>,
    pub damped_steps: u64,
}

impl Record {
    /// Of one instant.
    pub fn new(time: f64, [lowest, peak]: [f64; 2], probes: Vec<f64>) -> Self {
        Self { since: time, lowest, peak, peak_time: time, probe_peaks: probes, damped_steps: 0 }
    }

    pub fn add(&mut self, later: &Self) {
        if later.peak > self.peak {
            (self.peak, self.peak_time) = (later.peak, later.peak_time);
        }
        self.lowest = self.lowest.min(later.lowest);
        self.probe_peaks
            .iter_mut()
            .zip(&later.probe_peaks)
            .for_each(|(peak, &other)| *peak = peak.max(other));
    }

    pub fn range(&self) -> [f64; 2] {
        [self.lowest, self.peak]
    }

    pub fn results(&self, design: &Design) -> [(&'static str, Value); 5] {
        let probes = design.probes.iter().map(|probe| probe.0.clone()).zip(self.probe_peaks.iter().copied());
        [
            ("temperature_peak", self.peak.into()),
            ("temperature_peak_time", self.peak_time.into()),
            ("temperature_lowest", self.lowest.into()),
            ("probe_peaks", Value::from_iter(probes)),
            ("damped_steps", self.damped_steps.into()),
        ]
    }

    pub fn warning(&self) -> Option<String> {
        (self.since > 0.0).then(|| {
            format!(
                "peaks and lows count only from t = {}, as the checkpoint had none; run anew for all",
                self.since
            )
        })
    }
}
