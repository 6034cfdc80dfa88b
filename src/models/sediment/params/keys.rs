//! The keys of `[run]` and `[sediment]`: their defaults, and what is refused before any field is read.

use super::InputField::{self, *};
use super::grid::{read_grid, read_point, read_side, terrain_of};
use super::inlets::{Context, read_inflows, read_influxes};
use super::{Method, Outlets, Pace, Params, RIVER_KEYS, Rivers};
use halite_base::{Error, Result};
use halite_case::tables::{MAX_STEPS, Moment};
use halite_case::{Field, FieldKind, Limit, Section, TimeFunction};
use halite_grid::{Grid, Region};
use halite_readers::Terrain;

const RUN_KEYS: [&str; 7] = ["steps", "end_time", "dt", "max_dt", "scheme", "tolerance", "start_age"];
const KEYS: [&str; 27] = [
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
    "tectonics",
    "fixed_sides",
    "fixed_cells",
    "outlets",
    "layers",
    "basement_sand_fraction",
    "influx",
    "inflow",
    "river_sand_coefficient",
    "river_mud_coefficient",
    "discharge_exponent",
    "rain",
    "rain_factor",
];
const COEFFICIENTS: [&str; 2] = ["river_sand_coefficient", "river_mud_coefficient"];
/// Only long steps take these.
const LONG_KEYS: [&str; 4] = [COEFFICIENTS[0], COEFFICIENTS[1], "inflow", "tectonics"];
const MAX_LAYERS: u64 = 100_000;
const DEFAULT_TOLERANCE: f64 = 0.1;

pub fn read(root: &mut Section<'_>) -> Result<Params> {
    let table = &mut root.table("sediment", &KEYS)?;
    let (elevation, long_key) =
        (required_map(table, "elevation")?, LONG_KEYS.into_iter().find(|it| table.has(it)));
    let terrain = match &elevation.kind {
        FieldKind::File(name) => Some(Terrain::open(name).map_err(|it| it.prefixed(&elevation.key))?),
        _ => None,
    };
    let grid = read_grid(root, terrain.as_ref())?;
    let run = &mut root.table("run", &RUN_KEYS)?;
    let mut pace = read_pace(run)?;
    let (method, start_age) = (read_method(run, &pace, long_key)?, run.number("start_age", Limit::Any)?);

    let table = &mut root.table("sediment", &KEYS)?;
    pace.layers = read_layers(table, &pace, method)?;
    let map = terrain_of(terrain.as_ref(), grid).and_then(|terrain| terrain.map.as_ref());
    let context = Context { grid, map, has_rivers: COEFFICIENTS.iter().any(|key| table.has(key)), start_age };
    let rivers = read_rivers(table, context)?;
    let mut fields = read_fields(table, elevation, pace.layers > 0, context.has_rivers)?;
    let tectonics = read_tectonics(table, start_age, &mut fields)?;
    let has_marine = fields[MarineSand as usize].is_some() || fields[MarineMud as usize].is_some();
    let (mut sea_level, mut transition_depth) = (None, 1.0);
    if has_marine || context.has_rivers {
        if has_marine || table.has("sea_level") {
            sea_level = Some(table.history_or("sea_level", 0.0, start_age)?);
        }
        transition_depth = scale(table, "transition_depth", 10.0)?;
    } else {
        table.refuse_unused(&["sea_level", "transition_depth"], "a marine diffusivity or rivers")?;
    }
    let mut params = Params {
        compaction: [scale(table, "sand_compaction", 1.0)?, scale(table, "mud_compaction", 1.0)?],
        top_layer: scale(table, "top_layer_thickness", 1.0)?,
        free_box: read_free_box(table, grid)?,
        outlets: read_outlets(table, context)?,
        influxes: read_influxes(table, context)?,
        inflows: read_inflows(table, context)?,
        tolerance: None,
        grid,
        terrain,
        pace,
        method,
        fields,
        sea_level,
        transition_depth,
        rivers,
        tectonics,
    };
    check_water(table, &params)?;

    let run = &mut root.table("run", &RUN_KEYS)?;
    params.tolerance = read_tolerance(run, &params)?;
    if !params.time_functions().any(TimeFunction::has_ages) {
        // It also dates the layers of a well.
        if params.pace.layers == 0 {
            run.refuse_unused(&["start_age"], "sediment.layers, or a curve whose `time_unit` is an age")?;
        }
    }
    if !params.half_weights().into_iter().all(is_in_range) {
        return Err(Error::refused(format!(
            "the grid's spacing is {:?} m, so 1/spacing^2 is beyond the range of f64; correct grid.spacing or grid.size",
            grid.used(&grid.spacing),
        )));
    }
    Ok(params)
}

