//! A rank's part of a run: a steady solve, or steps in time.

mod asides;
mod guess;
mod performance;
mod record;
mod results;
mod rounds;
mod stepper;

use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::asides::Asides;
use self::asides::Progress;
use self::performance::Performance;
use self::record::Record;
use self::rounds::Rounds;
use self::stepper::{Part, Stepper, take_explicit_steps};
use super::assembler::CellField;
use super::assembly::{Assembly, State, Totals};
use super::forcing::{Forcing, HasForcing, Stage};
use super::kernels::{Kernels, NEXT, Pass, STATE, Vector};
use super::outputs::{FLOWS, FLUXES, MATERIAL, PROBES, REFERENCE, RISE, TEMPERATURE};
use super::params::{Method, Stop};
use super::physics::Kind;
use super::solve::{AnySolver, Outcome, Solve};
use super::timing::When;
use super::vectors::HasVectors;
use super::workspace::Workspace;
use halite_base::{Context, Error, Result};
use halite_case::tables::Moment;
use halite_device::{Real, StoredField};
use halite_exchange::{Connections, HaloOptions, Halos};
use halite_model::{
    ArrayState, Backend, Conclusion, FieldSource, Fields, Series, Simulation, Solved, Solver, Stepping,
};
use halite_numerics::Statistics;
use halite_output::summary::Results;
use halite_output::{Due, Numbers};

/// The flows of a steady solve must balance within so many times its tolerance, as far as rounding lets them.
const BALANCE_OVER_TOLERANCE: f64 = 1e4;
const LEAST_GOAL: f64 = 1e-15;

pub struct Conduction<B: Backend, T: Real> {
    assembly: Assembly<B, T>,
    asides: Asides<B>,
    solver: AnySolver<B, T>,
    work: Workspace<B, T>,
    statistics: Statistics<B, T>,
    forcing: Forcing<B, T>,
    stepper: Option<Stepper<B, T>>,
    rounds: Option<Rounds<B, T>>,
    step: u64,
    solve: Solve,
    last_part: Option<Part>,
    record: Option<Record>,
    /// The field that `NEXT` holds as it is written, if any.
    next_holds: Option<Derived>,
    /// That of the state as it was read, which `restore` goes on to bring up to date.
    restored_checksum: Option<u64>,
    performance: Performance,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Derived {
    Temperature,
    OfCells(CellField),
}

/// What a checkpoint stores beside the state. One of release 0.1 has only the solve.
#[derive(Serialize, Deserialize)]
struct RestartData {
    #[serde(flatten)]
    solve: Solve,
    last_part: Option<Part>,
    record: Option<Record>,
    #[serde(default)]
    asides: Progress,
}

type StartSolver<B, T> = fn(&mut Workspace<B, T>, &Totals) -> Result<AnySolver<B, T>>;

impl<B: HasForcing + HasVectors, T: Real> Conduction<B, T> {
    /// Collective.
    pub fn new<K: Kernels<B, T>>(
        mut assembly: Assembly<B, T>,
        halos: HaloOptions,
        start_solver: StartSolver<B, T>,
    ) -> Result<Self> {
        let mut work = Workspace::new::<K>(&mut assembly, halos)?;
        let Assembly { params, comm, backend, totals, .. } = &assembly;
        Ok(Self {
            performance: Performance::new(params, totals, work.arrays.lattice.is_mostly_uniform(params)),
            solver: start_solver(&mut work, totals)?,
            statistics: comm.agree(Statistics::new(backend, &work.block))?,
            forcing: comm.agree(Forcing::new(&work, &assembly))?,
            stepper: Stepper::new(&mut work, &assembly)?,
            rounds: Rounds::new(&mut work)?,
            asides: Asides::new(Vec::new(), None),
            last_part: None,
            record: None,
            solve: Solve::default(),
            assembly,
            work,
            step: 0,
            next_holds: None,
            restored_checksum: None,
        })
    }
}

impl<B: Backend, T: Real> Conduction<B, T> {
    /// Makes this a run's own solve.
    pub fn into_run(mut self, asides: Asides<B>, has_report: bool) -> Box<dyn Simulation> {
        (self.asides, self.solve.report) = (asides, has_report.then(Vec::new));
        Box::new(self)
    }

    /// From the case's initial state. Collective.
    fn start_anew(&mut self) -> Result<()> {
        self.work.start_state(&self.assembly)?;
        let report = self.solve.report.as_ref().map(|_| Vec::new());
        (self.step, self.solve) = (0, Solve { reference: self.work.offset, report, ..Solve::default() });
        (self.last_part, self.record) = (None, None);
        let adopted = self.adopt_state();
        self.work.comm.agree(adopted)
    }

