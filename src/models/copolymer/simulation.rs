//! A rank's part of a run: its start, its analyses and its results.

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use crate::case::Copolymer;
use crate::kernels::Kernels;
use crate::moduli::{MODULI, Moduli};
use crate::outputs::{FREE_ENERGY, OFFSET, PSI, PSI_OFFSET, STATISTICS, STRAIN, STRESSES, needs_spectrum};
use crate::params::Params;
use crate::spectrum::{self, Analysis, Projections, Snapshot};
use crate::stepper::Stepper;
use halite_base::{Error, Result};
use halite_case::tables::Moment;
use halite_comm::Comm;
use halite_device::cpu::Cpu;
use halite_device::{Downloader, Real};
use halite_domains::outputs::LABEL;
use halite_domains::{self as domains, Domains, Masker};
use halite_exchange::Connections;
use halite_grid::{Block, X};
use halite_model::{
    Backend, Conclusion, Deferred, FieldSource, Fields, RootState, Series, Simulation, Site, Stepping,
};
use halite_numerics::spectrum::Spectrum;
use halite_numerics::{Statistics, Summary, fill_block};
use halite_output::{Contents, Due, Numbers};

/// A melt that has separated has a deviation of a few tenths.
const UNIFORM_STD: f64 = 0.01;
/// The most cells that the host looks at at once.
const SLAB_CELLS: usize = 1 << 21;

struct Melt<B: Backend, T: Real> {
    comm: Comm,
    backend: B,
    block: Block,
    cpu: Cpu,
    params: Params,
    contents: Contents,
    stepper: Stepper<B, T>,
    statistics: Statistics<B, T>,
    /// Of ψ after some step, so that its entry, its checkpoint and the results share one pass.
    summary: Option<(u64, Summary)>,
    /// These two only if the output needs them.
    spectrum: Option<Analysis<B, T>>,
    masker: Option<Masker<T>>,
    projections: Projections,
    /// Deferred work shares them.
    domains: Arc<Mutex<Domains>>,
    /// What needs the domains.
    has_domains: Due,
    moduli: Option<Moduli>,
    initial_std: f64,
}

pub fn start<B: Backend, T: Real, K: Kernels<B, T>>(
    model: &Copolymer,
    site: &Site<'_>,
    backend: &B,
) -> Result<Box<dyn Simulation>> {
    let (params, contents, comm) = (&model.params, &model.outline.contents, site.comm);
    let block = model.block(&site.split, comm.rank(), site.self_exchange);
    let (length, layout) = model.storage(&site.split, comm.rank(), block);
    let stepper = Stepper::new::<K>(model, site, backend, length)?;
    let spectrum = layout.map(|layout| {
        let (largest, window_sums) = spectrum::room(params, &layout, contents);
        let accumulator = comm.agree(stepper.kernels.accumulator(&largest, window_sums))?;
        Ok(Analysis { spectrum: Spectrum::connect(backend, comm, layout, site.halos)?, accumulator })
    });
    let masker = domains::outputs::has_any(contents).then(|| Masker::new(site.cuda, &block, params.domains));
    let domains =
        Domains::new(&site.background.comm, &site.background.pool, site.split, params.domains, contents);
    let [series, frame] = [true, false].map(|series| domains.has_work(Due { series, frame: !series }));
    Ok(Box::new(Melt {
        comm: comm.clone(),
        backend: backend.clone(),
        block,
        cpu: site.cpu.clone(),
        params: params.clone(),
        contents: contents.clone(),
        statistics: comm.agree(Statistics::new(backend, &block))?,
        summary: None,
        spectrum: spectrum.transpose()?,
        masker: comm.agree(masker.transpose())?,
        projections: Projections::new(comm, params, contents),
        domains: Arc::new(domains.into()),
        has_domains: Due { series, frame },
        stepper,
        moduli: Moduli::of(&params.flow).filter(|_| contents.has_any(&MODULI)),
        initial_std: 0.0,
    }))
}

fn locked(domains: &Mutex<Domains>) -> MutexGuard<'_, Domains> {
    domains.lock().expect("a panic ends the job")
}

impl<B: Backend, T: Real> Melt<B, T> {
    fn known_summary(&self) -> Option<Summary> {
        self.summary.filter(|known| known.0 == self.moment().step).map(|known| known.1)
    }

    /// Collective.
    fn summary_of_psi(&mut self) -> Result<Summary> {
        let summary = self
            .known_summary()
            .map_or_else(|| self.statistics.summarize(&self.comm, (&self.stepper.psi, 0)), Ok)?;
        self.summary = Some((self.moment().step, summary));
        Ok(summary)
    }

    /// Without the long-range terms. Collective.
    fn local_energy(&mut self) -> Result<f64> {
        self.stepper.fill_energy(&self.comm)?;
        let mean = self.statistics.summarize(&self.comm, (&self.stepper.next, 0))?.mean;
        // This wait is no part of a step.
        self.comm.or_abort(self.stepper.halos.take_wait_seconds()).map(|_| mean)
    }

