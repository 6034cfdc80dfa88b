//! NumPy's `.npy` files, of any numeric type, byte order and memory order.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use ndarray::{ArrayD, Axis};

use super::numbers::NumberType;
use super::packing::ends_early;
use super::plain::{PlainArray, PlainPart};
use super::variable::Variable;
use halite_base::text::excerpt;
use halite_base::{Context, Error, Result};

pub const SIGNATURE: &[u8] = b"\x93NUMPY";
/// NumPy's own limit.
const MAX_HEADER_BYTES: u64 = 10_000;

pub struct Npy {
    /// With the axes in their stored order, and then one of the parts of a number, which a complex one has two of.
    stored: PlainArray,
    shape: Vec<usize>,
    column_major: bool,
    is_complex: bool,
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
        let number_type = NumberType::named(part_type).ok_or_else(|| {
            let descr = excerpt(descr);
            Error::refused(format!("its type, '{descr}', is no real number of up to 64 bits; save floats"))
        })?;
        let data_bytes =
            shape.iter().fold(parts * number_type.bytes(), |bytes, &length| bytes.saturating_mul(length));
        if file_bytes.saturating_sub(data_start) < data_bytes as u64 {
            return Err(ends_early());
        }
        let stored = PlainArray {
            file,
            start: data_start,
            shape: in_stored_order(&shape, column_major, parts),
            number_type,
            is_big_endian: descr.starts_with('>'),
        };
        Ok(Self { stored, shape, column_major, is_complex: parts == 2 })
    }

    fn part(&self, ranges: &[Range<usize>]) -> PlainPart<'_> {
        let parts = 0..1 + usize::from(self.is_complex);
        PlainPart { array: &self.stored, ranges: in_stored_order(ranges, self.column_major, parts) }
    }

    /// The real parts, 0, or the imaginary ones, 1.
    fn read_parts(&self, ranges: &[Range<usize>], which: usize) -> Result<ArrayD<f64>> {
        let part = self.part(ranges);
        let mut values = ArrayD::zeros(part.ranges.iter().map(Range::len).collect::<Vec<_>>());
        let mut stored = vec![0; values.len() * part.number_type().bytes()];
        part.read(0, &mut stored)?;
        part.number_type().widen(&stored, values.as_slice_mut().expect("it was made in C order"));
        let values = values.index_axis_move(Axis(ranges.len()), which);
        Ok(if self.column_major { values.reversed_axes() } else { values })
    }
}

/// What belongs to each axis, slowest first, and then to the parts of a number.
fn in_stored_order<T: Clone>(of_axes: &[T], column_major: bool, of_parts: T) -> Vec<T> {
    let mut all = of_axes.to_vec();
    if column_major {
        all.reverse();
    }
    all.push(of_parts);
    all
}

impl Variable for Npy {
    fn shape(&self) -> Vec<usize> {
        self.shape.clone()
    }

    fn is_column_major(&self) -> bool {
        self.column_major
    }

    fn read(&self, ranges: &[Range<usize>]) -> Result<ArrayD<f64>> {
        self.read_parts(ranges, 0)
    }

    fn plain_part(&self, ranges: &[Range<usize>]) -> Option<PlainPart<'_>> {
        (!self.column_major && !self.is_complex).then(|| self.part(ranges))
    }

    fn read_imaginary(&self, ranges: &[Range<usize>]) -> Option<Result<ArrayD<f64>>> {
        self.is_complex.then(|| self.read_parts(ranges, 1))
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
