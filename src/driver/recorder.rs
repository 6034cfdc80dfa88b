//! Gets a simulation's series and fields into `fields.h5`, and its state into checkpoints.
//!
//! Only what needs the simulation is done at once: an analysis's passes over the lattice, and the copy of a frame.
//! The rest is left to a [`Worker`], which owns the file.

use std::collections::VecDeque;
use std::time::Instant;

use super::Machine;
use super::fit::Spare;
use super::frames::{Fetcher, Frame, Live};
use super::sources::Sources;
use super::worker::{Promise, Worker};
use halite_base::Result;
use halite_case::tables::Moment;
use halite_model::{Background, MOST_DEFERRED, Simulation};
use halite_output::checkpoint::{Record, Rest};
use halite_output::summary::Results;
use halite_output::{Contents, Due, FieldsFile, LastSteps, Quantity, Slabs};

/// What the worker works on.
pub struct Output {
    pub file: FieldsFile,
    /// The last value of each series.
    pub results: Results,
}

/// For the one copy that frames pass through.
enum Room {
    NotMade(Spare),
    /// It comes back from the worker once its frame is written.
    Made(Promise<Frame>),
    Lacking,
}

/// Every method is collective.
pub struct Recorder<'a> {
    machine: &'a Machine,
    contents: &'a Contents,
    sources: Sources,
    fetcher: Fetcher,
    pub worker: Worker<Output>,
    room: Room,
    /// The newest analyses that had deferred work, in their order.
    deferred: VecDeque<Promise<()>>,
    /// Of what has been posted, whether or not it is in the file yet.
    pub last: LastSteps,
}

impl<'a> Recorder<'a> {
    pub fn new(
        machine: &'a Machine,
        contents: &'a Contents,
        sources: Sources,
        background: &Background,
        spare: Spare,
        (file, last): (FieldsFile, LastSteps),
    ) -> Self {
        Self {
            machine,
            contents,
            sources,
            fetcher: Fetcher::new(background),
            room: Room::NotMade(spare),
            deferred: VecDeque::new(),
            last,
            worker: Worker::without_thread(Output { file, results: Results::new() }),
        }
    }

    /// Readies the simulation's fields for a file of `contents`, and gives them with that file's frame scalars.
    pub fn live<'b>(
        &'b mut self,
        simulation: &'b mut dyn Simulation,
        contents: &Contents,
    ) -> Result<(Live<'b>, Vec<f64>)> {
        live(simulation, &self.sources, &mut self.fetcher, contents)
    }

    /// Analyzes the simulation for what is due, and appends the entry of the series if that is.
    pub fn analyze(&mut self, simulation: &mut dyn Simulation, now: Moment, due: Due) -> Result<()> {
        let Some(series) = simulation.as_series().filter(|_| due.series || due.frame) else { return Ok(()) };
        let mut entry = series.analyze(due)?;
        if self.deferred.len() == MOST_DEFERRED {
            self.deferred.pop_front().expect("it is full").wait()?;
        }
        let deferred = series.defer(due)?;
        let is_deferred = deferred.is_some();
        if due.series {
            self.last.series = Some(now.step);
        }
        let finish = move |Output { file, results }: &mut Output| {
            entry.extend(deferred.map(|work| work()).unwrap_or_default());
            log::trace!("analyzed step {}", now.step);
            if due.series {
                results.extend(file.append_series(now, &entry)?);
            }
            Ok(())
        };
        let finished = self.worker.post(finish)?;
        self.deferred.extend(is_deferred.then_some(finished));
        Ok(())
    }

    /// Whether a frame would be written while the caller goes on. Makes room for that, if it can.
    pub fn copies_frames(&mut self, simulation: &mut dyn Simulation) -> Result<bool> {
        if self.worker.has_thread()
            && let Room::NotMade(spare) = self.room
        {
            let (mut live, _) = live(simulation, &self.sources, &mut self.fetcher, self.contents)?;
            self.room = match Frame::room_for(self.machine, spare, &self.contents.fields, &mut live)? {
                Some(frame) => Room::Made(Promise::kept(frame)),
                None => {
                    log::info!(
                        "there is no room for a copy of a frame, so steps wait while frames are written"
                    );
                    Room::Lacking
                }
            };
        }
        Ok(matches!(self.room, Room::Made(_)))
    }

    pub fn append_frame(&mut self, simulation: &mut dyn Simulation, now: Moment) -> Result<()> {
        self.copies_frames(simulation)?;
        self.last.frame = Some(now.step);
        let (mut live, scalars) = live(simulation, &self.sources, &mut self.fetcher, self.contents)?;
        let append = move |file: &mut FieldsFile, source: &mut dyn Slabs, how: &str| {
            let start = Instant::now();
            file.append_frame(now, &scalars, source)?;
            log::debug!(
                "wrote the frame of step {} in {:.3} s, {how}",
                now.step,
                start.elapsed().as_secs_f64()
            );
            Ok(())
        };
        let Room::Made(room) = &mut self.room else {
            return append(&mut self.worker.idle()?.file, &mut live, "from the fields themselves");
        };
        let mut frame = room.wait()?;
        self.machine.world.or_abort(frame.take(self.machine, &self.contents.fields, &mut live))?;
        *room = self
            .worker
            .post(move |output| append(&mut output.file, &mut frame, "from a copy").map(|()| frame))?;
        Ok(())
    }

    /// Writes fields that have no time axis.
    pub fn write_fields(&mut self, simulation: &mut dyn Simulation, fields: &[Quantity]) -> Result<()> {
        if fields.is_empty() {
            return Ok(());
        }
        let (mut live, _) = live(simulation, &self.sources, &mut self.fetcher, self.contents)?;
        self.worker.idle()?.file.write_fields(fields, &mut live)
    }

    /// Completes `record` with what a checkpoint must know of all that has been recorded so far.
    pub fn mark(&mut self, simulation: &mut dyn Simulation, mut record: Record) -> Result<Promise<Rest>> {
        let root_state = simulation.as_root_state().map(|own| own.root_state());
        self.worker.post(move |Output { file, results }| {
            record.results.extend(results.clone());
            Ok(Rest { record, journal: file.journal()?, root_state: root_state.and_then(|take| take()) })
        })
    }
}

fn live<'a>(
    simulation: &'a mut dyn Simulation,
    sources: &'a Sources,
    fetcher: &'a mut Fetcher,
    contents: &Contents,
) -> Result<(Live<'a>, Vec<f64>)> {
    let scalars = simulation.as_fields().map(|fields| fields.prepare_frame()).transpose()?;
    let scalars = scalars.unwrap_or_default().row(&contents.frame_scalars);
    Ok((Live { simulation, sources, fetcher, precision: contents.precision }, scalars))
}
