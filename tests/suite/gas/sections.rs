//! Any section with default settings, against collocation, random walks, finite elements and closed forms.

use std::f64::consts::{PI, TAU};

use super::{assert_results, flow};
use crate::support::{Job, assert_close, gpu, ranks_or_one};

/// What the manual promises.
pub const ACCURACY: f64 = 3e-3;

const TRAPEZOID: &str = "section = 'polygon'\nvertices = [[0.708, 0], [2.292, 0], [3, 1], [0, 1]]";

/// `keys` are the lines of `[gas]`. The grid only places the output.
fn duct(width: f64, keys: &str) -> Job {
    flow(&[8, 8], keys).set(&format!("grid.size=[{width}, 1]"))
}

fn tube(keys: &str) -> Job {
    duct(1.0, &format!("section = 'ellipse'\n{keys}"))
}

fn polygon(width: f64, vertices: &[[f64; 2]], keys: &str) -> Job {
    duct(width, &format!("section = 'polygon'\nvertices = {vertices:?}\n{keys}"))
}

/// Round sections and plates are from collocation on the integral equation. The tube's values are half of those
/// of Sharipov and Seleznev (1998), at twice their δ.
pub fn check_sections(place: impl Fn(Job) -> Job) {
    let range = "delta = [0.02, 0.2, 2, 20, 1e4]";
    for (job, expected) in [
        (tube(range), &[0.73816, 0.70198, 0.72914, 1.78204, 625.51][..]),
        (tube(range).set("gas.accommodation=0.9"), &[0.89576, 0.83517, 0.83470, 1.88577, 625.61]),
        (
            duct(1.0, &format!("section = 'annulus'\nradius_ratio = 0.5\n{range}")),
            &[0.42829, 0.40562, 0.37107, 0.50376, 105.24],
        ),
        (tube("drive = 'temperature'\ndelta = [0.2, 2, 20, 1e4]"), &[0.31044, 0.19837, 0.051012, 1.1742e-4]),
        (
            duct(3.0, "section = 'ellipse'\naccommodation = 0.6\ndelta = [0, 2, 50, 1e4]"),
            &[2.4914, 1.9812, 7.3298, 1126.7],
        ),
        (
            duct(3.0, &format!("{TRAPEZOID}\naccommodation = 0.7\ndelta = [0, 3, 50, 1e4]")),
            &[1.9159, 1.7499, 7.0652, 1138.9],
        ),
        (polygon(8.0, &[[4.0, 0.0], [8.0, 0.5], [4.0, 1.0], [0.0, 0.5]], "delta = 1e4"), &[803.86]),
        (flow(&[200, 20], "delta = 0").set("grid.size=[100, 1]"), &[3.2733]),
        (flow(&[100], "delta = 1e-6"), &[8.1524]),
        (flow(&[100], "delta = 100\ndrive = 'temperature'"), &[0.011552]),
    ] {
        let run = place(job).run();
        assert_results(&run, "flow_rate", expected, ACCURACY);
        assert_eq!(run.list("flow_rate"), run.results("flow_rate"));
        assert!(run.warnings().iter().all(|warning| warning.contains("the others wait")), "{}", run.stderr);
    }
}

#[test]
fn every_section_has_its_reference_values() {
    check_sections(|job| job);
}

#[test]
fn a_dense_gas_has_poiseuilles_profile_within_the_true_walls() {
    // An equilateral triangle that stands on its tip, listed clockwise and with a point along one side.
    let (side, root) = (2.0 / 3f64.sqrt(), 3f64.sqrt());
    let triangle = polygon(side, &[[side / 2.0, 0.0], [0.0, 1.0], [0.3, 1.0], [side, 1.0]], "delta = 1e4");
    // Each function vanishes on the walls, and has the Laplacian −1.
    let of_triangle = |x: f64, y: f64| (1.0 - y) * (y * y - (root * x).powi(2)) / 4.0;
    let of_ellipse = |x: f64, y: f64| (1.0 - 16.0 * x * x - (2.0 * y - 1.0).powi(2)) / 40.0;
    let of_annulus = |x: f64, y: f64| {
        let r = x.hypot(y - 0.5);
        (0.25 - r * r) / 4.0 - (0.25 - 0.01) / 4.0 * (2.0 * r).ln() / 0.2f64.ln()
    };
    for (job, width, profile) in [
        (triangle, side, &of_triangle as &dyn Fn(f64, f64) -> f64),
        (duct(0.5, "section = 'ellipse'\ndelta = 1e4"), 0.5, &of_ellipse),
        (duct(1.0, "section = 'annulus'\nradius_ratio = 0.2\ndelta = 1e4"), 1.0, &of_annulus),
    ] {
        let velocity = job.set("grid.shape=[12, 8]").run().list("velocity");
        let peak = velocity.iter().copied().fold(0.0, f64::max);
        for (node, found) in velocity.into_iter().enumerate() {
            match profile(width * ((node % 13) as f64 / 12.0 - 0.5), (node / 13) as f64 / 8.0) {
                // The gas slips by about 10⁻³ of its peak.
                expected if expected > 1e-9 => assert_close(found, 1e4 * expected, 3e-3 * peak),
                expected if expected < -1e-9 => assert!(found.is_nan()),
                _ => assert!(found.is_nan() || found.abs() < 5e-3 * peak),
            }
        }
    }
}

