//! Counts and bounds over a case's cells, and the checks that need them.

use std::ops::Range;

use crate::inputs::Slab;
use crate::params::{InputField::*, MAX_INFLUXES, Params, Point, SIDES, unfixed_columns};
use crate::physics::larger;
use halite_base::{Error, Result};
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_grid::{Region, X, Y};
use halite_numerics::sum_over_ranks;

/// Covers are summed as integers of this unit, so that the sum does not depend on the split.
const COVER_UNIT: f64 = (1u64 << 60) as f64;
/// What a point's cell is.
const INACTIVE: u64 = 0;
const FIXED: u64 = 1;
const FREE: u64 = 2;

#[derive(Default)]
pub struct Totals {
    pub active_cells: u64,
    pub free_cells: u64,
    /// The active cells along each side.
    along_sides: [u64; 4],
    /// Of each influx, over free cells, in `COVER_UNIT`.
    covers: [u128; MAX_INFLUXES],
    /// What the cell of each of `Params::points` is.
    points: Vec<u64>,
    /// The largest Σ w k̄ of a free cell, which bounds only explicit steps.
    largest_diffusion: f64,
}

impl Totals {
    /// The slab must hold the cells and their neighbors.
    pub fn add_cells(&mut self, params: &Params, pool: &Pool, slab: &Slab, cells: &Region) {
        let rows = pool.map(cells.size()[Y], 1, |n| {
            row_totals(params, slab, cells.range(X), cells.start[Y] + n as isize)
        });
        for (active, free, diffusion) in rows {
            self.active_cells += active;
            self.free_cells += free;
            self.largest_diffusion = self.largest_diffusion.max(diffusion);
        }
        let is_active = |cell| slab.is_active(slab.region.index_of(cell));
        for (side, count) in self.along_sides.iter_mut().enumerate() {
            let along = params.grid.layer(side / 2, side % 2).intersection(cells);
            *count += along.each_cell().filter(|&cell| is_active(cell)).count() as u64;
        }
        for (total, influx) in self.covers.iter_mut().zip(&params.influxes) {
            let fed =
                influx.cells().intersection(cells).each_cell().filter(|&cell| slab.is_free(params, cell));
            *total +=
                fed.map(|[x, y, _]| u128::from((influx.cover([x, y]) * COVER_UNIT) as u64)).sum::<u128>();
        }
        self.points.resize(params.points().count(), INACTIVE);
        for (kind, &Point { cell, .. }) in self.points.iter_mut().zip(params.points()) {
            if cells.contains(cell) && is_active(cell) {
                *kind = if slab.is_free(params, cell) { FREE } else { FIXED };
            }
        }
    }

    /// Collective.
    pub fn over_ranks(mut self, params: &Params, comm: &Comm) -> Self {
        [self.active_cells, self.free_cells] = comm.sum([self.active_cells, self.free_cells]);
        self.along_sides = comm.sum(self.along_sides);
        comm.max_each(&mut self.points);
        for cover in &mut self.covers[..params.influxes.len()] {
            *cover = sum_over_ranks(comm, *cover);
        }
        Self { largest_diffusion: f64::from_bits(comm.max([self.largest_diffusion.to_bits()])[0]), ..self }
    }

    pub fn has_fixed_cells(&self) -> bool {
        self.free_cells < self.active_cells
    }

    pub fn diffusive_limit(&self) -> f64 {
        1.0 / self.largest_diffusion
    }

    /// The meters of its side along which each influx feeds free cells.
    pub fn open_lengths(&self, params: &Params) -> [f64; MAX_INFLUXES] {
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
        self.fault(params).map_or_else(|| self.check_dt(params), |message| Err(Error::refused(message)))
    }

    fn fault(&self, params: &Params) -> Option<String> {
        if self.free_cells == 0 {
            return Some(
                "no cell is free: all are no-data or fixed; check sediment.elevation, fixed_sides, fixed_cells and outlets"
                    .into(),
            );
        }
        let is_fixed = |side: usize| {
            params
                .grid
                .layer(side / 2, side % 2)
                .range(side / 2)
                .all(|index| !params.free_box.range(side / 2).contains(&index))
        };
        if let Some(side) = (0..4).find(|&side| is_fixed(side) && self.along_sides[side] == 0) {
            return Some(format!(
                "sediment.fixed_sides: the {} side is all no-data, so nothing could leave there; in its place, set \
                 sediment.outlets to \"lowest\", \"edge\" or a list of points",
                SIDES[4 + side]
            ));
        }
        if let Some((_, influx)) = self.covers.iter().zip(&params.influxes).find(|(cover, _)| **cover == 0) {
            return Some(format!(
                "{} reaches no free cell, as those there are no-data or fixed; move it",
                influx.key
            ));
        }
        let outlets = self.points.len() - params.inflows.len();
        for (n, (&kind, Point { key, cell: [i, j, _] })) in
            self.points.iter().zip(params.points()).enumerate()
        {
            if kind == INACTIVE || (kind == FIXED && n >= outlets) {
                let what = if kind == INACTIVE { "no-data" } else { "fixed" };
                return Some(format!("{key} lies in cell ({i}, {j}), which is {what}; move it"));
            }
        }
        (params.rivers.is_some() && params.sea_level.is_none() && !self.has_fixed_cells()).then(|| {
            "the rivers have nowhere to end; give sediment.sea_level, or sediment.outlets, such as \"lowest\"".into()
        })
    }
}

/// The active cells, the free ones, and the largest Σ w k̄ among those.
fn row_totals(params: &Params, slab: &Slab, columns: Range<isize>, y: isize) -> (u64, u64, f64) {
    let places = |columns: Range<isize>| {
        let first = slab.region.index_of([columns.start, y, 0]);
        first..first + columns.len()
    };
    let active = places(columns.clone()).filter(|&n| slab.is_active(n)).count() as u64;
    let free = places(unfixed_columns(&params.free_box, columns, y))
        .filter(|&n| slab.is_active(n) && !slab.is_marked_fixed(n));
    if params.is_long() {
        return (active, free.count() as u64, 0.0);
    }
    let fields = [Sand, Mud, MarineSand, MarineMud];
    let uniform = fields.iter().filter_map(|&field| params.uniform(field)).fold(0.0, f64::max);
    let mut largest = [(); 3].map(|()| vec![uniform; slab.region.size()[X]]);
    let (row, [wx, wy]) = (slab.region.size()[X], params.half_weights());
    let start = slab.region.index_of([slab.region.start[X], y, 0]);
    for values in fields.iter().map(|&field| &slab.values[field as usize]).filter(|it| !it.is_empty()) {
        for (largest, values) in largest.iter_mut().zip(values[start - row..].chunks(row)) {
            largest.iter_mut().zip(values).for_each(|(largest, &value)| *largest = larger(value, *largest));
        }
    }
    let [south, middle, north] = &largest;
    free.fold((active, 0, 0.0), |(_, count, most), n| {
        let i = n - start;
        let face = |w: f64, n, k: f64| if slab.is_active(n) { w * (middle[i] + k) } else { 0.0 };
        let along = face(wx, n - 1, middle[i - 1]) + face(wx, n + 1, middle[i + 1]);
        (active, count + 1, larger(along + (face(wy, n - row, south[i]) + face(wy, n + row, north[i])), most))
    })
}
