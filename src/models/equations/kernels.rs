//! What the simulation asks of the CPU and of a GPU: to run a pass.

use std::ops::{Index, IndexMut};

use crate::pass::{Bank, Pass};
use halite_base::Result;
use halite_device::{Device, Real};
use halite_exchange::Part;
use halite_grid::{Block, Region};

/// The most scalars of one launch, so that they fit among a kernel's parameters.
pub const MAX_SCALARS: usize = 400;

/// A buffer for each `Bank`. Those that a case does not need are empty.
pub struct Banks<B: Device, T: Real>(pub [B::Buffer<T>; 6]);

impl<B: Device, T: Real> Index<Bank> for Banks<B, T> {
    type Output = B::Buffer<T>;

    fn index(&self, bank: Bank) -> &Self::Output {
        &self.0[bank as usize]
    }
}

impl<B: Device, T: Real> IndexMut<Bank> for Banks<B, T> {
    fn index_mut(&mut self, bank: Bank) -> &mut Self::Output {
        &mut self.0[bank as usize]
    }
}

/// What changes from one run of a pass to the next.
pub struct Launch<'a, B: Device, T: Real> {
    pub banks: &'a mut Banks<B, T>,
    pub scalars: &'a [T],
    pub seed: u64,
    /// For draws.
    pub step: u64,
    /// The pass raises word `first_peak + n` to the bits of its nth peak, as an f64 without sign. So NaN is the largest.
    pub peaks: &'a mut B::Buffer<u64>,
    pub first_peak: usize,
}

/// One pass, made ready for a block. Blocks have `Boundary::Wall`, `Periodic` or `PeriodicByMessage`, and so store
/// no ghosts. Their halos are at least as deep as the pass's rim.
pub trait Kernels<B: Device, T: Real>: 'static {
    /// How many time steps are best taken in one pass, up to `most`. `pass_of` lowers that many. The thinnest block has
    /// the `size`, and the least answer of all ranks counts. With 0, each Runge–Kutta stage is a pass of its own;
    /// that counts as 1 unless `Case::may_split_steps`.
    fn steps_per_pass(backend: &B, pass_of: &dyn Fn(usize) -> Pass, size: [usize; 3], most: usize) -> usize
    where
        Self: Sized;

    /// `parts` are the boxes of the interior and of the border, in local cells. Some may be empty.
    fn new(backend: &B, pass: &Pass, block: &Block, parts: [Vec<Region>; 2]) -> Result<Self>
    where
        Self: Sized;

    /// Runs the pass on the interior or the border. A GPU only queues it, so that it can go into a graph.
    fn run(&mut self, launch: &mut Launch<'_, B, T>, part: Part<'_, B::Queue>) -> Result<()>;
}
