//! A rank's part of a run: its start, its output and its results.

use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use crate::analyses::Analyses;
use crate::audit::Audit;
use crate::case::{Case, Equations};
use crate::default_step::default_clock;
use crate::kernels::Kernels;
use crate::lattice::{Lattice, Start};
use crate::lowering::Terms;
use crate::pass::{Array, Bank};
use crate::schemes::Scheme;
use crate::stepper::Stepper;
use crate::survey::Survey;
use crate::timing::Pace;
use halite_base::text::rounded;
use halite_base::{Context, Error, Result};
use halite_case::formula::NodeId;
use halite_case::tables::Moment;
use halite_device::{Real, StoredField};
use halite_domains::outputs::LABEL;
use halite_domains::{self as domains, Domains, Masker};
use halite_exchange::Connections;
use halite_model::{
    Backend, Conclusion, Deferred, FieldSource, Fields, RootState, Series, Simulation, Site, Stepping,
};
use halite_output::{Due, Numbers};

/// What needs the length of a step, which may follow from the initial state.
struct Clocked<B: Backend, T: Real> {
    stepper: Stepper<B, T>,
    analyses: Analyses<B, T>,
}

struct Particles<T> {
    node: NodeId,
    masker: Masker<T>,
    /// Deferred work shares them.
    domains: Arc<Mutex<Domains>>,
    /// What needs them.
    needed: Due,
}

struct Run<B: Backend, T: Real> {
    case: Rc<Case>,
    clocked: Option<Clocked<B, T>>,
    lattice: Lattice<B, T>,
    particles: Option<Particles<T>>,
}

const UNSTARTED: &str = "a run is initialized or restored before it is used";

pub fn start<B: Backend, T: Real, K: Kernels<B, T>>(
    Equations(case): &Equations,
    site: &Site<'_>,
    backend: &B,
) -> Result<Box<dyn Simulation>> {
    let (lattice, contents) = (Lattice::new::<K>(case, site, backend)?, &case.outline.contents);
    let particles =
        case.system.particles.filter(|_| domains::outputs::has_any(contents)).map(|(_, node, settings)| {
            let domains =
                Domains::new(&site.background.comm, &site.background.pool, site.split, settings, contents);
            let [series, frame] =
                [true, false].map(|series| domains.has_work(Due { series, frame: !series }));
            let masker = site.comm.agree(Masker::new(site.cuda, &lattice.block, settings))?;
            Ok(Particles { node, masker, domains: Arc::new(domains.into()), needed: Due { series, frame } })
        });
    Ok(Box::new(Run { case: case.clone(), clocked: None, particles: particles.transpose()?, lattice }))
}

/// Sets the starting values, and refuses those that cannot be used. Collective.
pub fn set_start<B: Backend, T: Real>(lattice: &mut Lattice<B, T>) -> Result<Pace> {
    let case = lattice.case.clone();
    let mut arrays = Vec::new();
    for (index, field) in case.system.fields.iter().enumerate() {
        arrays.push((Array { bank: Bank::Current, index }, &field.initial));
        if case.timing.scheme == Scheme::Leapfrog {
            arrays.push((Array { bank: Bank::Other, index }, &field.initial_rate));
        }
    }
    lattice.fill(&arrays)?;
    let mut survey = Survey::new(lattice, true)?;
    let findings = survey.take(lattice, Start::at(0.0))?;
    // A rank that stands in for a job has made-up halos.
    let of_right_side = || findings.fault_of_right_side(&case).filter(|_| !lattice.comm.is_emulated());
    let clock = match (findings.fault(&case).or_else(of_right_side), case.timing.clock) {
        (Some(fault), _) => Err(Error::refused(fault)),
        (_, Some(clock)) => Ok(clock),
        _ => default_clock(lattice, &mut survey, &findings),
    };
    let waited = lattice.forget_waits();
    lattice.comm.or_abort(waited)?;
    let clock = clock?;
    let audit = Audit::new(findings.bounds(&case, Terms::All), case.timing.scheme, clock.dt);
    Ok(Pace { clock, step_limit: findings.step_limit(&case, Terms::All), audit })
}

pub fn warning_of_long_step(dt: f64, limit: Option<f64>) -> Option<String> {
    // A step that the user took from the limit's printed digits is not above it.
    let limit = limit.filter(|limit| dt > limit * (1.0 + 1e-9))?;
    Some(format!(
        "run.dt = {dt} is above {}, the longest step that is sure to be stable; lower it, or leave it out",
        rounded(limit, 4)
    ))
}

