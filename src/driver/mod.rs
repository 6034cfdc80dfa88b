//! Running a case: choosing the machine, the one run loop, and its progress and timers.

mod faults;
pub mod fit;
mod machine;
mod progress;
mod run;
pub mod schedule;

use std::path::{Path, PathBuf};

pub use self::machine::{Backend, Machine, MachineOptions};
pub use self::run::{RunOptions, run};
use crate::case::{Document, Overrides, read_text};
use crate::comm::Comm;
use crate::error::Result;
use crate::models::{self, Model};

/// A case that has passed its checks.
pub struct Case {
    pub path: PathBuf,
    pub model_name: &'static str,
    pub model: Box<dyn Model>,
    /// With overrides, absolute paths and defaults filled in.
    pub text: String,
}

impl Case {
    /// Collective.
    pub fn load(comm: &Comm, path: &Path, overrides: &Overrides) -> Result<Self> {
        let text = comm.on_root(|| read_text(path))?;
        let read = || {
            let mut document = Document::parse(path, text, overrides)?;
            let (model_name, model) = models::read(&mut document.root())?;
            Ok(Self { path: path.to_owned(), model_name, model, text: document.to_toml() })
        };
        comm.agree(read())
    }
}
