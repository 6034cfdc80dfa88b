//! Transport along one chord, as linear maps of the source at its nodes.
//!
//! A chord is cut into pieces that shrink toward the walls. A piece of length h has four Lobatto nodes, and with
//! their derivative matrix D on (0, 1) it solves (c/h)DY + δY = φ. The inflow enters weakly, as 12(c/h)(Y₀ − Y_in)
//! in the first row. That is the discontinuous Galerkin method, which keeps the diffusion limit however thick a piece is.

use std::array::from_fn;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, s};

use crate::physics::KAPPA_OF_DUCTS;
use crate::speeds::{self, Speed};

/// 1/(2√5).
const INNER_NODE: f64 = 0.223_606_797_749_978_97;
const NODES: [f64; 4] = [0.0, 0.5 - INNER_NODE, 0.5 + INNER_NODE, 1.0];
const WEIGHTS: [f64; 4] = [1.0 / 12.0, 5.0 / 12.0, 5.0 / 12.0, 1.0 / 12.0];
/// One over the first weight.
const PENALTY: f64 = 12.0;
/// Each piece shares its last node with the next.
const STRIDE: usize = 3;
/// How much shorter a piece is than its neighbor toward the middle.
const GRADING: f64 = 4.0;

type Matrix = [[f64; 4]; 4];

/// The speeds, and their weights in each kernel.
pub struct Molecules {
    pub speeds: Vec<f64>,
    /// As [kernel][speed]. K₂ is there only if the source has a part in b.
    pub weights: Vec<Vec<f64>>,
}

impl Molecules {
    pub fn new(count: usize, has_heat: bool) -> Self {
        let speeds = speeds::gauss(count, true);
        // With the quadrature's own mean, no part of u leaks into q, which is δ² times smaller.
        let mean_square = speeds::mean_square(&speeds);
        let factors: [fn(f64) -> f64; 3] = [|_| 1.0, |e| e, |e| e * e / 2.0 + KAPPA_OF_DUCTS];
        let weights = factors[..2 + usize::from(has_heat)].iter().map(|factor| {
            speeds.iter().map(|Speed { c, weight }| weight * factor(c * c - mean_square)).collect()
        });
        Self { weights: weights.collect(), speeds: speeds.iter().map(|speed| speed.c).collect() }
    }
}

/// (S + τ)⁻¹ as a rational function of τ = δh/c, where S is D with the inflow's penalty.
struct Inverse {
    /// The highest power of τ first.
    adjugate: [Matrix; 4],
    /// Likewise, without its leading 1.
    determinant: [f64; 4],
}

impl Inverse {
    /// By the recurrence of Faddeev and LeVerrier.
    fn new() -> Self {
        let others = |i: usize| (0..4).filter(move |&k| k != i).map(move |k| NODES[i] - NODES[k]);
        let mut stream: Matrix = from_fn(|i| {
            from_fn(|j| match i == j {
                true => others(i).map(f64::recip).sum(),
                false => others(i).product::<f64>() / others(j).product::<f64>() / (NODES[i] - NODES[j]),
            })
        });
        stream[0][0] += PENALTY;
        let (mut product, mut coefficient) = ([[0.0; 4]; 4], 1.0);
        let terms: [(Matrix, f64); 4] = from_fn(|power| {
            let term: Matrix = from_fn(|i| from_fn(|j| f64::from(i == j) * coefficient - product[i][j]));
            product = from_fn(|i| from_fn(|j| (0..4).map(|k| stream[i][k] * term[k][j]).sum()));
            coefficient = (0..4).map(|i| product[i][i]).sum::<f64>() / (power + 1) as f64;
            (term, coefficient)
        });
        Self { adjugate: terms.map(|term| term.0), determinant: terms.map(|term| term.1) }
    }

    #[inline(always)]
    fn row(&self, i: usize, tau: f64) -> [f64; 4] {
        let scale = 1.0 / self.determinant.iter().fold(1.0, |sum, term| sum * tau + term);
        from_fn(|j| scale * self.adjugate.iter().fold(0.0, |sum, term| sum * tau + term[i][j]))
    }
}

/// What reaches the end of a chord.
pub struct Outflow {
    /// Of the source, as [speed][node].
    pub of_source: Array2<f64>,
    /// The share of the inflow, for each speed.
    pub transmission: Array1<f64>,
}

/// The march at one δ. All chords are cut alike, and symmetrically about their middles.
pub struct March<'a> {
    molecules: &'a Molecules,
    delta: f64,
    inverse: Inverse,
    /// As fractions of a chord, like the next two.
    pieces: Vec<f64>,
    pub nodes: Vec<f64>,
    pub node_weights: Vec<f64>,
}

