//! What a run asks of a solver, be it the sweeps or the chords.

use halite_base::{Error, Result};
use halite_output::summary::Results;

use crate::results::Rates;

/// What a solver has found for one δ.
pub struct Outcome {
    pub rates: Rates,
    pub iterations: u64,
    /// u and then q, at the nodes of the case's grid.
    pub fields: Vec<f64>,
}

/// Solves for one δ after another, on a team of ranks. Methods that change it are collective in the team.
pub trait DeltaSolver {
    fn begin(&mut self, delta: f64) -> Result<()>;
    /// Works for a short while. Once it has ended, it says whether it converged.
    fn work(&mut self) -> Result<Option<bool>>;
    /// Once it has ended. Only the team's first rank gets it.
    fn outcome(&mut self) -> Result<Option<Outcome>>;
    /// The whole team's updates since the last call.
    fn take_updates(&mut self) -> u128;
    /// This rank's figures for `performance`.
    fn performance(&self) -> Results {
        Results::new()
    }
}

pub fn not_finite(delta: f64) -> Error {
    Error::failed(format!("the flow at δ = {delta} is not finite; use f64, or less extreme values"))
}
