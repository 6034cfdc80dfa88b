//! What is made of many runs, or of runs elsewhere: benchmarks, scaling studies and batch jobs.

pub mod bench;
mod runs;
pub mod scaling;
mod site;
mod slurm;
mod table;

pub use self::runs::run_command;
pub use self::site::{Resources, SiteProfile, check_ranks, duration_seconds, size_bytes};
pub use self::slurm::{BatchJob, LOG_NAME, Request, refuse_predecessor, sbatch, submit, text_of};
pub use self::table::Table;
