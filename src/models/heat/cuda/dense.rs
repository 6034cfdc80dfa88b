//! The dense kernels of Kritikos (2019), which store every zero of the matrix A, where r = b − A T.

use super::arguments::{PassLayout, StencilLayout, named_program};
use crate::kernels::{Arrays, Lattice, NEXT, Pass, STATE, Sweeper};
use crate::params::{NamedKernel, Params};
use halite_base::Result;
use halite_device::cuda::{Cuda, DeviceBuffer, Launch, Pointer};
use halite_device::{Device, Real, kernels, mirror};
use halite_exchange::Halos;

mirror! {
    struct System<T> as System {
        count: i64,
        nodes: Pointer<i64>,
        matrix: Pointer<T>,
        old: Pointer<T>,
    }
}

kernels! {
    struct Dense<T> {
        fill(stencil: StencilLayout<T>, system: System<T>),
        gather(system: System<T>, pass: PassLayout<T>),
        sweep(stencil: StencilLayout<T>, system: System<T>, pass: PassLayout<T>, kind: i32),
    }
}

pub struct DenseSweeper<T: Real> {
    cuda: Cuda,
    kernels: Dense<T>,
    launch: Launch,
    occupancy: f64,
    system: System<T>,
    /// What `system` points to.
    _buffers: (DeviceBuffer<usize>, [DeviceBuffer<T>; 2]),
}

impl<T: Real> DenseSweeper<T> {
    pub fn new(
        cuda: &Cuda,
        params: &Params,
        kernel: NamedKernel,
        lattice: &Lattice<Cuda, T>,
    ) -> Result<Self> {
        let stencil = lattice.download(cuda, params)?;
        let nodes = cuda.holding(&stencil.dense_nodes(size_of::<T>(), Some(cuda.free_memory()?))?)?;
        let kernels = Dense::load(cuda, named_program::<T>("heat/named_kernels/dense.cu", params, kernel))?;
        let count = nodes.len();
        let (matrix, old) = (cuda.zeros(count * count)?, cuda.zeros(count)?);
        let system = System {
            count: count as i64,
            nodes: nodes.pointer().cast(),
            matrix: matrix.pointer(),
            old: old.pointer(),
        };
        let (launch, occupancy) =
            (Launch::over(count, kernel.threads), kernels.sweep.occupancy(kernel.threads)?);
        // SAFETY: the nodes are the lattice's, and the matrix has a row and a column for each.
        unsafe { kernels.fill.launch(cuda.stream(), launch, (StencilLayout::new(lattice), system)) }?;
        Ok(Self { cuda: cuda.clone(), kernels, launch, occupancy, system, _buffers: (nodes, [matrix, old]) })
    }
}

impl<T: Real> Sweeper<Cuda, T> for DenseSweeper<T> {
    fn relax(
        &mut self,
        passes: &[Pass],
        arrays: &mut Arrays<Cuda, T>,
        _: &mut Halos<Cuda, T>,
    ) -> Result<usize> {
        let (Self { kernels, launch, system, .. }, stream) = (&*self, self.cuda.stream());
        for pass in passes {
            let (stencil, layout) = (StencilLayout::new(&arrays.lattice), PassLayout::new(pass, arrays));
            // SAFETY: this owns the system's buffers, and its nodes are those of the lattice, which the vectors cover.
            unsafe {
                kernels.gather.launch(stream, *launch, (*system, layout))?;
                kernels.sweep.launch(stream, *launch, (stencil, *system, layout, pass.kind as i32))?;
            }
            arrays.vectors.swap(STATE, NEXT);
        }
        Ok(passes.len())
    }

    fn occupancy(&self) -> Option<f64> {
        Some(self.occupancy)
    }
}
