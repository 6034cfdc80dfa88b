//! Multigrid's operations on a GPU. One kernel runs them all: a large one by itself, and small ones that
//! follow each other in one thread block. A long batch of launches becomes a graph.

#![allow(unsafe_code)]

use std::array::from_fn;
use std::ops::Range;

use super::program::{Algebra, DOTS, List, Matrix, Op, Vectors};
use super::regular::Nesting;
use halite_base::Result;
use halite_device::cuda::{Cuda, DeviceBuffer, Graph, Kernel, Launch, Pointer, Program};
use halite_device::{Device, mirror};

const THREADS: usize = 512;
/// Up to this many threads' work, one block is quicker than a launch.
const SMALL: usize = 4 * THREADS;
const FEWEST_IN_GRAPH: usize = 8;

/// The twin of `Code` in `multigrid.cu`.
enum Code {
    Relax,
    Residual,
    Restrict,
    Prolong,
    RestrictNested,
    ProlongNested,
    Pack,
    Solve,
    Dots,
    AddDots,
    StepSize,
    Update,
}

mirror! {
    /// In `multigrid.cu`, each operation says what its lists and vectors are.
    struct OpLayout as Op {
        code: i32,
        count: u32,
        numbers: [u32; 2],
        lists: [Pointer<u32>; 2],
        vectors: [Pointer<f64>; 7],
        nesting: Pointer<Nesting>,
    }
}

/// Each launch's operations and thread blocks.
type Launches = Vec<(Range<usize>, usize)>;

pub struct CudaAlgebra {
    batches: Vec<(Launches, Option<Graph>)>,
    cuda: Cuda,
    kernel: Kernel<(Pointer<OpLayout>, i32)>,
    most_blocks: usize,
    partial_dots: DeviceBuffer<f64>,
    ops: DeviceBuffer<OpLayout>,
}

impl Algebra<Cuda> for CudaAlgebra {
    fn new(cuda: &Cuda) -> Result<Self> {
        let program = Program::new::<f64>("heat/multigrid.cu").define("THREADS", THREADS as i64);
        let kernel = Kernel::load(cuda, program, "run")?;
        // One block must add up the dot products of them all.
        let most_blocks = kernel.resident_blocks(THREADS)?.min(SMALL);
        let (partial_dots, ops) = (cuda.zeros(DOTS * most_blocks)?, DeviceBuffer::zeros(cuda, 0)?);
        Ok(Self { batches: Vec::new(), cuda: cuda.clone(), kernel, most_blocks, partial_dots, ops })
    }

    fn load(
        &mut self,
        batches: Vec<Vec<Op>>,
        vectors: &[DeviceBuffer<f64>],
        lists: &[DeviceBuffer<u32>],
    ) -> Result<()> {
        let (mut ops, mut all_launches) = (Vec::new(), Vec::new());
        for batch in batches {
            let mut launches = Launches::new();
            for op in batch.into_iter().flat_map(|op| self.lower(op, vectors, lists)) {
                match (launches.last_mut(), self.blocks(&op)) {
                    (Some((small, 1)), 1) => small.end += 1,
                    (_, blocks) => launches.push((ops.len()..ops.len() + 1, blocks)),
                }
                ops.push(op);
            }
            all_launches.push(launches);
        }
        self.ops = DeviceBuffer::holding(&self.cuda, &ops)?;
        for launches in all_launches {
            let record = || Graph::record(self.cuda.stream(), || self.launch(&launches));
            let graph = (launches.len() >= FEWEST_IN_GRAPH).then(record).transpose()?;
            self.batches.push((launches, graph));
        }
        Ok(())
    }

    fn run(&mut self, batch: usize, _: &mut [DeviceBuffer<f64>], _: &[DeviceBuffer<u32>]) -> Result<()> {
        match &self.batches[batch] {
            // SAFETY: this owns the kernel and the operations, and the caller still lends the buffers that it loaded.
            (_, Some(graph)) => unsafe { graph.launch() },
            (launches, None) => self.launch(launches),
        }
    }
}

