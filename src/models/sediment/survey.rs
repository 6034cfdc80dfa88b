//! Reads a case's fields a slab at a time, and makes the checks that need their values.

use super::params::{Given, Params};
use crate::comm::Comm;
use crate::device::cpu::Pool;
use crate::error::{Error, Result};
use crate::grid::{BoxCopy, Region, View, X, Y};
use crate::numerics::{Sampler, sum_over_ranks};

/// Of the ten fields, all together.
pub const SLAB_CELLS: usize = 1 << 19;
/// Covers are summed as integers of this unit, so that the sum does not depend on the split.
const COVER_UNIT: f64 = (1u64 << 60) as f64;

/// The fields on a region, after compaction, by `Given`. Where a cell is inactive or off the grid,
/// elevation and sand fraction are NaN, and the rest are 0.
pub struct Slab {
    region: Region,
    values: [Vec<f64>; 10],
}

impl Slab {
    /// The values of a field on a part of the slab, in C order.
    pub fn part(&self, given: Given, region: &Region) -> impl Iterator<Item = f64> {
        let (values, width) = (&self.values[given as usize], region.size()[X]);
        region.rows().flat_map(move |(y, _)| &values[self.index([region.start[X], y])..][..width]).copied()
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
        let wider = [X, Y]
            .into_iter()
            .fold(*region, |region, axis| region.with(axis, region.start[axis] - 1..region.end[axis] + 1));
        let (inside, precision) = (wider.intersection(&self.params.grid.region()), self.params.precision);
        let sample = |given: Given, accepts: &(dyn Fn(usize, f64) -> bool + Sync), also: &str| match &self
            .samplers[given as usize]
        {
            Some(sampler) if !inside.is_empty() => sampler.sample_where(self.pool, &inside, accepts, also),
            _ => Ok(Vec::new()),
        };
        let elevation =
            sample(Given::FirstElevation, &|_, h| h.is_nan() || precision.holds(h), ", or no-data")?;

        let mut slab = Slab { region: wider, values: Default::default() };
        for given in Given::ALL.into_iter().filter(|&given| self.params.field(given).is_some()) {
            let (range, also) = match given {
                Given::Subsidence | Given::FirstElevation => (f64::MIN..=f64::MAX, ""),
                Given::Basement | Given::FirstFraction => (0.0..=1.0, ", from 0 to 1"),
                _ => (0.0..=f64::MAX, " and not negative"),
            };
            let accepts = |n: usize, value: f64| {
                if elevation[n].is_nan() {
                    !value.is_infinite()
                } else {
                    precision.holds(value) && range.contains(&value)
                }
            };
            let mut values = if given == Given::FirstElevation {
                elevation.clone()
            } else {
                sample(given, &accepts, also)?
            };
            let absent =
                if matches!(given, Given::FirstElevation | Given::FirstFraction) { f64::NAN } else { 0.0 };
            let divisor = self.params.divisor(given);
            values
                .iter_mut()
                .zip(&elevation)
                .for_each(|(value, h)| *value = if h.is_nan() { absent } else { *value / divisor });

            slab.values[given as usize] = vec![absent; wider.cells()];
            let to = View::dense(0, wider.size()).advanced(inside.relative_to(wider.start).start);
            if !inside.is_empty() {
                BoxCopy { from: View::dense(0, inside.size()), to, size: inside.size() }
                    .between(&values, &mut slab.values[given as usize]);
            }
        }
        self.tally(&mut slab, &region.intersection(own));
        Ok(slab)
    }

    fn tally(&mut self, slab: &mut Slab, region: &Region) {
        let (params, totals) = (self.params, &mut self.totals);
        let mut largest = vec![0f64; slab.region.cells()];
        for diffusivity in &slab.values[..=Given::SeaMud as usize] {
            largest.iter_mut().zip(diffusivity).for_each(|(largest, &k)| *largest = largest.max(k));
        }
        let (pitch, weights) =
            (slab.region.size()[X], [X, Y].map(|axis| 0.5 / params.grid.spacing[axis].powi(2)));
        for (x, y) in region.rows().flat_map(|(y, _)| region.range(X).map(move |x| (x, y))) {
            let n = slab.index([x, y]);
            let is_active = |n: usize| !slab.values[Given::FirstElevation as usize][n].is_nan();
            totals.active_cells += u64::from(is_active(n));
            if !(is_active(n)
                && params.free_box.range(X).contains(&x)
                && params.free_box.range(Y).contains(&y))
            {
                // The sums of the sources are then those over free cells.
                [Given::SandSource, Given::MudSource]
                    .into_iter()
                    .for_each(|source| slab.values[source as usize][n] = 0.0);
                continue;
            }
            totals.free_cells += 1;
            let face = |axis: usize, other: usize| {
                if is_active(other) { weights[axis] * (largest[n] + largest[other]) } else { 0.0 }
            };
            totals.largest_diffusion = totals
                .largest_diffusion
                .max((face(X, n - 1) + face(X, n + 1)) + (face(Y, n - pitch) + face(Y, n + pitch)));
            for (total, influx) in totals.covers.iter_mut().zip(&params.influxes) {
                *total += u128::from((influx.cover([x, y]) * COVER_UNIT) as u64);
            }
        }
    }
}

impl Totals {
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
