//! Discrete velocities, swept over the grid between plates or in a rectangle, on the CPU or a GPU (Kritikos 2019).

mod cpu;
mod cuda;
mod diffusion;
mod kernels;
mod moments;
mod physics;
mod solver;
mod timing;
mod velocities;
mod warnings;

use self::cpu::CpuKernels;
use self::cuda::CudaKernels;
use self::kernels::Kernels;
use self::physics::{Layout, Ray};
use self::solver::{TeamSolver, cycle_length};
pub use self::velocities::most_rays;
pub use self::warnings::warnings;
use crate::params::{Method, Params};
use crate::solver::DeltaSolver;
use halite_base::Result;
use halite_grid::Precision;
use halite_model::{Backend, Site};

/// For each node: the sources, the sums, the moments and their copies, and the diffusion correction.
const NODE_VALUES: f64 = 13.0;
/// A backend's padding adds at most this many rays.
const PADDING_RAYS: usize = 24;

/// Collective.
pub fn start(params: &Params, site: &Site<'_>) -> Result<Box<dyn DeltaSolver>> {
    match (site.cuda, params.precision) {
        (Some(cuda), Precision::F32) => start_on::<_, CudaKernels<f32>>(params, site, cuda),
        (Some(cuda), Precision::F64) => start_on::<_, CudaKernels<f64>>(params, site, cuda),
        (None, Precision::F32) => start_on::<_, CpuKernels<f32>>(params, site, site.cpu),
        (None, Precision::F64) => start_on::<_, CpuKernels<f64>>(params, site, site.cpu),
    }
}

fn start_on<B: Backend, K: Kernels<B>>(
    params: &Params,
    site: &Site<'_>,
    backend: &B,
) -> Result<Box<dyn DeltaSolver>> {
    let (world, team) = (site.comm, site.split.team_of(site.comm.rank()));
    Ok(Box::new(world.agree(TeamSolver::new::<K>(params, world.team(team), backend))?))
}

/// Of a rank in a team of this size. It counts a whole Krylov basis, though most runs fill a fifth of it.
pub fn device_bytes(params: &Params, team_size: usize) -> f64 {
    let layout = Layout::of(params, most_rays(params).div_ceil(team_size) + PADDING_RAYS);
    let basis = match params.scheme.method {
        Method::Source => 0,
        _ => params.scheme.max_iterations.min(cycle_length(&layout) as u64 + 1),
    };
    let vectors = (2 + basis) as f64 * layout.unknowns() as f64;
    let values =
        vectors + 2.0 * (layout.wall_nodes * layout.rays) as f64 + NODE_VALUES * layout.nodes() as f64;
    let march = cpu::march_bytes(&layout).max(cuda::march_bytes(&layout, params.precision));
    8.0 * values + march + (3 * layout.rays * size_of::<Ray>()) as f64
}

/// Beside a GPU.
pub fn host_bytes(params: &Params) -> f64 {
    8.0 * NODE_VALUES / 2.0 * Layout::of(params, 0).nodes() as f64
}
