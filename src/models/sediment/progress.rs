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
    /// As `Histories::look_ahead` last gave it.
    #[serde(default)]
    pub outlook: f64,
    #[serde(default)]
    pub long: LongProgress,
    #[serde(default)]
    pub handover: HandoverProgress,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct HandoverProgress {
    /// What long steps have cost beyond the explicit ones that they stood for, counted in those.
    pub loss: f64,
    /// Steps are explicit until this many are done.
    pub spell_end: u64,
    pub explicit_steps: u64,
}

/// Active cells from which water has found no way to a sink.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Undrained {
    pub cells: u64,
    pub first_cell: u64,
    pub time: f64,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LongProgress {
    /// The length of the last step, and its error.
    pub last_dt: f64,
    pub error: f64,
    /// Of a cell's terms in the last step's error. It bounds the next step's.
    pub largest_gain: f64,
    /// Whether explicit steps have come since, so that the gains tell nothing of the error.
    pub has_stale_gains: bool,
    /// What would have bounded an explicit step in place of the last.
    pub largest_rate: f64,
    /// The same for transport alone, without slopes and supplies.
    pub diffusion_rate: f64,
    pub stages: u64,
    /// Of sand and mud.
    pub exported: [Sum; 2],
    /// At the first step that had the most.
    pub undrained: Option<Undrained>,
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
