//! Shapes, probes, and the files as other programs see them.

use std::f64::consts::PI;

use super::{FIN, body};
use crate::support::{Job, assert_close, python, ranks_or_one};

#[test]
fn shapes_have_their_volumes_and_areas_and_turn_the_right_way() {
    // Each has a point that lies in it only if it is turned as the manual says.
    let shapes: [(&str, [f64; 2], &[f64]); 7] = [
        ("box = { center = [5, 5], size = [8, 1], rotation = 30 }", [8.0, 18.0], &[8.0, 6.7]),
        (
            "cylinder = { start = [1, 2], end = [7, 9], radius = 1 }",
            [2.0 * 85f64.sqrt(), 2.0 * 85f64.sqrt() + 4.0],
            &[6.8, 8.8],
        ),
        (
            "sphere = { center = [5, 5], radius = 4 }, box = { lower = [5, 0], upper = [10, 10] }",
            [8.0 * PI, 4.0 * PI + 8.0],
            &[8.8, 5.0],
        ),
        (
            "box = { center = [5, 5, 5], size = [2, 8, 2], rotation = [90, 45, 30] }",
            [32.0, 72.0],
            &[7.1, 6.2, 7.5],
        ),
        (
            "ellipsoid = { center = [5, 5, 5], radii = [4, 2, 1], rotation = [0, 45, 0] }",
            [32.0 / 3.0 * PI, 63.4766],
            &[7.4, 5.0, 2.6],
        ),
        (
            "cylinder = { start = [2, 8, 3], end = [8, 2, 6], radius = 1.5 }",
            [20.25 * PI, 31.5 * PI],
            &[7.8, 2.2, 5.9],
        ),
        (
            "cylinder = { center = [5, 5, 5], length = 8, radius = 1.5, rotation = [45, 0, 0] }",
            [18.0 * PI, 28.5 * PI],
            &[5.0, 2.5, 7.5],
        ),
    ];
    for (shape, [volume, area], point) in shapes {
        let keys = format!(
            "probes.p = {point:?}\nmaterial = [{{ conductivity = 1, source = 1, {shape} }}]\nboundary = [{{ temperature = 0 }}]"
        );
        let grid =
            format!("shape = {:?}\nsize = 10", if point.len() == 2 { vec![20; 2] } else { vec![14; 3] });
        let run = body(&grid, "", &keys).run();
        assert_close(run.result("heat_generated") / volume, 1.0, 0.005);
        assert_close(run.named("area", "boundary_0") / area, 1.0, 0.005);
    }
}

#[test]
fn probes_interpolate_between_ranks() {
    let keys = "probes = { 'a.b' = [1.3, 2.5, 2.75], edge = [4, 0, 5] }\nmaterial = [{ conductivity = 1 }]\nfixed = [{ temperature = 'x*y*z + x' }]";
    let run = body("shape = [4, 4, 5]\nspacing = 1", "", keys).ranks(ranks_or_one(4)).run();
    assert_close(run.named("probes", "a.b"), 1.3 * 2.5 * 2.75 + 1.3, 1e-13);
    assert_close(run.named("probes", "edge"), 4.0, 1e-13);
    Job::of_text(run.text("case.toml")).run().assert_same_bits(&run);
}

#[test]
fn a_result_can_start_another_run() {
    let job = Job::of_text(FIN).set("grid.shape=[50, 20]");
    let first = job.set("run.tolerance=1e-10").run_into("first").succeeded();
    let second = job.set("heat.initial={ file = 'first/fields.h5', name = 'temperature' }").run();
    assert_eq!(second.result("iterations"), 1.0);
    assert_close(second.result("temperature_mean"), first.result("temperature_mean"), 1e-7);
}

#[test]
fn xarray_and_vtk_open_steady_and_transient_runs() {
    let keys = "material = [{ conductivity = 2 }]\nfixed = [{ name = 'all <&>', temperature = 'x + 10*y + 100*z' }]\nprobes.\"größe\" = [1, 1, 1]";
    let steady = body("shape = [4, 3, 2]\nspacing = [1, 2, 4]", "", keys).ranks(ranks_or_one(3));
    let flat =
        steady.set("grid={ shape = [4, 3], spacing = [1, 2] }").set("heat.probes={ 'größe' = [1, 1] }");
    let transient =
        flat.set("run={ dt = 1, steps = 2 }").set("heat.initial=0").set("heat.material.0.heat_capacity=1");
    for job in [steady, transient.set("output.compression=1")] {
        let Some(mut python) = python() else { return };
        let run = job.run();
        assert!(
            python
                .args(["-c", include_str!("../../open_heat_output.py")])
                .arg(&run.folder)
                .status()
                .unwrap()
                .success()
        );
    }
}
