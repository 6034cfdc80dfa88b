//! The tables of the diffusion correction, which supplies the slow, smooth errors that sweeps hardly touch.
//!
//! With A the mean and D the difference of a cell's two nodes, M = AᵀA and K = DᵀD/h², plus β/h at the walls.
//! The correction solves (Kx⊗My + Mx⊗Ky)φ = r. The eigenvectors of Mv = λKv along the shorter axis, which
//! are cosines, leave one tridiagonal system M + λK along the longer for each.

use std::f64::consts::PI;

use super::physics::{Layout, widths};
use crate::params::{Method, Params};
use halite_device::mirror;
use halite_grid::{X, Y};

/// Below this there is nothing to correct, and K is nearly singular.
const LEAST_DELTA: f64 = 1e-6;
/// The checkerboard has λ = 0, and M alone is singular. This many h² in its place drop the null vector.
const CHECKERBOARD: f64 = 1e-9;

mirror! {
    /// φ lies as [long][short], and its transform as [long][modes].
    pub struct Shape as Shape {
        pub short_nodes: usize,
        pub long_nodes: usize,
        pub modes: usize,
        /// Of φ, along x and y.
        pub strides: [usize; 2],
    }
}

impl Shape {
    pub fn of(layout: &Layout) -> Self {
        let (short, long) = (layout.nx.min(layout.ny) + 1, layout.nx.max(layout.ny) + 1);
        // Only the symmetric ones.
        let modes = short.div_ceil(2);
        let strides = if layout.nx <= layout.ny { [1, short] } else { [short, 1] };
        Self { short_nodes: short, long_nodes: long, modes, strides }
    }

    /// Of the three tables, of φ, and of its transform.
    pub fn lengths(&self) -> [usize; 5] {
        let Self { short_nodes: short, long_nodes: long, modes, .. } = *self;
        [short * modes, modes, long * modes, long * short, long * modes]
    }

    #[inline(always)]
    pub fn index(&self, [i, j]: [usize; 2]) -> usize {
        i * self.strides[X] + j * self.strides[Y]
    }
}

/// The eigenvectors, as [short][modes] and with vᵀKv = 1; each mode's entry beside the diagonal; and one over the
/// pivots, as [long][modes]. There are none where no correction is to be made.
pub fn tables(params: &Params, layout: &Layout, delta: f64) -> Option<[Vec<f64>; 3]> {
    if params.scheme.method == Method::Source || delta < LEAST_DELTA {
        return None;
    }
    let Shape { short_nodes: short, long_nodes: long, modes, .. } = Shape::of(layout);
    let ([width, height], alpha) = (widths(params), params.accommodation);
    let (across, along) = if layout.nx <= layout.ny { (width, height) } else { (height, width) };
    let beta = 2.0 * delta * alpha / ((2.0 - alpha) * PI.sqrt());
    // Between plates K stands alone.
    let mass = if params.is_duct() { 0.25 } else { 0.0 };
    let [mut eigenvectors, mut off_diagonals, mut pivots] =
        [short, 1, long].map(|rows| vec![0.0; rows * modes]);
    for mode in 0..modes {
        let (lambda, vector) =
            if params.is_duct() { eigenpair(short - 1, across, beta, 2 * mode) } else { (1.0, vec![1.0]) };
        (0..short).for_each(|node| eigenvectors[node * modes + mode] = vector[node]);
        let (half, off_diagonal) = (mass + lambda / (along * along), mass - lambda / (along * along));
        off_diagonals[mode] = off_diagonal;
        let mut last = 0.0;
        for node in 0..long {
            let diagonal = half + if node == 0 || node + 1 == long { lambda * beta / along } else { half };
            last = 1.0 / (diagonal - off_diagonal * off_diagonal * last);
            pivots[node * modes + mode] = last;
        }
    }
    let is_definite = pivots.iter().all(|pivot| pivot.is_normal() && *pivot > 0.0);
    is_definite.then_some([eigenvectors, off_diagonals, pivots])
}

/// The vector cos(θi − ψ) with `order` sign changes. The wall asks for tan ψ = βh/(2 tan(θ/2)), and the far wall
/// for nθ − 2ψ = order π.
fn eigenpair(cells: usize, h: f64, beta: f64, order: usize) -> (f64, Vec<f64>) {
    let phase = |theta: f64| libm::atan2(beta * h, 2.0 * libm::tan(theta / 2.0));
    let bisect = |[low, high]: [f64; 2], _| match low.midpoint(high) {
        theta if cells as f64 * theta - 2.0 * phase(theta) < order as f64 * PI => [theta, high],
        theta => [low, theta],
    };
    let (theta, psi, lambda) = if order == cells {
        (PI, 0.0, CHECKERBOARD * h * h)
    } else {
        let [theta, _] = (0..60).fold([order, order + 1].map(|n| n as f64 * PI / cells as f64), bisect);
        (theta, phase(theta), (h / (2.0 * libm::tan(theta / 2.0))).powi(2))
    };
    let vector: Vec<f64> = (0..=cells).map(|node| libm::cos(theta * node as f64 - psi)).collect();
    let energy = vector.windows(2).map(|pair| ((pair[1] - pair[0]) / h).powi(2)).sum::<f64>()
        + 2.0 * beta / h * vector[0].powi(2);
    (lambda, vector.into_iter().map(|value| value / energy.sqrt()).collect())
}
