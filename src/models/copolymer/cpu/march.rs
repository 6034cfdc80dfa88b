//! One time step of one tile, in one pass over memory.
//!
//! The tile is marched along z, as in `kernels/copolymer/step.cu`: plane k of ψ completes plane
//! k-1 of Γ, which completes plane k-2 of the result. Within a plane, three rows of ψ give a row of
//! Γ and three of those a row of the result, so only the running sums leave the first-level cache.

use std::ops::Range;

use super::noise::Faces;
use super::passes::{Passes, Running};
use crate::flow::Advection;
use crate::physics::add_wall_attraction;
use crate::scheme::{Instant, Scheme, at_seam};
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::simd::{Lanes, VectorLoop};
use halite_device::cpu::{Rows, TileWriter};
use halite_grid::{Block, Region, X, Y, Z};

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
    pub scheme: &'a Scheme<T>,
    pub now: &'a Instant<T>,
    pub old: &'a [T],
    pub new: TileWriter<'a, T>,
    pub scratch: &'a mut Scratch<T>,
}

impl<T: Real> VectorLoop<T> for March<'_, T> {
    /// Whether every result is finite.
    type Output = bool;

    #[inline(always)]
    fn run<L: Lanes<T, N>, const N: usize>(self, lanes: L) -> bool {
        if self.scheme.block.grid.dimensions == 3 {
            self.march::<L, N, true>(lanes)
        } else {
            self.march::<L, N, false>(lanes)
        }
    }
}

impl<T: Real> March<'_, T> {
    #[inline(always)]
    fn march<L: Lanes<T, N>, const N: usize, const THREE_D: bool>(mut self, lanes: L) -> bool {
        let (tile, lag) = (self.new.tile(), isize::from(THREE_D));
        // In 2D the writer takes the strip after the field for more planes.
        let tile = if THREE_D { tile } else { tile.with(Z, 0..1) };
        let width = tile.size()[X];
        let mut all_finite = true;
        for k in tile.start[Z] - 2 * lag..tile.end[Z] + 2 * lag {
            for (n, j) in (tile.start[Y] - 2..tile.end[Y] + 2).enumerate() {
                gather_row(
                    &self.scheme.block,
                    self.old,
                    tile.start[X] - 2..tile.end[X] + 2,
                    j,
                    k,
                    self.scratch.psi.row_mut(n % 3),
                );
                if n >= 2 {
                    self.potential_row::<L, N, THREE_D>(Passes::new(lanes, width + 2), &tile, n - 2, k);
                }
                if n >= 4 {
                    self.result_row::<L, N, THREE_D>(Passes::new(lanes, width), &tile, n - 4, k);
                    if k >= tile.start[Z] + 2 * lag {
                        let row = if THREE_D {
                            self.scratch.result.row(0)
                        } else {
                            self.scratch.psi_sums.row(2 * (n - 4) + 1)
                        };
                        for (stored, &value) in self.new.row(j - 2, k - 2 * lag).iter_mut().zip(row) {
                            *stored = value;
                            all_finite &= value.is_finite();
                        }
                    }
                }
            }
        }
        all_finite
    }

    /// Row `r` of Γ, where row 0 lies just before the tile.
    #[inline(always)]
    fn potential_row<L: Lanes<T, N>, const N: usize, const THREE_D: bool>(
        &mut self,
        passes: Passes<L, N>,
        tile: &Region,
        r: usize,
        k: isize,
    ) {
        let (scheme, block, scratch) = (self.scheme, &self.scheme.block, &mut *self.scratch);
        let (j, columns) = (tile.start[Y] - 1 + r as isize, tile.start[X] - 1..tile.end[X] + 1);
        let gamma = scratch.gamma.row_mut(r % 3);
        if (j < 0 || j == block.axes[Y].cells) && at_seam(block)[usize::from(j >= 0)] {
            let plane = (k - isize::from(THREE_D)).max(tile.start[Z] - isize::from(THREE_D));
            return gather_row(block, self.old, columns, j + j.signum(), plane, gamma);
        }
        let upcoming = upcoming_row(block, tile, 2, j + 1, k);
        let psi = scratch.psi.ring(r);
        let [sum, carry] = scratch.gamma_sums.pair_mut(r);
        passes.potential::<T, THREE_D>(
            &scheme.coefficients,
            psi,
            Running { sum, carry },
            gamma,
            self.old.as_ptr().wrapping_add(upcoming),
        );
        add_walls(scheme, columns, j, k, &psi[1][1..], if THREE_D { sum } else { gamma });
    }

    /// Row `r` of the tile.
    #[inline(always)]
    fn result_row<L: Lanes<T, N>, const N: usize, const THREE_D: bool>(
        &mut self,
        passes: Passes<L, N>,
        tile: &Region,
        r: usize,
        k: isize,
    ) {
        let (scheme, c, scratch) = (self.scheme, &self.scheme.coefficients, &mut *self.scratch);
        let j = tile.start[Y] + r as isize;
        let weights = scheme.row_weights[self.now.phase(&scheme.flow)].get(j as usize);
        let retention = weights.map_or(c.retention, |weights| weights[2]);
        let (psi, north) = (scratch.psi.row((r + 2) % 3), scratch.psi.row(r % 3));
        let upcoming = self.new.array_start().wrapping_add(upcoming_row(
            &scheme.block,
            tile,
            0,
            j,
            (k - 2 * isize::from(THREE_D)).max(0),
        ));
        let [sum, carry] = scratch.psi_sums.pair_mut(r);
        passes.diffusion::<T, THREE_D>(
            c,
            scratch.gamma.ring(r),
            (retention, psi),
            Running { sum, carry },
            scratch.result.row_mut(0),
            upcoming,
        );

        match scheme.flow.advection.zip(weights) {
            Some((Advection::Centered, weights)) => passes.advect::<T, 1>(weights, psi, carry),
            Some((Advection::Quartic, weights)) => passes.advect::<T, 2>(weights, psi, carry),
            None => {}
        }
        match scheme.electric_axis {
            Some(X) => passes.electric(c, &psi[1..], Some(&psi[3..]), carry),
            Some(Y) => {
                // The ring has already let go of this row.
                let south = scratch.plane_below.row_mut(0);
                gather_row(&scheme.block, self.old, tile.range(X), j - 1, k, south);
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
            scratch.faces.add_noise(scheme, self.now, tile, r, k, carry);
        }
    }
}

