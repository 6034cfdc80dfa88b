//! The solves that follow a run's own, for the bounds and for further axes.
//!
//! Their iterations are steps of the run, so they stop and resume as its own do. Meanwhile the own solve keeps its
//! state, but neither its coefficients nor its levels.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Conduction;
use crate::body::Regions;
use crate::effective::{Aside, Conducted};
use crate::kernels::STATE;
use crate::outputs::{self, ASIDE_RISE};
use crate::params::Params;
use crate::slab::slabs;
use crate::solve::{Outcome, Solve};
use halite_base::Result;
use halite_device::{Downloader, Real};
use halite_grid::Region;
use halite_model::{ArrayState, Backend};
use halite_output::{ArrayReader, ArrayWriter, Contents};

/// Collective.
pub type StartAside<B> = Box<dyn Fn(Params) -> Result<Conduction<B, f64>>>;

/// What a checkpoint stores of them, beside the state of the one that is under way.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Progress {
    /// Of those that have ended, each with its iterations.
    ended: Vec<(Conducted, u64)>,
    under_way: Option<Solve>,
}

pub struct Asides<B: Backend> {
    all: Vec<Aside>,
    start: Option<StartAside<B>>,
    ended: Vec<(Conducted, u64)>,
    pub under_way: Option<Box<Conduction<B, f64>>>,
    /// Of those that have ended in this job.
    updates: u128,
}

impl<B: Backend> Asides<B> {
    pub fn new(all: Vec<Aside>, start: Option<StartAside<B>>) -> Self {
        Self { all, start, ended: Vec::new(), under_way: None, updates: 0 }
    }

    /// The one that is under way, or else the next.
    pub fn present(&self) -> Option<Aside> {
        self.all.get(self.ended.len()).copied()
    }

    pub fn found(&self) -> Vec<(Aside, Conducted)> {
        self.all.iter().zip(&self.ended).map(|(&aside, ended)| (aside, ended.0)).collect()
    }

    pub fn iterations(&self, counts_bounds: bool) -> u64 {
        let counts = self.ended.iter().map(|ended| ended.1).chain(self.under_way.iter().map(|it| it.step));
        counts.zip(&self.all).filter(|(_, aside)| counts_bounds || !aside.is_bound).map(|it| it.0).sum()
    }

    pub fn updates(&self) -> u128 {
        self.updates
    }

    /// Of all solves, given the part of the run's own that is done.
    pub fn part_done(&self, own: f64) -> f64 {
        let of_present = self.under_way.as_ref().and_then(|it| it.part_solved()).unwrap_or(0.0);
        (own + self.ended.len() as f64 + of_present) / (1 + self.all.len()) as f64
    }

    pub fn progress(&self) -> Progress {
        Progress { ended: self.ended.clone(), under_way: self.under_way.as_ref().map(|it| it.solve.clone()) }
    }

    /// Collective.
    pub fn close(&mut self) -> Result<()> {
        self.under_way.take().map_or(Ok(()), |solve| solve.close_halos())
    }
}

impl<B: Backend, T: Real> Conduction<B, T> {
    /// Takes at most `most` iterations of the present aside, if there is one. Collective.
    pub(super) fn advance_aside(&mut self, most: u64) -> Result<()> {
        let Some(aside) = self.asides.present() else { return Ok(()) };
        let mut run = match self.asides.under_way.take() {
            Some(run) => run,
            None => self.start_aside(aside)?,
        };
        run.advance_solve(most)?;
        // Any field gives an upper bound.
        let is_bounded = aside.is_bound && run.solve.outcome == Some(Outcome::OutOfIterations);
        if !(run.solve.is_solved() || is_bounded) {
            return self.keep_aside(run);
        }
        let flows = run.readings()?.flows;
        let conducted = Conducted::by(&run.assembly, run.state().values, &flows, aside.is_bound)?;
        self.asides.ended.push((conducted, run.step));
        self.asides.updates += run.performance.updates();
        run.close_halos()?;
        if self.asides.present().is_none() { self.work.restore_bricks(&self.assembly) } else { Ok(()) }
    }

