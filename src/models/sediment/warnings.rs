//! What a run warns of at its end.

use crate::clock::Clock;
use crate::params::Params;
use crate::progress::{Progress, Undrained};
use crate::stepper::describe_cell;
use halite_base::text::counted;
use halite_numerics::Summary;

/// A closed basin that is further than this from its supply has lost deposits to rounding.
const MAX_IMBALANCE: f64 = 1e-3;
/// In meters. Where next to nothing moves, any rounding would be a large part of it.
const NEGLIGIBLE_THICKNESS: f64 = 1e-9;

/// `deposit` sums up the deposit's thickness over the active `area`.
pub fn warnings(
    params: &Params,
    progress: &Progress,
    deposit: Summary,
    area: f64,
    is_closed: bool,
) -> Vec<String> {
    let (pace, Clock { time, .. }) = (&params.pace, progress.clock);
    let mut warnings = Vec::new();
    if progress.left_range {
        warnings.push(
            "the sand fraction left [0, 1], as the classic scheme allows; the others keep it within".into(),
        );
    }
    if let Some(Undrained { cells, first_cell, time }) = progress.long.undrained {
        warnings.push(format!(
            "at t = {time}, {} had no way to the sea or to a fixed cell, and so no water; the first is {}; give each \
             island of data an outlet, or set sediment.outlets = \"edge\"",
            counted(cells as usize, "cell"),
            describe_cell(params, first_cell)
        ));
    }
    // Other steps follow the histories, or take their means.
    if let Some(dt) = pace.dt.filter(|_| !params.is_long())
        && let Some(function) = params.time_functions().find(|it| it.has_peak_within(dt, time))
    {
        let key = &function.key;
        warnings.push(format!(
            "{key} has a peak that is shorter than the step of {dt:.3e}, so the run may have missed it; lower run.dt, or omit it"
        ));
    }
    let (supplied, deposited) = (progress.supplied[0].0 + progress.supplied[1].0, deposit.mean * area);
    let scale = if supplied > 0.0 { supplied } else { deposit.std * area };
    let allowed = (MAX_IMBALANCE * scale).max(NEGLIGIBLE_THICKNESS * area);
    if is_closed && (deposited - supplied).abs() > allowed {
        warnings.push(format!(
            "the closed basin's volume is off: {deposited:.4e} m3 deposited, but {supplied:.4e} m3 supplied; small \
             changes vanish against large elevations, so measure elevations from near the basin"
        ));
    }
    warnings
}
