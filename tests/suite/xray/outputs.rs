//! Files in and out, and warnings.

use std::f64::consts::TAU;

use num_complex::Complex64;

use super::{MATERIAL, WAVELENGTH, assert_waves, beam, sphere};
use crate::support::{Job, assert_close, python};

/// A `.npy` file of little-endian doubles, whose type is `kind`.
fn save_npy(job: &Job, name: &str, (kind, shape): (&str, &str), values: &[f64]) {
    let header =
        format!("{:<117}\n", format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': {shape}, }}"));
    let values: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    std::fs::write(job.path(name), [&b"\x93NUMPY\x01\x00\x76\x00"[..], header.as_bytes(), &values].concat())
        .unwrap();
}

#[test]
fn storing_the_volume_changes_no_bit_of_the_result() {
    for propagator in ["fresnel", "exact"] {
        let job = sphere(20.0, &[21, 16, 30], &[3.0; 3]).set(&format!("xray.propagator={propagator}"));
        let stored = job.set("output.every=4").set("xray.downsample=[4, 16]").run();
        assert_eq!(stored.checksum(), job.run().checksum());
        assert_eq!(stored.list("z"), [-45.0, -33.0, -21.0, -9.0, 3.0, 15.0, 27.0, 39.0, 45.0]);
        assert_eq!(
            (stored.list("volume_x"), stored.list("volume_y")),
            (vec![-25.5, -13.5, -1.5, 10.5, 22.5, 30.0], vec![0.0])
        );
    }
}

#[test]
fn an_exit_field_or_a_complex_array_is_the_next_runs_source() {
    let whole = sphere(20.0, &[21, 16, 30], &[3.0; 3]);
    let first = whole.set("grid={shape=[21, 16, 12], spacing=3, origin=[-31.5, -24, -45]}").run();
    let rest = whole
        .set("grid={shape=[21, 16, 18], spacing=3, origin=[-31.5, -24, -9]}")
        .set("xray.source.kind=custom");
    save_npy(&rest, "wave.npy", ("<c16", "(16, 21)"), bytemuck::cast_slice(&first.wave("exit_field")));
    for file in ["{file='out0/fields.h5', name='exit_field'}", "{file='wave.npy'}"] {
        let run = rest.set(&format!("xray.source.amplitude={file}")).run();
        assert_waves(&run.wave("exit_field"), &whole.run().wave("exit_field"), 1e-13, file);
    }
    rest.set("xray.source.phase={file='wave.npy'}")
        .try_run()
        .assert_refused(&["xray.source.phase", "no real number"]);
    rest.set("xray.source.amplitude={file='wave.npy'}")
        .set("grid.shape.0=20")
        .try_run()
        .assert_refused(&["(16, 21)", "(16, 20)"]);
}

#[test]
fn voxels_are_stretched_over_their_box() {
    let job = beam(
        &[6, 4, 4],
        &[1.0, 1.0, 5.0],
        "object = [{ box.size = [6, 4, 20], delta = 1e-3, fill.file = 'fill.npy' }]",
    );
    let fill = [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 0.05];
    // As (z, y, x), and as (z, x).
    for (shape, heights) in [("(2, 2, 3)", 2), ("(4, 3)", 1)] {
        save_npy(&job, "fill.npy", ("<f8", shape), &fill);
        let phase = |n: usize| {
            let column = fill[n / 6 * heights / 4 * 3 + n % 6 / 2..].iter().step_by(3 * heights);
            Complex64::from(-TAU / WAVELENGTH * 1e-3 * 5.0 * heights as f64 * column.sum::<f64>())
        };
        assert_waves(
            &job.run().wave("projected_phase"),
            &(0..24).map(phase).collect::<Vec<_>>(),
            1e-13,
            shape,
        );
    }
    let mut picture = png::Encoder::new(std::fs::File::create(job.path("fill.png")).unwrap(), 2, 2);
    picture.set_color(png::ColorType::Grayscale);
    picture.write_header().unwrap().write_image_data(&[1, 0, 0, 0]).unwrap();
    let far_half = job
        .set("xray.object.0.fill.file=fill.png")
        .set("xray.shift=[0, 0, -10]")
        .run()
        .list("projected_phase");
    assert_close(far_half[0], -TAU / WAVELENGTH * 1e-2, 1e-13);
    assert_eq!(far_half[5], 0.0);
    save_npy(&job, "fill.npy", ("<f8", "(1, 2)"), &[0.5, 1.5]);
    for outcome in [job.try_run(), job.command(&["check", "case.toml"])] {
        outcome.assert_refused(&["fill is 1.5", "(0, 0, 1)", "from 0 to 1"]);
    }
}

#[test]
fn a_ray_along_a_face_hits() {
    for shape in [
        "box.size = [4, 9, 7]",
        "cylinder = { start = [0, 0, 3.5], end = [0, 0, -3.5], radius = 2 }",
        "box = { size = [7, 9, 4], rotation = [0, 90, 0] }",
    ] {
        let run = beam(&[7, 2], &[1.0, 5.0], &format!("object = [{{ {shape}, delta = 1e-3 }}]")).run();
        for (phase, length) in
            run.list("projected_phase").into_iter().zip([0.0, 7.0, 7.0, 7.0, 7.0, 7.0, 0.0])
        {
            assert_close(phase, -TAU / WAVELENGTH * 1e-3 * length, 1e-13);
        }
    }
}

#[test]
fn evanescent_waves_decay() {
    let job = beam(
        &[16, 2, 2],
        &[WAVELENGTH / 8.0, 1.0, 0.01],
        "propagator = 'exact'\nsource = { kind = 'custom', phase = '4*pi*x/0.1569' }",
    );
    for job in [job.clone(), job.set("grid={shape=[16, 2], spacing=[0.0196125, 0.01]}")] {
        assert_close(
            job.run().result("transmission").ln(),
            -2.0 * 0.02 * 3f64.sqrt() * TAU / WAVELENGTH,
            1e-9,
        );
    }
}

#[test]
fn a_billion_empty_slices_cost_nothing() {
    let job = beam(
        &[32, 32, 500_000_000],
        &[3.0, 3.0, 1e-3],
        &format!("object = [{{ sphere.radius = 0.01, {MATERIAL} }}]"),
    );
    assert_eq!(job.run().summary()["performance"]["updates"], 32u64 * 32 * 500_000_000);
}

#[test]
fn poor_sampling_is_warned_of() {
    let job = sphere(40.0, &[64, 64, 10], &[2.0, 2.0, 8.0]);
    assert_eq!(job.run().warnings(), [""; 0]);
    for (change, words) in [
        ("xray.object.0.sphere.radius=4", "nyquist_fraction"),
        ("xray.shift=[50, 0, 0]", "edge_fraction"),
        ("grid.spacing.2=110", "use more slices"),
        ("xray.source.tilt=[0, 0.1]", "not periodic along y"),
        ("xray.detector.distances=[1, 2e4]", "Fresnel number"),
        ("xray.shift=[0, 0, 90]", "xray.object.0 misses the grid"),
        ("xray.shift=[0, 0, 9]", "is cut off"),
        ("xray.object.0.sphere.radius=0.04", "between the rays"),
        ("xray.object.0.delta=0.999998", "and not n"),
        ("xray.background={ formula = 'H2O', density = 1000 }", "g/cm³"),
        ("xray.wavelength=70", "no X-rays"),
        ("xray.source.distance=50", "parallax"),
        ("grid.shape.1=67", "70 would be faster"),
    ] {
        assert!(job.set(change).run().warns(words), "{change}");
    }
}

#[test]
fn scans_open_in_xarray_and_paraview() {
    let Some(mut python) = python() else { return };
    let job = sphere(20.0, &[12, 10, 8], &[4.0; 3])
        .set("xray.scan.shift=[[0, 0, 0], [4, 0, 0], [0, 4, 1]]")
        .set("output.every=4");
    let run = job
        .set("xray.far_field.points=[20, 15]")
        .set("xray.detector.distances=[100, 900]")
        .set("output.precision=f32")
        .run();
    let output =
        python.args(["-c", include_str!("../../open_xray_output.py")]).arg(&run.folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
