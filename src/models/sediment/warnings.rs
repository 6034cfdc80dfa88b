//! What a run warns of at its end.

use crate::clock::Clock;
use crate::params::Params;
use crate::schedule::Progress;
use halite_grid::Precision;
use halite_numerics::Summary;

/// A closed basin that is further than this from its supply has lost deposits to rounding.
const MAX_IMBALANCE: f64 = 1e-3;
/// In meters. Where next to nothing moves, any rounding would be a large part of it.
const NEGLIGIBLE_THICKNESS: f64 = 1e-9;
/// Fewer readings than this cannot resolve a forcing that varies.
const FEWEST_FORCED_STEPS: u64 = 20;

/// `deposit` sums up the deposit's thickness over the active `area`.
pub fn warnings(params: &Params, progress: &Progress, deposit: Summary, area: f64) -> Vec<String> {
    let (pace, Clock { time, step, .. }) = (&params.pace, progress.clock);
    let mut warnings = Vec::new();
    if progress.left_range {
        warnings.push("the sand fraction left [0, 1], as the classic scheme allows; the conservative one keeps it within".into());
    }
    let is_forced = params.time_functions().any(|function| !function.is_constant());
    let is_unbounded = pace.dt.is_none() && pace.max_dt.is_infinite();
    if is_forced && is_unbounded && pace.end.time.is_finite() && step < pace.layers + FEWEST_FORCED_STEPS {
        warnings.push(format!(
            "the sea level and the rivers were read only {step} times, once in each automatic step, which does not follow them; set run.max_dt to resolve them"
        ));
    }
    let mean_step = time / step.max(1) as f64;
    if let Some(function) = params.time_functions().find(|it| it.has_peak_within(mean_step, time)) {
        let (key, remedy) = (&function.key, if pace.dt.is_some() { "dt" } else { "max_dt" });
        warnings.push(format!(
            "{key} has a peak that is shorter than the mean step of {mean_step:.3e}, so the run may have missed it; resolve it with run.{remedy}"
        ));
    }
    let (supplied, deposited) = (progress.supplied[0][0] + progress.supplied[1][0], deposit.mean * area);
    let scale = if supplied > 0.0 { supplied } else { deposit.std * area };
    let allowed = (MAX_IMBALANCE * scale).max(NEGLIGIBLE_THICKNESS * area);
    if !params.has_fixed_sides() && (deposited - supplied).abs() > allowed {
        let in_f64 = if params.precision == Precision::F32 { "run in f64, and " } else { "" };
        warnings.push(format!(
            "the closed basin's volume is off: {deposited:.4e} m3 deposited, but {supplied:.4e} m3 supplied; small \
             changes vanish against large elevations, so {in_f64}measure elevations from near the basin"
        ));
    }
    warnings
}
