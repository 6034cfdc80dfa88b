//! Cell dynamics of diblock copolymer melts under shear. `docs/copolymer.md` states the scheme.

mod affinities;
mod case;
mod cpu;
mod cuda;
mod flow;
mod kernels;
mod moduli;
mod outputs;
mod params;
mod physics;
mod schedule;
mod scheme;
mod simulation;
mod spectrum;
mod stability;
mod stepper;
mod study;
mod template;
mod timetable;

use self::case::{Copolymer, read};
use self::cpu::CpuKernels;
use self::cuda::CudaKernels;
use self::params::Params;
use self::simulation::start;
use halite_base::Result;
use halite_device::cpu::Pool;
use halite_domains::{self as domains, Domains};
use halite_grid::{Precision, Split};
use halite_model::study::Scaling;
use halite_model::{
    Input, MOST_DEFERRED, Model, ModelEntry, Needs, Outline, Simulation, Site, start_on_backend,
};
use halite_numerics::Sampler;
use halite_output::summary::Results;

pub const MODEL: ModelEntry =
    ModelEntry { name: "copolymer", read, figures: study::figures, workloads: study::workloads };

impl Model for Copolymer {
    fn scaling(&self) -> Scaling {
        study::scaling(&self.params)
    }

    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn needs(&self, split: &Split) -> Needs {
        self.memory(split)
    }

    fn analysis_host_bytes(&self, split: &Split) -> u64 {
        Domains::host_bytes(&self.outline.contents, &self.params.domains, &split.region(0), MOST_DEFERRED)
    }

    fn domains(&self) -> Option<domains::Defaults> {
        let flow = self.params.flow.clone();
        Some(domains::Defaults {
            field: outputs::PSI.name,
            settings: self.params.domains,
            shear_rate: flow.rate,
            shear_start: flow.first_step as f64 * flow.dt,
            strain_at: Box::new(move |time| flow.strain_at(time)),
        })
    }

    fn inputs(&self) -> Vec<Input<'_>> {
        let files = self.params.fields().filter_map(|(field, _)| {
            Some(Input { key: &field.key, path: field.path()?, lasting: field.key != "copolymer.initial" })
        });
        files.collect()
    }

    fn check_fields(&self, pool: &Pool) -> Result<Results> {
        let Params { grid, precision, .. } = self.params;
        self.params.fields().try_for_each(|(field, wall)| {
            let region = wall.map_or(grid.region(), |(axis, side)| grid.layer(axis, side));
            Sampler::open(field, grid, precision, wall.map(|wall| wall.0))?.check(pool, &region)
        })?;
        Ok(Results::new())
    }

    fn start(&self, site: &Site<'_>) -> Result<Box<dyn Simulation>> {
        start_on_backend!(start, self, site)
    }
}
