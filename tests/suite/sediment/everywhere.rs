//! The same bits for any ranks, threads, backend, route and restart.

use super::basin;
use crate::support::{Job, Outcome, assert_close, gpu, has_mpi, ranks_or_one};

/// Cases that between them use every option, around a hole of inactive cells.
fn varied_cases() -> Vec<Job> {
    let common = "elevation = '3*sin(x/9 + y*x/700) - y/9 + 0*sqrt((x - 70)^2 + (y - 30)^2 - 90)'\nsand_fraction = '0.5 + sin(x*y)/2'\n\
                  sand_diffusivity = '2 + sin(x/7)'\nmud_diffusivity = 3\ntop_layer_thickness = 2\n";
    let forced = "marine_sand_diffusivity = 0.5\nmarine_mud_diffusivity = 'y/40'\nsea_level = '-2 + 3*sin(t)'\ntransition_depth = 3\n\
                  sand_source = 'x/9000'\nmud_source = 0.002\nsubsidence = '(x - 50)/900'\nmud_compaction = 1.3\n\
                  influx = [{ side = 'west', range = [7.7, 51], sand = 'abs(sin(t))', mud = 0.3 }, { side = 'y_max', mud = 't/9' }]\n";
    let case = |run: &str, keys: &str| {
        basin("shape = [67, 23]\nspacing = [2, 3]", run, &format!("{common}{keys}")).set("output.every=7")
    };
    vec![
        case(
            "end_time = 6\nscheme = 'conservative'\ntolerance = 0.4",
            &format!("{forced}layers = 4\nbasement_sand_fraction = 'cos(x)^2'"),
        ),
        case("steps = 20\ndt = 0.1", "fixed_sides = ['east', 'south']\noutlets = 'lowest'"),
        case(
            "steps = 20\nmax_dt = 0.5\nscheme = 'classic'",
            &format!("{forced}fixed_sides = ['east']\noutlets = [[9, 40], [100, 33]]"),
        ),
        case("end_time = 2.05\ndt = 0.1", &format!("{forced}layers = 2\nfixed_cells = 'sin(x*y) > 0.9'"))
            .set("precision=f32"),
    ]
}

#[test]
fn a_closed_basin_conserves_sand_and_mud() {
    let run = varied_cases()[0].run();
    assert!(run.result("active_cells") < 67.0 * 23.0 - 30.0);
    assert_close(
        run.result("volume_deposited") / (run.result("sand_supplied") + run.result("mud_supplied")),
        1.0,
        1e-12,
    );
    assert_close(run.result("sand_deposited") / run.result("sand_supplied"), 1.0, 1e-12);
    let (elevation, deposit) = (run.list("elevation"), run.list("deposit_thickness"));
    assert!(
        elevation
            .iter()
            .zip(&deposit)
            .zip(run.list("sand_fraction"))
            .all(|((h, deposit), s)| h.is_nan() == deposit.is_nan() && h.is_nan() == s.is_nan())
    );
}

#[test]
fn any_split_threads_and_vectors_give_the_same_bits() {
    for job in varied_cases() {
        let expected = job.run();
        for split in ["1x2", "3x1", "2x2", "1x5"].into_iter().filter(|_| has_mpi()) {
            job.split(split)
                .args(if split == "3x1" { &["--no-overlap"] } else { &[] })
                .run()
                .assert_same_bits(&expected);
        }
        let wide = job.set("grid.shape=[4200, 19]").set("grid.spacing=[1.7, 3]");
        wide.args(&["--threads", "3", "--simd", "scalar"])
            .run()
            .assert_same_bits(&wide.args(&["--threads", "1"]).run());
    }
}

#[test]
fn the_gpu_has_the_cpus_bits_on_every_route() {
    let Some(gpu) = gpu() else { return };
    for job in varied_cases() {
        let (expected, job) = (job.run(), job.on(&gpu).env("CUDA_ON_CPU_DEVICES", "4"));
        job.run().assert_same_bits(&expected);
        let ways: [(&str, &[&str]); 4] = [
            ("1x2", &["nccl"]),
            ("2x2", &["peer", "--no-overlap"]),
            ("1x3", &["staged"]),
            ("2x1", &["peer"]),
        ];
        for (seed, (split, route)) in ways.into_iter().enumerate().filter(|_| has_mpi()) {
            job.env("CUDA_ON_CPU_SEED", &seed.to_string())
                .split(split)
                .route(route[0])
                .args(&route[1..])
                .run()
                .assert_same_bits(&expected);
        }
    }
}

