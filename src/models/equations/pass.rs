//! The lowered form that both backends run. A *pass* reads some arrays, and writes others or finds their peaks.
//!
//! Steps, starting values, series, the limit and the audit are all passes. Whatever a neighbor reads is a *stage*: an
//! array, or a node of the graph. Every operation is in the run's precision, to which constants, scalars, profiles and
//! draws are rounded first; a function widens its operands to f64 and rounds its result. A backend may compute a value
//! as often as it likes, but must keep the graph's operations.

use halite_case::formula::{Formula, Graph, Node, NodeId};
use halite_grid::Block;

/// A place among the stages of a pass. A stage reads only those before it.
pub type StageId = usize;
/// In cells along x, y and z.
pub type Offset = [i32; 3];

pub const HERE: Offset = [0; 3];

/// A buffer that holds arrays one after another, `Block::stored` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bank {
    Coefficients,
    /// The fields.
    Current,
    /// Leapfrog's fields of a step ago, or a Runge–Kutta stage's trial fields.
    Other,
    /// What will be `Current`.
    Next,
    /// What will be `Other`.
    NextOther,
    /// The audit's result of two half steps.
    Halved,
}

impl Bank {
    pub const ALL: [Self; 6] =
        [Self::Coefficients, Self::Current, Self::Other, Self::Next, Self::NextOther, Self::Halved];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Array {
    pub bank: Bank,
    pub index: usize,
}

/// What a variable of the graph stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Leaf {
    /// The only way to an array or to a neighbor.
    Read {
        stage: StageId,
        offset: Offset,
    },
    /// A number that the host works out for each launch.
    Scalar(usize),
    /// A number that depends only on the cell's place along one axis.
    Profile(usize),
    Draw(Draw),
    /// Only in a rule for ghosts: the stage's value in the cell that the ghost mirrors.
    Image,
}

/// A number from `philox::<10>(seed, launch's step + later, cell + 2⁵⁶·stream)`. `cell` is the global C-order index,
/// wrapped along periodic axes. No result depends on a draw beyond a wall.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Draw {
    pub stream: u8,
    pub later: u32,
    pub kind: DrawKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DrawKind {
    /// (`symmetric_uniform` + 1)/2, worked out in f64.
    Uniform,
    /// 0 and 1 are `normal_pair` of words 0 and 1; 2 and 3 that of words 2 and 3.
    Normal(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Array(Array),
    Node(NodeId),
}

impl Source {
    pub fn array(self) -> Option<Array> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }

    pub fn node(self) -> Option<NodeId> {
        if let Self::Node(node) = self { Some(node) } else { None }
    }
}

/// For the low and the high wall of each axis that has walls: a ghost's value. Its leaves are `Image`, and scalars and
/// profiles, which are taken at the ghost. A ghost beyond several walls takes the rule of the last such axis, and its
/// image is then itself a ghost. Zero gradient is `Image` alone.
pub type Ghosts = [Option<[NodeId; 2]>; 3];

#[derive(Clone, Debug)]
pub struct Stage {
    pub source: Source,
    /// A stage that has rules is computed on real cells and mirrored. One without is computed beyond walls as anywhere
    /// else. An axis along which a stage has no depth has no rule. Periodic axes wrap, perhaps several times.
    pub ghosts: Ghosts,
    /// How far from a cell of the outputs it is needed, to either side: at least a reader's rim plus its offset.
    pub rim: [usize; 3],
    /// How far beyond a wall it is needed. That is never more than the axis has cells, nor more than `rim`.
    pub depth: [usize; 3],
}

/// A function of the global index along an axis, which is wrapped if the axis is periodic.
#[derive(Clone, Debug)]
pub struct Profile {
    pub axis: usize,
    pub formula: Formula,
}

#[derive(Clone, Debug, Default)]
pub struct Pass {
    pub graph: Graph,
    /// By the place of the graph's variable.
    pub leaves: Vec<Leaf>,
    pub stages: Vec<Stage>,
    /// What is written to the block's own cells. An array that is also read has no rim. A node may be a bare leaf.
    pub stores: Vec<(Array, NodeId)>,
    /// Nodes whose largest magnitude over the block's own cells is wanted. A pass has either these or stores.
    pub peaks: Vec<NodeId>,
    /// How many each launch is given.
    pub scalars: usize,
    pub profiles: Vec<Profile>,
    /// The whole time steps that it takes, if any.
    pub steps: usize,
    /// Whether it is a step or a part of one, and so runs again and again.
    pub recurs: bool,
}

impl Pass {
    pub fn leaf(&self, id: NodeId) -> Option<Leaf> {
        if let Node::Variable(place) = self.graph.node(id) { Some(self.leaves[place]) } else { None }
    }

    /// The stages that `roots` read themselves, and where.
    pub fn reads(&self, roots: &[NodeId]) -> Vec<(StageId, Offset)> {
        let read = |id| match self.leaf(id)? {
            Leaf::Read { stage, offset } => Some((stage, offset)),
            _ => None,
        };
        self.graph.needed_for(roots).into_iter().filter_map(read).collect()
    }

    /// The nodes of the stores, or the peaks.
    pub fn outputs(&self) -> Vec<NodeId> {
        self.stores.iter().map(|&(_, node)| node).chain(self.peaks.iter().copied()).collect()
    }

    /// The widest of the stages' rims, along each axis.
    pub fn rim(&self) -> [usize; 3] {
        std::array::from_fn(|axis| self.stages.iter().map(|stage| stage.rim[axis]).max().unwrap_or(0))
    }

    /// A profile's values for a block's cells, and for `margin` more at each end.
    pub fn profile_values(&self, profile: usize, block: &Block, margin: usize) -> Vec<f64> {
        let Profile { axis, formula } = &self.profiles[profile];
        let (axis, margin) = (&block.axes[*axis], margin as isize);
        let has_walls = axis.boundary == halite_grid::Boundary::Wall;
        let index = |i: isize| if has_walls { axis.origin + i } else { axis.global(i) };
        (-margin..axis.cells + margin).map(|i| formula.evaluate([index(i) as f64])).collect()
    }
}
