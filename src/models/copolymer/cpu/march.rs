//! One time step of one tile, in one pass over memory.
//!
//! The tile is marched along z, as in `kernels/copolymer/step.cu`: plane k of ψ completes plane
//! k-1 of Γ, which completes plane k-2 of the result. Within a plane, three rows of ψ give a row of
//! Γ and three of those a row of the result, so only the running sums leave the first-level cache.

use std::ops::Range;

use super::noise::Faces;
use super::passes::Passes;
use crate::flow::Advection;
use crate::physics::add_wall_attraction;
use crate::scheme::{Instant, Scheme, at_seam};
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::simd::{Lanes, Simd, VectorLoop};
use halite_device::cpu::{Rows, TileWriter};
use halite_grid::{Block, Boundary, Region, X, Y, Z};

/// How many rows ahead memory is asked for.
const PREFETCH_ROWS: isize = 2;

pub struct Scratch<T> {
    /// The last three rows, from two cells before the tile.
    psi: Rows<T>,
    /// The last three rows, from one cell before the tile.
    gamma: Rows<T>,
    result: Rows<T>,
    /// A sum and a carry for each row.
    gamma_sums: Rows<T>,
    psi_sums: Rows<T>,
    plane_below: Rows<T>,
    faces: Faces<T>,
}

impl<T: Real> Scratch<T> {
    pub fn new(width: usize, rows: usize) -> Result<Self> {
        let rows_of = |count| Rows::new(width + 4, count);
        Ok(Self {
            psi: rows_of(3)?,
            gamma: rows_of(3)?,
            result: rows_of(1)?,
            gamma_sums: rows_of(2 * (rows + 2))?,
            psi_sums: rows_of(2 * rows)?,
            plane_below: rows_of(rows)?,
            faces: Faces::new(width, rows)?,
        })
    }
}

pub struct March<'a, T> {
    pub simd: Simd,
    pub scheme: &'a Scheme<T>,
    pub now: &'a Instant<T>,
    pub old: &'a [T],
    pub new: TileWriter<'a, T>,
    pub scratch: &'a mut Scratch<T>,
}

impl<T: Real> VectorLoop<T> for March<'_, T> {
    /// Whether every result is finite.
    type Output = bool;

    /// This is compiled for each vector width, so the noise, which is long and needs no `lanes`, is only called.
    #[inline(always)]
    fn run<L: Lanes<T, N>, const N: usize>(mut self, lanes: L) -> bool {
        let (tile, lag) = (self.new.tile(), self.lag());
        // In 2D the writer takes the strip after the field for more planes.
        let tile = if lag > 0 { tile } else { tile.with(Z, 0..1) };
        let (width, columns) = (tile.size()[X], tile.start[X] - 2..tile.end[X] + 2);
        let mut all_finite = true;
        for k in tile.start[Z] - 2 * lag..tile.end[Z] + 2 * lag {
            for (n, j) in (tile.start[Y] - 2..tile.end[Y] + 2).enumerate() {
                let psi = self.scratch.psi.row_mut(n % 3);
                gather_row(&self.scheme.block, self.old, columns.clone(), [j, k], psi);
                if n >= 2 {
                    self.potential_row(Passes::new(lanes, width + 2), &tile, n - 2, k);
                }
                if n >= 4 {
                    self.result_row(Passes::new(lanes, width), &tile, n - 4, k);
                }
                if n >= 4 && k >= tile.start[Z] + 2 * lag {
                    let Scratch { result, psi_sums, .. } = &*self.scratch;
                    let row = if lag > 0 { result.row(0) } else { psi_sums.pair(n - 4)[1] };
                    for (stored, &value) in self.new.row(j - 2, k - 2 * lag).iter_mut().zip(row) {
                        *stored = value;
                        all_finite &= value.is_finite();
                    }
                }
            }
        }
        all_finite
    }
}

