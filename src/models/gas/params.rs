//! The keys of a gas case, their defaults and their checks.

mod channel;
mod deltas;
mod section;

pub use self::channel::Channel;
pub use self::deltas::{EXTRAPOLATE_FROM, MAX_DELTA};
pub use self::section::CrossSection;
use halite_base::Result;
use halite_case::tables::{self, per_axis};
use halite_case::{Limit, Section};
use halite_grid::{Grid, Precision, X, Y};

const MAX_SPEEDS: u64 = 4096;
const MAX_ANGLES: u64 = 4096;
const KEYS: [&str; 9] =
    ["delta", "collision", "drive", "accommodation", "speeds", "angles", "section", "vertices", "channel"];
const DRIVES: [(&str, Drive); 3] =
    [("pressure", Drive::Pressure), ("temperature", Drive::Temperature), ("wall", Drive::Wall)];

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
        let tolerance = if precision == Precision::F32 { 1e-4 } else { 1e-8 };
        let tolerance = run.number_or("tolerance", Limit::Positive, tolerance)?;
        let max_iterations = if method == Method::Source { 1_000_000 } else { 500 };
        let max_iterations = run.count_or("max_iterations", 1..=i64::MAX as u64, max_iterations)?;
        if !has_size && root.table("gas", &KEYS)?.has("channel") {
            return Err(root.refuse("grid", "needs a `size` in meters, as there is a gas.channel"));
        }

        let (mut table, is_duct) = (root.table("gas", &KEYS)?, grid.dimensions == 2);
        let drive = table.choice("drive", &DRIVES)?;
        if drive == Drive::Wall && is_duct {
            let cause = "can be \"wall\" only between plates; give grid.shape one entry";
            return Err(table.refuse("drive", cause));
        }
        if !is_duct {
            let user = "a duct, whose grid.shape has two entries";
            table.refuse_unused(&["angles", "section", "vertices"], user)?;
        }
        let accommodation = table.number_or("accommodation", Limit::Positive, 1.0)?;
        let section = if is_duct { CrossSection::read(&mut table, &grid)? } else { CrossSection::Rectangle };
        if accommodation > 1.0 || (accommodation < 1.0 && section != CrossSection::Rectangle) {
            let wanted = "at most 1, and exactly 1 on an ellipse or a polygon";
            return Err(table.mistyped("accommodation", wanted));
        }
        let angles = if is_duct { table.count_or("angles", 4..=MAX_ANGLES, 128)? as usize } else { 2 };
        if is_duct && angles % 4 != 0 {
            return Err(table.mistyped("angles", "a multiple of 4"));
        }
        table.refuse_both("delta", "channel")?;
        if table.has("channel") && drive != Drive::Pressure {
            let cause = "must be \"pressure\" with a gas.channel; change it, or give gas.delta";
            return Err(table.refuse("drive", cause));
        }
        let channel =
            table.has("channel").then(|| Channel::read(&mut table, height(&grid), precision)).transpose()?;
        Ok(Self {
            grid,
            precision,
            method,
            tolerance,
            max_iterations,
            deltas: match &channel {
                Some(channel) => channel.deltas.clone(),
                None => deltas::read(&table, is_duct, precision)?,
            },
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
        let mut steps: Vec<_> = self.deltas.iter().copied().zip((0..).map(Some)).collect();
        steps.retain(|step| step.0 <= MAX_DELTA);
        if steps.len() < self.deltas.len() {
            steps.extend(EXTRAPOLATE_FROM.map(|delta| (delta, None)));
        }
        steps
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
        let cause = "makes cells that are under 1e-12 or over 1e12 of the height; check the sizes";
        return Err(table.refuse("shape", cause));
    }
    Ok((grid, spacing.or(size).is_some()))
}
