//! Which material each cell has.
//!
//! A cell is stored where its lowest node is, so cells and nodes share one block and its offsets.

use super::design::{Design, Entry};
use halite_base::{Error, Result};
use halite_comm::Comm;
use halite_grid::{Block, Boundary, Region, Split, Z};

pub const UNPAINTED: u16 = u16::MAX;

pub struct Body {
    pub block: Block,
    /// Of the cells that touch the block's own nodes; all others are unpainted.
    pub materials: Vec<u16>,
    /// From a node back to each cell around it. Bit a of the index says that the cell lies above it along axis a.
    pub steps_back: Vec<usize>,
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

/// The global cell that lies around a node at `corner`.
#[inline]
pub fn cell_at_corner(node: [isize; 3], corner: usize, dimensions: usize) -> [isize; 3] {
    std::array::from_fn(|axis| node[axis] - isize::from(axis < dimensions && corner >> axis & 1 == 0))
}

/// From a node's offset back to that of the cell at each corner.
pub fn steps_back(block: &Block) -> Vec<usize> {
    let (dimensions, offset) = (block.grid.dimensions, |place| block.view_from(place).start);
    (0..1 << dimensions)
        .map(|corner| offset([0; 3]) - offset(cell_at_corner([0; 3], corner, dimensions)))
        .collect()
}

impl Body {
    /// In global indices.
    pub fn own_nodes(&self) -> Region {
        self.block.local().moved(self.block.origin())
    }

    pub fn own_cells(&self) -> Region {
        self.own_nodes().intersection(&self.block.grid.case_cells().region())
    }

    /// In global indices. A place in it is an offset into any stored field.
    pub fn stored_region(&self) -> Region {
        self.block.padded().moved(self.block.origin())
    }

    /// The offset of a solid cell that touches the node at an offset, if the node exists.
    pub fn solid_cell_at(&self, design: &Design, node: usize) -> Option<usize> {
        let mut cells = self.steps_back.iter().filter_map(|&back| node.checked_sub(back));
        cells.find(|&cell| design.solid(self.materials[cell]).is_some())
    }
}

/// Refuses the first entry that selected nothing on any rank. Collective.
pub fn refuse_empty<'a>(
    comm: &Comm,
    entries: impl Iterator<Item = &'a Entry>,
    selects: Vec<bool>,
    what: &str,
) -> Result<()> {
    // An emulated rank sees only its own part of the body.
    match entries.zip(on_any_rank(comm, selects)).find(|(_, selects)| !selects && !comm.is_emulated()) {
        Some((entry, _)) => Err(Error::refused(format!("{} selects {what}", entry.label()))),
        None => Ok(()),
    }
}

/// Collective.
pub fn on_any_rank(comm: &Comm, flags: Vec<bool>) -> Vec<bool> {
    let mut flags: Vec<u64> = flags.into_iter().map(u64::from).collect();
    comm.max_each(&mut flags);
    flags.into_iter().map(|flag| flag == 1).collect()
}
