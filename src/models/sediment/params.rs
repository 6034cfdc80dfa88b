//! The case keys: their defaults, and what is refused before any field is read.

use std::ops::Range;

use super::clock::Pace;
use halite_base::text::rounded;
use halite_base::{Error, Result};
use halite_case::tables::{self, MAX_STEPS, Moment};
use halite_case::{Field, FieldKind, Limit, Section, TimeFunction};
use halite_grid::{Grid, Precision, Region, X, Y};
use halite_readers::{Terrain, Units};

const KEYS: [&str; 18] = [
    "elevation",
    "sand_fraction",
    "sand_diffusivity",
    "mud_diffusivity",
    "marine_sand_diffusivity",
    "marine_mud_diffusivity",
    "sea_level",
    "transition_depth",
    "sand_compaction",
    "mud_compaction",
    "top_layer_thickness",
    "sand_source",
    "mud_source",
    "subsidence",
    "fixed_sides",
    "layers",
    "basement_sand_fraction",
    "influx",
];
/// Each side has two names.
const SIDES: [&str; 8] = ["x_min", "x_max", "y_min", "y_max", "west", "east", "south", "north"];
/// A kernel's arguments carry them.
pub const MAX_RIVERS: usize = 32;
const MAX_LAYERS: u64 = 100_000;

/// The fields that a case gives. The twin of `Given` in `scheme.cuh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Given {
    Sand,
    Mud,
    SeaSand,
    SeaMud,
    SandSource,
    MudSource,
    Subsidence,
    Basement,
    FirstElevation,
    FirstFraction,
}

impl Given {
    pub const DIFFUSIVITIES: [Self; 4] = [Self::Sand, Self::Mud, Self::SeaSand, Self::SeaMud];
    pub const ALL: [Self; 10] = {
        use Given::*;
        [
            Sand,
            Mud,
            SeaSand,
            SeaMud,
            SandSource,
            MudSource,
            Subsidence,
            Basement,
            FirstElevation,
            FirstFraction,
        ]
    };
}

#[derive(Clone, Debug)]
pub struct Influx {
    pub key: String,
    /// The axis across its side, and the global index there of the cells that it feeds.
    pub axis: usize,
    pub index: isize,
    /// In cells along the side.
    pub range: [f64; 2],
    /// Of sand and mud, for each meter of the side.
    pub flux: [TimeFunction; 2],
}

impl Influx {
    /// The part of a global cell's outer face that lies within the range.
    #[inline(always)]
    pub fn cover(&self, cell: [isize; 2]) -> f64 {
        let along = cell[1 - self.axis] as f64;
        if cell[self.axis] == self.index {
            (self.range[1].min(along + 1.0) - self.range[0].max(along)).max(0.0)
        } else {
            0.0
        }
    }
}

#[derive(Clone, Debug)]
pub struct Params {
    pub grid: Grid,
    pub precision: Precision,
    pub terrain: Option<Terrain>,
    pub pace: Pace,
    pub classic: bool,
    /// By `Given`.
    pub fields: [Option<Field>; 10],
    /// With marine diffusivities.
    pub sea_level: Option<TimeFunction>,
    pub transition_depth: f64,
    /// Of sand and mud.
    pub compaction: [f64; 2],
    pub top_layer: f64,
    /// The global cells that no fixed side holds.
    pub free_box: Region,
    pub influxes: Vec<Influx>,
}

