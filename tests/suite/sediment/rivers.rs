//! Rivers, lakes and outlets against closed forms, and what is refused of them.

use super::long::assert_balance;
use super::{basin, last};
use crate::support::{assert_close, gpu, ranks_or_one};

const STILL: &str = "sand_diffusivity = 0\nmud_diffusivity = 0\n";

#[test]
fn a_river_under_uplift_follows_the_law_of_slope_and_area() {
    let (uplift, rain, sand, mud, exponent) = (1e-3, 2.0f64, 0.05, 0.2, 1.5);
    let keys = format!(
        "{STILL}elevation = '(1200 - x)/1e5'\nfixed_sides = ['east']\nsubsidence = -{uplift}\nrain = {rain}\nlayers = 1
         river_sand_coefficient = {sand}\nriver_mud_coefficient = {mud}\ndischarge_exponent = {exponent}"
    );
    let run = basin("shape = [12, 1]\nspacing = [100, 70]", "end_time = 1e5", &keys).run();
    for (n, (pair, s)) in last(&run, "elevation").windows(2).zip(last(&run, "sand_fraction")).enumerate() {
        let x = 100.0 * (n + 1) as f64;
        let slope = 0.5 * uplift * (1.0 / sand + 1.0 / mud) * x.powf(1.0 - exponent) / rain.powf(exponent);
        assert_close((pair[0] - pair[1]) / 100.0, slope, 1e-7 * slope);
        assert_close(s, mud / (sand + mud), 1e-7);
    }
}

#[test]
fn a_depression_fills_and_spills_toward_the_lowest_outlet_on_cpu_and_gpu() {
    let keys = format!(
        "{STILL}elevation = '0.01*x + 0.002*y - 5*(abs(x - 450) < 150)*(abs(y - 175) < 75)'\nrain = 1
         river_sand_coefficient = 0\noutlets = 'lowest'"
    );
    let job = basin("shape = [9, 7]\nspacing = [100, 50]", "end_time = 1\ndt = 1", &keys);
    let run = job.ranks(ranks_or_one(2)).run();
    let (discharge, depth) = (last(&run, "discharge"), last(&run, "lake_depth"));
    assert_close(depth.iter().copied().fold(0.0, f64::max), 4.0, 1e-12);
    assert_close(discharge[0], 310_000.0, 1e-8);
    assert_close(discharge[3 * 9 + 4], 34_000.258_4, 5e-5);
    assert!(run.warnings().is_empty());

    // Each frame has the water of its own time. No-data cuts off the eastern columns, which then have none.
    let cut =
        job.set("sediment.rain_factor=1 + t").set("sediment.elevation=x + y + 0*sqrt(abs(x - 650) - 9)");
    let run = cut.run();
    let discharge = run.list("discharge");
    assert_close(discharge[0], 41.0 * 5000.0, 1e-8);
    assert_close(discharge[63], 82.0 * 5000.0, 1e-8);
    assert!(discharge[6].is_nan() && discharge[7] == 0.0 && run.list("lake_depth")[7] == 0.0);
    let words = ["14 cells had no way to the sea", "cell (7, 0) at x = 750, y = 25"];
    assert!(matches!(&run.warnings()[..], [warning] if words.iter().all(|word| warning.contains(word))));
    let elsewhere = gpu().map_or(cut.clone(), |gpu| cut.on(&gpu));
    assert_eq!(elsewhere.ranks(ranks_or_one(3)).run().warnings(), run.warnings());
}

#[test]
fn a_catchment_needs_an_outlet_where_its_side_is_no_data() {
    let keys = "elevation = { file = 'dem.asc' }\nsand_diffusivity = 1\nmud_diffusivity = 1";
    let job = basin("", "end_time = 1e4", keys);
    let header = "ncols 3\nnrows 4\nxllcorner 500000\nyllcorner 5000000\ncellsize 10\nNODATA_value -9";
    std::fs::write(job.path("dem.asc"), format!("{header}\n-9 120 -9\n-9 110 -9\n-9 100 -9\n-9 -9 -9\n"))
        .unwrap();
    job.set("sediment.fixed_sides=['south']").try_run().assert_refused(&["south side", "outlets"]);
    for (outlets, scheme) in [("'lowest'", "long"), ("[[15, 15]]", "conservative"), ("'lowest'", "classic")] {
        let run = job.set(&format!("sediment.outlets={outlets}")).set(&format!("run.scheme={scheme}")).run();
        assert_close(run.result("elevation_max"), 100.0, 1e-6);
        assert!(!run.warns("volume is off"));
        if scheme == "long" {
            assert_close(run.result("sand_exported") + run.result("mud_exported"), 3000.0, 1e-3);
            assert_balance(&run, false);
        }
    }

    // Points may be given as a GIS shows them.
    let at = |outlet: &str, inflow: &str| {
        job.set(&format!("sediment.outlets=[{outlet}]"))
            .set(&format!("sediment.inflow=[{{ position = {inflow}, mud = 1 }}]"))
    };
    let (outlet, inflow) = ("{ map = [500015, 5000015] }", "{ map = [500011, 5000039] }");
    at(outlet, inflow).run().assert_same_bits(&at("[15, 15]", "[15, 35]").run());
    at(outlet, "[500011, 5000039]").try_run().assert_refused(&["inflow.0.position", "{ map = [x, y] }"]);
    at("{ map = [15, 15] }", inflow).try_run().assert_refused(&["outlets.0.map", "500000 to 500030"]);
}

