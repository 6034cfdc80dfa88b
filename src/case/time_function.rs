//! A value that depends on time alone: a number, a formula in t, or a measured curve.

use std::path::PathBuf;

use toml::Value;

use super::{Formula, Limit, Section};
use halite_base::{Error, Result};
use halite_readers::Curve;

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
    Curve(PathBuf, Curve),
}

impl Section<'_> {
    pub fn time_function_or(&mut self, key: &str, default: f64) -> Result<TimeFunction> {
        let kind = match self.get(key) {
            None | Some(Value::Integer(_) | Value::Float(_)) => {
                Kind::Constant(self.number_or(key, Limit::Any, default)?)
            }
            Some(Value::String(text)) => {
                Kind::Formula(Formula::parse_in(&["t"], text).map_err(|cause| self.refuse(key, cause))?)
            }
            Some(Value::Table(_)) => {
                let path = self.table(key, &["file"])?.file_path()?;
                let curve = Curve::read(&path).map_err(|cause| self.refuse(key, cause))?;
                Kind::Curve(path, curve)
            }
            Some(_) => {
                return Err(self.mistyped(key, "a number, a formula in t in quotes or { file = \"...\" }"));
            }
        };
        Ok(TimeFunction { key: self.name(key), kind })
    }
}

impl TimeFunction {
    pub fn path(&self) -> Option<&PathBuf> {
        if let Kind::Curve(path, _) = &self.kind { Some(path) } else { None }
    }

    /// The times of a curve's rows.
    pub fn known_times(&self) -> &[f64] {
        if let Kind::Curve(_, curve) = &self.kind { &curve.times } else { &[] }
    }

    /// Whether before `end` a curve goes through half its range and back within `span`, so that a step may miss it.
    pub fn has_peak_within(&self, span: f64, end: f64) -> bool {
        let Kind::Curve(_, Curve { times, values }) = &self.kind else { return false };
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
            Kind::Formula(formula) => !formula.depends_on_time(),
            Kind::Curve(..) => false,
        }
    }

    /// The body of a CUDA function of `t` and `curves`, with the bits of `at`, or not finite where that
    /// fails. A curve adds its rows to `curves`.
    pub fn to_cuda(&self, curves: &mut Vec<f64>) -> String {
        match &self.kind {
            Kind::Curve(_, Curve { times, values }) => {
                let start = curves.len();
                curves.extend(times.iter().chain(values));
                format!("return twin::curve(curves + {start}, {}, t);", times.len())
            }
            Kind::Formula(formula) if formula.depends_on_time() => formula.to_cuda(),
            _ => format!("return twin::number({:#x}ull);", self.at(0.0).unwrap_or(f64::NAN).to_bits()),
        }
    }

    pub fn at(&self, time: f64) -> Result<f64> {
        let value = match &self.kind {
            Kind::Constant(value) => *value,
            Kind::Formula(formula) => formula.evaluate([0.0, 0.0, 0.0, time]),
            Kind::Curve(path, Curve { times, values }) => {
                let (first, last) = (times[0], times[times.len() - 1]);
                if !(first..=last).contains(&time) {
                    let (key, path) = (&self.key, path.display());
                    return Err(Error::failed(format!(
                        "{key}: {path} covers the times {first} to {last}, but the run needs {time}; extend the curve"
                    )));
                }
                let after = times.partition_point(|&known| known <= time).min(times.len() - 1);
                let part = (time - times[after - 1]) / (times[after] - times[after - 1]);
                values[after - 1] + part * (values[after] - values[after - 1])
            }
        };
        match value.is_finite() {
            true => Ok(value),
            false => Err(Error::failed(format!(
                "{} is {value} at t = {time}; give it a finite value at all times",
                self.key
            ))),
        }
    }
}
