//! A duct's cross-section, with its true walls. Lengths are in units of H.

mod ellipse;
mod polygon;
mod round;
mod trial;

use std::sync::Arc;

pub use self::ellipse::Ellipse;
pub use self::polygon::{Polygon, signed_area, turns};
pub use self::round::Round;
use halite_grid::{X, Y};
use halite_numerics::legendre;

/// The parallel chords of one direction.
const OFFSETS: usize = 32;
/// A point this little beyond a wall lies on it, but for rounding.
const ON_WALL: f64 = 1e-10;

pub type Point = [f64; 2];

#[derive(Clone)]
pub enum CrossSection {
    Plates,
    Rectangle(Arc<Polygon>),
    /// Only chords can solve it.
    Other(Arc<dyn Walls>),
}

impl CrossSection {
    /// Plates have no chords of finite length.
    pub fn walls(&self) -> Option<Arc<dyn Walls>> {
        match self {
            Self::Plates => None,
            Self::Rectangle(walls) => Some(walls.clone()),
            Self::Other(walls) => Some(walls.clone()),
        }
    }

    /// Between plates, of a unit of their width.
    pub fn area(&self) -> f64 {
        self.walls().map_or(1.0, |walls| walls.area())
    }

    /// The hydraulic radius R: twice the area over the perimeter.
    pub fn radius(&self) -> f64 {
        self.walls().map_or(1.0, |walls| walls.radius())
    }
}

/// What the chord solver asks of a section. Each has a frame of its own, in which it is centered and thinnest along y.
pub trait Walls: Send + Sync {
    fn area(&self) -> f64;
    /// Twice the area over the perimeter.
    fn radius(&self) -> f64;
    /// Takes a point of the grid's box into the section's frame, if it lies in the gas.
    fn locate(&self, point: Point) -> Option<Point>;
    /// A quadrature over all lines through the section, as chords with relative weights. `angles` counts directions
    /// around the whole circle. A chord stands for both of its senses, and for its images under the section's symmetries.
    fn chords(&self, angles: usize) -> Vec<(Chord, f64)>;
    /// Where a molecule flies that the wall mirrors at the end of `chord`, or an image of that path.
    fn mirror(&self, chord: &Chord) -> Chord;
    /// After how many reflections every path repeats, if it does.
    fn period(&self) -> Option<usize> {
        None
    }
    /// Whether a chord may pass close to a wall at its middle.
    fn has_core(&self) -> bool {
        false
    }
    /// Appends the values of the trial functions, with wall layers of these widths. The first function is 1.
    fn trial_functions(&self, point: Point, widths: &[f64], values: &mut Vec<f64>);
}

/// A straight path from wall to wall.
#[derive(Clone, Copy, Debug)]
pub struct Chord {
    start: Point,
    /// Of unit length.
    heading: Point,
    pub length: f64,
}

impl Chord {
    /// The part of the line through `foot` that runs between two distances from it.
    fn along(foot: Point, heading: Point, [from, to]: [f64; 2]) -> Self {
        Self { start: moved(foot, heading, from), heading, length: (to - from).max(0.0) }
    }

    /// The point at this fraction of its length.
    pub fn at(&self, fraction: f64) -> Point {
        moved(self.start, self.heading, fraction * self.length)
    }

    pub fn reversed(&self) -> Self {
        Self { start: self.at(1.0), heading: self.heading.map(|part| -part), ..*self }
    }

    /// Its heading after a wall with this normal, which may have any length.
    fn mirrored_heading(&self, normal: Point) -> Point {
        moved(self.heading, normal, -2.0 * dot(self.heading, normal) / dot(normal, normal))
    }
}

fn dot(a: Point, b: Point) -> f64 {
    a[X] * b[X] + a[Y] * b[Y]
}

fn norm(vector: Point) -> f64 {
    dot(vector, vector).sqrt()
}

fn moved(point: Point, direction: Point, distance: f64) -> Point {
    [X, Y].map(|axis| point[axis] + distance * direction[axis])
}

/// A quarter turn counterclockwise.
fn left_of(vector: Point) -> Point {
    [-vector[Y], vector[X]]
}

/// Gauss's nodes and weights between ascending edges. An interval gets its share of `total` by length, and at least `least`.
fn split_quadrature(edges: &[f64], total: usize, least: usize) -> Vec<(f64, f64)> {
    let span = edges[edges.len() - 1] - edges[0];
    let of_interval = |ends: &[f64]| {
        let (from, half) = (ends[0], (ends[1] - ends[0]) / 2.0);
        let count = (total as f64 * 2.0 * half / span - 1e-9).ceil() as usize;
        let nodes = legendre::nodes(count.max(least)).into_iter();
        nodes.map(move |(node, weight)| (from + half * (1.0 + node), half * weight))
    };
    edges.windows(2).filter(|ends| ends[1] - ends[0] > 1e-9 * span).flat_map(of_interval).collect()
}

/// Offsets from 0 to 1 across a curved wall, each with the half length of its chord in the unit circle, and its weight.
/// They are sines of Gauss's nodes, which removes the root at the tangent.
fn curved_offsets(count: usize) -> impl Iterator<Item = [f64; 3]> {
    split_quadrature(&[0.0, std::f64::consts::FRAC_PI_2], count, 1).into_iter().map(|(angle, weight)| {
        let (sin, cos) = libm::sincos(angle);
        [sin, cos, cos * weight]
    })
}

/// The chords' directions in a section that is `aspect` times as long as it is thick. Molecules that fly along it carry
/// the flow of a thin gas, so directions crowd there: tan θ = tan ψ / √aspect, with Gauss's nodes in ψ.
struct Directions {
    aspect: f64,
}

impl Directions {
    /// The ψ of a line with this heading, from 0 to π.
    fn stretched_angle(&self, heading: Point) -> f64 {
        libm::atan2(heading[Y] * self.aspect.sqrt(), heading[X]).rem_euclid(std::f64::consts::PI)
    }

    /// Headings and their weights, between ascending edges in ψ that start at 0.
    fn between(&self, edges: &[f64], angles: usize) -> Vec<(Point, f64)> {
        let in_half_turn = (self.aspect.sqrt().sqrt() * angles as f64 / 2.0).floor();
        let count = in_half_turn * (edges[edges.len() - 1] / std::f64::consts::PI);
        let squeeze = 1.0 / self.aspect.sqrt();
        let direction = |(angle, weight): (f64, f64)| {
            let (sin, cos) = libm::sincos(angle);
            let vector = [cos, squeeze * sin];
            (vector.map(|part| part / norm(vector)), weight * squeeze / dot(vector, vector))
        };
        split_quadrature(edges, count as usize, 3).into_iter().map(direction).collect()
    }
}
