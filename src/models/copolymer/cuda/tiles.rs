//! Cuts a block into the tiles that warps march through.

use std::cmp::Reverse;

use crate::scheme::{Scheme, at_seam};
use halite_device::cuda::TileLayout;
use halite_grid::{Boundary, Region, X, Y, Z, march_length};

/// The cells that a warp's 30 inner lanes own along x.
pub const TILE_WIDTH: usize = 60;
/// A tile's march reads this many planes beyond those that it writes.
const EXTRA_PLANES: usize = 4;
/// An exchange's kernels start only when a tile ends, so tiles must not run long.
const MAX_DEPTH: usize = 96;
/// The time of a plane in a tile that tests for walls or the seam, in percent of another's.
const SLOW_PACE: usize = 160;

/// How many teams share the planes of a region's last tile along x, as `Share` in `step.cu` has it.
pub fn teams_in_last(region: &Region) -> usize {
    let ([width, _, planes], lanes) = (region.size(), |width: usize| width.div_ceil(2) + 2);
    if planes > 1 { 32 / lanes((width + TILE_WIDTH - 1) % TILE_WIDTH + 1) } else { 1 }
}

/// The tiles that lie above each other.
struct Column {
    cells: Region,
    teams: usize,
    pace: usize,
}

impl Column {
    fn new<T>(scheme: &Scheme<T>, region: &Region, cells: Region) -> Self {
        let block = &scheme.block;
        let teams = if cells.end[X] == region.end[X] { teams_in_last(region) } else { 1 };
        let beyond = |axis: usize| [cells.start[axis] - 1, cells.end[axis]];
        let is_walled =
            |axis: usize| beyond(axis).into_iter().any(|i| block.axes[axis].wall_side(i).is_some());
        let is_at_seam =
            (0..2).any(|side| at_seam(block)[side] && beyond(Y)[side] == [-1, block.axes[Y].cells][side]);
        // A narrow tile makes every test that any tile needs, and its teams draw their noise apart.
        let has_walls = block.axes.iter().any(|axis| axis.boundary == Boundary::Wall);
        let is_burdened = teams > 1 && (scheme.noise || scheme.has_seam || has_walls);
        let is_slow = is_burdened || is_walled(X) || is_walled(Y) || is_at_seam;
        Self { cells, teams, pace: if is_slow { SLOW_PACE } else { 100 } }
    }

    /// The planes of a tile that takes as long as a plain one of `depth` planes.
    fn planes_like(&self, depth: usize) -> usize {
        self.teams * ((depth + EXTRA_PLANES) * 100 / self.pace).saturating_sub(EXTRA_PLANES).max(1)
    }
}

/// For a GPU that runs `resident` warps at once.
pub fn cut_tiles<T>(scheme: &Scheme<T>, regions: &[Region], rows: usize, resident: usize) -> Vec<TileLayout> {
    let mut tiles = Vec::new();
    for region in regions.iter().filter(|region| !region.is_empty()) {
        let planes = region.size()[Z];
        let columns: Vec<_> = region
            .pieces([TILE_WIDTH, rows, planes])
            .map(|cells| Column::new(scheme, region, cells))
            .collect();
        let count =
            |depth| columns.iter().map(|column| planes.div_ceil(column.planes_like(depth))).sum::<usize>();
        // Unlike tiles never end quite together, which costs about a quarter of a wave.
        let straggling = usize::from(columns.iter().any(|column| column.pace == SLOW_PACE));
        let quarter_waves = |depth| 4 * count(depth).div_ceil(resident) + straggling;
        let depth = march_length(MAX_DEPTH.min(planes), EXTRA_PLANES, quarter_waves);
        for column in &columns {
            let time = |tile: &Region| (tile.size()[Z].div_ceil(column.teams) + EXTRA_PLANES) * column.pace;
            let pieces = column.cells.pieces([TILE_WIDTH, rows, column.planes_like(depth)]);
            tiles.extend(pieces.map(|tile| (time(&tile), tile)));
        }
    }
    // Long marches first. Neighbors, which share cells in L2, stay together.
    tiles.sort_by_key(|&(time, tile)| (Reverse(time), tile.start[Z]));
    tiles.iter().map(|(_, tile)| tile.into()).collect()
}
