//! The CF conventions, which give meaning to the variables of NetCDF and HDF5 files.

use std::ops::Range;

use ndarray::ArrayD;

use super::cells::number;
use super::packing::{Packing, as_stored_in_f32};
use super::placement::{Height, MapAxis, Placement, rotated};
use super::{Attribute, Dimension, Variable};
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
pub trait Stored: Sized {
    fn name(&self) -> String;
    fn shape(&self) -> Vec<usize>;
    /// None unless it holds real numbers.
    fn element(&self) -> Option<Element>;
    fn attribute_names(&self) -> Vec<String>;
    fn attribute(&self, name: &str) -> Option<Attribute>;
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

    fn text(&self, attribute: &str) -> String {
        match self.attribute(attribute) {
            Some(Attribute::Text(text)) => text.trim().into(),
            _ => String::new(),
        }
    }

    fn numbers(&self, attribute: &str) -> Vec<f64> {
        match self.attribute(attribute) {
            Some(Attribute::Numbers(numbers)) => numbers,
            Some(Attribute::Text(text)) => {
                // CDL marks the type of a number with a last letter, which some writers leave in.
                let marked = |word: &str| {
                    number(word).or_else(|| number(word.strip_suffix(['f', 'F', 'd', 'D', 's', 'S'])?))
                };
                text.split_whitespace().filter_map(marked).collect()
            }
            None => Vec::new(),
        }
    }
}

/// A stored variable, read by the conventions.
pub struct Cf<S>(pub S);

impl<S: Stored> Cf<S> {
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
        Packing { missing, wrap, scale: first("scale_factor"), offset: first("add_offset") }
    }

    /// The first values of a coordinate variable.
    fn leading(&self, count: usize) -> Result<Vec<f64>> {
        Ok(self.read(std::slice::from_ref(&(0..count)))?.into_iter().collect())
    }

    fn descends(&self) -> bool {
        self.0.shape()[0] > 1 && self.leading(2).is_ok_and(|first| first[0] > first[1])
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

    fn grid_mapping(&self) -> Result<Vec<(String, Attribute)>> {
        let name = self.0.text("grid_mapping");
        let name = name.split([':', ' ']).next().filter(|name| !name.is_empty());
        let Some(mapping) = name.and_then(|name| self.0.sibling(name)) else { return Ok(Vec::new()) };
        if let [_, _, x_shear, _, y_shear, _] = mapping.numbers("GeoTransform")[..]
            && (x_shear != 0.0 || y_shear != 0.0)
        {
            return Err(rotated());
        }
        let mut names = mapping.attribute_names();
        names.retain(|name| !name.starts_with('_') && !NOT_OF_A_MAPPING.contains(&&**name));
        Ok(names.into_iter().filter_map(|name| mapping.attribute(&name).map(|value| (name, value))).collect())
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
        let map_axes = self.map_axis(x)?.zip(self.map_axis(y)?).map(<[MapAxis; 2]>::from);
        let source = |name: &str, index: usize| {
            let length = self.0.shape()[index];
            let list = Self(self.0.sibling(name).filter(|list| list.shape() == [length])?);
            MapAxis::listed(name, list.leading(length).ok()?, list.0.text("units")).ok()
        };
        let source_axes = source("source_x", x).zip(source("source_y", y)).map(<[MapAxis; 2]>::from);
        Ok(Placement { map_axes, source_axes, grid_mapping: self.grid_mapping()? })
    }

    fn check_axis(&self, index: usize) -> Result<()> {
        self.map_axis(index).map(drop)
    }

    fn height(&self) -> Height {
        Height { units: self.0.text("units"), is_depth: self.0.text("positive").eq_ignore_ascii_case("down") }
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
