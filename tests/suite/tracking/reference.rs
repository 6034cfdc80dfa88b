//! `docs/tracking.md`, as plainly as it can be written. It shares no code with `src/`.

use std::collections::{BTreeMap, BTreeSet};

use ndarray::Array3;

pub type Point = [f64; 3];
type Cell = [i64; 3];

/// Masks run z, y, x; triples run x, y, z.
#[derive(Clone, Copy, Debug)]
pub struct Lattice {
    pub size: Cell,
    pub periodic: [bool; 3],
    pub offset: f64,
}

#[derive(Clone, Debug)]
pub struct Body {
    pub size: usize,
    /// `None` if it percolates.
    pub center: Option<Point>,
    pub covariance: [Point; 3],
}

pub fn cells_of(mask: &Array3<bool>) -> impl Iterator<Item = Cell> {
    mask.indexed_iter().filter(|cell| *cell.1).map(|((z, y, x), _)| [x as i64, y as i64, z as i64])
}

fn around() -> impl Iterator<Item = Cell> {
    (0..27).map(|n| [n % 3 - 1, n / 3 % 3 - 1, n / 9 - 1])
}

impl Lattice {
    /// A point of a lattice with `fine` points to a cell, brought into the box; and the boxes that it was away.
    fn home(&self, mut at: Cell, fine: i64) -> (Cell, Cell) {
        let mut boxes = [0; 3];
        for axis in [2, 1, 0].into_iter().filter(|&axis| self.periodic[axis]) {
            boxes[axis] = at[axis].div_euclid(fine * self.size[axis]);
            at[axis] -= boxes[axis] * fine * self.size[axis];
            at[0] -= i64::from(axis == 1) * boxes[axis] * fine * (self.offset + 0.5).floor() as i64;
        }
        (at, boxes)
    }

    /// The distinct vertices, edges, faces and cubes, each known by twice its middle.
    pub fn elements(&self, mask: &Array3<bool>, dimensions: usize) -> [f64; 4] {
        let of_cell = |cell: Cell| {
            around()
                .filter(move |step| dimensions == 3 || step[2] == 0)
                .map(move |step| [0, 1, 2].map(|axis| 2 * cell[axis] + 1 + step[axis]))
        };
        let all: BTreeSet<Cell> = cells_of(mask).flat_map(of_cell).map(|at| self.home(at, 2).0).collect();
        [0, 1, 2, 3].map(|odd| {
            all.iter()
                .filter(|at| at[..dimensions].iter().filter(|&&index| index % 2 == 1).count() == odd)
                .count() as f64
        })
    }

    fn reduced(&self, mut at: Point, boxes: fn(f64) -> f64) -> Point {
        for axis in [2, 1, 0].into_iter().filter(|&axis| self.periodic[axis]) {
            let count = boxes(at[axis] / self.size[axis] as f64);
            at[axis] -= count * self.size[axis] as f64;
            at[0] -= if axis == 1 { count * self.offset } else { 0.0 };
        }
        at
    }

    pub fn way(&self, from: Point, to: Point) -> Point {
        self.reduced([0, 1, 2].map(|axis| to[axis] - from[axis]), f64::round_ties_even)
    }

