//! Sums and maxima over all ranks, of values that stay on the device.
//!
//! Ranks combine in a fixed tree. Each round is a halo plan, so it takes whatever routes the halos take, and with peer
//! and NCCL no host waits. A library's own reduction would add in an order that depends on the network.

use std::collections::BTreeMap;

use super::combine::{Combiner, Operation};
use super::{HaloOptions, Halos, HasTransport, Plan};
use halite_base::Result;
use halite_comm::Comm;
use halite_device::Value;
use halite_grid::View;

/// The GPUs of a large node need one round, and 4,096 need four.
const RADIX: usize = 8;

/// Gives all ranks the same bits, which depend on the number of ranks alone.
pub struct AllReduce<D: HasTransport> {
    count: usize,
    rounds: Vec<Round<D>>,
    /// `None` if there are no rounds.
    combiner: Option<D::Combiner>,
}

struct Round<D: HasTransport> {
    halos: Halos<D, f64>,
    /// One after another, the values of each branch that meets here.
    slots: D::Buffer<f64>,
    branches: usize,
    own: usize,
}

impl<D: HasTransport> AllReduce<D> {
    /// For `count` values of 64 bits. Collective.
    pub fn connect(device: &D, comm: &Comm, count: usize, options: HaloOptions) -> Result<Self> {
        let ranks = if count == 0 { 1 } else { comm.size() };
        let widths =
            std::iter::successors(Some(1), |width| Some(width * RADIX)).take_while(|&width| width < ranks);
        let round = |width| {
            let (plan, branches, own) = plan_round(ranks, comm.rank(), width, count);
            let slots = comm.agree(device.zeros(branches * count))?;
            let halos = Halos::connect(device, comm, plan, HaloOptions { overlap: false, ..options })?;
            Ok(Round { halos, slots, branches, own })
        };
        let rounds: Vec<Round<D>> = widths.map(round).collect::<Result<_>>()?;
        for (number, round) in rounds.iter().enumerate() {
            round
                .halos
                .connections
                .meter
                .iter()
                .for_each(|meter| meter.borrow().counter.mark_as_reduction(number));
        }
        let combiner = (ranks > 1).then(|| comm.agree(D::Combiner::new(device))).transpose()?;
        Ok(Self { count, rounds, combiner })
    }

    /// Whether no host takes part, so that a graph can hold a reduction. The same on all ranks.
    pub fn only_queues(&self) -> bool {
        self.rounds.iter().all(|round| round.halos.connections.only_queues)
    }

    /// Takes `values` as f64s, and replaces those from `start` on by their sums, in the main queue's order.
    /// All ranks must call it, but an error is this rank's alone.
    pub fn sum<T: Value>(&mut self, values: &mut D::Buffer<T>, start: usize) -> Result<()> {
        self.reduce(Operation::Sum, values, start)
    }

    /// The same for the maxima of u64s.
    pub fn max<T: Value>(&mut self, values: &mut D::Buffer<T>, start: usize) -> Result<()> {
        self.reduce(Operation::Max, values, start)
    }

    fn reduce<T: Value>(
        &mut self,
        operation: Operation,
        values: &mut D::Buffer<T>,
        start: usize,
    ) -> Result<()> {
        let Self { count, rounds, combiner: Some(combiner), .. } = self else { return Ok(()) };
        let (count, first) = (*count, &mut rounds[0]);
        combiner.combine(operation, count, 1, (&*values, start), (&mut first.slots, first.own * count))?;
        let mut rest = &mut rounds[..];
        while let Some(Round { halos, slots, branches, .. }) = rest.split_off_first_mut() {
            halos.exchange(slots)?;
            let from = (&*slots, 0);
            match rest.first_mut() {
                Some(next) => {
                    combiner.combine(operation, count, *branches, from, (&mut next.slots, next.own * count))
                }
                None => combiner.combine(operation, count, *branches, from, (&mut *values, start)),
            }?;
        }
        Ok(())
    }

    /// Collective.
    pub fn close(self) -> Result<()> {
        self.rounds.into_iter().try_for_each(|round| round.halos.close())
    }
}

/// Before this round, each run of `width` ranks is a branch, whose ranks all hold its result. Every rank fetches that
/// of each other branch in its group from one rank there. Gives the plan, the group's branches, and this rank's.
fn plan_round(ranks: usize, rank: usize, width: usize, count: usize) -> (Plan, usize, usize) {
    let first = rank - rank % (width * RADIX);
    let end = ranks.min(first + width * RADIX);
    let branch_of = |rank: usize| (rank - first) / width;
    // The last branch may be short.
    let source = |receiver: usize, branch: usize| {
        let start = first + branch * width;
        start + receiver % width % width.min(end - start)
    };
    let (own, size) = (branch_of(rank), [count, 1, 1]);
    let slot = |branch: usize| (View::dense(branch * count, size), size);
    let mut traffic = BTreeMap::<_, [Vec<_>; 2]>::new();
    for other in (first..end).filter(|&other| branch_of(other) != own) {
        if source(other, own) == rank {
            traffic.entry(other).or_default()[0].push(slot(own));
        }
        if source(rank, branch_of(other)) == other {
            traffic.entry(other).or_default()[1].push(slot(branch_of(other)));
        }
    }
    (Plan::of_traffic(traffic), branch_of(end - 1) + 1, own)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each rank holds the list of the ranks that it has added up, in the order in which it did.
    #[test]
    fn every_rank_adds_all_ranks_in_their_order() {
        for ranks in (2..=20).chain([63, 64, 65, 73, 130]) {
            let mut lists: Vec<_> = (0..ranks).map(|rank| vec![rank]).collect();
            for width in [1, 8, 64].into_iter().filter(|&width| width < ranks) {
                let rounds: Vec<_> = (0..ranks).map(|rank| plan_round(ranks, rank, width, 1)).collect();
                let gather = |(rank, (plan, branches, own)): (usize, &(Plan, usize, usize))| {
                    let mut slots = vec![Vec::new(); *branches];
                    slots[*own] = lists[rank].clone();
                    for link in &plan.links {
                        let back = rounds[link.rank].0.links.iter().find(|back| back.rank == rank).unwrap();
                        assert_eq!(back.send.len(), link.receive.len());
                        plan.unpack[link.receive.clone()]
                            .iter()
                            .for_each(|copy| slots[copy.to.start] = lists[link.rank].clone());
                    }
                    slots.concat()
                };
                lists = rounds.iter().enumerate().map(gather).collect();
            }
            assert_eq!(lists, vec![Vec::from_iter(0..ranks); ranks]);
        }
    }
}
