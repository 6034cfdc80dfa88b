//! `fields.h5`: global arrays that all ranks write together, and `fields.xdmf` beside it.
//!
//! The file is only ever appended to, and its chunks are one frame deep, so a full chunk never
//! changes. With that, a [`Journal`] can take the file back to an earlier state.

use hdf5::plist::FileAccessBuilder;
use hdf5::types::FixedUnicode;
use hdf5::{Dataset, Extent, File, OpenMode};

use super::Numbers;
use super::arrays::{ArrayWriter, OpenArrays};
use super::chunk_index::ChunkIndex;
use super::h5::write_list;
use super::labels::{self, axes_of, describe_field, field_builder};
use super::shared_file::{ALIGNMENT, SharedFile};
use super::slabs::{Destination, slab_size, write_field, write_whole_field};
use super::summary::Results;
use super::table::Table;
use super::timeline::{self, FRAMES, SERIES};
use super::xdmf::Xdmf;
use super::{Contents, Folder, Journal, Labels, MAX_NAME_BYTES, NamedAxis, Quantity, Rows, Slabs, h5};
use halite_base::{Error, Result};
use halite_case::tables::Moment;
use halite_comm::Comm;
use halite_grid::{Region, Split, X, Y, Z};
use halite_readers::open_to_read;

/// Blocks of this many cells get chunks of their own, which their ranks then write in one piece.
const LARGE_BLOCK_CELLS: usize = 1 << 20;
/// A reader must inflate a whole chunk for any cell of it.
const COMPRESSED_CHUNK_CELLS: usize = 1 << 20;
/// A table's chunks have a row for this many cells, within these bounds.
const CELLS_PER_CHUNK_ROW: u64 = 4096;
const CHUNK_ROWS: [u64; 2] = [512, 1 << 16];
/// Rows wait in memory until they take this much.
const MAX_PENDING_BYTES: usize = 64 << 20;

/// Every method is collective.
pub struct FieldsFile {
    contents: Contents,
    split: Split,
    /// Of each field, along its stored axes.
    chunks: Vec<Vec<usize>>,
    arrays: OpenArrays,
    frames: usize,
    /// On rank 0, as is the next.
    growing: Option<Growing>,
    xdmf: Option<Xdmf>,
    /// Whether a change was begun and not finished. It must then never be committed.
    is_torn: bool,
    shared: SharedFile,
}

/// The steps of the newest frame and the newest entry of the series.
#[derive(Clone, Copy)]
pub struct LastSteps {
    pub frame: Option<u64>,
    pub series: Option<u64>,
}

/// The data sets that grow.
struct Growing {
    fields: Vec<Dataset>,
    tables: Vec<Table>,
    frames: Option<Table>,
    series: Option<Table>,
}

impl Growing {
    fn open(file: &File, contents: &Contents) -> hdf5::Result<Self> {
        let frames = contents.has_frames.then(|| timeline::open(file, FRAMES, &contents.frame_scalars));
        let series = contents.has_series().then(|| timeline::open(file, SERIES, &contents.series));
        let tables = contents.tables.iter().map(|rows| Table::open(file, &columns(rows)));
        Ok(Self {
            fields: contents
                .fields
                .iter()
                .map(|field| file.dataset(field.name))
                .collect::<hdf5::Result<_>>()?,
            tables: tables.collect::<hdf5::Result<_>>()?,
            frames: frames.transpose()?,
            series: series.transpose()?,
        })
    }

    fn all_tables(&mut self) -> impl Iterator<Item = &mut Table> {
        self.tables.iter_mut().chain(&mut self.series).chain(&mut self.frames)
    }

    fn chunk_indexes(&self) -> hdf5::Result<Vec<ChunkIndex>> {
        let tables = self.tables.iter().chain(&self.series).chain(&self.frames);
        self.fields.iter().chain(tables.flat_map(Table::datasets)).map(ChunkIndex::of).collect()
    }
}

