//! Boxes of cells.

use std::array::from_fn;
use std::ops::Range;

use super::{X, Y, Z};

/// The cells from `start` up to, and not including, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    pub start: [isize; 3],
    pub end: [isize; 3],
}

impl Region {
    #[inline]
    pub fn new(ranges: [Range<isize>; 3]) -> Self {
        Self { start: from_fn(|axis| ranges[axis].start), end: from_fn(|axis| ranges[axis].end) }
    }

    #[inline]
    pub fn of_size(size: [usize; 3]) -> Self {
        Self { start: [0; 3], end: size.map(|n| n as isize) }
    }

    #[inline]
    pub fn range(&self, axis: usize) -> Range<isize> {
        self.start[axis]..self.end[axis]
    }

    #[inline]
    pub fn size(&self) -> [usize; 3] {
        from_fn(|axis| self.range(axis).len())
    }

    #[inline]
    pub fn cells(&self) -> usize {
        self.size().iter().product()
    }

    pub fn is_empty(&self) -> bool {
        self.cells() == 0
    }

    #[inline]
    pub fn contains(&self, cell: [isize; 3]) -> bool {
        (0..3).all(|axis| self.range(axis).contains(&cell[axis]))
    }

    /// Each cell, in C order.
    pub fn each_cell(self) -> impl Iterator<Item = [isize; 3]> {
        self.rows().flat_map(move |(y, z)| self.range(X).map(move |x| [x, y, z]))
    }

    /// A row's place in C order.
    #[inline]
    pub fn row_of(&self, j: isize, k: isize) -> usize {
        (k - self.start[Z]) as usize * self.size()[Y] + (j - self.start[Y]) as usize
    }

    /// A cell's place in C order.
    #[inline]
    pub fn index_of(&self, [i, j, k]: [isize; 3]) -> usize {
        self.row_of(j, k) * self.size()[X] + (i - self.start[X]) as usize
    }

    /// The cell at a place in C order.
    #[inline]
    pub fn cell_at(&self, index: usize) -> [isize; 3] {
        let [width, height, _] = self.size();
        let place = [index % width, index / width % height, index / width / height];
        from_fn(|axis| self.start[axis] + place[axis] as isize)
    }

    pub fn with(mut self, axis: usize, range: Range<isize>) -> Self {
        (self.start[axis], self.end[axis]) = (range.start, range.end);
        self
    }

    pub fn moved(&self, by: [isize; 3]) -> Self {
        Self::new(from_fn(|axis| self.start[axis] + by[axis]..self.end[axis] + by[axis]))
    }

    /// The same cells, counted from `origin`.
    pub fn relative_to(&self, origin: [isize; 3]) -> Self {
        self.moved(origin.map(|start| -start))
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self::new(from_fn(|axis| {
            self.start[axis].max(other.start[axis])..self.end[axis].min(other.end[axis])
        }))
    }

    /// The least region that holds both.
    pub fn hull(self, other: Self) -> Self {
        Self::new(from_fn(|axis| {
            self.start[axis].min(other.start[axis])..self.end[axis].max(other.end[axis])
        }))
    }

    /// The y and z of each row, in C order.
    #[inline]
    pub fn rows(&self) -> impl Iterator<Item = (isize, isize)> + use<> {
        let rows = self.range(Y);
        self.range(Z).flat_map(move |z| rows.clone().map(move |y| (y, z)))
    }

    /// Pieces of at most `size`, in C order.
    pub fn pieces(self, size: [usize; 3]) -> impl Iterator<Item = Self> {
        let cuts = move |axis: usize| {
            let step = size[axis].max(1);
            self.range(axis).step_by(step).map(move |start| start..self.end[axis].min(start + step as isize))
        };
        cuts(Z).flat_map(move |z| {
            cuts(Y).flat_map(move |y| {
                let z = z.clone();
                cuts(X).map(move |x| Self::new([x, y.clone(), z.clone()]))
            })
        })
    }

    /// The size of even pieces of at most `max_cells`, kept whole along the first axes of `order`.
    pub fn slab_size(&self, max_cells: usize, order: [usize; 3]) -> [usize; 3] {
        let mut size = self.size().map(|n| n.max(1));
        let mut room = max_cells;
        for axis in order {
            size[axis] = size[axis].div_ceil(size[axis].div_ceil(room.max(1)));
            room /= size[axis];
        }
        size
    }

    /// Pieces of at most `max_cells` that hold whole rows and planes where those fit.
    pub fn slabs(self, max_cells: usize) -> impl Iterator<Item = Self> {
        self.pieces(self.slab_size(max_cells, [X, Y, Z]))
    }

    /// Disjoint boxes that make up what `inner` leaves of this one, whole planes first.
    pub fn around(&self, inner: &Self) -> Vec<Self> {
        if inner.is_empty() {
            return vec![*self];
        }
        let mut rest = *self;
        let mut shell = Vec::new();
        for axis in [Z, Y, X] {
            shell.push(rest.with(axis, rest.start[axis]..inner.start[axis]));
            shell.push(rest.with(axis, inner.end[axis]..rest.end[axis]));
            rest = rest.with(axis, inner.range(axis));
        }
        shell.retain(|part| !part.is_empty());
        shell
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_partition(whole: Region, parts: &[Region]) {
        assert_eq!(parts.iter().map(Region::cells).sum::<usize>(), whole.cells());
        for (n, part) in parts.iter().enumerate() {
            assert_eq!(part.intersection(&whole), *part);
            assert!(parts[..n].iter().all(|other| other.intersection(part).is_empty()));
        }
    }

    #[test]
    fn slabs_partition_a_region_within_their_limit() {
        let whole = Region::new([-2..15, 3..16, 0..11]);
        for limit in [5, 17, 40, 221, 700, 10_000] {
            let slabs: Vec<_> = whole.slabs(limit).collect();
            assert_partition(whole, &slabs);
            assert!(slabs.iter().all(|slab| slab.cells() <= limit));
        }
    }

    #[test]
    fn a_shell_and_its_inside_partition_a_region() {
        let whole = Region::of_size([9, 7, 5]);
        for inner in [Region::new([2..7, 2..5, 2..3]), Region::new([0..9, 0..5, 2..5]), whole] {
            assert_partition(whole, &[whole.around(&inner), vec![inner]].concat());
        }
    }
}
