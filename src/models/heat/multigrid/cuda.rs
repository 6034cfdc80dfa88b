//! Multigrid's operations on a GPU. One kernel runs them all: a large one by itself, and small ones that
//! follow each other in one thread block. A long batch of launches becomes a graph.

use std::ops::Range;

use super::Algebra;
use super::program::{DOTS, Matrix, Op, Vectors};
use halite_base::Result;
use halite_device::Device;
use halite_device::cuda::{Address, Cuda, DeviceBuffer, Graph, Kernel, Launch, Module, Program};

const THREADS: usize = 512;
/// Up to this many threads' work, one block is quicker than a launch.
const SMALL: usize = 4 * THREADS;
const FEWEST_IN_GRAPH: usize = 8;

/// The twin of `Code` in `multigrid.cu`.
#[derive(Clone, Copy)]
#[repr(i32)]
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
    Decide,
    Update,
}

/// `Op` in `multigrid.cu`, where each operation says what its lists and vectors are.
#[repr(C)]
#[derive(Clone, Copy)]
struct OpLayout {
    code: Code,
    count: u32,
    numbers: [u32; 2],
    lists: [Address; 2],
    vectors: [Address; 7],
}

enum Batch {
    /// Each launch's operations and thread blocks.
    Launches(Vec<(Range<usize>, usize)>),
    Graph(Graph),
}

pub struct GpuAlgebra {
    batches: Vec<Batch>,
    cuda: Cuda,
    kernel: Kernel,
    most_blocks: usize,
    partial_dots: DeviceBuffer<f64>,
    ops: DeviceBuffer<OpLayout>,
}

impl Algebra<Cuda> for GpuAlgebra {
    fn new(cuda: &Cuda) -> Result<Self> {
        let program = Program::new::<f64>("heat/multigrid.cu").define("THREADS", THREADS as i64);
        let kernel = Module::load(cuda, &program)?.kernel("run")?;
        let most_blocks = kernel.resident_blocks(THREADS)?;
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
            let mut launches: Vec<(Range<usize>, usize)> = Vec::new();
            for (op, blocks) in batch.into_iter().flat_map(|op| self.lower(op, vectors, lists)) {
                ops.push(op);
                match launches.last_mut() {
                    Some((small, 1)) if blocks == 1 => small.end += 1,
                    _ => launches.push((ops.len() - 1..ops.len(), blocks)),
                }
            }
            all_launches.push(launches);
        }
        self.ops = DeviceBuffer::holding(&self.cuda, &ops)?;
        let prepare = |launches: Vec<_>| match launches.len() {
            FEWEST_IN_GRAPH.. => {
                Graph::record(&self.cuda.stream, || self.launch(&launches)).map(Batch::Graph)
            }
            _ => Ok(Batch::Launches(launches)),
        };
        self.batches = all_launches.into_iter().map(prepare).collect::<Result<_>>()?;
        Ok(())
    }

    fn run(&mut self, batch: usize, _: &mut [DeviceBuffer<f64>], _: &[DeviceBuffer<u32>]) -> Result<()> {
        match &self.batches[batch] {
            Batch::Launches(launches) => self.launch(launches),
            Batch::Graph(graph) => {
                #[allow(unsafe_code)]
                // SAFETY: the graph is dropped with the vectors that it names.
                unsafe {
                    graph.launch()
                }
            }
        }
    }
}

impl GpuAlgebra {
    fn launch(&self, launches: &[(Range<usize>, usize)]) -> Result<()> {
        launches.iter().try_for_each(|(ops, blocks)| {
            let (first, count, launch) = (
                self.ops.at(ops.start),
                ops.len() as i32,
                Launch { blocks: [*blocks, 1], threads: [THREADS, 1] },
            );
            self.kernel.launch(&self.cuda.stream, launch, &mut [(&first).into(), (&count).into()])
        })
    }

