//! From the solution of each δ to the results of a run.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::channel::{Channel, Flow, MEAN_PRESSURE, Table};
use crate::params::{Drive, Params};
use halite_base::{Error, Result};
use halite_numerics::cell_hash;
use halite_output::Quantity;
use halite_output::summary::Results;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Rates {
    pub flow_rate: f64,
    pub heat_flow_rate: f64,
    pub shear_stress: f64,
}

/// A rate's description, and where it is kept.
pub type Column = (Quantity, fn(&Rates) -> f64);

impl Rates {
    /// Those that a case has.
    pub fn columns(params: &Params) -> &'static [Column] {
        const ALL: [Column; 3] = [
            (Quantity::dimensionless("flow_rate", "flow rate"), |rates| rates.flow_rate),
            (Quantity::dimensionless("heat_flow_rate", "heat flow rate"), |rates| rates.heat_flow_rate),
            (Quantity::dimensionless("shear_stress", "shear stress"), |rates| rates.shear_stress),
        ];
        &ALL[..2 + usize::from(params.drive == Drive::Wall)]
    }
}

/// What a checkpoint keeps of one δ.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Solution {
    /// Release 0.1 did not store it.
    pub delta: Option<f64>,
    #[serde(flatten)]
    pub rates: Rates,
    pub iterations: u64,
    pub converged: bool,
    /// Of the fields.
    pub hash: u64,
}

/// A step's part of the checksum.
pub fn hash(step: usize, fields: &[f64]) -> u64 {
    let indexed = fields.iter().zip((step * fields.len()) as u64..);
    indexed.fold(0, |sum, (&value, index)| sum.wrapping_add(cell_hash(value, index)))
}

/// One solution for each δ of the output, from one for each step. Those that were too dense to solve follow the slip limit.
pub fn of_deltas(params: &Params, solved: &[Solution]) -> Vec<Solution> {
    let placed = params.steps.iter().filter(|step| step.place.is_some()).count();
    let extrapolated = params.deltas[placed..].iter().map(|delta| {
        let ([low, high], [from, to]) =
            ([0, 1].map(|n| solved[placed + n]), [0, 1].map(|n| params.steps[placed + n].delta));
        let slope = (high.rates.flow_rate - low.rates.flow_rate) / (to - from);
        let flow_rate = high.rates.flow_rate + slope * (delta - to);
        let rates = Rates { flow_rate, heat_flow_rate: f64::NAN, shear_stress: 0.0 };
        Solution { rates, converged: low.converged && high.converged, ..Solution::default() }
    });
    solved[..placed].iter().copied().chain(extrapolated).collect()
}

/// The lists over δ, as far as `solutions` go.
pub fn lists(params: &Params, solutions: &[Solution]) -> Results {
    let list = |value: &dyn Fn(&Solution) -> Value| solutions.iter().map(value).collect::<Value>();
    let mut results = Results::from_iter([
        ("solver".into(), params.scheme.method.name().into()),
        ("collision".into(), if params.is_shakhov { "shakhov" } else { "bgk" }.into()),
        ("delta".into(), params.deltas[..solutions.len()].into()),
    ]);
    for (quantity, rate) in Rates::columns(params) {
        results.insert(quantity.name.into(), list(&|solution| rate(&solution.rates).into()));
    }
    results.insert("iterations".into(), list(&|solution| solution.iterations.into()));
    results.insert("converged".into(), list(&|solution| solution.converged.into()));
    results
}

/// A channel's flows, from one solution for each δ of the output. It refuses those that are not slow.
pub fn flows(params: &Params, channel: &Channel, solutions: &[Solution]) -> Result<Vec<Flow>> {
    // By reciprocity, the creep is the opposite of the heat flow that pressure drives.
    let rates: Vec<[f64; 2]> =
        solutions.iter().map(|found| [found.rates.flow_rate, -found.rates.heat_flow_rate]).collect();
    let flows = if channel.has_table() {
        let table = Table::new(&params.deltas, &rates);
        channel.flows(&|delta| table.at(delta))
    } else {
        // The quadrature asks for the very values that it has had solved.
        channel.flows(&|delta| rates[params.deltas.partition_point(|&solved| solved < delta)])
    };
    // An unconverged run says that it is, and writes what it has.
    if solutions.iter().all(|solution| solution.converged) {
        if let Some(cause) = Flow::refusal(&flows) {
            return Err(Error::refused(format!("gas.channel: {cause}")));
        }
        if !channel.columns().iter().all(|(_, value)| flows.iter().all(|flow| value(flow).is_finite())) {
            let remedy = "check the units, and remove any run.solver, gas.speeds and gas.angles";
            return Err(Error::failed(format!("the channel's flow is not finite; {remedy}")));
        }
    }
    Ok(flows)
}

pub fn of_channel(channel: &Channel, flows: &[Flow]) -> Results {
    let pressures = channel.is_listed.then(|| (MEAN_PRESSURE.name.into(), channel.mean_pressures().into()));
    let columns = channel.columns().into_iter().map(|(quantity, value)| {
        (
            quantity.name.into(),
            if channel.is_listed { flows.iter().map(value).collect() } else { value(&flows[0]).into() },
        )
    });
    pressures.into_iter().chain(columns).collect()
}
