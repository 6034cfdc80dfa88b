//! A pass as a chain of kernels around cuFFT. It takes a few lines at a time, so that they stay in the
//! L2 cache between kernels, and so that cuFFT needs little memory whatever their length.
//!
//! The library serves only what the fused kernels cannot hold: lines too long for shared memory, and lengths with
//! large prime factors under the exact propagator, whose filter differs from line to line and so cannot be padded.

use num_complex::Complex;

use super::arguments::{Ahead, GpuScene, LinesLayout, Samples, SceneLayout, ScreenLayout, samples};
use crate::march::{Pass, Stage};
use crate::slabs::{Slabs, pieces};
use halite_base::Result;
use halite_device::cuda::{Cuda, DeviceBuffer, Launch, LibraryFft, Pointer};
use halite_device::{Real, kernels, mirror};

pub const THREADS: usize = 256;
pub const MAX_GRID_HEIGHT: usize = 65_535;
pub const BATCH_BYTES: usize = 16 << 20;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Batch<T> {
    values: Samples<T>,
    first: u32,
    pitch: u32,
}

mirror!(Batch<T> as Batch { values, first, pitch });

kernels! {
    pub struct SampleKernels<T> {
        gather(batch: Batch<T>, lines: LinesLayout, from: Samples<T>),
        scatter(batch: Batch<T>, lines: LinesLayout, to: Samples<T>, transposes: u32),
        filter(batch: Batch<T>, factors: Samples<T>),
        propagate_both(batch: Batch<T>, lines: LinesLayout, scene: SceneLayout, distance: f64),
        transmit(batch: Batch<T>, lines: LinesLayout, scene: SceneLayout, screen: ScreenLayout<T>),
        screens_ahead(to: Samples<T>, ahead: Ahead, scene: SceneLayout, starts: Pointer<u32>, run_length: usize),
        project(to: Samples<T>, lines: LinesLayout, scene: SceneLayout, starts: Pointer<u32>, run_length: usize),
        block_means(from: Samples<T>, lines: LinesLayout, along: u32, across: u32, means: Pointer<T>),
    }
}

/// For the lines along one axis.
pub struct Batched<T> {
    slabs: Slabs,
    along: usize,
    /// The length of the transforms.
    pitch: usize,
    values: DeviceBuffer<Complex<T>>,
    transform: Option<LibraryFft>,
}

impl<T: Real> Batched<T> {
    /// Without a `pitch` it does not transform.
    pub fn new(cuda: &Cuda, slabs: Slabs, along: usize, pitch: Option<usize>) -> Result<Self> {
        let (length, own) = (pitch.unwrap_or(slabs.shape[along]), slabs.own(along).len().max(1));
        let most_lines = (BATCH_BYTES / (length * 2 * size_of::<T>())).clamp(1, MAX_GRID_HEIGHT);
        let lines = own.div_ceil(own.div_ceil(most_lines));
        let values = DeviceBuffer::zeros(cuda, lines * length)?;
        let transform = pitch.map(|length| LibraryFft::new(cuda, T::PRECISION, length, lines)).transpose()?;
        Ok(Self { slabs, along, pitch: length, values, transform })
    }

    pub fn run(
        &self,
        kernels: &SampleKernels<T>,
        scene: &mut GpuScene<T>,
        pass: &Pass,
        planes: [&DeviceBuffer<T>; 2],
    ) -> Result<()> {
        let (&Self { slabs, along, pitch, .. }, stages) = (self, [pass.opening, pass.closing]);
        assert_eq!((pass.along, scene.host.window.shape), (along, slabs.shape));
        let filters =
            scene.filters(along, stages, &|scene, distance| scene.filter(along, distance, pitch))?;
        let ([from, to], lines) =
            (planes.map(|plane| samples(&slabs, plane)), LinesLayout::of(&slabs, along));
        let (stream, layout, screen) = (scene.cuda.stream(), scene.layout, scene.screen(pass));
        let transform = |is_forward| {
            self.transform
                .as_ref()
                .expect("a pass that transforms has a plan")
                .launch(&self.values, is_forward)
        };
        for own in pieces(0..slabs.own(along).len(), self.values.len() / pitch) {
            let batch = Batch { values: self.values.pointer(), first: own.start as u32, pitch: pitch as u32 };
            let grid = Launch { blocks: [pitch.div_ceil(THREADS), own.len()], threads: [THREADS, 1] };
            // SAFETY: the grid covers some of the planes' lines, and no more than the batch holds. A filter has
            // `pitch` factors, and the scene's tables are those of this window.
            unsafe {
                let run = |stage, filter| {
                    match stage {
                        Stage::Nothing => return Ok(()),
                        Stage::Forward => return transform(true),
                        Stage::Inverse => {}
                        Stage::Propagate(_) => {
                            transform(true)?;
                            kernels.filter.launch(stream, grid, (batch, filter))?;
                        }
                        Stage::PropagateBoth(half_slices) => {
                            let distance = scene.host.window.distance(half_slices);
                            transform(true)?;
                            kernels.propagate_both.launch(stream, grid, (batch, lines, layout, distance))?;
                        }
                    }
                    transform(false)
                };
                kernels.gather.launch(stream, grid, (batch, lines, from))?;
                run(pass.opening, filters[0])?;
                if pass.screen.is_some() || pass.closing != Stage::Nothing {
                    kernels.transmit.launch(stream, grid, (batch, lines, layout, screen))?;
                }
                run(pass.closing, filters[1])?;
                kernels.scatter.launch(stream, grid, (batch, lines, to, pass.transposes.into()))?;
            }
        }
        Ok(())
    }
}
