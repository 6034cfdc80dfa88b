//! Stored frames, and what their file and the user say of them.

use std::path::{Path, PathBuf};

use crate::Case;
use halite_base::{Error, Result};
use halite_case::Overrides;
use halite_device::cpu::Pool;
use halite_domains::{DEFAULT_SEARCH_RANGE, Defaults, Instant, Mask, Phase, Settings, Slice};
use halite_grid::{AXIS_NAMES, Grid, Region, X, Y, Z};
use halite_model::Catalog;
use halite_output::{Folder, mending};
use halite_readers::{Array, ArrayName, has_slices, root_text};

/// The most cells that are read at once.
const SLAB_CELLS: usize = 1 << 21;

/// `None` leaves a choice to the file's case, if it is halite's, or else to the default.
pub struct StackOptions {
    pub path: PathBuf,
    pub variable: Option<String>,
    pub dimensions: Option<usize>,
    pub threshold: Option<f64>,
    pub phase: Option<Phase>,
    pub slice: Option<Option<Slice>>,
    pub periodic: Option<[bool; 3]>,
    pub dt: Option<f64>,
    pub shear_rate: Option<f64>,
    pub shear_origin: Option<f64>,
    pub shear_start: Option<f64>,
    pub shear_offset: Option<f64>,
    pub mixed_size: Option<f64>,
    pub search_range: Option<f64>,
}

pub struct Stack {
    pub path: PathBuf,
    array: Array,
    pub grid: Grid,
    pub settings: Settings,
    /// Of each frame.
    pub instants: Vec<Instant>,
    pub warnings: Vec<String>,
}

/// If halite wrote the file for a model with domains.
fn own_defaults(catalog: &'static Catalog, path: &Path, case: String) -> Option<Defaults> {
    Case::parse(catalog, path, case, &Overrides::default()).ok()?.model.domains()
}

impl Stack {
    pub fn open(catalog: &'static Catalog, options: &StackOptions) -> Result<Self> {
        let fields = Folder(options.path.clone()).fields_path();
        let has_slices = !fields.exists() && has_slices(&options.path);
        let path = if options.path.is_dir() && !has_slices { fields } else { options.path.clone() };
        if !(path.is_file() || has_slices) {
            return Err(Error::refused(format!(
                "there is no file {}; name a run's folder, a file of frames, or a folder or pattern of numbered frames",
                path.display()
            )));
        }
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
            return Err(Error::refused(format!(
                "{} is a case; run it, and name the run's folder",
                path.display()
            )));
        }
        let run = Folder(Path::new(".").join(path.with_file_name("")));
        let is_of_run = run.fields_path().file_name() == path.file_name();
        let (file, cut_off) = is_of_run.then(|| mending::view(&run)).flatten().unzip();
        let case = if file.is_some() { run.case() } else { root_text(&path, "case") };
        let own = case.and_then(|case| own_defaults(catalog, &path, case));
        let variable = options.variable.clone().or(own.as_ref().map(|own| own.field.into()));
        let (mut array, grid) = Array::open_stack(
            &ArrayName { path: path.clone(), variable, frame: None },
            options.dimensions,
            file,
        )
        .map_err(|error| match &own {
            Some(Defaults { field, .. }) if options.variable.is_none() => error.prefixed(format_args!(
                "the run must have stored frames of {field}, which output.fields must list"
            )),
            _ => error,
        })?;
        if grid.shape.iter().any(|&cells| cells as u64 > Grid::MAX_AXIS_CELLS)
            || grid.shape.iter().map(|&cells| cells as f64).product::<f64>() > Grid::MAX_CELLS as f64
        {
            return Err(Error::refused(format!(
                "{}: a frame may have 2^48 cells, and 2^29 along an axis; crop it",
                path.display()
            )));
        }
        let settings = options.settings(own.as_ref().map(|own| own.settings), array.periodic(), grid)?;
        let instants = options.instants(&mut array, own.as_ref(), &settings, grid)?;
        let mut warnings = Vec::from_iter(cut_off);
        if options.dt.is_none() && array.times().is_none() && is_sheared(&instants) {
            warnings.push(
                "the file has no times, so the shear rate is taken per frame; give --dt if it is not".into(),
            );
        }
        Ok(Self { path, array, grid, settings, instants, warnings })
    }

    /// A cell with no data is outside.
    pub fn mask(&mut self, pool: &Pool, frame: usize, block: Region) -> Result<Mask> {
        let (mut mask, mut values, settings) = (Mask::empty(block), Vec::new(), self.settings);
        self.array.turn_to(frame);
        for slab in block.pieces(
            block.slab_size(SLAB_CELLS, if self.array.is_transposed() { [Z, Y, X] } else { [X, Y, Z] }),
        ) {
            values.resize(slab.cells(), 0.0);
            self.array.read(&slab, &mut values)?;
            mask.paint_values(pool, &slab, &values, &settings);
        }
        Ok(mask)
    }
}

fn is_sheared(instants: &[Instant]) -> bool {
    instants.iter().any(|instant| instant.strain != 0.0)
}

