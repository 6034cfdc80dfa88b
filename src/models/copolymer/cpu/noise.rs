//! The random flux through a tile's faces. Each face's level is drawn once and kept until the cell
//! on its other side has used it.

use crate::physics::{CELLS_PER_DRAW, add_noise, add_noise_from_below, interpolate, level, open_faces};
use crate::scheme::{Scheme, at_seam};
use crate::timetable::Instant;
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::Rows;
use halite_device::cpu::simd::{Simd, widened};
use halite_grid::{Region, X, Y, Z};

/// Rows are drawn in lots of this many calls, which fill vectors and leave no remainder.
const LOT: usize = 8;
const LOT_CELLS: usize = LOT * CELLS_PER_DRAW;

/// A row of levels starts at the first cell of the draw that holds the tile's first.
pub struct Faces {
    /// The x faces on the high side of a row's cells, after a lot that ends with the face before them.
    east: Rows<i8>,
    /// The y faces of two rows in turn.
    north: Rows<i8>,
    /// The z faces of each of the tile's rows, for two planes in turn.
    above: Rows<i8>,
    net: Rows<i8>,
    words: Rows<u32>,
}

impl Faces {
    pub fn new(width: usize, rows: usize) -> Result<Self> {
        let cells = (width + CELLS_PER_DRAW).next_multiple_of(LOT_CELLS);
        Ok(Self {
            east: Rows::new(LOT_CELLS + cells, 1)?,
            north: Rows::new(cells, 2)?,
            above: Rows::new(cells, 2 * rows)?,
            net: Rows::new(cells, 1)?,
            words: Rows::new(cells / CELLS_PER_DRAW, 3)?,
        })
    }

    /// For the tile's part of local row (`j`, `k`). Rows and planes must come in order, from the plane below the tile.
    #[inline(never)]
    pub fn add_noise<T: Real>(
        &mut self,
        simd: Simd,
        scheme: &Scheme<T>,
        now: &Instant<T>,
        tile: &Region,
        [j, k]: [isize; 2],
        sum: &mut [T],
    ) {
        let ([x, y, z], width) = (&scheme.block.axes, tile.size()[X]);
        let (first, r) = (x.origin + tile.start[X], (j - tile.start[Y]) as usize);
        let skipped = first as usize % CELLS_PER_DRAW;
        let cells = (skipped + width).next_multiple_of(LOT_CELLS);
        let row = |j| Row { scheme, now, y: y.global(j), z: z.global(k) };
        let is_at_seam = j == 0 && at_seam(&scheme.block)[0];

        let [south, north] = in_turn(self.north.pair_mut(0), r);
        let [below, above] = in_turn(self.above.pair_mut(r), k as usize);
        let (east, net) = (self.east.row_mut(0), &mut self.net.row_mut(0)[..cells]);
        if is_at_seam {
            south.fill(0);
        } else if r == 0 {
            row(j - 1).draw(simd, first, cells, &mut self.words, [&mut east[LOT_CELLS..], south, above]);
        }
        row(j).draw(simd, first, cells, &mut self.words, [&mut east[LOT_CELLS..], north, above]);
        if k < tile.start[Z] {
            return;
        }
        if skipped == 0 {
            east[LOT_CELLS - 1] = row(j).levels_from(X, first - 1).next().expect("a periodic row has no end");
        }
        let (west, east) = (&east[LOT_CELLS - 1..][..cells], &east[LOT_CELLS..][..cells]);
        let [south, north, below, above] = [south, north, below, above].map(|faces| &faces[..cells]);
        let (c, sum) = (now.coefficients, &mut sum[..width]);
        widened(
            simd,
            #[inline(always)]
            || {
                for n in 0..cells {
                    net[n] = (east[n] - west[n]) + (north[n] - south[n]) + (above[n] - below[n]);
                }
                for (sum, &net) in sum.iter_mut().zip(&net[skipped..]) {
                    *sum = add_noise(&c, net, *sum);
                }
                if is_at_seam {
                    row(-1).add_from_below(first, sum);
                }
            },
        );
    }
}

/// A pair of rows as the old one and the new one.
fn in_turn([even, odd]: [&mut [i8]; 2], turn: usize) -> [&mut [i8]; 2] {
    if turn.is_multiple_of(2) { [odd, even] } else { [even, odd] }
}

/// A global row.
struct Row<'a, T> {
    scheme: &'a Scheme<T>,
    now: &'a Instant<T>,
    y: isize,
    z: isize,
}

impl<T: Real> Row<'_, T> {
    #[inline(always)]
    fn draws(&self) -> impl Fn(usize) -> [u32; 3] + use<T> {
        open_faces(
            &self.scheme.block,
            self.scheme.seed,
            [self.now.noise_step, self.now.substep.into()],
            [self.y, self.z],
        )
    }

    /// Sets the high x, y and z faces of `cells` cells, from the draw that holds global cell `first`.
    fn draw(&self, simd: Simd, first: isize, cells: usize, words: &mut Rows<u32>, levels: [&mut [i8]; 3]) {
        draw_levels(simd, self.draws(), first as usize / CELLS_PER_DRAW, cells, words, levels);
    }

    /// The high faces across `axis`, from global cell `first` on and around the row's ends.
    fn levels_from(&self, axis: usize, first: isize) -> impl Iterator<Item = i8> {
        let (draws, total) = (self.draws(), self.scheme.block.axes[X].total as usize);
        let mut drawn = (usize::MAX, 0);
        let start = first.rem_euclid(total as isize) as usize;
        (start..total).chain((0..total).cycle()).map(move |cell| {
            if drawn.0 != cell / CELLS_PER_DRAW {
                drawn = (cell / CELLS_PER_DRAW, draws(cell / CELLS_PER_DRAW)[axis]);
            }
            level((drawn.1 >> (4 * (cell % CELLS_PER_DRAW))) as u8)
        })
    }

    /// Adds what passes the sheared boundary from this row, the last, into row 0.
    #[inline(always)]
    fn add_from_below(&self, first: isize, sum: &mut [T]) {
        let shift = &self.now.shifts[0];
        let levels = self.levels_from(Y, first + shift.whole as isize - 1);
        let mut nodes = [T::ZERO; 4];
        for (n, level) in levels.take(sum.len() + 3).enumerate() {
            nodes = [nodes[1], nodes[2], nodes[3], T::from_f32(level.into())];
            if n >= 3 {
                let face = interpolate(shift.weights, nodes);
                sum[n - 3] = add_noise_from_below(&self.now.coefficients, face, sum[n - 3]);
            }
        }
    }
}

#[inline(never)]
fn draw_levels(
    simd: Simd,
    draws: impl Fn(usize) -> [u32; 3],
    first_draw: usize,
    cells: usize,
    words: &mut Rows<u32>,
    levels: [&mut [i8]; 3],
) {
    let count = cells / CELLS_PER_DRAW;
    let [x, y, z] = words.first_mut().map(|words| &mut words[..count]);
    widened(
        simd,
        #[inline(always)]
        || {
            for n in 0..count {
                [x[n], y[n], z[n]] = draws(first_draw + n);
            }
            for (words, levels) in [x, y, z].into_iter().zip(levels) {
                // Each byte holds two cells, on a little-endian processor in their order.
                let pairs = levels[..cells].as_chunks_mut().0;
                for (pair, &byte) in pairs.iter_mut().zip(bytemuck::cast_slice::<u32, u8>(words)) {
                    *pair = [level(byte), level(byte >> 4)];
                }
            }
        },
    );
}
