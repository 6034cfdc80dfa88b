//! A rank's part of a run: a steady solve, or steps in time.

mod cells;
mod performance;
mod results;

use std::rc::Rc;
use std::time::Instant;

use serde::Deserialize;
use serde_json::Value;

use self::performance::Meter;
use super::assembly::{Assembly, Ledger, ProbeShare, Totals};
use super::backend::{Backend, NEXT, Pass, STATE};
use super::body::Body;
use super::outputs::{FLOWS, FLUXES, MATERIAL, PROBES, REFERENCE, REPORT, RISE, TEMPERATURE};
use super::params::{MOST_SWEEPS_PER_PASS, Params, Stop, Transient};
use super::physics::Kind;
use super::solve::{Outcome, Solve, Solver};
use super::stencil::Stencil;
use super::workspace::Workspace;
use super::{Heat, block};
use halite_base::{Context, Error, Result};
use halite_case::tables::Moment;
use halite_device::{Device, Memory, Real, StoredField};
use halite_exchange::{Borders, Connections};
use halite_model::{Conclusion, FieldSource, Fields, Series, Simulation, Site, Solved, Stepping};
use halite_numerics::Statistics;
use halite_output::Contents;
use halite_output::summary::Results;
use halite_output::{Due, Numbers};

struct Conduction<T: Real, B: Backend<T>> {
    params: Rc<Params>,
    body: Body,
    ledger: Ledger,
    probes: Vec<ProbeShare>,
    totals: Totals,
    warnings: Vec<String>,
    solver: Box<dyn Solver<T, B>>,
    work: Workspace<T, B>,
    statistics: Statistics<B::Device, T>,
    step: u64,
    solve: Solve,
    /// Whether `NEXT` holds the temperatures as they are written.
    is_shown: bool,
    /// A field over the cells, and which it is.
    derived: Option<(String, Vec<T>)>,
    meter: Meter,
}

/// Collective.
pub fn start<T: Real, B: Backend<T>>(
    model: &Heat,
    site: &Site<'_>,
    device: &B::Device,
    start_solver: impl FnOnce(Stencil, &Totals, &mut Workspace<T, B>) -> Result<Box<dyn Solver<T, B>>>,
) -> Result<Box<dyn Simulation>> {
    let (params, comm, pool) = (&model.params, site.comm, &site.cpu.pool);
    let block = block(&site.split, comm.rank(), site.cuda.map_or(1, |_| params.steps_per_pass(&site.split)));
    let borders = Borders::of_block(&site.split, comm.rank(), &block);
    let mut assembly = Assembly::new(comm, pool, params, block, &borders)?;
    assembly.prepare(comm, pool, params, &borders)?;

    let watched = results::watched_nodes(&assembly.ledger, &assembly.probes);
    let mut work = Workspace::new(params, site, device, &mut assembly, &watched)?;
    let Assembly { body, stencil, ledger, probes, totals, warnings } = assembly;
    let meter =
        Meter::new(params, &totals, stencil.is_mostly_uniform(), site.cuda.is_some(), work.upload_seconds);
    let Contents { final_lists, .. } = &model.outline.contents;
    Ok(Box::new(Conduction {
        params: Rc::new(params.clone()),
        solver: start_solver(stencil, &totals, &mut work)?,
        statistics: comm.agree(Statistics::new(device, &block))?,
        solve: Solve { report: (!final_lists.is_empty()).then(Vec::new), ..Solve::default() },
        body,
        ledger,
        probes,
        totals,
        warnings,
        work,
        step: 0,
        is_shown: false,
        derived: None,
        meter,
    }))
}

