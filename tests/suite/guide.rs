//! The model of `docs/guide/`.

use ndarray::{Array3, Array4, s};

use crate::support::{Job, assert_close, ranks_or_one};

#[test]
fn the_guides_model_gets_ranks_output_and_restart() {
    let job = Job::of_toy(include_str!("../../docs/guide/front.toml"));
    job.ranks(ranks_or_one(3)).args(&["--stop-after", "7"]).resume().stopped();
    let run = job.ranks(ranks_or_one(2)).resume().succeeded();
    job.command(&["plot", "kept"]).succeeded();
    assert!(job.path("kept/plots/density.png").exists());

    let mut u = Array3::from_shape_fn((5, 6, 7), |(k, j, i)| f64::from(i < 2) * (j + k + 1) as f64 / 11.0);
    for _ in 0..20 {
        u = Array3::from_shape_fn(u.dim(), |(k, j, i)| {
            let along_x = u[[k, j, (i + 1) % 7]] + u[[k, j, (i + 6) % 7]];
            let along_y = u[[k, (j + 1) % 6, i]] + u[[k, (j + 5) % 6, i]];
            let along_z = u[[(k + 1) % 5, j, i]] + u[[(k + 4) % 5, j, i]];
            0.1 * (along_x + along_y + along_z) + u[[k, j, i]] * (0.5 - 0.1 * u[[k, j, i]])
        });
    }
    let frames: Array4<f64> = run.file().dataset("density").unwrap().read().unwrap();
    assert_eq!(frames.dim(), (3, 5, 6, 7));
    assert!((&frames.slice(s![2, .., .., ..]) - &u).iter().all(|error| error.abs() < 1e-14));
    assert_close(run.result("mean_density"), u.mean().unwrap(), 1e-14);
}
