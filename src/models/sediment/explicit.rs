//! The conservative and the classic scheme, whose steps are short enough to be explicit.

mod cpu;
mod cuda;
mod kernels;
mod schedule;

pub use self::cpu::{CpuKernels, initial_rate};
pub use self::cuda::CudaKernels;
pub use self::kernels::Kernels;
use self::kernels::Pass;
use self::schedule::Instant;
use crate::clock::Clock;
use crate::fields::Array;
use crate::params::Params;
use crate::stepper::{Ground, Stepper, describe_cell};
use halite_base::{Error, Result};
use halite_case::tables::Moment;
use halite_model::{Backend, Stepping};

pub struct Explicit<B: Backend> {
    kernels: Box<dyn Kernels<B>>,
    steps_per_pass: usize,
    /// The step that has begun.
    now: Instant,
    /// Steps that the clock has counted, and that wait to fill a pass.
    planned: Vec<Instant>,
    /// Whether the kernels' findings hold the rate of the state.
    knows_rate: bool,
}

impl<B: Backend> Explicit<B> {
    pub fn new<K: Kernels<B>>(ground: &Ground<B>, steps_per_pass: usize) -> Result<Self> {
        let Ground { backend, params, block, halos, .. } = ground;
        let kernels = K::new(backend, params, *block, steps_per_pass, &|margin| halos.parts(block, margin))?;
        Ok(Self {
            kernels: Box::new(kernels),
            steps_per_pass,
            now: Instant::default(),
            planned: Vec::new(),
            knows_rate: false,
        })
    }

    /// For when something else has changed the state.
    pub fn forget_state(&mut self) {
        self.knows_rate = false;
    }

    /// An outer error is this rank's alone; an inner one is met by all.
    fn plan_step(&mut self, ground: &mut Ground<B>) -> Result<Result<()>> {
        let begun = self.now.begin(ground);
        let rate =
            if begun.is_ok() && ground.params.pace.dt.is_none() { self.largest_rate(ground)? } else { 0.0 };
        if let Err(error) = begun.and_then(|()| self.now.count(ground, rate)) {
            return Ok(Err(error));
        }
        // If the forcing fails at the step's end, the next step says so.
        self.knows_rate = self.kernels.update_finds_rate() && self.now.finish(ground).is_ok();
        if self.planned.first().is_some_and(|first| first.dt != self.now.dt) {
            self.take_planned(ground)?;
        }
        self.planned.push(self.now);
        Ok(Ok(()))
    }

    /// Steps that do not fill a pass are taken one by one.
    fn take_planned(&mut self, ground: &mut Ground<B>) -> Result<()> {
        let length = if self.planned.len() == self.steps_per_pass { self.steps_per_pass } else { 1 };
        for instants in self.planned.chunks(length) {
            sweep(&mut *self.kernels, ground, Pass::Update(instants))?;
            ground.fields.swap(Array::State, Array::Next);
        }
        self.planned.clear();
        Ok(())
    }

    fn find_rate(&mut self, ground: &mut Ground<B>) -> Result<()> {
        if !std::mem::replace(&mut self.knows_rate, true) {
            self.kernels.forget_rate()?;
            sweep(&mut *self.kernels, ground, Pass::Rate(&self.now))?;
        }
        Ok(())
    }

    /// Over all ranks.
    fn largest_rate(&mut self, ground: &mut Ground<B>) -> Result<f64> {
        self.find_rate(ground)?;
        self.knows_rate = false;
        let [bits] = ground.comm.max([self.kernels.findings()?.largest_rate]);
        self.kernels.forget_rate().map(|()| f64::from_bits(bits))
    }
}

fn sweep<B: Backend>(kernels: &mut dyn Kernels<B>, ground: &mut Ground<B>, pass: Pass<'_>) -> Result<()> {
    let Ground { halos, fields, .. } = ground;
    halos.overlap(
        fields,
        |fields| &mut fields[Array::State],
        |fields, part| kernels.sweep(pass, fields, part),
    )
}

impl<B: Backend> Stepper<B> for Explicit<B> {
    fn stepping(&self, params: &Params) -> Stepping {
        Stepping { steps_per_pass: self.steps_per_pass as u64, only_queues: params.pace.dt.is_some() }
    }

    fn check_start(&mut self, ground: &mut Ground<B>) -> Result<()> {
        if ground.params.pace.dt.is_none() {
            self.now.begin(ground)?;
            let rate = self.largest_rate(ground);
            Clock::first_step(&ground.params.pace, ground.comm.or_abort(rate)?, &ground.histories)?;
        }
        Ok(())
    }

    fn advance(&mut self, ground: &mut Ground<B>, target: Moment) -> Result<()> {
        while ground.is_before(target) {
            ground.failure = self.plan_step(ground)?.err();
            if self.planned.len() == self.steps_per_pass {
                self.take_planned(ground)?;
            }
            // If the forcing fails here, the next `plan_step` says so.
            if ground.params.pace.dt.is_none() && ground.is_before(target) && self.now.begin(ground).is_ok() {
                self.find_rate(ground)?;
                self.kernels.take_batch(&self.now, target, ground)?;
            }
        }
        self.take_planned(ground)
    }

    fn settle(&mut self, ground: &mut Ground<B>) -> Result<()> {
        let found = ground.comm.or_abort(self.kernels.findings())?;
        let [step, cell] = found.failure;
        // The largest complement is that of the least number.
        let [not_first, left_range] = ground.comm.max([!step, found.left_range]);
        ground.progress.left_range |= left_range == 1;
        if not_first == 0 {
            return Ok(());
        }
        let [not_cell] = ground.comm.max([if step == !not_first { !cell } else { 0 }]);
        Err(Error::failed(format!(
            "step {} empties the top layer, or gives a value that is not finite, in {}; omit run.dt, or raise \
             sediment.top_layer_thickness",
            !not_first,
            describe_cell(&ground.params, !not_cell)
        )))
    }
}
