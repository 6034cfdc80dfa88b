//! Sand and mud that fill and erode a basin, in plan view. `docs/sediment.md` states the schemes.

mod backend;
mod clock;
mod cpu;
mod cuda;
mod outputs;
mod params;
mod physics;
mod scheme;
mod simulation;
mod study;
mod survey;

use self::params::{Given, Params};
use self::simulation::start;
use self::survey::{SLAB_CELLS, Survey};
use halite_base::Result;
use halite_case::Section;
use halite_case::tables::OutputKeys;
use halite_device::cpu::Pool;
use halite_grid::{Block, Boundary, Precision, Split};
use halite_model::study::Scaling;
use halite_model::{Input, Model, ModelEntry, Needs, Outline, Simulation, Site, start_on_sweeps};
use halite_output::summary::Results;

/// Without files, `check` reads at most this many slabs.
const CHECKED_SLABS: usize = 4;

struct Sediment {
    params: Params,
    outline: Outline,
}

pub const MODEL: ModelEntry =
    ModelEntry { name: "sediment", read, figures: study::figures, workloads: study::workloads };

fn read(root: &mut Section<'_>, precision: Precision) -> Result<Box<dyn Model>> {
    let params = Params::read(root, precision)?;
    let (state, contents) = outputs::state_and_available(root, &params)?;
    let output = OutputKeys::read(root, &contents.choices(), precision)?;
    let (length, contents, halo) = (params.pace.length(), contents.chosen(&output), params.halo());
    let outline =
        Outline { length, output, contents, state, halo, limits: Results::new(), warnings: Vec::new() };
    Ok(Box::new(Sediment { params, outline }))
}

impl Sediment {
    fn steps_per_pass(&self, split: &Split) -> usize {
        split.steps_per_pass(self.params.most_steps_per_pass())
    }

    /// Every block has halos all round. Off the grid they hold NaN, as inactive cells do.
    fn block(&self, split: &Split, rank: usize) -> Block {
        Block::new(
            split,
            rank,
            [Boundary::Supplied, Boundary::Supplied, Boundary::Periodic],
            self.outline.halo.max(self.steps_per_pass(split)),
        )
    }
}

impl Model for Sediment {
    fn scaling(&self) -> Scaling {
        study::scaling(&self.params)
    }

    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn needs(&self, split: &Split) -> Needs {
        let (block, params) = (self.block(split, 0), &self.params);
        let stored = Given::ALL.into_iter().filter(|&given| params.stores(given)).count();
        let fields = (4 + stored + backend::record_fields(params.pace.layers as usize)) as u64;
        let received = if split.ranks() > 1 { 2 * (block.stored() - block.local().cells()) } else { 0 };
        let bytes = params.precision.bytes();
        Needs {
            fields: fields.saturating_mul((block.stored() * bytes) as u64).min(1 << 62),
            messages: (2 * received * bytes) as u64,
        }
    }

    fn inputs(&self) -> Vec<Input<'_>> {
        let fields = self.params.fields.iter().flatten().map(|field| (&field.key, field.path()));
        let files =
            fields.chain(self.params.time_functions().map(|function| (&function.key, function.path())));
        files.filter_map(|(key, path)| Some(Input { key, path: path?, lasting: true })).collect()
    }

    fn check_fields(&self, pool: &Pool) -> Result<Results> {
        let (params, grid) = (&self.params, self.params.grid.region());
        let is_whole = params.fields.iter().flatten().any(|field| field.path().is_some())
            || grid.slabs(SLAB_CELLS).nth(CHECKED_SLABS).is_none();
        let (mut survey, mut rate) = (Survey::open(params, pool)?, 0f64);
        for slab in grid.slabs(SLAB_CELLS).take(if is_whole { usize::MAX } else { 1 }) {
            let values = survey.read(&slab, &grid)?;
            if params.pace.dt.is_none() {
                rate = rate.max(values.first_rate(params, &slab)?);
            }
        }
        let totals = survey.totals;
        if is_whole { totals.check(params) } else { totals.check_dt(params) }?;
        let bound = if is_whole { "" } else { "_at_most" };
        let mut limits =
            Results::from_iter([(format!("diffusive_limit{bound}"), totals.diffusive_limit().into())]);
        if params.pace.dt.is_none() && (is_whole || rate > 0.0) {
            limits.insert(format!("first_step{bound}"), params.pace.first_step(rate)?.into());
        }
        limits.extend(is_whole.then(|| ("active_cells".into(), totals.active_cells.into())));
        Ok(limits)
    }

    fn start(&self, site: &Site<'_>) -> Result<Box<dyn Simulation>> {
        start_on_sweeps!(start, self, site)
    }
}
