//! The text of Slurm jobs, and handing it to `sbatch`.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use super::{Resources, SiteProfile};
use halite_base::text::{excerpt, joined};
use halite_base::{Context, Error, Result};
use halite_comm as comm;

pub const LOG_NAME: &str = "slurm.log";
/// A run stops by itself, as early as its checkpoints need. The signal serves one that cannot learn its limit.
const SIGNAL_SECONDS: f64 = 300.0;
const MAX_SIGNAL_SECONDS: u64 = 65_535;
/// In the text of a command, this and the next 255 letters, which are for private use, stand for raw bytes.
const RAW_BYTES: u32 = 0x10_FE00;

/// A job in any other state may still run: also one that is configuring, suspended, or completing before a requeue.
const ENDED_STATES: [&str; 10] = [
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "REVOKED",
    "TIMEOUT",
];

const OVERRIDING_VARIABLES: [(&str, &str); 10] = [
    ("JOB_NAME", "job-name="),
    ("GPUS_PER_NODE", "gpus-per-node="),
    ("TIMELIMIT", "time="),
    ("PARTITION", "partition="),
    ("ACCOUNT", "account="),
    ("SIGNAL", "signal="),
    ("OUTPUT", "output="),
    ("OPEN_MODE", "open-mode="),
    ("NO_REQUEUE", "requeue"),
    ("REQUEUE", "no-requeue"),
];

/// What any job asks for.
pub struct Request<'a> {
    pub name: &'a str,
    /// As an absolute path.
    pub folder: &'a str,
    /// Within the folder.
    pub log: &'a str,
    pub resources: &'a Resources,
    pub site: &'a SiteProfile,
}

/// A job that goes on until its run finishes.
pub struct BatchJob<'a> {
    pub request: Request<'a>,
    /// What each rank runs.
    pub command: Vec<String>,
    pub stop_after: Option<u64>,
}

impl BatchJob<'_> {
    pub fn script(&self, template: &str) -> Result<String> {
        let Request { resources, site, .. } = self.request;
        let directives = self.request.directives(Some(self.signal_seconds()), !site.resubmits)?;
        let mut setup = self.request.setup();
        setup.push(format!(
            "stop_after={}",
            self.stop_after.map(|steps| steps.to_string()).unwrap_or_default()
        ));
        let launch = command_line(&[srun(resources, site), self.command.clone()].concat());
        refuse_control_characters(directives.iter().chain(&setup).chain([&launch]))?;
        // Only whole lines of the template are replaced, so no user's text is ever searched.
        let lines = template.lines().flat_map(|line| match line {
            "#@directives" => directives.clone(),
            "#@setup" => setup.clone(),
            "srun @launch" => vec![launch.clone()],
            "#@continue" if site.resubmits => {
                vec![r#"sbatch --dependency="afterany:$SLURM_JOB_ID" halite.sbatch"#.into()]
            }
            "#@continue" => vec![r#"scontrol requeue "$SLURM_JOB_ID""#.into()],
            _ => vec![line.into()],
        });
        Ok(lines.map(|line| line + "\n").collect())
    }

    /// How long before its limit the job is told to stop.
    fn signal_seconds(&self) -> u64 {
        let affordable = self
            .request
            .resources
            .seconds
            .map_or(SIGNAL_SECONDS, |limit| SIGNAL_SECONDS.min(limit.max(60.0) / 4.0));
        self.request.site.signal_seconds.unwrap_or(affordable as u64).min(MAX_SIGNAL_SECONDS)
    }
}

impl Request<'_> {
    /// A job that carries out these lines, whether or not some fail.
    pub fn plain_script(&self, steps: Vec<String>) -> Result<String> {
        let lines = [vec!["#!/bin/bash".into()], self.directives(None, false)?, self.setup(), steps].concat();
        refuse_control_characters(lines.iter()).map(|()| lines.join("\n") + "\n")
    }

    fn directives(&self, signal_seconds: Option<u64>, requeues: bool) -> Result<Vec<String>> {
        let Resources { nodes, gpus_per_node, cpus_per_task, seconds, partition, account, .. } =
            self.resources;
        // sbatch, unlike a shell, takes a backslash within quotes for an escape.
        let text = |value: &str| quoted(&value.replace('\\', r"\\"));
        let options = [
            ("job-name", Some(text(self.name))),
            ("chdir", Some(text(self.folder))),
            ("nodes", Some(nodes.unwrap_or(1).to_string())),
            ("ntasks-per-node", Some(self.resources.ranks_per_node().to_string())),
            ("gpus-per-node", gpus_per_node.map(|gpus| gpus.to_string())),
            ("cpus-per-task", cpus_per_task.map(|cpus| cpus.to_string())),
            ("time", seconds.map(slurm_time)),
            ("partition", partition.as_deref().map(text)),
            ("account", account.as_deref().map(text)),
            ("signal", signal_seconds.map(|seconds| format!("USR1@{seconds}"))),
            ("output", Some(text(&literal_pattern(&format!("{}/{}", self.folder, self.log))))),
            ("open-mode", Some("append".into())),
        ];
        let mut words: Vec<String> =
            options.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?))).collect();
        words.push(if requeues { "--requeue" } else { "--no-requeue" }.into());
        for argument in &self.site.sbatch {
            if !argument.starts_with('-') {
                return Err(Error::refused(format!(
                    "`{}` is no option of sbatch; write one as in --sbatch=--qos=long",
                    excerpt(argument)
                )));
            }
            words.push(text(argument));
        }
        Ok(words.iter().map(|word| format!("#SBATCH {word}")).collect())
    }

    fn setup(&self) -> Vec<String> {
        // Where a site submits with --export=NONE, the ranks would lose what is set up here.
        let mut lines = vec!["export SLURM_EXPORT_ENV=ALL".into()];
        // Slurm 22.05's tree barrier does not wait for other nodes, and MPI then sometimes crashes as it starts.
        lines.push("export SLURM_PMIX_FENCE=${SLURM_PMIX_FENCE:-ring}".into());
        if !self.site.modules.is_empty() {
            lines.push("command -v module >/dev/null || source /etc/profile".into());
            lines.push(format!(
                "module load {} || exit",
                joined(self.site.modules.iter().map(|name| quoted(name)), " ")
            ));
        }
        // This replaces a count that the login shell may have exported.
        lines.push("export OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1}".into());
        lines.extend(self.site.environment.iter().map(|entry| format!("export {}", quoted(entry))));
        lines
    }
}

