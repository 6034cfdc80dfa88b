//! The scene on the GPU, and the twins of the kernels' argument types.

use std::sync::Arc;

use bytemuck::Zeroable;
use num_complex::Complex64;

use crate::march::Screen;
use crate::params::{Object, Params};
use crate::physics::{Body, Library, Window};
use crate::scene::Scene;
use halite_base::Result;
use halite_device::Real;
use halite_device::cuda::{Address, Cuda, DeviceBuffer, Program};
use halite_grid::Sheet;

/// A source file, specialized for a case's objects.
pub fn program<T: Real>(source: &'static str, params: &Params, library: &Library) -> Program {
    let cases = (1..)
        .zip(&library.formulas)
        .map(|(number, formula)| format!("case {number}: {{\n{}\n}}\n", formula.to_cuda()));
    let formulas = format!(
        "__device__ __noinline__ double formula(int number, double x, double y, double z) {{\nswitch (number) {{\n{}}}\nreturn 0;\n}}\n",
        cases.collect::<String>()
    );
    Program::new::<T>(source)
        .with_generated("formulas.cuh", formulas)
        .contracted()
        .define("ONE_BODY", params.objects.len() <= 1)
        .define("VARIES", params.objects.iter().any(Object::varies))
        .define("RAYS_X", params.rays[0] as i64)
        .define("RAYS_Y", params.rays[1] as i64)
        .define("SAMPLES", params.samples as i64)
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct LinesLayout {
    along: u32,
    length: u32,
    share: u32,
    line_share: u32,
    tile: u32,
    first: u32,
    count: u32,
}

impl LinesLayout {
    pub fn of(sheet: &Sheet, along: usize) -> Self {
        let own = sheet.own(along);
        let [along, length, share, line_share, tile, first, count] = [
            along,
            sheet.shape[along],
            sheet.share[along],
            sheet.share[1 - along],
            sheet.tile,
            own.start,
            own.len(),
        ]
        .map(|n| n as u32);
        Self { along, length, share, line_share, tile, first, count }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct SceneLayout {
    window: Window,
    k: f64,
    background: Complex64,
    bodies: Address,
    listed: Address,
    voxels: Address,
    only: Body,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct ScreenLayout {
    span: [f64; 2],
    exponent: Complex64,
    outside: Complex64,
    inside: Complex64,
    damping: [Address; 2],
    first: u32,
    count: u32,
}

pub struct GpuScene<T> {
    pub host: Arc<Scene>,
    pub layout: SceneLayout,
    pub list_starts: DeviceBuffer<u32>,
    damping: Vec<DeviceBuffer<T>>,
    _lists: (DeviceBuffer<Body>, DeviceBuffer<u32>),
}

impl<T: Real> GpuScene<T> {
    pub fn new(cuda: &Cuda, scene: &Arc<Scene>, voxels: Address) -> Result<Self> {
        let (bodies, listed) =
            (DeviceBuffer::holding(cuda, &scene.bodies)?, DeviceBuffer::holding(cuda, &scene.listed)?);
        let upload = |factors: &Vec<f64>| {
            DeviceBuffer::holding(
                cuda,
                &factors.iter().map(|&factor| T::from_f64(factor)).collect::<Vec<_>>(),
            )
        };
        let Scene { window, k, background, .. } = **scene;
        let only = scene.bodies.first().copied().unwrap_or(Body::zeroed());
        Ok(Self {
            host: scene.clone(),
            layout: SceneLayout {
                window,
                k,
                background,
                bodies: bodies.address(),
                listed: listed.address(),
                voxels,
                only,
            },
            list_starts: DeviceBuffer::holding(cuda, &scene.list_starts)?,
            damping: scene.damping.iter().flatten().map(upload).collect::<Result<_>>()?,
            _lists: (bodies, listed),
        })
    }

    pub fn screen(&self, screen: &Screen, along: usize) -> ScreenLayout {
        let (scene, slice) = (&self.host, screen.objects.unwrap_or(0));
        let (span, exponent) =
            ([slice, slice + 1].map(|slice| scene.window.depth(slice)), scene.exponent(screen));
        let filled = (span[1] - span[0]) * self.layout.only.uniform_contrast(scene.background);
        let list = screen.objects.map_or(0..0, |slice| scene.list_of(slice));
        ScreenLayout {
            span,
            exponent,
            outside: exponent.exp(),
            inside: (exponent - scene.k * filled).exp(),
            damping: [along, 1 - along]
                .map(|axis| if screen.absorbs { self.damping[axis].address() } else { Address::NULL }),
            first: list.start as u32,
            count: list.len() as u32,
        }
    }
}
