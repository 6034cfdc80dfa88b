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
    /// The age at t = 0, if the file lists ages.
    pub start_age: Option<f64>,
}

impl TimeCurve {
    pub fn read(table: &mut Section<'_>, calendar: Calendar) -> Result<Self> {
        let unit_key = matches!(calendar, Calendar::Years(_)).then_some("time_unit");
        let keys: Vec<_> = ["file", "period"].into_iter().chain(COLUMN_KEYS).chain(unit_key).collect();
        table.allow_only(&keys)?;
        let (path, mut rows) = table.measurements("file")?;
        let start_age = match calendar {
            Calendar::Years(start_age) => convert_to_years(table, &mut rows, start_age)?,
            Calendar::OwnUnit => None,
        };
        let curve = Curve { times: rows.times, values: rows.values };
        let once = Self { path, curve, period: None, start_age };
        let Some(period) = table.number("period", Limit::Positive)? else { return Ok(once) };
        if !(once.covers(0.0) && once.covers(period)) {
            let cause = match start_age {
                Some(_) => once.shortfall(if once.covers(0.0) { period } else { 0.0 }),
                None => format!("{}; extend it from 0 to the period, {period}", once.coverage()),
            };
            return Err(table.refuse("period", cause));
        }
        Ok(Self { curve: once.curve.points_from(0.0, period).collect(), period: Some(period), ..once })
    }

    /// In the file's own terms.
    fn coverage(&self) -> String {
        let ([first, last], path) = (self.curve.span(), self.path.display());
        match self.start_age {
            Some(start) => format!("{path} covers the ages {} to {} yr BP", start - last, start - first),
            None => format!("{path} covers the times {first} to {last}"),
        }
    }

    /// The cause and the remedy, for a time that it does not cover.
    pub fn shortfall(&self, time: f64) -> String {
        let coverage = self.coverage();
        match self.start_age {
            Some(start) => format!(
                "{coverage}, but the run needs {} yr BP; extend the curve, or change run.start_age, which is {start} years",
                start - time
            ),
            None => format!("{coverage}, but the run needs {time}; extend the curve"),
        }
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

/// Puts the rows' times in years since the start. If they were ages, it gives that of the start.
fn convert_to_years(
    table: &Section<'_>,
    rows: &mut Measurements,
    start_age: Option<f64>,
) -> Result<Option<f64>> {
    let unit = table.word("time_unit", &TIME_UNITS.map(|unit| unit.0))?.map(|unit| TIME_UNITS[unit]);
    let has_ages = unit.is_some_and(|unit| unit.1 < 0.0);
    if !has_ages {
        refuse_heading_of_ages(table, &rows.time_heading, unit.is_some(), start_age.is_some())?;
    }
    let Some((_, years)) = unit else { return Ok(None) };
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
    Ok(has_ages.then_some(start))
}

/// Ages that were taken for times since the start would run backward.
fn refuse_heading_of_ages(
    table: &Section<'_>,
    heading: &str,
    has_unit: bool,
    has_start_age: bool,
) -> Result<()> {
    let words = || heading.split(|letter: char| !letter.is_alphabetic());
    let is_before_present = words().any(|word| word.ends_with("BP") || word == "bp");
    let has_unit_of_ages = words().any(|word| ["ka", "Ma"].contains(&word));
    let names_age = words().any(|word| word.eq_ignore_ascii_case("age"));
    let otherwise = if is_before_present || (has_start_age && (has_unit_of_ages || names_age)) {
        "head them `time` if they count from the start"
    } else if has_unit_of_ages && !has_unit {
        "`yr`, `kyr` or `Myr` if they count from the start"
    } else {
        return Ok(());
    };
    let (fault, heading) = (if has_unit { "counts from the start" } else { "is missing" }, excerpt(heading));
    let remedy = format!("give `yr BP`, `ka BP` or `Ma BP`, or {otherwise}");
    Err(table.refuse("time_unit", format!("{fault}, but the times are headed `{heading}`; {remedy}")))
}
