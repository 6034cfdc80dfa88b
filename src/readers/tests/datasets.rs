use hdf5::File;
use hdf5::types::VarLenAscii;
use ndarray::{Array2, ArrayD, arr2};

use super::{Sample, assert_refused};
use crate::{Array, ArrayName, Terrain, Wanted};
use halite_grid::Grid;

fn written(write: impl FnOnce(&File)) -> Sample {
    let sample = Sample::new([]);
    write(&File::create(&sample.0).unwrap());
    sample
}

fn plane(file: &File) -> hdf5::Dataset {
    file.new_dataset_builder().with_data(&arr2(&[[1, 2], [3, 4], [5, 6]])).create("z").unwrap()
}

#[test]
fn labels_name_the_axes() {
    let sample = written(|file| {
        let labels = ["x", "y"].map(|label| VarLenAscii::from_ascii(label).unwrap());
        plane(file).new_attr_builder().with_data(&labels).create("DIMENSION_LABELS").unwrap();
    });
    sample.assert_holds([3, 2], &[1.0, 3.0, 5.0, 2.0, 4.0, 6.0]);
}

#[test]
fn links_do_not_make_a_variable_several() {
    let sample = written(|file| {
        plane(file);
        file.link_soft("/z", "alias").unwrap();
        file.link_hard("/", "loop").unwrap();
    });
    sample.assert_holds([2, 3], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
}

#[test]
fn an_array_that_was_never_written_is_refused() {
    let sample = written(|file| {
        drop(file.new_dataset::<f32>().chunk([64, 64]).shape([1 << 24, 1 << 24]).create("z").unwrap())
    });
    assert_refused(sample.terrain(), "no values were ever written");
}

#[test]
fn a_compressed_chunk_is_read_from_the_file_once() {
    // Above the cache that HDF5 has by default.
    let values = Array2::from_elem((1200, 1000), 7.0);
    let sample = written(|file| {
        drop(
            file.new_dataset_builder().with_data(&values).chunk(values.dim()).deflate(1).create("z").unwrap(),
        )
    });
    let grid = Grid::of_shape([1000, 1200, 1]);
    let array = Array::open(&sample.name(), Wanted { grid, layer: None }).unwrap();
    let mut row = [0.0; 1000];
    for slab in grid.region().slabs(row.len()).take(2) {
        array.read(&slab, &mut row).unwrap();
        assert_eq!(row, [7.0; 1000]);
        std::fs::write(&sample.0, []).unwrap();
    }
}

#[test]
fn terrain_needs_a_frame_of_an_unmarked_third_axis() {
    let sample = |shape: &[usize]| {
        written(|file| {
            drop(file.new_dataset_builder().with_data(&ArrayD::<f64>::zeros(shape)).create("z").unwrap())
        })
    };
    let first_frame = |sample: Sample| Terrain::open(&ArrayName { frame: Some(0), ..sample.name() });
    assert_refused(sample(&[4, 5, 3]).terrain(), "`frame`");
    assert_eq!(first_frame(sample(&[4, 5, 3])).unwrap().shape, [3, 5]);
    assert_eq!(sample(&[1, 5, 3]).terrain().unwrap().shape, [3, 5]);
    assert_refused(first_frame(sample(&[3, 4, 1])), "squeeze");
}

#[test]
fn a_zstandard_checksum_is_verified() {
    let noise: Vec<u8> = (0..=255).collect();
    let mut packed =
        ruzstd::encoding::compress_to_vec(&noise[..], ruzstd::encoding::CompressionLevel::Uncompressed);
    assert_eq!(crate::zstandard::decompress(&packed, 256), Ok(noise));
    packed[100] ^= 1;
    assert_eq!(crate::zstandard::decompress(&packed, 256), Err("the checksum is wrong".into()));
}
