//! Timing the phases of each exchange, for a process that emulates one rank of a larger job.

use halite_base::Result;
use halite_device::Stopwatch;

#[derive(Clone, Copy)]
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
    /// What the rank would send or receive in each exchange, whichever is more.
    pub message_bytes: usize,
    pub watch: Stopwatch<Phase>,
}

impl Meter {
    /// The exchanges since the watch was started, and the seconds of each phase in all of them.
    pub fn totals(&self) -> Result<(usize, [f64; 5])> {
        let (laps, mut seconds) = (self.watch.laps()?, [0.0; 5]);
        laps.iter().for_each(|&(phase, lap)| seconds[phase as usize] += lap);
        Ok((laps.len() / seconds.len(), seconds))
    }
}
