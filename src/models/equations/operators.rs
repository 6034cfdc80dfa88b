//! The stencils of the operators (Fornberg 1988).
//!
//! Weights are whole numbers over a common divisor. They are then exact in either precision, and add up to exactly 0,
//! so rounding gives a conserved quantity no drift.

use crate::symbols::Symbols;
use halite_case::formula::NodeId;
use halite_grid::Grid;

pub const ORDERS: [u64; 3] = [2, 4, 8];

/// Weights from the nearest cells outward, and their divisor.
type Weights = (&'static [f64], f64);

const FIRST: [Weights; 3] = [(&[1.0], 2.0), (&[8.0, -1.0], 12.0), (&[672.0, -168.0, 32.0, -3.0], 840.0)];
const SECOND: [Weights; 3] =
    [(&[1.0], 1.0), (&[16.0, -1.0], 12.0), (&[8064.0, -1008.0, 128.0, -9.0], 5040.0)];
/// Of (−δ²)ʳ, over the reciprocal of the first derivative's outermost weight.
const DISSIPATION: [Weights; 3] = [(&[-1.0], 2.0), (&[-4.0, 1.0], 12.0), (&[-56.0, 28.0, -8.0, 1.0], 280.0)];
/// From cells to faces, and from faces to cells.
const STAGGERED_FIRST: [Weights; 2] = [(&[1.0], 1.0), (&[27.0, -1.0], 24.0)];
const STAGGERED_MEAN: [Weights; 2] = [(&[1.0], 2.0), (&[9.0, -1.0], 16.0)];

pub struct Operators<'a> {
    pub symbols: &'a mut Symbols,
    pub grid: &'a Grid,
    /// A place in `ORDERS`.
    pub order: usize,
}

impl Operators<'_> {
    /// Σ wₘ·term(m), for m from 1.
    fn weighted(&mut self, weights: &[f64], mut term: impl FnMut(&mut Self, i32) -> NodeId) -> NodeId {
        let mut total = self.symbols.number(0.0);
        for (m, &weight) in (1..).zip(weights) {
            let term = term(self, m);
            total = self.symbols.plus_scaled(total, weight, term);
        }
        total
    }

    fn sum(&mut self, f: NodeId, axis: usize, cells: [i32; 2]) -> NodeId {
        let [high, low] = cells.map(|cells| self.symbols.along(f, axis, cells));
        self.symbols.plus(high, low)
    }

    fn difference(&mut self, f: NodeId, axis: usize, cells: [i32; 2]) -> NodeId {
        let [high, low] = cells.map(|cells| self.symbols.along(f, axis, cells));
        self.symbols.minus(high, low)
    }

    /// The sum over `axes` of an even stencil, whose weight at the center cancels all others. Opposite cells are added
    /// first, so a field that is its own mirror image stays so to the last bit.
    fn even(&mut self, f: NodeId, axes: &[usize], weights: &[f64]) -> NodeId {
        let around = self.weighted(weights, |this, m| {
            axes.iter().fold(this.symbols.number(0.0), |ring, &axis| {
                let pair = this.sum(f, axis, [m, -m]);
                this.symbols.plus(ring, pair)
            })
        });
        self.symbols.plus_scaled(around, -2.0 * axes.len() as f64 * weights.iter().sum::<f64>(), f)
    }

    pub fn first(&mut self, f: NodeId, axis: usize) -> NodeId {
        let (weights, divisor) = FIRST[self.order];
        let sum = self.weighted(weights, |this, m| this.difference(f, axis, [m, -m]));
        self.symbols.scaled(1.0 / (divisor * self.grid.spacing[axis]), sum)
    }

    /// The sum of the second derivatives along `axes`.
    pub fn second(&mut self, f: NodeId, axes: &[usize]) -> NodeId {
        let ((weights, divisor), spacing) = (SECOND[self.order], self.grid.spacing);
        let mut total = self.symbols.number(0.0);
        for alike in axes.chunk_by(|&one, &other| spacing[one] == spacing[other]) {
            let (sum, h) = (self.even(f, alike, weights), spacing[alike[0]]);
            total = self.symbols.plus_scaled(total, 1.0 / (divisor * h * h), sum);
        }
        total
    }

    /// ∇·(q∇f), as the differences of fluxes through faces. There is none of order 8.
    pub fn div_grad(&mut self, q: NodeId, f: NodeId) -> Option<NodeId> {
        let (&(slopes, slope_divisor), &(means, mean_divisor)) =
            STAGGERED_FIRST.get(self.order).zip(STAGGERED_MEAN.get(self.order))?;
        let mut total = self.symbols.number(0.0);
        for axis in 0..self.grid.dimensions {
            // Through the high face of a cell.
            let flux = |this: &mut Self, cell: i32| {
                let mean = this.weighted(means, |this, m| this.sum(q, axis, [cell + m, cell + 1 - m]));
                let slope =
                    this.weighted(slopes, |this, m| this.difference(f, axis, [cell + m, cell + 1 - m]));
                this.symbols.times(mean, slope)
            };
            let divergence = self.weighted(slopes, |this, m| {
                let (high, low) = (flux(this, m - 1), flux(this, -m));
                this.symbols.minus(high, low)
            });
            let width = slope_divisor * self.grid.spacing[axis];
            total = self.symbols.plus_scaled(total, 1.0 / (mean_divisor * width * width), divergence);
        }
        Some(total)
    }

    /// v·∇f, from the side that the flow comes from.
    pub fn upwind(&mut self, f: NodeId, velocity: &[NodeId]) -> NodeId {
        let (weights, divisor) = DISSIPATION[self.order];
        let mut total = self.symbols.number(0.0);
        for (axis, &v) in velocity.iter().enumerate() {
            let (slope, roughness) = (self.first(f, axis), self.even(f, &[axis], weights));
            let roughness = self.symbols.scaled(1.0 / (divisor * self.grid.spacing[axis]), roughness);
            for (factor, term) in [(v, slope), (self.symbols.abs(v), roughness)] {
                let term = self.symbols.times(factor, term);
                total = self.symbols.plus(total, term);
            }
        }
        total
    }
}
