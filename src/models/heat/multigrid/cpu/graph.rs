//! A level as coarsening sees it: nodes with places, sinks and links.

use crate::kernels::Lattice;
use crate::multigrid::algebra::{Blocks, wraps};
use crate::multigrid::level::{Matrix, SLICE, column_of, link_of};
use crate::stencil::{LANES, LINKS, SINK, WEIGHT, segments_in_row};
use halite_device::cpu::Cpu;

pub trait Graph: Sync {
    /// All of its own.
    fn nodes(&self) -> usize;

    fn place(&self, node: usize) -> u64;

    /// Calls `link` with each neighbor, its conductance and, if it is an own node, its place. Gives the sink.
    /// A node that is no unknown has neither.
    fn row(&self, node: usize, link: impl FnMut(usize, f64, u64)) -> f64;
}

pub struct LatticeGraph<'a> {
    columns: &'a [[f64; LANES]],
    brick_columns: usize,
    index: &'a [u32],
    segments: usize,
    dimensions: usize,
    nodes: usize,
    axes: [GraphAxis; 3],
    first_place: u64,
}

struct GraphAxis {
    nodes: usize,
    halo: usize,
    stride: usize,
    unit: u64,
    wraps: bool,
}

impl<'a> LatticeGraph<'a> {
    pub fn new(
        Lattice { block, bricks, index }: &'a Lattice<Cpu, f64>,
        brick_columns: usize,
        Blocks { units, .. }: Blocks,
    ) -> Self {
        let view = block.view_from([0; 3]);
        Self {
            columns: bricks.as_chunks().0,
            brick_columns,
            index,
            segments: segments_in_row(block),
            dimensions: block.grid.dimensions,
            nodes: block.stored(),
            axes: std::array::from_fn(|axis| GraphAxis {
                nodes: block.axes[axis].cells as usize,
                halo: block.axes[axis].halo as usize,
                stride: [1, view.row, view.plane][axis],
                unit: units[axis],
                wraps: wraps(block)[axis],
            }),
            first_place: (0..3).map(|axis| block.origin()[axis] as u64 * units[axis]).sum(),
        }
    }

    /// In a halo, one is beyond the block.
    #[inline(always)]
    fn local(&self, node: usize) -> [usize; 3] {
        let ([x, y, z], node) = (&self.axes, node as u32);
        let (k, in_plane) = (node / z.stride as u32, node % z.stride as u32);
        let (j, i) = (in_plane / y.stride as u32, in_plane % y.stride as u32);
        [
            (i as usize).wrapping_sub(x.halo),
            (j as usize).wrapping_sub(y.halo),
            (k as usize).wrapping_sub(z.halo),
        ]
    }
}

impl Graph for LatticeGraph<'_> {
    fn nodes(&self) -> usize {
        self.nodes
    }

    #[inline(always)]
    fn place(&self, node: usize) -> u64 {
        let ([i, j, k], [_, y, z]) = (self.local(node), &self.axes);
        self.first_place + i as u64 + j as u64 * y.unit + k as u64 * z.unit
    }

    #[inline(always)]
    fn row(&self, node: usize, mut link: impl FnMut(usize, f64, u64)) -> f64 {
        let (local @ [i, j, k], [x, y, z]) = (self.local(node), &self.axes);
        if i >= x.nodes || j >= y.nodes || k >= z.nodes {
            return 0.0;
        }
        let number = self.index[(k * y.nodes + j) * self.segments + i / LANES] as usize;
        let brick = &self.columns[number * self.brick_columns..][..LINKS + 2 * self.dimensions];
        if brick[WEIGHT][i % LANES] <= 0.0 {
            return 0.0;
        }
        let place = self.place(node);
        for ((axis, at), links) in self.axes.iter().zip(local).zip(brick[LINKS..].as_chunks::<2>().0) {
            let across = axis.nodes as isize - 1;
            let back = if axis.wraps && at == 0 { across } else { -1 };
            let forth = if axis.wraps && at + 1 == axis.nodes { -across } else { 1 };
            let mut follow = |steps: isize, value: f64| {
                if value > 0.0 {
                    let other = node.wrapping_add_signed(steps * axis.stride as isize);
                    link(other, value, place.wrapping_add_signed(steps as i64 * axis.unit as i64));
                }
            };
            follow(back, links[0][i % LANES]);
            follow(forth, links[1][i % LANES]);
        }
        brick[SINK][i % LANES]
    }
}

pub struct SparseGraph<'a> {
    starts: &'a [u32],
    slots: &'a [[u64; SLICE]],
    sinks: &'a [f64],
    places: &'a [u64],
}

impl<'a> SparseGraph<'a> {
    pub fn new(Matrix { starts, slots, sinks, .. }: &'a Matrix<Cpu>, places: &'a [u64]) -> Self {
        Self { starts, slots, sinks, places }
    }
}

impl Graph for SparseGraph<'_> {
    fn nodes(&self) -> usize {
        self.sinks.len()
    }

    #[inline(always)]
    fn place(&self, node: usize) -> u64 {
        self.places.get(node).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn row(&self, node: usize, mut link: impl FnMut(usize, f64, u64)) -> f64 {
        for slot in &self.slots[self.starts[node / SLICE] as usize..self.starts[node / SLICE + 1] as usize] {
            let entry = slot[node % SLICE];
            if link_of(entry) > 0.0 {
                link(column_of(entry), link_of(entry), self.place(column_of(entry)));
            }
        }
        self.sinks[node]
    }
}
