//! A spectrum's batches on a GPU: a kernel for each step of the program, with threads across the lines.

#![allow(unsafe_code)]

use num_complex::Complex64;

use super::layout::{Batch, Layout, Packing};
use super::line::{LineProgram, Mix, Tap};
use super::transformer::{HasTransformer, Lines, Transformer};
use halite_base::Result;
use halite_device::Real;
use halite_device::cuda::{Cuda, DeviceBuffer, Launch, Pointer, Program, Stream};
use halite_grid::View;

const THREADS: usize = 256;

type Samples = Pointer<Complex64>;

halite_device::kernels! {
    struct Steps<T> {
        pack(from: Pointer<T>, packing: Packing, ramp: Samples, batch: Batch, to: Samples),
        mix(from: Samples, to: Samples, width: u32, samples: u32, taps: Pointer<Tap>, terms: u32),
        four_point_stage(from: Samples, to: Samples, width: u32, length: u32, radix: u32, done: u32, roots: Samples),
        stage(from: Samples, to: Samples, width: u32, length: u32, radix: u32, done: u32, roots: Samples),
        unpack(from: Samples, batch: Batch, to: Pointer<T>),
    }
}

struct GpuMix {
    taps: DeviceBuffer<Tap>,
    terms: usize,
    /// The samples that it reads from.
    reach: usize,
}

struct GpuProgram {
    entries: Vec<GpuMix>,
    stages: Vec<[usize; 2]>,
    roots: DeviceBuffer<Complex64>,
    exits: Vec<GpuMix>,
}

impl GpuProgram {
    fn new(cuda: &Cuda, LineProgram { entries, stages, roots, exits }: LineProgram) -> Result<Self> {
        let upload = |Mix { taps, terms }| {
            let reach = taps.iter().map(|tap| tap.sample + 1).max().unwrap_or(0);
            Ok(GpuMix { taps: DeviceBuffer::holding(cuda, &taps)?, terms, reach })
        };
        let [entries, exits] =
            [entries, exits].map(|list| list.into_iter().map(upload).collect::<Result<_>>());
        Ok(Self { entries: entries?, stages, roots: DeviceBuffer::holding(cuda, &roots)?, exits: exits? })
    }
}

pub struct GpuTransformer<T: Real> {
    stream: Stream,
    steps: Steps<T>,
    programs: Vec<GpuProgram>,
    ramp: DeviceBuffer<Complex64>,
    work: [Lines<Cuda>; 2],
}

impl HasTransformer for Cuda {
    type Transformer<T: Real> = GpuTransformer<T>;
}

/// The start of `lines`, which must hold `samples` of each line of a batch, and few enough for 32-bit indices.
fn checked(lines: &Lines<Cuda>, samples: usize, batch: &Batch) -> Samples {
    assert!(samples.saturating_mul(batch.width) <= (lines.len() / 2).min(u32::MAX as usize - THREADS));
    lines.pointer().cast()
}

/// A thread for each sample of a batch, whose lines must lie within `length` values of a field.
fn over_field(batch: &Batch, length: usize) -> Launch {
    let starts = View { start: batch.start, row: batch.inner_stride, plane: batch.outer_stride };
    let starts_end = starts.end([1, batch.inner, batch.lines.div_ceil(batch.inner)]);
    let span = batch.samples.saturating_sub(1).saturating_mul(batch.sample_stride);
    let has_samples = batch.lines > 0 && batch.samples > 0;
    assert!(batch.samples <= batch.share && (!has_samples || starts_end.saturating_add(span) <= length));
    Launch::over(batch.ranks * batch.samples * batch.width, THREADS)
}

impl<T: Real> GpuTransformer<T> {
    fn mix(&self, mix: &GpuMix, batch: &Batch, from: &Lines<Cuda>, to: &Lines<Cuda>) -> Result<()> {
        let samples = mix.taps.len() / mix.terms;
        let (from, to) = (checked(from, mix.reach, batch), checked(to, samples, batch));
        let arguments = (from, to, batch.width as u32, samples as u32, mix.taps.pointer(), mix.terms as u32);
        // SAFETY: `from` has every sample that a tap names, and `to` has room for all that the taps make.
        unsafe {
            self.steps.mix.launch(&self.stream, Launch::over(samples * batch.width, THREADS), arguments)
        }
    }
}

