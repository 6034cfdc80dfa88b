//! Whole vectors on the CPU. The twin of `kernels/heat/vectors.cu`.

use super::{HasVectors, VectorKernels};
use crate::kernels::Vector;
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::simd::widened;
use halite_device::cpu::{Cpu, HostBuffer};

/// What a thread takes of each vector at once, and the part of it that stays in the first-level cache.
const SHARE: usize = 1 << 14;
const RUN: usize = 256;
/// The partial sums of a dot product.
const LANES: usize = 16;

struct CpuVectors {
    cpu: Cpu,
    length: usize,
}

impl HasVectors for Cpu {
    fn vector_kernels<T: Real>(&self, length: usize) -> Result<Box<dyn VectorKernels<Self, T>>> {
        Ok(Box::new(CpuVectors { cpu: self.clone(), length }))
    }
}

impl<T: Real> VectorKernels<Cpu, T> for CpuVectors {
    fn combine(
        &self,
        all: &mut [HostBuffer<T>],
        from: &[Vector],
        to: &[Vector],
        weights: &[f64],
    ) -> Result<()> {
        let mut shares: Vec<Vec<&mut [T]>> = (0..self.length.div_ceil(SHARE)).map(|_| Vec::new()).collect();
        for (number, vector) in all.iter_mut().enumerate() {
            let is_used = from.contains(&number) || to.contains(&number);
            let mut parts = vector[..if is_used { self.length } else { 0 }].chunks_mut(SHARE);
            shares.iter_mut().for_each(|share| share.push(parts.next().unwrap_or_default()));
        }
        let simd = self.cpu.simd;
        self.cpu.pool.for_chunks(&mut shares, 1, 1, |_, share| {
            widened(
                simd,
                #[inline(always)]
                || combine(&mut share[0], from, to, weights),
            );
        });
        Ok(())
    }

    fn dots(&self, all: &[HostBuffer<T>], of: [Vector; 2], with: &[Vector]) -> Result<Vec<[f64; 2]>> {
        let (length, simd) = (self.length, self.cpu.simd);
        let (of, with) =
            (of.map(|of| &all[of][..length]), Vec::from_iter(with.iter().map(|&it| &all[it][..length])));
        let shares = self.cpu.pool.map(length.div_ceil(SHARE), 1, |share| {
            let range = share * SHARE..length.min((share + 1) * SHARE);
            let pair = |with: &&[T]| {
                widened(
                    simd,
                    #[inline(always)]
                    || dots(of.map(|of| &of[range.clone()]), &with[range.clone()]),
                )
            };
            Vec::from_iter(with.iter().map(pair))
        });
        Ok((0..with.len()).map(|n| [0, 1].map(|of| shares.iter().map(|share| share[n][of]).sum())).collect())
    }
}

#[inline(always)]
fn combine<T: Real>(share: &mut [&mut [T]], from: &[Vector], to: &[Vector], weights: &[f64]) {
    let (length, mut sums) = (to.first().map_or(0, |&to| share[to].len()), vec![[T::ZERO; RUN]; to.len()]);
    for start in (0..length).step_by(RUN) {
        let run = start..length.min(start + RUN);
        for (row, sums) in sums.iter_mut().enumerate() {
            sums.fill(T::ZERO);
            for (&from, &weight) in from.iter().zip(&weights[row * from.len()..]) {
                for (sum, &value) in sums.iter_mut().zip(&share[from][run.clone()]) {
                    *sum = T::from_f64(weight).fma(value, *sum);
                }
            }
        }
        for (sums, &to) in sums.iter().zip(to) {
            share[to][run.clone()].copy_from_slice(&sums[..run.len()]);
        }
    }
}

#[inline(always)]
fn dots<T: Real>(of: [&[T]; 2], with: &[T]) -> [f64; 2] {
    let ((with, rest), mut totals) = (with.as_chunks::<LANES>(), [0.0; 2]);
    for (total, of) in totals.iter_mut().zip(of) {
        let ((of, last), mut sums) = (of.as_chunks::<LANES>(), [0.0; LANES]);
        for (of, with) in of.iter().zip(with) {
            for lane in 0..LANES {
                sums[lane] += of[lane].to_f64() * with[lane].to_f64();
            }
        }
        *total = last.iter().zip(rest).map(|(a, b)| a.to_f64() * b.to_f64()).chain(sums).sum();
    }
    totals
}