    /// Takes at most `most` iterations of a steady solve. Collective.
    fn advance_solve(&mut self, most: u64) -> Result<()> {
        if !self.solve.has_begun {
            self.begin_solve()?;
        }
        self.iterate(most)?;
        self.step = self.solve.iterations;
        Ok(())
    }

    /// A guess from 0 to 1, for a steady solve.
    fn part_solved(&self) -> Option<f64> {
        let params = &self.work.params;
        let is_known = params.transient.is_none() && params.stop == Stop::Residual && self.solve.has_begun;
        is_known.then(|| (self.solve.measure.ln() / params.tolerance.ln()).min(1.0))
    }

    /// Collective.
    fn close_halos(self) -> Result<()> {
        drop(self.solver);
        self.work.close()
    }

    /// Goes on with the present solve for at most `most` iterations.
    fn iterate(&mut self, most: u64) -> Result<()> {
        let end = self.solve.iterations.saturating_add(most).min(self.work.params.max_iterations);
        while self.solve.outcome.is_none() && self.solve.iterations < end {
            let (start, before) = (Instant::now(), self.solve.iterations);
            self.solver.iterate(&mut self.work, &mut self.solve, end - before)?;
            if self.solve.is_solved() {
                self.end_round()?;
                self.demand_balance()?;
            }
            self.performance.note_iterations(self.solve.iterations - before, start.elapsed().as_secs_f64());
        }
        let Self { assembly: Assembly { params, .. }, work, solve, performance, .. } = self;
        if solve.iterations >= params.max_iterations {
            let meets_tolerance = solve.goal.is_some() && solve.measure < params.tolerance;
            solve.outcome.get_or_insert(if meets_tolerance {
                Outcome::Converged
            } else {
                Outcome::OutOfIterations
            });
        }
        if solve.outcome.is_some() && solve.iterations > 0 {
            let is_known = params.stop == Stop::Residual && solve.outcome != Some(Outcome::OutOfIterations);
            solve.relative_residual = if is_known { solve.measure } else { solve.residual_now(work)? };
            solve.was_roundoff_limited |= solve.outcome == Some(Outcome::RoundoffLimited);
            performance.solves += 1;
        }
        Ok(())
    }

    /// Reopens a steady solve whose flows do not balance yet. Where a good conductor touches a plate, its residual dwarfs
    /// that of the poor ones, which may still be far off. Collective.
    fn demand_balance(&mut self) -> Result<()> {
        let params = self.work.params.clone();
        let most = BALANCE_OVER_TOLERANCE * params.tolerance;
        let may_go_on = self.solve.outcome == Some(Outcome::Converged) && self.solve.measure > LEAST_GOAL;
        if !may_go_on || params.transient.is_some() || params.method != Method::Multigrid || most >= 1.0 {
            return Ok(());
        }
        let (flows, generated) = (self.readings()?.flows, self.assembly.totals.generated);
        let imbalance = results::imbalance(&flows, generated).abs();
        if imbalance <= most || (flows.len() < 2 && generated == 0.0) {
            return Ok(());
        }
        self.solve.goal = Some((0.1 * self.solve.measure * most / imbalance).max(LEAST_GOAL));
        self.solve.outcome = None;
        self.aim()
    }

    /// Tells the solver where the solve, or its present round, is to stop.
    fn aim(&mut self) -> Result<()> {
        self.work.tolerance = self.solve.tolerance(&self.work.params);
        self.rounds.iter_mut().try_for_each(|it| it.begin(&mut self.work, &self.solve, self.solve.measure))
    }

    /// From the present state and loads. Collective.
    fn begin_solve(&mut self) -> Result<()> {
        self.solver.restart(&mut self.work);
        self.solve.begin(&mut self.work)?;
        let Some(rounds) = &mut self.rounds else { return Ok(()) };
        rounds.count = 0;
        let measure = self.solve.residual_now(&mut self.work)?;
        rounds.begin(&mut self.work, &self.solve, measure)
    }

    /// Brings the loads and the fixed nodes to a stage, and with them any nonlinear terms. Collective.
    fn impose(&mut self, stage: Stage) -> Result<()> {
        let Self { forcing, work, assembly, .. } = self;
        forcing.choose(stage)?;
        work.timed.map_or(Ok(()), |timed| forcing.set_loads(work, &assembly.body, timed))?;
        forcing.set_surface(work)?;
        if self.rounds.is_none() {
            return Ok(());
        }
        // A steady solve may start far from its surfaces' temperature.
        let is_far = self.work.params.transient.is_none() && !self.solve.has_begun;
        self.linearize(is_far.then_some(self.assembly.totals.shedding_temperature))
    }

