//! One iteration, written out as a list of operations. The cycle is told here, once for both backends.

use crate::kernels::{Pass, Vector};
use crate::physics::Kind;
use halite_base::Result;
use halite_model::Backend;

/// A place among `Hierarchy::lists`.
pub type List = usize;

/// A level's scalars: three dot products, and then p·Ap, α and β. The twin of those in `multigrid.cu`.
pub const DOTS: usize = 3;
pub const RHO: usize = 3;
pub const ALPHA: usize = 4;
pub const BETA: usize = 5;
pub const SCALARS: usize = 6;

const RED: usize = 0;
const BLACK: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vectors {
    /// The solution and its residual.
    pub x: Vector,
    pub r: Vector,
    /// What a cycle makes of r, and room for it to alternate with.
    pub w: Vector,
    pub z: Vector,
    /// Takes residuals. On a lattice it is not z, as its halo must stay 0 for the dot products.
    pub y: Vector,
    /// The direction, and −A times that.
    pub p: Vector,
    pub q: Vector,
    pub scalars: Vector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Matrix {
    pub reds: usize,
    pub starts: List,
    pub columns: List,
    pub links: Vector,
    pub sinks: Vector,
    /// One over the diagonal.
    pub weights: Vector,
}

#[derive(Clone, Copy, Debug)]
pub enum Operator {
    /// A place among the workspace's lattices.
    Lattice(usize),
    /// The values of the nodes in `sent` go to other ranks from place `outgoing` of a vector on.
    Sparse { matrix: Matrix, halos: Option<usize>, sent: List, outgoing: usize },
    /// The dense inverse of the coarsest level's matrix.
    Inverse(Vector),
}

/// The way to the next level.
#[derive(Clone, Copy, Debug)]
pub struct Coarser {
    pub transfer: Transfer,
    pub takes_two_steps: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Transfer {
    /// Between lattices: a `Nesting`, and the finer one's free nodes.
    Nested { nesting: List, free: List },
    /// To sparse rows: the finer nodes of each node, and the node of each finer one.
    Listed { starts: List, members: List, parents: List, is_gathered: bool },
}

#[derive(Clone, Copy, Debug)]
pub struct Level {
    pub operator: Operator,
    pub vectors: Vectors,
    /// The entries that operations on whole vectors cover.
    pub count: usize,
    /// On a lattice: a bit for each entry, set if its node is free. Work on the others may be skipped.
    pub free: Option<List>,
    pub is_spread: bool,
    pub coarser: Option<Coarser>,
}

/// The twins of those in `multigrid.cu`. Each covers the first `count` entries of what it writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// Gauss–Seidel on one color, from zero or from a vector. The other color is copied.
    Relax { count: usize, matrix: Matrix, color: usize, load: Vector, from: Option<Vector>, to: Vector },
    /// The load, if any, less A times a vector.
    Residual { count: usize, matrix: Matrix, load: Option<Vector>, from: Vector, to: Vector },
    /// Sums the values of each node's members.
    Restrict { count: usize, starts: List, members: List, from: Vector, to: Vector },
    /// Adds each node's parent's value.
    Prolong { count: usize, parents: List, from: Vector, to: Vector },
    /// `Restrict` between lattices. `count` is the coarse level's.
    RestrictNested { count: usize, nesting: List, from: Vector, to: Vector },
    /// `Prolong` between lattices, likewise.
    ProlongNested { count: usize, nesting: List, free: List, from: Vector, to: Vector },
    /// Copies the listed entries to those from `start` on.
    Pack { nodes: List, vector: Vector, start: usize },
    /// Multiplies by the dense inverse.
    Solve { count: usize, inverse: Vector, from: Vector, to: Vector },
    /// Sets the first scalars to the dot products of one vector with others.
    Dots { count: usize, free: Option<List>, of: Vector, with: [Vector; DOTS], scalars: Vector },
    /// From w·y, w·r and w·q, where y = −A w, to the step's scalars.
    StepSize { scalars: Vector, is_first: bool },
    /// p = w − β p, q = y − β q, x += α p, r += α q. A first step starts from zeros; a last one writes only x.
    Update { count: usize, free: Option<List>, vectors: Vectors, is_first: bool, is_last: bool },
}

/// Runs batches of operations on a backend.
pub trait Algebra<B: Backend>: Sized + 'static {
    fn new(backend: &B) -> Result<Self>;
    /// `run` must be given these same buffers.
    fn load(
        &mut self,
        batches: Vec<Vec<Op>>,
        vectors: &[B::Buffer<f64>],
        lists: &[B::Buffer<u32>],
    ) -> Result<()>;
    fn run(&mut self, batch: usize, vectors: &mut [B::Buffer<f64>], lists: &[B::Buffer<u32>]) -> Result<()>;
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Pass(Pass),
    Batch(usize),
    Exchange { halos: usize, vector: Vector },
    SumOverRanks { vector: Vector, count: usize },
}

#[derive(Default)]
pub struct Program {
    pub steps: Vec<Step>,
    /// Equal batches are kept once.
    pub batches: Vec<Vec<Op>>,
    levels: Vec<Level>,
    /// The batch that is being written.
    open: Vec<Op>,
}

