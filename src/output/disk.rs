//! Writes that last, and whose every failure is heard.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use halite_base::{Context, Error, Result};

pub(super) const DRAFT_EXTENSION: &str = "halite-part";

/// The bytes that this user may still write on the file system of `path`, if it says.
pub fn free_bytes(path: &Path) -> Option<u64> {
    let file = File::open(path).ok()?;
    // SAFETY: the call fills a plain struct.
    let status = unsafe {
        let mut status: libc::statvfs = std::mem::zeroed();
        (libc::fstatvfs(file.as_raw_fd(), &mut status) == 0).then_some(status)?
    };
    (status.f_blocks > 0).then(|| u128::from(status.f_bavail) * u128::from(status.f_frsize))?.try_into().ok()
}

/// Says of a failure which file it hit.
pub(super) fn writing<T>(path: &Path, outcome: io::Result<T>) -> Result<T> {
    outcome.map_err(|cause| {
        Error::failed(match cause.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => format!(
                "no room for {}: {cause}; free some disk space, then try again, with --resume for a run",
                path.display()
            ),
            _ => format!("cannot write {}: {cause}", path.display()),
        })
    })
}

/// A network file system may report a failed write only here, and dropping a `File` would not pass that on.
fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is ours, and is not used again.
    if unsafe { libc::close(file.into_raw_fd()) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Lets other nodes see, and write over, what this process has written. An NFS client sends that on whenever a
/// descriptor is closed; elsewhere it is so already, and this costs nothing.
pub(super) fn hand_over(file: &File) -> io::Result<()> {
    close(file.try_clone()?)
}

/// Sends written bytes on their way to the disk without waiting, so that a later sync finds little left to do. That
/// sync also reports any failure.
pub(super) fn start_writing_back(file: &File, start: u64, bytes: usize) {
    #[cfg(target_os = "linux")]
    // SAFETY: the descriptor is live, and the call touches none of our memory.
    unsafe {
        libc::sync_file_range(file.as_raw_fd(), start as i64, bytes as i64, libc::SYNC_FILE_RANGE_WRITE)
    };
}

/// Returns once the file is on the disk.
fn finish(file: File) -> io::Result<()> {
    file.sync_all()?;
    close(file)
}

/// The same for a file that an overlay has read.
pub(super) fn finish_shared(file: Arc<File>) -> io::Result<()> {
    finish(Arc::into_inner(file).expect("the overlay has been dropped"))
}

/// Writes into a file that exists. A crash of the machine may undo it, until `sync`.
pub fn write_at(path: &Path, start: u64, bytes: &[u8]) -> Result<()> {
    let write = |file: File| file.write_all_at(bytes, start).and(close(file));
    writing(path, OpenOptions::new().write(true).open(path).and_then(write))
}

pub fn sync(path: &Path) -> Result<()> {
    writing(path, OpenOptions::new().write(true).open(path).and_then(finish))
}

pub(super) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome.or_fail(format_args!("cannot remove {}", path.display())),
    }
}

/// A file under another name, which is removed unless it is published.
pub(super) struct Draft {
    pub path: PathBuf,
    target: PathBuf,
}

impl Draft {
    pub fn path_for(target: &Path) -> PathBuf {
        target.with_added_extension(DRAFT_EXTENSION)
    }

    pub fn create(target: &Path) -> io::Result<(Self, File)> {
        Self::create_at(Self::path_for(target), target)
    }

    pub fn create_at(path: PathBuf, target: &Path) -> io::Result<(Self, File)> {
        let file = OpenOptions::new().read(true).write(true).create(true).truncate(true).open(&path)?;
        Ok((Self { path, target: target.into() }, file))
    }

    /// Gives the target these bytes, so that it holds either all of the old or all of the new.
    pub fn publish_as((draft, file): (Self, File), bytes: &[u8]) -> io::Result<()> {
        file.write_all_at(bytes, 0)?;
        finish(file)?;
        draft.publish()
    }

    /// Returns once the new name is on the disk.
    pub fn publish(self) -> io::Result<()> {
        fs::rename(&self.path, &self.target)?;
        let folder = File::open(Path::new(".").join(self.target.with_file_name("")));
        match folder.and_then(finish) {
            // Some file systems cannot sync a folder, and some folders may be written but not read.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::InvalidInput | ErrorKind::Unsupported | ErrorKind::PermissionDenied
                ) =>
            {
                Ok(())
            }
            outcome => outcome,
        }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}

/// Whether another program has the file open for writing. HDF5's lock tells that across nodes, unless it is
/// switched off; on this node, Linux tells it too.
pub(super) fn has_other_writer(real_path: &Path) -> bool {
    let entries =
        |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let may_write =
        |link: &Path| link.symlink_metadata().is_ok_and(|link| link.permissions().mode() & 0o200 != 0);
    File::open(real_path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
        || entries("/proc".into())
            .flat_map(|process| entries(process.join("fd")))
            .any(|link| link.read_link().is_ok_and(|target| target == real_path) && may_write(&link))
}
