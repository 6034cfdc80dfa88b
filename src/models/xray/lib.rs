//! Coherent X-rays through an object, by the split-step Fourier method. `docs/xray.md` states the scheme.

mod analysis;
mod chords;
mod counts;
mod cpu;
mod cuda;
mod fourier;
mod intervals;
mod kernels;
mod lines;
mod loading;
mod march;
mod memory;
mod outputs;
mod params;
mod parts;
mod path;
mod physics;
mod planes;
mod results;
mod scene;
mod simulation;
mod slabs;
mod source;
mod study;
mod sweep;
mod volume;
mod voxels;
mod warnings;
mod waves;

use std::sync::Arc;

use self::cpu::CpuKernels;
use self::cuda::CudaKernels;
use self::fourier::FftReal;
use self::intervals::Survey;
use self::kernels::Kernels;
use self::memory::Estimate;
use self::outputs::{COUNTS, DETECTOR, Depths, IMAGE};
use self::params::{Geometry, Object, Params};
use self::physics::Fields;
use self::planes::DevicePlanes;
use self::scene::Scene;
use self::simulation::{HELD_BYTES, Run};
use self::slabs::Slabs;
use self::source::IncidentWave;
use self::volume::Volume;
use self::waves::Waves;
use halite_base::Result;
use halite_case::Section;
use halite_case::tables::{Length, MAX_STEPS};
use halite_device::cpu::{HostBuffer, Pool};
use halite_grid::{Precision, Split, Teams, X, Y};
use halite_model::study::Scaling;
use halite_model::{Backend, Input, Model, ModelEntry, Needs, Outline, Simulation, Site, start_on_backend};
use halite_output::summary::Results;

/// Formulas are checked beforehand at up to this many points of a scan.
const CHECKED_POINTS: usize = 8;
/// Ranks own whole blocks of the volume. Past this many lines, that limits how many can share a plane.
const SMALL_BLOCK: usize = 16;

struct Xray {
    params: Arc<Params>,
    depths: Option<Depths>,
    interval_bytes: f64,
    outline: Outline,
}

pub const MODEL: ModelEntry =
    ModelEntry { name: "xray", read, figures: study::figures, workloads: study::workloads };

fn read(root: &mut Section<'_>, precision: Precision) -> Result<Box<dyn Model>> {
    let mut params = Params::read(root, precision)?;
    let surveys: Vec<_> = params.objects.iter().map(|object| Survey::of(&params, object)).collect();
    let mut warnings = warnings::warnings(&params, &surveys);
    let (output, contents, depths) = outputs::read(root, &params, &mut warnings)?;
    // What no chosen array needs is not computed.
    let lacks = |names: &[&str]| !names.iter().any(|name| contents.has_array(name));
    params.far_field.take_if(|_| lacks(&["far_field"]));
    params.camera.take_if(|_| lacks(&[IMAGE]) && lacks(&COUNTS));
    params.detector.take_if(|_| lacks(&DETECTOR) && params.camera.is_none());
    params.scan.flats.retain(|_| contents.has_array(COUNTS[1]));
    params.downsample = depths.map_or([1; 2], |_| params.downsample);
    let length =
        Length::of_steps((params.scan.items().saturating_mul(params.item_steps()) as u64).min(MAX_STEPS));
    let state = outputs::state(&params, 1, params.marches_reference(true));
    let outline = Outline { length, output, contents, state, halo: 0, limits: Results::new(), warnings };
    let interval_bytes = surveys.iter().map(|survey| survey.bytes).sum();
    Ok(Box::new(Xray { params: Arc::new(params), depths, interval_bytes, outline }))
}

