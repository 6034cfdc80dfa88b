//! Starts each solve of a transient from the best sum of earlier corrections (Fischer 1998).
//!
//! The corrections V span a small space, in which the equations are solved directly:
//!
//! ```text
//! Vᵀ (A + rate · C) V y = Vᵀ r        T += V y
//! ```
//!
//! What the solver then adds joins V. A full V shrinks to the directions that the recent solves have used most.
//! No checkpoint holds V, so a resumed run agrees with an unbroken one within the solver's tolerance.

use crate::kernels::{NEXT, Pass, STATE, Vector};
use crate::physics::Kind;
use crate::vectors::{MOST_WRITTEN, VectorKernels, dots};
use crate::workspace::Workspace;
use halite_base::Result;
use halite_device::Real;
use halite_model::Backend;

/// The solves whose use of V is remembered.
const REMEMBERED: usize = 64;
/// A direction is left out if its energy is under this share of the first one's: in a solve, and in shrinking.
const NEGLIGIBLE: [f64; 2] = [1e-12, 1e-24];

/// The weights of the corrections in a sum of them.
type Sum = Vec<f64>;
/// By rows, and symmetric.
type Matrix = Vec<Sum>;

pub struct Guess {
    /// Room for V. The first that is not in use holds the guess during a solve.
    vectors: Vec<Vector>,
    /// Vᵀ A V and Vᵀ C V.
    conduction: Matrix,
    capacity: Matrix,
    /// What the latest solves added to the state, with the older ones faded.
    recent: Vec<Sum>,
}

/// What a guess works with, besides `NEXT`: a vector whose halos are 0, and the inertia's rate.
pub struct Tools<'a, B: Backend, T: Real> {
    pub kernels: &'a dyn VectorKernels<B, T>,
    pub room: Vector,
    pub rate: f64,
}

impl<B: Backend, T: Real> Tools<'_, B, T> {
    /// Sets `NEXT` to a pass's values, and its halos to 0, as dot products cover those too. Collective.
    fn set_next(&self, work: &mut Workspace<B, T>, pass: Pass) -> Result<()> {
        if work.split.ranks() > 1 || work.params.grid.periodic.contains(&true) {
            self.kernels.combine(&mut work.arrays.vectors, &[], &[NEXT], &[])?;
        }
        work.run(pass)
    }
}

impl Guess {
    /// With a single vector, it makes no guess.
    pub fn new(vectors: Vec<Vector>) -> Self {
        Self { vectors, conduction: Vec::new(), capacity: Vec::new(), recent: Vec::new() }
    }

    /// A vector that is free between solves.
    pub fn spare(&self) -> Vector {
        self.vectors[self.capacity.len()]
    }

    pub fn has_room(&self) -> bool {
        self.vectors.len() > 1
    }

    /// Improves the state, and leaves the room as it is. Collective.
    pub fn apply<B: Backend, T: Real>(
        &mut self,
        work: &mut Workspace<B, T>,
        tools: &Tools<B, T>,
    ) -> Result<()> {
        let count = self.capacity.len();
        tools.set_next(work, work.pass(Kind::Residual))?;
        let [loads, _] = dots(work, tools.kernels, [NEXT; 2], &self.vectors[..count])?;
        let sum = self.solve(tools.rate, &loads);
        let from = [&[STATE], &self.vectors[..count]].concat();
        let weights = [&[1.0], &sum[..]].concat().repeat(2);
        self.recent.push(sum);
        tools.kernels.combine(&mut work.arrays.vectors, &from, &[STATE, self.spare()], &weights)
    }

    /// Keeps what the solver has added to the guess. Collective.
    pub fn learn<B: Backend, T: Real>(
        &mut self,
        work: &mut Workspace<B, T>,
        tools: &Tools<B, T>,
    ) -> Result<()> {
        let (count, Tools { kernels, room, rate }) = (self.capacity.len(), tools);
        let new = self.spare();
        kernels.combine(&mut work.arrays.vectors, &[STATE, new], &[new], &[1.0, -1.0])?;
        let unloaded = |kind, to| Pass { has_own_load: false, ..Pass::new(kind, new, to) };
        tools.set_next(work, unloaded(Kind::Residual, NEXT))?;
        work.run(unloaded(Kind::History, *room))?;
        let [residuals, stored] = dots(work, *kernels, [NEXT, *room], &self.vectors[..=count])?;
        grow(&mut self.conduction, residuals.iter().zip(&stored).map(|(r, stored)| -r - stored).collect());
        grow(&mut self.capacity, stored.iter().map(|stored| stored / rate).collect());
        self.remember();
        if count + 1 < self.vectors.len() {
            return Ok(());
        }
        let kept = self.shrink(*rate);
        kernels.combine(&mut work.arrays.vectors, &self.vectors, &self.vectors[..kept.len()], &kept.concat())
    }

