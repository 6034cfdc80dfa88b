//! The last stretch of the tracks near a corner.

use std::collections::BTreeMap;

use super::{Point, Table, span};
use crate::chart::{Chart, Curve, Stroke};
use halite_base::Result;
use halite_base::text::counted;
use halite_grid::Z;

const ENTRIES: usize = 6;
/// Those nearest the low corner, which the other panels show too.
const TRACKS: usize = 200;
/// Of each entry.
const MOST_ROWS: usize = 100_000;
/// The corner is this many times wider than it is deep.
const FLATNESS: f64 = 4.0;

pub fn chart(table: &Table<'_>) -> Option<Result<Vec<Chart>>> {
    let (centers, plane) = (table.store.variable(table.names.center)?, table.plane());
    let (first, last) = (table.entries.len().saturating_sub(ENTRIES), table.entries.len() - 1);
    let detections_of = |entry: usize| -> Result<Vec<(usize, Point)>> {
        let rows = table.rows_of(entry, MOST_ROWS)?;
        let all = table.values(&table.tracks, rows.clone())?.into_iter().zip(table.points(&centers, rows)?);
        Ok(all.filter(|(track, _)| *track > 0.0).map(|(track, at)| (track as usize, at)).collect())
    };
    let draw = || {
        let depth = if table.slice.is_some() { 0.0 } else { FLATNESS };
        let remoteness = |at: &Point| at[plane[0]].max(at[plane[1]]).max(depth * at[Z]);
        let mut ends = detections_of(last)?;
        ends.sort_by(|a, b| remoteness(&a.1).total_cmp(&remoteness(&b.1)));
        let mut trails: BTreeMap<_, _> =
            ends.iter().take(TRACKS).map(|&(track, at)| (track, vec![plane.map(|axis| at[axis])])).collect();
        if trails.is_empty() {
            return Ok(Vec::new());
        }
        let lengths = plane.map(|axis| table.length(axis));
        for entry in (first..last).rev() {
            for (track, at) in detections_of(entry)? {
                // A trail ends where it came in across a periodic side.
                if let Some(trail) = trails.get_mut(&track)
                    && trail.len() == last - entry
                    && (0..2).all(|n| 2.0 * (at[plane[n]] - trail[0][n]).abs() < lengths[n])
                {
                    trail.insert(0, plane.map(|axis| at[axis]));
                }
            }
        }
        let times = span(table.entries[first], table.entries[last]);
        let title = format!("{}{}, {times}", counted(trails.len(), "track"), table.view());
        let curve = |(color, points)| Curve { label: String::new(), points, stroke: Stroke::Trail, color };
        let axes = table.chart_axes().map(|axis| axis.covering([0.0]));
        Ok(vec![Chart::of_curves(title, axes, trails.into_iter().map(curve).collect()).true_to_shape()])
    };
    Some(draw())
}
