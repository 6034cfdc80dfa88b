//! Effective conductivities, and the two bounds on what voxels conduct.
//!
//! Unknowns at the cells' centers bound the voxels' exact conductance from below. Unknowns on their corners bound it
//! from above, by the energy of any field. A run's own solve gives the lower bound along its last axis. The others are
//! *asides*, which follow it one after another.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::assembly::{Assembly, Totals};
use super::cuts::follows_grid;
use super::params::Params;
use halite_base::Result;
use halite_case::tables::Length;
use halite_device::Real;
use halite_grid::AXIS_NAMES;
use halite_model::Backend;

/// The error of an energy is of second order in that of its field.
const UPPER_TOLERANCE: f64 = 1e-4;
/// That holds up to this contrast. Beyond it, the energy that is left in the good conductors would count.
const MILD_CONTRAST: f64 = 1e4;
const LEAST_ITERATIONS: u64 = 200;

/// A solve that gives results, but no fields.
#[derive(Clone, Copy, PartialEq)]
pub struct Aside {
    /// `None` for the case's own plates.
    pub axis: Option<usize>,
    pub is_bound: bool,
}

/// What one solve conducts: between plates in W/K, and under a mean gradient in W/(m K).
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Conducted {
    by_flow: f64,
    by_energy: f64,
    /// Under a mean gradient.
    mean_flux: [f64; 3],
}

impl Aside {
    pub fn all(params: &Params) -> Vec<Self> {
        let design = &params.design;
        let mut axes = Vec::from_iter(design.effective.iter().copied().map(Some));
        if axes.is_empty() && params.transient.is_none() && design.plates().is_some() {
            axes.push(None);
        }
        // The bounds do not hold for cut cells or contacts.
        let bounded = axes.iter().filter(|_| design.wants_bounds && follows_grid(params));
        let lower = axes.iter().take(axes.len().max(1) - 1).map(|&axis| Self { axis, is_bound: false });
        lower.chain(bounded.map(|&axis| Self { axis, is_bound: true })).collect()
    }

    pub fn params(self, own: &Params) -> Params {
        let mut params = Params { max_iterations: most_iterations(own), ..own.with_multigrid() };
        let design = &mut params.design;
        (design.initial, design.spots, design.probes) = (None, Vec::new(), Vec::new());
        if let Some(axis) = self.axis {
            design.drive(axis, &own.grid);
        }
        if self.is_bound {
            design.drops_floating = true;
            design.surfaces.iter_mut().for_each(|surface| surface.is_smooth = false);
            (params.grid, params.tolerance) = (own.grid.nodes(), UPPER_TOLERANCE);
        }
        params
    }

    /// In place of its tolerance, given the range of its nodes' 1/D.
    pub fn goal(self, [least, largest]: [f64; 2]) -> Option<f64> {
        let share = MILD_CONTRAST * least / largest;
        (self.is_bound && share < 1.0).then(|| UPPER_TOLERANCE * share.sqrt())
    }

    pub fn describe(self) -> String {
        let along = self.axis.map_or(String::new(), |axis| format!(" along {}", AXIS_NAMES[axis]));
        format!("the {}{along}", if self.is_bound { "upper bound" } else { "conductivity" })
    }
}

fn most_iterations(own: &Params) -> u64 {
    own.max_iterations.max(LEAST_ITERATIONS)
}

/// A run's steps count the iterations of its asides too.
pub fn length(params: &Params) -> Length {
    let further = most_iterations(params).saturating_mul(Aside::all(params).len() as u64);
    let mut length = params.length();
    length.end.step = length.end.step.saturating_add(further);
    length
}

impl Conducted {
    /// From the flows through the boundaries, and a state whose halos are filled. Collective.
    pub fn by<B: Backend, T: Real>(
        assembly: &Assembly<B, T>,
        state: &B::Buffer<T>,
        flows: &[f64],
        wants_energy: bool,
    ) -> Result<Self> {
        let (design, cells) = (&assembly.params.design, assembly.params.grid.case_cells());
        let wants_links = wants_energy || design.gradient.is_some();
        let sums = if wants_links { assembly.integrate(state, true)? } else { vec![0.0; 5] };
        let volume = cells.cell_volume() * cells.cells() as f64;
        let mean_flux = std::array::from_fn(|axis| sums[2 + axis] * cells.spacing[axis] / volume);
        Ok(match (design.gradient, design.plates()) {
            (Some(axis), _) => Self { by_flow: mean_flux[axis], by_energy: sums[1] / volume, mean_flux },
            (None, Some(([first, second], fall))) => Self {
                by_flow: ((flows[first] - flows[second]) / (2.0 * fall)).abs(),
                by_energy: sums[1] / (fall * fall),
                mean_flux,
            },
            (None, None) => Self::default(),
        })
    }
}

/// From the run's `own` solve, and from the asides that have ended.
pub fn results(
    params: &Params,
    totals: &Totals,
    own: Conducted,
    asides: &[(Aside, Conducted)],
) -> Option<(&'static str, Value)> {
    let (design, cells) = (&params.design, params.grid.case_cells());
    let found = |axis, is_bound| asides.iter().find(|it| it.0 == Aside { axis, is_bound }).map(|it| it.1);
    let bounds = |axis: Option<usize>, lower: f64, scale: f64| {
        let upper = found(axis, true).map(|upper| if lower > 0.0 { upper.by_energy * scale } else { 0.0 })?;
        let named = [("lower", lower), ("upper", upper), ("estimate", (lower * upper).sqrt())];
        Some(Map::from_iter(named.map(|(name, value)| (name.into(), value.into()))))
    };
    let Some(&last) = design.effective.last() else {
        return Some(("conductance", bounds(None, own.by_flow, 1.0)?.into()));
    };
    let solve = |&axis: &usize| Some((axis, if axis == last { own } else { found(Some(axis), false)? }));
    let solves = Vec::from_iter(design.effective.iter().filter_map(solve));
    let volume = cells.cell_volume() * cells.cells() as f64;
    let solid_fraction = totals.painted_volume / volume;
    let mut results = Map::from_iter([("solid_fraction".into(), solid_fraction.into())]);
    for &(axis, solve) in &solves {
        let length = cells.shape[axis] as f64 * cells.spacing[axis];
        let scale = if cells.periodic[axis] { 1.0 } else { length * length / volume };
        let (conductivity, mean) = (solve.by_flow * scale, totals.mean_conductivity[axis] * solid_fraction);
        let mut along = Map::from_iter([("conductivity".into(), conductivity.into())]);
        along.extend(bounds(Some(axis), conductivity, scale).unwrap_or_default());
        along.insert("tortuosity".into(), json!((conductivity > 0.0).then(|| mean / conductivity)));
        results.insert(AXIS_NAMES[axis].into(), along.into());
    }
    if solves.len() == cells.dimensions && !cells.used(&cells.periodic).contains(&false) {
        let row = |axis: usize| Value::from_iter(solves.iter().map(|solve| solve.1.mean_flux[axis]));
        results.insert("tensor".into(), (0..cells.dimensions).map(row).collect());
    }
    Some(("effective", results.into()))
}
