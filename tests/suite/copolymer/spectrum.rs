//! The spectrum and the free energy, against published values and a transform taken mode by mode.

use std::f64::consts::{PI, TAU};

use ndarray::{Array2, Array3};
use num_complex::Complex64;

use super::reference::Reference;
use super::{LAMELLAR, exact_cases, random_reference};
use crate::support::{Dice, Job, Outcome, assert_close, ranks_or_one};

#[test]
fn exact_cases_have_their_energy_size_and_domains() {
    let expected = [
        [-0.0020244166, 7.3025790020, 1.0, 4.0, 1.0],
        [-0.0021068110, 7.3550151834, 3.0, 4.0, 1.0],
        [-0.0051135203, 7.3373056744, -3.0, 0.0, 3.0],
        [-0.0023051572, 6.6942385665, 0.0, 0.0, 1.0],
    ];
    let names = ["free_energy", "domain_size", "euler_characteristic", "particle_count", "percolating_count"];
    for (n, ((job, ..), expected)) in exact_cases().into_iter().zip(expected).enumerate() {
        let (run, single) = (job.run(), job.set("precision=f32").run());
        for (name, expected) in names.into_iter().zip(expected) {
            assert_close(run.result(name), expected, 1e-9);
            assert_close(
                single.result(name) / expected.abs().max(1e-3),
                expected / expected.abs().max(1e-3),
                1e-3,
            );
        }
        let stresses = [
            ("shear_stress", 1.938360e-4),
            ("normal_stress_1", -6.323367e-5),
            ("normal_stress_2", 1.783371e-3),
        ];
        for (name, expected) in stresses {
            match n {
                1 => assert_close(run.result(name) / expected, 1.0, 1e-6),
                2 => assert!(run.summary()["results"][name].is_null() && run.list(name)[1].is_nan()),
                _ => {}
            }
        }
    }
}

/// A wavevector, its power, and its places along the ascending axes.
struct Mode {
    k: [f64; 3],
    power: f64,
    places: [usize; 3],
}

fn modes(case: &Reference, psi: &Array3<f64>) -> Vec<Mode> {
    let ((nz, ny, nx), mean) = (psi.dim(), psi.mean().unwrap());
    let size = [nx, ny, nz];
    let wavenumber = |axis: usize, place: usize| match case.walls[axis] {
        Some(_) => PI * place as f64 / size[axis] as f64,
        None => TAU * (place as f64 - (size[axis] / 2) as f64) / size[axis] as f64,
    };
    let basis = |axis: usize, k: f64, cell: usize| match case.walls[axis] {
        Some(_) => {
            Complex64::from((k * (cell as f64 + 0.5)).cos() * if k == 0.0 { 1.0 } else { 2f64.sqrt() })
        }
        None => Complex64::cis(-k * cell as f64),
    };
    let mode = |(c, b, a): (usize, usize, usize)| {
        let slip = wavenumber(0, a) * case.offset.rem_euclid(nx as f64) / ny as f64;
        let mut k = [wavenumber(0, a), wavenumber(1, b) - slip, wavenumber(2, c)];
        let bases =
            [0, 1, 2].map(|axis| (0..size[axis]).map(|cell| basis(axis, k[axis], cell)).collect::<Vec<_>>());
        let sum: Complex64 = psi
            .indexed_iter()
            .map(|((z, y, x), value)| (value - mean) * bases[0][x] * bases[1][y] * bases[2][z])
            .sum();
        if case.walls[1].is_none() {
            k[1] = (k[1] + PI).rem_euclid(TAU) - PI;
        }
        let row = (b as f64 - (slip * ny as f64 / TAU).round()).rem_euclid(ny as f64) as usize;
        Mode { k, power: sum.norm_sqr() / psi.len() as f64, places: [a, row, c] }
    };
    ndarray::indices((nz, ny, nx)).into_iter().map(mode).collect()
}

