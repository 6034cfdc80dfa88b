//! Effective conductivities, and the two bounds on what voxels conduct.
//!
//! Unknowns at the cells' centers bound the voxels' exact conductance from below. Unknowns on their corners bound it
//! from above, by the energy of any field. A run's own solve is the last one: the others are made ahead of it, one
//! after another, so that they need no more memory.

use std::rc::Rc;

use serde_json::{Map, Value, json};

use super::assembler::HasAssembler;
use super::assembly::{Assembly, State};
use super::cuts::follows_grid;
use super::kernels::{Kernels, STATE};
use super::multigrid::{self, Algebra};
use super::params::{Method, Params, Stop};
use super::solve::{Outcome, Solve};
use super::workspace::Workspace;
use halite_base::Result;
use halite_comm::{Comm, signals};
use halite_device::Real;
use halite_grid::{AXIS_NAMES, Precision, Split};
use halite_model::{Backend, Site};
use halite_numerics::ExactSum;

/// The error of an energy is of second order in that of its field.
const UPPER_TOLERANCE: f64 = 1e-4;
const LEAST_ITERATIONS: u64 = 200;

/// What one solve conducts: between plates in W/K, and under a mean gradient in W/(m K).
#[derive(Clone, Copy, Default)]
pub struct Conducted {
    by_flow: f64,
    by_energy: f64,
    /// Under a mean gradient.
    mean_flux: [f64; 3],
}

/// What the solves ahead of a run's own have found.
#[derive(Default)]
pub struct Ahead {
    /// For each axis but the last.
    axes: Vec<Conducted>,
    /// For each axis, or for the case's own plates; none if the bounds do not hold.
    upper: Vec<f64>,
    /// Of the axes.
    pub iterations: u64,
    pub has_unconverged: bool,
    /// By a signal, which stops the run before its first iteration.
    pub was_interrupted: bool,
    pub seconds: f64,
}

/// The state's halos must be filled. Collective.
pub fn conducted<B: Backend, T: Real>(
    assembly: &Assembly<B, T>,
    state: &State<'_, B, T>,
    is_by_energy: bool,
    flows: &[f64],
) -> Result<Conducted> {
    let (design, cells) = (&assembly.params.design, assembly.params.grid.case_cells());
    let sums = if is_by_energy || design.gradient.is_some() {
        assembly.integrate(state.values, true)?
    } else {
        vec![0.0; 5]
    };
    let volume = cells.cell_volume() * cells.cells() as f64;
    let mean_flux = std::array::from_fn(|axis| sums[2 + axis] * cells.spacing[axis] / volume);
    Ok(match (design.gradient, design.plates()) {
        (Some(axis), _) => Conducted { by_flow: mean_flux[axis], by_energy: sums[1] / volume, mean_flux },
        (None, Some(([first, second], fall))) => Conducted {
            by_flow: ((flows[first] - flows[second]) / (2.0 * fall)).abs(),
            by_energy: sums[1] / (fall * fall),
            mean_flux,
        },
        (None, None) => Conducted::default(),
    })
}

impl Ahead {
    /// Collective.
    pub fn solve<B: HasAssembler, K: Kernels<B, f64>, A: Algebra<B>>(
        params: &Params,
        site: &Site<'_>,
        backend: &B,
    ) -> Result<Self> {
        let (design, start, mut ahead) = (&params.design, std::time::Instant::now(), Self::default());
        if params.transient.is_some()
            || site.comm.is_emulated()
            || (design.effective.is_empty() && design.plates().is_none())
        {
            return Ok(ahead);
        }
        // The bounds do not hold for cut cells or contacts.
        let has_bounds = design.wants_bounds && follows_grid(params);
        for n in 0..design.effective.len().max(1) {
            if is_signaled(site.comm) {
                break;
            }
            let mut aside = Params {
                method: Method::Multigrid,
                stop: Stop::Residual,
                precision: Precision::F64,
                ..params.clone()
            };
            aside.max_iterations = aside.max_iterations.max(LEAST_ITERATIONS);
            (aside.design.initial, aside.design.spots, aside.design.probes) = (None, Vec::new(), Vec::new());
            design.effective.get(n).into_iter().for_each(|&axis| aside.design.drive(axis, &params.grid));
            let along =
                design.effective.get(n).map_or(String::new(), |&axis| format!(" along {}", AXIS_NAMES[axis]));
            if n + 1 < design.effective.len() {
                log::info!("solving for the conductivity{along}");
                let (found, solve) = solve_aside::<B, K, A>(aside.clone(), site, backend, false)?;
                ahead.axes.push(found);
                ahead.iterations += solve.iterations;
                ahead.has_unconverged |=
                    !matches!(solve.outcome, Some(Outcome::Converged | Outcome::RoundoffLimited));
            }
            if has_bounds && !is_signaled(site.comm) {
                log::info!("solving for the upper bound{along}");
                (aside.grid, aside.tolerance, aside.design.drops_floating) =
                    (params.grid.nodes(), UPPER_TOLERANCE, true);
                aside.design.surfaces.iter_mut().for_each(|surface| surface.is_smooth = false);
                ahead.upper.push(solve_aside::<B, K, A>(aside, site, backend, true)?.0.by_energy);
            }
        }
        Ok(Self { was_interrupted: is_signaled(site.comm), seconds: start.elapsed().as_secs_f64(), ..ahead })
    }

