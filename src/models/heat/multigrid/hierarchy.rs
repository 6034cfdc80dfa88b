//! Builds the coarse levels where the lattice lives. The host sees only counts, the nodes along the faces
//! between ranks, and levels that are small enough to be gathered.

use std::array::from_fn;

use super::algebra::{Algebra, Blocks, Finer};
use super::direct::inverse;
use super::level::{DOTS, FIXED_STEP, Ghosts, Groups, Level, Matrix, Method, NO_PARENT, SLICE, Vectors};
use crate::workspace::Workspace;
use halite_base::Result;
use halite_comm::Comm;
use halite_device::Value;
use halite_exchange::{AllReduce, Border, Borders, HaloOptions, Halos};
use halite_grid::Grid;
use halite_model::Backend;

const DIRECT_NODES: usize = 400;
/// A level this small is gathered, and every rank then works on all of it.
const GATHERED_NODES: u64 = 5000;
/// Axes are halved together while their lengths are within this factor.
const ALIKE: f64 = 1.5;

/// Decides which levels take two steps. `totals` are their nodes on all ranks.
fn schedule<B: Backend>(levels: &mut [Level<B>], totals: &[u64]) {
    // Each cycle of the last spread level costs a sum over all ranks, so as few of them double as keep the iterations down.
    let spread = levels.iter().filter(|level| level.ghosts.is_some()).count();
    let doublings = if spread <= 2 { spread.min(1) } else { (2 * spread).div_ceil(7).max(2) };
    // The nodes of the last level that takes two steps, and its cycles in an iteration.
    let (mut last_nodes, mut cycles) = (u64::MAX, 1);
    for (n, (level, &nodes)) in levels.iter_mut().zip(totals).enumerate() {
        let shrinkage = match nodes {
            // The launches or messages of so many short cycles would cost more than the iterations that they save.
            _ if cycles >= 8 && nodes < 1000 * cycles => 100.0,
            // The work must fall from level to level.
            ..=20_000 => 2.5,
            // Else the iterations would grow where only one axis is halved.
            _ => 1.9,
        };
        let may_double = n >= spread || (0..doublings).any(|turn| n == turn * spread / doublings);
        match level.method {
            Method::Direct(_) => {}
            _ if may_double && last_nodes as f64 >= shrinkage * nodes as f64 => {
                (level.method, last_nodes, cycles) = (Method::Steps(2), nodes, 2 * cycles);
            }
            _ if n >= spread => level.method = Method::Steps(1),
            _ => {}
        }
    }
}

/// The size of a level's blocks.
struct Extent {
    shape: [usize; 3],
    /// How often each axis has been halved.
    halvings: [u32; 3],
    /// The spacing as conduction sees it.
    lengths: [f64; 3],
}

impl Extent {
    fn new(grid: &Grid, conductivity: [f64; 3]) -> Self {
        let lengths = from_fn(|axis| grid.spacing[axis] / conductivity[axis].sqrt());
        Self { shape: grid.shape, halvings: [0; 3], lengths }
    }

    /// Those along which there is more than one block.
    fn long_axes(&self) -> Vec<usize> {
        (0..3).filter(|&axis| self.shape[axis] > 1 << self.halvings[axis]).collect()
    }

    fn halve(&mut self) -> Blocks {
        let axes = self.long_axes();
        let least = axes.iter().map(|&axis| self.lengths[axis]).fold(f64::INFINITY, f64::min);
        for axis in axes {
            if self.lengths[axis] <= ALIKE * least {
                self.halvings[axis] += 1;
                self.lengths[axis] *= 2.0;
            }
        }
        // Each axis has a spare bit, which is its color once it is one block long.
        let [x, y, _] = self.shape.map(|nodes| 2 * nodes.next_power_of_two() as u64);
        let units = [1, x, x * y];
        let color_bits: u64 = (0..3).map(|axis| units[axis] << self.halvings[axis]).sum();
        Blocks { units, mask: !(color_bits - units.iter().sum::<u64>()), color_bits }
    }
}

