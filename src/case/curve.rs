//! A measured function of one variable, and the keys that say how to read it from a file.

use std::path::PathBuf;

use toml::Value;

use super::{Limit, Section};
use halite_base::Result;
use halite_readers::{Column, Measurements};

/// The keys of every curve, beside its file's.
pub(super) const COLUMN_KEYS: [&str; 3] = ["time_column", "column", "scale"];

/// Linear between its points, and constant beyond its ends.
#[derive(Clone, Debug)]
pub struct Curve {
    /// At least two, ascending. One that comes twice is a jump.
    pub times: Vec<f64>,
    pub values: Vec<f64>,
}

impl Curve {
    /// At a jump, the value after it. `twin::curve` is its twin.
    #[inline]
    pub fn at(&self, time: f64) -> f64 {
        self.interpolated(self.times.partition_point(|&known| known <= time), time)
    }

    /// At a jump, the value before it.
    pub fn before(&self, time: f64) -> f64 {
        self.interpolated(self.times.partition_point(|&known| known < time), time)
    }

    /// The value on the line that ends at the point `next`.
    #[inline]
    pub(super) fn interpolated(&self, next: usize, time: f64) -> f64 {
        let Self { times, values } = self;
        if next == 0 || next == times.len() {
            return values[next.saturating_sub(1)];
        }
        let part = (time - times[next - 1]) / (times[next] - times[next - 1]);
        values[next - 1] + part * (values[next] - values[next - 1])
    }

    /// The first and last time.
    pub fn span(&self) -> [f64; 2] {
        [self.times[0], self.times[self.times.len() - 1]]
    }

    /// The points of the part from `start` to `end`, with one at each of those.
    pub(super) fn points_from(&self, start: f64, end: f64) -> impl Iterator<Item = (f64, f64)> {
        let first = self.times.partition_point(|&known| known <= start);
        let inside = (first..self.times.len()).map(|n| (self.times[n], self.values[n]));
        let inside = inside.take_while(move |point| point.0 < end);
        [(start, self.at(start))].into_iter().chain(inside).chain([(end, self.before(end))])
    }
}

impl FromIterator<(f64, f64)> for Curve {
    fn from_iter<I: IntoIterator<Item = (f64, f64)>>(points: I) -> Self {
        let (times, values) = points.into_iter().unzip();
        Self { times, values }
    }
}

impl Section<'_> {
    /// A property's curve and its file, if the key's value is `{ curve = "..." }`.
    pub fn curve(&mut self, key: &str) -> Result<Option<(PathBuf, Curve)>> {
        if self.get(key).is_none_or(|value| value.get("curve").is_none()) {
            return Ok(None);
        }
        let mut table = self.inline_table(key, "a table")?;
        table.allow_only(&["curve", "time_column", "column", "scale"])?;
        let (path, Measurements { times, values, .. }) = table.measurements("curve")?;
        Ok(Some((path, Curve { times, values })))
    }

    /// The scaled rows of the file under `file_key`.
    pub(super) fn measurements(&mut self, file_key: &str) -> Result<(PathBuf, Measurements)> {
        let path = self.path(file_key)?;
        let columns = [self.column("time_column")?, self.column("column")?];
        let mut rows = Measurements::read(&path, columns).map_err(|cause| self.refuse(file_key, cause))?;
        let scale = self.number("scale", Limit::Any)?.unwrap_or(1.0);
        rows.values.iter_mut().for_each(|value| *value *= scale);
        if !rows.values.iter().all(|value| value.is_finite()) {
            return Err(self.refuse("scale", "makes a value infinite; lower it"));
        }
        Ok((path, rows))
    }

    fn column(&self, key: &str) -> Result<Option<Column>> {
        if let Some(Value::String(heading)) = self.get(key) {
            return Ok(Some(Column::Heading(heading.clone())));
        }
        let mistyped = |_| self.mistyped(key, "a column's number, from 1, or its heading in quotes");
        Ok(self.count(key, 1).map_err(mistyped)?.map(|number| Column::Number(number as usize)))
    }
}
