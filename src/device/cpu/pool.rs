//! The thread pool, and safe parallel writes to one array.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};

use rayon::{ThreadPool, ThreadPoolBuilder};

use halite_base::{Context, Result};
use halite_grid::{Region, Tiles, View, X, Y, Z};

/// On a cache line of its own.
#[repr(align(128))]
struct Cursor(AtomicUsize);

/// The calling thread works too, as thread 0, so that it can keep MPI moving between its items.
pub struct Pool {
    threads: ThreadPool,
}

impl Pool {
    pub fn new(count: usize) -> Result<Self> {
        Self::build(ThreadPoolBuilder::new().use_current_thread(), count)
    }

    /// A pool of new threads alone, which serves any thread that calls it.
    pub fn apart(count: usize) -> Result<Self> {
        Self::build(ThreadPoolBuilder::new(), count)
    }

    fn build(builder: ThreadPoolBuilder, count: usize) -> Result<Self> {
        let threads = builder.num_threads(count).build();
        let threads = threads.or_refuse(format_args!("cannot start {count} threads; lower --threads"))?;
        Ok(Self { threads })
    }

    #[inline]
    pub fn threads(&self) -> usize {
        self.threads.current_num_threads()
    }

    /// Runs rayon's sorts and joins on this pool. For a loop, `loops.rs` compiles to far less code.
    pub fn install<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        let (mut work, mut result) = (Some(work), None);
        self.install_erased(&mut || result = work.take().map(|work| work()));
        result.expect("the pool runs its work once")
    }

    /// Rayon's entry into a pool is much code, which this compiles once for all callers.
    fn install_erased(&self, work: &mut (dyn FnMut() + Send)) {
        self.threads.install(work);
    }

    /// Runs `work(thread)` once on every thread.
    pub fn on_each_thread(&self, work: impl Fn(usize) + Sync) {
        self.threads.broadcast(|thread| work(thread.index()));
    }

    /// Runs `work(thread, item)` for `count` items. A thread starts on the same contiguous share
    /// every time, which keeps data in its cache and memory node, and then helps the others.
    pub fn share_out(&self, count: usize, between: &mut dyn FnMut(), work: &(dyn Fn(usize, usize) + Sync)) {
        let threads = self.threads().min(count);
        if threads <= 1 {
            return (0..count).for_each(|item| {
                work(0, item);
                between();
            });
        }
        let share_start = |thread: usize| thread * count / threads;
        // The next item of each share. They belong to this call alone, so no other can hand an item out again.
        let cursors: Vec<_> = (0..threads).map(|thread| Cursor(share_start(thread).into())).collect();
        let take_part = |thread: usize, between: &mut dyn FnMut()| {
            for share in (thread..threads).chain(0..thread) {
                loop {
                    let item = cursors[share].0.fetch_add(1, Ordering::Relaxed);
                    if item >= share_start(share + 1) {
                        break;
                    }
                    work(thread, item);
                    between();
                }
            }
        };
        self.threads.in_place_scope(|scope| {
            scope.spawn_broadcast(|_, thread| {
                if (1..threads).contains(&thread.index()) {
                    take_part(thread.index(), &mut || ());
                }
            });
            take_part(0, between);
        });
    }

    /// Runs `work(thread, writers)` for each tile of `arrays`, which `view` sees from cell `corner`.
    /// If they are `stacked` fields of one plane each, a tile reaches through all of an array's planes.
    pub fn write_tiles<T: Send, const N: usize>(
        &self,
        tiles: &Tiles,
        arrays: [&mut [T]; N],
        (view, corner, stacked): (View, [isize; 3], bool),
        between: &mut dyn FnMut(),
        work: impl Fn(usize, [TileWriter<'_, T>; N]) + Sync,
    ) {
        let arrays = arrays.map(|values| (values.len(), SharedArray::new(values)));
        self.share_out(tiles.len(), between, &|thread, index| {
            let writers = arrays.each_ref().map(|(length, array)| {
                assert!(!stacked || tiles[index].range(Z) == (0..1));
                let tile = if stacked {
                    tiles[index].with(Z, 0..(length / view.plane) as isize)
                } else {
                    tiles[index]
                };
                let place = tile.relative_to(corner);
                // Distinct cells must have distinct addresses, all within the array.
                assert!(place.start.iter().all(|&start| start >= 0));
                let [columns, rows, planes] = place.end.map(|end| end as usize);
                assert!(columns <= view.row && rows.saturating_mul(view.row) <= view.plane);
                assert!(planes.saturating_mul(view.plane).saturating_add(view.start) <= *length);
                TileWriter { tile, view: view.advanced(place.start), array }
            });
            work(thread, writers);
        });
    }
}

/// An array of which several threads write disjoint parts.
pub(super) struct SharedArray<'a, T>(*mut T, PhantomData<&'a mut [T]>);

