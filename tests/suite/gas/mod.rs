//! The gas model against published values, closed forms and reciprocity.

mod channels;
mod everywhere;
mod reference;
mod refusals;
mod sections;

use crate::support::{Job, Outcome, assert_close};

const MICROCHANNEL: &str = include_str!("../../../inputs/gas/microchannel.toml");

/// `keys` are the lines of `[gas]`.
pub fn flow(shape: &[usize], keys: &str) -> Job {
    Job::of_text(format!("model = \"gas\"\ngrid.shape = {shape:?}\n[gas]\n{keys}\n"))
}

#[track_caller]
fn assert_results(run: &Outcome, name: &str, expected: &[f64], tolerance: f64) {
    assert_eq!(run.results(name).len(), expected.len());
    run.results(name)
        .iter()
        .zip(expected)
        .for_each(|(found, expected)| assert_close(found / expected, 1.0, tolerance));
}

fn check_plates(place: impl Fn(Job) -> Job) {
    let plates = |keys: &str| place(flow(&[4096], keys)).run();
    let run = plates("delta = [0.1, 1, 10, 100, 500, 1000]");
    assert_results(
        &run,
        "flow_rate",
        &[2.0327143, 1.5386784, 2.7686448, 17.693296, 84.351642, 167.68391],
        1e-6,
    );
    for (delta, found) in [100.0f64, 500.0, 1000.0].into_iter().zip(&run.results("flow_rate")[3..]) {
        assert_close(found / (delta / 6.0 + 1.0162 + 1.0653 / delta - 2.1354 / delta.powi(2)), 1.0, 1e-6);
    }
    assert_close(run.results("heat_flow_rate")[1] / -0.29489992, 1.0, 1e-6);
    let near = plates("delta = [1.0, 1.07, 1.14]").results("flow_rate");
    assert!(near[1] < near[0].min(near[2]) && (near[1] / 1.5381 - 1.0).abs() < 1e-4);
    assert_results(&plates("delta = 1\naccommodation = 0.5"), "flow_rate", &[3.3682182], 1e-6);
    let shakhov = plates("delta = 1\ncollision = 'shakhov'");
    assert_results(&shakhov, "flow_rate", &[1.5536460], 1e-6);
    assert_results(&shakhov, "heat_flow_rate", &[-0.36545560], 1e-6);
    assert_results(
        &plates("delta = [1, 10]\ndrive = 'wall'"),
        "shear_stress",
        &[0.33892515, 0.083112156],
        1e-6,
    );
}

fn check_ducts(place: impl Fn(Job) -> Job) {
    let square = |side: usize, keys: &str| place(flow(&[side; 2], keys)).run();
    assert_results(&square(128, "delta = 0"), "flow_rate", &[0.83868435], 1e-6);
    assert_results(
        &square(256, "delta = [0.1, 1, 10, 100]\nspeeds = 128"),
        "flow_rate",
        &[0.79344902, 0.76777486, 1.3174877, 7.6069789],
        1e-6,
    );
    assert_results(
        &square(64, "delta = 1\nangles = 64\naccommodation = 0.5"),
        "flow_rate",
        &[1.6688187],
        1e-6,
    );
}

fn check_source_iteration(place: impl Fn(Job) -> Job) {
    let counts = |job: Job, tolerance: f64, expected: &[f64]| {
        let run = place(job).set(&format!("run={{solver='source', tolerance={tolerance:e}}}")).run();
        run.results("iterations")
            .iter()
            .zip(expected)
            .for_each(|(&found, &expected)| assert_close(found, expected, 1.0));
    };
    counts(flow(&[4096], "delta = [0.1, 1, 10, 100]"), 1e-7, &[10.0, 32.0, 394.0, 17_942.0]);
    for (tolerance, expected) in [(1e-10, [10.0, 29.0, 330.0, 17_091.0]), (1e-4, [5.0, 12.0, 107.0, 2597.0])]
    {
        counts(flow(&[32, 32], "delta = [0.1, 1, 10]\nangles = 32"), tolerance, &expected[..3]);
        counts(flow(&[64, 64], "delta = 100\nangles = 64"), tolerance, &expected[3..]);
    }
}

fn check_acceleration(place: impl Fn(Job) -> Job) {
    for (shape, alpha, most) in [
        (&[4096][..], 1.0, [7, 9, 10, 9, 8]),
        (&[64, 64], 1.0, [7, 9, 11, 10, 8]),
        (&[64, 64], 0.5, [22, 17, 17, 16, 13]),
    ] {
        let found = place(flow(shape, &format!("delta = [0.1, 1, 10, 100, 1000]\naccommodation = {alpha}")))
            .set("run.solver=accelerated")
            .run()
            .results("iterations");
        assert!(
            found.iter().zip(most).all(|(&found, most)| found <= f64::from(most + 2)),
            "{shape:?} {alpha}: {found:?}"
        );
    }
}

