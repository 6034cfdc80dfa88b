//! `halite submit`.

use std::path::{Path, PathBuf};

use super::arguments::{RunArguments, duration_seconds, size_bytes};
use crate::comm::Comm;
use crate::device::cpu::Pool;
use crate::driver::{Case, CheckpointEvery, Existing, History, RunOptions, fit, guess_checkpoint_seconds};
use crate::error::{Context, Error, Result};
use crate::output::{Folder, Lock};
use crate::study::{BatchJob, LOG_NAME, Resources, SiteProfile, sbatch};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    run: RunArguments,
    #[command(flatten)]
    slurm: SlurmArguments,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Slurm")]
struct SlurmArguments {
    /// [default: 1]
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
    /// The time limit of each part of the run: 30m, 12h, or Slurm's forms
    #[arg(long, value_name = "T", value_parser = duration_seconds)]
    time: Option<f64>,
    /// The partition to queue in
    #[arg(long, value_name = "NAME")]
    partition: Option<String>,
    /// The account to charge
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// The memory of one rank or its GPU, as in 80GB; the case is refused if it needs more
    #[arg(long, value_name = "SIZE", value_parser = size_bytes)]
    memory: Option<u64>,
    /// A site profile, with modules, launcher flags and defaults
    #[arg(long, value_name = "FILE")]
    site: Option<PathBuf>,
    /// One more option for sbatch, as in --sbatch=--qos=long
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// Print the job script, and write and submit nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn execute(world: &Comm, Arguments { run, slurm }: Arguments) -> Result<String> {
    let mut site = slurm.site.as_deref().map(SiteProfile::read).transpose()?.unwrap_or_default();
    site.sbatch.extend(slurm.sbatch);
    let SlurmArguments { nodes, gpus_per_node, tasks_per_node, cpus_per_task, partition, account, .. } =
        slurm;
    let (seconds, memory_bytes) = (slurm.time, slurm.memory);
    let resources = Resources {
        nodes,
        gpus_per_node,
        tasks_per_node,
        cpus_per_task,
        seconds,
        partition,
        account,
        memory_bytes,
    }
    .or(&site.defaults);

    let (case, options) = (run.case.load(world)?, run.options());
    check(&case, &options, &resources)?;
    let folder = Folder(std::path::absolute(&options.folder.0).or_refuse("--out")?);
    let existing =
        if options.existing == Existing::Overwrite { Existing::Overwrite } else { Existing::Resume };
    let inspect = || History::inspect(&folder, &case, existing);
    inspect()?;

    let program = std::env::current_exe().or_refuse("cannot find this program")?;
    let case_path = folder.case_path();
    let command = [text_of(&program)?, "run", text_of(&case_path)?, "--out", text_of(&folder.0)?, "--resume"];
    let job = BatchJob {
        name: &folder.0.file_name().unwrap_or("halite".as_ref()).to_string_lossy(),
        folder: text_of(&folder.0)?,
        command: command.into_iter().map(String::from).chain(run.words_for_each_job()).collect(),
        resources: &resources,
        site: &site,
        stop_after: options.stops.stop_after,
        checkpoint_seconds: guess_checkpoint_seconds(
            &*case.model,
            &options.split(&case, resources.ranks() as usize)?,
        ),
    };
    let script = job.script()?;
    if slurm.dry_run {
        return Ok(script);
    }

    if let Some(id) = job.predecessor() {
        return Err(Error::refused(format!(
            "job {id} is already queued or running for {}; let it go on, or scancel it first",
            folder.0.display()
        )));
    }
    sbatch("--test-only", &script)?;
    {
        let _lock = Lock::take(world, &folder)?;
        if inspect()?.finished.is_some() {
            return Err(Error::refused(format!(
                "the run in {} has finished; raise run.steps or run.end_time to extend it",
                folder.0.display()
            )));
        }
        if existing == Existing::Overwrite {
            folder.clear()?;
        }
        folder.write_case(&case.text)?;
        folder.write_job(&script)?;
    }
    let answer = sbatch("--parsable", &script).map_err(|error| Error::failed(error.message))?;
    log::info!("submitted; the log is {}", folder.0.join(LOG_NAME).display());
    Ok(format!("{}\n", answer.split(';').next().unwrap_or_default()))
}

/// Finds now what would otherwise be refused after hours in the queue.
fn check(case: &Case, options: &RunOptions, resources: &Resources) -> Result<()> {
    if options.stops.checkpoint_every == CheckpointEvery::Never {
        log::warn!("without checkpoints, the run must finish within one job");
    }
    if resources.ranks() > fit::MAX_RANKS {
        return Err(Error::refused(format!(
            "a job may have at most {} ranks; ask for fewer nodes",
            fit::MAX_RANKS
        )));
    }
    if resources.ranks() > 1 && !cfg!(feature = "mpi") {
        return Err(Error::refused(
            "this halite was built without MPI; rebuild it with MPI, or ask for one rank",
        ));
    }
    let split = options.split(case, resources.ranks() as usize)?;
    if let Some(memory) = resources.memory_bytes {
        fit::check(&*case.model, &split, memory, "--memory")?;
    }
    case.model.check_fields(&Pool::new(1)?)?;
    case.model.outline().warnings.iter().for_each(|warning| log::warn!("{warning}"));
    Ok(())
}

fn text_of(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| {
        Error::refused(format!("{} is not UTF-8, as a job script must be; rename it", path.display()))
    })
}
