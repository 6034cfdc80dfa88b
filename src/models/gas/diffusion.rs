//! The tables of the diffusion correction, which supplies the slow, smooth errors that sweeps hardly touch.
//!
//! With A the mean and D the difference of a cell's two nodes, M = AᵀA and K = DᵀD/h², plus β/h at the walls.
//! The correction solves (Kx⊗My + Mx⊗Ky)φ = r. The eigenvectors of Mv = λKv along the shorter axis, which
//! are cosines, leave one tridiagonal system M + λK along the longer for each.

use std::f64::consts::PI;

use super::params::Params;
use super::physics::{Layout, UNMIRRORED};
use halite_grid::{X, Y};

/// Below this there is nothing to correct, and K is nearly singular.
const LEAST_DELTA: f64 = 1e-6;
/// The checkerboard has λ = 0, and M alone is singular. This many h² in its place drop the null vector.
const CHECKERBOARD: f64 = 1e-9;

/// φ lies as [long][short], and its transform as [long][modes].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// Nodes.
    pub short: usize,
    pub long: usize,
    pub modes: usize,
    /// Of φ, along x and y.
    pub strides: [usize; 2],
}

impl Shape {
    pub fn of(layout: &Layout) -> Self {
        let (short, long) = (layout.nx.min(layout.ny) + 1, layout.nx.max(layout.ny) + 1);
        let modes = if layout.mirror == UNMIRRORED { short } else { short.div_ceil(2) };
        Self { short, long, modes, strides: if layout.nx <= layout.ny { [1, short] } else { [short, 1] } }
    }

    #[inline(always)]
    pub fn place(&self, [i, j]: [usize; 2]) -> usize {
        i * self.strides[X] + j * self.strides[Y]
    }
}

pub struct Diffusion {
    /// As [short][modes], with vᵀKv = 1.
    pub vectors: Vec<f64>,
    /// Each mode's entry beside the diagonal.
    pub sides: Vec<f64>,
    /// One over the pivots, as [long][modes].
    pub pivots: Vec<f64>,
}

impl Diffusion {
    pub fn new(params: &Params, layout: &Layout, delta: f64) -> Option<Self> {
        if delta < LEAST_DELTA {
            return None;
        }
        let (Shape { short, long, modes, .. }, widths, alpha) =
            (Shape::of(layout), params.widths(), params.accommodation);
        let (across, along) =
            if layout.nx <= layout.ny { (widths[X], widths[Y]) } else { (widths[Y], widths[X]) };
        let beta = 2.0 * delta * alpha / ((2.0 - alpha) * PI.sqrt());
        let order = |mode: usize| if layout.mirror == UNMIRRORED { mode } else { 2 * mode };
        let (eigenvalues, columns): (Vec<f64>, Vec<Vec<f64>>) = (0..modes)
            .map(|mode| {
                if params.is_duct() {
                    eigenpair(short - 1, across, beta, order(mode))
                } else {
                    (1.0, vec![1.0])
                }
            })
            .unzip();
        // Between plates K stands alone.
        let mass = if params.is_duct() { 0.25 } else { 0.0 };
        let sides: Vec<f64> = eigenvalues.iter().map(|lambda| mass - lambda / (along * along)).collect();
        let mut pivots = vec![0.0; long * modes];
        for (mode, lambda) in eigenvalues.iter().enumerate() {
            let half = mass + lambda / (along * along);
            (0..long).fold(0.0, |last, node| {
                let diagonal =
                    half + if node == 0 || node + 1 == long { lambda * beta / along } else { half };
                pivots[node * modes + mode] = 1.0 / (diagonal - sides[mode] * sides[mode] * last);
                pivots[node * modes + mode]
            });
        }
        let vectors = (0..short).flat_map(|node| columns.iter().map(move |column| column[node])).collect();
        Some(Self { vectors, sides, pivots })
            .filter(|tables| tables.pivots.iter().all(|pivot| pivot.is_normal() && *pivot > 0.0))
    }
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
