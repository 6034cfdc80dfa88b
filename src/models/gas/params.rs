//! The keys of a gas case, their defaults and their checks.

mod channel;
mod deltas;
mod scheme;
mod section;

pub use self::deltas::Step;
pub use self::scheme::{Method, Scheme};
use crate::channel::Channel;
use crate::section::CrossSection;
use halite_base::Result;
use halite_case::tables::{self, per_axis};
use halite_case::{Limit, Section};
use halite_grid::{Grid, Precision};

/// Along each axis, where the case gives only its size.
const DEFAULT_CELLS: i64 = 128;
const KEYS: [&str; 10] = [
    "delta",
    "collision",
    "drive",
    "accommodation",
    "speeds",
    "angles",
    "section",
    "vertices",
    "radius_ratio",
    "channel",
];
const DRIVES: [(&str, Drive); 3] =
    [("pressure", Drive::Pressure), ("temperature", Drive::Temperature), ("wall", Drive::Wall)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Drive {
    Pressure,
    Temperature,
    Wall,
}

#[derive(Clone)]
pub struct Params {
    /// Of cells, in the case's unit of length.
    pub grid: Grid,
    pub precision: Precision,
    pub section: CrossSection,
    pub accommodation: f64,
    pub drive: Drive,
    pub is_shakhov: bool,
    pub channel: Option<Channel>,
    /// As the output lists them.
    pub deltas: Vec<f64>,
    pub steps: Vec<Step>,
    pub scheme: Scheme,
}

impl Params {
    /// Adds the warnings that follow from single keys.
    pub fn read(root: &mut Section<'_>, precision: Precision, warnings: &mut Vec<String>) -> Result<Self> {
        let (grid, has_size) = read_grid(root)?;
        if !has_size && root.table("gas", &KEYS)?.has("channel") {
            return Err(root.refuse("grid", "needs a `size` in meters, as there is a gas.channel"));
        }
        let mut table = root.table("gas", &KEYS)?;
        let drive = read_drive(&mut table, &grid)?;
        let accommodation = table.number_or("accommodation", Limit::Positive, 1.0)?;
        if accommodation > 1.0 {
            return Err(table.mistyped("accommodation", "at most 1"));
        }
        let section = section::read(&mut table, &grid, warnings)?;

        table.refuse_both("delta", "channel")?;
        let (max_delta, has_channel) = (deltas::largest(&section), table.has("channel"));
        let read_channel = || channel::read(&mut table, &grid, &section, max_delta, warnings);
        let channel = has_channel.then(read_channel).transpose()?;
        let deltas = match &channel {
            Some(channel) => channel.deltas(max_delta),
            None => deltas::read(&table, &section, max_delta)?,
        };
        let steps = deltas::steps(&deltas, max_delta);

        // BGK's Prandtl number of 1 would give up to a third too little creep.
        let has_creep =
            drive == Drive::Temperature || channel.as_ref().is_some_and(|channel| channel.is_heated);
        let mut collisions = [("bgk", false), ("shakhov", true)];
        collisions.sort_by_key(|&(_, is_shakhov)| is_shakhov != has_creep);
        let is_shakhov = table.choice("collision", &collisions)?;

        let densest = steps.iter().map(|step| step.delta).fold(0.0, f64::max);
        let problem = scheme::Problem { grid: &grid, section: &section, accommodation, densest, precision };
        let scheme = Scheme::read(root, &problem)?;
        Ok(Self {
            grid,
            precision,
            section,
            accommodation,
            drive,
            is_shakhov,
            channel,
            deltas,
            steps,
            scheme,
        })
    }

    pub fn is_duct(&self) -> bool {
        self.grid.dimensions == 2
    }

    /// Of the case's grid.
    pub fn nodes(&self) -> usize {
        self.grid.used(&self.grid.shape).iter().map(|cells| cells + 1).product()
    }

    /// Whether the source has a part in b, and so Z does not vanish.
    pub fn has_heat(&self) -> bool {
        self.is_shakhov || self.drive == Drive::Temperature
    }
}

/// The grid's size along an axis.
fn extent(grid: &Grid, axis: usize) -> f64 {
    grid.shape[axis] as f64 * grid.spacing[axis]
}

/// H: the gap between plates, or a duct's extent along y.
pub fn height(grid: &Grid) -> f64 {
    extent(grid, grid.dimensions - 1)
}

fn read_drive(table: &mut Section<'_>, grid: &Grid) -> Result<Drive> {
    let cause = match table.choice("drive", &DRIVES)? {
        Drive::Wall if grid.dimensions == 2 => {
            "can be \"wall\" only between plates; give grid.shape one entry"
        }
        Drive::Temperature | Drive::Wall if table.has("channel") => {
            "must be \"pressure\" with a gas.channel; remove it, and for creep give the channel an inlet_temperature and an outlet_temperature"
        }
        drive => return Ok(drive),
    };
    Err(table.refuse("drive", cause))
}

/// Also says whether the case gives its size.
fn read_grid(root: &mut Section<'_>) -> Result<(Grid, bool)> {
    let mut table = root.table("grid", &["shape", "spacing", "size"])?;
    if !table.has("shape") {
        let wanted = "a list: [gap] for plates, or [width, height] for a duct or a tube";
        let missing = || table.refuse("size", format_args!("is missing; give {wanted}, or give grid.shape"));
        let axes = table.items("size", wanted, 1..=2)?.ok_or_else(missing)?.len();
        table.record("shape", vec![DEFAULT_CELLS; axes]);
    }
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
