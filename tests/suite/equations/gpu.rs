//! Printed kernels give the CPU's bits.

use super::everywhere::resumed;
use super::random_cases::random_case;
use super::{case, check_long_closed_forms, check_pfhub, check_short_closed_forms, check_the_audit};
use crate::support::{Job, Outcome, gpu, has_mpi, real_gpu};

/// Most of a real GPU's time goes into compiling, so several cases run at once.
const THREADS: usize = 6;

/// Marched, `steps` at a time, in the `tiles` that a large lattice might get: alone and in graphs, and resumed on several ranks.
fn assert_marches_alike(job: &Job, (steps, tiles): (u64, &str), split: &str) -> Option<(Job, Outcome)> {
    let on_gpu = job
        .on(&gpu()?)
        .env("HALITE_STEPS_PER_PASS", &steps.to_string())
        .env("HALITE_TILES", tiles)
        .args(&["-v"]);
    let (expected, alone) = (job.run(), on_gpu.env("HALITE_GRAPHS", "always").run());
    alone.assert_same_bits(&expected);
    assert!(alone.stderr.contains(&format!("a pass of {steps} steps is marched")), "{}", alone.stderr);
    if has_mpi() {
        resumed(&on_gpu, 3, &on_gpu.split(split)).assert_same_bits(&expected);
    }
    Some((on_gpu, expected))
}

/// Operands are evaluated in ghost cells, whose rules differ on all six walls and change in each step of a pass.
#[test]
fn nested_equations_between_moving_walls_have_the_cpus_bits_on_the_gpu() {
    let keys = "boundary.x = [{ value = 't*y/99' }, { gradient = 'z/9', robin = 0.5 }]\n\
                boundary.y = [{ gradient = 0.1 }, { value = 'x/99 + t/9' }]\n\
                boundary.z = [{ value = 'y/50' }, { gradient = 't/9' }]\n\
                derived.w = 'u*u + at(u, 0, 1, -1) - at(u, -1, 0, 0)'\n\
                fields.u = { initial = 'random(0)', next = '0.5*u + 0.02*(laplacian(w) + dz(w)) + random(1)/9' }";
    let job = case("shape = [70, 27, 9]", "steps = 7", keys);
    let Some((on_gpu, expected)) = assert_marches_alike(&job, (2, "2,3,8,1,1,2"), "1x2x2") else { return };
    let plain = on_gpu.env("HALITE_TILES", "none").run();
    plain.assert_same_bits(&expected);
    assert!(!plain.stderr.contains("is marched"));
}

/// Rows of an odd length move a value at a time, and lanes trade them.
#[test]
fn noisy_equations_in_f32_have_the_cpus_bits_and_audit_on_the_gpu() {
    let keys = "boundary.y = { gradient = 0 }\n\
                fields.u = { initial = 'random(0)', rate = 'laplacian(u) - u*v', conserved_noise = 0.1 }\n\
                fields.v = { rate = 'u/(1 + v^2) - upwind(v, u, 0.5)', noise = 'u/9' }";
    let job = case("shape = [131, 7]", "steps = 101, dt = 0.05", keys).set("precision=f32");
    assert_marches_alike(&job, (3, "4,1,1,8,3,1"), "2x1");
}

/// The stencil reaches past a lane's columns and a warp's rows.
#[test]
fn waves_of_high_order_have_the_cpus_bits_on_the_gpu() {
    let keys = "order = 8\nboundary.z = [{ value = 0 }, { gradient = 0 }]\ncoefficients.c = '1 + random(1)/9'\n\
                fields.p = { initial = 'sin(x*y/9 + z)', acceleration = 'c^2*laplacian(p)', damping = 'z/9' }";
    assert_marches_alike(
        &case("shape = [132, 17, 6]", "steps = 4, dt = 0.1", keys),
        (1, "2,2,8,1,2,3"),
        "2x1x1",
    );
}

/// The default scheme and the default step, whose search runs passes of its own.
#[test]
fn equations_on_a_line_have_the_cpus_bits_by_default_on_the_gpu() {
    let Some(gpu) = gpu() else { return };
    let keys = "boundary.x = { value = 0 }\nfields.u.rate = '0.01*(1 + t/9)*dxx(u) + 1 - u^2'";
    let job = case("shape = [70]", "end_time = 100", keys);
    job.on(&gpu).run().assert_same_bits(&job.run());
}

/// The kernel's parameters hold only some of the constants, and the functions are too many to be copied in.
#[test]
fn equations_of_many_fields_have_the_cpus_bits_on_the_gpu() {
    let Some(gpu) = gpu() else { return };
    let field = |n: usize| {
        let terms: String = (0..15).map(|m| format!(" + {}e-4*e{}", 15 * n + m + 1, (n + m) % 32)).collect();
        format!("fields.e{n} = {{ initial = 'random({n})', next = 'dyy(e{n})/4 + t*exp(-e{n}){terms}' }}\n")
    };
    let job = case("shape = [5, 4, 3]", "steps = 2", &(0..32).map(field).collect::<String>());
    job.on(&gpu).env("HALITE_TILES", "none").run().assert_same_bits(&job.run());
}

#[test]
fn equations_meet_their_closed_forms_on_a_real_gpu() {
    let Some(gpu) = real_gpu() else { return };
    let ranks = crate::support::ranks_or_one(2);
    std::thread::scope(|scope| {
        let alone = |job: Job| job.on(&gpu).run();
        let spread = |job: Job| resumed(&job.on(&gpu).ranks(ranks), 33, &job.on(&gpu).ranks(ranks));
        scope.spawn(move || check_short_closed_forms(alone));
        scope.spawn(move || check_long_closed_forms(alone));
        scope.spawn(move || check_short_closed_forms(spread));
        scope.spawn(move || check_long_closed_forms(spread));
        scope.spawn(|| check_the_audit(|job| job.on(&gpu)));
        scope.spawn(|| check_pfhub(|job| job.on(&gpu), 100));
    });
}

/// Every scheme on one, two and three axes, in several tiles of many shapes. Each case takes seconds to compile on the
/// imitation, where it runs only if `HALITE_TEST_EQUATIONS` gives a count.
#[test]
fn random_equations_have_the_cpus_bits_on_a_gpu() {
    let count = std::env::var("HALITE_TEST_EQUATIONS").ok().map(|count| count.parse().unwrap());
    let Some(gpu) = (if count.is_some() { gpu() } else { real_gpu() }) else { return };
    let check = |seed: u64| {
        let mut case = random_case(seed);
        // Some keep axes that are shorter than a pass reaches.
        for axis in (0..case.dimensions).filter(|axis| !(seed as usize + axis).is_multiple_of(5)) {
            case.shape[axis] += [[300, 0, 0], [130, 20, 0], [66, 30, 8]][case.dimensions - 1][axis];
        }
        let job = case.job().set(if seed % 7 > 4 { "precision=f32" } else { "precision=f64" });
        let tiles = ["", "2", "none", "4", "", "1", "2,1", "", "3", "2", ""][seed as usize % 11];
        let steps = ["", "2", "", "3", "1"][seed as usize % 5];
        let run = job.on(&gpu).env("HALITE_TILES", tiles).env("HALITE_STEPS_PER_PASS", steps).run();
        println!("seed {seed}: {tiles}; {steps}\n{}", case.text());
        run.assert_same_bits(&job.run());
    };
    std::thread::scope(|scope| {
        for first in 0..THREADS {
            scope.spawn(move || (first as u64..count.unwrap_or(36)).step_by(THREADS).for_each(check));
        }
    });
}
