//! Boxes, spheres, ellipsoids, cylinders and meshes, as every model's case gives them.

pub mod mesh;
pub mod ray;

use std::array::from_fn;

use super::{Limit, Section};
use halite_base::{Error, Result};
use halite_grid::{X, Y, Z};

pub type Point = [f64; 3];

/// In its own coordinates, scaled by its half-sizes, a shape is the unit one of its form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Box,
    Ball,
    /// Along its own z.
    Cylinder,
}

impl Form {
    /// It is the intersection of the unit balls in each of these groups of its axes: slabs, a tube or an ellipsoid.
    pub fn walls(self) -> &'static [&'static [usize]] {
        match self {
            Self::Box => &[&[X], &[Y], &[Z]],
            Self::Ball => &[&[X, Y, Z]],
            Self::Cylinder => &[&[X, Y], &[Z]],
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub form: Form,
    pub center: Point,
    pub half_sizes: Point,
    /// Its own x, y and z, as unit vectors.
    pub axes: [Point; 3],
}

impl Shape {
    pub const KEYS: [&str; 4] = ["box", "sphere", "ellipsoid", "cylinder"];

    /// The shapes that a table has. With two `dimensions` they lie in the plane z = 0.
    pub fn read_all(table: &mut Section<'_>, dimensions: usize) -> Result<Vec<Self>> {
        let present: Vec<_> = Self::KEYS.into_iter().filter(|key| table.has(key)).collect();
        present.into_iter().map(|key| Self::read(table, key, dimensions)).collect()
    }

    /// The shape under one of `KEYS`, or a cylinder with zones under `zone_plate`.
    pub fn read(table: &mut Section<'_>, key: &str, dimensions: usize) -> Result<Self> {
        let (form, keys): (_, &[_]) = match key {
            "box" => (Form::Box, &["lower", "upper", "center", "size", "rotation"]),
            "sphere" => (Form::Ball, &["center", "radius", "rotation"]),
            "ellipsoid" => (Form::Ball, &["center", "radii", "rotation"]),
            "zone_plate" => (Form::Cylinder, &["center", "radius", "length", "zones", "rotation"]),
            _ if dimensions == 2 => (Form::Cylinder, &["start", "end", "radius"]),
            _ => (Form::Cylinder, &["start", "end", "radius", "center", "length", "rotation"]),
        };
        let keys = Keys { table: table.table(key, keys)?, valid: keys, dimensions };
        let mut pose = keys.pose()?;
        let mut half_sizes = match key {
            "box" => keys.box_sizes(&mut pose)?.map(|size| size / 2.0),
            "sphere" => [keys.length("radius")?; 3],
            "ellipsoid" => keys.vector("radii", Limit::Positive)?,
            _ => [keys.length("radius")?, keys.length("radius")?, keys.cylinder_length(&mut pose)? / 2.0],
        };
        if dimensions == 2 && form != Form::Cylinder {
            half_sizes[Z] = half_sizes[X].max(half_sizes[Y]);
        }
        Ok(Self { form, center: pose.center, half_sizes, axes: pose.axes() })
    }

    /// Turned about an axis of the lattice, by an angle in radians, and then shifted.
    pub fn moved(self, about: usize, angle: f64, shift: Point) -> Self {
        let center = turned(self.center, about, angle);
        let axes = self.axes.map(|unit| turned(unit, about, angle));
        Self { center: from_fn(|axis| center[axis] + shift[axis]), axes, ..self }
    }

    /// With each half-size and radius larger by `slack`.
    pub fn grown(self, slack: f64) -> Self {
        Self { half_sizes: self.half_sizes.map(|half| half + slack), ..self }
    }

    #[inline]
    pub fn contains(&self, point: Point) -> bool {
        let own = self.own_coordinates(point);
        let (is_within, square) = (
            |axis: usize| own[axis].abs() <= self.half_sizes[axis],
            |axis: usize| (own[axis] / self.half_sizes[axis]).powi(2),
        );
        match self.form {
            Form::Box => (0..3).all(is_within),
            Form::Ball => square(X) + square(Y) + square(Z) <= 1.0,
            Form::Cylinder => is_within(Z) && square(X) + square(Y) <= 1.0,
        }
    }

    #[inline]
    fn own_coordinates(&self, point: Point) -> Point {
        let offset: Point = from_fn(|axis| point[axis] - self.center[axis]);
        self.axes.map(|unit| unit[X] * offset[X] + unit[Y] * offset[Y] + unit[Z] * offset[Z])
    }

    /// The lowest and the highest corner of a box around it.
    pub fn bounds(&self) -> [Point; 2] {
        let reach = |axis: usize| {
            let [x, y, z] = from_fn(|own| (self.axes[own][axis] * self.half_sizes[own]).abs());
            match self.form {
                Form::Box => x + y + z,
                Form::Ball => libm::hypot(libm::hypot(x, y), z),
                Form::Cylinder => libm::hypot(x, y) + z,
            }
        };
        [-1.0, 1.0].map(|sign| from_fn(|axis| self.center[axis] + sign * reach(axis)))
    }
}

struct Pose {
    center: Point,
    /// In radians, about x, then y, then z.
    angles: [f64; 3],
}

impl Pose {
    fn axes(&self) -> [Point; 3] {
        let turn = |point, about: usize| turned(point, about, self.angles[about]);
        from_fn(|own| (0..3).fold(from_fn(|axis| f64::from(axis == own)), turn))
    }
}

/// The table of one shape.
struct Keys<'a> {
    table: Section<'a>,
    valid: &'a [&'a str],
    dimensions: usize,
}

