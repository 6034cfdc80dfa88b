//! A `fields.h5` that a killed or failed job left open, and its last checkpoint, which says what is sound in it.

use serde_json::json;

use super::checkpoint::{self, Record};
use super::{Folder, Journal, Lock};
use halite_base::{Exit, Result};

/// The newest checkpoint whose record is sound. Its fields are not read.
pub fn last_checkpoint(folder: &Folder) -> Result<Option<(Record, Journal)>> {
    let mut records =
        folder.checkpoints().into_iter().map(|step| checkpoint::read_record(&folder.checkpoint_path(step)));
    records.find(|record| !record.as_ref().is_err_and(|error| error.exit == Exit::Failed)).transpose()
}

/// Whether the last job did not close the file, or a program that held it open has since cut it short.
pub fn needs_mending(folder: &Folder, journal: Option<&Journal>) -> bool {
    let summary = folder.summary().unwrap_or_default();
    summary["status"] == "running"
        || summary["fields_open"] == true
        || journal.is_some_and(|journal| journal.is_beyond_recorded_end(&folder.fields_path()))
}

/// If the file needs mending and no job is writing it: the file as it was at the last checkpoint, and a sentence that
/// says so. Nothing on the disk changes.
pub fn view(folder: &Folder) -> Option<(hdf5::File, String)> {
    let (record, journal) = last_checkpoint(folder).ok().flatten().filter(|_| !Lock::is_taken(folder))?;
    let path = folder.fields_path();
    let file = (needs_mending(folder, Some(&journal)) && journal.fits(&path).ok()?)
        .then(|| journal.view(&path))??;
    let note = format!(
        "the run was cut off, so it is read up to its checkpoint of step {}; `halite mend` makes fields.h5 sound for other programs",
        record.step
    );
    Some((file, note))
}

/// Takes `fields.h5`, `fields.xdmf` and the summary back to a checkpoint. It may itself be interrupted.
pub fn mend(folder: &Folder, record: &Record, journal: &Journal) -> Result<()> {
    let mut summary = folder.summary().unwrap_or_default();
    if summary["status"] != "failed" {
        summary["status"] = json!("stopped");
    }
    (summary["results"], summary["fields_open"]) = (json!(record.results), json!(true));
    folder.tidy()?;
    folder.write_summary(&summary)?;
    journal.roll_back(&folder.fields_path(), false)?;
    if let Some((frames, _)) = super::fields::last_frame(&folder.fields_path()) {
        super::xdmf::keep_frames(folder, frames)?;
    }
    summary.as_object_mut().map(|summary| summary.shift_remove("fields_open"));
    folder.write_summary(&summary)
}
