//! Hexagonal order and its defects.

use ndarray::Array3;

use super::{bodies, stack, track};
use crate::support::{Dice, Job, Outcome, assert_close, python, ranks_or_one};

fn crystal(phase: &str, walls: &str) -> Job {
    let initial = format!("1-2*cos(pi*x/4+{phase})*cos(pi*y/7)-cos(2*pi*y/7)");
    Job::melt(&[64, 56], 0, &format!("initial = '{initial}'\nparticles = {{}}\n{walls}"))
}

fn counts(run: &Outcome) -> [f64; 4] {
    ["particle_count", "defect_count", "fivefold_count", "sevenfold_count"].map(|name| run.result(name))
}

#[test]
fn a_crystal_has_no_defects_and_a_dislocation_has_two() {
    let perfect = crystal("0", "").run();
    assert_eq!(counts(&perfect), [64.0, 0.0, 0.0, 0.0]);
    assert_close(perfect.result("hexagonal_order"), 0.9997621, 1e-6);

    let run = crystal("atan2(y-28,x-32)", "walls = { x = [0, 0], y = [0, 0] }").ranks(ranks_or_one(2)).run();
    assert_eq!(counts(&run), [77.0, 2.0, 1.0, 1.0]);
    assert_close(run.result("hexagonal_order"), 0.9374631, 1e-6);
    assert_close(run.result("local_order"), 0.9590446, 1e-6);
    let rows = run.list("particle_neighbors").into_iter().zip(run.list("particle_order"));
    assert_eq!(rows.filter(|&(neighbors, order)| neighbors == 0.0 && order.is_nan()).count(), 31);
}

#[test]
fn cells_that_meet_at_a_corner_are_no_neighbors_and_a_particles_own_images_are() {
    let squares = Array3::from_shape_fn((1, 12, 15), |(_, y, x)| x % 3 == 0 && y % 3 == 0);
    let run = track(&stack(&[squares]), "--periodic xy");
    assert_eq!((run.list("particle_neighbors"), run.list("particle_order")), (vec![4.0; 20], vec![0.0; 20]));

    // Two of the six bonds lie along x, and the others lead to (±4, ±7).
    let run = track(&stack(&[bodies([8, 7, 1], &[[[2, 3, 0]; 2]])]), "--periodic xy --shear-offset 4");
    assert_eq!(run.list("particle_neighbors"), [6.0]);
    assert_close(run.result("hexagonal_order"), (1.0 + 2.0 * (6.0 * 7f64.atan2(4.0)).cos()) / 3.0, 1e-14);

    let stripe = track(&stack(&[bodies([8, 7, 1], &[[[0, 3, 0], [7, 3, 0]]])]), "--periodic xy");
    assert_eq!((stripe.list("particle_neighbors"), counts(&stripe)), (vec![0.0], [0.0; 4]));
    assert!(
        ["particle_order", "hexagonal_order", "local_order"].iter().all(|name| stripe.list(name)[0].is_nan())
    );
}

#[test]
fn random_particles_have_the_neighbors_that_scipy_finds() {
    let mut dice = Dice(11);
    // The third has a great void, and in the last, neighbors lie several boxes up or down.
    let cases = [
        ([41, 37, 1], 41, "xy", "--shear-offset 17.3 --shear-rate 0.25", "y", ["17.3", "26.55"]),
        ([40, 3, 33], 40, "xyz", "--shear-offset 9 --slice y=1", "z", ["0"; 2]),
        ([90, 40, 1], 25, "x", "", "y", ["0"; 2]),
        ([30, 35, 2], 30, "none", "--slice z=1", "y", ["0"; 2]),
        ([44, 5, 1], 5, "xy", "--shear-offset 14.2", "y", ["14.2"; 2]),
    ];
    for ([width, rows, planes], filled, periodic, options, up, offsets) in cases {
        let mut frame =
            || Array3::from_shape_fn((planes, rows, width), |(_, _, x)| x < filled && dice.below(8) == 0);
        let run = track(&stack(&[frame(), frame()]), &format!("--periodic {periodic} {options}"));
        let Some(mut python) = python() else { return };
        python.args(["-c", include_str!("../../voronoi_order.py")]).arg(&run.folder);
        let outcome = python.args([up, periodic]).args(offsets).output().unwrap();
        assert!(outcome.status.success(), "{}\n{}", run.command, String::from_utf8_lossy(&outcome.stderr));
    }
}
