//! `checkpoint-<step>.h5`: a run's state in global layout, complete or absent.
//!
//! Beside the state's fields it has `resume_record`, a list of bytes: a hash of the rest, the length
//! of a JSON text, that text, and the journal's bytes. Each number takes 8 bytes, little-endian.
//! `resume_ledger`, if there is one, holds rank 0's own state, whose hash is in that text.

use std::collections::BTreeMap;
use std::path::Path;

use hdf5::plist::FileAccessBuilder;
use hdf5::{H5Type, Hyperslab, OpenMode, SliceOrIndex};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::arrays::OpenArrays;
use super::h5::unreadable;
use super::h5::write_list;
use super::shared_file::{ALIGNMENT, SharedFile};
use super::slabs::{file_ranges, slab_size, write_whole_field};
use super::summary::Results;
use super::{ArrayWriter, Contents, Folder, Journal, Labels, Slabs};
use halite_base::version::refuse_newer;
use halite_base::{Error, Result};
use halite_comm::Comm;
use halite_device::StoredField;
use halite_grid::{Precision, Split};
use halite_readers::open_to_read;

const RECORD_NAME: &str = "resume_record";
const ROOT_STATE_NAME: &str = "resume_ledger";

/// All that a checkpoint holds besides its fields and its journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub step: u64,
    pub case: String,
    /// A hash of each file that the case reads, by its key.
    pub inputs: BTreeMap<String, u64>,
    /// The model's hash of the fields.
    pub checksum: u64,
    #[serde(rename = "memo")]
    pub restart_data: Value,
    /// If rank 0 has state of its own.
    #[serde(default, rename = "ledger_hash")]
    pub root_state_hash: Option<u64>,
    /// Whether the unwritten parts of the arrays in `fields.h5` are NaN. Release 0.1 left them 0.
    #[serde(default)]
    pub unwritten_is_nan: bool,
    pub results: Results,
    pub invocations: Vec<Value>,
}

/// Where a checkpoint's fields and arrays come from.
pub trait State: Slabs {
    /// Writes this rank's parts of the arrays.
    fn save_arrays(&mut self, file: &mut ArrayWriter<'_>) -> Result<()>;
}

pub struct Checkpoint<'a> {
    pub labels: Labels<'a>,
    pub step: u64,
    pub state: &'a Contents,
    pub scalars: &'a [f64],
}

/// What a checkpoint holds besides the state. What rank 0 alone has is `None` on the others.
pub struct Rest {
    pub record: Record,
    pub journal: Option<Journal>,
    pub root_state: Option<Vec<u8>>,
}

impl Checkpoint<'_> {
    /// The `rest` is asked for last, as another thread may still be making it. The file gets its name, and older ones
    /// go, only once every rank has synced its part and read it back. Collective.
    pub fn write(
        self,
        (comm, split): (&Comm, &Split),
        folder: &Folder,
        source: &mut dyn State,
        rest: impl FnOnce() -> Result<Rest>,
    ) -> Result<Record> {
        let (state, step, mut access) = (self.state, self.step, FileAccessBuilder::new());
        // This format has checksums on its metadata.
        access.libver_v18().alignment(16 * ALIGNMENT, ALIGNMENT);
        comm.on_root(|| folder.make_way_for_checkpoint(step))?;
        let shared =
            SharedFile::open(comm, &folder.checkpoint_path(step), OpenMode::Create, &access)?.verified();
        shared.edit(|structure| self.write_heading(&structure.file))?;
        state
            .fields
            .iter()
            .try_for_each(|field| write_whole_field(&shared, field, (state, split), source))?;
        comm.or_abort(source.save_arrays(&mut OpenArrays::open(&shared, state)?.writer(&shared)))?;
        let mut rest = rest()?;
        rest.record.root_state_hash = rest.root_state.as_deref().map(xxh3_64);
        shared.edit(|structure| rest.write(&structure.file))?;
        shared.close()?;
        comm.on_root(|| folder.adopt_checkpoint(step)).map(|()| rest.record)
    }

    fn write_heading(&self, file: &hdf5::File) -> hdf5::Result<()> {
        self.labels.write(file, self.state)?;
        file.new_attr::<i64>().create("step")?.write_scalar(&self.step)?;
        for (scalar, value) in self.state.frame_scalars.iter().zip(self.scalars) {
            write_list(file, scalar.name, (scalar.long_name, scalar.units), &[*value])?;
        }
        Ok(())
    }
}

