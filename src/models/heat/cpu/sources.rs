//! The loads of the sources that depend on t. The twin of those in `kernels/heat/forcing.cu`.

use crate::body::steps_back;
use crate::case_fields::point_of;
use crate::design::Design;
use crate::rows::map_rows;
use halite_device::Real;
use halite_device::cpu::Pool;
use halite_grid::{Block, X};

/// What each cell gives each of its corners.
pub fn of_cells<T: Real>(
    pool: &Pool,
    design: &Design,
    block: &Block,
    time: f64,
    materials: &[u16],
    cells: &mut [T],
) {
    let (stored, grid) = (block.padded().moved(block.origin()), block.grid.case_cells());
    let share = grid.cell_volume() / f64::from(1 << grid.dimensions);
    let xs: Vec<f64> = stored.range(X).map(|x| grid.center(X, x)).collect();
    map_rows(pool, (cells, &stored), &stored, &|first, cells| {
        let ([_, y, z], mut start, mut sources) = (point_of(&grid, first), 0, vec![0.0; xs.len()]);
        for run in materials[stored.index_of(first)..][..xs.len()].chunk_by(|a, b| a == b) {
            let range = start..start + run.len();
            if let Some(source) = design.solid(run[0]).and_then(|solid| design.fields.timed(solid.source)) {
                source.evaluate_row(&xs[range.clone()], [y, z, time], &mut sources[range]);
            }
            start += run.len();
        }
        cells.iter_mut().zip(sources).for_each(|(cell, source)| *cell = T::from_f64(source * share));
    });
}

pub fn of_nodes<T: Real>(pool: &Pool, block: &Block, cells: &[T], loads: &mut [T]) {
    let (stored, steps_back) = (block.padded(), steps_back(block));
    map_rows(pool, (loads, &stored), &block.local(), &|first, loads| {
        loads.fill(T::ZERO);
        for back in &steps_back {
            let cells = &cells[stored.index_of(first) - back..];
            loads.iter_mut().zip(cells).for_each(|(load, &cell)| *load = *load + cell);
        }
    });
}
