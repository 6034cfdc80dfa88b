//! Steps, with their audit. On a GPU they are only queued, and what they found is read when they are settled.

use crate::audit::{self, Audit, PEAKS_PER_FIELD};
use crate::lattice::{Lattice, Ready, Start};
use crate::lowering::Lowered;
use crate::pass::Bank;
use crate::schemes::Scheme;
use crate::survey::Survey;
use crate::timing::Pace;
use halite_base::text::rounded;
use halite_base::{Error, Result};
use halite_case::tables::{Clock, Moment};
use halite_device::Real;
use halite_model::Backend;

/// So many measured steps may wait to be judged.
const MAX_PENDING: usize = 256;
/// A larger step error gets a warning.
const NOTABLE_STEP_ERROR: f64 = 0.05;

/// One step: a pass, or one for each substep.
type Passes<B, T> = Vec<Ready<B, T>>;

pub struct Stepper<B: Backend, T: Real> {
    pub clock: Clock,
    pub step_limit: Option<f64>,
    pub step: u64,
    pub audit: Audit,
    single: Passes<B, T>,
    /// Several steps in one pass.
    fused: Option<Ready<B, T>>,
    /// For the audit of rates: half a step, and a whole one if that differs from `single` by its noise.
    half: Passes<B, T>,
    quiet: Passes<B, T>,
    measure: Option<Ready<B, T>>,
    /// The steps whose peaks wait on the device, in order.
    pending: Vec<u64>,
    survey: Survey<B, T>,
}

impl<B: Backend, T: Real> Stepper<B, T> {
    /// Collective.
    pub fn new(lattice: &mut Lattice<B, T>, Pace { clock, step_limit, audit }: Pace) -> Result<Self> {
        let (case, steps_per_pass) = (lattice.case.clone(), lattice.steps_per_pass);
        let (lowering, scheme) = (case.lowering(clock.dt), case.timing.scheme);
        case.system.curves.iter().try_for_each(|curve| curve.check_covers(clock.moment(clock.steps).time))?;
        let prepare = |lowered: Lowered| lattice.comm.agree(lattice.prepare(lowered));
        let one_step = |is_needed: bool, share: f64, has_noise: bool| -> Result<Passes<B, T>> {
            match steps_per_pass {
                _ if !is_needed => Ok(Vec::new()),
                0 => lowering.substeps(share).into_iter().map(prepare).collect(),
                _ => Ok(vec![prepare(lowering.steps(1, share, has_noise))?]),
            }
        };
        // A rank that stands in for a job has made-up halos, and times the steps of a long run.
        let has_audit = scheme != Scheme::Map && !lattice.comm.is_emulated();
        let halves = has_audit && scheme != Scheme::Leapfrog;
        let single = one_step(true, 1.0, true)?;
        let fused =
            (steps_per_pass > 1).then(|| prepare(lowering.steps(steps_per_pass, 1.0, true))).transpose()?;
        let (half, quiet) =
            (one_step(halves, 0.5, false)?, one_step(halves && case.system.has_noise(), 1.0, false)?);
        let measure = has_audit.then(|| prepare(lowering.audit())).transpose()?;
        lattice.make_room_for_peaks(MAX_PENDING * PEAKS_PER_FIELD * case.system.fields.len())?;
        let (survey, pending) = (Survey::new(lattice, false)?, Vec::with_capacity(MAX_PENDING));
        Ok(Self { clock, step_limit, step: 0, audit, single, fused, half, quiet, measure, pending, survey })
    }

    pub fn now(&self) -> Start {
        Start { step: self.step, fraction: 0.0, dt: self.clock.dt }
    }

    /// Steps until `target`, or until the audit has no more room. All ranks must call it, but an error is this rank's alone.
    pub fn advance(&mut self, lattice: &mut Lattice<B, T>, target: Moment) -> Result<()> {
        let (timing, clock, stride) = (lattice.case.timing, self.clock, lattice.steps_per_pass as u64);
        let is_due = |step: u64| !timing.moment(&clock, step).reaches(target);
        while is_due(self.step) && self.pending.len() < MAX_PENDING {
            let now = self.now();
            let measured =
                if self.measure.is_some() { audit::next_measured(self.step, clock.steps) } else { u64::MAX };
            if let Some(fused) = self
                .fused
                .as_mut()
                .filter(|_| self.step + stride < measured && is_due(self.step + stride - 1))
            {
                if timing.scheme == Scheme::Leapfrog {
                    lattice.halos.exchange(&mut lattice.banks[Bank::Other])?;
                }
                lattice.run_step(fused, now, Bank::Current)?;
                if timing.scheme == Scheme::Leapfrog {
                    lattice.swap(Bank::Other, Bank::NextOther);
                }
                self.step += stride;
            } else {
                if self.step + 1 == measured {
                    self.take_measured(lattice)?;
                } else {
                    take(lattice, &mut self.single, now)?;
                }
                if timing.scheme == Scheme::Leapfrog {
                    lattice.swap(Bank::Current, Bank::Other);
                }
                self.step += 1;
            }
            lattice.swap(Bank::Current, Bank::Next);
        }
        Ok(())
    }

