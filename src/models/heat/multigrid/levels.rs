//! Builds the levels on the host, and puts each on the device.

use std::array::from_fn;
use std::ops::ControlFlow::{Break, Continue};

use rayon::prelude::*;

use super::coarsen::{Coarsened, Finer, coarsen};
use super::direct::inverse;
use super::graph::{Graph, Halving, Lattice, Sorted};
use super::program::{Down, Level, List, Matrix, Operator, SCALARS, Transfer, Vectors};
use super::regular::{self, Nesting};
use crate::backend::{Backend, STATE, Vector};
use crate::stencil::{LANES, Stencil};
use crate::workspace::Workspace;
use halite_base::Result;
use halite_comm::Comm;
use halite_device::Device;
use halite_device::cpu::Pool;
use halite_exchange::{Borders, HaloOptions, Halos, Plan};
use halite_grid::{Grid, X};

const DIRECT_NODES: u64 = 400;
/// Below this a level is coarsened into sparse rows, which can be gathered and share launches.
/// A lone CPU rank gains nothing from either.
const REGULAR_NODES: [u64; 2] = [100_000, 4000];
/// A level takes two steps if it is this much smaller than the last that did. A large one, whose visits
/// cost no more than their work, needs less: else the iterations grow where only one axis is halved.
const TWO_STEP_RATIOS: [f64; 2] = [2.5, 1.9];
const LARGE_NODES: u64 = 20_000;
/// Axes are halved together while their lengths are within this factor.
const ALIKE: f64 = 1.5;

pub struct Hierarchy<B: Backend<f64>> {
    pub levels: Vec<Level>,
    pub lists: Vec<<B::Device as Device>::Buffer<u32>>,
    /// Of the sparse levels.
    pub halos: Vec<Halos<B::Device, f64>>,
    last_two_step: u64,
}

/// The nodes along each axis, and the length between them as conduction sees it.
struct Extent {
    nodes: [usize; 3],
    lengths: [f64; 3],
}

impl Extent {
    fn new(grid: &Grid, conductivity: [f64; 3]) -> Self {
        Self { nodes: grid.shape, lengths: from_fn(|axis| grid.spacing[axis] / conductivity[axis].sqrt()) }
    }

    fn halve(&mut self) -> Halving {
        let least = (0..3)
            .filter(|&axis| self.nodes[axis] > 1)
            .map(|axis| self.lengths[axis])
            .fold(f64::INFINITY, f64::min);
        let halving: Halving =
            from_fn(|axis| (self.nodes[axis] > 1 && self.lengths[axis] < ALIKE * least).into());
        self.nodes = from_fn(|axis| self.nodes[axis].div_ceil(1 << halving[axis]));
        self.lengths = from_fn(|axis| self.lengths[axis] * f64::from(1 << halving[axis]));
        halving
    }
}

impl<B: Backend<f64>> Hierarchy<B> {
    pub fn empty() -> Self {
        Self { levels: Vec::new(), lists: Vec::new(), halos: Vec::new(), last_two_step: u64::MAX }
    }

    /// Collective.
    pub fn build(
        &mut self,
        work: &mut Workspace<f64, B>,
        stencil: Stencil,
        conductivity: [f64; 3],
    ) -> Result<()> {
        let (mut comm, pool, mut extent) =
            (work.comm.clone(), work.pool.clone(), Extent::new(&stencil.block.grid, conductivity));
        let mut coarse = self.add_lattices(work, stencil, &mut extent)?;
        while coarse.total > 0 {
            if coarse.is_gathered {
                comm = Comm::alone();
            }
            self.add_sparse(work, &comm, &coarse)?;
            if coarse.total <= DIRECT_NODES {
                break;
            }
            let Coarsened { level, borders, .. } = { coarse };
            let must_gather = extent.nodes == [1; 3];
            let (blocks, is_free) = (
                Sorted::new(&pool, &level, extent.halve()),
                &vec![true; level.sinks.len() + borders.received().count()],
            );
            coarse = coarsen(
                &comm,
                &pool,
                Finer { graph: &level, blocks: &blocks, borders: &borders, is_free, must_gather },
            )?;
        }
        Ok(())
    }

