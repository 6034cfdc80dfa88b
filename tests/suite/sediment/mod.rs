//! The sediment model against closed forms and independently computed values.

mod everywhere;
mod handover;
mod histories;
mod inputs;
mod long;
mod reference;
mod rivers;

use std::f64::consts::PI;

use crate::support::{Job, Outcome, assert_close};

const DELTA: &str = include_str!("../../../inputs/sediment/delta.toml");
const LAKE: &str = include_str!("../../../inputs/sediment/lake.toml");

pub fn basin(grid: &str, run: &str, keys: &str) -> Job {
    Job::of_text(format!("model = 'sediment'\n[grid]\n{grid}\n[run]\n{run}\n[sediment]\n{keys}\n"))
}

fn last(run: &Outcome, name: &str) -> Vec<f64> {
    let all = run.list(name);
    all[all.len() - all.len() / run.list("time").len()..].to_vec()
}

/// Each cell's center, in C order.
fn centers(run: &Outcome) -> Vec<(f64, f64)> {
    let xs = run.list("x");
    run.list("y").into_iter().flat_map(|y| xs.iter().map(move |&x| (x, y))).collect()
}

#[track_caller]
fn assert_results(run: &Outcome, tolerance: f64, expected: &[(&str, f64)]) {
    for &(name, value) in expected {
        assert_close(run.result(name), value, tolerance * value.abs());
    }
}

/// The summed differences of a field, in percent of its summed sizes.
pub fn percent_apart(run: &Outcome, truth: &Outcome, name: &str) -> f64 {
    let (found, truth) = (run.list(name), truth.list(name));
    100.0 * found.iter().zip(&truth).map(|(a, b)| (a - b).abs()).sum::<f64>()
        / truth.iter().map(|it| it.abs()).sum::<f64>()
}

fn coarse_lake() -> Job {
    Job::of_text(LAKE).set("grid.shape=[100, 100]").set("run.dt=1")
}

#[test]
fn a_cosine_decays_at_its_discrete_rate() {
    let keys = "elevation = 'cos(pi*x/1000)*cos(pi*y/600)'\nsand_diffusivity = 100\nmud_diffusivity = 100";
    let job = basin("shape = [32, 24]\nsize = [1000, 600]", "steps = 400\ndt = 0.5", keys);
    for (scheme, fractions, tolerance) in
        [("conservative", [0.5, 0.5], 1e-13), ("classic", [0.49951462, 0.50048847], 5e-9)]
    {
        let run = job.set(&format!("run.scheme={scheme}")).run();
        for (h, (x, y)) in last(&run, "elevation").into_iter().zip(centers(&run)) {
            assert_close(h, 0.4745175533171 * (PI * x / 1000.0).cos() * (PI * y / 600.0).cos(), 1e-12);
        }
        assert_close(run.result("sand_fraction_min"), fractions[0], tolerance);
        assert_close(run.result("sand_fraction_max"), fractions[1], tolerance);
        assert!(run.warnings().is_empty());
    }
}

#[test]
fn a_steady_river_has_its_exact_slope_and_composition() {
    let keys = "elevation = 0\nsand_diffusivity = 2100\nmud_diffusivity = 3000\nfixed_sides = ['East']\n\
                influx = [{ side = 'west', sand = 1, mud = 4 }]";
    let run = basin("shape = [20, 3]\nspacing = 50", "end_time = 12000\nscheme = 'conservative'", keys).run();
    for ((h, s), (x, _)) in
        last(&run, "elevation").into_iter().zip(last(&run, "sand_fraction")).zip(centers(&run))
    {
        assert_close(h, (975.0 - x) * (1.0 / 2100.0 + 4.0 / 3000.0), 2e-9);
        assert_close(s, if x < 975.0 { 3000.0 / 11400.0 } else { 0.5 }, 3e-10);
    }
    assert_results(&run, 1e-13, &[("time", 12000.0), ("sand_supplied", 1.8e6), ("mud_supplied", 7.2e6)]);
}

