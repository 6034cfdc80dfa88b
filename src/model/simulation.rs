//! One rank's part of a run: what every model has, and what some have besides.
//!
//! Methods that say so are collective, and their outcome is the same on all ranks.

use std::any::Any;

use halite_base::Result;
use halite_case::tables::Moment;
use halite_exchange::Connections;
use halite_output::summary::Results;
use halite_output::{ArrayReader, ArrayWriter, Contents, Due, Numbers};
use serde_json::Value;

use crate::FieldSource;

/// What every model does. It offers each further trait that it has through the `as_` method of that name.
pub trait Simulation: Any {
    fn connections(&self) -> &Connections;
    /// Sets the case's initial state. Collective.
    fn initialize(&mut self) -> Result<()>;
    /// Defaults that follow from the initial state, as `KEY = VALUE`, for the case as it was run. The same on all ranks.
    fn found_keys(&self) -> Vec<String> {
        Vec::new()
    }
    /// Warnings that follow from the state that it starts or goes on from. The same on all ranks.
    fn found_warnings(&self) -> Vec<String> {
        Vec::new()
    }
    /// Where the run is, queued steps included.
    fn moment(&self) -> Moment;
    fn stepping(&self) -> Stepping {
        Stepping { steps_per_pass: 1, only_queues: false }
    }
    /// Does the host's work for the next steps ahead of a graph of them, and says whether it could do all.
    fn prepare_steps(&mut self, _count: u64) -> Result<bool> {
        Ok(true)
    }
    /// Steps until `target` is reached, or queues the steps on the GPU. All ranks must call it,
    /// but an error is this rank's alone.
    fn advance(&mut self, target: Moment) -> Result<()>;
    /// Waits for the steps, and fails if they diverged. Gives the time spent waiting for halos. Collective.
    fn settle(&mut self) -> Result<f64>;
    /// The updates of this job, which has taken `steps`.
    fn updates(&self, steps: u64) -> u128;
    /// What a checkpoint must keep besides the outline's state. The same on all ranks.
    fn restart_data(&self) -> Value;
    /// Goes on from `step`, once the engine has filled the fields of the outline's state.
    fn restore(&mut self, step: u64, restart_data: &Value) -> Result<()>;
    /// A hash of the state that does not depend on the split. Collective.
    fn checksum(&mut self) -> Result<u64>;
    /// Collective.
    fn conclude(&mut self) -> Result<Conclusion>;
    /// Collective.
    fn close(self: Box<Self>) -> Result<()>;

    fn as_fields(&mut self) -> Option<&mut dyn Fields> {
        None
    }
    fn as_series(&mut self) -> Option<&mut dyn Series> {
        None
    }
    fn as_items(&mut self) -> Option<&mut dyn Items> {
        None
    }
    fn as_solver(&self) -> Option<&dyn Solver> {
        None
    }
    fn as_root_state(&mut self) -> Option<&mut dyn RootState> {
        None
    }
    fn as_array_state(&mut self) -> Option<&mut dyn ArrayState> {
        None
    }
}

/// Writes the `as_` methods of a simulation that implements those traits itself.
#[macro_export]
macro_rules! offers {
    ($($method:ident: $capability:path),+) => {$(
        fn $method(&mut self) -> Option<&mut dyn $capability> {
            Some(self)
        }
    )+};
}

/// How the driver may group steps.
#[derive(Clone, Copy)]
pub struct Stepping {
    /// The steps that share a pass over memory. Fewer are taken one by one, which is slower.
    pub steps_per_pass: u64,
    /// Whether `advance` only queues work on a GPU, so that it can go into a graph.
    pub only_queues: bool,
}

/// What is known only at the end of a run.
#[derive(Default)]
pub struct Conclusion {
    /// Those that are not series.
    pub results: Results,
    pub warnings: Vec<String>,
    /// The outline's final lists. Rank 0's are written.
    pub lists: Numbers,
}

