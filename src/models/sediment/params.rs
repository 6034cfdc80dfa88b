//! A checked case, and what follows from it.

mod grid;
mod inlets;
mod keys;
mod pace;

use std::ops::Range;

use self::InputField::*;
pub use self::grid::{Point, SIDES, tidy};
use self::inlets::Inflow;
pub use self::inlets::{Influx, Load, MAX_INFLUXES};
pub use self::pace::{Pace, STRETCH};
use crate::listed::listed;
use crate::physics::{Constants, Mix};
use halite_base::{Error, Result};
use halite_case::{Field, FieldKind, Section, TimeFunction};
use halite_grid::{Block, Boundary, Grid, Region, Split, X, Y};
use halite_readers::{Map, Terrain};

/// What turns rivers on, for messages.
pub const RIVER_KEYS: &str = "sediment.river_sand_coefficient or river_mud_coefficient";
/// Over all steps of a pass. More would not fit among the arguments of a kernel.
const INFLUXES_IN_ARGUMENTS: usize = 60;
/// The stages of a long step that share a pass over memory and a message.
pub const STAGES_PER_PASS: usize = 4;

listed! {
    /// The fields that a case gives. The twin of `InputField` in `scheme.cuh`.
    pub enum InputField {
        Sand,
        Mud,
        MarineSand,
        MarineMud,
        SandSource,
        MudSource,
        Subsidence,
        /// Not 0 in the outlets and the `fixed_cells`.
        Fixed,
        Basement,
        InitialElevation,
        InitialFraction,
        RiverSand,
        RiverMud,
        Rain,
    }
}

/// The value of `run.scheme`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Long,
    Conservative,
    Classic,
}

pub struct Rivers {
    /// Of the discharge.
    pub exponent: f64,
    pub rain_factor: TimeFunction,
}

pub enum Outlets {
    At(Vec<Point>),
    /// Each active cell with a closed face.
    Edge,
    /// The lowest of those.
    Lowest,
}

pub struct Params {
    pub grid: Grid,
    pub terrain: Option<Terrain>,
    pub pace: Pace,
    pub method: Method,
    /// Wherever it bounds the step.
    pub tolerance: Option<f64>,
    /// By `InputField`, and then the rates of the tectonics.
    pub fields: Vec<Option<Field>>,
    /// The factor of each rate.
    pub tectonics: Vec<TimeFunction>,
    /// If there is a sea.
    pub sea_level: Option<TimeFunction>,
    pub transition_depth: f64,
    /// Of sand and mud.
    pub compaction: [f64; 2],
    pub top_layer: f64,
    /// The global cells that no fixed side holds.
    pub free_box: Region,
    pub outlets: Outlets,
    pub influxes: Vec<Influx>,
    pub inflows: Vec<Inflow>,
    pub rivers: Option<Rivers>,
}

impl Params {
    pub fn read(root: &mut Section<'_>) -> Result<Self> {
        let params = keys::read(root)?;
        params.check_places()?;
        params.check_forcing().map_err(Error::into_refusal).map(|()| params)
    }

    pub fn is_long(&self) -> bool {
        self.method == Method::Long
    }

    /// Whether long steps may hand over to explicit ones, which know no rivers, inflows or tectonics.
    pub fn may_hand_over(&self) -> bool {
        let needs_long_steps =
            self.rivers.is_some() || !self.inflows.is_empty() || !self.tectonics.is_empty();
        self.is_long() && self.pace.dt.is_none() && !needs_long_steps
    }

    /// Whether explicit steps must sum up what enters each fixed cell, as long ones report that.
    pub fn sums_exports(&self) -> bool {
        self.may_hand_over() && (self.has_fixed_sides() || self.varies(Fixed))
    }

    pub fn is_classic(&self) -> bool {
        self.method == Method::Classic
    }

    /// The terrain file, if its cells are the grid's.
    pub fn terrain_of_grid(&self) -> Option<&Terrain> {
        grid::terrain_of(self.terrain.as_ref(), self.grid)
    }

    pub fn map(&self) -> Option<&Map> {
        self.terrain_of_grid()?.map.as_ref()
    }

