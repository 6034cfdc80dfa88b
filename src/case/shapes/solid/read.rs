//! The keys of solids.

use std::f64::consts::PI;

use super::{Kind, Operation, Repeat, Solid};
use crate::shapes::mesh::Mesh;
use crate::shapes::quadric::Quadric;
use crate::shapes::{Form, Frame, Keys, Shape, read_angles};
use crate::{Limit, Section};
use halite_base::Result;
use halite_grid::Z;

const MAX_SHAPES: u64 = 1_000_000;
/// The squares of larger lengths, and their products, would overflow.
const MAX_LENGTH: f64 = 1e60;
const GROUPS: [(&str, Operation); 3] = [
    ("union", Operation::Union),
    ("intersection", Operation::Intersection),
    ("difference", Operation::Difference),
];

impl Solid {
    /// The keys that each give a shape or a group.
    pub const KINDS: [&str; 11] = [
        "box",
        "sphere",
        "ellipsoid",
        "cylinder",
        "cone",
        "paraboloid",
        "lens",
        "mesh",
        "union",
        "intersection",
        "difference",
    ];
    /// The keys that then move it, in this order.
    pub const MOVES: [&str; 3] = ["repeat", "rotate", "translate"];

    /// All that a table has, which together mean their intersection: plain shapes, and a solid for the rest.
    /// With two `dimensions` they lie in the plane z = 0.
    pub fn read_all(table: &mut Section<'_>, dimensions: usize) -> Result<(Vec<Shape>, Option<Self>)> {
        let is_moved = Self::MOVES.iter().any(|key| table.has(key));
        let shapes = if is_moved { Vec::new() } else { Shape::read_all(table, dimensions)? };
        let is_left = |key: &&str| table.has(key) && (is_moved || !Shape::KEYS.contains(key));
        let kinds: Vec<_> = Self::KINDS.into_iter().filter(is_left).collect();
        if kinds.is_empty() {
            return table.refuse_unused(&Self::MOVES, "a shape").map(|()| (shapes, None));
        }
        let solid = Self::read(table, &kinds, dimensions, &Frame::new([0.0; 3], [0.0; 3]))?;
        if !solid.bounds.as_flattened().iter().all(|place| place.abs() < MAX_LENGTH) {
            return Err(table.refuse(kinds[0], "is too large to compute with; check its sizes"));
        }
        Ok((shapes, Some(solid)))
    }

