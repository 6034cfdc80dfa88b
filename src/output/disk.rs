//! Room on the disk, and writes that last.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::Path;

use halite_base::text;
use halite_base::{Context, Result};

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

/// Makes sure that the file can grow by `bytes`.
pub(super) fn reserve(path: &Path, bytes: u64) -> Result<()> {
    let claim = || {
        let file = OpenOptions::new().write(true).open(path)?;
        let length = file.metadata()?.len();
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: the call fills a plain struct.
        unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
        if length + bytes > limit.rlim_cur {
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
        match allocate_beyond_end(&file, length, bytes) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOSPC | libc::EDQUOT | libc::EFBIG)) => {
                // Gives back the part that was granted.
                file.set_len(length).and(Err(error))
            }
            Err(_) if free_bytes(path).is_some_and(|free| free < bytes) => {
                Err(io::Error::from_raw_os_error(libc::ENOSPC))
            }
            _ => Ok(()),
        }
    };
    claim().or_fail(format_args!(
        "no room for {} more in {}; free some disk space, then --resume",
        text::bytes(bytes),
        path.display()
    ))
}

#[cfg(target_os = "linux")]
fn allocate_beyond_end(file: &File, end: u64, bytes: u64) -> io::Result<()> {
    // SAFETY: the call touches no memory of ours.
    match unsafe { libc::fallocate(file.as_raw_fd(), libc::FALLOC_FL_KEEP_SIZE, end as i64, bytes as i64) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(not(target_os = "linux"))]
fn allocate_beyond_end(_: &File, _: u64, _: u64) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Gives back what was reserved and not used, and waits until the file is on the disk.
pub(super) fn settle(path: &Path) -> Result<()> {
    let settle = || {
        let file = OpenOptions::new().write(true).open(path)?;
        file.set_len(file.metadata()?.len())?;
        file.sync_all()
    };
    settle().or_fail(format_args!("cannot finish {}", path.display()))
}

/// Gives a file new text, so that it holds either all of the old or all of the new.
pub fn replace(path: &Path, text: &str) -> Result<()> {
    let draft = path.with_added_extension("part");
    let write = || {
        let mut file = File::create(&draft)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(&draft, path)
    };
    write()
        .inspect_err(|_| drop(fs::remove_file(&draft)))
        .or_fail(format_args!("cannot write {}", path.display()))
}
