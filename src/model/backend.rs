//! The choice of CPU or GPU, and of the precision, which a run makes once.

use halite_exchange::HasTransport;
use halite_numerics::HasReducer;
use halite_numerics::spectrum::HasTransformer;

/// The CPU or a GPU, with all that the engine does there: memory, halos, reductions and spectra.
///
/// A model's simulation is written once over this trait. It adds only its own passes over the lattice, as a
/// trait `Kernels` that its modules `cpu` and `cuda` implement.
pub trait Backend: HasTransport + HasReducer + HasTransformer {}

impl<B: HasTransport + HasReducer + HasTransformer> Backend for B {}

/// Calls the model's `start::<B, T, K>(model, site, backend)` with the run's backend and precision, and with
/// the `CpuKernels` or `CudaKernels` that are in scope.
#[macro_export]
macro_rules! start_on_backend {
    ($start:ident, $model:expr, $site:expr) => {
        match ($site.cuda, $model.outline().state.precision) {
            (Some(cuda), Precision::F32) => $start::<_, f32, CudaKernels<f32>>($model, $site, cuda),
            (Some(cuda), Precision::F64) => $start::<_, f64, CudaKernels<f64>>($model, $site, cuda),
            (None, Precision::F32) => $start::<_, f32, CpuKernels<f32>>($model, $site, $site.cpu),
            (None, Precision::F64) => $start::<_, f64, CpuKernels<f64>>($model, $site, $site.cpu),
        }
    };
}
