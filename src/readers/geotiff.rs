//! What a TIFF file's tags say of its place on the map and of its values.

use std::path::Path;

use tiff_reader::Ifd;

use super::crs::geokeys::Keys;
use super::placement::{Georeference, rotated};
use super::raster::{Metadata, Raster};
use super::tiff_blocks::DAMAGED;
use super::tiff_pages::Pages;
use super::variable::Variable;
use halite_base::{Context, Error, Result};

const PIXEL_SCALE: u16 = 33550;
const TIE_POINTS: u16 = 33922;
const TRANSFORMATION: u16 = 34264;
const KEY_DIRECTORY: u16 = 34735;
const KEY_NUMBERS: u16 = 34736;
const KEY_TEXTS: u16 = 34737;
const GDAL_METADATA: u16 = 42112;
const GDAL_NO_DATA: u16 = 42113;

pub fn open(path: &Path) -> Result<Raster> {
    let mut pages = Pages::open(path)?;
    let metadata = metadata(&pages.file.ifds()[0], pages.size())?;
    if metadata.no_data.is_some() {
        pages.left_out = f64::NAN;
    }
    let is_single = pages.is_single();
    Raster::open(path, Box::new(pages), Metadata { is_single, ..metadata })
}

fn metadata(ifd: &Ifd, size: [usize; 2]) -> Result<Metadata> {
    let numbers = |code| ifd.tag(code).and_then(|tag| tag.value.as_f64_vec()).unwrap_or_default();
    let text = |code| ifd.tag(code).and_then(|tag| tag.value.as_str());
    let directory =
        ifd.tag(KEY_DIRECTORY).map(|tag| tag.value.as_u16_slice().ok_or_else(|| Error::refused(DAMAGED)));
    let keys = Keys {
        directory: directory.transpose()?.unwrap_or_default(),
        numbers: &numbers(KEY_NUMBERS),
        texts: text(KEY_TEXTS).unwrap_or_default(),
    };
    let (scale, tie) = (numbers(PIXEL_SCALE), numbers(TIE_POINTS));
    let to_center = if keys.pixel_is_point() { 0.0 } else { 0.5 };
    let transform = transform(&scale, &tie, &numbers(TRANSFORMATION))?;
    let georeference =
        transform.map(|transform| Georeference::of_transform(transform, to_center, size)).transpose()?;
    let mut metadata = Metadata { georeference, crs: keys.crs(), ..Metadata::default() };
    if let Some(mark) = text(GDAL_NO_DATA) {
        metadata.set("nodatavalue", mark)?;
    }
    if let Some(xml) = text(GDAL_METADATA) {
        let items =
            roxmltree::Document::parse(xml).or_refuse("its GDAL_METADATA tag is damaged; save it again")?;
        for item in items.descendants().filter(|item| item.attribute("sample").is_none_or(|band| band == "0"))
        {
            let cf_name =
                item.attribute("name").filter(|name| ["positive", "standard_name", "units"].contains(name));
            metadata.set(
                item.attribute("role").or(cf_name).unwrap_or_default(),
                item.text().unwrap_or_default(),
            )?;
        }
    }
    // Beside a vertical system, the third entries map samples to heights.
    if let ([_, _, step, ..], [_, _, sample, _, _, height, ..]) = (&scale[..], &tie[..])
        && keys.has_vertical_system()
        && (metadata.scale, metadata.offset) == (None, None)
    {
        let step = if *step == 0.0 { 1.0 } else { *step };
        metadata.scale = Some(step);
        metadata.offset = Some(height - sample * step).filter(|&offset| offset != 0.0);
    }
    Ok(metadata)
}

/// In the order that GDAL gives its six numbers.
fn transform(scale: &[f64], tie: &[f64], matrix: &[f64]) -> Result<Option<[f64; 6]>> {
    match (scale, tie, matrix) {
        (.., &[dx, x_shear, _, x, y_shear, dy, _, y, ..]) => Ok(Some([x, dx, x_shear, y, y_shear, dy])),
        // The standard and GDAL read this in opposite ways.
        (&[_, dy, ..], ..) if dy < 0.0 => Err(Error::refused(
            "its cell height is negative, which leaves open which row is north; save it again, as with gdalwarp",
        )),
        (&[dx, dy, ..], &[column, row, _, x, y, ..], _) => {
            Ok(Some([x - column * dx, dx, 0.0, y + row * dy, 0.0, -dy]))
        }
        (&[dx, dy, ..], [], _) => Ok(Some([0.0, dx, 0.0, 0.0, 0.0, -dy])),
        ([], [], []) => Ok(None),
        _ => Err(rotated()),
    }
}
