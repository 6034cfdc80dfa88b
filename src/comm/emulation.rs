//! One rank of a job that is not there, and a count of what it would send.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use super::{Comm, Message};

/// What a rank would have sent.
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    /// One for each plan of halos that has been connected.
    pub exchanges: Vec<Exchanges>,
    /// How often each has been made.
    pub reductions: BTreeMap<Reduction, u64>,
}

#[derive(Clone, Debug)]
pub struct Exchanges {
    pub messages: Vec<Message>,
    pub count: u64,
    /// Which round of a reduction they are, if they carry one.
    pub reduction_round: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reduction {
    pub ranks: usize,
    pub bytes: usize,
}

#[derive(Clone)]
pub(super) struct Emulation {
    /// The ranks that would share this one's node.
    node: Vec<usize>,
    /// `None` unless the rank is metered.
    traffic: Option<Arc<Mutex<Traffic>>>,
}

/// Counts the exchanges of one plan.
pub struct ExchangeCounter {
    traffic: Arc<Mutex<Traffic>>,
    /// The plan's place in [`Traffic::exchanges`].
    pub number: usize,
}

impl ExchangeCounter {
    pub fn mark_as_reduction(&self, round: usize) {
        locked(&self.traffic).exchanges[self.number].reduction_round = Some(round);
    }

    pub fn count(&self) {
        locked(&self.traffic).exchanges[self.number].count += 1;
    }
}

fn locked(traffic: &Mutex<Traffic>) -> MutexGuard<'_, Traffic> {
    traffic.lock().expect("a panic ends the process")
}

impl Comm {
    /// One rank of a job that is not there. What it would combine with the others is its own part alone.
    /// If it `is_metered`, its traffic is counted.
    pub fn emulated(rank: usize, size: usize, node: Vec<usize>, is_metered: bool) -> Self {
        let emulation = Some(Emulation { node, traffic: is_metered.then(Arc::default) });
        Self { rank, size, emulation, ..Self::alone() }
    }

    pub fn is_emulated(&self) -> bool {
        self.emulation.is_some()
    }

    /// Whether an emulated rank would share its node with another.
    pub fn would_share_node(&self, rank: usize) -> bool {
        self.emulation.as_ref().is_some_and(|emulation| emulation.node.contains(&rank))
    }

    /// This rank's team, where each run of `size` ranks makes one. Collective.
    pub fn teams_of(&self, size: usize) -> Self {
        match self.is_emulated() {
            true => Self { rank: self.rank % size, size, ..self.clone() },
            false => self.team(self.rank / size),
        }
    }

    /// The sum of the ranks' counts. An emulated rank takes all others to be like itself. Collective.
    pub fn total(&self, count: u64) -> u64 {
        self.sum([count])[0] * if self.is_emulated() { self.size as u64 } else { 1 }
    }

    /// `None` unless the rank is metered.
    pub fn count_exchanges(&self, messages: Vec<Message>) -> Option<ExchangeCounter> {
        let traffic = self.metered_traffic()?;
        let exchanges = &mut locked(traffic).exchanges;
        exchanges.push(Exchanges { messages, count: 0, reduction_round: None });
        Some(ExchangeCounter { traffic: traffic.clone(), number: exchanges.len() - 1 })
    }

    /// Counts a reduction over all ranks, if this one is metered.
    pub fn note_reduction(&self, bytes: usize) {
        if let Some(traffic) = self.metered_traffic().filter(|_| self.size > 1) {
            *locked(traffic).reductions.entry(Reduction { ranks: self.size, bytes }).or_default() += 1;
        }
    }

    /// What a metered rank has sent since the last call.
    pub fn take_traffic(&self) -> Traffic {
        let Some(mut traffic) = self.metered_traffic().map(|traffic| locked(traffic)) else {
            return Traffic::default();
        };
        let taken = traffic.clone();
        traffic.exchanges.iter_mut().for_each(|exchanges| exchanges.count = 0);
        traffic.reductions.clear();
        taken
    }

    fn metered_traffic(&self) -> Option<&Arc<Mutex<Traffic>>> {
        self.emulation.as_ref()?.traffic.as_ref()
    }
}