/// Copies `columns` of local row (`j`, `k`), any of which may lie just outside the block.
#[inline(always)]
fn gather_row<T: Copy>(
    block: &Block,
    field: &[T],
    columns: Range<isize>,
    j: isize,
    k: isize,
    values: &mut [T],
) {
    let (x, row) = (&block.axes[X], &field[block.row_start(j, k)..]);
    let inside = columns.start.max(0)..columns.end.min(x.cells);
    let place = |i: isize| (i - columns.start) as usize;
    values[place(inside.start)..place(inside.end)]
        .copy_from_slice(&row[x.slot(inside.start)..][..inside.len()]);
    for i in (columns.start..inside.start).chain(inside.end..columns.end) {
        values[place(i)] = row[x.slot(i)];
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
    block.view_from([tile.start[X], j, k]).start
}

/// Adds the walls that `columns` of local row (`j`, `k`) lie on: x, then y, then z.
#[inline(always)]
fn add_walls<T: Real>(
    scheme: &Scheme<T>,
    columns: Range<isize>,
    j: isize,
    k: isize,
    psi: &[T],
    sum: &mut [T],
) {
    let (c, axes) = (&scheme.coefficients, &scheme.block.axes);
    for (side, ends) in [-1..1, axes[X].cells - 1..axes[X].cells + 1].into_iter().enumerate() {
        if let Some(&affinity) = scheme.walls[X][side].get(scheme.wall_place(X, [0, j, k])) {
            for n in ends.filter(|i| columns.contains(i)).map(|i| (i - columns.start) as usize) {
                sum[n] = add_wall_attraction(c, affinity, psi[n], sum[n]);
            }
        }
    }
    for (axis, index) in [(Y, j), (Z, k)] {
        if let Some(side) = axes[axis].wall_side(index) {
            let affinities =
                &scheme.walls[axis][side][scheme.wall_place(axis, [columns.start, j, k])..][..columns.len()];
            for ((sum, &psi), &affinity) in sum.iter_mut().zip(psi).zip(affinities) {
                *sum = add_wall_attraction(c, affinity, psi, *sum);
            }
        }
    }
}
