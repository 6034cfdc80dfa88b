//! Builds the levels on the host, and puts each on the device.

use std::array::from_fn;

use rayon::prelude::*;

use super::coarsen::{Coarsened, Finer, NO_PARENT, coarsen};
use super::direct::inverse;
use super::graph::{Graph, Halving, Lattice, Sorted};
use super::program::{Down, Level, List, Matrix, Operator, SCALARS, Vectors};
use crate::comm::Comm;
use crate::device::cpu::Pool;
use crate::error::Result;
use crate::exchange::{Borders, HaloOptions, Halos, HasTransport};
use crate::grid::{Grid, X};
use crate::models::heat::backend::{Backend, NEXT, STATE};
use crate::models::heat::stencil::Stencil;
use crate::models::heat::workspace::Workspace;

const DIRECT_NODES: u64 = 400;
/// A level takes two steps if it is this much smaller than the last that did.
const TWO_STEP_RATIO: f64 = 2.5;
/// Axes are halved together while their lengths are within this factor.
const ALIKE: f64 = 1.5;

pub struct Hierarchy<D: HasTransport> {
    pub levels: Vec<Level>,
    pub lists: Vec<D::Buffer<u32>>,
    pub halos: Vec<Halos<D, f64>>,
}

impl<D: HasTransport> Default for Hierarchy<D> {
    fn default() -> Self {
        Self { levels: Vec::new(), lists: Vec::new(), halos: Vec::new() }
    }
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

impl<D: HasTransport> Hierarchy<D> {
    /// Collective.
    pub fn build<B: Backend<f64, Device = D>>(
        work: &mut Workspace<f64, B>,
        stencil: Stencil,
        borders: Borders,
        conductivity: [f64; 3],
    ) -> Result<Self> {
        let (mut comm, pool, mut extent) =
            (work.comm.clone(), work.pool.clone(), Extent::new(&work.block.grid, conductivity));
        let (marks, own_unknowns) = mark_unknowns(&comm, &pool, &stencil, &borders)?;
        let lattice = Lattice { stencil: &stencil, steps: stencil.steps(), halving: extent.halve() };
        let mut coarse = coarsen(
            &comm,
            &pool,
            Finer { graph: &lattice, blocks: &lattice, borders: &borders, marks, must_gather: false },
        )?;
        drop(stencil);

        let [r, z, y, p, q] = from_fn(|_| work.add_field());
        let scalars = work.add(work.device.zeros(SCALARS)?);
        let vectors = Vectors { x: STATE, r: r?, w: NEXT, z: z?, y: y?, p: p?, q: q?, scalars };
        let finest = Level {
            operator: Operator::Lattice,
            vectors,
            count: work.block.stored(),
            is_spread: comm.size() > 1,
            down: None,
        };
        let mut hierarchy = Self { levels: vec![finest], ..Self::default() };
        let [mut last_two_step] = comm.sum([own_unknowns]);
        while coarse.total > 0 {
            log::debug!("multigrid level {} has {} nodes", hierarchy.levels.len(), coarse.total);
            if coarse.is_gathered {
                comm = Comm::alone();
            }
            let takes_two_steps = last_two_step as f64 >= TWO_STEP_RATIO * coarse.total as f64;
            last_two_step = if takes_two_steps { coarse.total } else { last_two_step };
            hierarchy.add(work, &comm, &coarse, takes_two_steps)?;
            if coarse.total <= DIRECT_NODES {
                break;
            }
            let Coarsened { level, borders, .. } = { coarse };
            let must_gather = extent.nodes == [1; 3];
            let (blocks, marks) = (
                Sorted::new(&pool, &level, extent.halve()),
                vec![0; level.sinks.len() + borders.received().count()],
            );
            coarse = coarsen(
                &comm,
                &pool,
                Finer { graph: &level, blocks: &blocks, borders: &borders, marks, must_gather },
            )?;
        }
        Ok(hierarchy)
    }

    /// `comm` has the ranks that the new level is spread over.
    fn add<B: Backend<f64, Device = D>>(
        &mut self,
        work: &mut Workspace<f64, B>,
        comm: &Comm,
        coarse: &Coarsened,
        takes_two_steps: bool,
    ) -> Result<()> {
        let (device, Coarsened { level, borders, .. }) = (work.device.clone(), coarse);
        let (count, is_spread) = (level.sinks.len(), comm.size() > 1);
        let mut list = |values: &[u32]| -> Result<List> {
            self.lists.push(device.holding(values)?);
            Ok(self.lists.len() - 1)
        };
        let (member_starts, members, parents) =
            (list(&coarse.member_starts)?, list(&coarse.members)?, list(&coarse.parents)?);
        let down = Down { member_starts, members, parents, is_gathered: coarse.is_gathered, takes_two_steps };
        self.levels.last_mut().expect("the finest is there").down = Some(down);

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
            let matrix = Matrix {
                reds: level.reds,
                starts: list(&level.starts)?,
                columns: list(&level.columns)?,
                links: links?,
                sinks: sinks?,
                weights: weights?,
            };
            let sent = list(&borders.sent().map(|node| node as u32).collect::<Vec<_>>())?;
            if is_spread {
                self.halos.push(Halos::connect(
                    &device,
                    comm,
                    borders.plan(count),
                    HaloOptions { overlap: false, ..work.halo_options },
                )?);
            }
            Operator::Sparse { matrix, halos: is_spread.then(|| self.halos.len() - 1), sent, outgoing }
        };
        let mut zeros = |length: usize| device.zeros(length).map(|it| work.add(it));
        let [x, r, w, z, p, q] = from_fn(|_| zeros(outgoing + borders.sent().count()));
        let (z, scalars) = (z?, zeros(SCALARS)?);
        let vectors = Vectors { x: x?, r: r?, w: w?, z, y: z, p: p?, q: q?, scalars };
        self.levels.push(Level { operator, vectors, count, is_spread, down: None });
        Ok(())
    }
}

/// `NO_PARENT` for each stored node that is not free, and the number of own ones that are. Collective.
fn mark_unknowns(comm: &Comm, pool: &Pool, stencil: &Stencil, borders: &Borders) -> Result<(Vec<u32>, u64)> {
    let (local, stored) = (stencil.block.local(), stencil.block.padded());
    let (mut marks, width) = (vec![0; stored.cells()], stored.size()[X]);
    let mark_row = |(row, marks): (usize, &mut [u32])| {
        let [_, j, k] = stored.cell_at(row * width);
        marks.fill(NO_PARENT);
        let free = local.range(X).filter(|&i| local.contains([0, j, k]) && stencil.lane([i, j, k]).is_free());
        free.map(|i| marks[i as usize + 1] = 0).count() as u64
    };
    let unknowns = pool.install(|| marks.par_chunks_mut(width).enumerate().map(mark_row).sum());
    for (ghost, mark) in borders.received().zip(borders.trade(comm, |node| marks[node])?) {
        marks[ghost] = mark;
    }
    Ok((marks, unknowns))
}
