//! The keys of the flow.

use super::refuse_or_warn_unused;
use crate::flow::{Advection, Flow, Oscillation, Unsteady};
use crate::schedule::Schedule;
use halite_base::Result;
use halite_case::{Field, Limit, Section};
use halite_grid::{Grid, X, Y};

/// The keys that set the melt in motion.
const CAUSES: [&str; 3] = ["shear_rate", "oscillation", "shear_strain"];

pub fn read(
    table: &mut Section<'_>,
    grid: Grid,
    dt: f64,
    walls: &[Option<[Field; 2]>; 3],
    stored_offset: Option<f64>,
    warnings: &mut Vec<String>,
) -> Result<Flow> {
    let unsteady = read_unsteady(table, dt)?;
    let is_formula = matches!(unsteady, Some(Unsteady::Formula(_)));
    if table.text("shear_rate").is_ok_and(|text| text.is_some_and(|formula| formula.contains('t'))) {
        return Err(table.refuse(
            "shear_rate",
            "is a number; for a rate that changes, give its integral as shear_strain",
        ));
    }
    let has_rate = table.has("shear_rate");
    let rate = if is_formula { 0.0 } else { table.number_or("shear_rate", Limit::Any, 0.0)? };
    let flows = rate != 0.0 || unsteady.is_some();
    if !flows {
        let dependents = ["shear_start", "shear_origin", "advection"];
        refuse_or_warn_unused(table, ("shear_rate", has_rate), &dependents, warnings)?;
    }
    let schemes = [("quartic", Advection::Quartic), ("centered", Advection::Centered)];
    let (mut start, mut origin, mut advection) = (0.0, grid.shape[Y] as f64 / 2.0, None);
    if (flows && !is_formula) || table.has("shear_start") {
        start = table.number_or("shear_start", Limit::NotNegative, start)?;
    }
    if flows || table.has("shear_origin") {
        origin = table.number_or("shear_origin", Limit::Any, origin)?;
    }
    if flows || table.has("advection") {
        advection = Some(table.choice("advection", &schemes)?).filter(|_| flows);
    }
    if walls[X].is_some() && flows {
        let key = CAUSES.into_iter().rfind(|key| table.has(key)).expect("some key causes the flow");
        return Err(table.refuse(key, "the flow runs along x, so it cannot meet walls.x; remove one"));
    }
    let slides = walls[Y].is_none();
    if !slides && table.has("oscillation") {
        warnings.push(
            "the moduli will be NaN, as there is no stress between y walls; remove walls.y to measure them"
                .into(),
        );
    }
    let offset = read_offset(table, stored_offset.filter(|_| slides), warnings)?;
    if offset != 0.0 && (walls[X].is_some() || !slides) {
        let cause = "an offset needs periodic x and y; set it to 0, or remove those walls";
        return Err(table.refuse("shear_offset", format_args!("is {offset}, but {cause}")));
    }
    let first_step = (start / dt).round() as u64;
    Ok(Flow { grid, dt, rate, unsteady, first_step, origin, offset, advection, slides })
}

fn read_offset(table: &mut Section<'_>, stored: Option<f64>, warnings: &mut Vec<String>) -> Result<f64> {
    let offset = table.number_or("shear_offset", Limit::Any, stored.unwrap_or(0.0))?;
    if let Some(stored) = stored.filter(|&stored| stored != offset) {
        warnings.push(format!(
            "copolymer.shear_offset is {offset}, but the initial frame has {stored}; unset the key to continue that state"
        ));
    }
    Ok(offset)
}

fn read_unsteady(table: &mut Section<'_>, dt: f64) -> Result<Option<Unsteady>> {
    if table.has("shear_strain") {
        for replaced in ["shear_rate", "shear_start", "oscillation"] {
            table.refuse_both("shear_strain", replaced)?;
        }
        return match Schedule::read(table, "shear_strain", Limit::Any, 0.0, 0)? {
            Schedule::Constant(_) => {
                let remedy = "give a formula in t, such as \"min(t/1000, 0.5)\"";
                Err(table
                    .refuse("shear_strain", format_args!("never changes, so nothing would flow; {remedy}")))
            }
            strain => Ok(Some(Unsteady::Formula(strain))),
        };
    }
    if !table.has("oscillation") {
        return Ok(None);
    }
    let table = table.table("oscillation", &["amplitude", "period"])?;
    let required = |key, limit| {
        let missing =
            || table.refuse(key, "is missing; write oscillation = { amplitude = 0.05, period = 320 }");
        table.number(key, limit)?.ok_or_else(missing)
    };
    let (amplitude, period) = (required("amplitude", Limit::Any)?, required("period", Limit::Positive)?);
    if amplitude == 0.0 {
        return Err(table.refuse(
            "amplitude",
            "is 0, which gives no moduli; give the greatest strain, or remove the table",
        ));
    }
    Ok(Some(Unsteady::Oscillation(Oscillation { amplitude, steps: ((period / dt).round() as u64).max(1) })))
}
