//! What each step is told: its length, the sea level and the rivers. It also sums what they have supplied.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::clock::Clock;
use crate::params::{MAX_RIVERS, Params};
use halite_base::Result;

/// What acts on the basin at one time.
#[derive(Clone, Copy, Default)]
pub struct Forcing {
    pub sea_level: f64,
    /// Each river's sand and mud after compaction, for each meter of its side.
    pub fluxes: [[f64; 2]; MAX_RIVERS],
}

impl Forcing {
    pub fn at(params: &Params, time: f64) -> Result<Self> {
        let sea_level = params.sea_level.as_ref().map_or(Ok(0.0), |level| level.at(time))?;
        let mut fluxes = [[0.0; 2]; MAX_RIVERS];
        for (flux, influx) in fluxes.iter_mut().zip(&params.influxes) {
            *flux = params.compacted_flux(influx, time)?;
        }
        Ok(Self { sea_level, fluxes })
    }
}

/// All that changes from step to step, besides the fields.
#[derive(Clone, Copy, Default)]
pub struct Instant {
    /// Steps already done.
    pub step: u64,
    pub layer: u64,
    pub dt: f64,
    pub start: Forcing,
    /// Set only for an update that also finds the next step's rate.
    pub end: Forcing,
}

/// What a checkpoint keeps besides the fields.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Progress {
    pub clock: Clock,
    /// Of sand and mud: each a sum and what its rounding has lost (Kahan 1965).
    pub supplied: [[f64; 2]; 2],
    pub left_range: bool,
}

pub struct Schedule {
    params: Arc<Params>,
    /// The meters of its side along which each river feeds free cells.
    pub open_lengths: [f64; MAX_RIVERS],
    /// The volumes of sand and mud that the sources give in a year.
    pub source_volumes: [f64; 2],
    pub progress: Progress,
    pub now: Instant,
}

impl Schedule {
    pub fn new(params: &Arc<Params>, open_lengths: [f64; MAX_RIVERS], source_volumes: [f64; 2]) -> Self {
        let (progress, now) = Default::default();
        Self { params: params.clone(), open_lengths, source_volumes, progress, now }
    }

    /// Reads the forcing for a step that starts at the clock's time.
    pub fn begin_step(&mut self) -> Result<()> {
        let Clock { step, layer, time, .. } = self.progress.clock;
        (self.now.step, self.now.layer) = (step, layer);
        Forcing::at(&self.params, time).map(|forcing| self.now.start = forcing)
    }

    /// Gives the step that has begun its length, and counts it. `step_chooser.cu` is the twin.
    pub fn count_step(&mut self, largest_rate: f64) -> Result<()> {
        self.now.dt = self.progress.clock.advance(&self.params.pace, largest_rate)?;
        for (kind, [sum, lost]) in self.progress.supplied.iter_mut().enumerate() {
            let rivers = self.now.start.fluxes[..self.params.influxes.len()].iter().zip(&self.open_lengths);
            let river_volume = rivers.fold(0.0, |volume, (flux, length)| volume + flux[kind] * length);
            let (before, added) = (*sum, self.now.dt * (self.source_volumes[kind] + river_volume) + *lost);
            *sum += added;
            *lost = added - (*sum - before);
        }
        Ok(())
    }

    /// Reads the forcing at the end of the step that was counted.
    pub fn end_step(&mut self) -> Result<()> {
        Forcing::at(&self.params, self.progress.clock.time).map(|forcing| self.now.end = forcing)
    }
}