fn is_in_range(value: f64) -> bool {
    value.is_finite() && value.recip().is_finite()
}

/// A positive number that can be divided by.
fn scale(table: &mut Section<'_>, key: &str, default: f64) -> Result<f64> {
    let value = Some(table.number_or(key, Limit::Positive, default)?).filter(|&it| is_in_range(it));
    value.ok_or_else(|| table.mistyped(key, "within the range of f64"))
}

fn positive_up_to(table: &mut Section<'_>, key: &str, most: f64, default: f64) -> Result<f64> {
    let value = Some(table.number_or(key, Limit::Positive, default)?).filter(|&it| it <= most);
    value.ok_or_else(|| table.mistyped(key, &format!("above 0 and at most {most}")))
}

/// A field, which does not change with time.
fn map(table: &mut Section<'_>, key: &str) -> Result<Option<Field>> {
    table.field(key).map_err(|error| match table.field_in(&["x", "y", "z", "t"], key) {
        Ok(_) => table.refuse(
            key,
            "a field cannot use `t`; give subsidence that changes with time as [[sediment.tectonics]], with a \
             `rate` in x and y and a `factor` in t, and rain as `rain` and `rain_factor`",
        ),
        Err(_) => error,
    })
}

fn required_map(table: &mut Section<'_>, key: &str) -> Result<Field> {
    map(table, key)?.map_or_else(|| table.required_field(key), Ok)
}

fn map_or(table: &mut Section<'_>, key: &str, default: f64) -> Result<Field> {
    map(table, key)?.map_or_else(|| table.field_or(key, default), Ok)
}

fn read_fields(
    table: &mut Section<'_>,
    elevation: Field,
    has_record: bool,
    has_rivers: bool,
) -> Result<Vec<Option<Field>>> {
    let fraction = map_or(table, "sand_fraction", 0.5)?;
    let no_cell = Field { key: table.name("fixed_cells"), kind: FieldKind::Uniform(0.0) };
    let read = |field| {
        Ok(match field {
            Sand => Some(required_map(table, "sand_diffusivity")?),
            Mud => Some(required_map(table, "mud_diffusivity")?),
            MarineSand => map(table, "marine_sand_diffusivity")?,
            MarineMud => map(table, "marine_mud_diffusivity")?,
            SandSource => Some(map_or(table, "sand_source", 0.0)?),
            MudSource => Some(map_or(table, "mud_source", 0.0)?),
            Subsidence => Some(map_or(table, "subsidence", 0.0)?),
            Fixed => map(table, "fixed_cells")?.or(table.has("outlets").then(|| no_cell.clone())),
            Basement => map(table, "basement_sand_fraction")?.or(has_record.then(|| fraction.clone())),
            InitialElevation => Some(elevation.clone()),
            InitialFraction => Some(fraction.clone()),
            RiverSand | RiverMud | Rain if !has_rivers => None,
            RiverSand => Some(map_or(table, COEFFICIENTS[0], 0.0)?),
            RiverMud => Some(map_or(table, COEFFICIENTS[1], 0.0)?),
            Rain => Some(map_or(table, "rain", 0.0)?),
        })
    };
    InputField::ALL.into_iter().map(read).collect()
}

/// Adds the rates to `fields`, and gives their factors.
fn read_tectonics(
    table: &mut Section<'_>,
    start_age: Option<f64>,
    fields: &mut Vec<Option<Field>>,
) -> Result<Vec<TimeFunction>> {
    let items = table.items("tectonics", "tables, each headed [[sediment.tectonics]]", ..)?;
    let read = |item: String| {
        let entry = &mut table.inline_table(&item, "a table")?;
        entry.allow_only(&["rate", "factor"])?;
        fields.push(Some(required_map(entry, "rate")?));
        if !entry.has("factor") {
            return Err(entry.refuse("factor", "is missing; give a number, a formula in t or a curve"));
        }
        entry.history_or("factor", 1.0, start_age)
    };
    items.unwrap_or_default().into_iter().map(read).collect()
}

