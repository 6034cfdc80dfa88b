//! A solid that is bounded by triangles, and where rays pass through it.
//!
//! A point is inside where a ray has crossed the triangles more often one way than the other. So shells that overlap
//! unite, and a mesh that is inside out works. The crossing rule is that of Woop, Benthin and Wald (2013), with ties
//! broken as if the ray lay a little aside, so that a ray through a shared edge or corner crosses exactly once.

mod seams;
mod tree;

use std::array::from_fn;
use std::fmt;
use std::path::PathBuf;

use self::tree::{Tree, bounds_of};
use super::ray::{Crossing, Hits, Ray, cross, difference, dot, unit};
use super::{Frame, Keys, Point};
use crate::{Limit, Section};
use halite_base::Result;
use halite_grid::{X, Y, Z};
use halite_readers::{Triangle, read_triangles};

pub struct Mesh {
    /// Its key in the case, for messages.
    pub key: String,
    pub path: PathBuf,
    /// How far a corner may lie from where its author meant it, since STL files have single precision.
    pub tolerance: f64,
    tree: Tree,
}

/// The triangles that rays along an axis of the lattice may cross within a rectangle.
pub(super) struct Shaft<'a> {
    mesh: &'a Mesh,
    /// The two axes of the rectangle, and then that of the rays.
    axes: [usize; 3],
    triangles: Vec<&'a Triangle>,
}

impl fmt::Debug for Mesh {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Mesh({})", self.path.display())
    }
}

impl Mesh {
    /// The mesh under a table's key `mesh`, whose coordinates are those of `outer`.
    pub(super) fn read(table: &mut Section<'_>, outer: &Frame) -> Result<Self> {
        let key = table.name("mesh");
        let mut keys = Keys::open(table, "mesh", &["file", "scale", "center", "rotation"], 3)?;
        let no_scale = "is missing; an STL file has no unit, so give the length of its 1 in the case's unit, \
                        such as 0.001 for millimeters in meters, or 1e6 for millimeters in nm";
        let scale = keys.table.number("scale", Limit::Positive)?;
        let scale = scale.ok_or_else(|| keys.table.refuse("scale", no_scale))?;
        let (frame, path) = (keys.frame(outer)?, keys.table.file_path()?);

        let mut triangles = read_triangles(&path).map_err(|error| error.prefixed(&key))?;
        let largest = triangles.as_flattened().as_flattened().iter().fold(0.0, |most, x| x.abs().max(most));
        let rounding = 2.0 * f64::from(f32::EPSILON) * largest;
        seams::close(&mut triangles, 8.0 * rounding)
            .map_err(|error| error.prefixed(path.display()).prefixed(&key))?;
        for corner in triangles.as_flattened_mut() {
            *corner = frame.point(corner.map(|place| scale * place));
        }
        if !triangles.as_flattened().as_flattened().iter().all(|x| x.abs() < 1e60) {
            return Err(keys.table.refuse("scale", "makes the mesh too large to compute with; lower it"));
        }
        Ok(Self { key, path, tolerance: scale * rounding, tree: Tree::new(triangles) })
    }

    /// The lowest and the highest corner of a box around it.
    pub fn bounds(&self) -> [Point; 2] {
        self.tree.bounds()
    }

    /// In any order.
    pub(super) fn add_crossings(&self, ray: &Ray, hits: &mut Hits) {
        let Ray { origin, direction } = *ray;
        let steeper = |a: usize, b: usize| if direction[b].abs() > direction[a].abs() { b } else { a };
        let [u, v, w] = axes_around(steeper(steeper(X, Y), Z));
        // In these coordinates the ray is the third axis. All triangles round a shared corner alike.
        let shear = [u, v].map(|axis| direction[axis] / direction[w]);
        let sheared = |point: Point| {
            let offset = difference(point, origin);
            [offset[u] - shear[0] * offset[w], offset[v] - shear[1] * offset[w], offset[w] / direction[w]]
        };
        let is_pierced = |[low, high]: &[Point; 2]| {
            let [near, far] = [low[w] - origin[w], high[w] - origin[w]];
            [u, v].into_iter().zip(shear).all(|(axis, shear)| {
                let (first, last) = (shear * near, shear * far);
                low[axis] - origin[axis] <= first.max(last) && first.min(last) <= high[axis] - origin[axis]
            })
        };
        self.tree.each(is_pierced, |triangle| {
            if let Some((at, turn)) = crossing_of_axis(triangle.map(sheared)) {
                hits.0.push((Crossing { at, normal: normal_toward(triangle, direction) }, turn));
            }
        });
    }

