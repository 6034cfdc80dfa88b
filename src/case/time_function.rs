//! A value that depends on time alone: a number, a formula in t, or a measured curve.

mod outline;
mod time_curve;

use std::path::PathBuf;

use toml::Value;

use self::outline::outline;
use self::time_curve::{Calendar, TimeCurve};
use super::curve::COLUMN_KEYS;
use super::formula::cuda_number;
use super::{Curve, Formula, History, Limit, Section};
use halite_base::{Error, Result};
use halite_grid::Grid;
use halite_readers::{Array, ArrayName, Measurements, Wanted};

/// How many points of a repeated curve a run may pass.
const MAX_REPEATED_POINTS: f64 = 1e8;

#[derive(Clone, Debug)]
pub struct TimeFunction {
    /// Its key in the case, for messages.
    pub key: String,
    kind: Kind,
}

#[derive(Clone, Debug)]
enum Kind {
    Constant(f64),
    Formula(Formula),
    Curve(TimeCurve),
}

impl Section<'_> {
    /// For a model whose curves are in its own unit of time.
    pub fn time_function_or(&mut self, key: &str, default: f64) -> Result<TimeFunction> {
        self.time_function(key, default, Calendar::OwnUnit)
    }

    /// For a model that counts years. Its curves may have a `time_unit`, and with a `start_age` may list ages.
    pub fn history_or(&mut self, key: &str, default: f64, start_age: Option<f64>) -> Result<TimeFunction> {
        self.time_function(key, default, Calendar::Years(start_age))
    }

    fn time_function(&mut self, key: &str, default: f64, calendar: Calendar) -> Result<TimeFunction> {
        let kind = match self.get(key) {
            None | Some(Value::Integer(_) | Value::Float(_)) => {
                Kind::Constant(self.number_or(key, Limit::Any, default)?)
            }
            Some(Value::String(_)) => Kind::Formula(self.formula(&["t"], key)?),
            Some(_) => {
                let wanted = "a number, a formula in t in quotes or { file = \"...\" }";
                Kind::Curve(TimeCurve::read(&mut self.inline_table(key, wanted)?, calendar)?)
            }
        };
        Ok(TimeFunction { key: self.name(key), kind })
    }

    /// Whether a key that may name either has a curve, and not an array on `grid`.
    pub fn names_curve(&self, key: &str, grid: &Grid) -> bool {
        let Some(Value::Table(table)) = self.get(key) else { return false };
        if table.keys().any(|key| key == "period" || COLUMN_KEYS.contains(&key.as_str())) {
            return true;
        }
        let Some(file) = table.get("file").and_then(Value::as_str) else { return false };
        let name = ArrayName { path: self.beside_case(file), variable: None, frame: None };
        Measurements::seem_to_be_in(&name.path)
            && Array::open(&name, Wanted { grid: *grid, layer: None }).is_err()
    }
}

impl TimeFunction {
    /// From a formula whose only variable is t.
    pub fn of_formula(key: String, formula: Formula) -> Self {
        Self { key, kind: Kind::Formula(formula) }
    }

    fn curve(&self) -> Option<&TimeCurve> {
        if let Kind::Curve(curve) = &self.kind { Some(curve) } else { None }
    }

    pub fn path(&self) -> Option<&PathBuf> {
        self.curve().map(|curve| &curve.path)
    }

    /// Whether it is a curve whose file lists ages.
    pub fn has_ages(&self) -> bool {
        self.curve().is_some_and(|curve| curve.start_age.is_some())
    }

    /// The times of a curve's rows.
    pub fn known_times(&self) -> &[f64] {
        self.curve().map_or(&[], |curve| &curve.curve.times)
    }

    /// Whether before `end` a curve goes through half its range and back within `span`, so that a step may miss it.
    pub fn has_peak_within(&self, span: f64, end: f64) -> bool {
        let Some(TimeCurve { curve: Curve { times, values }, .. }) = self.curve() else { return false };
        let rows = times.partition_point(|&time| time < 0.0)..times.partition_point(|&time| time <= end);
        let range =
            values.iter().copied().fold(f64::MIN, f64::max) - values.iter().copied().fold(f64::MAX, f64::min);
        let mut traveled = vec![0.0];
        values
            .windows(2)
            .for_each(|pair| traveled.push(traveled[traveled.len() - 1] + (pair[1] - pair[0]).abs()));
        rows.clone().any(|first| {
            let last = times[..rows.end].partition_point(|&time| time <= times[first] + span) - 1;
            traveled[last] - traveled[first] - (values[last] - values[first]).abs() > range
        })
    }

