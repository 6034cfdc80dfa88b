//! The copolymer model against published values, closed forms and a naive reference.

mod protocols;
mod reference;
mod refusals;
mod spectrum;

use std::f64::consts::PI;

use ndarray::Array3;

use self::reference::Reference;
use crate::support::{Dice, Job, WAVES, assert_close};

const LAMELLAR: &str = "tau = 0.36\nf = 0.48\nb = 0.02\nd = 0.7";

/// Each case with its first cell's psi and its psi_std after 500 steps.
pub fn exact_cases() -> [(Job, f64, f64); 4] {
    let case = |shape: &[usize], keys: &str| {
        Job::melt(shape, 500, &format!("initial = '{WAVES}'\nparticles = {{}}\n{keys}"))
    };
    let film = "shear_rate = 0.003\nadvection = 'centered'\nshear_origin = -0.5\nwalls.y = [0.2, 0.2]";
    [
        (case(&[24, 20, 16], ""), -0.0903844779, 0.2940512135),
        (case(&[24, 20, 16], "shear_rate = 0.003"), 0.2759836436, 0.2970615211),
        (case(&[24, 20, 16], film), -0.8603407439, 0.3567009677),
        (
            case(&[24, 20], &format!("{LAMELLAR}\nshear_rate = -0.003\nelectric_strength = 0.02")),
            0.0163300998,
            0.3709473098,
        ),
    ]
}

/// Cases that between them use every option, on sizes that divide by nothing.
pub fn varied_cases() -> Vec<(Job, &'static [&'static str])> {
    let splits_3d = &["1x1x2", "1x3x1", "5x1x1", "2x2x1", "1x2x2", "2x1x2"][..];
    let seam =
        "shear_rate = -0.02\nshear_start = 3\nshear_offset = 9.3\nnoise = 0.02\nparticles.threshold = -0.25";
    let box_walls = "walls = { x = [0.1, 'y/50'], y = ['x*z/900', -0.2], z = [0.3, 'sin(x)/9'] }\nnoise = 0.01\nparticles.slice = { axis = 'y', index = 6 }";
    let zone = "tau = '0.2 + 0.1*sin(x - t/3)'\naffinity = 'sin(x*y + z)/9'";
    let film = "shear_rate = 0.004\nadvection = 'centered'\nwalls.y = [0.2, 'cos(x + z)/5']\nelectric_strength = 0.02";
    vec![
        (
            Job::melt(
                &[17, 13, 11],
                12,
                &format!(
                    "{seam}\nwalls.z = ['x/90', 'cos(y)/9']\nelectric_strength = 0.03\nelectric_axis = 'z'\n{zone}"
                ),
            ),
            splits_3d,
        ),
        (
            Job::melt(
                &[18, 13, 11],
                12,
                &format!(
                    "{box_walls}\nelectric_strength = 0.03\nelectric_axis = 'x'\ntau = '0.2 + z/99'\naffinity = 'x/99'"
                ),
            ),
            splits_3d,
        ),
        (
            Job::melt(&[134, 29, 9], 6, "shear_rate = 0.03\nshear_offset = 77.7\nnoise = 0.01")
                .set("precision=f32"),
            &["1x1x2", "1x2x1", "2x1x1"],
        ),
        (Job::melt(&[70, 13, 10], 8, film).set("precision=f32"), &["1x1x5", "3x2x1"]),
        (
            Job::melt(
                &[131, 37],
                12,
                &format!(
                    "{seam}\nelectric_strength = 't/999'\ntau = '0.2 + t*y/1e3'\noscillation = {{ amplitude = 0.01, period = 8 }}"
                ),
            ),
            &["1x2", "3x1", "2x2"],
        ),
    ]
}

#[test]
fn exact_cases_hold_in_both_precisions() {
    for (job, first_cell, std) in exact_cases() {
        let run = job.run();
        assert_close(*run.last_frame().first().unwrap(), first_cell, 1e-9);
        assert_close(run.result("psi_std"), std, 1e-9);
        let single = job.set("precision=f32").run().last_frame();
        assert_close(*single.first().unwrap(), first_cell, 1e-4);
        assert_close(single.std(0.0), std, 1e-4);
    }
}

