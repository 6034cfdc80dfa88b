//! The results of a finished run, and what is doubtful about them.

use serde_json::Value;

use super::analysis::Findings;
use super::params::{Params, Shot};
use halite_base::Error;
use halite_output::summary::Results;

/// The share of the power at which the grid is too coarse, or too narrow.
const DOUBTFUL_SHARE: f64 = 0.01;

type Column = (&'static str, fn(&Shot, &Findings) -> f64);

const COLUMNS: [Column; 9] = [
    ("wavelength", |shot, _| shot.wavelength),
    ("energy", |shot, _| shot.energy),
    ("power_in", |_, found| found.power_in),
    ("power_out", |_, found| found.power_out),
    ("transmission", |_, found| found.power_out / found.power_in),
    ("scattered_power", |_, found| found.scattered_power),
    ("absorbed_power", |_, found| found.absorbed_power),
    ("nyquist_fraction", |_, found| found.nyquist_fraction),
    ("edge_fraction", |_, found| found.edge_fraction),
];

pub fn list(params: &Params, points: &[Findings]) -> Results {
    let entry = |(name, value): Column| {
        let values: Vec<f64> =
            params.shots.iter().zip(points).map(|(shot, found)| value(shot, found)).collect();
        (name.to_owned(), if params.scan.is_some() { Value::from(values) } else { values[0].into() })
    };
    COLUMNS.map(entry).into_iter().collect()
}

pub fn warnings(params: &Params, points: &[Findings]) -> Vec<String> {
    let worst = |share: fn(&Findings) -> f64| {
        Some(points.iter().map(share).fold(0.0, f64::max)).filter(|&share| share > DOUBTFUL_SHARE)
    };
    let wave = if params.objects.is_empty() { "power" } else { "scattered power" };
    let coarse = worst(|found| found.nyquist_fraction).map(|share| {
        format!("nyquist_fraction is {share:.3}: that much of the {wave} is near the finest detail that the grid holds; use a finer spacing")
    });
    let narrow = worst(|found| found.edge_fraction).filter(|_| params.absorber.is_none()).map(|share| {
        format!("edge_fraction is {share:.3}: that much of the {wave} is at the window's edge, where it wraps around; unless the case is periodic, widen the grid or add an xray.absorber")
    });
    coarse.into_iter().chain(narrow).collect()
}

pub fn not_finite(params: &Params, point: usize) -> Error {
    let place = params.scan.map_or(String::new(), |_| format!(" of scan point {point}"));
    Error::failed(format!(
        "the exit wave{place} is not finite in {}; check that every formula is finite all through its object, with beta 0 or more and fill from 0 to 1",
        params.precision.name()
    ))
}