fn assert_follows(case: &Reference, run: &Outcome) {
    let size = [0, 1, 2].map(|axis| case.shape.get(axis).copied().unwrap_or(1));
    let psi = Array3::from_shape_vec((size[2], size[1], size[0]), run.list("psi")).unwrap();
    let (modes, cells, [.., d, b], is_3d) =
        (modes(case, &psi), psi.len() as f64, case.melt, case.shape.len() == 3);
    // Sums of a few thousand terms, each good to a few units in the last place.
    let assert_all = |name: &str, expected: &[f64]| {
        let (found, scale) =
            (run.list(name), expected.iter().fold(1e-3, |most, value| value.abs().max(most)));
        let agree = |(a, b): (&f64, &f64)| (a - b).abs() < 1e-11 * scale || (a.is_nan() && b.is_nan());
        assert!(
            found.len() == expected.len() && found.iter().zip(expected).all(agree),
            "{name}: {found:?} {expected:?} {case:?}"
        );
    };
    let q = |k: [f64; 3]| match k.map(f64::cos) {
        [x, y, z] if is_3d => {
            1.0 - (3.0 * (x + y + z) + 3.0 * (x * y + y * z + x * z) + 2.0 * x * y * z) / 20.0
        }
        [x, y, _] => 1.0 - (x + y + x * y) / 3.0,
    };
    let radius = |k: [f64; 3]| k.iter().map(|k| k * k).sum::<f64>().sqrt();
    let sum = |weight: &dyn Fn([f64; 3]) -> f64| {
        modes.iter().filter(|mode| radius(mode.k) > 1e-9).map(|mode| weight(mode.k) * mode.power).sum::<f64>()
    };
    assert_all("domain_size", &[TAU * sum(&|_| 1.0) / sum(&radius)]);
    let (axis, alpha) = case.electric.unwrap_or_default();
    let long_range = sum(&|k| (b + 2.0 * alpha * (1.0 - k[axis].cos())) / (2.0 * q(k) * cells));
    assert_all("free_energy", &[case.local_energy(&psi) + long_range]);

    // q is linear in each cosine, so two values give its slope.
    let at = |mut k: [f64; 3], axis: usize, value: f64| {
        k[axis] = value;
        q(k)
    };
    let slope = |k: [f64; 3], axis: usize| k[axis].sin() * (at(k, axis, PI) - at(k, axis, 0.0)) / 2.0;
    let walled = if case.walls[0].or(case.walls[1]).is_some() { f64::NAN } else { 0.0 };
    let stress = |a: usize, c: usize| {
        walled - sum(&|k| k[a].sin() * slope(k, c) * (d - b / q(k).powi(2))) / (2.0 * cells)
    };
    assert_all("shear_stress", &[stress(0, 1)]);
    assert_all("normal_stress_1", &[stress(0, 0) - stress(1, 1)]);

    let longest = size.into_iter().max().unwrap();
    let step = TAU / longest as f64;
    let shell = |n: usize| {
        let inside: Vec<_> =
            modes.iter().filter(|mode| (radius(mode.k) / step + 0.5 + 1e-10) as usize == n).collect();
        inside.iter().map(|mode| mode.power).sum::<f64>() / inside.len().max(1) as f64
    };
    assert_all("structure_factor", &(0..=longest / 2).map(shell).collect::<Vec<_>>());
    assert_all("k", &(0..=longest / 2).map(|n| n as f64 * step).collect::<Vec<_>>());
    if !is_3d {
        return assert!(!run.file().link_exists("normal_stress_2") && !run.file().link_exists("kx"));
    }
    assert_all("normal_stress_2", &[stress(1, 1) - stress(2, 2)]);
    for (name, [fast, slow]) in [("xy", [0, 1]), ("xz", [0, 2]), ("yz", [1, 2])] {
        let mut plane = Array2::zeros((size[slow], size[fast]));
        modes.iter().for_each(|mode| plane[[mode.places[slow], mode.places[fast]]] += mode.power);
        assert_all(&format!("structure_factor_{name}"), plane.as_slice().unwrap());
    }
    assert_all("kx", &modes[..size[0]].iter().map(|mode| mode.k[0]).collect::<Vec<_>>());
}

fn job_of(case: &Reference) -> Job {
    Job::melt(&case.shape, 0, &case.keys()).set(&format!("run.dt={}", case.dt))
}

#[test]
fn random_cases_have_the_spectrum_of_a_plain_transform() {
    let mut dice = Dice(3);
    for _ in 0..60 {
        let case = random_reference(&mut dice);
        assert_follows(&case, &job_of(&case).run());
    }
}

