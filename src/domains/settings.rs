//! How domains are found and followed.

use halite_base::Result;
use halite_base::text::joined;
use halite_case::{Limit, Section};
use halite_grid::{AXIS_NAMES, Grid, Y, Z};

/// Those of a case's table `particles`.
pub const KEYS: [&str; 5] = ["threshold", "phase", "slice", "mixed_size", "search_range"];
pub const DEFAULT_SEARCH_RANGE: f64 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Negative,
    Positive,
}

impl Phase {
    pub(super) fn sign(self) -> f64 {
        if self == Self::Negative { -1.0 } else { 1.0 }
    }
}

pub const PHASES: [(&str, Phase); 2] = [("negative", Phase::Negative), ("positive", Phase::Positive)];

#[derive(Clone, Copy, Debug)]
pub struct Slice {
    pub axis: usize,
    pub index: usize,
}

/// When a field was taken.
#[derive(Clone, Copy, Debug)]
pub struct Instant {
    pub time: f64,
    /// How far the box's image above has slid along x.
    pub offset: f64,
    /// The shear strain γ. Its change carries particles along x from one entry to the next.
    pub strain: f64,
}

/// What `halite track` takes from the case of a stored run.
pub struct Defaults {
    /// The name of the field that the domains lie in.
    pub field: &'static str,
    pub settings: Settings,
    /// The strain at any time.
    pub strain_at: Box<dyn Fn(f64) -> f64>,
    /// The steady part of the flow, and the time when it begins.
    pub shear_rate: f64,
    pub shear_start: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub threshold: f64,
    pub phase: Phase,
    pub periodic: [bool; 3],
    /// The y at which a flow along x is at rest.
    pub shear_origin: f64,
    /// Where particles are looked for, if not in the whole box.
    pub slice: Option<Slice>,
    /// `None` follows each frame's median.
    pub mixed_size: Option<f64>,
    pub search_range: f64,
}

fn read_slice(table: &mut Section<'_>, grid: &Grid) -> Result<Slice> {
    if grid.dimensions == 2 {
        return Err(table.refuse("slice", "the grid is 2D, and so is one slice already; remove the key"));
    }
    let table = &mut table.table("slice", &["axis", "index"])?;
    if let Some(key) = ["axis", "index"].into_iter().find(|key| !table.has(key)) {
        return Err(table.refuse(key, "is missing; write the slice as in { axis = \"y\", index = 17 }"));
    }
    let axis = table.choice("axis", &[("y", Y), ("z", Z)])?;
    Ok(Slice { axis, index: table.count_or("index", 0..=grid.shape[axis] as u64 - 1, 0)? as usize })
}

impl Settings {
    /// From a case's table, with these as the defaults.
    pub fn read(self, table: &mut Section<'_>, grid: &Grid) -> Result<Self> {
        let mut phases = PHASES;
        phases.sort_by_key(|phase| phase.1 != self.phase);
        Ok(Self {
            threshold: table.number_or("threshold", Limit::Any, self.threshold)?,
            phase: table.choice("phase", &phases)?,
            slice: table.has("slice").then(|| read_slice(table, grid)).transpose()?,
            mixed_size: table.number("mixed_size", Limit::Positive)?,
            search_range: table.number_or("search_range", Limit::Positive, self.search_range)?,
            ..self
        })
    }

    /// In words, for a log.
    pub fn describe(&self, dimensions: usize) -> String {
        let side = if self.phase == Phase::Negative { "below" } else { "above" };
        let slice =
            self.slice.map(|Slice { axis, index }| format!(" in the layer {}={index}", AXIS_NAMES[axis]));
        let periodic =
            joined((0..dimensions).filter(|&axis| self.periodic[axis]).map(|axis| AXIS_NAMES[axis]), "");
        let periodic = if periodic.is_empty() { "no axis" } else { &periodic };
        format!(
            "particles are {side} {}{}; periodic along {periodic}",
            self.threshold,
            slice.unwrap_or_default()
        )
    }
}
