//! The keys of an X-ray case, their defaults and their checks.

mod beam;
mod objects;

use std::f64::consts::TAU;
use std::ops::Range;

pub use self::beam::{Profile, Source};
pub use self::objects::{Material, Object, uniform_value};
use super::physics::{Propagator, Window};
use halite_base::Result;
use halite_case::tables::{self, per_axis};
use halite_case::{Limit, Point, Section};
use halite_grid::{AXIS_NAMES, Grid, Precision, X};

/// Energy times wavelength, in eV nm.
const PLANCK: f64 = 1239.841984;
/// Of any transform, padding included.
const MAX_LENGTH: u64 = 1 << 26;
const MAX_RAYS: u64 = 64;
const MAX_SAMPLES: u64 = 4096;
const KEYS: [&str; 16] = [
    "energy",
    "wavelength",
    "propagator",
    "splitting",
    "rays",
    "samples",
    "angle",
    "shift",
    "downsample",
    "background",
    "object",
    "source",
    "absorber",
    "far_field",
    "detector",
    "scan",
];

/// What may differ between the points of a scan.
#[derive(Clone, Copy, Debug, Default)]
pub struct ScanPoint {
    pub wavelength: f64,
    pub energy: f64,
    pub angle: f64,
    pub shift: Point,
}

