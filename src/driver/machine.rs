//! Settles once, alike on all ranks, which backend runs, on which GPU, and with how many threads.

use std::collections::BTreeSet;

use super::placement::nodes_of_ranks;
use halite_base::text::counted;
use halite_base::{Error, Result};
use halite_comm::Comm;
use halite_device::cpu::simd::Simd;
use halite_device::cpu::{Cpu, host};
use halite_device::cuda::{self, BoxCopier, Cuda, Gpu};
use halite_exchange::Connections;
use halite_grid::Split;
use halite_model::Catalog;
use halite_output::summary::{DeviceName, Environment, Platform, hdf5_version};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Cpu,
    Cuda,
}

/// `None` leaves a choice to the program.
#[derive(Clone, Copy, Debug, Default)]
pub struct MachineOptions {
    pub backend: Option<Backend>,
    pub device: Option<usize>,
    pub simd: Option<Simd>,
    pub threads: Option<usize>,
}

pub struct Machine {
    pub world: Comm,
    pub node: Comm,
    /// The backend without `cuda`; with it, what prepares the fields.
    pub cpu: Cpu,
    pub cuda: Option<Cuda>,
    /// The ranks on this rank's GPU, itself included.
    pub gpu_sharers: usize,
    /// Whether this rank's cores have more threads than they can run at once.
    shares_cores: bool,
    /// Why `auto` chose the CPU.
    pub no_cuda_because: Option<String>,
}

impl Machine {
    /// Collective.
    pub fn open(world: &Comm, catalog: &'static Catalog, options: MachineOptions) -> Result<Self> {
        let node = world.node();
        let sharers = core_sharers(&node);
        let share = (host::parallelism() / sharers).max(1);
        let threads = options.threads.or_else(openmp_threads).unwrap_or(share);
        let simd = Simd::widest().min(options.simd.unwrap_or(Simd::Avx512));
        let cpu = world.agree(Cpu::new(threads, simd))?;

        let open_gpu =
            || world.agree(usable_gpu(&node, options.device).and_then(|gpu| open_and_try(&gpu, catalog)));
        let (cuda, no_cuda_because) = match (options.backend, options.device) {
            (Some(Backend::Cpu), Some(_)) => {
                return Err(Error::refused("--device names a GPU; leave it out with --backend cpu"));
            }
            (Some(Backend::Cpu), None) => (None, None),
            (None, None) => {
                open_gpu().map_or_else(|cause| (None, Some(cause.message)), |cuda| (Some(cuda), None))
            }
            _ => {
                let refuse = |cause| {
                    Error::refused(format!("the cuda backend cannot work: {cause}; or use --backend cpu"))
                };
                (Some(open_gpu().map_err(refuse)?), None)
            }
        };
        let uuid = cuda.as_ref().map(|cuda| cuda.gpu().uuid.clone());
        let gpu_sharers = node.all_gather(uuid.clone()).iter().filter(|other| **other == uuid).count();
        Ok(Self {
            world: world.clone(),
            node,
            cpu,
            cuda,
            gpu_sharers,
            shares_cores: threads * sharers > host::parallelism(),
            no_cuda_because,
        })
    }

    pub fn backend_name(&self) -> &'static str {
        if self.cuda.is_some() { "cuda" } else { "cpu" }
    }

    /// The backend and the reason for it, in one line.
    pub fn describe(&self) -> String {
        let cpu = format!("{}, {}", counted(self.cpu.pool.threads(), "thread"), self.cpu.simd.name());
        match (&self.cuda, &self.no_cuda_because) {
            (Some(cuda), _) if self.gpu_sharers > 1 => {
                format!(
                    "backend cuda ({}), though {} ranks share a GPU and take turns on it",
                    cuda.gpu().name,
                    self.gpu_sharers
                )
            }
            (Some(cuda), _) => format!("backend cuda ({}), as every rank has a usable GPU", cuda.gpu().name),
            (None, Some(cause)) => format!("backend cpu ({cpu}), as {cause}"),
            (None, None) => format!("backend cpu ({cpu})"),
        }
    }

    /// Collective.
    pub fn environment(&self, split: &Split, connections: &Connections) -> Environment {
        let routes: BTreeSet<_> = connections.neighbors.iter().map(|neighbor| neighbor.route).collect();
        let routes: BTreeSet<_> = self.world.all_gather(routes).into_iter().flatten().collect();
        Environment {
            backend: self.backend_name(),
            ranks: self.world.size(),
            threads: self.cpu.pool.threads(),
            shares_cores: self.world.max([self.shares_cores.into()]) == [1],
            simd: self.cpu.simd.name(),
            split: split.grid.used(&split.parts).to_vec(),
            halo_routes: routes.iter().map(ToString::to_string).collect(),
            devices: self.world.all_gather(self.device_name()),
            node_of_rank: nodes_of_ranks(&self.world, &self.node),
            platform: self.platform(),
        }
    }

    pub fn platform(&self) -> Platform {
        let ([hardware_threads, memory_bytes], gpu) = (host::node_size(), self.cuda.as_ref().map(Cuda::gpu));
        Platform {
            date: host::today(),
            cluster: std::env::var("SLURM_CLUSTER_NAME").ok(),
            partition: std::env::var("SLURM_JOB_PARTITION").ok(),
            processor: host::processor(),
            hardware_threads,
            memory_bytes,
            gpu: gpu.map(|gpu| gpu.name.clone()),
            gpu_memory_bytes: gpu.map(|gpu| gpu.memory_bytes),
            mpi: halite_comm::library_version(),
            hdf5: hdf5_version(),
            nvrtc: gpu.and_then(|_| cuda::nvrtc_version().ok()),
        }
    }

    pub fn device_name(&self) -> DeviceName {
        let (uuid, name) = match &self.cuda {
            Some(cuda) => (cuda.gpu().uuid.clone(), cuda.gpu().name.clone()),
            None => (String::new(), "cpu".into()),
        };
        DeviceName { uuid, name, host: host::name() }
    }
}

/// The GPU that this rank would use: the one asked for, or else by the rank's place on its node.
fn usable_gpu(node: &Comm, asked: Option<usize>) -> Result<Gpu> {
    let gpus = cuda::gpus()?;
    cuda::nvrtc_version()?;
    let number = asked.unwrap_or(node.rank() % gpus.len());
    let missing = || {
        Error::refused(format!(
            "there is no GPU {number}; give --device a number from 0 to {}",
            gpus.len() - 1
        ))
    };
    gpus.get(number).cloned().ok_or_else(missing)
}

/// A toolkit that is older than the GPU shows only when a kernel is compiled.
fn open_and_try(gpu: &Gpu, catalog: &'static Catalog) -> Result<Cuda> {
    let cuda = Cuda::open(gpu, &catalog.kernels)?;
    BoxCopier::kernel(&cuda).map(|_| cuda)
}

fn openmp_threads() -> Option<usize> {
    std::env::var("OMP_NUM_THREADS")
        .ok()?
        .split(',')
        .next()?
        .trim()
        .parse()
        .ok()
        .filter(|&threads| threads > 0)
}

/// The ranks that may run on this rank's cores, itself included. Collective.
fn core_sharers(node: &Comm) -> usize {
    let own = host::allowed_cores();
    node.all_gather(own.clone())
        .iter()
        .filter(|cores| cores.iter().any(|core| own.contains(core)))
        .count()
        .max(1)
}
