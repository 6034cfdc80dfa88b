//! The keys that models share: `[grid]`, the length of a run, and `[output]`.

use std::ops::RangeInclusive;

use super::section::plain_word;
use super::{Limit, Section};
use halite_base::text::joined;
use halite_base::{Error, Result};
use halite_grid::{Grid, Precision};

/// Times are computed from step numbers in f64, which holds these exactly.
pub const MAX_STEPS: u64 = 1 << 53;

pub fn precision(root: &mut Section<'_>) -> Result<Precision> {
    root.choice("precision", &[Precision::F64, Precision::F32].map(|precision| (precision.name(), precision)))
}

/// A lattice of unit cells, with at least `least` along each axis.
pub fn unit_grid(root: &mut Section<'_>, least: u64) -> Result<Grid> {
    let table = root.table("grid", &["shape", "spacing", "size"])?;
    let (shape, dimensions) = shape(&table, least, 2..=3)?.ok_or_else(|| missing_shape(&table))?;
    table.refuse_both("spacing", "size")?;
    for (key, unit_values) in [("spacing", [1; 3]), ("size", shape)] {
        if per_axis(&table, key, dimensions)?
            .iter()
            .flatten()
            .zip(unit_values)
            .any(|(&value, unit_value)| value != unit_value as f64)
        {
            return Err(table
                .refuse(key, "this model measures lengths in cells, so the spacing is 1; remove the key"));
        }
    }
    Ok(Grid::of_cells(shape, [1.0; 3], dimensions))
}

/// Cells of any size, along two or three axes.
pub fn sized_grid(root: &mut Section<'_>) -> Result<Grid> {
    sized_cells(&root.table("grid", &["shape", "spacing", "size"])?)
}

/// The same, from a `[grid]` that may have further keys.
pub fn sized_cells(table: &Section<'_>) -> Result<Grid> {
    sized_cells_along(table, 2..=3)
}

/// The same, along any of these numbers of axes.
pub fn sized_cells_along(table: &Section<'_>, dimensions: RangeInclusive<usize>) -> Result<Grid> {
    let (shape, dimensions) = shape(table, 1, dimensions)?.ok_or_else(|| missing_shape(table))?;
    table.refuse_both("spacing", "size")?;
    let (lengths, cells) =
        match (per_axis(table, "spacing", dimensions)?, per_axis(table, "size", dimensions)?) {
            (Some(spacing), _) => (spacing, [1; 3]),
            (None, Some(size)) => (size, shape),
            (None, None) => return Err(table.refuse("spacing", "is missing; give `spacing` or `size`")),
        };
    let spacing =
        std::array::from_fn(|axis| lengths.get(axis).map_or(1.0, |length| length / cells[axis] as f64));
    Ok(Grid::of_cells(shape, spacing, dimensions))
}

pub fn missing_shape(grid: &Section<'_>) -> Error {
    grid.refuse("shape", "is missing; give the cells along each axis, as in [64, 32]")
}

/// The cells along each axis, and the number of axes.
pub fn shape(
    grid: &Section<'_>,
    least: u64,
    dimensions: RangeInclusive<usize>,
) -> Result<Option<([usize; 3], usize)>> {
    let wanted = format!("a list of {} counts of cells", joined(dimensions.clone(), " or "));
    let Some(axes) = grid.items("shape", &wanted, dimensions)? else { return Ok(None) };
    let mut shape = [1; 3];
    for (cells, key) in shape.iter_mut().zip(&axes) {
        *cells = grid.count(key, least)?.unwrap_or_default() as usize;
        if *cells as u64 > Grid::MAX_AXIS_CELLS {
            return Err(grid.mistyped(key, &format!("at most {}", Grid::MAX_AXIS_CELLS)));
        }
    }
    if shape.iter().map(|&cells| cells as u128).product::<u128>() > Grid::MAX_CELLS.into() {
        return Err(grid.refuse("shape", "has more than 2^48 cells; choose a smaller grid"));
    }
    Ok(Some((shape, axes.len())))
}

/// A length for each axis, given as one number or as a list.
pub fn per_axis(grid: &Section<'_>, key: &str, dimensions: usize) -> Result<Option<Vec<f64>>> {
    per_axis_within(grid, key, dimensions, Limit::Positive)
}

/// The same for any number.
pub fn per_axis_within(
    grid: &Section<'_>,
    key: &str,
    dimensions: usize,
    limit: Limit,
) -> Result<Option<Vec<f64>>> {
    let items = grid.one_or_more(key);
    let items = match items.len() {
        length if length == dimensions => items,
        _ if items == [key] || !grid.has(key) => vec![key.into(); dimensions],
        _ => return Err(grid.mistyped(key, &format!("one number, or a list of {dimensions} like the shape"))),
    };
    items.iter().map(|item| grid.number(item, limit)).collect()
}

/// A point in a run; as a target, whichever of the two comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moment {
    /// Steps done.
    pub step: u64,
    pub time: f64,
}

impl Moment {
    pub const NEVER: Self = Self { step: u64::MAX, time: f64::INFINITY };

    pub fn reaches(self, target: Self) -> bool {
        self.step >= target.step || self.time >= target.time
    }

    pub fn passes(self, target: Self) -> bool {
        self.step > target.step || self.time > target.time
    }

    pub fn earlier(self, other: Self) -> Self {
        Self { step: self.step.min(other.step), time: self.time.min(other.time) }
    }
}

