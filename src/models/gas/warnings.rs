//! What may make a valid case's results wrong, as far as that is known before it runs.

use super::params::{CrossSection, MAX_DELTA, Method, Params, height};
use super::velocities::Velocities;
use halite_grid::{Precision, X, Y};

/// A relative error that is worth a warning.
const NOTABLE_ERROR: f64 = 1e-3;

pub fn of(params: &Params, velocities: &Velocities) -> Vec<String> {
    let densest = params.deltas.iter().copied().fold(0.0, f64::max).min(MAX_DELTA);
    let thinnest = params.deltas.iter().copied().fold(f64::INFINITY, f64::min);
    let warnings = [
        of_cells(params, densest),
        of_height(params),
        of_rounding(params),
        of_dense_quadrature(params, velocities, densest),
        // A channel's most rarefied points weigh next to nothing.
        of_thin_quadrature(params, if params.channel.is_some() { densest } else { thinnest }),
        of_tolerance(params, densest),
    ];
    let of_channel = params.channel.iter().flat_map(|channel| channel.warnings.iter().cloned());
    warnings.into_iter().flatten().chain(of_channel).collect()
}

fn of_cells(params: &Params, delta: f64) -> Option<String> {
    let thickness = delta * params.widths()[..params.grid.dimensions].iter().copied().fold(0.0, f64::max);
    let (limit, cause) = match params.section {
        CrossSection::Rectangle => (
            20.0,
            "above δh = 20 creep and heat flow lose their accuracy, though a pressure-driven flow rate on many cells does not",
        ),
        _ => (
            0.2,
            "above δh = 0.2 an ellipse's or a polygon's flow rate errs by over 0.4%, and by a tenth or more far above",
        ),
    };
    (thickness > limit).then(|| {
        format!(
            "{cause}; at δ = {delta:.1}, δh is {thickness:.2}, so refine the grid until the results settle; {:.0} times the cells along each axis are sure to do",
            (thickness / limit).ceil()
        )
    })
}

/// A channel's results are in SI units, and so do not depend on what H is.
fn of_height(params: &Params) -> Option<String> {
    let (CrossSection::Polygon(vertices), None) = (&params.section, &params.channel) else { return None };
    let heights = || vertices.iter().map(|vertex| vertex[Y] / params.grid.shape[Y] as f64);
    let share = heights().fold(0.0, f64::max) - heights().fold(1.0, f64::min);
    (share < 1.0 - NOTABLE_ERROR).then(|| {
        format!("the polygon has {share:.3} of the grid's height, and δ and the flow rate refer to the grid's; to refer them to its own, make it span the grid along y")
    })
}

/// A line's rounding errors add up: to 0.6% over 200,000 cells at δ = 100.
fn of_rounding(params: &Params) -> Option<String> {
    (params.precision == Precision::F32 && params.grid.shape.iter().any(|&cells| cells > 50_000))
        .then(|| "in f32, rounding over more than 50,000 cells in a line may err by 0.1% or more; use fewer cells, or f64".into())
}

/// Where the speeds' mean energy is off, the heat flux takes up that share of u, which is δ² times larger.
fn of_dense_quadrature(params: &Params, velocities: &Velocities, delta: f64) -> Option<String> {
    let error = velocities.energy_error(params).abs() * delta * delta / 10.0;
    (error > 10.0 * NOTABLE_ERROR && (params.channel.is_none() || params.is_shakhov)).then(|| {
        format!("{} speeds are too few at δ = {delta:.1}: heat flow, creep and Shakhov's flow rate may err by {error:.0e} of their size; double gas.speeds", params.speeds)
    })
}

/// Molecules that fly nearly along the walls carry the flow of a thin gas.
fn of_thin_quadrature(params: &Params, delta: f64) -> Option<String> {
    if !params.is_duct() {
        let needed = 128.0 * (0.01 / delta).sqrt();
        return (delta < 0.01 && (params.speeds as f64) < needed).then(|| {
            format!("between plates at δ = {delta:.1e}, {} speeds give too low a flow rate; raise gas.speeds to {needed:.0}, or give the channel its width", params.speeds)
        });
    }
    let width = params.grid.shape[X] as f64 * params.grid.spacing[X] / height(&params.grid);
    let aspect = width.max(1.0 / width);
    (aspect >= 9.99 && delta * width.min(1.0) < 0.1 && params.angles < 512).then(|| {
        format!("in a slit of {aspect:.0} to 1 at δ = {delta:.1e}, {} angles give too low a flow rate; raise gas.angles to 512 or more", params.angles)
    })
}

fn of_tolerance(params: &Params, delta: f64) -> Option<String> {
    let (tolerance, alpha) = (params.tolerance, params.accommodation);
    let least = if params.precision == Precision::F32 { 1e-7 } else { 1e-15 };
    // Slow modes change little in a sweep: those of a dense gas, and those between walls that mostly mirror.
    let (error, remedy) = match params.method {
        Method::Source => (
            tolerance * (1.0f64.max(delta * delta / 5.0) + 2.0 * (1.0 + delta) * (1.0 / alpha - 1.0)),
            ", or use the accelerated solver",
        ),
        Method::Accelerated => (tolerance / alpha, ""),
    };
    if tolerance < least {
        return Some(format!(
            "rounding in {} keeps the results from being as accurate as run.tolerance; give {least:e} or more",
            params.precision.name()
        ));
    }
    (error > NOTABLE_ERROR).then(|| format!("the solver stops too early at δ = {delta:.1}, with a relative error near {:.0e}; lower run.tolerance{remedy}", error.min(1.0)))
}
