//! Finding the nearest of many particles, at any distance, while they are taken away: a k-d tree.

use std::ops::Range;

use rayon::prelude::*;

use super::space::{Point, Space};
use halite_grid::{X, Y, Z};

const LEAF_POINTS: usize = 8;
/// Far more than an image's coordinates are rounded by, so that no equal is passed over.
const SLACK: f64 = 1e-6;

#[derive(Clone, Copy, Default)]
struct Node {
    bounds: [Point; 2],
    free_points: usize,
}

/// Node n has the children 2n + 1 and 2n + 2, which take the halves of its points.
pub struct Tree<'a> {
    space: &'a Space,
    /// Each with its particle.
    points: Vec<(Point, usize)>,
    nodes: Vec<Node>,
    /// Each particle's places in `points`.
    places: Vec<[Option<u32>; 3]>,
    is_free: Vec<bool>,
}

struct Search {
    from: Point,
    only_free: bool,
    /// The least squared distance so far, and its particle.
    best: (f64, usize),
    /// The square of the distance beyond which nothing better lies.
    reach: f64,
}

fn halves(points: Range<usize>) -> [Range<usize>; 2] {
    let middle = points.start.midpoint(points.end);
    [points.start..middle, middle..points.end]
}

/// Orders the points, and fills in their nodes level by level.
fn build(nodes: &mut [Node], points: &mut [(Point, usize)]) {
    let (mut level, mut first) = (vec![(0, points)], 0);
    while !level.is_empty() {
        let made: Vec<Node> = level.par_iter_mut().map(|(_, points)| partition(points)).collect();
        level.iter().zip(made).for_each(|((place, _), node)| nodes[first + place] = node);
        let parents = level.into_iter().filter(|(_, points)| points.len() > LEAF_POINTS);
        let children = parents.flat_map(|(place, points)| {
            let (low, high) = points.split_at_mut(points.len() / 2);
            [(2 * place, low), (2 * place + 1, high)]
        });
        (level, first) = (children.collect(), 2 * first + 1);
    }
}

/// Halves the points across their widest extent, unless they make a leaf.
fn partition(points: &mut [(Point, usize)]) -> Node {
    let mut bounds = [[f64::INFINITY; 3], [f64::NEG_INFINITY; 3]];
    for (axis, at) in points.iter().flat_map(|point| point.0.into_iter().enumerate()) {
        (bounds[0][axis], bounds[1][axis]) = (bounds[0][axis].min(at), bounds[1][axis].max(at));
    }
    if points.len() > LEAF_POINTS {
        let extent = |axis: usize| bounds[1][axis] - bounds[0][axis];
        let axis = [Y, Z]
            .into_iter()
            .fold(X, |widest, axis| if extent(axis) > extent(widest) { axis } else { widest });
        points.select_nth_unstable_by(points.len() / 2, |a, b| a.0[axis].total_cmp(&b.0[axis]));
    }
    Node { bounds, free_points: points.len() }
}

impl<'a> Tree<'a> {
    /// Each particle has up to three anchors, which lie in the box.
    pub fn new(space: &'a Space, particles: impl Iterator<Item = impl Iterator<Item = Point>>) -> Self {
        let mut points: Vec<_> = particles
            .enumerate()
            .flat_map(|(particle, anchors)| anchors.map(move |at| (at, particle)))
            .collect();
        let count = points.last().map_or(0, |last| last.1 + 1);
        let mut nodes = vec![Node::default(); 2 * points.len().div_ceil(LEAF_POINTS).next_power_of_two()];
        build(&mut nodes, &mut points);
        let mut tree =
            Self { space, points, nodes, places: vec![[None; 3]; count], is_free: vec![true; count] };
        for (place, &(_, particle)) in (0..).zip(&tree.points) {
            tree.places[particle].rotate_right(1);
            tree.places[particle][0] = Some(place);
        }
        tree
    }

    pub fn is_free(&self, particle: usize) -> bool {
        self.is_free[particle]
    }

    pub fn take(&mut self, particle: usize) {
        self.is_free[particle] = false;
        for place in self.places[particle].into_iter().flatten() {
            let (mut node, mut range) = (0, 0..self.points.len());
            self.nodes[0].free_points -= 1;
            while range.len() > LEAF_POINTS {
                let [low, high] = halves(range);
                (node, range) =
                    if low.contains(&(place as usize)) { (2 * node + 1, low) } else { (2 * node + 2, high) };
                self.nodes[node].free_points -= 1;
            }
        }
    }

    /// The nearest particle within `range` of one of `other`'s; of several, the first.
    pub fn nearest(&self, other: &Self, particle: usize, range: f64, only_free: bool) -> Option<usize> {
        let mut search = Search {
            from: [0.0; 3],
            only_free,
            best: (f64::INFINITY, 0),
            reach: (range + SLACK).powi(2).min(f64::MAX),
        };
        for place in other.places[particle].into_iter().flatten() {
            search.from = other.points[place as usize].0;
            self.search_images(&mut search);
        }
        (search.best.0.sqrt() <= range).then_some(search.best.1)
    }

    fn search_images(&self, search: &mut Search) {
        let boxes = self.space.periodic.map(|periodic| &[0.0, -1.0, 1.0][..if periodic { 3 } else { 1 }]);
        let (space, root) = (self.space, &self.nodes[0]);
        let moved = |at: f64, axis: usize, count: f64| at + count * space.length(axis);
        for &behind in boxes[Z] {
            for &above in boxes[Y] {
                let (y, z) = (moved(search.from[Y], Y, above), moved(search.from[Z], Z, behind));
                if gap(root, Z, z) + gap(root, Y, y) > search.reach {
                    continue;
                }
                let x = search.from[X] + above * space.offset;
                let x = if above != 0.0 && space.periodic[X] { x.rem_euclid(space.length(X)) } else { x };
                for image in boxes[X].iter().map(|&count| [moved(x, X, count), y, z]) {
                    self.visit((0, squared_distance(root, image)), 0..self.points.len(), image, search);
                }
            }
        }
    }

    /// Nodes are judged from one image of the searching point, but points by the box's own rule.
    fn visit(&self, (node, distance): (usize, f64), range: Range<usize>, image: Point, search: &mut Search) {
        if distance > search.reach || (search.only_free && self.nodes[node].free_points == 0) {
            return;
        }
        if range.len() > LEAF_POINTS {
            let mut children = [1, 2]
                .map(|child| (2 * node + child, squared_distance(&self.nodes[2 * node + child], image)));
            let mut halves = halves(range);
            if children[1].1 < children[0].1 {
                children.reverse();
                halves.reverse();
            }
            return children
                .into_iter()
                .zip(halves)
                .for_each(|(child, half)| self.visit(child, half, image, search));
        }
        for &(at, particle) in &self.points[range] {
            let found = (self.space.way(search.from, at).iter().map(|part| part * part).sum(), particle);
            if found < search.best && (self.is_free[particle] || !search.only_free) {
                (search.best, search.reach) = (found, search.reach.min((found.0.sqrt() + SLACK).powi(2)));
            }
        }
    }
}

/// Squared.
#[inline]
fn gap(node: &Node, axis: usize, at: f64) -> f64 {
    (node.bounds[0][axis] - at).max(at - node.bounds[1][axis]).max(0.0).powi(2)
}

#[inline]
fn squared_distance(node: &Node, point: Point) -> f64 {
    (0..3).map(|axis| gap(node, axis, point[axis])).sum()
}
