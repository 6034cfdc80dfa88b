//! Running a case: choosing the machine, the one run loop, its checkpoints and its stops.

pub mod emulation;
pub mod fit;
mod history;
mod machine;
mod progress;
mod recorder;
mod run;
pub mod schedule;
mod sources;
mod stepper;
mod stops;
pub mod tracking;

use std::path::Path;

pub use self::history::{Existing, History};
pub use self::machine::{Backend, Machine, MachineOptions};
pub use self::run::{Ending, RunOptions, run};
pub use self::stops::{CheckpointEvery, StopOptions, guess_checkpoint_seconds};
use halite_base::Result;
use halite_case::{Document, Overrides, read_text};
use halite_comm::Comm;
use halite_model::{Catalog, Model};
use halite_output::{CASE_HEADING, Labels};

/// A case that has passed its checks.
pub struct Case {
    pub catalog: &'static Catalog,
    pub model_name: &'static str,
    pub model: Box<dyn Model>,
    /// With overrides, absolute paths and defaults filled in.
    pub text: String,
}

impl Case {
    /// Collective.
    pub fn load(comm: &Comm, catalog: &'static Catalog, path: &Path, overrides: &Overrides) -> Result<Self> {
        let text = comm.on_root(|| read_text(path, "case file"))?;
        comm.agree(Self::parse(catalog, path, text, overrides))
    }

    pub fn parse(
        catalog: &'static Catalog,
        path: &Path,
        text: String,
        overrides: &Overrides,
    ) -> Result<Self> {
        let mut document = Document::parse(path, text, overrides)?;
        let (model_name, model) = catalog.read(&mut document.root())?;
        Ok(Self { catalog, model_name, model, text: format!("{CASE_HEADING}{}", document.to_toml()) })
    }

    fn hash(&self) -> String {
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(self.text.as_bytes()))
    }

    fn labels(&self) -> Labels<'_> {
        Labels { model: self.model_name, case: &self.text }
    }
}
