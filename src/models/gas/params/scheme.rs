//! The choice of the solver and of its resolution.

use super::{KEYS, extent, height};
use crate::section::CrossSection;
use halite_base::Result;
use halite_case::{Limit, Section};
use halite_grid::{Grid, Precision, X, Y};

const RUN_KEYS: [&str; 3] = ["solver", "tolerance", "max_iterations"];
const MAX_SPEEDS: u64 = 4096;
const MAX_ANGLES: u64 = 4096;
const MAX_F32_DELTA: f64 = 100.0;
/// The chords find the walls' friction as a difference, which below this drowns in rounding.
const LEAST_ACCOMMODATION: f64 = 1e-6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Accelerated,
    Source,
    Chords,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::Accelerated => "accelerated",
            Self::Source => "source",
            Self::Chords => "chords",
        }
    }
}

/// What the choice depends on.
pub struct Problem<'a> {
    pub grid: &'a Grid,
    pub section: &'a CrossSection,
    pub accommodation: f64,
    /// The largest δ that is solved.
    pub densest: f64,
    pub precision: Precision,
}

impl Problem<'_> {
    /// Whether a rectangle's grid and the default velocities give its flow rates to 0.3%.
    fn suits_sweeps(&self) -> bool {
        let (grid, width) = (self.grid, extent(self.grid, X) / height(self.grid));
        let widest_cell = grid.spacing[X].max(grid.spacing[Y]) / height(grid);
        let most_delta = if self.precision == Precision::F32 { MAX_F32_DELTA } else { 300.0 };
        // A case at one of the limits is within it, however its sizes round.
        let within = |value: f64, limit: f64| value <= limit * (1.0 + 1e-9);
        grid.shape[X].min(grid.shape[Y]) >= 32
            && within(width.max(1.0 / width), 8.0 * self.accommodation)
            && within(self.densest * widest_cell, 1.0)
            && self.densest <= most_delta
    }

    /// Into how many parts each cell between plates is split, so that there are 64 and none is thicker than a mean free path.
    fn refinement(&self) -> usize {
        (self.densest.max(64.0) / self.grid.shape[X] as f64).ceil() as usize
    }
}

#[derive(Clone, Debug)]
pub struct Scheme {
    pub method: Method,
    /// Whether halite chooses the resolution. If not, the case asks for sweeps, and gets them just as it says.
    pub is_automatic: bool,
    pub tolerance: f64,
    pub max_iterations: u64,
    pub speeds: usize,
    /// 2 between plates.
    pub angles: usize,
    /// The cells that the sweeps march along x for each of the case's.
    pub refinement: usize,
}

impl Scheme {
    pub(super) fn read(root: &mut Section<'_>, problem: &Problem<'_>) -> Result<Self> {
        let gas = root.table("gas", &KEYS)?;
        let names_velocities = gas.has("speeds") || gas.has("angles");
        let mut run = root.table("run", &RUN_KEYS)?;
        let [accelerated, source, chords] =
            [Method::Accelerated, Method::Source, Method::Chords].map(|method| (method.name(), Some(method)));
        let named = run.choice("solver", &[("auto", None), accelerated, source, chords])?;
        // Release 0.1 could name source iteration for any section, and such a run must go on.
        let is_outdated = run.is_resumed() && matches!(problem.section, CrossSection::Other(_));
        let named = named.filter(|&method| !(is_outdated && method == Method::Source));
        let method =
            choose_method(named, names_velocities, problem).map_err(|cause| run.refuse("solver", cause))?;
        let is_automatic = method == Method::Chords || (named.is_none() && !names_velocities);

        let tolerance = if problem.precision == Precision::F32 { 1e-4 } else { 1e-8 };
        let tolerance = run.number_or("tolerance", Limit::Positive, tolerance)?;
        let max_iterations = if method == Method::Source { 1_000_000 } else { 500 };
        let max_iterations = run.count_or("max_iterations", 1..=i64::MAX as u64, max_iterations)?;

        let mut gas = root.table("gas", &KEYS)?;
        let is_plates = matches!(problem.section, CrossSection::Plates);
        let mut count = |key, range, default: u64| -> Result<usize> {
            // A default is recorded only where that does not turn the automatic choice off.
            if !gas.has(key) && is_automatic {
                return Ok(default as usize);
            }
            let count = gas.count_or(key, range, default)?;
            if key == "angles" && count % 4 != 0 {
                return Err(gas.mistyped(key, "a multiple of 4"));
            }
            // Counts that were meant for sweeps must not make the chords coarser.
            Ok(if is_automatic && named != Some(Method::Chords) { count.max(default) } else { count }
                as usize)
        };
        let speeds = count("speeds", 8..=MAX_SPEEDS, if is_plates { 128 } else { 32 })?;
        let angles = match is_plates {
            true => 2,
            false => count("angles", 4..=MAX_ANGLES, if method == Method::Chords { 64 } else { 128 })?,
        };
        check_range(&gas, method, problem)?;
        let refinement = if is_plates && is_automatic { problem.refinement() } else { 1 };
        Ok(Self { method, is_automatic, tolerance, max_iterations, speeds, angles, refinement })
    }
}

/// Gives the cause where the `named` one cannot serve.
fn choose_method(
    named: Option<Method>,
    names_velocities: bool,
    problem: &Problem<'_>,
) -> std::result::Result<Method, &'static str> {
    match (problem.section, named) {
        (CrossSection::Plates, Some(Method::Chords)) => Err("cannot be \"chords\" between plates; remove it"),
        (CrossSection::Other(_), Some(Method::Source)) => {
            Err("can be \"source\" only for plates and rectangles; remove it")
        }
        (CrossSection::Other(_), _) => Ok(Method::Chords),
        (_, Some(method)) => Ok(method),
        (CrossSection::Rectangle(_), None) if !names_velocities && !problem.suits_sweeps() => {
            Ok(Method::Chords)
        }
        (_, None) => Ok(Method::Accelerated),
    }
}

/// Refuses what is beyond the method's precision.
fn check_range(gas: &Section<'_>, method: Method, problem: &Problem<'_>) -> Result<()> {
    match method {
        Method::Chords if problem.accommodation < LEAST_ACCOMMODATION => {
            Err(gas.mistyped("accommodation", &format!("at least {LEAST_ACCOMMODATION:e}")))
        }
        Method::Accelerated | Method::Source
            if problem.precision == Precision::F32 && problem.densest > MAX_F32_DELTA =>
        {
            let cause =
                format!("makes δ = {:.1}, and f32 is accurate only up to {MAX_F32_DELTA}", problem.densest);
            let key = if gas.has("channel") { "channel" } else { "delta" };
            Err(gas.refuse(key, format_args!("{cause}; use precision = \"f64\"")))
        }
        _ => Ok(()),
    }
}
