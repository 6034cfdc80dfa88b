//! A run's folder, and the small files in it. Only rank 0 touches them.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::summary::Summary;
use crate::error::{Context, Error, Result};

pub(super) const FIELDS_NAME: &str = "fields.h5";
const XDMF_NAME: &str = "fields.xdmf";
const SUMMARY_NAME: &str = "summary.json";
const CASE_NAME: &str = "case.toml";
const OWN_NAMES: [&str; 4] = [FIELDS_NAME, XDMF_NAME, SUMMARY_NAME, CASE_NAME];

#[derive(Clone, Debug)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub(super) fn fields_path(&self) -> PathBuf {
        self.0.join(FIELDS_NAME)
    }

    pub(super) fn xdmf_path(&self) -> PathBuf {
        self.0.join(XDMF_NAME)
    }

    /// Refuses a folder whose use would lose something. Changes nothing.
    pub fn check(&self, overwrite: bool, inputs: &[&Path]) -> Result<()> {
        let refuse = |cause: String| Err(Error::refused(format!("{}: {cause}", self.0.display())));
        if self.0.exists() && !self.0.is_dir() {
            return refuse("this is not a folder; choose another with --out".into());
        }
        for (name, path) in OWN_NAMES.map(|name| (name, self.0.join(name))) {
            if path.symlink_metadata().is_err() {
                continue;
            }
            if path.is_dir() {
                return refuse(format!("{name} there is a folder; move it, or choose another --out"));
            }
            if !overwrite {
                return refuse(format!(
                    "it already holds a run's {name}; add --overwrite, or choose another --out"
                ));
            }
            if inputs
                .iter()
                .any(|input| input.canonicalize().is_ok_and(|input| path.canonicalize().ok() == Some(input)))
            {
                return refuse(format!(
                    "the case reads {name} there, which this run would replace; choose another --out"
                ));
            }
        }
        Ok(())
    }

    /// Makes the folder ready for a new run, and stores the case in it.
    pub fn prepare(&self, case: &str) -> Result<()> {
        let unusable = format!("cannot write in {}; choose another folder with --out", self.0.display());
        fs::create_dir_all(&self.0).or_refuse(&unusable)?;
        replace(&self.0.join(CASE_NAME), case).or_refuse(&unusable)?;
        // Unlinking leaves a reader of the old file undisturbed.
        for name in [SUMMARY_NAME, XDMF_NAME, FIELDS_NAME] {
            match fs::remove_file(self.0.join(name)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error).or_fail(&unusable),
                _ => {}
            }
        }
        Ok(())
    }

    pub fn write_summary(&self, summary: &Summary) -> Result<()> {
        let text = serde_json::to_string_pretty(summary).expect("a summary is plain data");
        replace(&self.0.join(SUMMARY_NAME), &(text + "\n"))
    }
}

/// Gives a file new text, so that it holds either all of the old or all of the new.
pub(super) fn replace(path: &Path, text: &str) -> Result<()> {
    let mut draft = path.as_os_str().to_owned();
    draft.push(".part");
    let write = || {
        let mut file = fs::File::create(&draft)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(&draft, path)
    };
    write()
        .inspect_err(|_| drop(fs::remove_file(&draft)))
        .or_fail(format_args!("cannot write {}", path.display()))
}
