//! Complex planes that ranks share by lines: copying them, walking their lines, and transposing them.

use std::cell::{RefCell, RefMut};
use std::ops::Range;

use bytemuck::Zeroable;
use num_complex::Complex;

use super::fourier::{Scratch, room};
use super::slabs::Slabs;
use halite_base::Result;
use halite_comm::Comm;
use halite_device::cpu::{Cpu, PerThread, TileWriter};
use halite_device::{Device, Real};
use halite_exchange::{HaloOptions, Halos, Plan};
use halite_grid::{Region, Tiles, View, X, Y};
use halite_model::Backend;
use halite_numerics::cell_hash;

/// A thread transposes this many lines together, so that it writes whole cache lines.
const BAND_LINES: usize = 8;
/// Short lines come in bands of at least this many samples.
const BAND_SAMPLES: usize = 2048;

/// Real and imaginary parts in turn, laid out as [`Slabs`] says.
pub type Plane<B, T> = <B as Device>::Buffer<T>;
/// What a walk does to each of this rank's lines, which it knows by their place in the whole plane.
type Work<'a, T, R = ()> = &'a (dyn Fn(usize, &mut [Complex<T>], &mut Scratch<T>) -> R + Sync);

pub struct Lines<B: Backend, T: Real> {
    pub device: B,
    pub slabs: Slabs,
    /// Completes a transpose, once each rank has written its lines across the blocks.
    pub all_to_all: Halos<B, T>,
    /// A band of lines, and the space for their transforms.
    spaces: PerThread<(Vec<Complex<T>>, Scratch<T>)>,
    /// A chunk on its way to or from a plane. It is kept, as fresh pages cost more than the copy.
    staging: RefCell<Vec<Complex<T>>>,
}

impl<B: Backend, T: Real> Lines<B, T> {
    /// Collective.
    pub fn connect(device: &B, cpu: &Cpu, team: &Comm, slabs: Slabs, options: HaloOptions) -> Result<Self> {
        let plan = Plan::all_to_all(2 * slabs.block(), slabs.ranks, team.rank());
        let all_to_all = Halos::connect(device, team, plan, HaloOptions { overlap: false, ..options })?;
        let spaces = PerThread::new(&cpu.pool, || Ok(Default::default()))?;
        Ok(Self {
            device: device.clone(),
            slabs: Slabs { rank: team.rank(), ..slabs },
            all_to_all,
            spaces,
            staging: RefCell::default(),
        })
    }

    pub fn plane(&self) -> Result<Plane<B, T>> {
        self.device.zeros(2 * self.slabs.stored())
    }

    /// A chunk of lines, one after another.
    pub fn read(
        &self,
        plane: &Plane<B, T>,
        along: usize,
        chunk: &Range<usize>,
    ) -> Result<RefMut<'_, [Complex<T>]>> {
        let slabs = &self.slabs;
        let mut lines =
            RefMut::map(self.staging.borrow_mut(), |all| room(all, chunk.len() * slabs.shape[along]));
        for [samples, place] in slabs.runs(along, chunk) {
            let stored = self.device.read(plane, place)?;
            let stored: &[Complex<T>] = bytemuck::cast_slice(&stored);
            for (n, line) in lines.chunks_mut(slabs.shape[along]).enumerate() {
                let from = stored[slabs.line_start(along, n)..].iter().step_by(slabs.tile);
                line[samples.clone()].iter_mut().zip(from).for_each(|(to, from)| *to = *from);
            }
        }
        Ok(lines)
    }

    pub fn write(
        &self,
        plane: &mut Plane<B, T>,
        along: usize,
        chunk: &Range<usize>,
        lines: &[Complex<T>],
    ) -> Result<()> {
        let (slabs, mut stored) = (&self.slabs, self.staging.borrow_mut());
        for [samples, place] in slabs.runs(along, chunk) {
            let stored = room(&mut stored, place.len() / 2);
            stored.fill(Zeroable::zeroed());
            for (n, line) in lines.chunks(slabs.shape[along]).enumerate() {
                let to = stored[slabs.line_start(along, n)..].iter_mut().step_by(slabs.tile);
                to.zip(&line[samples.clone()]).for_each(|(to, from)| *to = *from);
            }
            self.device.write(plane, place.start, bytemuck::cast_slice(stored))?;
        }
        Ok(())
    }
}