    /// A count of steps that no other initial field is likely to give, so that a run which goes on from another's
    /// result does not meet that run's noise again. Collective.
    fn noise_start_of_psi(&mut self) -> Result<u64> {
        let (block, mut downloader) = (self.block, Downloader::default());
        let add_slab = |sum: u64, slab| {
            let bytes = downloader.fetch(self.backend.stored(&mut self.stepper.psi, block, 0), &slab)?;
            let rows = slab.rows().zip(bytemuck::cast_slice::<u8, T>(bytes).chunks(slab.size()[X]));
            let cells =
                rows.flat_map(|((j, k), row)| (block.grid.cell_number([slab.start[X], j, k])..).zip(row));
            let terms =
                cells.map(|(cell, psi)| (2 * cell + 1).wrapping_mul((psi.to_f64() as f32).to_bits().into()));
            Ok(terms.fold(sum, u64::wrapping_add))
        };
        let own = block.local().moved(block.origin()).slabs(SLAB_CELLS).try_fold(0, add_slab);
        Ok(self.comm.sum([self.comm.agree(own)?])[0] % (1 << 63))
    }
}

impl<B: Backend, T: Real> Simulation for Melt<B, T> {
    fn connections(&self) -> &Connections {
        &self.stepper.halos.connections
    }

    fn initialize(&mut self) -> Result<()> {
        let psi = &mut self.backend.stored(&mut self.stepper.psi, self.block, 0);
        let sampler = self.params.initial_sampler();
        self.comm.agree(sampler.and_then(|sampler| fill_block::<T>(&self.cpu.pool, &sampler, psi)))?;
        (self.stepper.step, self.initial_std) =
            (0, self.statistics.summarize(&self.comm, (&self.stepper.psi, 0))?.std);
        if self.params.noise_start.is_none() {
            self.stepper.timetable.noise_start = self.noise_start_of_psi()?;
        }
        self.restore_root_state(None)
    }

    fn found_keys(&self) -> Vec<String> {
        let found = format!("copolymer.noise_start = {}", self.stepper.timetable.noise_start);
        Vec::from_iter(self.params.noise_start.is_none().then_some(found))
    }

    fn restart_data(&self) -> Value {
        json!({
            "initial_std": self.initial_std,
            "noise_start": self.stepper.timetable.noise_start,
            "substeps": self.stepper.most_substeps,
            "max_courant": self.stepper.max_courant,
            "moduli": self.moduli.as_ref().map(Moduli::restart_data),
        })
    }

    fn restore(&mut self, step: u64, data: &Value) -> Result<()> {
        let initial_std =
            data["initial_std"].as_f64().ok_or_else(|| Error::refused("it lacks initial_std"))?;
        (self.stepper.step, self.initial_std) = (step, initial_std);
        let Stepper { most_substeps, max_courant, timetable, .. } = &mut self.stepper;
        timetable.noise_start = self.params.noise_start.or(data["noise_start"].as_u64()).unwrap_or(0);
        *most_substeps = data["substeps"].as_u64().map_or(*most_substeps, |most| most as u32);
        *max_courant = data["max_courant"].as_f64().map_or(*max_courant, |largest| largest.max(*max_courant));
        self.moduli.as_mut().map_or(Ok(()), |moduli| moduli.restore(step, &data["moduli"]))
    }

    fn moment(&self) -> Moment {
        self.params.clock.moment(self.stepper.step)
    }

    fn updates(&self, steps: u64) -> u128 {
        u128::from(steps + self.stepper.extra_substeps) * u128::from(self.params.grid.cells())
    }

    fn stepping(&self) -> Stepping {
        Stepping { steps_per_pass: 1, only_queues: true }
    }

    fn prepare_steps(&mut self, count: u64) -> Result<bool> {
        self.stepper.timetable.cover(self.stepper.step..self.stepper.step + count)
    }

    fn advance(&mut self, target: Moment) -> Result<()> {
        while !self.moment().reaches(target) && self.stepper.take_step()? {}
        Ok(())
    }

    fn settle(&mut self) -> Result<f64> {
        self.stepper.settle(&self.comm)
    }

    fn checksum(&mut self) -> Result<u64> {
        let known = self.known_summary().map(|summary| summary.checksum);
        known.map_or_else(|| self.statistics.checksum(&self.comm, (&self.stepper.psi, 0)), Ok)
    }

