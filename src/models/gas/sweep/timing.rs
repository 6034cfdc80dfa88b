//! Where a rank's time went.

use serde_json::json;

use halite_output::summary::Results;

/// The parts of an iteration that are timed. The first three make a sweep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub enum Phase {
    Sources,
    March,
    Moments,
    Correction,
    Krylov,
}

const PHASE_NAMES: [&str; 5] = ["sources", "march", "moments", "correction", "krylov"];

#[derive(Default)]
pub struct Timing {
    seconds: [f64; PHASE_NAMES.len()],
    /// The shortest and the longest sweep.
    extremes: Option<[f64; 2]>,
    sweeps: u64,
    /// Over all sweeps.
    moments: u64,
    bytes: f64,
}

impl Timing {
    /// `laps` are of one of `count` like sweeps.
    pub fn add(&mut self, laps: &[(Phase, f64)], count: u64, moments: usize, bytes: f64) {
        laps.iter().for_each(|&(phase, seconds)| self.seconds[phase as usize] += count as f64 * seconds);
        let sweep: f64 = laps.iter().filter(|lap| lap.0 <= Phase::Moments).map(|lap| lap.1).sum();
        let [least, most] = self.extremes.unwrap_or([sweep; 2]);
        self.extremes = Some([least.min(sweep), most.max(sweep)]);
        self.sweeps += count;
        self.moments += count * moments as u64;
        self.bytes += count as f64 * bytes;
    }

    /// For sweeps of `updates` each, which take `flops` each before their moments.
    pub fn figures(&self, updates: f64, flops: f64) -> Results {
        let Some([least, most]) = self.extremes else { return Results::new() };
        let sweeping: f64 = self.seconds[..=Phase::Moments as usize].iter().sum();
        let mean = (sweeping / self.sweeps as f64).clamp(least, most);
        let flops = updates * (flops * self.sweeps as f64 + 2.0 * self.moments as f64);
        Results::from_iter([
            ("sweep_seconds".into(), json!({ "min": least, "mean": mean, "max": most })),
            ("kernel_seconds".into(), PHASE_NAMES.into_iter().zip(self.seconds).collect()),
            ("gigabytes_per_second".into(), (self.bytes / sweeping / 1e9).into()),
            ("gigaflops".into(), (flops / sweeping / 1e9).into()),
        ])
    }
}