#[test]
fn a_polygon_of_many_sides_is_a_tube() {
    let vertex =
        |n: i32| <[f64; 2]>::from((TAU * f64::from(n) / 200.0).sin_cos()).map(|part| 0.5 + part / 2.0);
    let vertices: Vec<_> = (0..=200).map(vertex).collect();
    assert_results(&polygon(1.0, &vertices, "delta = 20").run(), "flow_rate", &[1.78204], 5e-4);
}

#[test]
fn chords_and_sweeps_agree_between_walls_that_mostly_mirror() {
    let job = flow(&[48, 32], "delta = [0.05, 3]\naccommodation = 0.05\ndrive = 'temperature'")
        .set("grid.size=[1.5, 1]");
    let (chords, sweeps) = (job.run(), job.set("gas.angles=64").set("run.tolerance=1e-6").run());
    assert_eq!(chords.summary()["results"]["solver"], "chords");
    assert_eq!(sweeps.summary()["results"]["solver"], "accelerated");
    for name in ["flow_rate", "heat_flow_rate"] {
        assert_results(&chords, name, &sweeps.results(name), 1e-3);
    }
    for name in ["velocity", "heat_flux"] {
        chords
            .list(name)
            .into_iter()
            .zip(sweeps.list(name))
            .for_each(|(a, b)| assert_close(a / b, 1.0, 0.05));
    }
}

#[test]
fn a_rectangle_is_swept_only_where_that_is_accurate() {
    let job = flow(&[32, 32], "delta = 32");
    for (change, solver) in [
        ("gas.accommodation=1", "accelerated"),
        ("gas.delta=33", "chords"),
        ("grid.shape=[32, 31]", "chords"),
        ("gas={delta=1, accommodation=0.1}", "chords"),
        ("gas={delta=33, speeds=16}", "accelerated"),
        ("run.solver=chords", "chords"),
    ] {
        let run = job.set(change).run();
        assert_eq!(run.summary()["results"]["solver"], solver, "{change}");
        // The stored case makes the same choices.
        Job::of_text(run.text("case.toml")).run().assert_same_bits(&run);
    }
}

#[test]
fn a_dense_gas_carries_its_heat_without_a_zigzag() {
    let run = flow(&[100], "delta = [1e-3, 1000]\ncollision = 'shakhov'").run();
    run.list("heat_flux")[101..][10..=90].iter().for_each(|found| assert_close(found / -0.75e-3, 1.0, 1e-3));
    assert_close(run.list("velocity")[101 + 50] / (1000.0 / 8.0 + 1.0162 / 2.0), 1.0, 1e-3);
    // The thin gas has speeds of its own, whatever else the list holds.
    let alone = Job::of_text(run.text("case.toml")).set("gas.delta=1e-3").run();
    assert_results(&alone, "flow_rate", &run.results("flow_rate")[..1], 1e-3);
}

#[test]
fn chords_give_the_same_bits_on_any_ranks_threads_or_gpu_and_across_a_resume() {
    let job =
        duct(2.0, "section = 'ellipse'\naccommodation = 0.8\ndrive = 'temperature'\ndelta = [3, 0, 100]");
    let whole = job.args(&["--threads", "1"]).run();
    job.args(&["--threads", "3", "--stop-after", "1"]).resume().stopped();
    job.ranks(ranks_or_one(2)).resume().succeeded().assert_same_bits(&whole);
    if let Some(gpu) = gpu() {
        job.on(&gpu).run().assert_same_bits(&whole);
    }
}

#[test]
fn free_molecules_in_a_tube_have_knudsens_flow_rates() {
    let run = tube("delta = 0\naccommodation = 0.25").set("gas.speeds=8").run();
    let expected = (2.0 - 0.25) / 0.25 * 4.0 / (3.0 * PI.sqrt());
    assert_results(&run, "flow_rate", &[expected], 1e-4);
    assert_results(&run, "heat_flow_rate", &[-expected / 2.0], 1e-4);
}
