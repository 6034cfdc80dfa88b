//! Steps in time: their accuracy, loads that jump, and what is kept of every step.

use super::{body, tight};
use crate::support::{Job, Outcome, assert_close, gpu, ranks_or_one};

/// Of silicon, 10 mm square, from 25 °C.
fn chip(shape: &str, run: &str, boundaries: &str) -> Job {
    let keys = format!(
        "initial = 25\nprobes.junction = [0.005, 0]
        material = [{{ conductivity = 130, heat_capacity = 1.6e6 }}]\nboundary = [{boundaries}]"
    );
    body(&format!("shape = {shape}\nsize = 0.01"), run, &keys).args(&["--threads", "1"])
}

/// The heat capacity of `chip`, for a meter of depth.
const CHIP_CAPACITY: f64 = 160.0;

#[test]
fn nafems_t3_holds_to_second_order() {
    let keys = "initial = 0\nprobes.b = [0.08, 0]\nmaterial = [{ conductivity = 35, heat_capacity = 3171600 }]
        boundary = [{ side = 'x_min', temperature = 0 }, { side = 'x_max', temperature = '100*sin(pi*t/40)' }]";
    let job = body("shape = [100, 1]\nspacing = 0.001", "end_time = 32", keys);
    let at = |job: &Job, dt: f64| tight(&job.set(&format!("run.dt={dt}"))).named("probes", "b");
    let found = [4.0, 2.0, 1.0, 0.5].map(|dt| at(&job, dt));
    found.into_iter().zip([36.690, 36.620, 36.602]).for_each(|(found, ours)| assert_close(found, ours, 1e-3));
    assert_close((found[1] - found[2]) / (found[2] - found[3]), 4.0, 0.1);
    assert_close(at(&job.set("run.scheme=crank_nicolson"), 0.1), 36.595445, 1e-5);
}

#[test]
fn no_scheme_misses_the_heat_of_a_pulse_shorter_than_its_step() {
    let phase = "(t*50 - floor(t*50))";
    let early = format!("'1e6*({phase} < 0.2)'");
    let late = format!("'1e6*({phase} > 0.6)*({phase} < 0.8)'");
    // This one is no product, and its second term adds nothing over the side.
    let tilted = format!("'1e6*({phase} < 0.2) + 1e7*(x - 0.005)*t'");
    let square = "{ file = 'square.csv', period = 0.02 }".to_string();
    let triangle = "{ file = 'triangle.csv', period = 0.02 }".to_string();
    for (flux, run) in [
        (&early, "dt = 0.01"),
        (&late, "dt = 0.01"),
        (&early, "dt = 0.25"),
        (&late, "dt = 0.01\nscheme = 'backward_euler'"),
        (&tilted, "dt = 0.01\nscheme = 'crank_nicolson'"),
        (&square, "dt = 0.008"),
        (&triangle, "dt = 0.05"),
        (&square, "dt = 0.0125\nscheme = 'explicit'"),
    ] {
        let job =
            chip("[4, 4]", &format!("end_time = 1\n{run}"), &format!("{{ side = 'y_min', flux = {flux} }}"));
        std::fs::write(job.path("square.csv"), "time,flux\n0,1e6\n0.004,1e6\n0.004,0\n0.02,0\n").unwrap();
        std::fs::write(job.path("triangle.csv"), "0,0\n0.011,0\n0.012,2e6\n0.015,0\n0.02,0\n").unwrap();
        let run = job.run();
        assert_close(run.result("temperature_mean"), 25.0 + 2e5 * 0.01 / CHIP_CAPACITY, 1e-5);
        assert!(run.result("temperature_lowest") > 25.0 - 1e-3 || flux == &tilted, "{}", run.command);
    }
}

#[test]
fn a_quench_never_falls_below_its_bath() {
    let keys = "initial = 850\nboundary = [{ temperature = 50 }]
        material = [{ conductivity = 40, heat_capacity = 3.6e6, sphere = { center = [0.011, 0.011], radius = 0.01 } }]";
    let job = body("shape = [44, 44]\nspacing = 0.0005", "dt = 0.5\nend_time = 5", keys);
    // Steps that are far longer than the body's own time make `sdirk2` overshoot too.
    let long = job.set("run.dt=20").set("run.end_time=60");
    let film = job.set("heat.boundary.0={ heat_transfer_coefficient = 1e7, ambient = 50 }");
    for job in [job.set("run.scheme=crank_nicolson"), film.set("run.scheme=crank_nicolson"), long] {
        let run = job.run();
        assert!(
            run.result("temperature_lowest") > 50.0 - 1e-3 && run.result("temperature_peak") < 850.0 + 1e-3
        );
        assert!(run.result("damped_steps") >= 1.0);
    }
    let heated = job.set("run.scheme=crank_nicolson").set("heat.boundary.0.temperature=1650").run();
    assert!(heated.result("temperature_peak") < 1650.0 + 1e-3);
    assert_eq!(job.run().result("damped_steps"), 1.0);
}

fn pulsed_chip(run: &str) -> Job {
    let boundaries = "{ side = 'y_min', flux = '4e6*(t <= 0.1001)' }, { side = 'y_max', temperature = 25 }";
    chip("[1, 40]", &format!("end_time = 1\n{run}"), boundaries)
}

