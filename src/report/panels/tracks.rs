//! The last stretch of some tracks.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::grid::{AXIS_NAMES, X, Y, Z};
use crate::output::figure::Name;
use crate::report::axis::Axis;
use crate::report::chart::{Chart, Curve, Stroke};
use crate::report::store::{Places, Store, Variable};
use crate::text::{counted, rounded};

const ENTRIES: usize = 6;
/// Those with the lowest labels, which in a 3D box lie in a slab.
const TRACKS: usize = 200;

/// The first row that is not before `time`, by bisection.
fn first_row(times: &Variable<'_>, axis: &str, rows: usize, time: f64) -> Result<usize> {
    let (mut low, mut high) = (0, rows);
    while low < high {
        let middle = low.midpoint(high);
        if times.list(axis, Places::range(middle, 1))?[0] < time { low = middle + 1 } else { high = middle }
    }
    Ok(low)
}

pub fn chart(store: Store<'_>, names: [Name; 3]) -> Option<Result<Chart>> {
    let [times, tracks, centers] =
        [store.variable(names[0])?, store.variable(names[1])?, store.variable(names[2])?];
    let (axis, entries) = ("detection", store.variable("series_time")?);
    let rows = [&times, &tracks, &centers].map(|column| column.length(axis)).into_iter().min()??;
    let (dimensions, count, width) =
        (centers.length("axis")?, entries.length("series_time")?, store.variable("x")?.length("x")?);
    let draw = || {
        let shown =
            entries.list("series_time", Places::range(count.saturating_sub(ENTRIES), count.min(ENTRIES)))?;
        let (mut trails, mut end) = (BTreeMap::<i64, Vec<Vec<f64>>>::new(), rows);
        for &time in shown.iter().rev() {
            let start = first_row(&times, axis, end, time)?;
            let is_last = trails.is_empty();
            // A track's label changes little from one entry to the next.
            let places = Places::range(start, (end - start).min(if is_last { TRACKS } else { 500 * TRACKS }));
            end = start;
            if places.count == 0 {
                continue;
            }
            let centers = centers.read(&[(axis, places), ("axis", Places::range(0, dimensions))])?;
            for (track, center) in
                tracks.list(axis, places)?.into_iter().map(|track| track as i64).zip(centers.rows())
            {
                if track > 0 && (is_last || trails.contains_key(&track)) {
                    trails.entry(track).or_default().insert(0, center.to_vec());
                }
            }
        }
        let extent = |axis: usize| {
            Axis::new(AXIS_NAMES[axis], false)
                .covering(trails.values().flatten().filter_map(|at| at.get(axis).copied()))
        };
        let span = |axis: usize| extent(axis).range[1] - extent(axis).range[0];
        let up = if span(Z) > span(Y) { Z } else { Y };
        let curve = |(&track, trail): (&i64, &Vec<Vec<f64>>)| {
            let jumps = |n: usize| {
                n > 0
                    && [(X, width as f64), (up, span(up).max(8.0))]
                        .iter()
                        .any(|&(axis, side)| 2.0 * (trail[n][axis] - trail[n - 1][axis]).abs() > side)
            };
            let points = (0..trail.len()).flat_map(|n| {
                jumps(n).then_some([f64::NAN; 2]).into_iter().chain([[trail[n][X], trail[n][up]]])
            });
            Curve {
                label: String::new(),
                points: points.collect(),
                stroke: Stroke::Trail,
                color: track as usize,
            }
        };
        let title = format!(
            "{}, from time {} to {}",
            counted(trails.len(), "track"),
            rounded(shown[0], 6),
            rounded(shown[shown.len() - 1], 6)
        );
        let chart = Chart::of_curves(title, [extent(X), extent(up)], trails.iter().map(curve).collect());
        Ok((!trails.is_empty()).then_some(Chart { is_true_to_shape: true, ..chart }))
    };
    draw().transpose()
}
