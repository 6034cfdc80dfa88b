//! The K-cycle on the coarse levels, told once for both backends.

use super::algebra::{Algebra, BLACK, RED, Smoothing};
use super::level::{Ghosts, Level, Method, Vectors};
use halite_base::Result;
use halite_comm::Comm;
use halite_exchange::Halos;
use halite_model::Backend;

pub struct Cycle<'a, B: Backend, A: Algebra<B>> {
    pub backend: &'a B,
    pub comm: &'a Comm,
    pub algebra: &'a A,
    pub halos: &'a mut [Halos<B, f64>],
    /// Of a solve on the first level that needs no messages. It is taken while that runs.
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
        let (algebra, Level { groups, matrix, vectors, is_gathered, ghosts, .. }) =
            (self.algebra, &mut levels[0]);
        algebra.restrict(groups, matrix, residual, vectors)?;
        if *is_gathered {
            self.sum_loads(vectors, matrix.nodes)?;
        }
        match self.recording.take_if(|_| ghosts.is_none()) {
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
            self.fill_ghosts(ghosts, direction)?;
            algebra.multiply(matrix, step, step + 1 == steps, vectors)?;
        }
        if ghosts.is_some() {
            let mut dots = self.backend.read(&vectors.dots, 0..steps)?.into_owned();
            self.comm.sum_each(dots.as_flattened_mut());
            self.backend.write(&mut vectors.dots, 0, &dots)?;
        }
        Ok(())
    }

    fn fill_ghosts(&mut self, ghosts: Option<&Ghosts<B>>, vector: &mut B::Buffer<f64>) -> Result<()> {
        let Some(Ghosts { halos, sent, outgoing }) = ghosts else { return Ok(()) };
        self.algebra.pack(sent, vector, *outgoing)?;
        self.halos[*halos].exchange(vector)
    }

    /// Adds up the ranks' parts of a restriction.
    fn sum_loads(&self, Vectors { load, room, .. }: &mut Vectors<B>, nodes: usize) -> Result<()> {
        let mut both = [self.backend.read(load, 0..nodes)?, self.backend.read(room, 0..nodes)?].concat();
        self.comm.sum_each(&mut both);
        self.backend.write(load, 0, &both[..nodes])?;
        self.backend.write(room, 0, &both[nodes..])
    }
}
