//! From the moments of each δ to the results of a run.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::params::{Drive, EXTRAPOLATE_FROM, MAX_DELTA, Params, height};
use super::physics::Layout;
use halite_numerics::{ExactSum, cell_hash};
use halite_output::summary::Results;

/// The results of one δ.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Solution {
    pub flow_rate: f64,
    pub heat_flow_rate: f64,
    pub shear_stress: f64,
    pub iterations: u64,
    pub converged: bool,
    /// Of the moments.
    pub hash: u64,
}

/// Twice the means of u and q over the gas.
pub fn rates(layout: &Layout, fractions: &[f64], moments: &[f64]) -> [f64; 2] {
    [moments, &moments[layout.nodes()..]].map(|nodes| {
        let mean = |cell| layout.cell_mean(cell, |node| nodes[layout.node(node)]);
        let row = |(j, row): (usize, &[f64])| (0..layout.nx).map(|i| row[i] * mean([i, j])).sum::<f64>();
        let total: ExactSum = fractions.chunks(layout.nx).enumerate().map(row).collect();
        2.0 * total.value() / fractions.iter().sum::<f64>()
    })
}

/// A step's part of the checksum.
pub fn hash(step: usize, moments: &[f64]) -> u64 {
    let indexed = moments.iter().zip((step * moments.len()) as u64..);
    indexed.fold(0, |sum, (&value, index)| sum.wrapping_add(cell_hash(value, index)))
}

/// `steps` are in the order of `Params::steps`; `gas_cells` is Σχ.
pub fn list(params: &Params, steps: &[Solution], gas_cells: f64) -> Results {
    let (mut solved, [from, to]) = (steps.iter(), EXTRAPOLATE_FROM);
    let of_delta = |&delta: &f64| match steps {
        [.., low, high] if delta > MAX_DELTA => Solution {
            flow_rate: high.flow_rate + (high.flow_rate - low.flow_rate) * (delta - to) / (to - from),
            heat_flow_rate: f64::NAN,
            converged: low.converged && high.converged,
            ..Solution::default()
        },
        _ => *solved.next().expect("every δ in range is a step"),
    };
    let points: Vec<Solution> = params.deltas.iter().map(of_delta).collect();
    let mut results = columns(params, &points);
    if let Some(channel) = &params.channel {
        let mean: f64 =
            points.iter().zip(&channel.weights).map(|(point, weight)| weight * point.flow_rate).sum();
        let area = gas_cells * params.grid.cell_volume();
        let mass_flow =
            area * height(&params.grid) * channel.pressure_drop * mean / (channel.speed * channel.length);
        let throughput = mass_flow * channel.speed.powi(2) / 2.0;
        results.insert("mean_flow_rate".into(), mean.into());
        results.insert("mass_flow".into(), mass_flow.into());
        results.insert("throughput".into(), throughput.into());
        results.insert("conductance".into(), (throughput / channel.pressure_drop).into());
    }
    results
}

/// The lists, as far as the first δ that have `points`.
pub fn columns(params: &Params, points: &[Solution]) -> Results {
    let column = |value: fn(&Solution) -> Value| points.iter().map(value).collect::<Value>();
    let mut results = Results::from_iter([
        ("delta".into(), params.deltas[..points.len()].into()),
        ("flow_rate".into(), column(|point| point.flow_rate.into())),
        ("heat_flow_rate".into(), column(|point| point.heat_flow_rate.into())),
        ("iterations".into(), column(|point| point.iterations.into())),
        ("converged".into(), column(|point| point.converged.into())),
    ]);
    if params.drive == Drive::Wall {
        results.insert("shear_stress".into(), column(|point| point.shear_stress.into()));
    }
    results
}
