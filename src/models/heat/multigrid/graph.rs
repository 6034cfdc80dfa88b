//! A level as the host sees it while it coarsens: nodes with coordinates, sinks and links.

use std::array::from_fn;

use rayon::prelude::*;

use crate::device::cpu::{HostBuffer, Pool};
use crate::grid::{Region, X};
use crate::models::heat::stencil::{LINKS, SINK, Stencil};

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
    /// Calls `visit` with the new place and the nodes, in order, of each block in piece `piece` of `pieces`.
    fn visit(&self, piece: usize, pieces: usize, visit: impl FnMut(Place, &[usize]));
}

/// The finest level. Its nodes are offsets into a stored field.
pub struct Lattice<'a> {
    pub stencil: &'a Stencil,
    pub steps: Vec<usize>,
    pub halving: Halving,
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

impl Blocks for Lattice<'_> {
    fn visit(&self, piece: usize, pieces: usize, mut visit: impl FnMut(Place, &[usize])) {
        let (block, shift) = (&self.stencil.block, self.halving);
        let (own, stored) = (block.local().moved(block.origin()), block.padded().moved(block.origin()));
        let coarse = Region::new(from_fn(|axis| {
            own.start[axis] >> shift[axis]..((own.end[axis] - 1) >> shift[axis]) + 1
        }));
        let (width, mut members, mut row_starts) = (coarse.size()[X], Vec::new(), Vec::new());
        let rows = coarse.cells() / width;
        for row in piece * rows / pieces..(piece + 1) * rows / pieces {
            let place @ [_, y, z] = coarse.cell_at(row * width);
            let fine = own.intersection(&Region::new(from_fn(|axis| {
                place[axis] << shift[axis]..(place[axis] + 1) << shift[axis]
            })));
            row_starts.clear();
            row_starts.extend(
                fine.rows().map(|(y, z)| stored.index_of([stored.start[X], y, z]) as isize - stored.start[X]),
            );
            for x in coarse.range(X) {
                members.clear();
                for start in &row_starts {
                    members.extend(
                        ((x << shift[X]).max(own.start[X])..((x + 1) << shift[X]).min(own.end[X]))
                            .map(|x| (start + x) as usize),
                    );
                }
                visit([z, y, x].map(|index| index as u32), &members);
            }
        }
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
        self.columns[entries.clone()]
            .iter()
            .zip(&self.links[entries])
            .for_each(|(&column, &value)| link(column as usize, value));
        self.sinks[node]
    }
}

/// Each node after its new place.
pub struct Sorted(Vec<(Place, u32)>);

impl Sorted {
    pub fn new(pool: &Pool, level: &Sparse, halving: Halving) -> Self {
        let halved = |(node, place): (usize, &Place)| (from_fn(|n| place[n] >> halving[2 - n]), node as u32);
        pool.install(|| {
            let mut nodes: Vec<(Place, u32)> = level.places.par_iter().enumerate().map(halved).collect();
            nodes.par_sort_unstable_by_key(|&([z, y, x], node)| {
                u128::from(z) << 96 | u128::from(y) << 64 | u128::from(x) << 32 | u128::from(node)
            });
            Self(nodes)
        })
    }
}

impl Blocks for Sorted {
    fn visit(&self, piece: usize, pieces: usize, mut visit: impl FnMut(Place, &[usize])) {
        let start = |piece: usize| {
            let middle = self.0.get(piece * self.0.len() / pieces);
            middle.map_or(self.0.len(), |middle| self.0.partition_point(|node| node.0 < middle.0))
        };
        let mut members = Vec::new();
        for block in self.0[start(piece)..start(piece + 1)].chunk_by(|a, b| a.0 == b.0) {
            members.clear();
            members.extend(block.iter().map(|node| node.1 as usize));
            visit(block[0].0, &members);
        }
    }
}