    pub fn field(&self, field: InputField) -> Option<&Field> {
        self.fields[field as usize].as_ref()
    }

    /// Those of the influxes, and then of the inflows.
    pub fn loads(&self) -> impl Iterator<Item = &Load> {
        self.influxes.iter().map(|it| &it.load).chain(self.inflows.iter().map(|it| &it.load))
    }

    /// The histories that cannot be negative.
    pub fn supplies(&self) -> impl Iterator<Item = &TimeFunction> {
        self.loads().flat_map(Load::functions).chain(self.rivers.iter().map(|it| &it.rain_factor))
    }

    pub fn time_functions(&self) -> impl Iterator<Item = &TimeFunction> {
        self.sea_level.iter().chain(self.supplies()).chain(&self.tectonics)
    }

    /// The outlets that the case lists, and then the inflows.
    pub fn points(&self) -> impl Iterator<Item = &Point> {
        let outlets = if let Outlets::At(points) = &self.outlets { &points[..] } else { &[] };
        outlets.iter().chain(self.inflows.iter().map(|inflow| &inflow.position))
    }

    /// What a field's values are divided by before use.
    pub fn divisor(&self, field: InputField) -> f64 {
        match field {
            Sand | MarineSand | SandSource | RiverSand => self.compaction[0],
            Mud | MarineMud | MudSource | RiverMud => self.compaction[1],
            InitialElevation => self.terrain.as_ref().map_or(1.0, |terrain| terrain.values_per_meter),
            Subsidence | Fixed | Basement | InitialFraction | Rain => 1.0,
        }
    }

    pub fn cell_area(&self) -> f64 {
        self.grid.spacing[X] * self.grid.spacing[Y]
    }

    /// 1/(2Δx²) and 1/(2Δy²).
    pub fn half_weights(&self) -> [f64; 2] {
        [X, Y].map(|axis| 0.5 / self.grid.spacing[axis].powi(2))
    }

    pub fn constants(&self) -> Constants {
        Constants {
            half_weights: self.half_weights(),
            top_layer: self.top_layer,
            per_top_layer: 1.0 / self.top_layer,
            per_transition_depth: 1.0 / self.transition_depth,
        }
    }

    /// The value of a field that is one number, after compaction.
    pub fn uniform(&self, field: InputField) -> Option<f64> {
        let FieldKind::Uniform(value) = self.field(field)?.kind else { return None };
        Some(value / self.divisor(field))
    }

    /// By `InputField`, with 0 for a field that varies or is absent.
    pub fn uniform_values(&self) -> [f64; InputField::COUNT] {
        InputField::ALL.map(|field| self.uniform(field).unwrap_or(0.0))
    }

    pub fn has_fixed_sides(&self) -> bool {
        self.free_box != self.grid.region()
    }

    /// Whether sand moves as much faster than mud on every face.
    pub fn has_uniform_ratio(&self) -> bool {
        self.sea_level.is_none() && self.rivers.is_none() && !self.varies(Sand) && !self.varies(Mud)
    }

    pub fn record_fields(&self) -> usize {
        if self.pace.layers == 0 { 0 } else { 2 * self.pace.layers as usize + 1 }
    }

    /// Whether a field may differ from cell to cell.
    pub fn varies(&self, field: InputField) -> bool {
        self.field(field).is_some_and(|it| field == Fixed || !matches!(it.kind, FieldKind::Uniform(_)))
    }

    /// Whether a field is kept cell by cell while stepping.
    pub fn stores(&self, field: InputField) -> bool {
        self.varies(field)
            && match field {
                InitialFraction => self.pace.layers > 0,
                // Long steps keep each cell's kind and its deposit.
                Fixed | InitialElevation => !self.is_long() || self.may_hand_over(),
                _ => true,
            }
    }

    /// How far one step reaches: a second stage, for the classic scheme or the next step's rate, goes further.
    pub fn halo(&self) -> usize {
        match self.method {
            Method::Long if !self.may_hand_over() => 1,
            Method::Conservative if self.pace.dt.is_some() => 1,
            _ => 2,
        }
    }

