//! The keys of an X-ray case, their defaults and their checks.

mod beam;
mod camera;
mod material;
mod objects;
mod scan;

use std::f64::consts::TAU;
use std::ops::Range;
use std::path::PathBuf;

pub use self::beam::{Profile, Source};
pub use self::camera::{Camera, Counter};
use self::material::Attenuation;
pub use self::material::{Material, uniform_value};
pub use self::objects::{Geometry, Object};
pub use self::scan::{PLANCK, Scan, ScanPoint};
use super::physics::{Propagator, Window};
use super::voxels::Layout;
use halite_base::Result;
use halite_case::tables;
use halite_case::{Limit, Section};
use halite_grid::{AXIS_NAMES, Grid, Precision, X, Y};

/// Of any transform, padding included.
const MAX_LENGTH: u64 = 1 << 26;
const MAX_RAYS: u64 = 64;
const MAX_SAMPLES: u64 = 4096;
const KEYS: [&str; 19] = [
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
    "attenuation",
    "spectrum",
    "camera",
];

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
    /// The midpoints that stand in for the integral through a material that varies.
    pub samples: Option<usize>,
    pub downsample: [usize; 2],
    pub scan: Scan,
    pub spectrum_file: Option<PathBuf>,
    pub background: Material,
    pub objects: Vec<Object>,
    pub source: Source,
    pub absorber: Option<Absorber>,
    pub far_field: Option<FarField>,
    pub detector: Option<Detector>,
    pub camera: Option<Camera>,
}

impl Params {
    pub fn read(root: &mut Section<'_>, precision: Precision) -> Result<Self> {
        if root.has("run") {
            let cause = "has no effect in this model, whose steps are the slices of grid.shape; remove it";
            return Err(root.refuse("run", cause));
        }
        let (grid, window) = read_grid(root)?;
        let mut table = root.table("xray", &KEYS)?;
        let scan = Scan::read(&mut table)?;
        let energies = scan.energy_range();
        if !energies.iter().all(|energy| (1e-12..=1e12).contains(&(PLANCK / energy))) {
            return Err(table
                .refuse("wavelength", "must be from 1e-12 to 1e12 nm; give it in nm, or the energy in eV"));
        }
        let attenuations = [("total", Attenuation::Total), ("photo", Attenuation::Photo)];
        let attenuation = table.choice("attenuation", &attenuations)?;
        let spectrum_file = match table.has("spectrum") {
            true => Some(table.inline_table("spectrum", "a table")?).filter(|it| it.has("file")),
            false => None,
        };
        let spectrum_file = spectrum_file.map(|mut table| table.file_path()).transpose()?;
        let choices = [
            ("fresnel", Propagator::Fresnel),
            ("exact", Propagator::Exact),
            ("projection", Propagator::Projection),
        ];
        let rays = table.count_or("rays", 1..=MAX_RAYS, 1)? as usize;
        let samples =
            table.has("samples").then(|| table.count_or("samples", 1..=MAX_SAMPLES, 1)).transpose()?;
        let source = Source::read(&mut table, &window, PLANCK / energies[1])?;
        let detector = table.has("detector").then(|| read_detector(&mut table, &window)).transpose()?;
        let params = Self {
            grid,
            window,
            precision,
            propagator: table.choice("propagator", &choices)?,
            is_strang: table.choice("splitting", &[("strang", true), ("lie", false)])?,
            rays: window.across(|_| rays, 1),
            samples: samples.map(|samples| samples as usize),
            downsample: counts(&table, "downsample", &window)?
                .map_or([1; 2], |counts| [0, 1].map(|axis| counts[axis].min(window.shape[axis]))),
            background: Material::read_background(&mut table, (energies, attenuation))?,
            objects: Object::read_all(&mut table, (energies, attenuation))?,
            absorber: table.has("absorber").then(|| read_absorber(&mut table, &window)).transpose()?,
            far_field: table
                .has("far_field")
                .then(|| read_far_field(&mut table, &window, &source))
                .transpose()?,
            camera: (table.has("camera"))
                .then(|| Camera::read(&mut table, &window, &source, detector.as_ref()))
                .transpose()?,
            source,
            detector,
            scan,
            spectrum_file,
        };
        params.check_combinations(&mut table).map(|()| params)
    }

