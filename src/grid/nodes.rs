//! Dealing blocks to nodes, so that little of their halos crosses the network.

use std::array::from_fn;

use super::split::divisors;
use super::{Region, Split, X, Y, Z};

/// What a halo's cell costs on the network, where packing it and computing its border cost 1.
const NETWORK_COST: u64 = 8;
/// The cost of that packing and computing for each axis. Faces along x are scattered in memory, and cut the rows short.
const FACE_COSTS: [u64; 3] = [4, 1, 1];

/// Which blocks share a node. Each node takes one box of them, or several if it is larger than others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NodeBoxes {
    parts: [usize; 3],
    /// Blocks along each axis.
    pub size: [usize; 3],
}

impl NodeBoxes {
    /// The boxes whose busiest rank sends the least over the network.
    pub fn compact(split: &Split, ranks_per_node: usize) -> Self {
        let (parts, count) = (split.parts, common_divisor(split.ranks(), ranks_per_node));
        let sizes = divisors(count)
            .into_iter()
            .flat_map(|x| divisors(count / x).into_iter().map(move |y| [x, y, count / x / y]))
            .filter(|size| (0..3).all(|axis| parts[axis].is_multiple_of(size[axis])));
        let all = sizes.map(|size| Self { parts, size });
        all.min_by_key(|boxes| (boxes.network_cells(split), boxes.size[Z], boxes.size[Y]))
            .expect("each prime factor of the ranks divides the parts of some axis")
    }

    /// Runs of consecutive ranks, which keep teams together.
    pub fn in_order(split: &Split, ranks_per_node: usize) -> Self {
        let mut left = common_divisor(split.ranks(), ranks_per_node);
        let size = split.parts.map(|parts| {
            let taken = common_divisor(parts, left);
            left /= taken;
            taken
        });
        Self { parts: split.parts, size }
    }

    pub fn ranks_per_box(&self) -> usize {
        self.size.iter().product()
    }

    /// All ranks of the split, box after box. Rank 0 comes first.
    pub fn ranks(&self, split: &Split) -> Vec<usize> {
        let places = Region::of_size(self.parts).pieces(self.size).flat_map(|node| node.each_cell());
        places.map(|place| split.rank_at(place.map(|index| index as usize))).collect()
    }

    pub fn are_together(&self, split: &Split, ranks: [usize; 2]) -> bool {
        let [first, second] = ranks.map(|rank| split.place(rank));
        (0..3).all(|axis| first[axis] / self.size[axis] == second[axis] / self.size[axis])
    }

    /// A rank in the middle of the lattice, which has the most neighbors, and in a corner of its box.
    pub fn middle_corner(&self, split: &Split) -> usize {
        split.rank_at(from_fn(|axis| {
            let (middle, size) = (self.parts[axis] / 2, self.size[axis]);
            if size == self.parts[axis] { middle } else { (middle / size).max(1) * size }
        }))
    }

    /// The cells on faces that meet other nodes: of a rank in a corner, and of the whole box. All axes count as periodic.
    fn network_cells(&self, split: &Split) -> [u64; 2] {
        let crossing = || (0..3).filter(|&axis| self.size[axis] < self.parts[axis]);
        let of_corner = |axis: usize| face_cells(split, axis) * if self.size[axis] == 1 { 2 } else { 1 };
        let of_box =
            |axis: usize| 2 * face_cells(split, axis) * (self.ranks_per_box() / self.size[axis]) as u64;
        [crossing().map(of_corner).sum(), crossing().map(of_box).sum()]
    }
}

impl Split {
    /// The split of as many ranks that suits such nodes best. On one node that is this one.
    pub fn suited_to_nodes(self, halo: usize, ranks_per_node: usize) -> Self {
        if self.ranks() <= ranks_per_node {
            return self;
        }
        let cost = |split: &Self| {
            let cut = (0..3).filter(|&axis| split.parts[axis] > 1);
            let on_faces: u64 = cut.map(|axis| 2 * face_cells(split, axis) * FACE_COSTS[axis]).sum();
            let [of_corner, of_box] = NodeBoxes::compact(split, ranks_per_node).network_cells(split);
            (NETWORK_COST * of_corner + on_faces, of_box, split.parts[X], split.parts[Y])
        };
        Self::all(self.grid, self.ranks(), halo).min_by_key(cost).unwrap_or(self)
    }
}

fn face_cells(split: &Split, axis: usize) -> u64 {
    let block = split.region(0).size();
    (block[(axis + 1) % 3] * block[(axis + 2) % 3]) as u64
}

/// The greatest one.
pub fn common_divisor(first: usize, second: usize) -> usize {
    if second == 0 { first } else { common_divisor(second, first % second) }
}
