//! A curve through time: its units, the times that it covers, and its repeats.

use std::path::PathBuf;

use crate::curve::COLUMN_KEYS;
use crate::{Curve, Limit, Section};
use halite_base::Result;
use halite_base::text::{excerpt, rounded};
use halite_readers::Measurements;

/// The years in each unit; negative for ages, which count backward.
const TIME_UNITS: [(&str, f64); 6] =
    [("yr", 1.0), ("kyr", 1e3), ("myr", 1e6), ("yr bp", -1.0), ("ka bp", -1e3), ("ma bp", -1e6)];
/// A run's clock may pass a curve's end by rounding, up to this part of the curve's span.
const ROUNDING: f64 = 1e-9;

/// What a model counts its time in.
#[derive(Clone, Copy)]
pub enum Calendar {
    OwnUnit,
    /// With the years before the present at t = 0, if the case gives them.
    Years(Option<f64>),
}

#[derive(Clone, Debug)]
pub struct TimeCurve {
    pub path: PathBuf,
    /// In the run's time. With a period, it runs from 0 to that.
    pub curve: Curve,
    pub period: Option<f64>,
    pub has_ages: bool,
}

impl TimeCurve {
    pub fn read(table: &mut Section<'_>, calendar: Calendar) -> Result<Self> {
        let unit_key = matches!(calendar, Calendar::Years(_)).then_some("time_unit");
        let keys: Vec<_> = ["file", "period"].into_iter().chain(COLUMN_KEYS).chain(unit_key).collect();
        table.allow_only(&keys)?;
        let (path, mut rows) = table.measurements("file")?;
        let has_ages = match calendar {
            Calendar::Years(start_age) => convert_to_years(table, &mut rows, start_age)?,
            Calendar::OwnUnit => false,
        };
        let curve = Curve { times: rows.times, values: rows.values };
        let once = Self { path, curve, period: None, has_ages };
        let Some(period) = table.number("period", Limit::Positive)? else { return Ok(once) };
        if !(once.covers(0.0) && once.covers(period)) {
            let ([first, last], path) = (once.curve.span(), once.path.display());
            let cause = format!(
                "{path} covers the times {first} to {last}; extend it from 0 to the period, {period}"
            );
            return Err(table.refuse("period", cause));
        }
        Ok(Self { curve: once.curve.points_from(0.0, period).collect(), period: Some(period), ..once })
    }

    /// The first and last time at which it may be read.
    fn bounds(&self) -> [f64; 2] {
        let [first, last] = self.curve.span();
        [first - ROUNDING * (last - first), last + ROUNDING * (last - first)]
    }

    pub fn covers(&self, time: f64) -> bool {
        let [first, last] = self.bounds();
        self.period.is_some() || (first..=last).contains(&time)
    }

    /// The value on the line that follows the last point which `is_past`. `twin::repeated_curve` is its twin.
    pub fn value(&self, time: f64, is_past: impl Fn(f64) -> bool) -> f64 {
        let Some(period) = self.period else {
            return self.curve.interpolated(self.curve.times.partition_point(|&known| is_past(known)), time);
        };
        // Times are compared as `points` gives them, so that rounding cannot put one on the wrong side of a jump.
        let guess = (time / period).floor();
        let cycle =
            guess - 1.0 + f64::from(is_past(guess * period)) + f64::from(is_past((guess + 1.0) * period));
        let shift = cycle * period;
        self.curve
            .interpolated(self.curve.times.partition_point(|&known| is_past(shift + known)), time - shift)
    }

    /// The curve's points from `start` to `end`, both included.
    pub fn points(&self, start: f64, end: f64) -> impl Iterator<Item = (f64, f64)> {
        let Curve { times, values } = &self.curve;
        let cycles = match self.period {
            Some(period) => (start / period).floor() as i64 - 1..=(end / period).floor() as i64 + 1,
            None => 0..=0,
        };
        cycles.flat_map(move |cycle| {
            let shift = |cycle: i64| cycle as f64 * self.period.unwrap_or(0.0);
            let time = move |known: f64| match self.period {
                Some(period) if known == period => shift(cycle + 1),
                Some(_) => (shift(cycle) + known).min(shift(cycle + 1)),
                None => known,
            };
            let rows = times.partition_point(|&known| time(known) < start)..times.len();
            rows.map(move |row| (time(times[row]), values[row])).take_while(move |point| point.0 <= end)
        })
    }

    /// The body of a CUDA function of `t` and `curves`, to which it adds its rows. It gives NaN outside the curve.
    pub fn to_cuda(&self, curves: &mut Vec<f64>) -> String {
        let rows = format!("curves + {}, {}", curves.len(), self.curve.times.len());
        curves.extend(self.curve.times.iter().chain(&self.curve.values));
        if self.period.is_some() {
            return format!("return twin::repeated_curve({rows}, t);");
        }
        let ([first, last], nan) =
            (self.bounds().map(crate::formula::cuda_number), crate::formula::cuda_number(f64::NAN));
        format!("return t >= {first} && t <= {last} ? twin::curve({rows}, t) : {nan};")
    }
}

/// Puts the rows' times in years since the start, and tells whether they were ages.
fn convert_to_years(table: &Section<'_>, rows: &mut Measurements, start_age: Option<f64>) -> Result<bool> {
    let Some(unit) = table.word("time_unit", &TIME_UNITS.map(|unit| unit.0))? else {
        if names_ages(&rows.time_heading) {
            let heading = excerpt(&rows.time_heading);
            let remedy = "give `yr BP`, `ka BP` or `Ma BP`, or `yr` if they are years since the start";
            return Err(table
                .refuse("time_unit", format!("is missing, but the times are headed `{heading}`; {remedy}")));
        }
        return Ok(false);
    };
    let years = TIME_UNITS[unit].1;
    let has_ages = years < 0.0;
    let start = match start_age {
        None if has_ages => {
            let remedy = "give run.start_age, the years before the present at which the run starts";
            return Err(table.refuse("time_unit", format!("counts ages; {remedy}")));
        }
        Some(start_age) if has_ages => start_age,
        _ => 0.0,
    };
    for time in &mut rows.times {
        // In binary, 16.1 thousand years are not quite 16,100.
        *time = start + rounded(*time * years, 15).parse().unwrap_or(f64::INFINITY);
    }
    if !rows.times.iter().all(|time| time.is_finite()) {
        return Err(table.refuse("time_unit", "makes a time infinite; check the curve's times"));
    }
    if has_ages {
        rows.times.reverse();
        rows.values.reverse();
    }
    Ok(has_ages)
}

fn names_ages(heading: &str) -> bool {
    let mut words = heading.split(|letter: char| !letter.is_alphabetic());
    words.any(|word| word.ends_with("BP") || ["bp", "ka", "Ma"].contains(&word))
}
