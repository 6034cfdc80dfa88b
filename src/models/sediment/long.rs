//! The scheme `long`, whose steps are as long as their error allows. `docs/sediment.md` states it.
//!
//! A step finds the faces' conductances, takes stabilized stages toward the surface that drives its fluxes, moves the
//! volumes, and sorts the sand downhill. With rivers it first routes the water.

mod control;
mod cpu;
mod cuda;
mod forcing;
mod kernels;
mod physics;

pub use self::cpu::CpuKernels;
pub use self::cuda::CudaKernels;
use self::forcing::Forcing;
pub use self::kernels::Kernels;
use self::kernels::{Pass, Problem, Round, Stages, Step};
use crate::fields::Array;
use crate::params::Params;
use crate::progress::Undrained;
use crate::stepper::{Ground, Stepper, describe_cell};
use halite_base::{Error, Result};
use halite_case::tables::Moment;
use halite_model::{Backend, Stepping};
use halite_numerics::ExactSum;

const MAX_STAGES: u64 = 100_000;
/// Ranks exchange their halos after this many rounds of a sweep, so that those downhill can start early.
const ROUNDS_PER_EXCHANGE: u64 = 8;

pub struct Long<B: Backend> {
    kernels: Box<dyn Kernels<B>>,
    stages_per_pass: usize,
    /// The next round. All sweeps count on, so that no stamp need be cleared.
    round: u64,
    /// By `Problem`: the rounds that its last sweep took.
    usual_rounds: [u64; 4],
}

impl<B: Backend> Long<B> {
    pub fn new<K: Kernels<B>>(ground: &Ground<B>, stages_per_pass: usize) -> Result<Self> {
        let Ground { backend, params, block, halos, .. } = ground;
        let kernels = K::new(backend, params, *block, stages_per_pass, &|margin| halos.parts(block, margin))?;
        Ok(Self { kernels: Box::new(kernels), stages_per_pass, round: 1, usual_rounds: [0; 4] })
    }

    /// An outer error is this rank's alone; an inner one is met by all.
    fn take_step(&mut self, ground: &mut Ground<B>) -> Result<Result<()>> {
        let (start, mut clock) = (ground.progress.clock, ground.progress.clock);
        let next = clock.divide(
            &ground.params.pace,
            control::longest_step(&ground.params, &ground.histories, &ground.progress),
        );
        let planned = clock
            .advance(next)
            .and_then(|_| Forcing::new(&ground.params, &ground.histories, &start, clock.time));
        let mut forcing = match planned {
            Ok(forcing) => forcing,
            Err(error) => return Ok(Err(error)),
        };
        self.begin(ground, &forcing)?;
        let step = &mut forcing.step;
        self.kernels.pass(Pass::Faces, step, &mut ground.fields)?;
        let tally = self.kernels.tally()?;
        let [stiffness, largest_rate, not_undrained_cell] =
            ground.comm.max([tally.stiffness, tally.largest_rate, tally.not_undrained_cell]);
        if not_undrained_cell != 0 {
            let ([cells], most) =
                (ground.comm.sum([tally.undrained_cells]), &mut ground.progress.long.undrained);
            if most.is_none_or(|most| cells > most.cells) {
                *most = Some(Undrained { cells, first_cell: !not_undrained_cell, time: start.time });
            }
        }
        let stiffness = f64::from_bits(stiffness);
        let Some(stages) = physics::stage_count(stiffness).filter(|&it| it <= MAX_STAGES) else {
            return Ok(Err(too_stiff(&ground.params, clock.step, step.dt)));
        };

        self.take_stages(ground, stages)?;
        self.kernels.pass(Pass::Volume, step, &mut ground.fields)?;
        ground.exchange(Array::Next)?;
        if !ground.params.has_uniform_ratio() {
            ground.exchange(Array::Ratio)?;
        }
        let largest_flow = self.sweep(ground, Problem::Sand, step)?;
        step.term_scale = control::term_scale(largest_flow / step.dt, ground.progress.long.largest_gain);
        self.kernels.pass(Pass::Finish, step, &mut ground.fields)?;

        let (mut tally, Ground { comm, params, reach, progress, .. }) = (self.kernels.tally()?, ground);
        let [largest_gain, not_failed_cell] = comm.max([tally.largest_gain, tally.not_failed_cell]);
        if not_failed_cell != 0 {
            let (step, cell) = (clock.step, describe_cell(params, !not_failed_cell));
            return Ok(Err(Error::failed(format!(
                "step {step} gives a value that is not finite in {cell}; check the diffusivities and the supplies there"
            ))));
        }
        comm.sum_each(tally.sums.as_flattened_mut());
        control::note_error(&mut progress.long, step.dt, tally.sums);
        progress.long.diffusion_rate = stiffness / step.dt;
        let exported = ExactSum::over_ranks(comm, tally.exported.map(|words| ExactSum::of_words(&words)));
        for (kind, depth) in exported.into_iter().enumerate() {
            progress.long.exported[kind].add(depth * params.cell_area());
            progress.supplied[kind].add(forcing.supplied(kind, params, reach));
        }
        progress.long.largest_gain = f64::from_bits(largest_gain);
        progress.long.stages += stages;
        progress.long.largest_rate = f64::from_bits(largest_rate).min(f64::MAX);
        progress.clock = clock;
        Ok(Ok(()))
    }

