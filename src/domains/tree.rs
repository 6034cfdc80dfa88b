//! A k-d tree of points, which a search walks from the nearest outward.

use super::space::Point;
use halite_grid::{X, Y, Z};

const LEAF_POINTS: usize = 8;
/// The points that are worth a thread's while.
const GRAIN: usize = 1024;

/// The lowest and the highest corner of a box.
pub type Bounds = [Point; 2];
/// A point, and the number of its particle.
pub type Site = (Point, usize);

/// A subtree is a list of nodes and a list of sites. The first node is its root, and its two children take
/// the halves of the other nodes, and of the sites.
pub struct Tree {
    sites: Vec<Site>,
    nodes: Vec<Bounds>,
}

pub trait Search {
    /// Whether a box may hold something of use. `squared` is its squared distance from `from`.
    fn enters(&self, from: Point, bounds: &Bounds, squared: f64) -> bool;
    fn meet(&mut self, from: Point, sites: &[Site]);
}

impl Tree {
    pub fn new(mut sites: Vec<Site>) -> Self {
        let leaves = sites.len().div_ceil(LEAF_POINTS).next_power_of_two();
        let mut nodes = vec![Bounds::default(); 2 * leaves - 1];
        build(&mut nodes, &mut sites);
        Self { sites, nodes }
    }

    #[inline]
    pub fn search(&self, from: Point, search: &mut impl Search) {
        if search.enters(from, &self.nodes[0], squared_distance(&self.nodes[0], from)) {
            visit(&self.nodes, &self.sites, from, search);
        }
    }
}

/// Halves the sites across their widest extent, again and again, and fills in their nodes.
fn build(nodes: &mut [Bounds], sites: &mut [Site]) {
    let [mut low, mut high] = [[f64::INFINITY; 3], [f64::NEG_INFINITY; 3]];
    for (point, _) in &*sites {
        for axis in 0..3 {
            low[axis] = lesser(low[axis], point[axis]);
            high[axis] = greater(high[axis], point[axis]);
        }
    }
    nodes[0] = [low, high];
    if sites.len() <= LEAF_POINTS {
        return;
    }
    let extent = |axis: usize| high[axis] - low[axis];
    let axis = (Y..=Z).fold(X, |widest, axis| if extent(axis) > extent(widest) { axis } else { widest });
    let (half_nodes, half_sites) = (nodes.len() / 2, sites.len() / 2);
    sites.select_nth_unstable_by(half_sites, |a, b| a.0[axis].total_cmp(&b.0[axis]));
    let (nodes, sites) = (nodes[1..].split_at_mut(half_nodes), sites.split_at_mut(half_sites));
    if half_sites < GRAIN {
        build(nodes.0, sites.0);
        build(nodes.1, sites.1);
    } else {
        rayon::join(|| build(nodes.0, sites.0), || build(nodes.1, sites.1));
    }
}

fn visit(nodes: &[Bounds], sites: &[Site], from: Point, search: &mut impl Search) {
    if sites.len() <= LEAF_POINTS {
        return search.meet(from, sites);
    }
    let (nodes, sites) = (halves(&nodes[1..]), halves(sites));
    let distances = [0, 1].map(|child| squared_distance(&nodes[child][0], from));
    let nearer = usize::from(distances[1] < distances[0]);
    for child in [nearer, 1 - nearer] {
        if search.enters(from, &nodes[child][0], distances[child]) {
            visit(nodes[child], sites[child], from, search);
        }
    }
}

fn halves<T>(list: &[T]) -> [&[T]; 2] {
    list.split_at(list.len() / 2).into()
}

/// Unlike `f64::min` and `f64::max`, these two are one instruction each.
#[inline]
fn lesser(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

#[inline]
fn greater(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

#[inline]
pub fn squared_distance([low, high]: &Bounds, point: Point) -> f64 {
    let gap = |axis: usize| greater(greater(low[axis] - point[axis], point[axis] - high[axis]), 0.0);
    gap(X).powi(2) + gap(Y).powi(2) + gap(Z).powi(2)
}
