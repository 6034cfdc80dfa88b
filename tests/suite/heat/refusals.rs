//! What the heat model refuses, by name, in `run` and in `check`.

use super::{FIN, write_npy};
use crate::support::Job;

#[test]
fn bad_cases_are_refused_by_name() {
    let job = Job::of_text(FIN).set("grid.shape=[10, 4]");
    write_npy(&job, "cells.npy", &[10, 4], |_| 1.0);
    let transient = ["run={ dt = 1, steps = 1 }", "heat.initial=0", "heat.material.0.heat_capacity=1"];
    let cases: &[(&[&str], &[&str])] = &[
        (&["heat.boundary.0.heat_transfer_coefficient=0"], &["`aluminum`", "floats"]),
        (&["heat.material.1.box.lower=[0, 0]"], &["no cell is solid"]),
        (&["heat.material=[]"], &["heat.material", "no solid"]),
        (&["heat.material.1.box.upper=[0.008, 0.006]"], &["`notch`", "selects no cell"]),
        (&["heat.material.1.box.upper=[0, 1]"], &["box.upper", "below"]),
        (&["heat.material.1.box.center=[0, 1]"], &["box.center", "box.lower"]),
        (&["heat.material.1.sphere={ radius = 1, center = [0, 0, 0] }"], &["sphere.center", "list of 2"]),
        (&["heat.material.1.cylinder={ radius = 1 }"], &["cylinder.start", "missing"]),
        (&["heat.material.1.mask={ file = 'cells.npy', value = 2 }"], &["`notch`", "selects no cell"]),
        (&["heat.boundary.1.normal=+y"], &["`chip`", "no exposed face"]),
        (&["heat.boundary.1.side=z_min"], &["boundary.1.side", "unknown value"]),
        (
            &["heat.fixed=[{ temperature = 1, sphere = { center = [0.03, 0.01], radius = 1e-3 } }]"],
            &["heat.fixed.0", "no node"],
        ),
        (
            &["heat.spot=[{ temperature = 1, sphere = { center = [0.03, 0.01], radius = 1e-3 } }]"],
            &["heat.spot.0", "no node"],
        ),
        (&["heat.fixed=[{ name = 'air', temperature = 1 }]"], &["fixed.0.name", "`air` is taken"]),
        (&["heat.boundary.1.material=aluminium"], &["no material is named", "`aluminum`"]),
        (&["heat.boundary.1.facing=aluminum"], &["facing", "names a solid"]),
        (&["heat.probes={ tip = [0.03, 0.01] }"], &["probes.tip", "outside the solid"]),
        (&["heat.material.0.conductivity=0"], &["conductivity", "above 0"]),
        (&["heat.material.0.conductivity=0.01 - x"], &["conductivity", "(0.01, 0.0015)", "above 0"]),
        (&["heat.material.0.conductivity=[1, 2, 3]"], &["conductivity", "list of 2"]),
        (&["heat.material.0.source=1/(x - x)"], &["source", "inf"]),
        (&["heat.initial=sqrt(-x - 1)"], &["heat.initial", "NaN"]),
        (&["heat.initial={ file = 'cells.npy' }"], &["heat.initial", "(5, 11)"]),
        (&["heat.boundary.0.heat_transfer_coefficient=-1"], &["heat_transfer_coefficient", "not negative"]),
        (&["heat.boundary.1.flux=t"], &["boundary.1.flux", "steady"]),
        (&["heat.boundary.1.temperature=1"], &["boundary.1.flux", "temperature"]),
        (&["heat.boundary.1.heat_transfer_coefficient=1"], &["boundary.1.ambient", "missing"]),
        (&["heat.material.1.source=1"], &["material.1.source", "void"]),
        (&["heat.material.0.heat_capacity=1"], &["heat_capacity", "run.dt"]),
        (&transient[..2], &["heat_capacity", "missing"]),
        (&[transient[0], transient[2]], &["heat.initial", "missing"]),
        (
            &[transient[0], transient[1], transient[2], "heat.material.0.conductivity=1 + t"],
            &["cannot depend on t"],
        ),
        (
            &[transient[0], transient[1], transient[2], "run.scheme=explicit", "run.tolerance=1"],
            &["run.tolerance", "implicit"],
        ),
        (&["grid.shape=[10, 4, 1]"], &["grid.size", "list of 3"]),
        (&["grid.size='1'"], &["remove the quotes"]),
        (&["run.steps=3"], &["run.steps", "run.dt"]),
        (&["run.stop=none"], &["run.stop", "no effect"]),
        (&["run={ solver = 'sor', kernel = 'plain' }"], &["run.kernel", "jacobi"]),
        (&["run={ solver = 'sor', relaxation = 2 }"], &["run.relaxation", "below 2"]),
        (&["run={ solver = 'jacobi', relaxation = 1.1 }"], &["run.relaxation", "at most 1"]),
        (&["run={ solver = 'jacobi', kernel = 'shared', tile = 77 }"], &["run.tile", "at most 76"]),
        (&["run={ solver = 'jacobi', kernel = 'plain', block = 1025 }"], &["run.block", "1024"]),
        (&["run.solver=sor", "precision=f32", "heat.material.0.conductivity=1e50"], &["range of f32"]),
        (&["output.interval=1"], &["output.interval", "run.dt"]),
    ];
    for (assignments, words) in cases {
        let job = assignments.iter().fold(job.clone(), |job, assignment| job.set(assignment));
        job.try_run().assert_refused(words);
        job.command(&["check", "case.toml"]).assert_refused(words);
    }
    let dense = job.set("run={ solver = 'jacobi', kernel = 'dense' }").set("grid.shape=[2000, 800]");
    dense.try_run().assert_refused(&["dense matrix of 962801 nodes"]);
}

#[test]
fn a_boundary_that_later_ones_override_is_warned_of() {
    let job = Job::of_text(FIN).set("grid.shape=[10, 4]");
    let run =
        job.set("heat.boundary=[{ name = 'chip', side = 'x_min', flux = 1 }, { temperature = 1 }]").run();
    assert!(run.warnings()[0].contains("`chip`) has no effect"));
}

#[test]
fn check_is_instant_for_a_huge_lattice_and_within_the_memory_limit() {
    let keys = "material = [{ conductivity = '1 + x' }]\nboundary = [{ temperature = 0 }]";
    let report = super::body("shape = [4096, 4096, 4096]\nsize = 1", "", keys)
        .command(&["check", "case.toml", "--json"])
        .json();
    assert_eq!(report["cells"], 1u64 << 36);
    assert!((100.0..250.0).contains(&(report["memory_bytes_per_rank"].as_f64().unwrap() / 4097f64.powi(3))));
}
