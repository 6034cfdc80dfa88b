//! Complex planes that ranks share by lines: what a distributed transform walks and turns.

use std::ops::Range;

use num_complex::Complex;
use rayon::prelude::*;

use super::fourier::{Scratch, Spectral, room};
use halite_base::Result;
use halite_comm::Comm;
use halite_device::Device;
use halite_device::cpu::{Cpu, HostBuffer, PerThread};
use halite_exchange::{Connections, HaloOptions, Halos, HasTransport, Plan};
use halite_grid::{Region, Sheet, Tiles, View, X, Y};

/// The samples that go to or from the host at once.
const LOT_SAMPLES: usize = 1 << 20;
/// A thread turns this many lines together, so that it writes whole cache lines.
const BAND_LINES: usize = 8;
/// Short lines come in bands of at least this many samples.
const BAND_SAMPLES: usize = 2048;

/// Real and imaginary parts in turn, laid out as a [`Sheet`] says.
pub type Plane<D, T> = <D as Device>::Buffer<T>;

/// Lines are known by their place in the whole plane.
pub struct Lines<D: HasTransport, T: Spectral> {
    pub device: D,
    pub sheet: Sheet,
    exchange: Halos<D, T>,
    /// A band of lines, and the space for their transforms.
    spaces: PerThread<(Vec<Complex<T>>, Scratch<T>)>,
}

impl<D: HasTransport, T: Spectral> Lines<D, T> {
    /// Collective.
    pub fn connect(device: &D, cpu: &Cpu, team: &Comm, sheet: Sheet, options: HaloOptions) -> Result<Self> {
        let plan = Plan::all_to_all(2 * sheet.block(), sheet.ranks, team.rank());
        let exchange = Halos::connect(device, team, plan, HaloOptions { overlap: false, ..options })?;
        let spaces = PerThread::new(&cpu.pool, || Ok(Default::default()))?;
        Ok(Self { device: device.clone(), sheet: Sheet { rank: team.rank(), ..sheet }, exchange, spaces })
    }

    pub fn connections(&self) -> &Connections {
        &self.exchange.connections
    }

    pub fn plane(&self) -> Result<Plane<D, T>> {
        self.device.zeros(2 * self.sheet.stored())
    }

    /// Completes a turn, once each rank has written its lines across the blocks. Collective.
    pub fn finish_transpose(&mut self, plane: &mut Plane<D, T>) -> Result<()> {
        self.exchange.exchange(plane)
    }

    pub fn take_wait_seconds(&mut self) -> Result<f64> {
        self.exchange.take_wait_seconds()
    }

    /// This rank's lines, in the lots that `read` and `write` take.
    pub fn lots(&self, along: usize) -> impl Iterator<Item = Range<usize>> + use<D, T> {
        let (own, count) = (
            self.sheet.own(along),
            (LOT_SAMPLES / self.sheet.shape[along]).max(1).next_multiple_of(self.sheet.tile),
        );
        own.clone().step_by(count).map(move |first| first..own.end.min(first + count))
    }

    /// For each block: the samples of a line that it has, and where it keeps a lot's.
    fn runs(
        &self,
        along: usize,
        lot: &Range<usize>,
    ) -> impl Iterator<Item = (Range<usize>, Range<usize>)> + use<D, T> {
        let sheet = self.sheet;
        let first = sheet.line_start(along, lot.start - sheet.own(along).start);
        let length = lot.len().next_multiple_of(sheet.tile) * sheet.share[along];
        let starts = (0..).map(move |block| 2 * (block * sheet.block() + first));
        sheet.stretches(along).zip(starts.map(move |start| start..start + 2 * length))
    }

    /// A lot of lines, one after another.
    pub fn read(&self, plane: &Plane<D, T>, along: usize, lot: &Range<usize>) -> Result<Vec<Complex<T>>> {
        let (sheet, mut lines) = (&self.sheet, Vec::new());
        room(&mut lines, lot.len() * sheet.shape[along]);
        for (samples, place) in self.runs(along, lot) {
            let stored = self.device.read(plane, place)?;
            let stored: &[Complex<T>] = bytemuck::cast_slice(&stored);
            for (n, line) in lines.chunks_mut(sheet.shape[along]).enumerate() {
                let from = stored[sheet.line_start(along, n)..].iter().step_by(sheet.tile);
                line[samples.clone()].iter_mut().zip(from).for_each(|(to, from)| *to = *from);
            }
        }
        Ok(lines)
    }

