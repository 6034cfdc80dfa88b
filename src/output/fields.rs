//! `fields.h5`: global arrays that all ranks write together, and `fields.xdmf` beside it.
//!
//! The file is only ever appended to, and its chunks are one frame deep, so a full chunk never
//! changes. With that, a [`Journal`] can take the file back to an earlier state.

use hdf5::plist::dataset_create::AllocTime;
use hdf5::types::FixedUnicode;
use hdf5::{Dataset, Extent, OpenMode};

use super::Numbers;
use super::arrays::{ArrayWriter, OpenArrays};
use super::chunk_index::ChunkIndex;
use super::shared_file::{ALIGNMENT, SharedFile, describe_field, rounds, slab_size};
use super::summary::Results;
use super::table::Table;
use super::timeline::{FRAMES, SERIES, Timeline};
use super::xdmf::Xdmf;
use super::{Contents, Folder, Journal, Labels, MAX_NAME_BYTES, NamedAxis, Quantity, Rows, Slabs, h5};
use halite_base::Result;
use halite_case::tables::Moment;
use halite_comm::Comm;
use halite_grid::{Region, Split, X, Y, Z};
use halite_readers::{Attribute, open_to_read};

/// Blocks of this many cells get chunks of their own, which their ranks then write in one piece.
const LARGE_BLOCK_CELLS: usize = 1 << 20;
/// A reader must inflate a whole chunk for any cell of it.
const COMPRESSED_CHUNK_CELLS: usize = 1 << 20;
/// A table's chunks have a row for this many cells, within these bounds.
const CELLS_PER_CHUNK_ROW: u64 = 4096;
const CHUNK_ROWS: [u64; 2] = [512, 1 << 16];
/// Rows wait in memory until they take this much.
const MAX_PENDING_BYTES: u64 = 64 << 20;

/// Every method is collective.
pub struct FieldsFile {
    contents: Contents,
    /// Each with the slabs that this rank writes.
    fields: Vec<(Dataset, Vec<Region>)>,
    arrays: OpenArrays,
    tables: Vec<Table>,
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
        let chunk_bytes = contents.fields.iter().zip(&chunks).map(|(field, chunk)| {
            (chunk.iter().product::<usize>() * if field.is_whole { 4 } else { contents.precision.bytes() })
                as u64
        });
        let chunk_bytes: Vec<u64> = chunk_bytes.collect();
        let mode = if append { OpenMode::ReadWrite } else { OpenMode::Create };
        let shared = SharedFile::open(comm, &folder.fields_path(), mode, |access| {
            // `ChunkIndex` reads this format, and it has no flag that a killed writer would leave set.
            access.libver_earliest();
            // Padding would land in the journal, so align only where everything else comes in whole units too.
            if contents.compression == 0
                && chunk_bytes.iter().any(|&bytes| bytes >= ALIGNMENT)
                && chunk_bytes.iter().all(|&bytes| bytes.is_multiple_of(ALIGNMENT) || bytes.is_power_of_two())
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
                + (32 * usize::from(contents.has_lattice()) * contents.grid.shape.iter().sum::<usize>()
                    + MAX_NAME_BYTES * contents.named_axes.iter().map(|axis| axis.names.len()).sum::<usize>())
                    as u64,
        )?;
        let file = &shared.file;
        shared.guard(if append {
            h5::set_text(file, "case", labels.case)
        } else {
            lay_out(&shared, contents, labels, &chunks)
        })?;

        let open_field = |(field, chunk): (&Quantity, &Vec<usize>)| {
            let place = contents.place_of(field);
            Ok((file.dataset(field.name)?, rounds(&place.split(split), comm.rank(), place.widened(chunk))))
        };
        let fields = shared.guard(contents.fields.iter().zip(&chunks).map(open_field).collect())?;
        let frames = shared.guard(
            contents.has_frames.then(|| Timeline::open(file, FRAMES, &contents.frame_scalars)).transpose(),
        )?;
        let series = shared.guard(
            contents.has_series().then(|| Timeline::open(file, SERIES, &contents.series)).transpose(),
        )?;
        let tables =
            shared.guard(contents.tables.iter().map(|rows| Table::open(file, &columns(rows))).collect())?;
        let times =
            shared.guard(frames.as_ref().map_or(Ok(Vec::new()), |_| file.dataset(FRAMES[0])?.read_raw()))?;
        let xdmf = comm.agree(comm.is_root().then(|| Xdmf::create(folder, contents, times)).transpose())?;

        let arrays = shared.guard(OpenArrays::open(file, contents))?;
        Ok(Self { contents: contents.clone(), fields, arrays, tables, frames, series, xdmf, shared })
    }

    pub fn last_frame_step(&self) -> Option<u64> {
        self.frames.as_ref()?.last_step
    }

    pub fn last_series_step(&self) -> Option<u64> {
        self.series.as_ref()?.last_step
    }

