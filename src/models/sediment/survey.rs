//! Reads a case's fields a slab at a time, and makes the checks that need their values.

mod first_rate;

use std::ops::Range;

use rayon::prelude::*;

use super::params::{Given, Params, unfixed_columns};
use crate::comm::Comm;
use crate::device::Real;
use crate::device::cpu::Pool;
use crate::error::{Error, Result};
use crate::grid::{Region, X, Y};
use crate::numerics::{Sampler, sum_over_ranks};

/// Up to ten fields of this size are held at once.
pub const SLAB_CELLS: usize = 1 << 19;
/// Beyond this an elevation is a mark for no data that its file does not declare.
const MAX_ELEVATION: f64 = 1e30;
/// Covers are summed as integers of this unit, so that the sum does not depend on the split.
const COVER_UNIT: f64 = (1u64 << 60) as f64;

/// The fields on a region, after compaction, by `Given`; of those that are one number, only the state's.
/// Where a cell is inactive or off the grid, elevation and sand fraction are NaN, and the rest are 0.
/// So are the sources in fixed cells.
pub struct Slab {
    region: Region,
    values: [Vec<f64>; 10],
}

impl Slab {
    /// Gives `part` the values of a field on a part of the slab, in C order. Without −0, no result depends on the
    /// sign of a zero flux, in which the backends differ.
    pub fn copy_part<T: Real>(&self, pool: &Pool, given: Given, region: &Region, part: &mut Vec<T>) {
        part.resize(region.cells(), T::ZERO);
        let rows = part.par_chunks_mut(region.size()[X]).zip(region.range(Y));
        pool.install(|| {
            rows.for_each(|(row, y)| {
                let values = &self.values[given as usize][self.index([region.start[X], y])..];
                row.iter_mut().zip(values).for_each(|(entry, &value)| *entry = T::from_f64(value) + T::ZERO);
            })
        });
    }

    fn index(&self, [x, y]: [isize; 2]) -> usize {
        (y - self.region.start[Y]) as usize * self.region.size()[X] + (x - self.region.start[X]) as usize
    }
}

#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub active_cells: u64,
    pub free_cells: u64,
    /// Of each influx, over free cells, in `COVER_UNIT`.
    covers: Vec<u128>,
    /// The largest Σ w k̄ of a free cell.
    largest_diffusion: f64,
}

pub struct Survey<'a> {
    params: &'a Params,
    pool: &'a Pool,
    samplers: Vec<Option<Sampler<'a>>>,
    pub totals: Totals,
}

impl<'a> Survey<'a> {
    pub fn open(params: &'a Params, pool: &'a Pool) -> Result<Self> {
        let open = |field| Sampler::open(field, params.grid, params.precision, None);
        let samplers =
            params.fields.iter().map(|field| field.as_ref().map(open).transpose()).collect::<Result<_>>()?;
        Ok(Self {
            params,
            pool,
            samplers,
            totals: Totals { covers: vec![0; params.influxes.len()], ..Totals::default() },
        })
    }

    /// Reads `region`, which may reach off the grid, and adds its cells within `own` to the totals.
    pub fn read(&mut self, region: &Region, own: &Region) -> Result<Slab> {
        let (params, precision) = (self.params, self.params.precision);
        let wider = [X, Y]
            .into_iter()
            .fold(*region, |region, axis| region.with(axis, region.start[axis] - 1..region.end[axis] + 1));
        let inside = wider.intersection(&params.grid.region());
        let sample = |given: Given,
                      region: &Region,
                      accepts: &(dyn Fn(usize, f64) -> bool + Sync),
                      also: &str| match &self.samplers[given as usize] {
            Some(sampler) if !inside.is_empty() => sampler.sample_where(self.pool, region, accepts, also),
            _ => Ok(Vec::new()),
        };
        let elevation = sample(
            Given::FirstElevation,
            &inside,
            &|_, h| h.is_nan() || h.abs() <= MAX_ELEVATION,
            " and within ±1e30, or declare it as no-data",
        )?;

        let mut slab = Slab { region: wider, values: Default::default() };
        slab.values[Given::FirstElevation as usize] =
            self.spread(Given::FirstElevation, [&elevation; 2], [&inside, &wider]);
        for given in Given::ALL.into_iter().filter(|&given| given != Given::FirstElevation) {
            let divisor = params.divisor(given);
            let (range, also) = match given {
                Given::Subsidence => (f64::MIN..=f64::MAX, ""),
                Given::Basement | Given::FirstFraction => (0.0..=1.0, ", from 0 to 1"),
                _ if divisor < 1.0 => (0.0..=f64::MAX, ", even after compaction, and not negative"),
                _ => (0.0..=f64::MAX, " and not negative"),
            };
            let is_usable = |value: f64| precision.holds(value / divisor) && range.contains(&value);
            if params.stores(given) || given == Given::FirstFraction {
                let accepts = |n: usize, value: f64| {
                    is_usable(value) || (elevation[n].is_nan() && !value.is_infinite())
                };
                slab.values[given as usize] = self.spread(
                    given,
                    [&sample(given, &inside, &accepts, also)?, &elevation],
                    [&inside, &wider],
                );
            } else {
                sample(given, &Region::of_size([1; 3]), &|_, value| is_usable(value), also)?;
            }
        }
        let (counted, totals) = (region.intersection(own), std::mem::take(&mut self.totals));
        let rows = counted.range(Y).into_par_iter().map(|y| tally(params, &slab, counted.range(X), y));
        self.totals =
            self.pool.install(|| rows.reduce_with(Totals::plus)).into_iter().fold(totals, Totals::plus);
        Ok(slab)
    }

