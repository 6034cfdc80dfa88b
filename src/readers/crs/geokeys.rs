//! Coordinate systems in a GeoTIFF's keys.

use super::projection::Ellipsoid;
use super::system::Crs;
use super::{epsg, wkt};
use crate::units::{Height, Unit};
use halite_base::text::joined;

const MODEL_TYPE: u16 = 1024;
const RASTER_TYPE: u16 = 1025;
const CITATION: u16 = 1026;
const GEOGRAPHIC_SYSTEM: u16 = 2048;
const DATUM: u16 = 2050;
const ANGULAR_UNITS: u16 = 2054;
const ELLIPSOID: u16 = 2056;
const SEMI_MAJOR_AXIS: u16 = 2057;
const SEMI_MINOR_AXIS: u16 = 2058;
const INVERSE_FLATTENING: u16 = 2059;
const DATUM_SHIFT: u16 = 2062;
const PROJECTED_SYSTEM: u16 = 3072;
const PROJECTED_CITATION: u16 = 3073;
const PROJECTION: u16 = 3074;
const PROJECTION_METHOD: u16 = 3075;
const LINEAR_UNITS: u16 = 3076;
const VERTICAL_SYSTEM: u16 = 4096;
const VERTICAL_CITATION: u16 = 4097;
const VERTICAL_UNITS: u16 = 4099;

const GEOGRAPHIC_MODEL: u16 = 2;
const GEOCENTRIC_MODEL: u16 = 3;
const PIXEL_IS_POINT: u16 = 2;
const USER_DEFINED: u16 = 32767;

/// PROJ's names for a projection's parameters, each with the keys that may hold it.
const PARAMETERS: [(&str, &[u16]); 9] = [
    ("lat_1", &[3078]),
    ("lat_ts", &[3078]),
    ("lat_2", &[3079]),
    ("lon_0", &[3095, 3080, 3084, 3088]),
    ("lonc", &[3080, 3088]),
    ("lat_0", &LATITUDE_OF_ORIGIN),
    ("k", &[3092, 3093]),
    ("alpha", &[3094]),
    ("gamma", &[3096]),
];
const LATITUDE_OF_ORIGIN: [u16; 3] = [3081, 3085, 3089];
const FALSE_ORIGIN: [(&str, &[u16]); 2] = [("x_0", &[3082, 3086, 3090]), ("y_0", &[3083, 3087, 3091])];

pub struct Keys<'a> {
    /// A header of four numbers, then for each key its number, the tag that holds its value, a count, and
    /// the value or its place in that tag.
    pub directory: &'a [u16],
    pub numbers: &'a [f64],
    pub texts: &'a str,
}