    pub fn write(
        &self,
        plane: &mut Plane<D, T>,
        along: usize,
        lot: &Range<usize>,
        lines: &[Complex<T>],
    ) -> Result<()> {
        let (sheet, mut stored) = (&self.sheet, Vec::new());
        self.runs(along, lot).try_for_each(|(samples, place)| {
            let stored = room(&mut stored, place.len() / 2);
            for (n, line) in lines.chunks(sheet.shape[along]).enumerate() {
                let to = stored[sheet.line_start(along, n)..].iter_mut().step_by(sheet.tile);
                to.zip(&line[samples.clone()]).for_each(|(to, from)| *to = *from);
            }
            self.device.write(plane, place.start, bytemuck::cast_slice(stored))
        })
    }

    /// Collective.
    pub fn close(self) -> Result<()> {
        self.exchange.close()
    }
}

/// In each walk, `work(index, line, scratch)` runs on the pool for each of this rank's lines.
impl<T: Spectral> Lines<Cpu, T> {
    /// Stores the lines that `work` fills in, so that the plane then has its lines along the other axis. Collective.
    pub fn turn(
        &mut self,
        to: &mut HostBuffer<T>,
        along: usize,
        work: impl Fn(usize, &mut [Complex<T>], &mut Scratch<T>) + Sync,
    ) -> Result<()> {
        let (sheet, spaces) = (&self.sheet, &self.spaces);
        let (own, length) = (sheet.own(along), sheet.shape[along]);
        let bands = Tiles::cut(&[Region::of_size([own.len(), length, 1])], |_| [band(length), length, 1]);
        let view = View::dense(0, [sheet.share[1 - along], sheet.ranks * sheet.share[along], 1]);
        let values: &mut [Complex<T>] = bytemuck::cast_slice_mut(to);
        self.device.pool.write_tiles(
            &bands,
            [values],
            (view, [0; 3], false),
            &mut || (),
            |thread, [mut writer]| {
                let ((lines, scratch), band) = (&mut *spaces.of(thread), writer.tile().range(X));
                // The gap keeps the lines of a band out of each other's cache sets.
                let pitch = length.next_multiple_of(8) + 4;
                let lines = room(lines, band.len() * pitch);
                for (index, line) in band.zip(lines.chunks_mut(pitch)) {
                    work(own.start + index as usize, &mut line[..length], scratch);
                }
                for sample in 0..length {
                    let across = writer.row(sample as isize, 0).iter_mut().zip(lines.chunks_exact(pitch));
                    across.for_each(|(to, line)| *to = line[sample]);
                }
            },
        );
        self.finish_transpose(to)
    }

    /// Lets `work` change each line.
    pub fn update(
        &self,
        plane: &mut HostBuffer<T>,
        along: usize,
        work: impl Fn(usize, &mut [Complex<T>], &mut Scratch<T>) + Sync,
    ) {
        let (sheet, spaces) = (&self.sheet, &self.spaces);
        let (own, length, share) = (sheet.own(along), sheet.shape[along], sheet.share[along]);
        let bands = Tiles::cut(&[Region::of_size([share, own.len(), sheet.ranks])], |_| {
            [share, band(length), sheet.ranks]
        });
        let view = View::dense(0, [share, sheet.share[1 - along], sheet.ranks]);
        let values: &mut [Complex<T>] = bytemuck::cast_slice_mut(plane);
        self.device.pool.write_tiles(
            &bands,
            [values],
            (view, [0; 3], false),
            &mut || (),
            |thread, [mut writer]| {
                let (line, scratch) = &mut *spaces.of(thread);
                let line = room(line, length);
                for index in writer.tile().range(Y) {
                    for (block, part) in (0..).zip(line.chunks_mut(share)) {
                        part.copy_from_slice(&writer.row(index, block)[..part.len()]);
                    }
                    work(own.start + index as usize, line, scratch);
                    for (block, part) in (0..).zip(line.chunks(share)) {
                        writer.row(index, block)[..part.len()].copy_from_slice(part);
                    }
                }
            },
        );
    }

    /// What `work` makes of each line. It is given room for one, and loads that itself.
    pub fn survey<R: Send>(
        &self,
        along: usize,
        work: impl Fn(usize, &mut [Complex<T>], &mut Scratch<T>) -> R + Sync,
    ) -> Vec<R> {
        let (sheet, spaces) = (&self.sheet, &self.spaces);
        let visit = |index| {
            let (line, scratch) = &mut *spaces.own();
            work(index, room(line, sheet.shape[along]), scratch)
        };
        self.device.pool.install(|| sheet.own(along).into_par_iter().map(visit).collect())
    }
}

fn band(length: usize) -> usize {
    BAND_SAMPLES.div_ceil(length).next_multiple_of(BAND_LINES)
}
