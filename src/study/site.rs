//! A site profile: what every job on one cluster has in common. `slurm/site.toml` explains its keys.

use std::path::Path;

use halite_base::Result;
use halite_base::text::{SIZE_FORMS, TIME_FORMS, parse_bytes, parse_duration};
use halite_case::{Document, Overrides, Section, read_text};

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

/// What a job asks for.
#[derive(Clone, Debug, Default)]
pub struct Resources {
    pub nodes: Option<u64>,
    pub gpus_per_node: Option<u64>,
    pub tasks_per_node: Option<u64>,
    pub cpus_per_task: Option<u64>,
    pub seconds: Option<f64>,
    pub partition: Option<String>,
    pub account: Option<String>,
    /// Of one rank or its GPU. It is checked against, not asked for.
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
