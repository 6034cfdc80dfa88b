//! How halite tells its own files from a user's of the same name. Whatever replaces or removes a file asks here.
//!
//! A file is known by its content and not by a list, so files of earlier releases and of killed jobs are known too.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::path::Path;

use super::disk::{self, Draft};
use halite_base::{Context, Error, Result};

const HEAD_BYTES: u64 = 64 << 10;

/// What every file of one kind has, if halite wrote it.
#[derive(Clone, Copy)]
pub struct Signature {
    pub start: &'static [u8],
    /// Each lies somewhere in the file's head.
    pub marks: &'static [&'static str],
}

impl Signature {
    pub const fn starting(start: &'static str) -> Self {
        Self { start: start.as_bytes(), marks: &[] }
    }

    pub fn is_on(self, path: &Path) -> Result<bool> {
        self.is_on_with(path, "")
    }

    /// Whether the file also has `own_mark`. halite makes no symbolic links, so one is the user's wherever it leads.
    pub(super) fn is_on_with(self, path: &Path, own_mark: &str) -> Result<bool> {
        let mut head = Vec::new();
        let read = path.symlink_metadata().and_then(|file| {
            Ok(file.is_file() && File::open(path)?.take(HEAD_BYTES).read_to_end(&mut head).map(|_| true)?)
        });
        let is_file = match read.as_ref().map_err(std::io::Error::kind) {
            Err(ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied) => false,
            _ => read.or_fail(format_args!("cannot read {}", path.display()))?,
        };
        let text = String::from_utf8_lossy(&head);
        Ok(is_file
            && head.starts_with(self.start)
            && self.marks.iter().chain([&own_mark]).all(|mark| text.contains(mark)))
    }

    /// Refuses a name that another's file has.
    pub fn claim(self, path: &Path) -> Result<()> {
        if self.is_on(path)? { Ok(()) } else { Self::claim_unused(path) }
    }

    /// Whether a file that is not of this kind has the name.
    pub(super) fn is_displaced(self, path: &Path) -> Result<bool> {
        Ok(!self.is_on(path)? && path.symlink_metadata().is_ok())
    }

    /// Refuses a name that any file has.
    pub fn claim_unused(path: &Path) -> Result<()> {
        if path.symlink_metadata().is_err() {
            return Ok(());
        }
        Err(Error::refused(format!("{}, or choose another --out", in_the_way(path))))
    }

    /// Writes a file whole, in place of any of halite's own.
    pub fn write(self, path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
        if self.is_displaced(path)? {
            return Err(Error::failed(in_the_way(path)));
        }
        disk::writing(path, Draft::create(path).and_then(|draft| Draft::publish_as(draft, bytes.as_ref())))
    }

    /// The same for a file too large to hold, whose parts are made as it is written.
    pub fn write_parts(self, path: &Path, parts: &mut dyn Iterator<Item = Result<Vec<u8>>>) -> Result<()> {
        if self.is_displaced(path)? {
            return Err(Error::failed(in_the_way(path)));
        }
        let (draft, mut file) = disk::writing(path, Draft::create(path))?;
        for part in parts {
            disk::writing(path, file.write_all(&part?))?;
        }
        disk::writing(path, Draft::publish_as((draft, file), &[]))
    }

    /// Leaves another's file alone.
    pub fn remove(self, path: &Path) -> Result<()> {
        if self.is_on(path)? { disk::remove(path) } else { Ok(()) }
    }
}

fn in_the_way(path: &Path) -> String {
    format!("{} is not halite's own, or is damaged, and would be replaced; move it away", path.display())
}