    /// Puts the values on `inside` where they belong in `wider`.
    fn spread(
        &self,
        given: Given,
        [values, elevation]: [&[f64]; 2],
        [inside, wider]: [&Region; 2],
    ) -> Vec<f64> {
        let absent =
            if matches!(given, Given::FirstElevation | Given::FirstFraction) { f64::NAN } else { 0.0 };
        let kept = if matches!(given, Given::SandSource | Given::MudSource) {
            self.params.free_box.intersection(inside)
        } else {
            *inside
        };
        let (divisor, mut spread) = (self.params.divisor(given), self.pool.zeros(wider.cells()));
        let rows = spread.par_chunks_mut(wider.size()[X]).zip(wider.range(Y));
        self.pool.install(|| {
            rows.for_each(|(row, y)| {
                row.fill(absent);
                for x in kept.range(X).filter(|_| kept.range(Y).contains(&y)) {
                    let n =
                        (y - inside.start[Y]) as usize * inside.size()[X] + (x - inside.start[X]) as usize;
                    if !elevation[n].is_nan() {
                        row[(x - wider.start[X]) as usize] = values[n] / divisor;
                    }
                }
            });
        });
        spread
    }
}

fn tally(params: &Params, slab: &Slab, columns: Range<isize>, y: isize) -> Totals {
    let mut totals = Totals { covers: vec![0; params.influxes.len()], ..Totals::default() };
    let uniform = Given::DIFFUSIVITIES.iter().filter_map(|&given| params.uniform(given)).fold(0.0, f64::max);
    let largest = |n: usize| {
        Given::DIFFUSIVITIES
            .iter()
            .filter_map(|&given| slab.values[given as usize].get(n))
            .fold(uniform, |a, &b| a.max(b))
    };
    let is_active = |n: usize| !slab.values[Given::FirstElevation as usize][n].is_nan();
    let (pitch, weights) = (slab.region.size()[X], params.half_weights());
    let unfixed = unfixed_columns(&params.free_box, columns.clone(), y);
    for (x, n) in columns.map(|x| (x, slab.index([x, y]))).filter(|&(_, n)| is_active(n)) {
        totals.active_cells += 1;
        if unfixed.contains(&x) {
            totals.free_cells += 1;
            let own = largest(n);
            let face = |axis: usize, other: usize| {
                if is_active(other) { weights[axis] * (own + largest(other)) } else { 0.0 }
            };
            totals.largest_diffusion = totals
                .largest_diffusion
                .max((face(X, n - 1) + face(X, n + 1)) + (face(Y, n - pitch) + face(Y, n + pitch)));
            for (total, influx) in totals.covers.iter_mut().zip(&params.influxes) {
                *total += u128::from((influx.cover([x, y]) * COVER_UNIT) as u64);
            }
        }
    }
    totals
}

impl Totals {
    fn plus(self, other: Self) -> Self {
        Self {
            active_cells: self.active_cells + other.active_cells,
            free_cells: self.free_cells + other.free_cells,
            covers: self.covers.iter().zip(other.covers).map(|(a, b)| a + b).collect(),
            largest_diffusion: self.largest_diffusion.max(other.largest_diffusion),
        }
    }

    /// Collective.
    pub fn over_ranks(self, comm: &Comm) -> Self {
        let [active_cells, free_cells] = comm.sum([self.active_cells, self.free_cells]);
        let covers = self.covers.iter().map(|&cover| sum_over_ranks(comm, cover)).collect();
        Self {
            active_cells,
            free_cells,
            covers,
            largest_diffusion: f64::from_bits(comm.max([self.largest_diffusion.to_bits()])[0]),
        }
    }

    pub fn diffusive_limit(&self) -> f64 {
        1.0 / self.largest_diffusion
    }

    /// The meters of its side along which each influx feeds free cells.
    pub fn open_lengths(&self, params: &Params) -> Vec<f64> {
        let lengths = self.covers.iter().zip(&params.influxes);
        lengths
            .map(|(&cover, influx)| cover as f64 / COVER_UNIT * params.grid.spacing[1 - influx.axis])
            .collect()
    }

    /// Holds for any part of the grid.
    pub fn check_dt(&self, params: &Params) -> Result<()> {
        match params.pace.dt.filter(|&dt| dt > self.diffusive_limit()) {
            Some(dt) => Err(Error::refused(format!(
                "run.dt is {dt}, above the diffusive limit of {}; lower it, or omit it for the automatic step",
                self.diffusive_limit()
            ))),
            None => Ok(()),
        }
    }

    /// For the totals of the whole grid.
    pub fn check(&self, params: &Params) -> Result<()> {
        if self.free_cells == 0 {
            return Err(Error::refused(
                "no cell is free: all are no-data or on fixed sides; check sediment.elevation and fixed_sides",
            ));
        }
        if let Some((_, influx)) = self.covers.iter().zip(&params.influxes).find(|(cover, _)| **cover == 0) {
            return Err(Error::refused(format!(
                "{} reaches no free cell, as those there are no-data or fixed; move it",
                influx.key
            )));
        }
        self.check_dt(params)
    }
}
