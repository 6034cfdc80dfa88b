//! How long a map's meters and degrees are on the ground.

use proj4rs::Proj;

use crate::units::Unit;
use halite_base::text::joined;
use halite_base::{Error, Result};

/// Degrees on any of the Earth's datums are measured on this sphere.
pub const EARTH_RADIUS: f64 = 6_371_000.0;
/// A map whose scale is this near to 1 is taken at its word, so that the cells of UTM and of national grids
/// keep their round sizes. The sphere above is as far from the Earth's true shape.
const TRUE_SCALE_TOLERANCE: f64 = 0.005;
/// How far from a right angle, in degrees, a map's axes may meet on the ground.
const MAX_SKEW: f64 = 10.0;
/// In meters on the map: long against the error of an inverse projection, and short against a planet.
const BASELINE: f64 = 200.0;

/// By its semi-axes, in meters.
#[derive(Clone, Copy, Debug)]
pub struct Ellipsoid {
    pub major: f64,
    pub minor: f64,
}

impl Ellipsoid {
    /// By convention, a sphere has an inverse flattening of zero.
    pub fn flattened(major: f64, inverse_flattening: f64) -> Self {
        Self {
            major,
            minor: if inverse_flattening == 0.0 { major } else { major - major / inverse_flattening },
        }
    }

    pub fn inverse_flattening(self) -> f64 {
        let Self { major, minor } = self;
        if major == minor { 0.0 } else { (major / (major - minor) * 1e9).round() / 1e9 }
    }

    /// Of the sphere on which degrees are measured.
    pub fn radius(self) -> f64 {
        let mean = self.major - (self.major - self.minor) / 3.0;
        if (mean / EARTH_RADIUS - 1.0).abs() < 0.005 { EARTH_RADIUS } else { mean }
    }

    /// As part of a PROJ definition.
    pub fn parameters(self) -> String {
        format!("+a={} +b={}", self.major, self.minor)
    }

    /// Of a point on the surface, from the center. The angles are in radians.
    fn position(self, longitude: f64, latitude: f64) -> [f64; 3] {
        let ((sine, cosine), squared_ratio) = (libm::sincos(latitude), (self.minor / self.major).powi(2));
        let normal = self.major / (cosine * cosine + squared_ratio * sine * sine).sqrt();
        let from_axis = normal * cosine;
        [from_axis * libm::cos(longitude), from_axis * libm::sin(longitude), normal * squared_ratio * sine]
    }
}

/// A PROJ definition that takes meters.
#[derive(Clone, Debug)]
pub struct Projection(String);

impl Projection {
    /// With the unit and the ellipsoid that the definition states.
    pub fn new(definition: &str) -> Option<(Self, Unit, Ellipsoid)> {
        let without = |keys: &[&str]| {
            let words =
                definition.split_whitespace().filter(|word| !keys.iter().any(|key| word.starts_with(key)));
            // This takes the place of any shift that needs a grid file.
            format!("+towgs84=0,0,0 {}", joined(words, " "))
        };
        let stated =
            Proj::from_proj_string(&without(&["+nadgrids="])).ok().filter(|proj| !proj.is_geocent())?;
        let unit =
            if stated.is_latlong() { Unit::DEGREE } else { Unit::Length { meters: stated.to_meter() } };
        // Projections with formulas for spheres alone report a sphere.
        let globe =
            Proj::from_proj_string(&format!("+proj=longlat {}", without(&["+nadgrids=", "+proj="]))).ok()?;
        let (major, minor) = globe.ellipse_parameters();
        Some((Self(without(&["+nadgrids=", "+units=", "+to_meter="])), unit, Ellipsoid { major, minor }))
    }

    /// Without the datum shift that `new` puts first.
    pub fn definition(&self) -> &str {
        self.0.split_once(' ').map_or("", |(_, rest)| rest)
    }

    pub fn parameter(&self, key: &str) -> Option<&str> {
        self.0.split(' ').find_map(|word| word.strip_prefix('+')?.strip_prefix(key)?.strip_prefix('='))
    }

    /// Meters on the ground for each meter on the map, along x and y, at a place on the map.
    pub fn ground_scales(&self, ellipsoid: Ellipsoid, [x, y]: [f64; 2]) -> Result<[f64; 2]> {
        let name = self.parameter("proj").unwrap_or_default();
        let on_ground = |x: f64, y: f64| {
            let [map, globe] = [&self.0, "+proj=longlat"].map(|text| Proj::from_proj_string(text).ok());
            let (longitude, latitude) = proj4rs::adaptors::transform_xy(&map?, &globe?, x, y).ok()?;
            Some(ellipsoid.position(longitude, latitude))
        };
        let dot = |a: [f64; 3], b: [f64; 3]| a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
        let tangent = |dx: f64, dy: f64| {
            let (from, to) = (on_ground(x - dx, y - dy)?, on_ground(x + dx, y + dy)?);
            Some([0, 1, 2].map(|axis| (to[axis] - from[axis]) / BASELINE))
                .filter(|&step| dot(step, step).is_normal())
        };
        let (along_x, along_y) =
            tangent(BASELINE / 2.0, 0.0).zip(tangent(0.0, BASELINE / 2.0)).ok_or_else(|| {
                Error::refused(format!(
                    "its center, ({x}, {y}) m, is not on the map of its projection, `{name}`; correct its \
                     coordinate system, or give `[grid] spacing`"
                ))
            })?;
        let scales = [along_x, along_y].map(|step| dot(step, step).sqrt());
        let skew = libm::asin((dot(along_x, along_y).abs() / (scales[0] * scales[1])).min(1.0)).to_degrees();
        if skew > MAX_SKEW {
            return Err(Error::refused(format!(
                "its projection, `{name}`, shears its cells by {skew:.0}° on the ground; reproject it, as with \
                 gdalwarp to a UTM zone, or give `[grid] spacing`"
            )));
        }
        let is_true = scales.iter().all(|scale| (scale - 1.0).abs() <= TRUE_SCALE_TOLERANCE);
        // The digits that are rounded away depend on the machine's math library.
        Ok(if is_true { [1.0; 2] } else { scales.map(|scale| f64::from(scale as f32)) })
    }
}
