//! Boxes, spheres, ellipsoids and cylinders, as every model's case gives them. A [`solid`] may be more than one.

mod frame;
pub mod mesh;
mod quadric;
pub mod ray;
pub mod solid;

use std::array::from_fn;

pub use self::frame::Frame;
use self::ray::GRAZING;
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
        let keys = Keys::open(table, key, keys, dimensions)?;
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
        Ok(Self { form, center: pose.center, half_sizes, axes: pose.frame().axes })
    }

    /// Where it lies if its numbers are given in the coordinates of a frame.
    pub fn placed(self, frame: &Frame) -> Self {
        let Frame { origin, axes } = frame.frame(&Frame { origin: self.center, axes: self.axes });
        Self { center: origin, axes, ..self }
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

    /// The faces that lie along the lattice, each as the axis that it looks along and its place on that.
    pub fn flat_faces(&self, dimensions: usize) -> impl Iterator<Item = (usize, f64)> {
        // In a plane, a cylinder is a rectangle.
        let form = if self.form == Form::Cylinder && dimensions == 2 { Form::Box } else { self.form };
        let slabs = form.walls().iter().filter(|wall| wall.len() == 1).map(|wall| wall[0]);
        slabs.flat_map(move |own| {
            let is_along =
                move |&axis: &usize| (0..3).all(|it| it == axis || self.axes[own][it].abs() <= GRAZING);
            let faces = move |axis: usize| {
                [-1.0, 1.0].map(|sign| (axis, self.center[axis] + sign * self.half_sizes[own]))
            };
            (0..3).filter(is_along).flat_map(faces)
        })
    }

    /// Whether all of its surface lies along the lattice.
    pub fn is_flat(&self, dimensions: usize) -> bool {
        self.flat_faces(dimensions).count() == 6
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
    fn frame(&self) -> Frame {
        Frame::new(self.center, self.angles)
    }
}

/// The table of one shape.
struct Keys<'a> {
    table: Section<'a>,
    valid: &'a [&'a str],
    dimensions: usize,
}

impl<'a> Keys<'a> {
    fn open(parent: &'a mut Section<'_>, key: &str, valid: &'a [&'a str], dimensions: usize) -> Result<Self> {
        Ok(Self { table: parent.table(key, valid)?, valid, dimensions })
    }

    fn missing(&self, key: &str) -> Error {
        self.table.refuse(key, format_args!("is missing; this table takes {}", self.valid.join(", ")))
    }

    fn vector(&self, key: &str, limit: Limit) -> Result<Point> {
        self.table.vector(key, self.dimensions, limit)?.ok_or_else(|| self.missing(key))
    }

    fn length(&self, key: &str) -> Result<f64> {
        self.table.number(key, Limit::Positive)?.ok_or_else(|| self.missing(key))
    }

    fn pose(&self) -> Result<Pose> {
        let center = self.table.vector("center", self.dimensions, Limit::Any)?.unwrap_or_default();
        Ok(Pose { center, angles: read_angles(&self.table, "rotation", self.dimensions)? })
    }

    /// Where `center` and `rotation` put a shape's own coordinates, when they are given in those of `outer`.
    fn frame(&self, outer: &Frame) -> Result<Frame> {
        Ok(outer.frame(&self.pose()?.frame()))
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

/// Radians about x, y and z, from degrees. In a plane the key has one number.
fn read_angles(table: &Section<'_>, key: &str, dimensions: usize) -> Result<[f64; 3]> {
    let degrees = match dimensions {
        2 => [0.0, 0.0, table.number(key, Limit::Any)?.unwrap_or(0.0)],
        _ => table.vector(key, 3, Limit::Any)?.unwrap_or_default(),
    };
    Ok(degrees.map(f64::to_radians))
}

/// The bounds around two others.
#[inline]
fn hull([low, high]: [Point; 2], [other_low, other_high]: [Point; 2]) -> [Point; 2] {
    [
        from_fn(|axis| if other_low[axis] < low[axis] { other_low[axis] } else { low[axis] }),
        from_fn(|axis| if other_high[axis] > high[axis] { other_high[axis] } else { high[axis] }),
    ]
}
