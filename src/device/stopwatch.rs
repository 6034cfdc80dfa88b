//! Timing the phases of work that may be queued on a GPU.

use std::time::Instant;

use super::cuda::{Cuda, Event};
use halite_base::Result;

pub struct Stopwatch<Phase> {
    cuda: Option<Cuda>,
    /// Kept for the next timing.
    events: Vec<Event>,
    instants: Vec<Instant>,
    /// What each mark but the first has ended.
    phases: Vec<Phase>,
    is_running: bool,
}

impl<Phase: Copy> Stopwatch<Phase> {
    /// On a GPU's main stream, or else on the host.
    pub fn new(cuda: Option<&Cuda>) -> Self {
        Self {
            cuda: cuda.cloned(),
            events: Vec::new(),
            instants: Vec::new(),
            phases: Vec::new(),
            is_running: false,
        }
    }

    pub fn start(&mut self) -> Result<()> {
        self.phases.clear();
        self.instants.clear();
        self.is_running = true;
        self.mark()
    }

    /// Notes the end of a phase, if the watch runs.
    pub fn lap(&mut self, phase: Phase) -> Result<()> {
        if !self.is_running {
            return Ok(());
        }
        self.phases.push(phase);
        self.mark()
    }

    pub fn stop(&mut self) {
        self.is_running = false;
    }

    /// The seconds of each lap since the start. It waits for the last.
    pub fn laps(&self) -> Result<Vec<(Phase, f64)>> {
        let seconds = |lap: usize| match self.cuda {
            Some(_) => self.events[lap + 1]
                .synchronize()
                .and_then(|()| self.events[lap + 1].seconds_since(&self.events[lap])),
            None => Ok((self.instants[lap + 1] - self.instants[lap]).as_secs_f64()),
        };
        self.phases.iter().enumerate().map(|(lap, &phase)| Ok((phase, seconds(lap)?))).collect()
    }

    fn mark(&mut self) -> Result<()> {
        let Some(cuda) = &self.cuda else {
            self.instants.push(Instant::now());
            return Ok(());
        };
        if self.events.len() == self.phases.len() {
            self.events.push(Event::timed(cuda)?);
        }
        cuda.stream().record(&self.events[self.phases.len()])
    }
}
