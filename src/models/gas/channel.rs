//! The flow through a channel in SI units, from the flow rates of its section.
//!
//! With G_P and G_T the flow rates of the two drives, and with δ and v₀ as they are at each z,
//!
//! ```text
//! ṁ = (AH/v₀) (G_T (p/T) dT/dz − G_P dp/dz)
//! ```

mod shooting;
mod slow_flow;
mod table;

use std::f64::consts::{PI, SQRT_2};

pub use self::table::Table;
use halite_numerics::legendre;
use halite_output::Quantity;

const GAS_CONSTANT: f64 = 8.314462618;

/// G_P and G_T as functions of δ.
pub type FlowRates<'a> = &'a dyn Fn(f64) -> [f64; 2];

/// All in SI units. Pairs list the inlet, and then the outlet.
#[derive(Clone, Debug)]
pub struct Channel {
    pub length: f64,
    /// H.
    pub height: f64,
    pub area: f64,
    /// Twice the area over the perimeter.
    pub radius: f64,
    pub pressures: Vec<[f64; 2]>,
    /// Whether the case lists its pressures, so that the results are lists too.
    pub is_listed: bool,
    pub temperatures: [f64; 2],
    /// Whether the case gives each end its own temperature.
    pub is_heated: bool,
    pub molar_mass: f64,
    /// At the inlet.
    pub viscosity: f64,
    pub viscosity_exponent: f64,
    /// Whether it opens into vessels, and is not a piece of a longer line.
    pub has_ends: bool,
    /// Of the quadrature between two pressures.
    pub points: usize,
}

/// Between one pair of pressures.
pub struct Flow {
    pressures: [f64; 2],
    mean_flow_rate: f64,
    end_factor: f64,
    mass_flow: f64,
    throughput: f64,
    /// Of an isothermal channel.
    conductance: f64,
    /// Of a heated one.
    zero_flow_pressure_ratio: f64,
    reynolds: f64,
    /// The share of the pressure drop that would go into speeding the gas up.
    inertia: f64,
}

/// A result of a channel, and where a flow has it.
pub type Column = (Quantity, fn(&Flow) -> f64);

pub const MEAN_PRESSURE: Quantity = Quantity::new("mean_pressure", "mean of the two end pressures", "Pa");

impl Channel {
    /// v₀ = √(2RT/M).
    fn speed(&self, temperature: f64) -> f64 {
        (2.0 * GAS_CONSTANT * temperature / self.molar_mass).sqrt()
    }

    fn viscosity_at(&self, temperature: f64) -> f64 {
        self.viscosity * libm::pow(temperature / self.temperatures[0], self.viscosity_exponent)
    }

    /// δ.
    fn rarefaction(&self, pressure: f64, temperature: f64) -> f64 {
        pressure * self.height / (self.viscosity_at(temperature) * self.speed(temperature))
    }

    /// Whether its gas is so thin throughout that the viscosity hardly matters.
    pub fn is_free_molecular(&self) -> bool {
        let highest = self.pressures.iter().flatten().copied().fold(0.0, f64::max);
        self.temperatures.iter().all(|&end| self.rarefaction(highest, end) * self.radius / self.height < 0.01)
    }

    fn mean_temperature(&self) -> f64 {
        self.temperatures[0].midpoint(self.temperatures[1])
    }

    /// The values of δ between two pressures, ascending, with their weights in a mean. They crowd toward the lower
    /// pressure, where the flow rate changes fastest.
    fn quadrature(&self, [inlet, outlet]: [f64; 2]) -> impl Iterator<Item = (f64, f64)> {
        legendre::nodes(self.points).into_iter().map(move |(node, weight)| {
            let t = (1.0 + node) / 2.0;
            let pressure = inlet.min(outlet) + (inlet - outlet).abs() * t.powi(3);
            (self.rarefaction(pressure, self.mean_temperature()), 1.5 * t * t * weight)
        })
    }

    /// Whether it needs its flow rates at more δ than those of one quadrature, and so interpolates them.
    pub fn has_table(&self) -> bool {
        self.is_heated || !matches!(self.pressures[..], [[inlet, outlet]] if inlet > outlet)
    }