impl CudaAlgebra {
    fn launch(&self, launches: &Launches) -> Result<()> {
        for (ops, blocks) in launches {
            let launch = Launch { blocks: [*blocks, 1], threads: [THREADS, 1] };
            // SAFETY: the operations name the buffers that were loaded, which the levels made long enough for them.
            unsafe {
                self.kernel.launch(self.cuda.stream(), launch, (self.ops.at(ops.start), ops.len() as i32))
            }?;
        }
        Ok(())
    }

    fn blocks(&self, op: &OpLayout) -> usize {
        let threads = op.count as usize * if op.code == Code::Solve as i32 { 32 } else { 1 };
        if threads <= SMALL { 1 } else { threads.div_ceil(THREADS).min(self.most_blocks) }
    }

    /// The kernel's operations for one of the program's.
    fn lower(&self, op: Op, vectors: &[DeviceBuffer<f64>], lists: &[DeviceBuffer<u32>]) -> Vec<OpLayout> {
        let at = |vector: usize| vectors[vector].pointer();
        let maybe = |vector: Option<usize>| vector.map_or(Pointer::NULL, at);
        let layout = |code: Code, count: usize, own_lists: &[List], own_vectors: &[Pointer<f64>]| OpLayout {
            code: code as i32,
            count: count as u32,
            numbers: [0; 2],
            lists: from_fn(|n| own_lists.get(n).map_or(Pointer::NULL, |&list| lists[list].pointer())),
            vectors: from_fn(|n| own_vectors.get(n).copied().unwrap_or(Pointer::NULL)),
            nesting: Pointer::NULL,
        };
        let with_matrix = |code, count, matrix, [load, from, to]: [Pointer<f64>; 3]| {
            let Matrix { starts, columns, links, sinks, weights, .. } = matrix;
            layout(code, count, &[starts, columns], &[from, to, load, at(links), at(sinks), at(weights)])
        };
        let nested = |nesting: List, op| OpLayout { nesting: lists[nesting].pointer().cast(), ..op };
        vec![match op {
            Op::Relax { count, matrix, color, load, from, to } => OpLayout {
                numbers: [[0, matrix.reds], [matrix.reds, count]][color].map(|node| node as u32),
                ..with_matrix(Code::Relax, count, matrix, [at(load), maybe(from), at(to)])
            },
            Op::Residual { count, matrix, load, from, to } => {
                with_matrix(Code::Residual, count, matrix, [maybe(load), at(from), at(to)])
            }
            Op::Restrict { count, starts, members, from, to } => {
                layout(Code::Restrict, count, &[starts, members], &[at(from), at(to)])
            }
            Op::Prolong { count, parents, from, to } => {
                layout(Code::Prolong, count, &[parents], &[at(from), at(to)])
            }
            Op::RestrictNested { count, nesting, from, to } => {
                nested(nesting, layout(Code::RestrictNested, count, &[], &[at(from), at(to)]))
            }
            Op::ProlongNested { count, nesting, free, from, to } => {
                nested(nesting, layout(Code::ProlongNested, count, &[free], &[at(from), at(to)]))
            }
            Op::Pack { nodes, vector, start } => {
                layout(Code::Pack, lists[nodes].len(), &[nodes], &[at(vector), vectors[vector].at(start)])
            }
            Op::Solve { count, inverse, from, to } => {
                layout(Code::Solve, count, &[], &[from, to, inverse].map(at))
            }
            Op::Dots { count, of, with: [a, b, c], scalars, .. } if count <= SMALL => {
                layout(Code::Dots, count, &[], &[of, scalars, a, b, c].map(at))
            }
            Op::Dots { count, of, with: [a, b, c], scalars, .. } => {
                let partial = self.partial_dots.pointer();
                let dots = layout(Code::Dots, count, &[], &[at(of), partial, at(a), at(b), at(c)]);
                return vec![dots, layout(Code::AddDots, self.blocks(&dots), &[], &[partial, at(scalars)])];
            }
            Op::StepSize { scalars, is_first } => {
                OpLayout { numbers: [is_first.into(), 0], ..layout(Code::StepSize, 1, &[], &[at(scalars)]) }
            }
            Op::Update {
                count,
                vectors: Vectors { x, r, w, y, p, q, scalars, .. },
                is_first,
                is_last,
                ..
            } => OpLayout {
                numbers: [is_first.into(), is_last.into()],
                ..layout(Code::Update, count, &[], &[x, r, w, y, p, q, scalars].map(at))
            },
        }]
    }
}
