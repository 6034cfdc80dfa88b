//! A run's folder: which files in it are halite's, and the small ones. Only rank 0 touches them.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::disk::replace;
use super::summary::{Status, Summary};
use halite_base::{Context, Error, Result};

/// Tells a `case.toml` that halite wrote from one of the user's.
pub const CASE_HEADING: &str = "# The case as halite ran it.\n";

pub(super) const FIELDS_NAME: &str = "fields.h5";
const XDMF_NAME: &str = "fields.xdmf";
const SUMMARY_NAME: &str = "summary.json";
const CASE_NAME: &str = "case.toml";
const JOB_NAME: &str = "halite.sbatch";
/// Holds the step of a checkpoint whose `fields.h5` was moved away, until the new file is in a checkpoint.
const NEW_FIELDS_NAME: &str = ".new-fields";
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

    pub fn case_path(&self) -> PathBuf {
        self.0.join(CASE_NAME)
    }

    pub fn job_path(&self) -> PathBuf {
        self.0.join(JOB_NAME)
    }

    pub fn checkpoint_path(&self, step: u64) -> PathBuf {
        self.0.join(format!("checkpoint-{step}.h5"))
    }

    pub(super) fn draft_checkpoint_path(&self, step: u64) -> PathBuf {
        self.checkpoint_path(step).with_added_extension("part")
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

    /// The files of a run that are here, in the order in which it is safe to remove them.
    pub fn run_files(&self) -> Vec<PathBuf> {
        let checkpoints = self.checkpoints().into_iter().map(|step| self.checkpoint_path(step));
        let others = [XDMF_NAME, FIELDS_NAME, CASE_NAME].map(|name| self.0.join(name));
        let all = [self.0.join(SUMMARY_NAME)].into_iter().chain(checkpoints).chain(others);
        all.filter(|path| path.symlink_metadata().is_ok()).collect()
    }

    /// Refuses a folder whose use would lose a case of the user's, or one of the files that this case reads.
    pub fn check_usable(&self, inputs: &[&Path]) -> Result<()> {
        let refuse = |cause: String| {
            Err(Error::refused(format!("{}: {cause}; choose another --out", self.0.display())))
        };
        if self.0.exists() && !self.0.is_dir() {
            return refuse("this is not a folder".into());
        }
        if self.case_path().is_file() && self.case().is_none() {
            return refuse(format!("{CASE_NAME} there is not halite's own, and this run would replace it"));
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
        Ok(())
    }

    /// The case that halite stored here.
    pub fn case(&self) -> Option<String> {
        fs::read_to_string(self.case_path()).ok().filter(|text| text.starts_with(CASE_HEADING))
    }

    pub fn summary(&self) -> Option<Value> {
        serde_json::from_slice(&fs::read(self.0.join(SUMMARY_NAME)).ok()?).ok()
    }

    pub fn write_case(&self, case: &str) -> Result<()> {
        replace(&self.case_path(), case)
    }

    pub fn write_job(&self, script: &str) -> Result<()> {
        replace(&self.job_path(), script)
    }

    pub fn write_summary(&self, summary: &Summary) -> Result<()> {
        replace(&self.0.join(SUMMARY_NAME), &summary.to_json())
    }

    /// Marks the run as failed, if it can. Any rank may call it, and several at once.
    pub fn write_abort_summary(&self, mut summary: Summary, cause: &str) {
        (summary.status, summary.error) = (Status::Failed, Some(cause.into()));
        let draft = self.0.join(format!(".{SUMMARY_NAME}.{}", std::process::id()));
        fs::write(&draft, summary.to_json())
            .and_then(|()| fs::rename(&draft, self.0.join(SUMMARY_NAME)))
            .ok();
        fs::remove_file(draft).ok();
    }

    /// Removes a run, but leaves its case to be replaced. Unlinking leaves a reader of an old file undisturbed.
    pub fn clear(&self) -> Result<()> {
        self.run_files()
            .iter()
            .filter(|path| **path != self.case_path())
            .try_for_each(|path| remove(path))?;
        super::report_files::remove(&self.0)?;
        remove(&self.0.join(NEW_FIELDS_NAME))
    }

    /// Removes what a killed job leaves: drafts, and the lock files of Open MPI.
    pub fn tidy(&self) -> Result<()> {
        let is_leftover = |name: &&String| {
            let (file, suffix) = name.split_at(name.find(".h5").map_or(0, |dot| dot + 3));
            let is_ours = file == FIELDS_NAME || checkpoint_step(file).is_some();
            is_ours && (suffix == ".part" || suffix.ends_with(".lock") || suffix.contains(".locktest."))
        };
        self.names().iter().filter(is_leftover).try_for_each(|name| remove(&self.0.join(name)))
    }

    /// Keeps a file that the run can no longer use, under a name that says why.
    pub fn set_aside(path: &Path, why: &str) -> Result<()> {
        let names =
            (1..).map(|n| path.with_added_extension(if n == 1 { why.into() } else { format!("{why}-{n}") }));
        let free = names
            .into_iter()
            .find(|name| name.symlink_metadata().is_err())
            .expect("there are names without end");
        fs::rename(path, free).or_fail(format_args!("cannot rename {}", path.display()))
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
        replace(&self.0.join(NEW_FIELDS_NAME), &step.to_string())
    }

    /// Gives a finished draft its name, and only then removes the checkpoints that are no longer kept.
    pub(super) fn adopt_checkpoint(&self, step: u64) -> Result<()> {
        let path = self.checkpoint_path(step);
        fs::rename(self.draft_checkpoint_path(step), &path)
            .or_fail(format_args!("cannot write {}", path.display()))?;
        // Not every file system can sync a folder.
        fs::File::open(&self.0).and_then(|folder| folder.sync_all()).ok();
        remove(&self.0.join(NEW_FIELDS_NAME))?;
        self.checkpoints()
            .into_iter()
            .skip(KEPT_CHECKPOINTS)
            .try_for_each(|old| remove(&self.checkpoint_path(old)))
    }
}

fn checkpoint_step(name: &str) -> Option<u64> {
    let digits = name.strip_prefix("checkpoint-")?.strip_suffix(".h5")?;
    digits.parse().ok().filter(|step: &u64| step.to_string() == digits)
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        outcome => outcome.or_fail(format_args!("cannot remove {}", path.display())),
    }
}
