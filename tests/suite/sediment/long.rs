//! The scheme `long`: against closed forms, independently computed values and short steps, and the same everywhere.

use std::f64::consts::PI;

use super::{DELTA, assert_results, basin, centers, last, percent_apart};
use crate::support::{Job, Outcome, assert_close, gpu, has_mpi, ranks_or_one};

/// Every option but rivers, on rough ground around a hole. It has several of the CPU's tiles and of a GPU's.
const ROUGH: &str = "elevation = '3*sin(x/90 + y*x/70000) - y/90 + 0*sqrt((x - 700)^2 + (y - 300)^2 - 9000)'
    sand_fraction = '0.5 + sin(x*y)/2'\nmud_diffusivity = 30\nmud_compaction = 1.25\nsand_source = 'x/1e7'
    outlets = 'lowest'\nfixed_sides = ['east']\nfixed_cells = '(x < 60)*(y < 60)'
    influx = [{ side = 'west', range = [77, 510], sand = 't/60', mud = 0.3 }]
    inflow = [{ position = [900, 500], sand = 50 }]
    tectonics = [{ rate = 'x/1e5', factor = 'cos(t/40)' }, { rate = -0.01, factor = 't/60' }]\n";
const WET: &str = "sand_diffusivity = '20 + 10*sin(x/70)'\nmarine_mud_diffusivity = 'y/40'\nsea_level = '-14 + sin(t/20)'
    transition_depth = 2\nriver_sand_coefficient = 0.1\nriver_mud_coefficient = 'x/9000'\ndischarge_exponent = 1.2
    rain = '1 + x/2000'\nrain_factor = '1 + t/99'\nlayers = 3\nbasement_sand_fraction = 'cos(x)^2'";

fn rough(keys: &str) -> Job {
    basin("shape = [71, 67]\nspacing = [20, 15]", "end_time = 60\ntolerance = 0.5", &format!("{ROUGH}{keys}"))
        .set("output.every=9")
}

fn dry_and_wet() -> [Job; 2] {
    [
        rough("sand_diffusivity = 20"),
        rough(WET).set("sediment.influx.0.water=90").set("sediment.inflow.0.water='1e4 + 99*t'"),
    ]
}

#[track_caller]
pub fn assert_balance(run: &Outcome, has_record: bool) {
    let [sand, mud] = ["sand", "mud"]
        .map(|kind| run.result(&format!("{kind}_supplied")) - run.result(&format!("{kind}_exported")));
    let cell_area = 4.0 * run.list("x")[0] * run.list("y")[0];
    let moved: f64 =
        last(run, "deposit_thickness").iter().filter(|it| !it.is_nan()).map(|it| it.abs() * cell_area).sum();
    assert_close(run.result("volume_deposited"), sand + mud, 1e-12 * moved);
    if has_record {
        assert_close(run.result("sand_deposited"), sand, 1e-12 * moved);
    }
}

#[test]
fn a_cosine_decays_by_the_stages_polynomial() {
    let keys = "elevation = 'cos(pi*x/1000)*cos(pi*y/600)'\nsand_diffusivity = 100\nmud_diffusivity = 100";
    let run =
        basin("shape = [32, 24]\nsize = [1000, 600]", "end_time = 200\ndt = 50\nscheme = 'long'", keys).run();
    assert_results(&run, 0.0, &[("steps", 4.0), ("stages", 40.0)]);
    for (h, (x, y)) in last(&run, "elevation").into_iter().zip(centers(&run)) {
        assert_close(h, 0.462562908999 * (PI * x / 1000.0).cos() * (PI * y / 600.0).cos(), 1e-12);
    }
}

#[test]
fn the_delta_has_its_values_without_and_with_rivers() {
    let dry = Job::of_text(DELTA)
        .set("run={ end_time = 4000, dt = 20, scheme = 'long' }")
        .set("sediment.elevation=20 - 0.004*x + 0.001*y");
    let keys = [
        "rain=0.5",
        "influx.0.water=1e4",
        "river_sand_coefficient=0.1",
        "river_mud_coefficient=0.2",
        "discharge_exponent=1.1",
    ];
    let wet = keys.iter().fold(dry.clone(), |job, key| job.set(&format!("sediment.{key}")));
    for (job, stages, h, s) in
        [(dry, 600.0, 26.99972103, 0.8249066962), (wet, 734.0, 22.80448943, 0.8555255482)]
    {
        let run = job.run();
        assert_results(&run, 1e-9, &[("stages", stages), ("elevation_max", h), ("sand_fraction_max", s)]);
        assert_balance(&run, true);
    }
}

/// The values are from a NumPy program that sorts the cells, bisects for the sand and floods by priority.
#[test]
fn rough_basins_with_every_option_have_their_values() {
    let names = [
        "steps",
        "stages",
        "elevation_mean",
        "sand_fraction_mean",
        "sand_supplied",
        "sand_exported",
        "mud_exported",
    ];
    let table = [
        [21.0, 32.0, -5.4210812822, 0.51565149529, 21781.158, 392.11437082, 400.06750607],
        [39.0, 1627.0, -5.894698423, 0.47141793913, 21781.158, 381416.89091, 282202.47962],
    ];
    for ((job, values), has_record) in dry_and_wet().into_iter().zip(table).zip([false, true]) {
        let run = job.run();
        assert_results(&run, 1e-9, &names.into_iter().zip(values).collect::<Vec<_>>());
        assert_balance(&run, has_record);
    }
}

