//! `fields.h5`: global arrays that all ranks write together, and `fields.xdmf` beside it.
//!
//! The file is only ever appended to. It has HDF5's earliest format, which stays readable when a
//! writer dies, and chunks one frame deep, which never change once they are full.

use std::path::PathBuf;

use hdf5::plist::dataset_create::FillTime;
use hdf5::{Dataset, Extent, File, H5Type};

use super::h5::{self, Transfer};
use super::xdmf::Xdmf;
use super::{FORMAT_VERSION, Folder, HALITE_VERSION};
use crate::comm::Comm;
use crate::error::{Context, Result};
use crate::grid::{AXIS_NAMES, Grid, Precision, Region, X, Y, Z};

/// The most that a rank writes in one call, and the largest chunk. Far below MPI-IO's 2 GiB and
/// HDF5's 4 GiB.
const SLAB_BYTES: usize = 64 << 20;
const LIST_CHUNK_LENGTH: usize = 512;

#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    pub name: &'static str,
    pub long_name: &'static str,
    pub units: &'static str,
}

/// What a run stores.
#[derive(Clone, Debug)]
pub struct Contents {
    pub grid: Grid,
    pub precision: Precision,
    pub length_units: &'static str,
    pub time_units: &'static str,
    /// Arrays over the lattice, in each frame.
    pub fields: Vec<Quantity>,
    /// Numbers that a frame's fields cannot be used without.
    pub frame_scalars: Vec<Quantity>,
    pub series: Vec<Quantity>,
}

impl Contents {
    pub fn bytes(&self, frames: u64, series_entries: u64) -> u64 {
        let row_bytes = |columns: &[Quantity]| 8 * (2 + columns.len() as u64);
        let frame = self.grid.cells() * (self.fields.len() * self.precision.bytes()) as u64
            + row_bytes(&self.frame_scalars);
        let entry = if self.series.is_empty() { 0 } else { row_bytes(&self.series) };
        frame.saturating_mul(frames).saturating_add(entry.saturating_mul(series_entries))
    }
}

/// Every method is collective, and an error inside HDF5 ends a job of several ranks at once.
pub struct FieldsFile {
    comm: Comm,
    path: PathBuf,
    writer: Writer,
    /// On rank 0.
    xdmf: Option<Xdmf>,
}

impl FieldsFile {
    pub fn create(
        comm: &Comm,
        folder: &Folder,
        contents: &Contents,
        model: &str,
        case: &str,
    ) -> Result<Self> {
        let path = folder.fields_path();
        let writer = Writer::create(comm, &path, contents, model, case);
        let writer = comm.or_abort(writer.or_fail(format_args!("cannot create {}", path.display())))?;
        let xdmf = comm.agree(comm.is_root().then(|| Xdmf::create(folder, contents)).transpose())?;
        Ok(Self { comm: comm.clone(), path, writer, xdmf })
    }

