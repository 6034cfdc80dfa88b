//! `fields.h5`: global arrays that all ranks write together, and `fields.xdmf` beside it.
//!
//! The file is only ever appended to, and its chunks are one frame deep, so a full chunk never
//! changes. With that, a [`Journal`] can take the file back to an earlier state.

use hdf5::plist::dataset_create::AllocTime;
use hdf5::types::FixedUnicode;
use hdf5::{Dataset, Extent, OpenMode};

use super::arrays::{ArrayWriter, OpenArrays};
use super::chunk_index::ChunkIndex;
use super::shared_file::{ALIGNMENT, SharedFile, describe_field, rounds, slab_size};
use super::timeline::Timeline;
use super::xdmf::Xdmf;
use super::{Contents, Folder, Journal, Labels, MAX_NAME_BYTES, NamedAxis, Quantity, Slabs, h5};
use crate::case::tables::Moment;
use crate::comm::Comm;
use crate::error::Result;
use crate::grid::{Grid, Region, Split, X, Y, Z};
use crate::readers::{Attribute, open_to_read};

/// Blocks of this many cells get chunks of their own, which their ranks then write in one piece.
const LARGE_BLOCK_CELLS: usize = 1 << 20;
/// A reader must inflate a whole chunk for any cell of it.
const COMPRESSED_CHUNK_CELLS: usize = 1 << 20;

/// Every method is collective.
pub struct FieldsFile {
    contents: Contents,
    fields: Vec<Dataset>,
    arrays: OpenArrays,
    rounds: Vec<Region>,
    frames: Option<Timeline>,
    series: Option<Timeline>,
    /// On rank 0.
    xdmf: Option<Xdmf>,
    shared: SharedFile,
}

impl FieldsFile {
    /// Starts the file, or with `append` goes on with it.
    pub fn open(
        comm: &Comm,
        folder: &Folder,
        split: &Split,
        contents: &Contents,
        labels: Labels<'_>,
        append: bool,
    ) -> Result<Self> {
        // The file keeps the chunks of the split that started it.
        let stored = comm.on_root(|| Ok(append.then(|| stored_chunk_size(folder, contents)).flatten()))?;
        let chunk = stored.unwrap_or_else(|| chunk_size(split, contents));
        let chunk_bytes = (chunk.iter().product::<usize>() * contents.precision.bytes()) as u64;
        let mode = if append { OpenMode::ReadWrite } else { OpenMode::Create };
        let shared = SharedFile::open(comm, &folder.fields_path(), mode, |access| {
            // `ChunkIndex` reads this format, and it has no flag that a killed writer would leave set.
            access.libver_earliest();
            // Padding would land in the journal, so align only where everything else comes in whole units too.
            if contents.compression == 0
                && !contents.fields.is_empty()
                && chunk_bytes.is_multiple_of(ALIGNMENT)
            {
                access
                    .alignment(ALIGNMENT, ALIGNMENT)
                    .meta_block_size(ALIGNMENT)
                    .small_data_block_size(ALIGNMENT);
            }
        })?;
        shared.reserve(
            labels.case.len() as u64
                + if append { 0 } else { contents.array_bytes() }
                + (16 * usize::from(contents.has_lattice()) * contents.grid.shape.iter().sum::<usize>()
                    + MAX_NAME_BYTES * contents.named_axes.iter().map(|axis| axis.names.len()).sum::<usize>())
                    as u64,
        )?;
        let file = &shared.file;
        shared.guard(if append {
            h5::set_text(file, "case", labels.case)
        } else {
            lay_out(&shared, contents, labels, chunk)
        })?;

        let fields: Vec<Dataset> =
            shared.guard(contents.fields.iter().map(|field| file.dataset(field.name)).collect())?;
        let frames = shared.guard(
            contents.has_frames.then(|| Timeline::open(file, "", &contents.frame_scalars)).transpose(),
        )?;
        let series = (!contents.series.is_empty()).then(|| Timeline::open(file, "series_", &contents.series));
        let series = shared.guard(series.transpose())?;
        let times = shared.guard(frames.as_ref().map_or(Ok(Vec::new()), |frames| frames.time.read_raw()))?;
        let xdmf = comm.agree(comm.is_root().then(|| Xdmf::create(folder, contents, times)).transpose())?;

        let arrays = shared.guard(OpenArrays::open(file, contents))?;
        let rounds = if fields.is_empty() { Vec::new() } else { rounds(split, comm.rank(), chunk) };
        Ok(Self { contents: contents.clone(), fields, arrays, rounds, frames, series, xdmf, shared })
    }

