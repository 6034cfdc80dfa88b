//! The passes of a long step, which the CPU and the GPU each provide. `kernels/sediment/long/` has the structs' twins.

use std::sync::Arc;

use super::physics::Stage;
use crate::fields::{Array, Fields};
use crate::params::{Params, STAGES_PER_PASS};
use crate::physics::Mix;
use crate::stepper::Parts;
use halite_base::Result;
use halite_exchange::Part;
use halite_grid::Block;
use halite_model::Backend;
use halite_numerics::ExactSum;

halite_device::mirror! {
    pub struct Step as Step {
        pub dt: f64,
        pub sea_level: f64,
        pub rain_factor: f64,
        /// What a cell's deposit is multiplied by, to count toward the size of its gains.
        pub deposit_weight: f64,
        /// What turns the terms of the error into integers.
        pub term_scale: f64,
        /// Of every face, if all have the same.
        pub ratio: f64,
        /// Of the discharge.
        pub exponent: f64,
        pub transition_depth: f64,
        pub spacing: [f64; 2],
        /// In proportion to 1/Δx² and 1/Δy².
        pub drain_weights: [f64; 2],
        /// The one that is open.
        pub layer: i32,
        /// How many there are.
        pub inlets: i32,
        pub tectonics: i32,
    }

    /// An influx or an inflow.
    pub struct Inlet as Inlet {
        /// Its ranges along x and y, in global cells.
        pub cells: [[f64; 2]; 2],
        /// What it gives a cell that it covers whole, in m/yr.
        pub supply: Mix,
        pub water: f64,
    }

    /// What the passes have found on one rank since the step began. The first four hold the bits of an f64.
    pub struct Tally as Tally {
        /// The largest sum of a free cell's conductances.
        pub stiffness: u64,
        /// As `physics::rate` gives it, without rivers.
        pub largest_rate: u64,
        /// The most that a cell is supplied, receives and sends.
        pub largest_flow: u64,
        pub largest_gain: u64,
        /// The last round after which a sweep had more to do.
        pub latest_round: u64,
        /// The complement of the first cell that is not finite.
        pub not_failed_cell: u64,
        /// The active cells that have no way to a sink, and the complement of the first.
        pub undrained_cells: u64,
        pub not_undrained_cell: u64,
        /// Of the changes in the gains and of their sizes: each term's high and low 32 bits, summed apart.
        pub sums: [[u64; 2]; 2],
        /// The depths of sand and mud that have entered fixed cells.
        pub exported: [[u64; ExactSum::WORDS]; 2],
    }

    /// The stages that share a pass.
    pub struct Stages as Stages {
        pub of: [Stage; STAGES_PER_PASS],
        /// If it is 1, the offsets are 0, whatever their array holds.
        pub is_first: i32,
    }

    pub struct Round as Round {
        pub number: u64,
        /// Stamps in the halos are news from this round on. It is `u64::MAX` unless halos have just come.
        pub halos_since: u64,
    }
}

impl Stages {
    /// Those from 2 to `count`. The first pass is filled up with stages that leave the offsets at 0.
    pub fn passes(count: u64, per_pass: usize) -> impl Iterator<Item = Self> {
        let (length, passes) = (per_pass as i64, (count - 1).div_ceil(per_pass as u64).max(1) as i64);
        (0..passes).map(move |pass| {
            let first = count as i64 + 1 - (passes - pass) * length;
            let of = std::array::from_fn(|n| Stage::new((first + n as i64).max(1) as u64, count));
            Self { of, is_first: (pass == 0).into() }
        })
    }
}

/// The passes in which cells do not wait for each other.
#[derive(Clone, Copy)]
pub enum Pass {
    /// Finds the rivers' power and the lakes' depth.
    Power,
    /// Finds the conductances, the ratios and the largest rate. The budget gets the rise that an explicit step would give, which is NaN
    /// unless the cell is free.
    Faces,
    /// Finds the fluxes, and erodes the record. The budget gets the rise, and the sand that the cell has of its own.
    Volume,
    /// Finishes the elevation and the record, and tallies the error.
    Finish,
}

/// What a sweep solves. Each has one solution, so any order of the cells gives the same bits.
#[derive(Clone, Copy)]
pub enum Problem {
    /// The new sand fractions. The budget's sand becomes what the cell gains by transport.
    Sand,
    /// Of the water.
    Level,
    /// In cells, to where water leaves its level.
    Distance,
    Discharge,
}

impl Problem {
    /// Whether a value falls from infinity until its neighbors let it fall no further. Otherwise a cell is solved once,
    /// after those that send to it.
    pub const fn relaxes(self) -> bool {
        matches!(self, Self::Level | Self::Distance)
    }

    /// What neighbors read of a cell, besides `Array::Relay`.
    pub fn array(self) -> Array {
        match self {
            Self::Sand => Array::State,
            Self::Level | Self::Distance => Array::Water,
            Self::Discharge => Array::Flow,
        }
    }
}

pub trait Kernels<B: Backend>: 'static {
    /// `stages` share a pass over memory.
    fn new(backend: &B, params: &Arc<Params>, block: Block, stages: usize, parts: Parts<'_>) -> Result<Self>
    where
        Self: Sized;

    /// Takes a step's inlets and the factors of its tectonics, and clears the tally.
    fn begin(&mut self, inlets: &[Inlet], factors: &[f64]) -> Result<()>;
    fn pass(&mut self, pass: Pass, step: &Step, fields: &mut Fields<B>) -> Result<()>;
    /// From `Array::Offset` to `Array::NextOffset`.
    fn take_stages(
        &mut self,
        stages: &Stages,
        fields: &mut Fields<B>,
        part: Part<'_, B::Queue>,
    ) -> Result<()>;
    fn start_sweep(
        &mut self,
        problem: Problem,
        step: &Step,
        first_round: u64,
        fields: &mut Fields<B>,
    ) -> Result<()>;
    fn take_round(
        &mut self,
        problem: Problem,
        step: &Step,
        round: Round,
        fields: &mut Fields<B>,
    ) -> Result<()>;
    /// Waits for queued work.
    fn tally(&self) -> Result<Tally>;
}
