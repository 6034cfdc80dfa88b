//! The grid that a terrain file implies: its shape, its coordinates and its spacing in meters.

use std::path::PathBuf;

use super::choice::Purpose;
use super::crs::projection::{EARTH_RADIUS, Ellipsoid};
use super::crs::system::Crs;
use super::format::open_variable;
use super::layout::{Layout, shape_text};
use super::placement::{MAX_AXIS_CELLS, MapAxis, Placement};
use super::units::Unit;
use super::variable::{Dimension, Variable};
use super::{Array, ArrayName, Map, Wanted};
use halite_base::text::excerpt;
use halite_base::{Error, Result};
use halite_grid::{Grid, X, Y};

/// How far, in cells, another field's cells may lie from the terrain's.
const MAX_SHIFT: f64 = 0.1;
/// In degrees, for a last center that a rounded cell size puts just beyond a pole or a full turn.
const LIMIT_SLACK: f64 = 1e-3;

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
    /// For halite's own output, that of the terrain that it came from.
    pub map: Option<Map>,
    /// What its values are divided by to give meters upward.
    pub values_per_meter: f64,
    /// Its own coordinates, and those of the terrain that it came from.
    places: Vec<[MapAxis; 2]>,
    crs: Crs,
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
            let placement = variable.placement(axes)?;
            if let Some(name) = &placement.crs.unknown_vertical {
                return Err(Error::refused(format!(
                    "halite does not know its vertical system, `{name}`, which may be in feet or of depths; convert \
                     it to heights in meters, and remove that system, as with `gdal_edit -a_srs`"
                )));
            }
            let values_per_meter = placement.height.values_per_meter()?;
            let (places, map) = (places(&placement), Map::of(&placement));
            let Placement { map_axes: coordinates, crs, .. } = placement;
            let (shape, path) = (axes.map(|axis| file_shape[axis]), name.path.clone());
            Ok(Self { shape, coordinates, map, values_per_meter, places, crs, path })
        };
        open().map_err(|error: Error| error.prefixed(name.path.display()))
    }

    /// The coordinates of its map as its file has them.
    pub fn source_axes(&self) -> Option<&[MapAxis; 2]> {
        self.places.last()
    }

    /// In meters, if the file gives one. `stated` is what the case says of the file's units.
    pub fn spacing(&self, stated: Option<Units>) -> Result<Option<[f64; 2]>> {
        let Some(axes) = self.coordinates.as_ref().filter(|[x, y]| x.step != 0.0 && y.step != 0.0) else {
            return Ok(None);
        };
        let [x, y] =
            meters_per_unit(axes, &self.crs, stated).map_err(|error| error.prefixed(self.path.display()))?;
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

fn places(placement: &Placement) -> Vec<[MapAxis; 2]> {
    placement.map_axes.iter().chain(placement.source.as_ref().map(|source| &source.0)).cloned().collect()
}

fn coincide(own: &MapAxis, other: &MapAxis) -> bool {
    let units = [own, other].map(|axis| Unit::named(&axis.units).ok().flatten());
    let scale = match units {
        [Some(Unit::Length { meters: own }), Some(Unit::Length { meters: other })] => other / own,
        _ => 1.0,
    };
    let is_near = |(end, other_end): (f64, f64)| {
        let shift = end - scale * other_end;
        let turns = if units.contains(&Some(Unit::DEGREE)) { (shift / 360.0).round() } else { 0.0 };
        (shift - 360.0 * turns).abs() <= MAX_SHIFT * own.step + own.rounding + scale * other.rounding
    };
    own.ends().into_iter().zip(other.ends()).all(is_near)
}

/// On the ground, at the center of the map.
fn meters_per_unit([x, y]: &[MapAxis; 2], crs: &Crs, stated: Option<Units>) -> Result<[f64; 2]> {
    if let (Some(name), None) = (&crs.unknown_horizontal, stated) {
        return Err(Error::refused(format!(
            "halite cannot interpret its coordinate system, `{name}`; reproject it, as with gdalwarp to a UTM zone, \
             give `[grid] spacing`, or if its map is true to scale set `[grid] units = \"meters\"`"
        )));
    }
    let center = |axis: &MapAxis| (axis.ends()[0] + axis.ends()[1]) / 2.0;
    match units([x, y], stated)? {
        [Unit::Length { meters: along_x }, Unit::Length { meters: along_y }] => {
            let scales = match crs.projection.as_ref().zip(crs.ellipsoid) {
                Some((projection, ellipsoid)) => {
                    projection.ground_scales(ellipsoid, [along_x * center(x), along_y * center(y)])?
                }
                None => [1.0; 2],
            };
            Ok([along_x * scales[X], along_y * scales[Y]])
        }
        [Unit::Angle { degrees: along_x }, Unit::Angle { degrees: along_y }] => {
            let [south, north] = y.ends().map(|end| along_y * end);
            if south.abs().max(north.abs()) > 90.0 + LIMIT_SLACK {
                return Err(Error::refused(format!(
                    "its latitudes run from {south} to {north} degrees; correct its coordinates or their units"
                )));
            }
            let degree = crs.ellipsoid.map_or(EARTH_RADIUS, Ellipsoid::radius).to_radians();
            Ok([along_x * degree * libm::cos((along_y * center(y)).to_radians()), along_y * degree])
        }
        _ => Err(Error::refused(format!(
            "x is in `{}` but y in `{}`; give both in degrees, or both as lengths",
            excerpt(&x.units),
            excerpt(&y.units)
        ))),
    }
}

/// Of x and y, by the file or else by the case.
fn units([x, y]: [&MapAxis; 2], stated: Option<Units>) -> Result<[Unit; 2]> {
    let within = |axis: &MapAxis, limit: f64| axis.ends().iter().all(|end| end.abs() <= limit + LIMIT_SLACK);
    let fits_globe = within(x, 360.0) && within(y, 90.0);
    let (x_unit, y_unit) = (Unit::named(&x.units)?, Unit::named(&y.units)?);
    let cause = match (x_unit.or(y_unit).zip(y_unit.or(x_unit)), stated) {
        (None, None) if fits_globe => "it states no units, and its coordinates could be degrees or meters; \
                                       set `[grid] units` to \"degrees\" or \"meters\""
            .into(),
        (None, None | Some(Units::Meters)) => return Ok([Unit::METER; 2]),
        (None, Some(Units::Degrees)) if fits_globe => return Ok([Unit::DEGREE; 2]),
        (None, Some(Units::Degrees)) => {
            "its coordinates go beyond ±360 by ±90, so they are not degrees; remove `[grid] units`".into()
        }
        (Some((Unit::Angle { .. }, _)), Some(Units::Meters))
        | (Some((Unit::Length { .. }, _)), Some(Units::Degrees)) => format!(
            "it states its coordinates in `{}`, which `[grid] units` contradicts; remove that key",
            excerpt(if x_unit.is_some() { &x.units } else { &y.units })
        ),
        (Some(both), _) => return Ok(both.into()),
    };
    Err(Error::refused(cause))
}
