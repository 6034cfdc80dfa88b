//! What the engine asks of a model.
//!
//! A model is a crate under `src/models/`, a folder in `kernels/`, and a line in `src/main.rs`. It checks a case
//! and gives a [`Model`], which describes the run without allocating anything, and can start a [`Simulation`] on
//! each rank. It names no MPI or HDF5 type, and the driver times its steps. `docs/guide/` builds a small one.

mod backend;
mod catalog;
mod field_source;
mod simulation;
pub mod study;

use std::path::Path;
use std::sync::Arc;

use halite_base::Result;
use halite_case::tables::{Length, OutputKeys};
use halite_comm::Comm;
use halite_device::cpu::{Cpu, Pool};
use halite_device::cuda::Cuda;
use halite_exchange::HaloOptions;
use halite_grid::{Split, Teams};
use halite_output::Contents;
use halite_output::summary::Results;

pub use self::backend::Backend;
pub use self::catalog::{Catalog, ModelEntry};
pub use self::field_source::{Access, FieldSource, Painter};
pub use self::simulation::*;
use self::study::Scaling;

/// What the engine needs to know of a checked case.
#[derive(Clone)]
pub struct Outline {
    pub length: Length,
    pub output: OutputKeys,
    pub contents: Contents,
    /// What a checkpoint stores: with `Simulation::restart_data`, all that the next step depends on.
    pub state: Contents,
    /// The depth of a block's halo, and so the least thickness of a block.
    pub halo: usize,
    /// How close the case is to its stability limits.
    pub limits: Results,
    pub warnings: Vec<String>,
}

/// The memory of the largest rank, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Needs {
    /// On the GPU, or on the host with the CPU backend.
    pub fields: u64,
    /// The outbox and the inbox. They lie with the fields, and staging holds them on the host too.
    pub messages: u64,
}

/// Where and how a rank runs.
pub struct Site<'a> {
    pub comm: &'a Comm,
    pub split: Split,
    pub cpu: &'a Cpu,
    /// The backend, unless that is `cpu`.
    pub cuda: Option<&'a Cuda>,
    pub background: &'a Background,
    pub halos: HaloOptions,
    /// Periodic axes whose halos go by message even to the rank itself.
    pub self_exchange: [bool; 3],
}

/// All that [`Deferred`] work may use of the machine. The steps go on meanwhile, with the site's own ranks and threads.
#[derive(Clone)]
pub struct Background {
    pub comm: Comm,
    pub pool: Arc<Pool>,
}

/// A file that a case reads.
pub struct Input<'a> {
    pub key: &'a str,
    pub path: &'a Path,
    /// Whether a resumed run reads it too.
    pub lasting: bool,
}

pub trait Model {
    fn outline(&self) -> &Outline;
    fn scaling(&self) -> Scaling;
    fn needs(&self, split: &Split) -> Needs;
    /// What the largest rank holds on the host, if it runs on a GPU.
    fn host_bytes_beside_gpu(&self, _split: &Split) -> u64 {
        0
    }
    /// What the largest rank's analyses take of the host's memory, with either backend.
    fn analysis_host_bytes(&self, _split: &Split) -> u64 {
        0
    }
    /// For a model with domains: the field that they lie in, and how to find and follow them.
    fn domains(&self) -> Option<halite_domains::Defaults> {
        None
    }
    /// For a model whose ranks form teams, and do not each take a block of the lattice.
    fn teams(&self) -> Option<Teams> {
        None
    }
    /// Further ranks wait.
    fn most_ranks(&self) -> usize {
        usize::MAX
    }
    /// Results that are only a means to the others. `summary.json` has them, but the closing lines do not.
    fn unprinted_results(&self) -> &'static [&'static str] {
        &[]
    }
    /// What a resumed run may change, besides its length and the cadences of its output.
    fn free_keys(&self) -> &'static [&'static str] {
        &[]
    }
    /// False if a finished run cannot be extended, and its output has all that a checkpoint would show.
    fn needs_last_checkpoint(&self) -> bool {
        true
    }
    /// As TOML: what a stored run means by lacking keys that are newer than it, where that is not their default.
    fn earlier_defaults(&self) -> &'static str {
        ""
    }
    fn inputs(&self) -> Vec<Input<'_>> {
        Vec::new()
    }
    /// Looks for unusable values in the case's fields, without starting it. Gives the limits that they set.
    fn check_fields(&self, _pool: &Pool) -> Result<Results> {
        Ok(Results::new())
    }
    /// Allocates and connects. The state comes from `initialize` or `restore`. Collective.
    fn start(&self, site: &Site<'_>) -> Result<Box<dyn Simulation>>;
}
