//! Heat flows, probes and the other results.

use serde_json::Value;

use super::Conduction;
use crate::assembly::{Ledger, ProbeShare};
use crate::backend::{Backend, NEXT, STATE};
use crate::params::{Method, Stop};
use crate::physics::Kind;
use crate::solve::Outcome;
use halite_base::Result;
use halite_device::Real;
use halite_grid::Precision;
use halite_model::Fields;
use halite_model::Simulation;
use halite_numerics::{ExactSum, extremes_over_ranks};
use halite_output::summary::Results;

/// A solve that rounding has stopped above this residual is hardly solved.
const POOR_RESIDUAL: f64 = 1e-4;
const POOR_BALANCE: f64 = 0.01;

/// The nodes of the contacts, of the fixed nodes and of the probes, in that order.
pub fn watched_nodes(ledger: &Ledger, probes: &[ProbeShare]) -> Vec<usize> {
    let (contacts, held) =
        (ledger.contacts.iter().map(|contact| contact.node), ledger.held.iter().map(|held| held.node));
    contacts.chain(held).chain(probes.iter().map(|share| share.node)).collect()
}

pub struct Readings {
    /// By account.
    pub flows: Vec<f64>,
    pub probes: Vec<f64>,
    /// At this rank's contacts.
    temperatures: Vec<f64>,
}

impl<T: Real, B: Backend<T>> Conduction<T, B> {
    /// All ranks must call it.
    pub(super) fn readings(&mut self) -> Result<Readings> {
        let (time, Self { params, ledger, probes, work, step, is_shown, .. }) = (self.moment().time, self);
        let (design, offset) = (&params.design, work.offset);
        let (first_held, first_probe) = (ledger.contacts.len(), ledger.contacts.len() + ledger.held.len());
        *is_shown = false;
        work.run(work.pass(Kind::Balance))?;
        let (balances, state) =
            (work.pick(NEXT, first_probe)?, work.pick(STATE, first_probe + probes.len())?);

        let accounts = design.accounts().count();
        let mut sums = vec![ExactSum::default(); accounts + design.probes.len()];
        for (contact, value) in ledger.contacts.iter().zip(&state) {
            sums[contact.account].add((contact.load - contact.film * offset) - contact.film * value);
        }
        ledger.timed_loads.iter().for_each(|term| sums[term.account].add(term.value(design, time)));
        ledger
            .held
            .iter()
            .zip(&balances[first_held..])
            .for_each(|(held, balance)| sums[held.account].add(-balance));
        if let Some(clock) = params.transient.filter(|_| *step > 0).map(|transient| transient.clock) {
            for term in &ledger.timed_temperatures {
                let capacity =
                    ledger.held[ledger.held.partition_point(|held| held.node < term.node)].capacity;
                let rise = term.value(design, time) - term.value(design, clock.moment(*step - 1).time);
                sums[term.account].add(capacity * rise / clock.dt);
            }
        }
        for (share, value) in probes.iter().zip(&state[first_probe..]) {
            sums[accounts + share.probe].add(share.weight * (value + offset));
        }
        let mut flows = ExactSum::over_ranks(&work.comm, sums);
        let temperatures = state[..first_held].iter().map(|value| value + offset).collect();
        Ok(Readings { probes: flows.split_off(accounts), flows, temperatures })
    }

    /// All ranks must call it.
    pub(super) fn results(&mut self) -> Result<Results> {
        let Readings { flows, probes, temperatures } = self.readings()?;
        self.prepare_frame()?;
        let range = self.statistics.summarize(&self.work.comm, (&self.work.arrays.vectors[NEXT], 0))?;
        let (comm, design, totals, solve) = (&self.work.comm, &self.params.design, &self.totals, &self.solve);
        let sums = ExactSum::over_ranks(comm, self.cell_sums(self.moment().time)?);
        let generated = totals.generated + sums[1];
        let touched = self.ledger.contacts.iter().map(|contact| contact.account).zip(temperatures);
        let extremes = extremes_over_ranks(comm, flows.len(), touched);

        let by_account = |values: &mut dyn Iterator<Item = f64>| {
            Value::from_iter(design.accounts().map(|entry| entry.name.clone()).zip(values))
        };
        let is_solved = self.params.method != Method::Explicit;
        let converged = match self.params.stop {
            Stop::Never => !is_solved || solve.relative_residual < self.params.tolerance,
            _ => solve.outcome != Some(Outcome::OutOfIterations),
        };
        let mut results = vec![
            ("nodes", totals.nodes.into()),
            ("unknowns", totals.unknowns.into()),
            ("temperature_min", range.min.into()),
            ("temperature_max", range.max.into()),
            ("temperature_mean", (sums[0] / totals.solid_cells as f64 + self.work.offset).into()),
            ("heat_generated", generated.into()),
            ("heat_flow", by_account(&mut flows.iter().copied())),
            ("surface_min", by_account(&mut extremes.iter().map(|range| range[0]))),
            ("surface_max", by_account(&mut extremes.iter().map(|range| range[1]))),
            ("probes", Value::from_iter(design.probes.iter().map(|probe| probe.0.clone()).zip(probes))),
            ("iterations", solve.total_iterations.into()),
            ("relative_residual", is_solved.then_some(solve.relative_residual).into()),
            ("converged", converged.into()),
            ("roundoff_limited", solve.was_roundoff_limited.into()),
        ];
        if self.params.transient.is_none() {
            let magnitudes = flows.iter().fold(generated.abs(), |sum, flow| sum + flow.abs());
            let net = flows.iter().copied().chain([generated]).collect::<ExactSum>().value();
            results.push(("heat_imbalance", if magnitudes > 0.0 { net / magnitudes } else { 0.0 }.into()));
        }
        Ok(results.into_iter().map(|(name, value): (_, Value)| (name.into(), value)).collect())
    }

    pub(super) fn closing_warnings(&self, results: &Results) -> Vec<String> {
        let (mut warnings, residual) = (self.warnings.clone(), self.solve.relative_residual);
        let remedy = match T::PRECISION {
            Precision::F32 => "run in f64",
            Precision::F64 => "bring the films and the conductivities closer in scale",
        };
        let imbalance = results.get("heat_imbalance").and_then(Value::as_f64).unwrap_or(0.0);
        let has_flow = results["temperature_min"] != results["temperature_max"]
            && results["heat_flow"].as_object().is_some_and(|flows| flows.len() > 1);
        if self.solve.was_roundoff_limited && residual > POOR_RESIDUAL {
            warnings.push(format!("rounding stopped the solver at a relative residual of {residual:.1e}, so the results are poor; {remedy}"));
        } else if residual < POOR_RESIDUAL && has_flow && imbalance.abs() > POOR_BALANCE {
            warnings.push(format!("the heat flows do not balance, by {imbalance:.1e} of their sum; lower run.tolerance, or {remedy}"));
        }
        warnings
    }
}
