//! Its pictures, its benchmarks, and how it scales.

use super::outputs::{MATERIAL, PROBES, REPORT, TEMPERATURE};
use super::params::{Method, Params};
use halite_grid::{X, Y, Z};
use halite_model::study::{Growth, Known, Scaling, Sizing, Steps, Twin, Workload};
use halite_output::figure::{Curves, Figure, Image, Overlay, Palette, Panel};

const HEATED: &str = "model = 'heat'\ngrid.size = 1\nheat = { material = [{ conductivity = 1, source = 1 }], boundary = [{ temperature = 0 }] }";
/// At the middle of that cube, from its Fourier series.
const CUBE_PEAK: f64 = 0.056_212_83;
/// No two rows of its coefficients are alike.
const GRADED: &str = "model = 'heat'\ngrid.size = 1\n\
    heat = { material = [{ conductivity = 'exp(x + 0.7311 * y)', source = 1 }], boundary = [{ temperature = 0 }] }";
const INLAID: &str = "model = 'heat'\ngrid.size = 1\nheat.boundary = [{ temperature = 0 }]\n\
    heat.material = [{ conductivity = 1, source = 1 }, { conductivity = 100, sphere = { center = [0.5, 0.5, 0.5], radius = 0.3 } }]";
/// Of Kritikos (2019).
const FIN: &str = "model = 'heat'\ngrid.size = [0.040, 0.012]\n\
    heat.material = [{ conductivity = 166 }, { void = true, box = { lower = [0.008, 0.006], upper = [0.040, 0.012] } }]\n\
    heat.boundary = [{ heat_transfer_coefficient = 80, ambient = 288 }, { side = 'x_min', flux = 40000 }]";

pub fn figures(case: &toml::Value) -> Vec<Figure> {
    let slice = |up| {
        Panel::Image(Image {
            overlay: Overlay::Contours,
            ..Image::new(TEMPERATURE.name, ["x", up], Palette::Inferno)
        })
    };
    let materials = |up| Panel::Image(Image::new(MATERIAL.name, ["cell_x", up], Palette::Cividis));
    let convergence = Curves {
        against: Some(REPORT[0].name),
        is_log: [false, true],
        ..Curves::new(&[REPORT[1].name], "report")
    };
    let by_name =
        |(data, names)| Panel::Curves(Curves { family: Some(names), ..Curves::new(&[data], "series_time") });
    let figures = [
        Figure::new("temperature", "Temperature, with isotherms", [slice("y"), slice("z")]),
        Figure::new(
            "series",
            "Probes and heat flows",
            [(PROBES.name, "probe"), ("heat_flow", "boundary")].map(by_name),
        ),
        Figure::new("convergence", "Convergence", [Panel::Curves(convergence)]),
        Figure::new("materials", "Materials", [materials("cell_y"), materials("cell_z")]),
    ];
    let labels = &[
        (TEMPERATURE.name, "temperature"),
        (PROBES.name, "temperature"),
        (REPORT[0].name, "iteration"),
        (REPORT[1].name, "measure of run.stop"),
        ("cell_x", "x (m)"),
        ("cell_y", "y (m)"),
        ("cell_z", "z (m)"),
    ];
    // Without a unit, the first two stand for their names and units, as a case may even be about volts.
    let has_unit = case.get("heat").is_some_and(|heat| heat.get("temperature_unit").is_some());
    let labels = &labels[if has_unit { 2 } else { 0 }..];
    figures.map(|figure| Figure { labels, ..figure }).into()
}

