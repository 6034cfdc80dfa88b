//! How far particles move between entries, and how large they are.

use std::collections::HashMap;
use std::ops::Range;

use super::{ENTRIES, MOST_ROWS, Point, Table, span};
use crate::axis::Axis;
use crate::chart::{Chart, Curve, Stroke};
use crate::palette::BLACK;
use crate::store::{Indices, Variable};
use halite_base::Result;
use halite_base::text::rounded;
use halite_grid::AXIS_NAMES;

const BINS: f64 = 60.0;
/// This share of the values is left out at each end, where a few strays would squeeze all the rest.
const STRAYS: f64 = 0.005;
/// Displacements that differ by less than this, in cells, are alike.
const NARROWEST_BIN: f64 = 1e-4;

pub fn charts(table: &Table<'_>) -> Result<Vec<Chart>> {
    let rows = table.rows.saturating_sub(MOST_ROWS)..table.rows;
    let tracks = table.values(&table.tracks, rows.clone())?;
    let first_time = table.values(&table.times, rows.start..rows.start + 1)?[0];
    let times = span(first_time, table.entries[table.entries.len() - 1]);
    let mut charts = Vec::new();
    if let Some(column) = table.store.variable(table.names.unwrapped) {
        let steps = displacements(&tracks, table.points(&column, rows.clone())?);
        for axis in (0..table.dimensions).filter(|&axis| table.slice.is_none_or(|slice| slice.0 != axis)) {
            let label = format!("displacement along {} (cells)", AXIS_NAMES[axis]);
            let bars = histogram(steps.iter().map(|step| step[axis]).collect(), false);
            charts.extend(
                bars.map(|bars| {
                    Chart::of_curves(format!("between entries, {times}"), axes(label), vec![bars])
                }),
            );
        }
    }
    if let Some(column) = table.store.variable(table.names.size) {
        charts.extend(sizes(table, &column, &tracks, rows, &times)?);
    }
    Ok(charts)
}

/// A track has a row in each entry from its first to its last.
fn displacements(tracks: &[f64], places: Vec<Point>) -> Vec<Point> {
    let mut latest = HashMap::new();
    let step = |(&track, place): (&f64, Point)| {
        let before = latest.insert(track as u64, place).filter(|_| track > 0.0)?;
        Some([0, 1, 2].map(|axis| place[axis] - before[axis]))
    };
    tracks.iter().zip(places).filter_map(step).collect()
}

fn sizes(
    table: &Table<'_>,
    column: &Variable<'_>,
    tracks: &[f64],
    rows: Range<usize>,
    times: &str,
) -> Result<Option<Chart>> {
    let sizes = table.values(column, rows)?.into_iter().zip(tracks).filter(|&(_, &track)| track > 0.0);
    let Some(bars) = histogram(sizes.map(|(size, _)| size).collect(), true) else { return Ok(None) };
    let height = bars.points.iter().map(|point| point[1]).fold(0.0, f64::max);
    let mut curves = vec![bars];
    if let Some(series) = table.store.variable(table.names.mixed_size) {
        let limit = series.list(ENTRIES, Indices::thinned(series.length(ENTRIES).unwrap_or(1), 1))?[0];
        let (label, points) =
            (format!("mixed above {}", rounded(limit, 6)), vec![[limit, 0.0], [limit, height]]);
        curves.extend(limit.is_finite().then_some(Curve {
            label,
            points,
            stroke: Stroke::Dashed,
            color: BLACK,
        }));
    }
    Ok(Some(Chart::of_curves(format!("sizes, {times}"), axes("size (cells)".into()), curves)))
}

fn axes(label: String) -> [Axis; 2] {
    [Axis::new(label, false), Axis::new("count", false)]
}

/// The outline of the bars. Each bin of whole numbers holds equally many of them.
fn histogram(mut values: Vec<f64>, are_whole: bool) -> Option<Curve> {
    values.retain(|value| value.is_finite());
    let (last, strays) = (values.len().checked_sub(1)?, (STRAYS * values.len() as f64) as usize);
    let [low, high] =
        [strays, last - strays].map(|rank| *values.select_nth_unstable_by(rank, f64::total_cmp).1);
    let (width, margin) = match (high - low) / BINS {
        width if are_whole => (width.ceil().max(1.0), 0.5),
        width => (width.max(NARROWEST_BIN), width.max(NARROWEST_BIN) / 2.0),
    };
    let bin_of = |value: f64| ((value - low + margin) / width) as usize;
    let mut counts = vec![0.0; bin_of(high) + 1];
    for value in values.into_iter().filter(|&value| value >= low - margin) {
        if let Some(count) = counts.get_mut(bin_of(value)) {
            *count += 1.0;
        }
    }
    let edge = |bin: usize| low - margin + width * bin as f64;
    let tops =
        counts.iter().enumerate().flat_map(|(bin, &count)| [[edge(bin), count], [edge(bin + 1), count]]);
    let points = [[edge(0), 0.0]].into_iter().chain(tops).chain([[edge(counts.len()), 0.0]]).collect();
    Some(Curve { label: String::new(), points, stroke: Stroke::Filled, color: 0 })
}
