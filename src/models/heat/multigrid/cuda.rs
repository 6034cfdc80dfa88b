//! Multigrid on a GPU: launches the kernels of `kernels/heat/multigrid/`. All scalars stay on the device,
//! so that the coarse levels' launches can be one graph.
//!
//! Each kernel keeps to the nodes of the level that it is given, and to the places that the level's lists name.
//! The stages here make those lists, and the hierarchy sizes the vectors for them. Every launch relies on that.

#![allow(unsafe_code)]

mod arguments;

use self::arguments::{DotsLayout, MultigridKernels};
use super::algebra::{Algebra, Blocks, Finer, Forest, Gradients, Smoothing};
use super::level::{DOTS, Groups, Matrix, SLICE, Vectors};
use crate::cuda::{StencilLayout, program};
use crate::kernels::Lattice;
use crate::params::Params;
use halite_base::Result;
use halite_device::Device;
use halite_device::cuda::{Cuda, DeviceBuffer, Graph, Kernel, Launch, Parameters, Pointer};

type Vector = DeviceBuffer<f64>;

const THREADS: usize = 256;
/// The nodes of the lattice that a thread takes.
const ROWS: usize = 4;
/// On a multiprocessor, of a kernel on the lattice.
const RESIDENT_BLOCKS: i64 = 3;
/// Of a kernel that sums, as one block adds up the sums of all.
const MOST_BLOCKS: usize = 4096;

pub struct CudaAlgebra {
    cuda: Cuda,
    kernels: MultigridKernels,
    dots_of_blocks: DeviceBuffer<[f64; DOTS]>,
    finished_blocks: DeviceBuffer<u32>,
    counts_of_blocks: DeviceBuffer<u32>,
}

impl CudaAlgebra {
    /// With a thread for each of `count` items.
    ///
    /// # Safety
    /// As for `Kernel::launch`.
    unsafe fn launch<P: Parameters>(&self, kernel: &Kernel<P>, count: usize, arguments: P) -> Result<()> {
        // SAFETY: the caller vouches for the arguments.
        unsafe { kernel.launch(self.cuda.stream(), Launch::over(count, THREADS), arguments) }
    }

    fn lattice_threads(lattice: &Lattice<Cuda, f64>) -> usize {
        let [width, height, depth] = lattice.block.local().size();
        width * height.div_ceil(ROWS) * depth
    }

    /// The threads of a kernel that sums over `count` items, and where its sums go. Without items it still sets those.
    fn summing(&self, count: usize, totals: Pointer<[f64; DOTS]>) -> (usize, DotsLayout) {
        let (of_blocks, finished_blocks) =
            (self.dots_of_blocks.pointer().cast(), self.finished_blocks.pointer());
        (
            count.clamp(1, MOST_BLOCKS * THREADS),
            DotsLayout { of_blocks, finished_blocks, totals: totals.cast() },
        )
    }

    /// Turns counts into the sums of those before each.
    fn scan(&self, counts: &mut DeviceBuffer<u32>) -> Result<()> {
        let length = counts.len().div_ceil(MOST_BLOCKS).next_multiple_of(4 * THREADS);
        let blocks = counts.len().div_ceil(length);
        let arguments =
            (counts.pointer(), counts.len() as u32, length as u32, self.counts_of_blocks.pointer());
        // SAFETY: the kernels keep to the counts, and there is room for the sum of each block.
        unsafe {
            if blocks > 1 {
                self.launch(&self.kernels.sum_counts, blocks * THREADS, arguments)?;
            }
            self.launch(&self.kernels.scan_counts, blocks * THREADS, arguments)
        }
    }

    fn count_at(&self, counts: &DeviceBuffer<u32>, place: usize) -> Result<usize> {
        Ok(self.cuda.read(counts, place..place + 1)?[0] as usize)
    }
}

/// The twin of `Smoothing` in `level.cuh`.
fn code(smoothing: Smoothing) -> i32 {
    if let Smoothing::Relax(color) = smoothing { color as i32 } else { 2 }
}

impl Algebra<Cuda> for CudaAlgebra {
    type Recording = Option<Graph>;

    fn new(cuda: &Cuda, params: &Params) -> Result<Self> {
        let program = program::<f64>("heat/multigrid.cu", params)
            .define("THREADS", THREADS as i64)
            .define("BLOCKS", RESIDENT_BLOCKS)
            .define("ROWS", ROWS as i64);
        Ok(Self {
            cuda: cuda.clone(),
            kernels: MultigridKernels::load(cuda, program)?,
            dots_of_blocks: cuda.zeros(MOST_BLOCKS)?,
            finished_blocks: cuda.zeros(1)?,
            counts_of_blocks: cuda.zeros(MOST_BLOCKS)?,
        })
    }

