//! The keys of a gas case, their defaults and their checks.

mod channel;
mod section;

pub use self::channel::Channel;
pub use self::section::CrossSection;
use halite_base::Result;
use halite_case::tables::{self, per_axis};
use halite_case::{Limit, Section};
use halite_grid::{Grid, Precision, X, Y};

/// Above this the slip limit holds, and the solvers lose their accuracy.
pub const MAX_DELTA: f64 = 1e4;
/// A channel's flow rate above `MAX_DELTA` is the straight line through its values at these.
pub const ANCHORS: [f64; 2] = [MAX_DELTA / 2.0, MAX_DELTA];
const MAX_SINGLE_DELTA: f64 = 100.0;
const MAX_SPEEDS: u64 = 4096;
const MAX_ANGLES: u64 = 4096;
const KEYS: [&str; 9] =
    ["delta", "collision", "drive", "accommodation", "speeds", "angles", "section", "vertices", "channel"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Drive {
    Pressure,
    Temperature,
    Wall,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Accelerated,
    Source,
}

#[derive(Clone, Debug)]
pub struct Params {
    /// Of cells, in the case's unit of length.
    pub grid: Grid,
    pub precision: Precision,
    pub method: Method,
    pub tolerance: f64,
    pub max_iterations: u64,
    pub deltas: Vec<f64>,
    pub is_shakhov: bool,
    pub drive: Drive,
    pub accommodation: f64,
    pub speeds: usize,
    /// 2 between plates.
    pub angles: usize,
    pub section: CrossSection,
    pub channel: Option<Channel>,
}

impl Params {
    pub fn read(root: &mut Section<'_>, precision: Precision) -> Result<Self> {
        let (grid, has_size) = read_grid(root)?;
        let mut run = root.table("run", &["solver", "tolerance", "max_iterations"])?;
        let method =
            run.choice("solver", &[("accelerated", Method::Accelerated), ("source", Method::Source)])?;
        let tolerance = run.number_or(
            "tolerance",
            Limit::Positive,
            if precision == Precision::F32 { 1e-4 } else { 1e-8 },
        )?;
        let max_iterations = run.count_or(
            "max_iterations",
            1..=i64::MAX as u64,
            if method == Method::Source { 1_000_000 } else { 500 },
        )?;
        if !has_size && root.inline_table("gas").is_some_and(|gas| gas.has("channel")) {
            return Err(root.refuse("grid", "needs a `size` in meters, as there is a gas.channel"));
        }

        let (mut table, is_duct) = (root.table("gas", &KEYS)?, grid.dimensions == 2);
        let drive = table.choice(
            "drive",
            &[("pressure", Drive::Pressure), ("temperature", Drive::Temperature), ("wall", Drive::Wall)],
        )?;
        if drive == Drive::Wall && is_duct {
            return Err(
                table.refuse("drive", "can be \"wall\" only between plates; give grid.shape one entry")
            );
        }
        if !is_duct {
            table.refuse_unused(
                &["angles", "section", "vertices"],
                "a duct, whose grid.shape has two entries",
            )?;
        }
        let accommodation = table.number_or("accommodation", Limit::Positive, 1.0)?;
        let section = if is_duct { CrossSection::read(&mut table, &grid)? } else { CrossSection::Rectangle };
        if accommodation > 1.0 || (accommodation < 1.0 && section != CrossSection::Rectangle) {
            return Err(
                table.mistyped("accommodation", "at most 1, and exactly 1 on an ellipse or a polygon")
            );
        }
        let angles = if is_duct { table.count_or("angles", 4..=MAX_ANGLES, 128)? as usize } else { 2 };
        if is_duct && angles % 4 != 0 {
            return Err(table.mistyped("angles", "a multiple of 4"));
        }
        table.refuse_both("delta", "channel")?;
        if table.has("channel") && drive != Drive::Pressure {
            return Err(table
                .refuse("drive", "must be \"pressure\" with a gas.channel; change it, or give gas.delta"));
        }
        let channel =
            table.has("channel").then(|| Channel::read(&mut table, height(&grid), precision)).transpose()?;
        Ok(Self {
            grid,
            precision,
            method,
            tolerance,
            max_iterations,
            deltas: channel.as_ref().map_or_else(
                || read_deltas(&table, is_duct, precision),
                |channel| Ok(channel.deltas.clone()),
            )?,
            is_shakhov: table.choice("collision", &[("bgk", false), ("shakhov", true)])?,
            drive,
            accommodation,
            speeds: table.count_or("speeds", 8..=MAX_SPEEDS, if is_duct { 32 } else { 128 })? as usize,
            angles,
            section,
            channel,
        })
    }

    pub fn is_duct(&self) -> bool {
        self.grid.dimensions == 2
    }

    /// The widths of a cell, in units of H.
    pub fn widths(&self) -> [f64; 2] {
        [X, Y].map(|axis| self.grid.spacing[axis] / height(&self.grid))
    }

    /// Whether the source has a part in b, and so Z does not vanish.
    pub fn has_heat(&self) -> bool {
        self.is_shakhov || self.drive == Drive::Temperature
    }

    /// The δ of each step, and its place in the output if it has one.
    pub fn steps(&self) -> Vec<(f64, Option<usize>)> {
        let solved = self
            .deltas
            .iter()
            .enumerate()
            .filter(|(_, delta)| **delta <= MAX_DELTA)
            .map(|(place, &delta)| (delta, Some(place)));
        let anchors = ANCHORS.into_iter().filter(|_| self.deltas.iter().any(|&delta| delta > MAX_DELTA));
        solved.chain(anchors.map(|delta| (delta, None))).collect()
    }
}

/// H: the gap between plates, or a duct's extent along y.
pub fn height(grid: &Grid) -> f64 {
    grid.shape[grid.dimensions - 1] as f64 * grid.spacing[grid.dimensions - 1]
}

/// Also says whether the case gives its size.
fn read_grid(root: &mut Section<'_>) -> Result<(Grid, bool)> {
    let table = root.table("grid", &["shape", "spacing", "size"])?;
    let (shape, dimensions) =
        tables::shape(&table, 2, 1..=2)?.ok_or_else(|| tables::missing_shape(&table))?;
    table.refuse_both("spacing", "size")?;
    let (spacing, size) = (per_axis(&table, "spacing", dimensions)?, per_axis(&table, "size", dimensions)?);
    let width = |axis: usize| match (&spacing, &size) {
        _ if axis >= dimensions => 1.0,
        (Some(spacing), _) => spacing[axis],
        (_, size) => size.as_ref().map_or(1.0, |size| size[axis]) / shape[axis] as f64,
    };
    let grid = Grid::of_cells(shape, std::array::from_fn(width), dimensions);
    if !grid.used(&grid.spacing).iter().all(|spacing| (1e-12..1e12).contains(&(spacing / height(&grid)))) {
        return Err(table.refuse(
            "shape",
            "makes cells that are under 1e-12 or over 1e12 of the height; check the sizes",
        ));
    }
    Ok((grid, spacing.or(size).is_some()))
}

fn read_deltas(table: &Section<'_>, is_duct: bool, precision: Precision) -> Result<Vec<f64>> {
    let items = table.one_or_more("delta");
    if items.is_empty() {
        return Err(table.refuse("delta", "is missing or empty; give one or more values, or a [gas.channel]"));
    }
    let read = |item: &String| match table.number(item, Limit::NotNegative)?.unwrap_or_default() {
        0.0 if !is_duct => Err(table.refuse(
            item,
            "cannot be 0 between plates, where the flow rate then diverges; give a small value",
        )),
        delta if delta > MAX_DELTA => Err(table.refuse(
            item,
            format_args!(
                "must be at most {MAX_DELTA}; above that the flow rate is linear in δ, so extrapolate"
            ),
        )),
        delta if delta > MAX_SINGLE_DELTA && precision == Precision::F32 => {
            Err(table.refuse(item, too_dense_for_f32(delta)))
        }
        delta => Ok(delta),
    };
    items.iter().map(read).collect()
}

fn too_dense_for_f32(delta: f64) -> String {
    format!(
        "makes δ = {delta:.1}, and f32 is accurate only up to {MAX_SINGLE_DELTA}; use precision = \"f64\""
    )
}
