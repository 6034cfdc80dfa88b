//! The part of a solid that rays along an axis of the lattice may cross within a rectangle.

use std::array::from_fn;

use super::{Kind, Repeat, Solid};
use crate::shapes::Point;
use crate::shapes::mesh::{self, axes_around};
use crate::shapes::ray::{Hits, Ray};

/// A range for each of the two axes after that of the rays, in cyclic order.
type Rectangle = [[f64; 2]; 2];
/// The axis of the lattice that a face looks along and its place on that, or `None` if it is slanted or curved.
type Plane = Option<(usize, f64)>;

pub struct Shaft<'a>(Within<'a>);

enum Within<'a> {
    /// A lone mesh is traced triangle by triangle, which spares each ray the search.
    Mesh(mesh::Shaft<'a>),
    Solid {
        solid: &'a Solid,
        axis: usize,
        planes: Vec<Plane>,
    },
}

impl Solid {
    /// For many rays along `axis`, on a lattice of some `dimensions`.
    pub fn shaft(&self, axis: usize, rectangle: Rectangle, dimensions: usize) -> Shaft<'_> {
        if let Kind::Mesh(mesh) = &self.kind {
            return Shaft(Within::Mesh(mesh.shaft(axis, rectangle)));
        }
        let mut planes = Vec::new();
        self.find_planes((axis, rectangle, dimensions), [0.0; 3], &mut planes);
        Shaft(Within::Solid { solid: self, axis, planes })
    }

    /// Of its copy that is moved by `shift`.
    fn find_planes(
        &self,
        shaft @ (axis, rectangle, dimensions): (usize, Rectangle, usize),
        shift: Point,
        planes: &mut Vec<Plane>,
    ) {
        let across = axes_around(axis);
        let rectangle = [0, 1].map(|side| rectangle[side].map(|at| at - shift[across[side]]));
        let copies_met = |repeat: &Repeat, [low, high]: [Point; 2]| {
            repeat.copies_within(across.into_iter().zip(rectangle).map(|(axis, [from, to])| {
                let place = from.midpoint(to) - low[axis].midpoint(high[axis]);
                (from_fn(|other| f64::from(other == axis)), place, (to - from + high[axis] - low[axis]) / 2.0)
            }))
        };
        if copies_met(&Repeat::ONCE, self.bounds).is_empty() {
            return;
        }
        let shifted = |(axis, at): (usize, f64)| (axis, at + shift[axis]);
        match &self.kind {
            Kind::Shape(shape) => {
                planes.extend(shape.flat_faces(dimensions).map(shifted).map(Some));
                planes.extend((!shape.is_flat(dimensions)).then_some(None));
            }
            Kind::Quadric(_) => planes.push(None),
            Kind::Mesh(mesh) => {
                planes.extend(mesh.shaft(axis, rectangle).planes().map(|plane| plane.map(shifted)))
            }
            Kind::Group(_, parts) => parts.iter().for_each(|part| part.find_planes(shaft, shift, planes)),
            Kind::Repeat(repeat, part) => {
                for further in copies_met(repeat, part.bounds).map(|copy| repeat.shift(copy)) {
                    part.find_planes(shaft, from_fn(|axis| shift[axis] + further[axis]), planes);
                }
            }
        }
    }
}

impl Shaft<'_> {
    pub fn is_empty(&self) -> bool {
        self.planes().next().is_none()
    }

    /// One for each face that may lie in it.
    pub fn planes(&self) -> impl Iterator<Item = Plane> {
        let (of_mesh, listed) = match &self.0 {
            Within::Mesh(shaft) => (Some(shaft.planes()), &[][..]),
            Within::Solid { planes, .. } => (None, &planes[..]),
        };
        of_mesh.into_iter().flatten().chain(listed.iter().copied())
    }

    /// The hits of the rays through each pair of the ascending `places`, of which the first varies fastest.
    /// A crossing's `at` is its coordinate over `step`.
    pub fn trace(&self, places: [&[f64]; 2], step: f64, hits: &mut [Hits]) {
        let (solid, [u, v, w]) = match &self.0 {
            Within::Mesh(shaft) => return shaft.trace(places, step, hits),
            Within::Solid { solid, axis, .. } => (solid, axes_around(*axis)),
        };
        let mut ray = Ray { origin: [0.0; 3], direction: [0.0; 3] };
        ray.direction[w] = step;
        for (number, hits) in hits.iter_mut().enumerate() {
            ray.origin[u] = places[0][number % places[0].len()];
            ray.origin[v] = places[1][number / places[0].len()];
            solid.trace_into(&ray, hits);
        }
    }
}
