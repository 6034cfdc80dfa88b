//! The passes of explicit steps, which the CPU and the GPU each provide.

use std::sync::Arc;

use crate::explicit::schedule::Instant;
use crate::fields::Fields;
use crate::params::Params;
use crate::stepper::{Ground, Parts};
use halite_base::Result;
use halite_case::tables::Moment;
use halite_exchange::Part;
use halite_grid::Block;
use halite_model::Backend;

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

pub trait Kernels<B: Backend>: 'static {
    /// `steps` share a pass over memory.
    fn new(backend: &B, params: &Arc<Params>, block: Block, steps: usize, parts: Parts<'_>) -> Result<Self>
    where
        Self: Sized;

    /// Whether an update also finds the largest rate of the state that it leaves.
    fn update_finds_rate(&self) -> bool {
        false
    }

    fn sweep(&mut self, pass: Pass<'_>, fields: &mut Fields<B>, part: Part<'_, B::Queue>) -> Result<()>;

    /// Takes the automatic steps toward `target` that the backend can choose without the host, if any. The
    /// findings hold the state's rate, before and after.
    fn take_batch(&self, _now: &Instant, _target: Moment, _: &mut Ground<B>) -> Result<()> {
        Ok(())
    }

    /// Waits for queued work.
    fn findings(&self) -> Result<Findings>;
    fn forget_rate(&mut self) -> Result<()>;
}
