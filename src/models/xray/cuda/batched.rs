//! A pass as a chain of kernels around cuFFT. It takes a few lines at a time, so that they stay in the
//! L2 cache between kernels, and so that cuFFT needs little memory whatever their length.

use std::rc::Rc;

use num_complex::Complex;

use super::arguments::{GpuScene, LinesLayout};
use super::{MAX_GRID_HEIGHT, THREADS, upload};
use crate::backend::Filters;
use crate::march::{Pass, Stage};
use halite_base::Result;
use halite_device::Real;
use halite_device::cuda::{Address, Argument, Cuda, DeviceBuffer, Kernel, Launch, LibraryFft, Module};
use halite_grid::Sheet;

const BATCH_BYTES: usize = 16 << 20;

#[repr(C)]
#[derive(Clone, Copy)]
struct BatchLayout {
    values: Address,
    first: u32,
    pitch: u32,
}

/// For the lines along one axis.
pub struct Batched<T> {
    /// The length of the transforms.
    pitch: usize,
    lines: usize,
    values: DeviceBuffer<Complex<T>>,
    transform: Option<LibraryFft>,
    pub filters: Filters<DeviceBuffer<Complex<T>>>,
    gather: Kernel,
    scatter: Kernel,
    filter: Kernel,
    carry_both: Kernel,
    transmit: Kernel,
}

impl<T: Real> Batched<T> {
    /// Without a `pitch` it does not transform.
    pub fn new(
        cuda: &Cuda,
        module: &Rc<Module>,
        sheet: &Sheet,
        along: usize,
        pitch: Option<usize>,
    ) -> Result<Self> {
        let (length, own) = (pitch.unwrap_or(sheet.shape[along]), sheet.own(along).len().max(1));
        let lines = own
            .div_ceil(own.div_ceil((BATCH_BYTES / (length * 2 * size_of::<T>())).clamp(1, MAX_GRID_HEIGHT)));
        Ok(Self {
            pitch: length,
            lines,
            values: DeviceBuffer::zeros(cuda, lines * length)?,
            transform: pitch.map(|length| LibraryFft::new(cuda, T::PRECISION, length, lines)).transpose()?,
            filters: Filters::default(),
            gather: module.kernel("gather")?,
            scatter: module.kernel("scatter")?,
            filter: module.kernel("filter")?,
            carry_both: module.kernel("carry_both")?,
            transmit: module.kernel("transmit")?,
        })
    }

    pub fn run(
        &mut self,
        cuda: &Cuda,
        scene: &GpuScene<T>,
        sheet: &Sheet,
        pass: &Pass,
        [from, to]: [Address; 2],
    ) -> Result<()> {
        let (along, pitch, values) = (pass.along, self.pitch, self.values.address());
        let filters = self.filters.of([pass.opening, pass.closing], |distance| {
            upload(cuda, scene.host.filter(along, distance, pitch))
        })?;
        let filters = filters.map(|filter| filter.map_or(Address::NULL, DeviceBuffer::address));
        let (screen, lines, turns) = (
            scene.screen(&pass.screen.unwrap_or_default(), along),
            LinesLayout::of(sheet, along),
            u32::from(pass.turns),
        );
        let transform = |is_forward| {
            #[allow(unsafe_code)]
            // SAFETY: the plan was made for these lines.
            unsafe {
                self.transform.as_ref().expect("a pass that transforms has a plan").launch(values, is_forward)
            }
        };
        let count = sheet.own(along).len();
        for first in (0..count).step_by(self.lines) {
            let batch = BatchLayout { values, first: first as u32, pitch: pitch as u32 };
            let shape = Launch {
                blocks: [pitch.div_ceil(THREADS), self.lines.min(count - first)],
                threads: [THREADS, 1],
            };
            let launch = |kernel: &Kernel, arguments: &mut [Argument<'_>]| {
                kernel.launch(&cuda.stream, shape, arguments)
            };
            let run = |stage, filter: Address| match stage {
                Stage::Nothing => Ok(()),
                Stage::Forward | Stage::Inverse => transform(stage == Stage::Forward),
                Stage::Carry(_) => {
                    transform(true)?;
                    launch(&self.filter, &mut [(&batch).into(), (&filter).into()])?;
                    transform(false)
                }
                Stage::CarryBoth(half_slices) => {
                    let distance = half_slices as f64 * scene.host.window.thickness / 2.0;
                    transform(true)?;
                    launch(
                        &self.carry_both,
                        &mut [(&batch).into(), (&lines).into(), (&scene.layout).into(), (&distance).into()],
                    )?;
                    transform(false)
                }
            };
            launch(&self.gather, &mut [(&batch).into(), (&lines).into(), (&from).into()])?;
            run(pass.opening, filters[0])?;
            if pass.screen.is_some() || pass.closing != Stage::Nothing {
                launch(
                    &self.transmit,
                    &mut [(&batch).into(), (&lines).into(), (&scene.layout).into(), (&screen).into()],
                )?;
            }
            run(pass.closing, filters[1])?;
            launch(&self.scatter, &mut [(&batch).into(), (&lines).into(), (&to).into(), (&turns).into()])?;
        }
        Ok(())
    }
}
