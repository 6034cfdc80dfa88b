//! Taking `fields.h5` back to a checkpoint, whatever a kill has left of it.
//!
//! HDF5 rewrites its metadata in place, so a flush does not make a file safe. A journal therefore
//! keeps every byte outside the full chunks, the arrays and the constant fields, about 100 for each chunk. Writing those back and
//! cutting the file to its old length restores it exactly, and may itself be interrupted.

use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hdf5::OpenMode;
use hdf5::plist::FileAccessBuilder;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Folder;
use super::chunk_index::{ChunkIndex, read_range, recorded_end};
use super::disk::{self, Draft};
use super::file_driver::OverlaidFile;
use super::overlay::Overlay;
use super::timeline::{self, FRAMES};
use halite_base::{Context, Result};
use halite_case::tables::Moment;
use halite_readers::open_to_read;

const SAMPLES: usize = 32;
const SAMPLE_BYTES: u64 = 256 << 10;
/// The slots, a prime, and the bytes of the cache that saves a reader from inflating a chunk twice.
const CHUNK_CACHE: (usize, usize) = (100_003, 256 << 20);

#[derive(Default, Serialize, Deserialize)]
pub struct Journal {
    length: u64,
    kept: Vec<Range<u64>>,
    /// The starts of some full chunks, with their hashes. They tell whether a file is still this one.
    samples: Vec<(Range<u64>, u64)>,
    /// What lay in `kept`.
    #[serde(skip)]
    pub(super) bytes: Vec<u8>,
}

impl Journal {
    /// The file must be on the disk. Parts of `arrays` may still be written, and so only `constants` can be sampled.
    pub(super) fn record(
        path: &Path,
        indexes: &[ChunkIndex],
        [arrays, constants]: &[Vec<Range<u64>>; 2],
    ) -> Result<Self> {
        let record = || -> io::Result<Self> {
            let file = File::open(path)?;
            let mut chunks = indexes
                .iter()
                .map(|index| index.full_chunks(&file))
                .collect::<io::Result<Vec<_>>>()?
                .concat();
            chunks.extend(arrays.iter().chain(constants).cloned());
            chunks.sort_by_key(|chunk| chunk.start);
            let length = file.metadata()?.len();

            let starts = [0].into_iter().chain(chunks.iter().map(|chunk| chunk.end));
            let gaps = starts
                .zip(chunks.iter().map(|chunk| chunk.start).chain([length]))
                .map(|(start, end)| start..end);
            let kept: Vec<_> = gaps.filter(|gap| !gap.is_empty()).collect();
            let bytes =
                kept.iter().map(|gap| read_range(&file, gap)).collect::<io::Result<Vec<_>>>()?.concat();

            chunks.retain(|chunk| !arrays.contains(chunk));
            let sampled = chunks.iter().rev().step_by(chunks.len().div_ceil(SAMPLES).max(1));
            let starts = sampled.map(|chunk| chunk.start..chunk.end.min(chunk.start + SAMPLE_BYTES));
            let samples = starts
                .map(|start| Ok((start.clone(), xxh3_64(&read_range(&file, &start)?))))
                .collect::<io::Result<_>>()?;
            Ok(Self { length, kept, samples, bytes })
        };
        record().or_fail(format_args!("cannot note the state of {}", path.display()))
    }

    /// Whether the file at `path` still has the chunks that this journal relies on.
    pub fn fits(&self, path: &Path) -> Result<bool> {
        let file = File::open(path).or_refuse(format_args!("cannot read {}", path.display()))?;
        let intact = |(range, hash): &(Range<u64>, u64)| {
            read_range(&file, range).is_ok_and(|bytes| xxh3_64(&bytes) == *hash)
        };
        Ok(file.metadata().is_ok_and(|file| file.len() >= self.needed_length())
            && self.samples.iter().all(intact))
    }

    /// Closing the file may have cut unused space from its end.
    fn needed_length(&self) -> u64 {
        self.kept.last().filter(|last| last.end == self.length).map_or(self.length, |last| last.start)
    }

    /// Whether the file claims to end before this journal's chunks do.
    pub(super) fn is_beyond_recorded_end(&self, path: &Path) -> bool {
        File::open(path)
            .ok()
            .and_then(|file| recorded_end(&file))
            .is_some_and(|end| end < self.needed_length())
    }

    fn laid_over(&self, file: Arc<File>) -> io::Result<Overlay> {
        let (mut overlay, mut bytes) = (Overlay::of(file)?, &self.bytes[..]);
        for gap in &self.kept {
            let kept = bytes.split_off(..(gap.end - gap.start) as usize).expect("the record's hash has held");
            overlay.write(gap.start, kept);
        }
        overlay.set_length(self.length);
        Ok(overlay)
    }

    /// The file as `roll_back` would leave it, though nothing is written.
    pub(super) fn view(&self, path: &Path) -> Option<hdf5::File> {
        let overlay = self.laid_over(File::open(path).ok()?.into()).ok()?;
        let mut access = FileAccessBuilder::new();
        access.chunk_cache(CHUNK_CACHE.0, CHUNK_CACHE.1, 0.0);
        Some(OverlaidFile::open(overlay, OpenMode::Read, &access).ok()?.file)
    }

    /// The last frame that `roll_back` would drop, if any. It is `Moment::NEVER` if the file is too torn to tell.
    pub fn last_dropped_frame(&self, path: &Path) -> Option<Moment> {
        let last = |file: Option<hdf5::File>| timeline::last(&file?, FRAMES).ok();
        match (last(self.view(path)), last(open_to_read(path).ok())) {
            // The model has no frames.
            (Some(None), _) => None,
            (Some(kept), Some(stored)) if kept == stored => None,
            (Some(Some((_, kept))), Some(Some((_, stored)))) if stored.step > kept.step => Some(stored),
            _ => Some(Moment::NEVER),
        }
    }

    /// The run goes on in a copy if it `keeps_old`, and if another program has the file open for writing. That program
    /// would write its stale idea of the file as it closes, and then harms only the old one. Gives the name that is kept.
    pub fn roll_back(&self, path: &Path, keeps_old: bool) -> Result<Option<PathBuf>> {
        let path = &disk::writing(path, path.canonicalize())?;
        let restore = |file: File| {
            let file = Arc::new(file);
            self.laid_over(file.clone())?.commit(|bytes, start| file.write_all_at(bytes, start))?;
            disk::finish_shared(file)
        };
        if !keeps_old && !disk::has_other_writer(path) {
            return disk::writing(path, OpenOptions::new().write(true).open(path).and_then(restore))
                .map(|()| None);
        }
        if !keeps_old {
            log::info!("another program has {} open for writing, so a copy takes its place", path.display());
        }
        let copy = || {
            let (draft, mut file) = Draft::create(path)?;
            io::copy(&mut File::open(path)?.take(self.length), &mut file)?;
            restore(file).map(|()| draft)
        };
        let draft = disk::writing(path, copy())?;
        let kept = keeps_old.then(|| Folder::link_aside(path, "abandoned")).transpose()?;
        disk::writing(path, draft.publish()).map(|()| kept)
    }
}
