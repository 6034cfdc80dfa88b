//! Cell dynamics of diblock copolymer melts under shear. `docs/copolymer.md` states the scheme.

mod cpu;
mod cuda;
mod flow;
mod params;
mod physics;
mod scheme;
mod simulation;

use self::params::Params;
use self::scheme::{Strip, wall_table_length};
use self::simulation::start;
use super::{Input, Model, Needs, Outline, Simulation, Site};
use crate::case::Section;
use crate::case::tables::OutputKeys;
use crate::device::cpu::Pool;
use crate::error::Result;
use crate::grid::{Block, Boundary, Precision, Split, Y};
use crate::numerics::{Sampler, Summary};
use crate::output::summary::Results;
use crate::output::{Contents, Quantity};

/// Two Laplacians reach this far, and so does quartic advection.
const HALO: usize = 2;

const fn dimensionless(name: &'static str, long_name: &'static str) -> Quantity {
    Quantity::new(name, long_name, "1")
}

const PSI: Quantity = dimensionless("psi", "composition");
const PSI_OFFSET: Quantity =
    dimensionless("psi_shear_offset", "offset at the sheared boundary of psi, in cells");
const OFFSET: Quantity = dimensionless("shear_offset", "offset at the sheared boundary, in cells");
type Statistic = (Quantity, fn(&Summary) -> f64);
const STATISTICS: [Statistic; 4] = [
    (dimensionless("psi_mean", "mean composition"), |psi| psi.mean),
    (dimensionless("psi_std", "standard deviation of the composition"), |psi| psi.std),
    (dimensionless("psi_min", "lowest composition"), |psi| psi.min),
    (dimensionless("psi_max", "highest composition"), |psi| psi.max),
];

struct Copolymer {
    params: Params,
    outline: Outline,
}

pub fn read(root: &mut Section<'_>, precision: Precision) -> Result<Box<dyn Model>> {
    let mut warnings = Vec::new();
    let params = Params::read(root, precision, &mut warnings)?;
    let state = Contents {
        fields: vec![PSI],
        frame_scalars: vec![PSI_OFFSET],
        ..Contents::empty(params.grid, precision, ["1"; 2])
    };
    let series = STATISTICS.iter().map(|statistic| statistic.0).chain([OFFSET]).collect();
    let contents = Contents { series, ..state.clone() };
    let output = OutputKeys::read(root, &contents.choices(), precision)?;
    let contents = contents.chosen(&output);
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
}

impl Model for Copolymer {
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
        Needs {
            fields: ((2 * stored + walls + row_weights) * bytes) as u64,
            messages: (2 * received * bytes) as u64,
        }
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
        start_on_backend!(start, self, site)
    }
}
