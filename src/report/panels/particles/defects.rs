//! The particles of one entry, colored by their number of neighbors.

use std::ops::RangeInclusive;

use super::{MOST_ROWS, Table, span};
use crate::chart::{Chart, Curve, SCENE_SIDE, Stroke};
use crate::palette::{BLACK, GRAY};
use halite_base::Result;

/// Among more particles than this, only the defects are drawn.
const MOST_REGULAR: usize = 20_000;
/// A dot's radius, as a share of the distance between particles, and its bounds in pixels.
const RADIUS: f64 = 0.3;
const RADII: [f64; 2] = [1.0, 7.0];

/// The numbers of neighbors, their label and color, and the size of their dots. The first two are no defects.
const KINDS: [(RangeInclusive<u32>, &str, usize, f64); 6] = [
    (0..=0, "at a wall", GRAY, 0.3),
    (6..=6, "6 neighbors", GRAY, 0.6),
    (5..=5, "5 neighbors", 1, 1.0),
    (7..=7, "7 neighbors", 0, 1.0),
    (1..=4, "fewer", 4, 1.0),
    (8..=u32::MAX, "more", BLACK, 1.0),
];

pub fn chart(table: &Table<'_>) -> Option<Result<Vec<Chart>>> {
    let (store, plane) = (table.store, table.plane());
    let (centers, neighbors) = (store.variable(table.names.center)?, store.variable(table.names.neighbors)?);
    let entry = store.frame.unwrap_or(usize::MAX).min(table.entries.len() - 1);
    let draw = || {
        let rows = table.rows_of(entry, MOST_ROWS)?;
        let mut particles: Vec<_> =
            table.values(&neighbors, rows.clone())?.into_iter().zip(table.points(&centers, rows)?).collect();
        particles.retain(|(_, center)| center[0].is_finite());
        if particles.is_empty() && store.frame.is_none() {
            return Ok(Vec::new());
        }
        let [width, height] = plane.map(|axis| table.length(axis));
        let spacing =
            (width * height / particles.len().max(1) as f64).sqrt() * SCENE_SIDE as f64 / width.max(height);
        let radius = (RADIUS * spacing).clamp(RADII[0], RADII[1]);
        let kinds = KINDS.into_iter().skip(if particles.len() > MOST_REGULAR { 2 } else { 0 });
        let curves = kinds.filter_map(|(counts, label, color, size)| {
            let of_kind = particles.iter().filter(|(count, _)| counts.contains(&(*count as u32)));
            let points: Vec<_> = of_kind.map(|(_, center)| plane.map(|axis| center[axis])).collect();
            // An animation keeps its legend, but a box without walls needs no word of them.
            let is_listed = *counts.end() > 0 || !points.is_empty();
            is_listed.then(|| Curve {
                label: label.into(),
                points,
                stroke: Stroke::Dots((size * radius) as f32),
                color,
            })
        });
        let time = table.entries[entry];
        let title = format!("neighbors{}, {}", table.view(), span(time, time));
        Ok(vec![Chart::of_curves(title, table.box_axes(), curves.collect()).true_to_shape()])
    };
    Some(draw())
}
