//! Its pictures, its benchmarks, and how it scales.

use super::outputs::{
    DEPOSIT, DISCHARGE, ELEVATION, LAKE_DEPTH, LAYER_FRACTION, LAYER_THICKNESS, SAND_FRACTION,
};
use super::params::Params;
use halite_grid::{X, Y};
use halite_model::study::{Growth, Known, Scaling, Sizing, Steps, Twin, Workload};
use halite_output::figure::{Curves, Figure, Image, Layers, Overlay, Palette, Panel};

const BASIN: &str = "model = 'sediment'\ngrid.spacing = 1\n\
    sediment = { elevation = '0.5 + sin(x*y/1000)/2', sand_fraction = '0.5 + sin(x + 2*y)/2', \
    sand_diffusivity = '0.5 + sin(x + 2*y)/2', mud_diffusivity = '0.5 - sin(x + 2*y)/2' }";
/// Of a cell's step, with two fields read and written and two diffusivities read.
const WORK: [f64; 2] = [48.0, 60.0];
const FIXED_DT: f64 = 0.05;

pub fn figures(_: &toml::Value) -> Vec<Figure> {
    let map = |data, palette| Image::new(data, ["x", "y"], palette);
    let over_time =
        |title, names| Panel::Curves(Curves { title: Some(title), ..Curves::new(names, "series_time") });
    let strata = Panel::Layers(Layers {
        top: ELEVATION.name,
        thickness: LAYER_THICKNESS.name,
        color: LAYER_FRACTION.name,
        axes: ["x", "y", "layer"],
        palette: Palette::Cividis,
    });
    let profiles = Panel::Curves(Curves { family: Some("time"), ..Curves::new(&[ELEVATION.name], "x") });
    vec![
        Figure::new(
            "relief",
            "Relief",
            [Panel::Image(Image { overlay: Overlay::Relief, ..map(ELEVATION.name, Palette::Viridis) })],
        ),
        Figure::new(
            "deposits",
            "Deposits",
            [map(SAND_FRACTION.name, Palette::Cividis), map(DEPOSIT.name, Palette::Diverging)]
                .map(Panel::Image),
        ),
        Figure::new(
            "rivers",
            "Rivers and lakes",
            [
                Image { is_log: true, ..map(DISCHARGE.name, Palette::Viridis) },
                map(LAKE_DEPTH.name, Palette::Cividis),
            ]
            .map(Panel::Image),
        ),
        Figure {
            frame_axes: &["layer", "time"],
            ..Figure::new("section", "Section", [Panel::Either(vec![strata, profiles])])
        },
        Figure::new(
            "series",
            "Series",
            [
                over_time("elevation", &["elevation_max", "elevation_mean", "elevation_min"]),
                over_time("volume", &["volume_deposited", "sand_deposited", "sand_supplied", "mud_supplied"]),
            ],
        ),
    ]
}

pub fn scaling(params: &Params) -> Scaling {
    let steps = match params.pace.layers {
        // Long steps differ in their stages and their sweeps, so only the whole case can be timed.
        _ if params.is_long() => None,
        0 => Some(Steps { unset: &["run.end_time", "run.tolerance"], ..Steps::THROUGH_TIME }),
        // Strata are most of a step's cost. They need an end in time, which only a fixed step foretells.
        _ => params.pace.dt.map(|_| Steps { key: "run.end_time", unset: &[], ..Steps::THROUGH_TIME }),
    };
    Scaling {
        is_projectable: steps.is_some(),
        steps,
        has_same_bits: true,
        growing_axes: &[Y, X],
        growth: Growth::Extend,
        imbalance: None,
    }
}

/// On a chessboard of 2 × 2 squares, each cell has two neighbors of the other kind. The scheme of `docs/sediment.md`
/// then keeps the pattern, and comes down to one high cell that sheds onto one low cell.
fn chessboard(side: usize, is_fixed: bool) -> Known {
    // Two passes of four steps, and one step more.
    const STEPS: usize = 9;
    let (mut elevation, mut sand) = ([0.25, -0.25], [0.7, 0.2]);
    let (sand_diffusivity, mud_diffusivity) = ([0.8, 0.6], [0.3, 0.5]);
    let field = |key, [high, low]: [f64; 2]| {
        format!("sediment.{key}='{low} + {} * (cos(pi*x/2) * cos(pi*y/2) > 0)'", high - low)
    };
    let set = vec![
        format!("grid.shape={:?}", [side.next_multiple_of(2); 2]),
        format!("run.steps={STEPS}"),
        "output.fields=['elevation_max', 'sand_fraction_min']".into(),
        field("elevation", elevation),
        field("sand_fraction", sand),
        field("sand_diffusivity", sand_diffusivity),
        field("mud_diffusivity", mud_diffusivity),
    ];
    let [a, b] = [sand_diffusivity, mud_diffusivity].map(|[high, low]| (high + low) / 2.0);
    for _ in 0..STEPS {
        let drop = elevation[0] - elevation[1];
        let fastest_rate = 2.0 * a * (1.0 + drop) + 2.0 * sand_diffusivity[0];
        let dt = if is_fixed { FIXED_DT } else { 0.9 / fastest_rate };
        let sand_shed = 2.0 * dt * drop * a * sand[0];
        let all_shed = sand_shed + 2.0 * dt * drop * b * (1.0 - sand[0]);
        elevation = [elevation[0] - all_shed, elevation[1] + all_shed];
        sand = [(sand[0] - sand_shed) / (1.0 - all_shed), (sand[1] + sand_shed) / (1.0 + all_shed)];
    }
    Known {
        set,
        results: vec![("elevation_max", elevation[0]), ("sand_fraction_min", sand[1])],
        tolerance: 1e-11,
    }
}

pub fn workloads(sizing: &Sizing) -> Vec<Workload> {
    let workload = |(side, is_fixed): (usize, bool)| {
        let (side, (dt, kind)) = (
            sizing.side(side),
            if is_fixed { (format!("run.dt = {FIXED_DT}"), "fixed") } else { (String::new(), "automatic") },
        );
        let steps_per_pass = if is_fixed && sizing.is_on_gpu { 4.0 } else { 1.0 };
        let case = format!(
            "{BASIN}\ngrid.shape = [{side}, {side}]\nrun.steps = {}\n{dt}",
            sizing.steps(WORK[0] / steps_per_pass * side.pow(2) as f64)
        );
        Workload {
            work: Some(WORK),
            twin: Some(Twin::same_bits("run.steps=9")),
            ..Workload::new("sediment", format!("{side}^2, {kind} step"), case, chessboard(side, is_fixed))
        }
    };
    let side = if sizing.is_on_gpu { 8192 } else { 4096 };
    [(side, true), (side, false), (1000, true)].map(workload).into()
}
