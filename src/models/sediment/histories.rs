//! The sea level, the supplies and the tectonics over the whole run: their means, and the steps that resolve them.

use std::collections::BTreeMap;

use crate::params::Params;
use halite_base::{Error, Result};
use halite_case::{History, TimeFunction};

/// No step is longer than this part of the run, times the tolerance.
const LONGEST_STEP: f64 = 0.2;
/// An explicit step in a quiet basin is this part of the sea's time.
pub const QUIET_PART: f64 = 0.05;
/// A history shortens no step below this part of its span, so that steps get past a jump.
const SHORTEST_STEP: f64 = 1e-9;

struct Entry {
    history: History,
    span: f64,
    /// The rises and falls of one step add up to at most this, times the tolerance.
    scale: f64,
}

pub struct Histories {
    /// Those that vary, by their keys.
    entries: BTreeMap<String, Entry>,
    tolerance: Option<f64>,
    /// Where the tolerance bounds the step.
    longest_step: f64,
    /// In this time, on average, the sea varies by as much as one step may. A basin whose explicit steps could be longer
    /// is *quiet*: the sea is what drives it, and a step that sees the sea only at its start must be far shorter.
    pub sea_time: f64,
}

impl Histories {
    pub fn new(params: &Params) -> Result<Self> {
        let mut entries = BTreeMap::new();
        for function in params.time_functions().filter(|_| params.is_long() || params.tolerance.is_some()) {
            let Some(span) = params.span_of(function) else { continue };
            let history = function.history(span).map_err(Error::into_refusal)?;
            let [least, greatest] = history.range();
            let scale = match &params.sea_level {
                Some(sea) if sea.key == function.key => params.transition_depth.max((greatest - least) / 2.0),
                _ => greatest.max(-least),
            };
            entries.insert(function.key.clone(), Entry { history, span, scale });
        }
        // An explicit step checks the values that it reads.
        for TimeFunction { key, .. } in params.supplies().filter(|_| params.is_long()) {
            if let Some([least, _]) = entries.get(key).map(|it| it.history.range()).filter(|it| it[0] < 0.0) {
                return Err(Error::refused(format!("{key} falls to {least}; a supply cannot be negative")));
            }
        }
        let longest_step =
            params.tolerance.map_or(f64::INFINITY, |it| it * params.pace.end.time * LONGEST_STEP);
        let sea = params.sea_level.as_ref().and_then(|sea| entries.get(&sea.key));
        let sea_time = sea.zip(params.tolerance).map_or(f64::INFINITY, |(sea, tolerance)| {
            tolerance * sea.scale * sea.span / sea.history.variation(0.0, sea.span)
        });
        Ok(Self { entries, tolerance: params.tolerance, longest_step, sea_time })
    }

    /// The value at `start`, if that is the end.
    pub fn mean(&self, function: &TimeFunction, start: f64, end: f64) -> Result<f64> {
        match self.entries.get(&function.key) {
            Some(entry) if start < end => Ok(entry.history.mean(start, end)),
            _ => function.at(start),
        }
    }

    /// The longest step from `start` that follows every history within the tolerance.
    pub fn longest_step(&self, start: f64) -> f64 {
        self.time_to_vary(start, 1.0).min(self.longest_step)
    }

    /// A time, and a length, such that any shorter step between `start` and that time follows the histories.
    pub fn horizon(&self, start: f64) -> (f64, f64) {
        // Half of the change leaves room for rounding.
        (start + self.time_to_vary(start, 0.5), self.longest_step)
    }

    fn time_to_vary(&self, start: f64, part: f64) -> f64 {
        let Some(tolerance) = self.tolerance else { return f64::INFINITY };
        let of_entry = |Entry { history, span, scale }: &Entry| {
            history.time_to_vary(start, part * tolerance * scale).max(SHORTEST_STEP * span)
        };
        self.entries.values().map(of_entry).fold(f64::INFINITY, f64::min)
    }
}