impl<T: Real> March<'_, T> {
    /// The planes from ψ to Γ, and from Γ to the result.
    #[inline(always)]
    fn lag(&self) -> isize {
        (self.scheme.block.grid.dimensions == 3).into()
    }

    /// Row `r` of Γ, where row 0 lies just before the tile.
    #[inline(always)]
    fn potential_row<L: Lanes<T, N>, const N: usize>(
        &mut self,
        passes: Passes<T, L, N>,
        tile: &Region,
        r: usize,
        k: isize,
    ) {
        let (scheme, lag) = (self.scheme, self.lag());
        let (block, c, scratch) = (&scheme.block, &scheme.coefficients, &mut *self.scratch);
        let (j, columns) = (tile.start[Y] - 1 + r as isize, tile.start[X] - 1..tile.end[X] + 1);
        let gamma = scratch.gamma.row_mut(r % 3);
        if (j < 0 || j == block.axes[Y].cells) && at_seam(block)[usize::from(j >= 0)] {
            return gather_row(block, self.old, columns, [j + j.signum(), k.max(tile.start[Z]) - lag], gamma);
        }
        let upcoming = self.old.as_ptr().wrapping_add(upcoming_row(block, tile, 2, j + 1, k));
        let (psi, [sum, carry]) = (scratch.psi.ring(r), scratch.gamma_sums.pair_mut(r));
        match lag {
            0 => passes.potential::<false>(c, psi, [sum, carry], gamma, upcoming),
            _ => passes.potential::<true>(c, psi, [sum, carry], gamma, upcoming),
        }
        let has_x_walls = block.axes[X].boundary == Boundary::Wall;
        if has_x_walls || block.axes[Y].wall_side(j).or(block.axes[Z].wall_side(k)).is_some() {
            add_walls(scheme, columns, [j, k], &psi[1][1..], if lag > 0 { sum } else { gamma });
        }
    }

    /// Row `r` of the tile.
    #[inline(always)]
    fn result_row<L: Lanes<T, N>, const N: usize>(
        &mut self,
        passes: Passes<T, L, N>,
        tile: &Region,
        r: usize,
        k: isize,
    ) {
        let (scheme, lag) = (self.scheme, self.lag());
        let (c, scratch, j) = (&scheme.coefficients, &mut *self.scratch, tile.start[Y] + r as isize);
        let weights = scheme.row_weights[self.now.phase(&scheme.flow)].get(j as usize);
        let retention = weights.map_or(c.retention, |weights| weights[2]);
        let (psi, north) = (scratch.psi.row((r + 2) % 3), scratch.psi.row(r % 3));
        let upcoming = upcoming_row(&scheme.block, tile, 0, j, (k - 2 * lag).max(0));
        let upcoming = self.new.array_start().wrapping_add(upcoming);
        let (gamma, result) = (scratch.gamma.ring(r), scratch.result.row_mut(0));
        let [sum, carry] = scratch.psi_sums.pair_mut(r);
        match lag {
            0 => passes.diffusion::<false>(c, gamma, (retention, psi), [sum, carry], result, upcoming),
            _ => passes.diffusion::<true>(c, gamma, (retention, psi), [sum, carry], result, upcoming),
        }

        match scheme.flow.advection.zip(weights) {
            Some((Advection::Centered, weights)) => passes.advect::<1>(weights, psi, carry),
            Some((Advection::Quartic, weights)) => passes.advect::<2>(weights, psi, carry),
            None => {}
        }
        match scheme.electric_axis {
            Some(X) => passes.electric(c, &psi[1..], Some(&psi[3..]), carry),
            Some(Y) => {
                // The ring has already let go of this row.
                let south = scratch.plane_below.row_mut(0);
                gather_row(&scheme.block, self.old, tile.range(X), [j - 1, k], south);
                passes.electric(c, south, Some(&north[2..]), carry);
            }
            Some(_) => {
                let below = scratch.plane_below.row_mut(r);
                passes.electric(c, &psi[2..], None, sum);
                passes.electric(c, below, None, carry);
                below[..psi.len() - 2].copy_from_slice(&psi[2..]);
            }
            None => {}
        }
        if scheme.noise && (tile.start[Z] - 1..tile.end[Z]).contains(&k) {
            // Like narrow `lanes`, the noise keeps AVX2's fused multiply-add, which is slow to imitate.
            scratch.faces.add_noise(self.simd.max(Simd::Avx2), scheme, self.now, tile, [j, k], carry);
        }
    }
}

/// Copies `columns` of local row (`j`, `k`), any of which may lie just outside the block.
#[inline(always)]
fn gather_row<T: Copy>(block: &Block, field: &[T], columns: Range<isize>, [j, k]: [isize; 2], to: &mut [T]) {
    let (x, row) = (&block.axes[X], &field[block.row_start(j, k)..]);
    let inside = columns.start.max(0)..columns.end.min(x.cells);
    let place = |i: isize| (i - columns.start) as usize;
    to[place(inside.start)..place(inside.end)].copy_from_slice(&row[x.slot(inside.start)..][..inside.len()]);
    for i in (columns.start..inside.start).chain(inside.end..columns.end) {
        to[place(i)] = row[x.slot(i)];
    }
}

/// Where the row lies that is reached `PREFETCH_ROWS` after (`j`, `k`), when rows run `margin` beyond the tile.
#[inline(always)]
fn upcoming_row(block: &Block, tile: &Region, margin: isize, j: isize, k: isize) -> usize {
    let (mut j, mut k) = (j + PREFETCH_ROWS, k);
    if j >= tile.end[Y] + margin {
        j = (j - tile.size()[Y] as isize - 2 * margin).min(tile.end[Y]);
        k = (k + 1).min(block.axes[Z].cells - 1);
    }
    block.row_start(j, k) + (tile.start[X] + block.axes[X].halo) as usize
}

/// Adds the walls that `columns` of local row (`j`, `k`) lie on: x, then y, then z.
#[inline(always)]
fn add_walls<T: Real>(
    scheme: &Scheme<T>,
    columns: Range<isize>,
    [j, k]: [isize; 2],
    psi: &[T],
    sum: &mut [T],
) {
    let (c, axes) = (&scheme.coefficients, &scheme.block.axes);
    for (side, ends) in [-1..1, axes[X].cells - 1..axes[X].cells + 1].into_iter().enumerate() {
        let Some(&affinity) = scheme.walls[X][side].get(scheme.wall_place(X, [0, j, k])) else { continue };
        for n in ends.filter(|i| columns.contains(i)).map(|i| (i - columns.start) as usize) {
            sum[n] = add_wall_attraction(c, affinity, psi[n], sum[n]);
        }
    }
    for (axis, index) in [(Y, j), (Z, k)] {
        let Some(side) = axes[axis].wall_side(index) else { continue };
        let affinities = &scheme.walls[axis][side][scheme.wall_place(axis, [columns.start, j, k])..];
        for ((sum, &psi), &affinity) in sum.iter_mut().zip(psi).zip(&affinities[..columns.len()]) {
            *sum = add_wall_attraction(c, affinity, psi, *sum);
        }
    }
}
