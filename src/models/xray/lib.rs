//! Coherent X-rays through an object, by the split-step Fourier method. `docs/xray.md` states the scheme.

mod analysis;
mod chords;
mod cpu;
mod cuda;
mod fourier;
mod kernels;
mod lines;
mod march;
mod outputs;
mod params;
mod physics;
mod results;
mod scene;
mod simulation;
mod slabs;
mod source;
mod study;
mod volume;
mod warnings;
mod waves;

use std::sync::Arc;

use self::cpu::CpuKernels;
use self::cuda::CudaKernels;
use self::fourier::FftReal;
use self::kernels::Kernels;
use self::lines::Lines;
use self::outputs::{DETECTOR, Planes};
use self::params::{Object, Params};
use self::physics::{Body, Fields};
use self::scene::Scene;
use self::simulation::Run;
use self::slabs::Slabs;
use self::source::IncidentWave;
use self::volume::Volume;
use self::waves::Waves;
use halite_base::Result;
use halite_case::Section;
use halite_case::tables::{Length, MAX_STEPS};
use halite_device::cpu::Pool;
use halite_grid::{Precision, Split, Teams, X, Y};
use halite_model::study::Scaling;
use halite_model::{Backend, Input, Model, ModelEntry, Needs, Outline, Simulation, Site, start_on_backend};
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
    let mut warnings = warnings::warnings(&params);
    let (output, contents, planes) = outputs::read(root, &params, &mut warnings)?;
    params.far_field.take_if(|_| !contents.has_array("far_field"));
    params.detector.take_if(|_| !DETECTOR.iter().any(|name| contents.has_array(name)));
    params.downsample = planes.map_or([1; 2], |_| params.downsample);
    let length = Length::of_steps((params.points.len() as u64 * params.window.slices as u64).min(MAX_STEPS));
    let state = outputs::state(&params, 1);
    let outline = Outline { length, output, contents, state, halo: 0, limits: Results::new(), warnings };
    Ok(Box::new(Xray { params: Arc::new(params), planes, outline }))
}

fn start<B: Backend, T: FftReal, K: Kernels<B, T>>(
    model: &Xray,
    site: &Site<'_>,
    device: &B,
) -> Result<Box<dyn Simulation>> {
    let (world, params) = (site.comm, &model.params);
    let fields = world.agree(Fields::load(params))?;
    world.on_root(|| model.check_formulas())?;
    let team = world.teams_of(site.split.team_size());
    let slabs =
        Slabs { tile: if params.window.shape[Y] == 1 { 1 } else { K::TILE }, ..model.slabs(&site.split) };
    let lines = world.agree(Lines::connect(device, site.cpu, &team, slabs, site.halos))?;
    let volume = model.volume(lines.slabs);
    let ring_values = volume.as_ref().map_or(1, Volume::ring_values);
    let waves = world.agree(Waves::<B, T, K>::new(params, &team, site.cpu, lines, fields, ring_values))?;
    Ok(Box::new(Run::new(params, &model.outline.contents, site, team, Box::new(waves), volume)))
}

impl Xray {
    /// Rank 0's. A block of the volume stays on one rank.
    fn slabs(&self, split: &Split) -> Slabs {
        Slabs::new(self.params.window.shape, split.team_size(), self.params.downsample)
    }

    fn volume(&self, slabs: Slabs) -> Option<Volume> {
        self.planes.map(|planes| Volume::new(planes, slabs, self.params.downsample))
    }

    fn check_formulas(&self) -> Result<()> {
        let (params, fields) = (&self.params, Arc::new(Fields::formulas_of(&self.params)));
        let mut points = params.points.iter().step_by(params.points.len().div_ceil(CHECKED_POINTS));
        let count = points.len();
        points
            .try_for_each(|point| Scene::new(params, point, &fields)?.check_formulas(&params.objects, count))
    }

    /// The bytes of one plane, and of the messages that transpose it.
    fn plane_bytes(&self, slabs: &Slabs) -> [f64; 2] {
        let block =
            slabs.share[X] as f64 * slabs.share[Y] as f64 * 2.0 * self.params.precision.bytes() as f64;
        [slabs.ranks as f64 * block, 2.0 * (slabs.ranks - 1) as f64 * block]
    }

    /// The wave and its reference at the exit.
    fn exit_planes(&self) -> f64 {
        1.0 + f64::from(!self.params.objects.is_empty())
    }

    /// What the analysis takes beside them.
    fn analysis_bytes(&self, slabs: &Slabs) -> f64 {
        let (params, [plane, messages]) = (&self.params, self.plane_bytes(slabs));
        let of_detector = params.detector.as_ref().map_or(0.0, |detector| {
            2.0 * plane + working_bytes(slabs.shape.map(|length| detector.padding * length), slabs.shape)
        });
        let of_far_field = params.far_field.as_ref().map_or(0.0, |far| {
            let between = slabs.with_width(far.kept[X].len());
            let kept = between.share[X] as f64 * (8.0 * far.kept[Y].len() as f64 + COLUMN_BYTES);
            self.plane_bytes(&between).iter().sum::<f64>() + kept + working_bytes(far.points, between.shape)
        });
        of_far_field.max(plane + messages + of_detector)
    }

    /// What every rank holds whole: voxels, objects, and the working space of padded lines.
    fn replicated_bytes(&self) -> f64 {
        let (params, shape) = (&self.params, self.params.window.shape);
        let bodies = params.objects.len() * (size_of::<Body>() + 1024);
        8.0 * Fields::voxel_count(params) as f64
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
        let slabs = self.slabs(split);
        let [plane, messages] = self.plane_bytes(&slabs);
        let ring_values = self.volume(slabs).map_or(0, |volume| volume.ring_values());
        let ring = ring_values as f64 * self.params.precision.bytes() as f64;
        let planes = self.exit_planes() * plane + self.analysis_bytes(&slabs).max(plane);
        Needs { fields: whole(planes + ring + self.replicated_bytes()), messages: whole(messages) }
    }

    fn host_bytes_beside_gpu(&self, split: &Split) -> u64 {
        let slabs = self.slabs(split);
        let [plane, staged] = self.plane_bytes(&slabs);
        whole(self.exit_planes() * plane + staged + self.analysis_bytes(&slabs) + self.replicated_bytes())
    }

    fn teams(&self) -> Option<Teams> {
        let most = |axis: usize| {
            let unit = Slabs::least_share(self.params.downsample[axis]);
            self.params.window.shape[axis].div_ceil(if unit > SMALL_BLOCK { unit } else { 1 })
        };
        Some(Teams { items: self.params.points.len(), noun: "scan point", largest: most(X).min(most(Y)) })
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
        Fields::read_voxels(&self.params, &mut |_| ())?;
        self.check_formulas()?;
        IncidentWave::open(&self.params, &self.params.points[0])?.check(pool)?;
        Ok(Results::new())
    }

    fn start(&self, site: &Site<'_>) -> Result<Box<dyn Simulation>> {
        start_on_backend!(start, self, site)
    }
}
