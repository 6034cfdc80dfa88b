//! Radiation, and conductivities that depend on the temperature.

use hdf5::types::VarLenUnicode;

use super::{body, tight};
use crate::support::{Job, Outcome, assert_close, gpu, ranks_or_one};

const SIGMA: f64 = 5.670_374_419e-8;

/// From x = 0 to 0.1 m, and a meter high.
fn wall(cells: usize, keys: &str) -> Job {
    body(&format!("shape = [{cells}, 4]\nsize = [0.1, 1]"), "", keys).args(&["--threads", "1"])
}

fn units(run: &Outcome) -> String {
    let units = run.file().dataset("temperature").unwrap().attr("units").unwrap();
    units.read_scalar::<VarLenUnicode>().unwrap().to_string()
}

fn nafems_t2() -> Job {
    let keys = "temperature_unit = 'kelvin'\nmaterial = [{ conductivity = 55.6 }]
        boundary = [{ side = 'x_min', temperature = 1000 }, { name = 'sky', side = 'x_max', emissivity = 0.98, ambient = 300 }]";
    wall(10, keys)
}

#[test]
fn nafems_t2_holds_in_either_unit_and_wherever_the_surface_lies() {
    let job = nafems_t2();
    let celsius = job
        .set("heat.temperature_unit=celsius")
        .set("heat.boundary.0.temperature=726.85")
        .set("heat.boundary.1.ambient=26.85")
        .set("heat.unknowns=cells");
    for (job, zero, label) in [(job, 0.0, "K"), (celsius, 273.15, "degC")] {
        let run = job.run();
        let surface = run.named("surface_min", "sky") + zero;
        assert_close(surface, 927.004, 1e-3);
        assert_close(
            run.named("heat_flow", "sky") / (0.98 * SIGMA * (300f64.powi(4) - surface.powi(4))),
            1.0,
            1e-9,
        );
        assert_close(run.result("heat_imbalance"), 0.0, 1e-7);
        assert_eq!(units(&run), label);
    }
}

#[test]
fn a_body_in_space_sheds_its_load_and_one_without_any_stays_as_it_is() {
    let keys = "temperature_unit = 'kelvin'\nmaterial = [{ conductivity = 200, power = 5e3 }]
        boundary = [{ name = 'sky', side = 'x_max', emissivity = 0.8, ambient = 0 }]";
    let run = wall(10, keys).run();
    assert_close(run.named("surface_max", "sky"), (5e3 / (0.8 * SIGMA)).powf(0.25), 1e-5);
    let unloaded = wall(10, keys).set("heat.material.0.power=0").set("heat.boundary.0.ambient=293.15").run();
    assert_close(unloaded.result("temperature_max"), 293.15, 1e-9);
    assert!(unloaded.warnings().is_empty());
    wall(10, keys).set("heat.material.0.power=-1").try_run().assert_error(1, &["absolute zero"]);
}

fn between(hot: f64, cold: f64, conductivity: &str) -> Job {
    let keys = format!(
        "probes.middle = [0.05, 0.5]\nmaterial = [{{ conductivity = {conductivity} }}]
        boundary = [{{ name = 'hot', side = 'x_min', temperature = {hot} }}, {{ side = 'x_max', temperature = {cold} }}]"
    );
    wall(40, &keys)
}