fn refuse_control_characters<'a>(mut lines: impl Iterator<Item = &'a String>) -> Result<()> {
    match lines.find(|line| line.contains(char::is_control)) {
        Some(line) => Err(Error::refused(format!(
            "a job script cannot hold a control character, as in {:?}; remove it",
            excerpt(line)
        ))),
        None => Ok(()),
    }
}

pub fn srun(resources: &Resources, site: &SiteProfile) -> Vec<String> {
    let mut words = vec!["srun".to_owned(), "--kill-on-bad-exit=1".into()];
    // Since Slurm 22.05, srun does not inherit this from sbatch.
    words.extend(resources.cpus_per_task.map(|cpus| format!("--cpus-per-task={cpus}")));
    // Every rank must see all of its node's GPUs, or peer copies between them fail.
    words.extend(resources.gpus_per_node.map(|_| "--gpu-bind=none".into()));
    [words, site.launcher_flags.clone().unwrap_or_else(mpi_plugin)].concat()
}

/// For a shell.
pub fn command_line(words: &[String]) -> String {
    let is_plain = |word: &str| {
        !word.is_empty()
            && word.chars().all(|letter| letter.is_ascii_alphanumeric() || "-=_./,".contains(letter))
    };
    joined(words.iter().map(|word| if is_plain(word) { word.clone() } else { quoted(word) }), " ")
}

/// The flag with which `srun` starts the MPI of this build. Other libraries work with their site's default.
fn mpi_plugin() -> Vec<String> {
    let library = comm::library_version().unwrap_or_default();
    let plugins = [("Open MPI", "--mpi=pmix"), ("MPICH", "--mpi=pmi2")];
    plugins.into_iter().filter(|plugin| library.starts_with(plugin.0)).map(|plugin| plugin.1.into()).collect()
}

/// Slurm takes a log's path for a pattern, unless it has a backslash, which is then an escape.
fn literal_pattern(path: &str) -> String {
    if path.contains('\\') { path.replace('\\', r"\\") } else { path.replace('%', "%%") }
}

pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn slurm_time(seconds: f64) -> String {
    let whole = seconds.ceil() as u64;
    let clock = format!("{:02}:{:02}:{:02}", whole / 3600 % 24, whole / 60 % 60, whole % 60);
    if whole < 86_400 { clock } else { format!("{}-{clock}", whole / 86_400) }
}

