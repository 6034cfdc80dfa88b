//! What a run tells the user: heat flows, probes, the other results, and how it went wrong.

use serde_json::Value;

use super::Conduction;
use crate::assembler::Extremes;
use crate::assembly::State;
use crate::effective;
use crate::kernels::STATE;
use crate::outputs::REPORT;
use crate::params::{Method, Params, Stop};
use crate::solve::Outcome;
use halite_base::{Error, Result};
use halite_device::Real;
use halite_grid::Precision;
use halite_model::{Backend, Conclusion, Solved};
use halite_numerics::ExactSum;
use halite_output::Numbers;

/// A solve that rounding has stopped above this residual is hardly solved.
const POOR_RESIDUAL: f64 = 1e-4;
const POOR_BALANCE: f64 = 0.01;

pub struct Readings {
    /// By boundary or fixed region.
    pub flows: Vec<f64>,
    pub probes: Vec<f64>,
    /// Of this rank's part of each, less T_ref.
    surfaces: Vec<Extremes>,
}

impl<B: Backend, T: Real> Conduction<B, T> {
    /// By piece of surface, what its loads in t let in now.
    pub(super) fn timed_inflows(&self) -> Result<Option<B::Buffer<f64>>> {
        let (nodes, time) = (&self.assembly.boundary_nodes, self.work.params.moment(self.step).time);
        let mut inflows = vec![0.0; nodes.pieces.len()];
        nodes
            .timed_loads
            .iter()
            .for_each(|term| inflows[term.piece] += term.value(&self.work.params.design, time));
        (!nodes.timed_loads.is_empty()).then(|| self.work.backend.holding(&inflows)).transpose()
    }

    /// It fills the state's halos. Collective.
    pub(super) fn readings(&mut self) -> Result<Readings> {
        self.next_holds = None;
        let (of_fixed, timed) = (self.work.fixed_flows(&self.assembly)?, self.timed_inflows()?);
        let Self { assembly, work, step, .. } = self;
        let state = State { values: &work.arrays.vectors[STATE], offset: work.offset, timed: timed.as_ref() };
        let (of_pieces, surfaces) = assembly.read_surface(&state)?;
        let mut sums: Vec<_> =
            of_pieces.into_iter().zip(of_fixed).map(|(sum, more)| sum.plus(more)).collect();
        if let Some(clock) = work.params.transient.filter(|_| *step > 0).map(|transient| transient.clock) {
            let (design, fixed) = (&work.params.design, &assembly.boundary_nodes.fixed);
            for term in &assembly.boundary_nodes.timed_temperatures {
                let capacity = fixed[fixed.partition_point(|fixed| fixed.node < term.node)].capacity;
                let rise = term.value(design, clock.moment(*step).time)
                    - term.value(design, clock.moment(*step - 1).time);
                sums[term.boundary].add(capacity * rise / clock.dt);
            }
        }
        Ok(Readings {
            flows: ExactSum::over_ranks(&work.comm, sums),
            probes: assembly.probes(&state)?,
            surfaces,
        })
    }

    /// Collective.
    pub(super) fn conclusion(&mut self) -> Result<Conclusion> {
        let (Readings { flows, probes, surfaces }, timed) = (self.readings()?, self.timed_inflows()?);
        let Self { assembly, work, solve, ahead, .. } = &*self;
        let state = State { values: &work.arrays.vectors[STATE], offset: work.offset, timed: timed.as_ref() };
        let (params, design, totals) = (&*assembly.params, &assembly.params.design, &assembly.totals);
        let (range, extremes) = (assembly.extremes(&state)?, assembly.over_ranks(&surfaces, work.offset));
        let sources = assembly
            .timed_sources()?
            .into_iter()
            .map(|term| term.value(design, params.moment(self.step).time));
        let (generated, residual) = (
            totals.generated + ExactSum::over_ranks(&work.comm, [sources.collect()])[0],
            solve.relative_residual,
        );
        let mean = assembly.integrate(state.values, false)?[0] / totals.volume + work.offset;
        let magnitudes = flows.iter().fold(generated.abs(), |sum, flow| sum + flow.abs());
        let net = flows.iter().copied().chain([generated]).collect::<ExactSum>().value();
        let imbalance = if magnitudes > 0.0 { net / magnitudes } else { 0.0 };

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
            ("iterations", (solve.total_iterations + ahead.iterations).into()),
            ("relative_residual", is_solved.then_some(residual).into()),
            ("converged", (converged && !ahead.has_unconverged).into()),
            ("roundoff_limited", solve.was_roundoff_limited.into()),
        ];
        results.extend(params.transient.is_none().then(|| ("heat_imbalance", imbalance.into())));
        results.extend(ahead.results(assembly, effective::conducted(assembly, &state, false, &flows)?));
        let results = results.into_iter().map(|(name, value)| (name.into(), value)).collect();

        let must_balance = params.transient.is_none() && range[0] != range[1] && flows.len() > 1;
        let remedy = match params.precision {
            Precision::F32 => "run in f64",
            Precision::F64 => "bring the films and the conductivities closer in scale",
        };
        let mut warnings = assembly.warnings.clone();
        if ahead.has_unconverged {
            warnings
                .push("the solve along an earlier axis has not converged; raise run.max_iterations".into());
        }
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

pub fn not_finite(params: &Params, step: u64) -> Error {
    let timed = params.design.fields.list.iter().filter(|field| field.0.timed().is_some());
    let formulas: String =
        timed.take(8).map(|field| format!("{} finite at all times, and ", field.0.key)).collect();
    Error::failed(format!(
        "a temperature is not finite by step {step}; keep {formulas}all values within the range of {}",
        params.precision.name()
    ))
}

pub fn unconverged(params: &Params, step: u64, measure: f64) -> Solved {
    let Params { transient, max_iterations, tolerance, .. } = params;
    let when = transient.map_or(String::new(), |_| format!(" in step {step}"));
    let from = transient.map_or("", |_| ", which goes on from the last checkpoint before that step, if any");
    let message = format!(
        "the solver has not converged{when}: after {max_iterations} iterations its measure is {measure:.3e}, and \
         run.tolerance is {tolerance:e}; raise run.max_iterations and add --resume{from}"
    );
    Solved::Unconverged { message, can_go_on: transient.is_none() }
}
