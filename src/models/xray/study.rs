//! Its pictures, its benchmarks, and how it scales.

use std::f64::consts::TAU;

use halite_grid::{X, Y};
use halite_model::study::{Growth, Known, Scaling, Sizing, Workload};
use halite_output::figure::{Curves, Figure, Image, Palette, Panel, Theory, key, number};

/// The benchmarks' beam and material, in nm, from PaXPro's example of a sphere.
const WAVELENGTH: f64 = 0.1569;
const WAVENUMBER: f64 = TAU / WAVELENGTH;
const SPACING: f64 = 3.0;
const DELTA: f64 = 8.9e-6;
const BETA: f64 = 7e-7;
/// Of Havdal (2018): the passes, and the radii in nm.
const GROUPS: [(&str, usize, &[usize]); 4] = [
    ("havdal-small", 5, &[50, 100, 250, 500, 750, 1000]),
    ("havdal-medium", 3, &[1500, 2000, 2500]),
    ("havdal-large", 2, &[3000, 5000, 7500]),
    ("havdal-huge", 1, &[10_000, 12_000]),
];

/// Of Rayleigh and Gans, if the case has one sphere and nothing else. On a 2D grid that is a circle.
fn form_factor(case: &toml::Value) -> Option<Theory> {
    let is_alone = key(case, "xray.object.1").is_none()
        && key(case, "xray.far_field.subtract_reference").and_then(toml::Value::as_bool) != Some(false);
    let (radius, is_round) = (
        number(case, "xray.object.0.sphere.radius").filter(|_| is_alone)?,
        key(case, "grid.shape.2").is_some(),
    );
    let amplitude = move |q: f64| match q.abs() * radius {
        ..1e-3 => 1.0,
        x if is_round => 3.0 * (x.sin() - x * x.cos()) / x.powi(3),
        x => 2.0 * libm::j1(x) / x,
    };
    Some(Theory {
        label: format!("form factor, r = {radius} nm"),
        shape: Box::new(move |q| amplitude(q).powi(2)),
    })
}

pub fn figures(case: &toml::Value) -> Vec<Figure> {
    let plane = |data, palette| Image::new(data, ["x", "y"], palette).or_curve();
    let far_field = Image { is_log: true, ..Image::new("far_field", ["qx", "qy"], Palette::Inferno) };
    let cut =
        Curves { is_log: [false, true], theory: form_factor(case), ..Curves::new(&["far_field"], "qx") };
    let exit = [
        plane("exit_intensity", Palette::Inferno),
        plane("exit_phase", Palette::Viridis),
        Panel::Image(far_field),
        Panel::Curves(cut),
    ];
    const ENERGY: (&str, &str) = ("scan_energy", "photon energy (eV)");
    const ANGLE: (&str, &str) = ("scan_angle", "angle (degrees)");
    // Results make a curve over a key only if no other changes with it.
    let is_alone = ["energy", "angle", "shift", "shift_y", "shift_x"]
        .iter()
        .filter(|name| key(case, &format!("xray.scan.{name}")).is_some())
        .count()
        == 1;
    let along = [
        ENERGY,
        ANGLE,
        ("scan_shift_y", "shift along y (nm)"),
        ("scan_shift_x", "shift along x (nm)"),
        ("scan", "scan point"),
    ];
    let along = &along[if is_alone { 0 } else { along.len() - 1 }..];
    let scan = |name, label| {
        let against = |(axis, axis_label)| Panel::Results {
            names: [axis, name],
            labels: [axis_label, label],
            is_log: [false; 2],
        };
        Panel::Either(along.iter().copied().map(against).collect())
    };
    let frame = |data| match key(case, "grid.shape.2") {
        Some(_) => Panel::Image(Image::new(data, ["pixel_x", "pixel_y"], Palette::Inferno)),
        None => Panel::Curves(Curves::new(&[data], "pixel_x")),
    };
    let is_turn = is_alone && key(case, "xray.scan.angle").is_some();
    let sinogram = |data| Panel::Image(Image::new(data, ["pixel_x", "scan"], Palette::Inferno));
    let figures = [
        Figure::new("exit", "Exit wave and far field", exit),
        Figure::new(
            "volume",
            "Along the beam",
            [Panel::Image(Image::new("volume_intensity", ["z", "volume_x"], Palette::Inferno))],
        ),
        Figure::new("detector", "Detector", [plane("detector_intensity", Palette::Inferno)]),
        Figure::new("camera", "Camera", ["image", "counts"].map(frame)),
        Figure::new(
            "sinogram",
            "Sinogram",
            is_turn.then(|| Panel::Either(["counts", "image"].map(sinogram).into())),
        ),
        Figure::new(
            "scan",
            "Scan",
            [scan("transmission", "transmission"), scan("scattered_power", "scattered power")],
        ),
    ];
    let is_scan = key(case, "xray.scan").is_some();
    let frame_axes: &[_] = if is_scan { &["scan", "distance"] } else { &["distance"] };
    figures
        .map(|figure| Figure {
            frame_axes: if figure.name == "sinogram" { &["distance"] } else { frame_axes },
            // A lone wave's volume is worth seeing as far as it has got.
            awaits: (is_scan || figure.name != "volume").then_some("transmission"),
            labels: &[("volume_x", "x (nm)"), ENERGY, ANGLE],
            ..figure
        })
        .into()
}