    fn check_combinations(&self, xray: &mut Section<'_>) -> Result<()> {
        xray.refuse_both("spectrum", "far_field")?;
        let (source, is_exact) =
            (xray.inline_table("source", "a table")?, self.propagator == Propagator::Exact);
        if self.source.distance.is_some() && (is_exact || self.far_field.is_some()) {
            let rival = if is_exact { "propagator = \"exact\"" } else { "xray.far_field" };
            let cause = format!("rests on Fresnel scaling, and so cannot be given with {rival}; remove one");
            return Err(source.refuse("distance", cause));
        }
        if self.source.distance.is_none() || self.camera.is_none() {
            source.refuse_unused(&["size"], "both `distance` and xray.camera")?;
        }
        let [x, y] = self.source.slopes;
        if self.aims_gaussian() && x.hypot(y) >= 1.0 {
            return Err(source.refuse("tilt", "turns the beam by a right angle or more; lessen it"));
        }
        Ok(())
    }

    /// Whether the source is a Gaussian that the exact propagator must bring to its focus.
    pub fn aims_gaussian(&self) -> bool {
        self.propagator == Propagator::Exact && matches!(self.source.profile, Profile::Gaussian { .. })
    }

    /// With an absorber the reference takes every slice. Where it is a product of one profile for each axis, and
    /// `may_factor`, the host marches those. Otherwise it marches beside the wave.
    pub fn marches_reference(&self, may_factor: bool) -> bool {
        let factors = may_factor
            && self.source.is_separable()
            && self.propagator != Propagator::Exact
            && self.window.shape[Y] > 1;
        self.absorber.is_some() && !self.objects.is_empty() && !factors
    }

    /// The complex planes that hold a spectrum's mean intensities, two in each: the detector's, and then the exit's.
    pub fn mean_planes(&self) -> usize {
        let distances = self.detector.as_ref().map_or(0, |detector| detector.distances.len());
        if self.scan.spectrum.is_empty() { 0 } else { (distances + 1).div_ceil(2) }
    }

    /// The steps of one point of a scan.
    pub fn item_steps(&self) -> usize {
        self.scan.marches().saturating_mul(self.window.slices)
    }

    pub fn voxel_layout(&self, is_bound: bool) -> Layout {
        Layout::of(self.objects.iter().map(|object| object.voxels), is_bound)
    }

    pub fn longest_wavelength(&self) -> f64 {
        PLANCK / self.scan.energy_range()[0]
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

/// One count, or one for each axis across the beam.
fn counts(table: &Section<'_>, key: &str, window: &Window) -> Result<Option<[usize; 2]>> {
    let items = table.one_or_more(key);
    items.iter().try_for_each(|item| table.count(item, 1).map(drop))?;
    let counts = widths(table, key, window, Limit::Positive)?;
    Ok(counts.map(|counts| window.across(|axis| counts[axis] as usize, 1)))
}

/// One number, or one for each axis across the beam. The y of a 2D grid gets 0.
fn widths(table: &Section<'_>, key: &str, window: &Window, limit: Limit) -> Result<Option<[f64; 2]>> {
    let items = table.one_or_more(key);
    if table.has(key) && items != [key] && items.len() != window.axes {
        let wanted = format!("one number, or a list of {} for the axes across the beam", window.axes);
        return Err(table.mistyped(key, &wanted));
    }
    let numbers: Vec<f64> =
        items.iter().filter_map(|item| table.number(item, limit).transpose()).collect::<Result<_>>()?;
    Ok(table.has(key).then(|| window.across(|axis| numbers[axis % numbers.len()], 0.0)))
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

fn read_far_field(xray: &mut Section<'_>, window: &Window, source: &Source) -> Result<FarField> {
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
    let subtracts_reference = table.flag("subtract_reference")?.unwrap_or(source.is_plane());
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