impl Keys<'_> {
    fn entry(&self, key: u16) -> Option<[u16; 4]> {
        self.directory.as_chunks().0.iter().skip(1).find(|entry| entry[0] == key).copied()
    }

    fn short(&self, key: u16) -> Option<u16> {
        self.entry(key).filter(|entry| entry[1] == 0 && entry[3] != 0).map(|entry| entry[3])
    }

    fn code(&self, key: u16) -> Option<u16> {
        self.short(key).filter(|&code| code != USER_DEFINED)
    }

    fn number(&self, keys: &[u16]) -> Option<f64> {
        let entry = keys.iter().find_map(|&key| self.entry(key).filter(|entry| entry[1] != 0))?;
        self.numbers.get(usize::from(entry[3])).copied()
    }

    fn text(&self, key: u16) -> &str {
        let text = |[_, _, count, start]: [u16; 4]| self.texts.get(start.into()..)?.get(..count.into());
        self.entry(key).and_then(text).unwrap_or_default().trim_end_matches('|')
    }

    pub fn pixel_is_point(&self) -> bool {
        self.short(RASTER_TYPE) == Some(PIXEL_IS_POINT)
    }

    pub fn has_vertical_system(&self) -> bool {
        (VERTICAL_SYSTEM..=VERTICAL_UNITS).any(|key| self.entry(key).is_some())
    }

    pub fn crs(&self) -> Crs {
        let names_only_a_globe =
            self.short(GEOGRAPHIC_SYSTEM).is_some() && self.short(PROJECTED_SYSTEM).is_none();
        let crs = match self.short(MODEL_TYPE) {
            Some(GEOCENTRIC_MODEL) => Crs::unknown("geocentric"),
            Some(GEOGRAPHIC_MODEL) => self.geographic(),
            None if names_only_a_globe => self.geographic(),
            _ => self.projected(),
        };
        if !self.has_vertical_system() {
            return crs;
        }
        match self.height() {
            Ok(height) => Crs { height, ..crs },
            Err(name) => Crs { unknown_vertical: Some(name), ..crs },
        }
    }

    /// In meters or radians. The key after a horizontal unit's holds the size of one that has no code.
    fn unit_factor(&self, key: u16) -> Result<Option<f64>, String> {
        let (factor, name) = match self.short(key) {
            None => return Ok(None),
            Some(USER_DEFINED) => (self.number(&[key + 1]), "a user-defined unit of no stated size".into()),
            Some(code) => {
                (epsg::part(&wkt::UNITS, code).and_then(|unit| unit.0.factor()), format!("EPSG unit {code}"))
            }
        };
        factor.filter(|&factor| factor > 0.0).map(Some).ok_or(name)
    }

    fn geographic(&self) -> Crs {
        let crs = self.code(GEOGRAPHIC_SYSTEM).and_then(epsg::system).unwrap_or_default();
        let named_datum = || epsg::part(&["DATUM", "ENSEMBLE"], self.code(DATUM)?)?.1.datum;
        let shift = |[_, _, count, start]: [u16; 4]| self.numbers.get(start.into()..)?.get(..count.into());
        let crs = Crs {
            ellipsoid: crs.ellipsoid.or_else(|| self.ellipsoid()),
            datum: crs.datum.or_else(named_datum),
            datum_shift: self.entry(DATUM_SHIFT).and_then(shift).unwrap_or_default().into(),
            ..crs
        };
        // This is the degree under a second code, which no definition uses.
        let factor =
            if self.short(ANGULAR_UNITS) == Some(9122) { Ok(None) } else { self.unit_factor(ANGULAR_UNITS) };
        match factor {
            Ok(Some(radians)) => Crs { unit: Some(Unit::Angle { degrees: radians.to_degrees() }), ..crs },
            Ok(None) => Crs { unit: crs.unit.or(Some(Unit::DEGREE)), ..crs },
            Err(name) => Crs::unknown(&name),
        }
    }

    fn ellipsoid(&self) -> Option<Ellipsoid> {
        let Some(major) = self.number(&[SEMI_MAJOR_AXIS]) else {
            let by_code = |key, keys: &[&str]| epsg::part(keys, self.code(key)?)?.0.ellipsoid();
            return by_code(ELLIPSOID, &["ELLIPSOID"]).or_else(|| by_code(DATUM, &["DATUM", "ENSEMBLE"]));
        };
        Some(match self.number(&[SEMI_MINOR_AXIS]) {
            Some(minor) => Ellipsoid { major, minor },
            None => Ellipsoid::flattened(major, self.number(&[INVERSE_FLATTENING]).unwrap_or(0.0)),
        })
    }

    fn projected(&self) -> Crs {
        let meters = match self.unit_factor(LINEAR_UNITS) {
            Ok(meters) => meters,
            Err(name) => return Crs::unknown(&name),
        };
        let esri_text = self.text(PROJECTED_CITATION).strip_prefix("ESRI PE String = ");
        let unknown = |code| Crs::unknown(&format!("EPSG:{code}"));
        let crs = match (
            self.code(PROJECTED_SYSTEM),
            esri_text,
            self.short(PROJECTION_METHOD),
            self.code(PROJECTION),
        ) {
            (Some(code), ..) => {
                epsg::system(code).unwrap_or_else(|| Crs { epsg_code: Some(code), ..unknown(code) })
            }
            (_, Some(text), ..) => wkt::read(text),
            (_, _, Some(method), _) => self.spelled_out(method, meters.unwrap_or(1.0)),
            (.., Some(code)) => match epsg::part(&["CONVERSION"], code) {
                Some((_, Crs { projection: Some(projection), ellipsoid, .. })) => {
                    // The register's example of this projection may lie on another ellipsoid.
                    let of_globe = ["+a=", "+b=", "+rf=", "+R=", "+ellps=", "+datum=", "+towgs84="];
                    let words = projection.definition().split(' ');
                    let words = words.filter(|word| !of_globe.iter().any(|key| word.starts_with(key)));
                    self.on_own_globe(&joined(words, " "), ellipsoid)
                }
                Some((_, Crs { unknown_horizontal, .. })) => Crs { unknown_horizontal, ..Crs::default() },
                None => unknown(code),
            },
            _ => Crs::default(),
        };
        Crs { unit: meters.map(|meters| Unit::Length { meters }).or(crs.unit), ..crs }
    }

    /// A projection by GeoTIFF's own number for its method, and its parameters.
    fn spelled_out(&self, method: u16, meters: f64) -> Crs {
        let origin = self.number(&LATITUDE_OF_ORIGIN).unwrap_or(0.0);
        // Of a parameter that is given twice, the first counts.
        let start: &str = match method {
            1 => "tmerc",
            3 => "omerc +no_uoff",
            7 => "merc",
            8 => "lcc",
            9 => &format!("lcc +lat_1={origin}"),
            10 => "laea",
            11 => "aea",
            12 => "aeqd",
            13 => "eqdc",
            14 => "stere",
            15 => &format!("stere +lat_0={} +lat_ts={origin}", 90f64.copysign(origin)),
            16 => "sterea",
            17 => "eqc",
            18 => "cass",
            19 => "gnom",
            20 => "mill +R_A",
            21 => "ortho",
            22 => "poly",
            23 => "robin",
            24 => "sinu",
            26 => "nzmg",
            27 => "tmerc +axis=wsu",
            28 => "cea",
            9815 => "omerc",
            _ => return Crs::unknown(&format!("GeoTIFF's projection method {method}")),
        };
        let parameters =
            PARAMETERS.map(|entry| (entry, 1.0)).into_iter().chain(FALSE_ORIGIN.map(|entry| (entry, meters)));
        let parameters: String = parameters
            .filter_map(|((name, keys), factor)| Some(format!(" +{name}={}", factor * self.number(keys)?)))
            .collect();
        self.on_own_globe(&format!("+proj={start}{parameters}"), None)
    }

    /// A PROJ definition on the file's datum and ellipsoid, or on `fallback` if the file has none.
    fn on_own_globe(&self, definition: &str, fallback: Option<Ellipsoid>) -> Crs {
        let Crs { ellipsoid, datum, datum_shift, .. } = self.geographic();
        let ellipsoid = ellipsoid.or(fallback);
        let body = ellipsoid.map(Ellipsoid::parameters).unwrap_or_default();
        let crs = Crs::of_proj(&format!("{definition} {body}"));
        Crs { ellipsoid: ellipsoid.or(crs.ellipsoid), datum, datum_shift, ..crs }
    }

    /// Fails with the name of a system that may be of heights or of depths.
    fn height(&self) -> Result<Height, String> {
        let own_name = Some(self.text(VERTICAL_CITATION)).filter(|name| !name.is_empty());
        let name =
            own_name.or(self.text(CITATION).rsplit_once(" + ").map(|names| names.1)).unwrap_or_default();
        let height = match self.code(VERTICAL_SYSTEM) {
            // GeoTIFF 1.0 has its own numbers for heights above ellipsoids and some datums.
            None | Some(5001..=5033 | 5101..=5106) => height_by_name(name).unwrap_or_default(),
            Some(code) => epsg::system(code)
                .map(|crs| crs.height)
                .filter(|height| !height.units.is_empty())
                .or_else(|| height_by_name(epsg::name_of_missing(code).unwrap_or(name)))
                .ok_or(format!("EPSG:{code}"))?,
        };
        let units = match self.unit_factor(VERTICAL_UNITS) {
            Ok(Some(meters)) => Unit::Length { meters }.name(),
            Err(name) if height.units.is_empty() => name,
            _ => height.units,
        };
        Ok(Height { units, ..height })
    }
}

