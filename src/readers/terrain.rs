//! The grid that a terrain file implies: its shape, its coordinates and its spacing in meters.

use std::path::PathBuf;

use super::choice::Purpose;
use super::format::open_variable;
use super::layout::{Layout, shape_text};
use super::placement::{Height, MAX_AXIS_CELLS, MapAxis, Placement};
use super::{Array, ArrayName, Attribute, Dimension, Variable, Wanted};
use halite_base::text::excerpt;
use halite_base::{Error, Result};
use halite_grid::{Grid, X, Y};

const EARTH_RADIUS: f64 = 6_371_000.0;
/// How far, in cells, another field's cells may lie from the terrain's.
const MAX_SHIFT: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Units {
    Degrees,
    Meters,
}

#[derive(Clone, Debug)]
pub struct Terrain {
    /// Cells along x and y.
    pub shape: [usize; 2],
    pub coordinates: Option<[MapAxis; 2]>,
    /// The CF attributes of its coordinate system, if it has one.
    pub grid_mapping: Vec<(String, Attribute)>,
    /// What its values are divided by to give meters upward.
    pub values_per_meter: f64,
    /// Its own coordinates, and those of the terrain that it came from.
    places: Vec<[MapAxis; 2]>,
    path: PathBuf,
}

impl Terrain {
    pub fn open(name: &ArrayName) -> Result<Self> {
        let open = || {
            let variable = open_variable(name, Purpose::Terrain)?;
            let file_shape = variable.shape();
            let axes = Layout::of_plane(&*variable)
                .and_then(|layout| layout.x_and_y())
                .filter(|axes| axes.iter().all(|&axis| (1..=MAX_AXIS_CELLS).contains(&file_shape[axis])))
                .ok_or_else(|| Purpose::Terrain.shape_error(&*variable))?;
            check_third_axis(&*variable, axes, name.frame)?;
            let values_per_meter = values_per_meter(&variable.height())?;
            let placement = variable.placement(axes)?;
            let places = places(&placement);
            let Placement { map_axes: coordinates, grid_mapping, .. } = placement;
            let (shape, path) = (axes.map(|axis| file_shape[axis]), name.path.clone());
            Ok(Self { shape, coordinates, grid_mapping, values_per_meter, places, path })
        };
        open().map_err(|error: Error| error.prefixed(name.path.display()))
    }

    /// In meters, if the file gives one. `stated` is what the case says of the file's units.
    pub fn spacing(&self, stated: Option<Units>) -> Result<Option<[f64; 2]>> {
        let Some(axes) = self.coordinates.as_ref().filter(|[x, y]| x.step != 0.0 && y.step != 0.0) else {
            return Ok(None);
        };
        let [x, y] = meters_per_unit(axes, self.system_code(), stated)
            .map_err(|error| error.prefixed(self.path.display()))?;
        Ok(Some([x * axes[X].step, y * axes[Y].step]))
    }

    /// Refuses another field's file if its coordinates are neither the terrain's nor the grid's own,
    /// which start at the corner.
    pub fn check_same_place(&self, name: &ArrayName, grid: Grid) -> Result<()> {
        let array = Array::open(name, Wanted { grid, layer: None })?;
        let Some(axes) = array.layout.x_and_y() else { return Ok(()) };
        let check = || {
            let others = places(&array.variable.placement(axes)?);
            let (Some(own), Some(other)) = (self.places.first(), others.first()) else { return Ok(()) };
            let from_corner = |axis: usize| {
                MapAxis::stated(grid.center(axis, 0), grid.spacing[axis], grid.shape[axis], "m")
            };
            let of_grid = [from_corner(X)?, from_corner(Y)?];
            let is_known = |other: &[MapAxis; 2]| {
                self.places
                    .iter()
                    .chain([&of_grid])
                    .any(|own| coincide(&own[X], &other[X]) && coincide(&own[Y], &other[Y]))
            };
            if others.iter().any(is_known) {
                return Ok(());
            }
            let extent = |[x, y]: &[MapAxis; 2]| format!("x = {:?}, y = {:?}", x.ends(), y.ends());
            Err(Error::refused(format!(
                "its cell centers span {}, but the terrain's span {}; resample it to the terrain's grid, as with \
                 gdalwarp, or save it without coordinates",
                extent(other),
                extent(own)
            )))
        };
        check().map_err(|error: Error| error.prefixed(name.path.display()))
    }

    fn system_code(&self) -> Option<&str> {
        self.grid_mapping.iter().find_map(|(name, value)| match value {
            Attribute::Text(code) if name == "epsg_code" => Some(&**code),
            _ => None,
        })
    }
}

/// An unmarked third axis may as well hold bands or colors as time.
fn check_third_axis(variable: &dyn Variable, axes: [usize; 2], frame: Option<i64>) -> Result<()> {
    let (shape, dimensions) = (variable.shape(), variable.dimensions());
    let Some(third) =
        (0..shape.len()).find(|index| !axes.contains(index) && dimensions[*index] != Dimension::Time)
    else {
        return Ok(());
    };
    let cause = if shape[2] == 1 && third != 2 && dimensions[2] == Dimension::Unknown {
        "whose last axis has one entry; remove that axis, as with numpy.squeeze"
    } else if shape[third] > 1 && frame.is_none() {
        "but no axis is marked as time; save one layer over (y, x), or if the array is a stack of such layers \
         choose one with `frame`"
    } else {
        return Ok(());
    };
    Err(Error::refused(format!("the array has shape {}, {cause}", shape_text(&shape))))
}

