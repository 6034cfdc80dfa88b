//! The molecular velocities that are marched: those with c > 0 between plates, and the first quadrant's in a duct.

use std::f64::consts::TAU;
use std::ops::Range;

use super::params::Params;
use super::physics::{Layout, Ray};
use halite_comm::Comm;
use halite_grid::{X, Y};
use halite_numerics::legendre;

/// Faster molecules weigh under 1e-20.
const TOP_SPEED: f64 = 7.0;

pub struct Velocities {
    /// Each speed, and the weight of one of its directions. They sum to 1 over all directions.
    speeds: Vec<(f64, f64)>,
    directions: usize,
    distributions: usize,
}

impl Velocities {
    pub fn of(params: &Params) -> Self {
        let speed = |(node, weight): (f64, f64)| {
            let c = (1.0 + node) / (1.0 - node);
            (c, weight * libm::exp(-c * c) / (1.0 - node).powi(2) * if params.is_duct() { c } else { 1.0 })
        };
        let mut speeds: Vec<_> = legendre::nodes(params.speeds).into_iter().map(speed).collect();
        speeds.retain(|speed| speed.0 < TOP_SPEED);
        let total = params.angles as f64 * speeds.iter().map(|speed| speed.1).sum::<f64>();
        speeds.iter_mut().for_each(|speed| speed.1 /= total);
        let (directions, distributions) = (params.angles.div_ceil(4), 1 + usize::from(params.has_heat()));
        Self { speeds, directions, distributions }
    }

    pub fn rays(&self) -> usize {
        self.speeds.len() * self.directions * self.distributions
    }

    /// ⟨e⟩, which is 0 for exact integrals.
    pub fn energy_error(&self, params: &Params) -> f64 {
        let mean_square: f64 =
            self.speeds.iter().map(|(c, weight)| c * c * weight * params.angles as f64).sum();
        mean_square - params.grid.dimensions as f64 / 2.0
    }

    /// The rays of this rank.
    pub fn share(&self, team: &Comm) -> Range<usize> {
        team.rank() * self.rays() / team.size()..(team.rank() + 1) * self.rays() / team.size()
    }

    pub fn ray(&self, params: &Params, layout: &Layout, delta: f64, number: usize) -> Ray {
        let (velocity, is_sum) = (number / self.distributions, number % self.distributions == 1);
        let ((c, weight), widths) = (self.speeds[velocity / self.directions], params.widths());
        let (sin, cos) =
            libm::sincos(TAU * ((velocity % self.directions) as f64 + 0.5) / params.angles as f64);
        let (rates, e, kappa) = match params.is_duct() {
            true => ([c * cos / widths[X], c * sin / widths[Y]], c * c - 1.0, 0.75),
            false => ([c / widths[X], 0.0], c * c - 0.5, 1.0),
        };
        let (a, f, d) = (rates[X] / 2.0, rates[Y] / 2.0, delta / 4.0);
        let (scale, [diagonal, west, south]) = match params.is_duct() {
            true => (a + f + d, [a + f - d, a - f - d, f - a - d]),
            false => (2.0 * (a + d), [0.0, -delta, 0.0]),
        };
        // q = ⟨eY + Z⟩ = ⟨(e − 1)Y + W⟩.
        let (heat, weights) = match is_sum {
            true => (e / 2.0 + kappa, [0.0, weight]),
            false => (e / 2.0, [weight, weight * (e - (self.distributions - 1) as f64)]),
        };
        let unknowns = (layout.wall_nodes.max(1) * self.distributions) as f64;
        let norm = (weight * layout.images() * layout.cells() as f64 / unknowns).sqrt();
        Ray {
            diagonal: diagonal / scale,
            west: west / scale,
            south: south / scale,
            heat,
            weights: weights.map(|weight| weight / scale),
            scale,
            norm,
            to_march: scale / norm,
            from_march: norm / scale,
            fluxes: rates.map(|rate| weights[0] * rate / norm),
        }
    }
}
