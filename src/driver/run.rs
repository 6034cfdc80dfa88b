//! The run loop, for every model.

use std::collections::BTreeSet;
use std::time::Instant;

use super::faults::Fault;
use super::progress::Progress;
use super::schedule::Schedule;
use super::{Case, Machine, MachineOptions, fit};
use crate::comm::Comm;
use crate::error::{Error, Result};
use crate::exchange::HaloOptions;
use crate::grid::{AXIS_NAMES, Split};
use crate::models::{Outline, Simulation, Site};
use crate::output::summary::{Environment, Invocation, Performance, Status, Summary};
use crate::output::{FieldsFile, Folder};
use crate::text::{counted, joined};

/// Steps are taken in batches of about this length, with one verdict after each.
const BATCH_SECONDS: f64 = 0.25;
/// Series reach the file at least this often, so that a run can be followed.
const FLUSH_SECONDS: f64 = 5.0;

pub struct RunOptions {
    pub folder: Folder,
    pub overwrite: bool,
    pub machine: MachineOptions,
    pub split: Option<Vec<usize>>,
    pub halos: HaloOptions,
    pub self_exchange: [bool; 3],
}

/// Runs a case to its end. Collective.
pub fn run(world: &Comm, case: &Case, options: &RunOptions, started: Instant) -> Result<Summary> {
    let (machine, split, simulation) = set_up(world, case, options).map_err(Error::into_refusal)?;
    let outline = case.model.outline();
    let mut summary = Summary::running(case.model_name, environment(&machine, &split, &*simulation));
    warn(&mut summary, outline.warnings.iter().chain(&simulation.connections().fallback).cloned());

    let mut run = Run { machine, split, outline, simulation, step: 0, seconds: Seconds::default(), summary };
    let prepared = world.on_root(|| options.folder.prepare(&case.text));
    run.seconds.setup = started.elapsed().as_secs_f64();
    let outcome = prepared.clone().and_then(|()| run.write_files(case, &options.folder));

    let Run { simulation, step, seconds, mut summary, .. } = run;
    let outcome = outcome.and(simulation.close());
    prepared?;
    summary.status = if outcome.is_ok() { Status::Finished } else { Status::Failed };
    summary.error = outcome.as_ref().err().map(Error::to_string);
    summary.performance =
        seconds.performance(world, u128::from(step) * u128::from(split.grid.cells()), started);
    let job_id = std::env::var("SLURM_JOB_ID").ok();
    summary.invocations.push(Invocation {
        job_id,
        first_step: 0,
        last_step: step,
        performance: summary.performance,
    });
    outcome.and(world.on_root(|| options.folder.write_summary(&summary)))?;
    Ok(summary)
}

/// Everything that can be refused. It writes nothing.
fn set_up(world: &Comm, case: &Case, options: &RunOptions) -> Result<(Machine, Split, Box<dyn Simulation>)> {
    let (model, grid) = (&*case.model, case.model.outline().contents.grid);
    let split = Split::choose(grid, world.size(), model.outline().halo, options.split.as_deref())?;
    if let Some(axis) = (grid.dimensions..3).find(|&axis| options.self_exchange[axis]) {
        return Err(Error::refused(format!("--self-exchange: the grid has no {} axis", AXIS_NAMES[axis])));
    }
    world
        .on_root(|| options.folder.check(options.overwrite, &[model.inputs(), vec![&case.path]].concat()))?;

    let machine = Machine::open(world, options.machine)?;
    if let (None, Some(route)) = (&machine.cuda, options.halos.route) {
        return Err(Error::refused(format!(
            "--halo {route} is a route between GPUs, and this run has {}; leave it out",
            machine.describe()
        )));
    }
    fit::check_machine(model, &split, &machine)?;
    let RunOptions { halos, self_exchange, .. } = *options;
    let simulation = model.start(&Site {
        comm: world,
        split,
        cpu: &machine.cpu,
        cuda: machine.cuda.as_ref(),
        halos,
        self_exchange,
    })?;

    log::info!("{}", machine.describe());
    log::info!(
        "{}: {} cells in {}, {} steps, on {}, split {}",
        case.model_name,
        joined(grid.used(&grid.shape), "x"),
        model.outline().contents.precision.name(),
        model.outline().clock.steps,
        counted(world.size(), "rank"),
        joined(grid.used(&split.parts), "x")
    );
    Ok((machine, split, simulation))
}

/// Collective.
fn environment(machine: &Machine, split: &Split, simulation: &dyn Simulation) -> Environment {
    let routes: BTreeSet<_> =
        simulation.connections().neighbors.iter().map(|neighbor| neighbor.route).collect();
    let routes: BTreeSet<_> = machine.world.all_gather(routes).into_iter().flatten().collect();
    Environment {
        backend: machine.backend_name(),
        ranks: machine.world.size(),
        threads: machine.cpu.pool.threads(),
        simd: machine.cpu.simd.name(),
        split: split.grid.used(&split.parts).to_vec(),
        halo_routes: routes.iter().map(ToString::to_string).collect(),
        devices: machine.world.all_gather(machine.device_name()),
    }
}

fn warn(summary: &mut Summary, warnings: impl IntoIterator<Item = String>) {
    for warning in warnings {
        log::warn!("{warning}");
        summary.warnings.push(warning);
    }
}

