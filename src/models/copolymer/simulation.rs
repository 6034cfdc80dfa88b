//! A rank's part of a run, and one step, told once for both backends.

use serde_json::{Value, json};

use super::Copolymer;
use super::analysis::{Analysis, Findings, needs_spectrum};
use super::backend::{Backend, Buffer};
use super::outputs::{DOMAIN_SIZE, FREE_ENERGY, OFFSET, STATISTICS, STRESSES, STRUCTURE_FACTOR};
use super::params::{Initial, Params};
use super::scheme::{Instant, Scheme, Strip};
use halite_base::{Error, Result};
use halite_case::tables::Moment;
use halite_comm::Comm;
use halite_device::cpu::Cpu;
use halite_device::{Device, Real, StoredField};
use halite_domains::{self as domains, Domains, Masker};
use halite_exchange::{Connections, Halos, Part, Plan, Window};
use halite_grid::{Block, Region};
use halite_model::{Simulation, Site};
use halite_numerics::random::{philox, symmetric_uniform};
use halite_numerics::{Sampler, Statistics, fill_block};
use halite_output::summary::Results;
use halite_output::{Contents, Due, Quantity, Values};

/// The random start draws from a step that no run reaches.
const START_STEP: u64 = u64::MAX;
/// A melt that has separated has a deviation of a few tenths.
const UNIFORM_STD: f64 = 0.01;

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
    /// These two only if the output needs them.
    analysis: Option<Analysis<B::Device, T, B::Tally>>,
    masker: Option<Masker>,
    domains: Domains,
    /// The series of the last analysis.
    entry: Vec<f64>,
    psi: Buffer<B, T>,
    /// Between steps the analyses work in it.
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
    let (contents, layout) =
        (&model.outline.contents, model.spectrum_layout(&site.split, comm.rank(), block));
    let length = Strip::of(&block).end().max(layout.map_or(0, |layout| layout.spare_values()));

    let psi = comm.agree(device.zeros::<T>(length))?;
    let next = comm.agree(device.zeros::<T>(length))?;
    let scheme = comm.agree(Scheme::new(params, block, pool, contents.has_any([&FREE_ENERGY])))?;
    let statistics = comm.agree(Statistics::new(device, &block))?;

    let windows_of =
        |block: &Block| Window::halos(block).into_iter().chain(Strip::of(block).window(block)).collect();
    let halos = Halos::connect(
        device,
        comm,
        Plan::new(&site.split, &block_of, &windows_of, comm.rank()),
        site.halos,
    )?;
    let backend = comm.agree(B::new(device, scheme, |margin| halos.parts(&block, margin)))?;
    let analysis = layout
        .map(|layout| Analysis::connect(device, comm, (params, contents), layout, site.halos))
        .transpose()?;
    let masker =
        domains::outputs::has_any(contents).then(|| Masker::new::<T>(site.cuda, &block, params.domains));
    Ok(Box::new(Melt {
        analysis,
        masker: comm.agree(masker.transpose())?,
        domains: Domains::new(comm, pool, site.split, params.domains, contents),
        entry: Vec::new(),
        comm: comm.clone(),
        device: device.clone(),
        block,
        cpu: site.cpu.clone(),
        params: params.clone(),
        contents: contents.clone(),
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

    /// Without the long-range terms. Collective.
    fn local_energy(&mut self) -> Result<f64> {
        let Self { comm, backend, halos, psi, next, .. } = self;
        let now = Instant::new(&self.params.flow, self.step);
        let fill_seam = |psi: &mut _, part: Part<'_, _>| {
            if part.is_border { backend.fill_seam(psi, &now, part.queue) } else { Ok(()) }
        };
        comm.or_abort(halos.overlap(psi, |psi| psi, fill_seam))?;
        comm.or_abort(backend.fill_energy(psi, next))?;
        let mean = self.statistics.summarize(comm, (next, 0))?.mean;
        // This wait is no part of a step.
        comm.or_abort(halos.take_wait_seconds()).map(|_| mean)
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
        self.domains.restore(None)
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

    fn ledger(&self) -> Option<Vec<u8>> {
        self.domains.ledger()
    }

    fn restore_ledger(&mut self, bytes: Option<&[u8]>) -> Result<()> {
        self.domains.restore(bytes)
    }

    fn moment(&self) -> Moment {
        self.params.clock.moment(self.step)
    }

    fn updates(&self, steps: u64) -> u128 {
        u128::from(steps) * u128::from(self.params.grid.cells())
    }

    fn only_queues(&self) -> bool {
        true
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

    fn analyze(&mut self, due: Due) -> Result<()> {
        let (offset, needs_spectrum) =
            (self.params.flow.offset_at(self.step), needs_spectrum(&self.contents, due));
        if let Some(masker) = self.masker.as_ref().filter(|_| self.domains.has_work(due)) {
            let mask = self.comm.or_abort(
                masker.mask::<T>(&self.cpu.pool, self.device.stored(&mut self.psi, self.block, 0)),
            )?;
            self.domains.examine(mask, domains::Instant { time: self.moment().time, offset }, due);
        }
        let mut scalars: Vec<(Quantity, f64)> = vec![(OFFSET, offset)];
        let mut findings = Findings::default();
        if needs_spectrum || (due.series && self.contents.has_any(&STATISTICS)) {
            let psi = self.statistics.summarize(&self.comm, (&self.psi, 0))?;
            scalars.extend(STATISTICS.into_iter().zip([psi.mean, psi.std, psi.min, psi.max]));
            if let Some(analysis) = self.analysis.as_mut().filter(|_| needs_spectrum) {
                findings = analysis.examine(&self.params, (&self.psi, &mut self.next), (psi, offset), due)?;
            }
        }
        if !due.series {
            return Ok(());
        }
        if self.contents.has_any([&FREE_ENERGY]) {
            scalars.push((FREE_ENERGY, self.local_energy()? + findings.long_range_energy));
        }
        scalars
            .extend(STRESSES.into_iter().zip(findings.stresses).chain([(DOMAIN_SIZE, findings.domain_size)]));
        let values = self.contents.series.iter().flat_map(|series| {
            match scalars.iter().find(|own| own.0.name == series.name) {
                Some(&(_, value)) => vec![value],
                None if series.name == STRUCTURE_FACTOR.name => {
                    std::mem::take(&mut findings.structure_factor)
                }
                None => vec![self.domains.series(series.name)],
            }
        });
        self.entry = values.collect();
        Ok(())
    }

    fn series(&mut self) -> Result<Vec<f64>> {
        Ok(std::mem::take(&mut self.entry))
    }

    fn list(&self, name: &str) -> Vec<f64> {
        self.domains.column(name)
    }

    fn make_slab(&self, name: &str, region: &Region) -> Values<'static> {
        match self.analysis.as_ref().filter(|_| name != domains::outputs::LABEL.name) {
            Some(analysis) => analysis.projection(name, region),
            None => self.domains.labels(region),
        }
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
        let mut results = self.domains.results();
        results.insert("max_courant".into(), self.params.flow.max_courant().into());
        let doubt =
            self.domains.doubt("lower output.series_every, or raise copolymer.particles.search_range");
        Ok((results, warning.into_iter().chain(doubt).collect()))
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.analysis.map_or(Ok(()), Analysis::close).and(self.halos.close())
    }
}
