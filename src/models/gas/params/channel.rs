//! `[gas.channel]`: the keys of a channel in SI units.

use super::height;
use crate::channel::Channel;
use crate::section::CrossSection;
use halite_base::Result;
use halite_case::{Limit, Section};
use halite_grid::Grid;

const ROOM_TEMPERATURE: f64 = 293.15;
/// A lower temperature is more likely in degrees Celsius than in kelvin.
const MOST_CELSIUS: f64 = 60.0;
const MAX_POINTS: u64 = 1024;
/// Of a gas that is not in the table. Hard spheres have 0.5, and Maxwell's molecules 1.
const VISCOSITY_EXPONENT: f64 = 0.75;
const MAX_VISCOSITY_EXPONENT: f64 = 1.5;
const PRESSURES: [&str; 2] = ["inlet_pressure", "outlet_pressure"];
const TEMPERATURES: [&str; 2] = ["inlet_temperature", "outlet_temperature"];
const KEYS: [&str; 12] = [
    "length",
    "inlet_pressure",
    "outlet_pressure",
    "species",
    "molar_mass",
    "viscosity",
    "viscosity_exponent",
    "temperature",
    "inlet_temperature",
    "outlet_temperature",
    "ends",
    "points",
];

/// The first so many species are single atoms.
const NOBLE_GASES: usize = 4;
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

pub fn read(
    gas: &mut Section<'_>,
    grid: &Grid,
    section: &CrossSection,
    max_delta: f64,
    warnings: &mut Vec<String>,
) -> Result<Channel> {
    let mut table = gas.table("channel", &KEYS)?;
    let length = table.number("length", Limit::Positive)?;
    let length = length.ok_or_else(|| table.refuse("length", "is missing; give it in m"))?;
    let (temperatures, is_heated) = read_temperatures(&mut table)?;
    let (pressures, is_listed) = read_pressures(&table, is_heated)?;
    let [molar_mass, viscosity, viscosity_exponent] = read_gas(&mut table, temperatures[0], is_heated)?;
    let has_ends = table.flag("ends")?.unwrap_or(true);
    table.record("ends", has_ends);
    let channel = Channel {
        length,
        height: height(grid),
        area: section.area() * height(grid).powi(grid.dimensions as i32),
        radius: section.radius() * height(grid),
        pressures,
        is_listed,
        temperatures,
        is_heated,
        molar_mass,
        viscosity,
        viscosity_exponent,
        has_ends,
        points: table.count_or("points", 1..=MAX_POINTS, 16)? as usize,
    };

    if has_ends && length < channel.radius {
        let cause = "is under half of the hydraulic diameter, which makes an orifice, and the model holds only for channels; \
                     check that it is in m, or for a piece of a longer line set ends = false";
        return Err(table.refuse("length", cause));
    }
    let deltas = channel.deltas(max_delta);
    if deltas.is_empty() || !deltas.iter().all(|delta| delta.is_normal()) {
        return Err(table.refuse("inlet_pressure", "makes a δ that is 0 or not finite; check the units"));
    }
    if let Some(cause) = channel.certain_refusal() {
        return Err(table.refuse("inlet_pressure", cause));
    }
    // Between plates the flow rate depends on δ however small it is.
    let needs_viscosity = grid.dimensions == 1 || !channel.is_free_molecular();
    let is_doubtful = |end: &f64| *end < MOST_CELSIUS || (needs_viscosity && !(250.0..=450.0).contains(end));
    let is_molecular =
        table.word("species", &SPECIES.map(|species| species.0))?.is_some_and(|n| n >= NOBLE_GASES);
    let checks = [
        (
            is_molecular && is_heated && needs_viscosity,
            "the kinetic equations are those of single atoms, and so overrate the creep of this gas of molecules",
        ),
        (molar_mass > 1.0, "gas.channel.molar_mass is above that of any gas; give it in kg/mol"),
        (viscosity > 1e-3, "gas.channel.viscosity is above that of any gas; give it in Pa s"),
        (
            !table.has("viscosity") && temperatures.iter().any(is_doubtful),
            "the tabled viscosities hold from 250 to 450 K; check that the channel's temperatures are in kelvin, or give a viscosity",
        ),
    ];
    warnings.extend(checks.into_iter().filter(|check| check.0).map(|check| check.1.into()));
    Ok(channel)
}

