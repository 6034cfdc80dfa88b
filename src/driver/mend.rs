//! Making the files of a run that was cut off sound again, without a step.

use super::{Case, history};
use halite_base::{Error, Result};
use halite_case::Overrides;
use halite_model::Catalog;
use halite_output::{Folder, Lock, mending};

/// Gives the step of the checkpoint that the files went back to, unless they were sound.
pub fn mend(catalog: &'static Catalog, folder: &Folder) -> Result<Option<u64>> {
    let refusal = |cause: &str| Error::refused(format!("cannot mend {}: {cause}", folder.0.display()));
    if folder.summary().is_none() && folder.checkpoints().is_empty() {
        return Err(refusal(
            "it has neither a checkpoint nor a summary.json of halite's; name the folder that `halite run` wrote",
        ));
    }
    let _lock = Lock::take_to_mend(folder)?;
    let last = mending::last_checkpoint(folder)?;
    if folder.summary().is_some() && !mending::needs_mending(folder, last.as_ref().map(|last| &last.1)) {
        return Ok(None);
    }
    let (record, journal) = last.ok_or_else(|| {
        refusal("it has no sound checkpoint; --resume starts again, and keeps the old frames")
    })?;
    if !journal.fits(&folder.fields_path())? {
        return Err(refusal(
            "fields.h5 was started or replaced after the last checkpoint; --resume says how to go on",
        ));
    }
    // The case cannot be read if its input files are gone, which must not stop the mending.
    let case = Case::parse(catalog, &folder.case_path(), record.case.clone(), &Overrides::default());
    if let Some(name) = case.ok().and_then(|case| history::added_name(folder, &case)) {
        return Err(refusal(&format!(
            "`{name}` was added to fields.h5, and would be lost; save it elsewhere and remove it"
        )));
    }
    mending::mend(folder, &record, &journal).map(|()| Some(record.step))
}
