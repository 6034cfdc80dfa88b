//! A block of the body on its backend: each cell's material, and all else that `rule.rs` makes equations of.
//!
//! A cell is stored where its lowest node is, so cells and nodes share one block and its offsets.

use super::rule::{CutRow, Exchange, Interface, Metric, PROPERTIES, Properties};
use halite_comm::Comm;
use halite_device::Device;
use halite_grid::{Block, Boundary, Region, Split, Z};

pub const UNPAINTED: u16 = u16::MAX;

pub struct Body<B: Device> {
    pub block: Block,
    pub metric: Metric,
    /// Over the stored block. Cells off the grid are unpainted, unless they are periodic images.
    pub materials: B::Buffer<u16>,
    /// By material, with a void at the end.
    pub table: B::Buffer<Properties>,
    /// Over the stored block: each property that varies within a material. The conductivity along x serves for the
    /// other axes, unless they have their own.
    pub properties: [Option<B::Buffer<f64>>; PROPERTIES],
    /// Over the stored block. The halo has those of `CUT`, and of `FIXED` where they matter.
    pub flags: B::Buffer<u8>,
    pub interfaces: B::Buffer<Interface>,
    /// One for each piece of the surface.
    pub exchanges: B::Buffer<Exchange>,
    pub cut_rows: B::Buffer<CutRow>,
}

impl<B: Device> Body<B> {
    pub fn varying(&self, property: usize) -> Option<&B::Buffer<f64>> {
        self.properties[property].as_ref().or(self.properties[0].as_ref().filter(|_| property < 3))
    }
}

/// Every block has halos all round. No link leads to those off the grid.
pub fn block_of(split: &Split, rank: usize, halo: usize) -> Block {
    let is_flat = |axis| axis == Z && split.grid.dimensions == 2;
    let boundaries = std::array::from_fn(|axis| match split.grid.periodic[axis] {
        _ if is_flat(axis) => Boundary::Periodic,
        true => Boundary::PeriodicPadded,
        false => Boundary::Supplied,
    });
    Block::new(split, rank, boundaries, halo)
}

/// A block's regions, in global indices.
pub trait Regions {
    fn own_nodes(&self) -> Region;
    fn own_cells(&self) -> Region;
    /// A place in it is an offset into any stored field.
    fn stored_region(&self) -> Region;
    /// The own nodes and so many more each way, but none off the grid that are not periodic images.
    fn grown(&self, margin: isize) -> Region;
}

impl Regions for Block {
    fn own_nodes(&self) -> Region {
        self.local().moved(self.origin())
    }

    fn own_cells(&self) -> Region {
        self.own_nodes().intersection(&self.grid.case_cells().region())
    }

    fn stored_region(&self) -> Region {
        self.padded().moved(self.origin())
    }

    fn grown(&self, margin: isize) -> Region {
        let Region { start, end } = self.own_nodes();
        Region::new(std::array::from_fn(|axis| match self.grid.periodic[axis] {
            true => start[axis] - margin..end[axis] + margin,
            false => (start[axis] - margin).max(0)..(end[axis] + margin).min(self.grid.shape[axis] as isize),
        }))
    }
}

/// Collective.
pub fn on_any_rank(comm: &Comm, flags: Vec<bool>) -> Vec<bool> {
    let mut flags: Vec<u64> = flags.into_iter().map(u64::from).collect();
    comm.max_each(&mut flags);
    flags.into_iter().map(|flag| flag == 1).collect()
}
