//! What a backend does for a step, and the data that it shares with the host.

use serde::{Deserialize, Serialize};

use super::clock::Clock;
use super::params::Params;
use super::scheme::{Instant, Scheme};
use halite_base::Result;
use halite_case::tables::Moment;
use halite_device::{Device, Real};
use halite_exchange::{HasTransport, Part};
use halite_grid::Region;
use halite_numerics::HasReducer;

pub type Buffer<B, T> = <<B as Backend<T>>::Device as Device>::Buffer<T>;
pub type Queue<B, T> = <<B as Backend<T>>::Device as Device>::Queue;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    /// Finds the largest rate of the old state, and writes nothing.
    Rate,
    Update,
}

/// The twin of `Derived` in `derive.cu`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Derived {
    Deposit,
    SandDeposit,
    LayerFraction,
}

/// What the passes have found on one rank.
#[derive(Clone, Copy)]
pub struct Findings {
    /// The bits of an f64.
    pub largest_rate: u64,
    /// The first step that failed, and its first cell that did.
    pub failure: [u64; 2],
    pub left_range: bool,
}

impl Findings {
    pub const NONE: Self = Self { largest_rate: 0, failure: [u64::MAX; 2], left_range: false };

    pub fn merge(&mut self, other: Self) {
        self.largest_rate = self.largest_rate.max(other.largest_rate);
        self.failure = self.failure.min(other.failure);
        self.left_range |= other.left_range;
    }
}

/// A buffer holds fields one after another.
pub struct Fields<Buffer> {
    /// By `Given`: those that vary.
    pub given: Vec<Option<Buffer>>,
    /// Each layer's thickness and sand, then the erosion of the basement.
    pub record: Buffer,
    /// Elevation and sand fraction. Between steps, `next` is room for derived fields.
    pub state: Buffer,
    pub next: Buffer,
}

pub fn record_fields(layers: usize) -> usize {
    if layers == 0 { 0 } else { 2 * layers + 1 }
}

/// How a backend walks its block.
pub trait Backend<T: Real>: Sized + 'static {
    type Device: HasTransport + HasReducer;

    /// `parts` is `Halos::parts`, given the margin.
    fn new(
        device: &Self::Device,
        params: &Params,
        scheme: Scheme<T>,
        fields: &Fields<Buffer<Self, T>>,
        parts: impl Fn([usize; 3]) -> [Vec<Region>; 2],
    ) -> Result<Self>;

    /// Whether an update also finds the largest rate of the state that it leaves.
    fn update_finds_rate(&self) -> bool;

    /// `instants` has one step, or the scheme's steps for a pass, all of one length.
    fn sweep(
        &mut self,
        pass: Pass,
        fields: &mut Fields<Buffer<Self, T>>,
        instants: &[Instant<T>],
        part: Part<'_, Queue<Self, T>>,
    ) -> Result<()>;

    /// Whether `fly` takes any steps.
    fn has_pilot(&self) -> bool {
        false
    }

    /// Takes automatic steps toward `target` without the host, and stops before any that lands on a stop
    /// or fails. The findings hold the state's rate, before and after.
    fn fly(
        &self,
        _: (&Params, &Supply, &Instant<T>),
        _target: Moment,
        _: &mut Memo,
        _: &mut Fields<Buffer<Self, T>>,
    ) -> Result<()> {
        Ok(())
    }

    /// Waits for queued work.
    fn findings(&self) -> Result<Findings>;
    fn forget_rate(&mut self) -> Result<()>;

    /// Fills the first field of `next`, and waits for it.
    fn derive(
        &mut self,
        kind: Derived,
        layer: usize,
        time: f64,
        fields: &mut Fields<Buffer<Self, T>>,
    ) -> Result<()>;
}

/// What a checkpoint keeps besides the fields.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Memo {
    pub clock: Clock,
    /// Of sand and mud: each a sum and what its rounding has lost (Kahan 1965).
    pub supplied: [[f64; 2]; 2],
    pub left_range: bool,
}

pub struct Supply {
    /// The meters of its side along which each influx feeds free cells.
    pub open_lengths: Vec<f64>,
    /// The volumes of sand and mud that the sources give in a year.
    pub source_volumes: [f64; 2],
}
