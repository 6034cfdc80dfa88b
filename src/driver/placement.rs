//! Numbers a job's ranks so that each node holds a compact box of blocks, whatever way the launcher placed them.

use std::collections::BTreeMap;

use super::fit;
use halite_base::Result;
use halite_base::text::{counted, joined};
use halite_comm::Comm;
use halite_grid::{Split, common_divisor};
use halite_model::Model;

/// The node of each rank. Nodes count from 0, in the order of their first ranks. Collective.
pub fn nodes_of_ranks(world: &Comm, node: &Comm) -> Vec<usize> {
    let mut numbers = BTreeMap::new();
    let firsts = world.all_gather(node.min(world.rank() as u64));
    let number = |first| {
        let next = numbers.len();
        *numbers.entry(first).or_insert(next)
    };
    firsts.into_iter().map(number).collect()
}

/// The ranks in the order of their blocks, and the split that suits their nodes. Rank 0 keeps its number. Collective.
pub fn place(world: &Comm, model: &dyn Model, asked: Option<&[usize]>) -> Result<(Comm, Split)> {
    let node = world.node();
    if node.size() == world.size() {
        return Ok((world.clone(), fit::split(model, world.size(), asked)?));
    }
    let nodes = nodes_of_ranks(world, &node);
    let mut sizes = vec![0; nodes.iter().max().map_or(0, |last| last + 1)];
    nodes.iter().for_each(|&node| sizes[node] += 1);
    // Where nodes differ in size, each takes several smaller boxes.
    let ranks_per_box = sizes.iter().copied().fold(0, common_divisor);
    let (split, boxes) = fit::split_on_nodes(model, [world.size(), ranks_per_box], asked)?;
    log::debug!(
        "{} take boxes of {} blocks",
        counted(sizes.len(), "node"),
        joined(split.grid.used(&boxes.size), "x")
    );

    let before: usize = sizes[..nodes[world.rank()]].iter().sum();
    let mut own = boxes.ranks(&split)[before..][..node.size()].to_vec();
    // A rank's place on its node chooses its GPU, and the launcher may have bound it to cores near that one.
    own.sort_unstable();
    Ok((world.renumbered(own[node.rank()]), split))
}
