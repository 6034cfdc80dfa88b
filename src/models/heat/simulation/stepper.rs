//! The steps of a transient.
//!
//! Every implicit stage is a backward Euler step from some field T₀ to the state T:
//!
//! ```text
//! r(T) = rate · C (T − T₀)
//! ```
//!
//! The solver holds rate · C with H, and rate · C T₀ is a load, the *history*.

use serde::{Deserialize, Serialize};

use super::Conduction;
use super::guess::{Guess, Tools};
use crate::assembly::Assembly;
use crate::forcing::Stage;
use crate::kernels::{NEXT, Pass, STATE, Vector};
use crate::memory::kept_corrections;
use crate::params::{GAMMA, MOST_SWEEPS_PER_PASS, Scheme, Transient};
use crate::physics::Kind;
use crate::timing::{SAME_TIME, When};
use crate::vectors::{HasVectors, VectorKernels};
use crate::workspace::Workspace;
use halite_base::Result;
use halite_case::tables::Moment;
use halite_device::Real;
use halite_model::Backend;

/// The second stage of `sdirk2` starts from the old field, plus this many times the first stage's change.
const AHEAD: f64 = (1.0 - GAMMA) / GAMMA;
/// With more jumps than this, a step is not split, and takes them through its loads' line.
const MOST_SPLITS: usize = 8;
/// A step may leave the range of its temperatures by this share of that range.
const SLACK: f64 = 1e-6;
/// Explicit steps under constant loads change on the scale of the time that has passed. So their extremes are
/// read this often while the count of steps doubles, and the steps between can share their passes.
const READINGS_PER_DOUBLING: u64 = 32;

/// The last step, or the last part of it. Heat flows are those of its end.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Part {
    pub span: [f64; 2],
    pub has_two_stages: bool,
}

impl Part {
    pub fn whole(span: [f64; 2]) -> Self {
        Self { span, has_two_stages: false }
    }

    pub fn last_stage(self) -> Stage {
        let place = if self.has_two_stages { 1.0 } else { 0.5 };
        Stage::new(When::Line(self.span, place), When::Before(self.span[1]))
    }

    fn first_of_two_stages(self) -> Stage {
        let [start, end] = self.span;
        Stage::new(When::Line(self.span, GAMMA), When::At(start + GAMMA * (end - start)))
    }

    fn opening(self) -> Stage {
        Stage::new(When::Line(self.span, 0.5), When::After(self.span[0]))
    }

    /// The weights of a fixed node's temperatures in its last stage's rate · (T − T₀).
    pub fn warming(self) -> Vec<(When, f64)> {
        let ([old, new], length) = (self.span.map(When::Before), self.span[1] - self.span[0]);
        if !self.has_two_stages {
            return vec![(new, 1.0 / length), (old, -1.0 / length)];
        }
        let rate = 1.0 / (GAMMA * length);
        vec![(new, rate), (old, (AHEAD - 1.0) * rate), (self.first_of_two_stages().fixed, -AHEAD * rate)]
    }
}

/// What implicit steps work with.
pub struct Stepper<B: Backend, T: Real> {
    kernels: Box<dyn VectorKernels<B, T>>,
    /// The state before a step that may have to be taken again.
    old: Vector,
    /// It is 0 wherever no own node is free.
    history: Vector,
    guess: Guess,
}

impl<B: Backend, T: Real> Stepper<B, T> {
    /// `None` unless the case takes implicit steps. Collective.
    pub fn new(work: &mut Workspace<B, T>, assembly: &Assembly<B, T>) -> Result<Option<Self>>
    where
        B: HasVectors,
    {
        let Some(history) = work.history else { return Ok(None) };
        let mut kernels = work.comm.agree(work.backend.vector_kernels(work.block.stored()))?;
        let marked = work.run(work.pass(Kind::AddOffset));
        work.comm.agree(marked.and_then(|()| kernels.note_voids(&work.arrays.vectors[NEXT])))?;
        let vectors =
            (0..kept_corrections(work, assembly)).map(|_| work.add_field()).collect::<Result<Vec<_>>>()?;
        log::debug!("guesses keep {} corrections", vectors.len());
        Ok(Some(Self { kernels, old: work.add_field()?, history, guess: Guess::new(vectors) }))
    }

