//! What may make a sweep's results wrong where a case has set its numbers itself.

use super::physics::widths;
use crate::params::{Method, Params};
use crate::speeds;
use halite_grid::{Precision, X};

/// A relative error that is worth a warning.
const NOTABLE_ERROR: f64 = 1e-3;

pub fn warnings(params: &Params) -> Vec<String> {
    let deltas = || params.steps.iter().map(|step| step.delta);
    let (thinnest, densest) = (deltas().fold(f64::INFINITY, f64::min), deltas().fold(0.0, f64::max));
    let mut warnings = Vec::from_iter(of_rounding(params).into_iter().chain(of_tolerance(params, densest)));
    if !params.scheme.is_automatic {
        // A channel's most rarefied points weigh next to nothing, unless it has a table.
        let has_quadrature = params.channel.as_ref().is_some_and(|channel| !channel.has_table());
        let coarse = [
            of_cells(params, densest),
            of_dense_quadrature(params, densest),
            of_thin_quadrature(params, if has_quadrature { densest } else { thinnest }),
        ];
        let remedy = "or remove run.solver, gas.speeds and gas.angles, and halite chooses what is accurate";
        warnings.extend(coarse.into_iter().flatten().map(|cause| format!("{cause}, {remedy}")));
    }
    warnings
}

fn of_cells(params: &Params, delta: f64) -> Option<String> {
    let thickness = delta * widths(params)[..params.grid.dimensions].iter().copied().fold(0.0, f64::max);
    (thickness > 20.0).then(|| {
        format!("above δh = 20 creep and heat flow lose their accuracy, and at δ = {delta:.1}, δh is {thickness:.1}; refine the grid")
    })
}

/// A line's rounding errors add up: to 0.6% over 200,000 cells at δ = 100.
fn of_rounding(params: &Params) -> Option<String> {
    (params.precision == Precision::F32 && params.grid.shape.iter().any(|&cells| cells > 50_000))
        .then(|| "in f32, rounding over more than 50,000 cells in a line may err by 0.1% or more; use fewer cells, or f64".into())
}

/// Where the speeds' mean energy is off, the heat flux takes up that share of u, which is δ² times larger.
fn of_dense_quadrature(params: &Params, delta: f64) -> Option<String> {
    let count = params.scheme.speeds;
    let mean_square = speeds::mean_square(&speeds::gauss(count, params.is_duct()));
    let error = (mean_square - params.grid.dimensions as f64 / 2.0).abs() * delta * delta / 10.0;
    let needs_heat_flow =
        params.is_shakhov || params.channel.as_ref().is_none_or(|channel| channel.is_heated);
    (error > 10.0 * NOTABLE_ERROR && needs_heat_flow).then(|| {
        format!("{count} speeds are too few at δ = {delta:.1}: heat flow, creep and Shakhov's flow rate may err by {error:.0e} of their size; double gas.speeds")
    })
}

/// Molecules that fly nearly along the walls carry the flow of a thin gas.
fn of_thin_quadrature(params: &Params, delta: f64) -> Option<String> {
    let (speeds, angles) = (params.scheme.speeds, params.scheme.angles);
    if !params.is_duct() {
        return (delta < 0.01 && (speeds as f64) < 128.0 * (0.01 / delta).sqrt()).then(|| {
            format!("between plates at δ = {delta:.1e}, {speeds} speeds give too low a flow rate; raise gas.speeds")
        });
    }
    let width = params.grid.shape[X] as f64 * widths(params)[X];
    let aspect = width.max(1.0 / width);
    (aspect >= 9.99 && delta * width.min(1.0) < 0.1 && angles < 512).then(|| {
        format!("in a slit of {aspect:.0} to 1 at δ = {delta:.1e}, {angles} angles give too low a flow rate; raise gas.angles")
    })
}

fn of_tolerance(params: &Params, delta: f64) -> Option<String> {
    let (tolerance, alpha) = (params.scheme.tolerance, params.accommodation);
    let least = if params.precision == Precision::F32 { 1e-7 } else { 1e-15 };
    // Slow modes change little in a sweep: those of a dense gas, and those between walls that mostly mirror.
    let (error, remedy) = match params.scheme.method {
        Method::Source => (
            tolerance * (1.0f64.max(delta * delta / 5.0) + 2.0 * (1.0 + delta) * (1.0 / alpha - 1.0)),
            ", or use the accelerated solver",
        ),
        _ => (tolerance / alpha, ""),
    };
    if tolerance < least {
        return Some(format!(
            "rounding in {} keeps the results from being as accurate as run.tolerance; give {least:e} or more",
            params.precision.name()
        ));
    }
    (error > NOTABLE_ERROR).then(|| format!("the solver stops too early at δ = {delta:.1}, with a relative error near {:.0e}; lower run.tolerance{remedy}", error.min(1.0)))
}
