//! The text of a Slurm job that goes on until its run finishes, and handing it to `sbatch`.

use std::io::Write;
use std::process::{Command, Stdio};

use super::{Resources, SiteProfile};
use crate::comm;
use crate::error::{Context, Error, Result};
use crate::text::{excerpt, joined};

pub const LOG_NAME: &str = "slurm.log";
const TEMPLATE: &str = include_str!("../../slurm/template.sh");
/// For the ranks to notice the signal, finish a frame, and exit.
const BASE_SIGNAL_SECONDS: f64 = 120.0;
const MAX_SIGNAL_SECONDS: u64 = 65_535;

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

pub struct BatchJob<'a> {
    pub name: &'a str,
    /// The run's folder, as an absolute path.
    pub folder: &'a str,
    /// What each rank runs.
    pub command: Vec<String>,
    pub resources: &'a Resources,
    pub site: &'a SiteProfile,
    pub checkpoint_seconds: f64,
    pub stop_after: Option<u64>,
}

impl BatchJob<'_> {
    pub fn script(&self) -> Result<String> {
        let (directives, setup, launch) = (self.directives()?, self.setup(), self.launch());
        let words = directives.iter().chain(&setup).chain([&launch]);
        if let Some(word) = words.into_iter().find(|word| word.contains(char::is_control)) {
            return Err(Error::refused(format!(
                "a job script cannot hold a control character, as in {:?}; remove it",
                excerpt(word)
            )));
        }
        // Only whole lines of the template are replaced, so no user's text is ever searched.
        let lines = TEMPLATE.lines().flat_map(|line| match line {
            "#@directives" => directives.clone(),
            "#@setup" => setup.clone(),
            "srun @launch" => vec![launch.clone()],
            "#@continue" if self.site.resubmits => {
                vec![r#"sbatch --dependency="afterany:$SLURM_JOB_ID" halite.sbatch"#.into()]
            }
            "#@continue" => vec![r#"scontrol requeue "$SLURM_JOB_ID""#.into()],
            _ => vec![line.into()],
        });
        Ok(lines.map(|line| line + "\n").collect())
    }

    /// The id of a job that is already waiting or running for this folder.
    pub fn predecessor(&self) -> Option<String> {
        let queue = Command::new("squeue")
            .args(["--noheader", "--me", "--states=PENDING,RUNNING", "--format=%i %j %Z"])
            .output()
            .ok()?;
        let ours = format!(" {} {}", self.name, self.folder);
        String::from_utf8_lossy(&queue.stdout)
            .lines()
            .find_map(|line| line.strip_suffix(&ours))
            .map(String::from)
    }

    fn directives(&self) -> Result<Vec<String>> {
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
            ("signal", Some(format!("USR1@{}", self.signal_seconds()))),
            ("output", Some(text(&literal_pattern(&format!("{}/{LOG_NAME}", self.folder))))),
            ("open-mode", Some("append".into())),
        ];
        let mut words: Vec<String> =
            options.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?))).collect();
        words.push(if self.site.resubmits { "--no-requeue" } else { "--requeue" }.into());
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

    /// How long before its limit the job is told to stop.
    fn signal_seconds(&self) -> u64 {
        let needed = BASE_SIGNAL_SECONDS + 2.0 * self.checkpoint_seconds;
        let affordable = self.resources.seconds.map_or(needed, |limit| needed.min(limit.max(60.0) / 4.0));
        self.site.signal_seconds.unwrap_or(affordable as u64).min(MAX_SIGNAL_SECONDS)
    }

    fn setup(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if !self.site.modules.is_empty() {
            lines.push("command -v module >/dev/null || source /etc/profile".into());
            lines.push(format!(
                "module load {} || exit",
                joined(self.site.modules.iter().map(|name| quoted(name)), " ")
            ));
        }
        lines.push(format!(
            "stop_after={}",
            self.stop_after.map(|steps| steps.to_string()).unwrap_or_default()
        ));
        // This replaces a count that the login shell may have exported.
        lines.push("export OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1}".into());
        lines.extend(self.site.environment.iter().map(|entry| format!("export {}", quoted(entry))));
        lines
    }

    fn launch(&self) -> String {
        let mut words = vec!["srun".to_owned(), "--kill-on-bad-exit=1".into()];
        // Since Slurm 22.05, srun does not inherit this from sbatch.
        words.extend(self.resources.cpus_per_task.map(|cpus| format!("--cpus-per-task={cpus}")));
        // Every rank must see all of its node's GPUs, or peer copies between them fail.
        words.extend(self.resources.gpus_per_node.map(|_| "--gpu-bind=none".into()));
        let flags = self.site.launcher_flags.clone().unwrap_or_else(mpi_plugin);
        words.extend(flags.iter().chain(&self.command).map(|word| quoted(word)));
        words.join(" ")
    }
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

fn quoted(text: &str) -> String {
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
    let mut child = command
        .arg(option)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .or_refuse(missing)?;
    // If sbatch ends without reading, its status says why.
    child.stdin.take().map(|mut input| input.write_all(script.as_bytes()));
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
