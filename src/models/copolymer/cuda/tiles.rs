//! Cuts a block into the tiles that warps march through.

use std::cmp::Reverse;

use crate::scheme::{HALO, Scheme, at_seam};
use halite_device::Real;
use halite_device::cuda::{Cuda, TileLayout};
use halite_exchange::Halos;
use halite_grid::{Boundary, Region, X, Y, Z, march_length};

/// The cells that a warp's 30 inner lanes own along x.
const TILE_WIDTH: usize = 60;
/// A tile's march reads this many planes beyond those that it writes.
const EXTRA_PLANES: usize = 4;
/// An exchange's kernels start only when a tile ends, so tiles must not run long.
const MAX_DEPTH: usize = 96;
/// The time of a plane in a tile that tests for walls or the seam, in percent of another's.
const SLOW_PACE: usize = 160;
/// A store of part of a sector makes the cache read the rest.
const SECTOR_BYTES: usize = 32;
/// About the bytes of ψ that one multiprocessor steps in a second.
const STEP_RATE: f64 = 10e9;
/// An exchange that takes at most this part of a step ends before the inner tiles do.
const BRIEF_EXCHANGE: f64 = 0.6;

/// How many teams share the planes of a column, as `Share` in `step.cu` has it.
fn teams(column: &Region) -> usize {
    let [width, _, planes] = column.size();
    if planes > 1 { 32 / (width.div_ceil(2) + 2) } else { 1 }
}

/// The tiles that lie above each other.
struct Column {
    cells: Region,
    teams: usize,
    pace: usize,
}

impl Column {
    fn new<T>(scheme: &Scheme<T>, cells: Region) -> Self {
        let (block, teams) = (&scheme.block, teams(&cells));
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

pub struct Tiling {
    /// The columns of each region that gets a depth of its own.
    regions: Vec<Vec<Column>>,
    /// Tiles within it read no halo.
    interior: Region,
}

impl Tiling {
    /// A thin border leaves the most work for the time that halos travel, but its tiles read more than they write.
    /// If the exchange is brief, the block is cut as a lone one is, and its outermost tiles are the border.
    pub fn new<T: Real>(cuda: &Cuda, scheme: &Scheme<T>, rows: usize, halos: &Halos<Cuda, T>) -> Self {
        let block = &scheme.block;
        let bytes = (block.local().cells() * size_of::<T>()) as f64;
        let step_seconds = bytes / (STEP_RATE * cuda.gpu().multiprocessors as f64);
        let is_brief = halos.connections.wire_seconds <= BRIEF_EXCHANGE * step_seconds;
        // A still thinner border would cost as much, as it would leave lanes and rows idle.
        let margin = if is_brief { [HALO; 3] } else { [first_width(scheme, 0), rows, HALO] };
        let parts = halos.parts(block, margin);
        let regions = if is_brief { vec![block.local()] } else { parts.concat() };
        let regions = regions.iter().filter(|region| !region.is_empty());
        Self { regions: regions.map(|region| columns(scheme, region, rows)).collect(), interior: parts[0][0] }
    }

    pub fn has_narrow_tiles(&self) -> bool {
        self.regions.iter().flatten().any(|column| column.teams > 1)
    }

    /// The tiles of the interior and of the border, for a GPU that runs `resident` warps at once.
    pub fn cut(&self, resident: usize) -> [Vec<TileLayout>; 2] {
        let mut tiles = Vec::new();
        for columns in &self.regions {
            let planes = columns[0].cells.size()[Z];
            let count = |depth| {
                columns.iter().map(|column| planes.div_ceil(column.planes_like(depth))).sum::<usize>()
            };
            // Unlike tiles never end quite together, which costs about a quarter of a wave.
            let straggling = usize::from(columns.iter().any(|column| column.pace == SLOW_PACE));
            let quarter_waves = |depth| 4 * count(depth).div_ceil(resident) + straggling;
            let depth = march_length(MAX_DEPTH.min(planes), EXTRA_PLANES, quarter_waves);
            for column in columns {
                let time =
                    |tile: &Region| (tile.size()[Z].div_ceil(column.teams) + EXTRA_PLANES) * column.pace;
                let [width, rows, _] = column.cells.size();
                let pieces = column.cells.pieces([width, rows, column.planes_like(depth)]);
                tiles.extend(pieces.map(|tile| (time(&tile), tile)));
            }
        }
        // Long marches first. Neighbors, which share cells in L2, stay together.
        tiles.sort_by_key(|&(time, tile)| (Reverse(time), tile.start[Z]));
        let mut parts = [Vec::new(), Vec::new()];
        for (_, tile) in &tiles {
            parts[usize::from(tile.intersection(&self.interior) != *tile)].push(tile.into());
        }
        parts
    }
}

/// Of a tile that starts at local cell `x`. Where it can, it ends with a sector, and then so do all after it.
fn first_width<T>(scheme: &Scheme<T>, x: isize) -> usize {
    let (axis, sector) = (&scheme.block.axes[X], SECTOR_BYTES / size_of::<T>());
    let is_possible = axis.stored().is_multiple_of(sector) && TILE_WIDTH.is_multiple_of(sector);
    TILE_WIDTH - if is_possible { axis.slot(x) % sector } else { 0 }
}

fn columns<T>(scheme: &Scheme<T>, region: &Region, rows: usize) -> Vec<Column> {
    let [width, _, planes] = region.size();
    // The first tile is cut as if it began further west.
    let start = region.start[X] + first_width(scheme, region.start[X]) as isize - TILE_WIDTH as isize;
    let widened = if width > TILE_WIDTH { region.with(X, start..region.end[X]) } else { *region };
    widened
        .pieces([TILE_WIDTH, rows, planes])
        .map(|cells| Column::new(scheme, cells.intersection(region)))
        .collect()
}