#[test]
fn the_gpu_evaluates_every_function_of_time_as_the_cpu_does() {
    let Some(gpu) = gpu() else { return };
    let job = varied_cases()[0].set("output.every=1000");
    std::fs::write(job.path("river.csv"), "0,0.1\n0.7,2\n1.9,0\n3,0.4\n6,1\n").unwrap();
    let formulas = [
        "abs(sin(9*t) + cos(70*t)) + tan(t/5) + exp(-t) + log(1 + t) + log10(3 + t)",
        "asin(t/7) + acos(t/6 - 0.5) + atan(t) + atan2(t, 2 - t) + sinh(t/3) + cosh(t/4) + tanh(9*t)",
        "sqrt(t) + floor(t) + ceil(t) + min(t, 2) + max(t, 1) + (t > 1) + (1 + t)^-2 + t^0.3 + (t/6)^70",
    ];
    let [a, b, c] = formulas.map(|formula| format!("'({formula})/9'"));
    let rivers = format!(
        "[{{ side = 'west', sand = {a}, mud = {b} }}, {{ side = 'north', sand = {c}, mud = {{ file = 'river.csv' }} }}, \
         {{ side = 'north', mud = {{ file = 'river.csv', period = 1.3 }} }}]"
    );
    let job = job.set(&format!("sediment.influx={rivers}"));
    job.on(&gpu).run().assert_same_bits(&job.run());

    let failing = job.set("sediment.influx.0.sand='3.1 - t'");
    let error = |job: &Job| job.try_run().summary()["error"].as_str().unwrap().to_owned();
    assert_eq!(error(&failing.on(&gpu)), error(&failing));
}

#[test]
fn check_foretells_the_first_automatic_step() {
    let job = &varied_cases()[2];
    let foretold =
        job.command(&["check", "case.toml", "--json"]).json()["stability"]["first_step"].as_f64().unwrap();
    assert!(foretold < 0.5);
    assert_close(job.set("run.steps=1").run().result("time"), foretold, 1e-15);
}

#[test]
fn a_restart_on_other_ranks_or_the_gpu_gives_the_same_bits() {
    for job in varied_cases() {
        job.ranks(ranks_or_one(3)).args(&["--stop-after", "5"]).resume().stopped();
        gpu().map_or(job.clone(), |gpu| job.on(&gpu)).args(&["--stop-after", "14"]).resume().stopped();
        job.ranks(ranks_or_one(2)).resume().succeeded().assert_same_bits(&job.run());
    }
}

#[test]
fn a_run_is_extended_unless_it_has_a_record() {
    let [with_record, without, ..] = &varied_cases()[..] else { unreachable!() };
    // Its output has all of its state, so it needs no last checkpoint, unless some is left out.
    let has_checkpoint =
        |run: Outcome| run.folder.join(format!("checkpoint-{}.h5", run.result("steps"))).exists();
    assert!(has_checkpoint(with_record.set("output.fields=['elevation']").run()));
    assert!(!has_checkpoint(with_record.resume().succeeded()));
    assert!(with_record.resume().succeeded().stderr.contains("already finished"));
    with_record.set("run.end_time=7").resume().assert_error(2, &["run.end_time"]);
    without.resume().succeeded();
    without.set("run.steps=29").resume().succeeded().assert_same_bits(&without.set("run.steps=29").run());
}

#[test]
fn a_damaged_only_checkpoint_leaves_no_trace_in_the_new_start() {
    let job = &varied_cases()[0];
    let checkpoint = job.args(&["--stop-after", "5"]).resume().stopped().folder.join("checkpoint-5.h5");
    hdf5::File::open_rw(checkpoint)
        .unwrap()
        .dataset("basement_erosion")
        .unwrap()
        .write_raw(&[1.0; 67 * 23])
        .unwrap();
    job.resume().succeeded().assert_same_bits(&job.run());
}

#[test]
fn an_emptied_top_layer_stops_the_run_at_its_step_and_cell_on_the_cpu_and_the_gpu() {
    let keys = "elevation = '90*(x == 5.5)*(y == 7.5)'\nsand_diffusivity = 1\nmud_diffusivity = 1";
    for scheme in ["conservative", "classic"] {
        let job =
            basin("shape = [8, 9]\nspacing = 1", &format!("steps = 9\ndt = 0.1\nscheme = '{scheme}'"), keys);
        for job in [job.clone(), job.ranks(ranks_or_one(3))].into_iter().chain(gpu().map(|gpu| job.on(&gpu)))
        {
            job.try_run().assert_error(1, &["step 1 ", "cell (5, 7)", "omit run.dt"]);
        }
    }
}
