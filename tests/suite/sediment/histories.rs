//! Steps follow the sea level, the supplies and the tectonics, however quiet the basin is.

use std::f64::consts::PI;
use std::fs;

use super::{assert_results, basin, last, percent_apart};
use crate::support::{Outcome, assert_close, gpu};

#[test]
fn a_flood_in_a_quiet_basin_arrives_on_cpu_and_gpu() {
    let keys = "elevation = '20 - 0.001*x'\nsand_diffusivity = 10\nmud_diffusivity = 20
        influx = [{ side = 'west', sand = { file = 'flood.csv' } }]";
    let job = basin("shape = [12, 2]\nspacing = [1000, 16000]", "end_time = 2e4", keys);
    fs::write(job.path("flood.csv"), "year,flux\n0,0\n1000,0\n2000,50\n3000,0\n20000,0\n").unwrap();
    assert_results(&job.run(), 1e-12, &[("sand_supplied", 1.6e9), ("volume_deposited", 1.6e9)]);

    assert!(job.set("run.dt=5000").run().warns("influx.0.sand has a peak"));

    // An explicit step reads the flood at its middle, which is exact but for the steps that pass a corner.
    fs::write(job.path("flood.csv"), "year,flux\n0,0\n1000,0\n1000,50\n5000,0\n20000,0\n").unwrap();
    let explicit = job.set("run.scheme=conservative");
    let run = explicit.run();
    assert_results(&run, 0.002, &[("sand_supplied", 3.2e9)]);
    gpu().into_iter().for_each(|gpu| explicit.on(&gpu).run().assert_same_bits(&run));
}

#[test]
fn a_quiet_shelf_follows_a_sea_level_that_is_given_in_ages_on_cpu_and_gpu() {
    let keys = "elevation = '50 - 0.001*x'\nsand_diffusivity = 100\nmud_diffusivity = 200\nmarine_sand_diffusivity = 1
        marine_mud_diffusivity = 10\ntop_layer_thickness = 4\nsea_level = { file = 'sea.csv', time_unit = 'ka BP', column = 'level' }";
    let job = basin("shape = [50, 1]\nspacing = 4000", "end_time = 4e5\nstart_age = 4e5", keys);
    let level =
        |time: f64| -60.0 + 40.0 * (2.0 * PI * time / 1e5).cos() + 20.0 * (2.0 * PI * time / 23e3).cos();
    let rows: String =
        (0..=400).map(|age| format!("{age},3,{}\n", level(4e5 - 1e3 * f64::from(age)))).collect();
    fs::write(job.path("sea.csv"), format!("age,error,level\n{rows}")).unwrap();
    let deepest = |run: Outcome| last(&run, "deposit_thickness").into_iter().fold(0.0, f64::max);
    let truth = deepest(job.set("run.dt=10").run());
    for scheme in ["long", "conservative"] {
        assert_close(deepest(job.set(&format!("run.scheme={scheme}")).run()), truth, 0.005 * truth);
    }
    // Where nothing moves but by rounding, the top layer's 4 m often sum to just under a power of two, which is the
    // hardest divisor for the GPU's own division.
    let explicit = job.set("run.scheme=conservative").set("run.end_time=2e4").set("run.max_dt=50");
    gpu().into_iter().for_each(|gpu| explicit.on(&gpu).run().assert_same_bits(&explicit.run()));
    job.args(&["--unset", "run.start_age"]).try_run().assert_refused(&["start_age"]);
    job.args(&["--unset", "sediment.sea_level.column"]).try_run().assert_refused(&["error", "level"]);
}

#[test]
fn a_run_of_so_many_steps_follows_a_formula_on_cpu_and_gpu() {
    let keys = "elevation = '50 - 0.001*x'\nsand_diffusivity = 100\nmud_diffusivity = 200\nmarine_sand_diffusivity = 1
        marine_mud_diffusivity = 10\ntop_layer_thickness = 4\nsea_level = '-60 + 60*cos(2*pi*t/23e3)'";
    let job = basin("shape = [50, 1]\nspacing = 4000", "steps = 2000\nmax_dt = 5000", keys);
    let run = job.run();
    let truth = job.set(&format!("run={{ end_time = {:?}, dt = 2 }}", run.result("time"))).run();
    assert_close(percent_apart(&run, &truth, "deposit_thickness"), 0.0, 0.5);
    job.args(&["--stop-after", "1900"]).resume().stopped();
    gpu().map_or(job.clone(), |gpu| job.on(&gpu)).resume().succeeded().assert_same_bits(&run);
}

#[test]
fn tectonics_move_the_ground_by_the_integrals_of_their_factors_across_a_jump() {
    let keys = "elevation = 0\nsand_diffusivity = 0\nmud_diffusivity = 0\nsubsidence = 0.01
        tectonics = [{ rate = 'x', factor = 't/50' }, { rate = -2, factor = { file = 'fault.csv' } }]";
    let job = basin("shape = [3, 1]\nspacing = 2", "end_time = 10", keys);
    fs::write(job.path("fault.csv"), "0,0\n3.7,0\n3.7,1\n10,1\n").unwrap();
    let run = job.run();
    for (h, x) in last(&run, "elevation").into_iter().zip([1.0, 3.0, 5.0]) {
        assert_close(h, 12.6 - 0.1 - x, 1e-12);
    }
    assert!(run.result("steps") < 99.0 && run.result("volume_deposited") == 0.0);
}
