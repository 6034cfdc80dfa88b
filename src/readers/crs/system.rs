//! A coordinate system, whichever way its file spelled it.

use super::projection::{Ellipsoid, Projection};
use crate::units::{Height, Unit};
use halite_base::text::excerpt;

/// The parts that halite cannot interpret are kept by name, and refused only where they are needed.
#[derive(Clone, Debug, Default)]
pub struct Crs {
    /// Of x and y.
    pub unit: Option<Unit>,
    pub ellipsoid: Option<Ellipsoid>,
    pub projection: Option<Projection>,
    pub unknown_horizontal: Option<String>,
    pub height: Height,
    pub unknown_vertical: Option<String>,
    /// These describe the horizontal system in a run's output.
    pub wkt: Option<String>,
    pub epsg_code: Option<u16>,
    pub datum: Option<String>,
    /// The three or seven parameters that lead from a datum without a name to WGS 84.
    pub datum_shift: Vec<f64>,
}

impl Crs {
    pub fn unknown(name: &str) -> Self {
        Self { unknown_horizontal: Some(excerpt(name)), ..Self::default() }
    }

    /// From a definition such as `+proj=merc +lat_ts=30`.
    pub fn of_proj(definition: &str) -> Self {
        match Projection::new(definition) {
            Some((projection, unit, ellipsoid)) => Self {
                unit: Some(unit),
                ellipsoid: Some(ellipsoid),
                projection: (unit != Unit::DEGREE).then_some(projection),
                ..Self::default()
            },
            None => Self::unknown(definition),
        }
    }
}