pub fn scaling(params: &Params) -> Scaling {
    let (sweeps, is_explicit) =
        (params.method != Method::Multigrid && !params.is_dense(), params.method == Method::Explicit);
    let steps = match params.transient {
        Some(_) => Some(Steps {
            unset: &["run.end_time", "heat.probes"],
            passes: if is_explicit { 1.0 } else { 200.0 },
            ..Steps::THROUGH_TIME
        }),
        None if params.method == Method::Multigrid => None,
        None => Some(Steps {
            key: "run.max_iterations",
            unset: &["run.tolerance", "heat.probes"],
            set: vec!["run.stop='none'".into()],
            passes: 1.0,
        }),
    };
    Scaling {
        steps,
        has_same_bits: sweeps,
        growing_axes: if params.grid.dimensions == 3 { &[Z, Y, X] } else { &[Y, X] },
        growth: Growth::Refine { dt_power: if is_explicit { 2 } else { 0 } },
        imbalance: (!params.design.is_all_solid())
            .then_some("the body has voids, so some blocks hold fewer unknowns"),
        is_projectable: !params.is_dense(),
    }
}

/// Jacobi sweeps spread a spike as a random walk does, so what is left at its node is the chance that the walk
/// returns there. `load` is q/k. The sweeps are too few to reach a surface from `node`. Where ln k has `slopes`
/// and there is no load, the walk drifts alike at every node.
fn spike(spacing: [f64; 2], node: usize, height: f64, load: f64, slopes: [f64; 2]) -> Known {
    // A pass of eight sweeps and two more, where there is room.
    let half = ((node - 1) / 2).min(5) as i32;
    let links = spacing.map(|length| length.powi(-2));
    let diagonal = 2.0 * (links[0] + links[1]);
    let factorial = |count: i32| (1..=count).map(f64::from).product::<f64>();
    let there_and_back = |axis: usize, count: i32| {
        let chance = links[axis] / diagonal / (slopes[axis] * spacing[axis] / 2.0).cosh();
        chance.powi(2 * count) / factorial(count).powi(2)
    };
    let walks = (0..=half).map(|along_x| there_and_back(X, along_x) * there_and_back(Y, half - along_x));
    let left = height * factorial(2 * half) * walks.sum::<f64>();
    let [dx, dy] = spacing;
    Known {
        set: vec![
            format!("run.max_iterations={}", 2 * half),
            format!("heat.initial='{height} * (abs(x/{dx} - {node}) < 0.5) * (abs(y/{dy} - {node}) < 0.5)'"),
        ],
        results: vec![("temperature_max", left + f64::from(2 * half) * load / diagonal)],
        tolerance: 1e-11,
    }
}

/// If heat leaves the fin only through the faces that look along x, into air that is as much warmer as the
/// metal there, its temperature is linear in x, which the scheme gives exactly.
fn linear_fin() -> Known {
    let (flux, film, conductivity, length) = (40_000.0, 80.0, 166.0, 0.040);
    let slope = flux / conductivity;
    let air = format!(
        "{{ normal = '+x', heat_transfer_coefficient = {film}, ambient = '{slope} * ({length} - x) - {}' }}",
        flux / film
    );
    Known {
        set: vec![format!("heat.boundary.0={air}")],
        results: vec![("temperature_max", slope * length)],
        tolerance: 1e-6,
    }
}

/// With its second material as a layer, the cube is a wall whose resistances add.
fn layered_wall(side: usize) -> Known {
    let first = (side / 2) as f64 / side as f64;
    let layer = format!("{{ conductivity = 100, box = {{ lower = [{first}, 0, 0], upper = [1, 1, 1] }} }}");
    Known {
        set: vec![
            format!("heat.material=[{{ conductivity = 1 }}, {layer}]"),
            "heat.boundary=[{ side = 'x_min', temperature = 0 }, { side = 'x_max', flux = 1 }]".into(),
        ],
        results: vec![("temperature_max", first + (1.0 - first) / 100.0)],
        tolerance: 1e-6,
    }
}

