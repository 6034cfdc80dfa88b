//! Whole tracks, in the box and unwrapped, after Soltani (2016).

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{MOST_ROWS, Table, span};
use crate::chart::{Chart, Curve, Stroke};
use crate::palette::{BLACK, CURVE_COLORS};
use crate::store::{Indices, Variable};
use halite_base::text::counted;
use halite_base::{Error, Result};

const DEFAULT_TRACKS: usize = 5;
/// Of each track.
const MOST_POINTS: usize = 4096;
/// A crossing of a side changes the way from the center to the unwrapped position by far more than this.
const ROUNDING: f64 = 0.01;

#[derive(Clone, Copy)]
struct Stage {
    time: f64,
    center: [f64; 2],
    unwrapped: [f64; 2],
    is_mixed: bool,
}

type Trajectories = BTreeMap<usize, Vec<Stage>>;

pub fn charts(table: &Table<'_>) -> Option<Result<Vec<Chart>>> {
    let [centers, unwrapped] =
        [table.names.center, table.names.unwrapped].map(|name| table.store.variable(name));
    let columns = [centers?, unwrapped?];
    let draw = || {
        let read = |(track, rows): (usize, Vec<usize>)| Ok((track, stages(table, &columns, &rows)?));
        let tracks: Trajectories = chosen_rows(table)?.into_iter().map(read).collect::<Result<_>>()?;
        Ok(if tracks.is_empty() {
            Vec::new()
        } else {
            vec![in_box(table, &tracks), unrolled(table, &tracks)]
        })
    };
    Some(draw())
}

/// Gives each row that has a track, with that track.
fn scan(table: &Table<'_>, mut visit: impl FnMut(usize, usize)) -> Result<()> {
    for first in (0..table.rows).step_by(MOST_ROWS) {
        let tracks = table.values(&table.tracks, first..table.rows.min(first + MOST_ROWS))?;
        (first..)
            .zip(tracks)
            .filter(|&(_, track)| track > 0.0)
            .for_each(|(row, track)| visit(row, track as usize));
    }
    Ok(())
}

/// Those with the most entries; of equals, the first.
fn longest(table: &Table<'_>) -> Result<Vec<usize>> {
    let mut lengths: Vec<u32> = Vec::new();
    scan(table, |_, track| {
        // Tracks count from 1, so only a damaged table has more of them than rows.
        lengths.resize(lengths.len().max(track.min(table.rows) + 1), 0);
        lengths[track.min(table.rows)] += 1;
    })?;
    let mut tracks: Vec<usize> = (0..lengths.len()).filter(|&track| lengths[track] > 0).collect();
    tracks.sort_by_key(|&track| Reverse(lengths[track]));
    Ok(tracks.into_iter().take(DEFAULT_TRACKS).collect())
}

fn chosen_rows(table: &Table<'_>) -> Result<BTreeMap<usize, Vec<usize>>> {
    let tracks = if table.store.tracks.is_empty() { longest(table)? } else { table.store.tracks.to_vec() };
    let mut rows: BTreeMap<usize, Vec<usize>> = tracks.into_iter().map(|track| (track, Vec::new())).collect();
    let mut count = 0;
    scan(table, |row, track| {
        count = count.max(track);
        rows.entry(track).and_modify(|rows| rows.push(row));
    })?;
    match rows.iter().find(|(_, rows)| rows.is_empty()) {
        Some((track, _)) => Err(Error::refused(format!(
            "--tracks: there is no track {track}; the run has {}, counted from 1",
            counted(count, "track")
        ))),
        None => Ok(rows),
    }
}

