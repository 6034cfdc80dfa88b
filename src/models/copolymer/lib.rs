//! Cell dynamics of diblock copolymer melts under shear. `docs/copolymer.md` states the scheme.

mod analysis;
mod backend;
mod cpu;
mod cuda;
mod flow;
mod outputs;
mod params;
mod physics;
mod scheme;
mod simulation;
mod study;

use self::params::Params;
use self::scheme::{Strip, wall_table_length};
use self::simulation::start;
use halite_base::Result;
use halite_case::Section;
use halite_case::tables::OutputKeys;
use halite_device::cpu::Pool;
use halite_domains::{self as domains, Domains, Mask};
use halite_grid::{Block, Boundary, Precision, Split, Y};
use halite_model::study::Scaling;
use halite_model::{Input, Model, ModelEntry, Needs, Outline, Simulation, Site, start_on_sweeps};
use halite_numerics::Sampler;
use halite_numerics::spectrum::Layout;
use halite_output::Due;
use halite_output::summary::Results;

/// Two Laplacians reach this far, and so does quartic advection.
const HALO: usize = 2;

struct Copolymer {
    params: Params,
    outline: Outline,
}

pub const MODEL: ModelEntry =
    ModelEntry { name: "copolymer", read, figures: study::figures, workloads: study::workloads };

fn read(root: &mut Section<'_>, precision: Precision) -> Result<Box<dyn Model>> {
    let mut warnings = Vec::new();
    let params = Params::read(root, precision, &mut warnings)?;
    let (state, contents) = (outputs::state(&params), outputs::available(&params));
    if !params.has_particles {
        OutputKeys::refuse_fields(
            root,
            &domains::outputs::particle_names(),
            "the table [copolymer.particles]",
        )?;
    }
    let output = OutputKeys::read(root, &contents.choices(), precision)?;
    let contents = contents.chosen(&output);
    warnings.extend(Domains::crowding(&contents, &params.domains));
    let limits = [("max_courant", params.flow.max_courant()), ("stiffness", params.stiffness())];
    let limits = limits.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    let outline =
        Outline { length: params.clock.length(), output, contents, state, halo: HALO, limits, warnings };
    Ok(Box::new(Copolymer { params, outline }))
}

impl Copolymer {
    fn block(&self, split: &Split, rank: usize, self_exchange: [bool; 3]) -> Block {
        let boundaries = std::array::from_fn(|axis| match &self.params.walls[axis] {
            Some(_) => Boundary::Wall,
            None if axis == Y && self.params.flow.has_seam() => Boundary::Supplied,
            None if self_exchange[axis] => Boundary::PeriodicByMessage,
            None => Boundary::Periodic,
        });
        Block::new(split, rank, boundaries, HALO)
    }

    /// If the output needs a spectrum.
    fn spectrum_layout(&self, split: &Split, rank: usize, block: Block) -> Option<Layout> {
        analysis::needs_spectrum(&self.outline.contents, Due::ALL).then(|| Layout::new(*split, rank, block))
    }
}

impl Model for Copolymer {
    fn scaling(&self) -> Scaling {
        study::scaling(&self.params)
    }

    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn needs(&self, split: &Split) -> Needs {
        let block = self.block(split, 0, [false; 3]);
        let (stored, bytes) = (Strip::of(&block).end(), self.params.precision.bytes());
        let walls: usize =
            self.params.fields().filter_map(|(_, wall)| Some(wall_table_length(&block, wall?.0))).sum();
        let row_weights = self.params.flow.advection.map_or(0, |_| 10 * block.local().size()[Y]);
        let received = if split.ranks() > 1 { stored - block.local().cells() } else { 0 };
        let (layout, contents) = (self.spectrum_layout(split, 0, block), &self.outline.contents);
        let length = stored.max(layout.map_or(0, |layout| layout.spare_values()));
        let mask = if domains::outputs::has_any(contents) { Mask::bytes(&block.local()) } else { 0 };
        Needs {
            fields: ((2 * length + walls + row_weights) * bytes + mask) as u64
                + layout.map_or(0, |layout| analysis::bytes(&layout, contents)),
            messages: (2 * received * bytes) as u64,
        }
    }

    fn analysis_host_bytes(&self, split: &Split) -> u64 {
        Domains::host_bytes(&self.outline.contents, &self.params.domains, &split.region(0))
    }

    fn domains(&self) -> Option<(&'static str, domains::Settings)> {
        Some((outputs::PSI.name, self.params.domains))
    }

    fn inputs(&self) -> Vec<Input<'_>> {
        let files = self.params.fields().filter_map(|(field, wall)| {
            Some(Input { key: &field.key, path: field.path()?, lasting: wall.is_some() })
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
        start_on_sweeps!(start, self, site)
    }
}
