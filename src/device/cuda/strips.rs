//! The host's side of `kernels/march.cuh`: several steps of a 2D stencil for one trip through memory.

use super::{Kernel, Launch, Program, kernel_source};
use crate::error::Result;
use crate::grid::{Region, Tiles, X, Y, march_length};

const LANES: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct Strips {
    /// A lane's adjacent columns.
    pub cells: usize,
    /// How far a result depends on other cells; no more than the block's halo.
    pub reach: usize,
    /// The rows on their way from memory.
    pub ahead: usize,
    /// An exchange's kernels start only when a tile ends, so tiles must not run long.
    pub most_rows: usize,
}

impl Strips {
    pub fn specialize(&self, program: Program) -> Program {
        program
            .with_header(kernel_source!("march.cuh"))
            .define("CELLS", self.cells as i64)
            .define("REACH", self.reach as i64)
            .define("AHEAD", self.ahead as i64)
    }

    /// The columns that a warp owns, if the first is a multiple of `cells`.
    pub fn width(&self) -> usize {
        LANES * self.cells - 2 * self.reach.next_multiple_of(self.cells)
    }

    /// For `Halos::parts`. A thinner border would cost as much, as it would leave lanes idle.
    pub fn margin(&self) -> [usize; 3] {
        [self.width() - self.cells, self.reach, 0]
    }

    /// The size of the tiles that fill the card best.
    pub fn tile_size(&self, kernel: &Kernel) -> Result<impl Fn(&Region) -> [usize; 3] + use<>> {
        let (strips, resident) = (*self, kernel.resident_blocks(LANES)?);
        Ok(move |region: &Region| {
            let is_aligned = region.start[X] % strips.cells as isize == 0;
            let (width, size) = (strips.width() - if is_aligned { 0 } else { strips.cells }, region.size());
            // Filling the ring takes about as long as two rows.
            let extra = 2 * strips.reach + 2;
            [
                width,
                march_length(size[Y], extra, strips.most_rows, |parts| {
                    (parts * size[X].div_ceil(width)).div_ceil(resident)
                }),
                1,
            ]
        })
    }

    pub fn cut(&self, kernel: &Kernel, regions: &[Region]) -> Result<Tiles> {
        Ok(Tiles::cut(regions, self.tile_size(kernel)?))
    }

    pub fn launch(tiles: usize) -> Launch {
        Launch { blocks: [tiles, 1], threads: [LANES, 1] }
    }
}
