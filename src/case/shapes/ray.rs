//! Where a straight line passes through a shape.

use std::array::from_fn;

use super::{Point, Shape};
use halite_grid::{X, Y, Z};

/// A ray counts as parallel to a wall below this slope.
pub const GRAZING: f64 = 1e-12;

/// A direction that lies in no ordinary surface, with a length near 1.
pub const SKEW: Point = [0.474, 0.838, 0.270];

/// The points `origin + at * direction`, for every `at`, negative ones too.
#[derive(Clone, Copy, Debug)]
pub struct Ray {
    pub origin: Point,
    pub direction: Point,
}

/// Where a ray passes through a surface.
#[derive(Clone, Copy, Debug)]
pub struct Crossing {
    pub at: f64,
    /// The surface's unit normal, on the side that the ray goes to.
    pub normal: Point,
}

/// A part of a ray that lies inside a solid.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub enter: Crossing,
    pub leave: Crossing,
}

/// One ray's crossings of a surface, each with the way in which it crosses: 1 or −1.
#[derive(Clone, Debug, Default)]
pub struct Hits(pub(super) Vec<(Crossing, i32)>);

#[inline]
pub fn cross(a: Point, b: Point) -> Point {
    [a[Y] * b[Z] - a[Z] * b[Y], a[Z] * b[X] - a[X] * b[Z], a[X] * b[Y] - a[Y] * b[X]]
}

#[inline]
pub fn dot(a: Point, b: Point) -> f64 {
    a[X] * b[X] + a[Y] * b[Y] + a[Z] * b[Z]
}

#[inline]
pub fn difference(to: Point, from: Point) -> Point {
    from_fn(|axis| to[axis] - from[axis])
}

/// The vector with a length of 1, unless it has none.
#[inline]
pub fn unit(vector: Point) -> Option<Point> {
    let scale = 1.0 / dot(vector, vector).sqrt();
    scale.is_finite().then(|| vector.map(|part| part * scale))
}

impl Ray {
    #[inline]
    pub fn point(&self, at: f64) -> Point {
        from_fn(|axis| self.origin[axis] + at * self.direction[axis])
    }
}

impl Span {
    #[inline]
    pub fn intersection(self, other: Self) -> Option<Self> {
        let enter = if other.enter.at > self.enter.at { other.enter } else { self.enter };
        let leave = if other.leave.at < self.leave.at { other.leave } else { self.leave };
        (enter.at < leave.at).then_some(Self { enter, leave })
    }
}

impl Hits {
    pub(super) fn add(&mut self, span: Option<Span>) {
        self.0.extend(span.into_iter().flat_map(|span| [(span.enter, 1), (span.leave, -1)]));
    }

    pub(super) fn sort_from(&mut self, first: usize) {
        self.0[first..].sort_by(|a, b| a.0.at.total_cmp(&b.0.at));
    }

    /// Replaces the hits from `first` on by the ends of the spans in which their running sum `is_inside`.
    pub(super) fn keep_where(&mut self, first: usize, is_inside: impl Fn(i32) -> bool) {
        self.sort_from(first);
        let (mut winding, mut was_inside, mut kept) = (0, false, first);
        for number in first..self.0.len() {
            let (crossing, turn) = self.0[number];
            winding += turn;
            // Crossings at one place count together, so flush faces leave neither a gap nor a skin.
            let is_last_here = self.0.get(number + 1).is_none_or(|next| next.0.at > crossing.at);
            if is_last_here && is_inside(winding) != was_inside {
                was_inside = !was_inside;
                self.0[kept] = (crossing, if was_inside { 1 } else { -1 });
                kept += 1;
            }
        }
        self.0.truncate(kept - usize::from(was_inside));
    }

    /// In the order of the ray. Where shells touch, one span may end where the next begins.
    #[inline]
    pub fn spans(&self) -> impl Iterator<Item = Span> {
        let mut hits = self.0.iter();
        std::iter::from_fn(move || {
            let &(enter, mut winding) = hits.next()?;
            let leave = hits.find(|hit| {
                winding += hit.1;
                winding == 0
            })?;
            Some(Span { enter, leave: leave.0 })
        })
    }
}

impl Shape {
    /// A shape is convex, so a ray has at most one span in it.
    pub fn trace(&self, ray: &Ray) -> Option<Span> {
        if self.half_sizes.iter().any(|&half| half <= 0.0) {
            return None;
        }
        let scales = self.half_sizes.map(f64::recip);
        let scaled = |own: Point| -> Point { from_fn(|axis| own[axis] * scales[axis]) };
        let slopes = self.axes.map(|own| dot(own, ray.direction));
        let (origin, direction) = (scaled(self.own_coordinates(ray.origin)), scaled(slopes));
        let (mut enter, mut leave) = ((f64::NEG_INFINITY, &[][..]), (f64::INFINITY, &[][..]));
        for &wall in self.form.walls() {
            let product = |a: Point, b: Point| wall.iter().map(|&own| a[own] * b[own]).sum::<f64>();
            if product(slopes, slopes) < GRAZING * GRAZING * dot(slopes, slopes) {
                if product(origin, origin) > 1.0 + 2.0 * GRAZING {
                    return None;
                }
                continue;
            }
            // Measuring from the nearest approach avoids the cancellation of the usual roots.
            let per_square = product(direction, direction).recip();
            let middle = -product(origin, direction) * per_square;
            let nearest = from_fn(|own| origin[own] + middle * direction[own]);
            let room = 1.0 - product(nearest, nearest);
            if room <= 0.0 {
                return None;
            }
            let half = (room * per_square).sqrt();
            if middle - half > enter.0 {
                enter = (middle - half, wall);
            }
            if middle + half < leave.0 {
                leave = (middle + half, wall);
            }
        }
        let crossing = |(at, wall): (f64, &[usize]), sign: f64| {
            let gradient = wall.iter().fold([0.0; 3], |sum: Point, &own| {
                let slope = sign * (origin[own] + at * direction[own]) * scales[own];
                from_fn(|axis| sum[axis] + slope * self.axes[own][axis])
            });
            Some(Crossing { at, normal: unit(gradient)? })
        };
        if enter.0 >= leave.0 {
            return None;
        }
        Some(Span { enter: crossing(enter, -1.0)?, leave: crossing(leave, 1.0)? })
    }
}
