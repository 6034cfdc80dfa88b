//! The model's passes over the lattice, which the CPU and the GPU each provide.

use std::sync::Arc;

use crate::params::Params;
use crate::schedule::{Instant, Schedule};
use halite_base::Result;
use halite_case::tables::Moment;
use halite_device::{Device, Real};
use halite_exchange::Part;
use halite_grid::{Block, Region};
use halite_model::Backend;

/// The twin of `Derived` in `derive.cu`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Derived {
    Deposit,
    SandDeposit,
    LayerFraction,
}

#[derive(Clone, Copy)]
pub enum Pass<'a> {
    /// Finds the largest rate of the old state, and writes nothing.
    Rate(&'a Instant),
    /// One step, or as many as the kernels were made for, all of one length.
    Update(&'a [Instant]),
}

halite_device::mirror! {
    /// What the passes have found on one rank.
    #[derive(bytemuck::Pod, bytemuck::Zeroable)]
    pub struct Findings as Findings {
        /// The bits of an f64.
        pub largest_rate: u64,
        /// The first step that failed, and its first cell that did.
        pub failure: [u64; 2],
        /// 1 once a sand fraction has left [0, 1].
        pub left_range: u64,
    }
}

impl Findings {
    pub const NONE: Self = Self { largest_rate: 0, failure: [u64::MAX; 2], left_range: 0 };
}

/// A buffer holds fields one after another.
pub struct Fields<D: Device, T: Real> {
    /// By `InputField`. A buffer is empty unless its field is stored.
    pub inputs: Vec<D::Buffer<T>>,
    /// Each layer's thickness and sand, then the erosion of the basement.
    pub record: D::Buffer<T>,
    /// Elevation and sand fraction. Between steps, `next` is room for derived fields.
    pub state: D::Buffer<T>,
    pub next: D::Buffer<T>,
}

impl<D: Device, T: Real> Fields<D, T> {
    pub fn swap(&mut self) {
        std::mem::swap(&mut self.state, &mut self.next);
    }
}

/// `Halos::parts`, given the margin.
pub type Parts<'a> = &'a dyn Fn([usize; 3]) -> [Vec<Region>; 2];

pub trait Kernels<B: Backend, T: Real>: 'static {
    /// `steps` share a pass over memory.
    fn new(backend: &B, params: &Arc<Params>, block: Block, steps: usize, parts: Parts<'_>) -> Result<Self>
    where
        Self: Sized;

    /// Whether an update also finds the largest rate of the state that it leaves.
    fn update_finds_rate(&self) -> bool {
        false
    }

    fn sweep(&mut self, pass: Pass<'_>, fields: &mut Fields<B, T>, part: Part<'_, B::Queue>) -> Result<()>;

    /// Takes the automatic steps toward `target` that the backend can choose without the host, if any. The
    /// findings hold the state's rate, before and after.
    fn take_batch(&self, _: &mut Schedule, _target: Moment, _: &mut Fields<B, T>) -> Result<()> {
        Ok(())
    }

    /// Waits for queued work.
    fn findings(&self) -> Result<Findings>;
    fn forget_rate(&mut self) -> Result<()>;

    /// Fills the first field of `next`, and waits for it.
    fn derive(&mut self, kind: Derived, layer: usize, time: f64, fields: &mut Fields<B, T>) -> Result<()>;
}
