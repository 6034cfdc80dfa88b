//! The scene on the GPU, and the twins of the kernels' argument types.

use std::sync::Arc;

use bytemuck::{Zeroable, cast};
use num_complex::{Complex, Complex64};

use crate::kernels::Filters;
use crate::march::{Pass, Stage};
use crate::params::{Object, Params};
use crate::physics::{Body, Fields, Window};
use crate::scene::Scene;
use crate::slabs::Slabs;
use halite_base::Result;
use halite_device::cuda::{Cuda, DeviceBuffer, Pointer, Program};
use halite_device::{Real, mirror};
use halite_numerics::fourier::rounded;

pub type Samples<T> = Pointer<Complex<T>>;

/// A source file, specialized for a case's objects.
pub fn program<T: Real>(source: &'static str, params: &Params, fields: &Fields) -> Program {
    let mut formulas = String::from(
        "__device__ __noinline__ double formula(int number, double x, double y, double z) {\nswitch (number) {\n",
    );
    for (number, formula) in (1..).zip(&fields.formulas) {
        formulas += &format!("case {number}: {{\n{}\n}}\n", formula.to_cuda());
    }
    Program::new::<T>(source)
        .with_generated("formulas.cuh", formulas + "}\nreturn 0;\n}\n")
        .contracted()
        .define("ONE_BODY", params.objects.len() <= 1)
        .define("VARIES", params.objects.iter().any(Object::varies))
        .define("RAYS_X", params.rays[0] as i64)
        .define("RAYS_Y", params.rays[1] as i64)
        .define("SAMPLES", params.samples as i64)
}

pub fn upload<T: Real>(cuda: &Cuda, table: Vec<Complex64>) -> Result<DeviceBuffer<Complex<T>>> {
    DeviceBuffer::holding(cuda, &table.into_iter().map(rounded).collect::<Vec<_>>())
}

/// The start of a plane, which is checked to have all that `slabs` lays out.
pub fn samples<T: Real>(slabs: &Slabs, plane: &DeviceBuffer<T>) -> Samples<T> {
    assert_eq!(plane.len(), 2 * slabs.stored());
    plane.pointer().cast()
}

mirror! {
    pub struct LinesLayout as Lines {
        along: u32,
        length: u32,
        share: u32,
        line_share: u32,
        tile: u32,
        first: u32,
        count: u32,
    }
}

impl LinesLayout {
    pub fn of(slabs: &Slabs, along: usize) -> Self {
        let (first, count) = (slabs.own(along).start as u32, slabs.own(along).len() as u32);
        let [share, line_share] = [along, 1 - along].map(|axis| slabs.share[axis] as u32);
        let (length, tile) = (slabs.shape[along] as u32, slabs.tile as u32);
        Self { along: along as u32, length, share, line_share, tile, first, count }
    }
}

mirror! {
    pub struct SceneLayout as Scene {
        window: Window,
        k: f64,
        background: [f64; 2],
        bodies: Pointer<Body>,
        listed: Pointer<u32>,
        voxels: Pointer<f64>,
        only: Body,
    }

    pub struct ScreenLayout<T> as Screen {
        span: [f64; 2],
        exponent: [f64; 2],
        outside: [f64; 2],
        inside: [f64; 2],
        damping_along: Pointer<T>,
        damping_across: Pointer<T>,
        first: u32,
        count: u32,
    }
}

/// It owns all that its layouts point to, except the voxels, which last as long as the kernels.
pub struct GpuScene<T> {
    pub cuda: Cuda,
    pub host: Arc<Scene>,
    pub layout: SceneLayout,
    pub list_starts: DeviceBuffer<u32>,
    damping: Vec<DeviceBuffer<T>>,
    filters: [Filters<DeviceBuffer<Complex<T>>>; 2],
    _lists: (DeviceBuffer<Body>, DeviceBuffer<u32>),
}

impl<T: Real> GpuScene<T> {
    pub fn new(cuda: &Cuda, scene: &Arc<Scene>, voxels: &DeviceBuffer<f64>) -> Result<Self> {
        assert_eq!(voxels.len(), scene.fields.voxels.len());
        let lists =
            (DeviceBuffer::holding(cuda, &scene.bodies)?, DeviceBuffer::holding(cuda, &scene.listed)?);
        let mut damping = Vec::new();
        for factors in scene.damping.iter().flatten() {
            let factors: Vec<T> = factors.iter().map(|&factor| T::from_f64(factor)).collect();
            damping.push(DeviceBuffer::holding(cuda, &factors)?);
        }
        let Scene { window, k, background, .. } = **scene;
        let (bodies, listed, voxels) = (lists.0.pointer(), lists.1.pointer(), voxels.pointer());
        let only = scene.bodies.first().copied().unwrap_or(Body::zeroed());
        Ok(Self {
            cuda: cuda.clone(),
            host: scene.clone(),
            layout: SceneLayout { window, k, background: cast(background), bodies, listed, voxels, only },
            list_starts: DeviceBuffer::holding(cuda, &scene.list_starts)?,
            damping,
            filters: Filters::NONE,
            _lists: lists,
        })
    }

    /// The filters of the stages that propagate, or else null. `make` must give the same for an axis every time.
    pub fn filters(
        &mut self,
        along: usize,
        stages: [Stage; 2],
        make: &dyn Fn(&Scene, i64) -> Vec<Complex64>,
    ) -> Result<[Samples<T>; 2]> {
        let filters =
            self.filters[along].of(stages, &|distance| upload(&self.cuda, make(&self.host, distance)))?;
        Ok(filters.map(|filter| filter.map_or(Pointer::NULL, DeviceBuffer::pointer)))
    }

    pub fn screen(&self, pass: &Pass) -> ScreenLayout<T> {
        let (scene, screen) = (&self.host, pass.screen.unwrap_or_default());
        let slice = screen.objects.unwrap_or(0);
        let (span, exponent) = (scene.window.span(slice..slice + 1), scene.exponent(&screen));
        let filled = (span[1] - span[0]) * self.layout.only.uniform_contrast(scene.background);
        let list = screen.objects.map_or(0..0, |slice| scene.list_of(slice));
        let damping = |axis: usize| if screen.absorbs { self.damping[axis].pointer() } else { Pointer::NULL };
        ScreenLayout {
            span,
            exponent: cast(exponent),
            outside: cast(exponent.exp()),
            inside: cast((exponent - scene.k * filled).exp()),
            damping_along: damping(pass.along),
            damping_across: damping(1 - pass.along),
            first: list.start as u32,
            count: list.len() as u32,
        }
    }
}
