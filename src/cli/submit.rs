//! `halite submit`.

use super::arguments::RunArguments;
use super::slurm_arguments::{SlurmArguments, asks_for_gpus};
use halite_base::{Context, Error, Result};
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_driver::{Case, CheckpointEvery, Existing, History, RunOptions, fit};
use halite_model::Catalog;
use halite_output::{Folder, JOB, Lock};
use halite_study::{self as study, BatchJob, LOG_NAME, Request, Resources, sbatch, text_of};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    run: RunArguments,
    #[command(flatten)]
    slurm: SlurmArguments,
}

pub fn execute(
    world: &Comm,
    catalog: &'static Catalog,
    Arguments { run, slurm }: Arguments,
) -> Result<String> {
    let is_dry = slurm.dry_run;
    let (resources, site) = slurm.resolve()?;
    let options = run.options();
    let folder = Folder(std::path::absolute(&options.folder.0).or_refuse("--out")?);
    let existing =
        if options.existing == Existing::Overwrite { Existing::Overwrite } else { Existing::Resume };
    let case = run.case.load(world, catalog, (existing == Existing::Resume).then_some(&folder))?;
    check(&case, &options, &resources)?;
    let inspect = || History::inspect(&folder, &case, existing);
    inspect()?;
    JOB.claim(&folder.job_path())?;

    let mut words = [vec!["--resume".into()], run.words_for_each_job()].concat();
    // Otherwise a job whose CUDA is missing would hold its GPUs, and run on one core beside each.
    if options.machine.backend.is_none() && asks_for_gpus(&resources, &site) {
        words.extend(["--backend".into(), "cuda".into()]);
    }
    let name = folder.0.file_name().unwrap_or("halite".as_ref()).to_string_lossy();
    let job = BatchJob {
        request: Request {
            name: &name,
            folder: &text_of(&folder.0),
            log: LOG_NAME,
            resources: &resources,
            site: &site,
        },
        command: study::run_command(&folder.case_path(), &folder, &words)?,
        stop_after: options.stops.stop_after,
    };
    let script = job.script(catalog.job_template)?;
    if is_dry {
        return Ok(script);
    }

    study::refuse_predecessor(&name, &text_of(&folder.0))?;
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
        folder.write_job(&study::bytes_of(&script))?;
    }
    let id = study::submit(&script)?;
    log::info!("submitted; the log is {}", folder.0.join(LOG_NAME).display());
    Ok(id + "\n")
}

/// Finds now what would otherwise be refused after hours in the queue.
fn check(case: &Case, options: &RunOptions, resources: &Resources) -> Result<()> {
    if options.stops.checkpoint_every == CheckpointEvery::Never {
        log::warn!("without checkpoints, the run must finish within one job");
    }
    study::check_ranks(resources.ranks())?;
    let split = options.split(case, resources.ranks() as usize)?;
    if let Some(memory) = resources.memory_bytes {
        fit::check(&*case.model, &split, memory, "--memory")?;
    }
    case.model.check_fields(&Pool::new(1)?)?;
    case.model.outline().warnings.iter().for_each(|warning| log::warn!("{warning}"));
    Ok(())
}
