//! The run loop, for every model.
//!
//! At each pause it writes what is on schedule, then any checkpoint, and only then a last frame
//! that is off the schedule. A run that is extended from its last checkpoint thus drops that frame.

use std::collections::BTreeMap;
use std::time::Instant;

use super::{Ending, RunOptions};
use crate::history::Start;
use crate::progress::Progress;
use crate::recorder::Recorder;
use crate::schedule::Schedule;
use crate::sources::Sources;
use crate::stepper::Stepper;
use crate::stops::Stops;
use crate::{Case, Machine};
use halite_base::{Error, Result};
use halite_case::tables::{Cadence, Moment};
use halite_comm as comm;
use halite_grid::Split;
use halite_model::{Conclusion, Outline, Simulation, Solved};
use halite_output::checkpoint::{Checkpoint, Record, State};
use halite_output::summary::{Invocation, Performance, Status, Summary};
use halite_output::{Due, FieldsFile, Folder, Lock, Quantity};

/// Series reach the file at least this often, so that a run can be followed.
const FLUSH_SECONDS: f64 = 5.0;

/// Every method is collective.
pub struct RunLoop<'a> {
    machine: &'a Machine,
    case: &'a Case,
    outline: &'a Outline,
    split: Split,
    folder: &'a Folder,
    inputs: BTreeMap<String, u64>,
    stepper: Stepper<'a>,
    recorder: Recorder,
    stops: Stops,
    summary: Summary,
    first_step: u64,
    last_checkpoint_step: Option<u64>,
    started: Instant,
    /// This rank's times.
    seconds: Performance,
    frame_seconds: f64,
    /// The step that ends the warm-up, and what was done by then.
    warm_step: Option<u64>,
    warmup: Performance,
}

impl<'a> RunLoop<'a> {
    pub fn new(
        machine: &'a Machine,
        (case, split, options): (&'a Case, Split, &'a RunOptions),
        (simulation, sources, start): (Box<dyn Simulation>, Sources, &Start),
        mut summary: Summary,
        inputs: BTreeMap<String, u64>,
        started: Instant,
    ) -> Self {
        let (outline, first_step) = (case.model.outline(), start.step());
        summary.invocations.push(serde_json::Value::Null);
        Self {
            machine,
            case,
            outline,
            split,
            folder: &options.folder,
            inputs,
            stepper: Stepper::new(machine, simulation),
            recorder: Recorder::new(sources),
            stops: Stops::new(&machine.world, options.stops, (&*case.model, &split), first_step, started),
            summary,
            first_step,
            last_checkpoint_step: start.record.as_ref().map(|record| record.step),
            started,
            seconds: Performance { setup_seconds: started.elapsed().as_secs_f64(), ..Performance::default() },
            frame_seconds: 0.0,
            warm_step: Some(first_step.saturating_add(options.warmup)),
            warmup: Performance::default(),
        }
    }

    pub fn run(mut self, start: &Start, lock: &Lock) -> Result<Ending> {
        let (world, folder) = (&self.machine.world, self.folder);
        let outcome = self.write_files(start);
        let (outcome, failure) = match (outcome, self.stepper.solved()) {
            (Ok(None), Some(Solved::Unconverged { message, .. })) => {
                (Err(Error::failed(message)), Status::Unconverged)
            }
            (outcome, _) => (outcome, Status::Failed),
        };
        self.summary.status = match outcome {
            Ok(None) => Status::Finished,
            Ok(Some(_)) => Status::Stopped,
            Err(_) => failure,
        };
        self.summary.error = outcome.as_ref().err().map(Error::to_string);
        self.update_summary();
        let closed = self.stepper.simulation.close();
        // If the folder was moved, its name may now be another run's.
        let summarized =
            world.on_root(|| if lock.is_in_place() { folder.write_summary(&self.summary) } else { Ok(()) });
        Ok(match outcome.and_then(|stop| closed.and(summarized).map(|()| stop))? {
            Some(stop) => Ending::Stopped(stop),
            None => Ending::Finished(Box::new(self.summary)),
        })
    }

