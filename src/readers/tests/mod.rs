//! Tests of every format, on files that they make.

mod datasets;
mod netcdf;
mod rasters;
mod text;

use std::fmt::Debug;

use tempfile::NamedTempFile;

use super::{Array, ArrayName, Measurements, Terrain, Units, Wanted};
use halite_base::{Exit, Result};
use halite_grid::{Grid, Region};

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 += 1;
        xxhash_rust::xxh3::xxh3_64(&self.0.to_le_bytes()) as usize % limit
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

struct Sample(NamedTempFile);

impl Sample {
    fn new(bytes: impl AsRef<[u8]>) -> Self {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        Self(file)
    }

    fn name(&self) -> ArrayName {
        ArrayName { path: self.0.path().into(), variable: None, frame: None }
    }

    fn terrain(&self) -> Result<Terrain> {
        Terrain::open(&self.name())
    }

    fn spacing(&self, stated: Option<Units>) -> Result<Option<[f64; 2]>> {
        self.terrain()?.spacing(stated)
    }

    fn curve(&self) -> Result<Measurements> {
        Measurements::read(self.0.path(), [None, None])
    }

    fn part(&self, [columns, rows]: [usize; 2], region: &Region) -> Result<Vec<f64>> {
        let wanted = Wanted { grid: Grid::of_shape([columns, rows, 1]), layer: None };
        let mut values = vec![0.0; region.cells()];
        Array::open(&self.name(), wanted)?.read(region, &mut values).map(|()| values)
    }

    fn values(&self) -> Result<Vec<f64>> {
        let [columns, rows] = self.terrain()?.shape;
        self.part([columns, rows], &Region::of_size([columns, rows, 1]))
    }

    /// `expected` runs from the south-west. Checks the whole, and a part as a rank would read it.
    #[track_caller]
    fn assert_holds(&self, shape @ [columns, rows]: [usize; 2], expected: &[f64]) {
        let content = String::from_utf8_lossy(&std::fs::read(&self.0).unwrap()).into_owned();
        assert_eq!(self.terrain().map(|terrain| terrain.shape), Ok(shape), "{content}");
        assert_eq!(format!("{:?}", self.values().unwrap()), format!("{expected:?}"), "{content}");
        let part = Region::new([1..columns as isize, 0..rows as isize - 1, 0..1]);
        let rows = expected.chunks(columns).take(rows - 1);
        let expected: Vec<_> = rows.flat_map(|row| &row[1..]).collect();
        assert_eq!(format!("{:?}", self.part(shape, &part).unwrap()), format!("{expected:?}"));
    }
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T>, words: &str) {
    let error = result.unwrap_err();
    assert!(
        error.exit == Exit::Refused && error.message.starts_with('/') && error.message.contains(words),
        "{error}"
    );
}

/// Cuts a file at every length, and changes bytes in it. Any answer will do but a panic.
fn assert_survives_damage(bytes: &[u8]) {
    let read = |bytes: &[u8]| {
        let sample = Sample::new(bytes);
        let _ = sample.curve();
        if let Ok(terrain) = sample.terrain() {
            let _ = terrain.spacing(None);
            let _ = sample.part(
                terrain.shape,
                &Region::of_size([terrain.shape[0].min(99), terrain.shape[1].min(99), 1]),
            );
        }
    };
    (0..bytes.len()).for_each(|length| read(&bytes[..length]));
    let mut random = Random(0);
    for _ in 0..1500 {
        let mut damaged = bytes.to_vec();
        for _ in 0..=random.below(3) {
            let (any, telling) = (random.below(256) as u8, random.pick(b"\0\x01\x02\x7F\xFF\n\t\",;.-9e"));
            damaged[random.below(bytes.len())] = random.pick(&[any, telling]);
        }
        read(&damaged);
    }
}
