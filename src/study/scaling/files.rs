//! Which files in a study's folder are the study's, so that a new one replaces those and no others.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::figure_names;
use super::{RUNS_NAME, Study, case_path};
use halite_base::{Context, Error, Result};
use halite_output::report_files::{self, DRAWING, drawing_path};
use halite_output::{CASE, Folder, Signature};

pub const STUDY: Signature = Signature { start: b"{", marks: &["\"format_version\"", "\"case_name\""] };
pub const JOB: Signature =
    Signature { start: b"#!/bin/bash\n#SBATCH --job-name=", marks: &["${SLURM_PMIX_FENCE:-ring}"] };

/// A part of the report, with a table and a picture.
#[derive(Clone, Copy)]
pub struct Part {
    pub name: &'static str,
    pub table: Signature,
}

pub const MEASURED: Part =
    Part { name: "scaling", table: Signature::starting("ranks,nodes,threads,split,halo,") };
pub const PROJECTED: Part =
    Part { name: "projection", table: Signature::starting("ranks,split,cells,message_bytes,") };
pub const PRODUCTION: Part =
    Part { name: "production", table: Signature::starting("basis,variant,ranks,nodes,cells,") };
const PARTS: [Part; 3] = [MEASURED, PROJECTED, PRODUCTION];

impl Part {
    pub fn table_path(self, folder: &Path) -> PathBuf {
        folder.join(format!("{}.csv", self.name))
    }
}

pub fn job_path(folder: &Path, ranks: usize) -> PathBuf {
    folder.join(RUNS_NAME).join(format!("job-{ranks}.sbatch"))
}

/// Within the study's folder.
pub fn job_log(ranks: usize) -> String {
    format!("{RUNS_NAME}/slurm-{ranks}.log")
}

/// Refuses a folder in which the report would replace another's file.
pub fn claim_report(folder: &Path) -> Result<()> {
    report_files::claim(folder, &PARTS.map(|part| part.name))?;
    figure_names::ALL.into_iter().try_for_each(|name| DRAWING.claim(&drawing_path(folder, name)))?;
    PARTS.into_iter().try_for_each(|part| part.table.claim(&part.table_path(folder)))
}

pub fn remove_report(folder: &Path) -> Result<()> {
    report_files::remove(folder)?;
    PARTS.into_iter().try_for_each(|part| part.table.remove(&part.table_path(folder)))
}

impl Study {
    /// Each run's folder and log.
    fn places(&self, folder: &Path) -> Vec<(Folder, PathBuf)> {
        self.points
            .iter()
            .flat_map(|point| (0..self.repeats).map(|repeat| point.place(folder, repeat)))
            .collect()
    }

    /// Refuses a folder in which this study would replace anything but an earlier one, and that only to `overwrite` it.
    pub(super) fn check_folder(&self, folder: &Path, overwrite: bool) -> Result<()> {
        let is_empty =
            !folder.exists() || folder.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        let refusal = |cause| Err(Error::refused(format!("{} {cause}", folder.display())));
        let earlier = match Self::read(folder) {
            _ if is_empty => return Ok(()),
            Ok(earlier) if overwrite => earlier,
            Ok(_) => {
                return refusal(
                    "holds a study; give --overwrite, --collect or another --out, or --project without --ranks to add a projection",
                );
            }
            Err(_) => {
                return refusal("is not empty, and a study needs a folder of its own; choose another --out");
            }
        };
        claim_report(folder)?;
        for point in &self.points {
            CASE.claim(&case_path(folder, &point.split))?;
            JOB.claim(&job_path(folder, point.ranks))?;
        }
        // A log has no signature, so it is known by the study that names it.
        let earlier_logs: BTreeSet<_> = earlier.places(folder).into_iter().map(|place| place.1).collect();
        self.places(folder).into_iter().try_for_each(|(run, log)| {
            run.check_usable(&[], false)?;
            if earlier_logs.contains(&log) { Ok(()) } else { Signature::claim_unused(&log) }
        })
    }

    /// Leaves `study.json`, so that what is interrupted can be done again.
    pub(super) fn remove_files(&self, folder: &Path) -> Result<()> {
        let remove_log = |log: &Path| match log.symlink_metadata().is_ok_and(|file| file.is_file()) {
            true => fs::remove_file(log).or_fail(format_args!("cannot remove {}", log.display())),
            false => Ok(()),
        };
        remove_report(folder)?;
        for (run, log) in self.places(folder) {
            run.clear()?;
            CASE.remove(&run.case_path())?;
            remove_log(&log)?;
            // This fails, as it should, if the folder holds anything else.
            fs::remove_dir(&run.0).ok();
        }
        self.points.iter().try_for_each(|point| {
            let job = job_path(folder, point.ranks);
            if JOB.is_on(&job)? {
                remove_log(&folder.join(job_log(point.ranks)))?;
            }
            JOB.remove(&job)?;
            CASE.remove(&case_path(folder, &point.split))
        })
    }
}