    /// Collective.
    fn start_aside(&mut self, aside: Aside) -> Result<Box<Conduction<B, f64>>> {
        log::info!("solving for {}", aside.describe());
        self.make_room()?;
        let start = self.asides.start.as_ref().expect("a run with asides can start them");
        let mut run = Box::new(start(aside.params(&self.work.params))?);
        run.start_anew()?;
        run.solve.goal = aside.goal(run.work.inverse_diagonals);
        run.aim().map(|()| run)
    }

    /// One that has failed ends the run, whose own solve must then give its results. Collective.
    fn keep_aside(&mut self, run: Box<Conduction<B, f64>>) -> Result<()> {
        let run = self.asides.under_way.insert(run);
        if run.solve.outcome.is_none() {
            return Ok(());
        }
        run.make_room()?;
        self.work.restore_bricks(&self.assembly)
    }

    /// Collective.
    fn make_room(&mut self) -> Result<()> {
        self.solver.release();
        let released = self.work.release_bricks();
        self.work.comm.agree(released)
    }

    /// Forgets all asides, and readies the run's own solve. Collective.
    pub(super) fn forget_asides(&mut self) -> Result<()> {
        self.asides.close()?;
        self.asides.ended.clear();
        self.work.restore_bricks(&self.assembly)
    }

    /// `load_arrays` must follow. Collective.
    pub(super) fn restore_asides(&mut self, Progress { ended, under_way }: Progress) -> Result<()> {
        self.asides.ended = ended;
        if let Some((aside, mut solve)) = self.asides.present().zip(under_way) {
            let mut run = self.start_aside(aside)?;
            solve.reopen(&run.work.params);
            (run.step, run.solve) = (solve.iterations, solve);
            run.aim()?;
            self.keep_aside(run)?;
        }
        Ok(())
    }

    /// That of the aside under way, unless a checkpoint rounds its state. Collective.
    pub(super) fn checksum_of_aside(&mut self) -> Result<u64> {
        let run = self.asides.under_way.as_mut().filter(|_| size_of::<T>() == size_of::<f64>());
        run.map_or(Ok(0), |run| run.checksum_of_state().map(|checksum| checksum.rotate_left(1)))
    }
}

impl<B: Backend, T: Real> ArrayState for Conduction<B, T> {
    fn state(&self) -> Contents {
        outputs::state(&self.work.params, self.asides.under_way.as_ref().map(|run| run.work.params.grid))
    }

    fn save_arrays(&mut self, file: &mut ArrayWriter<'_>) -> Result<()> {
        let Some(run) = &mut self.asides.under_way else { return Ok(()) };
        let (work, mut downloader) = (&mut run.work, Downloader::default());
        work.backend.drain()?;
        slabs(work.block.own_nodes()).try_for_each(|slab| {
            let state = work.backend.stored(&mut work.arrays.vectors[STATE], work.block, 0);
            file.write(
                ASIDE_RISE.name,
                &ranges_of(&slab),
                bytemuck::cast_slice(downloader.fetch(state, &slab)?),
            )
        })
    }

    fn load_arrays(&mut self, file: ArrayReader) -> Result<()> {
        let Some(run) = &mut self.asides.under_way else { return Ok(()) };
        let work = &mut run.work;
        let mut state = work.backend.stored(&mut work.arrays.vectors[STATE], work.block, 0);
        work.comm.agree(slabs(work.block.own_nodes()).try_for_each(|slab| {
            state.write(&slab, bytemuck::cast_slice(&file.read_real(ASIDE_RISE.name, &ranges_of(&slab))?))
        }))
    }
}

/// Slowest first.
fn ranges_of(nodes: &Region) -> [Range<usize>; 3] {
    [2, 1, 0].map(|axis| nodes.start[axis] as usize..nodes.end[axis] as usize)
}
