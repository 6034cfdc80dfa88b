//! Several steps in one pass over memory, and passes in graphs, give what single steps give.

use crate::sediment::basin;
use crate::support::{Job, gpu, has_mpi};

/// On the CPU and the GPU, whole and split. A split of `thin` leaves blocks that are thinner than a pass is deep.
fn everywhere(job: &Job, thin: &str) -> Vec<Job> {
    let backends = [job.clone()].into_iter().chain(gpu().map(|gpu| job.on(&gpu)));
    let split = |job: Job| {
        ["2x2", thin]
            .into_iter()
            .filter(|_| has_mpi())
            .map(|split| job.split(split))
            .chain([job.clone()])
            .collect::<Vec<_>>()
    };
    backends.flat_map(split).collect()
}

#[test]
fn sediment_has_the_bits_of_single_steps_on_cpu_and_gpu() {
    let land = "elevation = '3*sin(x/9 + y*x/700) - y/9 + 0*sqrt((x - 70)^2 + (y - 9)^2 - 30)'\n\
                sand_fraction = '(x > 40)*(0.5 + sin(x*y)/2)'\nsand_diffusivity = '1 + sin(x/7)'\nmud_diffusivity = 1\ntop_layer_thickness = 2\n";
    let rivers = "fixed_sides = ['east']\ninflux = [{ side = 'west', sand = 'abs(sin(9*t))' }, { side = 'north', mud = 't/9' }]\n";
    let sea = "marine_mud_diffusivity = 0.2\nsea_level = '3*sin(9*t)'\nsubsidence = '(x - 50)/900'\nmud_source = 0.002\n";
    // As many as a kernel's arguments hold, with four steps to a pass.
    let many = format!("influx = [{}]", "{ side = 'south', sand = 't/99' },".repeat(15));
    for keys in
        [String::new(), format!("{rivers}fixed_cells = 'sin(x*y) > 0.9'"), format!("{rivers}{sea}"), many]
    {
        let job = basin(
            "shape = [171, 21]\nspacing = [1, 1.5]",
            "end_time = 0.41\ndt = 0.02",
            &format!("{land}{keys}"),
        );
        // An entry of the series ends a pass.
        let expected = job.set("output.series_every=1").run();
        job.args(&["--stop-after", "6"]).resume().stopped();
        let resumed = job.resume().succeeded();
        assert_eq!(resumed.checksum(), expected.checksum(), "{keys}");
        assert!(resumed.summary()["performance"]["steps_per_pass"].as_u64().unwrap() >= 3);
        for job in everywhere(&job, "1x5") {
            assert_eq!(
                job.run().summary()["results"]["checksum"],
                expected.summary()["results"]["checksum"],
                "{keys}"
            );
        }
    }
}

#[test]
fn a_failure_inside_a_pass_names_its_own_step_and_cell_on_cpu_and_gpu() {
    // The peak is safe until the sea drowns it, at the start of step 9.
    let keys = "elevation = '90*(x == 61.5)*(y == 7.5)'\nsand_diffusivity = 1e-6\nmud_diffusivity = 1e-6\n\
                marine_sand_diffusivity = 1\nmarine_mud_diffusivity = 1\nsea_level = '-99 + 999*(t > 0.75)'";
    for job in everywhere(&basin("shape = [70, 15]\nspacing = 1", "steps = 30\ndt = 0.1", keys), "1x5") {
        job.try_run().assert_error(1, &["step 9 ", "cell (61, 7)"]);
    }
}

#[test]
fn sweeps_of_plain_striped_and_mixed_bodies_have_the_cpus_bits_on_the_gpu() {
    let body = Job::of_text(
        "model = 'heat'\ngrid = { shape = [381, 70], spacing = 1 }\nheat.initial = 'sin(x*y)'\n\
         heat.material = [{ conductivity = [0.2, 0.3], source = 0.01 }, { conductivity = 9, sphere = { center = [30, 9], radius = 7 } }]\n\
         heat.boundary = [{ side = 'x_max', temperature = 1 }, { side = 'y_min', heat_transfer_coefficient = 2, ambient = 0 }]",
    );
    let runs = [
        ("solver = 'jacobi', stop = 'max_change', tolerance = 0.08, report_every = 1", "f64"),
        ("solver = 'sor', stop = 'none', max_iterations = 13", "f32"),
    ];
    for (run, precision) in runs {
        let job = body.set(&format!("run={{ {run} }}")).set(&format!("precision={precision}"));
        let expected = job.run();
        assert!(expected.result("iterations") > 12.0);
        let Some(gpu) = gpu() else { return };
        job.on(&gpu).run().assert_same_bits(&expected);
        for job in
            [job.split("2x2"), job.set("grid.shape=[381, 17]").split("1x3")].into_iter().filter(|_| has_mpi())
        {
            job.on(&gpu).run().assert_same_bits(&job.run());
        }
    }
}

