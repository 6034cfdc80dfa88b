//! The slab decomposition of a plane: ranks share it by whole lines, which run along x or along y.
//!
//! A rank's memory is one block for each rank, holding the part of its own lines that crosses that rank's. So a
//! plane is transposed by writing each line across the blocks, and then exchanging block n with rank n, in place.

use std::ops::Range;

use bytemuck::Pod;
use num_complex::Complex;

/// Every tile divides this.
const LARGEST_TILE: usize = 4;
/// The samples that go to or from the host at once.
pub const CHUNK_SAMPLES: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Slabs {
    /// Samples along x and y.
    pub shape: [usize; 2],
    /// How many of them each rank has room for. The last ranks may use fewer, or none.
    pub share: [usize; 2],
    /// This many lines are interleaved, sample by sample.
    pub tile: usize,
    pub ranks: usize,
    pub rank: usize,
}

impl Slabs {
    /// Rank 0's, with `whole[axis]` samples in a row kept on one rank.
    pub fn new(shape: [usize; 2], ranks: usize, whole: [usize; 2]) -> Self {
        let unit = |axis: usize| {
            if shape[1] == 1 { 1 } else { Self::least_share(if ranks > 1 { whole[axis] } else { 1 }) }
        };
        let share = [0, 1].map(|axis| shape[axis].div_ceil(ranks).next_multiple_of(unit(axis)));
        Self { shape, share, tile: 1, ranks, rank: 0 }
    }

    /// The same rows, cut to another number of samples.
    pub fn with_width(&self, width: usize) -> Self {
        let own = Self::new([width, self.shape[1]], self.ranks, [1, 1]);
        Self { share: [own.share[0], self.share[1]], tile: self.tile, ..own }
    }

    /// The fewest lines that make whole tiles, and whole runs of `whole`.
    pub fn least_share(whole: usize) -> usize {
        (1..).map(|runs| runs * whole).find(|lines| lines.is_multiple_of(LARGEST_TILE)).unwrap_or(whole)
    }

    /// This rank's lines of those that run `along` an axis, by their places on the other.
    pub fn own(&self, along: usize) -> Range<usize> {
        let (count, share) = (self.shape[1 - along], self.share[1 - along]);
        (self.rank * share).min(count)..((self.rank + 1) * share).min(count)
    }

    /// This rank's lines, in the chunks that go to or from the host at once.
    pub fn chunks(&self, along: usize) -> Vec<Range<usize>> {
        pieces(self.own(along), (CHUNK_SAMPLES / self.shape[along]).max(1).next_multiple_of(self.tile))
            .collect()
    }

    /// The coarse samples along a line and this rank's coarse lines, for a volume that averages over `block`.
    pub fn coarse_counts(&self, along: usize, block: [usize; 2]) -> [usize; 2] {
        [self.shape[along].div_ceil(block[along]), self.own(along).len().div_ceil(block[1 - along])]
    }

    pub fn block(&self) -> usize {
        self.share[0] * self.share[1]
    }

    pub fn stored(&self) -> usize {
        self.ranks * self.block()
    }

    /// Where a line starts within a block, counting lines from this rank's first. Its samples lie `tile` apart.
    pub fn line_start(&self, along: usize, line: usize) -> usize {
        line / self.tile * self.tile * self.share[along] + line % self.tile
    }

    /// For each block: the samples of a line that it has, and the values where it keeps those of some `lines`.
    pub fn runs(
        &self,
        along: usize,
        lines: &Range<usize>,
    ) -> impl Iterator<Item = [Range<usize>; 2]> + use<> {
        let first = self.line_start(along, lines.start - self.own(along).start);
        let length = lines.len().next_multiple_of(self.tile) * self.share[along];
        let starts = (first..).step_by(self.block());
        let samples = pieces(0..self.shape[along], self.share[along]);
        samples.zip(starts).map(move |(samples, start)| [samples, 2 * start..2 * (start + length)])
    }

    /// Copies one of this rank's lines out of a plane on the host, where lines are not interleaved.
    pub fn load<T: Pod>(&self, plane: &[T], along: usize, index: usize, line: &mut [Complex<T>]) {
        self.merge(plane, along, index, line, |_, stored| stored);
    }

    /// As `load`, but each sample becomes `combine(sample, stored)`.
    pub fn merge<T: Pod>(
        &self,
        plane: &[T],
        along: usize,
        index: usize,
        line: &mut [Complex<T>],
        combine: impl Fn(Complex<T>, Complex<T>) -> Complex<T>,
    ) {
        for [samples, place] in self.runs(along, &(index..index + 1)) {
            let pairs = line[samples].iter_mut().zip(bytemuck::cast_slice(&plane[place]));
            pairs.for_each(|(sample, &stored)| *sample = combine(*sample, stored));
        }
    }
}

/// Cuts a range into pieces of `length`. The last may be shorter.
pub fn pieces(all: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    all.clone().step_by(length).map(move |start| start..all.end.min(start + length))
}
