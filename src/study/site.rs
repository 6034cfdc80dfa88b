//! A site profile: what every job on one cluster has in common. `slurm/site.toml` explains its keys.

use std::path::Path;

use halite_base::text::{SIZE_FORMS, TIME_FORMS, parse_bytes, parse_duration};
use halite_base::{Error, Result};
use halite_case::{Document, Overrides, Section, read_text};
use halite_driver::fit::MAX_RANKS;

const KEYS: [&str; 14] = [
    "modules",
    "environment",
    "launcher_flags",
    "sbatch",
    "continuation",
    "signal_seconds",
    "nodes",
    "gpus_per_node",
    "tasks_per_node",
    "cpus_per_task",
    "time",
    "partition",
    "account",
    "memory",
];

pub fn size_bytes(text: &str) -> std::result::Result<u64, String> {
    parse_bytes(text).ok_or(format!("give {SIZE_FORMS}"))
}

pub fn duration_seconds(text: &str) -> std::result::Result<f64, String> {
    parse_duration(text).ok_or(format!("give {TIME_FORMS}"))
}

/// Refuses a job that this program could never run.
pub fn check_ranks(ranks: u64) -> Result<()> {
    if ranks > MAX_RANKS {
        return Err(Error::refused(format!("a job may have at most {MAX_RANKS} ranks; ask for fewer")));
    }
    if ranks > 1 && !halite_comm::HAS_MPI {
        return Err(Error::refused(
            "this halite was built without MPI; rebuild it with MPI, or ask for one rank",
        ));
    }
    Ok(())
}

// What a job asks for, on the command line or by the site's defaults.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub struct Resources {
    /// The nodes of a job [default: 1], or the most that a study may take
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub nodes: Option<u64>,
    /// GPUs on each node, with one rank for each
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub gpus_per_node: Option<u64>,
    /// Ranks on each node, for a job on CPUs [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..), conflicts_with = "gpus_per_node")]
    pub tasks_per_node: Option<u64>,
    /// Cores, and so threads, for each rank
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub cpus_per_task: Option<u64>,
    /// The time limit of each job: 30m, 12h, or Slurm's forms
    #[arg(long = "time", value_name = "T", value_parser = duration_seconds)]
    pub seconds: Option<f64>,
    /// The partition to queue in
    #[arg(long, value_name = "NAME")]
    pub partition: Option<String>,
    /// The account to charge
    #[arg(long, value_name = "NAME")]
    pub account: Option<String>,
    /// The memory of one rank or its GPU, as in 80GB; the case is refused if it needs more. Nothing is asked of Slurm
    #[arg(long = "memory", value_name = "SIZE", value_parser = size_bytes)]
    pub memory_bytes: Option<u64>,
}

impl Resources {
    pub fn or(self, defaults: &Self) -> Self {
        let defaults = defaults.clone();
        let per_node = match (self.gpus_per_node, self.tasks_per_node) {
            (None, None) => (defaults.gpus_per_node, defaults.tasks_per_node),
            given => given,
        };
        Self {
            nodes: self.nodes.or(defaults.nodes),
            gpus_per_node: per_node.0,
            tasks_per_node: per_node.1,
            cpus_per_task: self.cpus_per_task.or(defaults.cpus_per_task),
            seconds: self.seconds.or(defaults.seconds),
            partition: self.partition.or(defaults.partition),
            account: self.account.or(defaults.account),
            memory_bytes: self.memory_bytes.or(defaults.memory_bytes),
        }
    }

    pub fn ranks_per_node(&self) -> u64 {
        self.gpus_per_node.or(self.tasks_per_node).unwrap_or(1)
    }

    pub fn ranks(&self) -> u64 {
        self.nodes.unwrap_or(1).saturating_mul(self.ranks_per_node())
    }
}

#[derive(Clone, Debug, Default)]
pub struct SiteProfile {
    pub modules: Vec<String>,
    /// Each is `NAME=VALUE`.
    pub environment: Vec<String>,
    /// `None` takes those that suit the MPI of this build.
    pub launcher_flags: Option<Vec<String>>,
    pub sbatch: Vec<String>,
    /// Whether a job submits a new one, instead of requeueing itself.
    pub resubmits: bool,
    pub signal_seconds: Option<u64>,
    pub defaults: Resources,
}

impl SiteProfile {
    pub fn read(path: &Path) -> Result<Self> {
        let mut document = Document::parse(path, read_text(path, "site profile")?, &Overrides::default())?;
        let mut table = document.root();
        table.allow_only(&KEYS)?;
        table.refuse_both("gpus_per_node", "tasks_per_node")?;
        let defaults = Resources {
            nodes: table.count("nodes", 1)?,
            gpus_per_node: table.count("gpus_per_node", 1)?,
            tasks_per_node: table.count("tasks_per_node", 1)?,
            cpus_per_task: table.count("cpus_per_task", 1)?,
            seconds: parsed(&table, "time", parse_duration, TIME_FORMS)?,
            partition: table.text("partition")?,
            account: table.text("account")?,
            memory_bytes: parsed(&table, "memory", parse_bytes, SIZE_FORMS)?,
        };
        let environment = texts(&table, "environment")?.unwrap_or_default();
        if let Some(index) = environment.iter().position(|entry| !is_assignment(entry)) {
            return Err(table.mistyped(&format!("environment.{index}"), "NAME=VALUE"));
        }
        Ok(Self {
            modules: texts(&table, "modules")?.unwrap_or_default(),
            environment,
            launcher_flags: texts(&table, "launcher_flags")?,
            sbatch: texts(&table, "sbatch")?.unwrap_or_default(),
            resubmits: table.choice("continuation", &[("requeue", false), ("resubmit", true)])?,
            signal_seconds: table.count("signal_seconds", 1)?,
            defaults,
        })
    }
}

fn parsed<T>(
    table: &Section<'_>,
    key: &str,
    parse: fn(&str) -> Option<T>,
    wanted: &str,
) -> Result<Option<T>> {
    table.text(key)?.map(|text| parse(&text).ok_or_else(|| table.mistyped(key, wanted))).transpose()
}

fn texts(table: &Section<'_>, key: &str) -> Result<Option<Vec<String>>> {
    let items = table.items(key, "a list of texts in quotes", ..)?;
    items
        .map(|items| items.iter().map(|item| table.text(item).map(Option::unwrap_or_default)).collect())
        .transpose()
}

fn is_assignment(entry: &str) -> bool {
    let name = entry.split_once('=').unwrap_or_default().0;
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}
