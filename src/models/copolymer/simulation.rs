//! A rank's part of a run, and one step, told once for both backends.

use serde_json::{Value, json};

use super::params::{Initial, Params};
use super::scheme::{Instant, Scheme, Strip};
use super::{Copolymer, OFFSET, STATISTICS};
use crate::case::tables::Moment;
use crate::comm::Comm;
use crate::device::cpu::Cpu;
use crate::device::{Device, Real, StoredField};
use crate::error::{Error, Result};
use crate::exchange::{Connections, Halos, HasTransport, Part, Plan, Window};
use crate::grid::{Block, Region};
use crate::models::{Simulation, Site};
use crate::numerics::random::{philox, symmetric_uniform};
use crate::numerics::{HasReducer, Sampler, Statistics, fill_block};
use crate::output::Contents;
use crate::output::summary::Results;

/// The random start draws from a step that no run reaches.
const START_STEP: u64 = u64::MAX;
/// A melt that has separated has a deviation of a few tenths.
const UNIFORM_STD: f64 = 0.01;

pub type Buffer<S, T> = <<S as Backend<T>>::Device as Device>::Buffer<T>;
pub type Queue<S, T> = <<S as Backend<T>>::Device as Device>::Queue;

/// How a backend walks its block.
pub trait Backend<T: Real>: Sized + 'static {
    type Device: HasTransport + HasReducer;

    /// `parts` is `Halos::parts`, given the margin.
    fn new(
        device: &Self::Device,
        scheme: Scheme<T>,
        parts: impl Fn([usize; 3]) -> [Vec<Region>; 2],
    ) -> Result<Self>;

    fn update(
        &mut self,
        old: &Buffer<Self, T>,
        new: &mut Buffer<Self, T>,
        now: &Instant<T>,
        part: Part<'_, Queue<Self, T>>,
    ) -> Result<()>;

    /// Fills the ghost rows at the sheared boundary from the strip.
    fn fill_seam(
        &mut self,
        psi: &mut Buffer<Self, T>,
        now: &Instant<T>,
        queue: &Queue<Self, T>,
    ) -> Result<()>;

    /// The first step that gave a value that is not finite, or `u64::MAX`. Waits for queued work.
    fn first_non_finite_step(&self) -> Result<u64>;
}

struct Melt<T: Real, B: Backend<T>> {
    comm: Comm,
    device: B::Device,
    block: Block,
    cpu: Cpu,
    params: Params,
    contents: Contents,
    backend: B,
    halos: Halos<B::Device, T>,
    statistics: Statistics<B::Device, T>,
    psi: Buffer<B, T>,
    next: Buffer<B, T>,
    step: u64,
    initial_std: f64,
}

pub fn start<T: Real, B: Backend<T>>(
    model: &Copolymer,
    site: &Site<'_>,
    device: &B::Device,
) -> Result<Box<dyn Simulation>> {
    let (params, comm, pool) = (&model.params, site.comm, &site.cpu.pool);
    let block_of = |rank| model.block(&site.split, rank, site.self_exchange);
    let block = block_of(comm.rank());
    let length = Strip::of(&block).end();

    let psi = comm.agree(device.zeros::<T>(length))?;
    let next = comm.agree(device.zeros::<T>(length))?;
    let scheme = comm.agree(Scheme::new(params, block, pool))?;
    let statistics = comm.agree(Statistics::new(device, &block))?;

    let windows_of =
        |block: &Block| Window::halos(block).into_iter().chain(Strip::of(block).window(block)).collect();
    let halos =
        Halos::connect(device, comm, Plan::new(&site.split, block_of, windows_of, comm.rank()), site.halos)?;
    let backend = comm.agree(B::new(device, scheme, |margin| halos.parts(&block, margin)))?;
    Ok(Box::new(Melt {
        comm: comm.clone(),
        device: device.clone(),
        block,
        cpu: site.cpu.clone(),
        params: params.clone(),
        contents: model.outline.contents.clone(),
        backend,
        halos,
        statistics,
        psi,
        next,
        step: 0,
        initial_std: 0.0,
    }))
}

fn initial_sampler(params: &Params) -> Result<Sampler<'_>> {
    let Params { grid, precision, seed, .. } = *params;
    match params.initial {
        Initial::Given(ref field) => Sampler::open(field, grid, precision, None),
        Initial::Random { amplitude } => {
            Ok(Sampler::computed("copolymer.initial_amplitude", grid, precision, move |first, values| {
                for (cell, value) in (grid.cell_number(first)..).zip(values) {
                    *value = amplitude * symmetric_uniform(philox(seed, START_STEP, cell));
                }
            }))
        }
    }
}

