//! Passes as generated kernels.

use std::marker::PhantomData;

use crate::kernels::{Kernels, Launch};
use crate::pass::Pass;
use halite_base::{Error, Result};
use halite_device::cuda::Cuda;
use halite_device::{Device, Real};
use halite_exchange::Part;
use halite_grid::{Block, Region};

/// The most memory that passes keep besides the banks.
pub const SCRATCH_BYTES: usize = 64 << 20;

pub struct CudaKernels<T>(PhantomData<T>);

impl<T: Real> Kernels<Cuda, T> for CudaKernels<T> {
    fn steps_per_pass(_: &Cuda, _: &dyn Fn(usize) -> Pass, _: [usize; 3], _: usize) -> usize {
        1
    }

    fn new(_: &Cuda, _: &Pass, _: &Block, _: [Vec<Region>; 2]) -> Result<Self> {
        Err(Error::refused("this model has no GPU kernel; use --backend cpu"))
    }

    fn run(&mut self, _: &mut Launch<'_, Cuda, T>, _: Part<'_, <Cuda as Device>::Queue>) -> Result<()> {
        Ok(())
    }
}
