//! Gray PNG pictures.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use png::{BitDepth, ColorType, Decoder, Reader, Transformations};

use super::packing::{MAX_DEFLATE_RATIO, ends_early};
use super::raster::Raster;
use halite_base::{Context, Error, Result};

const DAMAGED: &str = "this is not a whole PNG file; copy or save it again";

pub fn open(path: &Path, file_bytes: u64) -> Result<Raster> {
    let mut decoder = Decoder::new(BufReader::new(File::open(path).or_refuse("cannot open the file")?));
    decoder.set_transformations(Transformations::EXPAND);
    decoder.set_ignore_text_chunk(true);
    let header = decoder.read_header_info().or_refuse(DAMAGED)?;
    let size = [header.width as usize, header.height as usize];
    if header.raw_row_length().saturating_mul(size[1]) as u64 > file_bytes.saturating_mul(MAX_DEFLATE_RATIO) {
        return Err(ends_early());
    }
    let reader = decoder.read_info().or_refuse(DAMAGED)?;
    Ok(Raster::top_first(size, None, move || gray_levels(reader)))
}

/// A transparent pixel has no data. Many programs store gray pictures with three equal colors.
fn gray_levels(mut reader: Reader<BufReader<File>>) -> Result<Vec<f64>> {
    let mut bytes = vec![0; reader.output_buffer_size().ok_or_else(ends_early)?];
    reader.next_frame(&mut bytes).or_refuse(DAMAGED)?;
    let (color, depth) = reader.output_color_type();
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
            return Err(Error::refused(
                "the picture has colors, which have no one value; save it as grayscale",
            ));
        }
    }
    Ok(levels)
}
