//! Long steps that hand over to explicit ones while they gain nothing.
//!
//! The cells of a steep shore flip between land and sea however short the steps are, so there the error asks for steps
//! that cost more than the explicit ones that they stand for. Once that loss is too great, a *spell* of explicit steps
//! follows, and then long ones are tried again. Costs are counted in steps, and never timed, so the choice is the same
//! on any ranks and backend, and after a resume.

use crate::chores::Chore;
use crate::explicit::{self, Explicit};
use crate::fields::Array;
use crate::long::Long;
use crate::params::Params;
use crate::stepper::{Ground, Stepper};
use halite_base::Result;
use halite_case::tables::Moment;
use halite_model::{Backend, Stepping};

/// A long step costs about as much as this many explicit ones: fewer on a CPU, and more on a GPU.
const LONG_COST: f64 = 20.0;
/// Every run starts with short steps, so it may lose the cost of this many long ones, divided by the tolerance.
const SPARE_STEPS: f64 = 10.0;
/// But it may lose no more than this part of what the whole run would cost in explicit steps.
const SPARE_PART: f64 = 1.0 / 3.0;
const SPELL_STEPS: u64 = 2400;
/// Trying long steps again may lose this part of the cost of a spell.
const TRIAL_PART: f64 = 0.1;

pub struct Handover<B: Backend> {
    long: Long<B>,
    /// Most runs need none, and so need not compile its kernels.
    explicit: Option<Explicit<B>>,
    make_explicit: fn(&Ground<B>, usize) -> Result<Explicit<B>>,
    /// Whether `Array::Next` holds a state, and not fluxes.
    was_explicit: bool,
}

impl<B: Backend> Handover<B> {
    pub fn new<K: explicit::Kernels<B>>(long: Long<B>) -> Self {
        Self { long, explicit: None, make_explicit: Explicit::new::<K>, was_explicit: false }
    }

    fn take_explicit_steps(&mut self, ground: &mut Ground<B>, target: Moment) -> Result<()> {
        let explicit = match &mut self.explicit {
            Some(explicit) => explicit,
            absent => absent.insert((self.make_explicit)(ground, 1)?),
        };
        if !std::mem::replace(&mut self.was_explicit, true) {
            // Off the grid, a state is NaN.
            ground.fields.copy(&ground.backend, Array::State, Array::Next)?;
            explicit.forget_state();
        }
        let first_step = ground.progress.clock.step;
        explicit.advance(ground, target)?;
        ground.progress.handover.explicit_steps += ground.progress.clock.step - first_step;
        ground.run_chore(Chore::Deposit, 0)
    }

    fn take_long_step(&mut self, ground: &mut Ground<B>) -> Result<()> {
        if std::mem::replace(&mut self.was_explicit, false) {
            // Off the grid, a flux is 0, as a conductance is.
            ground.fields.copy(&ground.backend, Array::Conductance, Array::Next)?;
        }
        let start = ground.progress.clock;
        self.long.advance(ground, Moment { step: start.step + 1, ..Moment::NEVER })?;

        let Ground { params, histories, progress, .. } = ground;
        let (long, handover) = (&mut progress.long, &mut progress.handover);
        // The histories drive a quiet basin, and only long steps take their exact means.
        let is_quiet = long.diffusion_rate.recip() > histories.quiet_time;
        let Some(tolerance) = params.tolerance.filter(|_| !is_quiet) else { return Ok(()) };
        let explicit_dt = start.automatic_dt(&params.pace, long.largest_rate, histories);
        let allowed =
            (LONG_COST * SPARE_STEPS / tolerance).min(SPARE_PART * params.pace.end.time / explicit_dt);
        handover.loss = (handover.loss + LONG_COST - long.last_dt / explicit_dt).max(0.0);
        if handover.loss > allowed {
            handover.spell_end = progress.clock.step + SPELL_STEPS;
            handover.loss = (allowed - TRIAL_PART * SPELL_STEPS as f64).max(0.0);
            // The trial grows from the length of an explicit step.
            (long.last_dt, long.error, long.has_stale_gains) = (explicit_dt, 0.0, true);
        }
        Ok(())
    }
}

impl<B: Backend> Stepper<B> for Handover<B> {
    fn stepping(&self, params: &Params) -> Stepping {
        self.long.stepping(params)
    }

    fn advance(&mut self, ground: &mut Ground<B>, target: Moment) -> Result<()> {
        while ground.is_before(target) {
            let spell_end = Moment { step: ground.progress.handover.spell_end, ..Moment::NEVER };
            if ground.is_before(spell_end) {
                self.take_explicit_steps(ground, target.earlier(spell_end))?;
            } else {
                self.take_long_step(ground)?;
            }
        }
        Ok(())
    }

    fn settle(&mut self, ground: &mut Ground<B>) -> Result<()> {
        match &mut self.explicit {
            Some(explicit) => explicit.settle(ground),
            None => self.long.settle(ground),
        }
    }
}
