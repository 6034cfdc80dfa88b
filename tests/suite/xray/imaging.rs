//! Solids, scans and cameras, against closed forms and published values.

use std::f64::consts::{PI, TAU};

use num_complex::Complex64;

use super::{MATERIAL, WAVELENGTH, assert_relative, assert_waves, beam};
use crate::support::{Job, Outcome, assert_close, npy, python, real_gpu};

type Place<'a> = &'a dyn Fn(Job) -> Job;

/// `keys` are the lines of `[xray]`, with the energy.
fn case(grid: &str, keys: &str) -> Job {
    Job::of_text(format!("model = 'xray'\ngrid = {{ {grid} }}\n[xray]\n{keys}\n"))
}

/// The lengths of matter along the rays, if its δ is 1e-6.
fn thicknesses(run: &Outcome) -> Vec<f64> {
    run.list("projected_phase").iter().map(|phase| -phase / (1e-6 * TAU / WAVELENGTH)).collect()
}

fn peak(values: &[f64]) -> (usize, f64) {
    values.iter().copied().enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap()
}

/// NIST's values, from Hubbell and Seltzer (1995).
fn water_attenuates_as_measured(place: Place<'_>) {
    let keys =
        "scan.energy = [2e4, 3e4, 6e4, 1e5]\nobject = [{ box.size = [1e9, 1e9, 1e7], formula = 'Water' }]";
    let run = place(case("shape = [2, 1], size = [2e3, 1e7]", keys)).run();
    for (transmission, expected) in
        run.results("transmission").into_iter().zip([0.8096, 0.3756, 0.2059, 0.1707])
    {
        assert_relative(-transmission.ln(), expected, 1e-3);
    }
}

fn what_reaches_the_windows_edge_casts_no_fringes(place: Place<'_>) {
    let wafer = case(
        "shape = [32, 32, 1], spacing = [1000, 1000, 30000]",
        "energy = 2e4\ndetector.distances = [2e8]\nobject = [{ box.size = [1e9, 1e9, 3e4], formula = 'Si', density = 2.33 }]",
    );
    for (attenuation, expected) in [("total", 0.96928), ("photo", 0.97286)] {
        let run = place(wafer.set(&format!("xray.attenuation={attenuation}"))).run();
        run.list("detector_intensity").into_iter().for_each(|found| assert_close(found, expected, 1e-4));
        assert!(!run.warns("edge_fraction"));
    }
    let fiber = case(
        "shape = [256, 64, 1], size = [256e3, 64e3, 200e3]",
        "energy = 2e4\ndetector.distances = [1e8]\n\
         object = [{ cylinder = { start = [0, -1e7, 0], end = [0, 1e7, 0], radius = 6e4 }, formula = 'C5H8O2', density = 1.19 }]",
    );
    for (attenuation, expected) in [("total", 0.98967), ("photo", 0.99336)] {
        let run = place(fiber.set(&format!("xray.attenuation={attenuation}"))).run();
        run.list("detector_intensity").chunks(256).for_each(|row| assert_close(row[128], expected, 1e-4));
    }
}

fn ten_lenses_focus_however_they_are_given(place: Place<'_>) {
    let of_formula = |n: i32| {
        let center = f64::from(n) * 1e6 - 4.5e6;
        format!(
            "{{ box = {{ center = [0, 0, {center}], size = [1e6, 1e6, 1e6] }}, fill = 'abs(z) < 15e3 + x^2/1e5', formula = 'Be', density = 1.848 }}"
        )
    };
    let repeated = "{ lens = { radius = 5e4, web = 3e4, size = [1e6, 1e6, 1e6] }, repeat = { count = 10, step = [0, 0, 1e6] }, formula = 'Be', density = 1.848 }";
    for (objects, slices) in
        [((0..10).map(of_formula).collect::<Vec<_>>().join(", "), 10), (repeated.into(), 13)]
    {
        let keys = format!(
            "energy = 8000\nsource = {{ kind = 'gaussian', waist = 5e4 }}\ndetector.distances = [464509263]\nobject = [{objects}]"
        );
        let job = case(&format!("shape = [8192, {slices}], size = [4e5, 1e7]"), &keys);
        let run = place(job.set("output.fields=['detector_intensity']")).run();
        assert_relative(peak(&run.list("detector_intensity")).1, 90.36, 1e-3);
        if slices == 13 {
            let run = place(job.set("xray.attenuation=photo")).run();
            assert_relative(peak(&run.list("detector_intensity")).1, 93.11, 1e-3);
        }
    }
}

