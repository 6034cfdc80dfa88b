//! Tubes and annuli, whose outer diameter is H.

use std::f64::consts::PI;

use super::trial::{DEGREE, layer, legendre};
use super::{Chord, OFFSETS, ON_WALL, Point, Walls, curved_offsets, norm};

const OUTER: f64 = 0.5;

pub struct Round {
    /// The core's radius, or 0.
    inner: f64,
}

impl Round {
    /// `ratio` is the inner radius over the outer.
    pub fn new(ratio: f64) -> Self {
        Self { inner: ratio * OUTER }
    }
}

impl Walls for Round {
    fn area(&self) -> f64 {
        PI * (OUTER * OUTER - self.inner * self.inner)
    }

    fn radius(&self) -> f64 {
        OUTER - self.inner
    }

    fn locate(&self, point: Point) -> Option<Point> {
        let centered = point.map(|part| part - OUTER);
        (self.inner - ON_WALL..=OUTER + ON_WALL).contains(&norm(centered)).then_some(centered)
    }

    /// All directions are alike, so one serves.
    fn chords(&self, _: usize) -> Vec<(Chord, f64)> {
        let to_outer_wall = |offset: f64| (OUTER * OUTER - offset * offset).sqrt();
        let chord =
            |offset: f64, from: f64| Chord::along([0.0, offset], [1.0, 0.0], [from, to_outer_wall(offset)]);
        let whole = |offset: f64| chord(offset, -to_outer_wall(offset));
        let offsets = curved_offsets(OFFSETS);
        if !self.has_core() {
            return offsets.map(|[place, _, weight]| (whole(OUTER * place), weight)).collect();
        }
        // A line that meets the core has two chords. Those that pass it are laid out in ln r.
        let span = libm::log(OUTER / self.inner);
        let meeting_and_passing = |[place, half, weight]: [f64; 3]| {
            let meeting = chord(self.inner * place, self.inner * half);
            let past = self.inner * libm::exp(span * place);
            [(meeting, 2.0 * self.inner * weight), (whole(past), span * past * weight)]
        };
        offsets.flat_map(meeting_and_passing).collect()
    }

    fn mirror(&self, chord: &Chord) -> Chord {
        chord.reversed()
    }

    fn period(&self) -> Option<usize> {
        Some(2)
    }

    fn has_core(&self) -> bool {
        self.inner > 0.0
    }

    fn trial_functions(&self, point: Point, widths: &[f64], values: &mut Vec<f64>) {
        let r = norm(point);
        let layers = |depth: f64| widths.iter().map(move |&width| layer(depth.max(0.0), width));
        if self.has_core() {
            values.extend(legendre(1.0 - 2.0 * libm::log(r / OUTER) / libm::log(self.inner / OUTER)));
            values.extend(layers(OUTER - r).chain(layers(r - self.inner)));
        } else {
            // Functions of r² are smooth on the axis.
            values.extend(&legendre(2.0 * (r / OUTER).powi(2) - 1.0)[..=DEGREE / 2]);
            values.extend(layers(OUTER * OUTER - r * r));
        }
    }
}