    /// Says where and why the run stopped, if that was early.
    fn write_files(&mut self, start: &Start) -> Result<Option<String>> {
        let (world, folder, case) = (&self.machine.world, self.folder, self.case);
        self.update_summary();
        let mut file = timed(&mut self.seconds.output_seconds, || {
            world.on_root(|| start.prepare(folder, case, || folder.write_summary(&self.summary)))?;
            let contents = &self.outline.contents;
            let file = FieldsFile::open(world, folder, &self.split, contents, case.labels(), start.appends)?;
            let has_zeros = start.appends && start.record.as_ref().is_some_and(|last| !last.unwritten_is_nan);
            if let Some(items) = self.stepper.simulation.as_items().filter(|_| has_zeros) {
                file.fill_with_nan(&|array| items.unwritten_parts(array))?;
            }
            Ok(file)
        })?;
        let constant_fields = if start.appends { &[][..] } else { &self.outline.contents.constant_fields };
        let outcome = self.write_fields(&mut file, constant_fields).and_then(|()| self.take_steps(&mut file));
        let closed = timed(&mut self.seconds.output_seconds, || file.close());
        self.summary.fields_open = closed.is_err();
        outcome.and_then(|stop| closed.map(|()| stop))
    }

    fn take_steps(&mut self, file: &mut FieldsFile) -> Result<Option<String>> {
        let Outline { length, output, contents, .. } = self.outline;
        let frames = Schedule(output.frames);
        let series = Schedule(if contents.has_series() { output.series } else { Cadence::Never });
        let mut progress = Progress::new(self.stepper.now, length.end);
        // A checkpoint follows the entries of its step, so only a new file needs any at once.
        let mut due = [if contents.has_frames && file.last_frame_step().is_none() {
            self.stepper.now
        } else {
            Moment::NEVER
        }; 2];
        let mut unflushed_seconds = 0.0;
        loop {
            let (now, solved) = (self.stepper.now, self.stepper.solved());
            let is_last = solved.is_some() || now.reaches(length.end);
            let mut verdict = self.stops.decide(
                &self.machine.world,
                now.step,
                is_last,
                self.stepper.batch_seconds() + 2.0 * self.frame_seconds,
            );
            verdict.checkpoint &= !matches!(solved, Some(Solved::Unconverged { can_go_on: false, .. }));
            let [wants_frame, wants_series] = due.map(|due| now.reaches(due));
            due = [frames, series].map(|schedule| schedule.next_after(now));
            let pause = due.into_iter().fold(self.stops.next_after(now.step), Moment::earlier);
            let pause = match self.warm_step {
                Some(step) if now.step < step => Moment { step: pause.step.min(step), ..pause },
                _ => pause,
            };
            // A step may take many batches, and only its start ends the warm-up.
            if self.warm_step.take_if(|step| *step == now.step).is_some() && !is_last {
                self.warmup = self.work_done();
            }

            let stays = is_last || verdict.checkpoint || verdict.stop.is_some();
            if self.stepper.simulation.as_items().is_some_and(|items| items.seal_parts()) {
                self.write_parts(file, if stays { now } else { pause })?;
            }
            self.analyze(file, Due { series: wants_series && contents.has_series(), frame: wants_frame })?;
            if wants_frame {
                self.append_frame(file, if stays { now } else { pause })?;
            } else if unflushed_seconds > FLUSH_SECONDS {
                timed(&mut self.seconds.output_seconds, || file.flush())?;
                unflushed_seconds = 0.0;
            }
            if verdict.checkpoint && self.last_checkpoint_step != Some(now.step) {
                self.write_checkpoint(file)?;
            }
            if is_last {
                return self.conclude(file).map(|()| None);
            }
            if let Some(reason) = verdict.stop {
                let kept = if verdict.checkpoint {
                    "--resume goes on from there"
                } else {
                    "no checkpoint was asked for"
                };
                return Ok(Some(format!("stopped at {now} {reason}; {kept}")));
            }
            if self.stepper.now == now {
                unflushed_seconds += self.stepper.take_batch(pause)?;
            }
            progress.show(self.stepper.now, &*self.stepper.simulation);
        }
    }