impl Program {
    /// It leaves r·r in the finest level's first scalar.
    pub fn of_iteration(levels: &[Level]) -> Self {
        let (mut program, r) = (Self { levels: levels.to_vec(), ..Self::default() }, levels[0].vectors.r);
        program.gradient_step(0, [false; 2]);
        program.dots(0, r, [r; DOTS]);
        program.close_batch();
        program
    }

    /// One step of flexible conjugate gradients.
    fn gradient_step(&mut self, level: usize, [is_first, is_last]: [bool; 2]) {
        let Level { vectors: vectors @ Vectors { r, w, y, q, scalars, .. }, count, free, .. } =
            self.levels[level];
        self.cycle(level);
        self.residual(level, None, w, y);
        self.dots(level, w, [y, r, q]);
        self.open.push(Op::StepSize { scalars, is_first });
        self.open.push(Op::Update { count, free, vectors, is_first, is_last });
    }

    /// From r to w.
    fn cycle(&mut self, level: usize) {
        let Level { vectors: Vectors { r, w, z, y, .. }, count, coarser, .. } = self.levels[level];
        self.relax(level, RED, None, z);
        self.relax(level, BLACK, Some(z), w);
        if let Some(Coarser { transfer, takes_two_steps }) = coarser {
            let Level { vectors: Vectors { r: load, x: correction, .. }, count: nodes, operator, .. } =
                self.levels[level + 1];
            let [restrict, prolong] = match transfer {
                Transfer::Nested { nesting, free } => [
                    Op::RestrictNested { count: nodes, nesting, from: y, to: load },
                    Op::ProlongNested { count: nodes, nesting, free, from: correction, to: w },
                ],
                Transfer::Listed { starts, members, parents, .. } => [
                    Op::Restrict { count: nodes, starts, members, from: y, to: load },
                    Op::Prolong { count, parents, from: correction, to: w },
                ],
            };
            self.residual(level, Some(r), w, y);
            self.open.push(restrict);
            if matches!(transfer, Transfer::Listed { is_gathered: true, .. }) {
                self.step(Step::SumOverRanks { vector: load, count: nodes });
            }
            match operator {
                Operator::Inverse(inverse) => {
                    self.open.push(Op::Solve { count: nodes, inverse, from: load, to: correction })
                }
                _ if takes_two_steps => {
                    self.gradient_step(level + 1, [true, false]);
                    self.gradient_step(level + 1, [false, true]);
                }
                _ => self.gradient_step(level + 1, [true; 2]),
            }
            self.open.push(prolong);
        }
        self.relax(level, BLACK, Some(w), z);
        self.relax(level, RED, Some(z), w);
    }

    fn relax(&mut self, level: usize, color: usize, from: Option<Vector>, to: Vector) {
        let Level { vectors: Vectors { r, .. }, count, operator, .. } = self.levels[level];
        if let Operator::Lattice(lattice) = operator {
            let pass = from.map_or(Pass::new(Kind::Start, r, to), |from| Pass::new(Kind::Relax, from, to));
            self.pass(lattice, Some(r), Pass { color: Some(color), ..pass });
        } else if let Some(matrix) = self.matrix_for(operator, from) {
            self.open.push(Op::Relax { count, matrix, color, load: r, from, to });
        }
    }

    fn residual(&mut self, level: usize, load: Option<Vector>, from: Vector, to: Vector) {
        let Level { count, operator, .. } = self.levels[level];
        if let Operator::Lattice(lattice) = operator {
            self.pass(lattice, load, Pass::new(Kind::Residual, from, to));
        } else if let Some(matrix) = self.matrix_for(operator, Some(from)) {
            self.open.push(Op::Residual { count, matrix, load, from, to });
        }
    }

    /// A sparse level's matrix, once the vector that it is to multiply has its other ranks' values.
    fn matrix_for(&mut self, operator: Operator, vector: Option<Vector>) -> Option<Matrix> {
        let Operator::Sparse { matrix, halos, sent, outgoing } = operator else { return None };
        if let Some((halos, vector)) = halos.zip(vector) {
            self.open.push(Op::Pack { nodes: sent, vector, start: outgoing });
            self.step(Step::Exchange { halos, vector });
        }
        Some(matrix)
    }

    fn dots(&mut self, level: usize, of: Vector, with: [Vector; DOTS]) {
        let Level { vectors: Vectors { scalars, .. }, count, free, is_spread, .. } = self.levels[level];
        self.open.push(Op::Dots { count, free, of, with, scalars });
        if is_spread {
            self.step(Step::SumOverRanks { vector: scalars, count: DOTS });
        }
    }

    fn pass(&mut self, lattice: usize, load: Option<Vector>, pass: Pass) {
        self.step(Step::Pass(Pass { lattice, has_own_load: false, loads: [load, None], ..pass }));
    }

    fn step(&mut self, step: Step) {
        self.close_batch();
        self.steps.push(step);
    }

    fn close_batch(&mut self) {
        if !self.open.is_empty() {
            let batch = std::mem::take(&mut self.open);
            let earlier = self.batches.iter().position(|other| *other == batch);
            self.steps.push(Step::Batch(earlier.unwrap_or(self.batches.len())));
            self.batches.extend(earlier.is_none().then_some(batch));
        }
    }
}
