//! Constructive solid geometry: shapes and meshes in unions, intersections, differences and repeats.
//!
//! A ray is traced through each part, and the lists of crossings are merged (Roth 1982). Rotations are applied to the
//! parts as they are read, so only a repeat moves a ray.

mod read;
mod shaft;

use std::array::from_fn;
use std::ops::Range;

pub use self::shaft::Shaft;
use super::mesh::Mesh;
use super::quadric::Quadric;
use super::ray::{Hits, Ray, SKEW, cross, difference, dot};
use super::{Point, Shape, hull};

/// A longer union is made of two nested ones, so that a ray passes most of its parts by their bounds.
const FEW_PARTS: usize = 4;

#[derive(Debug)]
pub struct Solid {
    /// How far its surface may lie from where its author meant it: that of its coarsest mesh, or 0.
    pub tolerance: f64,
    bounds: [Point; 2],
    /// How many shapes it has, with all repeats.
    shapes: u64,
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    Shape(Shape),
    Quadric(Quadric),
    Mesh(Mesh),
    Group(Operation, Vec<Solid>),
    Repeat(Repeat, Box<Solid>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operation {
    Union,
    Intersection,
    /// The first part without the others.
    Difference,
}

#[derive(Clone, Copy, Debug)]
struct Repeat {
    count: u64,
    step: Point,
}

impl Repeat {
    const ONCE: Self = Self { count: 1, step: [0.0; 3] };

    fn middle(&self) -> f64 {
        (self.count - 1) as f64 / 2.0
    }

    fn shift(&self, copy: u64) -> Point {
        self.step.map(|step| (copy as f64 - self.middle()) * step)
    }

    /// The copies whose shift along each direction lies within some distance of a place.
    #[inline]
    fn copies_within(&self, limits: impl IntoIterator<Item = (Point, f64, f64)>) -> Range<u64> {
        let (mut first, mut last) = (-self.middle(), self.middle());
        for (direction, place, distance) in limits {
            let step = dot(direction, self.step);
            if step != 0.0 {
                first = first.max(place / step - distance / step.abs());
                last = last.min(place / step + distance / step.abs());
            } else if place.abs() > distance {
                return 0..0;
            }
        }
        (first + self.middle()).ceil() as u64..(last + self.middle() + 1.0).floor() as u64
    }

    /// The copies of a box that a ray passes through. Seen along each axis, it must meet the box's outline.
    #[inline]
    fn copies_pierced(&self, [low, high]: [Point; 2], ray: &Ray) -> Range<u64> {
        let offset = from_fn(|axis| ray.origin[axis] - low[axis].midpoint(high[axis]));
        // A ray along a face must reach the shape, whatever the rounding.
        let halves =
            from_fn(|axis| (high[axis] - low[axis]) / 2.0 + 1e-11 * (low[axis].abs() + high[axis].abs()));
        self.copies_within((0..3).map(|axis| {
            let normal = cross(ray.direction, from_fn(|other| f64::from(other == axis)));
            (normal, dot(normal, offset), dot(normal.map(f64::abs), halves))
        }))
    }
}

impl Solid {
    fn of(kind: Kind) -> Self {
        let (tolerance, shapes, bounds) = match &kind {
            Kind::Shape(shape) => (0.0, 1, shape.bounds()),
            Kind::Quadric(quadric) => (0.0, 1, quadric.bounds()),
            Kind::Mesh(mesh) => (mesh.tolerance, 1, mesh.bounds()),
            Kind::Group(operation, parts) => {
                let join = |all: [Point; 2], part: &Self| match operation {
                    Operation::Union => hull(all, part.bounds),
                    Operation::Intersection => [
                        from_fn(|axis| all[0][axis].max(part.bounds[0][axis])),
                        from_fn(|axis| all[1][axis].min(part.bounds[1][axis])),
                    ],
                    Operation::Difference => all,
                };
                (
                    parts.iter().map(|part| part.tolerance).fold(0.0, f64::max),
                    parts.iter().map(|part| part.shapes).fold(0, u64::saturating_add),
                    parts.iter().fold(parts[0].bounds, join),
                )
            }
            Kind::Repeat(repeat, part) => {
                let copy = |number| part.bounds.map(|corner| difference(corner, repeat.shift(number)));
                (
                    part.tolerance,
                    part.shapes.saturating_mul(repeat.count),
                    hull(copy(0), copy(repeat.count - 1)),
                )
            }
        };
        Self { tolerance, bounds, shapes, kind }
    }

    /// `parts` must not be empty.
    fn group(operation: Operation, mut parts: Vec<Self>) -> Self {
        if parts.len() == 1 {
            return parts.remove(0);
        }
        if operation == Operation::Difference {
            let removed = Self::group(Operation::Union, parts.split_off(1));
            parts.push(removed);
        } else if operation == Operation::Union && parts.len() > FEW_PARTS {
            let center = |part: &Self| -> Point {
                from_fn(|axis| part.bounds[0][axis].midpoint(part.bounds[1][axis]))
            };
            let [low, high] = parts.iter().map(|part| [center(part); 2]).reduce(hull).unwrap_or_default();
            let spread = difference(high, low);
            let widest = (0..3).max_by(|&a, &b| spread[a].total_cmp(&spread[b])).unwrap_or(0);
            parts.sort_by(|a, b| center(a)[widest].total_cmp(&center(b)[widest]));
            let upper = parts.split_off(parts.len() / 2);
            parts = vec![Self::group(operation, parts), Self::group(operation, upper)];
        }
        Self::of(Kind::Group(operation, parts))
    }

    /// The lowest and the highest corner of a box around it.
    pub fn bounds(&self) -> [Point; 2] {
        self.bounds
    }

    pub fn meshes(&self) -> Vec<&Mesh> {
        match &self.kind {
            Kind::Shape(_) | Kind::Quadric(_) => Vec::new(),
            Kind::Mesh(mesh) => vec![mesh],
            Kind::Group(_, parts) => parts.iter().flat_map(Self::meshes).collect(),
            Kind::Repeat(_, part) => part.meshes(),
        }
    }

    /// Whether a point lies inside, or within a few times `slack` of the surface.
    pub fn contains(&self, point: Point, slack: f64) -> bool {
        let ([low, high], reach) = (self.bounds, 8.0 * slack);
        (0..3).all(|axis| (low[axis] - reach..=high[axis] + reach).contains(&point[axis]))
            && (self.trace(&Ray { origin: point, direction: SKEW }).spans())
                .any(|span| span.enter.at <= reach && -reach <= span.leave.at)
    }

    pub fn trace(&self, ray: &Ray) -> Hits {
        let mut hits = Hits::default();
        self.trace_into(ray, &mut hits);
        hits
    }

    /// The same, for a caller that keeps the list's memory from ray to ray.
    pub fn trace_into(&self, ray: &Ray, hits: &mut Hits) {
        hits.0.clear();
        self.add_hits(ray, hits);
    }

    /// Appends the ends of its spans, in order.
    fn add_hits(&self, ray: &Ray, hits: &mut Hits) {
        if Repeat::ONCE.copies_pierced(self.bounds, ray).is_empty() {
            return;
        }
        let first = hits.0.len();
        match &self.kind {
            Kind::Shape(shape) => hits.add(shape.trace(ray)),
            Kind::Quadric(quadric) => hits.add(quadric.trace(ray)),
            Kind::Mesh(mesh) => {
                mesh.add_crossings(ray, hits);
                hits.keep_where(first, |winding| winding != 0);
            }
            Kind::Group(operation, parts) => {
                for (number, part) in parts.iter().enumerate() {
                    let own = hits.0.len();
                    part.add_hits(ray, hits);
                    if *operation == Operation::Difference && number > 0 {
                        hits.0[own..].iter_mut().for_each(|hit| hit.1 = -hit.1);
                    } else if *operation != Operation::Union && hits.0.len() == own {
                        return hits.0.truncate(first);
                    }
                }
                let needed = if *operation == Operation::Intersection { parts.len() as i32 } else { 1 };
                hits.keep_where(first, |winding| winding >= needed);
            }
            Kind::Repeat(repeat, part) => {
                for copy in repeat.copies_pierced(part.bounds, ray) {
                    part.add_hits(&Ray { origin: difference(ray.origin, repeat.shift(copy)), ..*ray }, hits);
                }
                hits.keep_where(first, |winding| winding > 0);
            }
        }
    }
}
