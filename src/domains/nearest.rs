//! Finding the nearest of many particles, at any distance, while they are taken away: a k-d tree.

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

/// A subtree is a list of nodes and a list of points. The first node is its root, and its two children take
/// the halves of the other nodes, and of the points.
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
    image: Point,
    only_free: bool,
    /// The least squared distance so far, and its particle.
    best: (f64, usize),
    /// The square of the distance beyond which nothing better lies.
    reach: f64,
}

fn halves<T>(list: &[T]) -> [&[T]; 2] {
    list.split_at(list.len() / 2).into()
}

/// Halves the points across their widest extent, again and again, and fills in their nodes.
fn build(nodes: &mut [Node], points: &mut [(Point, usize)]) {
    let mut bounds = [[f64::INFINITY; 3], [f64::NEG_INFINITY; 3]];
    for (axis, at) in points.iter().flat_map(|point| point.0.into_iter().enumerate()) {
        (bounds[0][axis], bounds[1][axis]) = (bounds[0][axis].min(at), bounds[1][axis].max(at));
    }
    nodes[0] = Node { bounds, free_points: points.len() };
    if points.len() > LEAF_POINTS {
        let extent = |axis: usize| bounds[1][axis] - bounds[0][axis];
        let axis = (Y..=Z).fold(X, |widest, axis| if extent(axis) > extent(widest) { axis } else { widest });
        let (half_nodes, half_points) = (nodes.len() / 2, points.len() / 2);
        points.select_nth_unstable_by(half_points, |a, b| a.0[axis].total_cmp(&b.0[axis]));
        let (nodes, points) = (nodes[1..].split_at_mut(half_nodes), points.split_at_mut(half_points));
        rayon::join(|| build(nodes.0, points.0), || build(nodes.1, points.1));
    }
}

impl<'a> Tree<'a> {
    /// Each particle has up to three points, which lie in the box. They come in the order of their particles.
    pub fn new(space: &'a Space, mut points: Vec<(Point, usize)>) -> Self {
        let count = points.last().map_or(0, |last| last.1 + 1);
        let mut nodes = vec![Node::default(); 2 * points.len().div_ceil(LEAF_POINTS).next_power_of_two() - 1];
        build(&mut nodes, &mut points);
        let mut places = vec![[None; 3]; count];
        for (place, &(_, particle)) in (0..).zip(&points) {
            places[particle].rotate_right(1);
            places[particle][0] = Some(place);
        }
        Self { space, points, nodes, places, is_free: vec![true; count] }
    }

    pub fn is_free(&self, particle: usize) -> bool {
        self.is_free[particle]
    }

    pub fn take(&mut self, particle: usize) {
        self.is_free[particle] = false;
        for place in self.places[particle].into_iter().flatten() {
            let (mut node, mut nodes, mut points) = (0, self.nodes.len(), 0..self.points.len());
            self.nodes[0].free_points -= 1;
            while points.len() > LEAF_POINTS {
                let middle = points.start.midpoint(points.end);
                nodes /= 2;
                (node, points) = match (place as usize) < middle {
                    true => (node + 1, points.start..middle),
                    false => (node + 1 + nodes, middle..points.end),
                };
                self.nodes[node].free_points -= 1;
            }
        }
    }

    /// The nearest particle within `range` of one of `other`'s; of several, the first.
    pub fn nearest(&self, other: &Self, particle: usize, range: f64, only_free: bool) -> Option<usize> {
        let reach = (range + SLACK).powi(2).min(f64::MAX);
        let mut search =
            Search { from: [0.0; 3], image: [0.0; 3], only_free, best: (f64::INFINITY, 0), reach };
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
                    search.image = image;
                    self.visit(&self.nodes, &self.points, squared_distance(root, image), search);
                }
            }
        }
    }

    /// Nodes are judged from one image of the searching point, but points by the box's own rule.
    fn visit(&self, nodes: &[Node], points: &[(Point, usize)], distance: f64, search: &mut Search) {
        if distance > search.reach || (search.only_free && nodes[0].free_points == 0) {
            return;
        }
        if points.len() > LEAF_POINTS {
            let (nodes, points) = (halves(&nodes[1..]), halves(points));
            let distances = nodes.map(|nodes| squared_distance(&nodes[0], search.image));
            for child in if distances[1] < distances[0] { [1, 0] } else { [0, 1] } {
                self.visit(nodes[child], points[child], distances[child], search);
            }
            return;
        }
        for &(at, particle) in points {
            let found =
                (self.space.displacement(search.from, at).iter().map(|part| part * part).sum(), particle);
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
