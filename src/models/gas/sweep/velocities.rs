//! The molecular velocities that are marched: those with c > 0 between plates, and the first quadrant's in a duct.

use std::f64::consts::TAU;
use std::ops::Range;

use super::physics::{Layout, Ray, widths};
use crate::params::Params;
use crate::physics::{KAPPA_OF_DUCTS, KAPPA_OF_PLATES};
use crate::speeds::{self, Speed};
use halite_comm::Comm;
use halite_grid::{X, Y};

/// Below this δ, Gauss's speeds miss the slow molecules that carry the flow between plates.
const THIN_DELTA: f64 = 0.01;

/// The most that any δ of the run has.
pub fn most_rays(params: &Params) -> usize {
    let deltas = || params.steps.iter().map(|step| step.delta);
    let extremes = [deltas().fold(f64::INFINITY, f64::min), deltas().fold(0.0, f64::max)];
    extremes.into_iter().map(|delta| Velocities::of(params, delta).rays()).max().unwrap_or_default()
}

/// The numbers of this rank's rays. A δ that has fewer than the most leaves the last ones empty.
pub fn share(params: &Params, team: &Comm) -> Range<usize> {
    let rays = most_rays(params);
    team.rank() * rays / team.size()..(team.rank() + 1) * rays / team.size()
}

/// Of one δ.
pub struct Velocities {
    speeds: Vec<Speed>,
    directions: usize,
    distributions: usize,
}

impl Velocities {
    pub fn of(params: &Params, delta: f64) -> Self {
        let speeds = match params.scheme.is_automatic && !params.is_duct() && delta < THIN_DELTA {
            true => speeds::logarithmic(delta),
            false => speeds::gauss(params.scheme.speeds, params.is_duct()),
        };
        Self {
            speeds,
            directions: params.scheme.angles.div_ceil(4),
            distributions: 1 + usize::from(params.has_heat()),
        }
    }

    pub fn rays(&self) -> usize {
        self.speeds.len() * self.directions * self.distributions
    }

    pub fn ray(&self, params: &Params, layout: &Layout, delta: f64, number: usize) -> Ray {
        let (velocity, is_sum) = (number / self.distributions, number % self.distributions == 1);
        let (Speed { c, weight }, angles) =
            (self.speeds[velocity / self.directions], params.scheme.angles as f64);
        let (weight, widths) = (weight / angles, widths(params));
        let (sin, cos) = libm::sincos(TAU * ((velocity % self.directions) as f64 + 0.5) / angles);
        let (rates, e, kappa) = match params.is_duct() {
            true => ([c * cos / widths[X], c * sin / widths[Y]], c * c - 1.0, KAPPA_OF_DUCTS),
            false => ([c / widths[X], 0.0], c * c - 0.5, KAPPA_OF_PLATES),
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
