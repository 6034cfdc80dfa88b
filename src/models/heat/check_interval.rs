//! How many of Jacobi's sweeps may go by between two checks for convergence.
//!
//! With ω ≤ 1, a sweep raises neither the largest change nor the norm of r/√D. So if the last sweep of an
//! interval is above the tolerance by more than rounding explains, none before it has passed.

use super::params::{Method, Params, Stop};
use super::physics::Kind;
use super::solve::Solve;
use super::workspace::Workspace;
use halite_base::Result;
use halite_device::Real;
use halite_model::Backend;

/// A shorter solve could lose more in an interval that is taken back than it gains.
const ALWAYS_CHECKED: u64 = 64;
const SHORTEST: u64 = 16;
/// A bound on what the rounding in one sweep adds to a measure, in ε and units of the rounding of D T.
const DRIFT: f64 = 32.0;

pub struct CheckInterval {
    longest: u64,
    /// About how far this solve has got, and how far the last one went.
    reached: u64,
    expected: u64,
}

impl CheckInterval {
    /// `None` if the case's measure may rise, or a named kernel is to be timed with it.
    pub fn new(params: &Params) -> Option<Self> {
        let is_plain_jacobi = matches!(params.method, Method::Jacobi { named: None, .. });
        let cannot_rise = is_plain_jacobi && matches!(params.stop, Stop::Residual | Stop::MaxChange);
        cannot_rise.then_some(Self { longest: u64::MAX, reached: 0, expected: 0 })
    }

    pub fn restart(&mut self) {
        (self.longest, self.expected) = (u64::MAX, self.reached);
    }

    /// `None` if the next sweeps are better measured one by one.
    pub fn next_length(&mut self, solve: &Solve, most: u64) -> Option<u64> {
        self.reached = solve.iterations;
        // A time step takes about as many sweeps as the last, and an interval over its end would be wasted.
        let is_as_expected = self.reached <= 2 * self.expected;
        let room = if is_as_expected { (self.expected / 8 * 7).saturating_sub(self.reached) } else { most };
        Some(most.min(room).min(self.longest))
            .filter(|&length| self.reached >= ALWAYS_CHECKED && length >= SHORTEST)
    }

    /// Whether no sweep can have passed in an interval that ended at the present state with `measure`. If one
    /// may have, later intervals are shorter. Collective.
    pub fn has_missed_nothing<B: Backend, T: Real>(
        &mut self,
        work: &mut Workspace<B, T>,
        solve: &Solve,
        length: u64,
        measure: f64,
    ) -> Result<bool> {
        let ([least, largest], pass) = (work.inverse_diagonals, work.pass(Kind::Rounding));
        let (growth, rounding) = match work.params.stop {
            Stop::Residual => ((largest / least).sqrt(), work.norm(pass)? / solve.divisor),
            _ => (1.0, work.largest(pass)? * largest),
        };
        let drift = DRIFT * T::EPSILON * length as f64 * (work.tolerance + rounding);
        let is_clear = measure.is_finite() && measure > growth * (work.tolerance + drift);
        log::trace!(
            "a run of {length} unchecked sweeps {}",
            if is_clear { "stands" } else { "is taken back" }
        );
        if !is_clear {
            self.longest = (length / 4 + 1).next_power_of_two() / 2;
        }
        Ok(is_clear)
    }
}
