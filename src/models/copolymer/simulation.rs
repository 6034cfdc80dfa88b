//! A rank's part of a run, and one step, told once for both backends.

use serde_json::{Value, json};

use super::Copolymer;
use super::analysis::{Analysis, Findings, needs_spectrum};
use super::backend::{Backend, Buffer};
use super::outputs::{
    DOMAIN_SIZE, FREE_ENERGY, OFFSET, PROJECTIONS, PSI, PSI_OFFSET, STATISTICS, STRESSES, STRUCTURE_FACTOR,
};
use super::params::{Initial, Params};
use super::scheme::{Instant, Scheme, Strip};
use halite_base::{Error, Result};
use halite_case::tables::Moment;
use halite_comm::Comm;
use halite_device::cpu::Cpu;
use halite_device::{Device, Real};
use halite_domains::outputs::LABEL;
use halite_domains::{self as domains, Domains, Masker};
use halite_exchange::{Connections, Halos, Part, Plan, Window};
use halite_grid::Block;
use halite_model::{Conclusion, FieldSource, Fields, RootState, Series, Simulation, Site, Stepping};
use halite_numerics::random::{philox, symmetric_uniform};
use halite_numerics::{Sampler, Statistics, fill_block};
use halite_output::{Contents, Due, Numbers};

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
    masker: Option<Masker<T>>,
    domains: Domains,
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
    let masker = domains::outputs::has_any(contents).then(|| Masker::new(site.cuda, &block, params.domains));
    Ok(Box::new(Melt {
        analysis,
        masker: comm.agree(masker.transpose())?,
        domains: Domains::new(comm, pool, site.split, params.domains, contents),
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

    fn restart_data(&self) -> Value {
        json!({ "initial_std": self.initial_std })
    }

    fn restore(&mut self, step: u64, data: &Value) -> Result<()> {
        let initial_std =
            data["initial_std"].as_f64().ok_or_else(|| Error::refused("it lacks initial_std"))?;
        (self.step, self.initial_std) = (step, initial_std);
        Ok(())
    }

    fn moment(&self) -> Moment {
        self.params.clock.moment(self.step)
    }

    fn updates(&self, steps: u64) -> u128 {
        u128::from(steps) * u128::from(self.params.grid.cells())
    }

    fn stepping(&self) -> Stepping {
        Stepping { steps_per_pass: 1, only_queues: true }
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

    fn checksum(&mut self) -> Result<u64> {
        self.statistics.checksum(&self.comm, (&self.psi, 0))
    }

    fn conclude(&mut self) -> Result<Conclusion> {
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
        let of_tracks =
            self.domains.warning("lower output.series_every, or raise copolymer.particles.search_range");
        Ok(Conclusion {
            results,
            warnings: warning.into_iter().chain(of_tracks).collect(),
            ..Conclusion::default()
        })
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.analysis.map_or(Ok(()), Analysis::close).and(self.halos.close())
    }

    fn as_root_state(&mut self) -> Option<&mut dyn RootState> {
        Some(self)
    }

    fn as_series(&mut self) -> Option<&mut dyn Series> {
        Some(self)
    }

    fn as_fields(&mut self) -> Option<&mut dyn Fields> {
        Some(self)
    }
}

impl<T: Real, B: Backend<T>> Fields for Melt<T, B> {
    fn sources(&self) -> Vec<FieldSource> {
        let psi = FieldSource::stored(PSI, |melt: &mut Self, _| {
            Ok(melt.device.stored(&mut melt.psi, melt.block, 0))
        });
        let labels = FieldSource::computed(LABEL, |melt: &Self, slab| melt.domains.labels(slab));
        let projections = PROJECTIONS.map(|(quantity, _)| {
            FieldSource::computed(quantity, move |melt: &Self, slab| {
                melt.analysis
                    .as_ref()
                    .expect("a stored projection has its analysis")
                    .projection(quantity.name, slab)
            })
        });
        [psi, labels].into_iter().chain(projections).collect()
    }

    fn prepare_frame(&mut self) -> Result<Numbers> {
        Ok([(PSI_OFFSET, self.params.flow.offset_at(self.step))].into())
    }
}

impl<T: Real, B: Backend<T>> Series for Melt<T, B> {
    fn analyze(&mut self, due: Due) -> Result<Numbers> {
        let mut entry = Numbers::default();
        let (offset, needs_spectrum) =
            (self.params.flow.offset_at(self.step), needs_spectrum(&self.contents, due));
        if let Some(masker) = self.masker.as_ref().filter(|_| self.domains.has_work(due)) {
            let mask = self
                .comm
                .or_abort(masker.mask(&self.cpu.pool, self.device.stored(&mut self.psi, self.block, 0)))?;
            entry = self.domains.examine(mask, domains::Instant { time: self.moment().time, offset }, due);
        }
        entry.add_scalars([(OFFSET, offset)]);
        let mut findings = Findings::default();
        if needs_spectrum || (due.series && self.contents.has_any(&STATISTICS)) {
            let psi = self.statistics.summarize(&self.comm, (&self.psi, 0))?;
            entry.add_scalars(STATISTICS.into_iter().zip([psi.mean, psi.std, psi.min, psi.max]));
            if let Some(analysis) = self.analysis.as_mut().filter(|_| needs_spectrum) {
                findings = analysis.examine(&self.params, (&self.psi, &mut self.next), (psi, offset), due)?;
            }
        }
        if !due.series {
            return Ok(entry);
        }
        if self.contents.has_any([&FREE_ENERGY]) {
            entry.add_scalars([(FREE_ENERGY, self.local_energy()? + findings.long_range_energy)]);
        }
        entry.add_scalars(
            STRESSES.into_iter().zip(findings.stresses).chain([(DOMAIN_SIZE, findings.domain_size)]),
        );
        entry.add_list(STRUCTURE_FACTOR, findings.structure_factor);
        Ok(entry)
    }
}

impl<T: Real, B: Backend<T>> RootState for Melt<T, B> {
    fn root_state(&self) -> Option<Vec<u8>> {
        self.domains.tracker_state()
    }

    fn restore_root_state(&mut self, bytes: Option<&[u8]>) -> Result<()> {
        self.domains.restore(bytes)
    }
}
