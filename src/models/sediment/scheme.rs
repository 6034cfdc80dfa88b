//! All that a rank's step depends on besides its fields, prepared on the host for either backend.

use super::params::{Given, Influx, MAX_RIVERS, Params};
use super::physics::{Constants, Mix};
use halite_base::Result;
use halite_device::Real;
use halite_grid::{Block, Region};

/// Fixed for the run.
#[derive(Clone)]
pub struct Scheme<T> {
    pub block: Block,
    /// In local cells; it may reach beyond the block.
    pub free_box: Region,
    pub constants: Constants<T>,
    /// By `Given`: the value of a field that is not stored.
    pub uniform: [T; 10],
    /// Whether sand and mud have a marine diffusivity.
    pub marine: [bool; 2],
    pub classic: bool,
    pub is_automatic: bool,
    pub layers: usize,
    pub steps_per_pass: usize,
    pub influxes: Vec<Influx>,
}

pub fn constants<T: Real>(params: &Params) -> Constants<T> {
    Constants {
        half_weights: params.half_weights().map(T::from_f64),
        top_layer: T::from_f64(params.top_layer),
        per_top_layer: T::from_f64(1.0 / params.top_layer),
        per_transition_depth: T::from_f64(1.0 / params.transition_depth),
    }
}

impl<T: Real> Scheme<T> {
    pub fn new(params: &Params, block: Block, steps_per_pass: usize) -> Self {
        let uniform = Given::ALL.map(|given| T::from_f64(params.uniform(given).unwrap_or(0.0)));
        Self {
            block,
            free_box: params.free_box.relative_to(block.origin()),
            constants: constants(params),
            uniform,
            marine: [Given::SeaSand, Given::SeaMud].map(|given| params.field(given).is_some()),
            classic: params.classic,
            is_automatic: params.pace.dt.is_none(),
            layers: params.pace.layers as usize,
            steps_per_pass,
            influxes: params.influxes.clone(),
        }
    }

    pub fn has_fixed_sides(&self) -> bool {
        self.free_box.size() != self.block.grid.shape
    }
}

/// Changes with each step. Pairs hold the start of the step, and its end.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Instant<T> {
    /// Steps already done.
    pub step: u64,
    pub layer: i32,
    /// Set by the pilot on a GPU, for a step that is not to be taken.
    is_idle: i32,
    pub dt: T,
    pub sea_level: [T; 2],
    pub rivers: [River<T>; MAX_RIVERS],
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct River<T> {
    range: [f64; 2],
    axis: i32,
    index: i32,
    /// To a cell that the river covers whole.
    pub supply: [Mix<T>; 2],
}

impl<T: Real> Instant<T> {
    pub fn new(params: &Params) -> Self {
        let supply = [Mix { sand: T::ZERO, mud: T::ZERO }; 2];
        let rivers = std::array::from_fn(|n| match params.influxes.get(n) {
            Some(influx) => {
                River { range: influx.range, axis: influx.axis as i32, index: influx.index as i32, supply }
            }
            None => River { range: [0.0; 2], axis: 0, index: 0, supply },
        });
        Self { step: 0, layer: 0, is_idle: 0, dt: T::ZERO, sea_level: [T::ZERO; 2], rivers }
    }

    /// As a kernel declares it, for a case with this many rivers.
    pub fn bytes(rivers: usize) -> usize {
        std::mem::offset_of!(Self, rivers) + rivers.max(1) * size_of::<River<T>>()
    }

    /// Sets the sea level and the rivers for the start (0) or the end (1) of the step. Gives the
    /// volumes of sand and mud that rivers bring in a year, if each feeds that many meters of `open_lengths`.
    pub fn set_forcing(
        &mut self,
        params: &Params,
        when: usize,
        time: f64,
        open_lengths: &[f64],
    ) -> Result<[f64; 2]> {
        if let Some(sea_level) = &params.sea_level {
            self.sea_level[when] = T::from_f64(sea_level.at(time)?);
        }
        let mut volumes = [0.0; 2];
        for ((river, influx), length) in self.rivers.iter_mut().zip(&params.influxes).zip(open_lengths) {
            let flux = Params::flux_at(influx, time)?;
            let compacted = [0, 1].map(|kind| flux[kind] / params.compaction[kind]);
            let [sand, mud] = compacted.map(|flux| T::from_f64(flux / params.grid.spacing[influx.axis]));
            river.supply[when] = Mix { sand, mud };
            volumes = [0, 1].map(|kind| volumes[kind] + compacted[kind] * length);
        }
        Ok(volumes)
    }
}
