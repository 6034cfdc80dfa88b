//! Field equations that are stated in the case. `docs/equations.md` describes them.
//!
//! `system` reads them into one graph of `symbols`. `lowering` makes a `pass` of each thing that walks the lattice,
//! and `cpu` and `cuda` run passes. All the rest is told once for both.

mod analyses;
mod audit;
mod case;
mod cpu;
mod cuda;
mod default_step;
mod kernels;
mod lattice;
mod lowering;
mod operators;
mod outputs;
mod pass;
mod schemes;
mod simulation;
mod sources;
mod stepper;
mod study;
mod survey;
mod symbols;
mod system;
mod timing;

use std::sync::Arc;

use self::case::{Equations, read};
use self::cpu::CpuKernels;
use self::cuda::CudaKernels;
use self::lattice::Lattice;
use self::schemes::Scheme;
use self::simulation::{set_start, start, warning_of_long_step};
use self::timing::Pace;
use halite_base::Result;
use halite_case::Field;
use halite_comm::Comm;
use halite_device::Real;
use halite_device::cpu::simd::Simd;
use halite_device::cpu::{Cpu, Pool};
use halite_domains::{self as domains, Domains};
use halite_exchange::HaloOptions;
use halite_grid::{Precision, Split};
use halite_model::study::Scaling;
use halite_model::{
    Background, Input, MOST_DEFERRED, Model, ModelEntry, Needs, Outline, Simulation, Site, start_on_backend,
};
use halite_numerics::Sampler;
use halite_output::summary::Results;

pub const MODEL: ModelEntry =
    ModelEntry { name: "equations", read, figures: study::figures, workloads: study::workloads::workloads };

/// Up to this size, `check` sets the starting values and finds the limit.
const MOST_CHECKED_CELLS: u64 = 1 << 21;

impl Equations {
    /// Each with whether a resumed run reads it too.
    fn files(&self) -> impl Iterator<Item = (&Field, bool)> {
        let system = &self.0.system;
        let starts =
            system.fields.iter().flat_map(|field| [(&field.initial, false), (&field.initial_rate, false)]);
        let all = system.coefficients.iter().map(|values| (values, true)).chain(starts);
        all.filter_map(|(values, is_lasting)| Some((values.file()?, is_lasting)))
    }

    /// As a run on one thread would find it.
    fn pace<T: Real>(&self) -> Result<Pace> {
        let (comm, cpu) = (&Comm::alone(), &Cpu { pool: Arc::new(Pool::apart(1)?), simd: Simd::widest() });
        let site = Site {
            comm,
            split: Split { grid: self.0.system.grid, parts: [1; 3] },
            cpu,
            cuda: None,
            background: &Background { comm: comm.clone(), pool: cpu.pool.clone() },
            halos: HaloOptions { route: None, overlap: false },
            self_exchange: [false; 3],
        };
        set_start(&mut Lattice::<Cpu, T>::new::<CpuKernels<T>>(&self.0, &site, cpu)?)
    }
}

impl Model for Equations {
    fn outline(&self) -> &Outline {
        &self.0.outline
    }

    fn scaling(&self) -> Scaling {
        study::scaling(&self.0)
    }

    fn needs(&self, split: &Split) -> Needs {
        self.0.memory(split)
    }

    fn analysis_host_bytes(&self, split: &Split) -> u64 {
        let bytes = |settings| {
            Domains::host_bytes(&self.0.outline.contents, settings, &split.region(0), MOST_DEFERRED)
        };
        self.0.system.particles.as_ref().map_or(0, |(.., settings)| bytes(settings))
    }

    fn domains(&self) -> Option<domains::Defaults> {
        let (field, _, settings) = self.0.system.particles?;
        Some(domains::Defaults {
            field,
            settings,
            strain_at: Box::new(|_| 0.0),
            shear_rate: 0.0,
            shear_start: 0.0,
        })
    }

    fn free_keys(&self) -> &'static [&'static str] {
        &["run.max_step_error"]
    }

    fn inputs(&self) -> Vec<Input<'_>> {
        let arrays = self
            .files()
            .filter_map(|(field, lasting)| Some(Input { key: &field.key, path: field.path()?, lasting }));
        let curves = self
            .0
            .system
            .curves
            .iter()
            .filter_map(|curve| Some(Input { key: &curve.key, path: curve.path()?, lasting: true }));
        arrays.chain(curves).collect()
    }

    fn check_fields(&self, pool: &Pool) -> Result<Results> {
        let (case, grid) = (&self.0, self.0.system.grid);
        if grid.cells() > MOST_CHECKED_CELLS {
            for (field, _) in self.files() {
                Sampler::open(field, grid, case.precision(), None)?.check(pool, &grid.region())?;
            }
            return Ok(Results::new());
        }
        let Pace { clock, step_limit, .. } =
            if case.precision() == Precision::F32 { self.pace::<f32>() } else { self.pace::<f64>() }?;
        case.system.curves.iter().try_for_each(|curve| curve.check_covers(clock.moment(clock.steps).time))?;
        warning_of_long_step(clock.dt, step_limit).inspect(|warning| log::warn!("{warning}"));
        let limit = (case.timing.scheme != Scheme::Map).then(|| ("step_limit".into(), step_limit.into()));
        Ok(limit
            .into_iter()
            .chain([("dt".into(), clock.dt.into()), ("steps".into(), clock.steps.into())])
            .collect())
    }

    fn start(&self, site: &Site<'_>) -> Result<Box<dyn Simulation>> {
        start_on_backend!(start, self, site)
    }
}
