//! The run loop, for every model.
//!
//! At each pause it records what is on schedule, then marks the file for any checkpoint, and only then records a
//! last frame that is off the schedule. A run that is extended from its last checkpoint thus drops that frame.

use std::collections::BTreeMap;
use std::time::Instant;

use super::{Ending, RunOptions};
use crate::fit::Spare;
use crate::history::Start;
use crate::progress::Progress;
use crate::recorder::{Output, Recorder};
use crate::schedule::Schedule;
use crate::sources::Sources;
use crate::stepper::Stepper;
use crate::stops::Stops;
use crate::worker::Promise;
use crate::{Case, Machine};
use halite_base::{Error, Result};
use halite_case::tables::{Cadence, Moment};
use halite_comm as comm;
use halite_grid::Split;
use halite_model::{Background, Conclusion, Outline, Simulation, Solved};
use halite_output::checkpoint::{Checkpoint, Record, Rest};
use halite_output::summary::{Invocation, Performance, Status, Summary};
use halite_output::{Due, FieldsFile, Folder, LastSteps, Lock};

/// Series reach the file at least this often, so that a run can be followed.
const FLUSH_SECONDS: f64 = 5.0;

/// What the recorder is made of, once the file is open.
pub struct Recording {
    pub sources: Sources,
    pub background: Background,
    pub has_thread: bool,
    pub spare: Spare,
}

/// A checkpoint that is begun, and the time that this took.
struct Mark {
    rest: Promise<Rest>,
    seconds: f64,
}

/// Every method is collective.
pub struct RunLoop<'a> {
    machine: &'a Machine,
    case: &'a Case,
    outline: &'a Outline,
    split: Split,
    folder: &'a Folder,
    inputs: BTreeMap<String, u64>,
    stepper: Stepper<'a>,
    stops: Stops,
    summary: Summary,
    first_step: u64,
    last_checkpoint_step: Option<u64>,
    started: Instant,
    /// This rank's times.
    seconds: Performance,
    /// How long the steps last waited for a frame, or for parts of arrays.
    frame_seconds: f64,
    /// The step that ends the warm-up, and what was done by then.
    warm_step: Option<u64>,
    warmup: Performance,
}

