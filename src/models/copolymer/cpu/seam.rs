//! Fills the ghost rows at the sheared boundary from the [`Strip`]. The twin of `kernels/copolymer/seam.cu`.

use super::local_terms::Setting;
use crate::flow::Shift;
use crate::physics::{self, PlaneSums};
use crate::scheme::{Strip, at_seam};
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::simd::widened;
use halite_device::cpu::{Cpu, PerThread, Rows};
use halite_grid::{Block, X, Z};

const MIN_CELLS_PER_TASK: usize = 1 << 12;

pub struct Seam<T> {
    strip: Strip,
    scratch: PerThread<Rows<T>>,
}

impl<T: Real> Seam<T> {
    pub fn new(cpu: &Cpu, block: &Block) -> Result<Self> {
        let strip = Strip::of(block);
        let rows = if strip.planes > 0 { 5 } else { 0 };
        Ok(Self { strip, scratch: PerThread::new(&cpu.pool, || Rows::new(strip.width + 8, rows))? })
    }

    pub fn fill(&self, cpu: &Cpu, setting: &Setting<'_, T>, psi: &mut [T]) {
        if self.strip.planes == 0 {
            return;
        }
        let (field, strip) = psi.split_at_mut(self.strip.start);
        let (simd, scheme, strip) = (cpu.simd, setting.scheme, &*strip);
        let (plane_size, grain) =
            (field.len() / self.strip.planes, MIN_CELLS_PER_TASK.div_ceil(self.strip.width));
        cpu.pool.for_chunks(field, plane_size, grain, |slot, plane| {
            let (k, scratch) = (slot as isize - scheme.block.axes[Z].halo, &mut self.scratch.own());
            for side in (0..2).filter(|&side| at_seam(&scheme.block)[side]) {
                widened(
                    simd,
                    #[inline(always)]
                    || FarRow { setting, strip, side }.fill_ghosts(k, plane, scratch),
                );
            }
        });
    }
}

/// The row beyond the low or high end of y: row Ny-1 or row 0.
struct FarRow<'a, T> {
    setting: &'a Setting<'a, T>,
    strip: &'a [T],
    side: usize,
}

impl<T: Real> FarRow<'_, T> {
    #[inline(always)]
    fn fill_ghosts(&self, k: isize, plane: &mut [T], scratch: &mut Rows<T>) {
        let [x, y, _] = &self.setting.scheme.block.axes;
        let [gamma, wrapped, outer, middle, across] = scratch.first_mut();
        let gamma = &mut gamma[..x.total as usize];
        self.potential(k, gamma, [wrapped, outer, middle, across]);

        let ghost_rows = [[-1, -2], [y.cells, y.cells + 1]][self.side];
        for (j, source) in ghost_rows.into_iter().zip([self.strip_row(1 + self.side, k), gamma]) {
            let ghosts = &mut plane[y.slot(j) * x.stored()..][..x.stored()];
            shift_row(&self.setting.now.shifts[self.side], source, x.origin - x.halo, wrapped, ghosts);
        }
    }

    #[inline(always)]
    fn potential(&self, k: isize, gamma: &mut [T], [wrapped, outer, middle, across]: [&mut [T]; 4]) {
        let (scheme, c, width) = (self.setting.scheme, &self.setting.now.coefficients, gamma.len());
        let lag = isize::from(scheme.block.grid.dimensions == 3);
        let [outer, middle, across] =
            [&mut outer[..width + 2], &mut middle[..width + 2], &mut across[..width + 2]];
        let back = &self.setting.now.shifts[1 - self.side];
        gamma.fill(T::ZERO);
        for plane in k - lag..=k + lag {
            gather_wrapped(self.strip_row(3 * self.side, plane), -1, outer);
            gather_wrapped(self.strip_row(1 + self.side, plane), -1, middle);
            shift_row(back, self.strip_row(2 - self.side, plane), -1, wrapped, across);
            for (i, gamma) in gamma.iter_mut().enumerate() {
                let sums = sums_at([outer, middle, across], i + 1);
                let lent = physics::lent_to_next_planes(&c.gradient, &sums);
                let own = physics::add_chemical_potential(c, &sums, *gamma);
                // A `match` on `cmp` here keeps the loop from being vectorized.
                let later = if plane == k { own } else { *gamma + lent };
                *gamma = if plane < k { lent } else { later };
            }
            if plane == k {
                self.add_local_terms(k, &middle[1..], gamma);
            }
        }
    }

    #[inline(never)]
    fn add_local_terms(&self, k: isize, psi: &[T], gamma: &mut [T]) {
        let (setting, block) = (self.setting, &self.setting.scheme.block);
        let [_, y, z] = &block.axes;
        let first = [0, [y.total - 1, 0][self.side], z.origin + k.clamp(-1, z.cells)];
        setting.add_quench(|axis| first[axis], psi, gamma);
        if let Some(template) = setting.template {
            setting.add_attraction(
                &template[block.stored() + self.row_start(1 + self.side, k)..],
                psi,
                gamma,
            );
        }
        if let Some(wall) = z.wall_side(k) {
            setting.add_attraction(&setting.scheme.seam_walls[wall][self.side * gamma.len()..], psi, gamma);
        }
    }

    #[inline(always)]
    fn row_start(&self, row: usize, k: isize) -> usize {
        let [x, _, z] = &self.setting.scheme.block.axes;
        (z.slot(k.clamp(-2, z.cells + 1)) * Strip::ROWS + row) * x.total as usize
    }

    #[inline(always)]
    fn strip_row(&self, row: usize, k: isize) -> &[T] {
        &self.strip[self.row_start(row, k)..][..self.setting.scheme.block.grid.shape[X]]
    }
}

#[inline(always)]
fn sums_at<T: Real>([south, middle, north]: [&[T]; 3], i: usize) -> PlaneSums<T> {
    let pair = |row: &[T]| row[i - 1] + row[i + 1];
    physics::plane_sums([south[i], middle[i], north[i]], [pair(south), pair(middle), pair(north)])
}

/// Fills `values` from a periodic row, starting at its cell `first`.
#[inline(never)]
fn gather_wrapped<T: Copy>(row: &[T], first: isize, values: &mut [T]) {
    let from_first = &row[first.rem_euclid(row.len() as isize) as usize..];
    let (head, rest) = values.split_at_mut(from_first.len().min(values.len()));
    head.copy_from_slice(&from_first[..head.len()]);
    rest.chunks_mut(row.len()).for_each(|lap| lap.copy_from_slice(&row[..lap.len()]));
}

/// Fills `values` from a periodic row, shifted, starting at its cell `first`.
#[inline(always)]
fn shift_row<T: Real>(shift: &Shift<T>, row: &[T], first: isize, scratch: &mut [T], values: &mut [T]) {
    let nodes = &mut scratch[..values.len() + 3];
    gather_wrapped(row, first + shift.whole as isize - 1, nodes);
    for (value, nodes) in values.iter_mut().zip(nodes.windows(4)) {
        *value = physics::interpolate(shift.weights, [nodes[0], nodes[1], nodes[2], nodes[3]]);
    }
}
