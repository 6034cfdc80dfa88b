//! The results of a finished run, and the warnings that they give cause for.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::params::{Params, ScanPoint};
use halite_base::Error;
use halite_output::summary::Results;

/// The share of the power at which the grid is too coarse, or too narrow.
const WARNING_SHARE: f64 = 0.01;

/// The results of one scan point.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Measurements {
    pub power_in: f64,
    pub power_out: f64,
    pub scattered_power: f64,
    pub absorbed_power: f64,
    pub nyquist_fraction: f64,
    pub edge_fraction: f64,
    /// Of the exit field.
    pub hash: u64,
    /// The mean over a spectrum, which need not be the ratio of the mean powers. Release 0.1 did not store it.
    pub transmission: Option<f64>,
}

impl Measurements {
    /// Adds one energy's share to the means.
    pub fn add(&mut self, weight: f64, other: &Self) {
        self.power_in += weight * other.power_in;
        self.power_out += weight * other.power_out;
        self.scattered_power += weight * other.scattered_power;
        self.absorbed_power += weight * other.absorbed_power;
        self.nyquist_fraction += weight * other.nyquist_fraction;
        self.edge_fraction += weight * other.edge_fraction;
        self.hash = self.hash.wrapping_add(other.hash);
        *self.transmission.get_or_insert(0.0) += weight * other.transmission();
    }

    fn transmission(&self) -> f64 {
        self.transmission.unwrap_or(self.power_out / self.power_in)
    }
}

type Column = (&'static str, fn(&ScanPoint, &Measurements) -> f64);

const COLUMNS: [Column; 9] = [
    ("wavelength", |point, _| point.wavelength),
    ("energy", |point, _| point.energy),
    ("power_in", |_, found| found.power_in),
    ("power_out", |_, found| found.power_out),
    ("transmission", |_, found| found.transmission()),
    ("scattered_power", |_, found| found.scattered_power),
    ("absorbed_power", |_, found| found.absorbed_power),
    ("nyquist_fraction", |_, found| found.nyquist_fraction),
    ("edge_fraction", |_, found| found.edge_fraction),
];

pub fn list(params: &Params, points: &[Measurements]) -> Results {
    let entry = |(name, value): Column| {
        let values: Vec<f64> =
            params.scan.points.iter().zip(points).map(|(point, found)| value(point, found)).collect();
        (name.to_owned(), if params.scan.keys.is_empty() { values[0].into() } else { Value::from(values) })
    };
    COLUMNS.map(entry).into_iter().collect()
}

pub fn warnings(params: &Params, points: &[Measurements]) -> Vec<String> {
    let worst = |share: fn(&Measurements) -> f64| {
        Some(points.iter().map(share).fold(0.0, f64::max)).filter(|&share| share > WARNING_SHARE)
    };
    let wave = if params.objects.is_empty() { "power" } else { "scattered power" };
    // Where light spreads by under a third of a sample, it casts shadows: it neither wraps around nor needs its fringes resolved.
    let window = &params.window;
    let spreads = |beyond: f64| {
        params.longest_wavelength() * (window.length() + beyond) > window.finest_spacing().powi(2) / 10.0
    };
    let distances = params.detector.iter().flat_map(|detector| &detector.distances);
    let farthest = distances.map(|&it| params.source.parallel_distance(window, it).abs()).reduce(f64::max);
    let is_shadow = params.far_field.is_none() && !spreads(farthest.unwrap_or(0.0));
    let coarse = worst(|found| found.nyquist_fraction).filter(|_| !is_shadow).map(|share| {
        format!("nyquist_fraction is {share:.3}: that much of the {wave} is near the finest detail that the grid holds; use a finer spacing")
    });
    let narrow = worst(|found| found.edge_fraction).filter(|_| params.absorber.is_none() && spreads(0.0)).map(|share| {
        format!("edge_fraction is {share:.3}: that much of the {wave} is at the window's edge, where it wraps around; unless the case is periodic, widen the grid or add an xray.absorber")
    });
    coarse.into_iter().chain(narrow).collect()
}

pub fn not_finite(params: &Params, point: usize) -> Error {
    let place = match params.scan.index(point) {
        _ if point >= params.scan.points.len() => " of a flat".into(),
        Some(point) => format!(" of scan point {point}"),
        None => String::new(),
    };
    Error::failed(format!(
        "the exit wave{place} is not finite in {}; check that every formula is finite all through its object, with beta 0 or more and fill from 0 to 1",
        params.precision.name()
    ))
}
