//! `[gas.channel]`: isothermal flow between two pressures, in SI units.

use super::deltas::check_precision;
use halite_base::Result;
use halite_case::{Limit, Section};
use halite_grid::Precision;
use halite_numerics::legendre;

const GAS_CONSTANT: f64 = 8.314462618;
const ROOM_TEMPERATURE: f64 = 293.15;
const MAX_POINTS: u64 = 1024;
const KEYS: [&str; 8] = [
    "length",
    "inlet_pressure",
    "outlet_pressure",
    "species",
    "molar_mass",
    "viscosity",
    "temperature",
    "points",
];

/// Molar mass in g/mol; viscosity at room temperature in µPa s; and the power of the temperature that it grows with.
const SPECIES: [(&str, [f64; 3]); 9] = [
    ("helium", [4.002602, 19.61, 0.69]),
    ("argon", [39.948, 22.29, 0.81]),
    ("krypton", [83.798, 24.92, 0.88]),
    ("xenon", [131.293, 22.65, 0.94]),
    ("hydrogen", [2.01588, 8.796, 0.69]),
    ("nitrogen", [28.0135, 17.52, 0.75]),
    ("oxygen", [31.9988, 20.25, 0.78]),
    ("air", [28.9655, 18.19, 0.76]),
    ("carbon_dioxide", [44.0098, 14.67, 0.94]),
];

#[derive(Clone, Debug)]
pub struct Channel {
    pub length: f64,
    pub pressure_drop: f64,
    /// v₀ = √(2RT/M).
    pub speed: f64,
    /// At the pressures of a quadrature that crowds them towards the outlet, where the flow rate changes fastest.
    pub deltas: Vec<f64>,
    pub weights: Vec<f64>,
    pub warnings: Vec<String>,
}

impl Channel {
    pub(super) fn read(gas: &mut Section<'_>, height: f64, precision: Precision) -> Result<Self> {
        let mut table = gas.table("channel", &KEYS)?;
        let required = |key, limit, units| {
            let missing = || table.refuse(key, format_args!("is missing; give it in {units}"));
            table.number(key, limit)?.ok_or_else(missing)
        };
        let (length, inlet) =
            (required("length", Limit::Positive, "m")?, required("inlet_pressure", Limit::Positive, "Pa")?);
        let outlet = required("outlet_pressure", Limit::NotNegative, "Pa")?;
        if inlet <= outlet {
            return Err(table.refuse("inlet_pressure", "must be above outlet_pressure; swap them"));
        }
        let temperature = table.number_or("temperature", Limit::Positive, ROOM_TEMPERATURE)?;
        let species = table.word("species", &SPECIES.map(|species| species.0))?.map(|n| SPECIES[n].1);
        let property = |key, tabled: Option<f64>| {
            let missing = "is missing; give a `species`, or `molar_mass` in kg/mol and `viscosity` in Pa s";
            table.number(key, Limit::Positive)?.or(tabled).ok_or_else(|| table.refuse(key, missing))
        };
        let molar_mass = property("molar_mass", species.map(|[grams, ..]| grams / 1e3))?;
        let warming = temperature / ROOM_TEMPERATURE;
        let viscosity =
            property("viscosity", species.map(|[_, micro, power]| micro / 1e6 * libm::pow(warming, power)))?;
        let speed = (2.0 * GAS_CONSTANT * temperature / molar_mass).sqrt();

        let checks = [
            (
                length < 20.0 * height,
                "the channel is under 20 times as long as it is high, and end effects, which lower the flow, are ignored; take the result as an upper bound",
            ),
            (molar_mass > 1.0, "gas.channel.molar_mass is above that of any gas; give it in kg/mol"),
            (viscosity > 1e-3, "gas.channel.viscosity is above that of any gas; give it in Pa s"),
            (
                !table.has("viscosity") && !(250.0..=450.0).contains(&temperature),
                "the tabled viscosities hold from 250 to 450 K; check that gas.channel.temperature is in kelvin, or give a viscosity",
            ),
        ];
        let warnings = checks.into_iter().filter(|check| check.0).map(|check| check.1.into()).collect();

        let point = |(node, weight): (f64, f64)| {
            let t = (1.0 + node) / 2.0;
            ((outlet + (inlet - outlet) * t.powi(3)) * height / (viscosity * speed), 1.5 * t * t * weight)
        };
        let points = table.count_or("points", 1..=MAX_POINTS, 16)? as usize;
        let (deltas, weights): (Vec<f64>, _) = legendre::nodes(points).into_iter().map(point).unzip();
        if !deltas.iter().all(|delta| delta.is_normal()) {
            return Err(table.refuse("inlet_pressure", "makes a δ that is 0 or not finite; check the units"));
        }
        check_precision(&table, "inlet_pressure", deltas[points - 1], precision)?;
        Ok(Self { length, pressure_drop: inlet - outlet, speed, deltas, weights, warnings })
    }
}
