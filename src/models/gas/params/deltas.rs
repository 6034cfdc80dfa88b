//! The values of δ, and how large they may be.

use halite_base::Result;
use halite_case::{Limit, Section};
use halite_grid::Precision;

/// Above this the slip limit holds, and the solvers lose their accuracy.
pub const MAX_DELTA: f64 = 1e4;
/// A channel's flow rate above `MAX_DELTA` is the straight line through its values at these.
pub const EXTRAPOLATE_FROM: [f64; 2] = [MAX_DELTA / 2.0, MAX_DELTA];
const MAX_F32_DELTA: f64 = 100.0;

pub fn read(table: &Section<'_>, is_duct: bool, precision: Precision) -> Result<Vec<f64>> {
    let items = table.one_or_more("delta");
    if items.is_empty() {
        return Err(table.refuse("delta", "is missing or empty; give one or more values, or a [gas.channel]"));
    }
    let read = |item: &String| {
        let delta = table.number(item, Limit::NotNegative)?.unwrap_or_default();
        if delta == 0.0 && !is_duct {
            let cause = "cannot be 0 between plates, where the flow rate then diverges; give a small value";
            return Err(table.refuse(item, cause));
        }
        if delta > MAX_DELTA {
            let remedy = "above that the flow rate is linear in δ, so extrapolate";
            return Err(table.refuse(item, format_args!("must be at most {MAX_DELTA}; {remedy}")));
        }
        check_precision(table, item, delta, precision).map(|()| delta)
    };
    items.iter().map(read).collect()
}

/// For a δ that `key` makes.
pub fn check_precision(table: &Section<'_>, key: &str, delta: f64, precision: Precision) -> Result<()> {
    if delta <= MAX_F32_DELTA || precision == Precision::F64 {
        return Ok(());
    }
    let cause = format!("makes δ = {delta:.1}, and f32 is accurate only up to {MAX_F32_DELTA}");
    Err(table.refuse(key, format_args!("{cause}; use precision = \"f64\"")))
}
