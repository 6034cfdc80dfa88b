//! From stored numbers to values.

use std::ops::RangeInclusive;

use ndarray::ArrayD;

use halite_base::Error;

/// No deflate stream unpacks to more than this many times its length.
pub const MAX_DEFLATE_RATIO: u64 = 1032;

pub fn ends_early() -> Error {
    Error::refused("the file ends before its array does; copy or save it again")
}

pub fn has_colors() -> Error {
    Error::refused("the picture has colors, which have no one value; save it as grayscale, or with a palette")
}

#[derive(Default)]
pub struct Packing {
    /// The stored numbers that stand for no data.
    pub missing: Vec<f64>,
    /// For unsigned integers stored as signed: what to add to a negative one.
    pub wrap: Option<f64>,
    /// Outside these there are no data: the first is for stored numbers, and the second for values.
    pub valid: [Option<RangeInclusive<f64>>; 2],
    pub scale: Option<f64>,
    pub offset: Option<f64>,
}

impl Packing {
    pub fn unpack(&self, values: &mut ArrayD<f64>) {
        if self.missing.is_empty()
            && self.valid == [None, None]
            && self.wrap.or(self.scale).or(self.offset).is_none()
        {
            return;
        }
        values.mapv_inplace(|stored| {
            let number = self.wrap.filter(|_| stored < 0.0).map_or(stored, |wrap| stored + wrap);
            let scaled = self.scale.map_or(number, |scale| number * scale);
            let value = self.offset.map_or(scaled, |offset| scaled + offset);
            let is_missing = self.missing.iter().any(|&missing| missing == stored || missing == number);
            let is_valid = self
                .valid
                .iter()
                .zip([number, value])
                .all(|(valid, it)| valid.as_ref().is_none_or(|valid| valid.contains(&it)));
            if is_valid && !is_missing { value } else { f64::NAN }
        });
    }
}

/// A mark for no data as it is found among 32-bit floats. Their extremes are often printed short.
pub fn as_stored_in_f32(mark: f64) -> [f64; 2] {
    let largest = f64::from(f32::MAX).copysign(mark);
    let rounded = f64::from(mark as f32);
    [rounded, if (mark / largest - 1.0).abs() < 1e-5 { largest } else { rounded }]
}
