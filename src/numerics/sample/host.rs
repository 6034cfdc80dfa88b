//! A field's values on a region, computed or read by the host's threads.

use halite_base::Result;
use halite_case::Formula;
use halite_device::cpu::Pool;
use halite_grid::{Grid, Precision, Region, View, X, Y, Z};
use halite_readers::PlainPart;

use crate::random::{philox, symmetric_uniform};

/// The cells that a thread takes at once.
const RUN_CELLS: usize = 4096;
/// Starting values are drawn at a step that no run reaches.
pub const START_STEP: u64 = u64::MAX;

/// Values that depend on their place alone.
#[derive(Clone, Copy)]
pub enum Computed<'a> {
    Uniform(f64),
    Formula(&'a Formula),
    /// Uniform within ±`amplitude`.
    Random {
        amplitude: f64,
        seed: u64,
    },
}

pub enum Values<'a> {
    Computed(Computed<'a>, Grid),
    Plain(PlainPart<'a>),
    /// Of the whole region.
    Read(&'a [f64]),
}

/// Where a region's values go.
pub struct Target<'a> {
    pub bytes: &'a mut [u8],
    pub view: View,
    pub precision: Precision,
}

/// Given the place in the region of a run's first cell, and its values, finds the first that is unwanted.
pub type Inspector<'a> = &'a (dyn Fn(usize, &[f64]) -> Option<usize> + Sync);

impl Values<'_> {
    /// Stores them, and returns the first one that `inspect` finds, with its place in the region.
    pub fn store(
        &self,
        pool: &Pool,
        region: &Region,
        to: Target<'_>,
        inspect: Inspector<'_>,
    ) -> Result<Option<(usize, f64)>> {
        if region.is_empty() {
            return Ok(None);
        }
        let (view, size, width) = (to.view, region.size(), to.precision.bytes());
        let span = &mut to.bytes[view.start * width..view.end(size) * width];
        let found = pool.map_chunks(span, RUN_CELLS * width, 1, |chunk, stored| {
            let (mut values, mut room) = ([0.0; RUN_CELLS], [0.0; RUN_CELLS]);
            let (start, mut done) = (chunk * RUN_CELLS, 0);
            let mut found = None;
            while done < stored.len() / width {
                let (first, length) = stretch_at(view, size, start + done);
                let length = length.min(stored.len() / width - done);
                if let Some(first) = first {
                    let values = &mut values[..length];
                    self.get(region, first, values, &mut room[..length])?;
                    found = found.or_else(|| inspect(first, values).map(|n| (first + n, values[n])));
                    round(values, to.precision, &mut stored[done * width..][..length * width]);
                }
                done += length;
            }
            Ok(found)
        });
        found.into_iter().find_map(Result::transpose).transpose()
    }

    /// Those from the region's cell `first` on. `room` is as long as `values`.
    fn get(&self, region: &Region, first: usize, values: &mut [f64], room: &mut [f64]) -> Result<()> {
        match self {
            Self::Read(all) => values.copy_from_slice(&all[first..][..values.len()]),
            Self::Plain(part) => {
                let stored = &mut bytemuck::cast_slice_mut(room)[..values.len() * part.number_type().bytes()];
                part.read(first, stored)?;
                part.number_type().widen(stored, values);
            }
            Self::Computed(computed, grid) => {
                let mut done = 0;
                while done < values.len() {
                    let cell = region.cell_at(first + done);
                    let length = (values.len() - done).min((region.end[X] - cell[X]) as usize);
                    computed.along_x(grid, cell, &mut values[done..][..length], &mut room[..length]);
                    done += length;
                }
            }
        }
        Ok(())
    }
}

impl Computed<'_> {
    /// The twin of `kernels/sample.cu`.
    fn along_x(self, grid: &Grid, first @ [x, y, z]: [isize; 3], values: &mut [f64], xs: &mut [f64]) {
        match self {
            Self::Uniform(value) => values.fill(value),
            Self::Formula(formula) => {
                (x..).zip(&mut *xs).for_each(|(x, center)| *center = grid.center(X, x));
                formula.evaluate_row(xs, [grid.center(Y, y), grid.center(Z, z), 0.0], values);
            }
            Self::Random { amplitude, seed } => {
                for (cell, value) in (grid.cell_number(first)..).zip(values) {
                    *value = amplitude * symmetric_uniform(philox::<10>(seed, START_STEP, cell));
                }
            }
        }
    }
}

/// What lies `offset` values after a box's start: which of its cells, or none in a gap; and how far it goes on so.
fn stretch_at(view: View, size: [usize; 3], offset: usize) -> (Option<usize>, usize) {
    if view == View::dense(view.start, size) {
        return (Some(offset), usize::MAX);
    }
    let (k, in_plane) = (offset / view.plane, offset % view.plane);
    match (in_plane / view.row, in_plane % view.row) {
        (j, _) if j >= size[Y] => (None, view.plane - in_plane),
        (_, i) if i >= size[X] => (None, view.row - i),
        (j, i) => (Some((k * size[Y] + j) * size[X] + i), size[X] - i),
    }
}

fn round(values: &[f64], precision: Precision, stored: &mut [u8]) {
    match precision {
        Precision::F64 => stored.copy_from_slice(bytemuck::cast_slice(values)),
        Precision::F32 => {
            for (single, &value) in stored.as_chunks_mut().0.iter_mut().zip(values) {
                *single = (value as f32).to_ne_bytes();
            }
        }
    }
}
