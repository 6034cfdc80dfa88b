//! The sea level, the supplies and the tectonics over the whole run: their means, and the steps that resolve them.

use std::collections::BTreeMap;

use crate::params::Params;
use halite_base::{Error, Result};
use halite_case::{History, TimeFunction};

/// No step is longer than this part of the run, times the tolerance.
const LONGEST_STEP: f64 = 0.2;
/// An explicit step sees the sea only at its start, so it takes at most this part of the sea's time to vary.
const PART_OF_SEA_TIME: f64 = 0.05;
/// A run that has no end in time looks at its formulas this many stable steps ahead, or more.
const STEPS_AHEAD: f64 = 1024.0;
/// A history shortens no step below this part of its span, so that steps get past a jump.
const SHORTEST_STEP: f64 = 1e-9;

struct Entry {
    history: History,
    span: f64,
    /// The rises and falls of one step add up to at most this, times the tolerance.
    scale: f64,
}

impl Entry {
    /// In this time, on average, it varies by as much as one step may.
    fn mean_time_to_vary(&self, tolerance: f64) -> f64 {
        let variation = self.history.variation(0.0, self.span);
        if variation > 0.0 { tolerance * self.scale * self.span / variation } else { f64::INFINITY }
    }
}

pub struct Histories {
    /// Those that vary, by their keys.
    entries: BTreeMap<String, Entry>,
    tolerance: Option<f64>,
    /// Where the tolerance bounds the step.
    longest_step: f64,
    /// Formulas are known up to this time. It is finite only in a run of so many steps.
    outlook: f64,
    pub longest_explicit_step: f64,
    /// The shortest of their mean times to vary. A basin whose cells take longer to level out is *quiet*.
    pub quiet_time: f64,
}

impl Histories {
    /// A run that has no end in time follows its formulas up to `outlook`.
    pub fn new(params: &Params, outlook: f64) -> Result<Self> {
        let (mut entries, mut has_endless_formula) = (BTreeMap::new(), false);
        let is_followed = params.is_long() || params.tolerance.is_some();
        for function in params.time_functions().filter(|it| is_followed && !it.is_constant()) {
            let end = params.pace.length().time.or(function.known_times().last().copied());
            has_endless_formula |= end.is_none();
            let Some(span) = end.or(Some(outlook)).filter(|&span| span > 0.0) else { continue };
            let history = match function.history(span) {
                Ok(history) => history,
                // The run may end before the formula fails. If not, the step that reads it says so.
                Err(_) if end.is_none() => continue,
                Err(error) => return Err(error.into_refusal()),
            };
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
        let mean_time =
            |entry: &Entry| params.tolerance.map_or(f64::INFINITY, |it| entry.mean_time_to_vary(it));
        let sea = params.sea_level.as_ref().and_then(|sea| entries.get(&sea.key));
        Ok(Self {
            tolerance: params.tolerance,
            longest_step,
            outlook: if has_endless_formula { outlook } else { f64::INFINITY },
            longest_explicit_step: PART_OF_SEA_TIME * sea.map_or(f64::INFINITY, mean_time),
            quiet_time: entries.values().map(mean_time).fold(f64::INFINITY, f64::min),
            entries,
        })
    }

    /// Looks further ahead once half of the outlook has passed, and then gives the new one.
    pub fn look_ahead(&mut self, params: &Params, time: f64, stable_dt: f64) -> Result<Option<f64>> {
        let outlook = (STEPS_AHEAD * stable_dt.min(params.pace.max_dt)).max(4.0 * time);
        if time < self.outlook / 2.0 || !outlook.is_finite() {
            return Ok(None);
        }
        *self = Self::new(params, outlook)?;
        Ok(Some(outlook))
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

    /// A time, and a length, such that any shorter explicit step between `start` and that time follows the histories.
    pub fn horizon(&self, start: f64) -> (f64, f64) {
        // Half of the change leaves room for rounding.
        let time = (start + self.time_to_vary(start, 0.5)).min(self.outlook / 2.0);
        (time, self.longest_step.min(self.longest_explicit_step))
    }

    fn time_to_vary(&self, start: f64, part: f64) -> f64 {
        let Some(tolerance) = self.tolerance else { return f64::INFINITY };
        let of_entry = |Entry { history, span, scale }: &Entry| {
            history.time_to_vary(start, part * tolerance * scale).max(SHORTEST_STEP * span)
        };
        self.entries.values().map(of_entry).fold(f64::INFINITY, f64::min)
    }
}