    /// Adds the finest level, and those after it that are lattices too. Gives the first that is not.
    fn add_lattices(
        &mut self,
        work: &mut Workspace<f64, B>,
        mut stencil: Stencil,
        extent: &mut Extent,
    ) -> Result<Coarsened> {
        let (comm, pool, split, mut transfer) = (work.comm.clone(), work.pool.clone(), work.split, None);
        loop {
            let (block, borders) = (stencil.block, Borders::of_block(&split, comm.rank(), &stencil.block));
            let (is_free, own_unknowns) = mark_unknowns(&comm, &pool, &stencil, &borders)?;
            let [total] = comm.sum([own_unknowns]);
            let bits = is_free
                .par_chunks(32)
                .map(|flags| flags.iter().rfold(0, |bits, &flag| bits << 1 | u32::from(flag)));
            let free = self.add_list(work, &pool.install(|| bits.collect::<Vec<_>>()))?;
            let (lattice, x) = match transfer {
                None => (0, Some(STATE)),
                Some(_) => (work.add_lattice(&stencil, Plan::of_faces(&split, comm.rank(), &block))?, None),
            };
            let fine = Lattice {
                stencil: &stencil,
                steps: stencil.steps(),
                halving: extent.halve(),
                is_free: &is_free,
            };
            let least = REGULAR_NODES[usize::from(comm.size() == 1 && work.device.as_cuda().is_none())];
            let regular = (total >= least).then(|| regular::coarsen(&pool, &fine)).flatten();
            let [any_splits] = comm.max([regular.is_none().into()]);
            let next = match regular.filter(|_| any_splits == 0) {
                Some(coarse) => Continue((Nesting::new(&fine, &coarse.block), coarse)),
                None => Break(coarsen(
                    &comm,
                    &pool,
                    Finer {
                        graph: &fine,
                        blocks: &fine,
                        borders: &borders,
                        is_free: &is_free,
                        must_gather: false,
                    },
                )?),
            };
            // The host's copy goes before the vectors come, which lowers the peak on a CPU.
            drop(stencil);
            let vectors = add_vectors(work, block.stored() + LANES, x, true)?;
            let level = Level {
                operator: Operator::Lattice(lattice),
                vectors,
                count: block.stored(),
                free: Some(free),
                is_spread: comm.size() > 1,
                down: None,
            };
            self.add_level(level, total, transfer);
            match next {
                Continue((nesting, coarse)) => {
                    let nesting = self.add_list(work, bytemuck::cast_slice(&[nesting]))?;
                    (stencil, transfer) = (coarse, Some(Transfer::Nested { nesting, free }));
                }
                Break(sparse) => return Ok(sparse),
            }
        }
    }

    /// `comm` has the ranks that the new level is spread over.
    fn add_sparse(&mut self, work: &mut Workspace<f64, B>, comm: &Comm, coarse: &Coarsened) -> Result<()> {
        let (device, Coarsened { level, borders, .. }) = (work.device.clone(), coarse);
        let (count, is_spread) = (level.sinks.len(), comm.size() > 1);
        let [starts, members, parents] = [&coarse.member_starts, &coarse.members, &coarse.parents[..]]
            .map(|list| self.add_list(work, list));
        let transfer = Transfer::Listed {
            starts: starts?,
            members: members?,
            parents: parents?,
            is_gathered: coarse.is_gathered,
        };

        let outgoing = count + borders.received().count();
        let operator = if coarse.total <= DIRECT_NODES {
            Operator::Inverse(work.add(device.holding(&inverse(level))?))
        } else {
            let weight = |node: usize| {
                let mut links = 0.0;
                1.0 / (level.row(node, |_, link| links += link) + links)
            };
            let weights: Vec<f64> = work.pool.install(|| (0..count).into_par_iter().map(weight).collect());
            let [links, sinks, weights] = [&level.links[..], &level.sinks, &weights]
                .map(|values| device.holding(values).map(|it| work.add(it)));
            let sent: Vec<u32> = borders.sent().map(|node| node as u32).collect();
            let [starts, columns, sent] =
                [&level.starts, &level.columns, &sent[..]].map(|list| self.add_list(work, list));
            let matrix = Matrix {
                reds: level.reds,
                starts: starts?,
                columns: columns?,
                links: links?,
                sinks: sinks?,
                weights: weights?,
            };
            if is_spread {
                self.halos.push(Halos::connect(
                    &device,
                    comm,
                    borders.plan(count),
                    HaloOptions { overlap: false, ..work.halo_options },
                )?);
            }
            Operator::Sparse { matrix, halos: is_spread.then(|| self.halos.len() - 1), sent: sent?, outgoing }
        };
        let vectors = add_vectors(work, outgoing + borders.sent().count(), None, false)?;
        self.add_level(
            Level { operator, vectors, count, free: None, is_spread, down: None },
            coarse.total,
            Some(transfer),
        );
        Ok(())
    }

