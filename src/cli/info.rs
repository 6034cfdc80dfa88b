//! `halite info`.

use serde::{Deserialize, Serialize};

use super::aligned;
use super::arguments::MachineArguments;
use halite_base::Result;
use halite_base::text::{bytes, counted, joined, rounded};
use halite_base::version::HALITE_VERSION;
use halite_comm::{self as comm, Comm};
use halite_device::cuda::{self, Gpu};
use halite_driver::Machine;
use halite_exchange::{self as exchange, LONG_MESSAGE_BYTES, Measurement, Neighbor, Scope};
use halite_model::Catalog;
use halite_output::summary::DeviceName;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    machine: MachineArguments,
}

#[derive(Serialize)]
struct Info {
    version: &'static str,
    features: Vec<&'static str>,
    mpi: Option<String>,
    cuda_aware_mpi: bool,
    hdf5: String,
    simd: &'static str,
    nvrtc: Option<String>,
    nccl: Option<String>,
    /// Those that rank 0 sees.
    gpus: Vec<Gpu>,
    gpus_unusable_because: Option<String>,
    backend: &'static str,
    ranks: Vec<Rank>,
    routes: Vec<Measurement>,
}

#[derive(Serialize, Deserialize)]
struct Rank {
    rank: usize,
    #[serde(flatten)]
    device: DeviceName,
    threads: usize,
    /// To its neighbors in a ring of the ranks.
    halo_routes: Vec<Neighbor>,
}

pub fn execute(world: &Comm, catalog: &'static Catalog, arguments: Arguments) -> Result<String> {
    let machine = Machine::open(world, catalog, arguments.machine.machine())?;
    let connections = match &machine.cuda {
        Some(cuda) => exchange::connect_ring(cuda, world, arguments.machine.halos()),
        None => exchange::connect_ring(&machine.cpu, world, arguments.machine.halos()),
    }?;
    connections.fallback.iter().for_each(|warning| log::warn!("{warning}"));
    let routes = match &machine.cuda {
        Some(cuda) => exchange::measure_routes(cuda, world, arguments.machine.halos()),
        None => exchange::measure_routes(&machine.cpu, world, arguments.machine.halos()),
    };
    let own = Rank {
        rank: world.rank(),
        device: machine.device_name(),
        threads: machine.cpu.pool.threads(),
        halo_routes: connections.neighbors,
    };
    let features =
        [("mpi", cfg!(feature = "mpi")), ("static-hdf5", cfg!(feature = "static-hdf5")), ("cuda", true)];
    let info = Info {
        version: HALITE_VERSION,
        features: features.into_iter().filter_map(|(name, built)| built.then_some(name)).collect(),
        mpi: comm::library_version(),
        cuda_aware_mpi: world.is_cuda_aware(),
        hdf5: joined(<[u8; 3]>::from(hdf5::library_version()), "."),
        simd: machine.cpu.simd.name(),
        nvrtc: cuda::nvrtc_version().ok(),
        nccl: cuda::nccl_version().ok(),
        gpus: cuda::gpus().unwrap_or_default(),
        gpus_unusable_because: machine.no_cuda_because.clone(),
        backend: machine.backend_name(),
        ranks: world.all_gather(own),
        routes,
    };
    Ok(if arguments.json { format!("{:#}\n", serde_json::json!(info)) } else { describe(&info) })
}

fn describe(info: &Info) -> String {
    let awareness = if info.cuda_aware_mpi { ", CUDA-aware" } else { "" };
    let mut rows = vec![
        ("halite", info.version.into()),
        ("features", joined(&info.features, ", ")),
        ("MPI", info.mpi.as_ref().map_or("not built in".into(), |library| format!("{library}{awareness}"))),
        ("HDF5", info.hdf5.clone()),
        ("vectors", info.simd.into()),
        ("NVRTC", info.nvrtc.clone().unwrap_or("not found".into())),
        ("NCCL", info.nccl.clone().unwrap_or("not found".into())),
    ];
    for Gpu { number, name, memory_bytes, architecture, uuid, .. } in &info.gpus {
        rows.push(("GPU", format!("{number}: {name}, {}, sm_{architecture}, {uuid}", bytes(*memory_bytes))));
    }
    rows.extend(info.gpus_unusable_because.iter().map(|cause| ("GPU", format!("unusable: {cause}"))));
    rows.push(("backend", info.backend.into()));
    for Rank { rank, device, threads, halo_routes } in &info.ranks {
        let routes = halo_routes.iter().map(|Neighbor { rank, route }| format!(", {route} to rank {rank}"));
        let gpu = format!("{} {}", device.name, device.uuid);
        let place = format!("{}, {}", device.host, gpu.trim_end());
        rows.push((
            "rank",
            format!("{rank}: {place}, {}{}", counted(*threads, "thread"), joined(routes, "")),
        ));
    }
    rows.extend(info.routes.iter().map(|measurement| ("route", describe_route(measurement))));
    aligned(&rows)
}

fn describe_route(
    Measurement { scope, route, latency_seconds, bytes_per_second, unusable_because }: &Measurement,
) -> String {
    let place = if *scope == Scope::Node { "within a node" } else { "between nodes" };
    let outcome = match latency_seconds.zip(*bytes_per_second) {
        Some((latency, rate)) => format!(
            "latency {} µs, bandwidth {} GB/s for each rank in messages of {}",
            rounded(latency * 1e6, 3),
            rounded(rate / 1e9, 3),
            bytes(LONG_MESSAGE_BYTES as u64)
        ),
        None => format!("unusable: {}", unusable_because.as_deref().unwrap_or_default()),
    };
    format!("{route} {place}: {outcome}")
}
