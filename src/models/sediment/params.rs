//! The case keys: their defaults, and what is refused before any field is read.

use std::ops::Range;

use self::InputField::*;
use crate::clock::Pace;
use crate::physics::{Constants, Mix};
use halite_base::text::rounded;
use halite_base::{Error, Result};
use halite_case::tables::{self, MAX_STEPS, Moment};
use halite_case::{Field, FieldKind, Limit, Section, TimeFunction};
use halite_device::Real;
use halite_grid::{Block, Boundary, Grid, Precision, Region, Split, X, Y};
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

/// The fields that a case gives. The twin of `InputField` in `scheme.cuh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputField {
    Sand,
    Mud,
    MarineSand,
    MarineMud,
    SandSource,
    MudSource,
    Subsidence,
    Basement,
    InitialElevation,
    InitialFraction,
}

impl InputField {
    pub const COUNT: usize = 10;
    pub const ALL: [Self; Self::COUNT] = [
        Sand,
        Mud,
        MarineSand,
        MarineMud,
        SandSource,
        MudSource,
        Subsidence,
        Basement,
        InitialElevation,
        InitialFraction,
    ];
}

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
        let overlap = self.range[1].min(along + 1.0) - self.range[0].max(along);
        if cell[self.axis] == self.index { overlap.max(0.0) } else { 0.0 }
    }
}

