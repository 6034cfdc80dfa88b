//! Multigrid on problems that defeat simpler coarsening.

use std::f64::consts::PI;

use super::{FIN, body, write_npy};
use crate::support::{Dice, Job, Outcome, assert_close, gpu, has_mpi, ranks_or_one};

const MOST_ITERATIONS: f64 = 25.0;
const HOT_TO_COLD: &str =
    "boundary = [{ side = 'x_min', temperature = 1 }, { side = 'x_max', temperature = 0 }]";
const COOLED: &str =
    "boundary = [{ heat_transfer_coefficient = 0.1, ambient = 0 }, { side = 'y_min', flux = 1 }]";

/// A unit square or cube whose cells have the conductivity that a function of their centers gives, or are void for 0.
fn composite(shape: &[usize], keys: &str, mut conductivity: impl FnMut([f64; 3]) -> f64) -> Job {
    let materials = "floating = 'drop'\nmaterial = [{ conductivity = { file = 'k.npy' } }, { void = true, mask = { file = 'k.npy', value = 0 } }]";
    let job = body(&format!("shape = {shape:?}\nsize = 1"), "", &format!("{materials}\n{keys}"));
    let mut has_void = false;
    write_npy(&job, "k.npy", shape, |cell| {
        let value = conductivity(cell.map(|index| (index as f64 + 0.5) / shape[0] as f64));
        has_void |= value == 0.0;
        value
    });
    if has_void { job } else { job.set("heat.material=[{ conductivity = { file = 'k.npy' } }]") }
}

/// Whether a point lies in one of `count` random balls.
fn balls(count: usize, radius: f64, dimensions: usize) -> impl Fn([f64; 3]) -> bool {
    let mut dice = Dice(7);
    let centers: Vec<[f64; 3]> = (0..count).map(|_| [0; 3].map(|_| dice.between(0.0, 1.0))).collect();
    move |point| {
        centers.iter().any(|center| {
            (0..dimensions).map(|a| (point[a] - center[a]).powi(2)).sum::<f64>() < radius * radius
        })
    }
}

/// With `scale` times the unknowns of the smallest.
fn problems(scale: f64) -> Vec<(&'static str, Job)> {
    let [plane, cube] = [vec![(160.0 * scale.sqrt()) as usize; 2], vec![(36.0 * scale.cbrt()) as usize; 3]];
    let fin = Job::of_text(FIN)
        .set(&format!("grid.shape={:?}", [5, 2].map(|n| n * (70.0 * scale.sqrt()) as usize)));
    let (contrast, mut dice) = (|is_high: bool| if is_high { 1e4 } else { 1.0 }, Dice(3));
    let (discs, grains, pores) = (balls(80, 0.04, 2), balls(100, 0.09, 3), balls(300, 0.09, 3));
    let stripe = |length: f64, count: f64| (length * count).fract() < 0.5;
    let track = |[x, y, _]: [f64; 3]| stripe(x, 10.5) || if stripe(x, 5.25) { y > 0.95 } else { y < 0.05 };
    let heated = "material = [{ conductivity = 1, source = 1 }]\nboundary = [{ temperature = 0 }]";
    vec![
        ("fin", fin.clone()),
        ("weak film", fin.set("heat.boundary.0.heat_transfer_coefficient=0.1")),
        ("aspect 20", body(&format!("shape = {plane:?}\nsize = [20, 1]"), "", heated)),
        ("thin fins", composite(&plane, COOLED, |[x, y, _]| (y < 0.1 || (x * 20.0).fract() < 0.75).into())),
        ("winding track", composite(&plane, HOT_TO_COLD, |point| track(point).into())),
        ("grains", composite(&plane, HOT_TO_COLD, |point| contrast(discs(point)))),
        ("random cells", composite(&plane, HOT_TO_COLD, |_| contrast(dice.below(2) == 0))),
        ("3D Poisson", body(&format!("shape = {cube:?}\nsize = 1"), "", heated)),
        (
            "3D pins",
            composite(&cube, COOLED, |[x, y, z]| (y < 0.15 || (stripe(x, 8.0) && stripe(z, 8.0))).into()),
        ),
        ("3D grains", composite(&cube, HOT_TO_COLD, |point| contrast(grains(point)))),
        ("3D random cells", composite(&cube, HOT_TO_COLD, |_| contrast(dice.below(2) == 0))),
        ("3D porous solid", composite(&cube, HOT_TO_COLD, |point| (!pores(point)).into())),
    ]
}

