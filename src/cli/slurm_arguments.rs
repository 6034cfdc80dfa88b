//! What `submit` and `scale` ask of Slurm.

use std::path::PathBuf;

use halite_base::Result;
use halite_study::{Resources, SiteProfile};

#[derive(clap::Args)]
#[command(next_help_heading = "Slurm")]
pub struct SlurmArguments {
    #[command(flatten)]
    resources: Resources,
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
    /// Whether any is given that only Slurm could follow. A projection follows the ranks of a node too.
    pub fn has_any(&self, projects: bool) -> bool {
        let mut asked = Resources { memory_bytes: None, ..self.resources.clone() };
        if projects {
            (asked.gpus_per_node, asked.tasks_per_node) = (None, None);
        }
        asked != Resources::default() || self.site.is_some() || !self.sbatch.is_empty()
    }

    /// With the site's defaults filled in.
    pub fn resolve(self) -> Result<(Resources, SiteProfile)> {
        let mut site = self.site.as_deref().map(SiteProfile::read).transpose()?.unwrap_or_default();
        site.sbatch.extend(self.sbatch);
        Ok((self.resources.or(&site.defaults), site))
    }
}

pub fn asks_for_gpus(resources: &Resources, site: &SiteProfile) -> bool {
    let is_for_gpus = |option: &String| {
        option.starts_with("--gpus")
            || option.starts_with("-G")
            || (option.starts_with("--gres=") && option.contains("gpu"))
    };
    resources.gpus_per_node.is_some() || site.sbatch.iter().any(is_for_gpus)
}