    fn take_residual(&self, on: &Lattice<Cuda, f64>, from: &Vector, to: &mut Gradients<Cuda>) -> Result<()> {
        let arguments = (StencilLayout::new(on), from.pointer(), to.layout());
        // SAFETY: the vectors cover the lattice.
        unsafe { self.launch(&self.kernels.take_residual, Self::lattice_threads(on), arguments) }
    }

    fn smooth_lattice(
        &self,
        on: &Lattice<Cuda, f64>,
        smoothing: Smoothing,
        load: &Vector,
        from: &Vector,
        to: &mut Vector,
    ) -> Result<()> {
        let arguments =
            (StencilLayout::new(on), code(smoothing), load.pointer(), from.pointer(), to.pointer());
        // SAFETY: the vectors cover the lattice.
        unsafe { self.launch(&self.kernels.smooth_lattice, Self::lattice_threads(on), arguments) }
    }

    fn multiply_lattice(&self, on: &Lattice<Cuda, f64>, vectors: &mut Gradients<Cuda>) -> Result<()> {
        let (threads, dots) = self.summing(Self::lattice_threads(on), vectors.products.pointer());
        // SAFETY: the vectors cover the lattice, and each block has room for its sums.
        unsafe {
            self.launch(
                &self.kernels.multiply_lattice,
                threads,
                (StencilLayout::new(on), vectors.layout(), dots),
            )
        }
    }

    fn update(
        &self,
        on: &Lattice<Cuda, f64>,
        is_first: bool,
        x: &mut Vector,
        vectors: &mut Gradients<Cuda>,
    ) -> Result<()> {
        let (threads, dots) = self.summing(Self::lattice_threads(on), vectors.norms.pointer());
        let arguments = (
            StencilLayout::new(on),
            vectors.products.pointer().cast(),
            is_first,
            x.pointer(),
            vectors.layout(),
            dots,
        );
        // SAFETY: the vectors cover the lattice, and each block has room for its sums.
        unsafe { self.launch(&self.kernels.update, threads, arguments) }
    }

    fn restrict(
        &self,
        groups: &Groups<Cuda>,
        matrix: &Matrix<Cuda>,
        from: &Vector,
        to: &mut Vectors<Cuda>,
    ) -> Result<()> {
        assert!(from.len() >= groups.finer_nodes);
        let arguments = (groups.layout(), matrix.layout(), from.pointer(), to.layout());
        // SAFETY: the members are finer nodes, and the vectors cover the level.
        unsafe { self.launch(&self.kernels.sum_members, matrix.nodes, arguments) }
    }

    fn prolong(&self, groups: &Groups<Cuda>, from: &mut Vectors<Cuda>, to: &mut Vector) -> Result<()> {
        assert!(to.len() >= groups.finer_nodes);
        let arguments = (groups.layout(), from.layout(), to.pointer());
        // SAFETY: the parents are the level's nodes or ghosts, which its vectors cover.
        unsafe { self.launch(&self.kernels.prolong, groups.finer_nodes.div_ceil(ROWS), arguments) }
    }

    fn smooth(
        &self,
        matrix: &Matrix<Cuda>,
        smoothing: Smoothing,
        load: &Vector,
        from: &Vector,
        to: &mut Vector,
    ) -> Result<()> {
        let arguments = (matrix.layout(), code(smoothing), load.pointer(), from.pointer(), to.pointer());
        // SAFETY: the columns are the level's nodes or ghosts, which its vectors cover.
        unsafe { self.launch(&self.kernels.smooth, matrix.nodes, arguments) }
    }

    fn multiply(
        &self,
        matrix: &Matrix<Cuda>,
        step: usize,
        is_last: bool,
        vectors: &mut Vectors<Cuda>,
    ) -> Result<()> {
        let (threads, dots) = self.summing(matrix.nodes, vectors.dots.at(step));
        let arguments =
            (matrix.layout(), vectors.directions[step].pointer(), is_last, vectors.layout(), dots);
        // SAFETY: as for `smooth`, and each block has room for its sums.
        unsafe { self.launch(&self.kernels.multiply, threads, arguments) }
    }

    fn solve(&self, inverse: &Vector, nodes: usize, vectors: &mut Vectors<Cuda>) -> Result<()> {
        assert_eq!(inverse.len(), nodes * nodes);
        // SAFETY: the inverse has a row and a column for each node, and the vectors cover the level.
        unsafe {
            self.launch(&self.kernels.solve, 32 * nodes, (inverse.pointer(), nodes as u32, vectors.layout()))
        }
    }

