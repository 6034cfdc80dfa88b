//! How halite tells its own files from a user's of the same name. Whatever replaces or removes a file asks here.
//!
//! A file is known by its content and not by a list, so files of earlier releases and of killed jobs are known too.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::disk::{self, Draft};
use halite_base::{Error, Result};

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

    /// halite makes no links, so a link is the user's wherever it leads.
    pub fn is_on(self, path: &Path) -> bool {
        let mut head = Vec::new();
        path.symlink_metadata().is_ok_and(|file| file.is_file())
            && File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).is_ok()
            && head.starts_with(self.start)
            && self.marks.iter().all(|mark| String::from_utf8_lossy(&head).contains(mark))
    }

    /// Refuses a name that another's file has.
    pub fn claim(self, path: &Path) -> Result<()> {
        if self.is_on(path) { Ok(()) } else { Self::claim_unused(path) }
    }

    /// Refuses a name that any file has.
    pub fn claim_unused(path: &Path) -> Result<()> {
        if path.symlink_metadata().is_err() {
            return Ok(());
        }
        Err(Error::refused(format!(
            "{} is not halite's own, or is damaged, and would be replaced; move it away, or choose another --out",
            path.display()
        )))
    }

    /// Writes a file whole, in place of any of halite's own.
    pub fn write(self, path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
        self.claim(path).map_err(|error| Error::failed(error.message))?;
        disk::writing(path, Draft::create(path).and_then(|draft| Draft::publish_as(draft, bytes.as_ref())))
    }

    /// Leaves another's file alone.
    pub fn remove(self, path: &Path) -> Result<()> {
        if self.is_on(path) { disk::remove(path) } else { Ok(()) }
    }
}
