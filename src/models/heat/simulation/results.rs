//! What a run tells the user: heat flows, probes, the other results, and how it went wrong.

use serde_json::Value;

use super::Conduction;
use super::record::Record;
use super::rounds::MOST_ROUNDS;
use super::stepper::Part;
use crate::assembler::Extremes;
use crate::assembly::State;
use crate::effective::{self, Conducted};
use crate::kernels::{NEXT, STATE};
use crate::outputs::REPORT;
use crate::params::{Method, Params, Stop};
use crate::solve::{Outcome, Solve};
use halite_base::{Error, Result};
use halite_device::Real;
use halite_grid::Precision;
use halite_model::{Backend, Conclusion, Solved};
use halite_numerics::ExactSum;
use halite_output::Numbers;

/// A solve that rounding has stopped above this residual is hardly solved.
const POOR_RESIDUAL: f64 = 1e-4;
const POOR_BALANCE: f64 = 0.01;
/// A body that cools to absolute zero may pass it by this share of its range, as steps and cuts are not exact.
const UNDERSHOOT: f64 = 1e-3;

pub struct Readings {
    /// By boundary or fixed region.
    pub flows: Vec<f64>,
    pub probes: Vec<f64>,
    /// Of this rank's part of each, less T_ref.
    surfaces: Vec<Extremes>,
}

impl<B: Backend, T: Real> Conduction<B, T> {
    pub(super) fn state(&self) -> State<'_, B, T> {
        let Self { work, forcing, .. } = self;
        State { values: &work.arrays.vectors[STATE], offset: work.offset, timed: forcing.inflows.as_ref() }
    }

    /// Adds the state's to those of earlier times. Collective.
    pub(super) fn record_extremes(&mut self, time: f64) -> Result<()> {
        if !self.work.params.grid.on_nodes || self.assembly.totals.has_gauges {
            self.work.halos[0].exchange(&mut self.work.arrays.vectors[STATE])?;
        }
        let (assembly, state) = (&self.assembly, self.state());
        // At the start no heat has crossed the surface, which is still as warm as its nodes.
        let range = match self.step {
            0 => assembly.range_of(state.values)?.map(|rise| rise + state.offset),
            _ => assembly.extremes(&state)?,
        };
        let present = Record::new(time, range, assembly.probes(&state)?);
        match &mut self.record {
            Some(record) => record.add(&present),
            None => self.record = Some(present),
        }
        Ok(())
    }

    /// The law of radiation has no meaning below absolute zero. Collective.
    pub(super) fn check_above_absolute_zero(&mut self) -> Result<()> {
        let params = self.work.params.clone();
        if params.design.radiating().next().is_none() || (self.record.is_none() && !self.solve.is_solved()) {
            return Ok(());
        }
        let [lowest, highest] = match &self.record {
            Some(record) => record.range(),
            None => {
                let filled = self.work.halos[0].exchange(&mut self.work.arrays.vectors[STATE]);
                self.work.comm.or_abort(filled.and_then(|()| self.assembly.extremes(&self.state())))?
            }
        };
        if lowest + params.design.zero_in_kelvin() >= -UNDERSHOOT * (highest - lowest) {
            return Ok(());
        }
        Err(Error::failed(format!(
            "a temperature has fallen to {lowest:.2} by step {}, which is below absolute zero; check the signs and \
             sizes of the loads, which take out more heat than the body has, and heat.temperature_unit",
            self.step
        )))
    }

    /// With the last explicit step, which a longer run might not have read. Collective.
    fn final_record(&mut self) -> Result<Option<Record>> {
        let Some(stored) = self.record.clone() else { return Ok(None) };
        self.record_extremes(self.work.params.moment(self.step).time)?;
        Ok(self.record.replace(stored))
    }

    /// The heat of the sources that depend on t. It overwrites `NEXT`. Collective.
    fn timed_heat(&mut self) -> Result<f64> {
        if !self.forcing.set_sources(&mut self.work, &self.assembly.body, NEXT)? {
            return Ok(0.0);
        }
        let loads = self.statistics.summarize(&self.work.comm, (&self.work.arrays.vectors[NEXT], 0))?;
        Ok(loads.mean * self.statistics.active_cells as f64)
    }

    /// It fills the state's halos. Collective.
    pub(super) fn readings(&mut self) -> Result<Readings> {
        self.next_holds = None;
        let of_fixed = self.work.fixed_flows(&self.assembly)?;
        let (Self { assembly, work, forcing, last_part, .. }, state) = (&*self, self.state());
        let (of_pieces, surfaces) = assembly.read_surface(&state)?;
        let mut sums: Vec<_> =
            of_pieces.into_iter().zip(of_fixed).map(|(sum, more)| sum.plus(more)).collect();
        let fixed = &assembly.boundary_nodes.fixed;
        for (term, warming) in forcing.fixed_sums(&last_part.map(Part::warming).unwrap_or_default()) {
            let capacity = fixed[fixed.partition_point(|fixed| fixed.node < term.node)].capacity;
            sums[term.boundary].add(capacity * warming);
        }
        Ok(Readings {
            flows: ExactSum::over_ranks(&work.comm, sums),
            probes: assembly.probes(&state)?,
            surfaces,
        })
    }

    /// Collective.
    pub(super) fn conclusion(&mut self) -> Result<Conclusion> {
        let Readings { flows, probes, surfaces } = self.readings()?;
        let (timed_heat, record) = (self.timed_heat()?, self.final_record()?);
        let (Self { assembly, work, solve, asides, .. }, state) = (&*self, self.state());
        let (params, design, totals) = (&*assembly.params, &assembly.params.design, &assembly.totals);
        let (range, extremes) = (assembly.extremes(&state)?, assembly.over_ranks(&surfaces, work.offset));
        let (generated, residual) = (totals.generated + timed_heat, solve.relative_residual);
        let mean = assembly.integrate(state.values, false)?[0] / totals.volume + work.offset;
        let imbalance = imbalance(&flows, generated);

        let by_boundary = |value: &dyn Fn(usize) -> f64| {
            Value::from_iter(design.boundaries().enumerate().map(|(n, entry)| (entry.name.clone(), value(n))))
        };
        let is_solved = params.method != Method::Explicit;
        let converged = match params.stop {
            Stop::Never => !is_solved || residual < params.tolerance,
            _ => solve.outcome != Some(Outcome::OutOfIterations),
        };
        let mut results: Vec<(_, Value)> = vec![
            ("nodes", totals.nodes.into()),
            ("unknowns", totals.unknowns.into()),
            ("temperature_min", range[0].into()),
            ("temperature_max", range[1].into()),
            ("temperature_mean", mean.into()),
            ("heat_generated", generated.into()),
            ("heat_flow", by_boundary(&|n| flows[n])),
            ("surface_min", by_boundary(&|n| extremes[n][0])),
            ("surface_max", by_boundary(&|n| extremes[n][1])),
            ("probes", Value::from_iter(design.probes.iter().map(|probe| probe.0.clone()).zip(probes))),
            (
                "volume",
                Value::from_iter(
                    design.solids().map(|(n, _)| (design.materials[n].entry.name.clone(), totals.volumes[n])),
                ),
            ),
            (
                "area",
                Value::from_iter(
                    design.surfaces.iter().map(|it| it.entry.name.clone()).zip(totals.areas.iter().copied()),
                ),
            ),
            ("iterations", (solve.total_iterations + asides.iterations(false)).into()),
            ("relative_residual", is_solved.then_some(residual).into()),
            ("converged", (converged && asides.present().is_none()).into()),
            ("roundoff_limited", solve.was_roundoff_limited.into()),
        ];
        results.extend(params.transient.is_none().then(|| ("heat_imbalance", imbalance.into())));
        results.extend(record.iter().flat_map(|record| record.results(design)));
        let conducted = Conducted::by(assembly, state.values, &flows, false)?;
        results.extend(effective::results(params, totals, conducted, &asides.found()));
        let results = results.into_iter().map(|(name, value)| (name.into(), value)).collect();

        let must_balance = params.transient.is_none() && range[0] != range[1] && flows.len() > 1;
        let remedy = match params.precision {
            Precision::F32 => "run in f64",
            Precision::F64 => "bring the films and the conductivities closer in scale",
        };
        let mut warnings = assembly.warnings.clone();
        warnings.extend(record.and_then(|record| record.warning()));
        if solve.was_roundoff_limited && residual > POOR_RESIDUAL {
            warnings.push(format!("rounding stopped the solver at a relative residual of {residual:.1e}, so the results are poor; {remedy}"));
        } else if residual < POOR_RESIDUAL && must_balance && imbalance.abs() > POOR_BALANCE {
            warnings.push(format!("the heat flows do not balance, by {imbalance:.1e} of their sum; lower run.tolerance, or {remedy}"));
        }

        let (report, mut lists) = (solve.full_report(), Numbers::default());
        lists.add_list(REPORT[0], report.iter().map(|entry| entry.0 as f64).collect());
        lists.add_list(REPORT[1], report.iter().map(|entry| entry.1).collect());
        Ok(Conclusion { results, warnings, lists })
    }
}