impl Params {
    pub fn read(root: &mut Section<'_>, precision: Precision) -> Result<Self> {
        let elevation = root.table("sediment", &KEYS)?.required_field("elevation")?;
        let terrain = match &elevation.kind {
            FieldKind::File(name) => {
                Some(Terrain::open(name).map_err(|error| error.prefixed(&elevation.key))?)
            }
            _ => None,
        };
        let grid =
            read_grid(&mut root.table("grid", &["shape", "spacing", "size", "units"])?, terrain.as_ref())?;
        let (mut pace, classic) =
            read_run(&mut root.table("run", &["steps", "end_time", "dt", "max_dt", "scheme"])?)?;

        let table = &mut root.table("sediment", &KEYS)?;
        pace.layers = table.count("layers", 0)?.unwrap_or(0);
        table.record("layers", pace.layers as i64);
        match pace.layers {
            0 => table.refuse_unused(&["basement_sand_fraction"], "layers")?,
            layers if layers > MAX_LAYERS => {
                return Err(table.mistyped("layers", &format!("at most {MAX_LAYERS}")));
            }
            _ if classic => {
                return Err(
                    table.refuse("layers", "the classic scheme keeps no record; use the conservative one")
                );
            }
            _ if pace.end.time.is_infinite() => {
                return Err(table.refuse("layers", "needs run.end_time in place of run.steps"));
            }
            _ => {}
        }
        let fraction = table.field_or("sand_fraction", 0.5)?;
        let fields = [
            Some(table.required_field("sand_diffusivity")?),
            Some(table.required_field("mud_diffusivity")?),
            table.field("marine_sand_diffusivity")?,
            table.field("marine_mud_diffusivity")?,
            Some(table.field_or("sand_source", 0.0)?),
            Some(table.field_or("mud_source", 0.0)?),
            Some(table.field_or("subsidence", 0.0)?),
            table.field("basement_sand_fraction")?.or((pace.layers > 0).then(|| fraction.clone())),
            Some(elevation),
            Some(fraction),
        ];
        let (sea_level, transition_depth) =
            if fields[Given::SeaSand as usize].is_some() || fields[Given::SeaMud as usize].is_some() {
                (
                    Some(table.time_function_or("sea_level", 0.0)?),
                    table.number_or("transition_depth", Limit::Positive, 10.0)?,
                )
            } else {
                table.refuse_unused(&["sea_level", "transition_depth"], "a marine diffusivity")?;
                (None, 1.0)
            };
        let params = Self {
            compaction: [
                table.number_or("sand_compaction", Limit::Positive, 1.0)?,
                table.number_or("mud_compaction", Limit::Positive, 1.0)?,
            ],
            top_layer: table.number_or("top_layer_thickness", Limit::Positive, 1.0)?,
            free_box: read_free_box(table, grid)?,
            influxes: read_influxes(table, grid)?,
            grid,
            precision,
            terrain,
            pace,
            classic,
            fields,
            sea_level,
            transition_depth,
        };
        let scales = [
            ("top_layer_thickness", params.top_layer),
            ("transition_depth", params.transition_depth),
            ("sand_compaction", params.compaction[0]),
            ("mud_compaction", params.compaction[1]),
        ];
        let is_in_range = |value: f64| precision.holds(value) && precision.holds(1.0 / value);
        if let Some((key, _)) = scales.into_iter().find(|&(_, value)| !is_in_range(value)) {
            return Err(table.mistyped(key, &format!("within the range of {}", precision.name())));
        }
        if !params.half_weights().into_iter().all(is_in_range) {
            return Err(Error::refused(format!(
                "the grid's spacing is {:?} m, so 1/spacing^2 is beyond the range of {}; correct \
                 grid.spacing or grid.size",
                grid.used(&grid.spacing),
                precision.name()
            )));
        }
        params.check_places()?;
        params.check_forcing().map_err(Error::into_refusal).map(|()| params)
    }

    pub fn field(&self, given: Given) -> Option<&Field> {
        self.fields[given as usize].as_ref()
    }

    pub fn time_functions(&self) -> impl Iterator<Item = &TimeFunction> {
        self.sea_level.iter().chain(self.influxes.iter().flat_map(|influx| &influx.flux))
    }

    /// What a field's values are divided by before use.
    pub fn divisor(&self, given: Given) -> f64 {
        match given {
            Given::Sand | Given::SeaSand | Given::SandSource => self.compaction[0],
            Given::Mud | Given::SeaMud | Given::MudSource => self.compaction[1],
            Given::FirstElevation => self.terrain.as_ref().map_or(1.0, |terrain| terrain.values_per_meter),
            Given::Subsidence | Given::Basement | Given::FirstFraction => 1.0,
        }
    }

    /// 1/(2Δx²) and 1/(2Δy²).
    pub fn half_weights(&self) -> [f64; 2] {
        [X, Y].map(|axis| 0.5 / self.grid.spacing[axis].powi(2))
    }

    /// The value of a field that is one number, after compaction.
    pub fn uniform(&self, given: Given) -> Option<f64> {
        if let FieldKind::Uniform(value) = self.field(given)?.kind {
            Some(value / self.divisor(given))
        } else {
            None
        }
    }

    /// Whether a field is kept cell by cell while stepping.
    pub fn stores(&self, given: Given) -> bool {
        let is_used = given != Given::FirstFraction || self.pace.layers > 0;
        is_used && self.field(given).is_some_and(|field| !matches!(field.kind, FieldKind::Uniform(_)))
    }

