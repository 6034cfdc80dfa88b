//! Takes steps in timed batches, and keeps a GPU stepping while the host writes the parts of arrays.

use std::time::Instant;

use super::{Machine, switch};
use halite_base::Result;
use halite_case::tables::Moment;
use halite_device::cuda::{Event, Graph};
use halite_model::{Simulation, Solved};

/// Steps are taken in batches of about this length, with one verdict after each.
const BATCH_SECONDS: f64 = 0.25;

/// Passes shorter than this run in graphs, where launches follow each other more closely.
const SHORT_PASS_SECONDS: f64 = 200e-6;
const PASSES_IN_GRAPH: u64 = 32;

/// Every method that takes steps is collective.
pub struct Stepper<'a> {
    pub machine: &'a Machine,
    /// Before the simulation, so that it is dropped before the memory that it names.
    graph: Option<Graph>,
    pub simulation: Box<dyn Simulation>,
    /// As far as the steps are done, and known to be sound.
    pub now: Moment,
    pub solve_seconds: f64,
    pub halo_wait_seconds: f64,
    batch: u64,
    /// The slowest rank's, so that all ranks plan alike.
    seconds_per_step: f64,
    /// Events around each lot of steps that is queued on the GPU.
    queued: Vec<[Event; 2]>,
    longest_pass_in_graph: f64,
}

fn longest_pass_in_graph(simulation: &dyn Simulation) -> f64 {
    let connections = simulation.connections();
    let is_recordable = simulation.stepping().only_queues
        && (connections.neighbors.is_empty() || connections.only_queues)
        && connections.meter.is_none();
    if !is_recordable {
        return 0.0;
    }
    match switch::forced("HALITE_GRAPHS") {
        Some(true) => f64::INFINITY,
        Some(false) => 0.0,
        // With neighbors a step is bound by its chain of copies and flags, which a graph makes longer.
        None if !connections.neighbors.is_empty() => 0.0,
        None => SHORT_PASS_SECONDS,
    }
}

impl<'a> Stepper<'a> {
    pub fn new(machine: &'a Machine, simulation: Box<dyn Simulation>) -> Self {
        Self {
            machine,
            now: simulation.moment(),
            longest_pass_in_graph: longest_pass_in_graph(&*simulation),
            simulation,
            solve_seconds: 0.0,
            halo_wait_seconds: 0.0,
            batch: 1,
            seconds_per_step: f64::INFINITY,
            queued: Vec::new(),
            graph: None,
        }
    }

    pub fn solved(&self) -> Option<Solved> {
        self.simulation.as_solver()?.solved()
    }

    /// Whether the length of a step has been measured.
    pub fn knows_pace(&self) -> bool {
        self.seconds_per_step.is_finite()
    }

    pub fn batch_seconds(&self) -> f64 {
        if self.knows_pace() { self.seconds_per_step.max(BATCH_SECONDS) } else { 0.0 }
    }

    /// Lets the next batch have this many steps, whatever their pace.
    pub fn lengthen_batch(&mut self, steps: u64) {
        self.batch = self.batch.max(steps);
    }

    /// Takes one batch, which ends at `limit` or before. Gives the slowest rank's time.
    pub fn take_batch(&mut self, limit: Moment) -> Result<f64> {
        let (before, start) = (self.now.step, Instant::now());
        self.advance(self.batch, limit)?;
        self.settle()?;
        let seconds = start.elapsed().as_secs_f64();
        self.solve_seconds += seconds;

        let [slowest] = self.machine.world.max_seconds([seconds]);
        self.seconds_per_step = slowest / (self.now.step - before).max(1) as f64;
        self.batch = self.steps_in(BATCH_SECONDS).min(self.batch.saturating_mul(8));
        Ok(slowest)
    }

    /// Gives the GPU about `seconds` more of steps, up to `limit`, without waiting for them.
    pub fn queue(&mut self, seconds: f64, limit: Moment) -> Result<()> {
        let (world, [seconds]) = (&self.machine.world, self.machine.world.max_seconds([seconds]));
        let has_steps = !self.simulation.moment().reaches(limit) && self.solved().is_none();
        let Some(cuda) = self.machine.cuda.as_ref().filter(|_| has_steps) else { return Ok(()) };
        let mark = || {
            world.or_abort(Event::timed(cuda).and_then(|event| cuda.stream().record(&event).map(|()| event)))
        };
        let start = mark()?;
        self.advance(self.steps_in(seconds), limit)?;
        self.queued.push([start, mark()?]);
        Ok(())
    }

    /// Waits for the queued steps. They count as solving for as long as they kept the GPU busy.
    pub fn settle_queue(&mut self) -> Result<()> {
        if !self.queued.is_empty() {
            self.settle()?;
            let busy =
                self.queued.drain(..).map(|[start, end]| end.seconds_since(&start)).sum::<Result<f64>>();
            self.solve_seconds += self.machine.world.or_abort(busy)?;
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        self.halo_wait_seconds += self.simulation.settle()?;
        self.now = self.simulation.moment();
        Ok(())
    }

    fn steps_in(&self, seconds: f64) -> u64 {
        ((seconds / self.seconds_per_step) as u64).max(1)
    }

    /// The other ranks may be waiting for this one's halos, so an error ends the job.
    fn advance(&mut self, steps: u64, limit: Moment) -> Result<()> {
        // Where graphs were asked for, a batch fills one however slow its steps are.
        let passes = if self.longest_pass_in_graph.is_infinite() { PASSES_IN_GRAPH } else { 1 };
        let steps = steps
            .checked_next_multiple_of(passes * self.simulation.stepping().steps_per_pass)
            .unwrap_or(steps);
        let target =
            limit.earlier(Moment { step: self.simulation.moment().step.saturating_add(steps), ..limit });
        self.machine.world.or_abort(self.advance_to(target))
    }

    fn advance_to(&mut self, target: Moment) -> Result<()> {
        let (stride, simulation) = (self.simulation.stepping().steps_per_pass, &mut *self.simulation);
        let is_short = self.seconds_per_step * (stride as f64) < self.longest_pass_in_graph;
        if let Some(cuda) = self.machine.cuda.as_ref().filter(|_| is_short) {
            while let step = simulation.moment().step + PASSES_IN_GRAPH * stride
                && step <= target.step
                && !simulation.moment().reaches(target)
                && simulation.prepare_steps(PASSES_IN_GRAPH * stride)?
            {
                if self.graph.is_none() {
                    log::debug!("passes run in graphs");
                }
                Graph::replay(&mut self.graph, cuda.stream(), || {
                    simulation.advance(Moment { step, ..target })
                })?;
                if simulation.moment().step < step {
                    break;
                }
            }
        }
        simulation.advance(target)
    }
}
