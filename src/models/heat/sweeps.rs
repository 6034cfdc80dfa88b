//! Jacobi and red-black SOR.
//!
//! A batch of sweeps leaves its measures on the device, and the ranks read them together once. If one
//! in the middle has passed, the batch is taken again up to there, from a copy of its first state. Far from
//! the tolerance, Jacobi measures only the last sweep of many (`check_interval.rs`).

use std::marker::PhantomData;

use super::assembly::Totals;
use super::check_interval::CheckInterval;
use super::kernels::{Pass, STATE, Vector};
use super::params::{Method, Stop};
use super::physics::Kind;
use super::solve::{AnySolver, Outcome, Solve, Solver};
use super::workspace::{TALLIES, Workspace, scale_for};
use halite_base::Result;
use halite_device::Real;
use halite_model::Backend;

/// A residual that rounding limits stays there, so that is looked for at powers of two, and then this often.
const ROUNDOFF_EVERY: u64 = 1024;
const FIRST_ROUNDOFF: u64 = 16;
/// Over-relaxation amplifies rounding, so a residual that no longer falls may be this many times that.
const AMPLIFIED: f64 = 100.0;

/// Collective.
pub fn start<B: Backend, T: Real>(work: &mut Workspace<B, T>, _: &Totals) -> Result<AnySolver<B, T>> {
    if work.params.stop == Stop::Never {
        return Ok(Box::new(FixedSweeps));
    }
    let interval = CheckInterval::new(&work.params);
    Ok(Box::new(MeasuredSweeps { interval, saved: work.add_field()?, workspace: PhantomData }))
}

impl<B: Backend, T: Real> Workspace<B, T> {
    /// Each sweep tallies the measure of `stop` in a place of its own.
    fn sweep(&mut self, count: usize, stop: Stop, scale: f64) -> Result<()> {
        let is_sor = matches!(self.params.method, Method::Sor { .. });
        let colors: &[_] = if is_sor { &[Some(0), Some(1)] } else { &[None] };
        let pass = Pass { number: self.offset, ..self.pass(stop.kind_of_sweep()) };
        let mut passes = Vec::with_capacity(count * colors.len());
        for sweep in 0..count {
            let tally = if pass.kind.tallies() { sweep } else { 0 };
            passes.extend(colors.iter().map(|&color| Pass { color, tally, ..pass }));
        }
        if stop != Stop::Residual {
            return self.relax(&passes);
        }
        // The residual takes a pass of its own after each sweep.
        for (tally, passes) in passes.chunks(colors.len()).enumerate() {
            self.relax(passes)?;
            self.run(Pass { tally, scale, ..self.pass(Kind::Norm) })?;
        }
        Ok(())
    }

    /// The measures that the first `count` places have tallied.
    fn measures(&mut self, solve: &Solve, count: usize) -> Result<Vec<f64>> {
        let tallies = self.take_tallies(count, scale_for(solve.divisor))?.into_iter();
        let is_residual = self.params.stop == Stop::Residual;
        Ok(tallies.map(|[largest, norm]| if is_residual { norm / solve.divisor } else { largest }).collect())
    }

    fn forget_state(&mut self) {
        self.sweeper.iter_mut().for_each(|sweeper| sweeper.forget_state());
    }
}

/// Sweeps that nothing stops.
struct FixedSweeps;

impl<B: Backend, T: Real> Solver<B, T> for FixedSweeps {
    fn restart(&mut self, work: &mut Workspace<B, T>) {
        work.forget_state();
    }

    fn iterate(&mut self, work: &mut Workspace<B, T>, solve: &mut Solve, most: u64) -> Result<()> {
        let to_report = solve.to_report(&work.params);
        let count = most.min(to_report).min(64 * work.steps_per_pass().max(8) as u64);
        work.sweep(count as usize, Stop::Never, 0.0)?;
        let is_measured = count == to_report || solve.iterations + count == work.params.max_iterations;
        let measure = is_measured.then(|| solve.residual_now(work)).transpose()?;
        solve.note(&work.params, count, measure);
        // The sweeps are timed, so they must have ended.
        work.backend.drain()
    }
}