fn locked(domains: &Mutex<Domains>) -> MutexGuard<'_, Domains> {
    domains.lock().expect("a panic ends the job")
}

impl<B: Backend, T: Real> Run<B, T> {
    /// Collective.
    fn set_clock(&mut self, pace: Pace) -> Result<&mut Stepper<B, T>> {
        let stepper = Stepper::new(&mut self.lattice, pace)?;
        let analyses = self.lattice.comm.agree(Analyses::new(&self.lattice, stepper.clock.dt))?;
        Ok(&mut self.clocked.insert(Clocked { stepper, analyses }).stepper)
    }

    fn stepper(&self) -> &Stepper<B, T> {
        &self.clocked.as_ref().expect(UNSTARTED).stepper
    }

    /// A derived field or a coefficient, where the backend holds it.
    fn painted(&mut self, node: NodeId, is_coefficient: bool) -> Result<Array> {
        let Clocked { stepper, analyses } = self.clocked.as_mut().expect(UNSTARTED);
        let step = if is_coefficient { Start::FIXED.step } else { stepper.step };
        analyses.paint(&mut self.lattice, node, Start { step, ..stepper.now() })
    }

    /// Gives the fields their halos, for the formulas that are then painted. Collective.
    fn fill_halos(&mut self) -> Result<()> {
        let lattice = &mut self.lattice;
        let outcome =
            lattice.halos.exchange(&mut lattice.banks[Bank::Current]).and_then(|()| lattice.forget_waits());
        lattice.comm.or_abort(outcome)
    }
}

impl<B: Backend, T: Real> Simulation for Run<B, T> {
    fn connections(&self) -> &Connections {
        &self.lattice.halos.connections
    }

    fn initialize(&mut self) -> Result<()> {
        let pace = set_start(&mut self.lattice)?;
        let clock = pace.clock;
        if self.case.timing.scheme == Scheme::Leapfrog {
            let now = Start { step: 0, fraction: 0.0, dt: clock.dt };
            self.lattice.run_once(self.case.lowering(clock.dt).leapfrog_start(), now)?;
        }
        self.set_clock(pace)?;
        self.restore_root_state(None)
    }

    fn found_keys(&self) -> Vec<String> {
        Vec::from_iter(
            self.case.timing.clock.is_none().then(|| format!("run.dt = {:?}", self.stepper().clock.dt)),
        )
    }

    fn found_warnings(&self) -> Vec<String> {
        Vec::from_iter(warning_of_long_step(self.stepper().clock.dt, self.stepper().step_limit))
    }

    fn restart_data(&self) -> Value {
        let Stepper { clock, step_limit, audit, .. } = self.stepper();
        json!({ "dt": clock.dt, "step_limit": step_limit, "audit": audit })
    }

    fn restore(&mut self, step: u64, data: &Value) -> Result<()> {
        let audit = serde_json::from_value(data["audit"].clone()).or_fail("its audit cannot be read")?;
        let clock =
            self.case.timing.resumed_clock(data["dt"].as_f64().ok_or_else(|| Error::failed("it lacks dt"))?);
        self.set_clock(Pace { clock, step_limit: data["step_limit"].as_f64(), audit })?.step = step;
        Ok(())
    }

    fn moment(&self) -> Moment {
        self.case.timing.moment(&self.stepper().clock, self.stepper().step)
    }

    fn updates(&self, steps: u64) -> u128 {
        u128::from(steps) * u128::from(self.case.system.grid.cells())
    }

    fn stepping(&self) -> Stepping {
        Stepping { steps_per_pass: self.lattice.steps_per_pass.max(1) as u64, only_queues: true }
    }

    fn advance(&mut self, target: Moment) -> Result<()> {
        let Clocked { stepper, analyses } = self.clocked.as_mut().expect(UNSTARTED);
        analyses.forget_painted();
        stepper.advance(&mut self.lattice, target)
    }

    fn settle(&mut self) -> Result<f64> {
        self.clocked.as_mut().expect(UNSTARTED).stepper.settle(&mut self.lattice)?;
        self.lattice.comm.or_abort(self.lattice.halos.take_wait_seconds())
    }

    fn checksum(&mut self) -> Result<u64> {
        self.clocked.as_mut().expect(UNSTARTED).analyses.checksum(&self.lattice)
    }

