//! What multigrid asks of a backend: operations on the lattice and on coarse levels, and the stages that
//! make one level from another.

use super::level::{DOTS, Groups, Matrix, Vectors};
use crate::kernels::Lattice;
use crate::params::Params;
use crate::stencil::LANES;
use halite_base::Result;
use halite_device::mirror;
use halite_grid::Block;
use halite_model::Backend;

/// The parity of the sum of a node's coordinates.
pub const RED: usize = 0;
pub const BLACK: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Smoothing {
    /// Gauss–Seidel on one color. The other is copied, and neighbors of equal color read old values.
    Relax(usize),
    /// The load less A times a vector whose black nodes have just been relaxed.
    Residual,
}

/// The vectors of conjugate gradients on the lattice. They are 0 where no own node is free, halos aside.
pub struct Gradients<B: Backend> {
    pub r: B::Buffer<f64>,
    /// The direction, and A times that.
    pub p: B::Buffer<f64>,
    pub q: B::Buffer<f64>,
    /// What a cycle makes of r, and room for it to alternate with.
    pub z: B::Buffer<f64>,
    pub w: B::Buffer<f64>,
    /// z·w, z·r and z·q; and r·r and p·q. Each has a second, empty entry, as sums over ranks take two.
    pub products: B::Buffer<[f64; DOTS]>,
    pub norms: B::Buffer<[f64; DOTS]>,
}

impl<B: Backend> Gradients<B> {
    pub fn new(backend: &B, block: &Block) -> Result<Self> {
        let field = || backend.zeros(block.stored() + LANES);
        let (products, norms) = (backend.zeros(2)?, backend.zeros(2)?);
        Ok(Self { r: field()?, p: field()?, q: field()?, z: field()?, w: field()?, products, norms })
    }
}

/// α and β of a step along z, made conjugate to the last direction, which had `last_energy`.
pub fn step_lengths([own_energy, along, overlap]: [f64; DOTS], last_energy: f64) -> [f64; 2] {
    let beta = if last_energy > 0.0 { overlap / last_energy } else { 0.0 };
    let energy = own_energy - beta * overlap;
    [if energy > 0.0 { along / energy } else { 0.0 }, beta]
}

mirror! {
    /// How the nodes of a level fall into blocks. A node's *place* has the coordinates of a node of the lattice
    /// within it, side by side in one number.
    pub struct Blocks as Blocks {
        /// What a step along each axis of the lattice adds to a place.
        pub units: [u64; 3],
        /// The bits in which the places of one block agree, and the lowest of those for each axis.
        pub mask: u64,
        pub color_bits: u64,
    }
}

/// The level that is being coarsened: some sparse rows with their places, or else the lattice, whose nodes are
/// offsets into a stored field.
pub struct Finer<'a, B: Backend> {
    pub lattice: &'a Lattice<B, f64>,
    pub sparse: Option<(&'a Matrix<B>, &'a B::Buffer<u64>)>,
    /// Other ranks' nodes, which follow those of sparse rows.
    pub ghosts: usize,
}

impl<B: Backend> Finer<'_, B> {
    pub fn nodes(&self) -> usize {
        self.sparse.map_or(self.lattice.block.stored(), |(matrix, _)| matrix.nodes)
    }
}

/// Whether a link off either end of an axis leads back into the block.
pub fn wraps(block: &Block) -> [bool; 3] {
    std::array::from_fn(|axis| block.grid.periodic[axis] && block.axes[axis].cells == block.axes[axis].total)
}

/// The finer nodes in groups, before those are numbered.
pub struct Forest<B: Backend> {
    /// The first node of each node's group, or `NO_PARENT`.
    pub roots: B::Buffer<u32>,
    /// Room for a number for each node.
    pub marks: B::Buffer<u32>,
    /// The red roots before each of some equal runs of nodes, and then the black ones, counting on.
    pub roots_before: B::Buffer<u32>,
    /// Of the red and of the black groups.
    pub counts: [usize; 2],
}

