//! Arrays with axes of their own, which ranks fill part by part, each by itself.
//!
//! They are contiguous and have their room from the start, so a write changes no metadata, and a
//! resumed run simply writes a part again.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Instant;

use bytemuck::Pod;
use hdf5::plist::dataset_create::{AllocTime, FillTime};
use hdf5::types::{CompoundField, CompoundType, TypeDescriptor};
use hdf5::{Dataset, File, H5Type, Hyperslab, SliceOrIndex};

use super::h5::{self, Transfer, unreadable};
use super::shared_file::SharedFile;
use super::{Contents, Quantity};
use halite_base::Result;
use halite_grid::Precision;
use halite_readers::open_to_read;

#[derive(Clone, Debug)]
pub enum Coordinates {
    /// Evenly spaced, except that the last may be nearer.
    Even {
        count: usize,
        first: f64,
        step: f64,
        last: f64,
    },
    Multiples {
        range: Range<isize>,
        step: f64,
    },
    Listed(Vec<f64>),
    /// A length alone, with nothing stored.
    Bare(usize),
}

impl Coordinates {
    pub fn even(count: usize, first: f64, step: f64) -> Self {
        Self::Even { count, first, step, last: first + (count - 1) as f64 * step }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Even { count, .. } | Self::Bare(count) => *count,
            Self::Multiples { range, .. } => range.len(),
            Self::Listed(values) => values.len(),
        }
    }

    pub fn at(&self, index: usize) -> f64 {
        match *self {
            Self::Even { count, last, .. } if index + 1 == count => last,
            Self::Even { first, step, .. } => first + index as f64 * step,
            Self::Multiples { ref range, step } => (range.start + index as isize) as f64 * step,
            Self::Listed(ref values) => values[index],
            Self::Bare(_) => index as f64,
        }
    }
}

#[derive(Clone, Debug)]
pub struct ArrayAxis {
    pub quantity: Quantity,
    pub coordinates: Coordinates,
    /// Which of x, y and z a viewer draws it along.
    pub drawn_along: Option<usize>,
}

impl ArrayAxis {
    pub fn undrawn(quantity: Quantity, coordinates: Coordinates) -> Self {
        Self { quantity, coordinates, drawn_along: None }
    }

    pub(super) fn write(&self, shared: &SharedFile) -> hdf5::Result<()> {
        let Self { quantity, coordinates, .. } = self;
        shared.write_axis(quantity.name, (quantity.long_name, quantity.units), coordinates.len(), |index| {
            coordinates.at(index)
        })
    }

    pub fn bare(name: &'static str, count: usize) -> Self {
        Self::undrawn(Quantity::dimensionless(name, ""), Coordinates::Bare(count))
    }
}

#[derive(Clone, Debug)]
pub struct Array {
    pub quantity: Quantity,
    /// Slowest first.
    pub axes: Vec<&'static str>,
    pub is_complex: bool,
}

/// Numbers that are known from the start, and label the places of an array's axes.
#[derive(Clone, Debug)]
pub struct ArrayLabel {
    pub array: Array,
    pub values: Vec<f64>,
}

/// As h5py and xarray know complex numbers.
#[repr(transparent)]
#[derive(Clone, Copy, Pod, bytemuck::Zeroable)]
struct Pair<T>([T; 2]);

// SAFETY: the descriptor gives the two members where the array has them.
unsafe impl<T: H5Type> H5Type for Pair<T> {
    fn type_descriptor() -> TypeDescriptor {
        let member = |name, index| CompoundField::typed::<T>(name, index * size_of::<T>(), index);
        TypeDescriptor::Compound(CompoundType {
            fields: vec![member("r", 0), member("i", 1)],
            size: size_of::<Self>(),
        })
    }
}

