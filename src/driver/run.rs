//! One job of a run, from the first refusal to the last summary.

mod run_loop;

use std::time::Instant;

use self::run_loop::{Recording, RunLoop};
use super::history::{Existing, History, Start};
use super::schedule::output_bytes;
use super::sources::Sources;
use super::stops::{CheckpointEvery, StopOptions};
use super::{Case, Machine, MachineOptions, background, fit, placement};
use halite_base::text::{bytes, counted, joined};
use halite_base::{Error, Result};
use halite_case::tables::Moment;
use halite_comm::Comm;
use halite_exchange::HaloOptions;
use halite_grid::{AXIS_NAMES, Split};
use halite_model::{Background, Outline, Simulation, Site};
use halite_output::summary::{Results, Summary};
use halite_output::{Folder, Lock, disk};

pub struct RunOptions {
    pub folder: Folder,
    pub existing: Existing,
    pub machine: MachineOptions,
    pub split: Option<Vec<usize>>,
    pub halos: HaloOptions,
    pub self_exchange: [bool; 3],
    /// The steps that the timings leave out.
    pub warmup: u64,
    pub stops: StopOptions,
}

pub enum Ending {
    Finished(Box<Summary>),
    /// An earlier job finished the run, with these results.
    FinishedBefore(Results),
    /// Where and why.
    Stopped(String),
}

/// Runs a case to its end, or until it must stop. [`RunOptions::split`] must have accepted it. Collective.
pub fn run(
    world: &Comm,
    case: &Case,
    options: &RunOptions,
    waiting_ranks: usize,
    started: Instant,
) -> Result<Ending> {
    let (folder, outline) = (&options.folder, case.model.outline());
    let (world, split) = placement::place(world, &*case.model, options.split.as_deref())?;
    let world = &world;
    let inspect = || world.on_root(|| History::inspect(folder, case, options.existing));

    // A new folder is made only once nothing can be refused any more.
    let early_lock =
        world.on_root(|| Ok(folder.0.is_dir()))?.then(|| Lock::take(world, folder)).transpose()?;
    let mut history = inspect()?;
    if let Some(results) = history.finished {
        return Ok(Ending::FinishedBefore(results));
    }
    let machine = Machine::open(world, case.catalog, options.machine).map_err(Error::into_refusal)?;
    let apart = background::apart(&machine, &outline.contents, &split)?;
    let has_thread = apart.is_some();
    let background = apart.unwrap_or_else(|| background::in_turn(&machine));
    let (mut simulation, spare) =
        start_simulation((&machine, &background), case, split, options).map_err(Error::into_refusal)?;
    let sources = Sources::of(&mut *simulation, outline)?;
    let start = history
        .load(world, folder, case, options, (&mut *simulation, &sources))
        .map_err(Error::into_refusal)?;
    let case = &case.recording(simulation.found_keys());
    let lock = early_lock.map_or_else(|| lock_new_folder(world, folder), Ok)?;

    announce(&machine, case, &split, &start);
    let mut summary =
        Summary::running(case.model_name, case.hash(), machine.environment(&split, simulation.connections()));
    summary.results = start.record.as_ref().map(|record| record.results.clone()).unwrap_or_default();
    summary.invocations = std::mem::take(&mut history.invocations);
    let disk_warning = world.on_root(|| Ok(disk_warning(case, &split, options, simulation.moment())))?;
    let warnings = [
        &outline.warnings[..],
        &history.warnings,
        &simulation.found_warnings(),
        simulation.connections().fallback.as_slice(),
        disk_warning.as_slice(),
    ];
    summary.warn(warnings.concat());
    summary.warn(Vec::from_iter(fit::warning_of_waiting(&split, world.size() + waiting_ranks)));
    if start.step() > 0 && !start.appends && !outline.contents.arrays.is_empty() {
        summary.warn(vec![format!("what the first {} gave is in the fields.h5 that was moved away, and reads as NaN in the new one; keep both, or use --overwrite", counted(start.step() as usize, "step"))]);
    }
    if machine.no_cuda_because.is_some() && std::env::var_os("SLURM_JOB_GPUS").is_some() {
        summary
            .warn(vec!["this job holds GPUs but runs on the CPU; --backend cuda makes that an error".into()]);
    }
    RunLoop::new(&machine, (case, split, options), (simulation, &start), summary, history.inputs, started)
        .run(&start, &lock, Recording { sources, background, has_thread, spare })
}

