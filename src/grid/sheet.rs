//! A plane that ranks share by whole lines, and how a rank stores its lines.
//!
//! The lines run along x or along y. A rank's memory is one block for each rank, holding the part of
//! its own lines that crosses that rank's. So a plane is turned by writing each line across the
//! blocks, and then trading block n with rank n, in place.

use std::ops::Range;

use bytemuck::Pod;
use num_complex::Complex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sheet {
    /// Samples along x and y.
    pub shape: [usize; 2],
    /// How many of them each rank has room for. The last ranks may use fewer, or none.
    pub share: [usize; 2],
    /// This many lines are interleaved, sample by sample.
    pub tile: usize,
    pub ranks: usize,
    pub rank: usize,
}

impl Sheet {
    /// Every tile divides this.
    pub const LARGEST_TILE: usize = 4;

    /// Rank 0's, with `whole[axis]` samples in a row kept on one rank.
    pub fn new(shape: [usize; 2], ranks: usize, whole: [usize; 2]) -> Self {
        let unit = |axis: usize| {
            if shape[1] == 1 { 1 } else { Self::least_share(if ranks > 1 { whole[axis] } else { 1 }) }
        };
        let share = [0, 1].map(|axis| shape[axis].div_ceil(ranks).next_multiple_of(unit(axis)));
        Self { shape, share, tile: 1, ranks, rank: 0 }
    }

    /// The fewest lines that make whole tiles, and whole runs of `whole`.
    pub fn least_share(whole: usize) -> usize {
        (1..).map(|runs| runs * whole).find(|lines| lines.is_multiple_of(Self::LARGEST_TILE)).unwrap_or(whole)
    }

    /// Whether the plane is a single row.
    #[inline]
    pub fn is_flat(&self) -> bool {
        self.shape[1] == 1
    }

    /// This rank's lines of those that run `along` an axis, by their places on the other.
    #[inline]
    pub fn own(&self, along: usize) -> Range<usize> {
        let (count, share) = (self.shape[1 - along], self.share[1 - along]);
        (self.rank * share).min(count)..((self.rank + 1) * share).min(count)
    }

    #[inline]
    pub fn block(&self) -> usize {
        self.share[0] * self.share[1]
    }

    pub fn stored(&self) -> usize {
        self.ranks * self.block()
    }

    /// The samples of a line that lie in each block.
    #[inline]
    pub fn stretches(&self, along: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let (count, share) = (self.shape[along], self.share[along]);
        (0..count).step_by(share).map(move |start| start..count.min(start + share))
    }

    /// Where a line starts within a block, counting lines from this rank's first. Its samples lie `tile` apart.
    #[inline]
    pub fn line_start(&self, along: usize, line: usize) -> usize {
        line / self.tile * self.tile * self.share[along] + line % self.tile
    }

    /// Copies one of this rank's lines out of a plane on the host, where lines are not interleaved.
    pub fn load<T: Pod>(&self, plane: &[T], along: usize, index: usize, line: &mut [Complex<T>]) {
        self.merge(plane, along, index, line, |_, stored| stored);
    }

    /// The reverse.
    pub fn store<T: Pod>(&self, plane: &mut [T], along: usize, index: usize, line: &[Complex<T>]) {
        let start = self.line_start(along, index - self.own(along).start);
        for (block, part) in line.chunks(self.share[along]).enumerate() {
            bytemuck::cast_slice_mut(plane)[block * self.block() + start..][..part.len()]
                .copy_from_slice(part);
        }
    }

    /// As `load`, but each sample becomes `combine(sample, stored)`.
    #[inline]
    pub fn merge<T: Pod>(
        &self,
        plane: &[T],
        along: usize,
        index: usize,
        line: &mut [Complex<T>],
        combine: impl Fn(Complex<T>, Complex<T>) -> Complex<T>,
    ) {
        let plane: &[Complex<T>] =
            &bytemuck::cast_slice(plane)[self.line_start(along, index - self.own(along).start)..];
        for (block, samples) in self.stretches(along).enumerate() {
            let pairs = line[samples].iter_mut().zip(&plane[block * self.block()..]);
            pairs.for_each(|(sample, &stored)| *sample = combine(*sample, stored));
        }
    }
}