    /// How far one step reaches: a second stage, for the classic scheme or the next step's rate, goes further.
    pub fn halo(&self) -> usize {
        if self.classic || self.pace.dt.is_none() { 2 } else { 1 }
    }

    /// The most that share a pass over memory. The sea and each field that varies crowd a GPU's registers,
    /// and the rivers of all steps must fit among a kernel's arguments.
    pub fn most_steps_per_pass(&self) -> usize {
        let stored = Given::ALL[Given::SeaSand as usize..Given::Basement as usize]
            .iter()
            .filter(|&&given| self.stores(given));
        let has_sea = self.field(Given::SeaSand).or(self.field(Given::SeaMud)).is_some();
        match stored.count() + usize::from(has_sea) {
            _ if self.classic || self.pace.dt.is_none() || self.pace.layers > 0 => 1,
            0..=2 => 4,
            _ => 3,
        }
        .min(2 * MAX_RIVERS / self.influxes.len().max(1))
    }

    /// An influx's sand and mud.
    pub fn flux_at(influx: &Influx, time: f64) -> Result<[f64; 2]> {
        Ok([not_negative(&influx.flux[0], time)?, not_negative(&influx.flux[1], time)?])
    }

    fn check_places(&self) -> Result<()> {
        let others = Given::ALL.into_iter().filter(|&given| given != Given::FirstElevation);
        others.filter_map(|given| self.field(given)).try_for_each(|field| {
            match (&self.terrain, &field.kind) {
                (Some(terrain), FieldKind::File(name)) if terrain.shape == self.grid.shape[..2] => {
                    terrain.check_same_place(name, self.grid).map_err(|error| error.prefixed(&field.key))
                }
                _ => Ok(()),
            }
        })
    }

    fn check_forcing(&self) -> Result<()> {
        for influx in &self.influxes {
            let (flux, across) = (Self::flux_at(influx, 0.0)?, self.grid.spacing[influx.axis]);
            if !(0..2).all(|kind| self.precision.holds(flux[kind] / self.compaction[kind] / across)) {
                return Err(Error::refused(format!(
                    "{} supplies more, after compaction, than {} can hold; lower it",
                    influx.key,
                    self.precision.name()
                )));
            }
        }
        for flux in self.influxes.iter().flat_map(|influx| &influx.flux) {
            flux.known_times().iter().try_for_each(|&time| not_negative(flux, time).map(drop))?;
        }
        self.time_functions().try_for_each(|function| {
            let end = self.pace.length().time.filter(|_| function.path().is_some());
            [0.0].into_iter().chain(end).try_for_each(|time| function.at(time).map(drop))
        })
    }
}

/// Those of `columns` in row `y` that no fixed side holds.
#[inline(always)]
pub fn unfixed_columns(free_box: &Region, columns: Range<isize>, y: isize) -> Range<isize> {
    let within = |x: isize| x.clamp(columns.start, columns.end);
    if free_box.range(Y).contains(&y) {
        within(free_box.start[X])..within(free_box.end[X])
    } else {
        columns.start..columns.start
    }
}

fn not_negative(flux: &TimeFunction, time: f64) -> Result<f64> {
    match flux.at(time)? {
        value if value < 0.0 => {
            Err(Error::failed(format!("{} is {value} at t = {time}; an influx cannot be negative", flux.key)))
        }
        value => Ok(value),
    }
}