    /// By a flood from each first cell.
    pub fn label(&self, mask: &Array3<bool>) -> (Array3<f64>, Vec<Body>) {
        let (mut labels, mut bodies) = (Array3::zeros(mask.dim()), Vec::new());
        let (index, inside) =
            (|[x, y, z]: Cell| [z as usize, y as usize, x as usize], cells_of(mask).collect::<BTreeSet<_>>());
        for first in cells_of(mask) {
            if labels[index(first)] > 0.0 {
                continue;
            }
            let (mut images, mut front, mut percolates) =
                (BTreeMap::from([(first, [0; 3])]), vec![first], false);
            while let Some(cell) = front.pop() {
                labels[index(cell)] = bodies.len() as f64 + 1.0;
                for (next, boxes) in
                    around().map(|step| self.home([0, 1, 2].map(|axis| cell[axis] + step[axis]), 1))
                {
                    let image = [0, 1, 2].map(|axis| images[&cell][axis] + boxes[axis]);
                    match images.get(&next) {
                        Some(&known) => percolates |= known != image,
                        None if inside.contains(&next) => {
                            images.insert(next, image);
                            front.push(next);
                        }
                        None => {}
                    }
                }
            }
            let unwrapped = |(cell, image): (&Cell, &Cell)| {
                let slid = [image[1] as f64 * self.offset, 0.0, 0.0];
                [0, 1, 2].map(|axis| (cell[axis] + image[axis] * self.size[axis]) as f64 + 0.5 + slid[axis])
            };
            let points: Vec<Point> = images.iter().map(unwrapped).collect();
            let mean =
                |term: &dyn Fn(&Point) -> f64| points.iter().map(term).sum::<f64>() / points.len() as f64;
            let center = [0, 1, 2].map(|axis| mean(&|at| at[axis]));
            let covariance =
                [0, 1, 2].map(|a| [0, 1, 2].map(|b| mean(&|at| (at[a] - center[a]) * (at[b] - center[b]))));
            bodies.push(Body {
                size: points.len(),
                center: (!percolates).then(|| self.reduced(center, f64::floor)),
                covariance,
            });
        }
        (labels, bodies)
    }

    /// Checks each new particle's old partner against all pairs' distances, given each particle's anchors.
    /// Gives each side's leftovers with their nearest.
    pub fn check_links(
        &self,
        anchors: [&[Vec<Point>]; 2],
        range: f64,
        partners: &[Option<usize>],
    ) -> [Vec<(usize, Option<usize>)>; 2] {
        let mut pairs = Vec::new();
        for ((old, from), (new, to)) in anchors[0]
            .iter()
            .enumerate()
            .flat_map(|old| anchors[1].iter().enumerate().map(move |new| (old, new)))
        {
            let ways = from.iter().flat_map(|&from| to.iter().map(move |&to| self.way(from, to)));
            let distance = ways
                .map(|way| way.iter().map(|part| part * part).sum::<f64>().sqrt())
                .fold(f64::INFINITY, f64::min);
            pairs.extend((distance <= range).then_some((distance, [old, new])));
        }
        pairs.sort_by(|a, b| a.partial_cmp(b).unwrap());
        let nearest = |side: usize, n: usize| pairs.iter().filter(move |pair| pair.1[side] == n);
        let is_linked = |side: usize, n: usize| {
            if side == 0 { partners.contains(&Some(n)) } else { partners[n].is_some() }
        };

        // Every change to the links is a round trip through the old particles, the new ones and a last node.
        let (olds, penalty) = (anchors[0].len(), (range * range).min(1e7));
        let (last, mut changes, mut link_count) = (olds + partners.len(), Vec::new(), 0);
        for old in 0..olds {
            for &(distance, [_, new]) in nearest(0, old).take(10) {
                let (cost, is_link) = (distance * distance, partners[new] == Some(old));
                changes.push(if is_link { (olds + new, old, -cost) } else { (old, olds + new, cost) });
                link_count += usize::from(is_link);
            }
            changes.push(if is_linked(0, old) { (old, last, penalty) } else { (last, old, -penalty) });
        }
        for new in 0..partners.len() {
            changes.push(if is_linked(1, new) { (last, olds + new, 0.0) } else { (olds + new, last, 0.0) });
        }
        assert_eq!(link_count, partners.iter().flatten().count(), "a link is not to one of the ten nearest");
        assert!(!has_negative_cycle(last + 1, &changes), "other links would cost less");

        [0, 1].map(|side| {
            let free = (0..anchors[side].len()).filter(|&n| !is_linked(side, n));
            free.map(|n| (n, nearest(side, n).next().map(|pair| pair.1[1 - side]))).collect()
        })
    }
}

/// By Bellman and Ford's method. Each edge has its start, its end and its cost.
fn has_negative_cycle(nodes: usize, edges: &[(usize, usize, f64)]) -> bool {
    let mut least = vec![0.0; nodes];
    (0..=nodes).all(|_| {
        let mut has_fallen = false;
        for &(start, end, cost) in edges {
            if least[start] + cost < least[end] - 1e-7 {
                (least[end], has_fallen) = (least[start] + cost, true);
            }
        }
        has_fallen
    })
}
