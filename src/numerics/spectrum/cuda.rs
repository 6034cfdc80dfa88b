//! A spectrum's batches on a GPU: a thread block takes a few lines through their whole program.

#![allow(unsafe_code)]

use num_complex::Complex64;

use super::layout::{Batch, Layout, Packing};
use super::line::{LineProgram, Mix, Tap};
use super::transformer::{HasTransformer, Lines, Transformer};
use halite_base::Result;
use halite_device::cuda::{Cuda, DeviceBuffer, Launch, Pointer, Program, Stream};
use halite_device::{Real, mirror};
use halite_grid::View;

const THREADS: usize = 256;
/// Both copies of this many samples take 48 kB, so that several thread blocks share a multiprocessor.
const GROUP_SAMPLES: usize = 1536;
const SAMPLES_PER_THREAD: usize = 8;

type Samples = Pointer<Complex64>;

halite_device::kernels! {
    struct Steps<T> {
        pack(from: Pointer<T>, packing: Packing, ramp: Samples, batch: Batch, to: Samples),
        transform(lines: Samples, width: u32, most_lanes: u32, program: Transform, off_chip: Samples),
        unpack(from: Samples, batch: Batch, to: Pointer<T>),
    }
}

mirror! {
    struct Stage as Stage {
        radix: u32,
        done: u32,
    }

    struct Transform as Transform {
        entry_taps: Pointer<Tap>,
        exit_taps: Pointer<Tap>,
        stages: Pointer<Stage>,
        roots: Samples,
        length: u32,
        entries: u32,
        stage_count: u32,
        exit_samples: u32,
        exit_terms: u32,
    }
}

struct GpuProgram {
    entry_taps: DeviceBuffer<Tap>,
    /// The samples of a batch that the first entry reads from.
    reach: usize,
    stages: DeviceBuffer<Stage>,
    roots: DeviceBuffer<Complex64>,
    /// Each with its terms.
    exits: Vec<(DeviceBuffer<Tap>, usize)>,
    /// The lines of a thread block.
    lanes: usize,
    is_on_chip: bool,
}

impl GpuProgram {
    fn new(cuda: &Cuda, LineProgram { entries, stages, roots, exits }: LineProgram) -> Result<Self> {
        let entry_taps: Vec<Tap> = entries.iter().flat_map(|entry| entry.taps.iter().copied()).collect();
        assert_eq!(entry_taps.len(), entries.len() * roots.len());
        let stages: Vec<_> =
            stages.iter().map(|&[radix, done]| Stage { radix: radix as u32, done: done as u32 }).collect();
        let upload = |Mix { taps, terms }| Ok((DeviceBuffer::holding(cuda, &taps)?, terms));
        Ok(Self {
            entry_taps: DeviceBuffer::holding(cuda, &entry_taps)?,
            reach: entries[0].taps.iter().map(|tap| tap.sample + 1).max().unwrap_or(0),
            stages: DeviceBuffer::holding(cuda, &stages)?,
            roots: DeviceBuffer::holding(cuda, &roots)?,
            exits: exits.into_iter().map(upload).collect::<Result<_>>()?,
            lanes: (GROUP_SAMPLES / roots.len()).max(1),
            is_on_chip: 2 * size_of_val(&roots[..]) <= cuda.gpu().shared_bytes,
        })
    }

    /// Of the two copies of so many lines.
    fn samples_of(&self, lines: usize) -> usize {
        2 * lines * self.roots.len()
    }
}

pub struct GpuTransformer<T: Real> {
    stream: Stream,
    steps: Steps<T>,
    programs: Vec<GpuProgram>,
    ramp: DeviceBuffer<Complex64>,
    /// For lines that are too long for shared memory.
    off_chip: DeviceBuffer<Complex64>,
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

impl<T: Real> Transformer<Cuda, T> for GpuTransformer<T> {
    fn new(cuda: &Cuda, layout: &Layout) -> Result<Self> {
        let programs = layout.axes().map(|axis| GpuProgram::new(cuda, layout.program(axis)));
        let programs = programs.collect::<Result<Vec<_>>>()?;
        let (mut on_chip, mut off_chip) = (0, 0);
        for (axis, program) in programs.iter().enumerate() {
            match program.is_on_chip {
                true => on_chip = program.samples_of(program.lanes).max(on_chip),
                false => off_chip = program.samples_of(layout.width(axis)).max(off_chip),
            }
        }
        let steps = Steps::load(cuda, Program::new::<T>("spectrum.cu"))?;
        Ok(Self {
            stream: cuda.stream().clone(),
            steps: Steps {
                transform: steps.transform.with_shared_bytes(on_chip * size_of::<Complex64>())?,
                ..steps
            },
            programs,
            ramp: DeviceBuffer::zeros(cuda, 2 << layout.fine_bits())?,
            off_chip: DeviceBuffer::zeros(cuda, off_chip)?,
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
        let program @ GpuProgram { entry_taps, stages, roots, lanes, .. } = &self.programs[axis];
        let (exit_taps, exit_terms) = &program.exits[exit];
        let exit_samples = exit_taps.len() / exit_terms;
        let transform = Transform {
            entry_taps: entry_taps.pointer(),
            exit_taps: exit_taps.pointer(),
            stages: stages.pointer(),
            roots: roots.pointer(),
            length: roots.len() as u32,
            entries: (entry_taps.len() / roots.len()) as u32,
            stage_count: stages.len() as u32,
            exit_samples: exit_samples as u32,
            exit_terms: *exit_terms as u32,
        };
        assert!(program.is_on_chip || program.samples_of(batch.width) <= self.off_chip.len());
        let off_chip = if program.is_on_chip { Pointer::NULL } else { self.off_chip.pointer() };
        let lines = checked(lines, program.reach.max(exit_samples), batch);
        let threads = (batch.width.min(*lanes) * roots.len()).div_ceil(SAMPLES_PER_THREAD);
        let launch = Launch {
            blocks: [batch.width.div_ceil(*lanes), 1],
            threads: [threads.next_multiple_of(32).min(1024), 1],
        };
        let arguments = (lines, batch.width as u32, *lanes as u32, transform, off_chip);
        // SAFETY: the batch has every sample that the entry reads and the exit writes. All other steps stay within a
        // thread block's two copies, for which there is room on the chip or off it.
        unsafe { self.steps.transform.launch(&self.stream, launch, arguments) }
    }

    fn unpack(&self, from: &Lines<Cuda>, batch: &Batch, to: &mut DeviceBuffer<T>) -> Result<()> {
        let from = checked(from, batch.ranks.saturating_mul(batch.share), batch);
        let launch = over_field(batch, to.len() / 2);
        // SAFETY: both buffers hold the batch.
        unsafe { self.steps.unpack.launch(&self.stream, launch, (from, *batch, to.pointer())) }
    }
}
