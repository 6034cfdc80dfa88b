//! Its pictures, its benchmarks, and how it scales.

use std::f64::consts::TAU;

use super::flow::Unsteady;
use super::outputs::{
    DOMAIN_SIZE, FREE_ENERGY, PROJECTIONS, PSI, STATISTICS, STRAIN, STRESSES, STRUCTURE_FACTOR,
};
use super::params::Params;
use halite_domains as domains;
use halite_grid::{AXIS_NAMES, X, Y, Z};
use halite_model::study::{Growth, Known, Scaling, Sizing, Steps, Twin, Workload};
use halite_output::figure::{Curves, Figure, Image, Palette, Panel, Surface, key, number};

/// A wall's wetting layer would hide the rest.
const WETTING_CELLS: usize = 4;
const SHEAR_RATE: f64 = 0.0005;

pub fn figures(case: &toml::Value) -> Vec<Figure> {
    let (text, value) = (
        |name: &str| key(case, &format!("copolymer.{name}"))?.as_str(),
        |name: &str| number(case, &format!("copolymer.{name}")),
    );
    let layer = AXIS_NAMES.into_iter().find(|&axis| text("particles.slice.axis") == Some(axis));
    let at = layer.zip(value("particles.slice.index").map(|index| index as usize));
    let slice = |up| {
        Panel::Image(Image { is_cropped: true, at, ..Image::new(PSI.name, ["x", up], Palette::Viridis) })
    };
    let is_negative = value("v").zip(value("f")).is_none_or(|(v, f)| v * (1.0 - 2.0 * f) >= 0.0);
    let surface = Surface {
        data: PSI.name,
        threshold: value("particles.threshold").unwrap_or(0.0),
        sign: if text("particles.phase").map_or(is_negative, |phase| phase == "negative") {
            -1.0
        } else {
            1.0
        },
        margins: AXIS_NAMES
            .map(|axis| key(case, &format!("copolymer.walls.{axis}")).map_or(0, |_| WETTING_CELLS)),
    };
    let over_time = |name| Panel::Curves(Curves::new(&[name], "series_time"));
    let stresses =
        Curves { title: Some("stress"), ..Curves::new(&STRESSES.map(|stress| stress.name), "series_time") };
    let series = [STATISTICS[1], FREE_ENERGY, DOMAIN_SIZE]
        .map(|series| over_time(series.name))
        .into_iter()
        .chain([Panel::Curves(stresses)]);
    let shells = Curves { is_log: [false, true], ..Curves::new(&[STRUCTURE_FACTOR.name], "k") };
    let planes = PROJECTIONS.map(|(plane, axes)| {
        Panel::Image(Image {
            is_log: true,
            ..Image::new(plane.name, axes.map(|axis| ["kx", "ky", "kz"][axis]), Palette::Inferno)
        })
    });
    let figures = [
        Figure::new("domains", "Domains", [Panel::Surface(surface)]),
        Figure::new("slices", "Slices", [slice("y"), slice("z")]),
        Figure::new("series", "Series", series.chain(domains::figures::series())),
        Figure {
            frame_axes: &["series_time", "time"],
            ..Figure::new("structure-factor", "Structure factor", [Panel::Curves(shells)])
        },
        Figure::new("spectrum", "Spectrum", planes),
        Figure::new("rheology", "Rheology", rheology(case)),
    ];
    let labels = &[
        ("x", "x (cells)"),
        ("y", "y (cells)"),
        ("z", "z (cells)"),
        ("k", "k (rad/cell)"),
        ("kx", "kx (rad/cell)"),
        ("ky", "ky (rad/cell)"),
        ("kz", "kz (rad/cell)"),
    ];
    figures
        .into_iter()
        .chain(domains::figures::particles())
        .map(|figure| Figure { labels, ..figure })
        .collect()
}

/// Stress against strain, and the moduli of each cycle. A melt at rest has neither.
fn rheology(case: &toml::Value) -> Vec<Panel> {
    let is_steady = number(case, "copolymer.shear_rate").is_some_and(|rate| rate != 0.0);
    let varies =
        ["copolymer.oscillation", "copolymer.shear_strain"].iter().any(|name| key(case, name).is_some());
    let stress = Curves { against: Some(STRAIN.name), ..Curves::new(&[STRESSES[0].name], "series_time") };
    let moduli =
        Curves { title: Some("modulus"), ..Curves::new(&["storage_modulus", "loss_modulus"], "cycle") };
    [stress, moduli].into_iter().filter(|_| is_steady || varies).map(Panel::Curves).collect()
}

pub fn scaling(params: &Params) -> Scaling {
    // A taller box would have a faster flow.
    let growing_axes: &[usize] = match (params.grid.dimensions, params.flow.advection.is_some()) {
        (3, true) => &[Z],
        (3, false) => &[Z, Y],
        (_, true) => &[X],
        (_, false) => &[Y],
    };
    // A study may take more steps than the run would, by when a schedule could have left its range.
    let strain = match &params.flow.unsteady {
        Some(Unsteady::Formula(strain)) => Some(("shear_strain", strain)),
        _ => None,
    };
    let schedules =
        [("tau", &params.tau), ("noise", &params.noise), ("electric_strength", &params.electric_strength)];
    let end = params.clock.moment(params.clock.steps).time;
    let held = schedules.into_iter().chain(strain).filter_map(|(key, schedule)| {
        Some(format!("copolymer.{key}={}", toml::Value::from(schedule.held_after(end)?)))
    });
    Scaling {
        steps: Some(Steps {
            unset: &["run.end_time", "copolymer.shear_start"],
            set: held.collect(),
            ..Steps::THROUGH_TIME
        }),
        has_same_bits: true,
        growing_axes,
        growth: Growth::Extend,
        imbalance: None,
        is_projectable: true,
    }
}

