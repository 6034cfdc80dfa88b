//! Galerkin's method over a section's true walls, on the host and in f64.
//!
//! Let Y[φ] solve c·∇Y + δY = φ with the walls' reflection. Over trial functions φ, form M = ∫φφ and
//! Kⱼ = ∫φ⟨mⱼY[φ]⟩, with m = 1, e and e²/2 + κ. The kinetic equations then become one dense system:
//!
//! ```text
//! Mu = K₀(δu + P/2) + K₁b/2
//! Mq = K₁(δu + P/2) + K₂b          b = (4/15)δq − Θ, or −Θ for BGK
//! ```
//!
//! A molecule flies straight from wall to wall, so all these integrals are sums over chords.

mod assembly;
mod dense;
mod march;

use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView1, Axis, aview1, concatenate, s};

use self::assembly::Assembly;
use self::march::Molecules;
use crate::params::{Params, height};
use crate::physics::Forcing;
use crate::results::Rates;
use crate::section::{Chord, Walls};
use crate::solver::{DeltaSolver, Outcome, not_finite};
use halite_base::Result;
use halite_device::cpu::Pool;
use halite_grid::{X, Y};

/// The matrices of all parts of a sum, and the threads' batches.
const WORKING_BYTES: f64 = 80e6;

pub fn host_bytes(params: &Params) -> f64 {
    // Each node has u and q, and the copy that is written.
    WORKING_BYTES + 32.0 * params.nodes() as f64
}

pub struct ChordSolver {
    params: Params,
    pool: Arc<Pool>,
    walls: Arc<dyn Walls>,
    /// Their weights turn sums into means over the section.
    chords: Vec<(Chord, f64)>,
    molecules: Molecules,
    delta: f64,
    outcome: Option<Outcome>,
    updates: u128,
}

impl ChordSolver {
    pub fn new(params: &Params, walls: Arc<dyn Walls>, pool: Arc<Pool>) -> Self {
        let mut chords = walls.chords(params.scheme.angles);
        let area: f64 = chords.iter().map(|(chord, weight)| weight * chord.length).sum();
        chords.iter_mut().for_each(|(_, weight)| *weight /= area);
        let molecules = Molecules::new(params.scheme.speeds, params.has_heat());
        Self { params: params.clone(), pool, walls, chords, molecules, delta: 0.0, outcome: None, updates: 0 }
    }

    /// Gives nothing if a matrix is singular or not finite.
    fn solve(&mut self) -> Option<Outcome> {
        let reflection = 1.0 - self.params.accommodation;
        let assembly = Assembly::new(&*self.walls, &self.chords, &self.molecules, self.delta, reflection);
        let basis = dense::orthonormal_basis(assembly.overlaps(&self.pool))?;
        let matrices = assembly.matrices(&self.pool, &basis);
        let moments = solve_moments(&matrices, self.delta, Forcing::of(&self.params, self.delta))?;
        let [flow_rate, heat_flow_rate] =
            moments.each_ref().map(|moment| 2.0 * times_one(&matrices[0]).dot(moment));
        let fields = self.fields(&assembly.widths, moments.map(|moment| basis.dot(&moment)));
        self.updates += assembly.updates();
        Some(Outcome { rates: Rates { flow_rate, heat_flow_rate, shear_stress: 0.0 }, iterations: 1, fields })
    }

    /// Sums the trial functions at the grid's nodes. Those outside the gas get NaN.
    fn fields(&self, widths: &[f64], coefficients: [Array1<f64>; 2]) -> Vec<f64> {
        let (grid, walls) = (&self.params.grid, &*self.walls);
        let spacing = [X, Y].map(|axis| grid.spacing[axis] / height(grid));
        let mut nodes = vec![[f64::NAN; 2]; self.params.nodes()];
        self.pool.for_chunks(&mut nodes, grid.shape[X] + 1, 1, |j, row| {
            let mut values = Vec::new();
            for (i, node) in row.iter_mut().enumerate() {
                if let Some(point) = walls.locate([i as f64 * spacing[X], j as f64 * spacing[Y]]) {
                    values.clear();
                    walls.trial_functions(point, widths, &mut values);
                    *node = coefficients.each_ref().map(|moment| moment.dot(&aview1(&values)));
                }
            }
        });
        (0..2).flat_map(|moment| nodes.iter().map(move |node| node[moment])).collect()
    }
}

/// A matrix of `Assembly::matrices`, applied to the constant 1.
fn times_one(matrix: &Array2<f64>) -> ArrayView1<'_, f64> {
    matrix.slice(s![..-1, -1])
}

/// The coefficients of u and q, from M and the kernels.
fn solve_moments(matrices: &[Array2<f64>], delta: f64, forcing: Forcing) -> Option<[Array1<f64>; 2]> {
    let Forcing { half_pressure, theta, of_heat_flux } = forcing;
    let (matrix, one) = (|n: usize| matrices[n].slice(s![..-1, ..-1]), |n: usize| times_one(&matrices[n]));
    let [mass, k0, k1, k2] = [0, 1, 2, 3];

    let momentum = &matrix(mass) - delta * &matrix(k0);
    let drives_u = half_pressure * &one(k0) - theta / 2.0 * &one(k1);
    let mut drives_q = half_pressure * &one(k1);
    if theta != 0.0 {
        drives_q.scaled_add(-theta, &one(k2));
    }
    if of_heat_flux == 0.0 {
        let u = dense::solve(momentum.view(), &drives_u)?;
        let q = dense::solve(matrix(mass), &(drives_q + delta * matrix(k1).dot(&u)))?;
        return Some([u, q]);
    }
    let upper = concatenate![Axis(1), momentum, -of_heat_flux / 2.0 * &matrix(k1)];
    let lower = concatenate![Axis(1), -delta * &matrix(k1), &matrix(mass) - of_heat_flux * &matrix(k2)];
    let both =
        dense::solve(concatenate![Axis(0), upper, lower].view(), &concatenate![Axis(0), drives_u, drives_q])?;
    let (u, q) = both.view().split_at(Axis(0), both.len() / 2);
    Some([u.to_owned(), q.to_owned()])
}

impl DeltaSolver for ChordSolver {
    fn begin(&mut self, delta: f64) -> Result<()> {
        (self.delta, self.outcome) = (delta, None);
        Ok(())
    }

    fn work(&mut self) -> Result<Option<bool>> {
        if self.outcome.is_none() {
            self.outcome = Some(self.solve().ok_or_else(|| not_finite(self.delta))?);
        }
        Ok(Some(true))
    }

    fn outcome(&mut self) -> Result<Option<Outcome>> {
        Ok(self.outcome.take())
    }

    fn take_updates(&mut self) -> u128 {
        std::mem::take(&mut self.updates)
    }
}