    /// The kernel's operations for one of the program's, each with its thread blocks.
    fn lower(
        &self,
        op: Op,
        vectors: &[DeviceBuffer<f64>],
        lists: &[DeviceBuffer<u32>],
    ) -> Vec<(OpLayout, usize)> {
        let at = |vector: usize| vectors[vector].address();
        let maybe = |vector: Option<usize>| vector.map_or(Address::NULL, at);
        let made = |code, count: usize, numbers: [usize; 2], own_lists: &[usize], own_vectors: &[Address]| {
            let threads = if matches!(code, Code::Solve) { 32 * count } else { count };
            let layout = OpLayout {
                code,
                count: count as u32,
                numbers: numbers.map(|number| number as u32),
                lists: std::array::from_fn(|n| {
                    own_lists.get(n).map_or(Address::NULL, |&list| lists[list].address())
                }),
                vectors: std::array::from_fn(|n| own_vectors.get(n).copied().unwrap_or(Address::NULL)),
            };
            (layout, if threads <= SMALL { 1 } else { threads.div_ceil(THREADS).min(self.most_blocks) })
        };
        let with_matrix = |code,
                           count,
                           numbers,
                           Matrix { starts, columns, links, sinks, weights, .. },
                           [load, from, to]: [Address; 3]| {
            made(
                code,
                count,
                numbers,
                &[starts, columns],
                &[from, to, load, at(links), at(sinks), at(weights)],
            )
        };
        vec![match op {
            Op::Relax { count, matrix, color, load, from, to } => with_matrix(
                Code::Relax,
                count,
                [[0, matrix.reds], [matrix.reds, count]][color],
                matrix,
                [at(load), maybe(from), at(to)],
            ),
            Op::Residual { count, matrix, load, from, to } => {
                with_matrix(Code::Residual, count, [0; 2], matrix, [maybe(load), at(from), at(to)])
            }
            Op::Restrict { count, starts, members, from, to } => {
                made(Code::Restrict, count, [0; 2], &[starts, members], &[at(from), at(to)])
            }
            Op::Prolong { count, parents, from, to } => {
                made(Code::Prolong, count, [0; 2], &[parents], &[at(from), at(to)])
            }
            Op::RestrictNested { count, nesting, from, to } => {
                made(Code::RestrictNested, count, [0; 2], &[nesting], &[at(from), at(to)])
            }
            Op::ProlongNested { count, nesting, free, from, to } => {
                made(Code::ProlongNested, count, [0; 2], &[nesting, free], &[at(from), at(to)])
            }
            Op::Pack { nodes, vector, start } => made(
                Code::Pack,
                lists[nodes].len(),
                [0; 2],
                &[nodes],
                &[at(vector), vectors[vector].at(start).cast()],
            ),
            Op::Solve { count, inverse, from, to } => {
                made(Code::Solve, count, [0; 2], &[], &[at(from), at(to), at(inverse)])
            }
            Op::Dots { count, of, with: [a, b, c], scalars, .. } => {
                let partial = self.partial_dots.address();
                let dots = made(
                    Code::Dots,
                    count,
                    [0; 2],
                    &[],
                    &[at(of), if count <= SMALL { at(scalars) } else { partial }, at(a), at(b), at(c)],
                );
                if count > SMALL {
                    return vec![
                        dots,
                        (made(Code::AddDots, dots.1, [0; 2], &[], &[partial, at(scalars)]).0, 1),
                    ];
                }
                dots
            }
            Op::Decide { scalars, is_first } => {
                made(Code::Decide, 1, [is_first.into(), 0], &[], &[at(scalars)])
            }
            Op::Update {
                count,
                vectors: Vectors { x, r, w, y, p, q, scalars, .. },
                is_first,
                is_last,
                ..
            } => made(
                Code::Update,
                count,
                [is_first.into(), is_last.into()],
                &[],
                &[x, r, w, y, p, q, scalars].map(at),
            ),
        }]
    }
}
