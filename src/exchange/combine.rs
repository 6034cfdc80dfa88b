//! The arithmetic of a reduction's round, on both backends.

use halite_base::Result;
use halite_device::cpu::{Cpu, HostBuffer};
use halite_device::cuda::{Cuda, DeviceBuffer, Kernel, Launch, Pointer, Program, Stream};
use halite_device::{Device, Value};

const THREADS: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    /// Of f64s.
    Sum,
    /// Of u64s.
    Max,
}

pub trait Combiner<D: Device>: Sized {
    fn new(device: &D) -> Result<Self>;

    /// Combines `slots` runs of `count` values, in their order. Both buffers are taken as values of 64 bits, and come
    /// with the place at which to start.
    fn combine<A: Value, B: Value>(
        &self,
        operation: Operation,
        count: usize,
        slots: usize,
        from: (&D::Buffer<A>, usize),
        to: (&mut D::Buffer<B>, usize),
    ) -> Result<()>;
}

pub trait HasCombiner: Device {
    type Combiner: Combiner<Self>;
}

pub struct HostCombiner;

impl HasCombiner for Cpu {
    type Combiner = HostCombiner;
}

impl Combiner<Cpu> for HostCombiner {
    fn new(_: &Cpu) -> Result<Self> {
        Ok(Self)
    }

    fn combine<A: Value, B: Value>(
        &self,
        operation: Operation,
        count: usize,
        slots: usize,
        (from, first): (&HostBuffer<A>, usize),
        (to, start): (&mut HostBuffer<B>, usize),
    ) -> Result<()> {
        let from = &bytemuck::cast_slice(from)[first..][..slots * count];
        combine(operation, from, &mut bytemuck::cast_slice_mut(to)[start..][..count]);
        Ok(())
    }
}

fn combine(operation: Operation, from: &[u64], to: &mut [u64]) {
    let (first, others) = from.split_at(to.len());
    to.copy_from_slice(first);
    for slot in others.chunks(first.len()) {
        for (result, &next) in to.iter_mut().zip(slot) {
            *result = match operation {
                Operation::Sum => (f64::from_bits(*result) + f64::from_bits(next)).to_bits(),
                Operation::Max => next.max(*result),
            };
        }
    }
}

type Combine = Kernel<(Pointer<u64>, Pointer<u64>, usize, u32, bool)>;

pub struct GpuCombiner(Combine, Stream);

impl HasCombiner for Cuda {
    type Combiner = GpuCombiner;
}

impl Combiner<Cuda> for GpuCombiner {
    fn new(cuda: &Cuda) -> Result<Self> {
        Ok(Self(Kernel::load(cuda, Program::new::<f64>("combine.cu"), "combine")?, cuda.queue()))
    }

    fn combine<A: Value, B: Value>(
        &self,
        operation: Operation,
        count: usize,
        slots: usize,
        (from, first): (&DeviceBuffer<A>, usize),
        (to, start): (&mut DeviceBuffer<B>, usize),
    ) -> Result<()> {
        let (from, to) = (words(from, first, slots * count), words(to, start, count));
        let arguments = (from, to, count, slots as u32, operation == Operation::Sum);
        // SAFETY: `words` has checked both ranges, and no exchange is under way.
        unsafe { self.0.launch(&self.1, Launch::over(count, THREADS), arguments) }
    }
}

fn words<T: Value>(buffer: &DeviceBuffer<T>, start: usize, count: usize) -> Pointer<u64> {
    assert!(start + count <= buffer.len() * size_of::<T>() / size_of::<u64>());
    buffer.pointer().cast().offset(start)
}
