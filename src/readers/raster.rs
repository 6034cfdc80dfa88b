//! Pictures and maps, with what the files beside them add, as GDAL reads them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use ndarray::ArrayD;

use super::cells::number;
use super::crs::system::Crs;
use super::crs::{cf, wkt};
use super::packing::{Packing, as_stored_in_f32};
use super::placement::{Georeference, Placement};
use super::sidecars::{Sidecars, auxiliary_items, read_beside};
use super::tiff_pages::Pages;
use super::units::{Height, Unit};
use super::variable::{Dimension, Variable};
use halite_base::text::excerpt;
use halite_base::{Error, Result};
use halite_grid::{X, Y};

#[derive(Default)]
pub struct Metadata {
    pub georeference: Option<Georeference>,
    pub crs: Crs,
    pub no_data: Option<f64>,
    /// Whether the samples are 32-bit floats.
    pub is_single: bool,
    pub scale: Option<f64>,
    pub offset: Option<f64>,
    /// Those of CF that bear on heights.
    pub attributes: BTreeMap<String, String>,
}

impl Metadata {
    /// By GDAL's name for a property of a band, in lower case. Other names are passed over.
    pub fn set(&mut self, name: &str, text: &str) -> Result<()> {
        let fault =
            || format!("its {name}, `{}`, is not a number; set it again, as with gdal_edit", excerpt(text));
        let value = || number(text.trim()).map(Some).ok_or_else(|| Error::refused(fault()));
        match name {
            "nodatavalue" => self.no_data = value()?,
            "scale" => self.scale = value()?,
            "offset" => self.offset = value()?,
            "unittype" => _ = self.attributes.insert("units".into(), text.trim().into()),
            "units" | "positive" | "standard_name" => {
                _ = self.attributes.entry(name.into()).or_insert(text.trim().into())
            }
            _ => {}
        }
        Ok(())
    }

    /// What GDAL keeps in an `.aux.xml` counts for more than the raster's own tags.
    fn add_auxiliary(&mut self, xml: &str, size: [usize; 2]) -> Result<()> {
        for (name, text) in auxiliary_items(xml)? {
            match &*name {
                "srs" if !text.is_empty() => self.crs = wkt::read(&text),
                "geotransform" => {
                    self.georeference =
                        Some(Georeference::of_transform(six_numbers(text.split(','))?, 0.5, size)?)
                }
                _ => self.set(&name, &text)?,
            }
        }
        Ok(())
    }
}

pub struct Raster {
    samples: Box<dyn Variable>,
    /// Zero where there are no data.
    mask: Option<Pages>,
    metadata: Metadata,
}

impl Raster {
    pub fn open(path: &Path, samples: Box<dyn Variable>, mut metadata: Metadata) -> Result<Self> {
        let (size, sidecars) = (samples.size(), Sidecars::of(path));
        if metadata.georeference.is_none() {
            metadata.georeference = read_beside(sidecars.world, |text| {
                let [dx, y_shear, x_shear, dy, x, y] = six_numbers(text.split_whitespace())?;
                Georeference::of_transform([x, dx, x_shear, y, y_shear, dy], 0.0, size)
            })?;
        }
        if metadata.crs.unit.is_none() && metadata.georeference.is_some() {
            metadata.crs =
                read_beside(sidecars.projection, |text| Ok(projection_file(text)))?.unwrap_or(metadata.crs);
        }
        read_beside(sidecars.auxiliary, |xml| metadata.add_auxiliary(xml, size))?;
        let open_mask = |path: PathBuf| {
            let mask = Pages::open(&path).map_err(|error| error.prefixed(path.display()))?;
            let fault =
                || format!("its mask, {}, has another shape; save it again, or delete it", path.display());
            (mask.shape() == samples.shape()).then_some(mask).ok_or_else(|| Error::refused(fault()))
        };
        let mask = sidecars.mask.map(open_mask).transpose()?;
        Ok(Self { samples, mask, metadata })
    }
}

