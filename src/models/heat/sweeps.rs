//! Jacobi and red-black SOR.
//!
//! A batch of sweeps leaves its measures on the device, and the ranks read them together once. If one
//! in the middle has passed, the batch is taken again up to there, from a copy of its first state. Far from
//! the tolerance, Jacobi measures only the last sweep of many (`leaps.rs`).

use super::backend::{Backend, NEXT, Pass, STATE, Vector};
use super::leaps::Leaps;
use super::named_kernels::AnyNamedSweep;
use super::params::{Method, Params, Stop};
use super::physics::Kind;
use super::solve::{Outcome, Solve, Solver};
use super::stencil::Stencil;
use super::workspace::{TALLIES, Workspace, scale_for};
use halite_base::Result;
use halite_device::{Device, Real};
use halite_output::summary::Results;

/// A residual that rounding limits stays there, so that is looked for at powers of two, and then this often.
const ROUNDOFF_EVERY: u64 = 1024;
const FIRST_ROUNDOFF: u64 = 16;
/// Over-relaxation amplifies rounding, so a residual that no longer falls may be this many times that.
const AMPLIFIED: f64 = 100.0;

pub struct Sweeps<T: Real, B: Backend<T>> {
    named: Option<AnyNamedSweep<B::Device, T>>,
    /// Unless nothing stops the sweeps.
    saved: Option<Vector>,
    leaps: Option<Leaps>,
    passes: Vec<Pass>,
}

impl<T: Real, B: Backend<T>> Sweeps<T, B> {
    /// Collective.
    pub fn start(
        params: &Params,
        stencil: Stencil,
        work: &mut Workspace<T, B>,
    ) -> Result<Box<dyn Solver<T, B>>> {
        let named = work.comm.agree(work.backend.named_sweep(params, &stencil, &work.arrays))?;
        let leaps = Leaps::new(params, &stencil, work);
        drop(stencil);
        Ok(Box::new(Self {
            named,
            leaps,
            passes: Vec::new(),
            saved: (params.stop != Stop::Never).then(|| work.add_field()).transpose()?,
        }))
    }

    /// The first `count` sweeps of a batch. Each tallies the measure of `stop` in a place of its own.
    fn sweep(
        &mut self,
        work: &mut Workspace<T, B>,
        params: &Params,
        count: usize,
        stop: Stop,
        scale: f64,
    ) -> Result<()> {
        let kind = stop.kind_of_sweep();
        let colors: &[_] =
            if matches!(params.method, Method::Sor { .. }) { &[Some(0), Some(1)] } else { &[None] };
        let Self { named, passes, .. } = self;
        // The residual takes a pass of its own after each sweep.
        let together = if stop == Stop::Residual { 1 } else { count };
        for first in (0..count).step_by(together) {
            let tallies = (first..first + together).map(|sweep| if kind.tallies() { sweep } else { 0 });
            let pass = Pass { number: work.offset, ..work.pass(kind) };
            passes.clear();
            passes.extend(
                tallies.flat_map(|tally| colors.iter().map(move |&color| Pass { color, tally, ..pass })),
            );
            match named {
                None => work.relax(passes)?,
                Some(named) => passes.iter().enumerate().try_for_each(|(n, pass)| {
                    work.fill_halos()?;
                    named
                        .sweep(pass, &mut work.arrays, n == together - 1)
                        .map(|()| work.arrays.vectors.swap(STATE, NEXT))
                })?,
            }
            if stop == Stop::Residual {
                work.run(Pass { tally: first, scale, ..work.pass(Kind::Norm) })?;
            }
        }
        Ok(())
    }

    /// The measures that the first `count` places have tallied.
    fn measures(
        work: &mut Workspace<T, B>,
        params: &Params,
        solve: &Solve,
        count: usize,
    ) -> Result<Vec<f64>> {
        let tallies = work.take_tallies(count, scale_for(solve.divisor))?.into_iter();
        let is_residual = params.stop == Stop::Residual;
        Ok(tallies.map(|[largest, norm]| if is_residual { norm / solve.divisor } else { largest }).collect())
    }

    /// Sweeps that nothing stops.
    fn take_fixed(
        &mut self,
        work: &mut Workspace<T, B>,
        params: &Params,
        solve: &mut Solve,
        most: u64,
    ) -> Result<()> {
        let to_report = solve.to_report(params);
        let count = most.min(to_report).min(64 * work.steps_per_pass().max(8) as u64);
        self.sweep(work, params, count as usize, Stop::Never, 0.0)?;
        let is_last = solve.iterations + count == params.max_iterations;
        // The sweeps are timed, so they must have ended.
        let measure = if count == to_report || is_last {
            Some(solve.residual_now(work)?)
        } else {
            work.device.drain().map(|()| None)?
        };
        (1..=count).for_each(|n| solve.note(params, measure.filter(|_| n == count)));
        Ok(())
    }