fn read_grid(table: &mut Section<'_>, terrain: Option<&Terrain>) -> Result<Grid> {
    let from_file = terrain.map(|terrain| [terrain.shape[X], terrain.shape[Y], 1]);
    let shape = tables::shape(table, 1, 2..=2)?
        .map(|shape| shape.0)
        .or(from_file)
        .ok_or_else(|| tables::missing_shape(table))?;
    table.record("shape", vec![shape[X] as i64, shape[Y] as i64]);
    table.refuse_both("spacing", "size")?;
    if terrain.is_none() {
        table.refuse_unused(&["units"], "a terrain file")?;
    }
    let units =
        table.word("units", &["degrees", "meters"])?.map(|word| [Units::Degrees, Units::Meters][word]);
    let spacing = match (tables::per_axis(table, "spacing", 2)?, tables::per_axis(table, "size", 2)?) {
        (Some(spacing), _) => [spacing[X], spacing[Y]],
        (None, Some(size)) => [X, Y].map(|axis| size[axis] / shape[axis] as f64),
        (None, None) => {
            let spacing = terrain.map(|terrain| terrain.spacing(units)).transpose()?.flatten();
            let spacing = spacing
                .ok_or_else(|| table.refuse("spacing", "is missing; give `spacing` or `size`, in meters"))?;
            table.record("spacing", spacing.to_vec());
            spacing
        }
    };
    // The case that a run writes has both `units` and the spacing that they gave.
    if units.is_some() && terrain.and_then(|terrain| terrain.spacing(units).ok()?) != Some(spacing) {
        return Err(table
            .refuse("units", "has no effect beside `spacing` or `size`, which are in meters; remove one"));
    }
    Ok(Grid::of_cells(shape, [spacing[X], spacing[Y], 1.0], 2))
}

fn read_run(run: &mut Section<'_>) -> Result<(Pace, bool)> {
    run.refuse_both("steps", "end_time")?;
    run.refuse_both("dt", "max_dt")?;
    let end = match (run.count("steps", 0)?, run.number("end_time", Limit::NotNegative)?) {
        (Some(step), _) => Moment { step, ..Moment::NEVER },
        (None, Some(time)) => Moment { time, ..Moment::NEVER },
        (None, None) => return Err(run.refuse("end_time", "is missing; give `end_time` or `steps`")),
    };
    let (dt, max_dt) = (run.number("dt", Limit::Positive)?, run.number("max_dt", Limit::Positive)?);
    let pace = Pace { end, dt, max_dt: max_dt.unwrap_or(f64::INFINITY), layers: 0 };
    if pace.length().steps > Some(MAX_STEPS) {
        return Err(run.refuse("dt", "the run has more than 2^53 steps; shorten it"));
    }
    Ok((pace, run.choice("scheme", &[("conservative", false), ("classic", true)])?))
}

/// The axis across a side, and which end of it: 0 or 1.
fn read_side(table: &Section<'_>, key: &str) -> Result<Option<(usize, usize)>> {
    Ok(table.word(key, &SIDES)?.map(|name| (name / 2 % 2, name % 2)))
}

fn read_free_box(table: &Section<'_>, grid: Grid) -> Result<Region> {
    let mut free = grid.region();
    for item in table.items("fixed_sides", "a list of sides, as in [\"east\"]", ..)?.unwrap_or_default() {
        match read_side(table, &item)? {
            Some((axis, 0)) => free.start[axis] = 1,
            Some((axis, _)) => free.end[axis] = grid.shape[axis] as isize - 1,
            None => {}
        }
    }
    Ok(free)
}

fn read_influxes(table: &mut Section<'_>, grid: Grid) -> Result<Vec<Influx>> {
    let wanted = format!("at most {MAX_RIVERS} tables, each headed [[sediment.influx]]");
    let items = table.items("influx", &wanted, ..=MAX_RIVERS)?.unwrap_or_default();
    let read = |item: String| {
        let (key, mistyped) = (table.name(&item), table.mistyped(&item, "a table"));
        let mut influx = table.inline_table(&item).ok_or(mistyped)?;
        influx.allow_only(&["side", "range", "sand", "mud"])?;
        let (axis, side) = read_side(&influx, "side")?
            .ok_or_else(|| influx.refuse("side", "is missing; give one, such as \"west\""))?;
        let along = 1 - axis;
        let (cells, spacing) = (grid.shape[along] as f64, grid.spacing[along]);
        let mut range = [0.0, cells];
        for (end, item) in
            range.iter_mut().zip(influx.items("range", "[from, to], in meters", 2..=2)?.unwrap_or_default())
        {
            *end = influx.number(&item, Limit::Any)?.unwrap_or_default() / spacing;
        }
        if !(0.0 <= range[0] && range[0] < range[1] && range[1] <= cells * (1.0 + 1e-12)) {
            return Err(influx.mistyped(
                "range",
                &format!("a stretch within the side's 0 to {} m", rounded(cells * spacing, 12)),
            ));
        }
        let flux = [influx.time_function_or("sand", 0.0)?, influx.time_function_or("mud", 0.0)?];
        Ok(Influx { key, axis, index: grid.layer(axis, side).start[axis], range, flux })
    };
    items.into_iter().map(read).collect()
}