/// Fields over the lattice, for frames and checkpoints.
pub trait Fields {
    /// Each field of the outline, with the code that gives it. The driver asks once, before any step.
    fn sources(&self) -> Vec<FieldSource>;
    /// Readies the fields for being written, and gives the outline's frame scalars. Collective.
    fn prepare_frame(&mut self) -> Result<Numbers> {
        Ok(Numbers::default())
    }
}

/// Work that may run on another thread while the steps go on, with the site's `background`. The engine runs all such
/// work in the order in which it was handed over, and finishes it before `conclude`.
pub type Deferred<T> = Box<dyn FnOnce() -> T + Send>;

/// So many deferred analyses may be unfinished at once. Each holds memory, and a checkpoint must wait for them all.
pub const MOST_DEFERRED: usize = 2;

/// Numbers that are recorded as the run goes.
pub trait Series {
    /// Gives the values of the outline's series and the new rows of its tables, if an entry is due. For a
    /// frame, it does the work that computed fields need. Collective.
    fn analyze(&mut self, due: Due) -> Result<Numbers>;
    /// Follows `analyze`, and hands over the part of the analysis that needs only the host. Its numbers join the entry.
    /// Collective.
    fn defer(&mut self, _due: Due) -> Result<Option<Deferred<Numbers>>> {
        Ok(None)
    }
}

/// Independent items, such as the points of a scan, whose arrays are written part by part.
pub trait Items {
    /// Analyzes items that have ended, if their parts can wait on the host. The next items may then step while those
    /// are written. Collective.
    fn finish_items(&mut self) -> Result<()> {
        Ok(())
    }
    /// Sets aside the finished parts of the outline's arrays, and says whether there are any. Until they are
    /// written, `advance` may stop short. The same on all ranks.
    fn seal_parts(&mut self) -> bool;
    /// Writes what was set aside, while later steps may be queued. Collective.
    fn write_parts(&mut self, file: &mut ArrayWriter<'_>) -> Result<()>;
    /// After `restore`: the parts of an array that the checkpoint's job had not written. Each is an index into the
    /// array's leading axes, and the empty index is the whole array.
    fn unwritten_parts(&self, array: &str) -> Vec<Vec<usize>>;
    /// The results of the items that have finished.
    fn interim_results(&self) -> Results;
}

/// An iteration that may end a run before its last step.
pub trait Solver {
    /// Whether it has ended the run, which then takes no more steps. The same on all ranks.
    fn solved(&self) -> Option<Solved>;
    /// Whether the present steps belong to a further solve, which changes no field. They get no frames.
    fn is_aside(&self) -> bool {
        false
    }
    /// A guess at its progress, from 0 to 1.
    fn part_done(&self) -> Option<f64> {
        None
    }
    /// This rank's figures for `performance`, besides the common ones.
    fn performance(&self, solve_seconds: f64) -> Results;
}

#[derive(Clone, Debug)]
pub enum Solved {
    Converged,
    /// The results are written all the same. A checkpoint is, if the run could go on from it.
    Unconverged {
        message: String,
        can_go_on: bool,
    },
}

/// State that rank 0 alone holds, and that may be too large for the restart data.
pub trait RootState {
    /// It is deferred, so that it includes what deferred analyses add.
    fn root_state(&self) -> Deferred<Option<Vec<u8>>>;
    /// On rank 0, after `restore`.
    fn restore_root_state(&mut self, bytes: Option<&[u8]>) -> Result<()>;
}

/// State in arrays whose number changes during a run, beside or in place of fields on the lattice.
pub trait ArrayState {
    /// What a checkpoint stores now.
    fn state(&self) -> Contents;
    /// Writes this rank's parts of the arrays.
    fn save_arrays(&mut self, file: &mut ArrayWriter<'_>) -> Result<()>;
    /// Reads them back, after `restore`. Collective.
    fn load_arrays(&mut self, file: ArrayReader) -> Result<()>;
}
