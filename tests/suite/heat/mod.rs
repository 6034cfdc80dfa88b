//! The heat model against closed forms, published values and a naive reference.

mod cuts;
mod everywhere;
mod images;
mod meshes;
mod multigrid;
mod nonlinear;
mod outputs;
mod reference;
mod refusals;
mod solids;
mod solvers;
mod transients;

use std::f64::consts::PI;

use crate::support::{Job, Outcome, assert_close};

const FIN: &str = include_str!("../../../inputs/heat/fin.toml");
const PLATE: &str = include_str!("../../../inputs/heat/plate.toml");
const BRIDGE: &str = include_str!("../../../inputs/heat/thermal-bridge.toml");
const CAPACITOR: &str = include_str!("../../../inputs/heat/capacitor.toml");

fn body(grid: &str, run: &str, keys: &str) -> Job {
    Job::of_text(format!("model = 'heat'\n[grid]\n{grid}\n[run]\n{run}\n[heat]\n{keys}\n"))
}

fn tight(job: &Job) -> Outcome {
    job.set("run.tolerance=1e-11").run()
}

/// Writes an array of the given cells along x, y and so on, from a function of their indices.
fn write_npy(job: &Job, name: &str, shape: &[usize], mut value: impl FnMut([usize; 3]) -> f64) {
    let sizes: String = shape.iter().rev().map(|size| format!("{size}, ")).collect();
    let header =
        format!("{:117}\n", format!("{{'descr': '<f8', 'fortran_order': False, 'shape': ({sizes}), }}"));
    let places =
        (0..shape.iter().product()).map(|n| [n % shape[0], n / shape[0] % shape[1], n / shape[0] / shape[1]]);
    let values: Vec<u8> = places.flat_map(|place| value(place).to_le_bytes()).collect();
    std::fs::write(job.path(name), [b"\x93NUMPY\x01\0\x76\0", header.as_bytes(), &values].concat()).unwrap();
}

#[test]
fn the_fin_has_its_temperatures_and_loses_what_the_chip_gives() {
    let run = tight(&Job::of_text(FIN));
    assert_eq!(run.result("nodes"), 29_891.0);
    assert_close(run.result("temperature_max"), 358.481066, 1e-5);
    assert_close(run.result("temperature_min"), 349.921981, 1e-5);
    assert_close(run.named("heat_flow", "air"), -480.0, 480e-5);
    assert_close(run.named("heat_flow", "chip"), 480.0, 1e-10);
    assert_close(run.result("heat_imbalance"), 0.0, 1e-9);
    assert_eq!(run.named("surface_max", "chip"), run.result("temperature_max"));
}

#[test]
fn jacobi_takes_the_sweeps_of_kritikos() {
    let job = Job::of_text(FIN).set("grid.shape=[10, 4]").set("run.solver=jacobi").set("run.stop=max_change");
    let run = job.set("run.tolerance=1e-9").run();
    assert_close(run.result("iterations"), 38_880.0, 2.0);
    assert_close(run.result("temperature_max"), 358.339352, 1e-5);
}

#[test]
fn the_plate_decays_as_its_sine_series() {
    let run = Job::of_text(PLATE).set("output.every=1").run();
    let largest: Vec<f64> =
        run.list("temperature").chunks(100).map(|frame| frame.iter().copied().fold(0.0, f64::max)).collect();
    for (sweep, expected) in [(1, 6000.0), (10, 1368.824832), (50, 156.784498), (100, 13.228673)] {
        assert_close(largest[sweep], expected, 1e-6);
    }
    assert_eq!((run.result("iterations"), run.list("time").len()), (153.0, 154));
    let large = Job::of_text(PLATE)
        .set("grid.shape=[513, 513]")
        .set("heat.spot.0.box={ lower = [256, 256], upper = [257, 257] }");
    // Beside another test, two threads would wait for each other at every sweep.
    assert_eq!(large.args(&["--threads", "1"]).run().result("iterations"), 15_914.0);
}

fn l_bar(run: &str, capacity: &str) -> Job {
    let keys = format!(
        "probes.corner = [0.024, 0.024]
        material = [{{ conductivity = 15, source = 2e6 {capacity} }}, {{ void = true, box = {{ lower = [0.024, 0.012], upper = [1, 1] }} }}]
        boundary = [{{ heat_transfer_coefficient = 80, ambient = 25 }}, {{ side = 'x_min' }}, {{ side = 'x_max', flux = 5000 }}, {{ side = 'y_min', temperature = 90 }}]"
    );
    body("shape = [5, 2]\nspacing = 0.012", run, &keys)
}

#[test]
fn the_l_bar_is_cengels() {
    let found = tight(&l_bar("", "")).list("temperature");
    let expected =
        [109.39284, 108.13459, 103.15951, 97.33895, 96.25568, 97.60450, 112.10216, 110.78602, 106.55335];
    found[6..].iter().zip(expected).for_each(|(&found, expected)| assert_close(found, expected, 1e-5));
    assert!(found[15..].iter().all(|value| value.is_nan()));

    let job = l_bar("dt = 10\nend_time = 300\nscheme = 'explicit'", ", heat_capacity = '15/3.2e-6'")
        .set("heat.initial=90");
    let history = job.set("output.series_every=6").run().list("probe_temperature");
    for (entry, expected) in [(1, 100.23501), (3, 105.93446), (5, 106.49266)] {
        assert_close(history[entry], expected, 1e-5);
    }
    job.set("run.dt=10.6").try_run().assert_refused(&["limit of 10.57"]);
    assert_close(
        job.command(&["check", "case.toml", "--json"]).json()["stability"]["explicit_limit"]
            .as_f64()
            .unwrap(),
        10.573,
        5e-4,
    );
}

