//! The samples of one image in a TIFF file, read by strips or tiles.

use std::ops::Range;

use ndarray::Array2;
use tiff_reader::filters::{decompress, fix_endianness_and_predict};
use tiff_reader::ifd::LercAdditionalCompression;
use tiff_reader::{Ifd, TiffFile};

use super::numbers::NumberType;
use super::packing::{MAX_DEFLATE_RATIO, ends_early};
use super::zstandard;
use halite_base::{Context, Error, Result};
use halite_grid::{X, Y};

pub const DAMAGED: &str = "this TIFF file is damaged or unfinished; copy or save it again";
const ORIENTATION: u16 = 274;
const PLAIN: u16 = 1;
const GROUP_4_FAX: u16 = 4;
const DEFLATE: u16 = 8;
const LERC: u16 = 34887;
const ZSTANDARD: u16 = 50000;
/// For codecs that can pack any amount of a constant into a few bytes.
const MAX_BLOCK_BYTES: usize = 1 << 32;

/// Fails with the cause.
type Unpacked = std::result::Result<Vec<u8>, String>;

/// A decoded strip or tile, which is kept because it may hold the whole image.
#[derive(Default)]
pub struct Cache {
    /// Where it starts in the file, and its rows.
    key: Option<(u64, usize)>,
    bytes: Vec<u8>,
}

#[derive(Clone)]
pub struct Image {
    /// Columns and rows.
    pub size: [usize; 2],
    pub bands: usize,
    pub is_planar: bool,
    pub is_single: bool,
    block_size: [usize; 2],
    is_tiled: bool,
    /// Where each block starts in the file, and its length. That is zero for a block that was left out.
    blocks: Vec<(u64, u64)>,
    bits: usize,
    number_type: NumberType,
    compression: u16,
    /// What a LERC block is wrapped in.
    lerc_wrapper: u16,
    predictor: u16,
    lowest_bit_first: bool,
}

impl Image {
    pub fn new(file: &TiffFile, ifd: &Ifd) -> Result<Self> {
        if ifd.tag(ORIENTATION).is_some_and(|corner| corner.value.as_u64() != Some(1)) {
            return Err(Error::refused(
                "the raster's orientation tag turns or flips it; save it from the top left",
            ));
        }
        let (bits, number_type, is_single) = sample_type(ifd)?;
        let (size, is_tiled) = ([ifd.width(), ifd.height()], ifd.is_tiled());
        let (block_size, offsets, lengths) = if is_tiled {
            (
                [ifd.tile_width(), ifd.tile_height()].map(Option::unwrap_or_default),
                ifd.tile_offsets(),
                ifd.tile_byte_counts(),
            )
        } else {
            ([size[X], ifd.rows_per_strip().min(size[Y])], ifd.strip_offsets(), ifd.strip_byte_counts())
        };
        let image = Self {
            size: size.map(|cells| cells as usize),
            bands: ifd.samples_per_pixel().into(),
            is_planar: ifd.planar_configuration() == 2,
            is_single,
            block_size: block_size.map(|cells| cells as usize),
            is_tiled,
            blocks: offsets.into_iter().flatten().zip(lengths.into_iter().flatten()).collect(),
            bits,
            number_type,
            compression: ifd.compression(),
            lerc_wrapper: match ifd
                .lerc_parameters()
                .or_refuse(DAMAGED)?
                .map(|lerc| lerc.additional_compression)
            {
                Some(LercAdditionalCompression::Deflate) => DEFLATE,
                Some(LercAdditionalCompression::Zstd) => ZSTANDARD,
                _ => PLAIN,
            },
            predictor: ifd.predictor(),
            lowest_bit_first: ifd.fill_order() == 2,
        };
        image.check(file.source().len()).map(|()| image)
    }

    /// The image that lies `count` places further on, where plain images follow each other without headers.
    pub fn following(&self, file: &TiffFile, count: usize) -> Result<Self> {
        let shift = (self.row_bytes() * self.size[Y]).saturating_mul(count) as u64;
        let blocks =
            self.blocks.iter().map(|&(start, length)| (start.saturating_add(shift), length)).collect();
        let image = Self { blocks, ..self.clone() };
        if self.compression != PLAIN || self.is_tiled {
            return Err(ends_early());
        }
        image.check(file.source().len()).map(|()| image)
    }

    pub fn is_empty(&self) -> bool {
        self.blocks.iter().all(|block| block.1 == 0)
    }

