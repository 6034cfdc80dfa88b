//! The values of a TIFF raster of one band, read by strips or tiles.

use std::cell::RefCell;
use std::fs::File;
use std::io::BufReader;
use std::ops::Range;
use std::path::Path;

use ndarray::{Array2, ArrayD};
use tiff::decoder::{ChunkType, Decoder, DecodingResult, Limits};
use tiff::tags::Tag;
use tiff::{ColorType, TiffResult};

use super::cells::number;
use super::geokeys::{DAMAGED, Georeference, Tiff};
use super::packing::{MAX_DEFLATE_RATIO, Packing, as_stored_in_f32, ends_early};
use super::placement::{Height, Placement};
use super::{Dimension, Variable};
use halite_base::text::excerpt;
use halite_base::{Context, Error, Result};
use halite_grid::{X, Y};

const GDAL_METADATA: u16 = 42112;
const WHITE_IS_ZERO: u16 = 0;
const FLOATS: u16 = 3;

pub struct GeoTiff {
    /// Columns and rows.
    size: [usize; 2],
    chunk_size: [usize; 2],
    /// Zero for a chunk that was left out, having no data.
    chunk_bytes: Vec<u64>,
    left_out_value: f64,
    packing: Packing,
    georeference: Georeference,
    reader: RefCell<ChunkReader>,
}

struct ChunkReader {
    tiff: Tiff,
    row_bytes: usize,
    /// One strip may be the whole raster, which is asked for slab by slab.
    latest: Option<(usize, DecodingResult)>,
}

impl GeoTiff {
    pub fn open(path: &Path, file_bytes: u64) -> Result<Self> {
        let file = BufReader::new(File::open(path).or_refuse("cannot open the file")?);
        let mut tiff = Decoder::new(file).or_refuse(DAMAGED)?;
        let size = <[u32; 2]>::from(tiff.dimensions().or_refuse(DAMAGED)?).map(|cells| cells as usize);
        let bits = sample_bits(&mut tiff)?;
        let chunk_size = <[u32; 2]>::from(tiff.chunk_dimensions()).map(|cells| cells as usize);
        let row_bytes = chunk_size[X] * bits / 8;
        let chunk_bytes = checked_chunk_bytes(&mut tiff, row_bytes as u64, file_bytes)?;
        let no_data =
            text(&mut tiff, Tag::GdalNodata)?.map(|mark| tag_number("no-data value", &mark)).transpose()?;
        let is_single =
            bits == 32 && tiff.find_tag_unsigned(Tag::SampleFormat).ok().flatten() == Some(FLOATS);
        let marks = |mark| if is_single { as_stored_in_f32(mark) } else { [mark; 2] };
        let metadata = text(&mut tiff, Tag::from_u16_exhaustive(GDAL_METADATA))?.unwrap_or_default();
        let packing = Packing {
            missing: no_data.into_iter().flat_map(marks).collect(),
            wrap: None,
            scale: metadata_item(&metadata, "scale")?,
            offset: metadata_item(&metadata, "offset")?,
        };
        let mut georeference = Georeference::read(&mut tiff, size)?;
        if let Some(units) = metadata_text(&metadata, "unittype") {
            georeference.height.units = units.trim().into();
        }
        Ok(Self {
            size,
            chunk_size,
            chunk_bytes,
            left_out_value: if no_data.is_some() { f64::NAN } else { 0.0 },
            packing,
            georeference,
            // Each chunk's size has been checked against the file's.
            reader: RefCell::new(ChunkReader {
                tiff: tiff.with_limits(Limits::unlimited()),
                row_bytes,
                latest: None,
            }),
        })
    }
}

impl Variable for GeoTiff {
    fn shape(&self) -> Vec<usize> {
        vec![self.size[Y], self.size[X]]
    }

    fn dimensions(&self) -> Vec<Dimension> {
        [Y, X].map(|axis| Dimension::Space { axis, descending: self.georeference.descending[axis] }).into()
    }

    fn read(&self, ranges: &[Range<usize>]) -> Result<ArrayD<f64>> {
        let (rows, columns, [width, height]) = (&ranges[0], &ranges[1], self.chunk_size);
        let mut part = Array2::from_elem((rows.len(), columns.len()), self.left_out_value);
        let mut reader = self.reader.borrow_mut();
        for down in rows.start / height..rows.end.div_ceil(height) {
            for across in columns.start / width..columns.end.div_ceil(width) {
                let index = down * self.size[X].div_ceil(width) + across;
                if self.chunk_bytes[index] == 0 {
                    continue;
                }
                let chunk = reader.chunk(index).or_refuse(DAMAGED)?;
                let (top, left) = (down * height, across * width);
                for row in rows.start.max(top)..rows.end.min(top + height) {
                    for column in columns.start.max(left)..columns.end.min(left + width) {
                        part[(row - rows.start, column - columns.start)] =
                            sample(chunk, (row - top) * width + column - left);
                    }
                }
            }
        }
        let mut part = part.into_dyn();
        self.packing.unpack(&mut part);
        Ok(part)
    }

    fn height(&self) -> Height {
        self.georeference.height.clone()
    }

    fn placement(&self, _axes: [usize; 2]) -> Result<Placement> {
        Ok(self.georeference.placement.clone())
    }
}

