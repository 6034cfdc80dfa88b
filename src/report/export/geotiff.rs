//! One frame of a field as an uncompressed GeoTIFF, which is written a strip at a time.

use std::path::Path;

use crate::store::{Indices, Variable};
use halite_base::Result;
use halite_grid::{X, Y};
use halite_output::Signature;
use halite_readers::Map;

const MAKER: &str = "halite export";
pub const SIGNATURE: Signature = Signature { start: b"II", marks: &["halite export\0"] };
const STRIP_CELLS: usize = 1 << 18;
/// From this many bytes on, offsets may not fit in 32 bits, and the file is a BigTIFF.
const BIG_BYTES: usize = 4_000_000_000;

const WIDTH: u16 = 256;
const HEIGHT: u16 = 257;
const BITS_PER_SAMPLE: u16 = 258;
const COMPRESSION: u16 = 259;
const PHOTOMETRIC: u16 = 262;
const DESCRIPTION: u16 = 270;
const STRIP_OFFSETS: u16 = 273;
const SAMPLES_PER_PIXEL: u16 = 277;
const ROWS_PER_STRIP: u16 = 278;
const STRIP_BYTES: u16 = 279;
const PLANAR_CONFIGURATION: u16 = 284;
const SOFTWARE: u16 = 305;
const EXTRA_SAMPLES: u16 = 338;
const SAMPLE_FORMAT: u16 = 339;
const PIXEL_SCALE: u16 = 33550;
const TIE_POINTS: u16 = 33922;
const KEY_DIRECTORY: u16 = 34735;
const KEY_TEXTS: u16 = 34737;
const GDAL_METADATA: u16 = 42112;
const GDAL_NO_DATA: u16 = 42113;

/// Whether a field lies over y and x, and at most one more axis besides time, which gives the bands.
pub fn can_hold(field: &Variable<'_>) -> bool {
    match field.axes() {
        [others @ .., (y, _), (x, _)] if matches!([&**x, &**y], ["x", "y"] | ["cell_x", "cell_y"]) => {
            let bands: Vec<_> = others.iter().filter(|axis| axis.0 != "time").collect();
            field.is_real() && bands.len() <= 1 && bands.iter().all(|axis| axis.1 <= u16::MAX.into())
        }
        _ => false,
    }
}

pub struct Raster<'a> {
    field: Variable<'a>,
    map: &'a Map,
    /// The axis of the bands, if there is one.
    band_axis: Option<String>,
    bands: usize,
    value_bytes: usize,
}

impl<'a> Raster<'a> {
    pub fn new(field: Variable<'a>, map: &'a Map) -> Self {
        let (band_axis, bands) =
            field.axes().iter().rev().skip(2).find(|axis| axis.0 != "time").cloned().unzip();
        Self {
            value_bytes: if field.is_single() { 4 } else { 8 },
            field,
            map,
            band_axis,
            bands: bands.unwrap_or(1),
        }
    }

    fn size(&self) -> [usize; 2] {
        self.map.axes.each_ref().map(|axis| axis.centers.len())
    }

    fn strip_rows(&self) -> usize {
        STRIP_CELLS.div_ceil(self.size()[X]).min(self.size()[Y])
    }

    /// Each strip's band and rows, from the north.
    fn strips(&self) -> impl Iterator<Item = (usize, Indices)> {
        let (height, rows) = (self.size()[Y], self.strip_rows());
        (0..self.bands).flat_map(move |band| {
            (1..=height)
                .rev()
                .step_by(rows)
                .map(move |end| (band, Indices::range(end.saturating_sub(rows), end.min(rows))))
        })
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let strips = self.strips().map(|(band, rows)| self.strip(band, rows));
        SIGNATURE.write_parts(path, &mut [Ok(self.head())].into_iter().chain(strips))
    }