    /// One step, in parts between its jumps. Collective.
    pub fn step(
        &mut self,
        run: &mut Conduction<B, T>,
        Transient { clock, scheme, .. }: Transient,
    ) -> Result<()> {
        let whole @ [start, end] = [run.step, run.step + 1].map(|step| clock.moment(step).time);
        let (mut jumps, slack) = (run.forcing.survey(whole), SAME_TIME * clock.dt);
        run.step += 1;
        if scheme == Scheme::BackwardEuler {
            self.euler(run, whole, clock.dt)?;
            return run.record_extremes(end);
        }
        if scheme == Scheme::CrankNicolson {
            return self.take_part(run, Part::whole(whole), clock.dt, false);
        }
        let starts_at_jump = start == 0.0 || jumps.first().is_some_and(|&jump| jump <= start + slack);
        jumps.retain(|&jump| start + slack < jump && jump < end - slack);
        jumps.dedup_by(|jump, earlier| *jump - *earlier <= slack);
        let splits = if jumps.len() <= MOST_SPLITS { jumps } else { Vec::new() };
        let cuts = [vec![start], splits, vec![end]].concat();
        for (n, span) in cuts.windows(2).enumerate() {
            // Whole steps all have one length, to the bit, so that the operator stays as it is.
            let length = if cuts.len() == 2 { clock.dt } else { span[1] - span[0] };
            let part = Part { span: [span[0], span[1]], has_two_stages: true };
            if !run.has_failed() {
                self.take_part(run, part, length, starts_at_jump || n > 0)?;
            }
        }
        Ok(())
    }

    /// By a second-order scheme. Where that would ring, four backward Euler steps take its place (Rannacher 1984).
    fn take_part(
        &mut self,
        run: &mut Conduction<B, T>,
        part: Part,
        length: f64,
        is_rough: bool,
    ) -> Result<()> {
        let [start, end] = part.span;
        if !is_rough {
            run.work.copy(STATE, self.old)?;
            match part.has_two_stages {
                true => self.sdirk2(run, part, length)?,
                false => self.crank_nicolson(run, part, length)?,
            }
            if run.has_failed() || !self.overshoots(run, part)? {
                return run.record_extremes(end);
            }
            run.work.copy(self.old, STATE)?;
        }
        let cuts = [0.0, 0.25, 0.5, 0.75].map(|share| start + share * (end - start));
        for (n, from) in cuts.into_iter().enumerate() {
            if !run.has_failed() {
                self.euler(run, [from, cuts.get(n + 1).copied().unwrap_or(end)], length / 4.0)?;
            }
        }
        run.record.iter_mut().for_each(|record| record.damped_steps += 1);
        run.record_extremes(end)
    }

    fn euler(&mut self, run: &mut Conduction<B, T>, span: [f64; 2], length: f64) -> Result<()> {
        run.last_part = Some(Part::whole(span));
        self.set_history(run, STATE, 1.0 / length, 0.0)?;
        self.solve(run, Part::whole(span).last_stage(), 1.0 / length)
    }

    /// The old residual joins the history.
    fn crank_nicolson(&mut self, run: &mut Conduction<B, T>, part: Part, length: f64) -> Result<()> {
        run.last_part = Some(part);
        run.impose(part.opening())?;
        self.set_history(run, STATE, 2.0 / length, 1.0)?;
        self.solve(run, part.last_stage(), 2.0 / length)
    }

    /// Alexander (1977). It is of second order, and damps the fastest modes wholly.
    fn sdirk2(&mut self, run: &mut Conduction<B, T>, part: Part, length: f64) -> Result<()> {
        let rate = 1.0 / (GAMMA * length);
        run.last_part = Some(part);
        self.set_history(run, STATE, rate, 0.0)?;
        self.solve(run, part.first_of_two_stages(), rate)?;
        if run.has_failed() {
            return Ok(());
        }
        self.combine(&mut run.work, &[self.old, STATE], NEXT, &[1.0 - AHEAD, AHEAD])?;
        self.set_history(run, NEXT, rate, 0.0)?;
        self.solve(run, part.last_stage(), rate)
    }

    /// To rate · C T₀, plus a multiple of r(T₀).
    fn set_history(&self, run: &mut Conduction<B, T>, from: Vector, rate: f64, multiple: f64) -> Result<()> {
        let work = &mut run.work;
        work.set_inertia(&run.assembly, rate)?;
        work.run(Pass {
            loads: [work.timed, None],
            number: multiple,
            ..Pass::new(Kind::History, from, self.history)
        })
    }