#[test]
fn small_modes_grow_at_the_linear_rate() {
    for (keys, mode, gain) in [("", "4*x", 0.958629126), (LAMELLAR, "3*x + 2*y + z", 5.121066581)] {
        let run = Job::melt(&[32; 3], 100, &format!("initial = '1e-9*cos(2*pi*({mode})/32)'\n{keys}")).run();
        let std = run.list("psi_std");
        assert_close(std[1] / std[0], gain, 1e-7);
    }
}

fn random_reference(dice: &mut Dice) -> Reference {
    let shape: Vec<usize> =
        (0..2 + dice.below(3).min(1)).map(|axis| 4 + dice.below(if axis == 0 { 20 } else { 7 })).collect();
    let walls = [0, 1, 2].map(|axis| {
        (axis < shape.len() && dice.below(3) == 0).then(|| [dice.between(-0.3, 0.3), dice.between(-0.3, 0.3)])
    });
    let melt = [(0.1, 0.4), (0.35, 0.6), (1.0, 2.0), (2.0, 2.6), (0.3, 0.5), (0.3, 0.6), (0.0, 0.03)]
        .map(|(low, high)| dice.between(low, high));
    let flows = walls[0].is_none() && dice.below(4) > 0;
    let slid = walls[0].is_none() && walls[1].is_none() && dice.below(3) > 0;
    Reference {
        dt: dice.between(0.3, 0.9),
        melt,
        rate: if flows { dice.between(-0.05, 0.05) } else { 0.0 },
        start: dice.between(0.0, 3.0),
        origin: dice.between(0.0, 5.0),
        offset: if slid { dice.between(-40.0, 40.0) } else { 0.0 },
        centered: dice.below(2) == 0,
        walls,
        electric: (dice.below(2) == 0).then(|| (dice.below(shape.len()), dice.between(0.0, 0.05))),
        substeps: 1 + dice.below(4).saturating_sub(1) as u64,
        noise: if dice.below(2) == 0 { dice.between(0.0, 0.05) } else { 0.0 },
        slope: if dice.below(3) == 0 { dice.between(-0.05, 0.05) } else { 0.0 },
        zone: (dice.below(3) == 0).then(|| dice.below(shape.len())),
        affinity: if dice.below(3) == 0 { dice.between(-0.2, 0.2) } else { 0.0 },
        amplitude: if flows && dice.below(3) == 0 { dice.between(-0.01, 0.01) } else { 0.0 },
        shape,
    }
}

fn assert_follows(reference: &Reference, steps: u64, threads: &str) {
    let job = Job::melt(&reference.shape, steps, &format!("initial_amplitude = 0.6\n{}", reference.keys()));
    let job =
        job.set(&format!("run.dt={}", reference.dt)).set(&format!("run.substeps={}", reference.substeps));
    let frames = job.set("output.fields=['psi']").args(&["--threads", threads]).run().frames();
    let size = (reference.shape.get(2).copied().unwrap_or(1), reference.shape[1], reference.shape[0]);
    let [first, last] =
        [0, 1].map(|frame| Array3::from_shape_vec(size, frames[frame].iter().copied().collect()).unwrap());
    let expected = (0..steps).fold(first, |psi, step| reference.step(&psi, step));
    // The two round differently, by a few units in the last place each step.
    assert!(expected.iter().zip(&last).all(|(a, b)| (a - b).abs() < 1e-13), "{reference:?}");
}

#[test]
fn random_cases_follow_the_naive_reference() {
    let mut dice = Dice(1);
    for _ in 0..120 {
        assert_follows(&random_reference(&mut dice), 9, "1");
    }
}

#[test]
fn lattices_of_many_tiles_follow_the_naive_reference() {
    let mut dice = Dice(2);
    for shape in [vec![1100, 41, 4], vec![40, 30, 47], vec![4, 4, 3000], vec![530, 140]] {
        let fits = |case: &Reference| case.shape.len() == shape.len() && case.offset != 0.0;
        let case = std::iter::repeat_with(|| random_reference(&mut dice)).find(fits).unwrap();
        assert_follows(
            &Reference { rate: 0.004, amplitude: 0.0, start: 0.0, noise: 0.01, substeps: 1, shape, ..case },
            2,
            "3",
        );
    }
}

