//! A duct's cross-section, and the exact fraction of each cell that it covers.

use std::f64::consts::TAU;

use halite_base::Result;
use halite_case::{Limit, Section};
use halite_grid::{Grid, X, Y};

/// A smaller fraction is rounding.
const LEAST_FRACTION: f64 = 1e-12;
const MAX_VERTICES: usize = 10_000;

type Vertex = [f64; 2];

#[derive(Clone, Debug, PartialEq)]
pub enum CrossSection {
    Rectangle,
    Ellipse,
    /// Convex, and measured in cells.
    Polygon(Vec<Vertex>),
}

impl CrossSection {
    pub(super) fn read(table: &mut Section<'_>, grid: &Grid) -> Result<Self> {
        let name = table.choice("section", &["rectangle", "ellipse", "polygon"].map(|name| (name, name)))?;
        if name == "polygon" {
            return read_polygon(table, grid).map(Self::Polygon);
        }
        table.refuse_unused(&["vertices"], "section = \"polygon\"")?;
        Ok(if name == "ellipse" { Self::Ellipse } else { Self::Rectangle })
    }

    pub fn is_mirrored(&self) -> bool {
        !matches!(self, Self::Polygon(_))
    }

    /// χ of every cell.
    pub fn fractions(&self, grid: &Grid) -> Vec<f64> {
        let [columns, rows, _] = grid.shape;
        let row = |j: usize| -> Vec<f64> {
            match self {
                Self::Rectangle => vec![1.0; columns],
                Self::Ellipse => (0..columns).map(|i| fraction_of_disc([i, j], [columns, rows])).collect(),
                Self::Polygon(vertices) => {
                    let strip = between(vertices, Y, j);
                    (0..columns).map(|i| area(&between(&strip, X, i))).collect()
                }
            }
        };
        (0..rows)
            .flat_map(row)
            .map(|fraction| if fraction < LEAST_FRACTION { 0.0 } else { fraction.min(1.0) })
            .collect()
    }
}

fn read_polygon(table: &Section<'_>, grid: &Grid) -> Result<Vec<Vertex>> {
    let wanted = format!("a list of 3 to {MAX_VERTICES} points [x, y]");
    let items = table
        .items("vertices", &wanted, 3..=MAX_VERTICES)?
        .ok_or_else(|| table.refuse("vertices", format_args!("is missing; give {wanted}")))?;
    let read = |item: &String| {
        let point = table.vector(item, 2, Limit::Any)?.unwrap_or_default();
        match [X, Y].map(|axis| point[axis] / (grid.spacing[axis] * grid.shape[axis] as f64)) {
            place if place.iter().all(|place| (-1e-9..=1.0 + 1e-9).contains(place)) => {
                Ok([X, Y].map(|axis| place[axis] * grid.shape[axis] as f64))
            }
            _ => Err(table.refuse(item, "lies outside the grid, which runs from 0 to grid.size; move it")),
        }
    };
    let mut vertices: Vec<Vertex> = items.iter().map(read).collect::<Result<_>>()?;
    vertices.dedup();
    if vertices.first() == vertices.last() {
        vertices.pop();
    }
    let sides: Vec<Vertex> = sides(&vertices).map(|(from, to)| [to[X] - from[X], to[Y] - from[Y]]).collect();
    let turns = self::sides(&sides).map(|(a, b)| libm::atan2(cross(a, b), a[X] * b[X] + a[Y] * b[Y]));
    let refuse = |cause| Err(table.refuse("vertices", cause));
    // Only a convex polygon turns through no more than one circle in all.
    if turns.map(f64::abs).sum::<f64>() > TAU + 1e-6 {
        return refuse("must make a convex polygon that does not cross itself; list them in order around it");
    }
    if area(&vertices) < 1e-14 {
        return refuse("enclose no area; give points that are not on one line");
    }
    if area(&vertices) < 0.01 {
        return refuse("enclose under a hundredth of a cell; give grid.size in their units");
    }
    Ok(vertices)
}

fn sides(vertices: &[Vertex]) -> impl Iterator<Item = (&Vertex, &Vertex)> {
    vertices.iter().zip(vertices.iter().cycle().skip(1))
}

fn area(vertices: &[Vertex]) -> f64 {
    let from_first = |vertex: &Vertex| [X, Y].map(|axis| vertex[axis] - vertices[0][axis]);
    sides(vertices).map(|(a, b)| cross(&from_first(a), &from_first(b))).sum::<f64>().abs() / 2.0
}

fn cross(a: &Vertex, b: &Vertex) -> f64 {
    a[X] * b[Y] - a[Y] * b[X]
}

/// The part of a polygon within one row or column of cells (Sutherland and Hodgman 1974).
fn between(vertices: &[Vertex], axis: usize, index: usize) -> Vec<Vertex> {
    let clip = |vertices: &[Vertex], limit: f64, sign: f64| {
        let mut kept = Vec::new();
        for (from, to) in sides(vertices) {
            let [start, end] = [from, to].map(|vertex| sign * (vertex[axis] - limit));
            kept.extend((start >= 0.0).then_some(*from));
            let crossing = || [X, Y].map(|n| from[n] + start / (start - end) * (to[n] - from[n]));
            kept.extend((start * end < 0.0).then(crossing));
        }
        kept
    };
    clip(&clip(vertices, index as f64, 1.0), index as f64 + 1.0, -1.0)
}

/// Of a cell of a grid over the square around the unit disc.
fn fraction_of_disc(cell: [usize; 2], shape: [usize; 2]) -> f64 {
    let [xs, ys] = [X, Y].map(|axis| {
        [0, 2].map(|side| ((2 * cell[axis] + side) as f64 - shape[axis] as f64) / shape[axis] as f64)
    });
    let squared = |distance: fn([f64; 2]) -> f64| distance(xs).powi(2) + distance(ys).powi(2);
    if squared(|[low, high]| high.max(-low)) <= 1.0 {
        return 1.0;
    }
    if squared(|[low, high]| low.max(-high).max(0.0)) >= 1.0 {
        return 0.0;
    }
    // The disc's signed area within the rectangle from its center to a corner.
    let corner = |x: f64, y: f64| {
        let (under_arc, flat) =
            (|x: f64| (x * (1.0 - x * x).sqrt() + libm::asin(x)) / 2.0, x.abs().min((1.0 - y * y).sqrt()));
        x.signum() * y.signum() * (flat * y.abs() + under_arc(x.abs()) - under_arc(flat))
    };
    let area = (corner(xs[1], ys[1]) + corner(xs[0], ys[0])) - (corner(xs[0], ys[1]) + corner(xs[1], ys[0]));
    area * shape[X] as f64 * shape[Y] as f64 / 4.0
}