impl<T: Real, B: Backend<T>> Conduction<T, B> {
    fn lend_cell_field(&mut self, name: &str) -> Result<StoredField<'_>> {
        if self.derived.as_ref().is_none_or(|derived| derived.0 != name) {
            self.derived = None;
            self.derived = Some((name.into(), self.cell_field(name)?));
        }
        let values = &mut self.derived.as_mut().expect("it was made above").1;
        let memory = Memory::Host(bytemuck::cast_slice_mut(values));
        Ok(StoredField { block: self.work.block, precision: T::PRECISION, memory })
    }

    fn show(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.is_shown, true) {
            self.work.run(Pass { number: self.work.offset, ..self.work.pass(Kind::Show) })?;
        }
        Ok(())
    }

    /// Goes on with the present solve for at most `most` iterations.
    fn iterate(&mut self, most: u64) -> Result<()> {
        let Self { params, solver, work, solve, meter, .. } = self;
        let end = solve.iterations.saturating_add(most).min(params.max_iterations);
        while solve.outcome.is_none() && solve.iterations < end {
            let (start, before) = (Instant::now(), solve.iterations);
            solver.iterate(work, params, solve, end - before)?;
            meter.note_iterations(solve.iterations - before, start.elapsed().as_secs_f64());
        }
        if solve.iterations >= params.max_iterations {
            solve.outcome.get_or_insert(Outcome::OutOfIterations);
        }
        if solve.outcome.is_some() && solve.iterations > 0 {
            let is_known = params.stop == Stop::Residual && solve.outcome != Some(Outcome::OutOfIterations);
            solve.relative_residual = if is_known { solve.measure } else { solve.residual_now(work)? };
            solve.was_roundoff_limited |= solve.outcome == Some(Outcome::RoundoffLimited);
            meter.solves += 1;
        }
        Ok(())
    }

    /// Takes at least one, and no more than reach `target`.
    fn take_time_steps(&mut self, Transient { clock, theta }: Transient, target: Moment) -> Result<()> {
        let work = &mut self.work;
        let Some(history) = work.history else {
            let most = work.steps_per_pass();
            let count = 1
                + (1..most)
                    .take_while(|&ahead| !clock.moment(self.step + ahead as u64).reaches(target))
                    .count();
            work.relax(&[work.pass(Kind::Relax); MOST_SWEEPS_PER_PASS][..count])?;
            (self.step, self.meter.time_steps) =
                (self.step + count as u64, self.meter.time_steps + count as u64);
            return work.force(clock.moment(self.step).time);
        };
        self.step += 1;
        work.run(Pass {
            to: history,
            loads: [work.timed, None],
            number: (1.0 - theta) / theta,
            ..work.pass(Kind::History)
        })?;
        work.force(clock.moment(self.step).time)?;
        self.solver.restart(work)?;
        self.solve.begin(work)?;
        self.iterate(u64::MAX)
    }

    fn is_unconverged(&self) -> bool {
        self.solve.outcome == Some(Outcome::OutOfIterations) && self.params.stop != Stop::Never
    }
}

impl<T: Real, B: Backend<T>> Simulation for Conduction<T, B> {
    fn connections(&self) -> &Connections {
        &self.work.halos[0].connections
    }

    fn initialize(&mut self) -> Result<()> {
        let Self { params, body, ledger, totals, work, .. } = self;
        let (stored, mut held) = (body.stored_region(), ledger.held.iter().peekable());
        let mut field = work.device.stored(&mut work.arrays.vectors[NEXT], work.block, 0);
        let mut rounded = Vec::new();
        let filled = body.starting_field(
            &work.pool,
            &params.design,
            totals.reference.unwrap_or(0.0),
            |slab, values| {
                while let Some(held) = held.next_if(|held| slab.contains(stored.cell_at(held.node))) {
                    values[slab.index_of(stored.cell_at(held.node))] = held.temperature;
                }
                field.write(slab, bytemuck::cast_slice(work.pool.rounded::<T>(values, &mut rounded)))
            },
        );
        work.comm.agree(filled)?;
        let range = self.statistics.summarize(&work.comm, (&work.arrays.vectors[NEXT], 0))?;
        if !(range.max - range.min).is_finite() {
            return Err(Error::refused(format!(
                "a starting or fixed temperature leaves the range of {}",
                T::PRECISION.name()
            )));
        }
        work.offset = totals.reference.unwrap_or(range.min.midpoint(range.max));
        self.solve = Solve {
            reference: work.offset,
            report: self.solve.report.as_ref().map(|_| Vec::new()),
            ..Solve::default()
        };
        (self.step, self.is_shown, self.derived) = (0, false, None);
        let started =
            work.run(Pass { from: NEXT, to: STATE, number: work.offset, ..work.pass(Kind::Absorb) });
        let started = started.and_then(|()| work.force(0.0)).and_then(|()| self.solver.restart(work));
        work.comm.or_abort(started)
    }

    fn restart_data(&self) -> Value {
        serde_json::json!(self.solve)
    }

    fn restore(&mut self, step: u64, data: &Value) -> Result<()> {
        let report = self.solve.report.take();
        (self.step, self.solve) =
            (step, Solve::deserialize(data).or_refuse("the checkpoint's solve cannot be read")?);
        self.solve.report = self.solve.report.take().or(report);
        if self.solve.iterations < self.params.max_iterations {
            self.solve.outcome.take_if(|outcome| *outcome == Outcome::OutOfIterations);
        }
        (self.work.offset, self.is_shown, self.derived) = (self.solve.reference, false, None);
        let restored = self.work.force(self.moment().time).and_then(|()| self.solver.restart(&mut self.work));
        self.work.comm.or_abort(restored)
    }

    fn moment(&self) -> Moment {
        let iterations = Moment { step: self.step, time: self.step as f64 };
        self.params.transient.map_or(iterations, |transient| transient.clock.moment(self.step))
    }

    fn updates(&self, _steps: u64) -> u128 {
        self.meter.updates()
    }

    fn stepping(&self) -> Stepping {
        Stepping { steps_per_pass: self.work.steps_per_pass() as u64, only_queues: false }
    }

