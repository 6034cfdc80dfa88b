//! The CF conventions, which give meaning to the variables of NetCDF and HDF5 files.

use std::ops::{Range, RangeInclusive};

use ndarray::ArrayD;

use super::attribute::Attributes;
use super::crs::{self, system::Crs};
use super::packing::{Packing, as_stored_in_f32};
use super::placement::{MapAxis, Placement, cross_date_line, rotated};
use super::units::Unit;
use super::variable::{Dimension, Variable};
use halite_base::{Error, Result};
use halite_grid::{AXIS_NAMES, X, Y};

/// What NetCDF gives for a float that was never written.
const UNWRITTEN_FLOAT: f64 = 9.969_209_968_386_869e36;
/// Attributes that are a file's bookkeeping, or tell of its own order of rows.
const NOT_OF_A_MAPPING: [&str; 5] = ["CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST", "GeoTransform"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Element {
    Signed { bits: i32 },
    Unsigned { bits: i32 },
    Single,
    OtherReal,
}

/// A variable as its file holds it.
pub trait Stored: Attributes + Sized {
    fn name(&self) -> String;
    fn shape(&self) -> Vec<usize>;
    /// None unless it holds real numbers.
    fn element(&self) -> Option<Element>;
    /// The name of an axis, if it has one, and the variable with its coordinates, if there is one.
    fn axis(&self, index: usize) -> Option<(String, Option<Self>)>;
    fn is_coordinate(&self) -> bool;
    /// Another variable of the same group.
    fn sibling(&self, name: &str) -> Option<Self>;
    fn read(&self, ranges: &[Range<usize>]) -> Result<ArrayD<f64>>;

    /// Then `read` gives the real parts.
    fn is_complex(&self) -> bool {
        false
    }

    fn read_imaginary(&self, _ranges: &[Range<usize>]) -> Option<Result<ArrayD<f64>>> {
        None
    }

    /// What plain HDF5 calls an axis.
    fn label(&self, _index: usize) -> Option<String> {
        None
    }
}

/// A stored variable, read by the conventions.
pub struct Cf<S>(pub S);

impl<S: Stored> Cf<S> {
    /// The first values of a coordinate variable.
    fn leading(&self, count: usize) -> Result<Vec<f64>> {
        Ok(self.read(std::slice::from_ref(&(0..count)))?.into_iter().collect())
    }

    fn descends(&self) -> bool {
        let mut first = self.leading(self.0.shape()[0].min(3)).unwrap_or_default();
        cross_date_line(&mut first, &self.0.text("units"));
        first.len() > 1 && first[0] > first[1]
    }

    /// The name of an axis and its coordinates.
    fn axis(&self, index: usize) -> Option<(String, Option<Self>)> {
        let (name, coordinates) = self.0.axis(index)?;
        let fits = |list: &S| list.element().is_some() && list.shape() == [self.0.shape()[index]];
        Some((name, coordinates.filter(fits).map(Self)))
    }

    fn dimension(&self, index: usize) -> Option<Dimension> {
        let (name, coordinates) = self.axis(index).unwrap_or_default();
        let marks = ["axis", "standard_name", "units"].into_iter();
        let marks = marks.filter_map(|mark| Some(coordinates.as_ref()?.0.text(mark)));
        // A vertical axis is known by its name alone: a depth may grow either way.
        let is_z = |mark: &String| mark.eq_ignore_ascii_case("z");
        let mut words = self.0.label(index).into_iter().chain([name]).chain(marks.filter(|mark| !is_z(mark)));
        let role = words.find_map(|word| role(&word))?;
        Some(match role {
            Dimension::Space { axis, .. } => {
                Dimension::Space { axis, descending: coordinates.is_some_and(|list| list.descends()) }
            }
            other => other,
        })
    }

    fn map_axis(&self, index: usize) -> Result<Option<MapAxis>> {
        let Some((name, Some(list))) = self.axis(index) else { return Ok(None) };
        if list.descends() && self.dimension(index).is_none() {
            return Err(Error::refused(format!(
                "the coordinates `{name}` descend, but are not marked as x or y, or named z; rename them, or \
                 give them an `axis` attribute"
            )));
        }
        MapAxis::listed(&name, list.leading(list.0.shape()[0])?, list.0.text("units")).map(Some)
    }

    /// xarray often drops the attribute that names rioxarray's grid mapping.
    fn grid_mapping(&self) -> Result<Option<S>> {
        let name = self.0.text("grid_mapping");
        let name = name.split([':', ' ']).next().filter(|name| !name.is_empty()).unwrap_or("spatial_ref");
        let mapping = self.0.sibling(name);
        match mapping.as_ref().map(|mapping| mapping.numbers("GeoTransform")).as_deref() {
            Some(&[_, _, x_shear, _, y_shear, _]) if x_shear != 0.0 || y_shear != 0.0 => Err(rotated()),
            _ => Ok(mapping),
        }
    }

    /// For stored numbers, and for values. CF wants the first, but floats beside packed integers mean the second.
    fn valid_ranges(&self, wrap: Option<f64>, is_packed: bool) -> [Option<RangeInclusive<f64>>; 2] {
        let (stored, element) = (&self.0, self.0.element());
        let bound = |name: &str| stored.numbers(name).first().copied();
        let [low, high] = match stored.numbers("valid_range")[..] {
            [low, high] => [Some(low), Some(high)],
            _ => [bound("valid_min"), bound("valid_max")],
        };
        let is_of_values = is_packed
            && matches!(element, Some(Element::Signed { .. } | Element::Unsigned { .. }))
            && ["valid_range", "valid_min", "valid_max"].iter().any(|name| stored.is_float_attribute(name));
        let as_stored = |bound: f64| match wrap {
            Some(wrap) if bound < 0.0 && !is_of_values => bound + wrap,
            _ if element == Some(Element::Single) => f64::from(bound as f32),
            _ => bound,
        };
        // Longitudes often overstep the range that they state.
        let range = low
            .or(high)
            .filter(|_| !stored.is_coordinate())
            .map(|_| low.map_or(f64::NEG_INFINITY, as_stored)..=high.map_or(f64::INFINITY, as_stored));
        if is_of_values { [None, range] } else { [range, None] }
    }
}

impl<S: Stored> Variable for Cf<S> {
    fn shape(&self) -> Vec<usize> {
        self.0.shape()
    }

    fn dimensions(&self) -> Vec<Dimension> {
        (0..self.0.shape().len()).map(|index| self.dimension(index).unwrap_or(Dimension::Unknown)).collect()
    }

    fn read(&self, ranges: &[Range<usize>]) -> Result<ArrayD<f64>> {
        let mut values = self.0.read(ranges)?;
        self.packing().unpack(&mut values);
        Ok(values)
    }

    fn read_imaginary(&self, ranges: &[Range<usize>]) -> Option<Result<ArrayD<f64>>> {
        self.0.read_imaginary(ranges)
    }

    fn companion(&self, name: &str, frame: usize) -> Option<f64> {
        let own_name = self.0.name();
        let list = self.0.sibling(&format!("{}_{name}", own_name.rsplit('/').next()?))?;
        let shape = list.shape();
        let ranges: Vec<_> = shape.iter().map(|_| frame..frame + 1).collect();
        let holds_frame =
            if let [frames] = shape[..] { frame < frames } else { shape.is_empty() && frame == 0 };
        holds_frame.then(|| list.read(&ranges).ok()?.first().copied())?
    }

    fn coordinates(&self, index: usize) -> Option<Vec<f64>> {
        self.axis(index)?.1?.leading(self.0.shape()[index]).ok()
    }

    fn placement(&self, [x, y]: [usize; 2]) -> Result<Placement> {
        let listed = self.map_axis(x)?.zip(self.map_axis(y)?).map(<[MapAxis; 2]>::from);
        let beside = |prefix: &str| {
            let along = |axis: usize, index: usize| {
                let (name, length) = (format!("{prefix}_{}", AXIS_NAMES[axis]), self.0.shape()[index]);
                let list = Self(self.0.sibling(&name).filter(|list| list.shape() == [length])?);
                MapAxis::listed(&name, list.leading(length).ok()?, list.0.text("units")).ok()
            };
            along(X, x).zip(along(Y, y)).map(<[MapAxis; 2]>::from)
        };
        let is_marked =
            self.0.axis(x).and_then(|axis| axis.1).is_some_and(|list| !list.text("axis").is_empty());
        // halite's output lists meters from the corner beside the map's axes. Release 0.1 had them the other way round.
        let (map_axes, source_axes) = match (beside("local"), beside("source")) {
            (Some(local), Some(_)) => (Some(local), listed),
            (None, source) if !is_marked => (listed, source),
            _ => (listed, None),
        };
        let mapping = self.grid_mapping()?;
        let meters = match source_axes.as_ref().or(map_axes.as_ref()).map(|[x, _]| Unit::named(&x.units)) {
            Some(Ok(Some(Unit::Length { meters }))) => meters,
            _ => 1.0,
        };
        let mut crs = mapping.as_ref().map_or_else(Crs::default, |mapping| crs::cf::read(mapping, meters));
        // In halite's own output the system is that of the source's axes, and all else is in meters.
        let source = source_axes.map(|axes| (axes, std::mem::take(&mut crs)));
        let height = crs.height.clone().overridden_by(|name| self.0.text(name));
        let mut names = mapping.as_ref().map(S::attribute_names).unwrap_or_default();
        names.retain(|name| !name.starts_with('_') && !NOT_OF_A_MAPPING.contains(&&**name));
        let with_value = |name: String| mapping.as_ref()?.attribute(&name).map(|value| (name, value));
        let grid_mapping = names.into_iter().filter_map(with_value).collect();
        Ok(Placement { source, grid_mapping, ..Placement::new(map_axes, crs, height) })
    }

    fn check_axis(&self, index: usize) -> Result<()> {
        self.map_axis(index).map(drop)
    }

    fn packing(&self) -> Packing {
        let (stored, element) = (&self.0, self.0.element());
        let wrap = match element {
            Some(Element::Signed { bits }) if stored.text("_Unsigned").eq_ignore_ascii_case("true") => {
                Some(libm::ldexp(1.0, bits))
            }
            _ => None,
        };
        let mut missing = stored.numbers("_FillValue");
        // Plain HDF5, which names no axes, has no default fills.
        if missing.is_empty() && wrap.is_none() && stored.axis(0).is_some() {
            missing.extend(element.and_then(unwritten_integer));
        }
        missing.extend(stored.numbers("missing_value"));
        if element == Some(Element::Single) {
            missing = missing.into_iter().flat_map(as_stored_in_f32).collect();
        }
        missing.push(UNWRITTEN_FLOAT);
        let first = |name| stored.numbers(name).first().copied();
        let (scale, offset) = (first("scale_factor"), first("add_offset"));
        Packing { missing, wrap, valid: self.valid_ranges(wrap, scale.or(offset).is_some()), scale, offset }
    }
}

/// What a dimension's name, or an attribute of its coordinates, says that it runs along.
fn role(word: &str) -> Option<Dimension> {
    let word = word.to_lowercase();
    let compass = word.strip_prefix("degrees").or(word.strip_prefix("degree"));
    let axis = match (&*word, compass.map(|rest| rest.trim_start_matches(['_', ' ']))) {
        ("time" | "t", _) => return Some(Dimension::Time),
        _ if word.contains(" since ") => return Some(Dimension::Time),
        ("lon" | "long" | "longitude" | "easting" | "grid_longitude" | "projection_x_coordinate", _) => X,
        ("lat" | "latitude" | "northing" | "grid_latitude" | "projection_y_coordinate", _) => Y,
        (_, Some("east" | "e")) => X,
        (_, Some("north" | "n")) => Y,
        _ => AXIS_NAMES.iter().position(|&name| name == word)?,
    };
    Some(Dimension::Space { axis, descending: false })
}

/// NetCDF's default fill. Bytes have none: every value is needed.
fn unwritten_integer(element: Element) -> Option<f64> {
    match element {
        Element::Signed { bits: bits @ 16.. } => Some(1.0 - libm::ldexp(1.0, bits - 1)),
        Element::Unsigned { bits: bits @ 16.. } => Some(libm::ldexp(1.0, bits) - 1.0),
        _ => None,
    }
}
