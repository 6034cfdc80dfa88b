//! Its pictures, its benchmarks, and how it scales.

use super::outputs::{DEPOSIT, ELEVATION, LAYER_FRACTION, LAYER_THICKNESS, SAND_FRACTION};
use super::params::Params;
use halite_grid::{X, Y};
use halite_model::study::{Check, Growth, Scaling, Sizing, Steps, Workload};
use halite_output::figure::{Curves, Figure, Image, Overlay, Palette, Panel};

const BASIN: &str = "model = 'sediment'\ngrid.spacing = 1\n\
    sediment = { elevation = '0.5 + sin(x*y/1000)/2', sand_fraction = '0.5 + sin(x + 2*y)/2', \
    sand_diffusivity = '0.5 + sin(x + 2*y)/2', mud_diffusivity = '0.5 - sin(x + 2*y)/2' }";
/// Of a cell's step, with two fields read and written and two diffusivities read.
const WORK: [f64; 2] = [48.0, 60.0];

pub fn figures(_: &toml::Value) -> Vec<Figure> {
    let map = |data, palette| Image::new(data, ["x", "y"], palette);
    let over_time =
        |title, names| Panel::Curves(Curves { title: Some(title), ..Curves::new(names, "series_time") });
    let strata = Panel::Strata {
        surface: ELEVATION.name,
        thickness: LAYER_THICKNESS.name,
        color: LAYER_FRACTION.name,
    };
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
    // Strata need an end in time.
    let unset = &["run.end_time", "sediment.layers", "sediment.basement_sand_fraction"];
    Scaling {
        steps: Some(Steps { unset, ..Steps::THROUGH_TIME }),
        has_same_bits: true,
        growing_axes: &[Y, X],
        growth: Growth::Extend,
        imbalance: None,
        reductions: Some(params.pace.dt.is_none().into()),
    }
}

pub fn workloads(sizing: &Sizing) -> Vec<Workload> {
    let workload = |(side, is_fixed): (usize, bool)| {
        let (side, (dt, kind)) =
            (sizing.side(side), if is_fixed { ("run.dt = 0.05", "fixed") } else { ("", "automatic") });
        let steps_per_pass = if is_fixed && sizing.is_on_gpu { 4.0 } else { 1.0 };
        let case = format!(
            "{BASIN}\ngrid.shape = [{side}, {side}]\nrun.steps = {}\n{dt}",
            sizing.steps(WORK[0] / steps_per_pass * side.pow(2) as f64)
        );
        Workload {
            work: Some(WORK),
            ..Workload::new(
                "sediment",
                format!("{side}^2, {kind} step"),
                case,
                Check::same_bits("run.steps=9"),
            )
        }
    };
    let side = if sizing.is_on_gpu { 8192 } else { 4096 };
    [(side, true), (side, false), (1000, true)].map(workload).into()
}
