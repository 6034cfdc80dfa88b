//! The kernels `dense`, `dense_split` and `dense_tiled`, which store every zero of the matrix A, where r = b − A T.

use rayon::prelude::*;

use super::{NamedSweep, named_program};
use crate::backend::{Arrays, Pass};
use crate::cuda::{PassLayout, StencilLayout};
use crate::params::{Layout, NamedKernel, Params};
use crate::physics::Kind;
use crate::stencil::{LINKS, LOAD, Stencil, WEIGHT};
use halite_base::text::bytes;
use halite_base::{Error, Result};
use halite_device::cpu::{Cpu, HostBuffer, host};
use halite_device::cuda::{Address, Cuda, DeviceBuffer, Kernel, Launch, Module};
use halite_device::{Device, Real};
use halite_output::summary::Results;

/// The offsets of the nodes that exist, if their matrix fits.
fn number_nodes<T>(stencil: &Stencil, free_bytes: Option<u64>) -> Result<Vec<usize>> {
    let block = &stencil.block;
    let nodes =
        block.local().each_cell().filter(|&node| stencil.lane(node).diagonal(block.grid.dimensions) > 0.0);
    let nodes: Vec<usize> = nodes.map(|node| block.view_from(node).start).collect();
    let needed = (nodes.len() as u64).saturating_pow(2).saturating_mul(size_of::<T>() as u64);
    match free_bytes.filter(|&free| needed > free) {
        Some(free) => Err(Error::refused(format!(
            "run.kernel: the dense matrix of {} nodes needs {}, and {} is free; use a coarser grid, or a stencil kernel",
            nodes.len(),
            bytes(needed),
            bytes(free)
        ))),
        None => Ok(nodes),
    }
}

pub struct HostDense<T> {
    cpu: Cpu,
    nodes: Vec<usize>,
    matrix: HostBuffer<T>,
    /// Of each node: the diagonal, the load and the weight.
    rows: Vec<[T; 3]>,
    holds_diagonal: bool,
    values: [Vec<T>; 2],
}

impl<T: Real> HostDense<T> {
    pub fn new(cpu: &Cpu, params: &Params, stencil: &Stencil) -> Result<Self> {
        let (nodes, steps) = (number_nodes::<T>(stencil, host::available_memory())?, stencil.steps());
        let holds_diagonal = params.named_kernel().is_some_and(|kernel| kernel.layout == Layout::Dense);
        let (mut matrix, mut rows) = (cpu.zeros(nodes.len() * nodes.len())?, Vec::new());
        for (n, (row, &node)) in matrix.chunks_mut(nodes.len()).zip(&nodes).enumerate() {
            let lane = stencil.lane(stencil.block.padded().cell_at(node));
            for (link, step) in steps.iter().enumerate() {
                if let Ok(other) = nodes.binary_search(&node.wrapping_add(*step)) {
                    row[other] = T::from_f64(-lane.get(LINKS + link));
                }
            }
            rows.push(
                [lane.diagonal(params.grid.dimensions), lane.get(LOAD), lane.get(WEIGHT)].map(T::from_f64),
            );
            row[n] = if holds_diagonal { rows[n][0] } else { T::ZERO };
        }
        Ok(Self {
            cpu: cpu.clone(),
            values: [0, 1].map(|_| vec![T::ZERO; nodes.len()]),
            nodes,
            matrix,
            rows,
            holds_diagonal,
        })
    }
}