    fn pack(&self, nodes: &DeviceBuffer<u32>, vector: &mut Vector, start: usize) -> Result<()> {
        assert!(start + nodes.len() <= vector.len());
        let arguments = (nodes.pointer(), nodes.len() as u32, vector.pointer(), vector.at(start));
        // SAFETY: the nodes are the level's, and the vector has room for their copies.
        unsafe { self.launch(&self.kernels.pack, nodes.len(), arguments) }
    }

    fn repeat(&self, recording: &mut Option<Graph>, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let graph = match recording {
            Some(graph) => graph,
            None => recording.insert(Graph::record(self.cuda.stream(), work)?),
        };
        // SAFETY: this owns the kernels, and `work` still holds the buffers that were recorded.
        unsafe { graph.launch() }
    }

    fn split(&self, finer: &Finer<'_, Cuda>, blocks: Blocks) -> Result<Forest<Cuda>> {
        let (Self { cuda, kernels, .. }, graph, nodes) = (self, finer.layout(blocks), finer.nodes());
        let (warps, stored) = (nodes.next_multiple_of(THREADS) / 32, nodes + finer.ghosts);
        let (roots, marks) = (cuda.zeros(stored)?, cuda.zeros(stored)?);
        let mut forest = Forest { roots, marks, roots_before: cuda.zeros(2 * warps + 1)?, counts: [0; 2] };
        // SAFETY: the forest has a place for each node and ghost, and a count for each warp and color.
        unsafe {
            self.launch(&kernels.mark_nodes, stored, (graph, stored as u32, forest.layout()))?;
            for stage in [&kernels.join_strong, &kernels.join_lone, &kernels.count_roots] {
                self.launch(stage, nodes, (graph, forest.layout()))?;
            }
        }
        self.scan(&mut forest.roots_before)?;
        let reds = self.count_at(&forest.roots_before, warps)?;
        forest.counts = [reds, self.count_at(&forest.roots_before, 2 * warps)? - reds];
        Ok(forest)
    }

    fn number(
        &self,
        finer: &Finer<'_, Cuda>,
        blocks: Blocks,
        forest: Forest<Cuda>,
        firsts: [usize; 2],
        nodes: usize,
    ) -> Result<(Groups<Cuda>, DeviceBuffer<u64>)> {
        assert!((0..2).all(|color| firsts[color] + forest.counts[color] <= nodes));
        let (Self { cuda, kernels, .. }, finer_nodes) = (self, finer.nodes());
        let (places, member_starts) = (cuda.zeros(nodes)?, cuda.zeros(nodes + 1)?);
        let [red_shift, black_shift] = [firsts[0], firsts[1] - forest.counts[0]].map(|shift| shift as u32);
        let arguments = (finer.layout(blocks), forest.layout(), red_shift, black_shift, places.pointer());
        let mut groups = Groups { parents: forest.roots, finer_nodes, member_starts, members: forest.marks };
        // SAFETY: every number is below `nodes`, as was asserted, and a finer node is a member at most once.
        unsafe {
            self.launch(&kernels.number_roots, finer_nodes, arguments)?;
            self.launch(&kernels.count_members, finer_nodes, (groups.layout(),))?;
            self.scan(&mut groups.member_starts)?;
            self.launch(&kernels.list_members, finer_nodes, (groups.layout(),))?;
        }
        Ok((groups, places))
    }

    fn connect(
        &self,
        finer: &Finer<'_, Cuda>,
        blocks: Blocks,
        groups: &mut Groups<Cuda>,
        reds: usize,
        nodes: usize,
    ) -> Result<Matrix<Cuda>> {
        let (Self { cuda, kernels, .. }, graph, slices) = (self, finer.layout(blocks), nodes / SLICE);
        let (starts, slots, is_mixed) = (cuda.zeros(slices + 1)?, cuda.zeros(0)?, cuda.zeros(slices)?);
        let mut matrix = Matrix {
            nodes,
            reds,
            starts,
            slots,
            is_mixed,
            sinks: cuda.zeros(nodes)?,
            weights: cuda.zeros(nodes)?,
        };
        // SAFETY: the first kernel writes no slot, and counts those that the second writes.
        unsafe {
            self.launch(&kernels.measure_rows, nodes, (graph, groups.layout(), matrix.layout()))?;
            self.scan(&mut matrix.starts)?;
            matrix.slots = cuda.zeros(self.count_at(&matrix.starts, slices)?)?;
            self.launch(&kernels.fill_rows, nodes, (graph, groups.layout(), matrix.layout()))?;
        }
        Ok(matrix)
    }
}
