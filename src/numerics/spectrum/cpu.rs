//! A spectrum's batches on the host: a thread takes a few lines through the whole program, in its cache.

use num_complex::{Complex, Complex64};
use rayon::prelude::*;

use super::layout::LANES;
use super::line::{Lanes, LineProgram};
use super::{Batch, HasTransformer, Reading, Transformer};
use crate::fourier::{in_f64, mode, rounded};
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::simd::widened;
use halite_device::cpu::{Cpu, HostBuffer, PerThread, TileWriter};
use halite_grid::{Region, Tiles, View, X, Y};

/// The least that is worth a thread's while.
const TILE_SAMPLES: usize = 4096;

type Scratch<const N: usize> = PerThread<[Vec<Lanes<N>>; 2]>;

pub struct HostTransformer {
    cpu: Cpu,
    programs: Vec<LineProgram>,
    wide: Scratch<LANES>,
    /// For lines so long that a batch has few.
    narrow: Scratch<1>,
}

impl HasTransformer for Cpu {
    type Transformer<T: Real> = HostTransformer;
}

impl Reading {
    /// What the ramp multiplies a value by.
    #[inline]
    fn turn(&self, ramp: &[Complex64], mode: isize, sample: usize) -> Complex64 {
        let power = mode.unsigned_abs() * (self.first_row as usize + sample);
        let turn =
            ramp[(1 << self.fine_bits) + (power >> self.fine_bits)] * ramp[power % (1 << self.fine_bits)];
        if mode < 0 { turn.conj() } else { turn }
    }
}

impl HostTransformer {
    /// Runs `work` on tiles of the first `lines` of a batch that are `height` slots high.
    fn on_tiles(
        &self,
        batch: &Batch,
        (lines, height): (usize, usize),
        values: &mut [f64],
        work: impl Fn(usize, TileWriter<'_, Complex64>) + Sync,
    ) {
        let slots = batch.ranks * batch.share;
        let width =
            if batch.width < LANES { 1 } else { TILE_SAMPLES.div_ceil(height).next_multiple_of(LANES) };
        let tiles = Tiles::cut(&[Region::of_size([lines, slots, 1])], |_| [width, height, 1]);
        let view = (View::dense(0, [batch.width, slots, 1]), [0; 3], false);
        self.cpu.pool.write_tiles(
            &tiles,
            [bytemuck::cast_slice_mut(values)],
            view,
            &mut || (),
            |thread, [tile]| work(thread, tile),
        );
    }

    fn transform_lanes<const N: usize>(
        &self,
        scratch: &Scratch<N>,
        (program, portion): (&LineProgram, usize),
        batch: &Batch,
        lines: &mut [f64],
    ) {
        let (slots, exit, simd) = (batch.ranks * batch.share, &program.exits[portion], self.cpu.simd);
        self.on_tiles(batch, (batch.own_lines().len(), slots), lines, |thread, mut tile| {
            let (count, [line, spare]) = (tile.tile().size()[X], &mut *scratch.of(thread));
            for list in [&mut *line, &mut *spare] {
                list.resize(list.len().max(slots).max(program.roots.len()), Lanes::load(&[]));
            }
            widened(
                simd,
                #[inline(always)]
                || {
                    for first in (0..count).step_by(N) {
                        for (slot, sample) in (0..).zip(&mut line[..slots]) {
                            *sample = Lanes::load(&tile.row(slot, 0)[first..]);
                        }
                        program.run(line, spare);
                        for slot in 0..exit.samples() {
                            let sample = exit.sample(slot, line);
                            for (n, value) in (0..N).zip(&mut tile.row(slot as isize, 0)[first..]) {
                                *value = sample.lane(n);
                            }
                        }
                    }
                },
            );
        });
    }
}

impl<T: Real> Transformer<Cpu, T> for HostTransformer {
    fn new(cpu: &Cpu, programs: Vec<(LineProgram, usize)>) -> Result<Self> {
        Ok(Self {
            cpu: cpu.clone(),
            programs: programs.into_iter().map(|(program, _)| program).collect(),
            wide: PerThread::new(&cpu.pool, || Ok(Default::default()))?,
            narrow: PerThread::new(&cpu.pool, || Ok(Default::default()))?,
        })
    }

