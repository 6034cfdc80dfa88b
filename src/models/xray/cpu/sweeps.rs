//! The analysis's sweeps on CPU threads. A line is padded, transformed and cropped while it is in cache.

use std::collections::BTreeMap;

use num_complex::{Complex, Complex64};

use crate::fourier::{FftReal, Scratch, Transform, room};
use crate::kernels::{Operand, Target};
use crate::lines::hash_of;
use crate::physics::Propagator;
use crate::slabs::Slabs;
use crate::sweep::{Bins, LineSums, Placing, Sweep, Tally, Work};
use halite_device::cpu::Cpu;
use halite_numerics::fourier::{in_f64, rounded};

/// The transforms, by their length.
pub struct Sweeper<T>(BTreeMap<usize, Transform<T>>);

/// A sweep with its tables in the run's precision.
struct Prepared<'a, T> {
    sweep: &'a Sweep<'a>,
    slabs: Slabs,
    plane: &'a [T],
    less: Option<&'a [T]>,
    transform: Option<&'a Transform<T>>,
    filter: Vec<Complex<T>>,
}

impl<T: FftReal> Sweeper<T> {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn run(&mut self, sweep: &Sweep<'_>, from: Operand<'_, Cpu, T>, to: Target<'_, Cpu, T>) {
        let (along, transforms) = (sweep.along, !matches!(sweep.work, Work::Nothing | Work::Bin(_)));
        let plan = || Transform::new(sweep.length, from.lines.device.simd);
        let prepared = Prepared {
            sweep,
            slabs: from.lines.slabs,
            plane: from.plane,
            less: from.less.map(|less| &less[..]),
            transform: transforms.then(|| &*self.0.entry(sweep.length).or_insert_with(plan)),
            filter: if let Work::Filter(table) = sweep.work {
                table.iter().copied().map(rounded).collect()
            } else {
                Vec::new()
            },
        };
        let set = |index: usize, line: &mut [Complex<T>], scratch: &mut Scratch<T>| {
            prepared.keep(index, line, scratch, false)
        };
        match to {
            Target::Plane { lines, plane, placing: Placing { transposes: true, adds } } => {
                lines.transpose(plane, along, adds, &set)
            }
            Target::Plane { lines, plane, placing: Placing { adds, .. } } => {
                lines.update(plane, along, &|index, line, scratch| prepared.keep(index, line, scratch, adds))
            }
            Target::Reals { values, count, view } => {
                let size = [prepared.slabs.own(along).len(), count, 1];
                from.lines.write_across(values, size, (along, count), &set, |to, sample| {
                    *to = view.of(in_f64(sample))
                });
            }
            Target::Sums { tally, sums } => {
                *sums = from.lines.map(along, &|index, line, scratch| {
                    set(index, line, scratch);
                    sums_of(line, index, &tally)
                });
            }
        }
    }
}

fn sums_of<T: FftReal>(line: &[Complex<T>], index: usize, Tally { band, first_place }: &Tally) -> LineSums {
    let power = |part: &[Complex<T>]| part.iter().map(|&sample| in_f64(sample).norm_sqr()).sum::<f64>();
    let (before, rest) = line.split_at(band.start.min(line.len()));
    let (inside, after) = rest.split_at(band.len());
    let hash = hash_of(line, first_place.wrapping_add(index * line.len()));
    LineSums { inside: power(inside), outside: power(before) + power(after), hash }
}

impl<T: FftReal> Prepared<'_, T> {
    /// Sets `kept` to its part of a line's result, or adds that.
    fn keep(&self, index: usize, kept: &mut [Complex<T>], scratch: &mut Scratch<T>, adds: bool) {
        // The transforms have the rest of the scratch space.
        let mut memory = std::mem::take(&mut scratch[1]);
        let line = room(&mut memory, self.sweep.length);
        self.load(index, line);
        let transform = || self.transform.expect("work that transforms has a plan");
        let result = match self.sweep.work {
            Work::Bin(bins) => binned(line, bins, room(&mut scratch[2], bins.starts.len())),
            work => {
                match work {
                    Work::Forward => transform().forward(line, scratch),
                    Work::Inverse => transform().inverse(line, scratch),
                    Work::Filter(_) => transform().convolve(line, &self.filter, scratch),
                    Work::Exact(transfer) => transform().convolve_by(line, scratch, &|spectrum| {
                        for (row, value) in spectrum.iter_mut().enumerate() {
                            *value = *value * rounded::<T>(transfer.at(Propagator::Exact, [index, row]));
                        }
                    }),
                    Work::Nothing | Work::Bin(_) => {}
                }
                line
            }
        };
        let (wrapped, first) = result.split_at(self.sweep.first_kept);
        let (head, tail) = kept.split_at_mut(first.len().min(kept.len()));
        for (to, from) in [(head, first), (tail, wrapped)] {
            match adds {
                true => to.iter_mut().zip(from).for_each(|(to, &from)| *to = *to + from),
                false => to.copy_from_slice(&from[..to.len()]),
            }
        }
        scratch[1] = memory;
    }

    fn load(&self, index: usize, padded: &mut [Complex<T>]) {
        let (slabs, along, zero) = (&self.slabs, self.sweep.along, rounded(Complex64::ZERO));
        let (before, rest) = padded.split_at_mut(self.sweep.start);
        let (line, after) = rest.split_at_mut(slabs.shape[along]);
        slabs.load(self.plane, along, index, line);
        if let Some(less) = self.less {
            slabs.merge(less, along, index, line, |sample, other| sample - other);
        }
        before.fill(zero);
        let Some(continuation) = self.sweep.continuation else { return after.fill(zero) };
        let [end, start] =
            [line.len() - 1 - continuation.guard, continuation.guard].map(|place| in_f64(line[place]));
        for (sample, [of_end, of_start]) in after.iter_mut().zip(&continuation.factors) {
            *sample = rounded(of_end * end + of_start * start);
        }
    }
}

fn binned<'a, T: FftReal>(
    line: &[Complex<T>],
    bins: &Bins,
    sums: &'a mut [Complex<T>],
) -> &'a mut [Complex<T>] {
    for ((sum, &start), weights) in sums.iter_mut().zip(&bins.starts).zip(bins.weights.chunks(bins.band)) {
        let samples = line[start as usize..].iter().chain(line);
        *sum = rounded(weights.iter().zip(samples).map(|(weight, &sample)| weight * in_f64(sample)).sum());
    }
    sums
}
