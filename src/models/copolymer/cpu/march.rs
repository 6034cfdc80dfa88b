//! One time step of one tile, in one pass over memory.
//!
//! The tile is marched along z, as in `kernels/copolymer/step.cu`: plane k of ψ completes plane
//! k-1 of Γ, which completes plane k-2 of the result. Within a plane, three rows of ψ give a row of
//! Γ and three of those a row of the result, so only the running sums leave the first-level cache.

use super::local_terms::Setting;
use super::noise::Faces;
use super::passes::Passes;
use crate::flow::Advection;
use crate::scheme::at_seam;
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
    affinities: Rows<T>,
    faces: Faces,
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
            affinities: rows_of(1)?,
            faces: Faces::new(width, rows)?,
        })
    }
}

pub struct March<'a, T> {
    pub setting: &'a Setting<'a, T>,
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
                self.setting.scheme.block.gather_row(self.old, columns.clone(), [j, k], psi);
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
        (self.setting.scheme.block.grid.dimensions == 3).into()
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
        let (setting, lag) = (self.setting, self.lag());
        let (block, c, scratch) = (&setting.scheme.block, &setting.now.coefficients, &mut *self.scratch);
        let (j, columns) = (tile.start[Y] - 1 + r as isize, tile.start[X] - 1..tile.end[X] + 1);
        let gamma = scratch.gamma.row_mut(r % 3);
        if (j < 0 || j == block.axes[Y].cells) && at_seam(block)[usize::from(j >= 0)] {
            return block.gather_row(self.old, columns, [j + j.signum(), k.max(tile.start[Z]) - lag], gamma);
        }
        let upcoming = self.old.as_ptr().wrapping_add(upcoming_row(block, tile, 2, j + 1, k));
        let (psi, [sum, carry]) = (scratch.psi.ring(r), scratch.gamma_sums.pair_mut(r));
        match lag {
            0 => passes.potential::<false>(c, psi, [sum, carry], gamma, upcoming),
            _ => passes.potential::<true>(c, psi, [sum, carry], gamma, upcoming),
        }
        if setting.has_local_terms([j, k]) {
            let sum = if lag > 0 { sum } else { gamma };
            setting.add_local_terms(columns, [j, k], &psi[1][1..], sum, scratch.affinities.row_mut(0));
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
        let (&Setting { scheme, now, lines, .. }, lag) = (self.setting, self.lag());
        let (c, scratch, j) = (&now.coefficients, &mut *self.scratch, tile.start[Y] + r as isize);
        let weights =
            scheme.advection.map(|_| &lines[now.weights_start as usize..].as_chunks::<5>().0[j as usize]);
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

        match scheme.advection.zip(weights) {
            Some((Advection::Centered, weights)) => passes.advect::<1>(weights, psi, carry),
            Some((Advection::Quartic, weights)) => passes.advect::<2>(weights, psi, carry),
            None => {}
        }
        match scheme.electric_axis {
            Some(X) => passes.electric(c, &psi[1..], Some(&psi[3..]), carry),
            Some(Y) => {
                // The ring has already let go of this row.
                let south = scratch.plane_below.row_mut(0);
                scheme.block.gather_row(self.old, tile.range(X), [j - 1, k], south);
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
            scratch.faces.add_noise(self.setting.loop_width(), scheme, now, tile, [j, k], carry);
        }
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