fn solve(name: &str, job: &Job) -> Outcome {
    let run = job.set("output.fields=['temperature']").args(&["--checkpoint-every", "never"]).run();
    println!(
        "{name}: {} unknowns, {} iterations, {} ranks",
        run.result("unknowns"),
        run.result("iterations"),
        run.summary()["environment"]["ranks"]
    );
    assert!(run.result("iterations") <= MOST_ITERATIONS, "{name}: {}", run.result("iterations"));
    assert!(run.result("relative_residual") < 1e-8 || name == "weak film");
    run
}

#[track_caller]
fn assert_agree(run: &Outcome, expected: &Outcome) {
    let range = expected.result("temperature_max") - expected.result("temperature_min");
    for (found, expected) in run.list("temperature").into_iter().zip(expected.list("temperature")) {
        assert!(
            (found - expected).abs() < 1e-4 * range || (found.is_nan() && expected.is_nan()),
            "{found}, {expected}: {}",
            run.command
        );
    }
}

#[test]
fn hard_problems_take_few_iterations_at_any_size_and_on_any_ranks() {
    for (n, (name, job)) in problems(1.0).into_iter().chain(problems(10.0)).enumerate() {
        let alone = solve(name, &job);
        if has_mpi() {
            assert_agree(&solve(name, &if n % 2 == 0 { job.ranks(3) } else { job.split("2x2") }), &alone);
        }
    }
}

#[test]
fn multigrid_on_the_gpu_agrees_with_the_cpu_and_repeats_exactly() {
    let Some(gpu) = gpu() else { return };
    let scale = if gpu == crate::support::Gpu::Real { 10.0 } else { 1.0 };
    let routes = [(1, "auto"), (3, "peer"), (2, "staged")].into_iter().cycle();
    let chosen = problems(scale)
        .into_iter()
        .filter(|(name, _)| scale > 1.0 || ["thin fins", "grains", "3D porous solid"].contains(name));
    for ((name, job), (ranks, route)) in chosen.zip(routes) {
        let job = job.ranks(ranks_or_one(ranks));
        let (expected, job) = (solve(name, &job), job.on(&gpu).args(&["--halo", route]));
        let run = solve(name, &job);
        assert_agree(&run, &expected);
        assert_close(run.result("iterations"), expected.result("iterations"), 1.0);
        if ranks == 1 {
            assert_eq!(solve(name, &job.env("CUDA_ON_CPU_SEED", "5")).checksum(), run.checksum());
        }
    }
}

#[test]
fn islands_of_an_extreme_contrast_behind_a_weak_film_take_few_iterations() {
    let keys = "material = [{ conductivity = '1 + 1e13*(sin(47*x + 3*y*y) * sin(39*y + 5*x*x) * cos(x) > 0.25)' }]
        boundary = [{ side = 'x_min', flux = 1 }, { side = 'x_max', heat_transfer_coefficient = 1e-3, ambient = 0 }]";
    let run = body("shape = [300, 300]\nsize = 1", "", keys).run();
    assert!(run.result("iterations") <= 35.0, "{}", run.result("iterations"));
    // All heat leaves through the film, which only the right mean temperature gives.
    assert_close(run.result("heat_imbalance"), 0.0, 1e-9);
}

