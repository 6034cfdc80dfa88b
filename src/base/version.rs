//! The versions that halite's files carry.

use std::fmt::Display;

use crate::{Error, Result};

/// Of `fields.h5`, checkpoints, `summary.json` and `study.json`. `tests/release-1` has files of version 1.
pub const FORMAT_VERSION: u32 = 1;
pub const HALITE_VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn refuse_newer(file: impl Display, version: Option<u64>) -> Result<()> {
    match version.filter(|&version| version > FORMAT_VERSION.into()) {
        Some(version) => Err(Error::refused(format!(
            "{file} has format version {version}, and this halite knows {FORMAT_VERSION}; use a newer halite"
        ))),
        None => Ok(()),
    }
}