impl<'a> RunLoop<'a> {
    pub fn new(
        machine: &'a Machine,
        (case, split, options): (&'a Case, Split, &'a RunOptions),
        (simulation, start): (Box<dyn Simulation>, &Start),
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
            stops: Stops::new(&machine.world, options.stops, &*case.model, first_step, started),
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

    pub fn run(mut self, start: &Start, lock: &Lock, recording: Recording) -> Result<Ending> {
        let (world, folder) = (&self.machine.world, self.folder);
        let outcome = self.write_files(start, recording);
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
    fn write_files(&mut self, start: &Start, recording: Recording) -> Result<Option<String>> {
        let (machine, contents) = (self.machine, &self.outline.contents);
        self.update_summary();
        let opening = Instant::now();
        let Recording { sources, background, has_thread, spare } = recording;
        let file = self.open_file(start, &background);
        self.seconds.output_seconds += opening.elapsed().as_secs_f64();
        let mut recorder = Recorder::new(machine, contents, sources, &background, spare, file?);
        let constant_fields = if start.appends { &[][..] } else { &contents.constant_fields };
        let begun = timed(&mut self.seconds.output_seconds, || {
            if has_thread {
                recorder.worker.start_thread(&machine.world, machine.cuda.clone())?;
            }
            if !start.appends && !contents.arrays.is_empty() {
                recorder.worker.post(|output| output.file.publish_blank())?;
            }
            recorder.write_fields(&mut *self.stepper.simulation, constant_fields)
        });
        let outcome = begun.and_then(|()| self.take_steps(&mut recorder));

        let closing = Instant::now();
        let written = recorder.worker.idle().map(drop);
        self.seconds.background_seconds = recorder.worker.busy_seconds();
        let Output { file, results } = recorder.worker.finish();
        let closed = file.close();
        self.seconds.output_seconds += closing.elapsed().as_secs_f64();
        self.summary.results.extend(results);
        self.summary.fields_open = closed.is_err();
        outcome.and_then(|stop| written.and(closed).map(|()| stop))
    }

    fn open_file(
        &mut self,
        start: &Start,
        Background { comm, .. }: &Background,
    ) -> Result<(FieldsFile, LastSteps)> {
        let (folder, case, contents) = (self.folder, self.case, &self.outline.contents);
        self.machine.world.on_root(|| start.prepare(folder, case, || folder.write_summary(&self.summary)))?;
        let (file, last) =
            FieldsFile::open(comm, folder, &self.split, contents, case.labels(), start.appends)?;
        let has_zeros = start.appends && start.record.as_ref().is_some_and(|last| !last.unwritten_is_nan);
        if let Some(items) = self.stepper.simulation.as_items().filter(|_| has_zeros) {
            file.fill_with_nan(&|array| items.unwritten_parts(array))?;
        }
        Ok((file, last))
    }

    fn take_steps(&mut self, recorder: &mut Recorder<'_>) -> Result<Option<String>> {
        let Outline { length, output, contents, .. } = self.outline;
        let frames = Schedule(output.frames);
        let series = Schedule(if contents.has_series() { output.series } else { Cadence::Never });
        let mut progress = Progress::new(self.stepper.now, length.end);
        // A checkpoint follows the entries of its step, so only a new file needs any at once.
        let is_new = contents.has_frames && recorder.last.frame.is_none();
        let mut due = [if is_new { self.stepper.now } else { Moment::NEVER }; 2];
        let mut unflushed_seconds = 0.0;
        loop {
            recorder.worker.check(&self.machine.world)?;
            let (now, solved) = (self.stepper.now, self.stepper.solved());
            let is_last = solved.is_some() || now.reaches(length.end);
            let mut verdict = self.stops.decide(
                &self.machine.world,
                now.step,
                is_last,
                self.stepper.batch_seconds() + 2.0 * self.frame_seconds + recorder.worker.backlog_seconds(),
            );
            verdict.checkpoint &= !matches!(solved, Some(Solved::Unconverged { can_go_on: false, .. }));
            let [wants_frame, wants_series] = due.map(|due| now.reaches(due));
            let is_aside = self.stepper.simulation.as_solver().is_some_and(|solver| solver.is_aside());
            let wants_frame = wants_frame && !is_aside;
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
            if let Some(items) = self.stepper.simulation.as_items() {
                timed(&mut self.seconds.analysis_seconds, || items.finish_items())?;
            }
            if self.stepper.simulation.as_items().is_some_and(|items| items.seal_parts()) {
                let output = timed(&mut self.seconds.output_seconds, || recorder.worker.idle())?;
                self.write_parts(&output.file, if stays { now } else { pause })?;
            }
            // One analysis serves both the last entry and a last frame that is off the schedule.
            let series = wants_series && contents.has_series();
            let analyzed = Due { series, frame: wants_frame || (series && is_last && contents.has_frames) };
            self.analyze(recorder, analyzed)?;
            if wants_frame {
                self.append_frame(recorder)?;
            } else if unflushed_seconds > FLUSH_SECONDS {
                timed(&mut self.seconds.output_seconds, || {
                    recorder.worker.post(|output| output.file.flush())
                })?;
                unflushed_seconds = 0.0;
            }
            if verdict.checkpoint && self.last_checkpoint_step != Some(now.step) {
                let mark = self.mark_checkpoint(recorder)?;
                // The worker writes the last frame while this thread writes the checkpoint.
                if is_last && contents.has_frames && recorder.copies_frames(&mut *self.stepper.simulation)? {
                    self.record_last(recorder, analyzed)?;
                    recorder.worker.post(|output| output.file.sync())?;
                }
                self.write_checkpoint(recorder, mark)?;
            }
            if is_last {
                self.record_last(recorder, analyzed)?;
                return self.conclude(recorder).map(|()| None);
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

    fn analyze(&mut self, recorder: &mut Recorder<'_>, due: Due) -> Result<()> {
        let Stepper { simulation, now, .. } = &mut self.stepper;
        timed(&mut self.seconds.analysis_seconds, || recorder.analyze(&mut **simulation, *now, due))
    }

    fn append_frame(&mut self, recorder: &mut Recorder<'_>) -> Result<()> {
        let start = Instant::now();
        recorder.append_frame(&mut *self.stepper.simulation, self.stepper.now)?;
        self.frame_seconds = start.elapsed().as_secs_f64();
        self.seconds.output_seconds += self.frame_seconds;
        Ok(())
    }

    /// Records the last entry and the last frame, unless that is done. The step has been `analyzed` for something.
    fn record_last(&mut self, recorder: &mut Recorder<'_>, analyzed: Due) -> Result<()> {
        let step = self.stepper.now.step;
        let frame = self.outline.contents.has_frames && recorder.last.frame < Some(step);
        let series = recorder.last.series.is_some_and(|last| last < step);
        self.analyze(recorder, Due { series, frame: frame && !analyzed.frame })?;
        if frame { self.append_frame(recorder) } else { Ok(()) }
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

    /// Fixes all of a checkpoint but its fields. What is recorded after this is no part of it.
    fn mark_checkpoint(&mut self, recorder: &mut Recorder<'_>) -> Result<Mark> {
        self.seconds.background_seconds = recorder.worker.busy_seconds();
        self.update_summary();
        let (simulation, start) = (&mut *self.stepper.simulation, Instant::now());
        let record = Record {
            step: self.stepper.now.step,
            case: self.case.text.clone(),
            inputs: self.inputs.clone(),
            checksum: simulation.checksum()?,
            restart_data: simulation.restart_data(),
            root_state_hash: None,
            unwritten_is_nan: true,
            results: self.summary.results.clone(),
            invocations: self.summary.invocations.clone(),
        };
        Ok(Mark { rest: recorder.mark(simulation, record)?, seconds: start.elapsed().as_secs_f64() })
    }

    fn write_checkpoint(&mut self, recorder: &mut Recorder<'_>, mark: Mark) -> Result<()> {
        let Mark { mut rest, seconds: marking_seconds } = mark;
        let (world, folder, step) = (&self.machine.world, self.folder, self.stepper.now.step);
        let (simulation, start) = (&mut *self.stepper.simulation, Instant::now());
        let state =
            &simulation.as_array_state().map_or_else(|| self.outline.state.clone(), |own| own.state());
        let (mut source, scalars) = recorder.live(simulation, state)?;
        let checkpoint = Checkpoint { labels: self.case.labels(), step, state, scalars: &scalars };
        self.summary.results =
            checkpoint.write((world, &self.split), folder, &mut source, || rest.wait())?.results;
        world.on_root(|| folder.write_summary(&self.summary))?;
        self.leave_summary_for_abort();

        let seconds = start.elapsed().as_secs_f64();
        log::debug!("wrote the checkpoint of step {step} in {seconds:.3} s");
        self.stops.note_checkpoint(seconds + marking_seconds);
        self.seconds.output_seconds += seconds + marking_seconds;
        self.last_checkpoint_step = Some(step);
        Ok(())
    }

    fn conclude(&mut self, recorder: &mut Recorder<'_>) -> Result<()> {
        let (simulation, contents) = (&mut *self.stepper.simulation, &self.outline.contents);
        let mut output = timed(&mut self.seconds.output_seconds, || {
            recorder.write_fields(simulation, &contents.final_fields)?;
            recorder.worker.idle()
        })?;
        let (checksum, Conclusion { results, warnings, lists }) =
            timed(&mut self.seconds.analysis_seconds, || {
                Ok((simulation.checksum()?, simulation.conclude()?))
            })?;
        contents.final_lists.iter().try_for_each(|list| output.file.write_list(list, lists.of(list)))?;
        output.results.extend(results);
        output.results.insert("checksum".into(), format!("{checksum:016x}").into());
        self.summary.warn(warnings);
        Ok(())
    }

    /// By this job's steps.
    fn work_done(&self) -> Performance {
        let Stepper { now, solve_seconds, halo_wait_seconds, .. } = self.stepper;
        let updates = self.stepper.simulation.updates(now.step - self.first_step);
        Performance { updates, solve_seconds, halo_wait_seconds, ..Performance::default() }
    }

    /// Brings this job's entry up to date.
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
        self.leave_summary_for_abort();
    }

    fn leave_summary_for_abort(&self) {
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
