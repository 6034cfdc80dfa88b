//! Rigid motions.

use std::array::from_fn;

use super::Point;
use super::ray::{Ray, difference, dot};

/// Where a body's own coordinates lie in space.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub origin: Point,
    /// Its own x, y and z, as unit vectors.
    pub axes: [Point; 3],
}

impl Frame {
    /// Turned by `angles` in radians about x, then y, then z, and then moved to `origin`.
    pub fn new(origin: Point, angles: [f64; 3]) -> Self {
        let turn = |point, about: usize| turned(point, about, angles[about]);
        Self { origin, axes: from_fn(|own| (0..3).fold(from_fn(|axis| f64::from(axis == own)), turn)) }
    }

    #[inline]
    pub fn vector(&self, own: Point) -> Point {
        from_fn(|axis| dot(own, self.axes.map(|unit| unit[axis])))
    }

    #[inline]
    pub fn point(&self, own: Point) -> Point {
        let offset = self.vector(own);
        from_fn(|axis| self.origin[axis] + offset[axis])
    }

    /// A frame that is given in this one's coordinates.
    pub fn frame(&self, own: &Self) -> Self {
        Self { origin: self.point(own.origin), axes: own.axes.map(|unit| self.vector(unit)) }
    }

    /// A ray in this frame's coordinates. Its places keep their numbers.
    #[inline]
    pub fn own_ray(&self, ray: &Ray) -> Ray {
        let own = |vector| self.axes.map(|unit| dot(unit, vector));
        Ray { origin: own(difference(ray.origin, self.origin)), direction: own(ray.direction) }
    }

    /// The lowest and the highest corner around a box of its own coordinates.
    pub fn bounds(&self, [low, high]: [Point; 2]) -> [Point; 2] {
        let center = self.point(from_fn(|own| low[own].midpoint(high[own])));
        let halves = difference(high, low).map(|size| size / 2.0);
        let reach = |axis: usize| dot(halves, self.axes.map(|unit| unit[axis].abs()));
        [-1.0, 1.0].map(|sign| from_fn(|axis| center[axis] + sign * reach(axis)))
    }
}

/// Right-handed, in radians.
fn turned(mut point: Point, about: usize, angle: f64) -> Point {
    let ((sin, cos), first, second) = (libm::sincos(angle), (about + 1) % 3, (about + 2) % 3);
    (point[first], point[second]) =
        (cos * point[first] - sin * point[second], sin * point[first] + cos * point[second]);
    point
}
