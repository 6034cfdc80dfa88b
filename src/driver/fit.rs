//! Whether a case fits in memory, and how many ranks it would take.

use super::Machine;
use halite_base::text::{bytes, counted};
use halite_base::{Error, Result};
use halite_device::cpu::host;
use halite_grid::{NodeBoxes, Split, Teams};
use halite_model::{Model, Needs, Outline};

/// For the program, its libraries, and the slabs of fields on their way in and out. A frame's copy has slabs of its own,
/// which come out of the [`Spare`] memory.
const FIXED_BYTES: u64 = 150_000_000;
/// On a host that does not tell how much memory is free.
const ASSUMED_SPARE_BYTES: u64 = 500_000_000;
pub const MAX_RANKS: u64 = 1 << 24;

/// What is left of a rank's share of memory, once the case has all that it will need.
#[derive(Clone, Copy)]
pub struct Spare {
    pub gpu: u64,
    pub host: u64,
}

/// The split that the user asked for, or else the best one. It may leave ranks over, which wait.
pub fn split(model: &dyn Model, ranks: usize, asked: Option<&[usize]>) -> Result<Split> {
    let Outline { contents, halo, .. } = model.outline();
    match model.teams() {
        Some(teams) => teams.choose(ranks, asked),
        None => Split::choose(contents.grid, ranks.min(model.most_ranks()), *halo, asked),
    }
}

/// The same for a job on nodes of this many ranks, and which of its blocks share a node.
pub fn split_on_nodes(
    model: &dyn Model,
    [ranks, ranks_per_node]: [usize; 2],
    asked: Option<&[usize]>,
) -> Result<(Split, NodeBoxes)> {
    let mut split = split(model, ranks, asked)?;
    if model.teams().is_some() {
        return Ok((split, NodeBoxes::in_order(&split, ranks_per_node)));
    }
    if asked.is_none() {
        split = split.suited_to_nodes(model.outline().halo, ranks_per_node);
    }
    Ok((split, NodeBoxes::compact(&split, ranks_per_node)))
}

/// Each team adds the state of its own item.
pub fn checkpoint_bytes(model: &dyn Model, split: &Split) -> u64 {
    model.outline().state.state_bytes().saturating_mul(model.teams().map_or(1, |_| split.teams() as u64))
}

/// The warning for a job of `ranks` that leaves some without work.
pub fn warning_of_waiting(split: &Split, ranks: usize) -> Option<String> {
    let used = counted(split.ranks(), "rank");
    (ranks > split.ranks()).then(|| {
        format!("this case can use only {used} of the job's {ranks}, and the others wait; ask for fewer")
    })
}

/// The memory of the largest rank: on its GPU, or on the host with the CPU backend.
pub fn bytes_per_rank(model: &dyn Model, split: &Split) -> u64 {
    let Needs { fields, messages } = model.needs(split);
    fields + messages + FIXED_BYTES
}

/// Refuses a split whose ranks need more than `available` each, which is the memory that `owner` names.
pub fn check(model: &dyn Model, split: &Split, available: u64, owner: &str) -> Result<()> {
    check_need(model, split, |split| bytes_per_rank(model, split), available, owner).map(drop)
}

/// Gives the bytes that are left over.
fn check_need(
    model: &dyn Model,
    split: &Split,
    need: impl Fn(&Split) -> u64,
    available: u64,
    owner: &str,
) -> Result<u64> {
    let needed = need(split);
    if needed <= available {
        return Ok(available - needed);
    }
    let remedy = match split_that_fits(model, split, need, available).map(|split| split.ranks()) {
        Some(ranks) if model.teams().is_some_and(|teams| teams.items > 1) => {
            format!("it would fit on {} with that much each, and --split 1x{ranks}", counted(ranks, "rank"))
        }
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
fn split_that_fits(
    model: &dyn Model,
    split: &Split,
    need: impl Fn(&Split) -> u64,
    available: u64,
) -> Option<Split> {
    let whole = need(&Split { parts: [1; 3], ..*split }) - FIXED_BYTES;
    let least = whole.checked_div(available.checked_sub(FIXED_BYTES)?)?.max(1);
    let counts = std::iter::successors(Some(least), |ranks| Some(ranks + 1 + ranks / 100));
    let mut splits = counts.take_while(|&ranks| ranks <= MAX_RANKS).filter_map(|ranks| match model.teams() {
        Some(teams) => Some(Teams { items: 1, ..teams }.best(ranks as usize)),
        None => Split::best(split.grid, ranks as usize, model.outline().halo),
    });
    splits.find(|split| need(split) <= available)
}

/// Holds the case against this rank's share of its GPU or node. Collective.
pub fn check_machine(model: &dyn Model, split: &Split, machine: &Machine) -> Result<Spare> {
    let on_host = || {
        let Some(free) = host::available_memory() else { return Ok(ASSUMED_SPARE_BYTES) };
        let need = |split: &Split| {
            model.analysis_host_bytes(split)
                + match machine.cuda {
                    Some(_) => model.host_bytes_beside_gpu(split) + FIXED_BYTES,
                    None => bytes_per_rank(model, split),
                }
        };
        let ranks = machine.node.size() as u64;
        let spare = check_need(model, split, need, free / ranks, "a rank's share of its node's free memory")?;
        let of_grant = host::granted_memory().map(|granted| (granted / ranks).saturating_sub(need(split)));
        Ok(of_grant.map_or(spare, |of_grant| of_grant.min(spare)))
    };
    let on_gpu = match machine.cuda.as_ref().and_then(|cuda| cuda.free_memory().ok()) {
        Some(free) => {
            let (need, owner) =
                (|split: &Split| bytes_per_rank(model, split), "a rank's share of its GPU's free memory");
            check_need(model, split, need, free / machine.gpu_sharers as u64, owner)
        }
        None => Ok(0),
    };
    machine.world.agree(on_gpu.and_then(|gpu| Ok(Spare { gpu, host: on_host()? })))
}
