//! Reads a case's fields a slab at a time, and makes the checks that need their values.

mod first_rate;

use std::ops::Range;

use rayon::prelude::*;

use super::params::{Given, Params, unfixed_columns};
use halite_base::{Error, Result};
use halite_comm::Comm;
use halite_device::Real;
use halite_device::cpu::Pool;
use halite_grid::{Region, X, Y};
use halite_numerics::{Sampler, sum_over_ranks};

/// Up to twelve fields of this size are held at once.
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
    /// The latest slab, and the values that it was spread from.
    slab: Slab,
    elevation: Vec<f64>,
    sampled: Vec<f64>,
    pub totals: Totals,
}

impl<'a> Survey<'a> {
    pub fn open(params: &'a Params, pool: &'a Pool) -> Result<Self> {
        let open = |field| Sampler::open(field, params.grid, params.precision, None);
        let mut samplers: Vec<_> =
            params.fields.iter().map(|field| field.as_ref().map(open).transpose()).collect::<Result<_>>()?;
        samplers[Given::FirstElevation as usize].iter_mut().for_each(Sampler::find_voids);
        Ok(Self {
            params,
            pool,
            samplers,
            slab: Slab { region: Region::of_size([0; 3]), values: Default::default() },
            elevation: Vec::new(),
            sampled: Vec::new(),
            totals: Totals { covers: vec![0; params.influxes.len()], ..Totals::default() },
        })
    }

    /// Reads `region`, which may reach off the grid, and adds its cells within `own` to the totals.
    pub fn read(&mut self, region: &Region, own: &Region) -> Result<&Slab> {
        let wider = [X, Y]
            .into_iter()
            .fold(*region, |region, axis| region.with(axis, region.start[axis] - 1..region.end[axis] + 1));
        let inside = wider.intersection(&self.params.grid.region());
        self.slab.region = wider;
        if let Some(sampler) =
            self.samplers[Given::FirstElevation as usize].as_ref().filter(|_| !inside.is_empty())
        {
            let accepts = |_, h: f64| h.is_nan() || h.abs() <= MAX_ELEVATION;
            let also = " and within ±1e30, or declare it as no-data";
            sampler.sample_into(self.pool, &inside, &accepts, also, &mut self.elevation)?;
        }
        self.spread(Given::FirstElevation, &inside);
        for given in Given::ALL.into_iter().filter(|&given| given != Given::FirstElevation) {
            let is_kept = self.params.stores(given) || given == Given::FirstFraction;
            if !inside.is_empty() {
                self.sample(given, if is_kept { Some(&inside) } else { None })?;
            }
            if is_kept {
                self.spread(given, &inside);
            }
        }
        let (counted, totals) = (region.intersection(own), std::mem::take(&mut self.totals));
        let (params, slab) = (self.params, &self.slab);
        let rows = counted.range(Y).into_par_iter().map(|y| tally(params, slab, counted.range(X), y));
        self.totals =
            self.pool.install(|| rows.reduce_with(Totals::plus)).into_iter().fold(totals, Totals::plus);
        Ok(&self.slab)
    }

    /// Samples a field where the elevation was sampled. Without that region, it is one number, and is only checked.
    fn sample(&mut self, given: Given, inside: Option<&Region>) -> Result<()> {
        let Some(sampler) = &self.samplers[given as usize] else { return Ok(()) };
        let (precision, divisor, elevation) =
            (self.params.precision, self.params.divisor(given), &self.elevation);
        let (range, also) = match given {
            Given::Subsidence => (f64::MIN..=f64::MAX, ""),
            Given::Basement | Given::FirstFraction => (0.0..=1.0, ", from 0 to 1"),
            _ if divisor < 1.0 => (0.0..=f64::MAX, ", even after compaction, and not negative"),
            _ => (0.0..=f64::MAX, " and not negative"),
        };
        let is_usable = |value: f64| precision.holds(value / divisor) && range.contains(&value);
        let Some(inside) = inside else {
            return sampler
                .sample_where(self.pool, &Region::of_size([1; 3]), |_, value| is_usable(value), also)
                .map(drop);
        };
        let accepts =
            |n: usize, value: f64| is_usable(value) || (elevation[n].is_nan() && !value.is_infinite());
        sampler.sample_into(self.pool, inside, &accepts, also, &mut self.sampled)
    }

    /// Puts the values on `inside` where they belong in the slab.
    fn spread(&mut self, given: Given, inside: &Region) {
        let absent =
            if matches!(given, Given::FirstElevation | Given::FirstFraction) { f64::NAN } else { 0.0 };
        let kept = if matches!(given, Given::SandSource | Given::MudSource) {
            self.params.free_box.intersection(inside)
        } else {
            *inside
        };
        let (elevation, divisor, wider) = (&self.elevation, self.params.divisor(given), self.slab.region);
        let values = if given == Given::FirstElevation { elevation } else { &self.sampled };
        let spread = &mut self.slab.values[given as usize];
        self.pool.resize(spread, wider.cells(), 0.0);
        let rows = spread.par_chunks_mut(wider.size()[X]).zip(wider.range(Y));
        self.pool.install(|| {
            rows.for_each(|(row, y)| {
                row.fill(absent);
                if !kept.is_empty() && kept.range(Y).contains(&y) {
                    let first = inside.index_of([kept.start[X], y, 0]);
                    let row = &mut row[(kept.start[X] - wider.start[X]) as usize..][..kept.size()[X]];
                    for (entry, (value, h)) in
                        row.iter_mut().zip(values[first..].iter().zip(&elevation[first..]))
                    {
                        *entry = if h.is_nan() { absent } else { value / divisor };
                    }
                }
            });
        });
    }
}

fn tally(params: &Params, slab: &Slab, columns: Range<isize>, y: isize) -> Totals {
    let mut totals = Totals { covers: vec![0; params.influxes.len()], ..Totals::default() };
    let uniform = Given::DIFFUSIVITIES.iter().filter_map(|&given| params.uniform(given)).fold(0.0, f64::max);
    let varying = Given::DIFFUSIVITIES.iter().map(|&given| &slab.values[given as usize][..]);
    let varying: Vec<&[f64]> = varying.filter(|values| !values.is_empty()).collect();
    let largest = |n: usize| varying.iter().fold(uniform, |a, values| a.max(values[n]));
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