impl StackOptions {
    fn times(&self, array: &Array) -> Result<Vec<f64>> {
        match array.times().filter(|_| self.dt.is_none()) {
            None => Ok((0..array.frames()).map(|frame| frame as f64 * self.dt.unwrap_or(1.0)).collect()),
            Some(times) if times.iter().all(|time| time.is_finite()) && times.is_sorted_by(|a, b| a < b) => {
                Ok(times)
            }
            Some(_) => Err(Error::refused(format!(
                "{}: its times do not rise; give --dt to number the frames anew",
                self.path.display()
            ))),
        }
    }

    /// A run's own strain holds, unless the options ask for a steady flow.
    fn instants(
        &self,
        array: &mut Array,
        own: Option<&Defaults>,
        settings: &Settings,
        grid: Grid,
    ) -> Result<Vec<Instant>> {
        let rate = self.shear_rate.or(own.map(|own| own.shear_rate)).unwrap_or(0.0);
        let start = self.shear_start.or(own.map(|own| own.shear_start)).unwrap_or(0.0);
        let is_steady = self.shear_rate.or(self.shear_start).is_some();
        let strain_at = |time: f64| match own {
            Some(own) if !is_steady => (own.strain_at)(time),
            _ => rate * (time - start).max(0.0),
        };
        let (width, height) = (grid.shape[X] as f64, grid.shape[Y] as f64);
        let slides = settings.periodic[X] && settings.periodic[Y];
        let takes_stored_offset = !is_steady && self.shear_offset.is_none();
        let times = self.times(array)?;
        let instant = |(frame, time): (usize, f64)| {
            array.turn_to(frame);
            let strain = strain_at(time);
            let stored = array.companion("shear_offset").filter(|_| takes_stored_offset);
            let offset =
                stored.unwrap_or(self.shear_offset.unwrap_or(0.0) + height * strain).rem_euclid(width);
            Instant { time, offset: if slides && offset < width { offset } else { 0.0 }, strain }
        };
        let instants: Vec<Instant> = times.into_iter().enumerate().map(instant).collect();

        let flows = rate != 0.0 || is_sheared(&instants);
        let is_finite = |now: &Instant| {
            (now.time + 2.0 * now.strain * (height + settings.shear_origin.abs())).is_finite()
        };
        let fault = if !instants.iter().all(is_finite) {
            "the times or the shear are too large to compute with; check --dt and --shear-rate"
        } else if flows && settings.periodic[Y] && !settings.periodic[X] {
            "shear slides the images along y past one another, so x must be periodic too; add it to --periodic"
        } else if self.shear_rate.is_some() {
            return Ok(instants);
        } else if flows && self.dt.is_some() && array.times().is_some() {
            "--dt replaces the times that the run's shear belongs to; give --shear-rate too, or leave it out"
        } else if !flows && self.shear_origin.or(self.shear_start).is_some() {
            "--shear-origin and --shear-start have no effect without --shear-rate; give that, or leave them out"
        } else {
            return Ok(instants);
        };
        Err(Error::refused(fault))
    }

    fn settings(&self, own: Option<Settings>, periodic: [bool; 3], grid: Grid) -> Result<Settings> {
        let defaults = own.unwrap_or(Settings {
            threshold: 0.0,
            phase: Phase::Positive,
            periodic,
            shear_origin: grid.shape[Y] as f64 / 2.0,
            slice: None,
            mixed_size: None,
            search_range: DEFAULT_SEARCH_RANGE,
        });
        let settings = Settings {
            threshold: self.threshold.unwrap_or(defaults.threshold),
            phase: self.phase.unwrap_or(defaults.phase),
            periodic: self.periodic.unwrap_or(defaults.periodic),
            shear_origin: self.shear_origin.unwrap_or(defaults.shear_origin),
            slice: self.slice.unwrap_or(defaults.slice.filter(|_| grid.dimensions == 3)),
            mixed_size: self.mixed_size.or(defaults.mixed_size),
            search_range: self.search_range.unwrap_or(defaults.search_range),
        };
        let flat = "the frames are 2D; leave it out, or add --dimensions 3 if the array is one volume";
        let fault = match (settings.slice, settings.periodic) {
            (Some(_), _) if grid.dimensions == 2 => format!("--slice: {flat}"),
            (Some(Slice { axis, index }), _) if index >= grid.shape[axis] => {
                format!(
                    "--slice: there is no layer {index} along {}; choose one from 0 to {}",
                    AXIS_NAMES[axis],
                    grid.shape[axis] - 1
                )
            }
            _ if grid.dimensions == 2 && self.periodic.is_some_and(|axes| axes[Z]) => {
                format!("--periodic z: {flat}")
            }
            (_, [x, y, _]) if !(x && y) && self.shear_offset.is_some_and(|offset| offset != 0.0) => {
                "--shear-offset needs periodic x and y; add --periodic xy".into()
            }
            _ => return Ok(settings),
        };
        Err(Error::refused(fault))
    }
}