#[test]
fn a_row_that_is_left_over_joins_the_blocks_beside_it() {
    // The fin has 81 and 161 rows of nodes, so each halving leaves a thin one.
    let run = Job::of_text(FIN).set("grid.shape=[400, 160]").args(&["-v"]).run();
    let sizes = run.stderr.lines().filter_map(|line| line.split_once("multigrid level")?.1.split(' ').nth(3));
    let sizes: Vec<f64> = sizes.map(|size| size.parse().unwrap()).collect();
    assert!(sizes.len() > 2 && sizes.windows(2).all(|pair| pair[0] > 3.8 * pair[1]), "{sizes:?}");
}

#[test]
fn periodic_sides_of_any_length_give_the_lattices_own_mode_on_the_cpu_and_the_gpu() {
    let keys =
        "periodic = ['x']\nmaterial = [{ conductivity = 1, source = '(1 + 9*sin(2*pi*x + 1)) * sin(pi*y)' }]
        boundary = [{ temperature = 0 }]";
    let job =
        |[nx, ny]: [usize; 2]| body(&format!("shape = [{nx}, {ny}]\nsize = 1"), "tolerance = 1e-10", keys);
    let check = |[nx, ny]: [usize; 2], job: Job, most_iterations: f64| {
        // A node's load is the mean over the cells around it.
        let mode = |waves: f64, x: f64, y: f64| {
            let halves = [PI * waves / nx as f64, PI / 2.0 / ny as f64];
            let eigenvalue =
                (2.0 * nx as f64 * halves[0].sin()).powi(2) + (2.0 * ny as f64 * halves[1].sin()).powi(2);
            let along_x = if waves > 0.0 { 9.0 * (2.0 * PI * x + 1.0).sin() } else { 1.0 };
            halves[0].cos() * halves[1].cos() * along_x * (PI * y).sin() / eigenvalue
        };
        let run = job.set("output.fields=['temperature']").run();
        assert!(run.result("iterations") <= most_iterations, "{}: {}", run.result("iterations"), run.command);
        let found = run.list("temperature");
        assert_eq!(found.len(), nx * (ny + 1));
        for (node, found) in found.into_iter().enumerate() {
            let (x, y) = ((node % nx) as f64 / nx as f64, (node / nx) as f64 / ny as f64);
            assert_close(found, mode(0.0, x, y) + mode(1.0, x, y), 1e-9);
        }
    };
    let odd = [201, 130];
    for shape in [odd, [1, 40], [2, 500], [3, 3]] {
        check(shape, job(shape), MOST_ITERATIONS);
    }
    // Two parts of the axis meet each other twice.
    for split in ["2x1", "3x1"].into_iter().filter(|_| has_mpi()) {
        check(odd, job(odd).split(split), MOST_ITERATIONS);
    }
    gpu().into_iter().for_each(|gpu| check([45, 40], job([45, 40]).on(&gpu), MOST_ITERATIONS));
    check([7, 6], job([7, 6]).set("run.solver=jacobi"), 1000.0);
    check([8, 6], job([8, 6]).set("run.solver=sor"), 100.0);
    job([7, 6]).set("run.solver=sor").try_run().assert_refused(&["run.solver", "even number of cells"]);
}

#[test]
fn the_iterations_ignore_the_scale_of_k_the_zero_of_temperature_and_the_threads() {
    let job = |k: f64, zero: f64| {
        let keys = format!(
            "material = [{{ conductivity = '{k:e}*(1 + 9*(x > y))', source = {k:e} }}]\nboundary = [{{ side = 'x_min', temperature = {zero} }}]"
        );
        body("shape = [150, 90]\nsize = 1", "", &keys)
    };
    let plain = job(1.0, 0.0).args(&["--threads", "1"]).run();
    for (k, zero) in [(1e-30, 0.0), (1e30, 0.0), (1.0, 1e6)] {
        let run = job(k, zero).run();
        assert_eq!(run.result("iterations"), plain.result("iterations"));
        assert_close(run.result("temperature_max") - zero, plain.result("temperature_max"), 1e-9);
    }
    job(1.0, 0.0).args(&["--threads", "3"]).run().assert_same_bits(&plain);
}