impl ChunkReader {
    fn chunk(&mut self, index: usize) -> TiffResult<&DecodingResult> {
        let chunk = match self.latest.take().filter(|latest| latest.0 == index) {
            Some((_, chunk)) => chunk,
            None => {
                // With its padding, in one piece: row by row, tiff 0.11 rejects some sound LZW tiles.
                let mut chunk = DecodingResult::U8(Vec::new());
                self.tiff.read_chunk_to_buffer(&mut chunk, index as u32, self.row_bytes)?;
                chunk
            }
        };
        Ok(&self.latest.insert((index, chunk)).1)
    }
}

fn sample(chunk: &DecodingResult, index: usize) -> f64 {
    match chunk {
        DecodingResult::U8(samples) => samples[index].into(),
        DecodingResult::U16(samples) => samples[index].into(),
        DecodingResult::U32(samples) => samples[index].into(),
        DecodingResult::U64(samples) => samples[index] as f64,
        DecodingResult::I8(samples) => samples[index].into(),
        DecodingResult::I16(samples) => samples[index].into(),
        DecodingResult::I32(samples) => samples[index].into(),
        DecodingResult::I64(samples) => samples[index] as f64,
        DecodingResult::F16(samples) => samples[index].into(),
        DecodingResult::F32(samples) => samples[index].into(),
        DecodingResult::F64(samples) => samples[index],
    }
}

fn sample_bits(tiff: &mut Tiff) -> Result<usize> {
    let bands = tiff.find_tag_unsigned::<u16>(Tag::SamplesPerPixel).or_refuse(DAMAGED)?.unwrap_or(1);
    let inverted =
        tiff.find_tag_unsigned(Tag::PhotometricInterpretation).ok().flatten() == Some(WHITE_IS_ZERO);
    if tiff.find_tag_unsigned::<u16>(Tag::Orientation).or_refuse(DAMAGED)?.is_some_and(|corner| corner != 1) {
        return Err(Error::refused(
            "the raster's orientation tag turns or flips it; save it from the top left",
        ));
    }
    match tiff.colortype() {
        Ok(ColorType::Gray(bits @ (8 | 16 | 32 | 64))) if bands == 1 && !inverted => Ok(bits.into()),
        _ => Err(Error::refused(
            "the raster is not one gray band of 8 to 64 bits with black as zero; save the values alone, as with \
             `gdal_translate -b 1 -ot Float32`",
        )),
    }
}

/// The stored length of each chunk, each of which lies in the file and can hold what it should.
fn checked_chunk_bytes(tiff: &mut Tiff, row_bytes: u64, file_bytes: u64) -> Result<Vec<u64>> {
    let max_ratio = match tiff.find_tag_unsigned::<u16>(Tag::Compression).or_refuse(DAMAGED)? {
        None | Some(1) => 1,
        Some(5) => 4096, // LZW
        Some(8 | 32946) => MAX_DEFLATE_RATIO,
        Some(32773) => 64, // PackBits
        Some(_) => {
            return Err(Error::refused(
                "its compression is not LZW, deflate or PackBits; save it with `gdal_translate -co COMPRESS=DEFLATE`",
            ));
        }
    };
    let tags = match tiff.get_chunk_type() {
        ChunkType::Strip => [Tag::StripOffsets, Tag::StripByteCounts],
        ChunkType::Tile => [Tag::TileOffsets, Tag::TileByteCounts],
    };
    let [offsets, lengths] = tags.map(|tag| tiff.get_tag_u64_vec(tag).or_refuse(DAMAGED));
    let (offsets, lengths) = (offsets?, lengths?);
    let is_sound = |(index, (&offset, &length)): (usize, (&u64, &u64))| {
        let unpacked = row_bytes.saturating_mul(tiff.chunk_data_dimensions(index as u32).1.into());
        let is_left_out = offset == 0 && length == 0;
        is_left_out
            || (offset.saturating_add(length) <= file_bytes && unpacked <= length.saturating_mul(max_ratio))
    };
    if lengths.iter().all(|&length| length == 0) || !offsets.iter().zip(&lengths).enumerate().all(is_sound) {
        return Err(ends_early());
    }
    Ok(lengths)
}

fn text(tiff: &mut Tiff, tag: Tag) -> Result<Option<String>> {
    tiff.find_tag(tag).and_then(|value| value.map(|value| value.into_string()).transpose()).or_refuse(DAMAGED)
}

fn tag_number(what: &str, text: &str) -> Result<f64> {
    let fault =
        || format!("its {what}, `{}`, is not a number; set it again, as with gdal_edit", excerpt(text));
    number(text.trim()).ok_or_else(|| Error::refused(fault()))
}

/// From GDAL's `<Item name="SCALE" sample="0" role="scale">0.1</Item>`.
fn metadata_text<'a>(metadata: &'a str, role: &str) -> Option<&'a str> {
    metadata.split_once(&format!("role=\"{role}\""))?.1.split(['>', '<']).nth(1)
}

fn metadata_item(metadata: &str, role: &str) -> Result<Option<f64>> {
    metadata_text(metadata, role).map(|text| tag_number(role, text)).transpose()
}