impl FieldsFile {
    /// Starts the file, or with `append` goes on with it, and says how far it has come. A new file with arrays
    /// still needs `publish_blank`.
    pub fn open(
        comm: &Comm,
        folder: &Folder,
        split: &Split,
        contents: &Contents,
        labels: Labels<'_>,
        append: bool,
    ) -> Result<(Self, LastSteps)> {
        // The file keeps the chunks of the split that started it.
        let chunks: Vec<Vec<usize>> = comm.on_root(|| {
            let old = append.then(|| open_to_read(&folder.fields_path()).ok()).flatten();
            let stored =
                |field: &Quantity| Some(old.as_ref()?.dataset(field.name).ok()?.chunk()?[1..].to_vec());
            Ok(contents
                .fields
                .iter()
                .map(|field| stored(field).unwrap_or_else(|| chunk_size(split, contents, field)))
                .collect())
        })?;
        let mode = if append { OpenMode::ReadWrite } else { OpenMode::Create };
        let mut shared = SharedFile::open(comm, &folder.fields_path(), mode, &access(contents, &chunks))?;
        let [last_frame, last_entry] = shared.edit(|structure| {
            let file = &structure.file;
            if append {
                h5::set_text(file, "case", labels.case)
            } else {
                lay_out(file, contents, labels, &chunks)
            }?;
            labels::complete(file, contents)?;
            let last = [timeline::last(file, FRAMES)?, timeline::last(file, SERIES)?];
            Ok(last.map(|last| last.map(|(count, moment)| (count, moment.step))))
        })?;
        let arrays = OpenArrays::open(&shared, contents)?;
        if !append && contents.arrays.is_empty() {
            shared.publish()?;
        }
        let times = shared.keep(|structure| match contents.has_frames {
            true => structure.file.dataset(FRAMES[0])?.read_raw(),
            false => Ok(Vec::new()),
        })?;
        let file = Self {
            contents: contents.clone(),
            split: *split,
            chunks,
            arrays,
            frames: last_frame.map_or(0, |last| last.0),
            growing: shared.keep(|structure| Growing::open(&structure.file, contents))?,
            xdmf: comm.agree(times.map(|times| Xdmf::create(folder, contents, times)).transpose())?,
            is_torn: false,
            shared,
        };
        let [frame, series] = [last_frame, last_entry].map(|last| last.map(|(_, step)| step));
        Ok((file, LastSteps { frame, series }))
    }

