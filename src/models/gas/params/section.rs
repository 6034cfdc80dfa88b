//! The keys of a duct's cross-section.

use std::f64::consts::TAU;
use std::sync::Arc;

use super::{extent, height};
use crate::section::{CrossSection, Ellipse, Point, Polygon, Round, signed_area, turns};
use halite_base::Result;
use halite_case::{Limit, Section};
use halite_grid::{Grid, X, Y};

const MAX_VERTICES: usize = 10_000;
const WORDS_FOR_A_TUBE: [&str; 6] = ["tube", "circle", "circular", "round", "pipe", "cylinder"];
/// Sizes that differ by less than this share are equal but for rounding.
const ROUNDING: f64 = 1e-9;
/// The most that a section's box may be longer than it is thick.
const MAX_ASPECT: f64 = 1e6;

pub fn read(table: &mut Section<'_>, grid: &Grid, warnings: &mut Vec<String>) -> Result<CrossSection> {
    if grid.dimensions == 1 {
        let user = "a duct, whose grid has two axes";
        return table
            .refuse_unused(&["angles", "section", "vertices", "radius_ratio"], user)
            .map(|()| CrossSection::Plates);
    }
    if table.text("section")?.is_some_and(|word| WORDS_FOR_A_TUBE.contains(&&*word.to_lowercase())) {
        let remedy = "for a round tube write \"ellipse\", and give grid.size its diameter twice";
        return Err(table.refuse("section", format_args!("unknown value; {remedy}")));
    }
    let name =
        table.choice("section", &["rectangle", "ellipse", "annulus", "polygon"].map(|name| (name, name)))?;
    for (key, owner) in [("vertices", "polygon"), ("radius_ratio", "annulus")] {
        if name != owner {
            table.refuse_unused(&[key], &format!("section = \"{owner}\""))?;
        }
    }
    let width = extent(grid, X) / height(grid);
    let is_square = (width - 1.0).abs() < ROUNDING;
    if width.max(1.0 / width) > MAX_ASPECT {
        let cause = format_args!(
            "is over {MAX_ASPECT:e} times as long as it is thick; check grid.size, or use plates"
        );
        return Err(table.refuse("section", cause));
    }
    Ok(CrossSection::Other(match name {
        "rectangle" => return Ok(CrossSection::Rectangle(Polygon::rectangle(width).into())),
        "ellipse" if is_square => Arc::new(Round::new(0.0)),
        "ellipse" => Arc::new(Ellipse::new(width)),
        "annulus" if is_square => Arc::new(Round::new(read_radius_ratio(table)?)),
        "annulus" => {
            let cause = "\"annulus\" needs a square box; give grid.size the outer diameter twice";
            return Err(table.refuse("section", cause));
        }
        _ => {
            let vertices = read_vertices(table, grid)?;
            // A channel's results are in SI units, and so do not depend on what H is.
            warnings.extend(warning_of_height(&vertices).filter(|_| !table.has("channel")));
            Arc::new(Polygon::new(vertices))
        }
    }))
}

fn read_radius_ratio(table: &Section<'_>) -> Result<f64> {
    let wanted = "the inner radius over the outer, from 0.01 to 0.999";
    match table.number("radius_ratio", Limit::Any)? {
        Some(ratio @ 0.01..=0.999) => Ok(ratio),
        Some(_) => Err(table.mistyped("radius_ratio", wanted)),
        None => Err(table.refuse("radius_ratio", format_args!("is missing; give {wanted}"))),
    }
}

/// In units of H.
fn read_vertices(table: &Section<'_>, grid: &Grid) -> Result<Vec<Point>> {
    let wanted = format!("a list of 3 to {MAX_VERTICES} points [x, y]");
    let items = table
        .items("vertices", &wanted, 3..=MAX_VERTICES)?
        .ok_or_else(|| table.refuse("vertices", format_args!("is missing; give {wanted}")))?;
    let read = |item: &String| {
        let point = table.vector(item, 2, Limit::Any)?.unwrap_or_default();
        match [X, Y]
            .iter()
            .all(|&axis| (-ROUNDING..=1.0 + ROUNDING).contains(&(point[axis] / extent(grid, axis))))
        {
            true => Ok([X, Y].map(|axis| point[axis] / height(grid))),
            false => {
                Err(table.refuse(item, "lies outside the grid, which runs from 0 to grid.size; move it"))
            }
        }
    };
    let mut vertices: Vec<Point> = items.iter().map(read).collect::<Result<_>>()?;
    let coincide = |a: &Point, b: &Point| (a[X] - b[X]).abs().max((a[Y] - b[Y]).abs()) < 1e-3 * ROUNDING;
    vertices.dedup_by(|a, b| coincide(a, b));
    if coincide(&vertices[0], &vertices[vertices.len() - 1]) {
        vertices.pop();
    }
    let refuse = |cause| Err(table.refuse("vertices", cause));
    // Only a convex polygon turns through no more than one circle in all.
    if turns(&vertices).into_iter().map(f64::abs).sum::<f64>() > TAU + 1e-6 {
        return refuse("must make a convex polygon that does not cross itself; list them in order around it");
    }
    let area = signed_area(&vertices).abs();
    let reach = |vertex: &Point| (vertex[X] - vertices[0][X]).powi(2) + (vertex[Y] - vertices[0][Y]).powi(2);
    if area * 4.0 * MAX_ASPECT <= vertices.iter().map(reach).fold(0.0, f64::max) {
        return refuse("enclose no area; give points that are not on one line");
    }
    if area * height(grid).powi(2) < 0.01 * grid.cell_volume() {
        return refuse("enclose under a hundredth of a cell; give grid.size in their units");
    }
    Ok(vertices)
}

fn warning_of_height(vertices: &[Point]) -> Option<String> {
    let heights = || vertices.iter().map(|vertex| vertex[Y]);
    let share = heights().fold(0.0, f64::max) - heights().fold(1.0, f64::min);
    (share < 0.999).then(|| {
        format!("the polygon has {share:.3} of the grid's height, and δ and the flow rate refer to the grid's; to refer them to its own, make it span the grid along y")
    })
}
