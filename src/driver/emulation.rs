//! Timing one rank of a larger job by itself. Its messages come back to it, so its results mean nothing.

use std::sync::Barrier;
use std::time::Instant;

use super::stepper::Stepper;
use super::{Case, Machine, fit};
use halite_base::{Error, Result};
use halite_case::tables::Moment;
use halite_comm::{Comm, Traffic};
use halite_exchange::{HaloOptions, Phase, Route};
use halite_grid::{NodeBoxes, Split};
use halite_model::{Background, Simulation, Site};

/// How long steps are timed, on a CPU and on a GPU. A CPU's pace wavers more.
const TIMED_SECONDS: [f64; 2] = [0.5, 0.04];
/// Steps so short that more would fit are timed well enough by these.
const MOST_STEPS: u64 = 1024;
/// Each lap of a metered GPU takes an event.
const MOST_METERED_GPU_STEPS: u64 = 64;
/// Passes of several steps divide this.
const FIRST_STEPS: u64 = 8;

/// The steps that are timed.
#[derive(Clone, Copy)]
pub enum Span {
    /// As many as it takes to know their pace, after a warm-up. The case must not end before.
    Enough,
    /// So many from the start, where steps differ.
    First(u64),
}

#[derive(Clone, Copy)]
pub struct EmulatedRank {
    pub split: Split,
    pub boxes: NodeBoxes,
    pub rank: usize,
    pub halos: HaloOptions,
    pub span: Span,
}

/// Of all steps that were timed.
#[derive(Clone, Default)]
pub struct Timing {
    pub steps: u64,
    pub seconds: f64,
    /// By which its messages came back.
    pub route: Option<Route>,
    /// The rest is known only if the rank was metered.
    pub traffic: Traffic,
    /// Which of the traffic's exchanges the laps belong to.
    pub plan_of_laps: Option<usize>,
    pub laps: Vec<(Phase, f64)>,
}

impl EmulatedRank {
    /// A rank that `is_metered` counts its traffic and takes the phases of an exchange in turn, which slows a GPU.
    /// It starts to step together with the others that wait at `start`.
    pub fn time(&self, machine: &Machine, case: &Case, is_metered: bool, start: &Barrier) -> Result<Timing> {
        let Self { split, boxes, rank, .. } = self;
        let node = (0..split.ranks()).filter(|&other| boxes.are_together(split, [*rank, other])).collect();
        let comm = Comm::emulated(*rank, split.ranks(), node, is_metered);
        let stepper = self.begin(machine, case, &comm);
        start.wait();
        let (mut stepper, is_on_gpu) = (stepper?, machine.cuda.is_some());
        let (wanted_seconds, begun) = (TIMED_SECONDS[usize::from(is_on_gpu)], Instant::now());
        let timing = match self.span {
            Span::Enough => {
                let most = if is_metered && is_on_gpu { MOST_METERED_GPU_STEPS } else { MOST_STEPS };
                // The first steps load the kernels, and the next show the pace.
                let pass = stepper.simulation.stepping().steps_per_pass;
                take_steps(&mut stepper, pass)?;
                let trial = time_steps(&mut stepper, &comm, FIRST_STEPS.next_multiple_of(pass))?;
                let steps = ((wanted_seconds / trial.seconds * trial.steps as f64) as u64).min(most);
                match steps > trial.steps {
                    true => time_steps(&mut stepper, &comm, steps.next_multiple_of(pass))?,
                    false => trial,
                }
            }
            Span::First(steps) => {
                let first = time_steps(&mut stepper, &comm, steps)?;
                // A GPU compiles some kernels only as it needs them, and has them by the time that it is metered.
                let is_cold =
                    if is_on_gpu { !is_metered } else { begun.elapsed().as_secs_f64() < wanted_seconds };
                if is_cold {
                    stepper.simulation.close()?;
                    stepper = self.begin(machine, case, &comm)?;
                    time_steps(&mut stepper, &comm, steps)?
                } else {
                    first
                }
            }
        };
        stepper.simulation.close().map(|()| timing)
    }

    fn begin<'a>(&self, machine: &'a Machine, case: &Case, comm: &Comm) -> Result<Stepper<'a>> {
        Ok(Stepper::new(machine, start_alone(machine, case, comm, self.split, self.halos)?))
    }
}

/// The steps that a solver takes for the whole case, on this machine alone.
pub fn steps_to_solve(machine: &Machine, case: &Case, halos: HaloOptions) -> Result<u64> {
    let split = fit::split(&*case.model, 1, None)?;
    let mut stepper = Stepper::new(machine, start_alone(machine, case, &Comm::alone(), split, halos)?);
    take_steps(&mut stepper, case.model.outline().length.end.step)?;
    stepper.simulation.close().map(|()| stepper.now.step)
}

fn start_alone(
    machine: &Machine,
    case: &Case,
    comm: &Comm,
    split: Split,
    halos: HaloOptions,
) -> Result<Box<dyn Simulation>> {
    fit::check_machine(&*case.model, &split, machine)?;
    let (cpu, cuda) = (&machine.cpu, machine.cuda.as_ref());
    let background = &Background { comm: comm.clone(), pool: cpu.pool.clone() };
    let mut simulation =
        case.model.start(&Site { comm, split, cpu, cuda, background, halos, self_exchange: [false; 3] })?;
    simulation.initialize().map(|()| simulation)
}

/// Fewer, if a solver ends the run. They go in one batch, as they do once a real run knows its pace.
fn take_steps(stepper: &mut Stepper<'_>, steps: u64) -> Result<()> {
    let target = Moment { step: stepper.now.step.saturating_add(steps), ..Moment::NEVER };
    while !stepper.now.reaches(target) && stepper.solved().is_none() {
        let before = stepper.now.step;
        stepper.lengthen_batch(steps);
        stepper.take_batch(target)?;
        if stepper.now.step == before {
            break;
        }
    }
    Ok(())
}

fn time_steps(stepper: &mut Stepper<'_>, comm: &Comm, steps: u64) -> Result<Timing> {
    let meter = stepper.simulation.connections().meter.clone();
    let (first_step, seconds_before) = (stepper.now.step, stepper.solve_seconds);
    comm.take_traffic();
    meter.iter().try_for_each(|meter| meter.borrow_mut().watch.start())?;
    take_steps(stepper, steps)?;
    if stepper.now.step == first_step {
        return Err(Error::failed("its block has nothing to solve"));
    }
    Ok(Timing {
        steps: stepper.now.step - first_step,
        seconds: stepper.solve_seconds - seconds_before,
        route: stepper.simulation.connections().neighbors.first().map(|neighbor| neighbor.route),
        traffic: comm.take_traffic(),
        plan_of_laps: meter.as_ref().map(|meter| meter.borrow().counter.number),
        laps: meter.map_or(Ok(Vec::new()), |meter| meter.borrow().watch.laps())?,
    })
}
