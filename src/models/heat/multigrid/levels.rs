//! Builds the levels on the host, and puts each on the device.

use std::array::from_fn;
use std::ops::ControlFlow::{Break, Continue};

use super::coarsen::{Coarsened, Finer, coarsen};
use super::direct::inverse;
use super::graph::{GRAIN, Graph, Halving, Lattice, Sorted};
use super::program::{Coarser, Level, List, Matrix, Operator, SCALARS, Transfer, Vectors};
use super::regular::{self, Nesting};
use crate::assembly::fill_ghosts;
use crate::kernels::{STATE, Vector};
use crate::rows::map_rows;
use crate::stencil::{LANES, Stencil};
use crate::workspace::Workspace;
use halite_base::Result;
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_exchange::{Borders, HaloOptions, Halos, Plan};
use halite_grid::Grid;
use halite_model::Backend;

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

pub struct Hierarchy<B: Backend> {
    pub levels: Vec<Level>,
    pub lists: Vec<B::Buffer<u32>>,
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
        let lengths = (0..3).filter(|&axis| self.nodes[axis] > 1).map(|axis| self.lengths[axis]);
        let least = lengths.fold(f64::INFINITY, f64::min);
        let halving: Halving =
            from_fn(|axis| (self.nodes[axis] > 1 && self.lengths[axis] < ALIKE * least).into());
        self.nodes = from_fn(|axis| self.nodes[axis].div_ceil(1 << halving[axis]));
        self.lengths = from_fn(|axis| self.lengths[axis] * f64::from(1 << halving[axis]));
        halving
    }
}

impl<B: Backend> Hierarchy<B> {
    pub fn empty() -> Self {
        Self { levels: Vec::new(), lists: Vec::new(), last_two_step: u64::MAX }
    }

    /// Collective.
    pub fn build(
        &mut self,
        work: &mut Workspace<B, f64>,
        stencil: Stencil,
        conductivity: [f64; 3],
    ) -> Result<()> {
        let (mut comm, pool) = (work.comm.clone(), work.pool.clone());
        let mut extent = Extent::new(&stencil.block.grid, conductivity);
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
            let is_free = &vec![true; level.sinks.len() + borders.received().count()];
            let finer = Finer { borders: &borders, is_free, must_gather: extent.nodes == [1; 3] };
            coarse = coarsen(&comm, &pool, &level, &Sorted::new(&pool, &level, extent.halve()), finer)?;
        }
        Ok(())
    }

    /// Adds the finest level, and those after it that are lattices too. Gives the first that is not.
    fn add_lattices(
        &mut self,
        work: &mut Workspace<B, f64>,
        mut stencil: Stencil,
        extent: &mut Extent,
    ) -> Result<Coarsened> {
        let (comm, pool, split, mut transfer) = (work.comm.clone(), work.pool.clone(), work.split, None);
        loop {
            let (block, borders) = (stencil.block, Borders::of_block(&split, comm.rank(), &stencil.block));
            let (is_free, bits, total) = mark_unknowns(&comm, &pool, &stencil, &borders)?;
            let free = self.add_list(work, &bits)?;
            let (mut lattice, mut x) = (0, Some(STATE));
            if transfer.is_some() {
                let halos = work.connect(Plan::of_faces(&split, comm.rank(), &block))?;
                (lattice, x) = (work.add_lattice(&stencil, halos)?, None);
            }
            let (steps, halving) = (stencil.steps(), extent.halve());
            let fine = Lattice { stencil: &stencil, steps, halving, is_free: &is_free };
            let least = REGULAR_NODES[usize::from(comm.size() == 1 && work.backend.as_cuda().is_none())];
            let regular = (total >= least).then(|| regular::coarsen(&pool, &fine)).flatten();
            let [any_splits] = comm.max([regular.is_none().into()]);
            let finer = Finer { borders: &borders, is_free: &is_free, must_gather: false };
            let next = match regular.filter(|_| any_splits == 0) {
                Some(coarse) => Continue((Nesting::new(&fine, &coarse.block), coarse)),
                None => Break(coarsen(&comm, &pool, &fine, &fine, finer)?),
            };
            // The host's copy goes before the vectors come, which lowers the peak on a CPU.
            drop(stencil);
            let vectors = add_vectors(work, block.stored() + LANES, x, true)?;
            let (operator, count, is_spread) = (Operator::Lattice(lattice), block.stored(), comm.size() > 1);
            let level = Level { operator, vectors, count, free: Some(free), is_spread, coarser: None };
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
    fn add_sparse(&mut self, work: &mut Workspace<B, f64>, comm: &Comm, coarse: &Coarsened) -> Result<()> {
        let Coarsened { level, borders, is_gathered, .. } = coarse;
        let (count, is_spread) = (level.sinks.len(), comm.size() > 1);
        let transfer = Transfer::Listed {
            starts: self.add_list(work, &coarse.member_starts)?,
            members: self.add_list(work, &coarse.members)?,
            parents: self.add_list(work, &coarse.parents)?,
            is_gathered: *is_gathered,
        };

        let outgoing = count + borders.received().count();
        let operator = if coarse.total <= DIRECT_NODES {
            Operator::Inverse(add_values(work, &inverse(level))?)
        } else {
            let weights = work.pool.map(count, GRAIN, |node| {
                let mut links = 0.0;
                1.0 / (level.row(node, |_, link| links += link) + links)
            });
            let matrix = Matrix {
                reds: level.reds,
                starts: self.add_list(work, &level.starts)?,
                columns: self.add_list(work, &level.columns)?,
                links: add_values(work, &level.links)?,
                sinks: add_values(work, &level.sinks)?,
                weights: add_values(work, &weights)?,
            };
            let sent = self.add_list(work, &Vec::from_iter(borders.sent().map(|node| node as u32)))?;
            if is_spread {
                let options = HaloOptions { overlap: false, ..work.halo_options };
                work.halos.push(Halos::connect(&work.backend, comm, borders.plan(count), options)?);
            }
            Operator::Sparse { matrix, halos: is_spread.then(|| work.halos.len() - 1), sent, outgoing }
        };
        let vectors = add_vectors(work, outgoing + borders.sent().count(), None, false)?;
        let level = Level { operator, vectors, count, free: None, is_spread, coarser: None };
        self.add_level(level, coarse.total, Some(transfer));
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
            last.coarser = Some(Coarser { transfer, takes_two_steps });
        }
        self.levels.push(level);
    }

    fn add_list(&mut self, work: &Workspace<B, f64>, values: &[u32]) -> Result<List> {
        self.lists.push(work.backend.holding(values)?);
        Ok(self.lists.len() - 1)
    }
}

