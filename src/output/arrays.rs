//! Arrays with axes of their own, which ranks fill part by part, each by itself.
//!
//! They are contiguous and have their room from the start, so a write changes no metadata, and a
//! resumed run simply writes a part again. In `fields.h5`, a part is NaN until it is written.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Instant;

use bytemuck::Pod;
use hdf5::plist::dataset_create::{AllocTime, FillTime};
use hdf5::types::{CompoundField, CompoundType, TypeDescriptor};
use hdf5::{File, H5Type, Hyperslab, SliceOrIndex};
use serde::{Deserialize, Serialize};

use super::h5::unreadable;
use super::h5::write_list;
use super::shared_file::SharedFile;
use super::{Contents, Quantity, Values, h5};
use halite_base::Result;
use halite_grid::Precision;
use halite_readers::open_to_read;

/// So many NaNs are written at once.
const FILL_VALUES: usize = 1 << 19;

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

    pub(super) fn write(&self, file: &File) -> hdf5::Result<()> {
        let Self { quantity: Quantity { name, long_name, units, .. }, coordinates, .. } = self;
        let values: Vec<f64> = (0..coordinates.len()).map(|index| coordinates.at(index)).collect();
        h5::make_dimension(&write_list(file, name, (long_name, units), &values)?, name)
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
pub(super) fn lay_out(file: &File, contents: &Contents) -> hdf5::Result<()> {
    contents.array_axes.iter().filter(|axis| contents.uses(axis)).try_for_each(|axis| axis.write(file))?;
    let create = |array: &Array, precision| {
        let stored = array.axes.iter().take_while(|name| contents.uses(contents.axis(name)));
        let axes = stored.map(|name| file.dataset(name)).collect::<hdf5::Result<Vec<_>>>()?;
        let builder = match (precision, array.is_complex) {
            (Precision::F32, false) => file.new_dataset::<f32>(),
            (Precision::F64, false) => file.new_dataset::<f64>(),
            (Precision::F32, true) => file.new_dataset::<Pair<f32>>(),
            (Precision::F64, true) => file.new_dataset::<Pair<f64>>(),
        };
        let builder = builder.fill_time(FillTime::Never).alloc_time(Some(AllocTime::Early));
        let data = builder.shape(contents.shape_of(array)).create(array.quantity.name)?;
        h5::describe(&data, array.quantity.long_name, array.quantity.units)?;
        h5::attach_dimensions(&data, &axes.iter().collect::<Vec<_>>()).map(|()| data)
    };
    for ArrayLabel { array, values } in &contents.array_labels {
        create(array, Precision::F64)?.write_raw(values)?;
    }
    contents.arrays.iter().try_for_each(|array| create(array, contents.precision).map(drop))
}

/// Where the arrays of a file lie.
#[derive(Serialize, Deserialize)]
pub(super) struct OpenArrays {
    /// By name, each with its address and shape.
    places: BTreeMap<String, (Range<u64>, Vec<usize>)>,
    axes: Vec<Range<u64>>,
    is_single: bool,
}

impl OpenArrays {
    /// Collective.
    pub fn open(shared: &SharedFile, contents: &Contents) -> Result<Self> {
        shared.edit(|structure| {
            let place = |name: &str| {
                let data = structure.file.dataset(name)?;
                let start = data.offset().unwrap_or_default();
                hdf5::Result::<_>::Ok((start..start + data.storage_size(), data.shape()))
            };
            let names = contents.arrays.iter().map(|array| array.quantity.name);
            let axes = contents.array_axes.iter().filter(|axis| contents.uses(axis));
            Ok(Self {
                places: names.map(|name| Ok((name.into(), place(name)?))).collect::<hdf5::Result<_>>()?,
                axes: axes.map(|axis| Ok(place(axis.quantity.name)?.0)).collect::<hdf5::Result<_>>()?,
                is_single: contents.precision == Precision::F32,
            })
        })
    }

    /// The bytes of the arrays, and those of their axes.
    pub fn extents(&self) -> [Vec<Range<u64>>; 2] {
        let arrays = self.places.values().map(|place| place.0.clone()).collect();
        [arrays, self.axes.clone()]
            .map(|extents: Vec<_>| extents.into_iter().filter(|bytes| !bytes.is_empty()).collect())
    }

    fn stored<'a>(&self, values: &'a [f64]) -> Values<'a> {
        Values::F64(values.into())
            .stored_as(false, if self.is_single { Precision::F32 } else { Precision::F64 })
    }

    /// Fills the parts that `parts_of` gives for each array, as indexes into its leading axes. Each rank takes a share.
    /// Collective.
    pub fn fill_with_nan(
        &self,
        shared: &SharedFile,
        parts_of: &dyn Fn(&str) -> Vec<Vec<usize>>,
    ) -> Result<()> {
        let nans = vec![f64::NAN; if self.places.is_empty() { 0 } else { FILL_VALUES }];
        let (nans, comm) = (self.stored(&nans), &shared.comm);
        let nans = nans.bytes();
        let parts = self.places.iter().flat_map(|(name, (extent, shape))| {
            parts_of(name).into_iter().map(move |index| bytes_of_part(extent, shape, &index))
        });
        comm.agree(parts.into_iter().try_for_each(|part| {
            let starts = part.clone().step_by(nans.len());
            let share = starts.clone().count().div_ceil(comm.size());
            starts.skip(comm.rank() * share).take(share).try_for_each(|start| {
                shared.write_placeholder(start, &nans[..nans.len().min((part.end - start) as usize)])
            })
        }))
    }

    pub fn writer<'a>(&'a self, shared: &'a SharedFile) -> ArrayWriter<'a> {
        ArrayWriter { arrays: self, shared, seconds: 0.0 }
    }
}