/// All ranks share each plane.
pub fn scaling() -> Scaling {
    Scaling {
        steps: None,
        has_same_bits: false,
        growing_axes: &[Y, X],
        growth: Growth::Extend,
        imbalance: None,
        is_projectable: true,
    }
}

/// What straight rays lose and scatter in the part of a sphere that lies within `depth` (van de Hulst 1957).
fn straight_rays(radius: f64, depth: f64) -> Known {
    const RINGS: u32 = 1000;
    let (width, mut absorbed, mut scattered) = (radius / f64::from(RINGS), 0.0, 0.0);
    for at in (0..RINGS).map(|ring| (f64::from(ring) + 0.5) * width) {
        let path = WAVENUMBER * depth.min(2.0 * (radius * radius - at * at).sqrt());
        let (area, amplitude) = (TAU * at * width, (-BETA * path).exp());
        absorbed += area * (1.0 - amplitude * amplitude);
        scattered += area * (1.0 + amplitude * amplitude - 2.0 * amplitude * (DELTA * path).cos());
    }
    Known {
        set: Vec::new(),
        results: vec![("absorbed_power", absorbed), ("scattered_power", scattered)],
        // Refraction and the samples at the rim move them by less than this.
        tolerance: 0.01f64.max((SPACING / radius).powi(2) * 2.0),
    }
}

/// Those powers hardly depend on diffraction, which this does: one sample's light spreads through a clear slab,
/// and a speck in the last slice absorbs what is left on the axis. That is a sum over the window's plane waves.
fn point_source(side: usize, precision: &str) -> Known {
    const SLICES: f64 = 32.0;
    const SPECK_BETA: f64 = 0.01;
    let distance = (SLICES - 0.5) * SPACING;
    let (mut real, mut imaginary) = (0.0, 0.0);
    for mode in 0..side {
        let q = TAU * mode.min(side - mode) as f64 / (side as f64 * SPACING);
        let phase = distance * q * q / (2.0 * WAVENUMBER);
        real += phase.cos() / side as f64;
        imaginary += phase.sin() / side as f64;
    }
    // The sums along x and y are alike.
    let on_axis = real.hypot(imaginary).powi(4);
    let absorbed = on_axis * -(-2.0 * WAVENUMBER * SPECK_BETA * SPACING).exp_m1();
    let (half, width) = (SPACING / 2.0, side as f64 * SPACING);
    let slab = format!(
        "{{ box = {{ lower = [0, 0, 0], upper = [{width}, {width}, {}] }}, delta = {DELTA}, beta = 0 }}",
        distance - half
    );
    let speck = format!(
        "{{ sphere = {{ center = [{half}, {half}, {distance}], radius = {half} }}, delta = 0, beta = {SPECK_BETA} }}"
    );
    Known {
        set: vec![
            format!("grid.shape.2={SLICES}"),
            "grid.origin=[0, 0, 0]".into(),
            format!("xray.source={{ kind = 'custom', amplitude = '(x < {SPACING}) * (y < {SPACING})' }}"),
            format!("xray.object=[{slab}, {speck}]"),
        ],
        results: vec![("transmission", 1.0 - absorbed)],
        tolerance: if precision == "f32" { 2e-4 } else { 1e-10 },
    }
}

fn sphere(
    group: &'static str,
    name: String,
    [side, slices]: [usize; 2],
    radius: f64,
    precision: &str,
) -> Workload {
    let case = format!(
        "model = 'xray'\nprecision = '{precision}'\ngrid = {{ shape = {:?}, spacing = {SPACING} }}\n\
         xray = {{ wavelength = {WAVELENGTH}, object = [{{ sphere.radius = {radius}, delta = {DELTA}, beta = {BETA} }}] }}",
        [side, side, slices]
    );
    let work = [if precision == "f32" { 16.0 } else { 32.0 }, 20.0 * (side as f64).log2() + 18.0];
    let mut workload = Workload::new(group, name, case, straight_rays(radius, slices as f64 * SPACING));
    workload.known.push(point_source(side, precision));
    Workload { work: Some(work), ..workload }
}

pub fn workloads(sizing: &Sizing) -> Vec<Workload> {
    let planes: &[_] = if sizing.is_on_gpu {
        &[(4096, "f64"), (4096, "f32"), (2001, "f64")]
    } else {
        &[(2048, "f64"), (1001, "f64")]
    };
    let cutting = planes.iter().map(|&(side, precision)| {
        // The sphere fills two thirds of the width, and every slice cuts it.
        let side = sizing.side(side);
        let slices = (sizing.steps(if sizing.is_on_gpu { 64.0 } else { 600.0 } * side.pow(2) as f64)
            as usize)
            .min(side * 13 / 20);
        sphere(
            "xray",
            format!("{side}^2 {precision}"),
            [side, slices],
            side as f64 * SPACING / 3.0 + 0.1,
            precision,
        )
    });
    let of_havdal =
        GROUPS[..GROUPS.len() - usize::from(!sizing.is_on_gpu)].iter().flat_map(|&(group, passes, radii)| {
            radii.iter().map(|&radius| (radius / sizing.shrink).max(50)).flat_map(move |radius| {
                [radius + 1, radius].map(|side| {
                    let name = format!("r = {radius} nm on {side}^2");
                    Workload {
                        is_on_request: true,
                        passes: Some(passes),
                        ..sphere(group, name, [side, radius * 7 / 10], radius as f64, "f64")
                    }
                })
            })
        });
    cutting.chain(of_havdal).collect()
}