#[test]
fn plates_have_their_published_values() {
    check_plates(|job| job);
}

#[test]
fn ducts_have_their_published_values() {
    check_ducts(|job| job);
}

#[test]
fn source_iteration_takes_the_published_counts() {
    check_source_iteration(|job| job);
}

#[test]
fn the_accelerated_solver_takes_about_ten_sweeps() {
    check_acceleration(|job| job);
    for (shape, keys) in [([75, 20], "grid.size=[3, 1]"), ([21, 50], "gas.collision=shakhov")] {
        let found = flow(&shape, "delta = [5, 300]")
            .set("run.solver=accelerated")
            .set(keys)
            .run()
            .results("iterations");
        assert!(found.iter().all(|&sweeps| sweeps <= 20.0), "{keys}: {found:?}");
    }
}

#[test]
fn every_published_value_holds_on_a_real_gpu() {
    let Some(gpu) = crate::support::real_gpu() else { return };
    let place = |job: Job| job.on(&gpu);
    // Each job waits mostly for the GPU to open.
    std::thread::scope(|scope| {
        for check in [
            check_plates,
            check_ducts,
            check_source_iteration,
            check_acceleration,
            sections::check_sections,
            channels::check_channels,
        ] {
            scope.spawn(move || check(place));
        }
    });
}

#[test]
fn creep_mirrors_heat_flow() {
    for (shape, keys) in [
        (&[4096][..], "collision = 'shakhov'"),
        (&[4096], "collision = 'bgk'\naccommodation = 0.7"),
        (&[48, 32], "collision = 'shakhov'\naccommodation = 0.8"),
    ] {
        let job = flow(shape, &format!("delta = [0.1, 1, 10]\n{keys}"));
        let heat: Vec<f64> = job.run().results("heat_flow_rate").iter().map(|rate| -rate).collect();
        assert_results(&job.set("gas.drive=temperature").run(), "flow_rate", &heat, 1e-6);
    }
}

#[test]
fn f32_is_as_close_as_the_manual_says() {
    let job = flow(&[64, 64], "delta = [10, 100]").set("run.solver=accelerated");
    let (single, double) =
        (job.set("precision=f32").run().results("flow_rate"), job.run().results("flow_rate"));
    assert_close(single[0] / double[0], 1.0, 1e-4);
    assert_close(single[1] / double[1], 1.0, 2e-3);
    let fine = flow(&[32_768], "delta = 100\nspeeds = 32").set("precision=f32").run();
    assert_results(&fine, "flow_rate", &[17.693296], 2e-4);
}

#[test]
fn a_dense_channel_follows_the_slip_limit() {
    let keys = "channel = { species = 'Argon', length = 1e3, inlet_pressure = 2e5, outlet_pressure = 0, points = 8 }";
    let run = flow(&[4096], keys).set("grid.size=1e-3").run();
    let (deltas, velocity) = (run.results("delta"), run.list("velocity"));
    assert!(deltas[5] < 2e4 && deltas[7] > 2e4 && run.list("x")[4096] == 1e-3);
    for (n, (delta, found)) in deltas.iter().zip(run.results("flow_rate")).enumerate().skip(2) {
        assert_close(found / (delta / 6.0 + 1.0162 + 1.0653 / delta), 1.0, 1e-5);
        assert_eq!(velocity[n * 4097].is_nan(), *delta > 1e4);
    }
}

#[test]
fn an_unconverged_run_writes_everything_and_resumes_only_what_is_missing() {
    for solver in ["source", "accelerated"] {
        let job = flow(&[64], "delta = [10, 1e-5]").set(&format!("run.solver={solver}"));
        for _ in 0..2 {
            let run = job.set("run.max_iterations=6").resume();
            run.assert_error(1, &["δ = 10 did not converge", "run.max_iterations", "--resume"]);
            assert_eq!(
                (&run.summary()["status"], &run.summary()["results"]["converged"]),
                (&"unconverged".into(), &[false, true].into())
            );
            assert!(run.results("iterations")[0] == 6.0 && run.list("velocity")[32] > 0.0);
        }
        let (resumed, whole) = (job.set("run.max_iterations=500").resume().succeeded(), job.run());
        resumed.assert_same_bits(&whole);
        let updates = |run: &Outcome| run.summary()["performance"]["updates"].as_u64();
        assert_eq!(updates(&resumed), updates(&job.set("gas.delta=10").run()));
    }
}
