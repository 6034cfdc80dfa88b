//! The terms of the potential that differ from place to place: tau along its axis, the template and the walls.

use std::ops::Range;

use crate::physics::{add_attraction, add_quench};
use crate::scheme::Scheme;
use crate::timetable::Instant;
use halite_device::Real;
use halite_device::cpu::simd::{Simd, widened};
use halite_grid::{Boundary, X, Y, Z};

/// All that a pass reads besides ψ.
pub struct Setting<'a, T> {
    pub simd: Simd,
    pub scheme: &'a Scheme<T>,
    pub template: Option<&'a [T]>,
    pub now: &'a Instant<T>,
    pub lines: &'a [T],
}

impl<T: Real> Setting<'_, T> {
    /// Even narrow vectors keep AVX2's fused multiply-add, which is slow to imitate.
    pub fn loop_width(&self) -> Simd {
        self.simd.max(Simd::Avx2)
    }

    /// Whether local row (`j`, `k`) has any such term.
    #[inline(always)]
    pub fn has_local_terms(&self, [j, k]: [isize; 2]) -> bool {
        let [x, y, z] = &self.scheme.block.axes;
        let is_walled = x.boundary == Boundary::Wall || y.wall_side(j).or(z.wall_side(k)).is_some();
        is_walled || self.template.is_some() || self.scheme.tau_axis.is_some()
    }

    /// Adds them for `columns` of local row (`j`, `k`), which may lie just outside the block.
    #[inline(never)]
    pub fn add_local_terms(
        &self,
        columns: Range<isize>,
        [j, k]: [isize; 2],
        psi: &[T],
        sum: &mut [T],
        room: &mut [T],
    ) {
        let (scheme, block, first) = (self.scheme, &self.scheme.block, [columns.start, j, k]);
        let (psi, sum) = (&psi[..columns.len()], &mut sum[..columns.len()]);
        self.add_quench(
            |axis| block.axes[axis].origin + first[axis].clamp(-1, block.axes[axis].cells),
            psi,
            sum,
        );
        if let Some(template) = self.template {
            block.gather_row(template, columns.clone(), [j, k], room);
            self.add_attraction(room, psi, sum);
        }
        let last = block.axes[X].cells - 1;
        for (side, ends) in [-1..1, last..last + 2].into_iter().enumerate() {
            let Some(affinity) = scheme.walls[X][side].get(scheme.wall_place(X, first)) else { continue };
            for n in ends.filter(|i| columns.contains(i)).map(|i| (i - columns.start) as usize) {
                self.add_attraction(&[*affinity], &psi[n..], &mut sum[n..]);
            }
        }
        for axis in [Y, Z] {
            if let Some(side) = block.axes[axis].wall_side(first[axis]) {
                self.add_attraction(&scheme.walls[axis][side][scheme.wall_place(axis, first)..], psi, sum);
            }
        }
    }

    /// For a row whose first cell has the global index `first(axis)`, from -1 to the lattice's size.
    pub fn add_quench(&self, first: impl Fn(usize) -> isize, psi: &[T], sum: &mut [T]) {
        let Some(axis) = self.scheme.tau_axis else { return };
        let taus = &self.lines[self.now.tau_start as usize + (first(axis) + 1) as usize..];
        widened(
            self.loop_width(),
            #[inline(always)]
            || {
                let cells = sum.iter_mut().zip(psi);
                match axis {
                    X => cells.zip(taus).for_each(|((sum, &psi), &tau)| *sum = add_quench(tau, psi, *sum)),
                    _ => cells.for_each(|(sum, &psi)| *sum = add_quench(taus[0], psi, *sum)),
                }
            },
        );
    }

    #[inline(never)]
    pub fn add_attraction(&self, affinities: &[T], psi: &[T], sum: &mut [T]) {
        let c = self.now.coefficients;
        widened(
            self.loop_width(),
            #[inline(always)]
            || {
                for ((sum, &psi), &affinity) in sum.iter_mut().zip(psi).zip(affinities) {
                    *sum = add_attraction(&c, affinity, psi, *sum);
                }
            },
        );
    }
}
