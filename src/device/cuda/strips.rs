//! The host's side of `kernels/march.cuh`: several steps of a 2D stencil for one trip through memory.

use std::cmp::Reverse;

use super::{Kernel, Launch, Program};
use halite_base::Result;
use halite_grid::{Axis, Block, Region, Tiles, X, Y, march_length};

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
    pub fn specialize<T>(&self, program: Program, block: &Block) -> Program {
        // Tiles start and end at multiples of this too.
        let Axis { cells, halo, .. } = block.axes[X];
        let piece = [4, 2].into_iter().find(|&piece| {
            piece <= self.cells.min(16 / size_of::<T>()) && (cells | halo) % piece as isize == 0
        });
        program
            .define("CELLS", self.cells as i64)
            .define("PIECE", piece.unwrap_or(1) as i64)
            .define("REACH", self.reach as i64)
            .define("AHEAD", self.ahead as i64)
    }

    /// The columns that a warp owns, if the first is a multiple of `cells`.
    pub fn width(&self) -> usize {
        LANES * self.cells - 2 * self.reach.next_multiple_of(self.cells)
    }

    /// For `Halos::parts`. A thinner border would cost as much, as it would leave lanes idle.
    fn margin(&self) -> [usize; 3] {
        [self.width() - self.cells, self.reach, 0]
    }

    /// Whole strips of a region, as wide as a warp can own.
    fn across(&self, region: &Region) -> Tiles {
        let is_aligned = region.start[X] % self.cells as isize == 0;
        Tiles::cut(&[*region], |region| {
            [self.width() - if is_aligned { 0 } else { self.cells }, region.size()[Y], 1]
        })
    }

    /// The tiles of the interior and of the border. `stretches` cuts a strip where its kind changes.
    pub fn tiles<P, C: Copy>(
        &self,
        kernel: &Kernel<P>,
        parts: impl Fn([usize; 3]) -> [Vec<Region>; 2],
        stretches: impl Fn(Region) -> Vec<(Region, C)>,
        cost: impl Fn(C) -> f64,
    ) -> Result<[Vec<(Region, C)>; 2]> {
        let [interior, border] = parts(self.margin()).map(|regions| {
            let strips = regions.iter().flat_map(|region| self.across(region).to_vec());
            self.cut(kernel, &strips.flat_map(&stretches).collect::<Vec<_>>(), &cost)
        });
        Ok([interior?, border?])
    }

    /// Cuts stretches of strips into tiles that take about equally long, and fill the GPU best. Each stretch comes with what a
    /// row of it costs, and so does each tile, the longest first.
    fn cut<P, C: Copy>(
        &self,
        kernel: &Kernel<P>,
        stretches: &[(Region, C)],
        cost: impl Fn(C) -> f64,
    ) -> Result<Vec<(Region, C)>> {
        // Filling the ring takes about as long as two rows.
        let (resident, extra) = (kernel.resident_blocks(LANES)?, 2 * self.reach + 2);
        let pieces = |rows: usize, &(stretch, kind): &(Region, C)| {
            let own_rows = (((rows + extra) as f64 / cost(kind)) as usize)
                .saturating_sub(extra)
                .max(self.reach.min(rows));
            stretch.size()[Y].div_ceil(own_rows)
        };
        let rows = march_length(self.most_rows, extra, |rows| {
            stretches.iter().map(|stretch| pieces(rows, stretch)).sum::<usize>().div_ceil(resident)
        });
        let tiles = stretches.iter().flat_map(|entry @ &(stretch, kind)| {
            let [width, height, _] = stretch.size();
            stretch.pieces([width, height.div_ceil(pieces(rows, entry)), 1]).map(move |tile| (tile, kind))
        });
        // Tiles side by side share cells in the second-level cache, if they run together.
        let mut tiles: Vec<_> = tiles.collect();
        tiles.sort_by_key(|&(tile, kind)| {
            (
                Reverse(
                    (4.0 * (tile.size()[Y] + extra) as f64 * cost(kind) / (rows + extra) as f64).min(3.0)
                        as usize,
                ),
                tile.start[Y],
            )
        });
        Ok(tiles)
    }

    pub fn launch(tiles: usize) -> Launch {
        Launch { blocks: [tiles, 1], threads: [LANES, 1] }
    }
}
