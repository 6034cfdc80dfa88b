//! The files beside a raster that are read with it, under the names that GDAL gives them.

use std::path::{Path, PathBuf};

use super::lines::lines;
use halite_base::{Context, Result};

/// What an `.aux.xml` says of the raster or its first band, in lower case. Viewers add statistics, which do not count.
const AUXILIARY_NAMES: [&str; 6] = ["srs", "geotransform", "nodatavalue", "scale", "offset", "unittype"];

pub struct Sidecars {
    pub world: Option<PathBuf>,
    pub projection: Option<PathBuf>,
    pub auxiliary: Option<PathBuf>,
    pub mask: Option<PathBuf>,
}

impl Sidecars {
    pub fn of(path: &Path) -> Self {
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        let short: String = extension.chars().take(1).chain(extension.chars().last()).collect();
        let appended = |end: &str| beside(&path.with_added_extension(end), end.rsplit('.').next()?);
        Self {
            world: [short + "w", format!("{extension}w"), "wld".into()]
                .iter()
                .find_map(|end| beside(path, end)),
            projection: beside(path, "prj"),
            auxiliary: appended("aux.xml"),
            mask: appended("msk"),
        }
    }
}

/// The file of the same name with another extension, in either case.
fn beside(path: &Path, extension: &str) -> Option<PathBuf> {
    [extension.to_lowercase(), extension.to_uppercase()]
        .map(|end| path.with_extension(end))
        .into_iter()
        .find(|other| other.is_file())
}

/// None if there is no such file, or if it is empty.
pub fn read_beside<T>(path: Option<PathBuf>, read: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
    let Some(path) = path else { return Ok(None) };
    let text =
        lines(&path).and_then(|lines| lines.map(|line| Ok(line?.1 + "\n")).collect::<Result<String>>());
    let value = text.and_then(|text| if text.trim().is_empty() { Ok(None) } else { read(&text).map(Some) });
    value.map_err(|error| error.prefixed(path.display()))
}

/// The names and texts in an `.aux.xml` that bear on the raster's place and values.
pub fn auxiliary_items(xml: &str) -> Result<Vec<(String, String)>> {
    let document =
        roxmltree::Document::parse(xml).or_refuse("this is not whole XML; save it again, or delete it")?;
    let of_raster = document.root_element().children();
    let first_band = of_raster
        .clone()
        .filter(|node| node.has_tag_name("PAMRasterBand") && node.attribute("band") == Some("1"));
    let items = of_raster.chain(first_band.flat_map(|band| band.children())).map(|node| {
        (node.tag_name().name().to_lowercase(), node.text().unwrap_or_default().trim().to_owned())
    });
    Ok(items.filter(|item| AUXILIARY_NAMES.contains(&&*item.0)).collect())
}
