//! Where a rank's time went.

use serde_json::json;

use super::backend::Phase;
use halite_output::summary::Results;

const PHASES: [(Phase, &str); 5] = [
    (Phase::Sources, "sources"),
    (Phase::March, "march"),
    (Phase::Moments, "moments"),
    (Phase::Correction, "correction"),
    (Phase::Krylov, "krylov"),
];

#[derive(Default)]
pub struct Timing {
    seconds: [f64; PHASES.len()],
    /// The shortest and the longest sweep.
    extremes: Option<[f64; 2]>,
    pub sweeps: u64,
    /// Over all sweeps.
    moments: u64,
    bytes: f64,
}

impl Timing {
    /// `laps` are of one of `count` like sweeps.
    pub fn add(&mut self, laps: &[(Phase, f64)], count: u64, moments: usize, bytes: f64) {
        laps.iter().for_each(|&(phase, seconds)| self.seconds[phase as usize] += count as f64 * seconds);
        let sweep: f64 =
            laps.iter().filter(|lap| lap.0 as usize <= Phase::Moments as usize).map(|lap| lap.1).sum();
        self.extremes =
            Some(self.extremes.map_or([sweep; 2], |[least, most]| [least.min(sweep), most.max(sweep)]));
        (self.sweeps, self.moments) = (self.sweeps + count, self.moments + count * moments as u64);
        self.bytes += count as f64 * bytes;
    }

    /// For sweeps of `updates` each, which take `flops` each before their moments.
    pub fn figures(&self, updates: f64, flops: f64) -> Results {
        let Some([least, most]) = self.extremes else { return Results::new() };
        let sweeping: f64 = self.seconds[..=Phase::Moments as usize].iter().sum();
        let by_kernel: Results =
            PHASES.iter().map(|&(phase, name)| (name.into(), self.seconds[phase as usize].into())).collect();
        let flops = updates * (flops * self.sweeps as f64 + 2.0 * self.moments as f64);
        [
            ("sweep_seconds", json!({ "min": least, "mean": (sweeping / self.sweeps as f64).clamp(least, most), "max": most })),
            ("kernel_seconds", by_kernel.into()),
            ("gigabytes_per_second", (self.bytes / sweeping / 1e9).into()),
            ("gigaflops", (flops / sweeping / 1e9).into()),
        ]
        .into_iter()
        .map(|(name, value)| (name.into(), value))
        .collect()
    }
}
