//! A `fields.h5` that a killed or failed job left open, and its last checkpoint, which says what is sound in it.

use serde_json::{Value, json};

use super::checkpoint::{self, Record};
use super::summary::case_hash;
use super::timeline::{self, FRAMES};
use super::{Folder, Journal, Lock};
use halite_base::version::{FORMAT_VERSION, HALITE_VERSION};
use halite_base::{Exit, Result};
use halite_readers::{open_to_read, root_text};

/// The newest checkpoint whose record is sound. Its fields are not read.
pub fn last_checkpoint(folder: &Folder) -> Result<Option<(Record, Journal)>> {
    let mut records =
        folder.checkpoints().into_iter().map(|step| checkpoint::read_record(&folder.checkpoint_path(step)));
    records.find(|record| !record.as_ref().is_err_and(|error| error.exit == Exit::Failed)).transpose()
}

/// The number of frames in `fields.h5`, if it opens.
fn frame_count(folder: &Folder) -> Option<usize> {
    let last = timeline::last(&open_to_read(&folder.fields_path()).ok()?, FRAMES).ok()?;
    Some(last.map_or(0, |last| last.0))
}

fn was_cut_off(summary: &Value) -> bool {
    summary["status"] == "running" || summary["fields_open"] == true
}

/// Whether the last job did not close the file, or it does not open, or a program that held it has cut it short.
pub fn needs_mending(folder: &Folder, journal: Option<&Journal>) -> bool {
    folder.summary().as_ref().is_some_and(was_cut_off)
        || (folder.fields_path().exists() && frame_count(folder).is_none())
        || journal.is_some_and(|journal| journal.is_beyond_recorded_end(&folder.fields_path()))
}

/// If the file needs mending and no job is writing it: the file as it was at the last checkpoint, and a sentence that
/// says so. Nothing on the disk changes.
pub fn view(folder: &Folder) -> Option<(hdf5::File, String)> {
    let (record, journal) = last_checkpoint(folder).ok().flatten().filter(|_| !Lock::is_taken(folder))?;
    let path = folder.fields_path();
    let file = (needs_mending(folder, Some(&journal)) && journal.fits(&path).ok()?)
        .then(|| journal.view(&path))??;
    let advice = frame_count(folder).map_or("; `halite mend` makes fields.h5 open in other programs", |_| "");
    let note =
        format!("the run was cut off, so it is read up to its checkpoint of step {}{advice}", record.step);
    Some((file, note))
}

/// Takes `fields.h5`, `fields.xdmf` and the summary back to a checkpoint. It may itself be interrupted.
pub fn mend(folder: &Folder, record: &Record, journal: &Journal) -> Result<()> {
    let mut summary = folder.summary().unwrap_or_else(|| summary_of(folder, record));
    // A job that was not cut off may have written its final fields after the checkpoint.
    let keeps_old = !was_cut_off(&summary) || journal.last_dropped_frame(&folder.fields_path()).is_some();
    if summary["status"] != "failed" {
        summary["status"] = json!("stopped");
    }
    (summary["results"], summary["fields_open"]) = (json!(record.results), json!(true));
    folder.tidy()?;
    folder.make_way_for_summary()?;
    folder.write_summary(&summary)?;
    if let Some(kept) = journal.roll_back(&folder.fields_path(), keeps_old)? {
        log::warn!(
            "the old file, with whatever was written after the checkpoint, is kept as {}",
            kept.display()
        );
    }
    if let Some(frames @ 1..) = frame_count(folder) {
        super::xdmf::keep_frames(folder, frames)?;
    }
    summary.as_object_mut().map(|summary| summary.shift_remove("fields_open"));
    folder.write_summary(&summary)
}

/// In place of a summary that is lost.
fn summary_of(folder: &Folder, record: &Record) -> Value {
    json!({
        "format_version": FORMAT_VERSION,
        "halite_version": HALITE_VERSION,
        "model": root_text(&folder.checkpoint_path(record.step), "model"),
        "case_hash": case_hash(&record.case),
        "invocations": record.invocations,
    })
}
