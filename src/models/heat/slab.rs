//! Parallel loops over the rows of a region, for the work that is done on the host.

use halite_device::cpu::Pool;
use halite_grid::{Region, X};

/// The most nodes or cells whose values from the case are held at once, unless a row is longer.
const SLAB_CELLS: usize = 1 << 19;

/// Pieces of whole rows.
pub fn slabs(region: Region) -> impl Iterator<Item = Region> {
    region.slabs(SLAB_CELLS.max(region.size()[X]))
}

/// The results of `work(first place, row)` for each row of `region`, in an array that covers `stored`.
pub fn map_rows<T: Send, R: Send>(
    pool: &Pool,
    (values, stored): (&mut [T], &Region),
    region: &Region,
    work: &(dyn Fn([isize; 3], &mut [T]) -> R + Sync),
) -> Vec<R> {
    let span = stored.index_of(region.start)..=stored.index_of(region.end.map(|end| end - 1));
    let (start, width) = (*span.start(), stored.size()[X]);
    let results = pool.map_chunks(&mut values[span], width, 1, |n, row| {
        let first = stored.cell_at(start + n * width);
        region.contains(first).then(|| work(first, &mut row[..region.size()[X]]))
    });
    results.into_iter().flatten().collect()
}
