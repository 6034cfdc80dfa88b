//! Charts of a table of detections, whose rows run by entry and then by label.

mod defects;
mod histograms;
mod trails;
mod trajectories;

use std::array::from_fn;
use std::ops::Range;

use crate::axis::Axis;
use crate::chart::Chart;
use crate::store::{Indices, Store, Variable};
use halite_base::text::rounded;
use halite_base::{Error, Result};
use halite_grid::{AXIS_NAMES, X, Y, Z};
use halite_output::figure::{Detections, Name, ParticleView};

const ROWS: Name = "detection";
const ENTRIES: Name = "series_time";
/// The most rows that are held at once.
const MOST_ROWS: usize = 1 << 21;
/// So many of the last rows tell whether the particles lie in a slice.
const SAMPLE_ROWS: usize = 4096;

type Point = [f64; 3];

struct Table<'a> {
    store: Store<'a>,
    names: &'a Detections,
    times: Variable<'a>,
    tracks: Variable<'a>,
    rows: usize,
    /// Their times.
    entries: Vec<f64>,
    dimensions: usize,
    /// The axis and the coordinate that all particles share, if they lie in a slice.
    slice: Option<(usize, f64)>,
}

/// None if the run has not stored what they need.
pub fn charts(store: Store<'_>, names: &Detections, view: ParticleView) -> Result<Vec<Chart>> {
    let charts = match Table::open(store, names).transpose()? {
        None => None,
        Some(table) => match view {
            ParticleView::Trails => trails::chart(&table),
            ParticleView::Trajectories => trajectories::charts(&table),
            ParticleView::Histograms => Some(histograms::charts(&table)),
            ParticleView::Defects => defects::chart(&table),
        },
    };
    if charts.is_none() && view == ParticleView::Trajectories && !store.tracks.is_empty() {
        let Detections { time, track, center, unwrapped, .. } = names;
        return Err(Error::refused(format!(
            "--tracks needs a run that has found particles and stored {time}, {track}, {center} and {unwrapped}; leave it out"
        )));
    }
    charts.unwrap_or(Ok(Vec::new()))
}

impl<'a> Table<'a> {
    fn open(store: Store<'a>, names: &'a Detections) -> Option<Result<Self>> {
        let (times, tracks) = (store.variable(names.time)?, store.variable(names.track)?);
        let entries = store.variable(ENTRIES)?;
        let (rows, count) = (times.length(ROWS).min(tracks.length(ROWS))?, entries.length(ENTRIES)?);
        let dimensions = store.variable("axis").and_then(|axis| axis.length("axis")).unwrap_or(0);
        let open = || {
            let entries = entries.list(ENTRIES, Indices::range(0, count))?;
            let mut table = Self { store, names, times, tracks, rows, entries, dimensions, slice: None };
            if let Some(column) = store.variable(names.center).filter(|_| dimensions == 3) {
                let mut centers = table.points(&column, rows.saturating_sub(SAMPLE_ROWS)..rows)?;
                centers.retain(|center| center[X].is_finite());
                let shared = |axis: usize| {
                    let first = centers.first()?[axis];
                    centers.iter().all(|center| center[axis] == first).then_some((axis, first))
                };
                table.slice = shared(Z).or(shared(Y));
            }
            Ok(table)
        };
        Some(open())
    }

    fn values(&self, column: &Variable<'_>, rows: Range<usize>) -> Result<Vec<f64>> {
        if rows.is_empty() {
            Ok(Vec::new())
        } else {
            column.list(ROWS, Indices::range(rows.start, rows.len()))
        }
    }

    fn points(&self, column: &Variable<'_>, rows: Range<usize>) -> Result<Vec<Point>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let part =
            [(ROWS, Indices::range(rows.start, rows.len())), ("axis", Indices::range(0, self.dimensions))];
        let values = column.read(&part)?;
        Ok(values
            .rows()
            .into_iter()
            .map(|row| from_fn(|axis| row.get(axis).copied().unwrap_or(0.0)))
            .collect())
    }

    /// The first row that is not before an entry, by bisection.
    fn first_row(&self, entry: usize) -> Result<usize> {
        let Some(&time) = self.entries.get(entry) else { return Ok(self.rows) };
        let (mut low, mut high) = (0, self.rows);
        while low < high {
            let middle = low.midpoint(high);
            if self.values(&self.times, middle..middle + 1)?[0] < time {
                low = middle + 1
            } else {
                high = middle
            }
        }
        Ok(low)
    }

    /// At most `most` of them. Labels rise with z and y, so those of the low corner come first.
    fn rows_of(&self, entry: usize, most: usize) -> Result<Range<usize>> {
        let first = self.first_row(entry)?;
        Ok(first..self.first_row(entry + 1)?.min(first + most))
    }

    /// The axes across and up in a picture.
    fn plane(&self) -> [usize; 2] {
        [X, if matches!(self.slice, Some((Y, _))) { Z } else { Y }]
    }

    /// For a title.
    fn view(&self) -> String {
        match self.slice {
            Some((axis, at)) => format!(" at {} = {}", AXIS_NAMES[axis], rounded(at, 6)),
            None if self.dimensions == 3 => " seen along z".into(),
            None => String::new(),
        }
    }

    /// The cells along an axis of the box.
    fn length(&self, axis: usize) -> f64 {
        self.store.variable(AXIS_NAMES[axis]).and_then(|side| side.length(AXIS_NAMES[axis])).unwrap_or(0)
            as f64
    }

    fn chart_axes(&self) -> [Axis; 2] {
        self.plane().map(|axis| Axis::new(format!("{} (cells)", AXIS_NAMES[axis]), false))
    }

    /// Axes that span the box.
    fn box_axes(&self) -> [Axis; 2] {
        let (axes, plane) = (self.chart_axes(), self.plane());
        from_fn(|n| axes[n].clone().covering([0.0, self.length(plane[n])]))
    }
}

/// For a title.
fn span(first: f64, last: f64) -> String {
    match first < last {
        true => format!("time {} to {}", rounded(first, 6), rounded(last, 6)),
        false => format!("time = {}", rounded(last, 6)),
    }
}
