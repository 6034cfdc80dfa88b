//! The named Jacobi kernels of Gummadi (2014) and Kritikos (2019): a study of memory layouts, which no
//! default uses. `docs/heat.md` compares them.

mod dense;
mod layouts;

pub use self::dense::HostDense;
use super::backend::{Arrays, Pass};
use super::cuda::program;
use super::params::{NamedKernel, Params};
use super::stencil::Stencil;
use halite_base::Result;
use halite_device::cuda::{Cuda, Program};
use halite_device::{Device, Real};
use halite_output::summary::Results;

pub type AnyNamedSweep<D, T> = Box<dyn NamedSweep<D, T>>;

pub trait NamedSweep<D: Device, T: Real> {
    /// One Jacobi sweep, from a vector whose halos are filled. A kernel that keeps a layout of its own
    /// need write only the faces of the block to the other vector, unless it is to `publish`.
    fn sweep(&mut self, pass: &Pass, arrays: &mut Arrays<D, T>, publish: bool) -> Result<()>;

    /// Says that the next sweep's input is not the last one's output.
    fn forget_state(&mut self) {}

    fn performance(&self) -> Results {
        Results::new()
    }
}

pub fn on_gpu<T: Real>(
    cuda: &Cuda,
    params: &Params,
    kernel: NamedKernel,
    stencil: &Stencil,
    arrays: &Arrays<Cuda, T>,
) -> Result<AnyNamedSweep<Cuda, T>> {
    Ok(match params.is_dense() {
        true => Box::new(dense::GpuDense::new(cuda, params, kernel, stencil, arrays)?),
        false => Box::new(layouts::Layouts::new(cuda, params, kernel, stencil.block)?),
    })
}

fn named_program<T: Real>(source: &'static str, params: &Params, kernel: NamedKernel) -> Program {
    program::<T>(source, params)
        .define("LAYOUT", kernel.layout as i64)
        .define("TILE", kernel.tile as i64)
        .define("THREADS", kernel.threads as i64)
}