    fn change<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outcome = work(self);
        self.is_torn |= outcome.is_err();
        outcome
    }

    pub fn append_frame(&mut self, moment: Moment, scalars: &[f64], source: &mut dyn Slabs) -> Result<()> {
        self.change(|Self { contents, split, chunks, frames, growing, shared, .. }| {
            shared.keep(|_| {
                let Growing { fields, frames: table, .. } =
                    growing.as_mut().expect("rank 0 has the data sets");
                timeline::push(table.as_mut().expect("the contents have frames"), moment, scalars);
                fields.iter().try_for_each(|data| data.resize([&[*frames + 1], &data.shape()[1..]].concat()))
            })?;
            contents.fields.iter().zip(&*chunks).try_for_each(|(field, chunk)| {
                write_field(
                    shared,
                    (field, Destination::Frame { frame: *frames, chunk }),
                    (contents, split),
                    source,
                )
            })
        })?;
        self.frames += 1;
        self.flush()?;
        self.shared.comm.agree(self.xdmf.as_mut().map_or(Ok(()), |xdmf| xdmf.append(moment.time)))
    }

    /// Writes fields that have no time axis.
    pub fn write_fields(&mut self, fields: &[Quantity], source: &mut dyn Slabs) -> Result<()> {
        self.change(|Self { contents, split, shared, .. }| {
            fields.iter().try_for_each(|field| write_whole_field(shared, field, (contents, split), source))
        })
    }

    /// Fills a new file's arrays with NaN, and only then gives it its name.
    pub fn publish_blank(&mut self) -> Result<()> {
        self.change(|file| file.fill_with_nan(&|_| vec![Vec::new()]).and_then(|()| file.shared.publish()))
    }

    /// Fills the parts that `parts_of` gives for each array, as indexes into its leading axes.
    pub fn fill_with_nan(&self, parts_of: &dyn Fn(&str) -> Vec<Vec<usize>>) -> Result<()> {
        self.arrays.fill_with_nan(&self.shared, parts_of)
    }

    /// Not collective.
    pub fn arrays(&self) -> ArrayWriter<'_> {
        self.arrays.writer(&self.shared)
    }

    /// Takes rank 0's values.
    pub fn write_list(&mut self, list: &Quantity, values: &[f64]) -> Result<()> {
        let axis = list.axis.expect("a list has an axis");
        let write = |file: &File| {
            if !file.link_exists(axis) {
                let numbers: Vec<i64> = (0..values.len() as i64).collect();
                h5::make_dimension(&write_list(file, axis, ("number of the entry", "1"), &numbers)?, axis)?;
            }
            let words = (list.long_name, list.units);
            let data = match list.is_whole {
                true => write_list(
                    file,
                    list.name,
                    words,
                    &Vec::from_iter(values.iter().map(|&value| value as i64)),
                ),
                false => write_list(file, list.name, words, values),
            };
            h5::attach_dimensions(&data?, &[&file.dataset(axis)?])
        };
        self.change(|this| this.shared.edit(|structure| write(&structure.file)))
    }

    /// The file takes rank 0's entry, with the next frame or `flush`. Gives the entry's scalars, as results.
    pub fn append_series(&mut self, moment: Moment, entry: &Numbers) -> Result<Results> {
        let (contents, mut pending_bytes) = (&self.contents, 0);
        if let Some(growing) = &mut self.growing {
            growing
                .series
                .iter_mut()
                .for_each(|table| timeline::push(table, moment, &entry.row(&contents.series)));
            for (table, Rows { axis, columns }) in growing.tables.iter_mut().zip(&contents.tables) {
                let count =
                    columns.first().map_or(0, |first| entry.of(first).len() / contents.width_of(first));
                let (given, first) = (entry.find(axis), table.rows());
                let numbers = (0..count).map(|row| given.map_or((first + row) as f64, |given| given[row]));
                table.push(count, numbers.chain(entry.row(columns)));
            }
            pending_bytes = growing.all_tables().map(|table| table.pending_bytes()).sum();
        }
        let scalars = contents.series.iter().filter(|series| series.axis.is_none());
        let results = scalars.map(|series| series.result(entry.of(series)[0])).collect();
        if self.shared.comm.max([(pending_bytes > MAX_PENDING_BYTES).into()]) == [1] {
            self.flush()?;
        }
        Ok(results)
    }

    pub fn flush(&mut self) -> Result<()> {
        self.change(|Self { growing, shared, .. }| {
            shared.keep(|_| {
                growing.iter_mut().flat_map(Growing::all_tables).try_for_each(Table::write_pending)
            })?;
            shared.commit()
        })
    }

    /// Returns once the file is on the disk.
    pub fn sync(&mut self) -> Result<()> {
        self.flush()?;
        self.change(|this| this.shared.sync())
    }

    /// Puts the file on the disk, and gives rank 0 the means to return to this state.
    pub fn journal(&mut self) -> Result<Option<Journal>> {
        self.sync()?;
        let Self { contents, growing, arrays, shared, .. } = self;
        let layout = shared.keep(|structure| {
            let [arrays, mut constants] = arrays.extents();
            for field in &contents.constant_fields {
                let data = structure.file.dataset(field.name)?;
                constants.extend(data.offset().map(|start| start..start + data.storage_size()));
            }
            Ok((growing.as_ref().expect("rank 0 has the data sets").chunk_indexes()?, [arrays, constants]))
        })?;
        let record = layout.map(|(indexes, extents)| Journal::record(&shared.path, &indexes, &extents));
        shared.comm.agree(record.transpose())
    }

    /// After a failed write, the file stays as it was at its last commit.
    pub fn close(mut self) -> Result<()> {
        let flushed =
            if self.is_torn { Err(Error::failed("a write to fields.h5 has failed")) } else { self.flush() };
        let Self { growing, xdmf, shared, .. } = self;
        drop(growing);
        if flushed.is_err() {
            shared.abandon();
            return flushed;
        }
        let comm = shared.comm.clone();
        shared.close()?;
        comm.agree(xdmf.map_or(Ok(()), Xdmf::finish))
    }
}

