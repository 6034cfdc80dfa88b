//! A run: rounds in which each team of ranks solves one δ.

use serde::Deserialize;
use serde_json::Value;

use crate::channel::Flow;
use crate::ledger::Ledger;
use crate::outputs::{write_fields, write_flows, write_rates};
use crate::params::Params;
use crate::results::{self, Rates, Solution};
use crate::solver::{DeltaSolver, Outcome, not_finite};
use halite_base::text::{joined, rounded};
use halite_base::{Context, Result};
use halite_case::tables::Moment;
use halite_comm::Comm;
use halite_device::Device;
use halite_device::cuda::Cuda;
use halite_exchange::Connections;
use halite_model::{Conclusion, Items, Simulation, Site, Solved, Solver};
use halite_output::ArrayWriter;
use halite_output::summary::Results;

pub struct Run {
    params: Params,
    world: Comm,
    /// The driver times steps on it, even where they run on the host.
    cuda: Option<Cuda>,
    /// This rank's.
    team: usize,
    team_size: usize,
    solver: Box<dyn DeltaSolver>,
    ledger: Ledger,
    is_under_way: bool,
    /// The steps of a round that has yet to be written.
    unwritten_steps: Vec<usize>,
    /// On a team's first rank: the place of its δ in the output, and the fields.
    unwritten_fields: Option<(usize, Vec<f64>)>,
    /// Of all teams.
    updates: u128,
    connections: Connections,
}

impl Run {
    pub fn new(params: &Params, site: &Site<'_>, solver: Box<dyn DeltaSolver>) -> Self {
        Self {
            params: params.clone(),
            world: site.comm.clone(),
            cuda: site.cuda.cloned(),
            team: site.split.team_of(site.comm.rank()),
            team_size: site.split.team_size(),
            solver,
            ledger: Ledger::new(params, Vec::new(), 0),
            is_under_way: false,
            unwritten_steps: Vec::new(),
            unwritten_fields: None,
            updates: 0,
            connections: Connections::default(),
        }
    }

    /// Works on the round for a short while, and enters it once every team has ended. Collective.
    fn work(&mut self) -> Result<()> {
        // In the last round, a team may have no δ.
        let step = self.ledger.next(self.team);
        if let Some(step) = step.filter(|_| !self.is_under_way) {
            self.solver.begin(self.params.steps[step].delta)?;
        }
        let ended = step.map(|_| self.solver.work()).transpose()?;
        let [updates, busy] =
            self.world.sum([self.solver.take_updates() as u64, (ended == Some(None)).into()]);
        // Each rank of a team has told all of its updates.
        self.updates += u128::from(updates) / self.team_size as u128;
        self.is_under_way = busy > 0;
        if !self.is_under_way {
            let solution = step
                .zip(ended.flatten())
                .map_or(Ok(None), |(step, converged)| self.solution(step, converged))?;
            self.unwritten_steps =
                self.ledger.enter(self.world.all_gather(solution).into_iter().flatten().collect());
        }
        Ok(())
    }

    /// Of the δ that this team has solved, on its first rank. Collective in the team.
    fn solution(&mut self, step: usize, converged: bool) -> Result<Option<Solution>> {
        let Some(Outcome { rates, iterations, fields }) = self.solver.outcome()? else { return Ok(None) };
        let (delta, Rates { flow_rate, heat_flow_rate, shear_stress }) =
            (self.params.steps[step].delta, rates);
        if !(flow_rate + heat_flow_rate + shear_stress).is_finite() {
            return Err(not_finite(delta));
        }
        let hash = results::hash(step, &fields);
        self.unwritten_fields = self.params.steps[step].place.map(|place| (place, fields));
        Ok(Some(Solution { delta: Some(delta), rates, iterations, converged, hash }))
    }

    /// One solution for each δ of the output, once all are known.
    fn solutions(&self) -> Option<Vec<Solution>> {
        self.ledger.complete(self.params.steps.len()).map(|solved| results::of_deltas(&self.params, &solved))
    }

    /// A refusal must leave no files. So a channel that may be too fast is solved once beforehand, without output.
    /// Sweeps that a case has set up itself may take hours, and are judged only at their end. Collective.
    fn refuse_fast_flow(&mut self) -> Result<()> {
        let Params { channel, scheme, accommodation, .. } = &self.params;
        let doubtful =
            channel.clone().filter(|channel| scheme.is_automatic && channel.may_be_refused(*accommodation));
        let Some(channel) = doubtful else { return Ok(()) };
        let solutions = loop {
            let worked = self.work();
            self.world.or_abort(worked)?;
            if let Some(solutions) = self.solutions() {
                break solutions;
            }
        };
        self.ledger = Ledger::new(&self.params, Vec::new(), 0);
        (self.unwritten_steps, self.unwritten_fields, self.updates) = Default::default();
        results::flows(&self.params, &channel, &solutions).map(drop)
    }

