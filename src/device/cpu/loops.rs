//! Parallel loops over indices and chunks.
//!
//! Each of rayon's iterators compiles its scheduler anew. These share one copy, and inline only the loop's body.
//! In all of them, `grain` is the fewest items that are worth a thread's while.

use std::ops::Range;

use halite_grid::Precision;
use rayon::prelude::*;

use super::Pool;
use super::pool::SharedArray;
use crate::Real;

/// Enough that threads which finish early can take work from the others.
const RANGES_PER_THREAD: usize = 16;
/// The grain of a loop that only copies or clears.
const LIGHT_GRAIN: usize = 1 << 14;

impl Pool {
    /// Runs `work` once on each of some ranges that together make up `0..count`.
    pub fn for_ranges(&self, count: usize, grain: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
        let length = count.div_ceil(RANGES_PER_THREAD * self.threads()).max(grain).max(1);
        if count <= length || self.threads() == 1 {
            return work(0..count);
        }
        let firsts = (0..count.div_ceil(length)).into_par_iter().map(|range| range * length);
        self.install(|| firsts.for_each(|first| work(first..count.min(first.saturating_add(length)))));
    }

    pub fn for_each(&self, count: usize, grain: usize, work: impl Fn(usize) + Sync) {
        self.for_ranges(count, grain, &|range| range.for_each(&work));
    }

    /// The results of `work(index)`, in order.
    pub fn map<R: Send>(&self, count: usize, grain: usize, work: impl Fn(usize) -> R + Sync) -> Vec<R> {
        let mut results = Vec::new();
        self.extend(&mut results, count, grain, work);
        results
    }

    fn extend<R: Send>(
        &self,
        list: &mut Vec<R>,
        count: usize,
        grain: usize,
        work: impl Fn(usize) -> R + Sync,
    ) {
        list.reserve_exact(count);
        let room = SharedArray::new(list.spare_capacity_mut());
        self.for_ranges(count, grain, &|range| {
            // SAFETY: the ranges are disjoint, and the list has room for all of them.
            let places = unsafe { room.part(range.clone()) };
            places.iter_mut().zip(range).for_each(|(place, index)| _ = place.write(work(index)));
        });
        // SAFETY: the ranges have filled every place.
        unsafe { list.set_len(list.len() + count) };
    }

    /// Runs `work(index, chunk)` on each chunk of `length` values. The last may be shorter.
    pub fn for_chunks<T: Send>(
        &self,
        values: &mut [T],
        length: usize,
        grain: usize,
        work: impl Fn(usize, &mut [T]) + Sync,
    ) {
        self.map_chunks(values, length, grain, work);
    }

    /// As `for_chunks`, with the results in order.
    pub fn map_chunks<T: Send, R: Send>(
        &self,
        values: &mut [T],
        length: usize,
        grain: usize,
        work: impl Fn(usize, &mut [T]) -> R + Sync,
    ) -> Vec<R> {
        let (total, values) = (values.len(), SharedArray::new(values));
        self.map(total.div_ceil(length), grain, |index| {
            let first = index * length;
            // SAFETY: each index comes once, and its chunk lies in the array and overlaps no other.
            work(index, unsafe { values.part(first..total.min(first.saturating_add(length))) })
        })
    }

    /// `Vec::resize`, by all threads. Where slab follows slab, one thread's clearing would take longer than their work.
    pub fn resize<T: Copy + Send + Sync>(&self, values: &mut Vec<T>, length: usize, value: T) {
        values.truncate(length);
        self.extend(values, length - values.len(), LIGHT_GRAIN, |_| value);
    }

    /// The values in a run's precision: themselves, or a copy in `room`.
    pub fn rounded<'a, T: Real>(&self, values: &'a [f64], room: &'a mut Vec<T>) -> &'a [T] {
        if T::PRECISION == Precision::F64 {
            return bytemuck::cast_slice(values);
        }
        room.clear();
        self.extend(room, values.len(), LIGHT_GRAIN, |index| T::from_f64(values[index]));
        room
    }
}
