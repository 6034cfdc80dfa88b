//! Its pictures, its benchmarks, and how it scales.

pub mod workloads;

use crate::case::Case;
use crate::system::lasting;
use halite_domains as domains;
use halite_grid::{X, Y, Z};
use halite_model::study::{Growth, Scaling, Steps};
use halite_output::figure::{Curves, Figure, Image, Name, Palette, Panel, key};

/// A page has room for the pictures of so many fields, and for so many series.
const MOST_PANELS: usize = 12;

pub fn figures(case: &toml::Value) -> Vec<Figure> {
    let names = |group: &str| -> Vec<Name> {
        let table = key(case, &format!("equations.{group}")).and_then(toml::Value::as_table);
        table.into_iter().flat_map(|table| table.keys().map(lasting)).collect()
    };
    let stored = key(case, "output.fields").and_then(toml::Value::as_array);
    let is_stored =
        |name: &Name| stored.is_none_or(|stored| stored.iter().any(|item| item.as_str() == Some(name)));
    let shown = |names: Vec<Name>| names.into_iter().filter(is_stored).take(MOST_PANELS).collect::<Vec<_>>();
    let axes = key(case, "grid.shape").and_then(toml::Value::as_array).map_or(2, Vec::len);
    let image = |name: Name, up: Name| {
        let is_wave = key(case, &format!("equations.fields.{name}.acceleration")).is_some();
        Image::new(name, ["x", up], if is_wave { Palette::Diverging } else { Palette::Viridis })
    };
    let slices =
        |names: &[Name], up: Name| names.iter().map(|name| image(name, up).or_curve()).collect::<Vec<_>>();
    let (fields, coefficients) =
        (shown([names("fields"), names("derived")].concat()), shown(names("coefficients")));

    let mut figures = vec![Figure::new("fields", "Fields", slices(&fields, "y"))];
    match axes {
        1 => {
            let histories = fields.iter().map(|name| Panel::Image(image(name, "time")));
            figures.push(Figure {
                frame_axes: &["series_time"],
                ..Figure::new("history", "Through time", histories)
            });
        }
        3 => figures.push(Figure::new("sections", "Sections", slices(&fields, "z"))),
        _ => {}
    }
    figures.push(Figure::new(
        "coefficients",
        "Coefficients",
        slices(&coefficients, if axes == 3 { "z" } else { "y" }),
    ));
    let own = shown(names("series")).into_iter().map(|name| Curves::new(&[name], "series_time"));
    let statistics = names("fields").into_iter().take(MOST_PANELS).map(|name| {
        let series = ["max", "mean", "min"].map(|suffix| lasting(format!("{name}_{suffix}")));
        Curves { title: Some(name), ..Curves::new(&series, "series_time") }
    });
    let series = own.chain(statistics).map(Panel::Curves).chain(domains::figures::series());
    figures.push(Figure::new("series", "Series", series));
    figures.into_iter().chain(domains::figures::particles()).collect()
}

pub fn scaling(case: &Case) -> Scaling {
    let growing_axes: [&[usize]; 3] = [&[X], &[Y], &[Z, Y]];
    // A study may take more steps than a curve covers, so each keeps its first value, and still varies with t.
    let held = case
        .system
        .curves
        .iter()
        .map(|curve| format!("{}='{:?} + 0*t'", curve.key, curve.at(0.0).unwrap_or(0.0)));
    let passes = case.timing.scheme.substeps().len() as f64;
    Scaling {
        steps: Some(Steps { set: held.collect(), passes, ..Steps::THROUGH_TIME }),
        has_same_bits: true,
        growing_axes: growing_axes[case.system.grid.dimensions - 1],
        growth: Growth::Extend,
        imbalance: None,
        is_projectable: true,
    }
}
