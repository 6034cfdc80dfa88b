//! `[xray.source]`.

use super::widths;
use crate::physics::Window;
use halite_base::Result;
use halite_case::{Field, FieldKind, Limit, Section};
use halite_grid::AXIS_NAMES;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Profile {
    Plane,
    Gaussian { waist: f64, focus: f64 },
    Custom,
}

#[derive(Clone, Debug)]
pub struct Source {
    pub profile: Profile,
    pub amplitude: Field,
    pub phase: Field,
    /// The sines of the tilts.
    pub slopes: [f64; 2],
    pub center: [f64; 2],
    /// Of a point source, before the grid's middle.
    pub distance: Option<f64>,
    /// Its full width at half maximum.
    pub size: [f64; 2],
}

impl Source {
    /// The grid must resolve the tilt at the `shortest` wavelength of a scan.
    pub(super) fn read(xray: &mut Section<'_>, window: &Window, shortest: f64) -> Result<Self> {
        let mut table = xray.table(
            "source",
            &["kind", "amplitude", "phase", "tilt", "center", "waist", "focus", "distance", "size"],
        )?;
        let kinds = [("plane", Some(Profile::Plane)), ("gaussian", None), ("custom", Some(Profile::Custom))];
        let profile = if let Some(profile) = table.choice("kind", &kinds)? {
            table.refuse_unused(&["waist", "focus"], "kind = \"gaussian\"")?;
            profile
        } else {
            let missing = || table.refuse("waist", "is missing; give the 1/e radius of the amplitude, in nm");
            let waist = table.number("waist", Limit::Positive)?.ok_or_else(missing)?;
            Profile::Gaussian { waist, focus: table.number_or("focus", Limit::Any, 0.0)? }
        };
        let (amplitude, phase) = (table.field_or("amplitude", 1.0)?, table.field_or("phase", 0.0)?);
        for (key, field) in [("amplitude", &amplitude), ("phase", &phase)] {
            if key == "amplitude" && matches!(field.kind, FieldKind::Uniform(0.0)) {
                return Err(table.refuse(key, "is 0, so the source has no power; give another"));
            }
            if profile != Profile::Custom && !matches!(field.kind, FieldKind::Uniform(_)) {
                let cause = "can be a formula or a file only with kind = \"custom\"; give that, or a number";
                return Err(table.refuse(key, cause));
            }
        }
        let pair = |key| {
            let values = match table.number(key, Limit::Any) {
                Ok(Some(value)) if window.axes == 1 => [value, 0.0, 0.0],
                _ => table.vector(key, window.axes, Limit::Any)?.unwrap_or_default(),
            };
            Ok([values[0], values[1]])
        };
        let (tilts, center) = (pair("tilt")?, pair("center")?);
        let slopes = tilts.map(|tilt| libm::sin(tilt.to_radians()));
        for (axis, name) in AXIS_NAMES.iter().enumerate().take(window.axes) {
            if slopes[axis].abs() >= shortest / (2.0 * window.spacing[axis]) {
                let needed = shortest / (2.0 * slopes[axis].abs());
                let remedy = format!("along {name} it needs a spacing below {needed:.4e} nm");
                return Err(table.refuse("tilt", format_args!("is too steep for the grid; {remedy}")));
            }
        }
        let (distance, half) = (table.number("distance", Limit::Positive)?, window.length() / 2.0);
        if distance.is_some_and(|distance| distance <= half) {
            let cause = format!(
                "puts the source inside the grid, which begins {half} nm before its middle; give more, in nm"
            );
            return Err(table.refuse("distance", cause));
        }
        let size = widths(&table, "size", window, Limit::NotNegative)?.unwrap_or_default();
        Ok(Self { profile, amplitude, phase, slopes, center, distance, size })
    }

    /// Of a detector at a `distance` from the exit.
    pub fn magnification(&self, window: &Window, distance: f64) -> f64 {
        self.distance.map_or(1.0, |before| 1.0 + (distance + window.length() / 2.0) / before)
    }

    /// How far from the exit a parallel beam makes that detector's pattern (Paganin 2006). It may be negative.
    pub fn parallel_distance(&self, window: &Window, distance: f64) -> f64 {
        let half = window.length() / 2.0;
        self.distance.map_or(distance, |_| (distance + half) / self.magnification(window, distance) - half)
    }

    /// Whether it is a product of one profile for each axis.
    pub fn is_separable(&self) -> bool {
        matches!((&self.amplitude.kind, &self.phase.kind), (FieldKind::Uniform(_), FieldKind::Uniform(_)))
    }

    pub fn is_plane(&self) -> bool {
        self.profile == Profile::Plane
    }
}