/// The vectors that an operation is given must be those of its level.
pub trait Algebra<B: Backend>: Sized + 'static {
    /// Launches that are kept to be queued again.
    type Recording: Default;

    fn new(backend: &B, params: &Params) -> Result<Self>;

    /// Sets r, and z to the black half sweep from zero.
    fn take_residual(
        &self,
        lattice: &Lattice<B, f64>,
        from: &B::Buffer<f64>,
        to: &mut Gradients<B>,
    ) -> Result<()>;

    fn smooth_lattice(
        &self,
        lattice: &Lattice<B, f64>,
        smoothing: Smoothing,
        load: &B::Buffer<f64>,
        from: &B::Buffer<f64>,
        to: &mut B::Buffer<f64>,
    ) -> Result<()>;

    /// w = A z, with the `products`.
    fn multiply_lattice(&self, lattice: &Lattice<B, f64>, vectors: &mut Gradients<B>) -> Result<()>;

    /// p = z − β p, q = w − β q, x += α p and r −= α q, by the `step_lengths`, with the new `norms`. It leaves
    /// z as `take_residual` does. The first step of a recurrence has no last direction.
    fn update(
        &self,
        lattice: &Lattice<B, f64>,
        is_first: bool,
        x: &mut B::Buffer<f64>,
        vectors: &mut Gradients<B>,
    ) -> Result<()>;

    /// Sets the load to the sums over each node's members, and the room to the red half sweep from zero.
    fn restrict(
        &self,
        groups: &Groups<B>,
        matrix: &Matrix<B>,
        from: &B::Buffer<f64>,
        to: &mut Vectors<B>,
    ) -> Result<()>;

    /// Adds to each finer node its parent's `combination` of the directions.
    fn prolong(&self, groups: &Groups<B>, from: &mut Vectors<B>, to: &mut B::Buffer<f64>) -> Result<()>;

    fn smooth(
        &self,
        matrix: &Matrix<B>,
        smoothing: Smoothing,
        load: &B::Buffer<f64>,
        from: &B::Buffer<f64>,
        to: &mut B::Buffer<f64>,
    ) -> Result<()>;

    /// Takes the dot products of a step. Unless it is the last, it takes the trial step off the load, and
    /// leaves the room as `restrict` does.
    fn multiply(
        &self,
        matrix: &Matrix<B>,
        step: usize,
        is_last: bool,
        vectors: &mut Vectors<B>,
    ) -> Result<()>;

    /// Sets the first direction to the dense inverse times the load.
    fn solve(&self, inverse: &B::Buffer<f64>, nodes: usize, vectors: &mut Vectors<B>) -> Result<()>;

    /// Copies the listed values to those from `start` on.
    fn pack(&self, nodes: &B::Buffer<u32>, vector: &mut B::Buffer<f64>, start: usize) -> Result<()>;

    /// Does `work`, which must only call this trait's operations, the same on the same buffers in every call.
    fn repeat(&self, recording: &mut Self::Recording, work: &mut dyn FnMut() -> Result<()>) -> Result<()>;

    /// Splits each block at its weak links.
    fn split(&self, finer: &Finer<'_, B>, blocks: Blocks) -> Result<Forest<B>>;

    /// Numbers each color's groups from its entry of `firsts` on, out of `nodes`. Gives their places too.
    fn number(
        &self,
        finer: &Finer<'_, B>,
        blocks: Blocks,
        forest: Forest<B>,
        firsts: [usize; 2],
        nodes: usize,
    ) -> Result<(Groups<B>, B::Buffer<u64>)>;

    /// Sums the sinks of each group, and the links between groups. It sorts the members.
    fn connect(
        &self,
        finer: &Finer<'_, B>,
        blocks: Blocks,
        groups: &mut Groups<B>,
        reds: usize,
        nodes: usize,
    ) -> Result<Matrix<B>>;
}
