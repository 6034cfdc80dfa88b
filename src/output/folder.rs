//! A run's folder: which files in it are halite's, and the small ones. Only rank 0 touches them.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::Signature;
use super::disk::{DRAFT_EXTENSION, Draft, remove, writing};
use super::summary::{Status, Summary};
use halite_base::{Context, Error, Result};

/// Tells a `case.toml` that halite wrote from one of the user's.
pub const CASE_HEADING: &str = "# The case as halite ran it.\n";
pub const CASE: Signature = Signature::starting(CASE_HEADING);
/// Also such a case with the user's comments above its heading.
const COMMENTED_CASE: Signature = Signature { start: b"", marks: &[CASE_HEADING] };
pub const JOB: Signature = Signature { start: b"#!/bin/bash", marks: &["# Written by `halite submit`."] };
const SUMMARY: Signature = Signature { start: b"{", marks: &["\"halite_version\"", "\"case_hash\""] };
pub(super) const XDMF_HEAD: &str = "<?xml version=\"1.0\"?>\n<Xdmf Version=\"2.0\"><Domain>\n";
pub(super) const XDMF: Signature = Signature::starting(XDMF_HEAD);
/// The root's attributes come first, so the name is found without HDF5, even in a file that a kill has torn.
const HDF5: Signature = Signature { start: b"\x89HDF", marks: &["halite_version"] };

pub(super) const FIELDS_NAME: &str = "fields.h5";
const XDMF_NAME: &str = "fields.xdmf";
pub(super) const VIEWS_NAME: &str = "fields.xdmf.h5";
const SUMMARY_NAME: &str = "summary.json";
const CASE_NAME: &str = "case.toml";
const JOB_NAME: &str = "halite.sbatch";
/// Holds the step of a checkpoint whose `fields.h5` was moved away, until the new file is in a checkpoint.
const NEW_FIELDS_NAME: &str = ".new-fields";
const NEW_FIELDS: Signature = Signature::starting("");
const KEPT_CHECKPOINTS: usize = 2;

