//! Counts and bounds over a case's cells, and the checks that need them.

use std::ops::Range;

use crate::inputs::Slab;
use crate::params::{InputField::*, MAX_RIVERS, Params, unfixed_columns};
use halite_base::{Error, Result};
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_grid::{Region, X, Y};
use halite_numerics::sum_over_ranks;

/// Covers are summed as integers of this unit, so that the sum does not depend on the split.
const COVER_UNIT: f64 = (1u64 << 60) as f64;

#[derive(Default)]
pub struct Totals {
    pub active_cells: u64,
    pub free_cells: u64,
    /// Of each influx, over free cells, in `COVER_UNIT`.
    covers: [u128; MAX_RIVERS],
    /// The largest Σ w k̄ of a free cell.
    largest_diffusion: f64,
}

impl Totals {
    /// The slab must hold the cells and their neighbors.
    pub fn add_cells(&mut self, params: &Params, pool: &Pool, slab: &Slab, cells: &Region) {
        let totals = std::sync::Mutex::new(self);
        pool.for_ranges(cells.size()[Y], 1, &|rows| {
            let mut part = Self::default();
            rows.for_each(|row| part.add_row(params, slab, cells.range(X), cells.start[Y] + row as isize));
            let mut all = totals.lock().expect("a panic ends the job");
            all.active_cells += part.active_cells;
            all.free_cells += part.free_cells;
            all.covers.iter_mut().zip(part.covers).for_each(|(sum, cover)| *sum += cover);
            all.largest_diffusion = all.largest_diffusion.max(part.largest_diffusion);
        });
    }

    fn add_row(&mut self, params: &Params, slab: &Slab, columns: Range<isize>, y: isize) {
        let fields = [Sand, Mud, MarineSand, MarineMud];
        let uniform = fields.iter().filter_map(|&field| params.uniform(field)).fold(0.0, f64::max);
        let varying = fields.iter().map(|&field| &slab.values[field as usize][..]);
        let varying: Vec<&[f64]> = varying.filter(|values| !values.is_empty()).collect();
        let largest = |n: usize| varying.iter().fold(uniform, |a, values| a.max(values[n]));
        let is_active = |n: usize| !slab.values[InitialElevation as usize][n].is_nan();
        let (row, [wx, wy]) = (slab.region.size()[X], params.half_weights());
        let unfixed = unfixed_columns(&params.free_box, columns.clone(), y);
        for (x, n) in columns.map(|x| (x, slab.region.index_of([x, y, 0]))).filter(|&(_, n)| is_active(n)) {
            self.active_cells += 1;
            if unfixed.contains(&x) {
                self.free_cells += 1;
                let own = largest(n);
                let face = |w: f64, n| if is_active(n) { w * (own + largest(n)) } else { 0.0 };
                let diffusion = (face(wx, n - 1) + face(wx, n + 1)) + (face(wy, n - row) + face(wy, n + row));
                self.largest_diffusion = self.largest_diffusion.max(diffusion);
                for (total, influx) in self.covers.iter_mut().zip(&params.influxes) {
                    *total += u128::from((influx.cover([x, y]) * COVER_UNIT) as u64);
                }
            }
        }
    }

    /// Collective.
    pub fn over_ranks(mut self, params: &Params, comm: &Comm) -> Self {
        [self.active_cells, self.free_cells] = comm.sum([self.active_cells, self.free_cells]);
        for cover in &mut self.covers[..params.influxes.len()] {
            *cover = sum_over_ranks(comm, *cover);
        }
        Self { largest_diffusion: f64::from_bits(comm.max([self.largest_diffusion.to_bits()])[0]), ..self }
    }

    pub fn diffusive_limit(&self) -> f64 {
        1.0 / self.largest_diffusion
    }

    /// The meters of its side along which each influx feeds free cells.
    pub fn open_lengths(&self, params: &Params) -> [f64; MAX_RIVERS] {
        let spacing = |n: usize| params.influxes.get(n).map_or(0.0, |it| params.grid.spacing[1 - it.axis]);
        std::array::from_fn(|n| self.covers[n] as f64 / COVER_UNIT * spacing(n))
    }

    /// Holds for any part of the grid.
    pub fn check_dt(&self, params: &Params) -> Result<()> {
        let limit = self.diffusive_limit();
        let Some(dt) = params.pace.dt.filter(|&dt| dt > limit) else { return Ok(()) };
        Err(Error::refused(format!(
            "run.dt is {dt}, above the diffusive limit of {limit}; lower it, or omit it for the automatic step"
        )))
    }

    /// For the totals of the whole grid.
    pub fn check(&self, params: &Params) -> Result<()> {
        if self.free_cells == 0 {
            return Err(Error::refused(
                "no cell is free: all are no-data or on fixed sides; check sediment.elevation and fixed_sides",
            ));
        }
        if let Some((_, influx)) = self.covers.iter().zip(&params.influxes).find(|(cover, _)| **cover == 0) {
            let cause = "reaches no free cell, as those there are no-data or fixed";
            return Err(Error::refused(format!("{} {cause}; move it", influx.key)));
        }
        self.check_dt(params)
    }
}