impl<T: Real, B: Backend<T>> Melt<T, B> {
    fn take_step(&mut self) -> Result<()> {
        let Self { backend, halos, psi, next, .. } = self;
        let now = Instant::new(&self.params.flow, self.step);

        halos.overlap(
            psi,
            |psi| psi,
            |psi, part| {
                if part.is_border {
                    backend.fill_seam(psi, &now, part.queue)?;
                }
                backend.update(psi, next, &now, part)
            },
        )?;
        std::mem::swap(psi, next);
        self.step += 1;
        Ok(())
    }
}

impl<T: Real, B: Backend<T>> Simulation for Melt<T, B> {
    fn connections(&self) -> &Connections {
        &self.halos.connections
    }

    fn initialize(&mut self) -> Result<()> {
        let psi = &mut self.device.stored(&mut self.psi, self.block, 0);
        let sampler = initial_sampler(&self.params);
        self.comm.agree(sampler.and_then(|sampler| fill_block::<T>(&self.cpu.pool, &sampler, psi)))?;
        (self.step, self.initial_std) = (0, self.statistics.summarize(&self.comm, (&self.psi, 0))?.std);
        Ok(())
    }

    fn memo(&self) -> Value {
        json!({ "initial_std": self.initial_std })
    }

    fn restore(&mut self, step: u64, memo: &Value) -> Result<()> {
        let initial_std =
            memo["initial_std"].as_f64().ok_or_else(|| Error::refused("it lacks initial_std"))?;
        (self.step, self.initial_std) = (step, initial_std);
        Ok(())
    }

    fn moment(&self) -> Moment {
        self.params.clock.moment(self.step)
    }

    fn updates(&self, steps: u64) -> u128 {
        u128::from(steps) * u128::from(self.params.grid.cells())
    }

    fn advance(&mut self, target: Moment) -> Result<()> {
        while !self.moment().reaches(target) {
            self.take_step()?;
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<f64> {
        let first_non_finite = self.comm.or_abort(self.backend.first_non_finite_step())?;
        let wait_seconds = self.comm.or_abort(self.halos.take_wait_seconds())?;
        match self.comm.max([!first_non_finite]).map(|step| !step) {
            [u64::MAX] => Ok(wait_seconds),
            [step] => Err(Error::failed(format!(
                "psi is not finite after step {step}: the run diverged; lower run.dt, or start from smaller values"
            ))),
        }
    }

    fn series(&mut self) -> Result<Vec<f64>> {
        let series = &self.contents.series;
        let needs_psi = series.iter().any(|quantity| quantity.name != OFFSET.name);
        let psi = needs_psi.then(|| self.statistics.summarize(&self.comm, (&self.psi, 0))).transpose()?;
        let values = series.iter().map(|quantity| {
            let statistic = STATISTICS.iter().find(|statistic| statistic.0.name == quantity.name);
            statistic
                .zip(psi)
                .map_or(self.params.flow.offset_at(self.step), |(statistic, psi)| statistic.1(&psi))
        });
        Ok(values.collect())
    }

    fn scalar(&self, _offset: &str) -> f64 {
        self.params.flow.offset_at(self.step)
    }

    fn field(&mut self, _psi: &str, _layer: usize) -> Result<StoredField<'_>> {
        Ok(self.device.stored(&mut self.psi, self.block, 0))
    }

    fn checksum(&mut self) -> Result<u64> {
        self.statistics.checksum(&self.comm, (&self.psi, 0))
    }

    fn conclude(&mut self) -> Result<(Results, Vec<String>)> {
        let psi = self.statistics.summarize(&self.comm, (&self.psi, 0))?;
        let decayed = psi.std < UNIFORM_STD.min(self.initial_std / 2.0);
        let warning = decayed.then(|| {
            format!(
                "psi decayed to uniform: its deviation fell from {:.1e} to {:.1e}; raise tau, or start from a larger amplitude",
                self.initial_std, psi.std
            )
        });
        let results = Results::from_iter([("max_courant".into(), self.params.flow.max_courant().into())]);
        Ok((results, warning.into_iter().collect()))
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.halos.close()
    }
}
