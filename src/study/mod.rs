//! Jobs for a batch system.

mod site;
mod slurm;

pub use self::site::{Resources, SiteProfile};
pub use self::slurm::{BatchJob, LOG_NAME, sbatch};