    /// `total` counts its unknowns on all ranks; `transfer` joins it to the last level.
    fn add_level(&mut self, level: Level, total: u64, transfer: Option<Transfer>) {
        let form = if level.free.is_some() { "a lattice" } else { "sparse" };
        log::debug!("multigrid level {} has {total} unknowns, and is {form}", self.levels.len());
        let takes_two_steps =
            self.last_two_step as f64 >= TWO_STEP_RATIOS[usize::from(total > LARGE_NODES)] * total as f64;
        self.last_two_step = if takes_two_steps { total } else { self.last_two_step };
        if let Some((last, transfer)) = self.levels.last_mut().zip(transfer) {
            last.down = Some(Down { transfer, takes_two_steps });
        }
        self.levels.push(level);
    }

    fn add_list(&mut self, work: &Workspace<f64, B>, values: &[u32]) -> Result<List> {
        self.lists.push(work.device.holding(values)?);
        Ok(self.lists.len() - 1)
    }
}

fn add_vectors<B: Backend<f64>>(
    work: &mut Workspace<f64, B>,
    length: usize,
    x: Option<Vector>,
    has_halo: bool,
) -> Result<Vectors> {
    let mut zeros = |length: usize| work.device.zeros(length).map(|vector| work.add(vector));
    let [r, w, z, p, q] = from_fn(|_| zeros(length));
    let (x, z) = (x.map_or_else(|| zeros(length), Ok)?, z?);
    Ok(Vectors {
        x,
        r: r?,
        w: w?,
        z,
        y: if has_halo { zeros(length)? } else { z },
        p: p?,
        q: q?,
        scalars: zeros(SCALARS)?,
    })
}

/// Whether each stored node is free, and the number of own ones that are. Collective.
fn mark_unknowns(comm: &Comm, pool: &Pool, stencil: &Stencil, borders: &Borders) -> Result<(Vec<bool>, u64)> {
    let (local, stored) = (stencil.block.local(), stencil.block.padded());
    let (mut is_free, width) = (vec![false; stored.cells()], stored.size()[X]);
    let mark_row = |(row, flags): (usize, &mut [bool])| {
        let [_, j, k] = stored.cell_at(row * width);
        let segments =
            flags[1..width - 1].chunks_mut(LANES).enumerate().filter(|_| local.contains([0, j, k]));
        for (segment, flags) in segments {
            flags
                .iter_mut()
                .zip(stencil.weights(stencil.row_index(j, k)[segment]))
                .for_each(|(flag, &weight)| *flag = weight > 0.0);
        }
        flags.iter().map(|&flag| u64::from(flag)).sum::<u64>()
    };
    let unknowns = pool.install(|| is_free.par_chunks_mut(width).enumerate().map(mark_row).sum());
    for (ghost, flag) in borders.received().zip(borders.exchange(comm, |node| u32::from(is_free[node]))?) {
        is_free[ghost] = flag == 1;
    }
    Ok((is_free, unknowns))
}
