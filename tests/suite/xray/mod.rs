//! The X-ray model against closed forms, Mie theory and published values.

mod everywhere;
mod imaging;
mod outputs;
mod reference;
mod refusals;

use std::f64::consts::{PI, TAU};

use num_complex::Complex64;

use crate::support::{Job, Outcome, assert_close};

const WAVELENGTH: f64 = 0.1569;
const MATERIAL: &str = "delta = 8.9e-6, beta = 7e-7";

/// `keys` are the lines of `[xray]`, after the wavelength.
pub fn beam(shape: &[usize], spacing: &[f64], keys: &str) -> Job {
    Job::of_text(format!(
        "model = \"xray\"\ngrid = {{ shape = {shape:?}, spacing = {spacing:?} }}\n[xray]\nwavelength = {WAVELENGTH}\n{keys}\n"
    ))
}

fn sphere(radius: f64, shape: &[usize], spacing: &[f64]) -> Job {
    beam(shape, spacing, &format!("object = [{{ sphere.radius = {radius}, {MATERIAL} }}]"))
}

#[repr(C)]
#[derive(Clone, Copy, hdf5::H5Type)]
pub struct Parts {
    pub r: f64,
    pub i: f64,
}

impl Outcome {
    /// Of a real or a complex array.
    pub fn wave(&self, name: &str) -> Vec<Complex64> {
        match self.file().dataset(name).unwrap().read_raw::<Parts>() {
            Ok(parts) => parts.iter().map(|part| Complex64::new(part.r, part.i)).collect(),
            Err(_) => self.list(name).into_iter().map(Complex64::from).collect(),
        }
    }
}

#[track_caller]
pub fn assert_waves(found: &[Complex64], expected: &[Complex64], tolerance: f64, context: &str) {
    assert_eq!(found.len(), expected.len(), "{context}");
    let wrong =
        (0..found.len()).find(|&n| (found[n] - expected[n]).norm() > tolerance || !found[n].is_finite());
    assert_eq!(wrong.map(|n| (n, found[n], expected[n])), None, "{context}");
}

#[track_caller]
fn assert_relative(found: f64, expected: f64, tolerance: f64) {
    assert_close(found / expected, 1.0, tolerance);
}

/// The cross-sections of Mie theory: forward, scattered and absorbed.
#[track_caller]
fn assert_mie(run: &Outcome, expected: [f64; 3], tolerance: f64) {
    let far = run.list("far_field");
    let found = [far[far.len() / 2], run.result("scattered_power"), run.result("absorbed_power")];
    found.into_iter().zip(expected).for_each(|(found, expected)| assert_relative(found, expected, tolerance));
}

#[test]
fn a_slab_has_its_phase_and_transmission_however_it_is_sliced() {
    for slices in [1, 7, 64] {
        let run = beam(
            &[6, 5, slices],
            &[3.0, 3.0, 2000.0 / slices as f64],
            &format!("object = [{{ box.size = [99, 99, 1234.5], {MATERIAL} }}]"),
        )
        .run();
        assert_close(run.result("transmission"), 0.933129630552, 1e-11);
        for name in ["exit_phase", "projected_phase"] {
            run.list(name).into_iter().for_each(|phase| assert_close(phase, -0.439985156974, 1e-11));
        }
        assert_close((-run.list("projected_attenuation")[7]).exp(), 0.933129630552, 1e-11);
    }
}

#[test]
fn a_gaussian_spreads_and_a_grating_repeats_as_theory_says() {
    let run = beam(
        &[192, 160, 8],
        &[5.0, 6.0, 8000.0],
        "source = { kind = \"gaussian\", waist = 40, focus = -32000 }",
    )
    .run();
    let (intensity, x) = (run.list("exit_intensity"), run.list("x"));
    let spread = intensity.iter().zip(x.iter().cycle()).map(|(value, x)| value * x * x).sum::<f64>()
        / intensity.iter().sum::<f64>();
    assert_close(2.0 * spread.sqrt(), 89.360900746, 1e-8);

    let grating = "source = { kind = \"custom\", amplitude = \"1 + 0.5*cos(2*pi*x/200)\" }";
    let run = beam(&[160, 10], &[5.0, 8000.0 / WAVELENGTH], grating).set("output.every=5").run();
    let planes = [0.0, 100.0, 0.0].map(|shift| {
        run.list("x").into_iter().map(move |x| Complex64::from(1.0 + 0.5 * (TAU * (x - shift) / 200.0).cos()))
    });
    assert_waves(
        &run.wave("volume_field"),
        &planes.into_iter().flatten().collect::<Vec<_>>(),
        1e-12,
        "Talbot",
    );
}