#[test]
fn a_manufactured_solution_has_the_expected_errors() {
    let (h0, s0) = ("(0.1*cos(pi*x)*cos(pi*y))", "(0.5 + 0.25*cos(2*pi*x)*cos(pi*y))");
    let slopes =
        "(0.05*pi^2*sin(2*pi*x)*sin(pi*x)*cos(pi*y)^2 + 0.025*pi^2*cos(2*pi*x)*cos(pi*x)*sin(pi*y)^2)";
    let keys = format!(
        "elevation = '{h0}'\nsand_fraction = '{s0}'\nsand_diffusivity = 1\nmud_diffusivity = 2\n\
         sand_source = '8*{s0} - ({slopes} - 2*pi^2*{s0}*{h0})'\nmud_source = '8*(1 - {s0}) + 2*({slopes} + 2*pi^2*(1 - {s0})*{h0})'"
    );
    let table = [
        ("conservative", [[4.79, 21.0], [2.34, 10.6], [1.17, 5.34]]),
        ("classic", [[1.37, 12.9], [0.366, 6.43], [0.106, 3.22]]),
    ];
    for (scheme, rows) in table {
        for (n, expected) in [16, 32, 64].into_iter().zip(rows) {
            let run = format!("end_time = 0.05\ndt = {}\nscheme = '{scheme}'", 0.1 / f64::from(n * n));
            let run = basin(&format!("shape = [{n}, {n}]\nsize = 1"), &run, &keys).run();
            for ((name, gain), expected) in
                [("elevation", 0.4), ("sand_fraction", 0.0)].into_iter().zip(expected)
            {
                let squares = last(&run, name)
                    .into_iter()
                    .zip(run.list(name))
                    .map(|(end, start)| (end - start - gain).powi(2));
                let error = 1e4 * (squares.sum::<f64>() / f64::from(n * n)).sqrt();
                assert_eq!(format!("{error:.2e}"), format!("{expected:.2e}"), "{scheme} {n} {name}");
            }
        }
    }
}

#[test]
fn the_delta_has_its_values_and_its_strata_account_for_every_cell() {
    let run = Job::of_text(DELTA).set("run.scheme=conservative").run();
    assert_eq!((run.result("steps"), run.result("time")), (3040.0, 4000.0));
    let extremes = [
        ("elevation_min", -84.85800366),
        ("elevation_max", 21.95221698),
        ("sand_fraction_min", 0.005247356351),
        ("sand_fraction_max", 0.8061937228),
    ];
    assert_results(&run, 1e-9, &extremes);
    assert_results(
        &run,
        1e-12,
        &[
            ("volume_deposited", 1.12e9),
            ("sand_deposited", 4.48e8),
            ("sand_supplied", 4.48e8),
            ("mud_supplied", 6.72e8),
        ],
    );

    assert_eq!(run.list("layer_time")[..2], [200.0, 400.0]);
    let (layers, fractions, eroded) =
        (run.list("layer_thickness"), run.list("layer_sand_fraction"), run.list("basement_erosion"));
    for (cell, deposit) in last(&run, "deposit_thickness").into_iter().enumerate() {
        assert_close(layers.iter().skip(cell).step_by(48 * 32).sum::<f64>() - eroded[cell], deposit, 1e-10);
    }
    assert!(layers.iter().zip(fractions).all(|(&thickness, fraction)| if thickness > 0.0 {
        (0.0..=1.0).contains(&fraction)
    } else {
        fraction.is_nan()
    }));
}

#[test]
fn the_lake_has_its_values_and_its_limit() {
    let (job, expected) = (
        Job::of_text(LAKE),
        [
            ("elevation_max", 4.606009451),
            ("sand_fraction_min", 0.2599603859),
            ("sand_fraction_max", 0.5128022829),
        ],
    );
    let run = job.run();
    assert_results(&run, 1e-9, &expected);
    assert_results(&run, 1e-12, &[("volume_deposited", 1_675_000.0)]);
    assert_close(
        job.command(&["check", "case.toml", "--json"]).json()["stability"]["diffusive_limit"]
            .as_f64()
            .unwrap(),
        0.01073,
        5e-6,
    );
    job.set("run.dt=0.011").try_run().assert_refused(&["diffusive limit of 0.0107"]);
}

