//! `checkpoint-<step>.h5`: a run's state in global layout, complete or absent.
//!
//! Beside the state's fields it has `resume_record`, a list of bytes: a hash of the rest, the length
//! of a JSON text, that text, and the journal's bytes. Each number takes 8 bytes, little-endian.
//! `resume_ledger`, if there is one, holds rank 0's own state, whose hash is in that text.

use std::collections::BTreeMap;
use std::path::Path;

use hdf5::{H5Type, Hyperslab, OpenMode, SliceOrIndex};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::arrays::OpenArrays;
use super::h5::unreadable;
use super::shared_file::{ALIGNMENT, SharedFile, file_ranges, slab_size};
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
    pub results: Results,
    pub invocations: Vec<Value>,
}

/// Where a checkpoint's fields and arrays come from.
pub trait State: Slabs {
    /// Writes this rank's parts of the arrays.
    fn save_arrays(&mut self, file: &mut ArrayWriter<'_>) -> Result<()>;
}

/// What rank 0 alone has is `None` on the others.
pub struct Checkpoint<'a> {
    pub model: &'a str,
    pub state: &'a Contents,
    pub scalars: &'a [f64],
    pub record: &'a Record,
    pub journal: Option<Journal>,
    pub root_state: Option<Vec<u8>>,
}

impl Checkpoint<'_> {
    /// Writes under another name, and renames the file once it is on the disk. Collective.
    pub fn write(self, comm: &Comm, folder: &Folder, split: &Split, source: &mut dyn State) -> Result<()> {
        let draft = folder.draft_checkpoint_path(self.record.step);
        let shared = SharedFile::open(comm, &draft, OpenMode::Create, |access| {
            // This format has checksums on its metadata.
            access.libver_v18().alignment(16 * ALIGNMENT, ALIGNMENT);
        })?;
        let written = self.fill(&shared, split, source).and(shared.close());
        comm.on_root(|| match written {
            Ok(()) => folder.adopt_checkpoint(self.record.step),
            Err(error) => {
                std::fs::remove_file(&draft).ok();
                Err(error)
            }
        })
    }

    fn fill(&self, shared: &SharedFile, split: &Split, source: &mut dyn State) -> Result<()> {
        let (file, state, comm) = (&shared.file, self.state, &shared.comm);
        let record = self.journal.as_ref().map(|journal| encode(self.record, journal)).unwrap_or_default();
        let root_state = self.root_state.as_deref().unwrap_or_default();
        let [record_bytes, root_state_bytes] =
            comm.max([record.len(), root_state.len()].map(|length| length as u64));
        shared.reserve(
            state.state_bytes()
                + 2 * record_bytes
                + root_state_bytes
                + 8 * state.grid.shape.iter().sum::<usize>() as u64,
        )?;

        shared.guard(shared.label(Labels { model: self.model, case: &self.record.case }, state))?;
        shared.guard(super::arrays::lay_out(shared, state))?;
        let write_small = || {
            file.new_attr::<i64>().create("step")?.write_scalar(&self.record.step)?;
            for (scalar, value) in state.frame_scalars.iter().zip(self.scalars) {
                shared.write_list(scalar.name, (scalar.long_name, scalar.units), &[*value])?;
            }
            if root_state_bytes > 0 {
                shared.write_bytes(ROOT_STATE_NAME, root_state_bytes as usize, root_state)?;
            }
            shared.write_bytes(RECORD_NAME, record_bytes as usize, &record)
        };
        shared.guard(write_small())?;

        state.fields.iter().try_for_each(|field| shared.write_whole_field(field, state, split, source))?;
        let arrays = shared.guard(OpenArrays::open(file, state))?;
        comm.or_abort(source.save_arrays(&mut arrays.writer(shared)))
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

/// Fills this rank's block of a field. Each rank reads by itself, since MPI-IO can hang on a damaged file.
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