impl Variable for Raster {
    fn shape(&self) -> Vec<usize> {
        self.samples.shape()
    }

    /// A lone picture has its top row first. A stack is read as NumPy's array of it would be.
    fn dimensions(&self) -> Vec<Dimension> {
        let outer = vec![Dimension::Unknown; self.shape().len() - 2];
        let plane = match self.metadata.georeference.as_ref().map(|georeference| georeference.descending) {
            None if !outer.is_empty() => [Dimension::Unknown; 2],
            descending => [Y, X].map(|axis| Dimension::Space {
                axis,
                descending: descending.map_or(axis == Y, |both| both[axis]),
            }),
        };
        [outer, plane.into()].concat()
    }

    fn is_plain_picture(&self) -> bool {
        self.metadata.georeference.is_none()
    }

    fn read(&self, ranges: &[Range<usize>]) -> Result<ArrayD<f64>> {
        let mut values = self.samples.read(ranges)?;
        self.packing().unpack(&mut values);
        if let Some(mask) = &self.mask {
            values.zip_mut_with(&mask.read(ranges)?, |value, &mask| {
                *value = if mask == 0.0 { f64::NAN } else { *value }
            });
        }
        Ok(values)
    }

    fn packing(&self) -> Packing {
        let Metadata { no_data, is_single, scale, offset, .. } = self.metadata;
        let marks = |mark| if is_single { as_stored_in_f32(mark) } else { [mark; 2] };
        Packing {
            missing: no_data.into_iter().flat_map(marks).collect(),
            scale,
            offset,
            ..Packing::default()
        }
    }

    fn placement(&self, _axes: [usize; 2]) -> Result<Placement> {
        let Metadata { georeference, crs, attributes, .. } = &self.metadata;
        let map_axes = georeference.as_ref().map(|georeference| georeference.map_axes.clone());
        let height =
            crs.height.clone().overridden_by(|name| attributes.get(name).cloned().unwrap_or_default());
        let grid_mapping = if map_axes.is_some() { cf::attributes(crs) } else { Vec::new() };
        Ok(Placement { grid_mapping, ..Placement::new(map_axes, crs.clone(), height) })
    }
}

fn six_numbers<'a>(words: impl Iterator<Item = &'a str>) -> Result<[f64; 6]> {
    let numbers: Option<Vec<f64>> = words.map(|word| number(word.trim())).collect();
    let fault = || Error::refused("it does not place the raster by six numbers; save it again, or delete it");
    numbers.and_then(|numbers| numbers.try_into().ok()).ok_or_else(fault)
}

/// Well-known text, or ArcInfo's older lines of a keyword and a value.
fn projection_file(text: &str) -> Crs {
    let upper = text.to_uppercase();
    let value = |key: &str| upper.lines().find_map(|line| line.trim_start().strip_prefix(key)).map(str::trim);
    let Some(projection) = value("PROJECTION ") else { return wkt::read(text) };
    let length = |name: &str| match name {
        "FEET" => Some(Unit::Length { meters: 1200.0 / 3937.0 }),
        _ => name.parse().map_or(Unit::named(name).ok().flatten(), |per_meter: f64| {
            Some(Unit::Length { meters: 1.0 / per_meter })
        }),
    };
    let unit = match value("UNITS ").unwrap_or_default() {
        "DD" => Some(Unit::DEGREE),
        "DS" => Some(Unit::Angle { degrees: 1.0 / 3600.0 }),
        other => length(other),
    };
    // These are true to scale, so their parameters do not matter.
    let is_known = ["GEOGRAPHIC", "UTM", "STATEPLANE"].contains(&projection) && unit.is_some();
    let units = value("ZUNITS ")
        .filter(|&name| name != "NO")
        .map(|name| length(name).map_or(name.into(), Unit::name));
    let height = Height { units: units.unwrap_or_default(), is_depth: false };
    Crs { unit, height, ..if is_known { Crs::default() } else { Crs::unknown(projection) } }
}