#[test]
fn jacobi_stops_where_it_would_with_every_sweep_measured_on_cpu_and_gpu() {
    let case = "model = 'heat'\ngrid = { shape = [14, 11], spacing = 1 }\nheat.initial = 'sin(x*y)'\n\
         heat.material = [{ conductivity = 1, source = 0.1 }, { conductivity = 5, sphere = { center = [3, 9], radius = 4 } }]\n\
         heat.boundary = [{ temperature = 'x/9' }]\nrun = { solver = 'jacobi', report_every = 100 }";
    let rows: [&[&str]; 5] = [
        &["run.tolerance=1e-9"],
        &["run.stop=max_change", "run.tolerance=1e-12"],
        &["run.stop=max_change", "run.tolerance=1e-6", "precision=f32"],
        &["run.relaxation=0.7", "heat.material.1.conductivity=1e4", "run.tolerance=1e-9"],
        &["run.dt=50", "run.steps=4", "heat.material.0.heat_capacity=1", "heat.material.1.heat_capacity=3"],
    ];
    for (row, keys) in rows.into_iter().enumerate() {
        let job = keys.iter().fold(Job::of_text(case).env("RUST_LOG", "trace"), |job, key| job.set(key));
        let expected = job.set("run.report_every=1").run();
        assert!(!expected.stderr.contains("unchecked sweeps"));
        let reported: Vec<f64> =
            expected.list("report_measure").chunks(100).map(|some| some[some.len() - 1]).collect();
        job.args(&["--stop-after", if row < 4 { "150" } else { "2" }]).resume().stopped();
        let others = [has_mpi().then(|| job.split("2x1")), gpu().filter(|_| row < 2).map(|gpu| job.on(&gpu))];
        for run in others.into_iter().flatten().map(|job| job.run()).chain([job.resume().succeeded()]) {
            assert!(
                run.stderr.contains(if keys.contains(&"precision=f32") {
                    "unchecked sweeps"
                } else {
                    "sweeps stands"
                }),
                "{keys:?}"
            );
            assert_eq!((run.checksum(), run.list("report_measure")), (expected.checksum(), reported.clone()));
        }
    }
}

#[test]
fn explicit_heat_keeps_its_frames_and_a_restart_inside_a_pass_on_the_gpu() {
    let Some(gpu) = gpu() else { return };
    let job = Job::of_text(
        "model = 'heat'\ngrid = { shape = [130, 20], spacing = 1 }\nheat.initial = 'sin(x*y)'\n\
         heat.material = [{ conductivity = 1, heat_capacity = 1 }]\nheat.boundary = [{ side = 'x_max', temperature = 1 }]\n\
         run = { scheme = 'explicit', dt = 0.1, steps = 45 }\noutput.every = 19",
    );
    job.on(&gpu).args(&["--stop-after", "11"]).resume().stopped();
    let resumed = job.on(&gpu).resume().succeeded();
    assert_eq!(resumed.summary()["performance"]["steps_per_pass"], 4);
    resumed.assert_same_bits(&job.run());
}

#[test]
fn graphs_on_the_gpu_give_the_cpus_bits() {
    let Some(gpu) = gpu() else { return };
    let melt = Job::melt(&[8, 8, 6], 300, "shear_rate = 0.02\nshear_start = 150").set("output.every=250");
    let fan = basin(
        "shape = [9, 8]\nspacing = 1",
        "steps = 900\ndt = 0.01",
        "elevation = 0\nsand_diffusivity = 1\nmud_diffusivity = 2\ninflux = [{ side = 'west', sand = 't/9' }]",
    );
    // It outlasts one timetable, and comes to need sub-steps.
    let ramp = Job::melt(&[8, 8, 6], 600, "tau = '0.2 + t/2000'\nshear_strain = 'sin(t/30)/5'");
    for job in [melt, ramp, fan] {
        let run = job.on(&gpu).env("HALITE_GRAPHS", "always").args(&["--verbose"]).run();
        run.assert_same_bits(&job.run());
        assert!(run.stderr.contains("in graphs"), "{}", run.stderr);
    }
}
