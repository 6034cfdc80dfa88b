//! A coarse level as it lies on a backend. `kernels/heat/multigrid/level.cuh` is the twin of this file.

use halite_model::Backend;

/// The dot products that a pass takes at once.
pub const DOTS: usize = 3;
/// The rows that are stored together.
pub const SLICE: usize = 8;
/// The parent of a node that is fixed, void or left out. A link to it is a sink.
pub const NO_PARENT: u32 = u32::MAX;
/// Coarsening keeps a flag in the highest bit of a node's number.
pub const MOST_NODES: u64 = (1 << 31) - 1;

/// Rows in slices (Monakov et al. 2010): a slice has as many slots as its longest row has links, and a slot has
/// an entry for each row. Red nodes come first, and each color fills whole slices. Columns beyond the nodes
/// are other ranks'.
pub struct Matrix<B: Backend> {
    pub nodes: usize,
    pub reds: usize,
    /// The first slot of each slice, and the end of the last.
    pub starts: B::Buffer<u32>,
    pub slots: B::Buffer<[u64; SLICE]>,
    /// Whether a slice has a link that does not lead to an own node of the other color.
    pub is_mixed: B::Buffer<u8>,
    pub sinks: B::Buffer<f64>,
    /// One over the diagonal.
    pub weights: B::Buffer<f64>,
}

/// A link keeps the upper half of its bits, which has the whole range and six digits. Its column takes the
/// lower half. An unused entry is 0.
#[inline]
pub fn entry(column: u32, link: f64) -> u64 {
    (link.to_bits() + (1 << 31)) >> 32 << 32 | u64::from(column)
}

#[inline(always)]
pub fn column_of(entry: u64) -> usize {
    entry as u32 as usize
}

#[inline(always)]
pub fn link_of(entry: u64) -> f64 {
    f64::from_bits(entry >> 32 << 32)
}

/// Which nodes of the finer level make up each node.
pub struct Groups<B: Backend> {
    /// By finer node.
    pub parents: B::Buffer<u32>,
    pub finer_nodes: usize,
    pub member_starts: B::Buffer<u32>,
    pub members: B::Buffer<u32>,
}

/// Each holds the nodes, then other ranks' nodes, and then the values that go to other ranks.
pub struct Vectors<B: Backend> {
    pub load: B::Buffer<f64>,
    /// What a cycle makes of the load in each step.
    pub directions: [B::Buffer<f64>; 2],
    /// For a direction to alternate with. A cycle finds its first sweep here.
    pub room: B::Buffer<f64>,
    /// For each step's direction v: v·Av, v·load, and the first direction's product with Av.
    pub dots: B::Buffer<[f64; DOTS]>,
}

/// How a level that is spread over ranks gets its neighbors' values.
pub struct Ghosts<B: Backend> {
    /// A place among the workspace's.
    pub halos: usize,
    /// These nodes' values are sent from place `outgoing` of a vector on.
    pub sent: B::Buffer<u32>,
    pub outgoing: usize,
}

pub enum Method<B: Backend> {
    /// One or two cycles, combined so that the error has the least energy.
    Steps(usize),
    /// One cycle times `FIXED_STEP`, which needs no sum over ranks.
    Fixed,
    /// The dense inverse.
    Direct(B::Buffer<f64>),
}

pub struct Level<B: Backend> {
    pub groups: Groups<B>,
    pub matrix: Matrix<B>,
    pub vectors: Vectors<B>,
    pub method: Method<B>,
    pub ghosts: Option<Ghosts<B>>,
    /// A vector of zeros, if every rank has all of this level but only a part of the finer one.
    pub gathered: Option<B::Buffer<f64>>,
}

/// The second cycle takes the residual that this multiple of the first would leave. It is a typical step, so
/// the cycles span what two of conjugate gradients would, and only their sum has to wait for dot products.
pub const TRIAL_STEP: f64 = 1.5;
/// Blocks are stiffer than the smooth errors that they stand for, so their correction falls short by about this.
pub const FIXED_STEP: f64 = 1.5;
/// A second direction that has less of its energy apart from the first is dropped.
const LEAST_APART: f64 = 1e-7;

/// The multiples of the two directions whose sum leaves the error of least energy.
pub fn combination([first, second]: [[f64; DOTS]; 2]) -> [f64; 2] {
    let ([energy, along, _], [second_energy, second_along, overlap]) = (first, second);
    if energy <= 0.0 {
        return [0.0; 2];
    }
    let (step, beta) = (along / energy, overlap / energy);
    let apart = second_energy - beta * overlap;
    if apart <= LEAST_APART * second_energy.abs() {
        return [step, 0.0];
    }
    let second_step = (second_along + (TRIAL_STEP - step) * overlap) / apart;
    [step - beta * second_step, second_step]
}