    /// Which of `kinds` a table has, if it has exactly one.
    pub fn only_kind<'a>(table: &Section<'_>, kinds: &[&'a str]) -> Result<&'a str> {
        let mut given = kinds.iter().filter(|key| table.has(key));
        match (given.next(), given.next()) {
            (Some(only), None) => Ok(only),
            (Some(first), Some(second)) => {
                let remedy = "list both under union, intersection or difference, or give each its own table";
                Err(table.refuse(second, format_args!("is a second shape beside `{first}`; {remedy}")))
            }
            _ => {
                Err(table.refuse(kinds[0], format_args!("is missing; give one shape: {}", kinds.join(", "))))
            }
        }
    }

    /// The intersection of some `kinds`, with the table's moves. The table's coordinates are those of `outer`.
    fn read(table: &mut Section<'_>, kinds: &[&str], dimensions: usize, outer: &Frame) -> Result<Self> {
        let shift = table.vector("translate", dimensions, Limit::Any)?.unwrap_or_default();
        let frame = outer.frame(&Frame::new(shift, read_angles(table, "rotate", dimensions)?));
        let parts = kinds.iter().map(|kind| Self::read_kind(table, kind, dimensions, &frame));
        let (mut solid, mut last_key) =
            (Self::group(Operation::Intersection, parts.collect::<Result<_>>()?), kinds[0]);
        if table.has("repeat") {
            let keys = Keys::open(table, "repeat", &["count", "step"], dimensions)?;
            let count = keys.table.count("count", 1)?.ok_or_else(|| keys.missing("count"))?;
            let step = frame.vector(keys.vector("step", Limit::Any)?);
            (solid, last_key) = (Self::of(Kind::Repeat(Repeat { count, step }, solid.into())), "repeat");
        }
        if solid.shapes > MAX_SHAPES {
            let cause = format!("makes {} shapes, and a solid may have a million; use fewer", solid.shapes);
            return Err(table.refuse(last_key, cause));
        }
        Ok(solid)
    }

    fn read_kind(table: &mut Section<'_>, kind: &str, dimensions: usize, frame: &Frame) -> Result<Self> {
        if Shape::KEYS.contains(&kind) {
            return Ok(Self::of(Kind::Shape(Shape::read(table, kind, dimensions)?.placed(frame))));
        }
        if let Some((_, operation)) = GROUPS.into_iter().find(|group| group.0 == kind) {
            let items = table.items(kind, "a list of solids that is not empty", 1..)?.unwrap_or_default();
            let parts = items.iter().map(|item| {
                let part = &mut table.inline_table(item, "a table with one shape or group")?;
                part.allow_only(&[&Self::KINDS[..], &Self::MOVES].concat())?;
                let kind = Self::only_kind(part, &Self::KINDS)?;
                Self::read(part, &[kind], dimensions, frame)
            });
            return Ok(Self::group(operation, parts.collect::<Result<_>>()?));
        }
        if dimensions == 2 {
            table.refuse_unused(&[kind], "a grid in 3D")?;
        }
        match kind {
            "cone" => read_cone(table, frame),
            "paraboloid" => read_paraboloid(table, frame),
            "lens" => read_lens(table, frame),
            _ => Ok(Self::of(Kind::Mesh(Mesh::read(table, frame)?))),
        }
    }
}

fn read_cone(table: &mut Section<'_>, outer: &Frame) -> Result<Solid> {
    let keys = Keys::open(table, "cone", &["radii", "length", "center", "rotation"], 3)?;
    let radii = keys.table.vector("radii", 2, Limit::NotNegative)?.ok_or_else(|| keys.missing("radii"))?;
    if radii == [0.0; 3] {
        return Err(keys.table.refuse("radii", "are both 0; give one end a radius"));
    }
    Ok(Solid::of(Kind::Quadric(Quadric::cone(
        keys.frame(outer)?,
        [radii[0], radii[1]],
        keys.length("length")?,
    ))))
}

fn read_paraboloid(table: &mut Section<'_>, outer: &Frame) -> Result<Solid> {
    let keys = Keys::open(table, "paraboloid", &["radius", "length", "center", "rotation"], 3)?;
    let (radius, length) = (keys.length("radius")?, keys.length("length")?);
    let reach = [(2.0 * radius * length).sqrt(); 2];
    Ok(Solid::of(Kind::Quadric(Quadric::paraboloid(
        keys.frame(outer)?,
        [1.0 / radius; 2],
        [0.0, length],
        reach,
    ))))
}

/// A box with a paraboloid taken out of each side.
fn read_lens(table: &mut Section<'_>, outer: &Frame) -> Result<Solid> {
    let mut keys = Keys::open(table, "lens", &["radius", "web", "size", "axes", "center", "rotation"], 3)?;
    let (frame, radius) = (keys.frame(outer)?, keys.length("radius")?);
    let web = keys.table.number("web", Limit::NotNegative)?.ok_or_else(|| keys.missing("web"))?;
    let half_sizes @ [x, y, _] = keys.vector("size", Limit::Positive)?.map(|size| size / 2.0);
    let is_curved = keys.table.choice("axes", &[("xy", [1.0, 1.0]), ("x", [1.0, 0.0]), ("y", [0.0, 1.0])])?;
    let hollow = |angle: f64| {
        let side = frame.frame(&Frame::new([0.0; 3], [angle, 0.0, 0.0]));
        let ends = [web / 2.0, web / 2.0 + 2.0 * half_sizes[Z]];
        Kind::Quadric(Quadric::paraboloid(side, is_curved.map(|it| it / radius), ends, [x, y]))
    };
    let block = Shape { form: Form::Box, center: frame.origin, half_sizes, axes: frame.axes };
    let parts = [Kind::Shape(block), hollow(0.0), hollow(PI)].map(Solid::of);
    Ok(Solid { shapes: 1, ..Solid::group(Operation::Difference, parts.into()) })
}