#[test]
fn the_classic_scheme_leaves_the_range_on_the_coarse_lake_and_says_so() {
    let (run, classic) = (coarse_lake().run(), coarse_lake().set("run.scheme=classic").run());
    assert_results(&run, 1e-9, &[("elevation_max", 7.927107955), ("sand_fraction_max", 0.525377737)]);
    assert_results(&classic, 1e-9, &[("elevation_max", 7.949769968), ("sand_fraction_max", 2.790061749)]);
    assert!(
        run.warnings().is_empty()
            && matches!(&classic.warnings()[..], [warning] if warning.contains("left [0, 1]"))
    );
}

#[test]
fn a_high_plateau_keeps_its_small_uplift_in_f32() {
    let keys = "elevation = 3000\nsubsidence = -1e-4\nsand_diffusivity = 0.01\nmud_diffusivity = 0.01\nfixed_sides = ['west']";
    let job = basin("shape = [12, 2]\nspacing = 30", "end_time = 1e4\ndt = 1", keys).set("precision=f32");
    for scheme in ["conservative", "classic", "long"] {
        let run = job.set(&format!("run.scheme={scheme}")).run();
        assert_eq!(last(&run, "elevation")[11], 3001.0, "{scheme}");
        assert_eq!(run.file().dataset("elevation").unwrap().dtype().unwrap().size(), 4);
    }
}

#[test]
fn a_flat_basin_that_only_subsides_gets_no_warning() {
    let keys = "elevation = 3\nsubsidence = 0.001\nsand_diffusivity = 1\nmud_diffusivity = 1";
    let run = basin("shape = [4, 4]\nspacing = 9", "end_time = 100\nscheme = 'conservative'", keys).run();
    assert_close(run.result("elevation_max"), 2.9, 1e-14);
    assert!(run.warnings().is_empty());
}

#[test]
fn compaction_divides_diffusivities_and_supplies() {
    let keys = |sand: f64, mud: f64| {
        format!(
            "elevation = 'sin(x/3)*y/4'\nsand_diffusivity = '{sand}*(1 + x/16)'\nmud_diffusivity = {mud}\nmarine_mud_diffusivity = {}\n\
             sand_source = {}\nmud_source = '{mud}*y/64'\ninflux = [{{ side = 'north', sand = {sand}, mud = '{mud}*t' }}]",
            mud / 4.0,
            sand / 32.0
        )
    };
    let of = |keys: &str| basin("shape = [9, 7]\nspacing = [1, 2]", "steps = 30", keys).run();
    of(&format!("sand_compaction = 2\nmud_compaction = 0.25\n{}", keys(2.0, 0.25)))
        .assert_same_bits(&of(&keys(1.0, 1.0)));
}

#[test]
fn frames_fall_on_the_first_step_past_each_interval_and_never_change_the_steps() {
    let job = Job::of_text(DELTA).args(&["--unset", "output.every"]).set("output.fields=['elevation_max']");
    let (run, every_step) = (job.set("output.interval=333").run(), job.set("output.series_every=1").run());
    let times = every_step.list("series_time");
    let expected = (0..=12).map(|n| *times.iter().find(|&&time| time >= f64::from(333 * n)).unwrap());
    assert_eq!(run.list("time"), expected.chain([4000.0]).collect::<Vec<_>>());
    assert_eq!(run.checksum(), every_step.checksum());
}

#[test]
fn rounding_adds_no_step() {
    let job = basin(
        "shape = [2, 1]\nspacing = 9",
        "end_time = 1000\ndt = 0.1",
        "elevation = 'x'\nsand_diffusivity = 1\nmud_diffusivity = 1",
    );
    for layers in ["0", "8"] {
        let job = job.set(&format!("sediment.layers={layers}"));
        assert_results(&job.run(), 0.0, &[("steps", 10_000.0), ("time", 1000.0)]);
        assert_eq!(job.command(&["check", "case.toml", "--json"]).json()["steps"], 10_000);
    }
}
