//! A few nodes among many, numbered in C order.

use std::sync::atomic::{AtomicU64, Ordering};

use super::Place;
use halite_device::cpu::Pool;
use halite_grid::{Grid, Region};

/// A bit for each node of a region, which any thread may set.
pub struct Marks {
    region: Region,
    words: Vec<AtomicU64>,
}

pub struct NodeSet {
    grid: Grid,
    region: Region,
    /// The marks of 64 nodes, and the number of marks before them.
    words: Vec<(u64, usize)>,
    pub places: Vec<Place>,
    /// By axis: the number of each node's column along it and its own, in the order of both.
    pub columns: Vec<Vec<(usize, usize)>>,
}

impl Marks {
    pub fn new(region: Region) -> Self {
        Self { region, words: (0..region.cells().div_ceil(64)).map(|_| 0.into()).collect() }
    }

    pub fn set(&self, node: Place) {
        let index = self.region.index_of(node);
        let (word, bit) = (&self.words[index / 64], 1 << (index % 64));
        if word.load(Ordering::Relaxed) & bit == 0 {
            word.fetch_or(bit, Ordering::Relaxed);
        }
    }

    pub fn into_set(self, pool: &Pool, grid: Grid) -> NodeSet {
        let mut places = Vec::new();
        let numbered = self.words.into_iter().enumerate().map(|(index, word)| {
            let (word, before) = (word.into_inner(), places.len());
            let mut rest = word;
            while rest != 0 {
                places.push(self.region.cell_at(64 * index + rest.trailing_zeros() as usize));
                rest &= rest - 1;
            }
            (word, before)
        });
        let words = numbered.collect();
        let set = NodeSet { grid, region: self.region, words, places, columns: Vec::new() };
        NodeSet { columns: pool.map(grid.dimensions, 1, |axis| set.by_column(axis)), ..set }
    }
}

impl NodeSet {
    /// The number of the node at a place, or at the one whose periodic image that is.
    #[inline]
    pub fn find(&self, place: Place) -> Option<usize> {
        let place = self.grid.wrapped(place);
        let index = self.region.contains(place).then(|| self.region.index_of(place))?;
        let ((word, before), bit) = (self.words[index / 64], 1 << (index % 64));
        (word & bit != 0).then(|| before + (word & (bit - 1)).count_ones() as usize)
    }

    fn by_column(&self, axis: usize) -> Vec<(usize, usize)> {
        let start = self.region.start[axis];
        let plane = self.region.with(axis, start..start + 1);
        let column_of = move |mut place: Place| {
            place[axis] = start;
            plane.index_of(place)
        };
        // This is a counting sort.
        let mut starts = vec![0; plane.cells() + 1];
        self.places.iter().for_each(|&place| starts[column_of(place) + 1] += 1);
        (1..starts.len()).for_each(|column| starts[column] += starts[column - 1]);
        let mut sorted = vec![(0, 0); self.places.len()];
        for (node, column) in self.places.iter().map(|&place| column_of(place)).enumerate() {
            sorted[starts[column]] = (column, node);
            starts[column] += 1;
        }
        sorted
    }
}