    fn pack(
        &self,
        from: &HostBuffer<T>,
        reading: Reading,
        ramp: &HostBuffer<Complex64>,
        batch: &Batch,
        to: &mut HostBuffer<f64>,
    ) -> Result<()> {
        let (from, ramp) = (&**from, &**ramp);
        let pairs: &[Complex<T>] = bytemuck::cast_slice(&from[..from.len() / 2 * 2]);
        self.on_tiles(batch, (batch.width, batch.share), to, |_, mut tile| {
            let (first_slot, lanes) = (tile.tile().start[Y], tile.tile().range(X));
            let lines = batch
                .lines_for(first_slot as usize / batch.share)
                .skip(lanes.start as usize)
                .take(lanes.len());
            let x_mode =
                |line: usize| mode(reading.first_mode as usize + line / batch.inner, reading.width as usize);
            let lines: Vec<_> = lines.map(|line| (batch.line_start(line), x_mode(line))).collect();
            for sample in 0..batch.samples {
                let (row, along) = (
                    tile.row(first_slot + sample as isize, 0).iter_mut().zip(&lines),
                    sample * batch.sample_stride,
                );
                match reading {
                    Reading { is_complex: 0, center, scale, .. } => {
                        row.for_each(|(to, line)| {
                            *to = ((from[line.0 + along].to_f64() - center) * scale).into()
                        });
                    }
                    Reading { fine_bits: 0, .. } => {
                        row.for_each(|(to, line)| *to = in_f64(pairs[line.0 + along]))
                    }
                    _ => row.for_each(|(to, line)| {
                        *to = in_f64(pairs[line.0 + along]) * reading.turn(ramp, line.1, sample)
                    }),
                }
            }
        });
        Ok(())
    }

    fn transform(
        &self,
        axis: usize,
        portion: usize,
        batch: &Batch,
        lines: &mut HostBuffer<f64>,
    ) -> Result<()> {
        match batch.width {
            ..LANES => self.transform_lanes(&self.narrow, (&self.programs[axis], portion), batch, lines),
            _ => self.transform_lanes(&self.wide, (&self.programs[axis], portion), batch, lines),
        }
        Ok(())
    }

    fn unpack(&self, from: &HostBuffer<f64>, batch: &Batch, to: &mut HostBuffer<T>) -> Result<()> {
        let (from, whole): (&[Complex64], _) = (bytemuck::cast_slice(from), to.len() / 2 * 2);
        let (to, Batch { inner, samples, .. }): (&mut [Complex<T>], _) =
            (bytemuck::cast_slice_mut(&mut to[..whole]), *batch);
        for (rank, lines) in
            (0..batch.ranks).map(|rank| (rank, batch.lines_for(rank))).filter(|(_, lines)| !lines.is_empty())
        {
            let (first, last) = (lines.start / inner, (lines.end - 1) / inner);
            let rows = to[first * batch.outer_stride..(last + 1) * batch.outer_stride]
                .par_chunks_mut(inner)
                .enumerate();
            let fill = |(row, to): (usize, &mut [Complex<T>])| {
                let (row_line, slot) = ((first + row / samples) * inner, rank * batch.share + row % samples);
                let (start, end) = (lines.start.max(row_line), lines.end.min(row_line + inner));
                let values = &from[slot * batch.width + start - lines.start..];
                to[start - row_line..end - row_line]
                    .iter_mut()
                    .zip(values)
                    .for_each(|(to, &value)| *to = rounded(value));
            };
            self.cpu
                .pool
                .install(|| rows.with_min_len(TILE_SAMPLES.div_ceil(inner.min(lines.len()))).for_each(fill));
        }
        Ok(())
    }
}
