//! The coefficients in a block's halo, which a pass of several sweeps needs too.

use std::collections::HashMap;

use crate::stencil::{BrickTable, LANES, Stencil, segments_in_row};
use halite_base::Result;
use halite_comm::Comm;
use halite_exchange::Borders;
use halite_grid::{Split, X, Y};

/// The most that a 2D brick has.
const COLUMNS: usize = 8;

/// An index of a 2D stencil's bricks over all stored rows, with one segment more at either end of each.
pub struct PaddedIndex {
    pub bricks: Vec<u32>,
    pub segments: usize,
}

impl PaddedIndex {
    /// Adds the bricks that it needs to the stencil's. Off the lattice, no node exists. Collective.
    pub fn exchange(comm: &Comm, split: &Split, stencil: &mut Stencil) -> Result<Self> {
        let (block, columns) = (stencil.block, stencil.columns);
        let (local, padded) = (block.local(), block.padded());
        let borders = Borders::of_halos(split, comm.rank(), &block);
        let own = |stencil: &Stencil, node| -> [f64; COLUMNS] {
            std::array::from_fn(|column| if column < columns { stencil.lane(node).get(column) } else { 0.0 })
        };
        let received = borders.exchange(comm, |place| own(stencil, padded.cell_at(place)))?;
        let received: HashMap<_, _> =
            borders.received().map(|place| padded.cell_at(place)).zip(received).collect();

        // A neighbor's rows may then be seen to continue the block's own.
        let mut table = BrickTable::default();
        [0, local.end[Y] - 1].into_iter().for_each(|j| table.add(stencil, stencil.row_index(j, 0)));
        let (segments, whole) = (segments_in_row(&block) + 2, local.size()[X] / LANES);
        let (mut index, mut brick) = (Vec::new(), vec![0.0; columns * LANES]);
        for j in padded.range(Y) {
            for segment in -1..segments as isize - 1 {
                if local.range(Y).contains(&j) && (0..whole as isize).contains(&segment) {
                    index.push(stencil.row_index(j, 0)[segment as usize]);
                    continue;
                }
                for lane in 0..LANES {
                    let node = [segment * LANES as isize + lane as isize, j, 0];
                    let of_neighbor = || received.get(&node).copied().unwrap_or_default();
                    let values = if local.contains(node) { own(stencil, node) } else { of_neighbor() };
                    (0..columns).for_each(|column| brick[column * LANES + lane] = values[column]);
                }
                index.push(stencil.number(&mut table, &brick));
            }
        }
        Ok(Self { bricks: index, segments })
    }
}
