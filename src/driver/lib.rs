//! Running a case: choosing the machine, the one run loop, its checkpoints and its stops.

mod background;
pub mod emulation;
pub mod fit;
mod frames;
mod history;
mod machine;
mod mend;
mod placement;
mod progress;
mod recorder;
mod run;
pub mod schedule;
mod sources;
mod stepper;
mod stops;
mod switch;
pub mod tracking;
mod worker;

use std::path::Path;
use std::rc::Rc;

pub use self::history::{Existing, History};
pub use self::machine::{Backend, Machine, MachineOptions};
pub use self::mend::mend;
pub use self::run::{Ending, RunOptions, run};
pub use self::stops::{CheckpointEvery, StopOptions};
use halite_base::Result;
use halite_case::{Difference, Document, Overrides, differences, read_text};
use halite_comm::Comm;
use halite_model::{Catalog, Model};
use halite_output::{CASE_HEADING, Folder, Labels, mending};

/// Each pair says one thing in two ways, and a resumed run may switch between them.
const ALTERNATIVES: [[&str; 2]; 2] = [["run.steps", "run.end_time"], ["output.every", "output.interval"]];

const FOUND_KEY: &str = "\n# From the initial state: ";

/// A case that has passed its checks.
pub struct Case {
    pub catalog: &'static Catalog,
    pub model_name: &'static str,
    pub model: Rc<dyn Model>,
    /// With overrides, absolute paths and defaults filled in.
    pub text: String,
}

impl Case {
    /// If the case is to go on with a run in `resumed`, a key that it leaves out takes the value stored with that run.
    /// So a later release's defaults do not change it. Collective.
    pub fn load(
        comm: &Comm,
        catalog: &'static Catalog,
        (path, overrides): (&Path, &Overrides),
        resumed: Option<&Folder>,
    ) -> Result<Self> {
        let stored_in = |folder: &Folder| {
            mending::last_checkpoint(folder).ok().flatten().map(|last| last.0.case).or_else(|| folder.case())
        };
        let (text, stored) =
            comm.on_root(|| Ok((read_text(path, "case file")?, resumed.and_then(stored_in))))?;
        let alone = Self::parse(catalog, path, text.clone(), overrides);
        let inheriting = |stored: String| {
            // A key that only the stored case sets can be unset too.
            let [own, old] =
                [&text, &stored].map(|text| Document::parse(path, text.clone(), &Overrides::default()));
            let (own, old) = (own.ok()?, old.ok()?);
            let unset =
                overrides.unset.iter().filter(|key| own.sets(key) || !old.sets(key)).cloned().collect();
            let mut document =
                Document::parse(path, text, &Overrides { set: overrides.set.clone(), unset }).ok()?;
            let replaced =
                ALTERNATIVES.iter().filter(|pair| pair.iter().any(|key| document.sets(key))).flatten();
            let except: Vec<&str> =
                replaced.copied().chain(overrides.unset.iter().map(String::as_str)).collect();
            let without = alone.as_ref().map_or_else(|_| document.to_toml(), |alone| alone.text.clone());
            document.inherit(&stored, &except);
            let earlier_defaults = match &alone {
                Ok(alone) => alone.model.earlier_defaults(),
                Err(_) => {
                    Self::read(catalog, document.clone()).map_or("", |case| case.model.earlier_defaults())
                }
            };
            document.inherit(earlier_defaults, &except);
            Self::read(catalog, document).ok().map(|case| (differences(&without, &case.text), case))
        };
        // A case that does not agree with the stored keys is another case, and is refused later by the key that differs.
        let Some((taken, case)) = stored.and_then(inheriting) else { return comm.agree(alone) };
        if !taken.is_empty() {
            let keys: Vec<_> =
                taken.iter().map(|Difference { key, new, .. }| format!("{key} = {new}")).collect();
            log::info!("keys that the case leaves out stay as stored with the run: {}", keys.join(", "));
        }
        comm.agree(Ok(case))
    }

    pub fn parse(
        catalog: &'static Catalog,
        path: &Path,
        text: String,
        overrides: &Overrides,
    ) -> Result<Self> {
        Self::read(catalog, Document::parse(path, text, overrides)?)
    }

    /// The case that a run of this model has stored, with the keys that are newer than it.
    fn reread(&self, path: &Path, stored: &str) -> Result<Self> {
        let mut document = Document::parse(path, stored.into(), &Overrides::default())?;
        document.inherit(self.model.earlier_defaults(), &[]);
        Self::read(self.catalog, document)
    }

    fn read(catalog: &'static Catalog, mut document: Document) -> Result<Self> {
        let (model_name, model) = catalog.read(&mut document.root())?;
        Ok(Self {
            catalog,
            model_name,
            model: model.into(),
            text: format!("{CASE_HEADING}{}", document.to_toml()),
        })
    }

    /// With the defaults that its simulation found on starting. They are comments, so that a case which is made from
    /// this one, with another initial state, finds its own.
    fn recording(&self, keys: Vec<String>) -> Self {
        let notes = keys.iter().map(|key| format!("{FOUND_KEY}{key}\n"));
        Self { model: self.model.clone(), text: self.text.clone() + &notes.collect::<String>(), ..*self }
    }

    /// A later job compares it before it has found any key.
    fn hash(&self) -> String {
        halite_output::summary::case_hash(self.text.split(FOUND_KEY).next().unwrap_or_default())
    }

    fn labels(&self) -> Labels<'_> {
        Labels { model: self.model_name, case: &self.text }
    }
}
