//! The chores on a GPU, which are one kernel.

#![allow(unsafe_code)]

use std::sync::Arc;

use super::{Chore, Chores};
use crate::fields::{Array, Fields};
use crate::gpu_lattice::{GpuLattice, SchemeLayout};
use crate::params::Params;
use halite_base::Result;
use halite_device::cuda::{Cuda, Kernel, Launch};
use halite_grid::Block;

const THREADS: usize = 256;

pub struct CudaChores {
    lattice: GpuLattice,
    kernel: Kernel<(SchemeLayout, i32, i32, f64, i32)>,
}

impl Chores<Cuda> for CudaChores {
    fn new(cuda: &Cuda, params: &Arc<Params>, block: Block) -> Result<Self> {
        let lattice = GpuLattice::new(cuda, params, block);
        Ok(Self { kernel: Kernel::load(cuda, lattice.program("sediment/chores.cu"), "do_chore")?, lattice })
    }

    fn run(&self, chore: Chore, layer: usize, time: f64, fields: &mut Fields<Cuda>) -> Result<()> {
        let GpuLattice { cuda, params, block } = &self.lattice;
        assert!(chore != Chore::LayerFraction || layer < params.pace.layers as usize);
        let gain_fields = Array::Gains.fields(params) as i32;
        assert!(chore != Chore::Exported || 1 + layer < gain_fields as usize);
        let arguments = (self.lattice.scheme(fields), chore as i32, layer as i32, time, gain_fields);
        // SAFETY: a thread reaches only its own cell of fields whose lengths `scheme` has checked. The record or the
        // gains have the layer, and only kernels set the marks, to strata that the record has.
        unsafe {
            self.kernel.launch(cuda.stream(), Launch::over(block.local().cells(), THREADS), arguments)
        }?;
        cuda.stream().synchronize()
    }
}
