//! The length of a long step. Its error is how much the cells' gains of sand and mud have changed since the last step.

use crate::histories::Histories;
use crate::params::Params;
use crate::progress::{LongProgress, Progress};

/// The first step, and the shortest that an error asks for, is this part of the run, times the tolerance.
const SHORTEST_STEP: f64 = 1e-4;
const SAFETY: f64 = 0.9;
/// The least and the most that a step is of the one before it.
const GROWTH: [f64; 2] = [0.2, 2.0];
/// The bound on a term of the error is scaled to this, a quarter of what the passes' integers take.
const SCALED_BOUND: f64 = (1u64 << 50) as f64;

pub fn longest_step(params: &Params, histories: &Histories, progress: &Progress) -> f64 {
    let Some(tolerance) = params.tolerance else { return params.pace.dt.unwrap_or(f64::INFINITY) };
    let LongProgress { last_dt, error, .. } = progress.long;
    let growth = (SAFETY * tolerance / error).clamp(GROWTH[0], GROWTH[1]);
    let wanted = (growth * last_dt).max(SHORTEST_STEP * tolerance * params.pace.end.time);
    wanted.min(params.pace.max_dt).min(histories.longest_step(progress.clock.time))
}

/// What turns the terms of the error into integers, whose sums do not depend on the order. A cell gains no more than
/// flows through it in a year, and the last step's gains are known.
pub fn term_scale(largest_flow: f64, largest_gain: f64) -> f64 {
    (SCALED_BOUND / (2.0 * largest_flow + largest_gain)).min(f64::MAX)
}

/// `sums` are of the changes and of the sizes, each in a high and a low word.
pub fn note_error(progress: &mut LongProgress, dt: f64, sums: [[u64; 2]; 2]) {
    let [change, size] = sums.map(|[high, low]| ((u128::from(high) << 32) + u128::from(low)) as f64);
    let is_known = progress.last_dt > 0.0 && size > 0.0 && !progress.has_stale_gains;
    progress.error = if is_known { change / size * (2.0 * dt / (dt + progress.last_dt)) } else { 0.0 };
    (progress.last_dt, progress.has_stale_gains) = (dt, false);
}
