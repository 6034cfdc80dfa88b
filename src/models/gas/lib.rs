//! Rarefied gas flow along channels. `docs/gas.md` states the equations and the two solvers: sweeps over a grid, for
//! plates and rectangles, and chords, for any section.

mod channel;
mod chords;
mod ledger;
mod outputs;
mod params;
mod physics;
mod results;
mod section;
mod simulation;
mod solver;
mod speeds;
mod study;
mod sweep;

use std::sync::Arc;

use self::chords::ChordSolver;
use self::params::{Method, Params};
use self::section::Walls;
use self::simulation::Run;
use halite_base::Result;
use halite_case::Section;
use halite_case::tables::{Length, OutputKeys};
use halite_grid::{Precision, Split, Teams};
use halite_model::study::Scaling;
use halite_model::{Model, ModelEntry, Needs, Outline, Simulation, Site};
use halite_output::summary::Results;

struct Gas {
    params: Params,
    /// If the chords solve it.
    walls: Option<Arc<dyn Walls>>,
    outline: Outline,
}

pub const MODEL: ModelEntry =
    ModelEntry { name: "gas", read, figures: study::figures, workloads: study::workloads };

fn read(root: &mut Section<'_>, precision: Precision) -> Result<Box<dyn Model>> {
    let mut warnings = Vec::new();
    let params = Params::read(root, precision, &mut warnings)?;
    let walls = params.section.walls().filter(|_| params.scheme.method == Method::Chords);
    if walls.is_none() {
        warnings.extend(sweep::warnings(&params));
    }
    let (contents, state) = outputs::available_and_state(&params);
    let output = OutputKeys::read_for_arrays(root, &contents.choices(), precision, false, &mut warnings)?;
    let (length, contents) = (Length::of_steps(params.steps.len() as u64), contents.chosen(&output));
    let outline = Outline { length, output, contents, state, halo: 0, limits: Results::new(), warnings };
    Ok(Box::new(Gas { params, walls, outline }))
}

impl Model for Gas {
    fn scaling(&self) -> Scaling {
        study::scaling(&self.params)
    }

    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn needs(&self, split: &Split) -> Needs {
        let bytes = match self.walls {
            Some(_) => chords::host_bytes(&self.params),
            None => sweep::device_bytes(&self.params, split.team_size()),
        };
        Needs { fields: (bytes as u64).min(1 << 62), messages: 0 }
    }

    fn host_bytes_beside_gpu(&self, _: &Split) -> u64 {
        if self.walls.is_some() {
            chords::host_bytes(&self.params) as u64
        } else {
            sweep::host_bytes(&self.params) as u64
        }
    }

    /// Ranks share the rays of a sweep, but only threads share chords.
    fn teams(&self) -> Option<Teams> {
        let largest = if self.walls.is_some() { 1 } else { sweep::most_rays(&self.params) };
        Some(Teams { items: self.params.steps.len(), noun: "δ value", largest })
    }

    fn unprinted_results(&self) -> &'static [&'static str] {
        match self.params.channel {
            Some(_) => &["delta", "flow_rate", "heat_flow_rate", "iterations", "converged"],
            None => &[],
        }
    }

    fn free_keys(&self) -> &'static [&'static str] {
        &["run.max_iterations"]
    }

    fn earlier_defaults(&self) -> &'static str {
        if self.params.channel.is_some() { "gas.channel.ends = false" } else { "" }
    }

    fn start(&self, site: &Site<'_>) -> Result<Box<dyn Simulation>> {
        let solver = match &self.walls {
            Some(walls) => Box::new(ChordSolver::new(&self.params, walls.clone(), site.cpu.pool.clone())),
            None => sweep::start(&self.params, site)?,
        };
        Ok(Box::new(Run::new(&self.params, site, solver)))
    }
}
