//! Loads and temperatures that depend on t. The twin of `kernels/heat/forcing.cu`.

use rayon::prelude::*;

use crate::assembly::Term;
use crate::backend::{Arrays, Forcing, NEXT, STATE};
use crate::body::steps_back;
use crate::design::Design;
use crate::given::point_of;
use halite_device::Real;
use halite_device::cpu::{Cpu, Pool};
use halite_grid::{Block, X};

pub fn apply<T: Real>(
    pool: &Pool,
    design: &Design,
    block: &Block,
    forcing: Forcing,
    time: f64,
    arrays: &mut Arrays<Cpu, T>,
) {
    let add_terms = |terms: &[Term], to: &mut [T], start: &dyn Fn(T) -> f64| {
        for terms in terms.chunk_by(|a, b| a.node == b.node) {
            let old = &mut to[terms[0].node];
            *old = T::from_f64(terms.iter().fold(start(*old), |sum, term| sum + term.value(design, time)));
        }
    };
    match forcing {
        Forcing::Sources { to } => {
            let [cells, loads] = arrays.vectors.get_disjoint_mut([NEXT, to]).expect("they differ");
            cell_sources(pool, design, block, time, &arrays.materials, cells);
            node_sources(pool, block, cells, loads);
        }
        Forcing::Faces { to, keeps_old } => add_terms(&arrays.timed_loads, &mut arrays.vectors[to], &|old| {
            if keeps_old { old.to_f64() } else { 0.0 }
        }),
        Forcing::Temperatures { offset } => {
            add_terms(&arrays.timed_temperatures, &mut arrays.vectors[STATE], &|_| -offset)
        }
    }
}

/// What each cell gives each of its corners.
fn cell_sources<T: Real>(
    pool: &Pool,
    design: &Design,
    block: &Block,
    time: f64,
    materials: &[u16],
    cells: &mut [T],
) {
    let (stored, grid) = (block.padded().moved(block.origin()), block.grid.case_cells());
    let (width, share) = (stored.size()[X], grid.cell_volume() / f64::from(1 << grid.dimensions));
    let xs: Vec<f64> = stored.range(X).map(|x| grid.center(X, x)).collect();
    let rows = cells.par_chunks_mut(width).zip(materials.par_chunks(width)).enumerate();
    pool.install(|| {
        rows.for_each_with(vec![0.0; width], |values, (row, (cells, materials))| {
            let ([_, y, z], mut start) = (point_of(&grid, stored.cell_at(row * width)), 0);
            for run in materials.chunk_by(|a, b| a == b) {
                let range = start..start + run.len();
                match design.solid(run[0]).and_then(|solid| design.givens.timed(solid.source)) {
                    Some(source) => source.evaluate_row(&xs[range.clone()], [y, z, time], &mut values[range]),
                    None => values[range].fill(0.0),
                }
                start += run.len();
            }
            cells.iter_mut().zip(values).for_each(|(cell, source)| *cell = T::from_f64(*source * share));
        });
    });
}

fn node_sources<T: Real>(pool: &Pool, block: &Block, cells: &[T], loads: &mut [T]) {
    let (stored, steps_back) = (block.padded(), steps_back(block));
    let width = stored.size()[X];
    let rows = loads.par_chunks_exact_mut(width).enumerate();
    pool.install(|| {
        rows.filter(|(row, _)| block.local().contains(stored.cell_at(row * width + 1))).for_each(
            |(row, loads)| {
                loads.fill(T::ZERO);
                for back in &steps_back {
                    loads[1..width - 1]
                        .iter_mut()
                        .zip(&cells[row * width + 1 - back..])
                        .for_each(|(load, &cell)| *load = *load + cell);
                }
            },
        );
    });
}
