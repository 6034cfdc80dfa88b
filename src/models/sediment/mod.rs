//! Sand and mud that fill and erode a basin, in plan view. `docs/sediment.md` states the schemes.

mod backend;
mod clock;
mod cpu;
mod cuda;
mod params;
mod physics;
mod scheme;
mod simulation;
mod study;
mod survey;

use self::params::{Given, Params};
use self::simulation::start;
pub use self::study::{figures, workloads};
use self::survey::{SLAB_CELLS, Survey};
use super::study::Scaling;
use super::{Input, Model, Needs, Outline, Simulation, Site};
use crate::case::Section;
use crate::case::tables::OutputKeys;
use crate::device::cpu::Pool;
use crate::error::Result;
use crate::grid::{Block, Boundary, Precision, Split};
use crate::output::summary::Results;
use crate::output::{AxisList, Contents, Quantity};

/// Without files, `check` reads at most this many slabs.
const CHECKED_SLABS: usize = 4;

const ELEVATION: Quantity = Quantity::new("elevation", "elevation", "m");
const SAND_FRACTION: Quantity = Quantity::new("sand_fraction", "sand fraction of the top layer", "1");
const DEPOSIT: Quantity = Quantity::new("deposit_thickness", "thickness deposited; negative is erosion", "m");
const LAYER_THICKNESS: Quantity =
    Quantity { layered: true, ..Quantity::new("layer_thickness", "thickness of the layer", "m") };
const LAYER_SAND: Quantity =
    Quantity { layered: true, ..Quantity::new("layer_sand", "thickness of the layer's sand", "m") };
const LAYER_FRACTION: Quantity =
    Quantity { layered: true, ..Quantity::new("layer_sand_fraction", "sand fraction of the layer", "1") };
const BASEMENT_EROSION: Quantity = Quantity::new("basement_erosion", "depth cut into the basement", "m");
/// The last is there only with a record.
const SERIES: [Quantity; 10] = [
    Quantity::new("elevation_min", "lowest elevation", "m"),
    Quantity::new("elevation_mean", "mean elevation", "m"),
    Quantity::new("elevation_max", "highest elevation", "m"),
    Quantity::new("sand_fraction_min", "lowest sand fraction", "1"),
    Quantity::new("sand_fraction_mean", "mean sand fraction", "1"),
    Quantity::new("sand_fraction_max", "highest sand fraction", "1"),
    Quantity::new("sand_supplied", "volume of sand supplied", "m3"),
    Quantity::new("mud_supplied", "volume of mud supplied", "m3"),
    Quantity::new("volume_deposited", "net volume deposited", "m3"),
    Quantity::new("sand_deposited", "net volume of sand deposited", "m3"),
];

struct Sediment {
    params: Params,
    outline: Outline,
}

pub fn read(root: &mut Section<'_>, precision: Precision) -> Result<Box<dyn Model>> {
    let params = Params::read(root, precision)?;
    let layers = params.pace.layers as usize;
    let with_record = |quantities: [Quantity; 3]| quantities.into_iter().filter(move |_| layers > 0);
    let empty = Contents { layers, ..Contents::empty(params.grid, precision, ["m", "yr"]) };
    let fields = [ELEVATION, SAND_FRACTION].into_iter().chain(with_record([
        LAYER_THICKNESS,
        LAYER_SAND,
        BASEMENT_EROSION,
    ]));
    let state = Contents { fields: fields.collect(), ..empty.clone() };
    let contents = Contents {
        fields: vec![ELEVATION, SAND_FRACTION, DEPOSIT],
        final_fields: with_record([LAYER_THICKNESS, LAYER_FRACTION, BASEMENT_EROSION]).collect(),
        series: SERIES[..SERIES.len() - usize::from(layers == 0)].to_vec(),
        axis_lists: axis_lists(&params),
        grid_mapping: params.terrain.iter().flat_map(|terrain| terrain.grid_mapping.clone()).collect(),
        ..empty
    };
    if layers == 0 {
        let of_record = [LAYER_THICKNESS, LAYER_FRACTION, BASEMENT_EROSION, SERIES[SERIES.len() - 1]];
        OutputKeys::refuse_fields(root, &of_record.map(|field| field.name), "sediment.layers")?;
    }
    let output = OutputKeys::read(root, &contents.choices(), precision)?;
    let (length, contents, halo) = (params.pace.length(), contents.chosen(&output), params.halo());
    let outline =
        Outline { length, output, contents, state, halo, limits: Results::new(), warnings: Vec::new() };
    Ok(Box::new(Sediment { params, outline }))
}

fn axis_lists(params: &Params) -> Vec<AxisList> {
    let coordinates = params
        .terrain
        .iter()
        .filter(|terrain| terrain.shape == params.grid.shape[..2])
        .flat_map(|terrain| terrain.coordinates.iter().flatten());
    let sources =
        coordinates.zip([("source_x", "x"), ("source_y", "y")]).map(|(coordinates, (name, axis))| AxisList {
            name,
            long_name: "the terrain file's own coordinate",
            units: if coordinates.units.is_empty() { "unknown".into() } else { coordinates.units.clone() },
            axis,
            values: coordinates.centers.clone(),
        });
    let values: Vec<f64> = (0..params.pace.layers).map(|layer| params.pace.layer_end(layer)).collect();
    let layer_time = AxisList {
        name: "layer_time",
        long_name: "time when the layer ends",
        units: "yr".into(),
        axis: "layer",
        values,
    };
    sources.chain([layer_time]).filter(|list| !list.values.is_empty()).collect()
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
        start_on_backend!(start, self, site)
    }
}
