//! Where a GeoTIFF's tags put it on the map, and in which coordinate system.

use tiff::tags::Tag;

use super::Attribute;
use super::placement::{Height, MapAxis, Placement, rotated};
use halite_base::{Context, Error, Result};
use halite_grid::{X, Y};

pub type Tiff = tiff::decoder::Decoder<std::io::BufReader<std::fs::File>>;

pub const DAMAGED: &str =
    "this TIFF file is damaged or of an unusual kind; save it again, as with gdal_translate";
const MODEL_TYPE: u16 = 1024;
const RASTER_TYPE: u16 = 1025;
const GEOGRAPHIC_SYSTEM: u16 = 2048;
const ANGULAR_UNITS: u16 = 2054;
const PROJECTED_SYSTEM: u16 = 3072;
const LINEAR_UNITS: u16 = 3076;
const VERTICAL_SYSTEM: u16 = 4096;
const VERTICAL_UNITS: u16 = 4099;

const GEOGRAPHIC_MODEL: u16 = 2;
const PIXEL_IS_POINT: u16 = 2;
const USER_DEFINED: u16 = 32767;

pub struct Georeference {
    /// Whether x falls along a row, and y down the rows.
    pub descending: [bool; 2],
    pub placement: Placement,
    pub height: Height,
}

impl Georeference {
    pub fn read(tiff: &mut Tiff, size: [usize; 2]) -> Result<Self> {
        let keys =
            Keys(tiff.find_tag_unsigned_vec(Tag::GeoKeyDirectoryTag).or_refuse(DAMAGED)?.unwrap_or_default());
        let height = keys.height();
        let Some([origin, steps]) = origin_and_steps(tiff)? else {
            return Ok(Self { descending: [false, true], placement: Placement::default(), height });
        };
        let to_center = if keys.get(RASTER_TYPE) == Some(PIXEL_IS_POINT) { 0.0 } else { 0.5 };
        let map_axis = |axis: usize| {
            let lowest_cell = if steps[axis] < 0.0 { size[axis] - 1 } else { 0 };
            let lowest = origin[axis] + steps[axis] * (lowest_cell as f64 + to_center);
            MapAxis::stated(lowest, steps[axis].abs(), size[axis], &keys.units(axis))
        };
        let map_axes = Some([map_axis(X)?, map_axis(Y)?]);
        let placement = Placement { map_axes, source_axes: None, grid_mapping: keys.grid_mapping() };
        Ok(Self { descending: steps.map(|step| step < 0.0), placement, height })
    }
}

/// The map position of the raster's origin, and its change with a column and with a row.
fn origin_and_steps(tiff: &mut Tiff) -> Result<Option<[[f64; 2]; 2]>> {
    let tags = [Tag::ModelPixelScaleTag, Tag::ModelTiepointTag, Tag::ModelTransformationTag];
    let [scale, tie, matrix] = tags.map(|tag| {
        let numbers =
            tiff.find_tag(tag).and_then(|value| value.map_or(Ok(Vec::new()), |value| value.into_f64_vec()));
        numbers.or_refuse(DAMAGED)
    });
    let is_upright = |shear: f64, step: f64| shear.abs() <= 1e-9 * step.abs();
    match (&scale?[..], &tie?[..], &matrix?[..]) {
        (.., &[dx, x_shear, _, x, y_shear, dy, _, y, ..]) => {
            let upright = is_upright(x_shear, dx) && is_upright(y_shear, dy);
            if upright { Ok(Some([[x, y], [dx, dy]])) } else { Err(rotated()) }
        }
        // The standard and GDAL read this in opposite ways.
        (&[_, dy, ..], ..) if dy < 0.0 => Err(Error::refused(
            "its cell height is negative, which leaves open which row is north; save it again, as with gdalwarp",
        )),
        (&[dx, dy, ..], &[column, row, _, x, y, ..], _) => {
            Ok(Some([[x - column * dx, y + row * dy], [dx, -dy]]))
        }
        (&[dx, dy, ..], [], _) => Ok(Some([[0.0; 2], [dx, -dy]])),
        ([], [], []) => Ok(None),
        _ => Err(rotated()),
    }
}