    fn advance(&mut self, target: Moment) -> Result<()> {
        (self.is_shown, self.derived) = (false, None);
        let Some(transient) = self.params.transient else {
            if !self.solve.has_begun {
                self.solve.begin(&mut self.work)?;
            }
            self.iterate(target.step - self.step)?;
            self.step = self.solve.iterations;
            return Ok(());
        };
        while !(self.moment().reaches(target)
            || self.is_unconverged()
            || self.solve.outcome == Some(Outcome::NotFinite))
        {
            self.take_time_steps(transient, target)?;
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<f64> {
        let work = &mut self.work;
        // Only a measure tells a solver that its values are not finite.
        let largest = if self.params.stop == Stop::Never {
            work.largest(work.pass(Kind::Norm))
        } else {
            work.device.drain().map(|()| 0.0)
        };
        let largest = work.comm.or_abort(largest)?;
        let waits = work
            .halos
            .iter_mut()
            .map(|halos| halos.take_wait_seconds())
            .chain([self.solver.take_wait_seconds()])
            .sum();
        let wait_seconds = work.comm.or_abort(waits)?;
        if !largest.is_finite() || self.solve.outcome == Some(Outcome::NotFinite) {
            let timed = self.params.design.givens.fields.iter().filter(|field| field.0.timed().is_some());
            let formulas: String =
                timed.take(8).map(|field| format!("{} finite at all times, and ", field.0.key)).collect();
            let (step, precision) = (self.step, T::PRECISION.name());
            return Err(Error::failed(format!(
                "a temperature is not finite by step {step}; keep {formulas}all values within the range of {precision}"
            )));
        }
        Ok(wait_seconds)
    }

    fn checksum(&mut self) -> Result<u64> {
        let of_state = self.statistics.checksum(&self.work.comm, (&self.work.arrays.vectors[STATE], 0))?;
        Ok(of_state ^ self.work.offset.to_bits())
    }

    fn conclude(&mut self) -> Result<Conclusion> {
        let results = self.results();
        let results = self.work.comm.or_abort(results)?;
        let warnings = self.closing_warnings(&results);
        let (report, mut lists) = (self.solve.full_report(), Numbers::default());
        lists.add_list(REPORT[0], report.iter().map(|entry| entry.0 as f64).collect());
        lists.add_list(REPORT[1], report.iter().map(|entry| entry.1).collect());
        Ok(Conclusion { results, warnings, lists })
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.solver.close().and(self.work.halos.into_iter().try_for_each(|halos| halos.close()))
    }

    fn as_solver(&self) -> Option<&dyn halite_model::Solver> {
        Some(self)
    }

    fn as_series(&mut self) -> Option<&mut dyn Series> {
        Some(self)
    }

    fn as_fields(&mut self) -> Option<&mut dyn Fields> {
        Some(self)
    }
}

impl<T: Real, B: Backend<T>> Fields for Conduction<T, B> {
    fn sources(&self) -> Vec<FieldSource> {
        let on_nodes = [(TEMPERATURE, NEXT), (RISE, STATE)].map(|(quantity, vector)| {
            FieldSource::stored(quantity, move |Self { work, .. }, _| {
                Ok(work.device.stored(&mut work.arrays.vectors[vector], work.block, 0))
            })
        });
        let on_cells = FLUXES.into_iter().chain([MATERIAL]).map(|quantity| {
            FieldSource::stored(quantity, move |run: &mut Self, _| run.lend_cell_field(quantity.name))
        });
        on_nodes.into_iter().chain(on_cells).collect()
    }

    fn prepare_frame(&mut self) -> Result<Numbers> {
        let prepared = self.work.fill_halos().and_then(|()| self.show());
        let prepared = prepared.and_then(|()| self.work.device.drain());
        self.work.comm.or_abort(prepared).map(|()| [(REFERENCE, self.work.offset)].into())
    }
}

impl<T: Real, B: Backend<T>> Series for Conduction<T, B> {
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

impl<T: Real, B: Backend<T>> halite_model::Solver for Conduction<T, B> {
    fn solved(&self) -> Option<Solved> {
        let (Params { transient, max_iterations, tolerance, .. }, Solve { outcome, measure, .. }) =
            (&*self.params, &self.solve);
        if !self.is_unconverged() {
            return outcome.filter(|_| transient.is_none()).map(|_| Solved::Converged);
        }
        let when = transient.map_or(String::new(), |_| format!(" in step {}", self.step));
        let from =
            transient.map_or("", |_| ", which goes on from the last checkpoint before that step, if any");
        let message = format!(
            "the solver has not converged{when}: after {max_iterations} iterations its measure is {measure:.3e}, and \
             run.tolerance is {tolerance:e}; raise run.max_iterations and add --resume{from}"
        );
        Some(Solved::Unconverged { message, can_go_on: transient.is_none() })
    }

    fn part_done(&self) -> Option<f64> {
        let is_steady_residual =
            self.params.transient.is_none() && self.params.stop == Stop::Residual && self.solve.has_begun;
        is_steady_residual.then(|| (self.solve.measure.ln() / self.params.tolerance.ln()).min(1.0))
    }

    fn performance(&self, solve_seconds: f64) -> Results {
        let mut figures = self.meter.figures(solve_seconds, self.work.backend.occupancy());
        figures.extend(self.solver.performance());
        figures
    }
}
