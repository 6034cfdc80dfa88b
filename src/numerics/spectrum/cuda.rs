//! A spectrum's batches on a GPU: a kernel for each step of the program, with threads across the lines.

use std::marker::PhantomData;

use num_complex::Complex64;

use super::line::{LineProgram, Mix, Tap};
use super::{Batch, HasTransformer, Reading, Transformer};
use halite_base::Result;
use halite_device::Real;
use halite_device::cuda::{Address, Cuda, DeviceBuffer, Kernel, Launch, Module, Program, Stream, launch};

const THREADS: usize = 256;

struct GpuMix {
    taps: DeviceBuffer<Tap>,
    terms: u32,
    samples: usize,
}

struct GpuProgram {
    entries: Vec<GpuMix>,
    stages: Vec<[usize; 2]>,
    roots: DeviceBuffer<Complex64>,
    exits: Vec<GpuMix>,
}

pub struct GpuTransformer<T> {
    stream: Stream,
    programs: Vec<GpuProgram>,
    work: [DeviceBuffer<Complex64>; 2],
    pack: Kernel,
    mix: Kernel,
    four_point_stage: Kernel,
    stage: Kernel,
    unpack: Kernel,
    values: PhantomData<T>,
}

impl HasTransformer for Cuda {
    type Transformer<T: Real> = GpuTransformer<T>;
}

fn over_block(batch: &Batch) -> Launch {
    Launch::over(batch.ranks * batch.samples * batch.width, THREADS)
}

impl<T: Real> Transformer<Cuda, T> for GpuTransformer<T> {
    fn new(cuda: &Cuda, programs: Vec<(LineProgram, usize)>) -> Result<Self> {
        let module = Module::load(cuda, &Program::new::<T>("spectrum.cu"))?;
        let mixes = |mixes: &[Mix]| {
            let upload = |mix: &Mix| {
                Ok(GpuMix {
                    taps: DeviceBuffer::holding(cuda, &mix.taps)?,
                    terms: mix.terms as u32,
                    samples: mix.samples(),
                })
            };
            mixes.iter().map(upload).collect::<Result<Vec<_>>>()
        };
        let upload = |(program, _): &(LineProgram, usize)| {
            let (stages, roots) = (program.stages.clone(), DeviceBuffer::holding(cuda, &program.roots)?);
            Ok(GpuProgram { entries: mixes(&program.entries)?, stages, roots, exits: mixes(&program.exits)? })
        };
        let samples = programs.iter().map(|(program, width)| program.roots.len() * width).max().unwrap_or(0);
        Ok(Self {
            stream: cuda.stream.clone(),
            programs: programs.iter().map(upload).collect::<Result<_>>()?,
            work: [DeviceBuffer::zeros(cuda, samples)?, DeviceBuffer::zeros(cuda, samples)?],
            pack: module.kernel("pack")?,
            mix: module.kernel("mix")?,
            four_point_stage: module.kernel("four_point_stage")?,
            stage: module.kernel("stage")?,
            unpack: module.kernel("unpack")?,
            values: PhantomData,
        })
    }

    fn pack(
        &self,
        from: &DeviceBuffer<T>,
        reading: Reading,
        ramp: &DeviceBuffer<Complex64>,
        batch: &Batch,
        to: &mut DeviceBuffer<f64>,
    ) -> Result<()> {
        launch!(self.pack, &self.stream, over_block(batch); from.address(), reading, ramp.address(), *batch, to.address())
    }

    fn transform(
        &self,
        axis: usize,
        portion: usize,
        batch: &Batch,
        lines: &mut DeviceBuffer<f64>,
    ) -> Result<()> {
        let (program, stream, width) = (&self.programs[axis], &self.stream, batch.width as u32);
        let (roots, length) = (program.roots.address(), program.roots.len());
        let mix = |mix: &GpuMix, from: Address, to: Address| launch!(self.mix, stream, Launch::over(mix.samples * batch.width, THREADS); from, to, width, mix.samples as u32, mix.taps.address(), mix.terms);
        let (mut line, mut work) = (lines.address(), self.work.iter().map(DeviceBuffer::address).cycle());
        let mut advance = || {
            let to = work.next().expect("a cycle has no end");
            (std::mem::replace(&mut line, to), to)
        };
        for entry in &program.entries {
            let (from, to) = advance();
            mix(entry, from, to)?;
            for &[radix, done] in &program.stages {
                let (kernel, threads) =
                    if radix == 4 { (&self.four_point_stage, length / 4) } else { (&self.stage, length) };
                let (from, to) = advance();
                launch!(kernel, stream, Launch::over(threads * batch.width, THREADS); from, to, width, length as u32, radix as u32, done as u32, roots)?;
            }
        }
        mix(&program.exits[portion], line, lines.address())
    }

    fn unpack(&self, from: &DeviceBuffer<f64>, batch: &Batch, to: &mut DeviceBuffer<T>) -> Result<()> {
        launch!(self.unpack, &self.stream, over_block(batch); from.address(), *batch, to.address())
    }
}
