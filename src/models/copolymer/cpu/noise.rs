//! The random flux through a tile's faces. Each face's value is drawn once and kept until the cell
//! on its other side has used it.

use crate::physics::{add_noise, random_faces};
use crate::scheme::{Instant, Scheme, at_seam};
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::Rows;
use halite_grid::{Boundary, Region, X, Y, Z};

pub struct Faces<T> {
    /// The x, y and z faces on the high side of a row's cells.
    high: Rows<T>,
    /// The y faces below that row.
    south: Rows<T>,
    /// The z faces below each of the tile's rows.
    below: Rows<T>,
}

impl<T: Real> Faces<T> {
    pub fn new(width: usize, rows: usize) -> Result<Self> {
        Ok(Self {
            high: Rows::new(width + 3, 3)?,
            south: Rows::new(width, 1)?,
            below: Rows::new(width, rows)?,
        })
    }

    /// For row `r` of the tile in local plane `k`. Rows and planes must come in order.
    #[inline(always)]
    pub fn add_noise(
        &mut self,
        scheme: &Scheme<T>,
        now: &Instant<T>,
        tile: &Region,
        r: usize,
        k: isize,
        sum: &mut [T],
    ) {
        let (width, i, j) = (tile.size()[X], tile.start[X], tile.start[Y] + r as isize);
        if r == 0 && j == 0 && at_seam(&scheme.block)[0] {
            let shift = &now.shifts[0];
            self.draw(scheme, now, [i + shift.whole as isize - 1, -1, k], width + 3);
            super::seam::interpolate_row(shift, self.high.row(Y), &mut self.south.row_mut(0)[..width]);
        } else if r == 0 {
            self.draw(scheme, now, [i, j - 1, k], width);
            self.south.row_mut(0)[..width].copy_from_slice(&self.high.row(Y)[..width]);
        }
        self.draw(scheme, now, [i - 1, j, k], width + 1);

        let (west, [east, north, above]) =
            (&self.high.row(X)[..width], self.high.ring(0).map(|row| &row[1..][..width]));
        let (south, sum) = (&mut self.south.row_mut(0)[..width], &mut sum[..width]);
        let below = &mut self.below.row_mut(r)[..width];
        for n in 0..width {
            sum[n] = add_noise(
                &scheme.coefficients,
                [east[n], north[n], above[n]],
                [west[n], south[n], below[n]],
                sum[n],
            );
        }
        south.copy_from_slice(north);
        below.copy_from_slice(above);
    }

    /// Fills `high` for `count` cells from local cell `first` on. The last face of a walled axis,
    /// which also stands for the face below its first cell, is closed.
    #[inline(always)]
    fn draw(&mut self, scheme: &Scheme<T>, now: &Instant<T>, first: [isize; 3], count: usize) {
        let (grid, axes) = (&scheme.block.grid, &scheme.block.axes);
        let mut cell: [isize; 3] = std::array::from_fn(|axis| axes[axis].global(first[axis]));
        let [xs, ys, zs] = self.high.first_mut();
        let mut done = 0;
        while done < count {
            let run = done..count.min(done + (axes[X].total - cell[X]) as usize);
            let faces = xs[run.clone()].iter_mut().zip(&mut ys[run.clone()]).zip(&mut zs[run.clone()]);
            let number = grid.cell_number(cell);
            for (n, ((x, y), z)) in faces.enumerate() {
                let drawn = random_faces(scheme.seed, now.step, number + n as u64);
                (*x, *y, *z) = (T::from_f32(drawn[X]), T::from_f32(drawn[Y]), T::from_f32(drawn[Z]));
            }
            if axes[X].boundary == Boundary::Wall && cell[X] + run.len() as isize == axes[X].total {
                xs[run.end - 1] = T::ZERO;
            }
            (done, cell[X]) = (run.end, 0);
        }
        for (axis, faces) in [(Y, ys), (Z, zs)] {
            if axis >= grid.dimensions
                || (axes[axis].boundary == Boundary::Wall && cell[axis] == axes[axis].total - 1)
            {
                faces[..count].fill(T::ZERO);
            }
        }
    }
}
