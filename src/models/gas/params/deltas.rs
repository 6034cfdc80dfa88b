//! The values of δ, and how large they may be.

use crate::section::CrossSection;
use halite_base::Result;
use halite_base::text::rounded;
use halite_case::{Limit, Section};

/// Above this the slip limit holds, and the solvers lose their accuracy.
const MAX_DELTA: f64 = 1e4;

/// One δ to solve for.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub delta: f64,
    /// In the output. The two steps that fix the slip limit have none.
    pub place: Option<usize>,
}

/// The largest δ that is solved. In a section that is narrower than H, the limit applies to its hydraulic diameter.
pub fn largest(section: &CrossSection) -> f64 {
    let diameter = 2.0 * section.radius();
    // A square's diameter is 1 but for rounding.
    if diameter < 1.0 - 1e-9 { MAX_DELTA / diameter } else { MAX_DELTA }
}

/// Above `max_delta` a channel's flow rate is the straight line through its values at two last steps.
pub fn steps(deltas: &[f64], max_delta: f64) -> Vec<Step> {
    let placed = deltas.iter().enumerate().map(|(place, &delta)| Step { delta, place: Some(place) });
    let mut steps: Vec<Step> = placed.filter(|step| step.delta <= max_delta).collect();
    if steps.len() < deltas.len() {
        steps.extend([max_delta / 2.0, max_delta].map(|delta| Step { delta, place: None }));
    }
    steps
}

pub fn read(table: &Section<'_>, section: &CrossSection, max_delta: f64) -> Result<Vec<f64>> {
    let items = table.one_or_more("delta");
    if items.is_empty() {
        return Err(table.refuse("delta", "is missing or empty; give one or more values, or a [gas.channel]"));
    }
    let read = |item: &String| {
        let delta = table.number(item, Limit::NotNegative)?.unwrap_or_default();
        if delta == 0.0 && matches!(section, CrossSection::Plates) {
            let cause = "cannot be 0 between plates, where the flow rate then diverges; give a small value";
            return Err(table.refuse(item, cause));
        }
        if delta > max_delta {
            let remedy = "above that the flow rate is linear in δ, so extrapolate";
            return Err(
                table.refuse(item, format_args!("must be at most {}; {remedy}", rounded(max_delta, 6)))
            );
        }
        Ok(delta)
    };
    items.iter().map(read).collect()
}