/// Gives a script to `sbatch` with one option, and returns what that printed.
pub fn sbatch(option: &str, script: &str) -> Result<String> {
    let missing = "cannot run sbatch; submit from a login node, or print the script with --dry-run";
    let mut command = Command::new("sbatch");
    // These would win over the script's own lines.
    for (variable, _) in
        OVERRIDING_VARIABLES.iter().filter(|(_, option)| script.contains(&format!("\n#SBATCH --{option}")))
    {
        command.env_remove(format!("SBATCH_{variable}"));
    }
    // Slurm would pass an interactive job's CPU binding and memory on to the new job's steps, which then fail.
    if std::env::var_os("SLURM_JOB_ID").is_some() {
        for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
            let is_of_job = ["SLURM_", "SRUN_", "PMI_", "PMIX_"].iter().any(|start| name.starts_with(start));
            if is_of_job
                && !["SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_MPI_TYPE"]
                    .iter()
                    .any(|kept| name.starts_with(kept))
            {
                command.env_remove(name);
            }
        }
    }
    let mut child = command
        .arg(option)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .or_refuse(missing)?;
    // If sbatch ends without reading, its status says why.
    child.stdin.take().map(|mut input| input.write_all(&bytes_of(script)));
    let output = child.wait_with_output().or_refuse(missing)?;
    if !output.status.success() {
        let cause = String::from_utf8_lossy(&output.stderr).replace("sbatch: error: ", "");
        return Err(Error::refused(format!(
            "Slurm refuses the job: {}; --dry-run shows what it asks for",
            cause.trim()
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// Gives the job's id.
pub fn submit(script: &str) -> Result<String> {
    let answer = sbatch("--parsable", script).map_err(|error| Error::failed(error.message))?;
    Ok(answer.split(';').next().unwrap_or_default().into())
}

/// Refuses to double a job that has not ended.
pub fn refuse_predecessor(name: &str, folder: &str) -> Result<()> {
    let mut squeue = Command::new("squeue");
    // A user's own filters would hide jobs.
    for (variable, _) in std::env::vars_os().filter(|it| it.0.as_encoded_bytes().starts_with(b"SQUEUE_")) {
        squeue.env_remove(variable);
    }
    // Without Slurm, `sbatch` says what to do.
    let Ok(queue) =
        squeue.args(["--noheader", "--me", "--all", "--states=all", "--format=%i %T %j %Z"]).output()
    else {
        return Ok(());
    };
    if !queue.status.success() {
        return Err(Error::refused(format!(
            "squeue cannot tell whether a job is already queued for {folder}: {}; try again",
            String::from_utf8_lossy(&queue.stderr).trim()
        )));
    }
    let ours = bytes_of(&format!(" {name} {folder}"));
    let jobs = queue.stdout.split(|&byte| byte == b'\n').filter_map(|line| line.strip_suffix(&ours[..]));
    let mut jobs = jobs.filter_map(|job| str::from_utf8(job).ok()?.split_once(' '));
    match jobs.find(|(_, state)| !ENDED_STATES.contains(state)) {
        Some((id, state)) => Err(Error::refused(format!(
            "job {id} is already queued or running for {folder} ({state}); let it go on, or scancel it and wait until it has left the queue"
        ))),
        None => Ok(()),
    }
}

/// A path need not be UTF-8. `bytes_of` gives it back exactly, from this text or any that holds it.
pub fn text_of(path: &Path) -> String {
    let bytes = path.as_os_str().as_encoded_bytes();
    let letter = |&byte: &u8| {
        if byte.is_ascii() { Some(byte.into()) } else { char::from_u32(RAW_BYTES + u32::from(byte)) }
    };
    match str::from_utf8(bytes) {
        Ok(text) if bytes_of(text) == bytes => text.into(),
        _ => bytes.iter().filter_map(letter).collect(),
    }
}

/// What a command or a script is to the system.
pub fn bytes_of(text: &str) -> Vec<u8> {
    let raw = |letter: char| u8::try_from(u32::from(letter).checked_sub(RAW_BYTES)?).ok();
    text.chars()
        .flat_map(|letter| raw(letter).map_or_else(|| letter.to_string().into(), |byte| vec![byte]))
        .collect()
}
