//! An HDF5 file that all ranks write together: what `fields.h5` and checkpoints have in common.
//!
//! Rank 0 alone runs HDF5, which keeps the file's structure in memory until a commit, and says where values go. Each
//! rank writes its values there by itself. So no rank waits inside a library, and each failure reaches a verdict.

use std::cell::{Cell, RefCell};
use std::fs::{File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hdf5::OpenMode;
use hdf5::plist::FileAccessBuilder;
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

use super::chunk_index::read_range;
use super::disk::{self, Draft};
use super::file_driver::OverlaidFile;
use super::lock::is_at;
use super::overlay::Overlay;
use halite_base::{Context, Error, Result};
use halite_comm::Comm;

/// The stripes of parallel file systems are multiples of this.
pub const ALIGNMENT: u64 = 1 << 20;
/// A file is read back in pieces that fit the cache.
const HASHED_BYTES: usize = 256 << 10;

/// Methods are collective unless they say otherwise.
pub struct SharedFile {
    pub comm: Comm,
    pub path: PathBuf,
    /// On rank 0.
    structure: Option<OverlaidFile>,
    writer: Writer,
    /// On rank 0, while a new file has another name.
    draft: Option<Draft>,
}

/// Some bytes of the file, and their hash.
type Hashed = (Range<u64>, u64);

/// One rank's way into the file.
struct Writer {
    file: Arc<File>,
    /// What it wrote, if that is to be read back.
    hashes: Option<RefCell<Vec<Hashed>>>,
    /// Since the last commit. A rank that has not leaves the file system alone.
    has_written: Cell<bool>,
}

impl Writer {
    fn write(&self, bytes: &[u8], start: u64) -> io::Result<()> {
        if let Some(hashes) = &self.hashes {
            let pieces = (start..).step_by(HASHED_BYTES).zip(bytes.chunks(HASHED_BYTES));
            hashes
                .borrow_mut()
                .extend(pieces.map(|(at, piece)| (at..at + piece.len() as u64, xxh3_64(piece))));
        }
        self.has_written.set(true);
        self.file.write_all_at(bytes, start)?;
        if bytes.len() as u64 >= ALIGNMENT {
            disk::start_writing_back(&self.file, start, bytes.len());
        }
        Ok(())
    }
}

impl SharedFile {
    /// A new file gets its name from `publish` or `close`.
    pub fn open(comm: &Comm, path: &Path, mode: OpenMode, access: &FileAccessBuilder) -> Result<Self> {
        let is_new = mode == OpenMode::Create;
        let created = (is_new && comm.is_root()).then(|| Draft::create(path)).transpose();
        let (draft, created) = comm.agree(disk::writing(path, created))?.unzip();
        let open = || {
            let name = if is_new { Draft::path_for(path) } else { path.into() };
            let file =
                Arc::new(created.map_or_else(|| OpenOptions::new().read(true).write(true).open(name), Ok)?);
            // This lock admits HDF5's readers and keeps out its writers. It also stops an NFS client from widening a
            // write to whole pages, over another rank's bytes. Some file systems have no locks.
            file.try_lock_shared().ok();
            let structure =
                || OverlaidFile::open(Overlay::of(file.clone())?, mode, access).map_err(io::Error::other);
            Ok((
                comm.is_root().then(structure).transpose()?,
                Writer { file, hashes: None, has_written: false.into() },
            ))
        };
        let (structure, writer) = comm.agree(disk::writing(path, open()))?;
        Ok(Self { comm: comm.clone(), path: path.into(), structure, writer, draft })
    }

    /// Makes `close` read back all that is written from here on. No byte may be written twice. Not collective.
    pub fn verified(mut self) -> Self {
        self.writer.hashes = Some(RefCell::default());
        self
    }

    /// Runs `work` on rank 0, which keeps the result.
    pub fn keep<T>(&self, work: impl FnOnce(&OverlaidFile) -> hdf5::Result<T>) -> Result<Option<T>> {
        self.comm.agree(self.structure.as_ref().map(|structure| self.work_on(structure, work)).transpose())
    }

    /// Runs `work` on rank 0, and gives all ranks the result.
    pub fn edit<T: Serialize + DeserializeOwned>(
        &self,
        work: impl FnOnce(&OverlaidFile) -> hdf5::Result<T>,
    ) -> Result<T> {
        self.comm.on_root(|| self.work_on(self.structure.as_ref().expect("rank 0 has the structure"), work))
    }

    fn work_on<T>(
        &self,
        structure: &OverlaidFile,
        work: impl FnOnce(&OverlaidFile) -> hdf5::Result<T>,
    ) -> Result<T> {
        disk::writing(&self.path, structure.state().overlay.check_length())?;
        work(structure).or_fail(format_args!("cannot write {}", self.path.display()))
    }

    /// Not collective.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        disk::writing(&self.path, self.writer.write(bytes, address))
    }

    /// For bytes that others will soon replace, and that are therefore not hurried to the disk. Not collective.
    pub fn write_placeholder(&self, address: u64, bytes: &[u8]) -> Result<()> {
        disk::writing(&self.path, self.writer.file.write_all_at(bytes, address))
    }

    /// Sets a box of the array of `shape` that lies at `address`, in as few writes as can be. All is in C order.
    /// Not collective.
    pub fn write_box(
        &self,
        address: u64,
        shape: &[usize],
        ranges: &[Range<usize>],
        bytes: &[u8],
    ) -> Result<()> {
        assert!(
            shape.len() == ranges.len() && ranges.iter().zip(shape).all(|(range, &size)| range.end <= size)
        );
        let count = |ranges: &[Range<usize>]| ranges.iter().map(Range::len).product::<usize>();
        let width = bytes.len() / count(ranges);
        let last_cut = (0..shape.len()).rfind(|&axis| ranges[axis].len() < shape[axis]).unwrap_or(0);
        bytes.chunks(width * count(&ranges[last_cut..])).enumerate().try_for_each(|(mut run, bytes)| {
            let (mut index, mut stride) = (0, 1);
            for (axis, range) in ranges.iter().enumerate().rev() {
                let places = if axis < last_cut { range.len() } else { 1 };
                index += (range.start + run % places) * stride;
                run /= places;
                stride *= shape[axis];
            }
            self.write(address + (index * width) as u64, bytes)
        })
    }

    /// Writes the structure, which shows readers the values that the ranks have written.
    pub fn commit(&self) -> Result<()> {
        if self.comm.size() > 1 {
            let handed =
                if self.writer.has_written.take() { disk::hand_over(&self.writer.file) } else { Ok(()) };
            self.comm.agree(disk::writing(&self.path, handed))?;
        }
        let commit = |structure: &OverlaidFile| {
            if self.draft.is_none() && !is_at(&self.writer.file, &self.path) {
                return Err(Error::failed(format!(
                    "{} was moved or replaced during the run; --resume goes on from the last checkpoint",
                    self.path.display()
                )));
            }
            let flushed = structure.file.flush().map_err(io::Error::other);
            let write = |bytes: &[u8], start| self.writer.write(bytes, start);
            disk::writing(&self.path, flushed.and_then(|()| structure.state().overlay.commit(write)))
        };
        self.comm.agree(self.structure.as_ref().map_or(Ok(()), commit))
    }

    pub fn publish(&mut self) -> Result<()> {
        self.commit()?;
        publish(&self.comm, &self.path, self.draft.take())
    }

    /// Returns once every rank's writes are on the disk.
    pub fn sync(&self) -> Result<()> {
        self.comm.agree(disk::writing(&self.path, self.writer.file.sync_all()))
    }

    /// Returns once the file is on the disk, under its name. Its data sets must have been dropped.
    pub fn close(self) -> Result<()> {
        let Self { comm, path, structure, writer, draft } = self;
        let commit = |structure: OverlaidFile| {
            structure.close().map_err(io::Error::other)?.commit(|bytes, start| writer.write(bytes, start))
        };
        comm.agree(disk::writing(&path, structure.map_or(Ok(()), commit)))?;
        let closed = match writer.hashes {
            Some(hashes) => finish_and_read_back(writer.file, &Draft::path_for(&path), &hashes.into_inner()),
            None => disk::finish_shared(writer.file),
        };
        comm.agree(disk::writing(&path, closed))?;
        publish(&comm, &path, draft)
    }

    /// Leaves the file at its last commit, and gives back the room taken since. Not collective.
    pub fn abandon(self) {
        // The job is already failing, with a better cause than this could give.
        self.structure.map(|structure| structure.state().overlay.abandon().ok());
    }
}

fn publish(comm: &Comm, path: &Path, draft: Option<Draft>) -> Result<()> {
    comm.agree(disk::writing(path, draft.map_or(Ok(()), Draft::publish)))
}

/// The sync answers for the disk, and the reading for what reached the file. As the sync only waits, the reading
/// costs no time beside it.
fn finish_and_read_back(file: Arc<File>, path: &Path, hashes: &[Hashed]) -> io::Result<()> {
    let reader = File::open(path)?;
    std::thread::scope(|scope| {
        let reading = std::thread::Builder::new().spawn_scoped(scope, || read_back(&reader, hashes))?;
        disk::finish_shared(file).and(reading.join().expect("a panic ends the job"))
    })
}

fn read_back(file: &File, hashes: &[Hashed]) -> io::Result<()> {
    hashes.iter().try_for_each(|(range, hash)| match xxh3_64(&read_range(file, range)?) == *hash {
        true => Ok(()),
        false => {
            Err(io::Error::other(format!("the bytes from {} on do not read back as written", range.start)))
        }
    })
}
