//! What a checkpoint keeps besides the fields, and the volumes that have been supplied.

use serde::{Deserialize, Serialize};

use crate::clock::Clock;
use crate::params::MAX_INFLUXES;

/// A sum, and what its rounding has lost (Kahan 1965).
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Sum(pub f64, pub f64);

impl Sum {
    pub fn add(&mut self, term: f64) {
        let (before, added) = (self.0, term + self.1);
        self.0 += added;
        self.1 = added - (self.0 - before);
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Progress {
    pub clock: Clock,
    /// Of sand and mud.
    pub supplied: [Sum; 2],
    /// Whether a sand fraction has left [0, 1].
    pub left_range: bool,
    #[serde(default)]
    pub long: LongProgress,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LongProgress {
    /// The length of the last step, and its error.
    pub last_dt: f64,
    pub error: f64,
    /// Of a cell's terms in the last step's error. It bounds the next step's.
    pub largest_gain: f64,
    /// The shortest step that is worth its cost, and how many have been shorter.
    pub thrifty_dt: f64,
    pub short_steps: u64,
    pub stages: u64,
    /// Of sand and mud.
    pub exported: [Sum; 2],
    /// Whether water has found no way to a sink.
    pub was_undrained: bool,
}

/// How much of the sources and the influxes reaches free cells.
#[derive(Clone, Copy)]
pub struct Reach {
    /// The volumes of sand and mud that the sources give in a year.
    pub source_volumes: [f64; 2],
    /// The meters of its side along which each influx feeds free cells.
    pub open_lengths: [f64; MAX_INFLUXES],
}

impl Reach {
    /// The volume of sand (0) or mud (1) in a year, from the sources and from influxes with these `fluxes`.
    pub fn volume(&self, kind: usize, fluxes: &[[f64; 2]]) -> f64 {
        let influxes = fluxes.iter().zip(&self.open_lengths);
        self.source_volumes[kind] + influxes.fold(0.0, |volume, (flux, length)| volume + flux[kind] * length)
    }
}
