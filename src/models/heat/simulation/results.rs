//! What a run tells the user: heat flows, probes, the other results, and how it went wrong.

use serde_json::Value;

use crate::assembly::Assembly;
use crate::boundary_nodes::BoundaryNodes;
use crate::outputs::REPORT;
use crate::params::{Method, Params, Stop};
use crate::solve::{Outcome, Solve};
use halite_base::Error;
use halite_comm::Comm;
use halite_grid::Precision;
use halite_model::{Conclusion, Solved};
use halite_numerics::{ExactSum, extremes_over_ranks};
use halite_output::Numbers;

/// A solve that rounding has stopped above this residual is hardly solved.
const POOR_RESIDUAL: f64 = 1e-4;
const POOR_BALANCE: f64 = 0.01;

pub struct Readings {
    /// By boundary or fixed region.
    pub flows: Vec<f64>,
    pub probes: Vec<f64>,
    /// At this rank's contacts.
    temperatures: Vec<f64>,
}

impl Readings {
    /// From r and from the state at `Assembly::output_nodes`. `offset` is T_ref. Collective.
    pub fn new(comm: &Comm, assembly: &Assembly, step: u64, offset: f64, r: &[f64], state: &[f64]) -> Self {
        let Assembly { params, probes, .. } = assembly;
        let BoundaryNodes { contacts, fixed, timed_loads, timed_temperatures } = &assembly.boundary_nodes;
        let (design, time) = (&params.design, params.moment(step).time);
        let boundaries = design.boundaries().count();
        let mut sums = vec![ExactSum::default(); boundaries + design.probes.len()];
        for (contact, value) in contacts.iter().zip(state) {
            sums[contact.boundary].add((contact.load - contact.film * offset) - contact.film * value);
        }
        timed_loads.iter().for_each(|term| sums[term.boundary].add(term.value(design, time)));
        fixed.iter().zip(&r[contacts.len()..]).for_each(|(fixed, r)| sums[fixed.boundary].add(-r));
        if let Some(clock) = params.transient.filter(|_| step > 0).map(|transient| transient.clock) {
            for term in timed_temperatures {
                let capacity = fixed[fixed.partition_point(|fixed| fixed.node < term.node)].capacity;
                let rise = term.value(design, time) - term.value(design, clock.moment(step - 1).time);
                sums[term.boundary].add(capacity * rise / clock.dt);
            }
        }
        for (share, value) in probes.iter().zip(&state[contacts.len() + fixed.len()..]) {
            sums[boundaries + share.probe].add(share.weight * (value + offset));
        }
        let mut flows = ExactSum::over_ranks(comm, sums);
        let temperatures = state[..contacts.len()].iter().map(|value| value + offset).collect();
        Self { probes: flows.split_off(boundaries), flows, temperatures }
    }

    /// `range` is that of the temperatures, and `sums` are this rank's `cells::sums`. Collective.
    pub fn conclude(
        self,
        comm: &Comm,
        assembly: &Assembly,
        solve: &Solve,
        range: [f64; 2],
        sums: [ExactSum; 2],
    ) -> Conclusion {
        let (Self { flows, probes, temperatures }, Assembly { params, totals, .. }) = (self, assembly);
        let (design, sums) = (&params.design, ExactSum::over_ranks(comm, sums));
        let (generated, residual) = (totals.generated + sums[1], solve.relative_residual);
        let touched = assembly.boundary_nodes.contacts.iter().map(|contact| contact.boundary);
        let extremes = extremes_over_ranks(comm, flows.len(), touched.zip(temperatures));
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
            ("temperature_mean", (sums[0] / totals.solid_cells as f64 + solve.reference).into()),
            ("heat_generated", generated.into()),
            ("heat_flow", by_boundary(&|n| flows[n])),
            ("surface_min", by_boundary(&|n| extremes[n][0])),
            ("surface_max", by_boundary(&|n| extremes[n][1])),
            ("probes", Value::from_iter(design.probes.iter().map(|probe| probe.0.clone()).zip(probes))),
            ("iterations", solve.total_iterations.into()),
            ("relative_residual", is_solved.then_some(residual).into()),
            ("converged", converged.into()),
            ("roundoff_limited", solve.was_roundoff_limited.into()),
        ];
        results.extend(params.transient.is_none().then(|| ("heat_imbalance", imbalance.into())));
        let results = results.into_iter().map(|(name, value)| (name.into(), value)).collect();

        let must_balance = params.transient.is_none() && range[0] != range[1] && flows.len() > 1;
        let remedy = match params.precision {
            Precision::F32 => "run in f64",
            Precision::F64 => "bring the films and the conductivities closer in scale",
        };
        let mut warnings = assembly.warnings.clone();
        if solve.was_roundoff_limited && residual > POOR_RESIDUAL {
            warnings.push(format!("rounding stopped the solver at a relative residual of {residual:.1e}, so the results are poor; {remedy}"));
        } else if residual < POOR_RESIDUAL && must_balance && imbalance.abs() > POOR_BALANCE {
            warnings.push(format!("the heat flows do not balance, by {imbalance:.1e} of their sum; lower run.tolerance, or {remedy}"));
        }

        let (report, mut lists) = (solve.full_report(), Numbers::default());
        lists.add_list(REPORT[0], report.iter().map(|entry| entry.0 as f64).collect());
        lists.add_list(REPORT[1], report.iter().map(|entry| entry.1).collect());
        Conclusion { results, warnings, lists }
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
