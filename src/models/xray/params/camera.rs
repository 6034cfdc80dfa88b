//! `[xray.camera]`.

use super::{Detector, Source, counts, widths};
use crate::physics::Window;
use halite_base::Result;
use halite_case::{Limit, Section};
use halite_grid::AXIS_NAMES;

const COUNT_KEYS: [&str; 6] = ["dark", "read_noise", "noise", "seed", "flats", "darks"];
const MAX_PIXELS: usize = 1 << 26;
const MAX_FRAMES: u64 = 1 << 20;
/// A pixel or a blur that is wider than this many windows is a mistake of units.
const MAX_WINDOWS: f64 = 100.0;

#[derive(Clone, Debug)]
pub struct Camera {
    pub magnification: f64,
    /// At the detector.
    pub pixel: [f64; 2],
    pub shape: [usize; 2],
    /// The full width at half maximum of the source's and the camera's blur together, at the object.
    pub blur: [f64; 2],
    pub counter: Option<Counter>,
}

/// What turns an image into counts.
#[derive(Clone, Copy, Debug)]
pub struct Counter {
    /// In a pixel, under an intensity of 1.
    pub photons: f64,
    pub dark: f64,
    pub read_noise: f64,
    pub has_noise: bool,
    pub seed: u64,
    pub flats: usize,
    pub darks: usize,
}

impl Camera {
    pub(super) fn read(
        xray: &mut Section<'_>,
        window: &Window,
        source: &Source,
        detector: Option<&Detector>,
    ) -> Result<Self> {
        let Some(&[distance]) = detector.map(|detector| &detector.distances[..]) else {
            return Err(xray.refuse("camera", "needs exactly one of xray.detector.distances; give it one"));
        };
        let mut table =
            xray.table("camera", &[&["pixel", "shape", "blur", "photons"][..], &COUNT_KEYS].concat())?;
        let magnification = source.magnification(window, distance);
        let pixel = widths(&table, "pixel", window, Limit::Positive)?;
        let pixel = window
            .across(|axis| pixel.map_or(magnification * window.spacing[axis], |it| it[axis]), magnification);
        let own_blur = widths(&table, "blur", window, Limit::NotNegative)?.unwrap_or_default();
        let blur = [0, 1]
            .map(|axis| (source.size[axis] * (magnification - 1.0)).hypot(own_blur[axis]) / magnification);
        let fitting = |axis: usize| (magnification * window.width(axis) / pixel[axis] + 1e-9) as usize;
        let shape = counts(&table, "shape", window)?.unwrap_or(window.across(fitting, 1));
        for (axis, name) in AXIS_NAMES.iter().enumerate().take(window.axes) {
            let seen = magnification * window.width(axis);
            let fault = match shape[axis] {
                count if count == 0 || pixel[axis] > MAX_WINDOWS * seen => ("pixel", "leaves no whole pixel"),
                count if count > MAX_PIXELS => {
                    (if table.has("shape") { "shape" } else { "pixel" }, "makes too many pixels")
                }
                _ if magnification * blur[axis] > MAX_WINDOWS * seen => {
                    ("blur", "with xray.source.size, is far too wide")
                }
                _ => continue,
            };
            let cause = format!(
                "{} for the window, which is {seen} nm along {name} at the detector; check that it is in nm",
                fault.1
            );
            return Err(table.refuse(fault.0, cause));
        }
        Ok(Self { magnification, pixel, shape, blur, counter: Counter::read(&mut table)? })
    }
}

impl Counter {
    fn read(table: &mut Section<'_>) -> Result<Option<Self>> {
        let Some(photons) = table.number("photons", Limit::Positive)? else {
            return table.refuse_unused(&COUNT_KEYS, "`photons`").map(|()| None);
        };
        let has_noise = table.flag("noise")?.unwrap_or(true);
        table.record("noise", has_noise);
        Ok(Some(Self {
            photons,
            dark: table.number_or("dark", Limit::NotNegative, 0.0)?,
            read_noise: table.number_or("read_noise", Limit::NotNegative, 0.0)?,
            has_noise,
            seed: table.count_or("seed", 0..=i64::MAX as u64, 0)?,
            flats: table.count_or("flats", 1..=MAX_FRAMES, 1)? as usize,
            darks: table.count_or("darks", 1..=MAX_FRAMES, 1)? as usize,
        }))
    }
}
