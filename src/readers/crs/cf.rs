//! Coordinate systems as the attributes of a CF grid mapping.

use super::projection::Ellipsoid;
use super::system::Crs;
use super::{epsg, wkt};
use crate::attribute::{Attribute, Attributes};
use crate::units::Unit;

/// PROJ's names for a projection's parameters, each with the attributes that may hold it.
const PARAMETERS: [(&str, &[&str]); 7] = [
    (
        "lon_0",
        &[
            "longitude_of_central_meridian",
            "straight_vertical_longitude_from_pole",
            "longitude_of_projection_origin",
        ],
    ),
    ("lat_0", &["latitude_of_projection_origin"]),
    ("k", &["scale_factor_at_central_meridian", "scale_factor_at_projection_origin"]),
    ("x_0", &["false_easting"]),
    ("y_0", &["false_northing"]),
    ("lonc", &["longitude_of_projection_origin"]),
    ("alpha", &["azimuth_of_central_line"]),
];

/// `meters` is the size of the coordinates' unit, in which the false origin is given.
pub fn read(mapping: &dyn Attributes, meters: f64) -> Crs {
    let text = |names: &[&str]| names.iter().map(|name| mapping.text(name)).find(|text| !text.is_empty());
    let number = |names: &[&str]| names.iter().find_map(|name| mapping.numbers(name).first().copied());
    if let Some(text) = text(&["crs_wkt", "spatial_ref", "esri_pe_string"]) {
        return wkt::read(&text);
    }
    let code =
        text(&["epsg_code"]).and_then(|code| code.to_uppercase().trim_start_matches("EPSG:").parse().ok());
    let code = code.or(number(&["epsg_code"]).map(|code| code as u16));
    if let Some(crs) = code.and_then(epsg::system) {
        return crs;
    }
    let ellipsoid =
        number(&["semi_major_axis", "earth_radius"]).map(|major| match number(&["semi_minor_axis"]) {
            Some(minor) => Ellipsoid { major, minor },
            None => Ellipsoid::flattened(major, number(&["inverse_flattening"]).unwrap_or(0.0)),
        });
    let method = match (&*mapping.text("grid_mapping_name"), text(&["proj4", "proj4text", "proj4_params"])) {
        ("latitude_longitude" | "rotated_latitude_longitude", _) => {
            return Crs { unit: Some(Unit::DEGREE), ellipsoid, ..Crs::default() };
        }
        ("albers_conical_equal_area", _) => "aea",
        ("azimuthal_equidistant", _) => "aeqd",
        ("lambert_azimuthal_equal_area", _) => "laea",
        ("lambert_conformal_conic", _) => "lcc",
        ("lambert_cylindrical_equal_area", _) => "cea",
        ("mercator", _) => "merc",
        ("oblique_mercator", _) => "omerc",
        ("orthographic", _) => "ortho",
        ("polar_stereographic" | "stereographic", _) => "stere",
        ("sinusoidal", _) => "sinu",
        ("transverse_mercator", _) => "tmerc",
        (_, Some(definition)) => return Crs::of_proj(&definition),
        ("", None) => {
            let crs = code.map(|code| Crs::unknown(&format!("EPSG:{code}")));
            return Crs { ellipsoid, ..crs.unwrap_or_default() };
        }
        (other, None) => return Crs::unknown(other),
    };
    let mut definition =
        format!("+proj={method} {}", ellipsoid.map(Ellipsoid::parameters).unwrap_or_default());
    if let parallels @ [first, ..] = &mapping.numbers("standard_parallel")[..] {
        definition += &format!(" +lat_ts={first} +lat_1={first} +lat_2={}", parallels[parallels.len() - 1]);
        // Only the polar one of the two stereographic projections has a standard parallel.
        if method == "stere" {
            definition += &format!(" +lat_0={}", 90f64.copysign(*first));
        }
    }
    // Many files with coordinates in kilometers give the false origin in meters all the same.
    let is_beyond_any_map = |name| number(&[name]).is_some_and(|origin| (meters * origin).abs() >= 1e8);
    let meters =
        if ["false_easting", "false_northing"].into_iter().any(is_beyond_any_map) { 1.0 } else { meters };
    definition.extend(PARAMETERS.iter().filter_map(|(key, names)| {
        let factor = if ["x_0", "y_0"].contains(key) { meters } else { 1.0 };
        Some(format!(" +{key}={}", factor * number(names)?))
    }));
    let crs = Crs::of_proj(&definition);
    Crs { ellipsoid: ellipsoid.or(crs.ellipsoid), datum: text(&["horizontal_datum_name"]), ..crs }
}

/// The well-known text says it all. Degrees and the commonest projection are also spelled out.
pub fn attributes(crs: &Crs) -> Vec<(String, Attribute)> {
    let text = |name: &str, text: Option<String>| Some((name.into(), Attribute::Text(text?)));
    let number = |name: &str, number: Option<f64>| Some((name.into(), Attribute::Numbers(vec![number?])));
    let mercator = crs.projection.as_ref().filter(|projection| {
        projection.parameter("proj") == Some("tmerc")
            && projection.parameter("axis").is_none()
            && crs.unit == Some(Unit::METER)
    });
    let is_geographic = matches!(crs.unit, Some(Unit::Angle { .. }));
    let method = mercator.map(|_| "transverse_mercator").or(is_geographic.then_some("latitude_longitude"));
    let general = [
        text("crs_wkt", crs.well_known_text(None)),
        text("epsg_code", crs.epsg_code.map(|code| format!("EPSG:{code}"))),
        text("grid_mapping_name", method.map(Into::into)),
        text("horizontal_datum_name", crs.datum.clone()),
        number("semi_major_axis", crs.ellipsoid.map(|ellipsoid| ellipsoid.major)),
        number("inverse_flattening", crs.ellipsoid.map(Ellipsoid::inverse_flattening)),
    ];
    let parameters =
        PARAMETERS.iter().map(|(key, names)| number(names[0], mercator?.parameter(key)?.parse().ok()));
    general.into_iter().chain(parameters).flatten().collect()
}