fn a_steep_gaussian_passes_through_its_center(place: Place<'_>) {
    let keys =
        "wavelength = 1\npropagator = 'exact'\nsource = { kind = 'gaussian', waist = 6, tilt = [15, -10] }";
    let run = place(case("shape = [256, 192, 4], spacing = [0.25, 0.25, 10]", keys)).run();
    let (intensity, x, y) = (run.list("exit_intensity"), run.list("x"), run.list("y"));
    let mean = |place: &dyn Fn(usize) -> f64| {
        intensity.iter().enumerate().map(|(n, it)| it * place(n)).sum::<f64>() / intensity.iter().sum::<f64>()
    };
    assert_close(mean(&|n| x[n % 256]), 5.457, 1e-3);
    assert_close(mean(&|n| y[n / 256]), -3.661, 1e-3);
}

fn solids_have_their_volumes(place: Place<'_>) {
    let rod = "radius = 100, length = 400";
    let solids = [
        (
            format!(
                "intersection = [{{ cylinder = {{ {rod} }} }}, {{ cylinder = {{ {rod}, rotation = [90, 0, 0] }} }}]"
            ),
            16e6 / 3.0,
        ),
        ("cone = { radii = [0, 90], length = 150, center = [9, 0, 5] }".into(), PI * 8100.0 * 50.0),
        ("cone = { radii = [100, 90], length = 30 }".into(), PI * 10.0 * 27100.0),
        ("paraboloid = { radius = 40, length = 100, center = [0, 0, -50] }".into(), PI * 4e5),
        (
            "lens = { radius = 60, web = 20, size = [120, 100, 150], axes = 'x' }".into(),
            100.0 * (2400.0 + 2400.0),
        ),
        // The balls overlap, each pair in a lens whose volume is π (4r + d) (2r − d)² / 12.
        (
            "sphere.radius = 40, repeat = { count = 4, step = [30, 0, 40] }".into(),
            PI * (256e3 * 4.0 / 3.0 - 210.0 * 900.0 / 4.0),
        ),
    ];
    for (solid, volume) in solids {
        let keys = format!(
            "propagator = 'projection'\nobject = [{{ {solid}, rotate = [25, 40, 10], translate = [3, -2, 1], delta = 1e-6 }}]"
        );
        let run = place(beam(&[150, 150, 3], &[2.0, 2.0, 100.0], &keys)).run();
        assert_relative(4.0 * thicknesses(&run).iter().sum::<f64>(), volume, 1e-3);
    }
}

