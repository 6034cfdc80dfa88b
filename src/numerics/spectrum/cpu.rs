//! A spectrum's batches on the host: a thread takes a few lines through the whole program, in its cache.

use num_complex::{Complex, Complex64};

use super::layout::{Batch, LANES, Layout, Packing};
use super::line::{Lanes, LineProgram, Mix};
use super::transformer::{HasTransformer, Lines, Transformer};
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
    ramp: Vec<Complex64>,
    wide: Scratch<LANES>,
    /// For lines so long that a batch has few.
    narrow: Scratch<1>,
}

impl HasTransformer for Cpu {
    type Transformer<T: Real> = HostTransformer;
}

impl Packing {
    /// What the ramp multiplies a value by.
    #[inline]
    fn turn(&self, ramp: &[Complex64], mode: isize, sample: usize) -> Complex64 {
        let power = mode.unsigned_abs() * (self.first_row + sample);
        let turn =
            ramp[(1 << self.fine_bits) + (power >> self.fine_bits)] * ramp[power % (1 << self.fine_bits)];
        if mode < 0 { turn.conj() } else { turn }
    }
}

type Tile<'a> = TileWriter<'a, Complex64>;

impl HostTransformer {
    /// Runs `work` on tiles of the first `size[X]` lines of a batch that are `size[Y]` slots high.
    fn on_tiles(&self, batch: &Batch, size: [usize; 2], values: &mut [f64], work: &(dyn Fn(Tile) + Sync)) {
        let slots = batch.ranks * batch.share;
        let width = TILE_SAMPLES.div_ceil(size[Y]).next_multiple_of(LANES);
        let tile_size = [if batch.width < LANES { 1 } else { width }, size[Y], 1];
        let tiles = Tiles::cut(&[Region::of_size([size[X], slots, 1])], |_| tile_size);
        let view = (View::dense(0, [batch.width, slots, 1]), [0; 3], false);
        let values = bytemuck::cast_slice_mut(values);
        self.cpu.pool.write_tiles(&tiles, [values], view, &mut || (), |_, [tile]| work(tile));
    }

    fn transform_lines(&self, program: &LineProgram, exit: usize, batch: &Batch, lines: &mut [f64]) {
        let (exit, simd, wide, narrow) = (&program.exits[exit], self.cpu.simd, &self.wide, &self.narrow);
        self.on_tiles(batch, [batch.own_lines().len(), batch.ranks * batch.share], lines, &|tile| {
            widened(
                simd,
                #[inline(always)]
                || match batch.width {
                    ..LANES => transform_tile(program, exit, tile, narrow),
                    _ => transform_tile(program, exit, tile, wide),
                },
            );
        });
    }
}

#[inline(always)]
fn transform_tile<const N: usize>(program: &LineProgram, exit: &Mix, mut tile: Tile, scratch: &Scratch<N>) {
    let ([count, slots, _], [line, spare]) = (tile.tile().size(), &mut *scratch.own());
    for list in [&mut *line, &mut *spare] {
        list.resize(list.len().max(slots).max(program.roots.len()), Lanes::load(&[]));
    }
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
}

impl<T: Real> Transformer<Cpu, T> for HostTransformer {
    fn new(cpu: &Cpu, layout: &Layout) -> Result<Self> {
        Ok(Self {
            cpu: cpu.clone(),
            programs: layout.axes().map(|axis| layout.program(axis)).collect(),
            ramp: Vec::new(),
            wide: PerThread::new(&cpu.pool, || Ok(Default::default()))?,
            narrow: PerThread::new(&cpu.pool, || Ok(Default::default()))?,
        })
    }

    fn set_ramp(&mut self, ramp: Vec<Complex64>) -> Result<()> {
        self.ramp = ramp;
        Ok(())
    }

    fn pack(&self, from: &HostBuffer<T>, packing: Packing, batch: &Batch, to: &mut Lines<Cpu>) -> Result<()> {
        let (from, ramp, Packing { center, scale, .. }) = (&**from, &*self.ramp, packing);
        let pairs: &[Complex<T>] = bytemuck::cast_slice(&from[..from.len() / 2 * 2]);
        self.on_tiles(batch, [batch.width, batch.share], to, &|mut tile| {
            let (first_slot, lanes) = (tile.tile().start[Y], tile.tile().range(X));
            let lines = batch.lines_for(first_slot as usize / batch.share).skip(lanes.start as usize);
            let x_mode = |line: usize| mode(packing.first_mode + line / batch.inner, packing.width);
            let lines: Vec<_> = lines.take(lanes.len()).map(|n| (batch.line_start(n), x_mode(n))).collect();
            for sample in 0..batch.samples {
                for (to, &(start, x_mode)) in tile.row(first_slot + sample as isize, 0).iter_mut().zip(&lines)
                {
                    let at = start + sample * batch.sample_stride;
                    *to = match (packing.is_complex, packing.fine_bits) {
                        (false, _) => ((from[at].to_f64() - center) * scale).into(),
                        (true, 0) => in_f64(pairs[at]),
                        (true, _) => in_f64(pairs[at]) * packing.turn(ramp, x_mode, sample),
                    };
                }
            }
        });
        Ok(())
    }

    fn transform(&self, axis: usize, exit: usize, batch: &Batch, lines: &mut Lines<Cpu>) -> Result<()> {
        self.transform_lines(&self.programs[axis], exit, batch, lines);
        Ok(())
    }

    fn unpack(&self, from: &Lines<Cpu>, batch: &Batch, to: &mut HostBuffer<T>) -> Result<()> {
        let (from, whole): (&[Complex64], _) = (bytemuck::cast_slice(from), to.len() / 2 * 2);
        let to: &mut [Complex<T>] = bytemuck::cast_slice_mut(&mut to[..whole]);
        let Batch { inner, samples, outer_stride, .. } = *batch;
        for rank in (0..batch.ranks).filter(|&rank| !batch.lines_for(rank).is_empty()) {
            let lines = batch.lines_for(rank);
            let first = lines.start / inner;
            let rows = &mut to[first * outer_stride..lines.end.div_ceil(inner) * outer_stride];
            self.cpu.pool.for_chunks(
                rows,
                inner,
                TILE_SAMPLES.div_ceil(inner.min(lines.len())),
                |row, to| {
                    let (row_line, slot) =
                        ((first + row / samples) * inner, rank * batch.share + row % samples);
                    let (start, end) = (lines.start.max(row_line), lines.end.min(row_line + inner));
                    let values = &from[slot * batch.width + start - lines.start..];
                    for (to, &value) in to[start - row_line..end - row_line].iter_mut().zip(values) {
                        *to = rounded(value);
                    }
                },
            );
        }
        Ok(())
    }
}
