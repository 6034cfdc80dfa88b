//! Arrays that lie in their file as bare numbers, which any thread can read straight to where they are needed.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::numbers::NumberType;
use halite_base::{Context, Result};

/// An array in C order.
pub struct PlainArray {
    pub(crate) file: File,
    pub(crate) start: u64,
    pub(crate) shape: Vec<usize>,
    pub(crate) number_type: NumberType,
    pub(crate) is_big_endian: bool,
}

/// A box within such an array.
pub struct PlainPart<'a> {
    pub(crate) array: &'a PlainArray,
    pub(crate) ranges: Vec<Range<usize>>,
}

impl PlainPart<'_> {
    pub fn number_type(&self) -> NumberType {
        self.array.number_type
    }

    /// Fills `stored` with little-endian numbers, from the part's number `first` on in C order.
    pub fn read(&self, mut first: usize, stored: &mut [u8]) -> Result<()> {
        let (array, bytes) = (self.array, self.number_type().bytes());
        // Numbers follow each other in the file along the last axes that are whole, and the one before those.
        let partial = self.ranges.iter().zip(&array.shape).rposition(|(range, &length)| range.len() < length);
        let run_length: usize = self.ranges[partial.unwrap_or(0)..].iter().map(Range::len).product();
        let mut rest = &mut *stored;
        while !rest.is_empty() {
            let (run, after) = rest.split_at_mut(rest.len().min((run_length - first % run_length) * bytes));
            let offset = array.start + (self.place_of(first) * bytes) as u64;
            array.file.read_exact_at(run, offset).or_refuse("cannot read the array")?;
            (first, rest) = (first + run.len() / bytes, after);
        }
        if array.is_big_endian {
            stored.chunks_exact_mut(bytes).for_each(<[u8]>::reverse);
        }
        Ok(())
    }

    /// Where a number of the part lies in the array.
    fn place_of(&self, mut index: usize) -> usize {
        let (mut place, mut stride) = (0, 1);
        for (range, length) in self.ranges.iter().zip(&self.array.shape).rev() {
            place += (range.start + index % range.len()) * stride;
            (index, stride) = (index / range.len(), stride * length);
        }
        place
    }
}
