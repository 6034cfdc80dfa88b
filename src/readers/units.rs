//! Units of length and angle, by the names that files give them.

use halite_base::text::excerpt;
use halite_base::{Error, Result};

/// In meters, under the names that halite writes.
const LENGTHS: [(&str, f64); 4] =
    [("m", 1.0), ("km", 1000.0), ("ft", 0.3048), ("US_survey_foot", 1200.0 / 3937.0)];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Angle { degrees: f64 },
    Length { meters: f64 },
}

impl Unit {
    pub const DEGREE: Self = Self::Angle { degrees: 1.0 };
    pub const METER: Self = Self::Length { meters: 1.0 };

    /// None if the name states no unit. A factor may come first, as in `0.3048 m`.
    pub fn named(name: &str) -> Result<Option<Self>> {
        let factor = name.split_once(' ').and_then(|(factor, rest)| Some((factor.parse().ok()?, rest)));
        let (factor, word) = factor.filter(|&(factor, _)| factor > 0.0).unwrap_or((1.0, name));
        let word = word.to_lowercase().replace([' ', '_', '-', '.'], "").replace("metre", "meter");
        let angle = Ok(Some(Self::Angle { degrees: factor }));
        let meters = match &*word {
            "" | "1" | "none" | "unknown" => return Ok(None),
            "deg" | "dege" | "degn" | "decimaldegrees" | "°" | "°e" | "°n" => return angle,
            _ if word.starts_with("degree") => return angle,
            "m" | "meter" | "meters" | "masl" => 1.0,
            "km" | "kilometer" | "kilometers" => 1000.0,
            "dm" | "decimeter" | "decimeters" => 0.1,
            "cm" | "centimeter" | "centimeters" => 0.01,
            "mm" | "millimeter" | "millimeters" => 0.001,
            "ft" | "foot" | "feet" | "internationalfoot" | "internationalfeet" => 0.3048,
            "ussurveyfoot" | "ussurveyfeet" | "usft" | "ftus" | "footus" => 1200.0 / 3937.0,
            _ => {
                return Err(Error::refused(format!(
                    "its coordinates are in `{}`; convert them to degrees, m, km or ft",
                    excerpt(name)
                )));
            }
        };
        Ok(Some(Self::Length { meters: factor * meters }))
    }

    /// What `named` reads back. Definitions round their factors, so one that is nearly a common unit's is it.
    pub fn name(self) -> String {
        let is_near = |a: f64, b: f64| (a / b - 1.0).abs() < 1e-7;
        match self {
            Self::Angle { degrees } if is_near(degrees, 1.0) => "degrees".into(),
            Self::Angle { degrees } => format!("{degrees} degrees"),
            Self::Length { meters } => LENGTHS
                .iter()
                .find(|length| is_near(meters, length.1))
                .map_or_else(|| format!("{meters} m"), |length| length.0.into()),
        }
    }
}

/// What a file says of its values, if they are taken for elevations.
#[derive(Clone, Debug, Default)]
pub struct Height {
    /// Empty if it states none.
    pub units: String,
    pub is_depth: bool,
}

impl Height {
    /// A variable's own CF attributes count for more than its coordinate system.
    pub fn overridden_by(self, attribute: impl Fn(&str) -> String) -> Self {
        let units = attribute("units");
        let name = attribute("standard_name");
        let is_depth = match &*attribute("positive").to_lowercase() {
            "down" => true,
            "up" => false,
            _ => self.is_depth || name == "depth" || name.contains("depth_below"),
        };
        Self { units: if matches!(Unit::named(&units), Ok(None)) { self.units } else { units }, is_depth }
    }

    /// What values are divided by to give meters upward.
    pub fn values_per_meter(&self) -> Result<f64> {
        // A datum may follow, as in "meters above sea level".
        let first_word = self.units.split([' ', '(', ',']).next().unwrap_or_default();
        let meters = match Unit::named(&self.units).or_else(|_| Unit::named(first_word)) {
            Ok(None) => 1.0,
            Ok(Some(Unit::Length { meters })) => meters,
            _ => {
                return Err(Error::refused(format!(
                    "its elevations are in `{}`; convert them to m, km or ft, and state that as their units",
                    excerpt(&self.units)
                )));
            }
        };
        Ok(if self.is_depth || self.units.contains("below") { -1.0 } else { 1.0 } / meters)
    }
}