    fn conclude(&mut self) -> Result<Conclusion> {
        let (initial, last) = (self.initial_std, self.summary_of_psi()?.std);
        let mut conclusion = Conclusion { results: locked(&self.domains).results(), ..Conclusion::default() };
        conclusion.results.insert("max_courant".into(), self.stepper.max_courant.into());
        conclusion.results.insert("substeps".into(), self.stepper.most_substeps.into());
        let moduli = self.moduli.iter().flat_map(|moduli| MODULI.into_iter().zip(moduli.latest));
        conclusion.results.extend(moduli.map(|(modulus, value)| modulus.result(value)));
        if last < UNIFORM_STD.min(initial / 2.0) {
            conclusion.warnings.push(format!(
                "psi decayed to uniform: its deviation fell from {initial:.1e} to {last:.1e}; raise tau, or \
                 start from a larger amplitude"
            ));
        }
        let remedy = "lower output.series_every, or raise copolymer.particles.search_range";
        conclusion.warnings.extend(locked(&self.domains).warning(remedy));
        Ok(conclusion)
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.spectrum.map_or(Ok(()), |analysis| analysis.spectrum.close()).and(self.stepper.halos.close())
    }

    halite_model::offers!(as_root_state: RootState, as_series: Series, as_fields: Fields);
}

impl<B: Backend, T: Real> Fields for Melt<B, T> {
    fn sources(&self) -> Vec<FieldSource> {
        let psi = FieldSource::stored(PSI, |melt: &mut Self, _| {
            Ok(melt.backend.stored(&mut melt.stepper.psi, melt.block, 0))
        });
        let labels = FieldSource::computed(LABEL, |melt: &Self| {
            let domains = melt.domains.clone();
            Box::new(move |slab| locked(&domains).labels(slab))
        });
        let projections = self.projections.quantities().enumerate().map(|(plane, quantity)| {
            FieldSource::computed(quantity, move |melt: &Self| melt.projections.painter(plane))
        });
        [psi, labels].into_iter().chain(projections).collect()
    }

    fn prepare_frame(&mut self) -> Result<Numbers> {
        Ok([(PSI_OFFSET, self.params.flow.offset_at(self.stepper.step))].into())
    }
}

impl<B: Backend, T: Real> Series for Melt<B, T> {
    fn analyze(&mut self, due: Due) -> Result<Numbers> {
        let (mut entry, offset) = (Numbers::default(), self.params.flow.offset_at(self.stepper.step));
        let time = self.moment().time;
        let strain = self.params.flow.strain_at(time);
        entry.add_scalars([(OFFSET, offset), (STRAIN, strain)]);
        if !(needs_spectrum(&self.contents, due) || (due.series && self.contents.has_any(&STATISTICS))) {
            return Ok(entry);
        }
        let summary = self.summary_of_psi()?;
        let Self { comm, params, contents, stepper: Stepper { psi, next, step, .. }, projections, .. } = self;
        let spectrum = self.spectrum.as_mut().filter(|_| needs_spectrum(contents, due));
        entry.add_scalars(STATISTICS.into_iter().zip([summary.mean, summary.std, summary.min, summary.max]));
        let Some(spectrum) = spectrum else { return Ok(entry) };
        let snapshot =
            Snapshot { comm, params, summary, offset, electric_strength: params.electric_strength.at(time) };
        let totals = spectrum.add_up(&snapshot, psi, next, due.frame.then_some(projections))?;
        let long_range_energy = snapshot.add_series(totals, &mut entry);
        if let Some(moduli) = self.moduli.as_mut().filter(|_| due.series) {
            moduli.add(*step, entry.of(&STRESSES[0])[0], &mut entry);
        }
        if due.series && contents.has_any([&FREE_ENERGY]) {
            entry.add_scalars([(FREE_ENERGY, self.local_energy()? + long_range_energy)]);
        }
        Ok(entry)
    }

    /// Domains are found in a mask of one bit for each cell, so ψ may step on meanwhile.
    fn defer(&mut self, due: Due) -> Result<Option<Deferred<Numbers>>> {
        let has_work = (due.series && self.has_domains.series) || (due.frame && self.has_domains.frame);
        let Some(masker) = self.masker.as_ref().filter(|_| has_work) else { return Ok(None) };
        let (Moment { step, time }, flow, domains) = (self.moment(), &self.params.flow, self.domains.clone());
        let now = domains::Instant { time, offset: flow.offset_at(step), strain: flow.strain_at(time) };
        let psi = self.backend.stored(&mut self.stepper.psi, self.block, 0);
        let mask = self.comm.or_abort(masker.mask(&self.cpu.pool, psi))?;
        Ok(Some(Box::new(move || locked(&domains).examine(mask, now, due))))
    }
}

impl<B: Backend, T: Real> RootState for Melt<B, T> {
    fn root_state(&self) -> Deferred<Option<Vec<u8>>> {
        let domains = self.domains.clone();
        Box::new(move || locked(&domains).tracker_state())
    }

    fn restore_root_state(&mut self, bytes: Option<&[u8]>) -> Result<()> {
        locked(&self.domains).restore(bytes, &|time| self.params.flow.strain_at(time))
    }
}
