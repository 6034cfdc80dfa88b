//! The pressure along a channel whose temperature is linear, and the mass flow that meets both ends' pressures.

use super::{Channel, FlowRates};

/// Of the steps along the channel, which are even in t = ln(z/(L − z)). Next to a vacuum, a dense gas's pressure grows as
/// √z from within 1/δ² of the end, so they start very short.
const FIRST_STEP: i32 = -180;
const LAST_STEP: i32 = 50;
const STEP: f64 = 0.2;
const TOLERANCE: f64 = 1e-12;
const MOST_SHOTS: usize = 200;

/// How far the pressure rises from `pressure` at one end to the other, while `flow` comes toward that first end.
/// A dense gas's creep changes only the last digits of the pressure, so the rise is what is integrated, by Runge and Kutta's rule.
fn rise(channel: &Channel, rates: FlowRates<'_>, end: usize, pressure: f64, flow: f64) -> f64 {
    let (start, warming) =
        (channel.temperatures[end], channel.temperatures[1 - end] - channel.temperatures[end]);
    let slope = |z: f64, rise: f64| {
        let (pressure, temperature) = (pressure + rise, start + warming * z);
        let [of_pressure, of_creep] = rates(channel.rarefaction(pressure.max(0.0), temperature));
        let drag = flow * channel.speed(temperature) * channel.length / (channel.area * channel.height);
        (of_creep * pressure * warming / temperature + drag) / of_pressure
    };
    let stops = (FIRST_STEP..=LAST_STEP).map(|n| 1.0 / (1.0 + libm::exp(-STEP * f64::from(n))));
    let step = |(z, rise): (f64, f64), next: f64| {
        let (h, middle) = (next - z, z.midpoint(next));
        let k1 = slope(z, rise);
        let k2 = slope(middle, rise + h / 2.0 * k1);
        let k3 = slope(middle, rise + h / 2.0 * k2);
        let k4 = slope(next, rise + h * k3);
        (next, rise + h / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4))
    };
    stops.chain([1.0]).fold((0.0, 0.0), step).1
}

/// The outlet's pressure over the inlet's, when creep and backflow cancel.
pub fn zero_flow_ratio(channel: &Channel, rates: FlowRates<'_>, inlet: f64) -> f64 {
    1.0 + rise(channel, rates, 0, inlet, 0.0) / inlet
}

/// From the inlet to the outlet. `permeance` is roughly the flow for each Pa of pressure drop.
pub fn mass_flow(channel: &Channel, rates: FlowRates<'_>, pressures: [f64; 2], permeance: f64) -> f64 {
    // From the lower pressure, no shot runs into a vacuum.
    let low = usize::from(pressures[1] < pressures[0]);
    let excess =
        |flow| rise(channel, rates, low, pressures[low], flow) - (pressures[1 - low] - pressures[low]);
    let toward_low = root(&excess, permeance);
    // Adding zero removes the sign of a flow that vanishes.
    (if low == 1 { toward_low } else { -toward_low }) + 0.0
}

/// The root of a rising function whose slope is roughly 1/`reach`, by the Illinois method (Dowell and Jarratt 1971).
fn root(function: &dyn Fn(f64) -> f64, reach: f64) -> f64 {
    let at = |x: f64| (x, function(x));
    let mut older = at(0.0);
    let (mut newer, scale) = (at(-older.1 * reach), older.1.abs());
    for _ in 0..MOST_SHOTS {
        if newer.1.abs() <= TOLERANCE * scale || (newer.0 - older.0).abs() <= TOLERANCE * newer.0.abs() {
            return newer.0;
        }
        if newer.1.signum() == older.1.signum() {
            // The two do not yet enclose the root.
            (older, newer) = (newer, at(2.0 * newer.0));
            continue;
        }
        let next = at(newer.0 - newer.1 * (newer.0 - older.0) / (newer.1 - older.1));
        older = if next.1.signum() == newer.1.signum() { (older.0, older.1 / 2.0) } else { newer };
        newer = next;
    }
    f64::NAN
}
