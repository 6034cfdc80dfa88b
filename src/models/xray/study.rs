//! Its pictures, its benchmarks, and how it scales.

use std::f64::consts::TAU;

use halite_grid::{X, Y};
use halite_model::study::{Check, Growth, Scaling, Sizing, Workload};
use halite_output::figure::{Curves, Figure, Image, Palette, Panel, Theory, key, number};

/// The benchmarks' beam and material, in nm, from PaXPro's example of a sphere.
const WAVELENGTH: f64 = 0.1569;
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
    let scan = |name, label| {
        let against = |(axis, axis_label)| Panel::Results {
            names: [axis, name],
            labels: [axis_label, label],
            is_log: [false; 2],
        };
        Panel::Either([ENERGY, ANGLE, ("scan", "scan point")].map(against).into())
    };
    let figures = [
        Figure::new("exit", "Exit wave and far field", exit),
        Figure::new(
            "volume",
            "Along the beam",
            [Panel::Image(Image::new("volume_intensity", ["z", "volume_x"], Palette::Inferno))],
        ),
        Figure::new("detector", "Detector", [plane("detector_intensity", Palette::Inferno)]),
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
            frame_axes,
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
        reductions: None,
    }
}

/// What straight rays lose in the part of a sphere that lies within `depth`.
fn absorbed_power(radius: f64, depth: f64) -> f64 {
    const RINGS: u32 = 10_000;
    let (width, attenuation) = (radius / f64::from(RINGS), 2.0 * BETA * TAU / WAVELENGTH);
    let ring = |at: f64| {
        -TAU * at * width * (-attenuation * depth.min(2.0 * (radius * radius - at * at).sqrt())).exp_m1()
    };
    (0..RINGS).map(|n| ring((f64::from(n) + 0.5) * width)).sum()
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
    // Refraction and the samples at the rim move it by less than this.
    let tolerance = 0.01f64.max((SPACING / radius).powi(2) * 2.0);
    let check = Check::Known {
        result: "absorbed_power",
        value: absorbed_power(radius, slices as f64 * SPACING),
        tolerance,
    };
    let work = [if precision == "f32" { 16.0 } else { 32.0 }, 20.0 * (side as f64).log2() + 18.0];
    Workload { work: Some(work), ..Workload::new(group, name, case, check) }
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
                        passes: Some(passes),
                        ..sphere(group, name, [side, radius * 7 / 10], radius as f64, "f64")
                    }
                })
            })
        });
    cutting.chain(of_havdal).collect()
}
