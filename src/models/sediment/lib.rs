//! Sand and mud that fill and erode a basin, in plan view. `docs/sediment.md` states the schemes.

mod chores;
mod clock;
mod explicit;
mod fields;
mod gpu_lattice;
mod handover;
mod histories;
mod inputs;
mod lattice;
mod listed;
mod long;
mod outputs;
mod params;
mod physics;
mod progress;
mod record;
mod shared;
mod simulation;
mod stepper;
mod study;
mod totals;
mod warnings;

use std::sync::Arc;

use self::clock::{Clock, SAFETY};
use self::histories::Histories;
use self::inputs::{InputReader, slabs};
use self::params::Params;
use self::simulation::Basin;
use self::totals::Totals;
use halite_base::Result;
use halite_case::Section;
use halite_case::tables::OutputKeys;
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_grid::{Precision, Split};
use halite_model::study::Scaling;
use halite_model::{Input, Model, ModelEntry, Needs, Outline, Simulation, Site};
use halite_output::summary::Results;

/// Without files, `check` reads at most this many slabs.
const CHECKED_SLABS: usize = 4;

struct Sediment {
    params: Arc<Params>,
    outline: Outline,
}

pub const MODEL: ModelEntry =
    ModelEntry { name: "sediment", read, figures: study::figures, workloads: study::workloads };

/// All schemes compute in f64, and `precision` is only the output's.
fn read(root: &mut Section<'_>, precision: Precision) -> Result<Box<dyn Model>> {
    let params = Arc::new(Params::read(root)?);
    let (state, contents) = outputs::state_and_available(root, &params)?;
    let output = OutputKeys::read(root, &contents.choices(), precision)?;
    let (length, contents, halo) = (params.pace.length(), contents.chosen(&output), params.halo());
    let outline =
        Outline { length, output, contents, state, halo, limits: Results::new(), warnings: Vec::new() };
    Ok(Box::new(Sediment { params, outline }))
}

impl Model for Sediment {
    fn scaling(&self) -> Scaling {
        study::scaling(&self.params)
    }

    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn needs(&self, split: &Split) -> Needs {
        let block = self.params.block(split, 0);
        let received = if split.ranks() > 1 { 2 * (block.stored() - block.local().cells()) } else { 0 };
        Needs {
            fields: (fields::bytes_per_cell(&self.params) as u64)
                .saturating_mul(block.stored() as u64)
                .min(1 << 62),
            messages: (2 * received * size_of::<f64>()) as u64,
        }
    }

    fn needs_last_checkpoint(&self) -> bool {
        self.outline.length.may_change || !outputs::has_state_and_record(&self.outline.contents)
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
        let (mut histories, finds_rate) =
            (Histories::new(params, 0.0)?, !params.is_long() && params.pace.dt.is_none());
        if is_whole {
            reader.find_lowest_outlet(&Comm::alone(), grid)?;
        }
        for region in slabs(grid).take(if is_whole { usize::MAX } else { 1 }) {
            let slab = reader.read(&region)?;
            totals.add_cells(params, pool, slab, &region);
            if finds_rate {
                rate = rate.max(explicit::initial_rate(params, slab, region)?);
            }
        }
        if is_whole { totals.check(params) } else { totals.check_dt(params) }?;
        let (mut limits, bound) = (Results::new(), if is_whole { "" } else { "_at_most" });
        if !params.is_long() {
            limits.insert(format!("diffusive_limit{bound}"), totals.diffusive_limit().into());
        }
        if finds_rate && (is_whole || rate > 0.0) {
            histories.look_ahead(params, 0.0, SAFETY / rate)?;
            let dt = Clock::first_step(&params.pace, rate, &histories)?;
            limits.insert(format!("first_step{bound}"), dt.into());
        }
        if is_whole {
            limits.insert("active_cells".into(), totals.active_cells.into());
        }
        Ok(limits)
    }

    fn start(&self, site: &Site<'_>) -> Result<Box<dyn Simulation>> {
        let (params, contents) = (&self.params, &self.outline.contents);
        Ok(match site.cuda {
            Some(cuda) => Box::new(Basin::start(params, contents, site, cuda)?),
            None => Box::new(Basin::start(params, contents, site, site.cpu)?),
        })
    }
}