struct MeasuredSweeps<B, T> {
    /// The state before the sweeps that may have to be taken back.
    saved: Vector,
    interval: Option<CheckInterval>,
    workspace: PhantomData<(B, T)>,
}

impl<B: Backend, T: Real> MeasuredSweeps<B, T> {
    /// Sweeps of which only the last is measured. Gives whether they stand.
    fn try_unchecked(&mut self, work: &mut Workspace<B, T>, solve: &mut Solve, most: u64) -> Result<bool> {
        let most = if solve.report.is_some() { most.min(solve.to_report(&work.params)) } else { most };
        let Some(interval) = &mut self.interval else { return Ok(false) };
        let Some(length) = interval.next_length(solve, most) else { return Ok(false) };
        // A whole pass tallies its changes; the residual takes a pass of its own.
        let (stop, scale) = (work.params.stop, scale_for(solve.divisor));
        let tallied = if stop == Stop::Residual { 0 } else { work.steps_per_pass() };
        work.copy(STATE, self.saved)?;
        work.sweep(length as usize - tallied, Stop::Never, 0.0)?;
        match tallied {
            0 => work.run(Pass { scale, ..work.pass(Kind::Norm) })?,
            _ => work.sweep(tallied, stop, scale)?,
        }
        let last = tallied.max(1) - 1;
        let measure = work.measures(solve, last + 1)?[last];
        let has_missed_nothing = interval.has_missed_nothing(work, solve, length, measure)?;
        match has_missed_nothing {
            true => solve.note(&work.params, length, Some(measure)),
            false => work.copy(self.saved, STATE)?,
        }
        Ok(has_missed_nothing)
    }

    /// Sweeps that are each measured, up to the first that ends the solve.
    fn take_batch(&mut self, work: &mut Workspace<B, T>, solve: &mut Solve, most: u64) -> Result<()> {
        // Early batches are short, so that a short solve wastes little.
        let stride = work.steps_per_pass().max(4) as u64;
        let so_far = solve.iterations.min(4 * (TALLIES as u64 - 1));
        let count = most.min((so_far / 4 / stride + 1).min(TALLIES as u64 / stride) * stride) as usize;
        if count > 1 {
            work.copy(STATE, self.saved)?;
        }
        work.sweep(count, work.params.stop, scale_for(solve.divisor))?;
        for (n, measure) in work.measures(solve, count)?.into_iter().enumerate() {
            solve.note(&work.params, 1, Some(measure));
            if measure < work.tolerance {
                solve.outcome = Some(Outcome::Converged);
                if n + 1 < count {
                    work.copy(self.saved, STATE)?;
                    self.restart(work);
                    work.sweep(n + 1, Stop::Never, 0.0)?;
                }
            }
            if solve.outcome.is_some() {
                break;
            }
        }
        Ok(())
    }
}

impl<B: Backend, T: Real> Solver<B, T> for MeasuredSweeps<B, T> {
    fn restart(&mut self, work: &mut Workspace<B, T>) {
        work.forget_state();
        self.interval.iter_mut().for_each(CheckInterval::restart);
    }

    fn iterate(&mut self, work: &mut Workspace<B, T>, solve: &mut Solve, most: u64) -> Result<()> {
        let every = (solve.iterations + 1).next_power_of_two().clamp(FIRST_ROUNDOFF, ROUNDOFF_EVERY);
        let roundoff_due = (solve.iterations + 1).next_multiple_of(every).min(work.params.max_iterations);
        let most = most.min(roundoff_due - solve.iterations);
        if !self.try_unchecked(work, solve, most)? {
            self.take_batch(work, solve, most)?;
        }
        if work.params.stop == Stop::Residual && solve.outcome.is_none() && solve.iterations == roundoff_due {
            let has_stalled = solve.iterations.is_power_of_two()
                && std::mem::replace(&mut solve.earlier_measure, solve.measure) <= solve.measure
                && solve.iterations > FIRST_ROUNDOFF;
            let limit = if has_stalled { AMPLIFIED } else { 1.0 };
            if work.over_roundoff(solve.measure * solve.divisor)? < limit {
                solve.outcome = Some(Outcome::RoundoffLimited);
            }
        }
        Ok(())
    }
}