/// The net of all flows, over their magnitudes.
pub fn imbalance(flows: &[f64], generated: f64) -> f64 {
    let magnitudes = flows.iter().fold(generated.abs(), |sum, flow| sum + flow.abs());
    let net = flows.iter().copied().chain([generated]).collect::<ExactSum>().value();
    if magnitudes > 0.0 { net / magnitudes } else { 0.0 }
}

pub fn not_finite(params: &Params, step: u64) -> Error {
    let fields = &params.design.fields;
    let advise = |(field, _): (usize, _)| format!("{} finite at all times, and ", fields.list[field].0.key);
    let formulas: String = fields.timings().take(8).map(advise).collect();
    Error::failed(format!(
        "a temperature is not finite by step {step}; keep {formulas}all values within the range of {}",
        params.precision.name()
    ))
}

pub fn unconverged(params: &Params, step: u64, &Solve { measure, iterations, .. }: &Solve) -> Solved {
    let Params { transient, max_iterations, tolerance, .. } = params;
    let when = transient.map_or(String::new(), |_| format!(" in step {step}"));
    let from = transient.map_or("", |_| ", which goes on from the last checkpoint before that step, if any");
    let raise = format!("raise run.max_iterations and add --resume{from}");
    let check =
        "check that the loads allow temperatures above absolute zero, and that no conductivity jumps with T";
    let (spent, remedy) = match (iterations < *max_iterations, params.design.is_nonlinear()) {
        (true, _) => (format!("{MOST_ROUNDS} rounds on its nonlinear terms"), check.into()),
        (false, true) => (format!("{max_iterations} iterations"), format!("{check}; or {raise}")),
        (false, false) => (format!("{max_iterations} iterations"), raise),
    };
    let message = format!(
        "the solver has not converged{when}: after {spent} its measure is {measure:.3e}, and run.tolerance is {tolerance:e}; {remedy}"
    );
    Solved::Unconverged { message, can_go_on: transient.is_none() }
}
