//! Runs of this program in processes of their own, as a user would start them, and their timings.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::slurm::{bytes_of, text_of};
use halite_base::{Context, Error, Result};
use halite_comm::LAUNCHER_VARIABLES;
use halite_output::Folder;

/// The command that runs a case into a folder.
pub fn run_command(case: &Path, folder: &Folder, options: &[String]) -> Result<Vec<String>> {
    let program = std::env::current_exe().or_refuse("cannot find this program")?;
    let fixed = [text_of(&program), "run".into(), text_of(case), "--out".into(), text_of(&folder.0)];
    Ok([&fixed, options].concat())
}

/// The same, for a run that starts afresh and stores no checkpoint.
pub fn timed_command(case: &Path, folder: &Folder, options: &[String]) -> Result<Vec<String>> {
    let afresh = ["--overwrite", "--checkpoint-every", "never"].map(String::from);
    run_command(case, folder, &[&afresh, options].concat())
}

/// Carries out a command, which may start with a launcher, and keeps what it says in `log`.
pub fn execute(words: &[String], log: &Path) -> Result<()> {
    let open = || File::create(log).and_then(|file| Ok((file.try_clone()?, file)));
    let (output, errors) = open().or_fail(format_args!("cannot write {}", log.display()))?;
    let raw: Vec<_> = words.iter().map(|word| OsString::from_vec(bytes_of(word))).collect();
    let mut command = Command::new(&raw[0]);
    // This process may itself have been started by a launcher.
    for name in LAUNCHER_VARIABLES.concat() {
        command.env_remove(name);
    }
    // Open MPI 4 and 5 would refuse more ranks than cores, of which a study only warns.
    let allowances = [
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
        ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    ];
    command.envs(allowances.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()));
    let status = command.args(&raw[1..]).stdin(Stdio::null()).stdout(output).stderr(errors).status();
    status
        .map(drop)
        .or_refuse(format_args!("cannot run {}; load its module, or choose another --launcher", words[0]))
}

/// The summary of a run that has finished, or else why it has not.
pub fn outcome(folder: &Folder, log: &Path) -> Result<Value> {
    let summary = folder.summary().unwrap_or_default();
    if summary["status"] == "finished" {
        return Ok(summary);
    }
    let log = String::from_utf8_lossy(&std::fs::read(log).unwrap_or_default()).into_owned();
    let said =
        summary["error"].as_str().or_else(|| log.lines().find_map(|line| line.strip_prefix("error: ")));
    let launcher_said = log.lines().find(|line| line.contains(char::is_alphabetic));
    Err(Error::failed(match (said, summary["status"].as_str()) {
        (Some(cause), _) => cause,
        (None, Some("stopped")) => "it was stopped early",
        (None, Some(_)) => "it is still running, or was killed",
        (None, None) => launcher_said.unwrap_or("it has not started"),
    }))
}

/// Of several measurements of one thing.
#[derive(Clone, Copy, Debug)]
pub struct Spread {
    pub median: f64,
    pub least: f64,
    pub most: f64,
    pub mean: f64,
    pub deviation: f64,
}

impl Spread {
    /// Of a figure in the `performance` of at least one run.
    pub fn of(summaries: &[Value], figure: &str) -> Self {
        let mut values: Vec<f64> = summaries
            .iter()
            .map(|summary| summary["performance"][figure].as_f64().unwrap_or(f64::NAN))
            .collect();
        values.sort_by(f64::total_cmp);
        let (count, last) = (values.len() as f64, values.len() - 1);
        let mean = values.iter().sum::<f64>() / count;
        Self {
            median: values[last / 2].midpoint(values[last.div_ceil(2)]),
            least: values[0],
            most: values[last],
            mean,
            deviation: (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0))
                .sqrt(),
        }
    }
}
