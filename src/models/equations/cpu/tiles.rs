//! How much of a pass a thread takes at once: its steps, and the size of its tiles. The figures were measured on Zen 5.

use super::machine::MAX_CHUNK;
use crate::pass::Pass;
use halite_grid::{X, Y, Z};

/// A thread's rows in 2D, and its planes in 3D, take about so many bytes of the second-level cache.
const ROW_BYTES: usize = 384 << 10;
const PLANE_BYTES: usize = 640 << 10;
/// Starting a row costs as much as so many of its cells.
const ROW_START: usize = 32;
/// A tile has at least so many rows for each of its rim, even if it then outgrows the cache.
const ROWS_PER_RIM: usize = 8;
/// The updates that are worth a thread's while.
const GRAIN: usize = 1 << 15;

/// Several steps in a pass save trips to memory, and cost the rims that tiles compute twice.
pub fn steps_per_pass(step: &Pass, size: [usize; 3]) -> usize {
    let rim = step.rim().into_iter().fold(1, usize::max);
    let shortest = if size[Y] == 1 { size[X] } else { size[X].min(size[Y]) };
    if size[Z] > 1 { 4 / rim } else { ((shortest / 16).min(8) / rim).max(1) }
}

/// The size of tiles that fit the cache, and of which every thread gets some. A cell takes so many `bytes` in all planes.
pub fn tile_size(
    pass: &Pass,
    size: [usize; 3],
    [rows, march]: [usize; 2],
    bytes: usize,
    threads: usize,
) -> [usize; 3] {
    let (rim, mut tile) = (pass.rim(), size);
    let even = |axis: usize, most: usize| size[axis].div_ceil(size[axis].div_ceil(most.max(1)));
    if rows == Z {
        tile[X] = even(X, (ROW_BYTES / bytes).clamp(MAX_CHUNK, 16 * MAX_CHUNK) - 2 * rim[X]);
    } else {
        let shapes = [1024, 512, 256, 128, 64].map(|width| {
            let width = even(X, width);
            let height = (PLANE_BYTES / bytes / (width + 2 * rim[X])).saturating_sub(2 * rim[rows]);
            [width, even(rows, height.max(ROWS_PER_RIM * rim[rows]))]
        });
        // The last stages need less of the rim than the first.
        let cost = |&[width, height]: &[usize; 2]| {
            (1.0 + (2 * rim[X] + ROW_START) as f64 / width as f64)
                * (1.0 + 1.5 * rim[rows] as f64 / height as f64)
        };
        [tile[X], tile[rows]] =
            shapes.into_iter().min_by(|a, b| cost(a).total_cmp(&cost(b))).expect("there are shapes");
    }

    // Threads that finish early can help the others if there are spare tiles, but each tile runs in through its rim.
    let columns = size[X].div_ceil(tile[X]) * size[rows].div_ceil(tile[rows]);
    let (least, run_in) = (threads.div_ceil(columns), 2 * rim[march] + 1);
    let most_spare = if threads == 1 { 1 } else { (4 * threads).div_ceil(columns * least) };
    let wanted = least * (size[march] / (least * 16 * run_in)).clamp(1, most_spare);
    let worthwhile = size.iter().product::<usize>() * pass.steps.max(1) / (GRAIN * columns);
    tile[march] = size[march].div_ceil(wanted.min(size[march] / run_in).min(worthwhile).max(1));
    tile
}