impl<'a> March<'a> {
    /// The pieces shrink until they are under `finest` of a chord, at its ends and perhaps around its middle.
    pub fn new(molecules: &'a Molecules, delta: f64, finest: f64, grades_middle: bool) -> Self {
        let count = (libm::log(0.25 / finest) / libm::log(GRADING)).ceil().max(1.0) as i32;
        let graded = (0..=count).rev().map(|level| 0.25 / GRADING.powi(level));
        let edges: Vec<f64> = [0.0].into_iter().chain(graded).chain([0.5]).collect();
        let half = edges.windows(2).map(|ends| ends[1] - ends[0]);
        let mut pieces: Vec<f64> = half.clone().chain(half.rev()).collect();
        if grades_middle {
            pieces = pieces.repeat(2).into_iter().map(|piece| piece / 2.0).collect();
        }
        let (mut nodes, mut node_weights) = (vec![0.0], vec![0.0; STRIDE * pieces.len() + 1]);
        for (first, piece) in (0..).step_by(STRIDE).zip(&pieces) {
            let start = nodes[first];
            nodes.extend(NODES[1..].iter().map(|node| start + piece * node));
            node_weights[first..].iter_mut().zip(WEIGHTS).for_each(|(sum, weight)| *sum += piece * weight);
        }
        Self { molecules, delta, inverse: Inverse::new(), pieces, nodes, node_weights }
    }

    /// The mass matrix, and one matrix for each kernel.
    pub fn matrix_count(&self) -> usize {
        1 + self.molecules.weights.len()
    }

    pub fn outflow(&self, length: f64) -> Outflow {
        let speeds = &self.molecules.speeds;
        let mut of_source = vec![0.0; speeds.len() * self.nodes.len()];
        let of_speed = |(shares, c): (&mut [f64], &f64)| {
            let (crossing_time, mut surviving) = (length / c, 1.0);
            for (n, piece) in self.pieces.iter().enumerate().rev() {
                let time = piece * crossing_time;
                let last = self.inverse.row(3, self.delta * time);
                shares[STRIDE * n..]
                    .iter_mut()
                    .zip(last)
                    .for_each(|(sum, part)| *sum += surviving * time * part);
                surviving *= PENALTY * last[0];
            }
            surviving
        };
        let transmission = of_source.chunks_mut(self.nodes.len()).zip(speeds).map(of_speed).collect();
        let of_source = Array2::from_shape_vec((speeds.len(), self.nodes.len()), of_source);
        Outflow { of_source: of_source.expect("a share for each speed and node"), transmission }
    }

    /// A chord's own mass matrix and kernels between its nodes, without inflow, as [node × matrix][source's node].
    pub fn matrices(&self, length: f64) -> Array2<f64> {
        let (Molecules { speeds, weights }, count) = (self.molecules, self.matrix_count());
        let mut matrices = Array2::zeros((self.nodes.len() * count, self.nodes.len()));
        // Each speed's Y at the start of the piece, as a map of the source; and what that adds to the piece's rows.
        let mut inflow = Array2::<f64>::zeros((speeds.len(), self.nodes.len()));
        let mut of_inflow = Array2::<f64>::zeros((4 * count, speeds.len()));
        for (first, piece) in (0..).step_by(STRIDE).zip(&self.pieces) {
            let h = piece * length;
            let inverses: Vec<Matrix> =
                speeds.iter().map(|c| from_fn(|i| self.inverse.row(i, self.delta * h / c))).collect();
            let mut rows = matrices.slice_mut(s![first * count..(first + 4) * count, ..first + 4]);
            for (i, node_weight) in WEIGHTS.map(|weight| weight * h).into_iter().enumerate() {
                rows[[i * count, first + i]] += node_weight;
                for (row, weights) in (i * count + 1..).zip(weights) {
                    let mut own = [0.0; 4];
                    for (v, inverse) in inverses.iter().enumerate() {
                        let weight = node_weight * weights[v];
                        of_inflow[[row, v]] = weight * PENALTY * inverse[i][0];
                        own = from_fn(|j| own[j] + weight * h / speeds[v] * inverse[i][j]);
                    }
                    (0..4).for_each(|j| rows[[row, first + j]] += own[j]);
                }
            }
            general_mat_mul(1.0, &of_inflow, &inflow.slice(s![.., ..first + 4]), 1.0, &mut rows);
            for ((mut shares, inverse), c) in inflow.rows_mut().into_iter().zip(&inverses).zip(speeds) {
                let shares = &mut shares.as_slice_mut().expect("rows are contiguous")[..first + 4];
                shares.iter_mut().for_each(|share| *share *= PENALTY * inverse[3][0]);
                shares[first..].iter_mut().zip(inverse[3]).for_each(|(share, part)| *share += h / c * part);
            }
        }
        matrices
    }
}
