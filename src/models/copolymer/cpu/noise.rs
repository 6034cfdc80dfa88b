//! The random flux through a tile's faces. Each face's value is drawn once and kept until the cell
//! on its other side has used it.

use crate::physics::{add_noise, interpolate, random_faces};
use crate::scheme::{Instant, Scheme, at_seam};
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::Rows;
use halite_device::cpu::simd::{Simd, widened};
use halite_grid::{Block, Boundary, Region, X, Y, Z};

pub struct Faces<T> {
    /// The x, y and z faces on the high side of a row's cells.
    high: Rows<f32>,
    /// The y faces below that row, which at the seam are interpolated.
    south: Rows<T>,
    /// The z faces below each of the tile's rows.
    below: Rows<f32>,
}

impl<T: Real> Faces<T> {
    pub fn new(width: usize, rows: usize) -> Result<Self> {
        Ok(Self {
            high: Rows::new(width + 3, 3)?,
            south: Rows::new(width, 1)?,
            below: Rows::new(width, rows)?,
        })
    }

    /// For the tile's part of local row (`j`, `k`). Rows and planes must come in order.
    #[inline(never)]
    pub fn add_noise(
        &mut self,
        simd: Simd,
        scheme: &Scheme<T>,
        now: &Instant<T>,
        tile: &Region,
        [j, k]: [isize; 2],
        sum: &mut [T],
    ) {
        let (width, i, r) = (tile.size()[X], tile.start[X], (j - tile.start[Y]) as usize);
        let (high, south) = (&mut self.high, &mut self.south.row_mut(0)[..width]);
        let draw = |first, count, high: &mut _| {
            draw(simd, &scheme.block, [scheme.seed, now.step], first, count, high)
        };
        let shift = (r == 0 && j == 0 && at_seam(&scheme.block)[0]).then_some(&now.shifts[0]);
        widened(
            simd,
            #[inline(always)]
            || {
                if let Some(shift) = shift {
                    draw([i + shift.whole as isize - 1, -1, k], width + 3, high);
                    for (south, faces) in south.iter_mut().zip(high.row(Y).windows(4)) {
                        *south = interpolate(shift.weights, std::array::from_fn(|n| T::from_f32(faces[n])));
                    }
                } else if r == 0 {
                    draw([i, j - 1, k], width, high);
                    south.iter_mut().zip(high.row(Y)).for_each(|(south, &face)| *south = T::from_f32(face));
                }
                draw([i - 1, j, k], width + 1, high);

                let (west, [east, north, above]) =
                    (&high.row(X)[..width], high.ring(0).map(|row| &row[1..][..width]));
                let (south, below, sum) =
                    (&mut south[..width], &mut self.below.row_mut(r)[..width], &mut sum[..width]);
                for n in 0..width {
                    let high = [T::from_f32(east[n]), T::from_f32(north[n]), T::from_f32(above[n])];
                    let low = [T::from_f32(west[n]), south[n], T::from_f32(below[n])];
                    sum[n] = add_noise(&scheme.coefficients, high, low, sum[n]);
                    south[n] = high[Y];
                }
                below.copy_from_slice(above);
            },
        );
    }
}

/// Draws the high faces of `count` cells from local cell `first` on. The last face of a walled axis, which
/// also stands for the face below its first cell, is closed.
#[inline(never)]
fn draw(
    simd: Simd,
    block: &Block,
    [seed, step]: [u64; 2],
    first: [isize; 3],
    count: usize,
    high: &mut Rows<f32>,
) {
    let (grid, axes) = (&block.grid, &block.axes);
    let mut cell: [isize; 3] = std::array::from_fn(|axis| axes[axis].global(first[axis]));
    let [xs, ys, zs] = high.first_mut();
    let mut done = 0;
    while done < count {
        let run = done..count.min(done + (axes[X].total - cell[X]) as usize);
        let faces = xs[run.clone()].iter_mut().zip(&mut ys[run.clone()]).zip(&mut zs[run.clone()]);
        let number = grid.cell_number(cell);
        widened(
            simd,
            #[inline(always)]
            move || {
                for (n, ((x, y), z)) in faces.enumerate() {
                    [*x, *y, *z] = random_faces(seed, step, number + n as u64);
                }
            },
        );
        if axes[X].boundary == Boundary::Wall && cell[X] + run.len() as isize == axes[X].total {
            xs[run.end - 1] = 0.0;
        }
        (done, cell[X]) = (run.end, 0);
    }
    for (axis, faces) in [(Y, ys), (Z, zs)] {
        let is_at_wall = axes[axis].boundary == Boundary::Wall && cell[axis] == axes[axis].total - 1;
        if axis >= grid.dimensions || is_at_wall {
            faces[..count].fill(0.0);
        }
    }
}
