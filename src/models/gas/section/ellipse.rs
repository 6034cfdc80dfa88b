//! The ellipse that fills the grid's box.

use std::f64::consts::{FRAC_PI_2, PI};

use super::trial::{DEGREE, LAYER_DEGREE, Products, layer};
use super::{Chord, Directions, OFFSETS, ON_WALL, Point, Walls, curved_offsets, dot, left_of, norm};
use halite_grid::{X, Y};

/// The midpoint rule on this many gives the perimeter of any ellipse to seven digits.
const PERIMETER_POINTS: usize = 4096;

pub struct Ellipse {
    /// Of the box, along the grid's x.
    width: f64,
    /// The semi-axes, the longer first.
    axes: Point,
    perimeter: f64,
}

impl Ellipse {
    pub fn new(width: f64) -> Self {
        let (axes, step) = ([width.max(1.0) / 2.0, width.min(1.0) / 2.0], PI / PERIMETER_POINTS as f64);
        let arc = |n: usize| {
            let (sin, cos) = libm::sincos((n as f64 + 0.5) * step);
            step * norm([axes[X] * sin, axes[Y] * cos])
        };
        Self { width, axes, perimeter: 2.0 * (0..PERIMETER_POINTS).map(arc).sum::<f64>() }
    }

    /// By the map that takes the ellipse to the unit circle.
    fn shrunk(&self, vector: Point) -> Point {
        [X, Y].map(|axis| vector[axis] / self.axes[axis])
    }

    fn stretched(&self, vector: Point) -> Point {
        [X, Y].map(|axis| vector[axis] * self.axes[axis])
    }
}

impl Walls for Ellipse {
    fn area(&self) -> f64 {
        PI * self.axes[X] * self.axes[Y]
    }

    fn radius(&self) -> f64 {
        2.0 * self.area() / self.perimeter
    }

    fn locate(&self, point: Point) -> Option<Point> {
        let [x, y] = [point[X] - self.width / 2.0, point[Y] - 0.5];
        let turned = if self.width >= 1.0 { [x, y] } else { [y, x] };
        (norm(self.shrunk(turned)) <= 1.0 + ON_WALL).then_some(turned)
    }

    /// By symmetry, a quadrant of directions and the offsets to one side of the center serve.
    fn chords(&self, angles: usize) -> Vec<(Chord, f64)> {
        let directions = Directions { aspect: self.axes[X] / self.axes[Y] };
        let parallel = |(heading, share): (Point, f64)| {
            let across = self.stretched(left_of(heading));
            let (reach, longest_half) = (norm(across), 1.0 / norm(self.shrunk(heading)));
            // The chords' midpoints lie on the line from the center to where the last of them touches the wall.
            let tangent_point = self.stretched(across).map(|part| part / reach);
            curved_offsets(OFFSETS / 2).map(move |[place, half, weight]| {
                let (middle, half) = (tangent_point.map(|part| part * place), half * longest_half);
                (Chord::along(middle, heading, [-half, half]), share * reach * weight)
            })
        };
        directions.between(&[0.0, FRAC_PI_2], angles).into_iter().flat_map(parallel).collect()
    }

    fn mirror(&self, chord: &Chord) -> Chord {
        let start = chord.at(1.0);
        let normal = self.shrunk(self.shrunk(start));
        let heading = chord.mirrored_heading(normal);
        let shrunk = self.shrunk(heading);
        Chord::along(start, heading, [0.0, -2.0 * dot(heading, normal) / dot(shrunk, shrunk)])
    }

    fn trial_functions(&self, point: Point, widths: &[f64], values: &mut Vec<f64>) {
        let [x, y] = self.shrunk(point);
        // Near the wall this is the distance to it, and inside it is smooth.
        let inside = (1.0 - x * x - y * y).max(0.0);
        let depth = inside / (2.0 * norm(self.shrunk([x, (y * y + inside).sqrt()])));
        let products = Products::at([x, y], true);
        products.append(DEGREE, 1.0, values);
        widths.iter().for_each(|&width| products.append(LAYER_DEGREE, layer(depth, width), values));
    }
}
