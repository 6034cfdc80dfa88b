//! Lists of `fields.h5` that grow together along one axis.

use hdf5::plist::dataset_create::AllocTime;
use hdf5::{Dataset, Extent, File, Hyperslab, SliceOrIndex};
use ndarray::ArrayViewD;

use super::{Quantity, h5};

/// A chunk of a wide list has no more values than this, as a journal keeps the unfinished one.
const CHUNK_VALUES: usize = 1 << 17;

struct Column {
    data: Dataset,
    /// The length of its second axis, if it has one.
    width: Option<usize>,
    pending: Vec<f64>,
}

/// The first column is the axis.
pub struct Table {
    columns: Vec<Column>,
    written_rows: usize,
    pending_rows: usize,
}

impl Table {
    pub fn create(file: &File, columns: &[Quantity], chunk_rows: usize) -> hdf5::Result<()> {
        columns.iter().enumerate().try_for_each(|(n, column)| {
            let across = column.axis.map(|axis| file.dataset(axis)).transpose()?;
            let width = across.as_ref().map(|axis| axis.size());
            let rows = (CHUNK_VALUES / width.unwrap_or(1)).clamp(1, chunk_rows);
            let chunk: Vec<_> = [rows].into_iter().chain(width).collect();
            let shape: Vec<_> = [Extent::resizable(0)].into_iter().chain(width.map(Extent::fixed)).collect();
            let builder = if column.is_whole { file.new_dataset::<i64>() } else { file.new_dataset::<f64>() };
            let data =
                builder.chunk(chunk).alloc_time(Some(AllocTime::Early)).shape(shape).create(column.name)?;
            h5::describe(&data, column.long_name, column.units)?;
            match n {
                0 => h5::make_dimension(&data, column.name),
                _ => h5::attach_dimensions(
                    &data,
                    &[&file.dataset(columns[0].name)?].into_iter().chain(&across).collect::<Vec<_>>(),
                ),
            }
        })
    }

    pub fn open(file: &File, columns: &[Quantity]) -> hdf5::Result<Self> {
        let open = |column: &Quantity| {
            let data = file.dataset(column.name)?;
            Ok(Column { width: data.shape().get(1).copied(), data, pending: Vec::new() })
        };
        let columns: Vec<Column> = columns.iter().map(open).collect::<hdf5::Result<_>>()?;
        Ok(Self { written_rows: columns[0].data.size(), columns, pending_rows: 0 })
    }

    /// The pending ones included.
    pub fn rows(&self) -> usize {
        self.written_rows + self.pending_rows
    }

    pub fn datasets(&self) -> impl Iterator<Item = &Dataset> {
        self.columns.iter().map(|column| &column.data)
    }

    /// Adds `count` rows, given column after column.
    pub fn push(&mut self, count: usize, mut values: impl Iterator<Item = f64>) {
        self.pending_rows += count;
        for Column { pending, width, .. } in &mut self.columns {
            pending.extend(values.by_ref().take(count * width.unwrap_or(1)));
        }
    }

    pub fn pending_bytes(&self) -> usize {
        self.columns.iter().map(|column| size_of_val(&column.pending[..])).sum()
    }

    /// HDF5 turns the values of whole columns into integers.
    pub fn write_pending(&mut self) -> hdf5::Result<()> {
        let (old, new) = (self.written_rows, self.rows());
        for Column { data, width, pending } in self.columns.iter_mut().filter(|_| new > old) {
            let shape = |rows: usize| [rows].into_iter().chain(*width).collect::<Vec<_>>();
            let ranges = std::iter::once(old..new).chain(width.map(|width| 0..width));
            let values = std::mem::take(pending);
            data.resize(shape(new))?;
            data.write_slice(
                ArrayViewD::from_shape(shape(new - old), &values)?,
                Hyperslab::from(ranges.map(SliceOrIndex::from).collect::<Vec<_>>()),
            )?;
        }
        (self.written_rows, self.pending_rows) = (new, 0);
        Ok(())
    }
}
