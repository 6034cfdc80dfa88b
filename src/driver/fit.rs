//! Whether a case fits in memory, and how many ranks it would take.

use super::Machine;
use crate::device::cpu::host;
use crate::error::{Error, Result};
use crate::grid::Split;
use crate::models::{Model, Needs};
use crate::text::{bytes, counted};

/// For the program, its libraries, and the slabs of fields on their way in and out.
const FIXED_BYTES: u64 = 150_000_000;
pub const MAX_RANKS: u64 = 1 << 24;

/// The memory of the largest rank: on its card, or on the host with the CPU backend.
pub fn bytes_per_rank(model: &dyn Model, split: &Split) -> u64 {
    let Needs { fields, messages } = model.needs(split);
    fields + messages + FIXED_BYTES
}

/// Refuses a split whose ranks need more than `available` each, which is the memory that `owner` names.
pub fn check(model: &dyn Model, split: &Split, available: u64, owner: &str) -> Result<()> {
    let needed = bytes_per_rank(model, split);
    if needed <= available {
        return Ok(());
    }
    let remedy = match ranks_that_fit(model, split, available) {
        Some(ranks) => format!("it would fit on {} with that much each", counted(ranks, "rank")),
        None => "no count of ranks fits in that; get more memory".into(),
    };
    Err(Error::refused(format!(
        "the case needs {} per rank on {}, but {owner} is {}; {remedy}",
        bytes(needed),
        counted(split.ranks(), "rank"),
        bytes(available)
    )))
}

/// The fewest ranks that fit, to within a hundredth.
fn ranks_that_fit(model: &dyn Model, split: &Split, available: u64) -> Option<usize> {
    let whole = model.needs(&Split { parts: [1; 3], ..*split }).fields;
    let least = whole.checked_div(available.checked_sub(FIXED_BYTES)?)?.max(1);
    let counts = std::iter::successors(Some(least), |ranks| Some(ranks + 1 + ranks / 100));
    let mut splits = counts
        .take_while(|&ranks| ranks <= MAX_RANKS)
        .filter_map(|ranks| Split::best(split.grid, ranks as usize, model.outline().halo));
    splits.find(|split| bytes_per_rank(model, split) <= available).map(|split| split.ranks())
}

/// Holds the case against this rank's share of its card or node. Collective.
pub fn check_machine(model: &dyn Model, split: &Split, machine: &Machine) -> Result<()> {
    let (free, sharers, owner) = match &machine.cuda {
        Some(cuda) => {
            (cuda.free_memory().ok(), machine.card_sharers, "a rank's share of its GPU's free memory")
        }
        None => (host::available_memory(), machine.node.size(), "a rank's share of its node's free memory"),
    };
    machine.world.agree(free.map_or(Ok(()), |free| check(model, split, free / sharers as u64, owner)))
}