    pub fn last_frame_step(&self) -> Option<u64> {
        self.frames.as_ref()?.last_step
    }

    pub fn last_series_step(&self) -> Option<u64> {
        self.series.as_ref()?.last_step
    }

    pub fn append_frame(&mut self, moment: Moment, scalars: &[f64], source: &mut dyn Slabs) -> Result<()> {
        let frames = self.frames.as_mut().expect("the contents have frames");
        let (frame, shared) = (frames.length, &self.shared);
        shared.reserve(self.contents.bytes(1, 0))?;
        for (data, field) in self.fields.iter().zip(&self.contents.fields) {
            shared
                .guard(data.resize([vec![frame + 1], self.contents.grid_of(field).file_shape()].concat()))?;
            shared.write_field(data, (field, Some(frame)), &self.contents, &self.rounds, source)?;
        }
        frames.push(moment, scalars);
        self.flush()?;
        self.shared.comm.agree(self.xdmf.as_mut().map_or(Ok(()), |xdmf| xdmf.append(moment.time)))
    }

    /// Writes fields that have no time axis.
    pub fn write_fields(&mut self, fields: &[Quantity], split: &Split, source: &mut dyn Slabs) -> Result<()> {
        self.shared.reserve(self.contents.bytes_of(fields))?;
        fields
            .iter()
            .try_for_each(|field| self.shared.write_whole_field(field, &self.contents, split, source))
    }

    /// Not collective.
    pub fn arrays(&self) -> ArrayWriter<'_> {
        self.arrays.writer(&self.shared)
    }

    pub fn write_list(&mut self, list: &Quantity, values: &[f64]) -> Result<()> {
        let (shared, axis) = (&self.shared, list.axis.expect("a list has an axis"));
        shared.reserve(16 * values.len() as u64)?;
        let write = || {
            if !shared.file.link_exists(axis) {
                let numbers: Vec<i64> = (0..values.len() as i64).collect();
                h5::make_dimension(&shared.write_list(axis, ("number of the entry", "1"), &numbers)?, axis)?;
            }
            let words = (list.long_name, list.units);
            let data = match list.is_whole {
                true => shared.write_list(
                    list.name,
                    words,
                    &values.iter().map(|&value| value as i64).collect::<Vec<_>>(),
                ),
                false => shared.write_list(list.name, words, values),
            };
            h5::attach_dimensions(&data?, &[&shared.file.dataset(axis)?])
        };
        shared.guard(write())
    }

    /// The entry reaches the file with the next frame or `flush`.
    pub fn append_series(&mut self, moment: Moment, values: &[f64]) {
        if let Some(series) = &mut self.series {
            series.push(moment, values);
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        let shared = &self.shared;
        shared.reserve(self.series.iter().chain(&self.frames).map(Timeline::pending_bytes).sum())?;
        for timeline in self.series.iter_mut().chain(&mut self.frames) {
            shared.guard(timeline.write_pending(&shared.transfer, shared.comm.is_root()))?;
        }
        shared.guard(shared.file.flush())
    }

    /// Puts the file on the disk, and gives rank 0 the means to return to this state.
    pub fn journal(&mut self) -> Result<Option<Journal>> {
        self.flush()?;
        let lists = self.series.iter().chain(&self.frames).flat_map(Timeline::datasets);
        let indexes: Vec<ChunkIndex> =
            self.shared.guard(self.fields.iter().chain(lists).map(ChunkIndex::of).collect())?;
        let comm = &self.shared.comm;
        comm.barrier();
        comm.agree(
            comm.is_root()
                .then(|| Journal::record(&self.shared.path, &indexes, &self.arrays.extents))
                .transpose(),
        )
    }

    pub fn close(mut self) -> Result<()> {
        let flushed = self.flush();
        let Self { fields, arrays, frames, series, xdmf, shared, .. } = self;
        drop((fields, arrays, frames, series));
        let comm = shared.comm.clone();
        flushed.and(shared.close())?;
        comm.agree(xdmf.map_or(Ok(()), Xdmf::finish))
    }
}