    /// For many rays along `axis`. The rectangle has a range for each of the next two axes, in cyclic order.
    pub(super) fn shaft(&self, axis: usize, rectangle: [[f64; 2]; 2]) -> Shaft<'_> {
        let (axes @ [u, v, _], [[left, right], [bottom, top]]) = (axes_around(axis), rectangle);
        let meets = |[low, high]: &[Point; 2]| {
            low[u] <= right && left <= high[u] && low[v] <= top && bottom <= high[v]
        };
        let (middle, half) = (rectangle.map(|[a, b]| a.midpoint(b)), rectangle.map(|[a, b]| (b - a) / 2.0));
        // A long sliver, as CAD programs write them, passes by most of its bounding box.
        let passes_by = |triangle: &Triangle| {
            (0..3).any(|n| {
                let [a, b, c] = [0, 1, 2].map(|next| triangle[(n + next) % 3]);
                let across = [a[v] - b[v], b[u] - a[u]];
                let height = |[x, y]: [f64; 2]| across[0] * (x - a[u]) + across[1] * (y - a[v]);
                let (apex, center) = (height([c[u], c[v]]), height(middle));
                let reach = across[0].abs() * half[0] + across[1].abs() * half[1];
                center - reach > apex.max(0.0) || center + reach < apex.min(0.0)
            })
        };
        let mut triangles = Vec::new();
        self.tree.each(meets, |triangle| {
            if meets(&bounds_of(triangle)) && !passes_by(triangle) {
                triangles.push(triangle);
            }
        });
        Shaft { mesh: self, axes, triangles }
    }
}

impl Shaft<'_> {
    /// For each triangle: the axis of the lattice that it faces and its place along that, or `None` if it is slanted.
    pub fn planes(&self) -> impl Iterator<Item = Option<(usize, f64)>> {
        self.triangles.iter().map(|triangle| {
            let [low, high] = bounds_of(triangle);
            (0..3).find(|&axis| high[axis] - low[axis] <= self.mesh.tolerance).map(|axis| (axis, low[axis]))
        })
    }

    /// The hits of the rays through each pair of the ascending `places`, of which the first varies fastest.
    /// A crossing's `at` is its coordinate over `step`.
    pub fn trace(&self, places: [&[f64]; 2], step: f64, hits: &mut [Hits]) {
        let ([u, v, w], per_step) = (self.axes, step.recip());
        hits.iter_mut().for_each(|hits| hits.0.clear());
        for triangle in &self.triangles {
            let ([low, high], mut normal) = (bounds_of(triangle), None);
            let within = |places: &[f64], axis: usize| {
                places.partition_point(|&x| x < low[axis])..places.partition_point(|&x| x <= high[axis])
            };
            let (columns, rows) = (within(places[0], u), within(places[1], v));
            let corners = triangle.map(|corner| [corner[u], corner[v], corner[w] * per_step]);
            for row in rows {
                for column in columns.clone() {
                    let seen = corners.map(|[x, y, at]| [x - places[0][column], y - places[1][row], at]);
                    let Some((at, turn)) = crossing_of_axis(seen) else { continue };
                    let direction = from_fn(|axis| f64::from(axis == w));
                    let normal = *normal.get_or_insert_with(|| normal_toward(triangle, direction));
                    hits[row * places[0].len() + column].0.push((Crossing { at, normal }, turn));
                }
            }
        }
        hits.iter_mut().for_each(|hits| hits.sort_from(0));
    }
}

/// The two axes across one, and then that one.
pub(super) fn axes_around(axis: usize) -> [usize; 3] {
    [(axis + 1) % 3, (axis + 2) % 3, axis]
}

/// Where the third axis crosses a triangle, and whether the corners turn around it one way (1) or the other (-1).
#[inline]
fn crossing_of_axis([a, b, c]: Triangle) -> Option<(f64, i32)> {
    let [(at_a, turn), (at_b, second), (at_c, third)] = [side(b, c), side(c, a), side(a, b)];
    let whole = at_a + at_b + at_c;
    (turn == second && turn == third && whole != 0.0)
        .then(|| (a[Z] + (at_b * (b[Z] - a[Z]) + at_c * (c[Z] - a[Z])) / whole, if turn { 1 } else { -1 }))
}

/// Twice the area between an edge and the origin, and whether the origin lies to its left. That answer is exact,
/// and the opposite for the reverse edge.
#[inline]
fn side(from: Point, to: Point) -> (f64, bool) {
    let (first, second) = (from[X] * to[Y], from[Y] * to[X]);
    if first != second {
        return (first - second, first > second);
    }
    let rest = from[X].mul_add(to[Y], -first) - from[Y].mul_add(to[X], -second);
    (rest, [rest, from[Y] - to[Y], to[X] - from[X]] > [0.0; 3])
}

fn normal_toward(&[a, b, c]: &Triangle, direction: Point) -> Point {
    let normal = unit(cross(difference(b, a), difference(c, a))).or(unit(direction)).unwrap_or_default();
    if dot(normal, direction) < 0.0 { normal.map(|part| -part) } else { normal }
}
