//! A level as the host sees it while it coarsens: nodes with coordinates, sinks and links.

use std::array::from_fn;
use std::ops::Range;

use rayon::slice::ParallelSliceMut;
use xxhash_rust::xxh3::xxh3_128;

use crate::stencil::{self, LANES, LINKS, SINK, Stencil};
use halite_device::cpu::{HostBuffer, Pool};
use halite_grid::{Region, X, Y};

/// The nodes that are worth a thread's while, in a loop that does little with each.
pub const GRAIN: usize = 4096;

/// A node's coordinates, with z first so that they sort in C order.
pub type Place = [u32; 3];
/// For each axis from x on, 1 if it is halved.
pub type Halving = [u32; 3];

pub trait Graph: Sync {
    /// Calls `link` with each neighbor and its conductance. Gives the sink.
    fn row(&self, node: usize, link: impl FnMut(usize, f64)) -> f64;
}

/// A level's own nodes in blocks, which are dealt to threads in pieces.
pub trait Blocks: Sync {
    /// Calls `visit` with the new place and the nodes, in order, of each block in piece `piece` of `pieces`,
    /// and with whether it is known to be like the block before it, but for a shift.
    fn visit(&self, piece: usize, pieces: usize, visit: impl FnMut(Place, &[usize], bool));
}

/// A level that is a stencil. Its nodes are offsets into a stored field.
pub struct Lattice<'a> {
    pub stencil: &'a Stencil,
    pub steps: Vec<usize>,
    pub halving: Halving,
    /// By offset, halos included.
    pub is_free: &'a [bool],
}

impl Graph for Lattice<'_> {
    #[inline]
    fn row(&self, node: usize, mut link: impl FnMut(usize, f64)) -> f64 {
        let ([x, y, z], node_32) = (&self.stencil.block.axes, node as u32);
        let (row, height) = (node_32 / x.stored() as u32, y.stored() as u32);
        let place = [
            (node_32 - row * x.stored() as u32) as isize - 1,
            (row % height) as isize - 1,
            (row / height) as isize - z.halo,
        ];
        let lane = self.stencil.lane(place);
        for (n, step) in self.steps.iter().enumerate() {
            if lane.get(LINKS + n) > 0.0 {
                link(node.wrapping_add(*step), lane.get(LINKS + n));
            }
        }
        lane.get(SINK)
    }
}

impl Lattice<'_> {
    /// The global places of the blocks that hold own nodes.
    pub fn coarse_nodes(&self) -> Region {
        let (own, shift) = (self.stencil.block.local().moved(self.stencil.block.origin()), self.halving);
        Region::new(from_fn(|axis| own.start[axis] >> shift[axis]..((own.end[axis] - 1) >> shift[axis]) + 1))
    }

    /// The local nodes of the block at a place.
    fn members(&self, place: [isize; 3]) -> Region {
        let (block, shift) = (&self.stencil.block, self.halving);
        let global =
            Region::new(from_fn(|axis| place[axis] << shift[axis]..(place[axis] + 1) << shift[axis]));
        global.relative_to(block.origin()).intersection(&block.local())
    }

    /// A hash of all that a row of blocks depends on.
    pub fn fingerprint(&self, row: usize) -> u128 {
        let (block, coarse) = (&self.stencil.block, self.coarse_nodes());
        let members = self.members(coarse.cell_at(row * coarse.size()[X]));
        members.rows().fold(members.size()[Y] as u128, |hash, (j, k)| {
            let (start, width) = (block.row_start(j, k), block.axes[X].stored());
            let row_at =
                |step: &usize| bytemuck::cast_slice(&self.is_free[start.wrapping_add(*step)..][..width]);
            let flags = [0].iter().chain(&self.steps[2..]).map(row_at);
            let parts = flags.chain([bytemuck::cast_slice(self.stencil.row_index(j, k))]);
            parts.fold(hash, |hash, bytes| xxh3_128(bytemuck::bytes_of(&[hash, xxh3_128(bytes)])))
        })
    }

    /// `Blocks::visit`, for some rows of blocks.
    pub fn visit_rows(&self, rows: Range<usize>, mut visit: impl FnMut(Place, &[usize], bool)) {
        let (block, coarse, shift) = (&self.stencil.block, self.coarse_nodes(), self.halving[X]);
        let (width, mut members, mut row_starts, mut differs) =
            (block.axes[X].cells, Vec::new(), Vec::new(), Vec::new());
        for place @ [_, y, z] in rows.map(|row| coarse.cell_at(row * coarse.size()[X])) {
            row_starts.clear();
            differs.clear();
            differs.resize(stencil::segments_in_row(block), false);
            for (j, k) in self.members(place).rows() {
                row_starts.push(block.view_from([0, j, k]).start);
                self.find_differences(j, k, &mut differs);
            }
            for x in coarse.range(X) {
                let [before, first, end] = [x - 1, x, x + 1].map(|x| (x << shift) - block.origin()[X]);
                let is_like_last = before >= 0
                    && [before, end - 1].iter().all(|&i| differs.get(i as usize / LANES) == Some(&false));
                members.clear();
                row_starts.iter().for_each(|start| {
                    members.extend(start + first.max(0) as usize..start + end.min(width) as usize)
                });
                visit([z, y, x].map(|index| index as u32), &members, is_like_last);
            }
        }
    }

    /// Flags the segments of a local row whose nodes are not all alike and like the last one before them.
    fn find_differences(&self, j: isize, k: isize, differs: &mut [bool]) {
        let (stencil, start) = (self.stencil, self.stencil.block.view_from([0, j, k]).start);
        let mut last = None;
        for (segment, (&brick, differs)) in stencil.row_index(j, k).iter().zip(differs).enumerate() {
            let is_uniform = match last {
                Some((last, is_uniform)) if last == brick => is_uniform,
                _ => stencil.is_uniform(brick),
            };
            let is_same = |step: &usize| {
                let before = (start + segment * LANES).wrapping_add(*step).wrapping_sub(1);
                let marks = self.is_free.get(before..).and_then(<[bool]>::first_chunk::<{ LANES + 1 }>);
                marks.is_some_and(|marks| marks.iter().fold(true, |all, &mark| all & (mark == marks[0])))
            };
            *differs |=
                !(last.replace((brick, is_uniform)) == Some((brick, true)) && self.steps.iter().all(is_same));
        }
    }
}

