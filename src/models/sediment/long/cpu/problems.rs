//! What sweeps solve. The twin of `kernels/sediment/long/problems.cuh`.

use super::cell::Cell;
use super::sweep::{Rule, Sides, Start, sides};
use crate::fields::{ACTIVE, Array::*, FREE};
use crate::long::kernels::Problem;
use crate::long::physics::{Four, SandBudget, each_side, sort_sand, sort_sand_evenly, sum};
use crate::physics::{larger, smaller};

#[inline(always)]
fn least(of: Four) -> f64 {
    smaller(smaller(of[0], of[1]), smaller(of[2], of[3]))
}

/// Sediment only descends, so a cell's sand fraction follows from those of the neighbors that send to it.
pub struct Sand;

impl Rule for Sand {
    const PROBLEM: Problem = Problem::Sand;

    #[inline(always)]
    fn start(cell: Cell<'_>) -> Start {
        let flux = cell.fluxes();
        Start { is_due: cell.is(ACTIVE), awaited: sides(each_side!(side => flux[side] < 0.0)) }
    }

    #[inline(always)]
    fn solve(cell: Cell<'_>) -> Sides {
        let (scene, rise, flux) = (cell.scene, cell.get(Budget, 0), cell.fluxes());
        // With a record, what is eroded has been replaced from beneath.
        let room = scene.constants.top_layer + if scene.has_record { larger(rise, 0.0) } else { rise };
        let (sand, bulk) = (cell.get(Budget, 1), scene.constants.top_layer + rise.abs());
        let (relays, s, is_free) = (cell.around(Relay, 0), cell.get(State, 1), cell.is(FREE));
        let budget = SandBudget { room, sand, bulk, flux, relays, ratio: [1.0; 4], upstream: [0.0; 4] };
        let sorted = if scene.has_uniform_ratio {
            sort_sand_evenly(&budget, scene.step.ratio, s, is_free)
        } else {
            // A face off the grid has no ratio.
            let ratios = cell.faces(Ratio);
            let ratio = each_side!(side => if flux[side] != 0.0 { ratios[side] } else { 1.0 });
            sort_sand(&SandBudget { ratio, upstream: cell.around(State, 1), ..budget }, s, is_free)
        };
        cell.set(State, 1, sorted.fraction);
        cell.set(Relay, 0, sorted.relay);
        cell.set(Budget, 1, sorted.gain);
        sides(each_side!(side => flux[side] > 0.0))
    }
}

/// Water stands at the ground, or else at the lowest level of a neighbor. That fills each depression to its spill point.
pub struct Level;

impl Rule for Level {
    const PROBLEM: Problem = Problem::Level;

    #[inline(always)]
    fn start(cell: Cell<'_>) -> Start {
        let is_sink = cell.is_sink();
        cell.set(Water, 0, if is_sink { cell.get(State, 0) } else { f64::INFINITY });
        Start { is_due: !is_sink && sides(each_side!(side => cell.beyond(side).is_sink())) != 0, awaited: 0 }
    }

    #[inline(always)]
    fn solve(cell: Cell<'_>) -> Sides {
        let levels = cell.around(Water, 0);
        // It is NaN in an inactive cell, which therefore stays at infinity.
        let level = larger(least(levels), cell.get(State, 0));
        if level < cell.get(Water, 0) {
            cell.set(Water, 0, level);
            return sides(each_side!(side => levels[side] > level));
        }
        0
    }
}

/// On a lake or a flat, a cell is one further from the outlet than its nearest neighbor at the same level.
pub struct Distance;

impl Rule for Distance {
    const PROBLEM: Problem = Problem::Distance;

    #[inline(always)]
    fn start(cell: Cell<'_>) -> Start {
        let level = cell.get(Water, 0);
        let is_flat = level.is_finite() && !cell.is_sink() && least(cell.around(Water, 0)) >= level;
        cell.set(Water, 1, if is_flat { f64::INFINITY } else { 0.0 });
        Start { is_due: is_flat, awaited: 0 }
    }

    #[inline(always)]
    fn solve(cell: Cell<'_>) -> Sides {
        let (own, levels, distances) = (cell.pond(), cell.around(Water, 0), cell.around(Water, 1));
        let is_level = each_side!(side => levels[side] == own.level);
        let distance =
            least(each_side!(side => if is_level[side] { distances[side] } else { f64::INFINITY })) + 1.0;
        if distance < own.distance {
            cell.set(Water, 1, distance);
            return sides(each_side!(side => is_level[side] & (distances[side] > distance + 1.0)));
        }
        0
    }
}

/// A cell has its own water, and its share of each neighbor's that drains to it.
pub struct Discharge;

impl Rule for Discharge {
    const PROBLEM: Problem = Problem::Discharge;

    #[inline(always)]
    fn start(cell: Cell<'_>) -> Start {
        if !cell.is(ACTIVE) {
            cell.set(Flow, 0, f64::NAN);
        }
        let [_, inward] = cell.drain_weights();
        Start { is_due: cell.is(ACTIVE), awaited: sides(each_side!(side => inward[side] > 0.0)) }
    }

    #[inline(always)]
    fn solve(cell: Cell<'_>) -> Sides {
        let ([outward, inward], [width, height]) = (cell.drain_weights(), cell.scene.step.spacing);
        let (discharges, totals) = (cell.around(Flow, 0), cell.around(Flow, 1));
        let shares = each_side!(side => discharges[side] * (inward[side] / totals[side]));
        let received =
            each_side!(side => if (inward[side] > 0.0) & (totals[side] > 0.0) { shares[side] } else { 0.0 });
        let own = if cell.is(FREE) && cell.pond().level.is_finite() {
            cell.supply().1 * (width * height)
        } else {
            0.0
        };
        cell.set(Flow, 0, own + sum(received));
        // A sink passes nothing on.
        cell.set(Flow, 1, if cell.is_sink() { 0.0 } else { sum(outward) });
        sides(each_side!(side => outward[side] > 0.0))
    }
}