impl RunOptions {
    /// The split of a case on `ranks`, if these options suit it.
    pub fn split(&self, case: &Case, ranks: usize) -> Result<Split> {
        let Outline { contents, .. } = case.model.outline();
        if let Some(axis) = (contents.grid.dimensions..3).find(|&axis| self.self_exchange[axis]) {
            return Err(Error::refused(format!(
                "--self-exchange: the grid has no {} axis",
                AXIS_NAMES[axis]
            )));
        }
        fit::split(&*case.model, ranks, self.split.as_deref())
    }
}

fn start_simulation(
    (machine, background): (&Machine, &Background),
    case: &Case,
    split: Split,
    options: &RunOptions,
) -> Result<(Box<dyn Simulation>, fit::Spare)> {
    if let (None, Some(route)) = (&machine.cuda, options.halos.route) {
        return Err(Error::refused(format!(
            "--halo {route} is a route between GPUs, and this run has {}; leave it out",
            machine.describe()
        )));
    }
    let spare = fit::check_machine(&*case.model, &split, machine)?;
    let RunOptions { halos, self_exchange, .. } = *options;
    let simulation = case.model.start(&Site {
        comm: &machine.world,
        split,
        cpu: &machine.cpu,
        cuda: machine.cuda.as_ref(),
        background,
        halos,
        self_exchange,
    })?;
    Ok((simulation, spare))
}

fn lock_new_folder(world: &Comm, folder: &Folder) -> Result<Lock> {
    let lock = Lock::take(world, folder)?;
    world.on_root(|| match folder.run_files().is_empty() {
        true => Ok(()),
        false => Err(Error::refused(format!(
            "another job has just run in {}; choose another --out",
            folder.0.display()
        ))),
    })?;
    Ok(lock)
}

fn announce(machine: &Machine, case: &Case, split: &Split, start: &Start) {
    let outline = case.model.outline();
    let grid = outline.contents.grid;
    log::info!("{}", machine.describe());
    log::info!(
        "{}: {} cells in {}, to {}{}, on {}, split {}",
        case.model_name,
        joined(grid.used(&grid.case_cells().shape), "x"),
        outline.state.precision.name(),
        outline.length.end,
        if outline.length.is_limit() { " at most" } else { "" },
        counted(split.ranks(), "rank"),
        joined(split.grid.used(&split.parts), "x")
    );
    if start.record.is_some() {
        let fields = if start.appends { "" } else { ", into a new fields.h5" };
        log::info!("resuming from the checkpoint of step {}{fields}", start.step());
    }
}

fn disk_warning(case: &Case, split: &Split, options: &RunOptions, now: Moment) -> Option<String> {
    let (folder, outline) = (&options.folder, case.model.outline());
    let (mut checkpoints, mut reclaimed) = (options.stops.checkpoint_every.most_on_disk(), 0);
    match options.existing {
        Existing::Resume => checkpoints = checkpoints.saturating_sub(folder.checkpoints().len() as u64),
        _ => {
            reclaimed =
                folder.run_files().iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
        }
    }
    let needed = output_bytes(outline, now)
        .unwrap_or(outline.contents.bytes(2, 0))
        .saturating_add(fit::checkpoint_bytes(&*case.model, split).saturating_mul(checkpoints));
    let free = disk::free_bytes(&folder.0)? + reclaimed;
    let unless = if outline.contents.compression > 0 { " before compression" } else { "" };
    (needed > free).then(|| {
        format!(
            "the output may not fit the disk: it needs {}{unless}, and {} is free; store fewer frames, or set output.precision",
            bytes(needed),
            bytes(free)
        )
    })
}

impl CheckpointEvery {
    /// Two are kept while a third is written.
    pub fn most_on_disk(self) -> u64 {
        if self == Self::Never { 0 } else { 3 }
    }
}