impl<T: Real> Lines<Cpu, T> {
    /// Stores the lines that `work` fills in, or adds them. After an exchange, the plane has its lines along the other axis.
    pub fn transpose(&self, to: &mut [T], along: usize, adds: bool, work: Work<'_, T>) {
        let (slabs, to) = (&self.slabs, bytemuck::cast_slice_mut::<_, Complex<T>>(to));
        let (size, lines) =
            ([slabs.share[1 - along], slabs.ranks * slabs.share[along], 1], (along, slabs.shape[along]));
        match adds {
            true => self.write_across(to, size, lines, work, |to, it| {
                *to = Complex::new(to.re + it.re, to.im + it.im)
            }),
            false => self.write_across(to, size, lines, work, |to, sample| *to = sample),
        }
    }

    /// Has `work` fill in lines of a `length`, and `put`s each down a column of an array of `size`.
    pub fn write_across<V: Send>(
        &self,
        to: &mut [V],
        size: [usize; 3],
        (along, length): (usize, usize),
        work: Work<'_, T>,
        put: impl Fn(&mut V, Complex<T>) + Sync,
    ) {
        let (own, spaces) = (self.slabs.own(along), &self.spaces);
        let bands = Tiles::cut(&[Region::of_size([own.len(), length, 1])], |_| [band(length), length, 1]);
        self.write_bands(to, size, &bands, |thread, [mut writer]| {
            let ((lines, scratch), band) = (&mut *spaces.of(thread), writer.tile().range(X));
            // The gap keeps the lines of a band out of each other's cache sets.
            let pitch = length.next_multiple_of(8) + 4;
            let lines = room(lines, band.len() * pitch);
            for (index, line) in band.zip(lines.chunks_mut(pitch)) {
                work(own.start + index as usize, &mut line[..length], scratch);
            }
            for sample in 0..length {
                let across = writer.row(sample as isize, 0).iter_mut().zip(lines.chunks_exact(pitch));
                across.for_each(|(to, line)| put(to, line[sample]));
            }
        });
    }

    /// Lets `work` change each line.
    pub fn update(&self, plane: &mut [T], along: usize, work: Work<'_, T>) {
        let (slabs, spaces) = (&self.slabs, &self.spaces);
        let (own, length, share) = (slabs.own(along), slabs.shape[along], slabs.share[along]);
        let all = Region::of_size([share, own.len(), slabs.ranks]);
        let bands = Tiles::cut(&[all], |_| [share, band(length), slabs.ranks]);
        self.write_bands(
            bytemuck::cast_slice_mut::<_, Complex<T>>(plane),
            [share, slabs.share[1 - along], slabs.ranks],
            &bands,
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
    pub fn map<R: Send>(&self, along: usize, work: Work<'_, T, R>) -> Vec<R> {
        let (own, length, spaces) = (self.slabs.own(along), self.slabs.shape[along], &self.spaces);
        self.device.pool.map(own.len(), 1, |n| {
            let (line, scratch) = &mut *spaces.own();
            work(own.start + n, room(line, length), scratch)
        })
    }

    /// Has the threads write the `bands` of a plane, which they see as an array of `size`.
    fn write_bands<V: Send>(
        &self,
        plane: &mut [V],
        size: [usize; 3],
        bands: &Tiles,
        work: impl Fn(usize, [TileWriter<'_, V>; 1]) + Sync,
    ) {
        let view = (View::dense(0, size), [0; 3], false);
        self.device.pool.write_tiles(bands, [plane], view, &mut || (), work);
    }
}

fn band(length: usize) -> usize {
    BAND_SAMPLES.div_ceil(length).next_multiple_of(BAND_LINES)
}

/// Of samples that have their places from `first` on. Such hashes add up.
pub fn hash_of<T: Real>(samples: &[Complex<T>], first: usize) -> u64 {
    let parts = bytemuck::cast_slice::<_, T>(samples).iter().enumerate();
    parts.fold(0, |sum, (n, &part)| {
        sum.wrapping_add(cell_hash(part.to_f64(), (first as u64).wrapping_mul(2).wrapping_add(n as u64)))
    })
}
