//! Voronoi cells in a plane. Each is cut out by itself, with the bisectors to the points around it, so
//! threads share nothing, and points on a common circle need no special care.

use super::space::{Point, Space};
use super::tree::{Bounds, Search, Site, Tree, squared_distance};
use halite_grid::{X, Y};

/// Cells that share no more than this length are not neighbors.
const SHORTEST_EDGE: f64 = 1e-6;
/// A bisector must cut deeper than this, which lies far above rounding. Points that close count as one.
const SHALLOWEST_CUT: f64 = 1e-10;

pub type Vector = [f64; 2];

/// A corner of a cell, as seen from the cell's own point, and the edge that starts there.
#[derive(Clone, Copy)]
struct Corner {
    at: Vector,
    /// The way to the point beyond the edge, or `WALL`.
    bond: Vector,
}

const WALL: Vector = [0.0; 2];

/// One cell after another is made in it.
#[derive(Default)]
pub struct Cell {
    corners: Vec<Corner>,
    spare: Vec<Corner>,
    /// The square of the distance beyond which no point cuts it.
    reach: f64,
}

fn dot(a: Vector, b: Vector) -> f64 {
    a[X] * b[X] + a[Y] * b[Y]
}

impl Cell {
    /// Makes the cell of a point of the tree. All points lie in the box, at z = 0.
    pub fn cut_out(&mut self, space: &Space, tree: &Tree, point: Point) {
        // Along a periodic axis, the point's own images keep its cell well within this.
        let far = space.length(X) + space.length(Y);
        let [[left, right], [bottom, top]] = [X, Y].map(|axis| match space.periodic[axis] {
            true => [-far, far],
            false => [-point[axis], space.length(axis) - point[axis]],
        });
        self.corners.clear();
        let corners = [[left, bottom], [right, bottom], [right, top], [left, top]];
        self.corners.extend(corners.map(|at| Corner { at, bond: WALL }));
        self.reach = f64::MAX;

        space.images_along_x(point).for_each(|image| tree.search(image, self));
        // In a flat box that has slid, a neighbor may lie several images up or down.
        for count in (1..).take_while(|_| space.periodic[Y]) {
            let mut is_in_reach = false;
            for above in [count, -count] {
                let point = space.row_image(point, f64::from(above));
                if space.gap(point, Y).powi(2) < self.reach {
                    is_in_reach = true;
                    space.images_along_x(point).for_each(|image| tree.search(image, self));
                }
            }
            if !is_in_reach {
                break;
            }
        }
    }

    /// The ways to its neighbors, with `None` for each wall that it meets.
    pub fn bonds(&self) -> impl Iterator<Item = Option<Vector>> {
        let edges = self.corners.iter().zip(self.corners[1..].iter().chain(&self.corners));
        let long_edges = edges.filter(|(start, end)| {
            let along = [end.at[X] - start.at[X], end.at[Y] - start.at[Y]];
            dot(along, along) > SHORTEST_EDGE.powi(2)
        });
        long_edges.map(|(start, _)| Some(start.bond).filter(|&bond| bond != WALL))
    }

    /// Takes away what is nearer to the point at `bond` than to its own.
    fn cut(&mut self, bond: Vector) {
        let squared = dot(bond, bond);
        let excess = |corner: &Corner| dot(corner.at, bond) - 0.5 * squared;
        let deepest = self.corners.iter().map(excess).fold(0.0, |a, b| if a > b { a } else { b });
        if deepest * deepest <= SHALLOWEST_CUT.powi(2) * squared || squared < SHALLOWEST_CUT.powi(2) {
            return;
        }
        self.spare.clear();
        let mut start = *self.corners.last().expect("a cell holds its own point");
        for &end in &self.corners {
            let (before, after) = (excess(&start), excess(&end));
            if (before > 0.0) != (after > 0.0) {
                let share = before / (before - after);
                let at = [X, Y].map(|axis| start.at[axis] + share * (end.at[axis] - start.at[axis]));
                self.spare.push(Corner { at, bond: if after > 0.0 { bond } else { start.bond } });
            }
            if after <= 0.0 {
                self.spare.push(end);
            }
            start = end;
        }
        std::mem::swap(&mut self.corners, &mut self.spare);
        let squares = self.corners.iter().map(|corner| dot(corner.at, corner.at));
        self.reach = 4.0 * squares.fold(0.0, |a, b| if a > b { a } else { b });
    }
}

impl Search for Cell {
    /// A point cuts the cell only if it is nearer to some corner than the cell's own point is.
    #[inline]
    fn enters(&self, from: Point, bounds: &Bounds, squared: f64) -> bool {
        let may_lose = |&Corner { at, .. }: &Corner| {
            squared_distance(bounds, [from[X] + at[X], from[Y] + at[Y], 0.0]) < dot(at, at)
        };
        squared == 0.0 || (squared < self.reach && self.corners.iter().any(may_lose))
    }

    #[inline]
    fn meet(&mut self, from: Point, sites: &[Site]) {
        for (at, _) in sites {
            let bond = [at[X] - from[X], at[Y] - from[Y]];
            if dot(bond, bond) < self.reach {
                self.cut(bond);
            }
        }
    }
}
