//! Whether a run's output gets a thread of its own, and what that thread works with.

use std::sync::Arc;

use super::{Machine, switch};
use halite_base::Result;
use halite_comm::BACKGROUND_VARIABLE;
use halite_device::cpu::Pool;
use halite_grid::Split;
use halite_model::Background;
use halite_output::Contents;

/// A smaller block is analyzed and written in about the time that it takes to hand it over.
const LEAST_CELLS: usize = 1 << 15;

/// A communicator and a pool apart from those of the steps, if the output is to have a thread. Collective.
pub fn apart(machine: &Machine, contents: &Contents, split: &Split) -> Result<Option<Background>> {
    let is_wanted = switch::forced(BACKGROUND_VARIABLE).unwrap_or(split.region(0).cells() >= LEAST_CELLS);
    if machine.world.min((is_wanted && (contents.has_frames || contents.has_series())).into()) == 0 {
        return Ok(None);
    }
    let Some(comm) = machine.world.for_another_thread() else {
        log::info!("this MPI lacks MPI_THREAD_MULTIPLE, so steps wait for analyses and frames");
        return Ok(None);
    };
    // Beside a GPU, one core is left to the thread that feeds it.
    let threads = (machine.cpu.pool.threads() - usize::from(machine.cuda.is_some())).max(1);
    Ok(Some(Background { comm, pool: Arc::new(machine.world.agree(Pool::apart(threads))?) }))
}

/// For output that takes turns with the steps.
pub fn in_turn(machine: &Machine) -> Background {
    Background { comm: machine.world.clone(), pool: machine.cpu.pool.clone() }
}