    fn energy(&self, rate: f64) -> Matrix {
        let row = |(a, c): (&Sum, &Sum)| a.iter().zip(c).map(|(a, c)| a + rate * c).collect();
        self.conduction.iter().zip(&self.capacity).map(row).collect()
    }

    fn solve(&self, rate: f64, loads: &[f64]) -> Sum {
        let (energy, mut sum) = (self.energy(rate), vec![0.0; loads.len()]);
        let unit = |n: usize| (0..loads.len()).map(|k| f64::from(k == n) / energy[n][n].sqrt()).collect();
        let units = (0..loads.len()).filter(|&n| energy[n][n] > 0.0).map(unit).collect();
        for direction in orthonormal(&energy, units, loads.len(), NEGLIGIBLE[0]) {
            add(&mut sum, dot(&direction, loads), &direction);
        }
        sum
    }

    /// The latest solve has used the whole of the new correction. With few corrections, old solves fade quickly.
    fn remember(&mut self) {
        let fading = 1.0 - 4.0 / self.vectors.len().max(6) as f64;
        let mut latest = self.recent.pop().expect("a guess came before the solve");
        self.recent.drain(..self.recent.len().saturating_sub(REMEMBERED));
        for sum in &mut self.recent {
            sum.iter_mut().for_each(|weight| *weight *= fading);
            sum.push(0.0);
        }
        latest.push(1.0);
        self.recent.push(latest);
    }

    /// Gives the sums of corrections that take their place.
    fn shrink(&mut self, rate: f64) -> Vec<Sum> {
        let (energy, most) = (self.energy(rate), MOST_WRITTEN.min(self.vectors.len() * 4 / 5));
        let kept = orthonormal(&energy, self.recent.clone(), most, NEGLIGIBLE[1]);
        let project = |matrix: &Matrix, sums: &[Sum]| {
            sums.iter().map(|sum| times(&kept, &times(matrix, sum))).collect()
        };
        self.recent = project(&energy, &self.recent);
        (self.conduction, self.capacity) = (project(&self.conduction, &kept), project(&self.capacity, &kept));
        kept
    }
}

/// Gram–Schmidt in the product that `energy` defines. It always takes the candidate of which most is left.
fn orthonormal(energy: &Matrix, candidates: Vec<Sum>, most: usize, negligible: f64) -> Vec<Sum> {
    let mut left: Vec<[Sum; 2]> = candidates.into_iter().map(|sum| [times(energy, &sum), sum]).collect();
    let (mut found, mut least) = (Vec::new(), f64::MIN_POSITIVE);
    while found.len() < most {
        let squares = left.iter().map(|[image, sum]| dot(image, sum)).zip(0..);
        let usable = squares.filter(|(square, _)| square.is_finite() && *square > least);
        let Some((square, best)) = usable.max_by(|a, b| a.0.total_cmp(&b.0)) else { break };
        least = least.max(negligible * square);
        let direction: Sum = left.swap_remove(best)[1].iter().map(|weight| weight / square.sqrt()).collect();
        let its_image = times(energy, &direction);
        for [image, sum] in &mut left {
            let part = dot(&its_image, sum);
            add(sum, -part, &direction);
            add(image, -part, &its_image);
        }
        found.push(direction);
    }
    found
}

/// Adds a last row and column.
fn grow(matrix: &mut Matrix, last: Sum) {
    matrix.iter_mut().zip(&last).for_each(|(row, &value)| row.push(value));
    matrix.push(last);
}

fn times(matrix: &[Sum], sum: &[f64]) -> Sum {
    matrix.iter().map(|row| dot(row, sum)).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add(to: &mut [f64], factor: f64, from: &[f64]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to += factor * from);
}