    /// Every block lies in the file, and can hold what it should.
    fn check(&self, file_bytes: u64) -> Result<()> {
        let max_ratio = max_ratio(self.compression)?;
        if self.size.contains(&0) || self.block_size.contains(&0) || self.bands == 0 {
            return Err(Error::refused(DAMAGED));
        }
        let [across, down] = self.block_counts();
        let is_sound = |(index, &(start, length)): (usize, &(u64, u64))| {
            let unpacked = self.row_bytes().saturating_mul(self.rows_of(index / across % down)) as u64;
            let most = max_ratio.map_or(MAX_BLOCK_BYTES as u64, |ratio| length.saturating_mul(ratio));
            (start, length) == (0, 0) || (start.saturating_add(length) <= file_bytes && unpacked <= most)
        };
        let needed = (across * down).saturating_mul(self.bands / self.block_bands());
        if self.blocks.len() >= needed && self.blocks.iter().enumerate().all(is_sound) {
            Ok(())
        } else {
            Err(ends_early())
        }
    }

    fn block_counts(&self) -> [usize; 2] {
        [X, Y].map(|axis| self.size[axis].div_ceil(self.block_size[axis]))
    }

    fn block_bands(&self) -> usize {
        if self.is_planar { 1 } else { self.bands }
    }

    fn row_bytes(&self) -> usize {
        (self.block_size[X] * self.block_bands() * self.bits).div_ceil(8)
    }

    /// Tiles are padded, but the last strip may be short.
    fn rows_of(&self, down: usize) -> usize {
        let height = self.block_size[Y];
        if self.is_tiled { height } else { height.min(self.size[Y] - down * height) }
    }

    /// The cells of a block that was left out get `left_out`.
    pub fn read(
        &self,
        file: &TiffFile,
        cache: &mut Cache,
        band: usize,
        [rows, columns]: [&Range<usize>; 2],
        left_out: f64,
    ) -> Result<Array2<f64>> {
        let mut part = Array2::from_elem((rows.len(), columns.len()), left_out);
        let ([width, height], [blocks_across, blocks_down]) = (self.block_size, self.block_counts());
        let (plane, band) = if self.is_planar { (band, 0) } else { (0, band) };
        for down in rows.start / height..rows.end.div_ceil(height) {
            for across in columns.start / width..columns.end.div_ceil(width) {
                let (start, length) = self.blocks[(plane * blocks_down + down) * blocks_across + across];
                if length == 0 {
                    continue;
                }
                let key = Some((start, self.rows_of(down)));
                if cache.key != key {
                    let packed = file.source().read_exact_at(start, length as usize).or_refuse(DAMAGED)?;
                    *cache = Cache {
                        key,
                        bytes: self.unpack(file, packed, self.rows_of(down)).or_refuse(DAMAGED)?,
                    };
                }
                let (top, left, stride) =
                    (down * height, across * width, cache.bytes.len() / self.rows_of(down));
                for row in rows.start.max(top)..rows.end.min(top + height) {
                    let bytes = &cache.bytes[(row - top) * stride..];
                    for column in columns.start.max(left)..columns.end.min(left + width) {
                        part[(row - rows.start, column - columns.start)] =
                            self.sample(bytes, (column - left) * self.block_bands() + band);
                    }
                }
            }
        }
        Ok(part)
    }

    fn sample(&self, row: &[u8], index: usize) -> f64 {
        let word = match self.bits {
            _ if self.compression == LERC => return f64::from_ne_bytes(row.as_chunks().0[index]),
            8 => row[index].into(),
            16 => u16::from_ne_bytes(row.as_chunks().0[index]).into(),
            32 => u32::from_ne_bytes(row.as_chunks().0[index]).into(),
            64 => u64::from_ne_bytes(row.as_chunks().0[index]),
            bits => (index * bits..(index + 1) * bits)
                .fold(0, |word, bit| word << 1 | u64::from(row[bit / 8] >> (7 - bit % 8) & 1)),
        };
        self.number_type.decode(word)
    }

    /// The rows of a block in this machine's byte order, or for LERC as `f64`.
    fn unpack(&self, file: &TiffFile, mut packed: Vec<u8>, rows: usize) -> Unpacked {
        if self.lowest_bit_first {
            packed.iter_mut().for_each(|byte| *byte = byte.reverse_bits());
        }
        // Some writers pad the last strip, and a LERC stream may be longer than its samples.
        let limit = (self.row_bytes() * self.block_size[Y]).saturating_mul(2).saturating_add(1 << 16);
        let expand = |codec: u16, packed: Vec<u8>| match codec {
            PLAIN => Ok(packed),
            ZSTANDARD => zstandard::decompress(&packed, limit),
            _ => decompress(codec, &packed, 0, None, limit)
                .map_err(|error| error.to_string().replace(" for strip/tile 0", "")),
        };
        let mut bytes = match self.compression {
            LERC => return self.lerc_samples(&expand(self.lerc_wrapper, packed)?, rows),
            GROUP_4_FAX => self.fax_bits(packed, rows).ok_or("the fax stream is broken")?,
            codec => expand(codec, packed)?,
        };
        if bytes.len() < self.row_bytes() * rows {
            return Err("a strip or tile is short".into());
        }
        bytes.truncate(self.row_bytes() * rows);
        if matches!(self.bits, 8 | 16 | 32 | 64) {
            for row in bytes.chunks_exact_mut(self.row_bytes()) {
                fix_endianness_and_predict(
                    row,
                    self.bits as u16,
                    self.block_bands() as u16,
                    file.byte_order(),
                    self.predictor,
                )
                .map_err(|error| error.to_string())?;
            }
        }
        Ok(bytes)
    }

