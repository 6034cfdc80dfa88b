//! Well-known text for a coordinate system that its file spelled out in another way.

use super::projection::{Ellipsoid, Projection};
use super::system::Crs;
use crate::units::Unit;
use halite_base::text::joined;

/// A parameter's names in PROJ and in well-known text.
type Parameter = (&'static str, &'static str);

const LATITUDE: Parameter = ("lat_0", "latitude_of_origin");
const MERIDIAN: Parameter = ("lon_0", "central_meridian");
const CENTER: [Parameter; 2] = [("lat_0", "latitude_of_center"), ("lon_0", "longitude_of_center")];
const PARALLELS: [Parameter; 2] = [("lat_1", "standard_parallel_1"), ("lat_2", "standard_parallel_2")];
const TRUE_PARALLEL: Parameter = ("lat_ts", "standard_parallel_1");
const SCALE: Parameter = ("k", "scale_factor");

impl Crs {
    /// The file's own text if it has one. Else the system is described with coordinates in `unit`.
    pub fn well_known_text(&self, unit: Option<Unit>) -> Option<String> {
        if self.wkt.is_some() || self.unknown_horizontal.is_some() {
            return self.wkt.clone();
        }
        match (unit.or(self.unit)?, &self.projection) {
            (Unit::Angle { degrees }, None) => self.globe(degrees),
            (Unit::Length { meters }, Some(projection)) => {
                Some(format!("PROJCS[\"unknown\",{},{}]", self.globe(1.0)?, conversion(projection, meters)))
            }
            _ => None,
        }
    }

    fn globe(&self, degrees: f64) -> Option<String> {
        let ellipsoid @ Ellipsoid { major, .. } = self.ellipsoid?;
        let datum = self.datum.as_deref().unwrap_or("unknown").replace('"', "");
        let shift = if self.datum_shift.is_empty() {
            String::new()
        } else {
            format!(",TOWGS84[{}]", joined(&self.datum_shift, ","))
        };
        Some(format!(
            "GEOGCS[\"{datum}\",DATUM[\"{datum}\",SPHEROID[\"unknown\",{major},{}]{shift}],PRIMEM[\"Greenwich\",0],UNIT[\"{}\",{}]]",
            ellipsoid.inverse_flattening(),
            if degrees == 1.0 { "degree" } else { "unknown" },
            degrees.to_radians()
        ))
    }
}

/// The projection, its parameters and the unit of the map.
fn conversion(projection: &Projection, meters: f64) -> String {
    let unit = format!("UNIT[\"{}\",{meters}]", if meters == 1.0 { "metre" } else { "unknown" });
    let Some((name, parameters)) = method(projection) else {
        // GDAL takes PROJ's own definition from here.
        let definition = projection.definition().replace('"', "");
        return format!(
            "PROJECTION[\"custom_proj4\"],{unit},EXTENSION[\"PROJ4\",\"{definition} +to_meter={meters}\"]"
        );
    };
    let number = |key| projection.parameter(key).and_then(|text| text.parse::<f64>().ok());
    let own = parameters.into_iter().map(|parameter @ (key, name)| {
        (
            name,
            if parameter == SCALE {
                number(key).or(number("k_0")).unwrap_or(1.0)
            } else {
                number(key).unwrap_or(0.0)
            },
        )
    });
    let origin = [("x_0", "false_easting"), ("y_0", "false_northing")];
    let all = own.chain(origin.map(|(key, name)| (name, number(key).unwrap_or(0.0) / meters)));
    let all = joined(all.map(|(name, value)| format!("PARAMETER[\"{name}\",{value}]")), ",");
    format!("PROJECTION[\"{name}\"],{all},{unit}")
}

/// The name and the parameters of a common projection.
fn method(projection: &Projection) -> Option<(&'static str, Vec<Parameter>)> {
    let has = |key| projection.parameter(key).is_some();
    let is_polar =
        projection.parameter("lat_0").is_some_and(|latitude| latitude.trim_start_matches('-') == "90");
    Some(match projection.parameter("proj")? {
        _ if has("axis") || has("pm") => return None,
        "tmerc" => ("Transverse_Mercator", vec![LATITUDE, MERIDIAN, SCALE]),
        "lcc" if has("lat_2") => ("Lambert_Conformal_Conic_2SP", [PARALLELS, [LATITUDE, MERIDIAN]].concat()),
        "lcc" => ("Lambert_Conformal_Conic_1SP", vec![LATITUDE, MERIDIAN, SCALE]),
        "aea" => ("Albers_Conic_Equal_Area", [PARALLELS, CENTER].concat()),
        "laea" => ("Lambert_Azimuthal_Equal_Area", CENTER.into()),
        "merc" if has("lat_ts") => ("Mercator_2SP", vec![TRUE_PARALLEL, MERIDIAN]),
        "merc" => ("Mercator_1SP", vec![MERIDIAN, SCALE]),
        "stere" if is_polar && has("lat_ts") => {
            ("Polar_Stereographic", vec![("lat_ts", LATITUDE.1), MERIDIAN, SCALE])
        }
        "stere" => ("Stereographic", vec![LATITUDE, MERIDIAN, SCALE]),
        "eqc" => ("Equirectangular", vec![TRUE_PARALLEL, LATITUDE, MERIDIAN]),
        "sinu" => ("Sinusoidal", vec![CENTER[1]]),
        _ => return None,
    })
}
