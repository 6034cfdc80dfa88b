//! The local free energy of each cell, row by row.

use super::local_terms::Setting;
use crate::physics::{PlaneSums, add_own_plane, energy_density, lent_to_next_planes};
use halite_device::Real;
use halite_device::cpu::Cpu;
use halite_device::cpu::simd::widened;
use halite_grid::{Tiles, X};

const TILE_CELLS: usize = 1 << 15;

/// ψ must have its halos. Here the planes of L are those across x.
pub fn fill<T: Real>(cpu: &Cpu, setting: &Setting<'_, T>, psi: &[T], energy: &mut [T]) {
    let (block, c, simd) = (&setting.scheme.block, &setting.now.coefficients, cpu.simd);
    let (x, stored, [width, height, _]) = (&block.axes[X], block.axes[X].stored(), block.local().size());
    let tiles = Tiles::cut(&[block.local()], |_| {
        [width, TILE_CELLS.div_ceil(width), TILE_CELLS.div_ceil(width * height)]
    });
    cpu.update_tiles(&tiles, [&mut energy[..block.stored()]], block, &mut || (), |_, [mut tile]| {
        let (nothing, mut own, mut lent) =
            (vec![T::ZERO; stored], vec![T::ZERO; stored], vec![T::ZERO; stored + 2]);
        let mut room = vec![T::ZERO; width];
        for (j, k) in tile.tile().rows() {
            let row = |dj: isize, dk: isize| match dk != 0 && block.grid.dimensions == 2 {
                true => &nothing[..stored],
                false => &psi[block.row_start(j + dj, k + dk)..][..stored],
            };
            let [center, south, north, below, above] =
                [row(0, 0), row(-1, 0), row(1, 0), row(0, -1), row(0, 1)];
            let (corners, to) = ([row(-1, -1), row(1, -1), row(-1, 1), row(1, 1)], tile.row(j, k));
            widened(
                simd,
                #[inline(always)]
                || {
                    for (n, (own, lent)) in (0..stored).zip(own.iter_mut().zip(&mut lent[1..])) {
                        let cross = (south[n] + north[n]) + (below[n] + above[n]);
                        let diagonal = (corners[0][n] + corners[1][n]) + (corners[2][n] + corners[3][n]);
                        let sums = PlaneSums { center: center[n], cross, diagonal };
                        *own = add_own_plane(&c.gradient, &sums, T::ZERO);
                        *lent = lent_to_next_planes(&c.gradient, &sums);
                    }
                    let first = x.halo as usize;
                    [lent[first], lent[first + width + 1]] = [-1, x.cells].map(|i| lent[x.slot(i) + 1]);
                    let cells = center[first..].iter().zip(&own[first..]).zip(lent[first..].windows(3));
                    for (to, ((&psi, &own), around)) in to.iter_mut().zip(cells) {
                        *to = energy_density(c, psi, own + (around[0] + around[2]));
                    }
                },
            );
            if setting.has_local_terms([j, k]) {
                add_local_terms(
                    setting,
                    [j, k],
                    &center[x.halo as usize..],
                    to,
                    [&mut own, &mut lent, &mut room],
                );
            }
        }
    });
}

/// These terms of Γ are linear in ψ, so their energy is −ψ times their value at ψ/2.
fn add_local_terms<T: Real>(
    setting: &Setting<'_, T>,
    row: [isize; 2],
    psi: &[T],
    energy: &mut [T],
    [halves, terms, room]: [&mut [T]; 3],
) {
    halves.iter_mut().zip(psi).for_each(|(half, &psi)| *half = T::from_f32(0.5) * psi);
    terms.fill(T::ZERO);
    setting.add_local_terms(0..energy.len() as isize, row, halves, terms, room);
    for ((energy, &psi), &term) in energy.iter_mut().zip(psi).zip(&*terms) {
        *energy = *energy - psi * term;
    }
}
