//! A formula in t as a curve that follows its jumps and its shortest pulses.

use crate::formula::even_times;
use crate::{Curve, Formula, Input};

/// The run is first cut into this many even parts.
const PARTS: usize = 1 << 18;
/// A part is halved while its middle is off its line by more than this much of the formula's size.
const MAX_SAG: f64 = 1e-6;
/// No further round of halving starts with this many points.
const MAX_POINTS: usize = 1 << 20;
/// Beside a switch, rounding may take a value below zero by this much of the formula's size.
const ROUNDING: f64 = 1e-9;

/// From 0 to `end`. Fails with a time and a value that is not finite.
pub fn outline(formula: &Formula, end: f64) -> Result<Curve, (f64, f64)> {
    let mut times = even_times([0.0, end], PARTS);
    if let Some(fault) = points_at(formula, &times).find(|point| !point.1.is_finite()) {
        return Err(fault);
    }
    formula.add_landmarks(&mut times);
    // A landmark may be a single instant without a value, as in sin(t - 1)/(t - 1).
    let mut points: Vec<_> = points_at(formula, &times).filter(|point| point.1.is_finite()).collect();
    let size = halve_bent_parts(formula, &mut points);
    if points.iter().all(|point| point.1 >= -ROUNDING * size) {
        points.iter_mut().for_each(|point| point.1 = point.1.max(0.0));
    }
    Ok(points.into_iter().collect())
}

fn points_at(formula: &Formula, times: &[f64]) -> impl Iterator<Item = (f64, f64)> {
    let mut values = vec![0.0; times.len()];
    formula.evaluate_rows(&[Input::Row(times)], &mut values);
    times.iter().copied().zip(values)
}

/// Gives the formula's size, which the peak of a pulse may show only on the way.
fn halve_bent_parts(formula: &Formula, points: &mut Vec<(f64, f64)>) -> f64 {
    let mut size = points.iter().fold(0.0, |size: f64, point| size.max(point.1.abs()));
    let mut parts: Vec<_> = points.windows(2).map(|ends| [ends[0], ends[1]]).collect();
    while !parts.is_empty() && points.len() < MAX_POINTS {
        parts.retain(|[first, last]| first.0.next_up() < last.0);
        let times: Vec<f64> = parts.iter().map(|[first, last]| first.0.midpoint(last.0)).collect();
        for ([first, last], middle) in std::mem::take(&mut parts).into_iter().zip(points_at(formula, &times))
        {
            if middle.1.is_finite() && (middle.1 - first.1.midpoint(last.1)).abs() > MAX_SAG * size {
                size = size.max(middle.1.abs());
                points.push(middle);
                parts.extend([[first, middle], [middle, last]]);
            }
        }
    }
    points.sort_by(|one, other| one.0.total_cmp(&other.0));
    size
}
