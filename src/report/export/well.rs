//! The strata under one point, as a table that runs down from the surface.

use crate::store::{Indices, Store, Variable};
use halite_base::text::joined;
use halite_base::{Error, Result};
use halite_grid::{X, Y};
use halite_output::Signature;
use halite_readers::Map;

const HEADING: &str =
    "layer,top_depth_m,base_depth_m,thickness_m,top_elevation_m,top_age_yr,base_age_yr,sand_fraction\n";
pub const SIGNATURE: Signature = Signature::starting(HEADING);

/// A finished run's record of layers.
pub struct Strata<'a> {
    pub thickness: Variable<'a>,
    sand_fraction: Option<Variable<'a>>,
    elevation: Option<Variable<'a>>,
    /// At the start, and at the end of each layer.
    ages: Vec<f64>,
}

impl<'a> Strata<'a> {
    pub fn open(store: Store<'a>, case: &str) -> Result<Self> {
        let Some((thickness, times)) = store.variable("layer_thickness").zip(store.variable("layer_time"))
        else {
            return Err(Error::refused(
                "a well needs `layer_thickness`, which a sediment run with `layers` stores when it finishes",
            ));
        };
        let ends = times.list("layer", Indices::range(0, times.length("layer").unwrap_or(0)))?;
        let case: toml::Table = case.parse().unwrap_or_default();
        let stated = case.get("run").and_then(|run| run.get("start_age")?.clone().try_into::<f64>().ok());
        let start_age = stated.or(ends.last().copied()).unwrap_or(0.0);
        Ok(Self {
            thickness,
            sand_fraction: store.variable("layer_sand_fraction"),
            elevation: store.variable("elevation"),
            ages: [0.0].iter().chain(&ends).map(|time| start_age - time).collect(),
        })
    }

    /// The cell that holds a point on the map, or one in meters from the grid's corner.
    pub fn cell_at(&self, map: &Map, point: [f64; 2], is_local: bool) -> Result<[usize; 2]> {
        let mut sides = map.sides();
        for (side, name) in sides.iter_mut().zip(["x", "y"]).filter(|_| is_local) {
            let (centers, cells) = self.thickness.axis(name).expect("the record lies over x and y");
            *side = [0.0, 2.0 * centers.list(name, Indices::range(0, 1))?[0] * cells as f64];
        }
        let cell = if is_local {
            map.cell_from_corner(point, sides.map(|side| side[1]))
        } else {
            map.cell_at(point)
        };
        cell.ok_or_else(|| {
            let ([x, y], [[west, east], [south, north]]) = (point, sides);
            let or_local = if is_local { "" } else { ", or add --local for meters from its corner" };
            Error::refused(format!(
                "the well at {x},{y} is outside the grid; give x from {west} to {east} and y from {south} to {north}{or_local}"
            ))
        })
    }

    /// As CSV, youngest layer first. What the run has not stored is left empty.
    pub fn well(&self, cell: [usize; 2], [x, y]: [f64; 2]) -> Result<String> {
        let layers = self.ages.len() - 1;
        let places = [
            ("layer", Indices::range(0, layers)),
            ("y", Indices::range(cell[Y], 1)),
            ("x", Indices::range(cell[X], 1)),
        ];
        let column = |field: Option<&Variable<'_>>, places| match field {
            Some(field) => field.read(places).map(|values| values.into_iter().collect()),
            None => Ok(vec![f64::NAN; layers]),
        };
        let (thickness, sand) =
            (column(Some(&self.thickness), &places)?, column(self.sand_fraction.as_ref(), &places)?);
        let surface = column(self.elevation.as_ref(), &places[1..])?[0];
        if thickness[0].is_nan() {
            return Err(Error::refused(format!(
                "the well at {x},{y} lies where the terrain has no data; move it"
            )));
        }
        let (mut text, mut top) = (HEADING.to_owned(), 0.0);
        for layer in (0..layers).rev() {
            let base = top + thickness[layer];
            let row = [
                top,
                base,
                thickness[layer],
                surface - top,
                self.ages[layer + 1],
                self.ages[layer],
                sand[layer],
            ];
            let cells = row.map(|value| if value.is_nan() { String::new() } else { format!("{value:?}") });
            text += &format!("{layer},{}\n", joined(cells, ","));
            top = base;
        }
        Ok(text)
    }
}