fn meshes_are_the_solids_that_they_bound(place: Place<'_>) {
    let faces = [[0, 2, 3, 1], [4, 5, 7, 6], [0, 1, 5, 4], [2, 6, 7, 3], [0, 4, 6, 2], [1, 3, 7, 5]];
    let vertex =
        |bits: i32| format!("vertex {} {} {}\n", (bits & 1) * 2 - 1, (bits & 2) - 1, (bits & 4) / 2 - 1);
    let triangles = faces.iter().flat_map(|&[a, b, c, d]| [[a, b, c], [a, c, d]]);
    let cube: String =
        triangles.map(|corners| format!("outer loop\n{}endloop\n", corners.map(vertex).concat())).collect();
    let job = |shape: &str| {
        let job =
            place(beam(&[16, 16, 5], &[1.0, 1.0, 4.0], &format!("object = [{{ {shape}, {MATERIAL} }}]")));
        std::fs::write(job.path("cube.stl"), &cube).unwrap();
        std::fs::write(job.path("bracket.stl"), include_bytes!("bracket.stl")).unwrap();
        job
    };
    // Rays pass through the diagonals of the cube's faces.
    let [mesh, block] =
        ["mesh = { file = 'cube.stl', scale = 5 }", "box.size = [10, 10, 10]"].map(|it| job(it).run());
    assert_waves(&mesh.wave("exit_field"), &block.wave("exit_field"), 1e-10, "cube");

    let hole =
        format!("box = {{ size = [{0}, {0}, 3], rotation = [0, 0, 45], center = [-1, 0, 0] }}", 8f64.sqrt());
    let drawn = format!(
        "union = [{{ difference = [{{ box.size = [8, 6, 2] }}, {{ {hole} }}] }}, {{ box = {{ lower = [2, -1, 0], upper = [3, 1, 3] }} }}]"
    );
    let [mesh, drawn] = ["mesh = { file = 'bracket.stl', scale = 1 }", &drawn].map(|shape| {
        job(&format!("{shape}, rotate = [11, 0, 7]")).set("xray.scan.angle=[20, 95]").set("xray.rays=3").run()
    });
    assert_waves(&mesh.wave("projected_phase"), &drawn.wave("projected_phase"), 1e-10, "OpenSCAD's bracket");
    assert!(peak(&mesh.list("projected_attenuation")).1 > 3e-4 && !mesh.warns("cut off"));
    assert!(job("mesh = { file = 'cube.stl', scale = 11 }").run().warns("cut off"));
    // As a CAD program leaves a part, on a grid that is too coarse for any fringes.
    let astray = job("mesh = { file = 'cube.stl', scale = 3e3, center = [6e3, 0, 0] }")
        .set("grid.spacing=[1e3, 1e3, 4e3]");
    let run = astray
        .set("xray.scan.angle=[0, 30]")
        .set("xray.detector.distances=[1e3]")
        .set("xray.camera={}")
        .run();
    assert!(run.warns("truncates") && run.warns("adding [-6000, 0, 0]") && !run.warns("nyquist_fraction"));
}

fn voxels_formulas_and_zones_have_their_exact_thickness(place: Place<'_>) {
    // The first voxels fit in a byte, and so give no hint that the last need all digits.
    let fill =
        |[i, j, k]: [usize; 3]| if k < 2 { ((i + j + k) % 2) as f64 } else { (1 + i + 5 * j) as f64 / 21.0 };
    let voxels = (0..45).flat_map(|n| fill([n % 5, n / 5 % 3, n / 15]).to_le_bytes()).collect::<Vec<_>>();
    let turn = "rotation = [20, 35, 0]";
    let cubes = (0..45).map(|n| [n % 5, n / 5 % 3, n / 15]).map(|index @ [i, j, k]| {
        let center = [i as f64 * 4.0 - 8.0, j as f64 * 4.0 - 4.0, k as f64 * 4.0 - 4.0];
        format!("{{ box = {{ size = [4, 4, 4], center = {center:?} }}, rotate = [20, 35, 0], fill = {:?}, delta = 1e-6 }}", fill(index))
    });
    let ring = |inner: f64, outer: f64| {
        let [outer, inner] = [(outer, 6), (inner, 7)].map(|(square, length)| {
            format!("{{ cylinder = {{ radius = {}, length = {length} }} }}", square.sqrt())
        });
        format!("{{ difference = [{outer}, {inner}], rotate = [20, 35, 0], delta = 1e-6 }}")
    };
    let pairs = [
        (
            format!("{{ box = {{ size = [20, 12, 12], {turn} }}, fill.file = 'fill.npy', delta = 1e-6 }}"),
            cubes.collect::<Vec<_>>().join(", "),
            1e-10,
        ),
        (
            format!(
                "{{ box = {{ size = [20, 20, 20], {turn} }}, fill = 'x^2 + y^2 + z^2 < 81', delta = 1e-6 }}"
            ),
            "{ sphere.radius = 9, delta = 1e-6 }".into(),
            2e-5,
        ),
        (
            format!("{{ zone_plate = {{ radius = 10, length = 6, zones = 4, {turn} }}, delta = 1e-6 }}"),
            [ring(25.0, 50.0), ring(75.0, 100.0)].join(", "),
            1e-5,
        ),
    ];
    for (varying, exact, tolerance) in pairs {
        let run = |objects: &str| {
            let job = place(beam(&[12, 10, 7], &[2.1, 2.1, 5.0], &format!("object = [{objects}]")));
            std::fs::write(job.path("fill.npy"), npy("<f8", false, "3, 3, 5", voxels.clone())).unwrap();
            job.run()
        };
        let (found, expected) = (run(&varying), run(&exact));
        for (found, expected) in thicknesses(&found).into_iter().zip(thicknesses(&expected)) {
            assert_close(found, expected, tolerance);
        }
        let phase = tolerance * 1e-6 * TAU / WAVELENGTH;
        assert_waves(&found.wave("exit_field"), &expected.wave("exit_field"), phase.max(1e-13), &varying);
    }
}