impl ScanPoint {
    pub fn wavenumber(&self) -> f64 {
        TAU / self.wavelength
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scan {
    Energy,
    Angle,
    Shift,
}

#[derive(Clone, Copy, Debug)]
pub struct Absorber {
    pub width: f64,
    pub strength: f64,
}

#[derive(Clone, Debug)]
pub struct FarField {
    pub points: [usize; 2],
    /// The periods across the padded window that are stored.
    pub kept: [Range<isize>; 2],
    pub subtracts_reference: bool,
}

#[derive(Clone, Debug)]
pub struct Detector {
    pub distances: Vec<f64>,
    pub padding: usize,
}

#[derive(Clone, Debug)]
pub struct Params {
    pub grid: Grid,
    pub window: Window,
    pub precision: Precision,
    pub propagator: Propagator,
    /// Whether matter acts in the middle of a slice, and not at its end.
    pub is_strang: bool,
    pub rays: [usize; 2],
    pub samples: usize,
    pub downsample: [usize; 2],
    pub points: Vec<ScanPoint>,
    pub scan: Option<Scan>,
    pub background: Material,
    pub objects: Vec<Object>,
    pub source: Source,
    pub absorber: Option<Absorber>,
    pub far_field: Option<FarField>,
    pub detector: Option<Detector>,
}

impl Params {
    pub fn read(root: &mut Section<'_>, precision: Precision) -> Result<Self> {
        if root.has("run") {
            let cause = "has no effect in this model, whose steps are the slices of grid.shape; remove it";
            return Err(root.refuse("run", cause));
        }
        let (grid, window) = read_grid(root)?;
        let mut table = root.table("xray", &KEYS)?;
        let (points, scan) = read_points(&mut table)?;
        if !points.iter().all(|point| (1e-12..=1e12).contains(&point.wavelength)) {
            return Err(table
                .refuse("wavelength", "must be from 1e-12 to 1e12 nm; give it in nm, or the energy in eV"));
        }
        let energies = points
            .iter()
            .fold([f64::INFINITY, 0.0], |[low, high], point| [point.energy.min(low), point.energy.max(high)]);
        let choices = [
            ("fresnel", Propagator::Fresnel),
            ("exact", Propagator::Exact),
            ("projection", Propagator::Projection),
        ];
        let rays = table.count_or("rays", 1..=MAX_RAYS, 1)? as usize;
        Ok(Self {
            grid,
            window,
            precision,
            propagator: table.choice("propagator", &choices)?,
            is_strang: table.choice("splitting", &[("strang", true), ("lie", false)])?,
            rays: window.across(|_| rays, 1),
            samples: table.count_or("samples", 1..=MAX_SAMPLES, 1)? as usize,
            downsample: counts(&table, "downsample", &window)?
                .map_or([1; 2], |counts| [0, 1].map(|axis| counts[axis].min(window.shape[axis]))),
            background: Material::read_background(&mut table, energies)?,
            objects: Object::read_all(&mut table, energies)?,
            source: Source::read(&mut table, &window, PLANCK / energies[1])?,
            absorber: table.has("absorber").then(|| read_absorber(&mut table, &window)).transpose()?,
            far_field: table.has("far_field").then(|| read_far_field(&mut table, &window)).transpose()?,
            detector: table.has("detector").then(|| read_detector(&mut table, &window)).transpose()?,
            points,
            scan,
        })
    }

    /// With an absorber the reference takes every slice, and so marches beside the wave.
    pub fn marching_waves(&self) -> usize {
        1 + usize::from(self.absorber.is_some() && !self.objects.is_empty())
    }
}

fn read_grid(root: &mut Section<'_>) -> Result<(Grid, Window)> {
    let table = root.table("grid", &["shape", "spacing", "size", "origin"])?;
    let grid = tables::sized_cells(&table)?;
    let axes = grid.dimensions - 1;
    if grid.shape[..axes].iter().any(|&length| length as u64 > MAX_LENGTH) {
        let cause = format!("has more than {MAX_LENGTH} samples across the beam; choose fewer");
        return Err(table.refuse("shape", cause));
    }
    let size = [0, 1, 2].map(|axis| grid.shape[axis] as f64 * grid.spacing[axis]);
    if !size.iter().chain(&grid.spacing).all(|length| (1e-100..1e100).contains(length)) {
        return Err(table.refuse("shape", "makes a grid whose lengths cannot be squared; give lengths in nm"));
    }
    let origin = table.vector("origin", grid.dimensions, Limit::Any)?.unwrap_or(size.map(|size| -size / 2.0));
    let or_flat = |values: [f64; 3], flat| [values[X], if axes == 2 { values[1] } else { flat }];
    let window = Window {
        shape: [grid.shape[X], if axes == 2 { grid.shape[1] } else { 1 }],
        spacing: or_flat(grid.spacing, 1.0),
        origin: or_flat(origin, -0.5),
        axes,
        slices: grid.shape[axes],
        thickness: grid.spacing[axes],
        entry: origin[axes],
    };
    Ok((grid, window))
}

fn read_points(table: &mut Section<'_>) -> Result<(Vec<ScanPoint>, Option<Scan>)> {
    const SCANS: [(&str, Scan); 3] =
        [("energy", Scan::Energy), ("angle", Scan::Angle), ("shift", Scan::Shift)];
    let names = SCANS.map(|scan| scan.0);
    let lists = table.has("scan").then(|| table.table("scan", &names).map(|scan| scan.keys())).transpose()?;
    let scan = match lists.as_deref() {
        None => None,
        Some([key]) => SCANS.into_iter().find(|scan| scan.0 == key),
        Some(_) => return Err(table.refuse("scan", "must have exactly one list: energy, angle or shift")),
    };
    if let Some((key, kind)) = scan {
        let rivals = [key, if kind == Scan::Energy { "wavelength" } else { key }];
        if let Some(rival) = rivals.into_iter().find(|rival| table.has(rival)) {
            return Err(table.refuse(rival, format_args!("cannot be given with xray.scan.{key}; remove one")));
        }
    }
    table.refuse_both("energy", "wavelength")?;
    let of_energy = |energy| ScanPoint { energy, wavelength: PLANCK / energy, ..ScanPoint::default() };
    let energy = table.number("energy", Limit::Positive)?;
    let beam = match (energy, table.number("wavelength", Limit::Positive)?, scan) {
        (Some(energy), ..) => of_energy(energy),
        (_, Some(wavelength), _) => ScanPoint { wavelength, ..of_energy(PLANCK / wavelength) },
        (.., Some((_, Scan::Energy))) => ScanPoint::default(),
        _ => return Err(table.refuse("energy", "is missing; give `energy` in eV or `wavelength` in nm")),
    };
    let angle = table.number("angle", Limit::Any)?.unwrap_or(0.0);
    let point = ScanPoint { angle, shift: table.vector("shift", 3, Limit::Any)?.unwrap_or_default(), ..beam };
    let Some((key, kind)) = scan else { return Ok((vec![point], None)) };

    let lists = table.table("scan", &names)?;
    let read_item = |item: &String| {
        let number = |limit| lists.number(item, limit).map(Option::unwrap_or_default);
        Ok(match kind {
            Scan::Energy => ScanPoint { angle, shift: point.shift, ..of_energy(number(Limit::Positive)?) },
            Scan::Angle => ScanPoint { angle: number(Limit::Any)?, ..point },
            Scan::Shift => {
                ScanPoint { shift: lists.vector(item, 3, Limit::Any)?.unwrap_or_default(), ..point }
            }
        })
    };
    let items = lists.items(key, "a list that is not empty", 1..)?.unwrap_or_default();
    Ok((items.iter().map(read_item).collect::<Result<_>>()?, Some(kind)))
}

/// One count, or one for each axis across the beam.
fn counts(table: &Section<'_>, key: &str, window: &Window) -> Result<Option<[usize; 2]>> {
    let items = table.one_or_more(key);
    items.iter().try_for_each(|item| table.count(item, 1).map(drop))?;
    if table.has(key) && items != [key] && items.len() != window.axes {
        let wanted = format!("one number, or a list of {} for the axes across the beam", window.axes);
        return Err(table.mistyped(key, &wanted));
    }
    Ok(per_axis(table, key, window.axes)?.map(|counts| window.across(|axis| counts[axis] as usize, 1)))
}

fn read_absorber(xray: &mut Section<'_>, window: &Window) -> Result<Absorber> {
    let mut table = xray.table("absorber", &["width", "strength"])?;
    let width = table
        .number("width", Limit::Positive)?
        .ok_or_else(|| table.refuse("width", "is missing; give it in nm"))?;
    let half = (0..window.axes).map(|axis| window.width(axis) / 2.0).fold(f64::INFINITY, f64::min);
    if width >= half {
        let cause = format!("must be less than half the window, {half} nm; narrow it, or widen the grid");
        return Err(table.refuse("width", cause));
    }
    Ok(Absorber { width, strength: table.number_or("strength", Limit::NotNegative, 6.0)? })
}

fn read_far_field(xray: &mut Section<'_>, window: &Window) -> Result<FarField> {
    let mut table = xray.table("far_field", &["points", "max_q", "subtract_reference"])?;
    let points = counts(&table, "points", window)?.unwrap_or(window.shape);
    for (axis, least) in window.shape.into_iter().enumerate() {
        if !(least..=MAX_LENGTH as usize).contains(&points[axis]) {
            let wanted = format!("from the grid's {least} along {} to {MAX_LENGTH}", AXIS_NAMES[axis]);
            return Err(table.mistyped("points", &wanted));
        }
    }
    let max_q = table.number("max_q", Limit::Positive)?.unwrap_or(f64::INFINITY);
    let kept = [0, 1].map(|axis| {
        let most = (max_q * (1.0 + 1e-12) * points[axis] as f64 * window.spacing[axis] / TAU)
            .min(points[axis] as f64) as usize;
        -(most.min(points[axis] / 2) as isize)..(most + 1).min(points[axis].div_ceil(2)) as isize
    });
    let subtracts_reference = table.flag("subtract_reference")?.unwrap_or(true);
    table.record("subtract_reference", subtracts_reference);
    Ok(FarField { points, kept, subtracts_reference })
}

fn read_detector(xray: &mut Section<'_>, window: &Window) -> Result<Detector> {
    let mut table = xray.table("detector", &["distances", "padding"])?;
    let items = table.one_or_more("distances");
    if items.is_empty() {
        let cause = "is missing or empty; give a list of distances from the exit plane, in nm";
        return Err(table.refuse("distances", cause));
    }
    let mut distances = Vec::new();
    for item in &items {
        let distance = table.number(item, Limit::NotNegative)?.filter(|&distance| distance < 1e100);
        distances.push(distance.ok_or_else(|| table.mistyped(item, "below 1e100 nm"))?);
    }
    let most = (MAX_LENGTH / window.shape[0].max(window.shape[1]) as u64).max(2);
    let padding = table.count_or("padding", 1..=most, 2)? as usize;
    Ok(Detector { distances, padding })
}