#[test]
fn a_steep_plane_wave_gains_each_propagators_phase() {
    let job = beam(
        &[64, 10],
        &[WAVELENGTH / 4.0, 10.0 * WAVELENGTH],
        &format!("source.tilt = [{}]", 0.25f64.asin().to_degrees()),
    );
    for (propagator, gain) in [("exact", -1.1021734004), ("fresnel", -PI / 4.0), ("projection", 0.0)] {
        let run = job.set(&format!("xray.propagator={propagator}")).run();
        let expected: Vec<_> =
            run.list("x").iter().map(|x| Complex64::cis(TAU / WAVELENGTH * x / 4.0 + gain)).collect();
        assert_waves(&run.wave("exit_field"), &expected, 1e-9, propagator);
        assert!(!run.warns("not periodic"));
    }
}

#[test]
fn power_is_kept_without_absorption_and_the_far_field_holds_all_that_is_scattered() {
    for (shape, spacing) in
        [(&[48, 37, 500][..], &[3.0, 4.0, 0.2][..]), (&[151, 500], &[2.0, 0.2]), (&[3001, 500], &[2.0, 0.2])]
    {
        let run = sphere(50.0, shape, spacing)
            .set("xray.object.0.beta=0")
            .set("xray.object.0.delta=3e-4")
            .set(&format!("xray.far_field.points={}", shape[0] + 39))
            .run();
        assert_close(run.result("transmission"), 1.0, 1e-12);
        let step = |name| (run.list(name)[1] - run.list(name)[0]) * WAVELENGTH / TAU;
        let solid_angle: f64 = ["qx", "qy"][..shape.len() - 1].iter().map(|name| step(*name)).product();
        assert_relative(
            run.list("far_field").iter().sum::<f64>() * solid_angle,
            run.result("scattered_power"),
            1e-12,
        );
    }
}

fn check_the_example(place: impl Fn(Job) -> Job) {
    let job = place(sphere(500.0, &[501, 501, 350], &[3.0; 3]));
    let run = job.set("xray.far_field={points=32768, max_q=0.035}").run();
    assert_mie(&run, [1.383365e12, 48736.2, 28746.5], 1e-4);
    let (q, k, far) = (run.list("qx"), TAU / WAVELENGTH, run.list("far_field"));
    let row = &far[q.len() / 2 * q.len()..][..q.len()];
    let maxima: Vec<usize> =
        (q.len() / 2 + 1..q.len() - 1).filter(|&n| row[n] > row[n - 1] && row[n] > row[n + 1]).collect();
    assert_eq!(maxima.len(), 4);
    for n in maxima {
        let volume = 4.0 * PI * ((q[n] * 500.0).sin() - q[n] * 500.0 * (q[n] * 500.0).cos()) / q[n].powi(3);
        assert_relative(row[n], (k * k * 8.9e-6f64.hypot(7e-7) / TAU * volume).powi(2), 0.01);
    }
    let thick = job.set("grid={shape=[501, 501, 35], spacing=[3, 3, 30]}").run();
    assert_waves(&thick.wave("exit_field"), &run.wave("exit_field"), 5e-4, "thick slices");
    assert!(run.warns("504 would be faster"));
}

fn check_strong_spheres(place: impl Fn(Job) -> Job) {
    let forward = "xray.far_field.max_q=1e-9";
    assert_mie(
        &place(sphere(3000.0, &[600, 600, 42], &[15.0, 15.0, 150.0])).set(forward).run(),
        [4.46763e16, 4.41750e7, 5.60776e6],
        1e-4,
    );
    let soft = beam(
        &[400, 400, 105],
        &[5.0, 5.0, 10.0],
        "propagator = \"exact\"\nobject = [{ sphere.radius = 500, delta = 2e-3, beta = 3e-4 }]",
    );
    assert_mie(
        &place(soft).set("xray.wavelength=2.4").set(forward).run(),
        [1.59606e11, 1.42712e6, 4.87058e5],
        5e-4,
    );
}

#[test]
fn spheres_scatter_as_mie_theory_says() {
    check_the_example(|job| job);
    check_strong_spheres(|job| job);
}

#[test]
fn spheres_on_a_real_gpu_scatter_as_mie_theory_says() {
    let Some(gpu) = crate::support::real_gpu() else { return };
    for check in [check_the_example, check_strong_spheres] {
        check(|job: Job| job.on(&gpu));
    }
}