pub fn workloads(sizing: &Sizing) -> Vec<Workload> {
    let sweeps =
        |group, (body, shape): (&str, [usize; 2]), (kernel, block): (&str, usize), step_bytes: f64, known| {
            let keys = format!(
                "solver = 'jacobi', stop = 'none', kernel = '{kernel}', block = {block}, max_iterations = {}",
                sizing.steps(step_bytes)
            );
            let name = format!(
                "Jacobi {}x{}{}",
                shape[0],
                shape[1],
                if group == "heat" { String::new() } else { format!(", {kernel}, block {block}") }
            );
            let shorter = "run.max_iterations=9";
            let twin = if kernel.starts_with("dense") {
                Twin { shorter, result: "temperature_mean", tolerance: 1e-12 }
            } else {
                Twin::same_bits(shorter)
            };
            let case = format!("{body}\ngrid.shape = {shape:?}\nrun = {{ {keys} }}");
            Workload {
                is_on_request: group != "heat",
                twin: Some(twin),
                ..Workload::new(group, name, case, known)
            }
        };
    let square = |group, side: usize, kernel, cost: f64| {
        let spacing = 1.0 / side as f64;
        let known = spike([spacing; 2], side / 2, 50.0 * spacing * spacing, 1.0, [0.0; 2]);
        sweeps(group, (HEATED, [side; 2]), kernel, cost * side.pow(2) as f64, known)
    };
    let (side, large) = if sizing.is_on_gpu {
        (sizing.side(256), sizing.side(8192))
    } else {
        (sizing.side(128), sizing.side(4096))
    };
    // The scheme errs by about 1.4 h², and an odd side has no node in the middle.
    let peak = Known {
        set: Vec::new(),
        results: vec![("temperature_max", CUBE_PEAK)],
        tolerance: 4.0 / side.pow(2) as f64,
    };
    let fin = [5, 2].map(|parts| parts * sizing.side(400));
    let as_converged = Twin { shorter: "run.tolerance=1e-8", result: "temperature_max", tolerance: 1e-7 };
    let mut drifting = spike([1.0 / large as f64; 2], large / 2, 1.0, 0.0, [1.0, 0.7311]);
    drifting.set.push("heat.material.0.source=0".into());
    let graded_bytes = if sizing.is_on_gpu { 10.0 } else { 72.0 } * large.pow(2) as f64;
    let graded = sweeps("heat", (GRADED, [large; 2]), ("auto", 256), graded_bytes, drifting);
    let mut all = vec![
        square("heat", large, ("auto", 256), if sizing.is_on_gpu { 2.0 } else { 16.0 }),
        Workload { name: format!("{}, a field of k", graded.name), ..graded },
        Workload::new(
            "heat",
            format!("multigrid {side}^3"),
            format!("{HEATED}\ngrid.shape = {:?}", [side; 3]),
            peak,
        ),
        Workload::new(
            "heat",
            format!("multigrid {side}^3, two materials"),
            format!("{INLAID}\ngrid.shape = {:?}", [side; 3]),
            layered_wall(side),
        ),
        Workload {
            twin: Some(as_converged),
            ..Workload::new(
                "heat",
                format!("multigrid, fin {}x{}", fin[0], fin[1]),
                format!("{FIN}\ngrid.shape = {fin:?}"),
                linear_fin(),
            )
        },
    ];
    // Only a GPU has the stencil layouts, and `plain` gets its best block.
    let layouts = [
        ("auto", 256),
        ("plain", 128),
        ("plain", 256),
        ("plain", 1024),
        ("strided", 256),
        ("shared", 256),
        ("regrouped", 256),
    ];
    for side in [sizing.side(513), large + 1] {
        all.extend(
            layouts[..if sizing.is_on_gpu { layouts.len() } else { 1 }]
                .iter()
                .map(|&kernel| square("jacobi", side, kernel, 48.0)),
        );
    }
    let fin = [5, 2].map(|parts| parts * sizing.side(if sizing.is_on_gpu { 70 } else { 30 }));
    let dense = ["auto", "dense", "dense_split", "dense_tiled"].map(|kernel| {
        let nodes = (fin[0] * fin[1]) as f64;
        sweeps(
            "jacobi",
            (FIN, fin),
            (kernel, 64),
            if kernel == "auto" { 200.0 * nodes } else { 8.0 * nodes * nodes },
            // In the middle of the fin's base, and far hotter than its surfaces get.
            spike([0.040 / fin[0] as f64, 0.012 / fin[1] as f64], fin[0] / 10, 1e5, 0.0, [0.0; 2]),
        )
    });
    all.into_iter().chain(dense).collect()
}