    fn strip(&self, band: usize, rows: Indices) -> Result<Vec<u8>> {
        let [(y, _), (x, width)] = self.field.axes().last_chunk().expect("it lies over y and x");
        let band = self.band_axis.as_deref().map(|axis| (axis, Indices::range(band, 1)));
        let chosen: Vec<_> =
            [(&**y, rows), (&**x, Indices::range(0, *width))].into_iter().chain(band).collect();
        let values = self.field.read(&chosen)?;
        let mut bytes = Vec::with_capacity(values.len() * self.value_bytes);
        for row in values.outer_iter().rev() {
            match self.value_bytes {
                4 => row.iter().for_each(|&value| bytes.extend((value as f32).to_le_bytes())),
                _ => row.iter().for_each(|value| bytes.extend(value.to_le_bytes())),
            }
        }
        Ok(bytes)
    }

    /// All that comes before the strips.
    fn head(&self) -> Vec<u8> {
        let ([width, height], [x, y]) = (self.size(), &self.map.axes);
        let lengths: Vec<usize> =
            self.strips().map(|(_, rows)| rows.count * width * self.value_bytes).collect();
        let mut tags = Tags { is_big: lengths.iter().sum::<usize>() > BIG_BYTES, entries: Vec::new() };
        // The maker's name is stored first, so that it lies in the part of the file that a signature reads.
        tags.text(SOFTWARE, MAKER);
        tags.text(DESCRIPTION, &self.title(None));
        for (tag, value) in [(WIDTH, width), (HEIGHT, height), (ROWS_PER_STRIP, self.strip_rows())] {
            tags.longs(tag, &[value]);
        }
        // No compression, black for zero, and one band after another.
        let planar = if self.bands > 1 { 2 } else { 1 };
        for (tag, value) in [(COMPRESSION, 1), (PHOTOMETRIC, 1), (PLANAR_CONFIGURATION, planar)] {
            tags.shorts(tag, &[value]);
        }
        tags.shorts(SAMPLES_PER_PIXEL, &[self.bands as u16]);
        tags.shorts(BITS_PER_SAMPLE, &vec![8 * self.value_bytes as u16; self.bands]);
        tags.shorts(SAMPLE_FORMAT, &vec![3; self.bands]);
        tags.shorts(EXTRA_SAMPLES, &vec![0; self.bands - 1]);
        tags.doubles(PIXEL_SCALE, &[x.step, y.step, 0.0]);
        tags.doubles(
            TIE_POINTS,
            &[0.0, 0.0, 0.0, x.ends()[0] - x.step / 2.0, y.ends()[1] + y.step / 2.0, 0.0],
        );
        add_coordinate_system(&mut tags, self.map);
        tags.text(GDAL_METADATA, &self.band_labels());
        tags.text(GDAL_NO_DATA, "nan");
        tags.longs(STRIP_BYTES, &lengths);
        tags.followed_by(&lengths)
    }

    /// The field's name and frame, and perhaps a band's place.
    fn title(&self, band: Option<usize>) -> String {
        let bands = self.band_axis.as_deref();
        let plane = self.field.axes().iter().rev().take(2).map(|axis| &*axis.0);
        let shown: Vec<&str> = plane.chain(bands.filter(|_| band.is_none())).collect();
        self.field.title(&shown, bands.zip(band))
    }

    fn band_labels(&self) -> String {
        let item = |band, role: &str, text: &str| {
            let (name, text) = (role.to_uppercase(), text.replace(['&', '<', '>'], " "));
            format!("<Item name=\"{name}\" sample=\"{band}\" role=\"{role}\">{text}</Item>")
        };
        let units = self.field.text("units");
        let labels =
            |band| item(band, "description", &self.title(Some(band))) + &item(band, "unittype", &units);
        format!("<GDALMetadata>{}</GDALMetadata>", (0..self.bands).map(labels).collect::<String>())
    }
}