impl Rest {
    fn write(&self, file: &hdf5::File) -> hdf5::Result<()> {
        let write =
            |name, bytes: &[u8]| file.new_dataset::<u8>().shape(bytes.len()).create(name)?.write_raw(bytes);
        self.root_state.iter().try_for_each(|bytes| write(ROOT_STATE_NAME, bytes))?;
        self.journal.iter().try_for_each(|journal| write(RECORD_NAME, &encode(&self.record, journal)))
    }
}

fn encode(record: &Record, journal: &Journal) -> Vec<u8> {
    let text = serde_json::to_vec(&serde_json::json!({ "run": record, "journal": journal }))
        .expect("a record is plain data");
    let body = [&(text.len() as u64).to_le_bytes(), &text[..], &journal.bytes].concat();
    [&xxh3_64(&body).to_le_bytes(), &body[..]].concat()
}

fn decode(bytes: &[u8]) -> Option<(Record, Journal)> {
    #[derive(Deserialize)]
    struct Text {
        run: Record,
        journal: Journal,
    }
    let (_, body) =
        bytes.split_first_chunk().filter(|(hash, body)| u64::from_le_bytes(**hash) == xxh3_64(body))?;
    let (length, rest) = body.split_first_chunk()?;
    let (text, journal_bytes) = rest.split_at_checked(u64::from_le_bytes(*length) as usize)?;
    let Text { run, mut journal } = serde_json::from_slice(text).ok()?;
    journal.bytes = journal_bytes.to_vec();
    Some((run, journal))
}

/// An error of `Exit::Failed` means that the checkpoint is damaged; a refusal, that it must not be passed over.
pub fn read_record(path: &Path) -> Result<(Record, Journal)> {
    let file = open_to_read(path).map_err(|error| unreadable(path, error))?;
    let version: u64 = file
        .attr("format_version")
        .and_then(|version| version.read_scalar())
        .map_err(|error| unreadable(path, error))?;
    refuse_newer(path.display(), Some(version))?;
    let bytes = file
        .dataset(RECORD_NAME)
        .and_then(|data| data.read_raw())
        .map_err(|error| unreadable(path, error))?;
    decode(&bytes).ok_or_else(|| Error::failed("its record does not match its checksum"))
}

pub fn read_root_state(path: &Path, hash: u64) -> Result<Vec<u8>> {
    let bytes = open_to_read(path).and_then(|file| file.dataset(ROOT_STATE_NAME)?.read_raw());
    Some(bytes.map_err(|error| unreadable(path, error))?)
        .filter(|bytes| xxh3_64(bytes) == hash)
        .ok_or_else(|| Error::failed("its extra state does not match its checksum"))
}

/// Fills this rank's block of a field. Each rank reads by itself.
pub fn read_field(path: &Path, name: &str, layer: Option<usize>, field: &mut StoredField<'_>) -> Result<()> {
    fn read<T: H5Type + bytemuck::Pod>(
        data: &hdf5::Dataset,
        layer: Option<usize>,
        field: &mut StoredField<'_>,
    ) -> Result<()> {
        let block = field.block.local().moved(field.block.origin());
        for slab in block.pieces(slab_size(&block)) {
            let part: Vec<_> = layer
                .map(|layer| layer..layer + 1)
                .into_iter()
                .chain(file_ranges(&field.block.grid, &slab))
                .map(SliceOrIndex::from)
                .collect();
            let values: ndarray::ArrayD<T> = data
                .read_slice(Hyperslab::from(part))
                .map_err(|error| unreadable(data.filename().as_ref(), error))?;
            // A failing GPU says nothing against the checkpoint.
            field
                .write(&slab, bytemuck::cast_slice(values.as_slice().expect("HDF5 reads in C order")))
                .map_err(Error::into_refusal)?;
        }
        Ok(())
    }
    let data =
        open_to_read(path).and_then(|file| file.dataset(name)).map_err(|error| unreadable(path, error))?;
    match field.precision {
        Precision::F32 => read::<f32>(&data, layer, field),
        Precision::F64 => read::<f64>(&data, layer, field),
    }
}
