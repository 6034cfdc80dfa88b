//! Lists of `fields.h5` that grow together along one axis.

use hdf5::plist::dataset_create::AllocTime;
use hdf5::{Dataset, Extent, File};

use super::Quantity;
use super::h5::{self, Transfer};

/// A chunk of a wide list has no more values than this, as a journal keeps the unfinished one.
const CHUNK_VALUES: usize = 1 << 17;
/// The most values of one write.
const SLAB_VALUES: usize = 1 << 23;

struct Column {
    data: Dataset,
    /// The length of its second axis, if it has one.
    width: Option<usize>,
    is_whole: bool,
    /// On the rank that writes.
    pending: Vec<f64>,
}

/// The first column is the axis.
pub struct Table {
    columns: Vec<Column>,
    chunk_rows: usize,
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
            Ok(Column {
                width: data.shape().get(1).copied(),
                data,
                is_whole: column.is_whole,
                pending: Vec::new(),
            })
        };
        let columns: Vec<Column> = columns.iter().map(open).collect::<hdf5::Result<_>>()?;
        let (written_rows, chunk_rows) =
            (columns[0].data.size(), columns[0].data.chunk().map_or(1, |chunk| chunk[0]));
        Ok(Self { columns, chunk_rows, written_rows, pending_rows: 0 })
    }

    /// The pending ones included.
    pub fn rows(&self) -> usize {
        self.written_rows + self.pending_rows
    }

    pub fn datasets(&self) -> impl Iterator<Item = &Dataset> {
        self.columns.iter().map(|column| &column.data)
    }

    /// Adds `count` rows, given column after column. Only the rank that writes needs the values.
    pub fn push(&mut self, count: usize, mut values: impl Iterator<Item = f64>) {
        self.pending_rows += count;
        for Column { pending, width, .. } in &mut self.columns {
            pending.extend(values.by_ref().take(count * width.unwrap_or(1)));
        }
    }

    /// The most that the file grows by when the pending rows are written.
    pub fn pending_bytes(&self) -> u64 {
        let values = |width: usize| {
            self.pending_rows.next_multiple_of((CHUNK_VALUES / width).clamp(1, self.chunk_rows)) * width
        };
        8 * self.columns.iter().map(|column| values(column.width.unwrap_or(1)) as u64).sum::<u64>()
    }

    /// Collective, though only the rank that `writes` gives values.
    pub fn write_pending(&mut self, transfer: &Transfer, writes: bool) -> hdf5::Result<()> {
        let (old, new) = (self.written_rows, self.rows());
        for Column { data, width, is_whole, pending } in self.columns.iter_mut().filter(|_| new > old) {
            data.resize([new].into_iter().chain(*width).collect::<Vec<_>>())?;
            let (pending, across) = (std::mem::take(pending), width.unwrap_or(1));
            let slab_rows = SLAB_VALUES.div_ceil(across);
            for rows in (old..new).step_by(slab_rows).map(|start| start..new.min(start + slab_rows)) {
                let values = if writes {
                    &pending[(rows.start - old) * across..(rows.end - old) * across]
                } else {
                    &[]
                };
                let ranges: Vec<_> = [rows].into_iter().chain(width.map(|width| 0..width)).collect();
                match is_whole {
                    true => transfer.write(
                        data,
                        &ranges,
                        &values.iter().map(|&value| value as i64).collect::<Vec<_>>(),
                    ),
                    false => transfer.write(data, &ranges, values),
                }?;
            }
        }
        (self.written_rows, self.pending_rows) = (new, 0);
        Ok(())
    }
}
