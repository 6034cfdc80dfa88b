//! Counting exchanges and timing their phases, for a process that emulates one rank of a larger job.

use halite_base::Result;
use halite_comm::ExchangeCounter;
use halite_device::Stopwatch;

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// Since the last exchange.
    Between,
    /// Packing, and copying to the inbox.
    Pack,
    Interior,
    Unpack,
    Border,
}

pub struct Meter {
    pub counter: ExchangeCounter,
    pub watch: Stopwatch<Phase>,
}

impl Meter {
    pub(super) fn note_end(&mut self, phase: Phase) -> Result<()> {
        if phase == Phase::Pack {
            self.counter.count();
        }
        self.watch.lap(phase)
    }
}