    fn solve(&mut self, run: &mut Conduction<B, T>, stage: Stage, rate: f64) -> Result<()> {
        run.impose(stage)?;
        run.begin_solve()?;
        if !self.guess.has_room() || run.solve.outcome.is_some() {
            return run.iterate(u64::MAX);
        }
        let tools = Tools { kernels: &*self.kernels, room: self.history, rate };
        self.guess.apply(&mut run.work, &tools)?;
        run.iterate(u64::MAX)?;
        if run.has_failed() { Ok(()) } else { self.guess.learn(&mut run.work, &tools) }
    }

    /// Whether the state breaks the maximum principle: it lies beyond all old and fixed temperatures, where no
    /// load or film could take it. Collective.
    fn overshoots(&self, run: &mut Conduction<B, T>, part: Part) -> Result<bool> {
        let (new, mut old) = (run.range_of(STATE)?, run.range_of(self.old)?);
        if run.forcing.moves_fixed_nodes() {
            for stage in [part.opening(), part.first_of_two_stages(), part.last_stage()] {
                run.forcing.choose(stage)?;
                run.forcing.set_fixed(&mut run.work, self.old)?;
                let [low, high] = run.range_of(self.old)?;
                old = [old[0].min(low), old[1].max(high)];
            }
        }
        // The solver's own error must not count.
        let error = 10.0 * run.work.params.tolerance.max(T::EPSILON) * new[0].abs().max(new[1].abs());
        let slack = error.max(SLACK * (old[1] - old[0]).max(new[1] - new[0]));
        let fell = new[0] + slack < old[0] && self.inflows_at(run, part, new[0] + slack)?[0] >= 0.0;
        Ok(fell || new[1] - slack > old[1] && self.inflows_at(run, part, new[1] - slack)?[1] <= 0.0)
    }

    /// The range of b − H T over the nodes, if all had one temperature and the step's mean loads. Collective.
    fn inflows_at(&self, run: &mut Conduction<B, T>, part: Part, temperature: f64) -> Result<[f64; 2]> {
        let (work, forcing, room) = (&mut run.work, &mut run.forcing, self.guess.spare());
        self.combine(work, &[], self.history, &[])?;
        work.run(Pass { number: -temperature, ..Pass::new(Kind::SubtractOffset, self.history, NEXT) })?;
        if work.timed.is_some() {
            forcing.choose(Stage { heat: When::Line(part.span, 0.5), ..part.last_stage() })?;
            forcing.set_loads(work, &run.assembly.body, self.history)?;
            forcing.choose(part.last_stage())?;
        }
        // The residual has the inertia, which the history takes out again.
        work.run(Pass { loads: [Some(self.history), None], ..Pass::new(Kind::Residual, NEXT, room) })?;
        work.run(Pass::new(Kind::History, NEXT, self.history))?;
        self.combine(work, &[room, self.history], room, &[1.0, 1.0])?;
        run.statistics.range(&work.comm, (&work.arrays.vectors[room], 0))
    }

    fn combine(
        &self,
        work: &mut Workspace<B, T>,
        from: &[Vector],
        to: Vector,
        weights: &[f64],
    ) -> Result<()> {
        self.kernels.combine(&mut work.arrays.vectors, from, &[to], weights)
    }
}

/// Takes at least one, and no more than reach `target`. Collective.
pub fn take_explicit_steps<B: Backend, T: Real>(
    run: &mut Conduction<B, T>,
    Transient { clock, .. }: Transient,
    target: Moment,
) -> Result<()> {
    let is_forced = run.work.params.design.fields.depend_on_time();
    let stride = if is_forced { 1 } else { 1 << (run.step / READINGS_PER_DOUBLING).max(1).ilog2() };
    let most = (stride - run.step % stride).min(run.work.steps_per_pass() as u64);
    let falls_short = |&ahead: &u64| !clock.moment(run.step + ahead).reaches(target);
    let count = 1 + (1..most).take_while(falls_short).count() as u64;
    let part = Part::whole([count - 1, count].map(|ahead| clock.moment(run.step + ahead).time));
    if is_forced {
        run.forcing.survey(part.span);
        run.impose(part.opening())?;
    }
    run.work.relax(&[run.work.pass(Kind::Relax); MOST_SWEEPS_PER_PASS][..count as usize])?;
    run.forcing.choose(part.last_stage())?;
    run.forcing.set_surface(&mut run.work)?;
    (run.step, run.last_part) = (run.step + count, Some(part));
    run.performance.time_steps += count;
    if run.step.is_multiple_of(stride) { run.record_extremes(part.span[1]) } else { Ok(()) }
}