/// The integral of k over T is linear in x (Kirchhoff 1894).
#[test]
fn walls_follow_kirchhoffs_transform_on_any_ranks_on_the_gpu_and_across_a_resume() {
    let (formula, curve) =
        (between(100.0, 0.0, "'1 + 0.02*T'"), between(100.0, 0.0, "[{ curve = 'k.csv' }, 'T + y']"));
    std::fs::write(curve.path("k.csv"), "T (°C),k (W/mK)\n-50,1\n0,1\n100,3\n").unwrap();
    let curve = curve.ranks(ranks_or_one(2));
    curve.args(&["--stop-after", "7"]).resume().stopped();
    let resumed = gpu().map_or(curve.clone(), |gpu| curve.on(&gpu)).resume().succeeded();
    for run in [formula.run(), resumed] {
        assert_close(run.named("probes", "middle"), 50.0 * (5f64.sqrt() - 1.0), 1e-5);
        assert_close(run.named("heat_flow", "hot"), 2000.0, 1e-3);
        run.list("heat_flux_x").into_iter().for_each(|flux| assert_close(flux, 2000.0, 1e-3));
        assert_eq!(units(&run), "K or degC");
    }
    let on_cells = formula.set("heat.unknowns=cells").run();
    assert_close(on_cells.named("heat_flow", "hot"), 2000.0, 1.0);

    // A slab that ends within cells, and radiates from one face what the other takes in.
    let keys = "temperature_unit = 'kelvin'
        material = [{ conductivity = '0.01*T', box = { lower = [0.0033, 0], upper = [0.0941, 1] } }]
        boundary = [{ name = 'hot', normal = '-x', flux = 1e4 }, { name = 'sky', normal = '+x', emissivity = 1, ambient = 0 }]";
    let (cut, cold) = (wall(40, keys).ranks(ranks_or_one(2)).run(), (1e4 / SIGMA).powf(0.25));
    assert_close(cut.named("surface_max", "sky"), cold, 1e-4);
    assert_close(cut.named("surface_max", "hot"), (cold * cold + 200.0 * 1e4 * 0.0908).sqrt(), 0.05);

    // Plain rounds swing ever wider here, as in a crystal near absolute zero.
    let steep =
        between(0.0, 2.0, "'0.1*T^3'").set("heat.boundary.0={ name = 'hot', side = 'x_min', flux = 4e4 }");
    assert_close(steep.run().result("temperature_max") / (16.0 + 16e4f64).powf(0.25), 1.0, 0.01);
    between(100.0, 0.0, "'60 - T'").try_run().assert_refused(&["heat.material.0.conductivity", "above 0"]);
}

#[test]
fn conductivities_follow_the_temperature_beside_cuts() {
    // All of the resistance lies within one cell, and the integral of k over T is the flux times the thickness.
    let keys = "material = [{ conductivity = 1e7 }, { conductivity = '0.1 + 0.002*T', box = { lower = [0.053, 0], upper = [0.054, 1] } }]
        boundary = [{ side = 'x_min', flux = 1e4 }, { side = 'x_max', temperature = 0 }]";
    for unknowns in ["nodes", "cells"] {
        let run = wall(10, keys).set(&format!("heat.unknowns={unknowns}")).run();
        assert_close(run.result("temperature_max"), 50.0 * (5f64.sqrt() - 1.0), 1e-3);
    }

    // In a ring that is heated from its hole, it is the power times the logarithm of the radii over 2π.
    let keys = "material = [{ conductivity = '1 + 0.02*T', sphere = { center = [20, 20], radius = 18 } },
                    { void = true, sphere = { center = [20, 20], radius = 6 } }]
        boundary = [{ temperature = 0 }, { name = 'hole', power = 500, sphere = { center = [20, 20], radius = 7 } }]";
    let ring = body("shape = [40, 40]\nspacing = 1", "", keys).run();
    let exact = 50.0 * ((1.0 + 0.04 * 500.0 * 3f64.ln() / std::f64::consts::TAU).sqrt() - 1.0);
    ["surface_min", "surface_max"]
        .into_iter()
        .for_each(|name| assert_close(ring.named(name, "hole") / exact, 1.0, 0.005));
}