    /// Brings all that follows from the state up to date, once that has been set. Collective.
    fn adopt_state(&mut self) -> Result<()> {
        self.next_holds = None;
        self.solver.restart(&mut self.work);
        let is_transient = self.work.params.transient.is_some();
        let step = [self.step.saturating_sub(1), self.step].map(|step| self.work.params.moment(step).time);
        self.last_part = self.last_part.or((is_transient && self.step > 0).then_some(Part::whole(step)));
        self.forcing.survey(step);
        self.impose(self.last_part.map_or(Stage::new(When::At(0.0), When::At(0.0)), Part::last_stage))?;
        self.aim()?;
        if is_transient && self.record.is_none() {
            self.record_extremes(step[1])?;
        }
        Ok(())
    }

    /// Release 0.1 knew no cut cells, so its state may have another T_ref, and other nodes. Collective.
    fn fit_to_stored_state(&mut self, is_of_first_release: bool) -> Result<()> {
        let Self { assembly, work, .. } = self;
        if assembly.totals.reference.is_some_and(|reference| reference != work.offset) {
            work.refill(assembly)?;
        }
        if is_of_first_release && assembly.totals.is_cut {
            assembly.extend_to_cuts(&mut work.arrays.vectors[STATE], work.offset, &mut work.halos[0])?;
        }
        Ok(())
    }

    /// Collective.
    fn checksum_of_state(&mut self) -> Result<u64> {
        let of_state = self.statistics.checksum(&self.work.comm, (&self.work.arrays.vectors[STATE], 0))?;
        Ok(of_state ^ self.work.offset.to_bits())
    }

    /// Of a vector, over all nodes that exist. It overwrites `NEXT`. Collective.
    fn range_of(&mut self, vector: Vector) -> Result<[f64; 2]> {
        self.work.run(Pass::new(Kind::AddOffset, vector, NEXT))?;
        self.statistics.range(&self.work.comm, (&self.work.arrays.vectors[NEXT], 0))
    }

    fn has_failed(&self) -> bool {
        self.is_unconverged() || self.solve.outcome == Some(Outcome::NotFinite)
    }

    fn is_unconverged(&self) -> bool {
        self.solve.outcome == Some(Outcome::OutOfIterations) && self.work.params.stop != Stop::Never
    }

    /// The state's halos must be filled.
    fn lend(&mut self, field: Derived) -> Result<StoredField<'_>> {
        if self.next_holds.take() != Some(field) {
            let (timed, work) = (self.forcing.inflows.as_ref(), &mut self.work);
            if let Derived::OfCells(field) = field {
                let [values, next] =
                    work.arrays.vectors.get_disjoint_mut([STATE, NEXT]).expect("they differ");
                self.assembly.cell_field(field, &State { values, offset: work.offset, timed }, next)?;
            } else {
                work.run(Pass { number: work.offset, ..work.pass(Kind::AddOffset) })?;
            }
            work.backend.drain()?;
        }
        self.next_holds = Some(field);
        Ok(self.work.backend.stored(&mut self.work.arrays.vectors[NEXT], self.work.block, 0))
    }
}

impl<B: Backend, T: Real> Simulation for Conduction<B, T> {
    fn connections(&self) -> &Connections {
        &self.work.halos[0].connections
    }

    fn initialize(&mut self) -> Result<()> {
        self.forget_asides()?;
        self.start_anew()
    }

    fn restart_data(&self) -> Value {
        serde_json::json!(RestartData {
            solve: self.solve.clone(),
            last_part: self.last_part,
            record: self.record.clone(),
            asides: self.asides.progress(),
        })
    }

    fn restore(&mut self, step: u64, data: &Value) -> Result<()> {
        let RestartData { mut solve, last_part, record, asides } =
            RestartData::deserialize(data).or_refuse("the checkpoint's solve cannot be read")?;
        self.forget_asides()?;
        solve.report = solve.report.or(self.solve.report.take());
        solve.reopen(&self.work.params);
        (self.step, self.work.offset, self.solve) = (step, solve.reference, solve);
        (self.last_part, self.record) = (last_part, record);
        self.restored_checksum = Some(self.checksum_of_state()?);
        let is_of_first_release = data.get("record").is_none();
        let adopted = self.fit_to_stored_state(is_of_first_release).and_then(|()| self.adopt_state());
        self.work.comm.agree(adopted)?;
        // A lack of memory says nothing against the checkpoint.
        self.restore_asides(asides).map_err(Error::into_refusal)
    }

    fn moment(&self) -> Moment {
        self.work.params.moment(self.step)
    }

    fn updates(&self, _steps: u64) -> u128 {
        self.performance.updates() + self.asides.updates()
    }

    fn stepping(&self) -> Stepping {
        Stepping { steps_per_pass: self.work.steps_per_pass() as u64, only_queues: false }
    }