/// For a system that the file gives no code, or that the register lacks. Names run as in `MSL depth (ftUS)`.
fn height_by_name(name: &str) -> Option<Height> {
    if let Some(crs) = (!name.is_empty()).then(|| epsg::vertical_system_named(name)).flatten() {
        return Some(crs.height);
    }
    let name = name.to_lowercase();
    let unit = name.rsplit_once('(').map(|parts| parts.1.trim_end_matches(')'));
    let units =
        unit.filter(|unit| unit.contains("ft") || Unit::named(unit).is_ok()).unwrap_or_default().into();
    let is_depth = name.contains("depth");
    (is_depth || name.contains("height")).then_some(Height { units, is_depth })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vertical_code_alone_gives_the_unit_and_the_direction() {
        // In meters upward, as PROJ has them.
        let (foot, survey_foot) = (0.3048, 1200.0 / 3937.0);
        for (code, meters) in [
            (5614, -foot),
            (5831, -1.0),
            (5866, -1.0),
            (6358, -survey_foot),
            (6359, -survey_foot),
            (8050, foot),
            (8051, -foot),
            (8052, survey_foot),
            (8053, -survey_foot),
        ] {
            let crs =
                Keys { directory: &[1, 1, 1, 1, VERTICAL_SYSTEM, 0, 1, code], numbers: &[], texts: "" }.crs();
            assert_eq!(crs.height.values_per_meter(), Ok(1.0 / meters), "{code}");
        }
    }
}