/// Where the part of an array lies that has `index` on its leading axes.
fn bytes_of_part(extent: &Range<u64>, shape: &[usize], index: &[usize]) -> Range<u64> {
    index.iter().zip(shape).fold(extent.clone(), |whole, (&place, &places)| {
        let bytes = (whole.end - whole.start) / places as u64;
        let start = whole.start + place as u64 * bytes;
        start..start + bytes
    })
}

pub struct ArrayWriter<'a> {
    arrays: &'a OpenArrays,
    shared: &'a SharedFile,
    /// Spent in writing.
    pub seconds: f64,
}

impl ArrayWriter<'_> {
    /// Sets a box of an array, if the file has that array. Values are in C order, and a complex one takes
    /// two. The boxes of different ranks must not overlap. Others may be waiting for this rank, so a failure aborts
    /// the job.
    pub fn write(&mut self, name: &str, ranges: &[Range<usize>], values: &[f64]) -> Result<()> {
        let Some((extent, shape)) = self.arrays.places.get(name).filter(|_| !values.is_empty()) else {
            return Ok(());
        };
        let (start, values) = (Instant::now(), self.arrays.stored(values));
        let width = (extent.end - extent.start) as usize / shape.iter().product::<usize>();
        assert_eq!(values.bytes().len(), width * ranges.iter().map(Range::len).product::<usize>());
        let written = self.shared.write_box(extent.start, shape, ranges, values.bytes());
        self.seconds += start.elapsed().as_secs_f64();
        self.shared.comm.or_abort(written)
    }
}

/// The arrays of a checkpoint. Each rank reads by itself, and may go on after the file is removed.
pub struct ArrayReader {
    path: PathBuf,
    file: File,
}

impl ArrayReader {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { path: path.into(), file: open_to_read(path).map_err(|error| unreadable(path, error))? })
    }

    /// A box of a complex array, as `ArrayWriter::write` takes it.
    pub fn read(&self, name: &str, ranges: &[Range<usize>]) -> Result<Vec<f64>> {
        Ok(self.read_box::<Pair<f64>>(name, ranges)?.into_iter().flat_map(|pair| pair.0).collect())
    }

    pub fn read_real(&self, name: &str, ranges: &[Range<usize>]) -> Result<Vec<f64>> {
        Ok(self.read_box(name, ranges)?.into_iter().collect())
    }

    fn read_box<T: H5Type>(&self, name: &str, ranges: &[Range<usize>]) -> Result<ndarray::ArrayD<T>> {
        let part = Hyperslab::from(ranges.iter().cloned().map(SliceOrIndex::from).collect::<Vec<_>>());
        let values = self.file.dataset(name).and_then(|data| data.read_slice(part));
        values.map_err(|error| unreadable(&self.path, error))
    }
}
