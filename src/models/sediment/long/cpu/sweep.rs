//! Solves cells that depend on their neighbors, in whatever order they allow. The twin of
//! `kernels/sediment/long/sweep.cuh`.
//!
//! The block is cut into tiles. A tile keeps a bit for each cell that is due, and one for each neighbor that the cell
//! awaits. Within a *round*, each tile that is awake solves all that it can. A cell that has news for another tile is
//! stamped with the round, and wakes that tile for the next. Only stamps of earlier rounds count, so tiles never wait
//! for each other. Stamps travel with the halos, so another rank's cell is heard as another tile's is.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::cell::{Cell, Scene};
use crate::fields::Array;
use crate::long::kernels::{Problem, Round};
use crate::long::physics::each_side;
use halite_device::cpu::Cpu;
use halite_device::cpu::simd::widened;
use halite_grid::{Block, Region, X, Y};

/// A row of a tile is one word.
const SIDE: usize = u64::BITS as usize;

/// Bit n stands for side n.
pub type Sides = u32;

#[inline(always)]
pub fn sides([west, east, south, north]: [bool; 4]) -> Sides {
    Sides::from(west) | Sides::from(east) << 1 | Sides::from(south) << 2 | Sides::from(north) << 3
}

pub struct Start {
    pub is_due: bool,
    pub awaited: Sides,
}

/// How one cell of a problem is solved.
pub trait Rule {
    const PROBLEM: Problem;

