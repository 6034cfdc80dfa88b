//! The ghosts beyond walls, which a march sets in each stage as it goes.

use std::ops::Range;

use super::{Walker, has_wall};
use crate::cpu::plan::{GHOSTS, IMAGES};
use crate::pass::StageId;
use halite_device::Real;
use halite_grid::X;

impl<T: Real> Walker<'_, T> {
    /// The ghosts of a stage that lie within its rim of the tile, beyond one of the walls; and the sum of a ghost's index and its image's.
    fn ghosts(&self, stage: StageId, axis: usize, side: usize) -> (Range<isize>, isize) {
        let (stage, cells) = (&self.march.pass.stages[stage], self.march.block.axes[axis].cells);
        let has_ghosts = stage.ghosts[axis].is_some() && has_wall(&self.march.block.axes[axis], side);
        let (depth, within) =
            (if has_ghosts { stage.depth[axis] as isize } else { 0 }, self.range(axis, stage.rim));
        if side == 0 {
            (within.start.max(-depth)..0, -1)
        } else {
            (cells..within.end.min(cells + depth), 2 * cells - 1)
        }
    }

    /// Sets the ghosts in a stage's newest plane, and any plane of ghosts that is due with it.
    pub(super) fn set_ghosts(&mut self, stage: StageId, k: isize) {
        let ([rows, march], rim, ring) =
            (self.plan.axes, self.march.pass.stages[stage].rim, self.plan.rings[stage].start);
        let (plane, columns) = (self.machine.places[ring], self.range(X, rim));
        for side in 0..2 {
            let (ghosts, mirror) = self.ghosts(stage, X, side);
            for j in self.range(rows, rim).filter(|_| !ghosts.is_empty()) {
                for i in ghosts.clone() {
                    self.machine.memory[plane + self.position(i, j)] =
                        self.machine.memory[plane + self.position(mirror - i, j)];
                }
                self.apply_rule(
                    (stage, X, side),
                    plane,
                    self.position(ghosts.start, j)..self.position(ghosts.end, j),
                    k,
                );
            }
        }
        for side in 0..2 {
            let (ghosts, mirror) = self.ghosts(stage, rows, side);
            for j in ghosts {
                let [to, from] = [j, mirror - j].map(|j| self.position(columns.start, j));
                self.machine.memory.copy_within(plane + from..plane + from + columns.len(), plane + to);
                self.apply_rule((stage, rows, side), plane, to..to + columns.len(), k);
            }
        }
        for side in 0..2 {
            // A low ghost is set when its image is, and a high one in its own turn.
            let (ghosts, mirror) = self.ghosts(stage, march, side);
            let [ghost, image] = if side == 0 { [mirror - k, k] } else { [k, mirror - k] };
            if ghosts.contains(&ghost) {
                let ([to, from], positions) = (
                    [ghost, image].map(|at| self.machine.places[ring + (k - at) as usize]),
                    self.positions(rim),
                );
                self.machine
                    .memory
                    .copy_within(from + positions.start..from + positions.end, to + positions.start);
                self.apply_rule((stage, march, side), to, positions, ghost);
            }
        }
    }

    /// Turns images into ghosts. A program writes beyond its run, so it writes elsewhere first.
    fn apply_rule(
        &mut self,
        (stage, axis, side): (StageId, usize, usize),
        plane: usize,
        positions: Range<usize>,
        k: isize,
    ) {
        if let Some(rule) = &self.plan.rules[stage][axis][side] {
            self.machine.places[IMAGES] = plane;
            self.run(rule, positions.clone(), k);
            let from = self.plan.places[GHOSTS];
            self.machine
                .memory
                .copy_within(from + positions.start..from + positions.end, plane + positions.start);
        }
    }
}