    pub fn is_constant(&self) -> bool {
        match &self.kind {
            Kind::Constant(_) => true,
            Kind::Formula(formula) => !formula.uses("t"),
            Kind::Curve(_) => false,
        }
    }

    /// The body of a CUDA function of `t` and `curves`, with the bits of `at`, or not finite where that
    /// fails. A curve adds its rows to `curves`.
    pub fn to_cuda(&self, curves: &mut Vec<f64>) -> String {
        match &self.kind {
            Kind::Constant(value) => format!("return {};", cuda_number(*value)),
            Kind::Formula(formula) => formula.to_cuda(),
            Kind::Curve(curve) => curve.to_cuda(curves),
        }
    }

    /// At a jump, the value after it.
    pub fn at(&self, time: f64) -> Result<f64> {
        self.checked(
            time,
            match &self.kind {
                Kind::Constant(value) => *value,
                Kind::Formula(formula) => formula.evaluate([time]),
                Kind::Curve(curve) => curve.value(time, |known| known <= time),
            },
        )
    }

    /// At a jump, the value before it.
    pub fn before(&self, time: f64) -> Result<f64> {
        match self.curve() {
            Some(curve) => self.checked(time, curve.value(time, |known| known < time)),
            None => self.at(time.next_down()),
        }
    }

    fn checked(&self, time: f64, value: f64) -> Result<f64> {
        if let Some(curve) = self.curve().filter(|curve| !curve.covers(time)) {
            return Err(Error::failed(format!("{}: {}", self.key, curve.shortfall(time))));
        }
        if value.is_finite() { Ok(value) } else { Err(self.not_finite(time, value)) }
    }

    fn not_finite(&self, time: f64, value: f64) -> Error {
        Error::failed(format!("{} is {value} at t = {time}; give it a finite value at all times", self.key))
    }

    /// Refuses a curve that cannot serve a run from 0 to `end`.
    pub fn check_covers(&self, end: f64) -> Result<()> {
        let Some(TimeCurve { curve, period, .. }) = self.curve() else { return Ok(()) };
        if period.is_some_and(|period| end / period * curve.times.len() as f64 > MAX_REPEATED_POINTS) {
            let cause =
                "repeats too often to be followed to the run's end; check its period, or give its mean";
            return Err(Error::refused(format!("{} {cause}", self.key)));
        }
        [0.0, end].into_iter().try_for_each(|time| self.at(time).map(drop)).map_err(Error::into_refusal)
    }

    /// The times after `start` and up to `end` at which the value jumps, in order.
    pub fn jumps(&self, start: f64, end: f64) -> Vec<f64> {
        let curve = match &self.kind {
            Kind::Constant(_) => return Vec::new(),
            Kind::Formula(formula) => return formula.jumps("t", start, end),
            Kind::Curve(curve) => curve,
        };
        let points: Vec<_> = curve.points(start.next_up(), end).collect();
        let by_time = points.chunk_by(|one, other| one.0 == other.0);
        by_time.filter(|points| points[0].1 != points[points.len() - 1].1).map(|points| points[0].0).collect()
    }

    /// The times between `start` and `end` at which a curve has a point, in order.
    pub fn points(&self, start: f64, end: f64) -> Vec<f64> {
        let points =
            self.curve().into_iter().flat_map(|curve| curve.points(start.next_up(), end.next_down()));
        let mut times: Vec<f64> = points.map(|point| point.0).collect();
        times.dedup();
        times
    }

    /// Over a run from 0 to `end`. For a formula this takes some milliseconds.
    pub fn history(&self, end: f64) -> Result<History> {
        self.check_covers(end)?;
        let curve = match &self.kind {
            Kind::Formula(formula) if formula.uses("t") => {
                outline(formula, end).map_err(|(time, value)| self.not_finite(time, value).into_refusal())?
            }
            _ => {
                let inside =
                    self.curve().into_iter().flat_map(|curve| curve.points(0f64.next_up(), end.next_down()));
                [(0.0, self.at(0.0)?)].into_iter().chain(inside).chain([(end, self.before(end)?)]).collect()
            }
        };
        Ok(History::new(curve))
    }
}
