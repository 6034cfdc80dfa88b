//! Long steps hand over to explicit ones while they gain nothing, and take over again.

use super::long::assert_balance;
use super::{basin, percent_apart};
use crate::support::{Job, Outcome, assert_close, gpu, has_mpi, ranks_or_one};

/// A delta whose front is a hundred times as high as the shore is wide.
fn steep_front(end_time: f64) -> Job {
    let keys = "elevation = '-100 + 110*(x < 2000)'\nsand_diffusivity = 1e4\nmud_diffusivity = 2e4\ntransition_depth = 1
        marine_sand_diffusivity = 1\nmarine_mud_diffusivity = 10\ntop_layer_thickness = 20
        influx = [{ side = 'west', range = [200, 300], sand = 200, mud = 200 }]";
    basin("shape = [32, 5]\nspacing = 100", &format!("end_time = {end_time}"), keys)
}

fn long_steps(run: &Outcome) -> f64 {
    run.result("steps") - run.result("explicit_steps")
}

#[test]
fn a_steep_front_has_the_result_of_explicit_steps_at_little_more_than_their_cost() {
    for end_time in [50.0, 500.0] {
        let job = steep_front(end_time);
        let (run, explicit) = (job.run(), job.set("run.scheme=conservative").run());
        assert_close(percent_apart(&run, &explicit, "deposit_thickness"), 0.0, 0.2);
        assert!(20.0 * long_steps(&run) + run.result("explicit_steps") < 1.5 * explicit.result("steps"));
        assert_balance(&run, false);
    }
}

#[test]
fn long_steps_take_over_again_once_the_basin_is_full() {
    let job = steep_front(2e4);
    let (run, explicit) = (job.run(), job.set("run.scheme=conservative").run());
    assert!(run.result("explicit_steps") > 0.0 && 8.0 * run.result("steps") < explicit.result("steps"));
    assert_close(percent_apart(&run, &explicit, "deposit_thickness"), 0.0, 0.2);
    assert_balance(&run, false);
}

#[test]
fn the_handover_keeps_the_balance_and_has_the_same_bits_everywhere_on_cpu_and_gpu() {
    let keys = [
        "layers=3",
        "fixed_sides=['west']",
        "outlets=[[2150, 450]]",
        "sea_level=sin(t/99)",
        "subsidence=x/1e6",
    ];
    let job = keys.iter().fold(steep_front(400.0), |job, key| job.set(&format!("sediment.{key}")));
    let job = job.set("sediment.influx.0={ side = 'south', range = [0, 300], sand = '200 + t', mud = 200 }");
    let job = job.set("output.every=1000");
    let expected = job.run();
    assert_balance(&expected, true);

    // The first spell begins within 150 steps and has 2400, and a second one ends the run.
    assert!(long_steps(&expected) < 150.0 && (2401.0..4800.0).contains(&expected.result("explicit_steps")));
    let on_gpu = gpu().map_or(job.clone(), |gpu| job.on(&gpu));
    let split = |job: &Job| if has_mpi() { job.split("2x2") } else { job.clone() };
    let shares = [
        (split(&job), 30),
        (on_gpu.clone(), 160),
        (split(&on_gpu), 170),
        (split(&job), 2400),
        (on_gpu, 2560),
    ];
    for (job, stop) in shares {
        job.args(&["--stop-after", &stop.to_string()]).resume().stopped();
    }
    job.ranks(ranks_or_one(3)).resume().succeeded().assert_same_bits(&expected);
}