/// A system without a code is given as text, in the way that ESRI began and GDAL reads.
fn add_coordinate_system(tags: &mut Tags, map: &Map) {
    const MODEL_TYPE: u16 = 1024;
    const PIXEL_IS_AREA: [u16; 4] = [1025, 0, 1, 1];
    const GEOGRAPHIC_SYSTEM: u16 = 2048;
    const PROJECTED_SYSTEM: u16 = 3072;
    const PROJECTED_CITATION: u16 = 3073;
    const USER_DEFINED: u16 = 32767;
    let (model, system) = match (map.epsg_code, &map.well_known_text) {
        (Some(code), _) if map.is_geographic => (2, [GEOGRAPHIC_SYSTEM, 0, 1, code]),
        (Some(code), _) => (1, [PROJECTED_SYSTEM, 0, 1, code]),
        (None, Some(text)) => {
            let citation = format!("ESRI PE String = {text}|");
            tags.text(KEY_TEXTS, &citation);
            (USER_DEFINED, [PROJECTED_CITATION, KEY_TEXTS, citation.len() as u16, 0])
        }
        (None, None) => return,
    };
    tags.shorts(
        KEY_DIRECTORY,
        [[1, 1, 0, 3], [MODEL_TYPE, 0, 1, model], PIXEL_IS_AREA, system].as_flattened(),
    );
}

/// A TIFF directory in the making.
struct Tags {
    is_big: bool,
    /// Each tag with its type, its count and its bytes.
    entries: Vec<(u16, u16, usize, Vec<u8>)>,
}

impl Tags {
    fn text(&mut self, tag: u16, text: &str) {
        self.entries.push((tag, 2, text.len() + 1, [text.as_bytes(), &[0]].concat()));
    }

    fn shorts(&mut self, tag: u16, values: &[u16]) {
        if !values.is_empty() {
            self.entries.push((
                tag,
                3,
                values.len(),
                values.iter().flat_map(|it| it.to_le_bytes()).collect(),
            ));
        }
    }

    fn longs(&mut self, tag: u16, values: &[usize]) {
        let bytes = values.iter().flat_map(|&value| self.word(value)).collect();
        self.entries.push((tag, if self.is_big { 16 } else { 4 }, values.len(), bytes));
    }

    fn doubles(&mut self, tag: u16, values: &[f64]) {
        self.entries.push((tag, 12, values.len(), values.iter().flat_map(|it| it.to_le_bytes()).collect()));
    }

    /// An offset or a count.
    fn word(&self, value: usize) -> Vec<u8> {
        (value as u64).to_le_bytes()[..if self.is_big { 8 } else { 4 }].into()
    }

    /// The file up to its strips, which have these lengths.
    fn followed_by(mut self, lengths: &[usize]) -> Vec<u8> {
        // The offsets take the same room whatever they are, so a first draft tells where the strips start.
        self.longs(STRIP_OFFSETS, lengths);
        let start = self.to_bytes().len();
        let offsets: Vec<usize> = lengths
            .iter()
            .scan(start, |next, length| Some(std::mem::replace(next, *next + length)))
            .collect();
        self.entries.pop();
        self.longs(STRIP_OFFSETS, &offsets);
        self.to_bytes()
    }

    /// The header, the values that are too long for their entries, and the directory.
    fn to_bytes(&self) -> Vec<u8> {
        let magic: &[u8] = if self.is_big { b"II+\0\x08\0\0\0" } else { b"II*\0" };
        let (none, width) = (self.word(0), self.word(0).len());
        let (mut file, mut directory) = ([magic, &none].concat(), Vec::new());
        for (tag, kind, count, bytes) in &self.entries {
            let mut value = bytes.clone();
            if bytes.len() > width {
                value = self.word(file.len());
                file.extend(bytes);
                file.resize(file.len().next_multiple_of(8), 0);
            }
            value.resize(width, 0);
            directory.push((
                tag,
                [&tag.to_le_bytes()[..], &kind.to_le_bytes(), &self.word(*count), &value].concat(),
            ));
        }
        directory.sort();
        let start = self.word(file.len());
        file[magic.len()..][..width].copy_from_slice(&start);
        file.extend(&self.word(directory.len())[..if self.is_big { 8 } else { 2 }]);
        file.extend(directory.into_iter().flat_map(|entry| entry.1).chain(none));
        file.resize(file.len().next_multiple_of(8), 0);
        file
    }
}