    /// Sweeps of which only the last is measured. Gives whether they stand.
    fn try_leap(
        &mut self,
        work: &mut Workspace<T, B>,
        params: &Params,
        solve: &mut Solve,
        (most, saved): (u64, Vector),
    ) -> Result<bool> {
        let most = if solve.report.is_some() { most.min(solve.to_report(params)) } else { most };
        let Some(length) = self.leaps.as_mut().and_then(|leaps| leaps.length(solve, most)) else {
            return Ok(false);
        };
        // A whole pass tallies its changes; the residual takes a pass of its own.
        let tallied = if params.stop == Stop::Residual { 0 } else { work.steps_per_pass() };
        let scale = scale_for(solve.divisor);
        work.copy(STATE, saved)?;
        self.sweep(work, params, length as usize - tallied, Stop::Never, 0.0)?;
        match tallied {
            0 => work.run(Pass { scale, ..work.pass(Kind::Norm) })?,
            _ => self.sweep(work, params, tallied, params.stop, scale)?,
        }
        let last = tallied.max(1) - 1;
        let measure = Self::measures(work, params, solve, last + 1)?[last];
        let leaps = self.leaps.as_mut().expect("they gave the length");
        if !leaps.has_missed_nothing(work, params, solve, (length, measure))? {
            return work.copy(saved, STATE).map(|()| false);
        }
        (1..=length).for_each(|n| solve.note(params, (n == length).then_some(measure)));
        Ok(true)
    }

    /// Sweeps that are each measured, up to the first that ends the solve.
    fn take_batch(
        &mut self,
        work: &mut Workspace<T, B>,
        params: &Params,
        solve: &mut Solve,
        (most, saved): (u64, Vector),
    ) -> Result<()> {
        // Early batches are short, so that a short solve wastes little.
        let (stride, so_far) =
            (work.steps_per_pass().max(4) as u64, solve.iterations.min(4 * (TALLIES as u64 - 1)));
        let count = most.min((so_far / 4 / stride + 1).min(TALLIES as u64 / stride) * stride) as usize;
        if count > 1 {
            work.copy(STATE, saved)?;
        }
        self.sweep(work, params, count, params.stop, scale_for(solve.divisor))?;
        for (n, measure) in Self::measures(work, params, solve, count)?.into_iter().enumerate() {
            solve.note(params, Some(measure));
            if measure < params.tolerance {
                solve.outcome = Some(Outcome::Converged);
                if n + 1 < count {
                    work.copy(saved, STATE)?;
                    self.restart(work)?;
                    self.sweep(work, params, n + 1, Stop::Never, 0.0)?;
                }
            }
            if solve.outcome.is_some() {
                break;
            }
        }
        Ok(())
    }
}

impl<T: Real, B: Backend<T>> Solver<T, B> for Sweeps<T, B> {
    fn restart(&mut self, _: &mut Workspace<T, B>) -> Result<()> {
        self.named.iter_mut().for_each(|named| named.forget_state());
        self.leaps.iter_mut().for_each(Leaps::restart);
        Ok(())
    }

    fn iterate(
        &mut self,
        work: &mut Workspace<T, B>,
        params: &Params,
        solve: &mut Solve,
        most: u64,
    ) -> Result<()> {
        let Some(saved) = self.saved else { return self.take_fixed(work, params, solve, most) };
        let every = (solve.iterations + 1).next_power_of_two().clamp(FIRST_ROUNDOFF, ROUNDOFF_EVERY);
        let roundoff_due = (solve.iterations + 1).next_multiple_of(every).min(params.max_iterations);
        let most = most.min(roundoff_due - solve.iterations);
        if !self.try_leap(work, params, solve, (most, saved))? {
            self.take_batch(work, params, solve, (most, saved))?;
        }
        if params.stop == Stop::Residual && solve.outcome.is_none() && solve.iterations == roundoff_due {
            let has_stalled = solve.iterations.is_power_of_two()
                && std::mem::replace(&mut solve.earlier_measure, solve.measure) <= solve.measure
                && solve.iterations > FIRST_ROUNDOFF;
            if solve.over_roundoff(work, solve.measure)? < if has_stalled { AMPLIFIED } else { 1.0 } {
                solve.outcome = Some(Outcome::RoundoffLimited);
            }
        }
        Ok(())
    }

    fn performance(&self) -> Results {
        self.named.as_ref().map(|named| named.performance()).unwrap_or_default()
    }
}
