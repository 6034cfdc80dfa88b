//! The path integral ∫(m − m_b) dz along a ray. The twin of `kernels/xray/path.cuh`.

use std::array::from_fn;

use num_complex::Complex64;

use super::physics::{Body, INSET, NUDGE, midpoint};
use super::scene::Scene;
use halite_case::Point;
use halite_grid::{X, Y, Z};

/// A formula is tried in at least this many parts of a chord.
const CHORD_PARTS: f64 = 256.0;
const MOST_HALVINGS: u32 = 20;
/// A part is halved while its middle differs from the mean of its ends by this share of the largest contrast.
const BEND: f64 = 1e-4;

/// A piece of a ray, in a body's own coordinates. Places on it are lengths from its start.
struct Piece<'a> {
    scene: &'a Scene,
    body: &'a Body,
    start: Point,
}

impl Scene {
    /// Over a span of z, as the mean over a sample's rays.
    #[inline(always)]
    pub fn path(&self, nearby: &[u32], sample: [usize; 2], span: [f64; 2]) -> Complex64 {
        let mut sum = Complex64::ZERO;
        for ray in (0..self.rays[Y]).flat_map(|b| (0..self.rays[X]).map(move |a| [a, b])) {
            let at = self.ray(sample, ray);
            self.each_piece(nearby, at, span, |number, [low, high]| {
                let body = &self.bodies[number];
                sum += match body.varies {
                    0 => (high - low) * body.uniform_contrast(self.background),
                    _ => self.varying_path(body, at, [low, high]),
                };
            });
        }
        if self.rays == [1, 1] { sum } else { sum / (self.rays[X] * self.rays[Y]) as f64 }
    }

    #[inline(always)]
    pub fn ray(&self, sample: [usize; 2], ray: [usize; 2]) -> [f64; 2] {
        from_fn(|axis| self.window.ray(axis, sample[axis], ray[axis], self.rays[axis]))
    }

    /// Cuts a ray's stretch of z wherever it enters or leaves one of the `nearby` bodies, and visits each piece
    /// that any covers, with the last that does.
    #[inline(always)]
    pub fn each_piece(
        &self,
        nearby: &[u32],
        at: [f64; 2],
        [mut z, last]: [f64; 2],
        mut visit: impl FnMut(usize, [f64; 2]),
    ) {
        while z < last {
            let (mut owner, mut end) = (None, last);
            for &number in nearby {
                let body = &self.bodies[number as usize];
                let crossing = match body.is_traced {
                    0 => body.chords.crossing(at[X], at[Y]),
                    _ => self.intervals.next(&body.patches, at, z),
                };
                match crossing {
                    Some([enter, _]) if enter > z => end = end.min(enter),
                    Some([_, leave]) if leave > z => (owner, end) = (owner.max(Some(number)), end.min(leave)),
                    _ => {}
                }
            }
            if let Some(number) = owner {
                visit(number as usize, [z, end]);
            }
            z = end;
        }
    }

    fn varying_path(&self, body: &Body, [x, y]: [f64; 2], [low, high]: [f64; 2]) -> Complex64 {
        let (piece, length) = (Piece { scene: self, body, start: body.own_point([x, y, low]) }, high - low);
        if let Some(samples) = self.samples {
            let contrasts = (0..samples).map(|n| piece.contrast(midpoint(n, samples) * length));
            return contrasts.sum::<Complex64>() * (length / samples as f64);
        }
        let longest_part = (body.adapts > 0).then(|| {
            let [enter, leave] = body.chords.crossing(x, y).unwrap_or([low, high]);
            let [entry, exit] = self.window.span(0..self.window.slices);
            (leave.min(exit) - enter.max(entry)) / CHORD_PARTS
        });
        let (mut sum, mut from) = (Complex64::ZERO, 0.0);
        while from < length {
            let to = piece.next_face(from).min(length);
            sum += match longest_part {
                None => (to - from) * piece.contrast(from.midpoint(to)),
                Some(longest) => {
                    let parts = ((to - from) / longest - NUDGE).ceil().clamp(1.0, CHORD_PARTS);
                    let width = (to - from) / parts;
                    (0..parts as u32).map(|part| piece.simpson(from + f64::from(part) * width, width)).sum()
                }
            };
            from = to;
        }
        sum
    }
}

impl Piece<'_> {
    #[inline]
    fn point(&self, at: f64) -> Point {
        from_fn(|own| self.start[own] + at * self.body.axes[own][Z])
    }

    #[inline]
    fn contrast(&self, at: f64) -> Complex64 {
        self.body.contrast(&self.scene.fields, self.scene.background, self.point(at))
    }

    /// Where it next passes from one voxel into another.
    #[inline]
    fn next_face(&self, from: f64) -> f64 {
        let (own, mut nearest) = (self.point(from), f64::INFINITY);
        for property in self.body.properties.iter().filter(|property| property.width > 0) {
            for (axis, stride) in property.strides.into_iter().enumerate().filter(|it| it.1 != 0.0) {
                let place = property.place(axis, own) * stride.signum();
                nearest = nearest.min(((place + NUDGE).floor() + 1.0 - place) * stride.abs());
            }
        }
        // The bound keeps the walk going where rounding would swallow a short stride.
        (from + nearest).max(from * (1.0 + 1e-15))
    }

    /// Adaptive Simpson's rule. It walks the tree of halves from left to right, and so needs no stack.
    fn simpson(&self, from: f64, mut width: f64) -> Complex64 {
        let (mut sum, mut halvings, mut index) = (Complex64::ZERO, 0, 0u32);
        loop {
            let at = |share: f64| self.contrast(from + (f64::from(index) + share) * width);
            let (middle, ends) = (at(0.5), (at(INSET) + at(1.0 - INSET)) * 0.5);
            let allowed = BEND * BEND * self.body.largest_square.max(middle.norm_sqr()).max(ends.norm_sqr());
            if halvings < MOST_HALVINGS && (middle - ends).norm_sqr() > allowed {
                (halvings, index, width) = (halvings + 1, 2 * index, width / 2.0);
                continue;
            }
            sum += (2.0 * middle + ends) * (width / 3.0);
            index += 1;
            while halvings > 0 && index % 2 == 0 {
                (halvings, index, width) = (halvings - 1, index / 2, width * 2.0);
            }
            if halvings == 0 {
                return sum;
            }
        }
    }
}
