//! A run: rounds in which each team of ranks solves one δ.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::Gas;
use super::backend::Backend;
use super::outputs::FIELDS;
use super::params::{MAX_DELTA, Params};
use super::results::{self, Findings};
use super::solver::{Solver, not_finite};
use super::velocities::Velocities;
use halite_base::text::joined;
use halite_base::{Context, Result};
use halite_case::tables::Moment;
use halite_comm::Comm;
use halite_device::Real;
use halite_exchange::Connections;
use halite_model::{Conclusion, Items, Simulation, Site, Solved};
use halite_numerics::cell_hash;
use halite_output::ArrayWriter;
use halite_output::summary::Results;

/// However small the grid, a sweep takes some microseconds.
const MAX_BATCH_SWEEPS: u64 = 4096;

struct Run<T: Real, B: Backend<T>> {
    params: Arc<Params>,
    velocities: Arc<Velocities>,
    shares: Vec<f64>,
    steps: Vec<(f64, Option<usize>)>,
    world: Comm,
    /// This rank's.
    team: usize,
    solver: Solver<T, B>,
    finished: Vec<Findings>,
    is_under_way: bool,
    has_unwritten_round: bool,
    /// On a team's first rank: the place of its δ in the output, and the moments.
    unwritten: Option<(usize, Vec<f64>)>,
    /// Of all teams.
    sweeps: u64,
    connections: Connections,
}

pub(super) fn start<T: Real, B: Backend<T>>(
    model: &Gas,
    site: &Site<'_>,
    device: &B::Device,
) -> Result<Box<dyn Simulation>> {
    let (world, params, number) = (site.comm, &model.params, site.split.team_of(site.comm.rank()));
    let (team, shares) = (world.team(number), params.section.shares(&params.grid));
    let backend = B::new(device, params, model.velocities.share(team.rank(), team.size()).len(), &shares);
    Ok(Box::new(Run::<T, B> {
        params: params.clone(),
        velocities: model.velocities.clone(),
        shares,
        steps: params.steps(),
        world: world.clone(),
        team: number,
        solver: world.agree(backend.and_then(|backend| Solver::new(params, device, team, backend)))?,
        finished: Vec::new(),
        is_under_way: false,
        has_unwritten_round: false,
        unwritten: None,
        sweeps: 0,
        connections: Connections::default(),
    }))
}

impl<T: Real, B: Backend<T>> Run<T, B> {
    fn updates_of(&self, rays: usize) -> u128 {
        let layout = self.solver.backend.layout();
        layout.cells() as u128 * (layout.quadrants() * rays) as u128
    }

    /// Of the δ that this team has solved. Collective in the team.
    fn findings(&self, converged: bool) -> Result<(Findings, Vec<f64>)> {
        let (Solver { backend, rays, team, iterations, .. }, params) = (&self.solver, &self.params);
        let (layout, moments) = (backend.layout(), backend.moments()?);
        let [flow_rate, heat_flow_rate] =
            [0, 1].map(|n| results::rate(layout, &self.shares, &moments[n * layout.nodes()..]));
        let leaving = rays.iter().zip(backend.outflow()?).filter(|(ray, _)| ray.scale > 0.0);
        let mut momentum =
            [leaving.map(|(ray, value)| ray.fluxes[0] * ray.norm * (0.5 - value / ray.scale)).sum::<f64>()];
        team.sum_each(&mut momentum);
        let shear_stress = 2.0 * params.accommodation * params.widths()[0] * momentum[0];
        let first = (self.finished.len() + self.team) * moments.len();
        let hash = (first as u64..)
            .zip(&moments)
            .fold(0, |sum: u64, (place, &value)| sum.wrapping_add(cell_hash(value, place)));
        Ok((
            Findings { flow_rate, heat_flow_rate, shear_stress, iterations: *iterations, converged, hash },
            moments,
        ))
    }

    fn write_fields(&self, file: &mut ArrayWriter<'_>, place: usize, moments: &mut [f64]) -> Result<()> {
        let layout = self.solver.backend.layout();
        let ranges: Vec<_> =
            [Some(place..place + 1), (layout.ny > 0).then_some(0..layout.ny + 1), Some(0..layout.nx + 1)]
                .into_iter()
                .flatten()
                .collect();
        FIELDS.iter().zip(moments.chunks_mut(layout.nodes())).try_for_each(|(field, nodes)| {
            results::blank_outside(layout, &self.shares, nodes);
            file.write(field.name, &ranges, nodes)
        })
    }
}

impl<T: Real, B: Backend<T>> Simulation for Run<T, B> {
    fn connections(&self) -> &Connections {
        &self.connections
    }

    fn initialize(&mut self) -> Result<()> {
        self.finished.clear();
        Ok(())
    }

    fn restart_data(&self) -> Value {
        serde_json::json!({ "finished": self.finished })
    }