impl std::fmt::Display for Moment {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.step == u64::MAX {
            write!(formatter, "time {}", self.time)
        } else {
            write!(formatter, "step {}", self.step)
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Length {
    /// A step or a time.
    pub end: Moment,
    /// Both, as far as they can be foreseen.
    pub steps: Option<u64>,
    pub time: Option<f64>,
    /// Whether a resumed run may end elsewhere.
    pub may_change: bool,
    /// Whether steps are not in time, as a solver's iterations. Unless their number is foreseen, `end` only limits them.
    pub is_steady: bool,
}

impl Length {
    /// A fixed number of steps that are not in time.
    pub fn of_steps(steps: u64) -> Self {
        let end = Moment { step: steps, ..Moment::NEVER };
        Self { end, steps: Some(steps), time: None, may_change: false, is_steady: true }
    }

    /// Whether a solver may end the run before `end`.
    pub fn is_limit(&self) -> bool {
        self.is_steady && self.steps.is_none()
    }
}

/// A run of equal time steps.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub steps: u64,
    pub dt: f64,
}

impl Clock {
    pub fn read(run: &mut Section<'_>, default_dt: f64) -> Result<Self> {
        run.refuse_both("steps", "end_time")?;
        let dt = run.number_or("dt", Limit::Positive, default_dt)?;
        let (key, steps) = match (run.count("steps", 0)?, run.number("end_time", Limit::NotNegative)?) {
            (Some(steps), _) => ("steps", steps),
            (None, Some(end_time)) => ("end_time", (end_time / dt).round() as u64),
            (None, None) => return Err(run.refuse("steps", "is missing; give `steps` or `end_time`")),
        };
        if steps > MAX_STEPS {
            return Err(run.refuse(key, "makes more than 2^53 steps; shorten the run"));
        }
        Ok(Self { steps, dt })
    }

    /// Computed from the step and never summed, so it does not drift.
    pub fn moment(&self, step: u64) -> Moment {
        Moment { step, time: step as f64 * self.dt }
    }

    pub fn length(&self) -> Length {
        let end = Moment { step: self.steps, ..Moment::NEVER };
        Length {
            end,
            steps: Some(self.steps),
            time: Some(self.moment(self.steps).time),
            may_change: true,
            is_steady: false,
        }
    }
}

/// When something is written, besides at the first and the last step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cadence {
    Never,
    Steps(u64),
    /// At the first step at or past each multiple of this model time.
    Interval(f64),
}

#[derive(Clone, Debug)]
pub struct OutputKeys {
    pub frames: Cadence,
    pub series: Cadence,
    /// The datasets and series to write.
    pub fields: Vec<&'static str>,
    /// Of stored frames.
    pub precision: Precision,
    /// The deflate level of frames.
    pub compression: u8,
}

pub const OUTPUT_KEYS: [&str; 6] =
    ["every", "interval", "series_every", "fields", "precision", "compression"];

impl OutputKeys {
    /// Refuses to be asked for any of `names`, which the model has only with what is `needed`.
    pub fn refuse_fields(root: &mut Section<'_>, names: &[&str], needed: &str) -> Result<()> {
        let table = root.table("output", &OUTPUT_KEYS)?;
        for item in table.items("fields", "a list of names, in brackets", ..)?.unwrap_or_default() {
            if let Some(name) =
                table.text(&item)?.map(|name| plain_word(&name)).filter(|name| names.contains(&&**name))
            {
                return Err(table.refuse(
                    &item,
                    format_args!("there is no {name} without {needed}; give that, or remove this"),
                ));
            }
        }
        Ok(())
    }

    /// For a model whose results are arrays, and not frames. It takes `every` if it `has_cadence`.
    pub fn read_for_arrays(
        root: &mut Section<'_>,
        available: &[&'static str],
        precision: Precision,
        has_cadence: bool,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let table = root.table("output", &OUTPUT_KEYS)?;
        let unused = ["interval", "series_every", "every"];
        if let Some(key) = unused[..3 - usize::from(has_cadence)].iter().find(|key| table.has(key)) {
            let remedy = if has_cadence { "use output.every" } else { "remove it" };
            return Err(table.refuse(
                key,
                format_args!("has no effect in this model, which does not step through time; {remedy}"),
            ));
        }
        let keys = Self::read(root, available, precision)?;
        if keys.compression > 0 {
            warnings.push("output.compression applies to frames, and this model has none; compress the finished file with h5repack".into());
        }
        Ok(Self { frames: Cadence::Never, series: Cadence::Never, compression: 0, ..keys })
    }

    pub fn read(
        root: &mut Section<'_>,
        available: &[&'static str],
        run_precision: Precision,
    ) -> Result<Self> {
        let mut table = root.table("output", &OUTPUT_KEYS)?;
        table.refuse_both("every", "interval")?;
        let frames = match (table.count("every", 1)?, table.number("interval", Limit::Positive)?) {
            (Some(steps), _) => Cadence::Steps(steps),
            (None, Some(time)) => Cadence::Interval(time),
            (None, None) => Cadence::Never,
        };
        let series = table.count("series_every", 1)?.map_or(frames, Cadence::Steps);
        let mut fields = available.to_vec();
        if let Some(items) = table.items("fields", "a list of names, in brackets", ..)? {
            let chosen: Vec<_> =
                items.iter().map(|item| table.word(item, available)).collect::<Result<_>>()?;
            fields =
                (0..available.len()).filter(|&n| chosen.contains(&Some(n))).map(|n| available[n]).collect();
        }
        table.record("fields", fields.clone());
        let mut precisions = [Precision::F32, Precision::F64];
        precisions.sort_by_key(|&precision| precision != run_precision);
        let precision =
            table.choice("precision", &precisions.map(|precision| (precision.name(), precision)))?;
        let compression = match table.integer("compression")?.unwrap_or(0) {
            level @ 0..=9 => level as u8,
            _ => return Err(table.mistyped("compression", "a deflate level from 0 to 9")),
        };
        table.record("compression", compression);
        Ok(Self { frames, series, fields, precision, compression })
    }
}
