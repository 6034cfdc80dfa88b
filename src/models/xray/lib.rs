//! Coherent X-rays through an object, by the split-step Fourier method. `docs/xray.md` states the scheme.

mod analysis;
mod backend;
mod cpu;
mod cuda;
mod doubts;
mod march;
mod outputs;
mod params;
mod physics;
mod results;
mod scene;
mod simulation;
mod source;
mod study;
mod volume;
mod waves;

use std::sync::Arc;

use self::outputs::{DETECTOR, Planes};
use self::params::{Object, Params};
use self::physics::{Body, Library};
use self::scene::Scene;
use self::simulation::start;
use self::source::{Entry, check_power};
use halite_base::Result;
use halite_case::Section;
use halite_case::tables::{Length, MAX_STEPS};
use halite_device::cpu::Pool;
use halite_grid::{Precision, Sheet, Split, Teams, X, Y};
use halite_model::study::Scaling;
use halite_model::{Input, Model, ModelEntry, Needs, Outline, Simulation, Site, start_on_sweeps};
use halite_output::summary::Results;

/// Formulas are checked beforehand at up to this many points of a scan.
const CHECKED_POINTS: usize = 8;
/// A thread's transforms work in four lines, and there are tables and filters besides.
const LINES_OF_THREAD: f64 = 4.0;
const LINES_OF_TABLES: f64 = 16.0;
/// The estimate does not know the threads.
const ASSUMED_THREADS: usize = 16;
/// What a column of the far field takes besides its values.
const COLUMN_BYTES: f64 = 48.0;
/// Ranks own whole blocks of the volume. Past this many lines, that limits how many can share a plane.
const SMALL_BLOCK: usize = 16;

struct Xray {
    params: Arc<Params>,
    planes: Option<Planes>,
    outline: Outline,
}

pub const MODEL: ModelEntry =
    ModelEntry { name: "xray", read, figures: study::figures, workloads: study::workloads };

fn read(root: &mut Section<'_>, precision: Precision) -> Result<Box<dyn Model>> {
    let mut params = Params::read(root, precision)?;
    let mut warnings = doubts::warnings(&params);
    let (output, contents, planes) = outputs::read(root, &params, &mut warnings)?;
    params.far_field.take_if(|_| !contents.has_array("far_field"));
    params.detector.take_if(|_| !DETECTOR.iter().any(|name| contents.has_array(name)));
    params.downsample = planes.map_or([1; 2], |_| params.downsample);
    let length = Length::of_steps((params.shots.len() as u64 * params.window.slices as u64).min(MAX_STEPS));
    let outline = Outline {
        length,
        output,
        contents,
        state: outputs::state(&params, 1),
        halo: 0,
        limits: Results::new(),
        warnings,
    };
    Ok(Box::new(Xray { params: Arc::new(params), planes, outline }))
}

impl Xray {
    /// Rank 0's. A block of the volume stays on one rank.
    fn sheet(&self, split: &Split) -> Sheet {
        Sheet::new(self.params.window.shape, split.team_size(), self.params.downsample)
    }

    fn check_formulas(&self) -> Result<()> {
        let (params, library) = (&self.params, Arc::new(Library::formulas_of(&self.params)));
        let shots = params.shots.iter().step_by(params.shots.len().div_ceil(CHECKED_POINTS));
        let count = shots.len();
        shots
            .into_iter()
            .try_for_each(|shot| Scene::new(params, shot, &library)?.check_formulas(&params.objects, count))
    }

    /// The bytes of one plane, and of the messages that turn it.
    fn plane_bytes(&self, sheet: &Sheet) -> [f64; 2] {
        let block = sheet.share.iter().map(|&share| share as f64).product::<f64>()
            * 2.0
            * self.params.precision.bytes() as f64;
        [sheet.ranks as f64 * block, 2.0 * (sheet.ranks - 1) as f64 * block]
    }

    /// The wave and its reference at the exit.
    fn exit_planes(&self) -> f64 {
        1.0 + f64::from(!self.params.objects.is_empty())
    }