impl Keys<'_> {
    fn missing(&self, key: &str) -> Error {
        self.table.refuse(key, format_args!("is missing; this shape takes {}", self.valid.join(", ")))
    }

    fn vector(&self, key: &str, limit: Limit) -> Result<Point> {
        self.table.vector(key, self.dimensions, limit)?.ok_or_else(|| self.missing(key))
    }

    fn length(&self, key: &str) -> Result<f64> {
        self.table.number(key, Limit::Positive)?.ok_or_else(|| self.missing(key))
    }

    fn pose(&self) -> Result<Pose> {
        let degrees = match self.dimensions {
            2 => [0.0, 0.0, self.table.number("rotation", Limit::Any)?.unwrap_or(0.0)],
            _ => self.table.vector("rotation", 3, Limit::Any)?.unwrap_or_default(),
        };
        let center = self.table.vector("center", self.dimensions, Limit::Any)?.unwrap_or_default();
        Ok(Pose { center, angles: degrees.map(f64::to_radians) })
    }

    /// From one end to the other, if the shape is given so and not by `others`. Puts its center midway.
    fn span(&self, ends: [&str; 2], others: &[&str], pose: &mut Pose) -> Result<Option<Point>> {
        let Some(given) = ends.into_iter().find(|end| self.table.has(end)) else { return Ok(None) };
        others.iter().try_for_each(|other| self.table.refuse_both(given, other))?;
        let (first, last) = (self.vector(ends[0], Limit::Any)?, self.vector(ends[1], Limit::Any)?);
        pose.center = from_fn(|axis| first[axis].midpoint(last[axis]));
        Ok(Some(from_fn(|axis| last[axis] - first[axis])))
    }

    fn box_sizes(&self, pose: &mut Pose) -> Result<Point> {
        match self.span(["lower", "upper"], &["center", "size"], pose)? {
            Some(sizes) if sizes.iter().any(|&size| size < 0.0) => {
                Err(self.table.refuse("upper", "lies below `lower`; swap them along that axis"))
            }
            Some(sizes) => Ok(sizes),
            None => self.vector("size", Limit::NotNegative),
        }
    }

    fn cylinder_length(&self, pose: &mut Pose) -> Result<f64> {
        match self.span(["start", "end"], &["center", "length", "rotation"], pose)? {
            Some([0.0, 0.0, 0.0]) => Err(self.table.refuse("end", "equals `start`; move one")),
            Some([x, y, z]) => {
                pose.angles = [0.0, libm::atan2(libm::hypot(x, y), z), libm::atan2(y, x)];
                Ok(libm::hypot(libm::hypot(x, y), z))
            }
            None if self.dimensions == 2 => Err(self.missing("start")),
            None => self.length("length"),
        }
    }
}

/// Right-handed, in radians.
#[inline]
fn turned(mut point: Point, about: usize, angle: f64) -> Point {
    let ((sin, cos), first, second) = (libm::sincos(angle), (about + 1) % 3, (about + 2) % 3);
    (point[first], point[second]) =
        (cos * point[first] - sin * point[second], sin * point[first] + cos * point[second]);
    point
}
