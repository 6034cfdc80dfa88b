//! What acts on the basin during a long step. Every history enters as its mean.

use super::kernels::{Inlet, Step};
use super::physics;
use crate::clock::Clock;
use crate::histories::Histories;
use crate::params::{InputField::*, Load, Params};
use crate::physics::Mix;
use crate::progress::Reach;
use halite_base::Result;
use halite_case::TimeFunction;
use halite_grid::{X, Y};

/// Far below any ground, for a case without a sea.
const NO_SEA: f64 = -1e300;
/// The part of the mean rate of deposition so far that counts toward a step's gains, so that a basin at rest takes
/// long steps.
const DEPOSIT_WEIGHT: f64 = 0.1;

pub struct Forcing {
    pub step: Step,
    /// The influxes, and then the inflows.
    pub inlets: Vec<Inlet>,
    /// Of the tectonics.
    pub factors: Vec<f64>,
    /// Each inlet's sand and mud, after compaction.
    sediment: Vec<[f64; 2]>,
}

impl Forcing {
    /// If the step ends where it starts, it has the values of that time.
    pub fn new(params: &Params, histories: &Histories, start: &Clock, end: f64) -> Result<Self> {
        let mean = |function: &TimeFunction| histories.mean(function, start.time, end);
        let compacted = |Load { sediment: [sand, mud], .. }: &Load| {
            Ok([mean(sand)? / params.compaction[0], mean(mud)? / params.compaction[1]])
        };
        let sediment: Vec<_> = params.loads().map(compacted).collect::<Result<_>>()?;

        let one_cell = |index: isize| [index as f64, index as f64 + 1.0];
        let sides = params.influxes.iter().map(|influx| {
            let mut cells = [influx.range; 2];
            cells[influx.axis] = one_cell(influx.index);
            (cells, params.grid.spacing[influx.axis])
        });
        let points = params
            .inflows
            .iter()
            .map(|it| ([X, Y].map(|axis| one_cell(it.position.cell[axis])), params.cell_area()));
        let mut inlets = Vec::new();
        for (((cells, size), load), [sand, mud]) in sides.chain(points).zip(params.loads()).zip(&sediment) {
            let water = load.water.as_ref().map_or(Ok(0.0), mean)? / size;
            inlets.push(Inlet { cells, supply: Mix { sand: sand / size, mud: mud / size }, water });
        }

        let (uniform, spacing) = (params.uniform_values(), [X, Y].map(|axis| params.grid.spacing[axis]));
        let step = Step {
            dt: end - start.time,
            sea_level: params.sea_level.as_ref().map_or(Ok(NO_SEA), mean)?,
            rain_factor: params.rivers.as_ref().map_or(Ok(0.0), |rivers| mean(&rivers.rain_factor))?,
            deposit_weight: DEPOSIT_WEIGHT / end,
            term_scale: 0.0,
            ratio: physics::diffusivity_ratio(Mix {
                sand: uniform[Sand as usize],
                mud: uniform[Mud as usize],
            }),
            exponent: params.rivers.as_ref().map_or(1.0, |rivers| rivers.exponent),
            transition_depth: params.transition_depth,
            spacing,
            drain_weights: spacing.map(|it| (spacing[X].min(spacing[Y]) / it).powi(2)),
            layer: start.layer as i32,
            inlets: inlets.len() as i32,
            tectonics: params.tectonics.len() as i32,
        };
        Ok(Self {
            step,
            inlets,
            factors: params.tectonics.iter().map(mean).collect::<Result<_>>()?,
            sediment,
        })
    }

    /// The volume of sand (0) or mud (1) that the step brings.
    pub fn supplied(&self, kind: usize, params: &Params, reach: &Reach) -> f64 {
        let (influxes, inflows) = self.sediment.split_at(params.influxes.len());
        self.step.dt
            * inflows.iter().fold(reach.volume(kind, influxes), |volume, inflow| volume + inflow[kind])
    }
}
