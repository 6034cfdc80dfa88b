//! Boxes of cells in an array, and the host's parallel loops over their rows.

use std::ops::Range;
use std::sync::Mutex;

use halite_device::cpu::Pool;
use halite_grid::{Region, X};

/// The most nodes or cells whose values the host holds at once, unless a row is longer.
const SLAB_CELLS: usize = 1 << 19;
/// The nodes that are worth a thread's while.
pub const GRAIN: usize = 1 << 12;

halite_device::mirror! {
    /// A box of cells, and where it lies in an array.
    pub struct Slab as Slab {
        pub start: usize,
        pub row: usize,
        pub plane: usize,
        pub size: [usize; 3],
    }
}

impl Slab {
    /// In an array that covers `whole`.
    pub fn new(region: &Region, whole: &Region) -> Self {
        let [width, height, _] = whole.size();
        assert!(region.is_empty() || region.intersection(whole) == *region);
        let start = if region.is_empty() { 0 } else { whole.index_of(region.start) };
        Self { start, row: width, plane: width * height, size: region.size() }
    }

    pub fn rows(&self) -> usize {
        self.size[1] * self.size[2]
    }

    pub fn cells(&self) -> usize {
        self.size[0] * self.rows()
    }

    /// The offset of the cell at a place in C order.
    pub fn offset(&self, place: usize) -> usize {
        self.row_start(place / self.size[0]) + place % self.size[0]
    }

    /// The offset of a row's first cell.
    pub fn row_start(&self, row: usize) -> usize {
        self.start + row % self.size[1] * self.row + row / self.size[1] * self.plane
    }
}

/// Pieces of whole rows.
pub fn slabs(region: Region) -> impl Iterator<Item = Region> {
    region.slabs(SLAB_CELLS.max(region.size()[X]))
}

/// What each thread has made of its share of a slab's rows, each given by its offsets, from what `start` gives it.
pub fn fold_rows<S: Send>(
    pool: &Pool,
    slab: &Slab,
    start: impl Fn() -> S + Sync,
    add: impl Fn(&mut S, Range<usize>) + Sync,
) -> Vec<S> {
    let idle = Mutex::new(Vec::new());
    let lock = || idle.lock().expect("a panic ends the job");
    pool.for_ranges(slab.rows(), GRAIN / slab.size[0].max(1), &|rows| {
        let taken = lock().pop();
        let mut state = taken.unwrap_or_else(&start);
        rows.map(|row| slab.row_start(row)).for_each(|first| add(&mut state, first..first + slab.size[0]));
        lock().push(state);
    });
    idle.into_inner().expect("a panic ends the job")
}

/// Runs `work(row, offset, values)` on each of a slab's rows in an array, and gives the first fault that it finds in one.
pub fn write_rows<V: Send>(
    pool: &Pool,
    slab: &Slab,
    values: &mut [V],
    work: impl Fn(usize, usize, &mut [V]) -> Option<usize> + Sync,
) -> Option<usize> {
    let last = slab.rows().checked_sub(1).filter(|_| slab.cells() > 0)?;
    let (span, height) = (slab.start..slab.row_start(last) + slab.size[0], slab.plane / slab.row);
    let faults = pool.map_chunks(&mut values[span], slab.row, GRAIN / slab.row, |n, values| {
        let row = (n % height < slab.size[1]).then_some(n / height * slab.size[1] + n % height)?;
        work(row, slab.row_start(row), &mut values[..slab.size[0]]).map(|x| row * slab.size[0] + x)
    });
    faults.into_iter().flatten().next()
}