#[test]
fn long_and_prime_axes_have_it_too_on_several_ranks() {
    let mut dice = Dice(4);
    for (n, shape) in
        [vec![23, 5, 29], vec![4, 47, 6], vec![101, 31], vec![6, 256], vec![9, 7, 40], vec![62, 6, 5]]
            .into_iter()
            .enumerate()
    {
        let fits =
            |case: &Reference| case.shape.len() == shape.len() && case.walls[n % 2].is_some() == (n % 3 == 0);
        let case = Reference {
            rate: 0.0,
            amplitude: 0.0,
            shape: shape.clone(),
            ..std::iter::repeat_with(|| random_reference(&mut dice)).find(fits).unwrap()
        };
        assert_follows(&case, &job_of(&case).ranks(ranks_or_one(2 + n % 2)).run());
    }
}

#[test]
fn a_lattice_of_many_batches_has_its_one_wave_and_the_same_bits_on_any_split() {
    // At this offset, the wave fits the sheared box with ky = 2 pi (9 - 5 * 32 / 160) / 96.
    let wave = "initial = '0.1*cos(2*pi*(5*x/160 + 8*y/96 - 3*z/80))'\nshear_offset = 32";
    let job = Job::melt(&[160, 96, 80], 0, wave).args(&["--checkpoint-every", "never"]);
    let run = job.run();
    assert_close(
        run.result("domain_size"),
        1.0 / [5.0 / 160.0, 8.0 / 96.0, 3.0 / 80.0].iter().map(|f: &f64| f * f).sum::<f64>().sqrt(),
        1e-9,
    );
    let (plane, half) = (run.list("structure_factor_yz"), 160.0 * 96.0 * 80.0 * 0.01 / 4.0);
    assert_close(plane[(40 - 3) * 96 + 48 + 8], half, 1e-8);
    assert_close(plane[(40 + 3) * 96 + 48 - 8], half, 1e-8);
    assert_close(plane.iter().sum(), 2.0 * half, 1e-8);
    for split in ["1x1x2", "2x2x1"].into_iter().filter(|_| ranks_or_one(2) > 1) {
        job.split(split).run().assert_same_bits(&run);
    }
}

#[test]
fn without_flow_or_noise_the_free_energy_falls_at_every_step() {
    let walled =
        format!("{LAMELLAR}\nelectric_strength = 0.02\nwalls = {{ x = [0.1, 0.2], y = [-0.1, 'x/99'] }}");
    for (shape, keys) in [(&[16, 12, 10][..], ""), (&[14, 12, 10], &walled), (&[30, 20], &walled)] {
        let energy = Job::melt(shape, 300, keys)
            .set("output.series_every=1")
            .set("output.fields=['free_energy']")
            .run()
            .list("free_energy");
        assert!(energy.len() == 301 && energy.is_sorted_by(|before, after| after < before), "{keys}");
    }
}

#[test]
fn a_uniform_melt_has_no_power_and_no_size() {
    let run = Job::melt(&[8, 6, 5], 0, "initial = 0.1").run();
    assert!(
        run.list("structure_factor").iter().all(|&power| power == 0.0) && run.list("domain_size")[0].is_nan()
    );
    assert_eq!(run.result("shear_stress"), 0.0);
}

#[test]
fn spheres_form_as_published() {
    let run = Job::melt(&[64; 3], 20_000, "particles = {}").set("run.seed=2").set("precision=f32").run();
    let rows = run.list("particle_time").into_iter().zip(run.list("particle_size"));
    let mut sizes: Vec<f64> = rows.filter(|row| row.0 > 0.0).map(|row| row.1).collect();
    sizes.sort_by(f64::total_cmp);
    assert_close(sizes[sizes.len() / 2], 225.0, 10.0);
    let published = [
        ("particle_count", 306.0, 15.0),
        ("percolating_count", 0.0, 0.0),
        ("volume_fraction", 0.266, 0.003),
        ("domain_size", 7.63, 0.05),
        ("free_energy", -0.00481, 0.0001),
    ];
    published.into_iter().for_each(|(name, value, spread)| assert_close(run.result(name), value, spread));
}