#[test]
fn the_mean_shrinks_by_the_long_range_term_alone() {
    for (job, _) in varied_cases() {
        let run = job
            .set("precision=f64")
            .set("copolymer.initial='0.1 + sin(x*y + z)/2'")
            .set("run.dt=0.5")
            .set("run.substeps=1")
            .set("output.every=1")
            .run();
        for pair in run.list("psi_mean").windows(2) {
            assert_close(pair[1], pair[0] * (1.0 - 0.01 * 0.5), 1e-15);
        }
    }
}

#[test]
fn a_blend_in_f32_keeps_its_mean_through_a_long_shear() {
    let run = Job::melt(&[32, 32], 40_000, "initial = '0.2 + sin(x*y)/2'\nb = 0\nshear_rate = 0.0123")
        .set("precision=f32")
        .run();
    let mean = run.list("psi_mean");
    // Rounding walks at random by about 1e-6; a weight that is off by one bit would drift by 4e-4.
    assert_close(mean[1], mean[0], 2e-5);
}

#[test]
fn weak_noise_gives_the_linear_variance() {
    for shape in [&[32, 32, 32][..], &[160, 160]] {
        let (noise, dt, tau_e, d, b) = (1e-4, 0.5, -0.06, 0.5, 0.01);
        let job = Job::melt(shape, 1200, &format!("initial = 0\ntau = 0\nnoise = {noise}"));
        let std = job.set("run.dt=0.5").set("output.series_every=20").run().list("psi_std");
        let measured = std[20..].iter().map(|std| std * std).sum::<f64>() / std[20..].len() as f64;

        let modes = ndarray::indices(shape).into_iter().map(|m| {
            let c: Vec<f64> =
                (0..shape.len()).map(|axis| (2.0 * PI * m[axis] as f64 / shape[axis] as f64).cos()).collect();
            let q = match c[..] {
                [x, y, z] => {
                    1.0 - (3.0 * (x + y + z) + 3.0 * (x * y + y * z + x * z) + 2.0 * x * y * z) / 20.0
                }
                _ => 1.0 - (c[0] + c[1] + c[0] * c[1]) / 3.0,
            };
            let growth = 1.0 + dt * (q * (tau_e - d * q) - b);
            noise * noise * dt * c.iter().map(|c| 2.0 - 2.0 * c).sum::<f64>() / (1.0 - growth * growth)
        });
        assert_close(measured / (modes.sum::<f64>() / shape.iter().product::<usize>() as f64), 1.0, 0.02);
    }
}

#[test]
fn the_random_start_is_uniform_and_follows_the_seed() {
    let job = Job::melt(&[50, 40, 30], 0, "initial_amplitude = 0.3");
    let run = job.run();
    assert_close(run.result("psi_mean"), 0.0, 0.003);
    assert_close(run.result("psi_std"), 0.3 / 3f64.sqrt(), 0.002);
    assert!((-0.3..-0.299).contains(&run.result("psi_min")) && (0.299..0.3).contains(&run.result("psi_max")));
    assert_ne!(job.set("run.seed=1").run().checksum(), run.checksum());
}

#[test]
fn threads_and_vector_widths_give_the_same_bits() {
    let large = Job::melt(
        &[300, 50, 9],
        3,
        "shear_rate = 0.01\nshear_offset = 3.3\nnoise = 0.01\nelectric_strength = 0.01\nelectric_axis = 'z'",
    );
    for job in varied_cases().into_iter().map(|case| case.0).chain([large]) {
        let expected = job.args(&["--threads", "1"]).run();
        for (simd, threads) in [("scalar", "2"), ("sse", "3"), ("avx2", "5"), ("avx512", "8")] {
            job.args(&["--simd", simd, "--threads", threads]).run().assert_same_bits(&expected);
        }
    }
}

#[test]
fn a_stored_sheared_state_continues_with_its_offset() {
    // The rate is a binary fraction, so that both ways reach the same offsets exactly.
    let job = Job::melt(&[12, 10, 6], 30, "shear_rate = 0.015625");
    let whole = job.set("output.every=11").run();
    let from_frame =
        format!("copolymer.initial={{ file = '{}', frame = 1 }}", whole.folder.join("fields.h5").display());
    let continued = job.set(&from_frame).set("run.steps=19").run();
    assert_eq!(continued.list("shear_offset")[0], 0.015625 * 10.0 * 11.0);
    assert_eq!(continued.checksum(), whole.checksum());
}
