//! Multigrid on the CPU. The twin of `kernels/heat/multigrid/`, up to the order of sums.

mod coarse;
mod coarsen;
mod graph;
mod lattice;

use std::array::from_fn;

use self::graph::{LatticeGraph, SparseGraph};
use super::algebra::{Algebra, Blocks, Finer, Forest, Gradients, Smoothing, step_lengths};
use super::level::{DOTS, Groups, Matrix, Vectors};
use crate::kernels::Lattice;
use crate::params::Params;
use crate::stencil;
use halite_base::Result;
use halite_device::cpu::{Cpu, HostBuffer};

type Vector = HostBuffer<f64>;
type Work<'a, const N: usize> = dyn Fn(usize, &mut [&mut [f64]; N]) -> [f64; DOTS] + Sync + 'a;

/// The values that a thread takes at once. Sums are taken piece by piece, whatever the threads.
const PIECE: usize = 4096;
/// For fewer pieces, waking a thread costs more than it gives.
const GRAIN: usize = 2;

pub struct CpuAlgebra {
    cpu: Cpu,
    /// Of a brick.
    columns: usize,
}

/// Runs `work(first value, pieces)` on each piece of `length` values of some vectors, and sums what it gives.
fn for_pieces<const N: usize>(
    cpu: &Cpu,
    vectors: [&mut [f64]; N],
    length: usize,
    work: &Work<'_, N>,
) -> [f64; DOTS] {
    let count = vectors[0].len().div_ceil(length);
    let mut chunks = vectors.map(|vector| vector.chunks_mut(length));
    let next = |_| chunks.each_mut().map(|chunks| chunks.next().unwrap_or_default());
    let mut pieces: Vec<_> = (0..count).map(next).collect();
    let sums = cpu.pool.map_chunks(&mut pieces, 1, GRAIN, |n, piece| work(n * length, &mut piece[0]));
    from_fn(|dot| sums.iter().map(|sums| sums[dot]).sum())
}

/// A value for each lane. Unlike `from_fn`, it is always inlined, and so has its caller's vector instructions.
#[inline(always)]
fn each<const N: usize>(value: impl Fn(usize) -> f64) -> [f64; N] {
    let mut lanes = [0.0; N];
    for (n, lane) in lanes.iter_mut().enumerate() {
        *lane = value(n);
    }
    lanes
}

/// Evaluates an expression with the finer level as a `Graph`.
macro_rules! with_graph {
    ($algebra:expr, $finer:expr, $blocks:expr, |$graph:ident| $work:expr) => {
        if let Some((matrix, places)) = $finer.sparse {
            let $graph = &SparseGraph::new(matrix, places);
            $work
        } else {
            let $graph = &LatticeGraph::new($finer.lattice, $algebra.columns, $blocks);
            $work
        }
    };
}

impl Algebra<Cpu> for CpuAlgebra {
    type Recording = ();

    fn new(cpu: &Cpu, params: &Params) -> Result<Self> {
        Ok(Self { cpu: cpu.clone(), columns: stencil::columns(params) })
    }

    fn take_residual(&self, on: &Lattice<Cpu, f64>, from: &Vector, to: &mut Gradients<Cpu>) -> Result<()> {
        lattice::take_residual(self, on, from, to);
        Ok(())
    }

    fn smooth_lattice(
        &self,
        on: &Lattice<Cpu, f64>,
        smoothing: Smoothing,
        load: &Vector,
        from: &Vector,
        to: &mut Vector,
    ) -> Result<()> {
        lattice::smooth(self, on, smoothing, load, from, to);
        Ok(())
    }

    fn multiply_lattice(&self, on: &Lattice<Cpu, f64>, vectors: &mut Gradients<Cpu>) -> Result<()> {
        vectors.products[0] = lattice::multiply(self, on, vectors);
        Ok(())
    }

    fn update(
        &self,
        on: &Lattice<Cpu, f64>,
        is_first: bool,
        x: &mut Vector,
        vectors: &mut Gradients<Cpu>,
    ) -> Result<()> {
        let lengths = step_lengths(vectors.products[0], if is_first { 0.0 } else { vectors.norms[0][1] });
        vectors.norms[0] = lattice::update(self, on, lengths, x, vectors);
        Ok(())
    }

    fn restrict(
        &self,
        groups: &Groups<Cpu>,
        matrix: &Matrix<Cpu>,
        from: &Vector,
        to: &mut Vectors<Cpu>,
    ) -> Result<()> {
        coarse::restrict(&self.cpu, groups, matrix, from, to);
        Ok(())
    }

    fn prolong(&self, groups: &Groups<Cpu>, from: &mut Vectors<Cpu>, to: &mut Vector) -> Result<()> {
        coarse::prolong(&self.cpu, groups, from, to);
        Ok(())
    }

    fn smooth(
        &self,
        matrix: &Matrix<Cpu>,
        smoothing: Smoothing,
        load: &Vector,
        from: &Vector,
        to: &mut Vector,
    ) -> Result<()> {
        coarse::smooth(&self.cpu, matrix, smoothing, load, from, to);
        Ok(())
    }

    fn multiply(
        &self,
        matrix: &Matrix<Cpu>,
        step: usize,
        is_last: bool,
        vectors: &mut Vectors<Cpu>,
    ) -> Result<()> {
        vectors.dots[step] = coarse::multiply(&self.cpu, matrix, step, is_last, vectors);
        Ok(())
    }

    fn solve(&self, inverse: &Vector, nodes: usize, vectors: &mut Vectors<Cpu>) -> Result<()> {
        coarse::solve(&self.cpu, inverse, &vectors.load[..nodes], &mut vectors.directions[0]);
        Ok(())
    }

    fn pack(&self, nodes: &HostBuffer<u32>, vector: &mut Vector, start: usize) -> Result<()> {
        let (own, outgoing) = vector.split_at_mut(start);
        outgoing.iter_mut().zip(nodes.iter()).for_each(|(value, &node)| *value = own[node as usize]);
        Ok(())
    }

    fn repeat(&self, (): &mut (), work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        work()
    }

    fn split(&self, finer: &Finer<'_, Cpu>, blocks: Blocks) -> Result<Forest<Cpu>> {
        with_graph!(self, finer, blocks, |graph| coarsen::split(&self.cpu, graph, finer.ghosts, blocks))
    }

    fn number(
        &self,
        finer: &Finer<'_, Cpu>,
        blocks: Blocks,
        forest: Forest<Cpu>,
        firsts: [usize; 2],
        nodes: usize,
    ) -> Result<(Groups<Cpu>, HostBuffer<u64>)> {
        with_graph!(self, finer, blocks, |graph| coarsen::number(
            &self.cpu, graph, blocks, forest, firsts, nodes
        ))
    }

    fn connect(
        &self,
        finer: &Finer<'_, Cpu>,
        blocks: Blocks,
        groups: &mut Groups<Cpu>,
        reds: usize,
        nodes: usize,
    ) -> Result<Matrix<Cpu>> {
        with_graph!(self, finer, blocks, |graph| coarsen::connect(&self.cpu, graph, groups, reds, nodes))
    }
}