impl Blocks for Lattice<'_> {
    fn visit(&self, piece: usize, pieces: usize, visit: impl FnMut(Place, &[usize], bool)) {
        let rows = self.coarse_nodes().cells() / self.coarse_nodes().size()[X];
        self.visit_rows(piece * rows / pieces..(piece + 1) * rows / pieces, visit);
    }
}

/// A coarser level, in sparse rows. Its red nodes come first; columns beyond its nodes are other ranks'.
pub struct Sparse {
    pub reds: usize,
    pub places: HostBuffer<Place>,
    pub starts: HostBuffer<u32>,
    pub columns: HostBuffer<u32>,
    pub links: HostBuffer<f64>,
    pub sinks: HostBuffer<f64>,
}

impl Graph for Sparse {
    #[inline]
    fn row(&self, node: usize, mut link: impl FnMut(usize, f64)) -> f64 {
        let entries = self.starts[node] as usize..self.starts[node + 1] as usize;
        for (&column, &value) in self.columns[entries.clone()].iter().zip(&self.links[entries]) {
            link(column as usize, value);
        }
        self.sinks[node]
    }
}

/// Each node after its new place.
pub struct Sorted(Vec<(Place, u32)>);

impl Sorted {
    pub fn new(pool: &Pool, level: &Sparse, halving: Halving) -> Self {
        let places = &*level.places;
        let halved = |node: usize| (from_fn(|n| places[node][n] >> halving[2 - n]), node as u32);
        let mut nodes = pool.map(places.len(), GRAIN, halved);
        let key = |&([z, y, x], node): &(Place, u32)| {
            u128::from(z) << 96 | u128::from(y) << 64 | u128::from(x) << 32 | u128::from(node)
        };
        pool.install(|| nodes.par_sort_unstable_by_key(key));
        Self(nodes)
    }
}

impl Blocks for Sorted {
    fn visit(&self, piece: usize, pieces: usize, mut visit: impl FnMut(Place, &[usize], bool)) {
        let start = |piece: usize| {
            let middle = self.0.get(piece * self.0.len() / pieces);
            middle.map_or(self.0.len(), |middle| self.0.partition_point(|node| node.0 < middle.0))
        };
        let mut members = Vec::new();
        for block in self.0[start(piece)..start(piece + 1)].chunk_by(|a, b| a.0 == b.0) {
            members.clear();
            members.extend(block.iter().map(|node| node.1 as usize));
            visit(block[0].0, &members, false);
        }
    }
}
