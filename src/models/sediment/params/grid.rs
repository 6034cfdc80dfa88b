//! The keys of `[grid]`, which a terrain file may stand in for, and places on the grid.

use halite_base::Result;
use halite_base::text::rounded;
use halite_case::{Limit, Section, tables};
use halite_grid::{Grid, X, Y};
use halite_readers::{Map, Terrain, Units};

/// Each side has two names.
pub const SIDES: [&str; 8] = ["x_min", "x_max", "y_min", "y_max", "west", "east", "south", "north"];

pub fn read_grid(root: &mut Section<'_>, terrain: Option<&Terrain>) -> Result<Grid> {
    let table = &mut root.table("grid", &["shape", "spacing", "size", "units"])?;
    let from_file = terrain.map(|terrain| [terrain.shape[X], terrain.shape[Y], 1]);
    let shape = tables::shape(table, 1, 2..=2)?.map(|shape| shape.0).or(from_file);
    let shape = shape.ok_or_else(|| tables::missing_shape(table))?;
    table.record("shape", vec![shape[X] as i64, shape[Y] as i64]);
    table.refuse_both("spacing", "size")?;
    if terrain.is_none() {
        table.refuse_unused(&["units"], "a terrain file")?;
    }
    let units =
        table.word("units", &["degrees", "meters"])?.map(|word| [Units::Degrees, Units::Meters][word]);
    let spacing = match (tables::per_axis(table, "spacing", 2)?, tables::per_axis(table, "size", 2)?) {
        // The case that a run stores has both `units` and the spacing that they gave in its release.
        (Some(spacing), _) => [spacing[X], spacing[Y]],
        (None, Some(_)) if units.is_some() => {
            return Err(table.refuse("units", "has no effect beside `size`, which is in meters; remove one"));
        }
        (None, Some(size)) => [X, Y].map(|axis| size[axis] / shape[axis] as f64),
        (None, None) => {
            let spacing = terrain.map(|terrain| terrain.spacing(units)).transpose()?.flatten();
            let spacing = spacing
                .ok_or_else(|| table.refuse("spacing", "is missing; give `spacing` or `size`, in meters"))?;
            table.record("spacing", spacing.to_vec());
            spacing
        }
    };
    Ok(Grid::of_cells(shape, [spacing[X], spacing[Y], 1.0], 2))
}

pub fn terrain_of(terrain: Option<&Terrain>, grid: Grid) -> Option<&Terrain> {
    terrain.filter(|terrain| terrain.shape == grid.shape[..2])
}

/// A coordinate on the map without the noise of its last digits, for a message.
pub fn tidy(coordinate: f64) -> f64 {
    (coordinate * 1e7).round() / 1e7
}

/// The axis across a side, and which end of it: 0 or 1.
pub fn read_side(table: &Section<'_>, key: &str) -> Result<Option<(usize, usize)>> {
    Ok(table.word(key, &SIDES)?.map(|name| (name / 2 % 2, name % 2)))
}

/// The cell that holds a point.
#[derive(Clone)]
pub struct Point {
    pub key: String,
    pub cell: [isize; 3],
}

/// A point is `[x, y]` from the grid's corner, or `{ map = [x, y] }`.
pub fn read_point(table: &mut Section<'_>, key: &str, grid: Grid, map: Option<&Map>) -> Result<Point> {
    let name = table.name(key);
    if let Ok(point) = table.inline_table(key, "a table") {
        return Ok(Point { key: name, cell: read_on_map(&point, map)? });
    }
    let place = table.vector(key, 2, Limit::Any)?;
    let place = place.ok_or_else(|| table.refuse(key, "is missing; give [x, y], in meters"))?;
    let size = [X, Y].map(|axis| grid.shape[axis] as f64 * grid.spacing[axis]);
    if [X, Y].into_iter().any(|axis| !(0.0..=size[axis] * (1.0 + 1e-12)).contains(&place[axis])) {
        let [width, height] = size.map(|length| rounded(length, 12));
        let or_on_map =
            if map.is_some() { ", or { map = [x, y] } in the terrain file's coordinates" } else { "" };
        let wanted =
            format!("a point within [{width}, {height}] m of the grid's south-west corner{or_on_map}");
        return Err(table.mistyped(key, &wanted));
    }
    let index =
        |axis: usize| ((place[axis] / grid.spacing[axis]) as usize).min(grid.shape[axis] - 1) as isize;
    Ok(Point { key: name, cell: [index(X), index(Y), 0] })
}

fn read_on_map(point: &Section<'_>, map: Option<&Map>) -> Result<[isize; 3]> {
    point.allow_only(&["map"])?;
    let [x, y, _] =
        point.vector("map", 2, Limit::Any)?.ok_or_else(|| point.refuse("map", "is missing; give [x, y]"))?;
    let map = map.ok_or_else(|| {
        point.refuse(
            "map",
            "needs a terrain file with coordinates; give the point as [x, y], in meters from the corner",
        )
    })?;
    let [i, j] = map.cell_at([x, y]).ok_or_else(|| {
        let [[west, east], [south, north]] = map.sides().map(|side| side.map(tidy));
        point.mistyped("map", &format!("a point with x from {west} to {east} and y from {south} to {north}"))
    })?;
    Ok([i as isize, j as isize, 0])
}