    /// Appends the entry of the series, if one is due.
    fn analyze(&mut self, file: &mut FieldsFile, due: Due) -> Result<()> {
        let (now, before) = (self.stepper.now, self.seconds.analysis_seconds);
        let Some(series) = self.stepper.simulation.as_series().filter(|_| due.series || due.frame) else {
            return Ok(());
        };
        let entry = timed(&mut self.seconds.analysis_seconds, || series.analyze(due))?;
        log::trace!("analyzed step {} in {:.3} s", now.step, self.seconds.analysis_seconds - before);
        if due.series {
            let append = || file.append_series(now, &entry);
            self.summary.results.extend(timed(&mut self.seconds.output_seconds, append)?);
        }
        Ok(())
    }

    /// A GPU may step on meanwhile, up to `limit`.
    fn append_frame(&mut self, file: &mut FieldsFile, limit: Moment) -> Result<()> {
        let (moment, start) = (self.stepper.now, Instant::now());
        self.recorder.record(&mut self.stepper, &self.outline.contents, limit, |scalars, source| {
            file.append_frame(moment, scalars, source)
        })?;
        self.frame_seconds = start.elapsed().as_secs_f64();
        self.seconds.output_seconds += self.frame_seconds;
        self.stepper.settle_queue()?;
        log::debug!(
            "wrote the frame of step {} in {:.3} s, during {} more steps",
            moment.step,
            self.frame_seconds,
            self.stepper.now.step - moment.step
        );
        Ok(())
    }

    /// A GPU may step on meanwhile, up to `limit`.
    fn write_parts(&mut self, file: &FieldsFile, limit: Moment) -> Result<()> {
        if self.stepper.knows_pace() {
            self.stepper.queue(self.frame_seconds, limit)?;
        }
        let (mut arrays, start) = (file.arrays(), Instant::now());
        self.stepper.simulation.as_items().map_or(Ok(()), |items| items.write_parts(&mut arrays))?;
        self.frame_seconds = start.elapsed().as_secs_f64();
        self.seconds.output_seconds += arrays.seconds;
        self.seconds.analysis_seconds += self.frame_seconds - arrays.seconds;
        self.stepper.settle_queue()
    }

    fn write_fields(&mut self, file: &mut FieldsFile, fields: &[Quantity]) -> Result<()> {
        if fields.is_empty() {
            return Ok(());
        }
        timed(&mut self.seconds.output_seconds, || {
            let write = |_: &[f64], source: &mut dyn State| file.write_fields(fields, source);
            self.recorder.record(&mut self.stepper, &self.outline.contents, Moment::default(), write)
        })
    }

    fn write_checkpoint(&mut self, file: &mut FieldsFile) -> Result<()> {
        let (world, folder, step, start) =
            (&self.machine.world, self.folder, self.stepper.now.step, Instant::now());
        let journal = file.journal()?;
        self.update_summary();
        let root_state = self.stepper.simulation.as_root_state().and_then(|own| own.root_state());
        let record = &Record {
            root_state_hash: root_state.as_deref().map(xxhash_rust::xxh3::xxh3_64),
            step,
            case: self.case.text.clone(),
            inputs: self.inputs.clone(),
            checksum: self.stepper.simulation.checksum()?,
            restart_data: self.stepper.simulation.restart_data(),
            unwritten_is_nan: true,
            results: self.summary.results.clone(),
            invocations: self.summary.invocations.clone(),
        };
        let state = self
            .stepper
            .simulation
            .as_array_state()
            .map_or_else(|| self.outline.state.clone(), |arrays| arrays.state());
        let (model, state) = (self.case.model_name, &state);
        self.recorder.record(&mut self.stepper, state, Moment::default(), |scalars, source| {
            Checkpoint { model, state, scalars, record, journal, root_state }.write(
                world,
                folder,
                &self.split,
                source,
            )
        })?;
        world.on_root(|| folder.write_summary(&self.summary))?;

        let seconds = start.elapsed().as_secs_f64();
        log::debug!("wrote the checkpoint of step {step} in {seconds:.3} s");
        self.stops.note_checkpoint(seconds);
        self.seconds.output_seconds += seconds;
        self.last_checkpoint_step = Some(step);
        Ok(())
    }

