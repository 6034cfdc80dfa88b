//! Taking `fields.h5` back to a checkpoint, whatever a kill has left of it.
//!
//! HDF5 rewrites its metadata in place, so a flush does not make a file safe. A journal therefore
//! keeps every byte outside the full chunks and the arrays, about 100 for each chunk. Writing those back and
//! cutting the file to its old length restores it exactly, and may itself be interrupted.

use std::fs::{File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::chunk_index::{ChunkIndex, read};
use halite_base::{Context, Result};

const SAMPLES: usize = 32;
const SAMPLE_BYTES: u64 = 256 << 10;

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
    /// The file must have been flushed. Parts of `arrays` may still be written, and so only `axes` can be sampled.
    pub(super) fn record(
        path: &Path,
        indexes: &[ChunkIndex],
        [arrays, axes]: &[Vec<Range<u64>>; 2],
    ) -> Result<Self> {
        let record = || -> io::Result<Self> {
            let file = File::open(path)?;
            file.sync_all()?;
            let mut chunks = indexes
                .iter()
                .map(|index| index.full_chunks(&file))
                .collect::<io::Result<Vec<_>>>()?
                .concat();
            chunks.extend(arrays.iter().chain(axes).cloned());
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
        // Closing the file may have cut unused space from its end.
        let needed =
            self.kept.last().filter(|last| last.end == self.length).map_or(self.length, |last| last.start);
        let intact = |(range, hash): &(Range<u64>, u64)| {
            read_range(&file, range).is_ok_and(|bytes| xxh3_64(&bytes) == *hash)
        };
        Ok(file.metadata().is_ok_and(|file| file.len() >= needed) && self.samples.iter().all(intact))
    }

    pub fn roll_back(&self, path: &Path) -> Result<()> {
        let restore = || {
            let (file, mut bytes) = (OpenOptions::new().write(true).open(path)?, &self.bytes[..]);
            for gap in &self.kept {
                let (here, rest) = bytes.split_at((gap.end - gap.start) as usize);
                file.write_all_at(here, gap.start)?;
                bytes = rest;
            }
            file.set_len(self.length)?;
            file.sync_all()
        };
        restore().or_fail(format_args!("cannot take {} back to the checkpoint", path.display()))
    }
}

fn read_range(file: &File, range: &Range<u64>) -> io::Result<Vec<u8>> {
    read(file, range.start, (range.end - range.start) as usize)
}
