//! What each explicit step is told: its length, the sea level and the influxes.

use crate::clock::{Clock, SAFETY};
use crate::params::{MAX_INFLUXES, Params};
use crate::stepper::Ground;
use halite_base::Result;
use halite_model::Backend;

/// What acts on the basin at one time.
#[derive(Clone, Copy, Default)]
pub struct Forcing {
    pub sea_level: f64,
    /// Each influx's sand and mud after compaction, for each meter of its side.
    pub fluxes: [[f64; 2]; MAX_INFLUXES],
}

impl Forcing {
    pub fn at(params: &Params, time: f64) -> Result<Self> {
        let sea_level = params.sea_level.as_ref().map_or(Ok(0.0), |level| level.at(time))?;
        Ok(Self { sea_level, fluxes: fluxes_at(params, time)? })
    }
}

fn fluxes_at(params: &Params, time: f64) -> Result<[[f64; 2]; MAX_INFLUXES]> {
    let mut fluxes = [[0.0; 2]; MAX_INFLUXES];
    for (flux, influx) in fluxes.iter_mut().zip(&params.influxes) {
        *flux = params.compacted(&influx.load, time)?;
    }
    Ok(fluxes)
}

/// All that changes from step to step, besides the fields.
#[derive(Clone, Copy, Default)]
pub struct Instant {
    /// Steps already done.
    pub step: u64,
    pub layer: u64,
    pub dt: f64,
    /// Once an automatic step has its length, the influxes are those of its middle.
    pub start: Forcing,
    /// Set only for an update that also finds the next step's rate.
    pub end: Forcing,
}

impl Instant {
    /// Reads the forcing for a step that starts at the clock's time.
    pub fn begin<B: Backend>(&mut self, ground: &Ground<B>) -> Result<()> {
        let Clock { step, layer, time, .. } = ground.progress.clock;
        (self.step, self.layer) = (step, layer);
        Forcing::at(&ground.params, time).map(|forcing| self.start = forcing)
    }

    /// Gives the step that has begun its length, and counts it. `step_chooser.cu` is the twin.
    pub fn count<B: Backend>(&mut self, ground: &mut Ground<B>, largest_rate: f64) -> Result<()> {
        let Ground { params, histories, reach, progress, .. } = ground;
        let start = progress.clock.time;
        if let Some(outlook) = histories.look_ahead(params, start, SAFETY / largest_rate)? {
            progress.outlook = outlook;
        }
        let next = progress.clock.tick(&params.pace, largest_rate, histories);
        self.dt = progress.clock.advance(next)?;
        if params.pace.dt.is_none() {
            // An influx may change by a tenth in an automatic step, and would then bring a twentieth too little.
            self.start.fluxes = fluxes_at(params, start + 0.5 * self.dt)?;
        }
        for (kind, supplied) in progress.supplied.iter_mut().enumerate() {
            supplied.add(self.dt * reach.volume(kind, &self.start.fluxes[..params.influxes.len()]));
        }
        Ok(())
    }

    /// Reads the forcing at the end of the step that was counted.
    pub fn finish<B: Backend>(&mut self, ground: &Ground<B>) -> Result<()> {
        Forcing::at(&ground.params, ground.progress.clock.time).map(|forcing| self.end = forcing)
    }
}