    fn restore(&mut self, _: u64, data: &Value) -> Result<()> {
        self.finished =
            Vec::deserialize(&data["finished"]).or_fail("its list of finished values is unusable")?;
        Ok(())
    }

    fn moment(&self) -> Moment {
        Moment { step: self.finished.len() as u64, time: 0.0 }
    }

    fn updates(&self, _: u64) -> u128 {
        u128::from(self.sweeps) * self.updates_of(self.velocities.rays())
    }

    fn advance(&mut self, _: Moment) -> Result<()> {
        if self.has_unwritten_round {
            return Ok(());
        }
        let (step, before) =
            (self.steps.get(self.finished.len() + self.team).copied(), self.solver.timing.sweeps);
        if let Some((delta, _)) = step {
            if !self.is_under_way {
                self.solver.begin(&self.velocities, delta)?;
            }
            let sweeps = u128::from(B::BATCH_UPDATES) * self.solver.team.size() as u128
                / self.updates_of(self.velocities.rays());
            self.solver.work((sweeps as u64).clamp(1, MAX_BATCH_SWEEPS))?;
        }
        let (verdict, leads) = (self.solver.verdict().filter(|_| step.is_some()), self.solver.team.is_root());
        let [sweeps, busy] = self.world.sum([
            u64::from(leads) * (self.solver.timing.sweeps - before),
            (step.is_some() && verdict.is_none()).into(),
        ]);
        (self.sweeps, self.is_under_way) = (self.sweeps + sweeps, busy > 0);
        if self.is_under_way {
            return Ok(());
        }
        let (findings, moments) =
            verdict.map(|converged| self.findings(converged)).transpose()?.filter(|_| leads).unzip();
        if findings
            .is_some_and(|found| !(found.flow_rate + found.heat_flow_rate + found.shear_stress).is_finite())
        {
            return Err(not_finite(step.unwrap_or_default().0, T::PRECISION));
        }
        (self.has_unwritten_round, self.unwritten) = (true, step.and_then(|step| step.1).zip(moments));
        self.finished.extend(self.world.all_gather(findings).into_iter().flatten());
        Ok(())
    }

    fn settle(&mut self) -> Result<f64> {
        Ok(0.0)
    }

    fn checksum(&mut self) -> Result<u64> {
        Ok(self.finished.iter().fold(0, |sum, found| sum.wrapping_add(found.hash)))
    }

    fn conclude(&mut self) -> Result<Conclusion> {
        let results = results::list(&self.params, &self.finished, self.shares.iter().sum());
        Ok(Conclusion { results, ..Conclusion::default() })
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }

    fn as_solver(&self) -> Option<&dyn halite_model::Solver> {
        Some(self)
    }

    fn as_items(&mut self) -> Option<&mut dyn Items> {
        Some(self)
    }
}

impl<T: Real, B: Backend<T>> Items for Run<T, B> {
    fn seal_parts(&mut self) -> bool {
        self.has_unwritten_round
    }

    fn write_parts(&mut self, file: &mut ArrayWriter<'_>) -> Result<()> {
        self.has_unwritten_round = false;
        if let Some((place, mut moments)) = self.unwritten.take() {
            self.write_fields(file, place, &mut moments)?;
        }
        let is_last = self.finished.len() == self.steps.len() && self.world.is_root();
        let mut extrapolated =
            self.params.deltas.iter().enumerate().filter(|(_, delta)| is_last && **delta > MAX_DELTA);
        extrapolated.try_for_each(|(place, _)| {
            self.write_fields(file, place, &mut vec![f64::NAN; 2 * self.solver.backend.layout().nodes()])
        })
    }

    fn interim_results(&self) -> Results {
        let placed = self.steps[..self.finished.len()].iter().take_while(|step| step.1.is_some()).count();
        results::columns(&self.params, &self.finished[..placed])
    }
}

impl<T: Real, B: Backend<T>> halite_model::Solver for Run<T, B> {
    fn solved(&self) -> Option<Solved> {
        let failed: Vec<f64> = self
            .steps
            .iter()
            .zip(&self.finished)
            .filter(|(_, found)| !found.converged)
            .map(|(step, _)| step.0)
            .collect();
        (self.finished.len() == self.steps.len() && !failed.is_empty()).then(|| Solved::Unconverged {
            message: format!(
                "δ = {} did not converge within run.max_iterations = {}; raise that or run.tolerance, and run again with --overwrite",
                joined(failed.iter().take(10), ", "),
                self.params.max_iterations
            ),
            can_go_on: false,
        })
    }

    fn performance(&self, _: f64) -> Results {
        let team = &self.solver.team;
        let flops = if self.params.is_duct() { 6.0 } else { 2.0 } + 2.0 * f64::from(self.params.has_heat());
        self.solver
            .timing
            .figures(self.updates_of(self.velocities.share(team.rank(), team.size()).len()) as f64, flops)
    }
}
