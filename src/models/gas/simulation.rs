//! A run: rounds in which each team of ranks solves one δ.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::kernels::Kernels;
use super::outputs::write_fields;
use super::params::{MAX_DELTA, Params};
use super::results::{self, Solution};
use super::solver::{TeamSolver, not_finite};
use halite_base::text::joined;
use halite_base::{Context, Result};
use halite_case::tables::Moment;
use halite_comm::Comm;
use halite_exchange::Connections;
use halite_model::{Backend, Conclusion, Items, Simulation, Site, Solved, Solver};
use halite_output::ArrayWriter;
use halite_output::summary::Results;

pub struct Run<B: Backend> {
    fractions: Vec<f64>,
    steps: Vec<(f64, Option<usize>)>,
    world: Comm,
    /// This rank's.
    team: usize,
    solver: TeamSolver<B>,
    finished: Vec<Solution>,
    is_under_way: bool,
    has_unwritten_round: bool,
    /// On a team's first rank: the place of its δ in the output, and the moments.
    unwritten: Option<(usize, Vec<f64>)>,
    /// Of all teams.
    sweeps: u64,
    connections: Connections,
}

impl<B: Backend> Run<B> {
    /// Collective.
    pub fn new<K: Kernels<B>>(params: &Params, site: &Site<'_>, backend: &B) -> Result<Self> {
        let (world, team) = (site.comm, site.split.team_of(site.comm.rank()));
        let fractions = params.section.fractions(&params.grid);
        Ok(Self {
            solver: world.agree(TeamSolver::new::<K>(params, &fractions, world.team(team), backend))?,
            fractions,
            steps: params.steps(),
            world: world.clone(),
            team,
            finished: Vec::new(),
            is_under_way: false,
            has_unwritten_round: false,
            unwritten: None,
            sweeps: 0,
            connections: Connections::default(),
        })
    }

    /// Of the δ that this team has solved, on its first rank. Collective in the team.
    fn solution(&mut self, converged: bool) -> Result<Option<Solution>> {
        let (solver, step) = (&self.solver, self.finished.len() + self.team);
        let (shear_stress, (delta, place)) = (solver.shear_stress()?, self.steps[step]);
        if !solver.team.is_root() {
            return Ok(None);
        }
        let (moments, iterations) = (solver.moments()?, solver.iterations);
        let [flow_rate, heat_flow_rate] = results::rates(&solver.layout, &self.fractions, &moments);
        if !(flow_rate + heat_flow_rate + shear_stress).is_finite() {
            return Err(not_finite(&solver.params, delta));
        }
        let hash = results::hash(step, &moments);
        self.unwritten = place.map(|place| (place, moments));
        Ok(Some(Solution { flow_rate, heat_flow_rate, shear_stress, iterations, converged, hash }))
    }
}

impl<B: Backend> Simulation for Run<B> {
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
        let finished = Vec::deserialize(&data["finished"]);
        self.finished = finished.or_fail("its list of finished values is unusable")?;
        Ok(())
    }

    fn moment(&self) -> Moment {
        Moment { step: self.finished.len() as u64, time: 0.0 }
    }

    fn updates(&self, _: u64) -> u128 {
        u128::from(self.sweeps) * self.solver.updates_of(self.solver.velocities.rays())
    }

    fn advance(&mut self, _: Moment) -> Result<()> {
        if self.has_unwritten_round {
            return Ok(());
        }
        // In the last round, a team may have no δ.
        let (step, before) = (self.steps.get(self.finished.len() + self.team), self.solver.timing.sweeps);
        if let Some(&(delta, _)) = step.filter(|_| !self.is_under_way) {
            self.solver.begin(delta)?;
        }
        let outcome = step.map(|_| self.solver.work()).transpose()?;
        let sweeps = if self.solver.team.is_root() { self.solver.timing.sweeps - before } else { 0 };
        let [sweeps, busy] = self.world.sum([sweeps, (outcome == Some(None)).into()]);
        self.sweeps += sweeps;
        self.is_under_way = busy > 0;
        if !self.is_under_way {
            let solution = outcome.flatten().map_or(Ok(None), |converged| self.solution(converged))?;
            self.finished.extend(self.world.all_gather(solution).into_iter().flatten());
            self.has_unwritten_round = true;
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<f64> {
        self.world.agree(self.solver.backend.drain()).map(|()| 0.0)
    }

    fn checksum(&mut self) -> Result<u64> {
        Ok(self.finished.iter().fold(0, |sum, found| sum.wrapping_add(found.hash)))
    }

    fn conclude(&mut self) -> Result<Conclusion> {
        let results = results::list(&self.solver.params, &self.finished, self.fractions.iter().sum());
        Ok(Conclusion { results, ..Conclusion::default() })
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }

    fn as_solver(&self) -> Option<&dyn Solver> {
        Some(self)
    }

    fn as_items(&mut self) -> Option<&mut dyn Items> {
        Some(self)
    }
}

impl<B: Backend> Items for Run<B> {
    fn seal_parts(&mut self) -> bool {
        self.has_unwritten_round
    }

    fn write_parts(&mut self, file: &mut ArrayWriter<'_>) -> Result<()> {
        self.has_unwritten_round = false;
        let (layout, deltas) = (&self.solver.layout, &self.solver.params.deltas);
        if let Some((place, moments)) = self.unwritten.take() {
            write_fields(file, layout, &self.fractions, place, moments)?;
        }
        if self.finished.len() == self.steps.len() && self.world.is_root() {
            for place in (0..deltas.len()).filter(|&place| deltas[place] > MAX_DELTA) {
                write_fields(file, layout, &self.fractions, place, vec![f64::NAN; 2 * layout.nodes()])?;
            }
        }
        Ok(())
    }

    fn unwritten_parts(&self, _: &str) -> Vec<Vec<usize>> {
        let written: BTreeSet<_> =
            self.steps[..self.finished.len()].iter().filter_map(|step| step.1).collect();
        let places = 0..self.solver.params.deltas.len();
        places.filter(|place| !written.contains(place)).map(|place| vec![place]).collect()
    }

    fn interim_results(&self) -> Results {
        let placed = self.steps[..self.finished.len()].iter().take_while(|step| step.1.is_some()).count();
        results::columns(&self.solver.params, &self.finished[..placed])
    }
}

impl<B: Backend> Solver for Run<B> {
    fn solved(&self) -> Option<Solved> {
        let solved = self.steps.iter().zip(&self.finished);
        let failed: Vec<f64> = solved.filter(|(_, found)| !found.converged).map(|(step, _)| step.0).collect();
        (self.finished.len() == self.steps.len() && !failed.is_empty()).then(|| Solved::Unconverged {
            message: format!(
                "δ = {} did not converge within run.max_iterations = {}; raise that or run.tolerance, and run again with --overwrite",
                joined(failed.iter().take(10), ", "),
                self.solver.params.max_iterations
            ),
            can_go_on: false,
        })
    }

    fn performance(&self, _: f64) -> Results {
        let TeamSolver { params, velocities, team, timing, .. } = &self.solver;
        let flops = if params.is_duct() { 6.0 } else { 2.0 } + 2.0 * f64::from(params.has_heat());
        timing.figures(self.solver.updates_of(velocities.share(team).len()) as f64, flops)
    }
}
