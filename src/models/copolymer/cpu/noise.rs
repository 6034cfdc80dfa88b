//! The random flux through a tile's faces. Each face's level is drawn once and kept until the cell
//! on its other side has used it.

use std::array::from_fn;

use crate::physics::{CELLS_PER_DRAW, add_noise, add_noise_from_below, interpolate, level, open_faces};
use crate::scheme::{Scheme, at_seam};
use crate::timetable::Instant;
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::Rows;
use halite_device::cpu::simd::{MAX_LANES, Simd, look_up_nibbles, widened};
use halite_grid::{Region, X, Y, Z};

/// Rows are drawn in lots of this many calls, which fill vectors and leave no remainder.
const LOT: usize = 8;
const LOT_CELLS: usize = LOT * CELLS_PER_DRAW;
/// The lots whose words are drawn before any is looked up.
const LOTS_AT_ONCE: usize = 8;

/// A row of levels starts at the first cell of the draw that holds the tile's first.
pub struct Faces {
    /// The x faces on the high side of a row's cells, after a lot that ends with the face before them.
    east: Rows<i8>,
    /// The y faces of two rows in turn.
    north: Rows<i8>,
    /// The z faces of each of the tile's rows, for two planes in turn.
    above: Rows<i8>,
    net: Rows<i8>,
}

impl Faces {
    pub fn new(width: usize, rows: usize) -> Result<Self> {
        let cells = (width + CELLS_PER_DRAW).next_multiple_of(LOT_CELLS);
        Ok(Self {
            east: Rows::new(LOT_CELLS + cells, 1)?,
            north: Rows::new(cells, 2)?,
            above: Rows::new(cells, 2 * rows)?,
            net: Rows::new(cells, 1)?,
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
        let plane = z.global(k);
        let row = |j| Row { scheme, now, y: y.global(j), z: plane };
        let is_at_seam = j == 0 && at_seam(&scheme.block)[0];

        let [south, north] = in_turn(self.north.pair_mut(0), r);
        let [below, above] = in_turn(self.above.pair_mut(r), k as usize);
        let (east, net) = (self.east.row_mut(0), self.net.row_mut(0));
        if is_at_seam {
            south.fill(0);
        } else if r == 0 {
            row(j - 1).draw(simd, first, cells, [&mut east[LOT_CELLS..], south, above]);
        }
        let own = Row { scheme, now, y: y.origin + j, z: plane };
        own.draw(simd, first, cells, [&mut east[LOT_CELLS..], north, above]);
        if k < tile.start[Z] {
            return;
        }
        if width == x.total as usize {
            east[LOT_CELLS - 1] = east[LOT_CELLS + width - 1];
        } else if skipped == 0 {
            east[LOT_CELLS - 1] = own.levels_from(X, first - 1).next().expect("a periodic row has no end");
        }
        let faces = [&east[LOT_CELLS..], &east[LOT_CELLS - 1..], north, south, above, below];
        let c = now.coefficients;
        widened(
            simd,
            #[inline(always)]
            || {
                for lot in (0..cells).step_by(LOT_CELLS) {
                    let [east, west, north, south, above, below] = lots_at(faces, lot);
                    let sums: [i8; LOT_CELLS] =
                        from_fn(|n| (east[n] - west[n]) + (north[n] - south[n]) + (above[n] - below[n]));
                    net[lot..][..LOT_CELLS].copy_from_slice(&sums);
                }
                // Both rows have a spare vector at their ends.
                let vectors = sum
                    .as_chunks_mut::<MAX_LANES>()
                    .0
                    .iter_mut()
                    .zip(net[skipped..].as_chunks::<MAX_LANES>().0);
                for (sums, nets) in vectors.take(width.div_ceil(MAX_LANES)) {
                    *sums = from_fn(|n| add_noise(&c, nets[n], sums[n]));
                }
                if is_at_seam {
                    row(-1).add_from_below(first, &mut sum[..width]);
                }
            },
        );
    }
}

#[inline(always)]
fn lots_at(rows: [&[i8]; 6], first: usize) -> [&[i8; LOT_CELLS]; 6] {
    let lot = |row: usize| rows[row][first..].first_chunk().expect("rows hold whole lots");
    [lot(0), lot(1), lot(2), lot(3), lot(4), lot(5)]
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
    fn draw(&self, simd: Simd, first: isize, cells: usize, levels: [&mut [i8]; 3]) {
        draw_levels(simd, self.draws(), first as usize / CELLS_PER_DRAW, cells, levels);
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
    levels: [&mut [i8]; 3],
) {
    let table = from_fn(|bits| level(bits as u8) as u8);
    let mut rows = levels.map(|row| bytemuck::cast_slice_mut(&mut row[..cells]));
    for first_lot in (0..cells / LOT_CELLS).step_by(LOTS_AT_ONCE) {
        let lots = LOTS_AT_ONCE.min(cells / LOT_CELLS - first_lot);
        let mut words = [[0u32; LOTS_AT_ONCE * LOT]; 3];
        widened(
            simd,
            #[inline(always)]
            || {
                let [x, y, z] = &mut words;
                for n in 0..lots * LOT {
                    let [east, north, above] = draws(first_draw + first_lot * LOT + n);
                    [x[n], y[n], z[n]] = [east.to_le(), north.to_le(), above.to_le()];
                }
            },
        );
        for (words, row) in words.iter().zip(&mut rows) {
            look_up_nibbles(simd, table, bytemuck::cast_slice(words), &mut row[first_lot..]);
        }
    }
}
