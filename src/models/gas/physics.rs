//! The kinetic equations, which both solvers share (Kritikos 2019; Shakhov 1968):
//!
//! ```text
//! c·∇Y + δY = δu + P/2 + eb/2      u = ⟨Y⟩
//! c·∇Z + δZ = κb                   q = ⟨eY + Z⟩
//! ```
//!
//! b is (4/15)δq − Θ for Shakhov's collisions, and −Θ for BGK. e is c² less its mean.

use crate::params::{Drive, Params};

/// κ, which holds what the reduced distributions leave of the energy.
pub const KAPPA_OF_PLATES: f64 = 1.0;
pub const KAPPA_OF_DUCTS: f64 = 0.75;

/// The numbers on the right-hand side.
#[derive(Clone, Copy)]
pub struct Forcing {
    pub half_pressure: f64,
    pub theta: f64,
    /// b's share of q.
    pub of_heat_flux: f64,
}

impl Forcing {
    pub fn of(params: &Params, delta: f64) -> Self {
        Self {
            half_pressure: f64::from(params.drive == Drive::Pressure) / 2.0,
            theta: f64::from(params.drive == Drive::Temperature),
            of_heat_flux: if params.is_shakhov { 4.0 / 15.0 * delta } else { 0.0 },
        }
    }
}