/// Also says whether each end has its own.
fn read_temperatures(table: &mut Section<'_>) -> Result<([f64; 2], bool)> {
    TEMPERATURES.iter().try_for_each(|key| table.refuse_both("temperature", key))?;
    let [inlet, outlet] = TEMPERATURES.map(|key| table.number(key, Limit::Positive));
    let missing = match (inlet?, outlet?) {
        (Some(inlet), Some(outlet)) => return Ok(([inlet, outlet], true)),
        (None, None) => {
            return Ok(([table.number_or("temperature", Limit::Positive, ROOM_TEMPERATURE)?; 2], false));
        }
        (None, _) => TEMPERATURES[0],
        (_, None) => TEMPERATURES[1],
    };
    Err(table.refuse(missing, "is missing; give both ends' temperatures in K, or one `temperature`"))
}

/// The pairs, and whether they were listed. A single number goes with each entry of the other end's list.
fn read_pressures(table: &Section<'_>, is_heated: bool) -> Result<(Vec<[f64; 2]>, bool)> {
    let items = PRESSURES.map(|key| table.one_or_more(key));
    let (is_list, count) =
        ([0, 1].map(|end| items[end] != [PRESSURES[end]]), items[0].len().max(items[1].len()));
    if let Some(end) = (0..2).find(|&end| items[end].is_empty()) {
        return Err(table.refuse(PRESSURES[end], "is missing or empty; give one pressure in Pa, or a list"));
    }
    if is_list == [true; 2] && items[0].len() != items[1].len() {
        let cause = format_args!("must be one number, or a list of {} like inlet_pressure", items[0].len());
        return Err(table.refuse(PRESSURES[1], cause));
    }
    let pair = |n: usize| {
        let [inlet_key, outlet_key] = [0, 1].map(|end| &items[end][if is_list[end] { n } else { 0 }]);
        let inlet = table.number(inlet_key, Limit::Positive)?.unwrap_or_default();
        let outlet = table.number(outlet_key, Limit::NotNegative)?.unwrap_or_default();
        if inlet < outlet && !is_heated {
            return Err(table.refuse(inlet_key, format_args!("must be at or above {outlet_key}; swap them")));
        }
        Ok([inlet, outlet])
    };
    Ok(((0..count).map(pair).collect::<Result<_>>()?, is_list.contains(&true)))
}

/// The molar mass, the viscosity at the inlet, and its exponent.
fn read_gas(table: &mut Section<'_>, inlet_temperature: f64, is_heated: bool) -> Result<[f64; 3]> {
    let species = table.word("species", &SPECIES.map(|species| species.0))?.map(|n| SPECIES[n].1);
    let property = |key, tabled: Option<f64>| {
        let missing = "is missing; give a `species`, or `molar_mass` in kg/mol and `viscosity` in Pa s";
        table.number(key, Limit::Positive)?.or(tabled).ok_or_else(|| table.refuse(key, missing))
    };
    let molar_mass = property("molar_mass", species.map(|[grams, ..]| grams / 1e3))?;
    let warming = inlet_temperature / ROOM_TEMPERATURE;
    let viscosity =
        property("viscosity", species.map(|[_, micro, power]| micro / 1e6 * libm::pow(warming, power)))?;
    if !is_heated {
        table.refuse_unused(&["viscosity_exponent"], "an inlet_temperature and an outlet_temperature")?;
    }
    let tabled = species.map_or(VISCOSITY_EXPONENT, |[.., power]| power);
    let exponent = table.number("viscosity_exponent", Limit::NotNegative)?.unwrap_or(tabled);
    if exponent > MAX_VISCOSITY_EXPONENT {
        return Err(table.mistyped("viscosity_exponent", &format!("at most {MAX_VISCOSITY_EXPONENT}")));
    }
    Ok([molar_mass, viscosity, exponent])
}