/// One step turns a plane wave of any height into exactly three harmonics, which the formulas and the defaults of
/// `docs/copolymer.md` give. Their power depends on every coefficient.
fn wave_after_one_step(side: usize, precision: &str, is_sheared: bool) -> Known {
    let (tau, f, a, v, u, d, b) = (0.2, 0.4, 1.5, 2.3, 0.38, 0.5, 0.01);
    let (height, cells, offset): (f64, _, _) = (0.8, side as f64, if is_sheared { 3.0 } else { 0.0 });
    // No harmonic aliases another along x, and the wave fits the sheared box.
    let [kx, ky, kz] = [7, 5, 3].map(|wavelength| TAU * (side / wavelength) as f64 / cells);
    let ky = ky - kx * offset / cells;
    let [q1, q2, q3] = [1.0, 2.0, 3.0].map(|harmonic| {
        let [x, y, z] = [kx, ky, kz].map(|k| (harmonic * k).cos());
        1.0 - (3.0 * (x + y + z) + 3.0 * (x * y + y * z + x * z) + 2.0 * x * y * z) / 20.0
    });
    let asymmetry = 1.0 - 2.0 * f;
    let growth = q1 * (tau - a * asymmetry * asymmetry - 0.75 * u * height.powi(2) - d * q1) - b;
    let overtones = [q2 * v * asymmetry * height / 2.0, q3 * u * height.powi(2) / 4.0];

    // The flow reads each row's wave from the polynomial through five cells.
    let power_of_row = |row: usize| {
        let shift = if is_sheared { SHEAR_RATE * (row as f64 + 0.5 - cells / 2.0) } else { 0.0 };
        let nodes = [-2.0, -1.0, 0.0, 1.0, 2.0];
        let (mut real, mut imaginary) = (growth, 0.0);
        for node in nodes {
            let others = nodes.into_iter().filter(|&other| other != node);
            let weight: f64 = others.map(|other| (-shift - other) / (node - other)).product();
            real += weight * (kx * node).cos();
            imaginary += weight * (kx * node).sin();
        }
        real * real + imaginary * imaginary
    };
    let power =
        (0..side).map(power_of_row).sum::<f64>() / cells + overtones[0].powi(2) + overtones[1].powi(2);
    Known {
        set: vec![
            "run.steps=1".into(),
            "output.fields=['psi_std']".into(),
            format!("copolymer.initial='{height} * cos({kx}*x + {ky}*y + {kz}*z)'"),
            format!("copolymer.shear_offset={offset}"),
        ],
        results: vec![("psi_std", height * (power / 2.0).sqrt())],
        tolerance: if precision == "f32" { 2e-6 } else { 1e-11 },
    }
}

pub fn workloads(sizing: &Sizing) -> Vec<Workload> {
    let workload = |group, side: usize, (precision, bytes): (&str, f64), is_sheared: bool, note: &str| {
        let side = sizing.side(side);
        let (steps, flow) = (
            sizing.steps(bytes * side.pow(3) as f64),
            if is_sheared { format!("copolymer.shear_rate = {SHEAR_RATE}") } else { String::new() },
        );
        let case = format!(
            "model = 'copolymer'\nprecision = '{precision}'\ngrid.shape = {:?}\nrun.steps = {steps}\n{flow}",
            [side; 3]
        );
        let name = format!("{side}^3 {precision}{}{note}", if is_sheared { ", sheared" } else { "" });
        Workload {
            work: Some([bytes, if is_sheared { 48.0 } else { 40.0 }]),
            twin: Some(Twin::same_bits("run.steps=6")),
            ..Workload::new(group, name, case, wave_after_one_step(side, precision, is_sheared))
        }
    };
    let (side, double, single) = (if sizing.is_on_gpu { 512 } else { 256 }, ("f64", 16.0), ("f32", 8.0));
    let mut all: Vec<_> =
        [(side, double, false), (side, double, true), (side, single, false), (side / 4, double, false)]
            .map(|(side, precision, is_sheared)| workload("copolymer", side, precision, is_sheared, ""))
            .into();
    // The wave is checked without the noise, which has the twin's bits.
    let mut noisy = workload("copolymer", side, double, true, ", noise");
    noisy.case += "\ncopolymer.noise = 0.02";
    noisy.known[0].set.push("copolymer.noise=0".into());
    all.push(noisy);
    all.push(workload("halo", side, double, false, ", no exchange"));
    let routes = match sizing.is_on_gpu {
        true if halite_device::cuda::nccl_version().is_ok() => &["peer", "nccl", "staged"][..],
        true => &["peer", "staged"],
        false => &["auto"],
    };
    for (route, overlaps) in routes.iter().flat_map(|&route| [(route, true), (route, false)]) {
        let note = format!(
            ", z halos by {}{}",
            if sizing.is_on_gpu { route } else { "message" },
            if overlaps { "" } else { ", no overlap" }
        );
        let options = ["--self-exchange", "z", "--halo", route]
            .into_iter()
            .chain((!overlaps).then_some("--no-overlap"))
            .collect();
        all.push(Workload { options, ..workload("halo", side, double, false, &note) });
    }
    all
}