fn a_phase_grating_makes_its_talbot_image(place: Place<'_>) {
    let keys = "wavelength = 0.05\ndetector = { distances = [1.6e8], padding = 1 }\ncamera.blur = 1000\n\
                object = [{ box.size = [2000, 1, 1], repeat = { count = 2, step = [4000, 0, 0] }, delta = 0.0125 }]";
    let run = place(case("shape = [512, 1], size = [8000, 1]", keys)).run();
    for intensity in run.list("detector_intensity") {
        assert_close(intensity.min((intensity - 2.0).abs()), 0.0, 1e-3);
    }
    let image = run.list("image");
    let harmonic: Complex64 =
        image.iter().zip(run.list("pixel_x")).map(|(it, x)| it * Complex64::cis(TAU * x / 4000.0)).sum();
    assert_close(2.0 * harmonic.norm() / image.iter().sum::<f64>(), 1.0192, 1e-3);
}

fn a_cone_beam_magnifies_an_edges_fringes(place: Place<'_>) {
    let keys = "wavelength = 0.1\nsource.distance = 1e8\ndetector.distances = [9e8]\ncamera = {}\n\
                object = [{ box = { lower = [-1e9, -1, -500], upper = [0, 1, 500] }, beta = 1e-3 }]";
    let job = place(case("shape = [4096, 1], spacing = [10, 1000]", keys));
    let run = job.run();
    let (pixel, intensity) = peak(&run.list("image"));
    assert_close(intensity, 1.370, 0.003);
    assert_relative(run.list("pixel_x")[pixel], 2.58e4, 0.01);
    assert_close(run.list("magnification")[0], 10.0, 1e-5);
    // A source of a size blurs as a camera does with M − 1 times that.
    let [of_source, of_camera] =
        ["source.size=1000", "camera.blur=9000.005"].map(|it| job.set(&format!("xray.{it}")).run());
    assert_waves(&of_source.wave("image"), &of_camera.wave("image"), 1e-9, "blur");
}

fn pixels_average_the_blurred_cells(place: Place<'_>) {
    for padding in [1, 2] {
        let keys = format!(
            "detector = {{ distances = [300], padding = {padding} }}\ncamera = {{ pixel = [4.7, 1.3], shape = [9, 14], blur = [5, 0] }}\n\
             object = [{{ sphere = {{ radius = 12, center = [-11, 5, 0] }}, beta = 1e-3 }}]"
        );
        let run = place(beam(&[12, 8, 1], &[3.0, 2.0, 24.0], &keys)).run();
        assert!(run.warns("outside the window"));
        // The weight of each cell, from many points of the pixel and of the blur.
        let weights = |middle: f64, pixel: f64, sigma: f64, cells: i32, spacing: f64| {
            let (mut weights, mut total) = (vec![0.0; cells as usize], 0.0);
            for (part, step) in
                (0..1300).flat_map(|part| (-30..=30).map(move |step| (part, f64::from(step) / 5.0)))
            {
                let place = middle + pixel * ((f64::from(part) + 0.5) / 1300.0 - 0.5) + sigma * step;
                let cell = (place / spacing + f64::from(cells) / 2.0).floor() as i32;
                let cell = if padding == 1 { cell.rem_euclid(cells) } else { cell.clamp(0, cells - 1) };
                weights[cell as usize] += (-step * step / 2.0).exp();
                total += (-step * step / 2.0).exp();
            }
            weights.into_iter().map(|weight| weight / total).collect::<Vec<_>>()
        };
        let columns: Vec<_> =
            run.list("pixel_x").iter().map(|&x| weights(x, 4.7, 5.0 / 2.354820045, 12, 3.0)).collect();
        let (cells, image) = (run.list("detector_intensity"), run.list("image"));
        for (y, found) in run.list("pixel_y").into_iter().zip(image.chunks(9)) {
            let row = weights(y, 1.3, 0.0, 8, 2.0);
            for (column, found) in columns.iter().zip(found) {
                assert_close(*found, (0..96).map(|n| cells[n] * column[n % 12] * row[n / 12]).sum(), 5e-4);
            }
        }
    }
}