    fn advance(&mut self, target: Moment) -> Result<()> {
        self.next_holds = None;
        let Some(transient) = self.work.params.transient else {
            if self.solve.outcome.is_none() {
                self.work.restore_bricks(&self.assembly)?;
                self.advance_solve(target.step - self.step)?;
            } else {
                self.advance_aside(target.step - self.step)?;
            }
            self.step = self.solve.iterations + self.asides.iterations(true);
            return Ok(());
        };
        let mut stepper = self.stepper.take();
        while !(self.moment().reaches(target) || self.has_failed()) {
            match &mut stepper {
                Some(stepper) => stepper.step(self, transient)?,
                None => take_explicit_steps(self, transient, target)?,
            }
        }
        self.stepper = stepper;
        Ok(())
    }

    fn settle(&mut self) -> Result<f64> {
        if let Some(aside) = &mut self.asides.under_way {
            aside.settle()?;
        }
        let work = &mut self.work;
        // Only a measure tells a solver that its values are not finite.
        let largest = match work.params.stop {
            Stop::Never if work.has_bricks() => work.largest(work.pass(Kind::Norm)),
            _ => work.backend.drain().map(|()| 0.0),
        };
        let largest = work.comm.or_abort(largest)?;
        let wait_seconds = work.comm.or_abort(work.halos.iter_mut().map(Halos::take_wait_seconds).sum())?;
        if !largest.is_finite() || self.solve.outcome == Some(Outcome::NotFinite) {
            return Err(results::not_finite(&work.params, self.step));
        }
        self.check_above_absolute_zero().map(|()| wait_seconds)
    }

    fn checksum(&mut self) -> Result<u64> {
        let own = self.restored_checksum.take().map_or_else(|| self.checksum_of_state(), Ok)?;
        Ok(own ^ self.checksum_of_aside()?)
    }

    fn conclude(&mut self) -> Result<Conclusion> {
        let conclusion = self.conclusion();
        self.work.comm.or_abort(conclusion)
    }

    fn close(mut self: Box<Self>) -> Result<()> {
        self.asides.close()?;
        self.close_halos()
    }

    fn as_solver(&self) -> Option<&dyn Solver> {
        Some(self)
    }

    halite_model::offers!(as_series: Series, as_fields: Fields, as_array_state: ArrayState);
}

impl<B: Backend, T: Real> Fields for Conduction<B, T> {
    fn sources(&self) -> Vec<FieldSource> {
        let rise = FieldSource::stored(RISE, |Self { work, .. }, _| {
            Ok(work.backend.stored(&mut work.arrays.vectors[STATE], work.block, 0))
        });
        let fluxes = (0..3).map(|axis| (FLUXES[axis], Derived::OfCells(CellField::Flux(axis))));
        let derived = fluxes
            .chain([(TEMPERATURE, Derived::Temperature), (MATERIAL, Derived::OfCells(CellField::Material))]);
        derived
            .map(|(quantity, field)| FieldSource::stored(quantity, move |run: &mut Self, _| run.lend(field)))
            .chain([rise])
            .collect()
    }

    fn prepare_frame(&mut self) -> Result<Numbers> {
        let work = &mut self.work;
        let prepared =
            work.halos[0].exchange(&mut work.arrays.vectors[STATE]).and_then(|()| work.backend.drain());
        self.work.comm.or_abort(prepared).map(|()| [(REFERENCE, self.work.offset)].into())
    }
}

impl<B: Backend, T: Real> Series for Conduction<B, T> {
    fn analyze(&mut self, due: Due) -> Result<Numbers> {
        let mut entry = Numbers::default();
        if due.series {
            let readings = self.readings();
            let readings = self.work.comm.or_abort(readings)?;
            entry.add_list(PROBES, readings.probes);
            entry.add_list(FLOWS, readings.flows);
        }
        Ok(entry)
    }
}

impl<B: Backend, T: Real> Solver for Conduction<B, T> {
    fn solved(&self) -> Option<Solved> {
        let params = &self.work.params;
        if self.is_unconverged() {
            return Some(results::unconverged(params, self.step, &self.solve));
        }
        if let Some(aside) = &self.asides.under_way {
            return aside.solved();
        }
        let has_ended = self.solve.outcome.is_some() && self.asides.present().is_none();
        (has_ended && params.transient.is_none()).then_some(Solved::Converged)
    }

    fn is_aside(&self) -> bool {
        !self.work.has_bricks()
    }

    fn part_done(&self) -> Option<f64> {
        Some(self.asides.part_done(self.part_solved()?))
    }

    fn performance(&self, solve_seconds: f64) -> Results {
        let sweeper = self.work.sweeper.as_ref();
        let occupancy = sweeper.and_then(|sweeper| sweeper.occupancy()).or(self.work.kernels.occupancy());
        self.performance.figures(solve_seconds, sweeper.map_or(0.0, |it| it.regroup_seconds()), occupancy)
    }
}
