//! From the moments of each δ to the results of a run.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::params::{ANCHORS, Drive, MAX_DELTA, Params, height};
use super::physics::{Layout, around};
use halite_numerics::ExactSum;
use halite_output::summary::Results;

/// The results of one δ.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    pub flow_rate: f64,
    pub heat_flow_rate: f64,
    pub shear_stress: f64,
    pub iterations: u64,
    pub converged: bool,
    /// Of the moments.
    pub hash: u64,
}

/// Twice the mean over the gas.
pub fn rate(layout: &Layout, shares: &[f64], nodes: &[f64]) -> f64 {
    let row = |(j, shares): (usize, &[f64])| {
        shares
            .iter()
            .enumerate()
            .map(|(i, share)| share * layout.cell_mean([i, j], |node| nodes[layout.node(node)]))
            .sum::<f64>()
    };
    2.0 * shares.chunks(layout.nx).enumerate().map(row).collect::<ExactSum>().value()
        / shares.iter().sum::<f64>()
}

/// Sets the nodes that touch no gas to NaN.
pub fn blank_outside(layout: &Layout, shares: &[f64], nodes: &mut [f64]) {
    for (j, row) in nodes.chunks_mut(layout.nx + 1).enumerate() {
        for (i, value) in row.iter_mut().enumerate() {
            if around(j, layout.rows())
                .all(|row| around(i, layout.nx).all(|column| shares[row * layout.nx + column] == 0.0))
            {
                *value = f64::NAN;
            }
        }
    }
}

/// `steps` are in the order of `Params::steps`; `gas_cells` is Σχ.
pub fn list(params: &Params, steps: &[Findings], gas_cells: f64) -> Results {
    let mut solved = steps.iter();
    let of_delta = |&delta: &f64| match steps {
        [.., low, high] if delta > MAX_DELTA => Findings {
            flow_rate: high.flow_rate
                + (high.flow_rate - low.flow_rate) * (delta - ANCHORS[1]) / (ANCHORS[1] - ANCHORS[0]),
            heat_flow_rate: f64::NAN,
            converged: low.converged && high.converged,
            ..Findings::default()
        },
        _ => *solved.next().expect("every δ in range is a step"),
    };
    let points: Vec<Findings> = params.deltas.iter().map(of_delta).collect();
    let mut results = columns(params, &points);
    if let Some(channel) = &params.channel {
        let mean: f64 =
            points.iter().zip(&channel.weights).map(|(point, weight)| weight * point.flow_rate).sum();
        let area = gas_cells * params.grid.cell_volume();
        let mass_flow =
            area * height(&params.grid) * channel.pressure_drop * mean / (channel.speed * channel.length);
        let throughput = mass_flow * channel.speed.powi(2) / 2.0;
        let scalars = [
            ("mean_flow_rate", mean),
            ("mass_flow", mass_flow),
            ("throughput", throughput),
            ("conductance", throughput / channel.pressure_drop),
        ];
        results.extend(scalars.map(|(name, value)| (name.into(), value.into())));
    }
    results
}

/// The lists, as far as the first δ that have `points`.
pub fn columns(params: &Params, points: &[Findings]) -> Results {
    let column = |value: fn(&Findings) -> Value| points.iter().map(value).collect::<Value>();
    let mut results = vec![
        ("delta", params.deltas[..points.len()].into()),
        ("flow_rate", column(|point| point.flow_rate.into())),
        ("heat_flow_rate", column(|point| point.heat_flow_rate.into())),
        ("iterations", column(|point| point.iterations.into())),
        ("converged", column(|point| point.converged.into())),
    ];
    results.extend(
        (params.drive == Drive::Wall).then(|| ("shear_stress", column(|point| point.shear_stress.into()))),
    );
    results.into_iter().map(|(name, value)| (name.into(), value)).collect()
}
