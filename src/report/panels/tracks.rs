//! The last stretch of some tracks.

use std::array::from_fn;
use std::collections::BTreeMap;

use crate::axis::Axis;
use crate::chart::{Chart, Curve, Stroke};
use crate::store::{Indices, Store, Variable};
use halite_base::Result;
use halite_base::text::{counted, rounded};
use halite_grid::{AXIS_NAMES, X, Y, Z};
use halite_output::figure::Name;

const ENTRIES: usize = 6;
/// Those nearest the low corner, which the other panels show too.
const TRACKS: usize = 200;
/// Of each entry. Labels rise with z and y, so the corner's come first.
const MOST_ROWS: usize = 100_000;
/// The corner is this many times wider than it is deep.
const FLATNESS: f64 = 4.0;

/// A track, and where it was.
type Detection = (usize, [f64; 3]);

/// The first row that is not before `time`, by bisection.
fn first_row(times: &Variable<'_>, axis: &str, rows: usize, time: f64) -> Result<usize> {
    let (mut low, mut high) = (0, rows);
    while low < high {
        let middle = low.midpoint(high);
        if times.list(axis, Indices::range(middle, 1))?[0] < time { low = middle + 1 } else { high = middle }
    }
    Ok(low)
}

pub fn chart(store: Store<'_>, names: [Name; 3]) -> Option<Result<Chart>> {
    let [times, tracks, centers] =
        [store.variable(names[0])?, store.variable(names[1])?, store.variable(names[2])?];
    let (axis, entries) = ("detection", store.variable("series_time")?);
    let rows = [&times, &tracks, &centers].map(|column| column.length(axis)).into_iter().min()??;
    let (dimensions, count) = (centers.length("axis")?, entries.length("series_time")?);
    let sides = AXIS_NAMES.map(|name| store.variable(name));
    let draw = || {
        let shown =
            entries.list("series_time", Indices::range(count.saturating_sub(ENTRIES), count.min(ENTRIES)))?;
        // From the last entry back.
        let (mut found, mut end) = (Vec::<Vec<Detection>>::new(), rows);
        for &time in shown.iter().rev() {
            let start = first_row(&times, axis, end, time)?;
            let places = Indices::range(start, (std::mem::replace(&mut end, start) - start).min(MOST_ROWS));
            if places.count > 0 {
                let centers = centers.read(&[(axis, places), ("axis", Indices::range(0, dimensions))])?;
                let tracked = tracks
                    .list(axis, places)?
                    .into_iter()
                    .zip(centers.rows())
                    .filter(|(track, _)| *track > 0.0);
                found.push(
                    tracked
                        .map(|(track, center)| {
                            (track as usize, from_fn(|axis| center.get(axis).copied().unwrap_or(0.0)))
                        })
                        .collect(),
                );
            }
        }
        let Some((last, earlier)) = found.split_first_mut().filter(|(last, _)| !last.is_empty()) else {
            return Ok(None);
        };
        // The particles of a slice share one coordinate.
        let flat = [Z, Y, X].into_iter().find(|&axis| last.iter().all(|(_, at)| at[axis] == last[0].1[axis]));
        let depth = flat.unwrap_or(Z);
        let plane = [if depth == X { Y } else { X }, if depth == Z { Y } else { Z }];
        let remoteness = |(_, at): &Detection| {
            at[plane[0]].max(at[plane[1]]).max(if flat.is_some() { 0.0 } else { FLATNESS * at[Z] })
        };
        last.sort_by(|a, b| remoteness(a).total_cmp(&remoteness(b)));

        let mut trails: BTreeMap<_, _> =
            last.iter().take(TRACKS).map(|&(track, at)| (track, vec![plane.map(|axis| at[axis])])).collect();
        let lengths = plane.map(|axis| {
            sides[axis].as_ref().and_then(|side| side.length(AXIS_NAMES[axis])).unwrap_or(0) as f64
        });
        for (age, entry) in earlier.iter().enumerate() {
            for (track, at) in entry {
                // A trail ends where it came in across a periodic side.
                if let Some(trail) = trails.get_mut(track)
                    && trail.len() == age + 1
                    && (0..2).all(|n| 2.0 * (at[plane[n]] - trail[0][n]).abs() < lengths[n])
                {
                    trail.insert(0, plane.map(|axis| at[axis]));
                }
            }
        }
        let extent = |n: usize| {
            let label = sides[plane[n]].as_ref().map_or(AXIS_NAMES[plane[n]].into(), Variable::label);
            Axis::new(label, false).covering(trails.values().flatten().map(|at| at[n]).chain([0.0]))
        };
        let view = match flat {
            _ if dimensions == 2 => String::new(),
            Some(axis) => format!(" at {} = {}", AXIS_NAMES[axis], rounded(last[0].1[axis], 6)),
            None => " seen along z".into(),
        };
        let title = format!(
            "{}{view}, time {} to {}",
            counted(trails.len(), "track"),
            rounded(shown[0], 6),
            rounded(shown[shown.len() - 1], 6)
        );
        let curve = |(&color, points): (&usize, &Vec<_>)| Curve {
            label: String::new(),
            points: points.clone(),
            stroke: Stroke::Trail,
            color,
        };
        Ok(Some(Chart {
            is_true_to_shape: true,
            ..Chart::of_curves(title, [0, 1].map(extent), trails.iter().map(curve).collect())
        }))
    };
    draw().transpose()
}
