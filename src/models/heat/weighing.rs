//! How the sinks and weights of free nodes follow from the assembled coefficients.

use super::params::Params;
use halite_base::{Error, Result};
use halite_grid::Precision;

halite_device::mirror! {
    pub struct Weighing as Weighing {
        pub relaxation: f64,
        /// What a capacity is multiplied by in an implicit step: 1/(θ dt).
        pub inertia: f64,
        /// Of an explicit step, and else 0.
        pub dt: f64,
    }
}

impl Weighing {
    /// For the case's own step.
    pub fn new(params: &Params, relaxation: f64) -> Self {
        let inertia = params.implicit().map_or(0.0, |it| 1.0 / (it.theta * it.clock.dt));
        let dt = params.transient.filter(|_| params.implicit().is_none()).map_or(0.0, |it| it.clock.dt);
        Self { relaxation, inertia, dt }
    }

    /// The least and the largest 1/D, from what `Kernels::weigh` has found.
    pub fn inverse_diagonals(&self, found: [u64; 3], precision: Precision) -> Result<[f64; 2]> {
        let [largest, least_inverted, 0] = found else {
            return Err(Error::refused(format!(
                "the conductances or loads leave the range of {}; check the units of the grid and the materials",
                precision.name()
            )));
        };
        Ok([!least_inverted, largest].map(|bits| f64::from_bits(bits) / self.relaxation))
    }

    /// The sink and the weight of a free node, from H, C and the sum of its links.
    pub fn of(&self, film: f64, capacity: f64, links: f64) -> [f64; 2] {
        let sink = film + self.inertia * capacity;
        [sink, if self.dt > 0.0 { self.dt / capacity } else { self.relaxation / (sink + links) }]
    }
}
