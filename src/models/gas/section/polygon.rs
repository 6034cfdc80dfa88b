//! Convex polygons, rectangles among them.

use std::f64::consts::{FRAC_PI_2, PI};
use std::ops::Range;

use super::trial::{DEGREE, LAYER_DEGREE, Products, layer};
use super::{Chord, Directions, OFFSETS, ON_WALL, Point, Walls, dot, left_of, moved, norm, split_quadrature};
use halite_grid::{X, Y};

/// The work grows with the square of the corners. Where there are more vertices, the sides between the
/// most prominent ones count as one curved wall.
const MOST_CORNERS: usize = 12;
/// A smaller angle, in radians, is rounding.
const STRAIGHT: f64 = 1e-9;

/// The gas lies where normal · point ≥ level.
struct Side {
    normal: Point,
    level: f64,
}

impl Side {
    /// With the gas to its left.
    fn between(from: Point, to: Point) -> Self {
        let along = moved(to, from, -1.0);
        let normal = left_of(along).map(|part| part / norm(along));
        Self { normal, level: dot(normal, from) }
    }

    fn depth(&self, point: Point) -> f64 {
        dot(self.normal, point) - self.level
    }
}

pub struct Polygon {
    /// The frame's y axis as the grid sees it, and the center of the bounding box along the frame's axes.
    up: Point,
    center: Point,
    /// Of the bounding box.
    half_size: Point,
    /// Counterclockwise. Side n runs from vertex n to the next.
    vertices: Vec<Point>,
    sides: Vec<Side>,
    /// The sides from each corner to the next.
    walls: Vec<Range<usize>>,
    /// Whether it is its own mirror image along x and along y.
    is_even: bool,
}

/// Each point with the next, and the last with the first.
fn pairs(points: &[Point]) -> impl Iterator<Item = (Point, Point)> {
    points.iter().copied().zip(points.iter().copied().cycle().skip(1))
}

/// Positive if the vertices run counterclockwise.
pub fn signed_area(vertices: &[Point]) -> f64 {
    let from_first = |vertex| moved(vertex, vertices[0], -1.0);
    pairs(vertices).map(|(a, b)| dot(left_of(from_first(a)), from_first(b))).sum::<f64>() / 2.0
}

/// The angle by which the outline turns to the left at the end of each side.
pub fn turns(vertices: &[Point]) -> Vec<f64> {
    let sides: Vec<Point> = pairs(vertices).map(|(from, to)| moved(to, from, -1.0)).collect();
    pairs(&sides).map(|(a, b)| libm::atan2(dot(left_of(a), b), dot(a, b))).collect()
}

fn extremes(values: impl Iterator<Item = f64>) -> [f64; 2] {
    values.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], value| [low.min(value), high.max(value)])
}

/// The normal of the side across which the polygon is thinnest, by rotating calipers.
fn thinnest_direction(vertices: &[Point]) -> Point {
    let mut opposite = 1;
    let thicknesses = pairs(vertices).map(|(from, to)| {
        let side = Side::between(from, to);
        let depth = |n: usize| side.depth(vertices[n % vertices.len()]);
        while depth(opposite + 1) > depth(opposite) {
            opposite += 1;
        }
        (depth(opposite), side.normal)
    });
    thicknesses.min_by(|a, b| a.0.total_cmp(&b.0)).expect("a polygon has sides").1
}

/// The ascending indexes of the most prominent vertices, as Douglas and Peucker (1973) choose them. The first vertex is one.
fn corners(vertices: &[Point]) -> Vec<usize> {
    let count = vertices.len();
    let distance = |n: usize| norm(moved(vertices[n], vertices[0], -1.0));
    let farthest = (1..count).max_by(|&a, &b| distance(a).total_cmp(&distance(b)));
    let mut corners = vec![0, farthest.expect("a polygon has three vertices"), count];
    while corners.len() <= count.min(MOST_CORNERS) {
        let bulges = corners.windows(2).flat_map(|ends| {
            let shortcut = Side::between(vertices[ends[0]], vertices[ends[1] % count]);
            (ends[0] + 1..ends[1]).map(move |n| (-shortcut.depth(vertices[n]), n))
        });
        let (_, next) = bulges.max_by(|a, b| a.0.total_cmp(&b.0)).expect("vertices are left");
        corners.insert(corners.partition_point(|&corner| corner < next), next);
    }
    corners
}

impl Polygon {
    pub fn rectangle(width: f64) -> Self {
        Self { is_even: true, ..Self::new(vec![[0.0, 0.0], [width, 0.0], [width, 1.0], [0.0, 1.0]]) }
    }

    /// The vertices must be distinct, and run around a convex area in either sense.
    pub fn new(mut outline: Vec<Point>) -> Self {
        if signed_area(&outline) < 0.0 {
            outline.reverse();
        }
        let ends = pairs(&outline).zip(turns(&outline));
        let outline: Vec<Point> =
            ends.filter(|(_, turn)| *turn > STRAIGHT).map(|((_, end), _)| end).collect();

        let up = thinnest_direction(&outline);
        let mut vertices: Vec<Point> = outline.into_iter().map(|vertex| turned(vertex, up)).collect();
        let bounds = [X, Y].map(|axis| extremes(vertices.iter().map(|vertex| vertex[axis])));
        let center = bounds.map(|[low, high]| low.midpoint(high));
        vertices.iter_mut().for_each(|vertex| *vertex = moved(*vertex, center, -1.0));
        let leftmost = vertices.iter().enumerate().min_by(|a, b| a.1[X].total_cmp(&b.1[X]));
        let leftmost = leftmost.map_or(0, |(n, _)| n);
        vertices.rotate_left(leftmost);
        Self {
            up,
            center,
            half_size: bounds.map(|[low, high]| (high - low) / 2.0),
            sides: pairs(&vertices).map(|(from, to)| Side::between(from, to)).collect(),
            walls: corners(&vertices).windows(2).map(|ends| ends[0]..ends[1]).collect(),
            vertices,
            is_even: false,
        }
    }

