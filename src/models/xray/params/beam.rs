//! `[xray.source]`.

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
}

impl Source {
    /// The grid must resolve the tilt at the `shortest` wavelength of a scan.
    pub(super) fn read(xray: &mut Section<'_>, window: &Window, shortest: f64) -> Result<Self> {
        let mut table =
            xray.table("source", &["kind", "amplitude", "phase", "tilt", "center", "waist", "focus"])?;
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
        Ok(Self { profile, amplitude, phase, slopes, center })
    }

    pub fn is_plane(&self) -> bool {
        self.profile == Profile::Plane
    }
}
