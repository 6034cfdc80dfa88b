//! PNG pictures of gray levels or of labels.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use png::{BitDepth, ColorType, Decoder, OutputInfo, Reader, Transformations};

use super::packing::{MAX_DEFLATE_RATIO, ends_early, has_colors};
use super::raster::{Metadata, Raster};
use super::whole::WholeGrid;
use halite_base::{Context, Error, Result};

const DAMAGED: &str = "this is not a whole PNG file; copy or save it again";

pub fn open(path: &Path, file_bytes: u64) -> Result<Raster> {
    let mut decoder = Decoder::new(BufReader::new(File::open(path).or_refuse("cannot open the file")?));
    decoder.ignore_checksums(false);
    decoder.set_ignore_text_chunk(true);
    let header = decoder.read_header_info().or_refuse(DAMAGED)?;
    let size = [header.width as usize, header.height as usize];
    if header.raw_row_length().saturating_mul(size[1]) as u64 > file_bytes.saturating_mul(MAX_DEFLATE_RATIO) {
        return Err(ends_early());
    }
    let has_labels = header.color_type == ColorType::Indexed || header.bit_depth == BitDepth::One;
    decoder.set_transformations(if has_labels { Transformations::IDENTITY } else { Transformations::EXPAND });
    let reader = decoder.read_info().or_refuse(DAMAGED)?;
    if reader.info().animation_control.is_some_and(|animation| animation.num_frames > 1) {
        return Err(Error::refused(
            "this is an animated PNG; save its frames as numbered files, or as a TIFF stack",
        ));
    }
    let values = WholeGrid::new(size, move || if has_labels { labels(reader) } else { gray_levels(reader) });
    Raster::open(path, Box::new(values), Metadata::default())
}

fn pixels(reader: &mut Reader<BufReader<File>>) -> Result<(Vec<u8>, OutputInfo)> {
    let mut bytes = vec![0; reader.output_buffer_size().ok_or_else(ends_early)?];
    let frame = reader.next_frame(&mut bytes).or_refuse(DAMAGED)?;
    Ok((bytes, frame))
}

/// The bit of a black and white picture, or the place in the palette, whatever color that has.
fn labels(mut reader: Reader<BufReader<File>>) -> Result<Vec<f64>> {
    let (bytes, frame) = pixels(&mut reader)?;
    let bits = frame.bit_depth as usize;
    let label = move |row: &[u8], column: usize| {
        f64::from(row[column * bits / 8] << (column * bits % 8) >> (8 - bits))
    };
    let rows = bytes.chunks_exact(frame.line_size);
    Ok(rows.flat_map(|row| (0..frame.width as usize).map(move |column| label(row, column))).collect())
}

/// A transparent pixel has no data. Many programs store gray pictures with three equal colors.
fn gray_levels(mut reader: Reader<BufReader<File>>) -> Result<Vec<f64>> {
    let (bytes, OutputInfo { color_type: color, bit_depth: depth, .. }) = pixels(&mut reader)?;
    let sample_bytes = if depth == BitDepth::Sixteen { 2 } else { 1 };
    let colors = if matches!(color, ColorType::Rgb | ColorType::Rgba) { 3 } else { 1 };
    let pixels = bytes.chunks_exact(color.samples() * sample_bytes);
    let mut levels = Vec::with_capacity(pixels.len());
    for pixel in pixels {
        let (colors, opacity) = pixel.split_at(colors * sample_bytes);
        let gray = &colors[..sample_bytes];
        if !opacity.is_empty() && opacity.iter().all(|&byte| byte == 0) {
            levels.push(f64::NAN);
        } else if colors.chunks(sample_bytes).all(|color| color == gray) {
            levels.push(gray.iter().fold(0.0, |level, &byte| level * 256.0 + f64::from(byte)));
        } else {
            return Err(has_colors());
        }
    }
    Ok(levels)
}