    /// The results that they give together with the run's own solve.
    pub fn results<B: Backend, T: Real>(
        &self,
        assembly: &Assembly<B, T>,
        own: Conducted,
    ) -> Option<(&'static str, Value)> {
        let (design, totals, cells) =
            (&assembly.params.design, &assembly.totals, assembly.params.grid.case_cells());
        let bounds = |n: usize, lower: f64, scale: f64| {
            let upper =
                if lower > 0.0 { self.upper.get(n)? * scale } else { self.upper.get(n).map(|_| 0.0)? };
            let named = [("lower", lower), ("upper", upper), ("estimate", (lower * upper).sqrt())];
            Some(Map::from_iter(named.map(|(name, value)| (name.into(), value.into()))))
        };
        if design.effective.is_empty() {
            return Some(("conductance", bounds(0, own.by_flow, 1.0)?.into()));
        }
        let volume = cells.cell_volume() * cells.cells() as f64;
        let (solid_fraction, solves) = (totals.painted_volume / volume, [&self.axes[..], &[own]].concat());
        let mut results = Map::from_iter([("solid_fraction".into(), solid_fraction.into())]);
        for (n, (&axis, solve)) in design.effective.iter().zip(&solves).enumerate() {
            let length = cells.shape[axis] as f64 * cells.spacing[axis];
            let scale = if cells.periodic[axis] { 1.0 } else { length * length / volume };
            let (conductivity, mean) =
                (solve.by_flow * scale, totals.mean_conductivity[axis] * solid_fraction);
            let mut along = Map::from_iter([("conductivity".into(), conductivity.into())]);
            along.extend(bounds(n, conductivity, scale).unwrap_or_default());
            along.insert("tortuosity".into(), json!((conductivity > 0.0).then(|| mean / conductivity)));
            results.insert(AXIS_NAMES[axis].into(), along.into());
        }
        if solves.len() == cells.dimensions && !cells.used(&cells.periodic).contains(&false) {
            let row = |axis: usize| Value::from_iter(solves.iter().map(|solve| solve.mean_flux[axis]));
            results.insert("tensor".into(), (0..cells.dimensions).map(row).collect());
        }
        Some(("effective", results.into()))
    }
}

/// Whether any rank has been asked to stop. Collective.
fn is_signaled(comm: &Comm) -> bool {
    comm.max([signals::received()]) != [0]
}

/// Collective.
fn solve_aside<B: HasAssembler, K: Kernels<B, f64>, A: Algebra<B>>(
    params: Params,
    site: &Site<'_>,
    backend: &B,
    is_bound: bool,
) -> Result<(Conducted, Solve)> {
    let (site, params) =
        (&Site { split: Split { grid: params.grid, ..site.split }, ..*site }, Rc::new(params));
    let mut assembly = Assembly::<B, f64>::new(site.comm, backend, &site.cpu.pool, &params, &site.split, 1)?;
    let lattice = assembly.lattice()?;
    let mut work = Workspace::new::<K>(site, backend, &assembly, lattice)?;
    let (mut solver, mut solve) = (multigrid::start::<B, A>(&mut work, &assembly.totals)?, Solve::default());
    work.start_state(&assembly)?;
    let mut run = || {
        solve.begin(&mut work)?;
        while solve.outcome.is_none() && solve.iterations < params.max_iterations && !is_signaled(site.comm) {
            solver.iterate(&mut work, &mut solve, 1)?;
        }
        let flows = work.fixed_flows(&assembly)?;
        let state = State { values: &work.arrays.vectors[STATE], offset: work.offset, timed: None };
        let flows = assembly.read_surface(&state)?.0.into_iter().zip(flows).map(|(sum, more)| sum.plus(more));
        conducted(&assembly, &state, is_bound, &ExactSum::over_ranks(site.comm, flows))
    };
    let found = site.comm.or_abort(run())?;
    drop(solver);
    work.close()?;
    Ok((found, solve))
}