/// Collective.
pub fn build<B: Backend, A: Algebra<B>>(
    algebra: &A,
    work: &mut Workspace<B, f64>,
    conductivity: [f64; 3],
) -> Result<Vec<Level<B>>> {
    work.halos.drain(1..).try_for_each(Halos::close)?;
    work.reducers.drain(..).try_for_each(AllReduce::close)?;
    let (backend, mut comm) = (&work.backend, work.comm.clone());
    work.reducers.push(AllReduce::connect(backend, &comm, 2 * DOTS, work.halo_options)?);
    let mut extent = Extent::new(&work.block.grid, conductivity);
    let mut borders = Borders::of_block(&work.split, comm.rank(), &work.block);
    let (mut levels, mut places) = (Vec::<Level<B>>::new(), None);
    let mut totals = Vec::new();
    while !matches!(levels.last(), Some(Level { method: Method::Direct(_), .. })) {
        let sparse = levels.last().map(|level| &level.matrix).zip(places.as_ref());
        let ghosts = sparse.map_or(0, |_| borders.received().count());
        let finer = Finer { lattice: &work.arrays.lattice, sparse, ghosts };
        // Groups never reach across ranks, so a single block that is spread would shrink no further.
        let must_gather = extent.long_axes().is_empty();
        let blocks = extent.halve();
        let forest = algebra.split(&finer, blocks)?;
        let total = comm.total(forest.counts.iter().sum::<usize>() as u64);
        if total == 0 {
            break;
        }
        let is_gathered = comm.size() > 1 && (total <= GATHERED_NODES || must_gather);
        let (firsts, reds, nodes) = lay_out(is_gathered.then_some(&comm), forest.counts);
        let (mut groups, mut own_places) = algebra.number(&finer, blocks, forest, firsts, nodes)?;
        if comm.size() > 1 {
            borders = adopt_ghosts(backend, &comm, &borders, &mut groups, (!is_gathered).then_some(nodes))?;
        }
        let mut matrix = algebra.connect(&finer, blocks, &mut groups, reds, nodes)?;
        if is_gathered {
            gather(backend, &comm, &mut matrix)?;
            merge(backend, &comm, &mut own_places, nodes)?;
            work.reducers.push(AllReduce::connect(backend, &comm, nodes, work.halo_options)?);
            comm = Comm::alone();
        }

        let is_direct = comm.size() == 1 && nodes <= DIRECT_NODES;
        let method = if is_direct { Method::Direct(inverse(backend, &matrix)?) } else { Method::Fixed };
        let outgoing = nodes + borders.received().count();
        let mut ghosts = None;
        if comm.size() > 1 {
            let options = HaloOptions { overlap: false, ..work.halo_options };
            let sent = backend.holding(&Vec::from_iter(borders.sent().map(|node| node as u32)))?;
            ghosts = Some(Ghosts { halos: work.halos.len(), sent, outgoing });
            work.halos.push(Halos::connect(backend, &comm, borders.plan(nodes), options)?);
        }
        let vectors = vectors(backend, outgoing + borders.sent().count(), &method)?;
        let gathered = is_gathered.then(|| backend.zeros(nodes)).transpose()?;
        levels.push(Level { groups, matrix, vectors, method, ghosts, gathered });
        places = Some(own_places);
        totals.push(total);
        log::debug!("multigrid level {} has {total} unknowns", levels.len());
    }
    schedule(&mut levels, &totals);
    Ok(levels)
}

/// This rank's first red and first black node, and all red nodes and all nodes. A level that is gathered from
/// some ranks is numbered by color and then by rank.
fn lay_out(ranks: Option<&Comm>, counts: [usize; 2]) -> ([usize; 2], usize, usize) {
    let own = counts.map(|count| count.next_multiple_of(SLICE));
    // An emulated rank takes all others to be like itself.
    let gathered =
        |comm: &Comm| if comm.is_emulated() { vec![own; comm.size()] } else { comm.all_gather(own) };
    let (all, rank) = (ranks.map_or(vec![own], gathered), ranks.map_or(0, Comm::rank));
    let before = |color: usize, rank: usize| all[..rank].iter().map(|counts| counts[color]).sum::<usize>();
    let reds = before(0, all.len());
    ([before(0, rank), reds + before(1, rank)], reds, reds + before(1, all.len()))
}

