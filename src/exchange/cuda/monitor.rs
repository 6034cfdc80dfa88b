//! What the host knows of exchanges that it does not wait for: how long they hold up the steps, and whether one is stuck.

use std::sync::Arc;

use crate::{Neighbor, Route};
use halite_base::Result;
use halite_base::text::joined;
use halite_comm::Comm;
use halite_comm::watch::GpuWitness;
use halite_device::cuda::{Cuda, Event, Flag, PinnedBuffer, Stream};

const MOST_NAMED: usize = 8;

pub struct Monitor {
    /// Only if the GPU itself waits for other ranks.
    note: Option<Arc<Note>>,
    number: u32,
    needed: Event,
    arrived: Event,
    /// Since the wait was last taken: all exchanges, and those outside graphs, which alone can be timed.
    exchanges: u64,
    unrecorded: u64,
    /// Timing all would slow them, so one late in each batch stands for the rest.
    is_timed: bool,
    seconds_each: f64,
}

/// A word in which the GPU keeps the number of the exchange that it is in, and otherwise 0.
struct Note {
    word: PinnedBuffer,
    partners: String,
}

impl GpuWitness for Note {
    fn unfinished_exchange(&self) -> Option<(u32, String)> {
        Some(self.word.flag()).filter(|&number| number > 0).map(|number| (number, self.partners.clone()))
    }
}

impl Monitor {
    pub fn new(cuda: &Cuda, comm: &Comm, neighbors: &[Neighbor]) -> Result<Self> {
        let awaited = neighbors.iter().filter(|neighbor| matches!(neighbor.route, Route::Peer | Route::Nccl));
        let mut names =
            Vec::from_iter(awaited.map(|it| format!("rank {} by {}", comm.job_rank(it.rank), it.route)));
        if names.len() > MOST_NAMED {
            names.splice(MOST_NAMED.., ["others".into()]);
        }
        let mut note = None;
        if !names.is_empty() {
            let mut word = PinnedBuffer::new(cuda, size_of::<u32>())?;
            word.as_mut_slice().fill(0);
            let witness = note.insert(Arc::new(Note { word, partners: joined(names, ", ") })).clone();
            <dyn GpuWitness>::summon(witness);
        }
        Ok(Self {
            note,
            number: 0,
            needed: Event::timed(cuda)?,
            arrived: Event::timed(cuda)?,
            exchanges: 0,
            unrecorded: 0,
            is_timed: false,
            seconds_each: 0.0,
        })
    }

    /// Counts an exchange, and gives the flag that the GPU is to set as it begins.
    pub fn begin(&mut self, stream: &Stream) -> Result<Option<Flag>> {
        let is_recorded = stream.is_recording()?;
        self.number = self.number.checked_add(1).unwrap_or(1);
        self.exchanges += 1;
        self.unrecorded += u64::from(!is_recorded);
        self.is_timed = !is_recorded && self.unrecorded.is_power_of_two();
        // A graph's flags stay the same, so that it can be launched again.
        Ok(self.noting(if is_recorded { u32::MAX } else { self.number }))
    }

    pub fn end(&self) -> Option<Flag> {
        self.noting(0)
    }

    fn noting(&self, number: u32) -> Option<Flag> {
        self.note.as_ref().map(|note| Flag::Set(note.word.pointer().cast(), number))
    }

    /// Where the steps cannot go on without the halos.
    pub fn mark_need(&self, stream: &Stream) -> Result<()> {
        if self.is_timed { stream.record(&self.needed) } else { Ok(()) }
    }

    pub fn mark_arrival(&self, stream: &Stream) -> Result<()> {
        if self.is_timed { stream.record(&self.arrived) } else { Ok(()) }
    }

    pub fn take_wait_seconds(&mut self) -> Result<f64> {
        if std::mem::take(&mut self.unrecorded) > 0 {
            self.seconds_each = self.arrived.seconds_since(&self.needed)?.max(0.0);
        }
        Ok(self.seconds_each * std::mem::take(&mut self.exchanges) as f64)
    }
}