#[test]
fn any_ranks_threads_backend_and_restart_give_the_same_bits_on_cpu_and_gpu() {
    for job in dry_and_wet() {
        let expected = job.args(&["--threads", "1"]).run();
        job.args(&["--threads", "3", "--simd", "scalar"]).run().assert_same_bits(&expected);
        // Each job takes its share of the steps.
        let mut jobs = vec![job.clone()];
        jobs.extend(gpu().map(|gpu| job.on(&gpu)));
        if has_mpi() {
            jobs.push(job.split("2x2"));
            jobs.extend(gpu().map(|gpu| job.on(&gpu).env("CUDA_ON_CPU_SEED", "1").split("2x2")));
        }
        for (n, job) in jobs.iter().enumerate() {
            job.args(&["--stop-after", &(3 + 5 * n).to_string()]).resume().stopped();
        }
        job.ranks(ranks_or_one(3)).resume().succeeded().assert_same_bits(&expected);
    }
}

#[test]
fn blocks_thinner_than_a_pass_of_stages_give_the_same_bits_on_cpu_and_gpu() {
    let keys = "elevation = 'sin(x*y/5)'\nsand_diffusivity = 2\nmud_diffusivity = 3";
    let job = basin("shape = [7, 3]\nspacing = 1", "end_time = 6\ndt = 2\nscheme = 'long'", keys);
    let expected = job.run();
    for job in [job.clone()].into_iter().chain(gpu().map(|gpu| job.on(&gpu))).filter(|_| has_mpi()) {
        job.split("1x2").run().assert_same_bits(&expected);
    }
}

#[test]
fn a_shoreline_advances_as_in_neumanns_solution() {
    let keys = "elevation = '-20 + 30*(x < 200)'\nfixed_sides = ['west']\nsand_diffusivity = 1e4\nmud_diffusivity = 1e4
        marine_sand_diffusivity = 0\nmarine_mud_diffusivity = 0\ntransition_depth = 2";
    let run = basin("shape = [100, 2]\nspacing = 200", "end_time = 1e4", keys).run();
    // The shore is where the surface passes the middle of the transition.
    let h = last(&run, "elevation");
    let land = h.iter().position(|&h| h < -1.0).unwrap() - 1;
    assert_close(200.0 * (land as f64 + (h[land] + 1.0) / (h[land] - h[land + 1])), 9903.0, 400.0);
    assert_results(&run, 0.005, &[("volume_deposited", 240_438.0 * 400.0)]);
    assert_balance(&run, false);
}

/// `expected` has the explicit steps, the long ones, their stages, and the errors of the deposit and of the layers in percent.
fn check_shelf(cells: usize, expected: [&str; 5]) {
    let keys = "elevation = '40 - 0.001*x + 2*sin(x/3100)*cos(y/4700)'\nsand_diffusivity = 8000\nmud_diffusivity = 12000
        marine_sand_diffusivity = 200\nmarine_mud_diffusivity = 1500\nsea_level = '8*sin(2*pi*t/2000)'\nsubsidence = '5e-8*x'
        layers = 40\ninflux = [{ side = 'west', range = [20000, 24000], sand = 40, mud = 60 },
                               { side = 'west', range = [50000, 52000], sand = 15, mud = 80 }]";
    let job = basin(
        &format!("shape = [{cells}, {}]\nsize = [102400, 76800]", cells * 3 / 4),
        "end_time = 4000",
        keys,
    )
    .set("output.fields=['deposit_thickness', 'layer_thickness']")
    .args(&["--checkpoint-every", "never"]);
    let (long, short) = (job.run(), job.set("run.scheme=conservative").run());
    let error = |name| percent_apart(&long, &short, name);
    let counts =
        [short.result("steps"), long.result("steps"), long.result("stages")].map(|count| count.to_string());
    let errors = [format!("{:.2}", error("deposit_thickness")), format!("{:.1}", error("layer_thickness"))];
    assert_eq!([&counts[..], &errors].concat(), expected);
}

#[test]
fn a_shelf_is_near_its_result_with_short_steps() {
    check_shelf(256, ["4251", "127", "692", "0.18", "1.5"]);
}

#[test]
#[ignore = "takes half a minute"]
fn a_finer_shelf_is_as_near() {
    check_shelf(512, ["11120", "139", "1470", "0.18", "1.6"]);
}

#[test]
fn pure_sand_and_pure_mud_stay_pure_and_immobile_sand_stays_put() {
    let keys = "elevation = '9*sin(x*y/50)'\nsand_diffusivity = 2\nmud_diffusivity = 3\nlayers = 2";
    let job = basin("shape = [17, 13]\nspacing = 1", "end_time = 9\ndt = 0.1\nscheme = 'long'", keys);
    for fraction in [0.0, 1.0] {
        let run = job.set(&format!("sediment.sand_fraction={fraction}")).run();
        assert_results(&run, 0.0, &[("sand_fraction_min", fraction), ("sand_fraction_max", fraction)]);
    }
    // A lag of sand armors the slopes, so they keep most of their relief.
    let run = job.set("sediment.sand_diffusivity=0").run();
    assert!(run.result("elevation_max") > 7.0 && run.result("sand_fraction_max") <= 1.0);
    assert_balance(&run, true);
}

#[test]
fn a_step_of_too_many_stages_fails_the_run() {
    let keys = "elevation = 'x'\nsand_diffusivity = 1e9\nmud_diffusivity = 1e9";
    let job = basin("shape = [4, 4]\nspacing = 1", "end_time = 9\ndt = 9\nscheme = 'long'", keys);
    job.try_run().assert_error(1, &["step 1,", "100000 stages", "run.dt"]);
}