fn start<B: Backend, T: FftReal, K: Kernels<B, T>>(
    model: &Xray,
    site: &Site<'_>,
    device: &B,
) -> Result<Box<dyn Simulation>> {
    let (world, params) = (site.comm, &model.params);
    world.on_root(|| model.check_formulas())?;
    let team = world.teams_of(site.split.team_size());
    let tile = if params.window.shape[Y] == 1 { 1 } else { K::TILE };
    let slabs = Slabs { tile, rank: team.rank(), ..model.slabs(&site.split) };
    let volume = model.volume(slabs);
    let ring_values = volume.as_ref().map_or(1, Volume::ring_values);
    let planes = DevicePlanes::<B, T, K>::start((device, site, &team), params, slabs, ring_values)?;
    let waves = Waves::new(params, &team, site.cpu, planes, K::BATCH_UPDATES);
    Ok(Box::new(Run::new(params, &model.outline.contents, site, team, waves, volume)))
}

impl Xray {
    /// Rank 0's. A block of the volume stays on one rank.
    fn slabs(&self, split: &Split) -> Slabs {
        Slabs::new(self.params.window.shape, split.team_size(), self.params.downsample)
    }

    fn estimate(&self, split: &Split) -> Estimate<'_> {
        Estimate { params: &self.params, slabs: self.slabs(split), interval_bytes: self.interval_bytes }
    }

    fn volume(&self, slabs: Slabs) -> Option<Volume> {
        self.depths.map(|depths| Volume::new(depths, slabs, self.params.downsample))
    }

    fn check_formulas(&self) -> Result<()> {
        let params = &self.params;
        let fields = Arc::new(Fields::new(params, params.voxel_layout(false), HostBuffer::zeros(0)?));
        let points = params.scan.some_points(CHECKED_POINTS);
        let count = points.len();
        points.filter(|_| !fields.formulas.is_empty()).try_for_each(|point| {
            Scene::new(params, point, &fields, &Arc::default())?.check_formulas(&params.objects, count)
        })
    }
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

    fn needs(&self, split: &Split) -> Needs {
        let estimate = self.estimate(split);
        let ring_values = self.volume(estimate.slabs).map_or(0, |volume| volume.ring_values());
        let ring = ring_values as f64 * self.params.precision.bytes() as f64;
        Needs { fields: whole(estimate.fields() + ring), messages: whole(estimate.messages()) }
    }

    fn host_bytes_beside_gpu(&self, split: &Split) -> u64 {
        let estimate = self.estimate(split);
        // Held values are f64, even for a file of f32.
        whole(estimate.on_both() + estimate.messages())
            + 2 * HELD_BYTES.min(self.outline.contents.array_bytes())
    }

    fn earlier_defaults(&self) -> &'static str {
        "xray.attenuation = 'photo'"
    }

    fn teams(&self) -> Option<Teams> {
        let most = |axis: usize| {
            let unit = Slabs::least_share(self.params.downsample[axis]);
            self.params.window.shape[axis].div_ceil(if unit > SMALL_BLOCK { unit } else { 1 })
        };
        Some(Teams { items: self.params.scan.items(), noun: "scan point", largest: most(X).min(most(Y)) })
    }

    fn inputs(&self) -> Vec<Input<'_>> {
        let (source, of_objects) =
            (&self.params.source, self.params.objects.iter().flat_map(Object::fields).flatten());
        let fields = of_objects.chain([&source.amplitude, &source.phase]);
        let meshes = self.params.objects.iter().flat_map(|object| match &object.geometry {
            Geometry::Solid(solid) => solid.meshes(),
            Geometry::Shape(_) => Vec::new(),
        });
        let files = fields
            .filter_map(|field| Some((&*field.key, field.path()?)))
            .chain(meshes.map(|mesh| (&*mesh.key, &mesh.path)))
            .chain(self.params.spectrum_file.iter().map(|path| ("xray.spectrum", path)));
        files.map(|(key, path)| Input { key, path, lasting: true }).collect()
    }

    fn check_fields(&self, pool: &Pool) -> Result<Results> {
        loading::check(&self.params, pool)?;
        self.check_formulas()?;
        IncidentWave::open(&self.params, &self.params.scan.beam(0, 0))?.check(pool)?;
        Ok(Results::new())
    }

    fn start(&self, site: &Site<'_>) -> Result<Box<dyn Simulation>> {
        start_on_backend!(start, self, site)
    }
}
