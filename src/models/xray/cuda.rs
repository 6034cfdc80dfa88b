//! The passes on a GPU: fused where a line fits in a thread block, and else through cuFFT.

#![allow(unsafe_code)]

mod arguments;
mod batched;
mod fused;
mod radices;
mod screens;
mod sweeps;

use std::ops::Range;
use std::sync::Arc;

use num_complex::Complex64;

use self::arguments::{GpuScene, LinesLayout, program, samples};
use self::batched::{Batched, MAX_GRID_HEIGHT, SampleKernels, THREADS};
use self::fused::Fused;
use self::screens::Screens;
pub use self::screens::{AHEAD_BYTES, are_tabled};
use self::sweeps::Sweeper;
use super::fourier::convolution_length;
use super::kernels::{Kernels, Operand, Target};
use super::lines::Lines;
use super::loading;
use super::march::{Method, Pass, Stage};
use super::params::Params;
use super::physics::Fields;
use super::scene::Scene;
use super::sweep::{Sweep, View};
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::{HostBuffer, Pool};
use halite_device::cuda::{Cuda, DeviceBuffer, Launch};
use halite_grid::X;

/// Set to 1, it sends all lines through cuFFT, for tests and comparisons.
const LIBRARY_SWITCH: &str = "HALITE_CUFFT_ONLY";

pub struct CudaKernels<T: Real> {
    cuda: Cuda,
    kernels: SampleKernels<T>,
    /// For each axis that has lines.
    routes: Vec<(Option<Fused<T>>, Batched<T>)>,
    block: [usize; 2],
    voxels: DeviceBuffer<u8>,
    screens: Option<Screens<T>>,
    sweeper: Sweeper<T>,
    scene: Option<GpuScene<T>>,
}

impl<T: Real> Kernels<Cuda, T> for CudaKernels<T> {
    /// So that a transposed store fills a sector of 32 bytes.
    const TILE: usize = 16 / size_of::<T>();
    const BATCH_UPDATES: usize = 1 << 32;

    fn new(lines: &Lines<Cuda, T>, params: &Params, pool: &Pool) -> Result<(Self, Fields)> {
        let (cuda, slabs, method) = (&lines.device, lines.slabs, Method::of(params));
        let (voxels, layout) = loading::load(cuda, params, pool)?;
        let fields = Fields::new(params, layout, HostBuffer::zeros(0)?);
        let kernels = SampleKernels::load(cuda, program::<T>("xray/samples.cu", params, &params.objects))?;
        let may_fuse =
            method != Method::Straight && std::env::var_os(LIBRARY_SWITCH).is_none_or(|value| value != "1");
        let mut routes = Vec::new();
        for along in 0..if matches!(method, Method::Flat | Method::Straight) { 1 } else { 2 } {
            let fused = if may_fuse { Fused::new(cuda, slabs, along, params)? } else { None };
            let pitch = match method {
                Method::Straight => None,
                _ if fused.is_some() => None,
                Method::Spectral => Some(slabs.shape[along]),
                _ => Some(convolution_length(slabs.shape[along], 1)),
            };
            routes.push((fused, Batched::new(cuda, slabs, along, pitch)?));
        }
        let has_tables = are_tabled(params) && routes.iter().any(|route| route.0.is_some());
        let screens = has_tables.then(|| Screens::new(cuda, slabs, params)).transpose()?;
        let (block, sweeper) = (params.downsample, Sweeper::new(cuda)?);
        Ok((
            Self { cuda: cuda.clone(), kernels, routes, block, voxels, screens, sweeper, scene: None },
            fields,
        ))
    }

    fn set_scene(&mut self, scene: &Arc<Scene>) -> Result<()> {
        self.screens.iter_mut().for_each(|screens| screens.set_scene(scene));
        self.scene = Some(GpuScene::new(&self.cuda, scene, &self.voxels, self.scene.take())?);
        Ok(())
    }

    fn pass(
        &mut self,
        _: &Lines<Cuda, T>,
        pass: &Pass,
        from: Option<&DeviceBuffer<T>>,
        to: &mut DeviceBuffer<T>,
    ) -> Result<()> {
        let scene = self.scene.as_mut().expect("a march starts with its scene");
        let planes = [from.unwrap_or(to), to];
        match &self.routes[pass.along] {
            (Some(fused), _) if [pass.opening, pass.closing] != [Stage::Nothing; 2] => {
                let mut screen = scene.screen(pass);
                if let Some(screens) = &mut self.screens {
                    screens.add_to(&mut screen, &self.kernels, scene, pass)?;
                }
                fused.run(scene, pass, screen, planes)
            }
            (_, batched) => batched.run(&self.kernels, scene, pass, planes),
        }
    }

    fn sweep(
        &mut self,
        sweep: &Sweep<'_>,
        from: Operand<'_, Cuda, T>,
        to: Target<'_, Cuda, T>,
    ) -> Result<()> {
        self.sweeper.run(sweep, from, to)
    }

    fn fill(
        &mut self,
        lines: &Lines<Cuda, T>,
        profiles: &[Vec<Complex64>; 2],
        to: &mut DeviceBuffer<T>,
    ) -> Result<()> {
        self.sweeper.fill(&lines.slabs, profiles, to)
    }

    fn view(
        &self,
        lines: &Lines<Cuda, T>,
        from: &DeviceBuffer<T>,
        rows: Range<usize>,
        view: Option<View>,
        to: &mut DeviceBuffer<f64>,
    ) -> Result<()> {
        self.sweeper.view(&lines.slabs, from, rows, view, to)
    }

    fn accumulate(
        &self,
        lines: &Lines<Cuda, T>,
        from: &DeviceBuffer<T>,
        view: View,
        to: &mut DeviceBuffer<T>,
        part: usize,
    ) -> Result<()> {
        self.sweeper.accumulate(&lines.slabs, from, view, to, part)
    }

    fn project(&self, lines: &Lines<Cuda, T>, to: &mut DeviceBuffer<T>) -> Result<()> {
        let (scene, slabs) = (self.scene.as_ref().expect("a march starts with its scene"), &lines.slabs);
        let blocks = [slabs.own(X).len(), slabs.shape[X].div_ceil(THREADS).min(MAX_GRID_HEIGHT)];
        let (rows, starts) = (LinesLayout::of(slabs, X), scene.list_starts.pointer());
        let arguments = (samples(slabs, to), rows, scene.layout, starts, scene.host.run_length);
        let launch = Launch { blocks, threads: [THREADS, 1] };
        // SAFETY: each block writes one of the plane's rows, and the scene lists bodies for every run of slices.
        unsafe { self.kernels.project.launch(self.cuda.stream(), launch, arguments) }
    }

    fn block_means(
        &self,
        Lines { slabs, .. }: &Lines<Cuda, T>,
        plane: &DeviceBuffer<T>,
        along: usize,
        to: &mut DeviceBuffer<T>,
        start: usize,
    ) -> Result<()> {
        let [in_line, across] = [along, 1 - along].map(|axis| self.block[axis] as u32);
        let count = slabs.coarse_counts(along, self.block).iter().product();
        assert!(start + 3 * count <= to.len());
        let arguments = (samples(slabs, plane), LinesLayout::of(slabs, along), in_line, across, to.at(start));
        // SAFETY: the kernel reads the plane's lines and writes three values for each block, which were checked to
        // fit. The host downloads only other slots of the ring meanwhile.
        unsafe {
            self.kernels.block_means.launch(self.cuda.stream(), Launch::over(count, THREADS), arguments)
        }
    }
}