fn stored_chunk_size(folder: &Folder, contents: &Contents) -> Option<[usize; 3]> {
    let chunk =
        open_to_read(&folder.fields_path()).ok()?.dataset(contents.fields.first()?.name).ok()?.chunk()?;
    Some(std::array::from_fn(|axis| chunk[1..].iter().rev().nth(axis).copied().unwrap_or(1)))
}

fn chunk_size(split: &Split, contents: &Contents) -> [usize; 3] {
    let block = split.region(0);
    match contents.compression {
        0 if block.cells() < LARGE_BLOCK_CELLS => slab_size(&split.grid.region()),
        0 => slab_size(&block),
        _ => block.slab_size(COMPRESSED_CHUNK_CELLS, [X, Y, Z]),
    }
}

/// Creates every data set, still empty.
fn lay_out(
    shared: &SharedFile,
    contents: &Contents,
    labels: Labels<'_>,
    chunk: [usize; 3],
) -> hdf5::Result<()> {
    let file = &shared.file;
    shared.label(labels, contents)?;
    for NamedAxis { name, long_name, names } in &contents.named_axes {
        // Text of varying length cannot be written through MPI-IO.
        let names = names.iter().map(|name| name.parse().map_err(|error| format!("{name}: {error}")));
        let names: Vec<FixedUnicode<MAX_NAME_BYTES>> = names.collect::<std::result::Result<_, _>>()?;
        h5::make_dimension(&shared.write_list(name, (long_name, "1"), &names)?, name)?;
    }
    if contents.has_frames {
        Timeline::create(file, "", contents.time_units, &contents.frame_scalars)?;
    }
    if !contents.series.is_empty() {
        Timeline::create(file, "series_", contents.time_units, &contents.series)?;
    }
    for field in &contents.fields {
        let grid = contents.grid_of(field);
        let axes = ["time"]
            .into_iter()
            .chain(contents.axes_of(field))
            .map(|name| file.dataset(name))
            .collect::<hdf5::Result<Vec<_>>>()?;
        let extents: Vec<Extent> = [Extent::resizable(0)]
            .into_iter()
            .chain(grid.file_shape().into_iter().map(Extent::fixed))
            .collect();
        let chunk = std::array::from_fn(|axis| chunk[axis].min(grid.shape[axis]));
        let builder = shared.field_builder(field, contents);
        let builder =
            if contents.compression > 0 { builder.shuffle().deflate(contents.compression) } else { builder };
        // Several ranks can go on only with a data set that is allocated as it grows.
        let builder = builder.alloc_time(Some(AllocTime::Early));
        let chunk = [vec![1], Grid { shape: chunk, ..grid }.file_shape()].concat();
        let data = builder.chunk(chunk).shape(extents).create(field.name)?;
        describe_field(&data, field, contents, &axes.iter().collect::<Vec<_>>())?;
    }
    for list in &contents.axis_lists {
        let data = shared.write_list(list.name, (list.long_name, &list.units), &list.values)?;
        h5::attach_dimensions(&data, &[&file.dataset(list.axis)?])?;
    }
    if !contents.grid_mapping.is_empty() {
        let crs = file.new_dataset::<i32>().create("crs")?;
        h5::describe(&crs, "coordinate system of source_x and source_y", "1")?;
        for (name, value) in contents.grid_mapping.iter().filter(|(name, _)| crs.attr(name).is_err()) {
            match value {
                Attribute::Text(text) => h5::set_text(&crs, name, &text.replace('\0', ""))?,
                Attribute::Numbers(numbers) => {
                    drop(crs.new_attr_builder().with_data(numbers).create(&**name)?)
                }
            }
        }
    }
    Ok(())
}
