//! The dense kernels of Kritikos (2019), which store every zero of the matrix A, where r = b − A T.

use crate::kernels::{Arrays, NEXT, Pass, STATE, Sweeper};
use crate::params::{Layout, Params};
use crate::physics::Kind;
use crate::stencil::{LINKS, LOAD, Stencil, WEIGHT};
use halite_base::Result;
use halite_device::cpu::{Cpu, HostBuffer, host};
use halite_device::{Device, Real};
use halite_exchange::Halos;

/// The rows that are worth a thread's while.
const GRAIN: usize = 64;

pub struct DenseSweeper<T> {
    cpu: Cpu,
    nodes: Vec<usize>,
    matrix: HostBuffer<T>,
    /// Of each node: the diagonal, the load and the weight.
    rows: Vec<[T; 3]>,
    holds_diagonal: bool,
}

impl<T: Real> DenseSweeper<T> {
    pub fn new(cpu: &Cpu, params: &Params, stencil: &Stencil) -> Result<Self> {
        let (nodes, steps) =
            (stencil.dense_nodes(size_of::<T>(), host::available_memory())?, stencil.steps());
        let holds_diagonal = params.named_kernel().is_some_and(|kernel| kernel.layout == Layout::Dense);
        let (mut matrix, mut rows) = (cpu.zeros(nodes.len() * nodes.len())?, Vec::new());
        for (n, (row, &node)) in matrix.chunks_mut(nodes.len()).zip(&nodes).enumerate() {
            let lane = stencil.lane(stencil.block.padded().cell_at(node));
            for (link, step) in steps.iter().enumerate() {
                if let Ok(other) = nodes.binary_search(&node.wrapping_add(*step)) {
                    row[other] = T::from_f64(-lane.get(LINKS + link));
                }
            }
            let diagonal = lane.diagonal(params.grid.dimensions);
            rows.push([diagonal, lane.get(LOAD), lane.get(WEIGHT)].map(T::from_f64));
            row[n] = if holds_diagonal { rows[n][0] } else { T::ZERO };
        }
        Ok(Self { cpu: cpu.clone(), nodes, matrix, rows, holds_diagonal })
    }
}

impl<T: Real> Sweeper<Cpu, T> for DenseSweeper<T> {
    fn relax(
        &mut self,
        passes: &[Pass],
        arrays: &mut Arrays<Cpu, T>,
        _: &mut Halos<Cpu, T>,
    ) -> Result<usize> {
        let (Self { cpu, nodes, matrix, rows, holds_diagonal }, vectors) = (&*self, &mut arrays.vectors);
        for pass in passes {
            let old: Vec<T> = nodes.iter().map(|&node| vectors[STATE][node]).collect();
            let new = cpu.pool.map(nodes.len(), GRAIN, |n| {
                let products =
                    matrix[n * nodes.len()..].iter().zip(&old).map(|(&entry, &value)| entry * value);
                let others = match holds_diagonal {
                    true => products.enumerate().filter(|it| it.0 != n).fold(T::ZERO, |sum, it| sum + it.1),
                    false => products.fold(T::ZERO, |sum, product| sum + product),
                };
                let [diagonal, load, weight] = rows[n];
                let load =
                    pass.loads.iter().flatten().fold(load, |load, &added| load + vectors[added][nodes[n]]);
                old[n] + weight * ((load - others) - diagonal * old[n])
            });
            for (n, &node) in nodes.iter().enumerate() {
                vectors[NEXT][node] = new[n];
                let added = if pass.kind == Kind::RelaxChange { -old[n] } else { T::from_f64(pass.number) };
                if pass.kind.tallies() && rows[n][2] > T::ZERO {
                    let largest = &mut arrays.tallies[pass.tally][0];
                    *largest = (new[n] + added).to_f64().abs().to_bits().max(*largest);
                }
            }
            vectors.swap(STATE, NEXT);
        }
        Ok(passes.len())
    }
}
