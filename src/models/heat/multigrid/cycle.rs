//! The K-cycle on the coarse levels, told once for both backends.

use super::algebra::{Algebra, BLACK, RED, Smoothing};
use super::level::{Ghosts, Level, Method, Vectors};
use halite_base::Result;
use halite_exchange::{AllReduce, Halos};
use halite_model::Backend;

/// The places of the workspace's reducers: for the dot products of two steps, and for the gathered level's load.
pub const SUM_DOTS: usize = 0;
const SUM_LOADS: usize = 1;

pub struct Cycle<'a, B: Backend, A: Algebra<B>> {
    pub algebra: &'a A,
    pub halos: &'a mut [Halos<B, f64>],
    pub reducers: &'a mut [AllReduce<B>],
    /// Whether messages need no host.
    pub only_queues: bool,
    /// Of a solve on the first level that needs no host. It is taken while that runs.
    pub recording: Option<&'a mut A::Recording>,
}

impl<B: Backend, A: Algebra<B>> Cycle<'_, B, A> {
    /// Adds the first level's correction for a finer residual to a finer vector.
    pub fn correct(
        &mut self,
        levels: &mut [Level<B>],
        residual: &B::Buffer<f64>,
        to: &mut B::Buffer<f64>,
    ) -> Result<()> {
        let (algebra, Level { groups, matrix, vectors, gathered, ghosts, .. }) =
            (self.algebra, &mut levels[0]);
        algebra.restrict(groups, matrix, residual, vectors)?;
        if let Some(zeros) = gathered {
            self.reducers[SUM_LOADS].sum(&mut vectors.load, 0)?;
            algebra.smooth(matrix, Smoothing::Relax(RED), &vectors.load, zeros, &mut vectors.room)?;
        }
        match self.recording.take_if(|_| ghosts.is_none() || self.only_queues) {
            Some(recording) => {
                algebra.repeat(recording, &mut || self.solve(levels))?;
                self.recording = Some(recording);
            }
            None => self.solve(levels)?,
        }
        algebra.prolong(&levels[0].groups, &mut levels[0].vectors, to)
    }

    /// From the first level's load to its directions and their dot products.
    fn solve(&mut self, levels: &mut [Level<B>]) -> Result<()> {
        let (level, coarser) = levels.split_first_mut().expect("there is a level");
        let Level { matrix, vectors, ghosts, method, .. } = level;
        let (algebra, ghosts) = (self.algebra, ghosts.as_ref());
        let steps = match method {
            Method::Direct(inverse) => return algebra.solve(inverse, matrix.nodes, vectors),
            Method::Steps(steps) => *steps,
            Method::Fixed => 1,
        };
        for step in 0..steps {
            let Vectors { load, directions, room, .. } = vectors;
            let direction = &mut directions[step];
            let smooth = |cycle: &mut Self, smoothing, from: &mut _, to: &mut _| {
                cycle.fill_ghosts(ghosts, from)?;
                algebra.smooth(matrix, smoothing, load, from, to)
            };
            smooth(self, Smoothing::Relax(BLACK), room, direction)?;
            if !coarser.is_empty() {
                smooth(self, Smoothing::Residual, direction, room)?;
                self.correct(coarser, room, direction)?;
            }
            smooth(self, Smoothing::Relax(BLACK), direction, room)?;
            smooth(self, Smoothing::Relax(RED), room, direction)?;
            // The finer level's ghosts take their corrections from an exchange of their own.
            if matches!(method, Method::Fixed) {
                return Ok(());
            }
            self.fill_ghosts(ghosts, direction)?;
            algebra.multiply(matrix, step, step + 1 == steps, vectors)?;
        }
        if ghosts.is_some() { self.reducers[SUM_DOTS].sum(&mut vectors.dots, 0) } else { Ok(()) }
    }

    fn fill_ghosts(&mut self, ghosts: Option<&Ghosts<B>>, vector: &mut B::Buffer<f64>) -> Result<()> {
        let Some(Ghosts { halos, sent, outgoing }) = ghosts else { return Ok(()) };
        self.algebra.pack(sent, vector, *outgoing)?;
        self.halos[*halos].exchange(vector)
    }
}