#[test]
fn a_thin_plate_cools_by_radiation_to_second_order_and_then_settles() {
    let keys = "temperature_unit = 'kelvin'\ninitial = 1000
        material = [{ conductivity = '1e7 + T', heat_capacity = 2e4 }]
        boundary = [{ side = 'x_max', emissivity = 0.5, ambient = 0 }]";
    let job = wall(2, keys).set("run.end_time=64");
    let exact = (1e-9 + 3.0 * 0.5 * SIGMA * 64.0 / 2e3).powf(-1.0 / 3.0);
    let errors = [2, 1].map(|dt| tight(&job.set(&format!("run.dt={dt}"))).result("temperature_mean") - exact);
    assert!(errors[1].abs() < 0.02);
    assert_close(errors[0] / errors[1], 4.0, 0.15);

    let oven = job.set("run={ dt = 400, steps = 60 }").set("heat.boundary.0.ambient=300 + 400*(t > 4100)");
    let run = gpu().map_or(oven.clone(), |gpu| oven.on(&gpu)).run();
    assert_close(run.result("temperature_mean"), 700.0, 1e-5);
    assert!(run.result("temperature_lowest") > 300.0 && run.warnings().is_empty());
}

#[test]
fn the_reflow_ovens_file_gives_what_its_formula_does() {
    let example = |name| Job::of_text("").command(&["example", name]).succeeded().stdout;
    let job = Job::of_text(example("reflow")).set("run={ dt = 15, steps = 20 }").args(&["--threads", "1"]);
    std::fs::write(job.path("reflow.csv"), example("reflow.csv")).unwrap();
    let [file, formula] = [
        job.clone(),
        job.set("heat.boundary.0.ambient=max(25, min(min(25 + 1.5*t, 115 + 0.5*t), 790 - 2*t))"),
    ]
    .map(|job| job.run());
    for probe in ["chip_joint", "choke_joint"] {
        assert_close(file.named("probe_peaks", probe), formula.named("probe_peaks", probe), 1e-4);
    }
    assert!(
        file.named("probe_peaks", "chip_joint") > 217.0 && file.named("probe_peaks", "choke_joint") < 217.0
    );
}

#[test]
fn what_cannot_radiate_or_depend_on_the_temperature_is_refused() {
    let job = nafems_t2();
    std::fs::write(job.path("k.csv"), "0,1\n100,0\n").unwrap();
    let explicit = [
        "run={ dt = 1, steps = 1, scheme = 'explicit' }",
        "heat.initial=1",
        "heat.material.0.heat_capacity=1",
    ];
    let cases: &[(&[&str], &[&str])] = &[
        (&["heat.boundary.1.emissivity=0"], &["boundary.1.emissivity", "above 0 and at most 1"]),
        (&["heat.boundary.1.emissivity=0.5 + y"], &["boundary.1.emissivity", "at most 1"]),
        (&["heat.boundary.0.emissivity=1"], &["emissivity", "temperature"]),
        (&["heat.boundary.1={ emissivity = 1 }"], &["boundary.1.ambient", "missing"]),
        (&["heat.boundary.1.ambient=-5"], &["boundary.1.ambient", "absolute zero"]),
        (&["heat.boundary.1.ambient=5 - 10*y"], &["boundary.1.ambient", "absolute zero"]),
        (
            &["heat={ material = [{ conductivity = 1 }], boundary = [{ emissivity = 1, ambient = 1 }] }"],
            &["`boundary_0`", "temperature_unit"],
        ),
        (&["run.solver=sor"], &["run.solver", "multigrid"]),
        (&explicit, &["run.scheme", "implicit"]),
        (&["heat.material.0.source=T"], &["material.0.source", "only a conductivity"]),
        (&["heat.material.0.conductivity=T + t"], &["material.0.conductivity", "cannot depend on t"]),
        (
            &["heat.material.0.conductivity={ curve = 'k.csv' }"],
            &["material.0.conductivity", "k.csv", "above 0"],
        ),
        (
            &["heat={ effective = {}, material = [{ conductivity = 'T' }] }"],
            &["heat.effective", "depend on T"],
        ),
    ];
    for (assignments, words) in cases {
        assignments
            .iter()
            .fold(job.clone(), |job, assignment| job.set(assignment))
            .try_run()
            .assert_refused(words);
    }
}