    fn conclude(&mut self, file: &mut FieldsFile) -> Result<()> {
        let step = self.stepper.now.step;
        let frame = self.outline.contents.has_frames && file.last_frame_step() < Some(step);
        self.analyze(file, Due { series: file.last_series_step().is_some_and(|last| last < step), frame })?;
        if frame {
            self.append_frame(file, Moment::default())?;
        }
        self.write_fields(file, &self.outline.contents.final_fields)?;
        let simulation = &mut self.stepper.simulation;
        let (checksum, Conclusion { results, warnings, lists }) =
            timed(&mut self.seconds.analysis_seconds, || {
                Ok((simulation.checksum()?, simulation.conclude()?))
            })?;
        self.outline
            .contents
            .final_lists
            .iter()
            .try_for_each(|list| file.write_list(list, lists.of(list)))?;
        self.summary.results.extend(results);
        self.summary.results.insert("checksum".into(), format!("{checksum:016x}").into());
        self.summary.warn(warnings);
        Ok(())
    }

    /// By this job's steps.
    fn work_done(&self) -> Performance {
        let Stepper { now, solve_seconds, halo_wait_seconds, .. } = self.stepper;
        let updates = self.stepper.simulation.updates(now.step - self.first_step);
        Performance { updates, solve_seconds, halo_wait_seconds, ..Performance::default() }
    }

    /// Brings this job's entry up to date, and leaves a copy for a rank that has to abort.
    fn update_summary(&mut self) {
        let (now @ Moment { step, .. }, done) = (self.stepper.now, self.work_done());
        let solver = self.stepper.simulation.as_solver();
        let own = Performance {
            solve_seconds: done.solve_seconds - self.warmup.solve_seconds,
            halo_wait_seconds: done.halo_wait_seconds - self.warmup.halo_wait_seconds,
            total_seconds: self.started.elapsed().as_secs_f64(),
            steps_per_pass: self.stepper.simulation.stepping().steps_per_pass,
            of_model: solver.map(|solver| solver.performance(done.solve_seconds)).unwrap_or_default(),
            ..self.seconds
        };
        let performance = own.of_slowest(&self.machine.world, done.updates - self.warmup.updates);
        let invocation = Invocation {
            job_id: std::env::var("SLURM_JOB_ID").ok(),
            first_step: self.first_step,
            last_step: step,
            performance: performance.clone(),
        };
        self.summary.performance = performance;
        self.summary
            .results
            .extend((!self.outline.length.is_steady).then(|| ("time".into(), now.time.into())));
        self.summary.results.insert("steps".into(), step.into());
        if matches!(self.summary.status, Status::Running | Status::Stopped) {
            self.summary.results.extend(
                self.stepper.simulation.as_items().into_iter().flat_map(|items| items.interim_results()),
            );
        }
        *self.summary.invocations.last_mut().expect("`new` added this job's") =
            serde_json::to_value(invocation).unwrap_or_default();

        let (folder, summary) = (self.folder.clone(), self.summary.clone());
        comm::before_abort(move |cause| folder.write_abort_summary(summary, cause));
    }
}

fn timed<T>(total: &mut f64, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    let outcome = work();
    *total += start.elapsed().as_secs_f64();
    outcome
}