    /// Hands over the forcing, and routes any water.
    fn begin(&mut self, ground: &mut Ground<B>, forcing: &Forcing) -> Result<()> {
        self.kernels.begin(&forcing.inlets, &forcing.factors)?;
        ground.exchange(Array::State)?;
        if ground.params.rivers.is_some() {
            for problem in [Problem::Level, Problem::Distance, Problem::Discharge] {
                self.sweep(ground, problem, &forcing.step)?;
            }
            self.kernels.pass(Pass::Power, &forcing.step, &mut ground.fields)?;
            ground.exchange(Array::Power)?;
        }
        Ok(())
    }

    /// Leaves the last stage in `Array::Offset`, halos included.
    fn take_stages(&mut self, ground: &mut Ground<B>, count: u64) -> Result<()> {
        ground.exchange(Array::Conductance)?;
        ground.exchange(Array::Budget)?;
        for stages in Stages::passes(count, self.stages_per_pass) {
            let Ground { halos, fields, .. } = ground;
            halos.overlap(
                fields,
                |it| &mut it[Array::Offset],
                |it, part| self.kernels.take_stages(&stages, it, part),
            )?;
            fields.swap(Array::Offset, Array::NextOffset);
        }
        ground.exchange(Array::Offset)
    }

    /// Takes rounds until no tile of any rank has news for another. Gives the tally's largest flow, over all ranks.
    fn sweep(&mut self, ground: &mut Ground<B>, problem: Problem, step: &Step) -> Result<f64> {
        let (first, is_alone) = (self.round, ground.comm.size() == 1);
        self.kernels.start_sweep(problem, step, first, &mut ground.fields)?;
        if problem.relaxes() {
            ground.exchange(problem.array())?;
        }
        // A rank that is alone waits for its GPU as seldom as it can.
        let mut count = if is_alone { self.usual_rounds[problem as usize] + 2 } else { ROUNDS_PER_EXCHANGE };
        let mut halos_since = u64::MAX;
        loop {
            let batch = self.round..self.round + count;
            for number in batch.clone() {
                let round = Round { number, halos_since: std::mem::replace(&mut halos_since, u64::MAX) };
                self.kernels.take_round(problem, step, round, &mut ground.fields)?;
            }
            (self.round, count) = (batch.end, ROUNDS_PER_EXCHANGE);
            let tally = self.kernels.tally()?;
            let [latest, largest_flow] = ground.comm.max([tally.latest_round, tally.largest_flow]);
            if !is_alone {
                ground.exchange(problem.array())?;
                ground.exchange(Array::Relay)?;
                halos_since = batch.start;
            }
            // News for another rank is heard only in the next batch.
            if latest < if is_alone { batch.end - 1 } else { batch.start } {
                self.usual_rounds[problem as usize] = (latest + 2).saturating_sub(first);
                return Ok(f64::from_bits(largest_flow));
            }
        }
    }
}

fn too_stiff(params: &Params, step: u64, dt: f64) -> Error {
    let key = if params.pace.dt.is_some() { "lower run.dt" } else { "set run.max_dt below that" };
    Error::failed(format!(
        "step {step}, of {dt:e} years, needs over {MAX_STAGES} stages; {key}, or check the diffusivities, the rivers \
         and the spacing"
    ))
}

impl<B: Backend> Stepper<B> for Long<B> {
    fn stepping(&self, _: &Params) -> Stepping {
        Stepping { steps_per_pass: 1, only_queues: false }
    }

    fn advance(&mut self, ground: &mut Ground<B>, target: Moment) -> Result<()> {
        while ground.is_before(target) {
            ground.failure = self.take_step(ground)?.err();
        }
        Ok(())
    }

    fn route_water(&mut self, ground: &mut Ground<B>) -> Result<()> {
        let clock = ground.progress.clock;
        let forcing = Forcing::new(&ground.params, &ground.histories, &clock, clock.time)?;
        self.begin(ground, &forcing)?;
        ground.backend.drain()
    }
}
