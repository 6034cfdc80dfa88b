//! The models, and what the engine asks of one.
//!
//! A model is a folder here, a folder in `kernels/`, and a line in [`MODELS`]. Its `read` function
//! checks a case and gives a [`Model`], which describes the run without allocating anything, and
//! can start a [`Simulation`] on each rank. It names no MPI or HDF5 type, and the driver times its steps.
//! `docs/guide/` builds a small one.

/// Calls the model's `start::<T, B>(model, site, device)` with the case's precision, and with the
/// `Sweeps` of its module `cpu` or `cuda`.
#[macro_export]
macro_rules! start_on_backend {
    ($start:ident, $model:expr, $site:expr) => {
        match ($site.cuda, $model.outline().state.precision) {
            (Some(cuda), Precision::F32) => $start::<f32, cuda::Sweeps<f32>>($model, $site, cuda),
            (Some(cuda), Precision::F64) => $start::<f64, cuda::Sweeps<f64>>($model, $site, cuda),
            (None, Precision::F32) => $start::<f32, cpu::Sweeps<f32>>($model, $site, $site.cpu),
            (None, Precision::F64) => $start::<f64, cpu::Sweeps<f64>>($model, $site, $site.cpu),
        }
    };
}

mod catalog;
pub mod study;

use std::path::Path;

use serde_json::Value;

pub use self::catalog::{Catalog, ModelEntry};
use self::study::Scaling;
use halite_base::Result;
use halite_case::tables::{Length, Moment, OutputKeys};
use halite_comm::Comm;
use halite_device::StoredField;
use halite_device::cpu::{Cpu, Pool};
use halite_device::cuda::Cuda;
use halite_domains as domains;
use halite_exchange::{Connections, HaloOptions};
use halite_grid::{Region, Split, Teams};
use halite_output::summary::Results;
use halite_output::{ArrayReader, ArrayWriter, Contents, Due, Values};