fn read_rivers(table: &mut Section<'_>, context: Context<'_>) -> Result<Option<Rivers>> {
    if !context.has_rivers {
        return table
            .refuse_unused(&["rain", "rain_factor", "discharge_exponent"], RIVER_KEYS)
            .map(|()| None);
    }
    let exponent = positive_up_to(table, "discharge_exponent", 3.0, 1.0)?;
    Ok(Some(Rivers { exponent, rain_factor: table.history_or("rain_factor", 1.0, context.start_age)? }))
}

fn check_water(table: &Section<'_>, params: &Params) -> Result<()> {
    let Some(Rivers { rain_factor, .. }) = &params.rivers else { return Ok(()) };
    let is = |function: &TimeFunction, value| function.is_constant() && function.at(0.0).ok() == Some(value);
    let has_rain = params.uniform(Rain) != Some(0.0);
    if !has_rain && !is(rain_factor, 1.0) {
        table.refuse_unused(&["rain_factor"], "rain")?;
    }
    if (has_rain && !is(rain_factor, 0.0)) || params.loads().flat_map(|it| &it.water).any(|it| !is(it, 0.0)) {
        return Ok(());
    }
    Err(table.refuse("rain", "the rivers have no water; give `rain`, or `water` in an influx or an inflow"))
}

fn read_pace(run: &mut Section<'_>) -> Result<Pace> {
    run.refuse_both("steps", "end_time")?;
    run.refuse_both("dt", "max_dt")?;
    run.refuse_both("dt", "tolerance")?;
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
    Ok(pace)
}

/// `long_key` is one that only long steps take, if the case has any.
fn read_method(run: &mut Section<'_>, pace: &Pace, long_key: Option<&str>) -> Result<Method> {
    let mut choices =
        [("conservative", Method::Conservative), ("long", Method::Long), ("classic", Method::Classic)];
    if long_key.is_some() || (pace.end.time.is_finite() && pace.dt.is_none()) {
        choices.swap(0, 1);
    }
    match (run.choice("scheme", &choices)?, long_key) {
        (Method::Long, _) if run.has("steps") => {
            let cause = long_key.map_or(String::new(), |key| format!(", which sediment.{key} needs,"));
            Err(run.refuse("steps", format_args!("the scheme `long`{cause} runs to a time; give `end_time`")))
        }
        (Method::Conservative | Method::Classic, Some(key)) => {
            Err(run.refuse("scheme", format_args!("sediment.{key} needs the scheme `long`; remove this key")))
        }
        (method, _) => Ok(method),
    }
}

fn read_tolerance(run: &mut Section<'_>, params: &Params) -> Result<Option<f64>> {
    let has_history = params.time_functions().any(|it| !it.is_constant()) && params.pace.end.time > 0.0;
    if params.pace.dt.is_some() || !(params.is_long() || has_history) {
        return run.refuse_unused(&["tolerance"], "the scheme `long`, or a history to follow").map(|()| None);
    }
    positive_up_to(run, "tolerance", 0.5, DEFAULT_TOLERANCE).map(Some)
}

fn read_layers(table: &mut Section<'_>, pace: &Pace, method: Method) -> Result<u64> {
    let layers = table.count("layers", 0)?.unwrap_or(0);
    table.record("layers", layers as i64);
    match layers {
        0 => table.refuse_unused(&["basement_sand_fraction"], "layers").map(|()| 0),
        _ if layers > MAX_LAYERS => Err(table.mistyped("layers", &format!("at most {MAX_LAYERS}"))),
        _ if method == Method::Classic => {
            Err(table.refuse("layers", "the classic scheme keeps no record; use another"))
        }
        _ if pace.end.time.is_finite() => Ok(layers),
        _ => Err(table.refuse("layers", "needs run.end_time in place of run.steps")),
    }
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

fn read_outlets(table: &mut Section<'_>, context: Context<'_>) -> Result<Outlets> {
    let (key, wanted) = ("outlets", "\"edge\", \"lowest\" or a list of points, as in [[0, 250]]");
    let items = table.one_or_more(key);
    if items == [key] {
        table.text(key).map_err(|_| table.mistyped(key, wanted))?;
        return Ok(if table.word(key, &["edge", "lowest"])? == Some(0) {
            Outlets::Edge
        } else {
            Outlets::Lowest
        });
    }
    if items
        .iter()
        .any(|item| table.items(item, wanted, ..).is_err() && table.inline_table(item, wanted).is_err())
    {
        return Err(table.mistyped(key, wanted));
    }
    items
        .iter()
        .map(|item| read_point(table, item, context.grid, context.map))
        .collect::<Result<_>>()
        .map(Outlets::At)
}
