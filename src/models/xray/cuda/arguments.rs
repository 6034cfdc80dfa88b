//! The scene on the GPU, and the twins of the kernels' argument types.

use std::sync::Arc;

use bytemuck::{Zeroable, cast};
use num_complex::{Complex, Complex64};

use crate::kernels::Filters;
use crate::march::{Pass, Stage};
use crate::params::{Object, Params};
use crate::physics::{Body, Window};
use crate::scene::Scene;
use crate::slabs::Slabs;
use halite_base::Result;
use halite_case::FieldKind;
use halite_device::cuda::{Cuda, DeviceBuffer, Pointer, Program};
use halite_device::{Real, mirror};
use halite_numerics::fourier::rounded;

pub type Samples<T> = Pointer<Complex<T>>;

/// A source file, specialized for those of a case's objects that it must know: all, or none.
pub fn program<T: Real>(source: &'static str, params: &Params, objects: &[Object]) -> Program {
    let mut formulas = String::from(
        "__device__ __noinline__ double formula(int number, double x, double y, double z) {\nswitch (number) {\n",
    );
    for (number, formula) in (1..).zip(objects.iter().flat_map(Object::formulas)) {
        formulas += &format!("case {number}: {{\n{}\n}}\n", formula.to_cuda());
    }
    let bits = |is_kind: fn(&FieldKind) -> bool| {
        let has = |which: usize| {
            objects.iter().any(|it| it.fields()[which].is_some_and(|field| is_kind(&field.kind)))
        };
        (0..3).map(|which| i64::from(has(which)) << which).sum::<i64>()
    };
    let changes = |object: &Object| params.scan.points.iter().any(|point| object.changes_along_rays(point));
    let rays = if objects.is_empty() { [1; 2] } else { params.rays };
    let samples = params.samples.filter(|_| objects.iter().any(Object::varies));
    Program::new::<T>(source)
        .with_generated("formulas.cuh", formulas + "}\nreturn 0;\n}\n")
        .contracted()
        .define("ONE_BODY", objects.len() <= 1)
        .define("VOXELS", bits(|kind| matches!(kind, FieldKind::File(_))))
        .define("FORMULAS", bits(|kind| matches!(kind, FieldKind::Formula(_))))
        .define("ZONES", objects.iter().any(|object| object.zones > 0))
        .define("ADAPTS", objects.iter().filter(|object| object.varies()).any(changes))
        .define("TRACED", objects.iter().any(Object::is_traced))
        .define("RAYS_X", rays[0] as i64)
        .define("RAYS_Y", rays[1] as i64)
        .define("SAMPLES", samples.unwrap_or(0) as i64)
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
        voxels: Pointer<u8>,
        interval_starts: Pointer<u32>,
        intervals: Pointer<Complex64>,
        only: Body,
    }

    pub struct ScreenLayout<T> as Screen {
        span: [f64; 2],
        exponent: [f64; 2],
        outside: [f64; 2],
        pub inside: [f64; 2],
        damping_along: Pointer<T>,
        damping_across: Pointer<T>,
        first: u32,
        pub count: u32,
        pub factors: Pointer<Complex<T>>,
        pub footprint: Footprint,
    }
}

mirror! {
    /// The samples of a rank's lines that any body may touch, along x and y.
    #[derive(Default)]
    pub struct Footprint as Footprint {
        pub first: [u32; 2],
        pub counts: [u32; 2],
    }

    /// The slices of a table. Each has `pitch` factors, which lie line by line.
    #[derive(Default)]
    pub struct Ahead as Ahead {
        /// For lines along x and along y.
        pub footprints: [Footprint; 2],
        pub pitch: usize,
        pub first_slice: usize,
        pub first_along: usize,
        /// 1 if the lines change their axis from slice to slice.
        pub alternates: usize,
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
    /// Where each ray's intervals start, and their ends in pairs.
    intervals: (DeviceBuffer<u32>, DeviceBuffer<Complex64>),
}

impl<T: Real> GpuScene<T> {
    /// It takes over the tables of the `last` scene that still hold.
    pub fn new(
        cuda: &Cuda,
        scene: &Arc<Scene>,
        voxels: &DeviceBuffer<u8>,
        last: Option<Self>,
    ) -> Result<Self> {
        assert_eq!(voxels.len(), scene.fields.layout.bytes());
        let (filters, intervals) = last.map_or((None, None), |Self { host, filters, intervals, .. }| {
            (
                (host.k == scene.k).then_some(filters),
                Arc::ptr_eq(&host.intervals, &scene.intervals).then_some(intervals),
            )
        });
        let upload_intervals = || {
            let (starts, ends) = (&scene.intervals.starts, bytemuck::cast_slice(&scene.intervals.ends));
            Ok((DeviceBuffer::holding(cuda, starts)?, DeviceBuffer::holding(cuda, ends)?))
        };
        let intervals = intervals.map_or_else(upload_intervals, Ok)?;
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
            layout: SceneLayout {
                window,
                k,
                background: cast(background),
                bodies,
                listed,
                voxels,
                interval_starts: intervals.0.pointer(),
                intervals: intervals.1.pointer(),
                only,
            },
            list_starts: DeviceBuffer::holding(cuda, &scene.list_starts)?,
            damping,
            filters: filters.unwrap_or(Filters::NONE),
            _lists: lists,
            intervals,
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
            factors: Pointer::NULL,
            footprint: Footprint::default(),
        }
    }
}