    /// What the analysis takes beside them.
    fn analysis_bytes(&self, sheet: &Sheet) -> f64 {
        let (params, [plane, messages]) = (&self.params, self.plane_bytes(sheet));
        let of_detector = params.detector.as_ref().map_or(0.0, |detector| {
            2.0 * plane + working_bytes(sheet.shape.map(|length| detector.padding * length), sheet.shape)
        });
        let of_far_field = params.far_field.as_ref().map_or(0.0, |far| {
            let between = far.sheet(sheet);
            let kept = between.share[X] as f64 * (8.0 * far.kept[Y].len() as f64 + COLUMN_BYTES);
            self.plane_bytes(&between).iter().sum::<f64>() + kept + working_bytes(far.points, between.shape)
        });
        of_far_field.max(plane + messages + of_detector)
    }

    /// What every rank holds whole: voxels, objects, and the working space of padded lines.
    fn replicated_bytes(&self) -> f64 {
        let (params, shape) = (&self.params, self.params.window.shape);
        let bodies = params.objects.len() * (size_of::<Body>() + 1024);
        8.0 * Library::voxel_count(params) as f64
            + bodies as f64
            + working_bytes(shape.map(|length| 3 * length), shape)
    }
}

/// For transforms of `lengths` along each axis of a plane of `shape`.
fn working_bytes(lengths: [usize; 2], shape: [usize; 2]) -> f64 {
    let lines = |axis: usize| LINES_OF_TABLES + LINES_OF_THREAD * shape[1 - axis].min(ASSUMED_THREADS) as f64;
    16.0 * (lines(X) * lengths[X] as f64).max(lines(Y) * lengths[Y] as f64)
}

fn whole(bytes: f64) -> u64 {
    (bytes as u64).min(1 << 62)
}

impl Model for Xray {
    fn scaling(&self) -> Scaling {
        study::scaling()
    }

    fn outline(&self) -> &Outline {
        &self.outline
    }

    /// It holds for either backend: a GPU has a spare plane where the host has its analysis.
    fn needs(&self, split: &Split) -> Needs {
        let sheet = self.sheet(split);
        let [plane, messages] = self.plane_bytes(&sheet);
        let ring = self
            .planes
            .map_or(0, |_| volume::ring_size(&sheet, self.params.downsample).iter().product::<usize>());
        let ring = ring as f64 * self.params.precision.bytes() as f64;
        Needs {
            fields: whole(
                self.exit_planes() * plane
                    + self.analysis_bytes(&sheet).max(plane)
                    + ring
                    + self.replicated_bytes(),
            ),
            messages: whole(messages),
        }
    }

    fn host_bytes_beside_gpu(&self, split: &Split) -> u64 {
        let sheet = self.sheet(split);
        let [plane, staged] = self.plane_bytes(&sheet);
        whole(self.exit_planes() * plane + staged + self.analysis_bytes(&sheet) + self.replicated_bytes())
    }

    fn teams(&self) -> Option<Teams> {
        let most = |axis: usize| {
            let unit = Sheet::least_share(self.params.downsample[axis]);
            self.params.window.shape[axis].div_ceil(if unit > SMALL_BLOCK { unit } else { 1 })
        };
        Some(Teams { items: self.params.shots.len(), noun: "scan point", largest: most(X).min(most(Y)) })
    }

    fn inputs(&self) -> Vec<Input<'_>> {
        let (source, of_objects) =
            (&self.params.source, self.params.objects.iter().flat_map(Object::fields).flatten());
        let fields = of_objects.chain([&source.amplitude, &source.phase]);
        fields
            .filter_map(|field| Some(Input { key: &field.key, path: field.path()?, lasting: true }))
            .collect()
    }

    fn check_fields(&self, pool: &Pool) -> Result<Results> {
        const CHECKED_SAMPLES: usize = 1 << 20;
        Library::read_voxels(&self.params, |_| ())?;
        self.check_formulas()?;
        let (entry, [columns, rows]) =
            (Entry::open(&self.params, &self.params.shots[0])?, self.params.window.shape);
        let lot = (CHECKED_SAMPLES / columns).max(1);
        let is_whole = entry.reads_files() || rows <= lot;
        let power = match entry.is_plain() {
            true => entry.plain_power(),
            false => (0..if is_whole { rows } else { 1 }).step_by(lot).try_fold(0.0, |power, first| {
                Ok(power + entry.rows::<f64>(pool, &(first..rows.min(first + lot)))?.1.iter().sum::<f64>())
            })?,
        };
        if is_whole || entry.is_plain() {
            check_power(power)?;
        }
        Ok(Results::new())
    }

    fn start(&self, site: &Site<'_>) -> Result<Box<dyn Simulation>> {
        start_on_sweeps!(start, self, site)
    }
}
