//! Fetching the next plane's memory bit by bit, while this plane is computed.
//!
//! A tile's rows are short and lie far apart, so the processor does not foresee them. Asked for all at once, they
//! would keep it waiting.

use std::ops::Range;

use halite_device::cpu::simd::prefetch;

pub const LINE_BYTES: usize = 64;
/// A pace counts lines for so many computed values.
const PACED_VALUES: usize = 1024;

#[derive(Default)]
pub struct Prefetcher {
    /// Of addresses.
    rows: Vec<Range<usize>>,
    next: usize,
    lines: usize,
    pace: usize,
}

impl Prefetcher {
    pub fn clear(&mut self) {
        self.rows.clear();
        (self.next, self.lines) = (0, 0);
    }

    #[inline]
    pub fn add(&mut self, addresses: Range<usize>) {
        self.lines += addresses.len() / LINE_BYTES + 1;
        self.rows.push(addresses.start / LINE_BYTES * LINE_BYTES..addresses.end);
    }

    /// All is to be fetched by the time that so many values are computed.
    pub fn spread_over(&mut self, values: usize) {
        self.pace = (self.lines * PACED_VALUES).div_ceil(values.max(1));
    }

    #[inline(always)]
    pub fn keep_up_with(&mut self, values: usize) {
        let mut bytes = (self.pace * values).div_ceil(PACED_VALUES) * LINE_BYTES;
        while let Some(row) = self.rows.get_mut(self.next) {
            let end = row.end.min(row.start + bytes);
            while row.start < end {
                prefetch(std::ptr::without_provenance::<u8>(row.start));
                (row.start, bytes) = (row.start + LINE_BYTES, bytes - LINE_BYTES);
            }
            if row.start < row.end {
                return;
            }
            self.next += 1;
        }
    }
}