impl<T: Real> Transformer<Cuda, T> for GpuTransformer<T> {
    fn new(cuda: &Cuda, layout: &Layout) -> Result<Self> {
        let programs = layout.axes().map(|axis| GpuProgram::new(cuda, layout.program(axis)));
        let programs = programs.collect::<Result<Vec<_>>>()?;
        let values = layout.axes().map(|axis| 2 * programs[axis].roots.len() * layout.width(axis)).max();
        let work = || DeviceBuffer::zeros(cuda, values.unwrap_or(0));
        Ok(Self {
            stream: cuda.stream().clone(),
            steps: Steps::load(cuda, Program::new::<T>("spectrum.cu"))?,
            programs,
            ramp: DeviceBuffer::zeros(cuda, 2 << layout.fine_bits())?,
            work: [work()?, work()?],
        })
    }

    fn set_ramp(&mut self, ramp: Vec<Complex64>) -> Result<()> {
        self.ramp.upload(0, &ramp)
    }

    fn pack(
        &self,
        from: &DeviceBuffer<T>,
        packing: Packing,
        batch: &Batch,
        to: &mut Lines<Cuda>,
    ) -> Result<()> {
        let Packing { first_mode, first_row, width, fine_bits, .. } = packing;
        if fine_bits > 0 {
            let powers = (width / 2).saturating_mul(first_row.saturating_add(batch.samples));
            assert!(first_mode.saturating_add(batch.lines.div_ceil(batch.inner)) <= width);
            assert!(self.ramp.len() == 2 << fine_bits && powers >> fine_bits < 1 << fine_bits);
        }
        let to = checked(to, batch.ranks.saturating_mul(batch.share), batch);
        let launch = over_field(batch, from.len() / (1 + usize::from(packing.is_complex)));
        let arguments = (from.pointer(), packing, self.ramp.pointer(), *batch, to);
        // SAFETY: both buffers hold the batch, and the ramp has the power of each of its modes and rows.
        unsafe { self.steps.pack.launch(&self.stream, launch, arguments) }
    }

    fn transform(&self, axis: usize, exit: usize, batch: &Batch, lines: &mut Lines<Cuda>) -> Result<()> {
        let GpuProgram { entries, stages, roots, exits } = &self.programs[axis];
        let (length, width) = (roots.len(), batch.width);
        let (mut line, mut work) = (&*lines, self.work.each_ref());
        let mut advance = || {
            work.reverse();
            [std::mem::replace(&mut line, work[0]), work[0]]
        };
        for entry in entries {
            let [from, to] = advance();
            self.mix(entry, batch, from, to)?;
            for &[radix, done] in stages {
                let (kernel, threads) = if radix == 4 {
                    (&self.steps.four_point_stage, length / 4)
                } else {
                    (&self.steps.stage, length)
                };
                let [from, to] = advance().map(|lines| checked(lines, length, batch));
                let arguments =
                    (from, to, width as u32, length as u32, radix as u32, done as u32, roots.pointer());
                // SAFETY: a stage of this program reaches `length` roots, and that many samples of each line.
                unsafe { kernel.launch(&self.stream, Launch::over(threads * width, THREADS), arguments) }?;
            }
        }
        self.mix(&exits[exit], batch, line, lines)
    }

    fn unpack(&self, from: &Lines<Cuda>, batch: &Batch, to: &mut DeviceBuffer<T>) -> Result<()> {
        let from = checked(from, batch.ranks.saturating_mul(batch.share), batch);
        let launch = over_field(batch, to.len() / 2);
        // SAFETY: both buffers hold the batch.
        unsafe { self.steps.unpack.launch(&self.stream, launch, (from, *batch, to.pointer())) }
    }
}
