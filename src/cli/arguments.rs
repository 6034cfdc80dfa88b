//! Arguments that several commands take.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use crate::case::Overrides;
use crate::comm::Comm;
use crate::device::cpu::simd::Simd;
use crate::driver::{Backend, Case, MachineOptions};
use crate::error::Result;
use crate::exchange::{HaloOptions, Route};

#[derive(Args)]
pub struct CaseArguments {
    /// The case file; `halite example` prints some
    pub case: PathBuf,
    /// Override a case key, as in run.steps=1000; the value is TOML, or else a bare string
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Remove a case key
    #[arg(long, value_name = "KEY")]
    unset: Vec<String>,
    /// Ranks along x, y and z [default: x whole where possible, then the least halo traffic]
    #[arg(long, value_name = "AxB[xC]", value_parser = parse_split)]
    pub split: Option<std::vec::Vec<usize>>,
}

impl CaseArguments {
    pub fn load(&self, world: &Comm) -> Result<Case> {
        Case::load(world, &self.case, &Overrides { set: self.set.clone(), unset: self.unset.clone() })
    }
}

fn parse_split(text: &str) -> std::result::Result<Vec<usize>, &'static str> {
    let parts: Option<Vec<usize>> =
        text.split(['x', 'X']).map(|part| part.parse().ok().filter(|&ranks| ranks > 0)).collect();
    parts.filter(|parts| (2..=3).contains(&parts.len())).ok_or("give the ranks along each axis, as in 1x2x4")
}

#[derive(Args)]
pub struct MachineArguments {
    /// Where the arithmetic runs; auto takes the GPUs if every rank has one
    #[arg(long, value_enum, ignore_case = true, default_value_t = BackendChoice::Auto)]
    backend: BackendChoice,
    /// The card to use [default: by the rank's place on its node]
    #[arg(long, value_name = "N")]
    device: Option<usize>,
    /// Cap the vector instructions, for comparisons
    #[arg(long, value_enum, ignore_case = true, default_value_t = SimdChoice::Auto)]
    simd: SimdChoice,
    /// Threads per rank [default: OMP_NUM_THREADS, else this rank's share of its cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,
    /// The route of halos between GPUs
    #[arg(long, value_enum, ignore_case = true, default_value_t = RouteChoice::Auto)]
    halo: RouteChoice,
    /// Finish the exchange of halos before the interior starts
    #[arg(long)]
    no_overlap: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum BackendChoice {
    Auto,
    Cpu,
    Cuda,
}

#[derive(Clone, Copy, ValueEnum)]
enum SimdChoice {
    Auto,
    Scalar,
    Sse,
    Avx2,
    Avx512,
}

#[derive(Clone, Copy, ValueEnum)]
enum RouteChoice {
    Auto,
    Peer,
    Direct,
    Staged,
}

impl MachineArguments {
    pub fn machine(&self) -> MachineOptions {
        let backend = match self.backend {
            BackendChoice::Auto => None,
            BackendChoice::Cpu => Some(Backend::Cpu),
            BackendChoice::Cuda => Some(Backend::Cuda),
        };
        let simd = match self.simd {
            SimdChoice::Auto => None,
            SimdChoice::Scalar => Some(Simd::Scalar),
            SimdChoice::Sse => Some(Simd::Sse),
            SimdChoice::Avx2 => Some(Simd::Avx2),
            SimdChoice::Avx512 => Some(Simd::Avx512),
        };
        MachineOptions { backend, device: self.device, simd, threads: self.threads.map(usize::from) }
    }

    pub fn halos(&self) -> HaloOptions {
        let route = match self.halo {
            RouteChoice::Auto => None,
            RouteChoice::Peer => Some(Route::Peer),
            RouteChoice::Direct => Some(Route::Direct),
            RouteChoice::Staged => Some(Route::Staged),
        };
        HaloOptions { route, overlap: !self.no_overlap }
    }
}
