//! Timing one rank of a larger job by itself. Its messages come back to it, so its results mean nothing.

use std::time::Instant;

use super::{Case, Machine, fit};
use halite_base::{Error, Result};
use halite_case::tables::Moment;
use halite_comm::Comm;
use halite_exchange::{HaloOptions, Phase};
use halite_grid::Split;
use halite_model::{Background, Site};

const LEAST_SECONDS: f64 = 0.1;
const REPEATS: usize = 3;
/// The phases are timed apart from the whole, as marking them slows a GPU.
const MOST_METERED_STEPS: u64 = 240;

/// All times are in seconds for each step.
#[derive(Clone, Copy, Debug, Default)]
pub struct StepTimes {
    pub whole: f64,
    pub pack: f64,
    pub interior: f64,
    pub unpack: f64,
    pub border: f64,
    pub exchanges: f64,
    /// In each exchange.
    pub message_bytes: usize,
}

pub fn time_steps(
    machine: &Machine,
    case: &Case,
    split: Split,
    rank: usize,
    halos: HaloOptions,
) -> Result<StepTimes> {
    fit::check_machine(&*case.model, &split, machine)?;
    let (comm, cpu, cuda) = (&Comm::emulated(rank, split.ranks()), &machine.cpu, machine.cuda.as_ref());
    let background = &Background { comm: comm.clone(), pool: cpu.pool.clone() };
    let mut simulation =
        case.model.start(&Site { comm, split, cpu, cuda, background, halos, self_exchange: [false; 3] })?;
    simulation.initialize()?;
    let meter = simulation
        .connections()
        .meter
        .clone()
        .ok_or_else(|| Error::refused("its steps exchange no halos"))?;
    let mut seconds_of = |steps: u64| {
        let (target, start) =
            (Moment { step: simulation.moment().step + steps, ..Moment::NEVER }, Instant::now());
        while !simulation.moment().reaches(target) {
            simulation.advance(target)?;
            simulation.settle()?;
            if simulation.as_solver().and_then(|solver| solver.solved()).is_some() {
                return Err(Error::failed("its solver ended early"));
            }
        }
        Ok(start.elapsed().as_secs_f64())
    };
    let mut steps = 6;
    seconds_of(steps)?;
    while seconds_of(steps)? < LEAST_SECONDS {
        steps *= 2;
    }
    let mut repeats = (0..REPEATS).map(|_| seconds_of(steps)).collect::<Result<Vec<_>>>()?;
    repeats.sort_by(f64::total_cmp);
    let whole = repeats[REPEATS / 2] / steps as f64;

    let steps = steps.min(MOST_METERED_STEPS);
    meter.borrow_mut().watch.start()?;
    seconds_of(steps)?;
    let ((exchanges, phases), message_bytes) = (meter.borrow().totals()?, meter.borrow().message_bytes);
    let [pack, interior, unpack, border] = [Phase::Pack, Phase::Interior, Phase::Unpack, Phase::Border]
        .map(|phase| whole * phases[phase as usize] / phases.iter().sum::<f64>().max(f64::MIN_POSITIVE));
    simulation.close()?;
    Ok(StepTimes {
        whole,
        pack,
        interior,
        unpack,
        border,
        exchanges: exchanges as f64 / steps as f64,
        message_bytes,
    })
}