fn vectors<B: Backend>(backend: &B, length: usize, method: &Method<B>) -> Result<Vectors<B>> {
    let zeros = || backend.zeros(length);
    // Until a step says otherwise, the solution is this multiple of the first direction.
    let multiple = if matches!(method, Method::Fixed) { FIXED_STEP } else { 1.0 };
    let dots = backend.holding(&[[1.0, multiple, 0.0], [0.0; 3]])?;
    Ok(Vectors { load: zeros()?, directions: [zeros()?, zeros()?], room: zeros()?, dots })
}

/// Gives other ranks' finer nodes their parents, and returns the new level's borders. If that is spread, their
/// parents become ghosts, which count from `first_ghost` on. Collective.
fn adopt_ghosts<B: Backend>(
    backend: &B,
    comm: &Comm,
    finer: &Borders,
    groups: &mut Groups<B>,
    first_ghost: Option<usize>,
) -> Result<Borders> {
    let own = backend.gather(&groups.parents, &Vec::from_iter(finer.sent()))?;
    let mut theirs = finer.exchange_values(comm, &own)?;
    let borders =
        first_ghost.map_or_else(Borders::default, |first| number_ghosts(finer, &own, &mut theirs, first));
    backend.scatter(&mut groups.parents, &Vec::from_iter(finer.received()), &theirs)?;
    Ok(borders)
}

/// Both ends of a border sort the same parents, and so agree on its order.
fn number_ghosts(finer: &Borders, mut own: &[u32], mut theirs: &mut [u32], mut next: usize) -> Borders {
    let distinct = |parents: &[u32]| {
        let mut nodes: Vec<usize> =
            parents.iter().filter(|&&it| it != NO_PARENT).map(|&it| it as usize).collect();
        nodes.sort_unstable();
        nodes.dedup();
        nodes
    };
    let coarse = finer.0.iter().map(|border| {
        let send = distinct(own.split_off(..border.send.len()).unwrap_or_default());
        let parents = theirs.split_off_mut(..border.receive.len()).unwrap_or_default();
        let ghosts = distinct(parents);
        for parent in parents {
            *parent =
                ghosts.binary_search(&(*parent as usize)).map_or(NO_PARENT, |ghost| (next + ghost) as u32);
        }
        next += ghosts.len();
        Border { rank: border.rank, send, receive: (next - ghosts.len()..next).collect() }
    });
    Borders(coarse.filter(|border| !(border.send.is_empty() && border.receive.is_empty())).collect())
}

/// Gives every rank the rows of all. Before, other ranks' slices are empty. Collective.
fn gather<B: Backend>(backend: &B, comm: &Comm, matrix: &mut Matrix<B>) -> Result<()> {
    let slices = matrix.nodes / SLICE;
    let own_starts = backend.read(&matrix.starts, 0..slices + 1)?.into_owned();
    let own_slots = backend.read(&matrix.slots, 0..own_starts[slices] as usize)?.into_owned();
    // A slice starts after the earlier slices of all ranks.
    let mut starts = own_starts.clone();
    comm.sum_each(&mut starts);
    let mut slots = vec![[0; SLICE]; starts[slices] as usize];
    for (own, &start) in own_starts.windows(2).zip(&starts) {
        let own = &own_slots[own[0] as usize..own[1] as usize];
        slots[start as usize..][..own.len()].copy_from_slice(own);
    }
    comm.sum_each(slots.as_flattened_mut());
    (matrix.starts, matrix.slots) = (backend.holding(&starts)?, backend.holding(&slots)?);
    merge(backend, comm, &mut matrix.is_mixed, slices)?;
    merge(backend, comm, &mut matrix.sinks, matrix.nodes)?;
    merge(backend, comm, &mut matrix.weights, matrix.nodes)
}

/// Of values that are 0 on all ranks but one. Collective.
fn merge<B: Backend, T: Value>(
    backend: &B,
    comm: &Comm,
    buffer: &mut B::Buffer<T>,
    length: usize,
) -> Result<()> {
    let mut values = backend.read(buffer, 0..length)?.into_owned();
    comm.sum_each(bytemuck::cast_slice_mut::<T, u8>(&mut values));
    backend.write(buffer, 0, &values)
}
