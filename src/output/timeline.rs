//! A time axis of `fields.h5`, with its step numbers and the scalars that lie over it.

use hdf5::plist::dataset_create::AllocTime;
use hdf5::{Dataset, Extent, File, H5Type};

use super::Quantity;
use super::h5::{self, Transfer};
use crate::case::tables::Moment;

const CHUNK_LENGTH: usize = 512;

pub struct Timeline {
    pub time: Dataset,
    step: Dataset,
    columns: Vec<Dataset>,
    /// Entries in the file.
    pub length: usize,
    pub last_step: Option<u64>,
    pending_steps: Vec<i64>,
    /// The times, and then each column.
    pending: Vec<Vec<f64>>,
    /// Of the same, where they have a second axis.
    widths: Vec<Option<usize>>,
}

impl Timeline {
    pub fn create(file: &File, prefix: &str, time_units: &str, quantities: &[Quantity]) -> hdf5::Result<()> {
        fn list<T: H5Type>(
            file: &File,
            name: &str,
            [long_name, units]: [&str; 2],
            across: Option<&Dataset>,
        ) -> hdf5::Result<Dataset> {
            let width = across.map(|axis| axis.size());
            let chunk: Vec<_> = [CHUNK_LENGTH].into_iter().chain(width).collect();
            let shape: Vec<_> = [Extent::resizable(0)].into_iter().chain(width.map(Extent::fixed)).collect();
            let data = file
                .new_dataset::<T>()
                .chunk(chunk)
                .alloc_time(Some(AllocTime::Early))
                .shape(shape)
                .create(name)?;
            h5::describe(&data, long_name, units).map(|()| data)
        }
        let time = list::<f64>(file, &format!("{prefix}time"), ["time", time_units], None)?;
        h5::make_dimension(&time, &format!("{prefix}time"))?;
        h5::attach_dimensions(
            &list::<i64>(file, &format!("{prefix}step"), ["steps done", "1"], None)?,
            &[&time],
        )?;
        quantities.iter().try_for_each(|quantity| {
            let across = quantity.axis.map(|axis| file.dataset(axis)).transpose()?;
            let data =
                list::<f64>(file, quantity.name, [quantity.long_name, quantity.units], across.as_ref())?;
            h5::attach_dimensions(&data, &[&time].into_iter().chain(&across).collect::<Vec<_>>())
        })
    }

    pub fn open(file: &File, prefix: &str, quantities: &[Quantity]) -> hdf5::Result<Self> {
        let step = file.dataset(&format!("{prefix}step"))?;
        let length = step.size();
        let last_step = length.checked_sub(1).map(|last| step.read_slice_1d::<u64, _>(last..)).transpose()?;
        let columns: Vec<Dataset> =
            quantities.iter().map(|quantity| file.dataset(quantity.name)).collect::<hdf5::Result<_>>()?;
        let widths = columns.iter().map(|column| column.shape().get(1).copied());
        Ok(Self {
            widths: [None].into_iter().chain(widths).collect(),
            time: file.dataset(&format!("{prefix}time"))?,
            step,
            columns,
            length,
            last_step: last_step.map(|last| last[0]),
            pending_steps: Vec::new(),
            pending: vec![Vec::new(); 1 + quantities.len()],
        })
    }

    pub fn datasets(&self) -> impl Iterator<Item = &Dataset> {
        [&self.time, &self.step].into_iter().chain(&self.columns)
    }

    pub fn push(&mut self, Moment { step, time }: Moment, values: &[f64]) {
        assert_eq!(1 + values.len(), self.row_length());
        self.last_step = Some(step);
        self.pending_steps.push(step as i64);
        let mut row = [time].into_iter().chain(values.iter().copied());
        for (column, width) in self.pending.iter_mut().zip(&self.widths) {
            column.extend(row.by_ref().take(width.unwrap_or(1)));
        }
    }

    fn row_length(&self) -> usize {
        self.widths.iter().map(|width| width.unwrap_or(1)).sum()
    }

    /// The most that the file grows by when the pending entries are written.
    pub fn pending_bytes(&self) -> u64 {
        (self.pending_steps.len().next_multiple_of(CHUNK_LENGTH) * 8 * (1 + self.row_length())) as u64
    }

    /// Collective, though only the rank that `writes` gives values.
    pub fn write_pending(&mut self, transfer: &Transfer, writes: bool) -> hdf5::Result<()> {
        let entries = self.length..self.length + self.pending_steps.len();
        if entries.is_empty() {
            return Ok(());
        }
        let (ranges, count) = (std::slice::from_ref(&entries), if writes { entries.len() } else { 0 });
        self.step.resize(entries.end)?;
        transfer.write(&self.step, ranges, &self.pending_steps[..count])?;
        for ((data, values), &width) in
            std::iter::once(&self.time).chain(&self.columns).zip(&mut self.pending).zip(&self.widths)
        {
            let ranges: Vec<_> = [entries.clone()].into_iter().chain(width.map(|width| 0..width)).collect();
            data.resize(ranges.iter().map(|range| range.end).collect::<Vec<_>>())?;
            transfer.write(data, &ranges, &values[..count * width.unwrap_or(1)])?;
            values.clear();
        }
        self.pending_steps.clear();
        self.length = entries.end;
        Ok(())
    }
}