pub struct Params {
    pub grid: Grid,
    pub precision: Precision,
    pub terrain: Option<Terrain>,
    pub pace: Pace,
    pub classic: bool,
    /// By `InputField`.
    pub fields: [Option<Field>; InputField::COUNT],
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
            FieldKind::File(name) => Some(Terrain::open(name).map_err(|it| it.prefixed(&elevation.key))?),
            _ => None,
        };
        let grid = read_grid(root, terrain.as_ref())?;
        let (mut pace, classic) = read_run(root)?;

        let table = &mut root.table("sediment", &KEYS)?;
        pace.layers = read_layers(table, &pace, classic)?;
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
        let is_in_range = |value: f64| precision.holds(value) && precision.holds(1.0 / value);
        let scale = |table: &mut Section<'_>, key, default| {
            let value = Some(table.number_or(key, Limit::Positive, default)?).filter(|&it| is_in_range(it));
            value.ok_or_else(|| table.mistyped(key, &format!("within the range of {}", precision.name())))
        };
        let (mut sea_level, mut transition_depth) = (None, 1.0);
        if fields[MarineSand as usize].is_some() || fields[MarineMud as usize].is_some() {
            sea_level = Some(table.time_function_or("sea_level", 0.0)?);
            transition_depth = scale(table, "transition_depth", 10.0)?;
        } else {
            table.refuse_unused(&["sea_level", "transition_depth"], "a marine diffusivity")?;
        }
        let params = Self {
            compaction: [scale(table, "sand_compaction", 1.0)?, scale(table, "mud_compaction", 1.0)?],
            top_layer: scale(table, "top_layer_thickness", 1.0)?,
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

    pub fn field(&self, field: InputField) -> Option<&Field> {
        self.fields[field as usize].as_ref()
    }

    pub fn time_functions(&self) -> impl Iterator<Item = &TimeFunction> {
        self.sea_level.iter().chain(self.influxes.iter().flat_map(|influx| &influx.flux))
    }

    /// What a field's values are divided by before use.
    pub fn divisor(&self, field: InputField) -> f64 {
        match field {
            Sand | MarineSand | SandSource => self.compaction[0],
            Mud | MarineMud | MudSource => self.compaction[1],
            InitialElevation => self.terrain.as_ref().map_or(1.0, |terrain| terrain.values_per_meter),
            Subsidence | Basement | InitialFraction => 1.0,
        }
    }

    /// 1/(2Δx²) and 1/(2Δy²).
    pub fn half_weights(&self) -> [f64; 2] {
        [X, Y].map(|axis| 0.5 / self.grid.spacing[axis].powi(2))
    }

    pub fn constants<T: Real>(&self) -> Constants<T> {
        Constants {
            half_weights: self.half_weights().map(T::from_f64),
            top_layer: T::from_f64(self.top_layer),
            per_top_layer: T::from_f64(1.0 / self.top_layer),
            per_transition_depth: T::from_f64(1.0 / self.transition_depth),
        }
    }

    /// The value of a field that is one number, after compaction.
    pub fn uniform(&self, field: InputField) -> Option<f64> {
        let FieldKind::Uniform(value) = self.field(field)?.kind else { return None };
        Some(value / self.divisor(field))
    }

    /// By `InputField`, with 0 for a field that varies or is absent.
    pub fn uniform_values<T: Real>(&self) -> [T; InputField::COUNT] {
        InputField::ALL.map(|field| T::from_f64(self.uniform(field).unwrap_or(0.0)))
    }

    pub fn has_fixed_sides(&self) -> bool {
        self.free_box != self.grid.region()
    }

    pub fn record_fields(&self) -> usize {
        if self.pace.layers == 0 { 0 } else { 2 * self.pace.layers as usize + 1 }
    }

    /// Whether a field is kept cell by cell while stepping.
    pub fn stores(&self, field: InputField) -> bool {
        let is_used = field != InitialFraction || self.pace.layers > 0;
        is_used && self.field(field).is_some_and(|field| !matches!(field.kind, FieldKind::Uniform(_)))
    }

    /// How far one step reaches: a second stage, for the classic scheme or the next step's rate, goes further.
    pub fn halo(&self) -> usize {
        if self.classic || self.pace.dt.is_none() { 2 } else { 1 }
    }

    /// Every block has halos all round. Off the grid they hold NaN, as inactive cells do.
    pub fn block(&self, split: &Split, rank: usize) -> Block {
        let boundaries = [Boundary::Supplied, Boundary::Supplied, Boundary::Periodic];
        Block::new(split, rank, boundaries, self.halo().max(self.steps_per_pass(split)))
    }

    /// How many stored fields every step reads, besides the diffusivities on land.
    pub fn further_varying_fields(&self) -> usize {
        [MarineSand, MarineMud, SandSource, MudSource, Subsidence]
            .iter()
            .filter(|&&it| self.stores(it))
            .count()
    }

    /// The steps that share a pass over memory. The sea and each field that varies crowd a GPU's registers,
    /// and the rivers of all steps must fit among a kernel's arguments.
    pub fn steps_per_pass(&self, split: &Split) -> usize {
        let most = match self.further_varying_fields() + usize::from(self.sea_level.is_some()) {
            _ if self.classic || self.pace.dt.is_none() || self.pace.layers > 0 => 1,
            0..=2 => 4,
            _ => 3,
        };
        split.steps_per_pass(most.min(2 * MAX_RIVERS / self.influxes.len().max(1)))
    }

    /// An influx's sand and mud, after compaction.
    pub fn compacted_flux(&self, influx: &Influx, time: f64) -> Result<[f64; 2]> {
        let [sand, mud] = &influx.flux;
        Ok([not_negative(sand, time)? / self.compaction[0], not_negative(mud, time)? / self.compaction[1]])
    }

    /// What a compacted flux supplies to a cell that the river covers whole.
    pub fn river_supply<T: Real>(&self, influx: &Influx, flux: [f64; 2]) -> Mix<T> {
        let across = self.grid.spacing[influx.axis];
        Mix { sand: T::from_f64(flux[0] / across), mud: T::from_f64(flux[1] / across) }
    }

    fn check_places(&self) -> Result<()> {
        let Some(terrain) = self.terrain.as_ref().filter(|it| it.shape == self.grid.shape[..2]) else {
            return Ok(());
        };
        for field in InputField::ALL.into_iter().filter(|&field| field != InitialElevation) {
            if let Some(Field { key, kind: FieldKind::File(name), .. }) = self.field(field) {
                terrain.check_same_place(name, self.grid).map_err(|error| error.prefixed(key))?;
            }
        }
        Ok(())
    }

    fn check_forcing(&self) -> Result<()> {
        for influx in &self.influxes {
            let Mix { sand, mud } = self.river_supply(influx, self.compacted_flux(influx, 0.0)?);
            if !(self.precision.holds(sand) && self.precision.holds(mud)) {
                let (key, precision) = (&influx.key, self.precision.name());
                let message =
                    format!("{key} supplies more, after compaction, than {precision} can hold; lower it");
                return Err(Error::refused(message));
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
    let is_fixed = !free_box.range(Y).contains(&y);
    if is_fixed { columns.start..columns.start } else { within(free_box.start[X])..within(free_box.end[X]) }
}

fn not_negative(flux: &TimeFunction, time: f64) -> Result<f64> {
    let (key, value) = (&flux.key, flux.at(time)?);
    if value < 0.0 {
        return Err(Error::failed(format!("{key} is {value} at t = {time}; an influx cannot be negative")));
    }
    Ok(value)
}

fn read_grid(root: &mut Section<'_>, terrain: Option<&Terrain>) -> Result<Grid> {
    let table = &mut root.table("grid", &["shape", "spacing", "size", "units"])?;
    let from_file = terrain.map(|terrain| [terrain.shape[X], terrain.shape[Y], 1]);
    let shape = tables::shape(table, 1, 2..=2)?.map(|shape| shape.0).or(from_file);
    let shape = shape.ok_or_else(|| tables::missing_shape(table))?;
    table.record("shape", vec![shape[X] as i64, shape[Y] as i64]);
    table.refuse_both("spacing", "size")?;
    if terrain.is_none() {
        table.refuse_unused(&["units"], "a terrain file")?;
    }
    let units =
        table.word("units", &["degrees", "meters"])?.map(|word| [Units::Degrees, Units::Meters][word]);
    let spacing = match (tables::per_axis(table, "spacing", 2)?, tables::per_axis(table, "size", 2)?) {
        // The case that a run stores has both `units` and the spacing that they gave in its release.
        (Some(spacing), _) => [spacing[X], spacing[Y]],
        (None, Some(_)) if units.is_some() => {
            return Err(table.refuse("units", "has no effect beside `size`, which is in meters; remove one"));
        }
        (None, Some(size)) => [X, Y].map(|axis| size[axis] / shape[axis] as f64),
        (None, None) => {
            let spacing = terrain.map(|terrain| terrain.spacing(units)).transpose()?.flatten();
            let spacing = spacing
                .ok_or_else(|| table.refuse("spacing", "is missing; give `spacing` or `size`, in meters"))?;
            table.record("spacing", spacing.to_vec());
            spacing
        }
    };
    Ok(Grid::of_cells(shape, [spacing[X], spacing[Y], 1.0], 2))
}

fn read_run(root: &mut Section<'_>) -> Result<(Pace, bool)> {
    let run = &mut root.table("run", &["steps", "end_time", "dt", "max_dt", "scheme"])?;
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

fn read_layers(table: &mut Section<'_>, pace: &Pace, classic: bool) -> Result<u64> {
    let layers = table.count("layers", 0)?.unwrap_or(0);
    table.record("layers", layers as i64);
    match layers {
        0 => table.refuse_unused(&["basement_sand_fraction"], "layers").map(|()| 0),
        _ if layers > MAX_LAYERS => Err(table.mistyped("layers", &format!("at most {MAX_LAYERS}"))),
        _ if classic => {
            Err(table.refuse("layers", "the classic scheme keeps no record; use the conservative one"))
        }
        _ if pace.end.time.is_finite() => Ok(layers),
        _ => Err(table.refuse("layers", "needs run.end_time in place of run.steps")),
    }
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
        let key = table.name(&item);
        let mut influx = table.inline_table(&item, "a table")?;
        influx.allow_only(&["side", "range", "sand", "mud"])?;
        let (axis, side) = read_side(&influx, "side")?
            .ok_or_else(|| influx.refuse("side", "is missing; give one, such as \"west\""))?;
        let along = 1 - axis;
        let (cells, spacing) = (grid.shape[along] as f64, grid.spacing[along]);
        let mut range = [0.0, cells];
        let ends = influx.items("range", "[from, to], in meters", 2..=2)?.unwrap_or_default();
        for (end, item) in range.iter_mut().zip(ends) {
            *end = influx.number(&item, Limit::Any)?.unwrap_or_default() / spacing;
        }
        if !(0.0 <= range[0] && range[0] < range[1] && range[1] <= cells * (1.0 + 1e-12)) {
            let wanted = format!("a stretch within the side's 0 to {} m", rounded(cells * spacing, 12));
            return Err(influx.mistyped("range", &wanted));
        }
        let flux = [influx.time_function_or("sand", 0.0)?, influx.time_function_or("mud", 0.0)?];
        Ok(Influx { key, axis, index: grid.layer(axis, side).start[axis], range, flux })
    };
    items.into_iter().map(read).collect()
}