#[test]
fn published_samples_hold() {
    let exit = sphere(100.0, &[101, 101, 70], &[3.0; 3]).run().wave("exit_field");
    let expected = [Complex64::new(0.9918656446, -0.0708215577), Complex64::new(0.9989476578, -0.0097238976)];
    assert_waves(&[exit[50 * 101 + 50], exit[50 * 101 + 83]], &expected, 1e-9, "Havdal's sphere");

    let keys = format!(
        "angle = 15\nabsorber.width = 20\nsource = {{ kind = \"gaussian\", waist = 50, tilt = [0.1, 0] }}\nobject = [
        {{ box = {{ size = [90, 60, 70], rotation = [10, 20, 30] }}, delta = 1e-4, beta = 1e-5 }},
        {{ sphere = {{ radius = 30, center = [25, -10, 15] }}, {MATERIAL} }}]"
    );
    let run = beam(&[45, 32, 20], &[4.0, 5.0, 10.0], &keys).run();
    assert_waves(
        &[run.wave("exit_field")[12 * 45 + 28]],
        &[Complex64::new(-0.0539185231, 0.7068634307)],
        1e-9,
        "two shapes",
    );
    assert_close(run.result("transmission"), 0.9586073020, 1e-9);
}

#[test]
fn a_waveguides_mode_decays_at_its_own_rate() {
    let job = beam(
        &[400, 8000],
        &[0.5, 5.0],
        "background = { delta = 4.9e-5, beta = 8.9e-6 }\nobject = [{ box.size = [50, 1, 1e5] }]\nsource = { kind = \"custom\", amplitude.file = \"mode.h5\" }",
    );
    let kappa = Complex64::new(0.0571153, -0.0004707);
    let mode = (0..400).map(|n| ((f64::from(n) + 0.5) * 0.5 - 100.0).abs()).map(|x| match x < 25.0 {
        true => (kappa * x).cos(),
        false => (kappa * 25.0).cos() * (-kappa * (kappa * 25.0).tan() * (x - 25.0)).exp(),
    });
    let mode: Vec<Parts> = mode.map(|value| Parts { r: value.re, i: value.im }).collect();
    hdf5::File::create(job.path("mode.h5"))
        .unwrap()
        .new_dataset_builder()
        .with_data(&mode)
        .create("mode")
        .unwrap();
    assert_close(job.run().result("transmission"), 0.94771, 5e-4);
}

#[test]
fn each_splitting_has_its_order() {
    for (splitting, order) in [("strang", 2.0), ("lie", 1.0)] {
        let keys = format!(
            "splitting = \"{splitting}\"\nobject = [{{ box.size = [1e3, 1, 1e5], delta = \"4e-5*exp(-x^2/30^2 - z^2/3000^2)\" }}]"
        );
        let exits = [32, 64, 128, 256].map(|slices| {
            beam(&[128, slices], &[3.0, 20000.0 / slices as f64], &keys).run().wave("exit_field")
        });
        let change = |n: usize| {
            exits[n].iter().zip(&exits[n + 1]).map(|(a, b)| (a - b).norm_sqr()).sum::<f64>().sqrt()
        };
        (0..2).for_each(|n| assert_close((change(n) / change(n + 1)).log2(), order, 0.05));
    }
}

#[test]
fn an_absorber_takes_a_beam_and_a_zone_plate_focuses_one() {
    let keys = "absorber.width = 192\nsource = { kind = \"gaussian\", waist = 250, tilt = [0.375], focus = -240000 }";
    assert_close(beam(&[1024, 600], &[3.0, 800.0], keys).run().result("transmission"), 0.0, 1e-7);
    let keys = "object = [{ zone_plate = { radius = 2000, zones = 40, length = 2615 }, delta = 3e-5 }]\ndetector.distances = [636041]";
    let focus = beam(&[601, 601, 1], &[8.0, 8.0, 2615.0], keys).run().list("detector_intensity");
    assert_relative(focus[focus.len() / 2], 81.0 * 81.0, 0.005);
}

#[test]
fn compounds_have_their_tabled_indices() {
    for (formula, density, energy, [delta, beta]) in
        [("SiO2", 2.2, 8000.0, [7.20684e-6, 9.46223e-8]), ("Au", 19.3, 10000.0, [2.97084e-5, 2.08458e-6])]
    {
        let job = beam(
            &[1, 1],
            &[1.0, 10.0],
            &format!("object = [{{ box.size = [9, 9, 1], formula = \"{formula}\", density = {density} }}]"),
        );
        let (run, k) = (
            job.args(&["--unset", "xray.wavelength"])
                .set(&format!("xray.energy={energy}"))
                .set("xray.attenuation=photo")
                .run(),
            TAU * energy / 1239.841984,
        );
        assert_relative(-run.list("projected_phase")[0] / k, delta, 1e-5);
        assert_relative(run.list("projected_attenuation")[0] / (2.0 * k), beta, 1e-5);
    }
}
