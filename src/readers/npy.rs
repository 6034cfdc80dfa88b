//! NumPy's `.npy` files, of any numeric type, byte order and memory order.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use ndarray::{ArrayD, Dimension};

use super::packing::{Decoder, decoder, ends_early};
use super::variable::Variable;
use halite_base::text::excerpt;
use halite_base::{Context, Error, Result};

pub const SIGNATURE: &[u8] = b"\x93NUMPY";
/// NumPy's own limit.
const MAX_HEADER_BYTES: u64 = 10_000;

pub struct Npy {
    file: File,
    data_start: u64,
    shape: Vec<usize>,
    column_major: bool,
    element_bytes: usize,
    /// Half of that, if it is complex.
    part_bytes: usize,
    big_endian: bool,
    decode: Decoder,
}

impl Npy {
    pub fn open(path: &Path, file_bytes: u64, takes_complex: bool) -> Result<Self> {
        let file = File::open(path).or_refuse("cannot open the file")?;
        let mut start = Vec::new();
        (&file).take(MAX_HEADER_BYTES).read_to_end(&mut start).or_refuse("cannot read the file")?;
        let (descr, column_major, shape, data_start) = parse_header(&start).ok_or_else(|| {
            Error::refused("the .npy header is damaged or not a plain array's; save it with numpy.save")
        })?;
        let (part_type, parts) = match descr.trim_start_matches(['<', '>', '|', '=']) {
            "c8" if takes_complex => ("f4", 2),
            "c16" if takes_complex => ("f8", 2),
            other => (other, 1),
        };
        let (part_bytes, decode) = decoder(part_type).ok_or_else(|| {
            let descr = excerpt(descr);
            Error::refused(format!("its type, '{descr}', is no real number of up to 64 bits; save floats"))
        })?;
        let (element_bytes, big_endian) = (parts * part_bytes, descr.starts_with('>'));
        let data_bytes = shape.iter().fold(element_bytes, |bytes, &length| bytes.saturating_mul(length));
        if file_bytes.saturating_sub(data_start) < data_bytes as u64 {
            return Err(ends_early());
        }
        Ok(Self { file, data_start, shape, column_major, element_bytes, part_bytes, big_endian, decode })
    }

    fn value(&self, element: &[u8]) -> f64 {
        let shift_in = |word: u64, &byte: &u8| word << 8 | u64::from(byte);
        (self.decode)(if self.big_endian {
            element.iter().fold(0, shift_in)
        } else {
            element.iter().rfold(0, shift_in)
        })
    }

    /// The number that starts at byte `part` of each element.
    fn read_part(&self, ranges: &[Range<usize>], part: usize) -> Result<ArrayD<f64>> {
        let (mut shape, mut ranges) = (self.shape.clone(), ranges.to_vec());
        if self.column_major {
            shape.reverse();
            ranges.reverse();
        }
        let size: Vec<usize> = ranges.iter().map(Range::len).collect();
        let (&run_length, outer) = size.split_last().expect("a field has axes");
        let mut run = vec![0; run_length * self.element_bytes];
        let mut values = Vec::with_capacity(size.iter().product());
        for place in ndarray::indices(outer) {
            let indices =
                place.slice().iter().chain(&[0]).zip(&ranges).map(|(index, range)| range.start + index);
            let first = indices.zip(&shape).fold(0, |offset, (index, length)| offset * length + index);
            let offset = self.data_start + (first * self.element_bytes) as u64;
            self.file.read_exact_at(&mut run, offset).or_refuse("cannot read the array")?;
            values.extend(
                run.chunks_exact(self.element_bytes)
                    .map(|element| self.value(&element[part..][..self.part_bytes])),
            );
        }
        let part = ArrayD::from_shape_vec(size, values).expect("one value for each cell");
        Ok(if self.column_major { part.reversed_axes() } else { part })
    }
}

impl Variable for Npy {
    fn shape(&self) -> Vec<usize> {
        self.shape.clone()
    }

    fn is_column_major(&self) -> bool {
        self.column_major
    }

    fn read(&self, ranges: &[Range<usize>]) -> Result<ArrayD<f64>> {
        self.read_part(ranges, 0)
    }

    fn read_imaginary(&self, ranges: &[Range<usize>]) -> Option<Result<ArrayD<f64>>> {
        (self.part_bytes < self.element_bytes).then(|| self.read_part(ranges, self.part_bytes))
    }
}

/// The three entries of `{'descr': '<f8', 'fortran_order': False, 'shape': (5, 6), }`, and where the data
/// start. The crates for this bring in a parser of Python literals, which takes 12 seconds to build.
fn parse_header(start: &[u8]) -> Option<(&str, bool, Vec<usize>, u64)> {
    let (offset, length) = match start[SIGNATURE.len()..] {
        [1, _, a, b, ..] => (10, u16::from_le_bytes([a, b]).into()),
        [_, _, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        _ => return None,
    };
    let header = str::from_utf8(start.get(offset..offset + length)?).ok()?;
    let entry = |key: &str| Some(header.split_once(key)?.1.split_once(':')?.1.trim_start());
    let descr = entry("descr")?.strip_prefix(['\'', '"'])?.split(['\'', '"']).next()?;
    let column_major = entry("fortran_order")?.split([',', ' ', '}']).next()?.to_lowercase().parse().ok()?;
    let lengths = entry("shape")?.strip_prefix('(')?.split_once(')')?.0.split([',', ' ', 'L']);
    let shape: Vec<usize> =
        lengths.filter(|text| !text.is_empty()).map(|text| text.parse().ok()).collect::<Option<_>>()?;
    shape.iter().try_fold(1usize, |cells, &length| cells.checked_mul(length.max(1)))?;
    Some((descr, column_major, shape, (offset + length) as u64))
}