    /// Every block has halos all round. Off the grid they hold NaN, as inactive cells do.
    pub fn block(&self, split: &Split, rank: usize) -> Block {
        let boundaries = [Boundary::Supplied, Boundary::Supplied, Boundary::Periodic];
        // With an even halo, a GPU moves the strata of two cells at once.
        let even = if self.pace.layers > 0 { split.steps_per_pass(2) } else { 1 };
        Block::new(split, rank, boundaries, self.halo().max(self.steps_per_pass(split)).max(even))
    }

    /// How many stored fields every explicit step reads, besides the diffusivities on land.
    pub fn further_varying_fields(&self) -> usize {
        let further = [MarineSand, MarineMud, SandSource, MudSource, Subsidence, Fixed];
        further.into_iter().filter(|&field| self.stores(field)).count()
    }

    /// The steps, or a long step's stages, that share a pass over memory. The sea and each field that varies
    /// crowd a GPU's registers, and the influxes of all steps must fit among a kernel's arguments.
    pub fn steps_per_pass(&self, split: &Split) -> usize {
        let most = match self.further_varying_fields() + usize::from(self.sea_level.is_some()) {
            _ if self.is_long() => return split.steps_per_pass(STAGES_PER_PASS),
            _ if self.is_classic() || self.pace.dt.is_none() || self.pace.layers > 0 => 1,
            0..=2 => 4,
            _ => 3,
        };
        split.steps_per_pass(most.min(INFLUXES_IN_ARGUMENTS / self.influxes.len().max(1)))
    }

    /// Sand and mud, after compaction.
    pub fn compacted(&self, load: &Load, time: f64) -> Result<[f64; 2]> {
        let [sand, mud] = &load.sediment;
        Ok([not_negative(sand, time)? / self.compaction[0], not_negative(mud, time)? / self.compaction[1]])
    }

    /// What a compacted flux supplies to a cell that the influx covers whole.
    pub fn influx_supply(&self, influx: &Influx, flux: [f64; 2]) -> Mix {
        let across = self.grid.spacing[influx.axis];
        Mix { sand: flux[0] / across, mud: flux[1] / across }
    }

    fn check_places(&self) -> Result<()> {
        let Some(terrain) = self.terrain_of_grid() else {
            return Ok(());
        };
        let others = self.fields.iter().enumerate().filter(|&(n, _)| n != InitialElevation as usize);
        for field in others.filter_map(|(_, field)| field.as_ref()) {
            if let FieldKind::File(name) = &field.kind {
                terrain.check_same_place(name, self.grid).map_err(|error| error.prefixed(&field.key))?;
            }
        }
        Ok(())
    }

    fn check_forcing(&self) -> Result<()> {
        for influx in &self.influxes {
            let Mix { sand, mud } = self.influx_supply(influx, self.compacted(&influx.load, 0.0)?);
            if !(sand + mud).is_finite() {
                let cause = "supplies more, after compaction, than f64 can hold";
                return Err(Error::refused(format!("{} {cause}; lower it", influx.key)));
            }
        }
        let end = self.pace.length().time;
        self.time_functions()
            .try_for_each(|it| it.at(0.0).and_then(|_| it.check_covers(end.unwrap_or(0.0))))?;
        self.supplies().try_for_each(|supply| {
            let rows =
                supply.known_times().iter().filter(|&&time| time >= 0.0 && end.is_none_or(|end| time <= end));
            [0.0].iter().chain(rows).try_for_each(|&time| not_negative(supply, time).map(drop))
        })
    }
}

/// Those of `columns` in row `y` that no fixed side holds.
#[inline(always)]
pub fn unfixed_columns(free_box: &Region, columns: Range<isize>, y: isize) -> Range<isize> {
    let within = |x: isize| x.clamp(columns.start, columns.end);
    let is_fixed = !free_box.range(Y).contains(&y);
    if is_fixed { columns.start..columns.start } else { within(free_box.start[X])..within(free_box.end[X]) }
}

fn not_negative(flux: &TimeFunction, time: f64) -> Result<f64> {
    let (key, value) = (&flux.key, flux.at(time)?);
    if value < 0.0 {
        return Err(Error::failed(format!("{key} is {value} at t = {time}; a supply cannot be negative")));
    }
    Ok(value)
}
