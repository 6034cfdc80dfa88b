//! Which of Jacobi's sweeps need no measure.
//!
//! With ω ≤ 1, a sweep raises neither the largest change nor the norm of r/√D. So if the last sweep of a *leap* is above
//! the tolerance by more than rounding explains, none before it has passed.

use rayon::prelude::*;

use super::backend::Backend;
use super::params::{Method, Params, Stop};
use super::physics::Kind;
use super::solve::Solve;
use super::stencil::{LANES, Stencil, WEIGHT};
use super::workspace::Workspace;
use halite_base::Result;
use halite_device::Real;

/// A shorter solve could lose more in a leap that fails than it gains.
const FIRST_LEAP: u64 = 64;
const SHORTEST_LEAP: u64 = 16;
/// A bound on what the rounding in one sweep adds to a measure, in ε and units of the rounding of D T.
const DRIFT: f64 = 32.0;

pub struct Leaps {
    /// The least and the largest 1/D of a free node.
    inverse_diagonals: [f64; 2],
    longest: u64,
    /// About how far this solve has got, and how far the last one went.
    reached: u64,
    expected: u64,
}

impl Leaps {
    /// `None` if the case's measure may rise, or a named kernel is to be timed with it. Collective.
    pub fn new<T: Real, B: Backend<T>>(
        params: &Params,
        stencil: &Stencil,
        work: &Workspace<T, B>,
    ) -> Option<Self> {
        let (Method::Jacobi { relaxation, named: None }, Stop::Residual | Stop::MaxChange) =
            (params.method, params.stop)
        else {
            return None;
        };
        // Positive numbers sort as their bits do, and the other way as the complements.
        let larger = |a: [u64; 2], b: [u64; 2]| [a[0].max(b[0]), a[1].max(b[1])];
        let of_bricks = stencil.bricks.par_chunks(stencil.columns * LANES).map(|brick| {
            let free = brick[WEIGHT * LANES..][..LANES].iter().filter(|&&weight| weight > 0.0);
            free.map(|weight| [!weight.to_bits(), weight.to_bits()]).fold([0; 2], larger)
        });
        let [least, largest] = work.comm.max(work.pool.install(|| of_bricks.reduce(|| [0; 2], larger)));
        let inverse_diagonals = [!least, largest].map(|bits| f64::from_bits(bits) / relaxation);
        Some(Self { inverse_diagonals, longest: u64::MAX, reached: 0, expected: 0 })
    }

    pub fn restart(&mut self) {
        (self.longest, self.expected) = (u64::MAX, self.reached);
    }

    /// Of the next leap, unless the next sweeps are better measured one by one.
    pub fn length(&mut self, solve: &Solve, most: u64) -> Option<u64> {
        self.reached = solve.iterations;
        // A time step takes about as many sweeps as the last, and a leap over its end would be wasted.
        let is_as_expected = self.reached <= 2 * self.expected;
        let room = if is_as_expected { (self.expected / 8 * 7).saturating_sub(self.reached) } else { most };
        Some(most.min(room).min(self.longest))
            .filter(|&length| self.reached >= FIRST_LEAP && length >= SHORTEST_LEAP)
    }

    /// Whether no sweep can have passed in a leap that ended at the present state with `measure`. If one may
    /// have, later leaps are shorter. Collective.
    pub fn has_missed_nothing<T: Real, B: Backend<T>>(
        &mut self,
        work: &mut Workspace<T, B>,
        params: &Params,
        solve: &Solve,
        (length, measure): (u64, f64),
    ) -> Result<bool> {
        let ([least, largest], pass) = (self.inverse_diagonals, work.pass(Kind::Rounding));
        let (growth, rounding) = match params.stop {
            Stop::Residual => ((largest / least).sqrt(), work.norm(pass)? / solve.divisor),
            _ => (1.0, work.largest(pass)? * largest),
        };
        let drift = DRIFT * T::EPSILON * length as f64 * (params.tolerance + rounding);
        let is_clear = measure.is_finite() && measure > growth * (params.tolerance + drift);
        log::trace!("a leap of {length} sweeps {}", if is_clear { "stands" } else { "is taken back" });
        if !is_clear {
            self.longest = (length / 4 + 1).next_power_of_two() / 2;
        }
        Ok(is_clear)
    }
}
