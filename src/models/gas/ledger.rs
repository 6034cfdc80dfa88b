//! Which δ of a run are solved, and which are still to do.

use std::collections::VecDeque;

use crate::params::{Method, Params};
use crate::results::Solution;

pub struct Ledger {
    /// For each step. An entry may be out of date while its step is pending, and then serves only the checksum.
    entries: Vec<Option<Solution>>,
    /// The steps that this job has yet to solve, ascending.
    pending: VecDeque<usize>,
    /// Of the steps that are not pending, those that have converged.
    settled: usize,
    /// The count that the checkpoint had.
    restored: usize,
}

impl Ledger {
    /// Goes on from the `entries` of a checkpoint at `step`, or from none.
    pub fn new(params: &Params, mut entries: Vec<Option<Solution>>, step: u64) -> Self {
        entries.resize(params.steps.len().max(entries.len()), None);
        let stands = |n: usize| entries[n].is_some_and(|entry| Self::stands(params, n, &entry));
        let (kept, pending): (VecDeque<usize>, _) = (0..params.steps.len()).partition(|&n| stands(n));
        let settled = kept.iter().filter(|&&n| entries[n].is_some_and(|entry| entry.converged)).count();
        let restored = (step as usize).min(params.steps.len() - 1);
        Self { entries, pending, settled, restored }
    }

    /// Whether a stored solution need not be found again. An unconverged one is, if it may now take more iterations.
    fn stands(params: &Params, step: usize, entry: &Solution) -> bool {
        let step = params.steps[step];
        // Release 0.1 had stairs for walls where the chords now serve, and its slip limit began at δ = 10⁴ in any section.
        let is_current = entry.delta.is_some()
            || (params.scheme.method != Method::Chords && step.place.is_some() && step.delta <= 1e4);
        is_current && (entry.converged || entry.iterations >= params.scheme.max_iterations)
    }

    pub fn entries(&self) -> &[Option<Solution>] {
        &self.entries
    }

    /// The step that a team takes in the next round.
    pub fn next(&self, team: usize) -> Option<usize> {
        self.pending.get(team).copied()
    }

    /// Takes the solutions of a round, in the order of the teams. Gives their steps.
    pub fn enter(&mut self, round: Vec<Solution>) -> Vec<usize> {
        let steps: Vec<usize> = self.pending.drain(..round.len()).collect();
        for (&step, solution) in steps.iter().zip(round) {
            self.settled += usize::from(solution.converged);
            self.entries[step] = Some(solution);
        }
        steps
    }

    /// The run's count of steps. Only a δ that has converged counts, so a resumed run has the others ahead of it.
    pub fn steps_done(&self) -> u64 {
        self.settled.max(self.restored) as u64
    }

    pub fn solution(&self, step: usize) -> Option<Solution> {
        self.entries[step].filter(|_| self.pending.binary_search(&step).is_err())
    }

    /// The solutions of all `steps`, once none is pending.
    pub fn complete(&self, steps: usize) -> Option<Vec<Solution>> {
        self.pending.is_empty().then(|| self.entries[..steps].iter().flatten().copied().collect())
    }

    pub fn checksum(&self) -> u64 {
        self.entries.iter().flatten().fold(0, |sum, entry| sum.wrapping_add(entry.hash))
    }
}
