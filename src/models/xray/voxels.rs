//! The arrays of δ, β and fill. They lie on the backend, each in the narrowest type that holds all its values exactly.

use halite_base::{Error, Result};
use halite_grid::Region;
use halite_readers::{Array, ArrayName, NumberType};

/// The side of the patch whose values foretell an array's type.
const PROBED_SIDE: isize = 64;

/// An array as its object knows it. The default stands for none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Voxels {
    /// Along x, y and z.
    pub counts: [usize; 3],
    /// The bytes of a value: 1 or 2 for whole numbers, 4 or 8.
    pub width: usize,
    /// What the width may come to, as far as the file tells.
    pub file_width: usize,
    pub first_byte: usize,
}

/// The arrays of all objects, each with one entry for delta, beta and fill.
#[derive(Clone, Debug)]
pub struct Layout(pub Vec<[Voxels; 3]>);

pub fn width_for(values: &[f64]) -> usize {
    let all = |fits: fn(f64) -> bool| values.iter().fold(true, |all, &value| all & fits(value));
    match () {
        () if !all(|value| f64::from(value as f32) == value) => 8,
        () if values.iter().all(|&value| f64::from(value as u8) == value) => 1,
        () if all(|value| f64::from(value as u16) == value) => 2,
        () => 4,
    }
}

impl Voxels {
    /// Files seldom say what their values need, so the width is that of a patch in the middle, until all are read.
    pub fn open(name: &ArrayName) -> Result<Self> {
        let (array, counts) = Array::open_voxels(name)?;
        if counts.iter().any(|&count| i32::try_from(count).is_err()) {
            return Err(Error::refused(
                "the array has over two billion voxels along one axis; use a coarser one",
            ));
        }
        let [x, y, z] = counts.map(|count| count as isize / 2);
        let around = |middle: isize| middle - PROBED_SIDE / 2..middle + PROBED_SIDE / 2;
        let patch = Region::new([around(x), around(y), z..z + 1]).intersection(&Region::of_size(counts));
        let mut values = vec![0.0; patch.cells()];
        array.read(&patch, &mut values)?;
        let number_type = array.plain_part(&patch).map(|part| part.number_type());
        let width = if number_type == Some(NumberType::F32) { 4 } else { width_for(&values) };
        let file_width = number_type.map_or(width, |number_type| number_type.bytes().max(width));
        Ok(Self { counts, width, file_width, first_byte: 0 })
    }

    fn bytes(&self) -> usize {
        self.counts.into_iter().fold(self.width, usize::saturating_mul)
    }
}

/// The value that begins `bytes`.
#[inline(always)]
pub fn widened(bytes: &[u8], width: usize) -> f64 {
    match width {
        1 => bytes[0].into(),
        2 => u16::from_ne_bytes([bytes[0], bytes[1]]).into(),
        4 => bytemuck::pod_read_unaligned::<f32>(&bytes[..4]).into(),
        _ => bytemuck::pod_read_unaligned(&bytes[..8]),
    }
}

pub fn narrow(values: &[f64], bytes: &mut [u8], width: usize) {
    match width {
        1 => bytes.iter_mut().zip(values).for_each(|(byte, &value)| *byte = value as u8),
        2 => bytes
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(values)
            .for_each(|(to, &it)| *to = (it as u16).to_ne_bytes()),
        4 => bytes
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(values)
            .for_each(|(to, &it)| *to = (it as f32).to_ne_bytes()),
        _ => bytes.copy_from_slice(bytemuck::cast_slice(values)),
    }
}

impl Layout {
    /// With the widths that the objects foresee, or that their files allow.
    pub fn of(objects: impl Iterator<Item = [Voxels; 3]>, is_bound: bool) -> Self {
        Self(objects.collect()).widened(|_, array| if is_bound { array.file_width } else { 0 })
    }

    /// `least_width` is given each array's place among all.
    pub fn widened(mut self, least_width: impl Fn(usize, &Voxels) -> usize) -> Self {
        let mut end = 0usize;
        for (place, array) in self.0.as_flattened_mut().iter_mut().enumerate().filter(|it| it.1.width > 0) {
            (array.width, array.first_byte) = (array.width.max(least_width(place, array)), end);
            end = end.saturating_add(array.bytes()).saturating_add(7) & !7;
        }
        self
    }

    pub fn bytes(&self) -> usize {
        self.0
            .as_flattened()
            .iter()
            .map(|array| array.first_byte.saturating_add(array.bytes()))
            .max()
            .unwrap_or(0)
    }
}