    fn conclude(&mut self) -> Result<Conclusion> {
        let (stepper, mut conclusion) = (self.stepper(), Conclusion::default());
        conclusion.results.insert("dt".into(), stepper.clock.dt.into());
        if self.case.timing.scheme != Scheme::Map {
            conclusion.results.insert("step_limit".into(), stepper.step_limit.into());
            conclusion.results.insert("step_error".into(), stepper.audit.worst.0.into());
        }
        conclusion.warnings.extend(stepper.warning(&self.lattice));
        if let Some(Particles { domains, .. }) = &self.particles {
            let domains = locked(domains);
            conclusion.results.extend(domains.results());
            conclusion.warnings.extend(
                domains.warning("lower output.series_every, or raise equations.particles.search_range"),
            );
        }
        Ok(conclusion)
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.lattice.halos.close()
    }

    halite_model::offers!(as_root_state: RootState, as_series: Series, as_fields: Fields);
}

impl<B: Backend, T: Real> Fields for Run<B, T> {
    fn sources(&self) -> Vec<FieldSource> {
        let (outputs, mut sources) = (&self.case.outputs, Vec::new());
        for (bank, quantities) in [(Bank::Current, &outputs.fields), (Bank::Other, &outputs.previous)] {
            for (index, &quantity) in quantities.iter().enumerate() {
                sources.push(FieldSource::stored(quantity, move |run: &mut Self, _| {
                    Ok(run.lattice.stored(Array { bank, index }))
                }));
            }
        }
        for (named, &quantity) in self.case.system.named.iter().zip(&outputs.named) {
            let (node, is_coefficient) = (named.node, named.is_coefficient);
            sources.push(FieldSource::stored(
                quantity,
                move |run: &mut Self, _| -> Result<StoredField<'_>> {
                    let array = run.painted(node, is_coefficient)?;
                    Ok(run.lattice.stored(array))
                },
            ));
        }
        if let Some(Particles { domains, .. }) = &self.particles {
            let domains = domains.clone();
            sources.push(FieldSource::computed(LABEL, move |_: &Self| {
                let domains = domains.clone();
                Box::new(move |slab| locked(&domains).labels(slab))
            }));
        }
        sources
    }

    fn prepare_frame(&mut self) -> Result<Numbers> {
        if self.case.outline.contents.has_any(&self.case.outputs.named) {
            self.fill_halos()?;
        }
        Ok(Numbers::default())
    }
}

impl<B: Backend, T: Real> Series for Run<B, T> {
    fn analyze(&mut self, due: Due) -> Result<Numbers> {
        let Clocked { stepper, analyses } = self.clocked.as_mut().expect(UNSTARTED);
        if due.series { analyses.entry(&mut self.lattice, stepper.now()) } else { Ok(Numbers::default()) }
    }

    fn defer(&mut self, due: Due) -> Result<Option<Deferred<Numbers>>> {
        let has_work = |Particles { needed, .. }: &&Particles<T>| {
            (due.series && needed.series) || (due.frame && needed.frame)
        };
        let Some(node) = self.particles.as_ref().filter(has_work).map(|particles| particles.node) else {
            return Ok(None);
        };
        self.fill_halos()?;
        let (comm, pool) = (self.lattice.comm.clone(), self.lattice.cpu.pool.clone());
        let now = domains::Instant { time: self.moment().time, offset: 0.0, strain: 0.0 };
        let array = comm.or_abort(self.painted(node, false))?;
        let Particles { masker, domains, .. } = self.particles.as_ref().expect("they have work");
        let (mask, domains) =
            (comm.or_abort(masker.mask(&pool, self.lattice.stored(array)))?, domains.clone());
        Ok(Some(Box::new(move || locked(&domains).examine(mask, now, due))))
    }
}

impl<B: Backend, T: Real> RootState for Run<B, T> {
    fn root_state(&self) -> Deferred<Option<Vec<u8>>> {
        let domains = self.particles.as_ref().map(|particles| particles.domains.clone());
        Box::new(move || domains.and_then(|domains| locked(&domains).tracker_state()))
    }

    fn restore_root_state(&mut self, bytes: Option<&[u8]>) -> Result<()> {
        self.particles
            .as_ref()
            .map_or(Ok(()), |particles| locked(&particles.domains).restore(bytes, &|_| 0.0))
    }
}