// SAFETY: threads reach the array only through `part`, whose callers keep the parts apart.
unsafe impl<T: Send> Sync for SharedArray<'_, T> {}

impl<'a, T> SharedArray<'a, T> {
    pub fn new(values: &'a mut [T]) -> Self {
        Self(values.as_mut_ptr(), PhantomData)
    }

    /// # Safety
    /// The range must lie in the array, and overlap no other part that is in use.
    #[inline(always)]
    pub unsafe fn part(&self, range: Range<usize>) -> &'a mut [T] {
        // SAFETY: the caller vouches for the range.
        unsafe { std::slice::from_raw_parts_mut(self.0.add(range.start), range.end - range.start) }
    }
}

/// The right to write one tile of an array whose other tiles other threads are writing.
pub struct TileWriter<'a, T> {
    tile: Region,
    view: View,
    array: &'a SharedArray<'a, T>,
}

impl<T> TileWriter<'_, T> {
    pub fn tile(&self) -> Region {
        self.tile
    }

    /// For prefetching.
    pub fn array_start(&self) -> *const T {
        self.array.0
    }

    /// The tile's part of row (`j`, `k`).
    #[inline]
    pub fn row(&mut self, j: isize, k: isize) -> &mut [T] {
        assert!(self.tile.range(Y).contains(&j) && self.tile.range(Z).contains(&k));
        let start = self.view.advanced([0, j - self.tile.start[Y], k - self.tile.start[Z]]).start;
        // SAFETY: the row lies in the tile, which `write_tiles` found to lie in the array. `Tiles`
        // never overlap, and each has one writer.
        unsafe { self.array.part(start..start + self.tile.range(X).len()) }
    }
}

/// Working space for each thread of a pool.
pub struct PerThread<T>(Vec<Mutex<T>>);

impl<T> PerThread<T> {
    pub fn new(pool: &Pool, make: impl Fn() -> Result<T>) -> Result<Self> {
        (0..pool.threads()).map(|_| make().map(Mutex::new)).collect::<Result<_>>().map(Self)
    }

    /// The calling thread's, within the pool.
    pub fn own(&self) -> MutexGuard<'_, T> {
        self.of(rayon::current_thread_index().unwrap_or(0))
    }

    pub fn of(&self, thread: usize) -> MutexGuard<'_, T> {
        self.0[thread].lock().expect("a panic ends the job")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nested_walk_hands_no_tile_out_twice() {
        let pool = Pool::new(3).unwrap();
        let walk = |values: &mut [u32], also: &(dyn Fn() + Sync)| {
            let size = [values.len(), 1, 1];
            let tiles = Tiles::cut(&[Region::of_size(size)], |_| [1; 3]);
            pool.write_tiles(
                &tiles,
                [values],
                (View::dense(0, size), [0; 3], false),
                &mut || (),
                |_, [mut tile]| {
                    tile.row(0, 0)[0] += 1;
                    also();
                },
            );
        };
        let (mut visits, calls) = ([0; 40], AtomicUsize::new(0));
        walk(&mut visits, &|| {
            if calls.fetch_add(1, Ordering::Relaxed) == 30 {
                walk(&mut [0; 3], &|| ());
            }
        });
        assert_eq!(visits, [1; 40]);
    }
}
