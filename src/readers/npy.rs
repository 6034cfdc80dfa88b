//! NumPy's `.npy` files, of any numeric type, byte order and memory order.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use half::f16;
use ndarray::{ArrayD, Dimension};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use super::Variable;
use super::format::ends_early;
use halite_base::{Context, Error, Result};

pub const SIGNATURE: &[u8] = b"\x93NUMPY";
/// NumPy's own limit.
const MAX_HEADER_BYTES: usize = 10_000;

/// Turns one element, as a little-endian word, into its value.
type Decoder = fn(u64) -> f64;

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
    pub fn open(path: &Path, takes_complex: bool) -> Result<Self> {
        let file = File::open(path).or_refuse("cannot open the file")?;
        let (header, data_start) = read_header(&file)?;
        let unusable = || {
            Error::refused(format!(
                "its type, {}, is no real number of up to 64 bits; save floats",
                header.dtype().descr()
            ))
        };
        let DType::Plain(element) = header.dtype() else { return Err(unusable()) };
        let (kind, part_bytes) = match element.type_char() {
            TypeChar::Complex if takes_complex => (TypeChar::Float, element.size_field() / 2),
            kind => (kind, element.size_field()),
        };
        let decode = decoder(kind, part_bytes).ok_or_else(unusable)?;

        let length = file.metadata().or_refuse("cannot read the file")?.len();
        let data_bytes =
            header.shape().iter().fold(element.size_field(), |bytes, &n| bytes.saturating_mul(n));
        if length - data_start < data_bytes {
            return Err(ends_early());
        }
        Ok(Self {
            file,
            data_start,
            shape: header.shape().iter().map(|&n| n as usize).collect(),
            column_major: header.order() == Order::Fortran,
            element_bytes: element.size_field() as usize,
            part_bytes: part_bytes as usize,
            big_endian: element.endianness() == Endianness::Big,
            decode,
        })
    }

    fn value(&self, element: &[u8]) -> f64 {
        let shift_in = |word: u64, &byte: &u8| word << 8 | u64::from(byte);
        (self.decode)(if self.big_endian {
            element.iter().fold(0, shift_in)
        } else {
            element.iter().rfold(0, shift_in)
        })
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

impl Npy {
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

/// The header and its length.
fn read_header(file: &File) -> Result<(NpyHeader, u64)> {
    let damaged =
        || Error::refused("the .npy header is damaged or not a plain array's; save it with numpy.save");
    let mut start = Vec::new();
    file.take(MAX_HEADER_BYTES as u64).read_to_end(&mut start).or_refuse("cannot read the file")?;
    let length = match start[SIGNATURE.len()..] {
        [1, _, a, b, ..] => 10 + usize::from(u16::from_le_bytes([a, b])),
        [_, _, a, b, c, d, ..] => 12 + u32::from_le_bytes([a, b, c, d]) as usize,
        _ => return Err(damaged()),
    };
    let header = start.get(..length).ok_or_else(damaged)?;
    // The parser takes exponential time on nested brackets, and trusts the product of the shape.
    let text = String::from_utf8_lossy(&header[10..]);
    let mut numbers = text.split(|letter: char| !letter.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let product =
        numbers.try_fold(1u64, |product, digits| product.checked_mul(digits.parse::<u64>().ok()?.max(1)));
    if text.matches(['(', '[', '{']).count() > 6 || product.is_none() {
        return Err(damaged());
    }
    Ok((NpyHeader::from_reader(header).map_err(|_| damaged())?, length as u64))
}

fn decoder(kind: TypeChar, bytes: u64) -> Option<Decoder> {
    Some(match (kind, bytes) {
        (TypeChar::Float, 2) => |word| f16::from_bits(word as u16).into(),
        (TypeChar::Float, 4) => |word| f32::from_bits(word as u32).into(),
        (TypeChar::Float, 8) => f64::from_bits,
        (TypeChar::Int, 1) => |word| (word as i8).into(),
        (TypeChar::Int, 2) => |word| (word as i16).into(),
        (TypeChar::Int, 4) => |word| (word as i32).into(),
        (TypeChar::Int, 8) => |word| word as i64 as f64,
        (TypeChar::Uint | TypeChar::Bool, 1 | 2 | 4 | 8) => |word| word as f64,
        _ => return None,
    })
}
