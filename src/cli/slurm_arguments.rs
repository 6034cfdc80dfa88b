//! What `submit` and `scale` ask of Slurm.

use std::path::PathBuf;

use super::arguments::{duration_seconds, size_bytes};
use halite_base::Result;
use halite_study::{Resources, SiteProfile};

#[derive(clap::Args)]
#[command(next_help_heading = "Slurm")]
pub struct SlurmArguments {
    /// The nodes of a job [default: 1], or the most that a study may take
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    nodes: Option<u64>,
    /// GPUs on each node, with one rank for each
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    gpus_per_node: Option<u64>,
    /// Ranks on each node, for a job on CPUs [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..), conflicts_with = "gpus_per_node")]
    tasks_per_node: Option<u64>,
    /// Cores, and so threads, for each rank
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    cpus_per_task: Option<u64>,
    /// The time limit of each job: 30m, 12h, or Slurm's forms
    #[arg(long, value_name = "T", value_parser = duration_seconds)]
    time: Option<f64>,
    /// The partition to queue in
    #[arg(long, value_name = "NAME")]
    partition: Option<String>,
    /// The account to charge
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// The memory of one rank or its GPU, as in 80GB; the case is refused if it needs more. Nothing is asked of Slurm
    #[arg(long, value_name = "SIZE", value_parser = size_bytes)]
    memory: Option<u64>,
    /// A site profile, with modules, launcher flags and defaults
    #[arg(long, value_name = "FILE")]
    site: Option<PathBuf>,
    /// One more option for sbatch, as in --sbatch=--qos=long
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// Print what would be submitted or run, and write nothing
    #[arg(long)]
    pub dry_run: bool,
}

impl SlurmArguments {
    /// Whether any is given that only Slurm could follow.
    pub fn has_any(&self) -> bool {
        let counts = [self.nodes, self.gpus_per_node, self.tasks_per_node, self.cpus_per_task];
        let others = [
            self.time.is_some(),
            self.partition.is_some(),
            self.account.is_some(),
            self.site.is_some(),
            !self.sbatch.is_empty(),
        ];
        counts.iter().any(Option::is_some) || others.contains(&true)
    }

    /// With the site's defaults filled in.
    pub fn settle(self) -> Result<(Resources, SiteProfile)> {
        let mut site = self.site.as_deref().map(SiteProfile::read).transpose()?.unwrap_or_default();
        site.sbatch.extend(self.sbatch);
        let Self {
            nodes,
            gpus_per_node,
            tasks_per_node,
            cpus_per_task,
            partition,
            account,
            time: seconds,
            memory: memory_bytes,
            ..
        } = self;
        let resources = Resources {
            nodes,
            gpus_per_node,
            tasks_per_node,
            cpus_per_task,
            seconds,
            partition,
            account,
            memory_bytes,
        };
        Ok((resources.or(&site.defaults), site))
    }
}
