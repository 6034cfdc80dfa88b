//! Its pictures, its benchmarks, and how it scales.

use std::f64::consts::{FRAC_2_SQRT_PI, SQRT_2};

use super::outputs::FIELDS;
use super::params::{Method, Params};
use crate::channel::MEAN_PRESSURE;
use halite_grid::{X, Y};
use halite_model::study::{Growth, Known, Scaling, Sizing, Workload};
use halite_output::figure::{Curves, Figure, Image, Palette, Panel};

/// Of a square duct at δ = 10, on a fine grid.
const FLOW_RATE: f64 = 1.3175;

pub fn figures(_: &toml::Value) -> Vec<Figure> {
    let rate = |name, label| Panel::Results {
        names: ["delta", name],
        labels: ["rarefaction δ", label],
        is_log: [true, name == "flow_rate"],
    };
    let profiles = FIELDS
        .map(|field| Panel::Curves(Curves { family: Some("delta"), ..Curves::new(&[field.name], "x") }));
    let sections = FIELDS.map(|field| Panel::Image(Image::new(field.name, ["x", "y"], Palette::Viridis)));
    let curve = |name, label, is_log| Panel::Results {
        names: [MEAN_PRESSURE.name, name],
        labels: ["mean pressure (Pa)", label],
        is_log: [true, is_log],
    };
    let figures = [
        Figure::new(
            "channel",
            "The channel against its pressure",
            [
                Panel::Either(vec![
                    curve("conductance", "conductance (m³/s)", true),
                    curve("mass_flow", "mass flow (kg/s)", false),
                ]),
                curve("zero_flow_pressure_ratio", "outlet over inlet pressure", false),
            ],
        ),
        Figure::new(
            "flow-rate",
            "Flow rates against the rarefaction",
            [rate("flow_rate", "flow rate"), rate("heat_flow_rate", "heat flow rate")],
        ),
        Figure::new("profiles", "Profiles", profiles),
        Figure::new("section", "Cross-section", sections),
    ];
    figures
        .map(|figure| Figure {
            frame_axes: &["delta"],
            awaits: Some("flow_rate"),
            labels: &[("velocity", "velocity (dimensionless)"), ("heat_flux", "heat flux (dimensionless)")],
            ..figure
        })
        .into()
}

pub fn scaling(params: &Params) -> Scaling {
    Scaling {
        steps: None,
        has_same_bits: false,
        growing_axes: if params.grid.dimensions == 2 { &[Y, X] } else { &[X] },
        growth: Growth::Refine { dt_power: 0 },
        imbalance: Some(match params.scheme.method {
            Method::Chords => {
                "ranks share only the values of δ, and the chords' work does not grow with the lattice"
            }
            _ => "ranks share the rays, but each sums the moments of the whole lattice, which grows",
        }),
        is_projectable: false,
    }
}

/// Without collisions, the flow rate of a square duct has a closed form.
fn free_molecular(tolerance: f64) -> Known {
    let flow_rate = FRAC_2_SQRT_PI * (SQRT_2.ln_1p() - (SQRT_2 - 1.0) / 3.0);
    Known { set: vec!["gas.delta=0".into()], results: vec![("flow_rate", flow_rate)], tolerance }
}

pub fn workloads(sizing: &Sizing) -> Vec<Workload> {
    let (side, speeds) = if sizing.is_on_gpu {
        (sizing.side(256), sizing.side(128))
    } else {
        (sizing.side(128), sizing.side(32))
    };
    let workload = |solver| {
        let case = format!(
            "model = 'gas'\ngrid.shape = [{side}, {side}]\nrun.solver = '{solver}'\ngas = {{ delta = 10, speeds = {speeds}, angles = {} }}",
            4 * sizing.side(32)
        );
        // The errors of the lattice and of the speeds.
        let tolerance = 10.0 / side.pow(2) as f64 + 0.5 / speeds.pow(2) as f64 + 1e-4;
        let dense = Known { set: Vec::new(), results: vec![("flow_rate", FLOW_RATE)], tolerance };
        let mut workload =
            Workload::new("gas", format!("{}^2 nodes, {speeds} speeds, {solver}", side + 1), case, dense);
        workload.known.push(free_molecular(tolerance));
        workload
    };
    ["source", "accelerated"].map(workload).into()
}