    /// LERC verifies its own checksum. The cells that it masks have no data.
    fn lerc_samples(&self, blob: &[u8], rows: usize) -> Unpacked {
        let info = lerc_reader::inspect_first(blob).map_err(|error| error.to_string())?;
        let bands = self.block_bands();
        if [info.width, info.height, info.depth].map(|count| count as usize)
            != [self.block_size[X], rows, bands]
        {
            return Err("a LERC block has another shape than its strip or tile".into());
        }
        let block = lerc_reader::decode_first_to_f64(blob).map_err(|error| error.to_string())?;
        let is_masked = |index: usize| block.mask.as_ref().is_some_and(|mask| mask[index / bands] == 0);
        let samples = block
            .pixels
            .iter()
            .enumerate()
            .map(|(index, &sample)| if is_masked(index) { f64::NAN } else { sample });
        Ok(samples.flat_map(f64::to_ne_bytes).collect())
    }

    fn fax_bits(&self, packed: Vec<u8>, rows: usize) -> Option<Vec<u8>> {
        let (width, mut bytes) = (self.block_size[X] as u32, Vec::new());
        fax::decoder::decode_g4(packed.into_iter(), width, Some(rows as u32), |changes| {
            let start = bytes.len();
            bytes.resize(start + width.div_ceil(8) as usize, 0);
            for (column, color) in fax::decoder::pels(changes, width).enumerate() {
                bytes[start + column / 8] |= u8::from(color == fax::Color::Black) << (7 - column % 8);
            }
        })?;
        Some(bytes)
    }
}

/// The bits of a sample, what turns them into a value, and whether that is an `f32`.
fn sample_type(ifd: &Ifd) -> Result<(usize, NumberType, bool)> {
    let (bits, formats) =
        (ifd.bits_per_sample().or_refuse(DAMAGED)?, ifd.sample_format().or_refuse(DAMAGED)?);
    let (first, format) = (usize::from(*bits.first().unwrap_or(&1)), *formats.first().unwrap_or(&1));
    let type_code = match (format, first) {
        _ if bits.iter().any(|&bits| usize::from(bits) != first) => String::new(),
        (1 | 4, 8 | 16 | 32 | 64) => "u8".into(),
        // Samples of 24 bits alone follow the file's byte order.
        (1, 1..32) if first != 24 && ifd.predictor() == 1 => "u8".into(),
        (2 | 3, 8 | 16 | 32 | 64) => format!("{}{}", if format == 2 { 'i' } else { 'f' }, first / 8),
        _ => String::new(),
    };
    let number_type = NumberType::named(&type_code).ok_or_else(|| {
        let kind = if matches!(format, 5 | 6) { "complex numbers" } else { "numbers" };
        Error::refused(format!(
            "its samples are {kind} of {first} bits; save it with `gdal_translate -ot Float32`"
        ))
    })?;
    Ok((first, number_type, type_code == "f4"))
}

/// How many times its own length a stream can unpack to, if there is a bound.
fn max_ratio(compression: u16) -> Result<Option<u64>> {
    let name = match compression {
        PLAIN => return Ok(Some(1)),
        5 => return Ok(Some(4096)), // LZW
        DEFLATE | 32946 => return Ok(Some(MAX_DEFLATE_RATIO)),
        32773 => return Ok(Some(64)), // PackBits
        GROUP_4_FAX | LERC | ZSTANDARD => return Ok(None),
        2 | 3 => "CCITT Group 3",
        6 | 7 => "JPEG",
        34712 => "JPEG 2000",
        34925 => "LZMA",
        50001 => "WebP",
        50002 | 52546 => "JPEG XL",
        _ => "an unknown codec",
    };
    Err(Error::refused(format!(
        "it is compressed with {name} (number {compression}), which halite does not read; save it with \
         `gdal_translate -co COMPRESS=DEFLATE`"
    )))
}
