use std::io::Cursor;

use png::{BitDepth, ColorType};
use tiff::encoder::compression::{CompressionAlgorithm, Lzw};
use tiff::encoder::{Compression, DeflateLevel, Predictor, TiffEncoder, colortype};
use tiff::tags::Tag;

use super::{Random, Sample, Units, assert_refused, assert_survives_damage};

const TOP_FIRST: [i16; 9] = [7, 8, -1, 4, 5, 6, 1, 2, 3];
const UTM_IN_METERS: [u16; 16] = [1, 1, 0, 3, 1024, 0, 1, 1, 3072, 0, 1, 32605, 3076, 0, 1, 9001];
const NORTH_UP: [(Tag, &[f64]); 2] = [
    (Tag::ModelPixelScaleTag, &[30.0, 20.0, 0.0]),
    (Tag::ModelTiepointTag, &[0.0, 0.0, 0.0, 1000.0, 5000.0, 0.0]),
];

fn in_strips(compression: Compression, placement: &[(Tag, &[f64])], keys: &[u16]) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    let mut tiff = TiffEncoder::new(&mut bytes)
        .unwrap()
        .with_compression(compression)
        .with_predictor(Predictor::Horizontal);
    let mut image = tiff.new_image::<colortype::GrayI16>(3, 3).unwrap();
    image.rows_per_strip(2).unwrap();
    let tags = image.encoder();
    placement.iter().for_each(|&(tag, numbers)| tags.write_tag(tag, numbers).unwrap());
    tags.write_tag(Tag::GeoKeyDirectoryTag, keys).unwrap();
    tags.write_tag(Tag::GdalNodata, "-1").unwrap();
    tags.write_tag(Tag::Unknown(42112), r#"<M><Item role="offset">10</Item><Item role="scale">2</Item></M>"#)
        .unwrap();
    image.write_data(&TOP_FIRST).unwrap();
    bytes.into_inner()
}

/// Four tiles of 16 by 16 bytes, under a header that may say otherwise.
fn in_tiles([columns, rows]: [u32; 2], tile_side: u32, pixel: impl Fn(usize, usize) -> u8) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    let mut tiff = TiffEncoder::new(&mut bytes).unwrap();
    let mut image = tiff.image_directory().unwrap();
    let tiles = [(0, 0), (16, 0), (0, 16), (16, 16)].map(|(left, top)| {
        let tile: Vec<u8> = (0..256).map(|cell| pixel(left + cell % 16, top + cell / 16)).collect();
        let mut packed = Vec::new();
        Lzw.write_to(&mut packed, &tile).unwrap();
        [image.write_data(&packed[..]).unwrap() as u32, packed.len() as u32]
    });
    let sizes = [
        (Tag::ImageWidth, columns),
        (Tag::ImageLength, rows),
        (Tag::TileWidth, tile_side),
        (Tag::TileLength, tile_side),
    ];
    sizes.into_iter().for_each(|(tag, cells)| image.write_tag(tag, cells).unwrap());
    image.write_tag(Tag::BitsPerSample, 8u16).unwrap();
    image.write_tag(Tag::PhotometricInterpretation, 1u16).unwrap();
    image.write_tag(Tag::TileOffsets, &tiles.map(|tile| tile[0])[..]).unwrap();
    image.write_tag(Tag::TileByteCounts, &tiles.map(|tile| tile[1])[..]).unwrap();
    image.write_tag(Tag::Compression, 5u16).unwrap();
    image.finish().unwrap();
    bytes.into_inner()
}

fn picture(color: ColorType, depth: BitDepth, pixels: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut png = png::Encoder::new(&mut bytes, 2, 2);
    png.set_color(color);
    png.set_depth(depth);
    png.write_header().unwrap().write_image_data(pixels).unwrap();
    bytes
}

