//! Vector loops over one row of a tile.
//!
//! Rows are padded to whole vectors. The lanes past a row's end compute on stale values, and
//! nothing reads their results.

use std::marker::PhantomData;

use crate::physics::{self, Coefficients, PlaneSums};
use halite_device::Real;
use halite_device::cpu::simd::{Lanes, prefetch};

/// Running sums through the planes: a sum that lacks only the next plane's share, and the carry that starts
/// the sum after it.
type Running<'a, T> = [&'a mut [T]; 2];

/// The loops, for rows of `count` vectors.
#[derive(Clone, Copy)]
pub struct Passes<T, L, const N: usize> {
    lanes: L,
    count: usize,
    values: PhantomData<T>,
}

/// Three rows, each seen from a cell's west neighbor, the cell, and its east neighbor.
struct Neighborhood<'a, T, const N: usize>([[&'a [[T; N]]; 3]; 3]);

impl<T: Real, L: Lanes<T, N>, const N: usize> Passes<T, L, N> {
    #[inline(always)]
    pub fn new(lanes: L, cells: usize) -> Self {
        Self { lanes, count: cells.div_ceil(N), values: PhantomData }
    }

    /// Cutting to a known length here spares the loops their bounds checks.
    #[inline(always)]
    fn vectors(self, row: &[T], first: usize) -> &[[T; N]] {
        &row[first..].as_chunks().0[..self.count]
    }

    #[inline(always)]
    fn vectors_mut(self, row: &mut [T]) -> &mut [[T; N]] {
        &mut row.as_chunks_mut().0[..self.count]
    }

    #[inline(always)]
    fn neighborhood(self, [south, middle, north]: [&[T]; 3]) -> Neighborhood<'_, T, N> {
        Neighborhood([
            [self.vectors(south, 0), self.vectors(south, 1), self.vectors(south, 2)],
            [self.vectors(middle, 0), self.vectors(middle, 1), self.vectors(middle, 2)],
            [self.vectors(north, 0), self.vectors(north, 1), self.vectors(north, 2)],
        ])
    }

    #[inline(always)]
    fn sums(self, rows: &Neighborhood<'_, T, N>, v: usize) -> PlaneSums<L::Vector> {
        let (lanes, [south, middle, north]) = (self.lanes, &rows.0);
        let column = [lanes.load(&south[1][v]), lanes.load(&middle[1][v]), lanes.load(&north[1][v])];
        let pairs = [
            lanes.load(&south[0][v]) + lanes.load(&south[2][v]),
            lanes.load(&middle[0][v]) + lanes.load(&middle[2][v]),
            lanes.load(&north[0][v]) + lanes.load(&north[2][v]),
        ];
        physics::plane_sums(column, pairs)
    }

    /// Takes three rows of ψ, which start one cell before the result. In 3D, `gamma` becomes the
    /// plane below's potential; in 2D, this plane's. Meanwhile fetches the row at `upcoming`.
    #[inline(always)]
    pub fn potential<const THREE_D: bool>(
        self,
        c: &Coefficients<T>,
        psi: [&[T]; 3],
        [sum, carry]: Running<'_, T>,
        gamma: &mut [T],
        upcoming: *const T,
    ) {
        let (lanes, c, psi) = (self.lanes, c.splat(self.lanes), self.neighborhood(psi));
        let (sum, carry, gamma) = (self.vectors_mut(sum), self.vectors_mut(carry), self.vectors_mut(gamma));
        for v in 0..self.count {
            prefetch(upcoming.wrapping_add(v * N));
            let sums = self.sums(&psi, v);
            if THREE_D {
                let lent = physics::lent_to_next_planes(&c.gradient, &sums);
                let (below, here) = (lanes.load(&sum[v]), lanes.load(&carry[v]));
                lanes.store(below + lent, &mut gamma[v]);
                lanes.store(physics::add_chemical_potential(&c, &sums, here), &mut sum[v]);
                lanes.store(lent, &mut carry[v]);
            } else {
                lanes.store(physics::add_chemical_potential(&c, &sums, lanes.splat(T::ZERO)), &mut gamma[v]);
            }
        }
    }

    /// Takes three rows of Γ, which start one cell before the result, and the row of ψ that was
    /// read last, which starts two before. In 3D, `result` becomes the new ψ of the plane below
    /// Γ's; in 2D, the carry is the new ψ. Meanwhile fetches the row at `upcoming`.
    #[inline(always)]
    pub fn diffusion<const THREE_D: bool>(
        self,
        c: &Coefficients<T>,
        gamma: [&[T]; 3],
        (retention, psi): (T, &[T]),
        [sum, carry]: Running<'_, T>,
        result: &mut [T],
        upcoming: *const T,
    ) {
        let (lanes, c, gamma) = (self.lanes, c.splat(self.lanes), self.neighborhood(gamma));
        let (sum, carry, result) = (self.vectors_mut(sum), self.vectors_mut(carry), self.vectors_mut(result));
        let (retention, psi) = (lanes.splat(retention), self.vectors(psi, 2));
        for v in 0..self.count {
            prefetch(upcoming.wrapping_add(v * N));
            let sums = self.sums(&gamma, v);
            let start = if THREE_D {
                let lent = physics::lent_to_next_planes(&c.diffusion, &sums);
                let (below, here) = (lanes.load(&sum[v]), lanes.load(&carry[v]));
                lanes.store(below + lent, &mut result[v]);
                lanes.store(physics::add_diffusion(&c, &sums, here), &mut sum[v]);
                lent
            } else {
                physics::add_diffusion(&c, &sums, lanes.splat(T::ZERO))
            };
            lanes.store(physics::add_retained(retention, lanes.load(&psi[v]), start), &mut carry[v]);
        }
    }

    /// `psi` starts two cells before `sum`.
    #[inline(always)]
    pub fn advect<const REACH: usize>(self, weights: &[T; 5], psi: &[T], sum: &mut [T]) {
        let (lanes, sum) = (self.lanes, self.vectors_mut(sum));
        let psi =
            [self.vectors(psi, 0), self.vectors(psi, 1), &[], self.vectors(psi, 3), self.vectors(psi, 4)];
        for (v, sum) in (0..self.count).zip(sum) {
            let mut total = lanes.load(sum);
            for distance in 1..REACH + 1 {
                let (west, east) = (2 - distance, 2 + distance);
                let (west_weight, east_weight) = (lanes.splat(weights[west]), lanes.splat(weights[east]));
                let (west, east) = (lanes.load(&psi[west][v]), lanes.load(&psi[east][v]));
                total = physics::add_advected(west_weight, west, east_weight, east, total);
            }
            lanes.store(total, sum);
        }
    }

    /// Adds the electric term of one neighbor, or of two together.
    #[inline(always)]
    pub fn electric(self, c: &Coefficients<T>, neighbor: &[T], opposite: Option<&[T]>, sum: &mut [T]) {
        let (lanes, c, sum) = (self.lanes, c.splat(self.lanes), self.vectors_mut(sum));
        let (first, second) = (self.vectors(neighbor, 0), self.vectors(opposite.unwrap_or(neighbor), 0));
        for v in 0..self.count {
            let one = lanes.load(&first[v]);
            let neighbors = if opposite.is_some() { one + lanes.load(&second[v]) } else { one };
            lanes.store(physics::add_electric(&c, neighbors, lanes.load(&sum[v])), &mut sum[v]);
        }
    }
}
