//! What a run can write, and the `[output]` keys that choose from it.

use super::design::Unit;
use super::params::{Method, Params};
use halite_base::Result;
use halite_case::Section;
use halite_case::tables::{OUTPUT_KEYS, OutputKeys};
use halite_grid::{Grid, Precision};
use halite_output::{Array, ArrayAxis, Contents, NamedAxis, Quantity, Support};

type Text = &'static str;

const fn on_cells(name: Text, long_name: Text, units: Text) -> Quantity {
    Quantity { support: Support::Cells, ..Quantity::new(name, long_name, units) }
}

const fn along(axis: Text, name: Text, long_name: Text, units: Text) -> Quantity {
    Quantity { axis: Some(axis), ..Quantity::new(name, long_name, units) }
}

const EITHER_UNIT: Text = "K or degC";

pub const TEMPERATURE: Quantity = Quantity::new("temperature", "temperature", EITHER_UNIT);
/// What a checkpoint stores.
pub const RISE: Quantity =
    Quantity::new("temperature_rise", "temperature less the reference; 0 where no node exists", "K");
pub const ASIDE_RISE: Quantity =
    Quantity::new("aside_temperature_rise", "the same, of the solve for a bound or for another axis", "K");
pub const REFERENCE: Quantity =
    Quantity::new("reference_temperature", "what temperature_rise is measured from", EITHER_UNIT);
pub const MATERIAL: Quantity = Quantity {
    is_whole: true,
    ..on_cells("material", "material, counted in the case's order; -1 is unpainted", "1")
};
pub const FLUXES: [Quantity; 3] = [
    on_cells("heat_flux_x", "heat flux along x", "W m-2"),
    on_cells("heat_flux_y", "heat flux along y", "W m-2"),
    on_cells("heat_flux_z", "heat flux along z", "W m-2"),
];
pub const PROBES: Quantity = along("probe", "probe_temperature", "temperature at the probe", EITHER_UNIT);
pub const FLOWS: Quantity = along("boundary", "heat_flow", "heat flow into the body", "W");
pub const REPORT: [Quantity; 2] = [
    Quantity { is_whole: true, ..along("report", "report_iteration", "iterations done", "1") },
    along("report", "report_measure", "the measure that stops the solver", "1"),
];

/// The keys, and what `fields.h5` stores. `precision` is the case's.
pub fn read(root: &mut Section<'_>, params: &Params, precision: Precision) -> Result<(OutputKeys, Contents)> {
    let (design, grid, is_transient) = (&params.design, params.grid, params.transient.is_some());
    let table = root.table("output", &OUTPUT_KEYS)?;
    let has_frames = is_transient || table.has("every");
    if !is_transient {
        let needed = "run.dt, which makes a case transient";
        table.refuse_unused(&["interval", "series_every"], needed)?;
        if !has_frames && table.integer("compression")?.is_some_and(|level| level != 0) {
            table.refuse_unused(&["compression"], "frames, which output.every asks for")?;
        }
        OutputKeys::refuse_fields(root, &[PROBES.name, FLOWS.name], needed)?;
    }
    let [temperature, at_probes] = [TEMPERATURE, PROBES].map(|quantity| in_unit(params, quantity));
    let changing = [&[temperature], grid.used(&FLUXES)].concat();
    let (fields, final_fields) = if has_frames { (changing, Vec::new()) } else { (Vec::new(), changing) };
    let probes = design.probes.iter().map(|probe| probe.0.clone()).collect();
    let boundaries = design.boundaries().map(|entry| entry.name.clone()).collect();
    let named_axes = vec![
        NamedAxis { name: "probe", long_name: "probe", names: probes },
        NamedAxis { name: "boundary", long_name: "boundary or fixed region", names: boundaries },
    ];
    let flows = if grid.dimensions == 2 { Quantity { units: "W m-1", ..FLOWS } } else { FLOWS };
    let series = [at_probes, flows].into_iter().zip(&named_axes);
    let series = series.filter(|(_, axis)| is_transient && !axis.names.is_empty());
    let contents = Contents {
        has_frames,
        fields,
        final_fields,
        constant_fields: vec![MATERIAL],
        series: series.map(|(series, _)| series).collect(),
        final_lists: if params.method == Method::Explicit { Vec::new() } else { REPORT.to_vec() },
        named_axes,
        ..empty(params)
    };
    let output = OutputKeys::read(root, &contents.choices(), precision)?;
    Ok((output.clone(), contents.chosen(&output)))
}

/// What a checkpoint stores, while an `aside` on that grid is under way or none is.
pub fn state(params: &Params, aside: Option<Grid>) -> Contents {
    let mut state = empty(params);
    (state.fields, state.frame_scalars) = (vec![RISE], vec![in_unit(params, REFERENCE)]);
    if let Some(grid) = aside {
        let axes = [("aside_z", grid.shape[2]), ("aside_y", grid.shape[1]), ("aside_x", grid.shape[0])];
        state.array_axes = axes.map(|(name, count)| ArrayAxis::bare(name, count)).into();
        state.arrays.push(Array {
            quantity: ASIDE_RISE,
            axes: axes.map(|it| it.0).into(),
            is_complex: false,
        });
    }
    state
}

fn empty(params: &Params) -> Contents {
    Contents::empty(params.grid, params.precision, ["m", params.transient.map_or("1", |_| "s")])
}

fn in_unit(params: &Params, temperature: Quantity) -> Quantity {
    let units =
        params.design.unit.map_or(EITHER_UNIT, |unit| if unit == Unit::Kelvin { "K" } else { "degC" });
    Quantity { units, ..temperature }
}
