//! What is computed cell by cell, on the host: fluxes, the material map and the mean temperature.

use crate::assembly::Assembly;
use crate::body::{Body, UNPAINTED};
use crate::case_fields::point_of;
use crate::rows::{map_rows, slabs, sum_rows};
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::Pool;
use halite_grid::X;
use halite_numerics::ExactSum;

/// The cells that are worth a thread's while.
const GRAIN: usize = 1 << 14;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CellField {
    Material,
    Flux(usize),
}

pub fn material_numbers<T: Real>(pool: &Pool, Body { materials, .. }: &Body) -> Vec<T> {
    let number = |material: u16| T::from_f32(if material == UNPAINTED { -1.0 } else { material.into() });
    pool.map(materials.len(), GRAIN, |cell| number(materials[cell]))
}

/// Along one axis, as a stored field.
pub fn fluxes<T: Real>(pool: &Pool, assembly: &Assembly, state: &[T], axis: usize) -> Result<Vec<T>> {
    let (body, design) = (&assembly.body, &assembly.params.design);
    let files = design.fields.open(&|id, _| design.solids().any(|it| it.1.conductivity_along(axis) == id))?;
    let (cells, stored) = (body.block.grid.case_cells(), body.stored_region());
    // From a cell's lowest node to the lower end of each of its edges along the axis, and on to the upper.
    let (corners, last) = (&body.steps_back, body.steps_back.len() - 1);
    let edges: Vec<usize> =
        (0..=last).filter(|corner| corner >> axis & 1 == 1).map(|corner| corners[corner]).collect();
    let (step, per_rise) = (corners[last ^ 1 << axis], 1.0 / (edges.len() as f64 * cells.spacing[axis]));
    let fall = |node: usize| state[node].to_f64() - state[node + step].to_f64();

    let mut fluxes = vec![T::ZERO; stored.cells()];
    for slab in slabs(body.own_cells()) {
        let values = files.around(pool, &slab)?;
        let filled = map_rows(pool, (&mut fluxes, &stored), &slab, &|first @ [_, y, z], row| {
            for ((x, cell), flux) in slab.range(X).zip(stored.index_of(first)..).zip(row) {
                let Some(solid) = design.solid(body.materials[cell]) else { continue };
                let falls: f64 = edges.iter().map(|edge| fall(cell + edge)).sum();
                let center = point_of(&cells, [x, y, z]);
                let conductivity = values.at(solid.conductivity_along(axis), [x, y, z], center)?;
                *flux = T::from_f64(conductivity * falls * per_rise);
            }
            Ok(())
        });
        filled.into_iter().collect::<Result<()>>()?;
    }
    Ok(fluxes)
}

/// Over this rank's solid cells: the mean of the state at their corners, and the heat of the sources that
/// depend on t.
pub fn sums<T: Real>(pool: &Pool, assembly: &Assembly, state: &[T], time: f64) -> [ExactSum; 2] {
    let (body, design) = (&assembly.body, &assembly.params.design);
    let (own, stored, cells) = (body.own_cells(), body.stored_region(), body.block.grid.case_cells());
    sum_rows(pool, &own, &|first @ [_, y, z], [means, generated]| {
        for (x, cell) in own.range(X).zip(stored.index_of(first)..) {
            let Some(solid) = design.solid(body.materials[cell]) else { continue };
            let corners = body.steps_back.iter().map(|step| state[cell + step].to_f64());
            means.add(corners.sum::<f64>() / body.steps_back.len() as f64);
            if let Some(source) = design.fields.timed(solid.source) {
                let [x, y, z] = point_of(&cells, [x, y, z]);
                generated.add(source.evaluate([x, y, z, time]) * cells.cell_volume());
            }
        }
    })
}