#[derive(Default)]
struct Seconds {
    setup: f64,
    solve: f64,
    halo_wait: f64,
    analysis: f64,
    output: f64,
}

impl Seconds {
    /// Collective.
    fn performance(&self, world: &Comm, updates: u128, started: Instant) -> Performance {
        let own = [
            self.setup,
            self.solve,
            self.halo_wait,
            self.analysis,
            self.output,
            started.elapsed().as_secs_f64(),
        ];
        let [
            setup_seconds,
            solve_seconds,
            halo_wait_seconds,
            analysis_seconds,
            output_seconds,
            total_seconds,
        ] = world.max_seconds(own);
        let updates_per_second = if updates == 0 { 0.0 } else { updates as f64 / solve_seconds };
        Performance {
            updates,
            updates_per_second,
            setup_seconds,
            solve_seconds,
            halo_wait_seconds,
            analysis_seconds,
            output_seconds,
            total_seconds,
        }
    }
}

fn timed<T>(total: &mut f64, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let outcome = work();
    *total += start.elapsed().as_secs_f64();
    outcome
}

/// Every method is collective.
struct Run<'a> {
    machine: Machine,
    split: Split,
    outline: &'a Outline,
    simulation: Box<dyn Simulation>,
    step: u64,
    seconds: Seconds,
    summary: Summary,
}

impl Run<'_> {
    fn write_files(&mut self, case: &Case, folder: &Folder) -> Result<()> {
        let world = &self.machine.world;
        let mut file = timed(&mut self.seconds.output, || {
            world.on_root(|| folder.write_summary(&self.summary))?;
            FieldsFile::create(world, folder, &self.outline.contents, case.model_name, &case.text)
        })?;
        let outcome = self.take_all_steps(&mut file).and_then(|()| self.conclude());
        outcome.and(timed(&mut self.seconds.output, || file.close()))
    }

    fn take_all_steps(&mut self, file: &mut FieldsFile) -> Result<()> {
        let Outline { clock, output, contents, .. } = self.outline;
        let frames = Schedule::new(output.frames, *clock);
        let series = (!contents.series.is_empty()).then(|| Schedule::new(output.series, *clock));
        let mut progress = Progress::new(clock.steps, contents.grid.cells());
        let fault = Fault::planned_for(self.machine.world.rank());
        let (mut batch, mut unflushed_seconds) = (1, 0.0);
        loop {
            if series.is_some_and(|series| series.is_due(self.step)) {
                self.append_series(file)?;
            }
            if frames.is_due(self.step) {
                self.append_frame(file)?;
            } else if unflushed_seconds > FLUSH_SECONDS {
                timed(&mut self.seconds.output, || file.flush())?;
                unflushed_seconds = 0.0;
            }
            if self.step == clock.steps {
                return Ok(());
            }
            let next_due =
                series.iter().chain([&frames]).map(|schedule| schedule.next_after(self.step)).min();
            let steps = batch.min(next_due.unwrap_or(clock.steps) - self.step);
            let seconds = self.take_steps(steps)?;
            batch = ((steps as f64 * BATCH_SECONDS / seconds) as u64).clamp(1, batch.saturating_mul(8));
            unflushed_seconds += seconds;
            progress.show(self.step);
            self.machine
                .world
                .or_abort(fault.map_or(Ok(()), |fault| fault.strike(&self.machine.cpu.pool)))?;
        }
    }

    /// Gives the slowest rank's time, so that all ranks plan the next batch alike.
    fn take_steps(&mut self, steps: u64) -> Result<f64> {
        let before = self.seconds.solve;
        self.seconds.halo_wait += timed(&mut self.seconds.solve, || {
            self.simulation.advance(steps)?;
            self.simulation.settle()
        })?;
        self.step += steps;
        Ok(self.machine.world.max_seconds([self.seconds.solve - before])[0])
    }

    fn moment(&self) -> (u64, f64) {
        (self.step, self.outline.clock.time(self.step))
    }

    fn append_series(&mut self, file: &mut FieldsFile) -> Result<()> {
        let values = timed(&mut self.seconds.analysis, || self.simulation.series())?;
        file.append_series(self.moment(), &values);
        let names = self.outline.contents.series.iter().map(|quantity| quantity.name.to_owned());
        self.summary.results.extend(names.zip(values.into_iter().map(Into::into)));
        Ok(())
    }

    fn append_frame(&mut self, file: &mut FieldsFile) -> Result<()> {
        let (moment, block, simulation) =
            (self.moment(), self.split.region(self.machine.world.rank()), &self.simulation);
        log::debug!("writing the frame of step {}", self.step);
        timed(&mut self.seconds.output, || {
            file.append_frame(moment, &simulation.frame_scalars(), &block, |field, region, bytes| {
                simulation.read_field(field, region, bytes)
            })
        })
    }

    fn conclude(&mut self) -> Result<()> {
        let (results, warnings) = timed(&mut self.seconds.analysis, || self.simulation.conclude())?;
        let (steps, time) = self.moment();
        self.summary.results.extend([("time".into(), time.into()), ("steps".into(), steps.into())]);
        self.summary.results.extend(results);
        warn(&mut self.summary, warnings);
        Ok(())
    }
}