const CHECKS: [fn(Place<'_>); 10] = [
    water_attenuates_as_measured,
    what_reaches_the_windows_edge_casts_no_fringes,
    ten_lenses_focus_however_they_are_given,
    a_steep_gaussian_passes_through_its_center,
    solids_have_their_volumes,
    meshes_are_the_solids_that_they_bound,
    voxels_formulas_and_zones_have_their_exact_thickness,
    a_phase_grating_makes_its_talbot_image,
    a_cone_beam_magnifies_an_edges_fringes,
    pixels_average_the_blurred_cells,
];

#[test]
fn images_are_those_of_theory() {
    CHECKS.iter().for_each(|check| check(&|job| job));
}

#[test]
#[ignore = "it starts some fifty MPI jobs"]
fn images_on_two_ranks_are_those_of_theory() {
    CHECKS.iter().for_each(|check| check(&|job| job.ranks(2)));
}

#[test]
fn matter_that_leaves_the_grid_along_z_is_warned_of() {
    let warns = |keys: &str| {
        let job = case("shape = [8, 1], size = [8e5, 2e5]", &format!("energy = 2e4\n{keys}")).run();
        assert!(!job.warns("nyquist_fraction"));
        job.warns("cut off")
    };
    let bar = "object = [{ box.size = [4e5, 1, 1e5], delta = 1e-6 }]\ndetector.distances = [0]\ncamera = {}";
    assert!(warns(&format!("{bar}\nscan.angle = [0, 90]")) && !warns(bar));
    assert!(warns("object = [{ sphere.radius = 2e5, translate = [1, 0, 0], delta = 1e-6 }]"));
}

#[test]
fn voxels_of_sixteen_bits_keep_their_values() {
    let keys = "propagator = 'projection'\nobject = [{ box.size = [2, 1, 1e-3], delta.file = 'delta.npy' }]";
    let job = beam(&[2, 1, 1], &[1.0; 3], keys);
    let values = [300u16, 65_535].into_iter().flat_map(u16::to_le_bytes).collect();
    std::fs::write(job.path("delta.npy"), npy("<u2", false, "1, 1, 2", values)).unwrap();
    for job in [job.clone()].into_iter().chain(real_gpu().map(|gpu| job.on(&gpu))) {
        let found = thicknesses(&job.run());
        [300e3, 65_535e3]
            .into_iter()
            .zip(found)
            .for_each(|(expected, found)| assert_relative(found, expected, 1e-9));
    }
}

#[test]
fn images_on_a_real_gpu_are_those_of_theory() {
    let Some(gpu) = real_gpu() else { return };
    std::thread::scope(|scope| {
        for check in CHECKS {
            let gpu = &gpu;
            scope.spawn(move || check(&|job| job.on(gpu)));
        }
    });
}

#[test]
fn counts_are_poisson_numbers_at_any_mean() {
    let job =
        beam(&[10, 10, 1], &[100.0; 3], "detector.distances = [0]\ncamera = { pixel = 1, photons = 3 }")
            .set("output.fields=['counts']");
    let moments = |values: &[f64]| {
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let central =
            |power: i32| values.iter().map(|it| (it - mean).powi(power)).sum::<f64>() / values.len() as f64;
        [mean, central(2), central(3)]
    };
    // Each tolerance is five standard errors of a million pixels. A normal number would have no third moment.
    for photons in [3.0f64, 11.0, 150.0, 1e14] {
        let counts = job.set(&format!("xray.camera.photons={photons:e}")).run().list("counts");
        let [mean, variance, skew] = moments(&counts.iter().map(|count| count - photons).collect::<Vec<_>>());
        assert!(counts.len() == 1_000_000 && counts.iter().all(|count| count.fract() == 0.0));
        assert_close(mean, 0.0, 5e-3 * photons.sqrt());
        assert_close(variance, photons, 5e-3 * (photons + 2.0 * photons * photons).sqrt());
        assert_close(skew, photons, 5e-3 * (photons + 18.0 * photons.powi(2) + 6.0 * photons.powi(3)).sqrt());
        let zeros = counts.iter().filter(|&&count| count == 0.0).count() as f64 / 1e6;
        assert_close(zeros, (-photons).exp(), 5e-3 * (-photons / 2.0).exp());
    }
    let job = job.set("xray.camera={pixel=5, photons=40, dark=100, read_noise=2, flats=2, darks=2}");
    let run = job.set("output.fields=['counts', 'flat_counts', 'dark_counts']").run();
    let frames = [run.list("counts"), run.list("flat_counts"), run.list("dark_counts")].concat();
    let frames: Vec<_> = frames.chunks(40_000).collect();
    for (n, frame) in frames.iter().enumerate() {
        let (photons, [mean, variance, _]) = (if n < 3 { 40.0 } else { 0.0 }, moments(frame));
        assert_close(mean, 100.0 + photons, 0.17);
        assert_relative(variance, photons + 4.0, 0.036);
        for other in &frames[..n] {
            let difference: Vec<_> = frame.iter().zip(*other).map(|(a, b)| a - b).collect();
            assert_relative(moments(&difference)[1], variance + moments(other)[1], 0.025);
        }
    }
    assert_ne!(job.set("xray.camera.seed=1").run().list("counts"), frames[0]);
}

#[test]
fn a_spectrum_is_the_weighted_mean_of_its_energies() {
    let keys =
        "detector.distances = [1e3, 5e3]\nobject = [{ sphere.radius = 20, formula = 'Au', density = 19.3 }]";
    let job = case("shape = [18, 15, 4], spacing = [4, 4, 10]", keys);
    let single = job.set("xray.scan.energy={start=6e3, stop=12e3, count=3, endpoint=false}").run();
    assert_eq!(single.list("scan_energy"), [6e3, 8e3, 1e4]);
    std::fs::write(job.path("tube.csv"), "\u{feff}energy_keV,photons\r\n0,0\r\n6,2\r\n8.0,5\r\n1e1,1\r\n")
        .unwrap();
    for spectrum in ["{file='tube.csv'}", "{energies=[6e3, 8e3, 1e4], weights=[4, 10, 2]}"] {
        let run = job.set(&format!("xray.spectrum={spectrum}")).run();
        let mean = |all: Vec<f64>| {
            let each = all.len() / 3;
            Vec::from_iter(
                (0..each)
                    .map(|n| Complex64::from((2.0 * all[n] + 5.0 * all[each + n] + all[2 * each + n]) / 8.0)),
            )
        };
        for name in ["exit_intensity", "detector_intensity"] {
            assert_waves(&run.wave(name), &mean(single.list(name)), 1e-14, name);
        }
        for name in ["energy", "wavelength", "transmission", "scattered_power", "nyquist_fraction"] {
            assert_relative(run.result(name), mean(single.results(name))[0].re, 1e-14);
        }
        assert!(run.result("steps") == 12.0 && !run.file().link_exists("exit_field"));
    }
}

#[test]
fn scans_combine_their_keys_and_leave_fixed_objects_alone() {
    let keys = "detector.distances = [0]\ncamera = { photons = 10, noise = false, dark = 1, flats = 2 }\nshift = [1, 0, 0]\n\
                object = [{ box = { size = [1, 1, 1], center = [0, 0, 2] }, beta = 1e-2 }, { box = { size = [1, 9, 1], center = [-4, 0, 0] }, beta = 1e-3, fixed = true }]";
    let job = case("shape = [9, 3, 1], spacing = [1, 1, 9]", keys).set("xray.propagator=projection");
    let grid = job
        .set("xray.scan={shift_x={start=-1, stop=1, count=3}, energy=[8e3, 9e3], angle=[0, 90], shift_y=[1]}")
        .run();
    assert_eq!(grid.list("scan_shift_x"), [[-1.0, 0.0, 1.0]; 4].concat());
    assert_eq!(grid.list("scan_energy"), [[8e3; 6], [9e3; 6]].concat());
    let flats = grid.list("flat_counts");
    for (point, counts) in grid.list("counts").chunks(27).enumerate() {
        let k = TAU * grid.list("scan_energy")[point] / 1239.841984;
        let (speck, flat) =
            (18 + 4 + point % 3 + point / 3 % 2 * 2, &flats[(point / 6 * 2 + point % 2) * 27..]);
        for pixel in 0..27 {
            let lit = if pixel % 9 == 0 { 10.0 * (-2e-3 * k).exp() } else { 10.0 };
            assert_close(flat[pixel], 1.0 + lit, 1e-12);
            assert_close(
                counts[pixel],
                1.0 + if pixel == speck { lit * (-2e-2 * k).exp() } else { lit },
                1e-12,
            );
        }
    }
    let zipped = job
        .set("xray.scan={combine='zip', energy=[8e3, 9e3], angle=[90, 0], shift_x=[0, 1], shift_y=[1, 1]}")
        .run();
    let expected = [4, 8].map(|point| grid.wave("counts")[27 * point..][..27].to_vec()).concat();
    assert_waves(&zipped.wave("counts"), &expected, 0.0, "zip");
}

#[test]
fn a_source_file_must_match_its_run() {
    let probe = case(
        "shape = [8, 6, 1], spacing = 10",
        "scan.energy = [8000, 9000]\nsource = { kind = 'gaussian', waist = 20 }",
    );
    let (scan, single) = (probe.run(), probe.set("xray={energy=7000}").run());
    let from = |run: &Outcome, frame: &str, energy: f64| {
        let file = format!("{{file='{}', name='exit_field'{frame}}}", run.folder.join("fields.h5").display());
        probe.set(&format!("xray={{energy={energy}, source={{kind='custom', amplitude={file}}}}}"))
    };
    assert_relative(
        from(&scan, ", frame=0", 8000.0).run().result("power_in"),
        scan.results("power_out")[0],
        1e-14,
    );
    from(&scan, "", 8000.0).try_run().assert_refused(&["9000 eV", "8000 eV"]);
    from(&single, "", 8000.0).try_run().assert_refused(&["7000 eV", "8000 eV"]);
    from(&single, "", 7000.0)
        .set("grid.spacing=[10, 20, 10]")
        .try_run()
        .assert_refused(&["y = -25", "-50 nm"]);
}

#[test]
fn a_phantoms_scan_is_reconstructed_with_users_tools() {
    let Some(mut python) = python() else { return };
    let keys = "energy = 2e4\ndetector.distances = [5e7]\nscan.angle = { start = 0, stop = 180, count = 360, endpoint = false }\n\
                camera = { photons = 1e4, dark = 50, noise = false, flats = 2 }\n\
                object = [{ sphere = { radius = 6e4, center = [3e4, 0, -2e4] }, formula = 'C5H8O2', density = 1.19 }]";
    let run = case("shape = [256, 1], size = [2.56e5, 2.56e5]", keys).args(&["--threads", "1"]).run();
    let output = python
        .args(["-c", include_str!("../../reconstruct_xray_scan.py")])
        .arg(&run.folder)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