impl<T: Real> NamedSweep<Cpu, T> for HostDense<T> {
    fn sweep(&mut self, pass: &Pass, arrays: &mut Arrays<Cpu, T>, _: bool) -> Result<()> {
        let Self { cpu, nodes, matrix, rows, holds_diagonal, values: [old, new] } = self;
        old.iter_mut().zip(&*nodes).for_each(|(value, &node)| *value = arrays.vectors[pass.from][node]);
        let relax = |(n, (new, row)): (usize, (&mut T, &[T]))| {
            let (products, [diagonal, load, weight]) =
                (row.iter().zip(&*old).map(|(&entry, &value)| entry * value), rows[n]);
            let others = match holds_diagonal {
                true => products
                    .enumerate()
                    .filter(|&(column, _)| column != n)
                    .fold(T::ZERO, |sum, (_, product)| sum + product),
                false => products.fold(T::ZERO, |sum, product| sum + product),
            };
            let load =
                pass.loads.iter().flatten().fold(load, |load, &added| load + arrays.vectors[added][nodes[n]]);
            *new = old[n] + weight * ((load - others) - diagonal * old[n]);
        };
        let rows_and_results =
            new.par_iter_mut().zip(matrix.par_chunks(nodes.len())).enumerate().with_min_len(64);
        cpu.pool.install(|| rows_and_results.for_each(relax));
        for (n, &node) in nodes.iter().enumerate() {
            arrays.vectors[pass.to][node] = new[n];
            let tallied = if pass.kind == Kind::RelaxChange {
                new[n] - old[n]
            } else {
                new[n] + T::from_f64(pass.number)
            };
            if pass.kind.tallies() && rows[n][2] > T::ZERO {
                let largest = &mut arrays.tallies[pass.tally][0];
                *largest = tallied.to_f64().abs().to_bits().max(*largest);
            }
        }
        Ok(())
    }
}

pub struct GpuDense<T> {
    cuda: Cuda,
    nodes: DeviceBuffer<usize>,
    matrix: DeviceBuffer<T>,
    old: DeviceBuffer<T>,
    gather: Kernel,
    sweep: Kernel,
    launch: Launch,
    occupancy: f64,
}

impl<T: Real> GpuDense<T> {
    pub fn new(
        cuda: &Cuda,
        params: &Params,
        kernel: NamedKernel,
        stencil: &Stencil,
        arrays: &Arrays<Cuda, T>,
    ) -> Result<Self> {
        let nodes = number_nodes::<T>(stencil, Some(cuda.free_memory()?))?;
        let module = Module::load(cuda, &named_program::<T>("heat/named_kernels/dense.cu", params, kernel))?;
        let sweep = module.kernel("sweep")?;
        let dense = Self {
            cuda: cuda.clone(),

            nodes: cuda.holding(&nodes)?,
            matrix: cuda.zeros(nodes.len() * nodes.len())?,
            old: cuda.zeros(nodes.len())?,
            gather: module.kernel("gather")?,
            occupancy: sweep.occupancy(kernel.threads)?,
            sweep,
            launch: Launch::over(nodes.len(), kernel.threads),
        };
        let (stencil, system) = (StencilLayout::new(&arrays.lattices[0]), dense.system());
        module.kernel("fill")?.launch(
            &cuda.stream,
            dense.launch,
            &mut [(&stencil).into(), (&system).into()],
        )?;
        cuda.stream.synchronize().map(|()| dense)
    }

    fn system(&self) -> System {
        System {
            count: self.nodes.len(),
            addresses: [self.nodes.address(), self.matrix.address(), self.old.address()],
        }
    }
}

/// `System` in `dense.cu`.
#[repr(C)]
#[derive(Clone, Copy)]
struct System {
    count: usize,
    addresses: [Address; 3],
}

impl<T: Real> NamedSweep<Cuda, T> for GpuDense<T> {
    fn sweep(&mut self, pass: &Pass, arrays: &mut Arrays<Cuda, T>, _: bool) -> Result<()> {
        let (stencil, system, kind) =
            (StencilLayout::new(&arrays.lattices[0]), self.system(), pass.kind as i32);
        let (stream, pass) = (&self.cuda.stream, PassLayout::new(pass, arrays));
        self.gather.launch(stream, self.launch, &mut [(&system).into(), (&pass).into()])?;
        self.sweep.launch(
            stream,
            self.launch,
            &mut [(&stencil).into(), (&system).into(), (&pass).into(), (&kind).into()],
        )
    }

    fn performance(&self) -> Results {
        Results::from_iter([("occupancy".into(), self.occupancy.into())])
    }
}