    /// The δ whose flow rates it needs, ascending. A table ends at `max_delta`.
    pub fn deltas(&self, max_delta: f64) -> Vec<f64> {
        if !self.has_table() {
            return self.quadrature(self.pressures[0]).map(|(delta, _)| delta).collect();
        }
        let [inlet, outlet] = self.temperatures;
        let deltas = |end: usize| self.pressures.iter().map(move |pair| self.rarefaction(pair[end], inlet));
        let least = |end: usize| deltas(end).fold(f64::INFINITY, f64::min);
        // Next to a vacuum, the gas below this takes up a negligible part of the channel.
        let thinnest = least(0).min(least(1)).max(1e-4 * least(0));
        let densest = deltas(0).chain(deltas(1)).fold(0.0, f64::max);
        // Temperature changes δ itself, and through the creep also the pressure.
        let margin = (inlet / outlet).max(outlet / inlet).powi(2);
        Table::nodes([thinnest / margin, densest * margin], max_delta)
    }

    /// The resistance of the two ends, as a length of channel in units of H·Ḡ. It passes from the formula of
    /// Santeler (1986) for free molecules to a viscous length of 1.36 radii in a tube.
    fn end_resistance(&self, pressure: f64) -> f64 {
        let slenderness = self.length / self.radius;
        let rarefaction = self.rarefaction(pressure, self.mean_temperature()) * self.radius / self.height;
        let free = PI.sqrt() * (1.0 + 7.0 * slenderness / (56.0 + 8.0 * slenderness));
        1.0 / (rarefaction / 5.44 + 0.75 - (0.75 - 1.0 / free) / (1.0 + 1.6 * rarefaction.sqrt()))
    }

    pub fn flows(&self, rates: FlowRates<'_>) -> Vec<Flow> {
        self.pressures.iter().map(|&pressures| self.flow(pressures, rates)).collect()
    }

    fn flow(&self, pressures @ [inlet, outlet]: [f64; 2], rates: FlowRates<'_>) -> Flow {
        let (temperature, speed) = (self.mean_temperature(), self.speed(self.mean_temperature()));
        let mean_flow_rate: f64 =
            self.quadrature(pressures).map(|(delta, weight)| weight * rates(delta)[0]).sum();
        let ends = self.height * mean_flow_rate * self.end_resistance(inlet.midpoint(outlet));
        let end_factor = self.length / (self.length + ends);
        let applied_factor = if self.has_ends { end_factor } else { 1.0 };

        // In kg/s for each Pa of an isothermal drop, before the ends take their share.
        let permeance = self.area * self.height * mean_flow_rate / (speed * self.length);
        let (inner_flow, zero_flow_pressure_ratio) = match self.is_heated {
            true => (
                shooting::mass_flow(self, rates, pressures, permeance),
                shooting::zero_flow_ratio(self, rates, inlet),
            ),
            false => (permeance * (inlet - outlet), 1.0),
        };
        let mass_flow = applied_factor * inner_flow;
        // RT/M at the inlet turns a mass into a pressure times a volume.
        let energy = self.speed(self.temperatures[0]).powi(2) / 2.0;
        let sonic_pressure = mass_flow.abs() * speed / (self.area * SQRT_2);
        Flow {
            pressures,
            mean_flow_rate,
            end_factor,
            mass_flow,
            throughput: mass_flow * energy,
            conductance: applied_factor * permeance * energy,
            zero_flow_pressure_ratio,
            reynolds: 2.0 * self.radius * mass_flow.abs() / (self.area * self.viscosity_at(temperature)),
            inertia: slow_flow::inertia(
                pressures,
                sonic_pressure,
                inner_flow.abs() / permeance,
                self.has_ends,
            ),
        }
    }

    /// Its results. Between plates the flows are for a meter of width.
    pub fn columns(&self) -> Vec<Column> {
        let last: Column = match self.is_heated {
            true => (
                Quantity::dimensionless(
                    "zero_flow_pressure_ratio",
                    "outlet over inlet pressure without net flow",
                ),
                |flow| flow.zero_flow_pressure_ratio,
            ),
            false => (Quantity::new("conductance", "conductance", "m3 s-1"), |flow| flow.conductance),
        };
        vec![
            (Quantity::dimensionless("mean_flow_rate", "mean flow rate"), |flow| flow.mean_flow_rate),
            (Quantity::dimensionless("end_factor", "share of the flow that the ends leave"), |flow| {
                flow.end_factor
            }),
            (Quantity::dimensionless("reynolds", "Reynolds number"), |flow| flow.reynolds),
            (Quantity::new("mass_flow", "mass flow from inlet to outlet", "kg s-1"), |flow| flow.mass_flow),
            (Quantity::new("throughput", "throughput", "Pa m3 s-1"), |flow| flow.throughput),
            last,
        ]
    }

    pub fn mean_pressures(&self) -> Vec<f64> {
        self.pressures.iter().map(|[inlet, outlet]| inlet.midpoint(*outlet)).collect()
    }
}