    /// Takes one step into `Next`, and queues its measures.
    fn take_measured(&mut self, lattice: &mut Lattice<B, T>) -> Result<()> {
        let now = self.now();
        if !self.half.is_empty() {
            take(lattice, &mut self.half, now)?;
            // The fields wait in `Halved` during the second half.
            lattice.swap(Bank::Current, Bank::Halved);
            lattice.swap(Bank::Current, Bank::Next);
            take(lattice, &mut self.half, Start { fraction: 0.5, ..now })?;
            lattice.swap(Bank::Current, Bank::Halved);
            lattice.swap(Bank::Halved, Bank::Next);
        }
        take(lattice, if self.quiet.is_empty() { &mut self.single } else { &mut self.quiet }, now)?;
        let measure = self.measure.as_mut().expect("only an audit measures");
        // The step has just filled the halos.
        lattice.run_alone(measure, now, self.pending.len() * measure.peaks)?;
        self.pending.push(self.step + 1);
        if self.quiet.is_empty() { Ok(()) } else { take(lattice, &mut self.single, now) }
    }

    /// Waits for the steps, and fails if they were unstable. Collective.
    pub fn settle(&mut self, lattice: &mut Lattice<B, T>) -> Result<()> {
        let case = lattice.case.clone();
        let (name, remedy) = (|field: usize| case.system.fields[field].name, self.remedy(case.timing.scheme));
        let diverged =
            |field, step| Error::failed(format!("{} is not finite by step {step}; {remedy}", name(field)));
        let width = PEAKS_PER_FIELD * case.system.fields.len();
        let peaks = lattice.take_peaks(self.pending.len() * width)?;
        for (step, peaks) in self.pending.drain(..).zip(peaks.chunks(width)) {
            let measures = self.audit.measures(peaks, case.timing.scheme, self.clock.dt, T::EPSILON);
            if let Some(field) = measures.iter().position(|measure| !measure.is_finite()) {
                return Err(diverged(field, step));
            }
            if let Some((field, sign)) = self.audit.add(
                (&case.system, case.timing.max_step_error),
                step,
                self.clock.steps,
                measures,
                peaks,
            ) {
                return Err(Error::failed(format!(
                    "{} is unstable at step {step}: {sign}; {remedy}",
                    name(field)
                )));
            }
            let (error, field, worst_step) = self.audit.worst;
            if worst_step == step && error > case.timing.max_step_error {
                return Err(Error::failed(format!(
                    "{} is unstable at step {step}: its step error is {}, and run.max_step_error is {}; {remedy}. \
                     If a rate only switches back and forth, as a thermostat does, raise run.max_step_error",
                    name(field),
                    rounded(error, 3),
                    case.timing.max_step_error
                )));
            }
        }
        let now = self.now();
        let findings = self.survey.take(lattice, now)?;
        match (findings.diverged_field(), findings.fault(&case)) {
            _ if lattice.comm.is_emulated() => Ok(()),
            (Some(field), _) => Err(diverged(field, self.step)),
            (_, Some(fault)) => Err(Error::failed(format!("at step {}, {fault}", self.step))),
            _ => Ok(()),
        }
    }

    fn remedy(&self, scheme: Scheme) -> String {
        if scheme == Scheme::Map {
            return "check its formula".into();
        }
        let (cause, dt) = match self.step_limit {
            Some(limit) if self.clock.dt <= limit => (
                "the step was stable at the start, so the equations have stiffened or blow up; ",
                self.clock.dt / 10.0,
            ),
            limit => ("", limit.unwrap_or(self.clock.dt) / 2.0),
        };
        format!("{cause}start again with run.dt = {} or less, or else check the equations", rounded(dt, 2))
    }

    pub fn warning(&self, lattice: &Lattice<B, T>) -> Option<String> {
        let (error, field, step) = self.audit.worst;
        (error > NOTABLE_STEP_ERROR).then(|| {
            format!(
                "the step error of {} reached {} at step {step}, so its fastest changes are not resolved; compare with a run of run.dt = {}",
                lattice.case.system.fields[field].name,
                rounded(error, 2),
                rounded(self.clock.dt / 2.0, 2)
            )
        })
    }
}

/// One step from `Current` into `Next`.
fn take<B: Backend, T: Real>(
    lattice: &mut Lattice<B, T>,
    passes: &mut Passes<B, T>,
    start: Start,
) -> Result<()> {
    for (number, pass) in passes.iter_mut().enumerate() {
        if number > 0 {
            lattice.swap(Bank::Other, Bank::NextOther);
        }
        lattice.run_step(pass, start, if number == 0 { Bank::Current } else { Bank::Other })?;
    }
    Ok(())
}
