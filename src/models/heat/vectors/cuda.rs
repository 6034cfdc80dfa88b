//! Whole vectors on a GPU: launches `kernels/heat/vectors.cu`.

#![allow(unsafe_code)]

use std::array::from_fn;

use super::{HasVectors, MOST_READ, MOST_WRITTEN, VectorKernels};
use crate::kernels::Vector;
use halite_base::Result;
use halite_device::cuda::{Cuda, DeviceBuffer, Launch, Pointer, Program};
use halite_device::{Device, Real, kernels, mirror};

const THREADS: usize = 128;

mirror! {
    struct List<T> as List {
        vectors: [Pointer<T>; MOST_READ],
        count: i32,
    }

    struct Weights<T> as Weights {
        rows: [[T; MOST_READ]; MOST_WRITTEN],
    }
}

kernels! {
    struct Passes<T> {
        combine(from: List<T>, to: List<T>, weights: Weights<T>, length: usize, voids: Pointer<u32>),
        note_voids(values: Pointer<T>, length: usize, voids: Pointer<u32>),
        dots(first: Pointer<T>, second: Pointer<T>, with: List<T>, length: usize, sums: Pointer<f64>),
    }
}

struct CudaVectors<T: Real> {
    cuda: Cuda,
    length: usize,
    passes: Passes<T>,
    /// A bit for each value.
    voids: DeviceBuffer<u32>,
    /// Each thread block's part of the dot products.
    sums: DeviceBuffer<[[f64; 2]; MOST_READ]>,
}

impl HasVectors for Cuda {
    fn vector_kernels<T: Real>(&self, length: usize) -> Result<Box<dyn VectorKernels<Self, T>>> {
        let passes =
            Passes::load(self, Program::new::<T>("heat/vectors.cu").define("THREADS", THREADS as i64))?;
        let blocks = passes.dots.resident_blocks(THREADS)?.min(length.div_ceil(8 * THREADS));
        let (voids, sums) = (self.zeros(length.div_ceil(32))?, self.zeros(blocks)?);
        Ok(Box::new(CudaVectors { cuda: self.clone(), length, passes, voids, sums }))
    }
}

impl<T: Real> CudaVectors<T> {
    /// It checks that the vectors are long enough.
    fn list(&self, all: &[DeviceBuffer<T>], vectors: &[Vector]) -> List<T> {
        assert!(vectors.len() <= MOST_READ && vectors.iter().all(|&vector| all[vector].len() >= self.length));
        let pointers = from_fn(|n| vectors.get(n).map_or(Pointer::NULL, |&vector| all[vector].pointer()));
        List { vectors: pointers, count: vectors.len() as i32 }
    }
}

impl<T: Real> VectorKernels<Cuda, T> for CudaVectors<T> {
    fn combine(
        &self,
        all: &mut [DeviceBuffer<T>],
        from: &[Vector],
        to: &[Vector],
        weights: &[f64],
    ) -> Result<()> {
        assert!(to.len() <= MOST_WRITTEN);
        let mut rows = [[T::ZERO; _]; _];
        for (row, weights) in rows.iter_mut().zip(weights.chunks(from.len().max(1))) {
            row.iter_mut().zip(weights).for_each(|(to, &weight)| *to = T::from_f64(weight));
        }
        let arguments =
            (self.list(all, from), self.list(all, to), Weights { rows }, self.length, self.voids.pointer());
        // SAFETY: the kernel keeps to the first `length` values of the listed vectors, and has a row for each that it writes.
        unsafe {
            self.passes.combine.launch(self.cuda.stream(), Launch::over(self.length, THREADS), arguments)
        }
    }

    fn note_voids(&mut self, vector: &DeviceBuffer<T>) -> Result<()> {
        assert!(vector.len() >= self.length);
        let (launch, arguments) =
            (Launch::over(self.length, THREADS), (vector.pointer(), self.length, self.voids.pointer()));
        // SAFETY: the kernel keeps to the first `length` values, and each has a bit.
        unsafe { self.passes.note_voids.launch(self.cuda.stream(), launch, arguments) }
    }

    fn dots(&self, all: &[DeviceBuffer<T>], of: [Vector; 2], with: &[Vector]) -> Result<Vec<[f64; 2]>> {
        let ([first, second, ..], blocks) = (self.list(all, &of).vectors, self.sums.len());
        let arguments = (first, second, self.list(all, with), self.length, self.sums.pointer().cast());
        // SAFETY: the kernel keeps to the first `length` values of the vectors, and each block has its sums.
        unsafe {
            self.passes.dots.launch(self.cuda.stream(), Launch::over(blocks * THREADS, THREADS), arguments)
        }?;
        let sums = self.cuda.read(&self.sums, 0..blocks)?;
        Ok((0..with.len()).map(|n| [0, 1].map(|of| sums.iter().map(|block| block[n][of]).sum())).collect())
    }
}
