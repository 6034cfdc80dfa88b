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

    /// Whole strips of the regions, as wide as a warp can own.
    fn across(&self, regions: &[Region]) -> Tiles {
        Tiles::cut(regions, |region| {
            let is_aligned = region.start[X] % self.cells as isize == 0;
            [self.width() - if is_aligned { 0 } else { self.cells }, region.size()[Y], 1]
        })
    }

    /// The tiles of the interior and of the border. `stretches` cuts a strip where its kind changes, and
    /// `cost` gives the relative time that a row of each kind takes.
    pub fn tiles<P, C: Copy>(
        &self,
        kernel: &Kernel<P>,
        parts: impl Fn([usize; 3]) -> [Vec<Region>; 2],
        stretches: impl Fn(Region) -> Vec<(Region, C)>,
        cost: impl Fn(C) -> f64,
    ) -> Result<[Vec<(Region, C)>; 2]> {
        let resident = kernel.resident_blocks(LANES)?;
        Ok(parts(self.margin()).map(|regions| {
            let mut kinds = Vec::new();
            for &strip in self.across(&regions).iter() {
                kinds.append(&mut stretches(strip));
            }
            let costs: Vec<_> = kinds.iter().map(|&(stretch, kind)| (stretch, cost(kind))).collect();
            self.cut(resident, &costs).iter().map(|&(tile, stretch)| (tile, kinds[stretch].1)).collect()
        }))
    }

    /// Cuts stretches into tiles that take about equally long, and best fill a GPU that runs `resident` at
    /// once. Each stretch comes with the cost of a row, and each tile with the number of its stretch.
    fn cut(&self, resident: usize, stretches: &[(Region, f64)]) -> Vec<(Region, usize)> {
        // Filling the ring takes about as long as two rows.
        let extra = 2 * self.reach + 2;
        let pieces = |rows: usize, &(stretch, cost): &(Region, f64)| {
            let own_rows = (((rows + extra) as f64 / cost) as usize).saturating_sub(extra);
            stretch.size()[Y].div_ceil(own_rows.max(self.reach.min(rows)))
        };
        let rows = march_length(self.most_rows, extra, |rows| {
            stretches.iter().map(|stretch| pieces(rows, stretch)).sum::<usize>().div_ceil(resident)
        });
        let mut tiles = Vec::new();
        for (number, entry @ (stretch, _)) in stretches.iter().enumerate() {
            let [width, height, _] = stretch.size();
            let size = [width, height.div_ceil(pieces(rows, entry)), 1];
            tiles.extend(stretch.pieces(size).map(|tile| (tile, number)));
        }
        // The longest start first. Tiles side by side share cells in the second-level cache, if they run together.
        tiles.sort_by_key(|&(tile, number)| {
            let quarters =
                4.0 * (tile.size()[Y] + extra) as f64 * stretches[number].1 / (rows + extra) as f64;
            (Reverse(quarters.min(3.0) as usize), tile.start[Y])
        });
        tiles
    }

    pub fn launch(tiles: usize) -> Launch {
        Launch { blocks: [tiles, 1], threads: [LANES, 1] }
    }
}