fn values_per_meter(Height { units, is_depth }: &Height) -> Result<f64> {
    // A datum may follow, as in "meters above sea level".
    let first_word = units.split([' ', '(', ',']).next().unwrap_or_default();
    let meters = match Unit::named(units).or_else(|_| Unit::named(first_word)) {
        Ok(None) => 1.0,
        Ok(Some(Unit::Length { meters })) => meters,
        _ => {
            return Err(Error::refused(format!(
                "its elevations are in `{}`; convert them to m, km or ft, and state that as their units",
                excerpt(units)
            )));
        }
    };
    Ok(if *is_depth || units.contains("below") { -1.0 } else { 1.0 } / meters)
}

fn places(placement: &Placement) -> Vec<[MapAxis; 2]> {
    placement.map_axes.iter().chain(&placement.source_axes).cloned().collect()
}

fn coincide(own: &MapAxis, other: &MapAxis) -> bool {
    let scale = match (Unit::named(&own.units), Unit::named(&other.units)) {
        (Ok(Some(Unit::Length { meters: own })), Ok(Some(Unit::Length { meters: other }))) => other / own,
        _ => 1.0,
    };
    own.ends()
        .into_iter()
        .zip(other.ends())
        .all(|(end, other)| (end - scale * other).abs() <= MAX_SHIFT * own.step)
}

#[derive(Clone, Copy)]
enum Unit {
    Degree,
    Length { meters: f64 },
}

impl Unit {
    fn named(name: &str) -> Result<Option<Self>> {
        let word = name.to_lowercase().replace([' ', '_', '-', '.'], "").replace("metre", "meter");
        let meters = match &*word {
            "" | "1" | "none" | "unknown" => return Ok(None),
            "deg" | "dege" | "degn" | "decimaldegrees" | "°" | "°e" | "°n" => {
                return Ok(Some(Self::Degree));
            }
            _ if word.starts_with("degree") => return Ok(Some(Self::Degree)),
            "m" | "meter" | "meters" | "masl" => 1.0,
            "km" | "kilometer" | "kilometers" => 1000.0,
            "ft" | "foot" | "feet" | "internationalfoot" | "internationalfeet" => 0.3048,
            "ussurveyfoot" | "ussurveyfeet" | "usft" | "ftus" | "footus" => 1200.0 / 3937.0,
            _ => {
                return Err(Error::refused(format!(
                    "its coordinates are in `{}`; convert them to degrees, m, km or ft",
                    excerpt(name)
                )));
            }
        };
        Ok(Some(Self::Length { meters }))
    }
}

fn meters_per_unit(
    [x, y]: &[MapAxis; 2],
    system_code: Option<&str>,
    stated: Option<Units>,
) -> Result<[f64; 2]> {
    // The slack is for a last center that a rounded cell size puts just beyond the limit.
    let within = |axis: &MapAxis, limit: f64| axis.ends().iter().all(|end| end.abs() <= limit + 1e-3);
    let fits_globe = within(x, 360.0) && within(y, 90.0);
    let [south, north] = y.ends();
    let degree = EARTH_RADIUS.to_radians();
    let degrees = [degree * libm::cos(((south + north) / 2.0).to_radians()), degree];

    let (x_unit, y_unit) = (Unit::named(&x.units)?, Unit::named(&y.units)?);
    let fault = match (x_unit.or(y_unit).zip(y_unit.or(x_unit)), stated) {
        (None, None) if fits_globe => "it states no units, and its coordinates could be degrees or meters; \
                                       set `[grid] units` to \"degrees\" or \"meters\""
            .into(),
        // One projection in six is in feet.
        (None, None) if system_code.is_some() => format!(
            "it names its coordinate system, {}, but not that system's units; if they are meters set \
             `[grid] units = \"meters\"`, else reproject it to meters, as with gdalwarp",
            excerpt(system_code.unwrap_or_default())
        ),
        (None, None | Some(Units::Meters)) => return Ok([1.0; 2]),
        (None, Some(Units::Degrees)) if fits_globe => return Ok(degrees),
        (None, Some(Units::Degrees)) => {
            "its coordinates go beyond ±360 by ±90, so they are not degrees; remove `[grid] units`".into()
        }
        (Some((Unit::Degree, Unit::Degree)), None | Some(Units::Degrees)) if within(y, 90.0) => {
            return Ok(degrees);
        }
        (Some((Unit::Degree, Unit::Degree)), None | Some(Units::Degrees)) => {
            format!(
                "its latitudes run from {south} to {north} degrees; correct its coordinates or their units"
            )
        }
        (Some((Unit::Length { meters: x }, Unit::Length { meters: y })), None | Some(Units::Meters)) => {
            return Ok([x, y]);
        }
        (Some((Unit::Degree, Unit::Degree) | (Unit::Length { .. }, Unit::Length { .. })), _) => format!(
            "it states its coordinates in `{}`, which `[grid] units` contradicts; remove that key",
            excerpt(if x_unit.is_some() { &x.units } else { &y.units })
        ),
        (Some(_), _) => format!(
            "x is in `{}` but y in `{}`; give both in degrees, or both as lengths",
            excerpt(&x.units),
            excerpt(&y.units)
        ),
    };
    Err(Error::refused(fault))
}
