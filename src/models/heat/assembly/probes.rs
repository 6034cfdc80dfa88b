//! Which nodes each probe is interpolated from.

use std::array::from_fn;

use crate::body::Body;
use crate::case_fields::{cells_around, point_text};
use crate::design::{Design, slack};
use halite_base::text::excerpt;
use halite_base::{Error, Result};
use halite_comm::Comm;
use halite_grid::Region;

/// What one of this rank's nodes adds to a probe.
#[derive(Clone, Copy, Debug)]
pub struct ProbeShare {
    pub probe: usize,
    pub node: usize,
    pub weight: f64,
}

/// Collective.
pub fn locate(comm: &Comm, design: &Design, body: &Body) -> Result<Vec<ProbeShare>> {
    let (grid, stored) = (body.block.grid, body.stored_region());
    let (cells, known) = (grid.case_cells().region(), cells_around(&body.own_nodes(), &grid));
    // One more than the number of the last solid cell that holds each probe.
    let homes = design.probes.iter().map(|(_, point)| {
        let index =
            |axis: usize, length: f64| (length / grid.spacing[axis]).floor().clamp(-2.0, 1e10) as isize;
        let near = Region::new(from_fn(|axis| {
            index(axis, point[axis] - slack(&grid))..index(axis, point[axis] + slack(&grid)) + 1
        }));
        let is_solid = |&cell: &[isize; 3]| design.solid(body.materials[stored.index_of(cell)]).is_some();
        let last = near.intersection(&known).each_cell().filter(is_solid).last();
        last.map_or(0, |cell| cells.index_of(cell) as u64 + 1)
    });
    let mut homes: Vec<u64> = homes.collect();
    comm.max_each(&mut homes);

    let mut shares = Vec::new();
    for (probe, ((name, point), home)) in design.probes.iter().zip(homes).enumerate() {
        let Some(cell) = home.checked_sub(1).map(|home| cells.cell_at(home as usize)) else {
            let (name, point) = (excerpt(name), point_text(&grid, *point));
            return Err(Error::refused(format!(
                "heat.probes.{name}: {point} lies outside the solid; move it into or onto that"
            )));
        };
        let corners = Region::new(cell.map(|index| index..index + 2)).intersection(&body.own_nodes());
        shares.extend(corners.each_cell().map(|node| {
            let along = |axis: usize| {
                let part = (point[axis] / grid.spacing[axis] - cell[axis] as f64).clamp(0.0, 1.0);
                if node[axis] == cell[axis] { 1.0 - part } else { part }
            };
            let weight = (0..grid.dimensions).map(along).product();
            ProbeShare { probe, node: stored.index_of(node), weight }
        }));
    }
    Ok(shares)
}