fn access(contents: &Contents, chunks: &[Vec<usize>]) -> FileAccessBuilder {
    let mut access = FileAccessBuilder::new();
    // `ChunkIndex` reads this format, and it has no flag that a killed writer would leave set.
    access.libver_earliest();
    let bytes_of = |(field, chunk): (_, &Vec<usize>)| {
        (chunk.iter().product::<usize>() * contents.value_bytes(field)) as u64
    };
    let chunk_bytes: Vec<u64> = contents.fields.iter().zip(chunks).map(bytes_of).collect();
    // Padding would land in the journal, so align only where everything else comes in whole units too.
    if contents.compression == 0
        && chunk_bytes.iter().any(|&bytes| bytes >= ALIGNMENT)
        && chunk_bytes.iter().all(|&bytes| bytes.is_multiple_of(ALIGNMENT) || bytes.is_power_of_two())
    {
        access.alignment(ALIGNMENT, ALIGNMENT).meta_block_size(ALIGNMENT).small_data_block_size(ALIGNMENT);
    }
    access
}

fn columns(rows: &Rows) -> Vec<Quantity> {
    [&[rows.axis], &rows.columns[..]].concat()
}

/// Along the field's stored axes.
fn chunk_size(split: &Split, contents: &Contents, field: &Quantity) -> Vec<usize> {
    let place = contents.place_of(field);
    let (largest, whole) = (place.split(split).region(0).size(), place.region.size());
    let block = Region::of_size(std::array::from_fn(|axis| largest[axis].min(whole[axis])));
    place.stored(match contents.compression {
        0 if block.cells() < LARGE_BLOCK_CELLS => slab_size(&place.region),
        0 => slab_size(&block),
        _ => block.slab_size(COMPRESSED_CHUNK_CELLS, [X, Y, Z]),
    })
}

/// Creates every data set, still empty.
fn lay_out(file: &File, contents: &Contents, labels: Labels<'_>, chunks: &[Vec<usize>]) -> hdf5::Result<()> {
    labels.write(file, contents)?;
    for NamedAxis { name, long_name, names } in &contents.named_axes {
        let names = names.iter().map(|name| name.parse().map_err(|error| format!("{name}: {error}")));
        let names: Vec<FixedUnicode<MAX_NAME_BYTES>> = names.collect::<std::result::Result<_, _>>()?;
        h5::make_dimension(&write_list(file, name, (long_name, "1"), &names)?, name)?;
    }
    if contents.has_frames {
        timeline::create(file, FRAMES, contents.time_units, &contents.frame_scalars)?;
    }
    if contents.has_series() {
        timeline::create(file, SERIES, contents.time_units, &contents.series)?;
    }
    let chunk_rows =
        (contents.grid.cells() / CELLS_PER_CHUNK_ROW).next_power_of_two().clamp(CHUNK_ROWS[0], CHUNK_ROWS[1]);
    contents.tables.iter().try_for_each(|rows| Table::create(file, &columns(rows), chunk_rows as usize))?;
    for (field, chunk) in contents.fields.iter().zip(chunks) {
        let axes = axes_of(file, field, contents, Some(FRAMES[0]))?;
        let extents: Vec<Extent> = [Extent::resizable(0)]
            .into_iter()
            .chain(axes[1..].iter().map(|axis| Extent::fixed(axis.size())))
            .collect();
        let builder = field_builder(file, field, contents);
        let builder =
            if contents.compression > 0 { builder.shuffle().deflate(contents.compression) } else { builder };
        let data = builder.chunk([&[1], &chunk[..]].concat()).shape(extents).create(field.name)?;
        describe_field(&data, field, contents, &axes)?;
    }
    Ok(())
}