fn stages(table: &Table<'_>, columns: &[Variable<'_>; 2], rows: &[usize]) -> Result<Vec<Stage>> {
    let rows: Vec<usize> = Indices::thinned(rows.len(), MOST_POINTS).each().map(|n| rows[n]).collect();
    let times = table.times.at_rows(&rows, &[])?;
    let mixed = table.store.variable(table.names.mixed).map(|mixed| mixed.at_rows(&rows, &[])).transpose()?;
    let (centers, unwrapped) =
        (columns[0].at_rows(&rows, &table.plane())?, columns[1].at_rows(&rows, &table.plane())?);
    let stage = |n: usize| Stage {
        time: times[n],
        center: centers.as_chunks().0[n],
        unwrapped: unwrapped.as_chunks().0[n],
        is_mixed: mixed.as_ref().is_some_and(|mixed| mixed[n] == 1.0),
    };
    Ok((0..rows.len()).map(stage).collect())
}

fn title(kind: &str, table: &Table<'_>, tracks: &Trajectories) -> String {
    let times = tracks.values().flatten().map(|stage| stage.time);
    let times = span(times.clone().fold(f64::INFINITY, f64::min), times.fold(f64::NEG_INFINITY, f64::max));
    format!("{kind} tracks{}, {times}", table.view())
}

fn mixed_stages(tracks: &Trajectories, place: fn(&Stage) -> [f64; 2]) -> Option<Curve> {
    let points: Vec<_> = tracks.values().flatten().filter(|stage| stage.is_mixed).map(place).collect();
    (!points.is_empty()).then(|| Curve {
        label: "mixed".into(),
        points,
        stroke: Stroke::Dots(2.5),
        color: BLACK,
    })
}

/// A lap is how many boxes a particle is away from the one that it started in.
fn in_box(table: &Table<'_>, tracks: &Trajectories) -> Chart {
    let lengths = table.plane().map(|axis| table.length(axis));
    let away = |stage: &Stage| [0, 1].map(|n| stage.unwrapped[n] - stage.center[n]);
    let mut laps: BTreeMap<usize, Vec<[f64; 2]>> = BTreeMap::new();
    for stages in tracks.values() {
        for stretch in stages.chunk_by(|a, b| (0..2).all(|n| (away(a)[n] - away(b)[n]).abs() < ROUNDING)) {
            let lap: f64 = (0..2).map(|n| (away(&stretch[0])[n] / lengths[n]).round().abs()).sum();
            // The first point comes twice, so that a stretch of one entry shows, and a gap ends the line.
            let points = stretch[..1].iter().chain(stretch).map(|stage| stage.center).chain([[f64::NAN; 2]]);
            laps.entry(lap as usize).or_default().extend(points);
        }
    }
    let colors = CURVE_COLORS.len() - 1;
    let repeats = laps.keys().any(|&lap| lap >= colors);
    let lines = laps.into_iter().map(|(lap, points)| {
        let label = match (lap < colors, repeats) {
            (true, false) => format!("lap {}", lap + 1),
            (true, true) => format!("lap {}, {}, …", lap + 1, lap + 1 + colors),
            (false, _) => String::new(),
        };
        Curve { label, points, stroke: Stroke::Thin, color: lap % colors }
    });
    let tags = tracks.iter().map(|(track, stages)| Curve {
        label: track.to_string(),
        points: vec![stages[0].center],
        stroke: Stroke::Tag,
        color: BLACK,
    });
    let curves = lines.chain(mixed_stages(tracks, |stage| stage.center)).chain(tags).collect();
    Chart::of_curves(title("wrapped", table, tracks), table.box_axes(), curves).true_to_shape()
}

fn unrolled(table: &Table<'_>, tracks: &Trajectories) -> Chart {
    let lines = tracks.iter().enumerate().map(|(n, (track, stages))| Curve {
        label: format!("track {track}"),
        points: stages.iter().map(|stage| stage.unwrapped).collect(),
        stroke: Stroke::Trail,
        color: n % (CURVE_COLORS.len() - 1),
    });
    let curves = lines.chain(mixed_stages(tracks, |stage| stage.unwrapped)).collect();
    Chart::of_curves(title("unwrapped", table, tracks), table.chart_axes(), curves)
}
