//! Where sediment and water enter: influxes through a side, and inflows at a point.

use super::grid::{Point, read_point, read_side};
use halite_base::Result;
use halite_base::text::rounded;
use halite_case::{Limit, Section, TimeFunction};
use halite_grid::{Grid, Region};
use halite_readers::Map;

/// A kernel's arguments carry them.
pub const MAX_INFLUXES: usize = 32;

/// What an inlet brings.
pub struct Load {
    /// Sand and mud, before compaction.
    pub sediment: [TimeFunction; 2],
    /// With rivers.
    pub water: Option<TimeFunction>,
}

impl Load {
    fn read(table: &mut Section<'_>, context: Context<'_>) -> Result<Self> {
        if !context.has_rivers {
            table.refuse_unused(&["water"], super::RIVER_KEYS)?;
        }
        let mut history = |key| table.history_or(key, 0.0, context.start_age);
        let sediment = [history("sand")?, history("mud")?];
        Ok(Self { sediment, water: context.has_rivers.then(|| history("water")).transpose()? })
    }

    pub fn functions(&self) -> impl Iterator<Item = &TimeFunction> {
        self.sediment.iter().chain(&self.water)
    }
}

/// What reading an inlet depends on.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub grid: Grid,
    pub map: Option<&'a Map>,
    pub has_rivers: bool,
    pub start_age: Option<f64>,
}

pub struct Influx {
    pub key: String,
    /// The axis across its side, and the global index there of the cells that it feeds.
    pub axis: usize,
    pub index: isize,
    /// In cells along the side.
    pub range: [f64; 2],
    /// For each meter of the side.
    pub load: Load,
}

impl Influx {
    /// The part of a global cell's outer face that lies within the range.
    #[inline(always)]
    pub fn cover(&self, cell: [isize; 2]) -> f64 {
        let along = cell[1 - self.axis] as f64;
        let overlap = self.range[1].min(along + 1.0) - self.range[0].max(along);
        if cell[self.axis] == self.index { overlap.max(0.0) } else { 0.0 }
    }

    /// The global cells that it may feed.
    pub fn cells(&self) -> Region {
        let along = self.range[0].floor() as isize..self.range[1].ceil() as isize;
        Region::of_size([1; 3]).with(self.axis, self.index..self.index + 1).with(1 - self.axis, along)
    }
}

pub struct Inflow {
    pub position: Point,
    pub load: Load,
}

pub fn read_influxes(table: &mut Section<'_>, context: Context<'_>) -> Result<Vec<Influx>> {
    let (grid, wanted) =
        (context.grid, format!("at most {MAX_INFLUXES} tables, each headed [[sediment.influx]]"));
    let items = table.items("influx", &wanted, ..=MAX_INFLUXES)?.unwrap_or_default();
    let read = |item: String| {
        let key = table.name(&item);
        let mut influx = table.inline_table(&item, "a table")?;
        influx.allow_only(&["side", "range", "sand", "mud", "water"])?;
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
        let load = Load::read(&mut influx, context)?;
        Ok(Influx { key, axis, index: grid.layer(axis, side).start[axis], range, load })
    };
    items.into_iter().map(read).collect()
}

pub fn read_inflows(table: &mut Section<'_>, context: Context<'_>) -> Result<Vec<Inflow>> {
    let items = table.items("inflow", "tables, each headed [[sediment.inflow]]", ..)?.unwrap_or_default();
    let read = |item: String| {
        let mut inflow = table.inline_table(&item, "a table")?;
        inflow.allow_only(&["position", "sand", "mud", "water"])?;
        let position = read_point(&mut inflow, "position", context.grid, context.map)?;
        Ok(Inflow { position, load: Load::read(&mut inflow, context)? })
    };
    items.into_iter().map(read).collect()
}