/// What the engine needs to know of a checked case.
#[derive(Clone)]
pub struct Outline {
    pub length: Length,
    pub output: OutputKeys,
    pub contents: Contents,
    /// What a checkpoint stores: with `Simulation::memo`, all that the next step depends on.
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
    /// On the card, or on the host with the CPU backend.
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
    pub halos: HaloOptions,
    /// Periodic axes whose halos go by message even to the rank itself.
    pub self_exchange: [bool; 3],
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
    /// What the largest rank holds on the host, if it runs on a card.
    fn host_bytes_beside_card(&self, _split: &Split) -> u64 {
        0
    }
    /// What the largest rank's analyses take of the host's memory, with either backend.
    fn analysis_host_bytes(&self, _split: &Split) -> u64 {
        0
    }
    /// For a model with domains: the field that they lie in, and how to find and follow them.
    fn domains(&self) -> Option<(&'static str, domains::Settings)> {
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
    /// What a resumed run may change, besides its length and the cadences of its output.
    fn free_keys(&self) -> &'static [&'static str] {
        &[]
    }
    fn inputs(&self) -> Vec<Input<'_>>;
    /// Looks for unusable values in the case's fields, without starting it. Gives the limits that they set.
    fn check_fields(&self, pool: &Pool) -> Result<Results>;
    /// Allocates and connects. The state comes from `initialize` or `restore`. Collective.
    fn start(&self, site: &Site<'_>) -> Result<Box<dyn Simulation>>;
}

/// How a solver has ended a run.
#[derive(Clone, Debug)]
pub enum Solved {
    Converged,
    /// The results are written all the same. A checkpoint is, if the run could go on from it.
    Unconverged {
        message: String,
        can_go_on: bool,
    },
}

/// One rank's part of a run. Methods that say so are collective, and their outcome is the same on all ranks.
pub trait Simulation {
    fn connections(&self) -> &Connections;
    /// Sets the case's initial state. Collective.
    fn initialize(&mut self) -> Result<()>;
    /// What a checkpoint must keep besides the outline's state. The same on all ranks.
    fn memo(&self) -> Value;
    /// Goes on from `step`, once the engine has filled the fields of the outline's state.
    fn restore(&mut self, step: u64, memo: &Value) -> Result<()>;
    /// What a checkpoint must keep of rank 0's alone, which may be too large for the memo.
    fn ledger(&self) -> Option<Vec<u8>> {
        None
    }
    /// On rank 0, after `restore`.
    fn restore_ledger(&mut self, _bytes: Option<&[u8]>) -> Result<()> {
        Ok(())
    }
    /// What a checkpoint stores now, if that is not the outline's state.
    fn state(&self) -> Option<Contents> {
        None
    }
    /// Writes this rank's parts of the state's arrays.
    fn save_arrays(&mut self, _file: &mut ArrayWriter<'_>) -> Result<()> {
        Ok(())
    }
    /// Reads them back, after `restore`. Collective.
    fn load_arrays(&mut self, _file: ArrayReader) -> Result<()> {
        Ok(())
    }
    /// Sets aside the finished parts of the outline's arrays, and says whether there are any. Until they are
    /// written, `advance` may stop short. The same on all ranks.
    fn seal_parts(&mut self) -> bool {
        false
    }
    /// Writes what was set aside, while later steps may be queued. Collective.
    fn write_parts(&mut self, _file: &mut ArrayWriter<'_>) -> Result<()> {
        Ok(())
    }
    /// Where the run is, queued steps included.
    fn moment(&self) -> Moment;
    /// The updates of this job, which has taken `steps`.
    fn updates(&self, steps: u64) -> u128;
    /// Whether a solver has ended the run, which then takes no more steps. The same on all ranks.
    fn solved(&self) -> Option<Solved> {
        None
    }
    /// A solver's guess, from 0 to 1.
    fn part_done(&self) -> Option<f64> {
        None
    }
    /// This rank's figures for `performance`, besides the common ones.
    fn performance(&self, _solve_seconds: f64) -> Results {
        Results::new()
    }
    /// The steps that share a pass over memory. Fewer are taken one by one, which is slower.
    fn steps_per_pass(&self) -> u64 {
        1
    }
    /// Whether `advance` only queues work on a card, so that it can go into a graph.
    fn only_queues(&self) -> bool {
        false
    }
    /// Steps until `target` is reached, or queues the steps on the card. All ranks must call it,
    /// but an error is this rank's alone.
    fn advance(&mut self, target: Moment) -> Result<()>;
    /// Waits for the steps, and fails if they diverged. Gives the time spent waiting for halos. Collective.
    fn settle(&mut self) -> Result<f64>;
    /// Does the work that a step's series, rows and made fields share, before they are asked for. Collective.
    fn analyze(&mut self, _due: Due) -> Result<()> {
        Ok(())
    }
    /// The present values of the outline's series. Collective.
    fn series(&mut self) -> Result<Vec<f64>> {
        Ok(Vec::new())
    }
    /// One of the outline's frame scalars.
    fn scalar(&self, name: &str) -> f64 {
        unreachable!("the outline has no frame scalar, and so no {name}")
    }
    /// One of the outline's final lists, or the new rows of a table's column. Rank 0's is written.
    fn list(&self, name: &str) -> Vec<f64> {
        unreachable!("the outline has no list, and so no {name}")
    }
    /// Readies the fields of a frame, where that takes all ranks. Collective.
    fn prepare_frame(&mut self) -> Result<()> {
        Ok(())
    }
    /// One of the outline's fields.
    fn field(&mut self, name: &str, _layer: usize) -> Result<StoredField<'_>> {
        unreachable!("the outline has no field, and so no {name}")
    }
    /// A part of one of the outline's made fields, as of the last `analyze`.
    fn make_slab(&self, name: &str, _region: &Region) -> Values<'static> {
        unreachable!("the outline has no made field, and so no {name}")
    }
    /// A hash of the state that does not depend on the split. Collective.
    fn checksum(&mut self) -> Result<u64>;
    /// The results that are final before the run has ended.
    fn interim_results(&self) -> Results {
        Results::new()
    }
    /// The results that are not series, and what is doubtful about them. Collective.
    fn conclude(&mut self) -> Result<(Results, Vec<String>)>;
    /// Collective.
    fn close(self: Box<Self>) -> Result<()>;
}
