//! Working rows for vector loops.

use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::Pod;

use super::HostBuffer;
use super::simd::MAX_LANES;
use halite_base::Result;

/// Rows that start on a cache line, with a spare vector at their ends so that loops need no remainder.
pub struct Rows<T> {
    values: HostBuffer<T>,
    start: usize,
    stride: usize,
}

impl<T: Pod> Rows<T> {
    pub fn new(length: usize, count: usize) -> Result<Self> {
        Self::aligned_at(0, length, count)
    }

    /// For loops that start at `place`.
    pub fn aligned_at(place: usize, length: usize, count: usize) -> Result<Self> {
        let stride = length.next_multiple_of(MAX_LANES) + MAX_LANES;
        // Arrays that all began a page would compete for the same sets of a cache.
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let start = MADE.fetch_add(11, Ordering::Relaxed) % 32 * MAX_LANES + (MAX_LANES - place) % MAX_LANES;
        Ok(Self { values: HostBuffer::zeros(start + stride * count)?, start, stride })
    }

    #[inline(always)]
    pub fn row(&self, index: usize) -> &[T] {
        &self.values[self.start + index * self.stride..][..self.stride]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, index: usize) -> &mut [T] {
        &mut self.values[self.start + index * self.stride..][..self.stride]
    }

    /// Three rows that are written in turn, starting from number `oldest`.
    #[inline(always)]
    pub fn ring(&self, oldest: usize) -> [&[T]; 3] {
        [self.row(oldest % 3), self.row((oldest + 1) % 3), self.row((oldest + 2) % 3)]
    }

    /// The rows `2 * index` and `2 * index + 1`.
    #[inline(always)]
    pub fn pair(&self, index: usize) -> [&[T]; 2] {
        [self.row(2 * index), self.row(2 * index + 1)]
    }

    #[inline(always)]
    pub fn pair_mut(&mut self, index: usize) -> [&mut [T]; 2] {
        self.values[self.start + 2 * index * self.stride..][..2 * self.stride]
            .split_at_mut(self.stride)
            .into()
    }

    #[inline(always)]
    pub fn first_mut<const COUNT: usize>(&mut self) -> [&mut [T]; COUNT] {
        let mut rows = self.values[self.start..].chunks_exact_mut(self.stride);
        std::array::from_fn(|_| rows.next().expect("there are that many rows"))
    }
}