#[test]
fn bad_rivers_outlets_and_tectonics_are_refused_by_name() {
    let keys = "elevation = 'x + 0*sqrt(x + y - 15)'\nsand_diffusivity = 1\nmud_diffusivity = 1";
    let job = basin("shape = [8, 6]\nspacing = 10", "end_time = 2", keys);
    const RIVERS: &str = "sediment.river_mud_coefficient=1";
    const RAIN: &str = "sediment.rain=1";
    const EDGE: &str = "sediment.outlets=edge";
    let cases: &[(&[&str], &[&str])] = &[
        (&["run={ steps = 2, scheme = 'long' }"], &["run.steps", "end_time"]),
        (&["run={ steps = 2 }", RIVERS], &["run.steps", "river_mud_coefficient"]),
        (&["run.scheme=classic", "sediment.inflow=[]"], &["run.scheme", "sediment.inflow"]),
        (&["run.dt=1", "run.tolerance=0.1"], &["run.tolerance", "run.dt"]),
        (&["run.tolerance=0.6"], &["run.tolerance", "at most 0.5"]),
        (&["run.tolerance=0.1", "run.scheme=conservative"], &["run.tolerance", "no effect"]),
        (&["run.start_age=9"], &["run.start_age", "no effect"]),
        (&[RAIN], &["sediment.rain", "no effect"]),
        (&["sediment.influx=[{ side = 'west', water = 1 }]"], &["influx.0.water", "no effect"]),
        (&["output.fields=['discharge']"], &["discharge without"]),
        (&[RIVERS, EDGE], &["no water"]),
        (&[RIVERS, RAIN], &["nowhere to end"]),
        (&[RIVERS, EDGE, "sediment.rain=-1"], &["sediment.rain", "not negative"]),
        (&[RIVERS, EDGE, RAIN, "sediment.rain_factor=1 - t"], &["rain_factor falls to -1"]),
        (&[RAIN, EDGE, "sediment.river_sand_coefficient=9 - x"], &["river_sand_coefficient", "not negative"]),
        (&[RIVERS, RAIN, EDGE, "sediment.discharge_exponent=4"], &["discharge_exponent", "at most 3"]),
        (&["sediment.outlets=[[81, 5]]"], &["outlets.0", "[80, 60]"]),
        (&["sediment.outlets=[80, 60]"], &["outlets", "list of points"]),
        (&["sediment.outlets=[[80, 60], [5, 5]]"], &["outlets.1", "no-data"]),
        (&["sediment.inflow=[{ position = [5, 5] }]"], &["inflow.0.position", "no-data"]),
        (&[EDGE, "sediment.inflow=[{ position = [80, 35] }]"], &["inflow.0.position", "(7, 3)", "fixed"]),
        (&["sediment.outlets=[{ map = [5, 5] }]"], &["outlets.0.map", "terrain file"]),
        (&["sediment.inflow=[{ sand = 1 }]"], &["inflow.0.position", "missing"]),
        (&["sediment.fixed_cells=1"], &["no cell is free"]),
        (&["sediment.subsidence=x*t"], &["sediment.subsidence", "tectonics"]),
        (&["sediment.tectonics=[{ rate = 1 }]"], &["tectonics.0.factor", "missing"]),
    ];
    for (assignments, words) in cases {
        let job = assignments.iter().fold(job.clone(), |job, assignment| job.set(assignment));
        job.try_run().assert_refused(words);
        job.command(&["check", "case.toml"]).assert_refused(words);
    }
}