/// In a rectangle of that size with 1 on its top, and 0 on its other sides.
fn series_solution([width, height]: [f64; 2], [x, y]: [f64; 2]) -> f64 {
    let term = |n: f64| {
        let k = n * PI / width;
        4.0 / (n * PI) * (k * x).sin() * (k * (y - height)).exp() * (1.0 - (-2.0 * k * y).exp())
            / (1.0 - (-2.0 * k * height).exp())
    };
    (1..400).step_by(2).map(|n| term(n.into())).sum()
}

#[test]
fn the_squares_error_quarters_as_the_spacing_halves() {
    let keys = "probes.p = [0.5, 0.75]\nmaterial = [{ conductivity = 1 }]\nboundary = [{ temperature = 0 }, { side = 'y_max', temperature = 100 }]";
    let [coarse, fine] = [64, 128]
        .map(|n| tight(&body(&format!("shape = [{n}, {n}]\nsize = 1"), "", keys)).named("probes", "p"));
    let exact = 100.0 * series_solution([1.0; 2], [0.5, 0.75]);
    assert_close(coarse, 54.045205, 1e-5);
    assert_close((coarse - exact) / (fine - exact), 4.0, 0.01);
}

#[test]
fn a_walls_resistances_add() {
    let keys = "material = [{ conductivity = '0.8*(x < 0.2) + 0.04*(x > 0.2)' }, { conductivity = 400, box = { lower = [0.3, 0], upper = [1, 1] } }]
        boundary = [{ name = 'in', side = 'x_min', heat_transfer_coefficient = 8, ambient = 20 }, { normal = '+x', heat_transfer_coefficient = 25, ambient = -10 }]";
    let run = tight(&body("shape = [35, 3]\nsize = [0.35, 1]", "", keys));
    let exact = 30.0 / (1.0 / 8.0 + 0.2 / 0.8 + 0.1 / 0.04 + 0.05 / 400.0 + 1.0 / 25.0);
    assert_close(exact, 10.291154, 1e-6);
    assert_close(run.named("heat_flow", "in"), exact, 1e-7);
    run.list("heat_flux_x").into_iter().for_each(|flux| assert_close(flux, exact, 1e-7));
}

#[test]
fn nafems_t4_holds() {
    let keys = "probes.e = [0.6, 0.2]\nmaterial = [{ conductivity = 52 }]
        boundary = [{ side = 'y_min', temperature = 100 }, { side = ['x_max', 'y_max'], heat_transfer_coefficient = 750, ambient = 0 }]";
    assert_close(
        tight(&body("shape = [60, 100]\nsize = [0.6, 1]", "", keys)).named("probes", "e"),
        18.257221,
        1e-5,
    );
}

#[test]
fn iso_10211_case_1_holds() {
    let keys = "material = [{ conductivity = 1 }]\nboundary = [{ side = ['x_min', 'y_min'], temperature = 0 }, { side = 'y_max', temperature = 20 }]";
    let found = tight(&body("shape = [32, 64]\nsize = [1, 2]", "", keys)).list("temperature");
    assert_close(found[56 * 33 + 8], 9.658089, 1e-5);
    for (i, j) in (1..=4).flat_map(|i| (1..=7).map(move |j| (i, j))) {
        assert_close(
            found[8 * j * 33 + 8 * i],
            20.0 * series_solution([2.0; 2], [i as f64 / 4.0, j as f64 / 4.0]),
            0.004,
        );
    }
}

#[test]
fn iso_10211_case_2_holds() {
    let inner = [
        ("c", [0.0, 41.5], 7.9),
        ("d", [15.0, 41.5], 6.3),
        ("e", [500.0, 41.5], 0.8),
        ("f", [0.0, 36.5], 16.4),
        ("g", [15.0, 36.5], 16.3),
    ];
    let job = inner.iter().fold(Job::of_text(BRIDGE), |job, (name, place, _)| {
        job.set(&format!("heat.probes.{name}={:?}", place.map(|mm| mm / 1e3)))
    });
    let run = tight(&job);
    let corners =
        [("outside_left", 7.1), ("outside_right", 0.8), ("inside_left", 16.8), ("inside_right", 18.3)];
    for (name, expected) in corners.into_iter().chain(inner.map(|(name, _, expected)| (name, expected))) {
        assert_close(run.named("probes", name), expected, 0.05);
    }
    assert_close(run.named("heat_flow", "inside"), 9.5, 0.05);
}

#[test]
fn iso_10211_case_4_holds() {
    let keys = "material = [{ conductivity = 0.1, box = { lower = [0, 0, 0], upper = [1, 0.2, 1] } }, { conductivity = 50, box = { center = [0.5, 0.3, 0.5], size = [0.1, 0.6, 0.05] } }]
        boundary = [{ name = 'in', heat_transfer_coefficient = 10, ambient = 1 }, { side = ['x_min', 'x_max', 'z_min', 'z_max'] }, { name = 'out', side = 'y_min', heat_transfer_coefficient = 10, ambient = 0 }]";
    let run = body("shape = [240, 144, 240]\nsize = [1, 0.6, 1]", "", keys)
        .set("output.fields=[]")
        .args(&["--checkpoint-every", "never"])
        .run();
    assert_close(run.named("heat_flow", "in"), 0.5412, 5e-5);
    assert_close(run.named("surface_max", "out"), 0.8019, 5e-5);
}

#[test]
fn a_coaxial_cable_has_its_capacitance() {
    let run = Job::of_text(CAPACITOR).run();
    assert_close(run.named("heat_flow", "core") / (2.0 * PI * 1.992e-11 / (1.5f64 / 0.45).ln()), 1.0, 0.01);
    assert_close(run.named("heat_flow", "core") / run.named("heat_flow", "ground"), -1.0, 1e-6);
}
