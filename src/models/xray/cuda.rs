//! The passes on a GPU: fused where a line fits in a thread block, and else through cuFFT.

mod arguments;
mod batched;
mod fused;
mod radices;

use std::ops::Deref;
use std::sync::Arc;

use num_complex::{Complex, Complex64};

use self::arguments::{GpuScene, LinesLayout, program};
use self::batched::Batched;
use self::fused::Fused;
use super::backend::{Backend, Filters, block_counts};
use super::march::{Method, Pass, Stage};
use super::params::Params;
use super::physics::Library;
use super::scene::Scene;
use halite_base::Result;
use halite_device::cpu::{Cpu, HostBuffer};
use halite_device::cuda::{Cuda, DeviceBuffer, Kernel, Launch, Module, launch};
use halite_device::{Device, Real};
use halite_grid::{Sheet, X};
use halite_numerics::Lines;
use halite_numerics::fourier::{Spectral, convolution_length, rounded};

const THREADS: usize = 256;
const MAX_GRID_HEIGHT: usize = 65_535;
/// Set to 1, it sends all lines through cuFFT, for tests and comparisons.
const LIBRARY_SWITCH: &str = "HALITE_CUFFT_ONLY";

pub struct Sweeps<T> {
    cuda: Cuda,
    /// For each axis that has lines.
    routes: Vec<(Option<Fused<T>>, Batched<T>)>,
    project: Kernel,
    block_means: Kernel,
    voxels: DeviceBuffer<f64>,
    scene: Option<GpuScene<T>>,
}

fn upload<T: Real>(cuda: &Cuda, table: Vec<Complex64>) -> Result<DeviceBuffer<Complex<T>>> {
    DeviceBuffer::holding(cuda, &table.into_iter().map(rounded).collect::<Vec<_>>())
}

impl<T: Spectral> Backend<T> for Sweeps<T> {
    type Device = Cuda;
    /// So that a turned store fills a sector of 32 bytes.
    const TILE: usize = 16 / size_of::<T>();
    const BATCH_UPDATES: usize = 1 << 32;

    fn new(lines: &Lines<Cuda, T>, params: &Params, library: &Library) -> Result<Self> {
        let (cuda, sheet, method) = (&lines.device, &lines.sheet, Method::of(params));
        let module = Module::load(cuda, &program::<T>("xray/samples.cu", params, library))?;
        let route = |along: usize| {
            let may_fuse = matches!(method, Method::Alternating | Method::Flat)
                && std::env::var_os(LIBRARY_SWITCH).is_none_or(|value| value != "1");
            let fused =
                may_fuse.then(|| Fused::new(cuda, sheet, along, params, library)).transpose()?.flatten();
            let pitch = match method {
                Method::Straight => None,
                Method::Spectral => Some(sheet.shape[along]),
                _ => fused.is_none().then(|| convolution_length(sheet.shape[along], 1)),
            };
            Ok((fused, Batched::new(cuda, &module, sheet, along, pitch)?))
        };
        Ok(Self {
            cuda: cuda.clone(),
            routes: (0..if matches!(method, Method::Flat | Method::Straight) { 1 } else { 2 })
                .map(route)
                .collect::<Result<_>>()?,
            project: module.kernel("project")?,
            block_means: module.kernel("block_means")?,
            voxels: DeviceBuffer::holding(cuda, &library.voxels)?,
            scene: None,
        })
    }

    fn set_scene(&mut self, scene: &Arc<Scene>) -> Result<()> {
        for (fused, batched) in &mut self.routes {
            fused
                .iter_mut()
                .map(|fused| &mut fused.filters)
                .chain([&mut batched.filters])
                .for_each(|filters| *filters = Filters::default());
        }
        self.scene = Some(GpuScene::new(&self.cuda, scene, self.voxels.address())?);
        Ok(())
    }

    fn pass(
        &mut self,
        lines: &mut Lines<Cuda, T>,
        pass: &Pass,
        from: Option<&DeviceBuffer<T>>,
        to: &mut DeviceBuffer<T>,
    ) -> Result<()> {
        let scene = self.scene.as_ref().expect("a march starts with its scene");
        let planes = [from.unwrap_or(to).address(), to.address()];
        match &mut self.routes[pass.along] {
            (Some(fused), _) if [pass.opening, pass.closing] != [Stage::Nothing; 2] => {
                fused.run(&self.cuda, scene, &lines.sheet, pass, planes)
            }
            (_, batched) => batched.run(&self.cuda, scene, &lines.sheet, pass, planes),
        }?;
        if pass.turns { lines.finish_transpose(to) } else { Ok(()) }
    }

    fn project(&mut self, lines: &Lines<Cuda, T>, to: &mut DeviceBuffer<T>) -> Result<()> {
        let (scene, sheet) = (self.scene.as_ref().expect("a march starts with its scene"), &lines.sheet);
        let (to, rows, starts) = (to.address(), LinesLayout::of(sheet, X), scene.list_starts.address());
        let blocks = Launch {
            blocks: [sheet.own(X).len(), sheet.shape[X].div_ceil(THREADS).min(MAX_GRID_HEIGHT)],
            threads: [THREADS, 1],
        };
        launch!(self.project, &self.cuda.stream, blocks; to, rows, scene.layout, starts, scene.host.run_length)
    }

    fn block_means(
        &mut self,
        lines: &Lines<Cuda, T>,
        (plane, along): (&DeviceBuffer<T>, usize),
        block: [usize; 2],
        (to, start): (&mut DeviceBuffer<T>, usize),
    ) -> Result<()> {
        let (from, layout, means) = (plane.address(), LinesLayout::of(&lines.sheet, along), to.at(start));
        let [in_line, across] = [along, 1 - along].map(|axis| block[axis] as u32);
        let blocks = Launch::over(block_counts(&lines.sheet, along, block).iter().product(), THREADS);
        launch!(self.block_means, &self.cuda.stream, blocks; from, layout, in_line, across, means)
    }

    fn on_host<'a>(
        lines: &Lines<Cuda, T>,
        plane: &'a DeviceBuffer<T>,
        cpu: &Cpu,
    ) -> Result<impl Deref<Target = [T]> + use<'a, T>> {
        let sheet = Sheet { tile: 1, ..lines.sheet };
        let mut copy: HostBuffer<T> = cpu.zeros(2 * sheet.stored())?;
        for rows in lines.lots(X) {
            let values = lines.read(plane, X, &rows)?;
            rows.zip(values.chunks(sheet.shape[X]))
                .for_each(|(row, line)| sheet.store(&mut copy, X, row, line));
        }
        Ok(copy)
    }
}