fn unit_name(code: u16) -> String {
    match code {
        9001 => "m".into(),
        9002 => "ft".into(),
        9003 => "US_survey_foot".into(),
        9036 => "km".into(),
        _ => format!("EPSG unit {code}"),
    }
}

/// On NAD83, ETRS89 or WGS 84.
fn is_utm(code: u16) -> bool {
    matches!(code, 26901..=26923 | 25828..=25838 | 32601..=32660 | 32701..=32760)
}

/// A header of four numbers, then for each key its number, where its value is, a count and the value.
struct Keys(Vec<u16>);

impl Keys {
    fn get(&self, key: u16) -> Option<u16> {
        self.0.as_chunks::<4>().0.iter().skip(1).find(|entry| entry[..2] == [key, 0]).map(|entry| entry[3])
    }

    fn is_geographic(&self) -> bool {
        let names_only_a_globe =
            self.get(GEOGRAPHIC_SYSTEM).is_some() && self.get(PROJECTED_SYSTEM).is_none();
        self.get(MODEL_TYPE).map_or(names_only_a_globe, |model| model == GEOGRAPHIC_MODEL)
    }

    fn units(&self, axis: usize) -> String {
        let geographic = self.is_geographic();
        match (geographic, self.get(if geographic { ANGULAR_UNITS } else { LINEAR_UNITS })) {
            (true, None | Some(9102 | 9122)) => ["degrees_east", "degrees_north"][axis].into(),
            (false, None) if self.get(PROJECTED_SYSTEM).is_some_and(is_utm) => "m".into(),
            (false, None) => String::new(),
            (_, Some(code)) => unit_name(code),
        }
    }

    /// Without a database, only the commonest vertical systems are known by their codes.
    fn height(&self) -> Height {
        let system = self.get(VERTICAL_SYSTEM);
        let implied = match system {
            Some(5702 | 6358 | 6360) => Some(9003),
            Some(8228) => Some(9002),
            _ => None,
        };
        let units = self.get(VERTICAL_UNITS).filter(|code| (1..USER_DEFINED).contains(code)).or(implied);
        Height {
            units: units.map(unit_name).unwrap_or_default(),
            is_depth: matches!(system, Some(5715 | 6357 | 6358)),
        }
    }

    /// Spelled out for WGS 84 and its UTM zones. Other systems would need a database, and get their code.
    fn grid_mapping(&self) -> Vec<(String, Attribute)> {
        let geographic = self.is_geographic();
        let code = self.get(if geographic { GEOGRAPHIC_SYSTEM } else { PROJECTED_SYSTEM });
        let code = code.filter(|code| (1..USER_DEFINED).contains(code));
        let mut texts = Vec::from_iter(code.map(|code| ("epsg_code", format!("EPSG:{code}"))));
        let mut numbers = Vec::new();
        if geographic {
            texts.push(("grid_mapping_name", "latitude_longitude".into()));
        }
        if let Some(code @ (32601..=32660 | 32701..=32760)) = code {
            texts.push(("grid_mapping_name", "transverse_mercator".into()));
            numbers.extend([
                ("longitude_of_central_meridian", f64::from(code % 100) * 6.0 - 183.0),
                ("latitude_of_projection_origin", 0.0),
                ("scale_factor_at_central_meridian", 0.9996),
                ("false_easting", 5e5),
                ("false_northing", if code > 32700 { 1e7 } else { 0.0 }),
            ]);
        }
        if let Some(4326 | 32601..=32660 | 32701..=32760) = code {
            texts.push(("horizontal_datum_name", "World Geodetic System 1984".into()));
            numbers.extend([("semi_major_axis", 6_378_137.0), ("inverse_flattening", 298.257_223_563)]);
        }
        let texts = texts.into_iter().map(|(name, text)| (name.into(), Attribute::Text(text)));
        texts
            .chain(numbers.into_iter().map(|(name, value)| (name.into(), Attribute::Numbers(vec![value]))))
            .collect()
    }
}