    /// On rank 0: the rates of the round, or at the end all of them and what follows from them.
    fn write_lists(&self, file: &mut ArrayWriter<'_>) -> Result<()> {
        let params = &self.params;
        let Some(solutions) = self.solutions() else {
            let placed = |&step: &usize| params.steps[step].place.zip(self.ledger.solution(step));
            let mut round = self.unwritten_steps.iter().filter_map(placed);
            return round.try_for_each(|(place, solution)| write_rates(file, params, place, &[solution]));
        };
        write_rates(file, params, 0, &solutions)?;
        // Flows that are refused stay NaN, and `conclude` says why.
        match params.channel.as_ref().map(|channel| (channel, results::flows(params, channel, &solutions))) {
            Some((channel, Ok(flows))) => write_flows(file, channel, &flows),
            _ => Ok(()),
        }
    }

    /// The solution at a place of the output, if that is a step and has been solved.
    fn solution_at(&self, place: usize) -> Option<Solution> {
        self.params.steps.get(place).and_then(|step| step.place).and_then(|step| self.ledger.solution(step))
    }
}

impl Simulation for Run {
    fn connections(&self) -> &Connections {
        &self.connections
    }

    fn initialize(&mut self) -> Result<()> {
        self.ledger = Ledger::new(&self.params, Vec::new(), 0);
        self.refuse_fast_flow()
    }

    fn restart_data(&self) -> Value {
        serde_json::json!({ "finished": self.ledger.entries() })
    }

    fn restore(&mut self, step: u64, data: &Value) -> Result<()> {
        let entries =
            Vec::deserialize(&data["finished"]).or_fail("its list of finished values is unusable")?;
        self.ledger = Ledger::new(&self.params, entries, step);
        Ok(())
    }

    fn moment(&self) -> Moment {
        Moment { step: self.ledger.steps_done(), time: 0.0 }
    }

    fn updates(&self, _: u64) -> u128 {
        self.updates
    }

    fn advance(&mut self, _: Moment) -> Result<()> {
        if self.unwritten_steps.is_empty() { self.work() } else { Ok(()) }
    }

    fn settle(&mut self) -> Result<f64> {
        self.world.agree(self.cuda.as_ref().map_or(Ok(()), Cuda::drain)).map(|()| 0.0)
    }

    fn checksum(&mut self) -> Result<u64> {
        Ok(self.ledger.checksum())
    }

    fn conclude(&mut self) -> Result<Conclusion> {
        let solutions = self.solutions().expect("a run ends only once no δ is pending");
        let mut conclusion =
            Conclusion { results: results::lists(&self.params, &solutions), ..Conclusion::default() };
        if let Some(channel) = &self.params.channel {
            let flows = results::flows(&self.params, channel, &solutions)?;
            conclusion.results.extend(results::of_channel(channel, &flows));
            conclusion.warnings.extend(Flow::warning(&flows));
        }
        Ok(conclusion)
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

impl Items for Run {
    fn seal_parts(&mut self) -> bool {
        !self.unwritten_steps.is_empty()
    }

    fn write_parts(&mut self, file: &mut ArrayWriter<'_>) -> Result<()> {
        if let Some((place, fields)) = self.unwritten_fields.take() {
            write_fields(file, &self.params, place, &fields)?;
        }
        if self.world.is_root() {
            self.write_lists(file)?;
        }
        self.unwritten_steps.clear();
        Ok(())
    }

    fn unwritten_parts(&self, _: &str) -> Vec<Vec<usize>> {
        let places = 0..self.params.deltas.len();
        places.filter(|&place| self.solution_at(place).is_none()).map(|place| vec![place]).collect()
    }

    fn interim_results(&self) -> Results {
        results::lists(&self.params, &Vec::from_iter((0..).map_while(|place| self.solution_at(place))))
    }
}

impl Solver for Run {
    fn solved(&self) -> Option<Solved> {
        let solutions = self.ledger.complete(self.params.steps.len())?;
        let failed = self.params.steps.iter().zip(solutions).filter(|(_, solution)| !solution.converged);
        let deltas: Vec<String> = failed.map(|(step, _)| rounded(step.delta, 6)).take(10).collect();
        (!deltas.is_empty()).then(|| Solved::Unconverged {
            message: format!(
                "δ = {} did not converge within run.max_iterations = {}; raise that, and --resume solves only what is missing",
                joined(deltas, ", "),
                self.params.scheme.max_iterations
            ),
            can_go_on: true,
        })
    }

    fn performance(&self, _: f64) -> Results {
        self.solver.performance()
    }
}