#[derive(Clone, Debug)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn fields_path(&self) -> PathBuf {
        self.0.join(FIELDS_NAME)
    }

    pub(super) fn xdmf_path(&self) -> PathBuf {
        self.0.join(XDMF_NAME)
    }

    pub(super) fn views_path(&self) -> PathBuf {
        self.0.join(VIEWS_NAME)
    }

    pub fn case_path(&self) -> PathBuf {
        self.0.join(CASE_NAME)
    }

    pub fn job_path(&self) -> PathBuf {
        self.0.join(JOB_NAME)
    }

    pub fn checkpoint_path(&self, step: u64) -> PathBuf {
        self.0.join(format!("checkpoint-{step}.h5"))
    }

    fn names(&self) -> Vec<String> {
        fs::read_dir(&self.0)
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
            .collect()
    }

    /// The steps of the checkpoints, newest first.
    pub fn checkpoints(&self) -> Vec<u64> {
        let mut steps: Vec<u64> = self.names().iter().filter_map(|name| checkpoint_step(name)).collect();
        steps.sort_by(|a, b| b.cmp(a));
        steps
    }

    /// The names of a run's files, in the order in which it is safe to remove them. The case is last.
    fn signed_paths(&self) -> Vec<(PathBuf, Signature)> {
        let checkpoints = self.checkpoints().into_iter().map(|step| (self.checkpoint_path(step), HDF5));
        let others = [
            (self.xdmf_path(), XDMF),
            (self.views_path(), HDF5),
            (self.fields_path(), HDF5),
            (self.case_path(), CASE),
        ];
        [(self.0.join(SUMMARY_NAME), SUMMARY)].into_iter().chain(checkpoints).chain(others).collect()
    }

    /// The files here that have the names of a run's.
    pub fn run_files(&self) -> Vec<PathBuf> {
        self.signed_paths()
            .into_iter()
            .map(|file| file.0)
            .filter(|path| path.symlink_metadata().is_ok())
            .collect()
    }

    /// Refuses a folder whose use would lose a file that halite did not write, or one that this case reads. A job that
    /// `resumes` sets aside the HDF5 files that it cannot use, so those may be damaged beyond recognition.
    pub fn check_usable(&self, inputs: &[&Path], resumes: bool) -> Result<()> {
        let refuse = |cause: String| {
            Err(Error::refused(format!("{}: {cause}; choose another --out", self.0.display())))
        };
        if self.0.exists() && !self.0.is_dir() {
            return refuse("this is not a folder".into());
        }
        for path in self.run_files() {
            let is_this = |input: &&Path| {
                input.canonicalize().is_ok_and(|input| path.canonicalize().ok() == Some(input))
            };
            let name = path.file_name().unwrap_or_default().display();
            if path.is_dir() {
                return refuse(format!("{name} there is a folder"));
            }
            if inputs.iter().any(is_this) {
                return refuse(format!("{name} there is an input of this run, which would replace it"));
            }
        }
        let mut replaced =
            self.signed_paths().into_iter().filter(|file| !(resumes && file.1.start == HDF5.start));
        replaced.try_for_each(|(path, signature)| match resumes && path == self.case_path() {
            true => COMMENTED_CASE.claim(&path),
            false => signature.claim(&path),
        })
    }

    /// The case that halite stored here.
    pub fn case(&self) -> Option<String> {
        fs::read_to_string(self.case_path()).ok().filter(|text| text.starts_with(CASE_HEADING))
    }

    pub fn summary(&self) -> Option<Value> {
        let summary: Value = serde_json::from_slice(&fs::read(self.0.join(SUMMARY_NAME)).ok()?).ok()?;
        summary["halite_version"].is_string().then_some(summary)
    }

    pub fn write_case(&self, case: &str) -> Result<()> {
        let path = self.case_path();
        if COMMENTED_CASE.is_on(&path)? && !CASE.is_on(&path)? {
            log::info!(
                "the case with your comments is kept as {}",
                Self::link_aside(&path, "edited")?.display()
            );
        }
        COMMENTED_CASE.write(&path, case)
    }

    pub fn write_job(&self, script: &[u8]) -> Result<()> {
        JOB.write(&self.job_path(), script)
    }

    pub fn write_summary(&self, summary: &impl Serialize) -> Result<()> {
        SUMMARY.write(&self.0.join(SUMMARY_NAME), to_json(summary))
    }

    pub(super) fn make_way_for_summary(&self) -> Result<()> {
        make_way(&self.0.join(SUMMARY_NAME), SUMMARY)
    }

    /// Marks the run as failed, if it can. Any rank may call it, and several at once.
    pub fn write_abort_summary(&self, mut summary: Summary, cause: &str) {
        (summary.status, summary.error) = (Status::Failed, Some(cause.into()));
        let path = self.0.join(SUMMARY_NAME);
        if SUMMARY.is_on(&path) == Ok(true) {
            let own_draft = Draft::path_for(&path.with_added_extension(std::process::id().to_string()));
            let draft = Draft::create_at(own_draft, &path);
            draft.and_then(|draft| Draft::publish_as(draft, to_json(&summary).as_bytes())).ok();
        }
    }

    /// Removes a run, but leaves its case to be replaced. Unlinking leaves a reader of an old file undisturbed.
    pub fn clear(&self) -> Result<()> {
        self.tidy()?;
        let mut files = self.signed_paths().into_iter().filter(|file| file.0 != self.case_path());
        files.try_for_each(|(path, signature)| signature.remove(&path))?;
        super::report_files::remove(&self.0)?;
        remove(&self.0.join(NEW_FIELDS_NAME))
    }

    /// Removes the drafts that a killed job leaves.
    pub fn tidy(&self) -> Result<()> {
        // Release 0.1 gave its drafts a common ending, and wrote their heads last.
        let was_killed = self.summary().is_some_and(|summary| summary["status"] == "running");
        let is_draft = |name: &&String| match name.rsplit_once('.') {
            Some((target, "part")) => was_killed && checkpoint_step(target).is_some(),
            parts => parts.is_some_and(|parts| parts.1 == DRAFT_EXTENSION),
        };
        self.names().iter().filter(is_draft).try_for_each(|name| remove(&self.0.join(name)))
    }

    /// The first free name for a file that the run can no longer use, which says why.
    pub fn aside_path(path: &Path, why: &str) -> PathBuf {
        let mut names =
            (1..).map(|n| path.with_added_extension(if n == 1 { why.into() } else { format!("{why}-{n}") }));
        names.find(|name| name.symlink_metadata().is_err()).expect("there are names without end")
    }

    pub fn set_aside(path: &Path, why: &str) -> Result<()> {
        fs::rename(path, Self::aside_path(path, why))
            .or_fail(format_args!("cannot rename {}", path.display()))
    }

    /// Gives a second name to a file that is about to be replaced, so that its first is never without a file. Where the
    /// file system has no hard links, it is renamed.
    pub(super) fn link_aside(path: &Path, why: &str) -> Result<PathBuf> {
        let aside = Self::aside_path(path, why);
        let kept = fs::hard_link(path, &aside).or_else(|error| match error.kind() {
            ErrorKind::PermissionDenied | ErrorKind::Unsupported | ErrorKind::TooManyLinks => {
                fs::rename(path, &aside)
            }
            _ => Err(error),
        });
        writing(&aside, kept).map(|()| aside)
    }

    /// Whether `fields.h5` was started anew from the checkpoint of `step`, and is in no checkpoint yet.
    pub fn has_new_fields_since(&self, step: u64) -> bool {
        fs::read_to_string(self.0.join(NEW_FIELDS_NAME)).is_ok_and(|noted| noted == step.to_string())
    }

    pub fn abandon_fields(&self) -> Result<()> {
        if self.fields_path().exists() { Self::set_aside(&self.fields_path(), "abandoned") } else { Ok(()) }
    }

    pub fn start_new_fields(&self, step: u64) -> Result<()> {
        self.abandon_fields()?;
        NEW_FIELDS.write(&self.0.join(NEW_FIELDS_NAME), step.to_string())
    }

    /// Sets aside whatever has come to bear the name of the next checkpoint.
    pub(super) fn make_way_for_checkpoint(&self, step: u64) -> Result<()> {
        make_way(&self.checkpoint_path(step), HDF5)
    }

    pub(super) fn make_way_for_views(&self) -> Result<()> {
        make_way(&self.views_path(), HDF5)
    }

    /// Follows a new checkpoint that has read back sound.
    pub(super) fn adopt_checkpoint(&self, step: u64) -> Result<()> {
        remove(&self.0.join(NEW_FIELDS_NAME))?;
        self.retire_checkpoints_before(step)
    }

    /// Removes the checkpoints that are no longer kept, once that of `step` is known to be sound.
    pub fn retire_checkpoints_before(&self, step: u64) -> Result<()> {
        let mut own = Vec::new();
        for path in
            self.checkpoints().into_iter().filter(|&old| old < step).map(|old| self.checkpoint_path(old))
        {
            own.extend(HDF5.is_on(&path)?.then_some(path));
        }
        own.iter().skip(KEPT_CHECKPOINTS - 1).try_for_each(|path| remove(path))
    }
}

fn make_way(path: &Path, own: Signature) -> Result<()> {
    if own.is_displaced(path)? { Folder::set_aside(path, "foreign") } else { Ok(()) }
}

fn to_json(summary: &impl Serialize) -> String {
    serde_json::to_string_pretty(summary).expect("a summary is plain data") + "\n"
}

fn checkpoint_step(name: &str) -> Option<u64> {
    let digits = name.strip_prefix("checkpoint-")?.strip_suffix(".h5")?;
    digits.parse().ok().filter(|step: &u64| step.to_string() == digits)
}