    /// How far the line through `foot` runs before it leaves.
    fn exit(&self, foot: Point, heading: Point) -> f64 {
        let rates = self.sides.iter().map(|side| (side, -dot(side.normal, heading)));
        let distances = rates.filter(|(_, rate)| *rate > 0.0).map(|(side, rate)| side.depth(foot) / rate);
        distances.fold(f64::INFINITY, f64::min)
    }

    /// Chords' lengths have kinks at the directions of the sides, so the quadrature is split there.
    fn directions(&self, angles: usize) -> Vec<(Point, f64)> {
        let directions = Directions { aspect: self.half_size[X] / self.half_size[Y] };
        if self.is_even {
            return directions.between(&[0.0, FRAC_PI_2], angles);
        }
        let along = |n: usize| moved(self.vertices[(n + 1) % self.sides.len()], self.vertices[n], -1.0);
        let longest_side =
            |wall: &Range<usize>| wall.clone().map(along).max_by(|a, b| norm(*a).total_cmp(&norm(*b)));
        let kinks = self.walls.iter().filter_map(longest_side).map(|side| directions.stretched_angle(side));
        let mut edges: Vec<f64> = kinks.chain([0.0, PI]).collect();
        edges.sort_by(f64::total_cmp);
        directions.between(&edges, angles)
    }
}

/// Into a frame whose y axis is `up`.
fn turned(point: Point, up: Point) -> Point {
    [-dot(point, left_of(up)), dot(point, up)]
}

impl Walls for Polygon {
    fn area(&self) -> f64 {
        signed_area(&self.vertices)
    }

    fn radius(&self) -> f64 {
        2.0 * self.area() / pairs(&self.vertices).map(|(from, to)| norm(moved(to, from, -1.0))).sum::<f64>()
    }

    fn locate(&self, point: Point) -> Option<Point> {
        let point = moved(turned(point, self.up), self.center, -1.0);
        self.sides.iter().all(|side| side.depth(point) >= -ON_WALL).then_some(point)
    }

    fn chords(&self, angles: usize) -> Vec<(Chord, f64)> {
        let parallel = |(heading, share): (Point, f64)| {
            let across = left_of(heading);
            let corners = self.walls.iter().map(|wall| dot(self.vertices[wall.start], across));
            let outermost = extremes(self.vertices.iter().map(|&vertex| dot(vertex, across)));
            let mut edges: Vec<f64> = corners.chain(outermost).collect();
            if self.is_even {
                // Half a turn takes the chords on one side of the center to those on the other.
                edges.iter_mut().for_each(|edge| *edge = edge.max(0.0));
            }
            edges.sort_by(f64::total_cmp);
            split_quadrature(&edges, if self.is_even { OFFSETS / 2 } else { OFFSETS }, 8).into_iter().map(
                move |(offset, weight)| {
                    let foot = across.map(|part| part * offset);
                    let ends = [-self.exit(foot, heading.map(|part| -part)), self.exit(foot, heading)];
                    (Chord::along(foot, heading, ends), share * weight)
                },
            )
        };
        self.directions(angles).into_iter().flat_map(parallel).collect()
    }

    fn mirror(&self, chord: &Chord) -> Chord {
        let start = chord.at(1.0);
        let ahead = self.sides.iter().filter(|side| dot(side.normal, chord.heading) < 0.0);
        let hit = ahead.min_by(|a, b| a.depth(start).total_cmp(&b.depth(start)));
        let heading = chord.mirrored_heading(hit.expect("a side lies ahead in every direction").normal);
        Chord::along(start, heading, [0.0, self.exit(start, heading)])
    }

    fn trial_functions(&self, point: Point, widths: &[f64], values: &mut Vec<f64>) {
        let (mut depths, mut to_floor, mut to_roof) =
            ([f64::INFINITY; MOST_CORNERS], f64::INFINITY, f64::INFINITY);
        for (nearest, wall) in depths.iter_mut().zip(&self.walls) {
            for side in &self.sides[wall.clone()] {
                let (depth, rise) = (side.depth(point).max(0.0), side.normal[Y]);
                *nearest = nearest.min(depth);
                if rise > STRAIGHT {
                    to_floor = to_floor.min(depth / rise);
                } else if rise < -STRAIGHT {
                    to_roof = to_roof.min(depth / -rise);
                }
            }
        }
        let depths = &depths[..self.walls.len()];
        let products = Products::at([X, Y].map(|axis| point[axis] / self.half_size[axis]), self.is_even);
        products.append(DEGREE, 1.0, values);
        // These two vanish on all walls, as a dense gas's velocity does. Blunt corners need them.
        let dome = 1.0 / depths.iter().map(|depth| 1.0 / depth).sum::<f64>();
        products.append(LAYER_DEGREE, dome, values);
        products.append(LAYER_DEGREE, to_floor * to_roof, values);
        for &width in widths {
            let clear: f64 = depths.iter().map(|&depth| 1.0 - layer(depth, width)).product();
            products.append(LAYER_DEGREE, 1.0 - clear, values);
        }
    }
}