fn add_values<B: Backend>(work: &mut Workspace<B, f64>, values: &[f64]) -> Result<Vector> {
    work.backend.holding(values).map(|vector| work.add(vector))
}

fn add_vectors<B: Backend>(
    work: &mut Workspace<B, f64>,
    length: usize,
    x: Option<Vector>,
    has_halo: bool,
) -> Result<Vectors> {
    let mut zeros = |length: usize| work.backend.zeros(length).map(|vector| work.add(vector));
    let [r, w, z, p, q] = [zeros(length)?, zeros(length)?, zeros(length)?, zeros(length)?, zeros(length)?];
    let x = x.map_or_else(|| zeros(length), Ok)?;
    let y = if has_halo { zeros(length)? } else { z };
    Ok(Vectors { x, r, w, z, y, p, q, scalars: zeros(SCALARS)? })
}

/// Whether each stored node is free, as flags and as bits; and the unknowns on all ranks. Collective.
fn mark_unknowns(
    comm: &Comm,
    pool: &Pool,
    stencil: &Stencil,
    borders: &Borders,
) -> Result<(Vec<bool>, Vec<u32>, u64)> {
    let (block, mut is_free) = (stencil.block, vec![false; stencil.block.stored()]);
    let counts = map_rows(pool, (&mut is_free, &block.padded()), &block.local(), &|[_, j, k], flags| {
        for (flags, &brick) in flags.chunks_mut(LANES).zip(stencil.row_index(j, k)) {
            flags.iter_mut().zip(stencil.weights(brick)).for_each(|(flag, &weight)| *flag = weight > 0.0);
        }
        flags.iter().map(|&flag| u64::from(flag)).sum::<u64>()
    });
    fill_ghosts(comm, borders, &mut is_free)?;
    let word = |_, flags: &mut [bool]| flags.iter().rfold(0, |bits, &flag| bits << 1 | u32::from(flag));
    let bits = pool.map_chunks(&mut is_free, 32, GRAIN, word);
    Ok((is_free, bits, comm.sum([counts.iter().sum()])[0]))
}
