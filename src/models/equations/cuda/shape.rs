//! The shape of a march's tiles, and how they cover a block.

use super::schedule::Schedule;
use halite_grid::{Region, X, Y, Z, march_length};

pub const LANES: usize = 32;
/// Tiles start at multiples of this, so that stores fill whole sectors of the second-level cache.
const SECTOR_BYTES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// A lane's adjacent columns, and its rows.
    pub cells: usize,
    pub rows: usize,
    /// The warps of a thread block, which lie along y.
    pub warps: usize,
    /// The thread blocks that must fit a multiprocessor, which caps the registers.
    pub blocks: usize,
    /// The planes on their way from memory.
    pub ahead: usize,
    /// The planes in one trip of the loop. With enough, a queue ages without moving its values.
    pub unroll: usize,
    /// The values that move at once.
    pub piece: usize,
}

impl Shape {
    /// The length of tiles that end soon, and yet spend little on their run-in.
    pub fn short_planes(&self) -> usize {
        if self.warps > 1 { 96 } else { 200 }
    }
}

/// What a shape comes to for one pass.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    /// The columns and rows at each side that a thread block holds and does not own.
    pub margins: [usize; 2],
    /// The most columns and rows that it owns. Either may be zero.
    pub owned: [usize; 2],
    pub edge_rows: usize,
    pub shared_bytes: usize,
    pub run_in: usize,
    sector: usize,
    unroll: usize,
}

impl Tiling {
    pub fn of(schedule: &Schedule<'_>, shape: Shape, value_bytes: usize) -> Self {
        let (rim, sector) = (schedule.pass.rim(), SECTOR_BYTES / value_bytes);
        let margins = [rim[X].next_multiple_of(shape.piece), rim[Y]];
        let width = (LANES * shape.cells).saturating_sub(2 * margins[X]) / sector * sector;
        let edges = schedule.queues.iter().filter_map(|queue| queue.edges());
        let edge_rows: usize = edges.map(|edges| edges.slots * edges.rows(shape.rows).len()).sum();
        let ring_rows = (shape.ahead + 1) * schedule.inputs.len() * shape.rows;
        Self {
            margins,
            owned: [width, (shape.warps * shape.rows).saturating_sub(2 * margins[Y])],
            edge_rows,
            shared_bytes: (ring_rows + edge_rows.max(1)) * shape.warps * LANES * shape.cells * value_bytes,
            run_in: schedule.run_in(),
            sector,
            unroll: shape.unroll,
        }
    }

    /// The size of even tiles that cover a box and have at most `planes`.
    pub fn tile(&self, size: [usize; 3], planes: usize) -> [usize; 3] {
        let even = |cells: usize, most: usize| cells.div_ceil(cells.div_ceil(most));
        let width = even(size[X], self.owned[X]).next_multiple_of(self.sector);
        [width, even(size[Y], self.owned[Y]), even(size[Z], planes)]
    }

    pub fn count(&self, size: [usize; 3], planes: usize) -> usize {
        size[X].div_ceil(self.owned[X]) * size[Y].div_ceil(self.owned[Y]) * size[Z].div_ceil(planes)
    }

    /// The planes that a tile of so many goes through.
    pub fn trips(&self, planes: usize) -> usize {
        (planes + self.run_in).next_multiple_of(self.unroll)
    }

    /// The tiles' length, up to `most`, that best fills a GPU which runs `resident` of them at once.
    pub fn planes(&self, sizes: &[[usize; 3]], resident: usize, most: usize) -> usize {
        // Filling the ring takes about as long as two planes.
        let extra = self.run_in + self.unroll / 2 + 2;
        let waves =
            |planes| sizes.iter().map(|&size| self.count(size, planes)).sum::<usize>().div_ceil(resident);
        march_length(most, extra, waves)
    }

    pub fn cut(&self, regions: &[Region], resident: usize, most: usize) -> Vec<Region> {
        let sizes: Vec<_> = regions.iter().map(Region::size).collect();
        let planes = self.planes(&sizes, resident, most);
        regions.iter().flat_map(|region| region.pieces(self.tile(region.size(), planes))).collect()
    }
}
