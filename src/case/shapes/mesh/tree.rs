//! A bounding volume hierarchy over triangles, built from their order along a Morton curve (Lauterbach et al. 2009).

use std::ops::Range;

use crate::shapes::{Point, hull};
use halite_readers::Triangle;

/// So few triangles are tried one by one.
const LEAF_TRIANGLES: usize = 8;
/// Of a Morton code, for each axis.
const BITS: u32 = 16;

pub struct Tree {
    triangles: Vec<Triangle>,
    /// Each branch is followed by those within it.
    branches: Vec<Branch>,
}

struct Branch {
    bounds: [Point; 2],
    /// Empty unless it is a leaf.
    triangles: Range<u32>,
    /// The first branch that does not lie within it.
    next: usize,
}

#[inline]
pub fn bounds_of(&[a, b, c]: &Triangle) -> [Point; 2] {
    hull(hull([a; 2], [b; 2]), [c; 2])
}

fn bounds_of_all(triangles: &[Triangle]) -> [Point; 2] {
    triangles.iter().map(bounds_of).reduce(hull).unwrap_or_default()
}

/// Puts two zeros between each pair of bits.
fn spread(index: u16) -> u64 {
    let steps = [(16, 0xff00_00ff), (8, 0xf0_0f00_f00f), (4, 0xc30_c30c_30c3), (2, 0x2492_4924_9249)];
    steps.into_iter().fold(index.into(), |bits, (shift, mask)| (bits | bits << shift) & mask)
}

impl Tree {
    pub fn new(triangles: Vec<Triangle>) -> Self {
        let [low, high] = bounds_of_all(&triangles);
        let scale = f64::from(1 << BITS) / (0..3).map(|axis| high[axis] - low[axis]).fold(0.0, f64::max);
        let code = |[a, b, c]: &Triangle| {
            let index = |axis: usize| (((a[axis] + b[axis] + c[axis]) / 3.0 - low[axis]) * scale) as u16;
            (0..3).fold(0, |code, axis| code | spread(index(axis)) << axis)
        };
        let mut order: Vec<(u64, usize)> = triangles.iter().map(code).zip(0..).collect();
        order.sort_unstable();
        let triangles = order.iter().map(|&(_, index)| triangles[index]).collect();
        let mut tree = Self { triangles, branches: Vec::new() };
        tree.grow(&order, 0);
        tree
    }

    /// Adds the branches over the triangles from `first` on, whose codes are in `order`, and gives their bounds.
    fn grow(&mut self, order: &[(u64, usize)], first: usize) -> [Point; 2] {
        let (place, end) = (self.branches.len(), first + order.len());
        self.branches.push(Branch { bounds: Default::default(), triangles: 0..0, next: 0 });
        self.branches[place].bounds = if order.len() <= LEAF_TRIANGLES {
            self.branches[place].triangles = first as u32..end as u32;
            bounds_of_all(&self.triangles[first..end])
        } else {
            let differing = (order[0].0 ^ order[order.len() - 1].0).checked_ilog2();
            let lower =
                differing.map_or(order.len() / 2, |bit| order.partition_point(|it| it.0 >> bit & 1 == 0));
            hull(self.grow(&order[..lower], first), self.grow(&order[lower..], first + lower))
        };
        self.branches[place].next = self.branches.len();
        self.branches[place].bounds
    }

    pub fn bounds(&self) -> [Point; 2] {
        self.branches[0].bounds
    }

    /// Visits the triangles of each leaf whose bounds are wanted, as are those of all branches around it.
    pub fn each<'a>(&'a self, is_wanted: impl Fn(&[Point; 2]) -> bool, mut visit: impl FnMut(&'a Triangle)) {
        let mut place = 0;
        while let Some(Branch { bounds, triangles, next }) = self.branches.get(place) {
            if is_wanted(bounds) {
                self.triangles[triangles.start as usize..triangles.end as usize].iter().for_each(&mut visit);
                place += 1;
            } else {
                place = *next;
            }
        }
    }
}