    /// Also gives the cell its first value, if the problem relaxes.
    fn start(cell: Cell<'_>) -> Start;
    /// Gives the sides whose neighbors must hear of the result.
    fn solve(cell: Cell<'_>) -> Sides;
}

#[derive(Clone, Copy, Default)]
struct Row {
    due: u64,
    awaited: [u64; 4],
}

impl Row {
    /// Cells of this row have news from the neighbors on a side.
    #[inline(always)]
    fn hear<R: Rule>(&mut self, side: usize, cells: u64) {
        if R::PROBLEM.relaxes() { self.due |= cells } else { self.awaited[side] &= !cells }
    }

    #[inline(always)]
    fn ready<R: Rule>(&self) -> u64 {
        let [west, east, south, north] = self.awaited;
        if R::PROBLEM.relaxes() { self.due } else { self.due & !(west | east | south | north) }
    }
}

/// With a spare one at each end, which hears what leaves the tile.
type Rows = [Row; SIDE + 2];

struct Tile {
    cells: Region,
    /// The sides beyond which a halo lies.
    outer: Sides,
    wake_round: AtomicU64,
    last_round: AtomicU64,
    rows: Mutex<Rows>,
}

pub struct Sweep {
    tiles: Vec<Tile>,
    across: usize,
    latest_round: AtomicU64,
}

impl Sweep {
    pub fn new(block: &Block) -> Self {
        let local = block.local();
        let tile = |cells @ Region { start, end }: Region| Tile {
            cells,
            outer: sides([start[X] == 0, end[X] == local.end[X], start[Y] == 0, end[Y] == local.end[Y]]),
            wake_round: 0.into(),
            last_round: 0.into(),
            rows: [Row::default(); SIDE + 2].into(),
        };
        let tiles = local.pieces([SIDE, SIDE, 1]).map(tile).collect();
        Self { tiles, across: local.size()[X].div_ceil(SIDE), latest_round: 0.into() }
    }

    /// The last round in which a tile had news for another.
    pub fn latest_round(&self) -> u64 {
        self.latest_round.load(Relaxed)
    }

    pub fn start<R: Rule>(&self, cpu: &Cpu, scene: &Scene<'_>, first_round: u64) {
        let simd = cpu.simd;
        cpu.pool.for_each(self.tiles.len(), 1, |number| {
            widened(
                simd,
                #[inline(always)]
                || self.tiles[number].start::<R>(scene, first_round),
            );
        });
    }

    pub fn take_round<R: Rule>(&self, cpu: &Cpu, scene: &Scene<'_>, round: Round) {
        let is_awake = |tile: &Tile| {
            tile.wake_round.load(Relaxed) >= round.number
                || (tile.outer != 0 && round.halos_since < round.number)
        };
        let (awake, simd): (Vec<_>, _) =
            ((0..self.tiles.len()).filter(|&it| is_awake(&self.tiles[it])).collect(), cpu.simd);
        cpu.pool.for_each(awake.len(), 1, |n| {
            let (number, tile) = (awake[n], &self.tiles[awake[n]]);
            let woken = widened(
                simd,
                #[inline(always)]
                || tile.visit::<R>(scene, round),
            );
            for side in (0..4).filter(|side| (woken & !tile.outer) >> side & 1 == 1) {
                let step = [-1, 1][side % 2] * [1, self.across as isize][side / 2];
                self.tiles[number.wrapping_add_signed(step)].wake_round.store(round.number + 1, Relaxed);
            }
            if woken != 0 {
                self.latest_round.store(round.number, Relaxed);
            }
        });
    }
}

impl Tile {
    #[inline(always)]
    fn start<R: Rule>(&self, scene: &Scene<'_>, first_round: u64) {
        self.wake_round.store(first_round, Relaxed);
        self.last_round.store(first_round, Relaxed);
        for (j, stored) in self.cells.range(Y).zip(&mut self.rows.lock().expect("a panic ends the job")[1..])
        {
            let mut row = Row::default();
            for (bit, i) in self.cells.range(X).enumerate() {
                let Start { is_due, awaited } = R::start(scene.cell(i, j));
                row.due |= u64::from(is_due) << bit;
                row.awaited = each_side!(side => row.awaited[side] | u64::from(awaited >> side & 1) << bit);
            }
            *stored = row;
        }
    }

    /// Solves all that it can, and gives the sides beyond which there is news.
    #[inline(always)]
    fn visit<R: Rule>(&self, scene: &Scene<'_>, round: Round) -> Sides {
        let (rows, height) = (&mut *self.rows.lock().expect("a panic ends the job"), self.cells.size()[Y]);
        self.listen::<R>(rows, scene, round);
        // Rows are taken northward and southward in turn, until none has a cell that is ready.
        let (mut woken, mut is_northward, mut is_done) = (0, true, false);
        while !std::mem::replace(&mut is_done, true) {
            for n in (1..height + 1).map(|n| if is_northward { n } else { height + 1 - n }) {
                while let ready @ 1.. = rows[n].ready::<R>() {
                    woken |= self.solve::<R>(rows, n, ready, scene, round);
                    is_done = false;
                }
            }
            is_northward = !is_northward;
        }
        woken
    }

    /// Solves some cells of row `n`, and tells their neighbors. Gives the sides beyond which there is news.
    #[inline(always)]
    fn solve<R: Rule>(
        &self,
        rows: &mut Rows,
        n: usize,
        cells: u64,
        scene: &Scene<'_>,
        round: Round,
    ) -> Sides {
        let ([width, height, _], [x0, y0, _]) = (self.cells.size(), self.cells.start);
        let (mut left, mut told, mut woken) = (cells, [0; 4], 0);
        while left != 0 {
            let column = left.trailing_zeros() as usize;
            let cell = scene.cell(x0 + column as isize, y0 + n as isize - 1);
            let news = R::solve(cell);
            let leaving = news & sides([column == 0, column == width - 1, n == 1, n == height]);
            if leaving != 0 {
                cell.set(Array::Relay, 1, round.number as f64);
            }
            told = each_side!(side => told[side] | u64::from(news >> side & 1) << column);
            (left, woken) = (left & (left - 1), woken | leaving);
        }
        rows[n].due &= !cells;
        rows[n].hear::<R>(0, told[1] << 1 & u64::MAX >> (SIDE - width));
        rows[n].hear::<R>(1, told[0] >> 1);
        rows[n + 1].hear::<R>(2, told[3]);
        rows[n - 1].hear::<R>(3, told[2]);
        woken
    }

    /// Reads the stamps of the cells around the tile.
    fn listen<R: Rule>(&self, rows: &mut Rows, scene: &Scene<'_>, round: Round) {
        let (last_round, cells) = (self.last_round.swap(round.number, Relaxed), self.cells);
        for side in 0..4 {
            let since = if self.outer >> side & 1 == 1 { round.halos_since } else { last_round };
            let index = [cells.start[side / 2], cells.end[side / 2] - 1][side % 2];
            cells.with(side / 2, index..index + 1).each_cell().for_each(|[i, j, _]| {
                if (since as f64..round.number as f64)
                    .contains(&scene.cell(i, j).beyond(side).get(Array::Relay, 1))
                {
                    rows[(j - cells.start[Y]) as usize + 1].hear::<R>(side, 1 << (i - cells.start[X]));
                }
            });
        }
    }
}
