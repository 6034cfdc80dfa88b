//! One bit for each cell of a block, and for a layer of ghosts before it on each axis.

use std::ops::Range;

use super::settings::Settings;
use halite_device::Real;
use halite_device::cpu::Pool;
use halite_grid::{Region, X, Y, Z};

/// Cells are given by their global indices. Bit 0 of a row is its ghost, and a clear bit follows its last cell.
pub struct Mask {
    /// The block's own cells.
    pub region: Region,
    pub words: Vec<u64>,
}

/// A bit for each of up to 64 values, which is set if the value lies beyond the threshold on the side of `sign`.
#[inline]
fn bits_beyond<T: Real>(values: &[T], sign: f64, threshold: f64) -> u64 {
    /// A product with it brings the lowest bits of eight bytes together in the highest byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    // Comparisons that fill bytes become vector instructions, where a chain of shifts does not.
    let mut flags = [0u8; 64];
    for (flag, value) in flags.iter_mut().zip(values) {
        *flag = u8::from(sign * value.to_f64() > sign * threshold);
    }
    let (eights, _) = flags.as_chunks();
    u64::from_le_bytes(std::array::from_fn(|n| {
        (u64::from_le_bytes(eights[n]).wrapping_mul(GATHER) >> 56) as u8
    }))
}

impl Mask {
    /// The words that are worth a thread's while.
    pub(super) const GRAIN: usize = 1024;

    pub fn row_words(region: &Region) -> usize {
        (region.size()[X] + 2).div_ceil(64)
    }

    pub fn bytes(region: &Region) -> usize {
        8 * Self::row_words(region) * (region.size()[Y] + 1) * (region.size()[Z] + 1)
    }

    pub fn empty(region: Region) -> Self {
        Self { region, words: vec![0; Self::bytes(&region) / 8] }
    }

    /// With its ghosts.
    pub fn padded(&self) -> Region {
        Region { start: self.region.start.map(|start| start - 1), ..self.region }
    }

    fn row_start(&self, j: isize, k: isize) -> usize {
        self.padded().row_of(j, k) * Self::row_words(&self.region)
    }

    pub fn row(&self, j: isize, k: isize) -> &[u64] {
        &self.words[self.row_start(j, k)..][..Self::row_words(&self.region)]
    }

    pub fn has(&self, [i, j, k]: [isize; 3]) -> bool {
        let bit = (i + 1 - self.region.start[X]) as usize;
        self.row(j, k)[bit / 64] >> (bit % 64) & 1 == 1
    }

    pub fn set(&mut self, cells: Range<isize>, j: isize, k: isize) {
        let (row, first) = (self.row_start(j, k), self.region.start[X] - 1);
        for bit in cells.map(|i| (i - first) as usize) {
            self.words[row + bit / 64] |= 1 << (bit % 64);
        }
    }

    /// As `paint`, with the part's values in C order.
    pub fn paint_values(&mut self, pool: &Pool, part: &Region, values: &[f64], settings: &Settings) {
        let row_of = |j, k| &values[part.index_of([part.start[X], j, k])..][..part.size()[X]];
        self.paint(pool, part, row_of, settings);
    }

    /// Sets the cells of `part` whose values are inside. `row_of(j, k)` gives those of one of its rows.
    pub(super) fn paint<'a, T: Real>(
        &mut self,
        pool: &Pool,
        part: &Region,
        row_of: impl Fn(isize, isize) -> &'a [T] + Sync,
        settings: &Settings,
    ) {
        let (padded, row_words) = (self.padded(), Self::row_words(&self.region));
        let first_bit = (part.start[X] - padded.start[X]) as usize;
        let (sign, threshold) = (settings.phase.sign(), settings.threshold);
        let paint_row = |words: &mut [u64], values: &[T]| {
            for (bit, values) in (first_bit..).step_by(64).zip(values.chunks(64)) {
                let spread = u128::from(bits_beyond(values, sign, threshold)) << (bit % 64);
                words[bit / 64] |= spread as u64;
                if let Some(next) = words.get_mut(bit / 64 + 1) {
                    *next |= (spread >> 64) as u64;
                }
            }
        };
        let (first, height) = (self.row_start(part.start[Y], part.start[Z]), padded.size()[Y]);
        let last = self.row_start(part.end[Y] - 1, part.end[Z] - 1);
        let rows = &mut self.words[first..last + row_words];
        pool.for_chunks(rows, row_words, Self::GRAIN.div_ceil(row_words), |n, words| {
            let (j, k) = (part.start[Y] + (n % height) as isize, part.start[Z] + (n / height) as isize);
            if j < part.end[Y] {
                paint_row(words, row_of(j, k));
            }
        });
    }

    /// The own cells that lie in `cells`, which is whole along x.
    pub fn within(&self, cells: &Region) -> Self {
        let region = Some(self.region.intersection(cells)).filter(|part| !part.is_empty());
        let mut part = Self::empty(region.unwrap_or(Region::of_size([0; 3])));
        for (j, k) in part.region.rows() {
            let (start, row) = (part.row_start(j, k), self.row(j, k));
            part.words[start..][..row.len()].copy_from_slice(row);
            part.words[start] &= !1;
        }
        part
    }

    /// The runs of set bits in a row.
    pub fn runs(&self, j: isize, k: isize) -> impl Iterator<Item = Range<usize>> {
        let (words, mut next, mut changes) = (self.row(j, k), 0, 0u64);
        let mut next_change = move || {
            while changes == 0 {
                let carry = if next > 0 { words[next - 1] >> 63 } else { 0 };
                changes = words.get(next).map(|word| word ^ (word << 1 | carry))?;
                next += 1;
            }
            let bit = 64 * (next - 1) + changes.trailing_zeros() as usize;
            changes &= changes - 1;
            Some(bit)
        };
        std::iter::from_fn(move || Some(next_change()?..next_change()?))
    }
}