/// Creates the axes and the arrays of `contents`.
pub(super) fn lay_out(shared: &SharedFile, contents: &Contents) -> hdf5::Result<()> {
    contents.array_axes.iter().filter(|axis| contents.uses(axis)).try_for_each(|axis| axis.write(shared))?;
    let create = |array: &Array, precision| {
        let stored = array.axes.iter().take_while(|name| contents.uses(contents.axis(name)));
        let axes = stored.map(|name| shared.file.dataset(name)).collect::<hdf5::Result<Vec<_>>>()?;
        let builder = match (precision, array.is_complex) {
            (Precision::F32, false) => shared.file.new_dataset::<f32>(),
            (Precision::F64, false) => shared.file.new_dataset::<f64>(),
            (Precision::F32, true) => shared.file.new_dataset::<Pair<f32>>(),
            (Precision::F64, true) => shared.file.new_dataset::<Pair<f64>>(),
        };
        let builder = builder.fill_time(FillTime::Never).alloc_time(Some(AllocTime::Early));
        let data = builder.shape(contents.shape_of(array)).create(array.quantity.name)?;
        h5::describe(&data, array.quantity.long_name, array.quantity.units)?;
        h5::attach_dimensions(&data, &axes.iter().collect::<Vec<_>>()).map(|()| data)
    };
    for ArrayLabel { array, values } in &contents.array_labels {
        let whole: Vec<_> = contents.shape_of(array).into_iter().map(|count| 0..count).collect();
        shared.transfer.write(
            &create(array, Precision::F64)?,
            &whole,
            if shared.comm.is_root() { values } else { &[] },
        )?;
    }
    contents.arrays.iter().try_for_each(|array| create(array, contents.precision).map(drop))
}

/// The open arrays of a file.
pub(super) struct OpenArrays {
    datasets: BTreeMap<&'static str, (Dataset, bool)>,
    precision: Precision,
    alone: Transfer,
    /// Where the arrays lie in the file, and where their axes do.
    pub extents: [Vec<Range<u64>>; 2],
}

impl OpenArrays {
    pub fn open(file: &File, contents: &Contents) -> hdf5::Result<Self> {
        let open =
            |array: &Array| Ok((array.quantity.name, (file.dataset(array.quantity.name)?, array.is_complex)));
        let datasets: BTreeMap<_, _> = contents.arrays.iter().map(open).collect::<hdf5::Result<_>>()?;
        let extent = |data: &Dataset| data.offset().map(|start| start..start + data.storage_size());
        let axes = contents.array_axes.iter().filter(|axis| contents.uses(axis));
        let axes = axes.map(|axis| file.dataset(axis.quantity.name)).collect::<hdf5::Result<Vec<_>>>()?;
        let extents = [
            datasets.values().filter_map(|(data, _)| extent(data)).collect(),
            axes.iter().filter_map(extent).collect(),
        ];
        Ok(Self { datasets, precision: contents.precision, alone: Transfer::new(false)?, extents })
    }

    pub fn writer<'a>(&'a self, shared: &'a SharedFile) -> ArrayWriter<'a> {
        ArrayWriter { arrays: self, shared, seconds: 0.0 }
    }
}

pub struct ArrayWriter<'a> {
    arrays: &'a OpenArrays,
    shared: &'a SharedFile,
    /// Spent in writing.
    pub seconds: f64,
}

impl ArrayWriter<'_> {
    /// Sets a box of an array, if the file has that array. Values are in C order, and a complex one takes
    /// two. The boxes of different ranks must not overlap.
    pub fn write(&mut self, name: &str, ranges: &[Range<usize>], values: &[f64]) -> Result<()> {
        let Some((data, is_complex)) = self.arrays.datasets.get(name).filter(|_| !values.is_empty()) else {
            return Ok(());
        };
        let (transfer, start) = (&self.arrays.alone, Instant::now());
        let rounded = || values.iter().map(|&value| value as f32).collect::<Vec<_>>();
        let written = match (self.arrays.precision, is_complex) {
            (Precision::F32, false) => transfer.write(data, ranges, &rounded()),
            (Precision::F64, false) => transfer.write(data, ranges, values),
            (Precision::F32, true) => {
                transfer.write::<Pair<f32>>(data, ranges, bytemuck::cast_slice(&rounded()))
            }
            (Precision::F64, true) => transfer.write::<Pair<f64>>(data, ranges, bytemuck::cast_slice(values)),
        };
        self.seconds += start.elapsed().as_secs_f64();
        self.shared.guard(written)
    }
}

/// The complex arrays of a checkpoint. Each rank reads by itself, and may go on after the file is removed.
pub struct ArrayReader {
    path: PathBuf,
    file: File,
}

impl ArrayReader {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { path: path.into(), file: open_to_read(path).map_err(|error| unreadable(path, error))? })
    }

    /// A box, as `ArrayWriter::write` takes it.
    pub fn read(&self, name: &str, ranges: &[Range<usize>]) -> Result<Vec<f64>> {
        let part = Hyperslab::from(ranges.iter().cloned().map(SliceOrIndex::from).collect::<Vec<_>>());
        let values: hdf5::Result<ndarray::ArrayD<Pair<f64>>> =
            self.file.dataset(name).and_then(|data| data.read_slice(part));
        Ok(values
            .map_err(|error| unreadable(&self.path, error))?
            .into_iter()
            .flat_map(|pair| pair.0)
            .collect())
    }
}