#[test]
fn geotiffs_are_unpacked_and_placed() {
    for compression in [Compression::Uncompressed, Compression::Lzw, Compression::Deflate(DeflateLevel::Fast)]
    {
        let sample = Sample::new(in_strips(compression, &NORTH_UP, &UTM_IN_METERS));
        sample.assert_holds([3, 3], &[12.0, 14.0, 16.0, 18.0, 20.0, 22.0, 24.0, 26.0, f64::NAN]);
        assert_eq!(sample.spacing(None), Ok(Some([30.0, 20.0])));
        let terrain = sample.terrain().unwrap();
        assert_eq!(terrain.coordinates.unwrap().map(|axis| axis.centers[0]), [1015.0, 4950.0]);
        assert!(
            format!("{:?}", terrain.map.as_ref().unwrap().grid_mapping)
                .contains(r#"central_meridian", Numbers([-153.0])"#)
        );
    }
    let points_in_degrees = [1, 1, 0, 2, 1024, 0, 1, 2, 1025, 0, 1, 2];
    let terrain = Sample::new(in_strips(Compression::Lzw, &NORTH_UP, &points_in_degrees)).terrain().unwrap();
    let [x, _] = terrain.coordinates.unwrap();
    assert_eq!((x.centers[0], &*x.units), (1000.0, "degrees_east"));
}

#[test]
fn a_matrix_may_flip_a_raster_but_not_turn_it() {
    let sample = |shear| {
        let matrix = [[2.0, shear, 0.0, 0.0], [shear, 2.0, 0.0, 0.0], [0.0; 4], [0.0, 0.0, 0.0, 1.0]];
        Sample::new(in_strips(
            Compression::Lzw,
            &[(Tag::ModelTransformationTag, matrix.as_flattened())],
            &UTM_IN_METERS,
        ))
    };
    assert_eq!(sample(0.0).values().unwrap()[..2], [24.0, 26.0]);
    assert_refused(sample(0.1).terrain(), "rotated");
}

#[test]
fn tiles_are_joined_and_may_not_claim_more_than_they_hold() {
    let mut random = Random(3);
    for _ in 0..200 {
        let shape @ [columns, rows] = [17 + random.below(16), 17 + random.below(16)];
        let pixels: Vec<u8> = (0..32 * 32).map(|_| random.below(100) as u8).collect();
        let pixel = |column, row| if column < columns && row < rows { pixels[row * 32 + column] } else { 0 };
        let cells = (0..rows).rev().flat_map(|row| (0..columns).map(move |column| pixel(column, row).into()));
        Sample::new(in_tiles([columns as u32, rows as u32], 16, pixel))
            .assert_holds(shape, &Vec::from_iter(cells));
    }
    assert_refused(Sample::new(in_tiles([1 << 21; 2], 1 << 20, |_, _| 0)).terrain(), "ends before");
}

#[test]
fn a_projection_is_known_by_its_code_or_needs_its_units_stated() {
    let sample = |code| Sample::new(in_strips(Compression::Lzw, &NORTH_UP, &[1, 1, 1, 1, 3072, 0, 1, code]));
    assert_eq!(sample(32605).spacing(None), Ok(Some([30.0, 20.0])));
    assert_refused(sample(1999).spacing(None), "EPSG:1999");
    assert_eq!(sample(1999).spacing(Some(Units::Meters)), Ok(Some([30.0, 20.0])));
}

#[test]
fn an_unknown_vertical_system_is_refused_by_its_code() {
    let sample = Sample::new(in_strips(Compression::Lzw, &NORTH_UP, &[1, 1, 1, 1, 4096, 0, 1, 1999]));
    assert_refused(sample.terrain(), "EPSG:1999");
}

#[test]
fn vertical_units_are_known_by_key_or_by_system() {
    for [key, code] in [[4099, 9002], [4096, 8228]] {
        let sample = Sample::new(in_strips(Compression::Lzw, &NORTH_UP, &[1, 1, 1, 1, key, 0, 1, code]));
        assert_eq!(sample.terrain().unwrap().values_per_meter, 1.0 / 0.3048);
    }
}

#[test]
fn pictures_give_gray_levels_from_the_bottom_row() {
    let sample = |color, depth, pixels: &[u8]| Sample::new(picture(color, depth, pixels));
    sample(ColorType::Grayscale, BitDepth::One, &[0x80, 0x40]).assert_holds([2, 2], &[0.0, 1.0, 1.0, 0.0]);
    sample(ColorType::Grayscale, BitDepth::Sixteen, &[1, 0, 0, 2, 0, 3, 0, 4])
        .assert_holds([2, 2], &[3.0, 4.0, 256.0, 2.0]);
    sample(ColorType::GrayscaleAlpha, BitDepth::Eight, &[1, 0, 2, 9, 3, 9, 4, 9])
        .assert_holds([2, 2], &[3.0, 4.0, f64::NAN, 2.0]);
    sample(ColorType::Rgb, BitDepth::Eight, &[5; 12]).assert_holds([2, 2], &[5.0; 4]);
    assert_refused(sample(ColorType::Rgb, BitDepth::Eight, &[1, 2, 3].repeat(4)).values(), "grayscale");
}

#[test]
fn a_picture_may_not_claim_more_than_it_holds() {
    let mut bytes = Vec::new();
    drop(png::Encoder::new(&mut bytes, 100_000, 100_000).write_header().unwrap());
    assert_refused(Sample::new(bytes).terrain(), "ends before");
}

#[test]
fn damaged_rasters_never_panic() {
    assert_survives_damage(&in_strips(Compression::Lzw, &NORTH_UP, &UTM_IN_METERS));
    assert_survives_damage(&in_strips(Compression::Deflate(DeflateLevel::Fast), &NORTH_UP, &UTM_IN_METERS));
    assert_survives_damage(&in_tiles([18, 17], 16, |column, row| (column + row) as u8));
    assert_survives_damage(&picture(ColorType::Grayscale, BitDepth::Eight, &[1, 2, 3, 4]));
}