    /// Stores a frame. `read(field, region, bytes)` hands over a part of `block`, this rank's global cells.
    pub fn append_frame(
        &mut self,
        (step, time): (u64, f64),
        scalars: &[f64],
        block: &Region,
        read: impl Fn(usize, &Region, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let frame = self.writer.frames.length;
        for field in 0..self.writer.fields.len() {
            let read = |slab: &Region, bytes: &mut [u8]| read(field, slab, bytes);
            match self.writer.precision {
                Precision::F32 => self.write_field::<f32>(field, frame, block, read),
                Precision::F64 => self.write_field::<f64>(field, frame, block, read),
            }?;
        }
        self.writer.frames.push(step, time, scalars);
        self.flush()?;
        self.comm.agree(self.xdmf.as_mut().map_or(Ok(()), |xdmf| xdmf.append(time)))
    }

    /// The entry reaches the file with the next frame or `flush`.
    pub fn append_series(&mut self, (step, time): (u64, f64), values: &[f64]) {
        if let Some(series) = &mut self.writer.series {
            series.push(step, time, values);
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        let outcome = self.writer.flush(self.comm.is_root());
        self.guard(outcome)
    }

    pub fn close(mut self) -> Result<()> {
        self.flush()?;
        let Writer { file, fields, frames, series, .. } = self.writer;
        drop((fields, frames, series));
        self.comm.or_abort(file.close().or_fail(format_args!("cannot close {}", self.path.display())))?;
        self.comm.agree(self.xdmf.map_or(Ok(()), Xdmf::finish))
    }

    fn write_field<T: H5Type + bytemuck::Pod>(
        &self,
        field: usize,
        frame: usize,
        block: &Region,
        read: impl Fn(&Region, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let (data, grid) = (&self.writer.fields[field], self.writer.grid);
        self.guard(data.resize([vec![frame + 1], grid.file_shape()].concat()))?;
        let mut slabs = block.slabs(SLAB_BYTES / size_of::<T>()).collect::<Vec<_>>();
        let [rounds] = self.comm.max([slabs.len() as u64]);
        slabs.resize(rounds as usize, Region::of_size([0; 3]));
        let mut values = vec![T::zeroed(); slabs[0].cells()];
        for slab in slabs {
            let values = &mut values[..slab.cells()];
            if !slab.is_empty() {
                self.comm.or_abort(read(&slab, bytemuck::cast_slice_mut(values)))?;
            }
            let in_space =
                (0..grid.dimensions).rev().map(|axis| slab.start[axis] as usize..slab.end[axis] as usize);
            let ranges: Vec<_> = std::iter::once(frame..frame + 1).chain(in_space).collect();
            self.guard(self.writer.transfer.write(data, &ranges, values))?;
        }
        Ok(())
    }

    fn guard(&self, outcome: hdf5::Result<()>) -> Result<()> {
        self.comm.or_abort(
            outcome.or_fail(format_args!("cannot write {} (is the disk full?)", self.path.display())),
        )
    }
}

struct Writer {
    grid: Grid,
    precision: Precision,
    transfer: Transfer,
    fields: Vec<Dataset>,
    frames: Timeline,
    series: Option<Timeline>,
    file: File,
}

impl Writer {
    fn create(
        comm: &Comm,
        path: &std::path::Path,
        contents: &Contents,
        model: &str,
        case: &str,
    ) -> hdf5::Result<Self> {
        let mut options = File::with_options();
        // Without a lock, readers can look at the file during the run.
        comm.share_file(options.fapl().libver_earliest().file_locking(false));
        let file = options.create(path)?;
        let transfer = Transfer::new(comm.size() > 1)?;
        file.new_attr::<i32>().create("format_version")?.write_scalar(&FORMAT_VERSION)?;
        for (name, text) in [("halite_version", HALITE_VERSION), ("model", model), ("case", case)] {
            h5::set_text(&file, name, text)?;
        }

        let Contents { grid, precision, .. } = *contents;
        let frames = Timeline::create(&file, "", contents.time_units, &contents.frame_scalars)?;
        let series = || Timeline::create(&file, "series_", contents.time_units, &contents.series);
        let series = (!contents.series.is_empty()).then(series).transpose()?;
        let coordinates = (0..grid.dimensions).rev().map(|axis| {
            let (name, cells) = (AXIS_NAMES[axis], grid.shape[axis]);
            let data = file.new_dataset::<f64>().shape(cells).create(name)?;
            let centers: Vec<f64> =
                (0..if comm.is_root() { cells } else { 0 }).map(|i| grid.center(axis, i as isize)).collect();
            transfer.write(&data, std::slice::from_ref(&(0..cells)), &centers)?;
            describe(&data, &format!("cell center along {name}"), contents.length_units)?;
            h5::make_dimension(&data, name).map(|()| data)
        });
        let coordinates = coordinates.collect::<hdf5::Result<Vec<_>>>()?;
        let axes: Vec<&Dataset> = std::iter::once(&frames.time).chain(&coordinates).collect();
        let fields = contents.fields.iter().map(|quantity| {
            let data = match precision {
                Precision::F32 => create_field::<f32>(&file, quantity.name, grid),
                Precision::F64 => create_field::<f64>(&file, quantity.name, grid),
            }?;
            describe(&data, quantity.long_name, quantity.units)?;
            h5::attach_dimensions(&data, &axes).map(|()| data)
        });
        let fields = fields.collect::<hdf5::Result<_>>()?;
        Ok(Self { grid, precision, transfer, fields, frames, series, file })
    }

    fn flush(&mut self, writes_lists: bool) -> hdf5::Result<()> {
        for timeline in std::iter::once(&mut self.frames).chain(&mut self.series) {
            timeline.write_pending(&self.transfer, writes_lists)?;
        }
        self.file.flush()
    }
}

fn create_field<T: H5Type>(file: &File, name: &str, grid: Grid) -> hdf5::Result<Dataset> {
    let chunk = Grid { shape: grid.region().slab_size(SLAB_BYTES / size_of::<T>(), [X, Y, Z]), ..grid };
    let extents: Vec<Extent> = std::iter::once(Extent::resizable(0))
        .chain(grid.file_shape().into_iter().map(Extent::fixed))
        .collect();
    let chunk = [vec![1], chunk.file_shape()].concat();
    file.new_dataset::<T>().chunk(chunk).fill_time(FillTime::Never).shape(extents).create(name)
}

fn describe(data: &Dataset, long_name: &str, units: &str) -> hdf5::Result<()> {
    h5::set_text(data, "long_name", long_name)?;
    h5::set_text(data, "units", units)
}

/// A time axis with its step numbers and the scalars that lie over it.
struct Timeline {
    time: Dataset,
    step: Dataset,
    columns: Vec<Dataset>,
    /// Entries in the file.
    length: usize,
    pending_steps: Vec<i64>,
    /// The times, and then each column.
    pending: Vec<Vec<f64>>,
}

impl Timeline {
    fn create(file: &File, prefix: &str, time_units: &str, quantities: &[Quantity]) -> hdf5::Result<Self> {
        fn list<T: H5Type>(file: &File, name: &str, long_name: &str, units: &str) -> hdf5::Result<Dataset> {
            let data =
                file.new_dataset::<T>().chunk(LIST_CHUNK_LENGTH).shape(Extent::resizable(0)).create(name)?;
            describe(&data, long_name, units).map(|()| data)
        }
        let time = list::<f64>(file, &format!("{prefix}time"), "time", time_units)?;
        h5::make_dimension(&time, &format!("{prefix}time"))?;
        let step = list::<i64>(file, &format!("{prefix}step"), "steps done", "1")?;
        let columns = quantities
            .iter()
            .map(|quantity| list::<f64>(file, quantity.name, quantity.long_name, quantity.units));
        let columns = columns.collect::<hdf5::Result<Vec<_>>>()?;
        columns.iter().chain([&step]).try_for_each(|data| h5::attach_dimensions(data, &[&time]))?;
        Ok(Self {
            time,
            step,
            length: 0,
            pending_steps: Vec::new(),
            pending: vec![Vec::new(); 1 + columns.len()],
            columns,
        })
    }

    fn push(&mut self, step: u64, time: f64, values: &[f64]) {
        assert_eq!(values.len(), self.columns.len());
        self.pending_steps.push(step as i64);
        self.pending
            .iter_mut()
            .zip([time].iter().chain(values))
            .for_each(|(column, &value)| column.push(value));
    }

    fn write_pending(&mut self, transfer: &Transfer, writes: bool) -> hdf5::Result<()> {
        let entries = self.length..self.length + self.pending_steps.len();
        if entries.is_empty() {
            return Ok(());
        }
        let (ranges, count) = (std::slice::from_ref(&entries), if writes { entries.len() } else { 0 });
        self.step.resize(entries.end)?;
        transfer.write(&self.step, ranges, &self.pending_steps[..count])?;
        for (data, values) in std::iter::once(&self.time).chain(&self.columns).zip(&mut self.pending) {
            data.resize(entries.end)?;
            transfer.write(data, ranges, &values[..count])?;
            values.clear();
        }
        self.pending_steps.clear();
        self.length = entries.end;
        Ok(())
    }
}