    pub fn append_frame(&mut self, moment: Moment, scalars: &[f64], source: &mut dyn Slabs) -> Result<()> {
        let frames = self.frames.as_mut().expect("the contents have frames");
        let (frame, shared) = (frames.table.rows(), &self.shared);
        shared.reserve(self.contents.bytes(1, 0))?;
        for ((data, rounds), field) in self.fields.iter().zip(&self.contents.fields) {
            let place = self.contents.place_of(field);
            shared.guard(data.resize([vec![frame + 1], place.stored(place.grid.shape)].concat()))?;
            shared.write_field(data, (field, Some(frame)), &self.contents, rounds, source)?;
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

    /// The tables take rank 0's rows. The entry reaches the file with the next frame or `flush`. Gives its
    /// scalars, as results.
    pub fn append_series(&mut self, moment: Moment, entry: &Numbers) -> Result<Results> {
        let (contents, comm) = (&self.contents, &self.shared.comm);
        self.series.iter_mut().for_each(|series| series.push(moment, &entry.row(&contents.series)));
        for (table, rows) in self.tables.iter_mut().zip(&contents.tables) {
            let columns = if comm.is_root() { &rows.columns[..] } else { &[] };
            let own = columns.first().map_or(0, |first| entry.of(first).len() / contents.width_of(first));
            let numbers = (table.rows()..table.rows() + own).map(|number| number as f64);
            table.push(comm.max([own as u64])[0] as usize, numbers.chain(entry.row(columns)));
        }
        let scalars = contents.series.iter().filter(|series| series.axis.is_none());
        let results = scalars.map(|series| series.result(entry.of(series)[0])).collect();
        if self.pending_bytes() > MAX_PENDING_BYTES {
            self.flush()?;
        }
        Ok(results)
    }

    fn growing_tables(&self) -> impl Iterator<Item = &Table> {
        self.series.iter().chain(&self.frames).map(|timeline| &timeline.table).chain(&self.tables)
    }

    fn pending_bytes(&self) -> u64 {
        self.growing_tables().map(Table::pending_bytes).sum()
    }

    pub fn flush(&mut self) -> Result<()> {
        let shared = &self.shared;
        shared.reserve(self.pending_bytes())?;
        let timelines = self.series.iter_mut().chain(&mut self.frames).map(|timeline| &mut timeline.table);
        for table in self.tables.iter_mut().chain(timelines) {
            shared.guard(table.write_pending(&shared.transfer, shared.comm.is_root()))?;
        }
        shared.guard(shared.file.flush())
    }

    /// Puts the file on the disk, and gives rank 0 the means to return to this state.
    pub fn journal(&mut self) -> Result<Option<Journal>> {
        self.flush()?;
        let growing =
            self.fields.iter().map(|field| &field.0).chain(self.growing_tables().flat_map(Table::datasets));
        let indexes: Vec<ChunkIndex> = self.shared.guard(growing.map(ChunkIndex::of).collect())?;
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
        let Self { fields, arrays, tables, frames, series, xdmf, shared, .. } = self;
        drop((fields, arrays, tables, frames, series));
        let comm = shared.comm.clone();
        flushed.and(shared.close())?;
        comm.agree(xdmf.map_or(Ok(()), Xdmf::finish))
    }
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
fn lay_out(
    shared: &SharedFile,
    contents: &Contents,
    labels: Labels<'_>,
    chunks: &[Vec<usize>],
) -> hdf5::Result<()> {
    let file = &shared.file;
    shared.label(labels, contents)?;
    super::arrays::lay_out(shared, contents)?;
    for NamedAxis { name, long_name, names } in &contents.named_axes {
        // Text of varying length cannot be written through MPI-IO.
        let names = names.iter().map(|name| name.parse().map_err(|error| format!("{name}: {error}")));
        let names: Vec<FixedUnicode<MAX_NAME_BYTES>> = names.collect::<std::result::Result<_, _>>()?;
        h5::make_dimension(&shared.write_list(name, (long_name, "1"), &names)?, name)?;
    }
    if contents.has_frames {
        Timeline::create(file, FRAMES, contents.time_units, &contents.frame_scalars)?;
    }
    if contents.has_series() {
        Timeline::create(file, SERIES, contents.time_units, &contents.series)?;
    }
    let chunk_rows =
        (contents.grid.cells() / CELLS_PER_CHUNK_ROW).next_power_of_two().clamp(CHUNK_ROWS[0], CHUNK_ROWS[1]);
    contents.tables.iter().try_for_each(|rows| Table::create(file, &columns(rows), chunk_rows as usize))?;
    for (field, chunk) in contents.fields.iter().zip(chunks) {
        let names =
            [FRAMES[0]].into_iter().chain(contents.place_of(field).axes.into_iter().map(|axis| axis.1));
        let axes = names.map(|name| file.dataset(name)).collect::<hdf5::Result<Vec<_>>>()?;
        let extents: Vec<Extent> = [Extent::resizable(0)]
            .into_iter()
            .chain(axes[1..].iter().map(|axis| Extent::fixed(axis.size())))
            .collect();
        let builder = shared.field_builder(field, contents);
        let builder =
            if contents.compression > 0 { builder.shuffle().deflate(contents.compression) } else { builder };
        // Several ranks can go on only with a data set that is allocated as it grows.
        let builder = builder.alloc_time(Some(AllocTime::Early));
        let data = builder.chunk([&[1], &chunk[..]].concat()).shape(extents).create(field.name)?;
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
