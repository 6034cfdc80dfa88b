//! Sand and mud that fill and erode a basin, in plan view. `docs/sediment.md` states the schemes.

mod clock;
mod cpu;
mod cuda;
mod inputs;
mod kernels;
mod outputs;
mod params;
mod physics;
mod schedule;
mod simulation;
mod study;
mod totals;
mod warnings;

use std::sync::Arc;

use self::cpu::CpuKernels;
use self::cuda::CudaKernels;
use self::inputs::{InputReader, slabs};
use self::kernels::Kernels;
use self::params::{InputField, Params};
use self::simulation::Basin;
use self::totals::Totals;
use halite_base::Result;
use halite_case::Section;
use halite_case::tables::OutputKeys;
use halite_device::{Real, cpu::Pool};
use halite_grid::{Precision, Split};
use halite_model::study::Scaling;
use halite_model::{Backend, Input, Model, ModelEntry, Needs, Outline, Simulation, Site, start_on_backend};
use halite_output::summary::Results;

/// Without files, `check` reads at most this many slabs.
const CHECKED_SLABS: usize = 4;

struct Sediment {
    params: Arc<Params>,
    outline: Outline,
}

pub const MODEL: ModelEntry =
    ModelEntry { name: "sediment", read, figures: study::figures, workloads: study::workloads };

fn read(root: &mut Section<'_>, precision: Precision) -> Result<Box<dyn Model>> {
    let params = Arc::new(Params::read(root, precision)?);
    let (state, contents) = outputs::state_and_available(root, &params)?;
    let output = OutputKeys::read(root, &contents.choices(), precision)?;
    let (length, contents, halo) = (params.pace.length(), contents.chosen(&output), params.halo());
    let outline =
        Outline { length, output, contents, state, halo, limits: Results::new(), warnings: Vec::new() };
    Ok(Box::new(Sediment { params, outline }))
}

fn start<B: Backend, T: Real, K: Kernels<B, T>>(
    model: &Sediment,
    site: &Site<'_>,
    backend: &B,
) -> Result<Box<dyn Simulation>> {
    Ok(Box::new(Basin::start::<K>(&model.params, &model.outline.contents.series, site, backend)?))
}

impl Model for Sediment {
    fn scaling(&self) -> Scaling {
        study::scaling(&self.params)
    }

    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn needs(&self, split: &Split) -> Needs {
        let (block, params) = (self.params.block(split, 0), &self.params);
        let stored = InputField::ALL.into_iter().filter(|&field| params.stores(field)).count();
        let fields = (4 + stored + params.record_fields()) as u64;
        let received = if split.ranks() > 1 { 2 * (block.stored() - block.local().cells()) } else { 0 };
        let bytes = params.precision.bytes();
        Needs {
            fields: fields.saturating_mul((block.stored() * bytes) as u64).min(1 << 62),
            messages: (2 * received * bytes) as u64,
        }
    }

    fn inputs(&self) -> Vec<Input<'_>> {
        let fields = self.params.fields.iter().flatten().map(|field| (&field.key, field.path()));
        let files = fields.chain(self.params.time_functions().map(|it| (&it.key, it.path())));
        files.filter_map(|(key, path)| Some(Input { key, path: path?, lasting: true })).collect()
    }

    fn check_fields(&self, pool: &Pool) -> Result<Results> {
        let (params, grid) = (&self.params, self.params.grid.region());
        let is_whole = params.fields.iter().flatten().any(|field| field.path().is_some())
            || slabs(grid).nth(CHECKED_SLABS).is_none();
        let (mut reader, mut totals, mut rate) = (InputReader::open(params, pool)?, Totals::default(), 0f64);
        for region in slabs(grid).take(if is_whole { usize::MAX } else { 1 }) {
            let slab = reader.read(&region)?;
            totals.add_cells(params, pool, slab, &region);
            if params.pace.dt.is_none() {
                rate = rate.max(cpu::initial_rate(params, slab, region)?);
            }
        }
        if is_whole { totals.check(params) } else { totals.check_dt(params) }?;
        let (mut limits, bound) = (Results::new(), if is_whole { "" } else { "_at_most" });
        limits.insert(format!("diffusive_limit{bound}"), totals.diffusive_limit().into());
        if params.pace.dt.is_none() && (is_whole || rate > 0.0) {
            limits.insert(format!("first_step{bound}"), params.pace.first_step(rate)?.into());
        }
        if is_whole {
            limits.insert("active_cells".into(), totals.active_cells.into());
        }
        Ok(limits)
    }

    fn start(&self, site: &Site<'_>) -> Result<Box<dyn Simulation>> {
        start_on_backend!(start, self, site)
    }
}
