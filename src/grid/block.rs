//! A rank's block, and where its cells and their neighbors are stored.
//!
//! Only an axis that needs values from elsewhere is padded. Along the others a kernel finds a
//! neighbor by wrapping or mirroring its index, which costs neither memory nor a copy.

use std::array::from_fn;
use std::ops::Range;

use super::{Grid, Region, Split, View, X, Y, Z};

/// What lies beyond the ends of an axis of the lattice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    Periodic,
    /// Periodic, with halos sent even where the neighbor is the rank itself. For benchmarks.
    PeriodicByMessage,
    /// Periodic, with halos even on one rank, for kernels that do not wrap their indices.
    PeriodicPadded,
    /// The cells inside, mirrored.
    Wall,
    /// A halo that the model fills.
    Supplied,
}

/// How a block finds the cells beyond one of its faces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    Halo = 0,
    Wrap = 1,
    Mirror = 2,
}

/// One axis of a block. Local indices count from the block's first cell.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub cells: isize,
    /// The padding at each end.
    pub halo: isize,
    /// The global index of the first cell.
    pub origin: isize,
    /// The cells of the whole lattice.
    pub total: isize,
    pub edges: [Edge; 2],
    pub boundary: Boundary,
}

impl Axis {
    #[inline]
    pub fn stored(&self) -> usize {
        (self.cells + 2 * self.halo) as usize
    }

    /// Where local cell `i` is stored; `i` may lie up to a halo's depth outside the block.
    #[inline]
    pub fn slot(&self, i: isize) -> usize {
        let inside = match self.edges {
            [Edge::Wrap, _] if i < 0 => i + self.cells,
            [Edge::Mirror, _] if i < 0 => -1 - i,
            [_, Edge::Wrap] if i >= self.cells => i - self.cells,
            [_, Edge::Mirror] if i >= self.cells => 2 * self.cells - 1 - i,
            _ => i,
        };
        (inside + self.halo) as usize
    }

    /// The global index of local cell `i`, taking the lattice as periodic.
    #[inline]
    pub fn global(&self, i: isize) -> isize {
        (self.origin + i).rem_euclid(self.total)
    }

    /// The wall, low or high, whose outermost layer is local cell `i` or its image.
    #[inline]
    pub fn wall_side(&self, i: isize) -> Option<usize> {
        match self.edges {
            [Edge::Mirror, _] if i <= 0 => Some(0),
            [_, Edge::Mirror] if i >= self.cells - 1 => Some(1),
            _ => None,
        }
    }

    /// Whether the block's low or high face is the lattice's.
    #[inline]
    pub fn ends_lattice(&self, side: usize) -> bool {
        [self.origin == 0, self.origin + self.cells == self.total][side]
    }

    /// The local cells of the low or high halo; none if that face has no halo.
    pub fn halo_range(&self, side: usize) -> Range<isize> {
        let depth = if self.edges[side] == Edge::Halo { self.halo } else { 0 };
        if side == 0 { -depth..0 } else { self.cells..self.cells + depth }
    }

    /// The local cells of the block and its halos.
    pub fn padded_range(&self) -> Range<isize> {
        self.halo_range(0).start..self.halo_range(1).end
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub grid: Grid,
    pub axes: [Axis; 3],
}

impl Block {
    pub fn new(split: &Split, rank: usize, boundaries: [Boundary; 3], halo_depth: usize) -> Self {
        let (region, place) = (split.region(rank), split.place(rank));
        let axes = from_fn(|axis| {
            let parts = split.parts[axis];
            let edges = [place[axis] == 0, place[axis] == parts - 1].map(|outer| match boundaries[axis] {
                Boundary::Wall if outer => Edge::Mirror,
                Boundary::Periodic if parts == 1 => Edge::Wrap,
                _ => Edge::Halo,
            });
            Axis {
                cells: region.size()[axis] as isize,
                halo: if edges.contains(&Edge::Halo) { halo_depth as isize } else { 0 },
                origin: region.start[axis],
                total: split.grid.shape[axis] as isize,
                edges,
                boundary: boundaries[axis],
            }
        });
        Self { grid: split.grid, axes }
    }

    /// Copies `columns` of local row (`j`, `k`), any of which may lie just outside the self.
    #[inline(always)]
    pub fn gather_row<T: Copy>(&self, field: &[T], columns: Range<isize>, [j, k]: [isize; 2], to: &mut [T]) {
        let (x, row) = (&self.axes[X], &field[self.row_start(j, k)..]);
        let inside = columns.start.max(0)..columns.end.min(x.cells);
        let place = |i: isize| (i - columns.start) as usize;
        to[place(inside.start)..place(inside.end)]
            .copy_from_slice(&row[x.slot(inside.start)..][..inside.len()]);
        for i in (columns.start..inside.start).chain(inside.end..columns.end) {
            to[place(i)] = row[x.slot(i)];
        }
    }

    /// The block's own cells, in local indices.
    #[inline]
    pub fn local(&self) -> Region {
        Region::of_size(self.axes.map(|axis| axis.cells as usize))
    }

    /// With its halos.
    pub fn padded(&self) -> Region {
        Region::new(self.axes.map(|axis| axis.padded_range()))
    }

    #[inline]
    pub fn origin(&self) -> [isize; 3] {
        self.axes.map(|axis| axis.origin)
    }

    /// The values in one stored field. It saturates, so that it can guard unsafe code.
    #[inline]
    pub fn stored(&self) -> usize {
        self.axes.iter().map(Axis::stored).fold(1, usize::saturating_mul)
    }

    /// Where the stored row that stands for local row (`j`, `k`) begins, its padding included.
    #[inline]
    pub fn row_start(&self, j: isize, k: isize) -> usize {
        (self.axes[Z].slot(k) * self.axes[Y].stored() + self.axes[Y].slot(j)) * self.axes[X].stored()
    }

    /// The stored field, seen from a local cell.
    #[inline]
    pub fn view_from(&self, [i, j, k]: [isize; 3]) -> View {
        View::dense(self.row_start(j, k) + self.axes[X].slot(i), self.axes.map(|axis| axis.stored()))
    }

    /// The local cells that lie at least `margin` from every halo.
    pub fn interior(&self, margin: [usize; 3]) -> Region {
        Region::new(from_fn(|axis| {
            let Axis { cells, edges, .. } = self.axes[axis];
            let [low, high] = edges.map(|edge| if edge == Edge::Halo { margin[axis] as isize } else { 0 });
            low..cells - high
        }))
    }
}
