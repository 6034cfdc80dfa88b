//! Cones and paraboloids: convex bodies within a surface of second degree, between two planes.

use std::array::from_fn;

use super::ray::{Crossing, GRAZING, Ray, Span, difference, dot, unit};
use super::{Frame, Point};
use halite_grid::{X, Y, Z};

/// In its own frame, inside is where `across[X]` x² + `across[Y]` y² ≤ `along[0]` + `along[1]` z + `along[2]` z².
#[derive(Clone, Copy, Debug)]
pub struct Quadric {
    frame: Frame,
    across: [f64; 2],
    along: [f64; 3],
    /// Its own z at both ends.
    ends: [f64; 2],
    /// No part of it that matters lies further than this from its axis, along its own x and y.
    reach: [f64; 2],
}

impl Quadric {
    /// The radii are those at z = −length/2 and +length/2.
    pub fn cone(frame: Frame, [first, last]: [f64; 2], length: f64) -> Self {
        let (middle, slope) = (first.midpoint(last), (last - first) / length);
        let along = [middle * middle, 2.0 * middle * slope, slope * slope];
        Self {
            frame,
            across: [1.0; 2],
            along,
            ends: [-length / 2.0, length / 2.0],
            reach: [first.max(last); 2],
        }
    }

    /// It opens toward +z from its apex at `ends[0]`, where it has the `curvatures`. One may be 0, which makes a trough.
    pub fn paraboloid(frame: Frame, curvatures: [f64; 2], ends: [f64; 2], reach: [f64; 2]) -> Self {
        Self { frame, across: curvatures.map(|it| it / 2.0), along: [-ends[0], 1.0, 0.0], ends, reach }
    }

    pub fn bounds(&self) -> [Point; 2] {
        let [x, y] = self.reach;
        self.frame.bounds([[-x, -y, self.ends[0]], [x, y, self.ends[1]]])
    }

    pub fn trace(&self, ray: &Ray) -> Option<Span> {
        // Measuring from the nearest approach to its origin keeps the terms small.
        let nearest =
            dot(difference(self.frame.origin, ray.origin), ray.direction) / dot(ray.direction, ray.direction);
        let own = self.frame.own_ray(&Ray { origin: ray.point(nearest), ..*ray });
        let slab = self.between_ends(&own)?;
        let overlap = |[from, to]: [f64; 2]| to.min(slab[1]) - from.max(slab[0]);
        // Beyond its apex a cone's surface goes on as a second one, which lies outside the ends.
        let within = self.within_surface(&own).into_iter().flatten();
        let inside =
            within.filter(|&part| overlap(part) > 0.0).max_by(|&a, &b| overlap(a).total_cmp(&overlap(b)))?;
        let crossing = |at: f64, is_on_end: bool| {
            let [x, y, z] = own.point(at);
            let gradient = [self.across[X] * x, self.across[Y] * y, -self.along[1] / 2.0 - self.along[2] * z];
            let normal = unit(gradient).filter(|_| !is_on_end).unwrap_or([0.0, 0.0, 1.0]);
            let sign = dot(normal, own.direction).signum();
            Crossing { at: nearest + at, normal: self.frame.vector(from_fn(|axis| sign * normal[axis])) }
        };
        let enter = crossing(inside[0].max(slab[0]), slab[0] >= inside[0]);
        let leave = crossing(inside[1].min(slab[1]), slab[1] <= inside[1]);
        Some(Span { enter, leave })
    }

    fn between_ends(&self, &Ray { origin, direction }: &Ray) -> Option<[f64; 2]> {
        if direction[Z].powi(2) < GRAZING * GRAZING * dot(direction, direction) {
            let slack = GRAZING * (self.ends[1] - self.ends[0]) / 2.0;
            return (self.ends[0] - slack..=self.ends[1] + slack).contains(&origin[Z]).then_some(WHOLE_LINE);
        }
        let [first, last] = self.ends.map(|end| (end - origin[Z]) / direction[Z]);
        Some([first.min(last), first.max(last)])
    }

    /// The parts of the ray where a t² + 2 b t + c ≤ 0.
    fn within_surface(&self, &Ray { origin, direction }: &Ray) -> [Option<[f64; 2]>; 2] {
        let form = |u: Point, v: Point| {
            self.across[X] * u[X] * v[X] + self.across[Y] * u[Y] * v[Y] - self.along[2] * u[Z] * v[Z]
        };
        let a = form(direction, direction);
        let b = form(origin, direction) - self.along[1] * direction[Z] / 2.0;
        let c = form(origin, origin) - self.along[1] * origin[Z] - self.along[0];
        let discriminant = b * b - a * c;
        if discriminant <= 0.0 {
            return [(a < 0.0 || a == 0.0 && c <= 0.0).then_some(WHOLE_LINE), None];
        }
        // This form of the roots has no cancellation. If a is 0, the first is infinite.
        let sum = -(b + discriminant.sqrt().copysign(b));
        let (first, second) = (sum / (a + 0.0), c / sum);
        let (low, high) = (first.min(second), first.max(second));
        match a < 0.0 {
            true => [Some([f64::NEG_INFINITY, low]), Some([high, f64::INFINITY])],
            false => [Some([low, high]), None],
        }
    }
}

const WHOLE_LINE: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];
