//! What is computed cell by cell, on the host: fluxes, the material map and the mean temperature.

use std::borrow::Cow;
use std::time::Instant;

use rayon::prelude::*;

use super::Conduction;
use crate::backend::{Backend, STATE};
use crate::body::{UNPAINTED, slabs};
use crate::given::point_of;
use crate::outputs::FLUXES;
use halite_base::Result;
use halite_device::{Device, Real};
use halite_grid::X;
use halite_numerics::ExactSum;

impl<T: Real, B: Backend<T>> Conduction<T, B> {
    /// The state with its halos, which must be filled.
    fn host_state(&self) -> Result<Cow<'_, [T]>> {
        let start = Instant::now();
        let state = self.work.device.read(&self.work.arrays.vectors[STATE], 0..self.work.block.stored());
        self.meter.note_transfer(start.elapsed().as_secs_f64());
        state
    }

    /// A flux, or else the materials, as a stored field.
    pub(super) fn cell_field(&self, name: &str) -> Result<Vec<T>> {
        let (body, design, pool) = (&self.body, &self.params.design, &self.work.pool);
        let Some(axis) = FLUXES.iter().position(|flux| flux.name == name) else {
            let number =
                |&material: &u16| T::from_f32(if material == UNPAINTED { -1.0 } else { material.into() });
            return Ok(pool.install(|| body.materials.par_iter().map(number).collect()));
        };
        let along = |conductivity: &[usize]| conductivity[axis % conductivity.len()];
        let solids = || design.materials.iter().filter_map(|material| material.solid.as_ref());
        let files = design.givens.open(|id, _| solids().any(|solid| along(&solid.conductivity) == id))?;
        let (state, cells, stored) = (self.host_state()?, body.block.grid.case_cells(), body.stored_region());
        // From a cell's lowest node to the lower end of each of its edges along the axis, and on to the upper.
        let (corners, last) = (&body.steps_back, body.steps_back.len() - 1);
        let edges: Vec<usize> =
            (0..=last).filter(|corner| corner >> axis & 1 == 1).map(|corner| corners[corner]).collect();
        let (step, per_rise) = (corners[last ^ 1 << axis], 1.0 / (edges.len() as f64 * cells.spacing[axis]));

        let (mut fluxes, width) = (vec![T::ZERO; stored.cells()], stored.size()[X]);
        for slab in slabs(body.own_cells()) {
            let values = files.around(pool, &slab)?;
            let fill_row = |(first, row): (usize, &mut [T])| {
                let [_, y, z] = stored.cell_at(first);
                for (x, cell) in slab
                    .range(X)
                    .zip(first + body.block.axes[X].halo as usize..)
                    .filter(|_| slab.contains([slab.start[X], y, z]))
                {
                    if let Some(solid) = design.solid(body.materials[cell]) {
                        let fall: f64 = edges
                            .iter()
                            .map(|edge| state[cell + edge].to_f64() - state[cell + edge + step].to_f64())
                            .sum();
                        let conductivity =
                            values.at(along(&solid.conductivity), [x, y, z], point_of(&cells, [x, y, z]))?;
                        row[cell - first] = T::from_f64(conductivity * fall * per_rise);
                    }
                }
                Ok(())
            };
            let rows = body.rows_spanning(&slab);
            let rows = rows.clone().into_par_iter().step_by(width).zip(fluxes[rows].par_chunks_mut(width));
            pool.install(|| rows.try_for_each(fill_row))?;
        }
        Ok(fluxes)
    }

    /// Over this rank's solid cells: the mean of the state at their corners, and the heat of the sources
    /// that depend on t.
    pub(super) fn cell_sums(&self, time: f64) -> Result<[ExactSum; 2]> {
        let (body, design, state) = (&self.body, &self.params.design, self.host_state()?);
        let (own, stored, cells) = (body.own_cells(), body.stored_region(), body.block.grid.case_cells());
        let add_row = |[mut means, mut generated]: [ExactSum; 2], row: usize| {
            let first @ [_, y, z] = own.cell_at(row * own.size()[X]);
            for (x, cell) in own.range(X).zip(stored.index_of(first)..) {
                if let Some(solid) = design.solid(body.materials[cell]) {
                    means.add(
                        body.steps_back.iter().map(|step| state[cell + step].to_f64()).sum::<f64>()
                            / body.steps_back.len() as f64,
                    );
                    if let Some(source) = design.givens.timed(solid.source) {
                        let [x, y, z] = point_of(&cells, [x, y, z]);
                        generated.add(source.evaluate([x, y, z, time]) * cells.cell_volume());
                    }
                }
            }
            [means, generated]
        };
        let rows = (0..own.cells().checked_div(own.size()[X]).unwrap_or(0))
            .into_par_iter()
            .fold(Default::default, add_row);
        Ok(self.work.pool.install(|| rows.reduce(Default::default, |[a, b], [c, d]| [a.plus(c), b.plus(d)])))
    }
}