#[test]
fn the_peak_between_frames_is_kept_across_a_resume_on_other_ranks_or_the_gpu() {
    // A half space under a constant flux q rises by 2q √(t/(π k c)) (Carslaw and Jaeger 1959).
    let exact = 25.0 + 8e6 * (0.1001 / (std::f64::consts::PI * 130.0 * 1.6e6)).sqrt();
    let assert_peak = |run: &Outcome, tolerance: f64| {
        assert_close(run.result("temperature_peak"), exact, tolerance);
        assert_close(run.result("temperature_peak_time"), 0.1001, 3e-4);
        assert_close(run.named("probe_peaks", "junction"), run.result("temperature_peak"), 1e-6);
        assert_close(run.result("temperature_lowest"), 25.0, 1e-4);
    };
    let job = pulsed_chip("dt = 0.002").set("run.end_time=0.2");
    let unbroken = job.run();
    assert_peak(&unbroken, 0.1);
    assert_peak(&pulsed_chip("dt = 0.5").run(), 4.0);
    assert_peak(&pulsed_chip("dt = 2e-4\nscheme = 'explicit'").run(), 0.2);

    job.ranks(ranks_or_one(2)).args(&["--stop-after", "49"]).resume().stopped();
    gpu().map_or(job.clone(), |gpu| job.on(&gpu)).args(&["--stop-after", "15"]).resume().stopped();
    let resumed = job.resume().succeeded();
    assert_eq!([&resumed, &unbroken].map(|run| run.result("damped_steps")), [2.0; 2]);
    for name in ["temperature_peak", "temperature_peak_time", "temperature_max", "temperature_mean"] {
        assert_close(resumed.result(name), unbroken.result(name), 1e-5);
    }
}

#[test]
fn explicit_steps_under_constant_loads_keep_the_peak_of_a_passing_wave() {
    let job = chip("[1, 40]", "dt = 5e-5\nsteps = 1500\nscheme = 'explicit'", "")
        .set("heat.initial=25 + 100*(y > 0.0069)*(y < 0.0076)")
        .set("heat.probes.junction=[0, 0.00575]")
        .set("output.series_every=1");
    let run = job.run();
    let history = run.list("probe_temperature");
    let peak = history.iter().copied().fold(0.0, f64::max);
    assert!(peak > history[1500] + 1.0);
    assert_close(run.named("probe_peaks", "junction"), peak, 1e-4 * (peak - 25.0));
}

#[test]
fn the_flows_of_backward_euler_add_up_to_the_heat_that_is_stored() {
    let boundaries = "{ side = 'x_min', temperature = { file = 'plate.csv' } },
        { side = 'y_max', heat_transfer_coefficient = 4e3, ambient = '25 + 3e3*x*sin(9*t)' },
        { side = 'y_min', flux = '2e5*(t > 0.13)' }";
    let job = chip("[6, 5]", "dt = 0.1\nsteps = 3\nscheme = 'backward_euler'", boundaries)
        .set("heat.material.0.source=4e9*y*(t < 0.15)")
        .set("output.series_every=1");
    std::fs::write(job.path("plate.csv"), "0,25\n0.1,25\n0.1,60\n0.3,40\n").unwrap();
    let run = tight(&job);
    let gained = 0.1 * run.list("heat_flow")[3..].iter().sum::<f64>() + 4e9 * 0.005 * 1e-4 * 0.15;
    assert_close(CHIP_CAPACITY * (run.result("temperature_mean") - 25.0), gained, 1e-6);
    // The plate jumps as the first step ends, which that step must not feel.
    assert!(run.list("heat_flow")[3] < 0.0);
    job.set("run.steps=4").try_run().assert_refused(&["heat.boundary.0.temperature", "plate.csv", "0.3"]);
}

#[test]
fn a_power_in_t_gives_its_heat_to_cut_cells_and_to_voxels() {
    let keys = "initial = 0\nboundary = [{ power = '3*(t < 0.25)' }]
        material = [{ conductivity = 1, heat_capacity = 50, power = '8*t', sphere = { center = [0.5, 0.5], radius = 0.37 } }]";
    let job = body("shape = [9, 8]\nsize = 1", "dt = 0.2\nsteps = 5", keys);
    let on_cells = job.set("heat.unknowns=cells");
    for run in [job.run(), gpu().map_or(on_cells.clone(), |gpu| on_cells.on(&gpu)).run()] {
        assert_close(50.0 * run.named("volume", "material_0") * run.result("temperature_mean"), 4.75, 1e-6);
        assert_close(run.result("heat_generated"), 8.0, 1e-12);
    }
}

#[test]
fn earlier_solves_make_later_ones_short() {
    let job = chip(
        "[40, 40]",
        "dt = 0.01\nsteps = 60",
        "{ side = 'y_max', heat_transfer_coefficient = 1e4, ambient = 25 }",
    )
    .set("heat.material.0.source=1e9*(x < 0.003)*(y < 0.002)*(sin(10*pi*t) > 0)");
    let [short, long] =
        [30, 60].map(|steps| job.set(&format!("run.steps={steps}")).run().result("iterations"));
    // The last 30 steps have 66 solves, and a solve from the last temperatures takes about nine iterations.
    assert!(long - short < 3.0 * 66.0, "{short} and {long}");
}

#[test]
fn a_large_transient_keeps_within_250_bytes_a_node() {
    for mask in ["", ", mask = 'sin(99*x) > y'"] {
        let keys = format!(
            "initial = 0\nboundary = [{{ heat_transfer_coefficient = 1, ambient = 0 }}]
            material = [{{ conductivity = 1, heat_capacity = 1 }}, {{ conductivity = 9, heat_capacity = 1, power = 't'{mask} }}]"
        );
        let check = body("shape = [1000, 1000, 250]\nsize = 1", "dt = 1\nsteps = 3", &keys).command(&[
            "check",
            "case.toml",
            "--json",
        ]);
        assert!(check.json()["memory_bytes_per_rank"].as_f64().unwrap() <= 250.0 * 1001.0 * 1001.0 * 251.0);
    }
}
