//! What each probe is made of: the corners of its cell, or that cell's value and the flows through its nearer faces.

use std::array::from_fn;
use std::collections::BTreeSet;

use super::Assembly;
use crate::body::Regions;
use crate::case_fields::{point_of, point_text};
use crate::cut_rows::Tap;
use crate::design::slack;
use crate::rule::{CUT, DROPPED, Exchange, FATE_SHIFT};
use halite_base::text::excerpt;
use halite_base::{Error, Result};
use halite_device::Real;
use halite_grid::Region;
use halite_model::Backend;
use halite_numerics::ExactSum;

/// What a node's temperature, or the inflow of a piece of surface, adds to a probe.
#[derive(Clone, Copy, Debug)]
pub struct ProbeShare {
    pub probe: usize,
    /// A node, or a place among the pieces.
    pub of: usize,
    pub weight: f64,
}

/// The shares of nodes, and those of pieces.
type Shares = (Vec<ProbeShare>, Vec<ProbeShare>);

impl<B: Backend, T: Real> Assembly<B, T> {
    /// Collective.
    pub(super) fn locate_probes(&mut self, taps: Vec<Tap>) -> Result<()> {
        let (design, grid, comm) = (&self.params.design, self.params.grid, &self.comm);
        let mut homes = comm.agree(self.probe_cells())?;
        comm.max_each(&mut homes);
        let cells: Vec<_> = homes
            .iter()
            .map(|home| Some(grid.case_cells().region().cell_at(home.checked_sub(1)? as usize)))
            .collect();
        let (mut nodes, mut pieces) =
            comm.agree(if grid.on_nodes { self.of_corners(&cells) } else { self.of_centers(&cells) })?;
        if self.totals.is_cut && !cells.is_empty() && !comm.is_emulated() {
            let mut taps = comm.all_gather(taps).concat();
            taps.retain(|tap| cells[tap.probe].is_some());
            let tapped = BTreeSet::from_iter(taps.iter().map(|tap| tap.probe));
            nodes.retain(|share| !tapped.contains(&share.probe));
            pieces.retain(|share| !tapped.contains(&share.probe));
            let (own, stored) = (self.body.block.own_nodes(), self.body.block.stored_region());
            let share =
                |&Tap { probe, place, weight }| ProbeShare { probe, of: stored.index_of(place), weight };
            nodes.extend(taps.iter().filter(|tap| own.contains(tap.place)).map(share));
            nodes.sort_by_key(|share| share.probe);
        }
        // Beside a cut, not all corners may exist.
        let mut sums = vec![ExactSum::default(); cells.len()];
        nodes.iter().for_each(|share| sums[share.probe].add(share.weight));
        let sums = ExactSum::over_ranks(comm, sums);
        if let Some(((name, point), _)) =
            design.probes.iter().zip(&sums).find(|(_, sum)| **sum == 0.0 && !comm.is_emulated())
        {
            let (name, point) = (excerpt(name), point_text(&grid, *point));
            let or_dropped = if design.drops_floating { ", or in a part that floats" } else { "" };
            return Err(Error::refused(format!(
                "heat.probes.{name}: {point} lies outside the solid{or_dropped}; move it into or onto that"
            )));
        }
        nodes.iter_mut().for_each(|share| share.weight /= sums[share.probe]);
        let term = |share: ProbeShare| Exchange {
            node: share.of,
            boundary: share.probe,
            film: -share.weight,
            load: 0.0,
            resistance: 0.0,
        };
        self.probe_nodes = comm.agree(self.backend.holding(&Vec::from_iter(nodes.into_iter().map(term))))?;
        self.probe_pieces = pieces;
        Ok(())
    }

    /// For each probe, one more than the number of the last own cell that holds it and may have solid, or else 0.
    fn probe_cells(&self) -> Result<Vec<u64>> {
        let (design, grid, block) = (&self.params.design, self.params.grid, &self.body.block);
        let near = design.probes.iter().enumerate().flat_map(|(probe, (_, point))| {
            let index =
                |axis: usize, length: f64| (length / grid.spacing[axis]).floor().clamp(-2.0, 1e10) as isize;
            let near = Region::new(from_fn(|axis| {
                index(axis, point[axis] - slack(&grid))..index(axis, point[axis] + slack(&grid)) + 1
            }));
            near.intersection(&block.own_cells()).each_cell().map(move |cell| (probe, cell))
        });
        let (near, stored, mut homes) =
            (Vec::from_iter(near), block.stored_region(), vec![0; design.probes.len()]);
        let offsets: Vec<usize> = near.iter().map(|near| stored.index_of(near.1)).collect();
        let (materials, flags) = (
            self.backend.gather(&self.body.materials, &offsets)?,
            self.backend.gather(&self.body.flags, &offsets)?,
        );
        let terms = self.passes.terms_at(&self.body, &offsets)?;
        for (n, (probe, cell)) in near.into_iter().enumerate() {
            let is_cut = flags[n] & CUT != 0 && (grid.on_nodes || terms[n].volume > 0.0);
            if flags[n] >> FATE_SHIFT != DROPPED && (is_cut || design.solid(materials[n]).is_some()) {
                homes[probe] = grid.case_cells().cell_number(cell) + 1;
            }
        }
        Ok(homes)
    }

    fn of_corners(&self, cells: &[Option<[isize; 3]>]) -> Result<Shares> {
        let (grid, block, mut shares) = (self.params.grid, &self.body.block, Vec::new());
        for (probe, cell) in cells.iter().enumerate().filter_map(|(probe, cell)| Some((probe, (*cell)?))) {
            let corners =
                Region::new(from_fn(|axis| cell[axis]..cell[axis] + 1 + isize::from(axis < grid.dimensions)));
            for node in corners.each_cell().filter(|&node| block.own_nodes().contains(grid.wrapped(node))) {
                let along = |axis: usize| {
                    let part = (self.params.design.probes[probe].1[axis] / grid.spacing[axis]
                        - cell[axis] as f64)
                        .clamp(0.0, 1.0);
                    if node[axis] == cell[axis] { 1.0 - part } else { part }
                };
                // A probe on a corner that does not exist still has the others.
                let weight = (0..grid.dimensions).map(along).product::<f64>().max(1e-30);
                shares.push(ProbeShare {
                    probe,
                    of: block.stored_region().index_of(grid.wrapped(node)),
                    weight,
                });
            }
        }
        let terms = self.passes.terms_at(&self.body, &Vec::from_iter(shares.iter().map(|share| share.of)))?;
        Ok((
            shares.into_iter().zip(terms).filter(|(_, terms)| terms.volume > 0.0).map(|it| it.0).collect(),
            Vec::new(),
        ))
    }

    fn of_centers(&self, cells: &[Option<[isize; 3]>]) -> Result<Shares> {
        let (grid, block, pieces) = (self.params.grid, &self.body.block, &self.boundary_nodes.pieces);
        let own = cells
            .iter()
            .enumerate()
            .filter_map(|(probe, cell)| Some((probe, cell.filter(|&it| block.own_nodes().contains(it))?)));
        let (own, mut shares) = (Vec::from_iter(own), Shares::default());
        let nodes: Vec<usize> = own.iter().map(|own| block.stored_region().index_of(own.1)).collect();
        let (terms, flags) =
            (self.passes.terms_at(&self.body, &nodes)?, self.backend.gather(&self.body.flags, &nodes)?);
        let conductivities = self.conductivities(&Vec::from_iter(
            nodes.iter().flat_map(|&node| [0, 1, 2].map(|axis| (node, axis))),
        ))?;
        for (n, (probe, cell)) in own.into_iter().enumerate() {
            let (node, mut weight) = (nodes[n], 1.0);
            // A cut or fixed cell has no one slope.
            for axis in (0..grid.dimensions).filter(|_| flags[n] & (CUT | crate::rule::FIXED) == 0) {
                let away = self.params.design.probes[probe].1[axis] - point_of(&grid, cell)[axis];
                let (link, resistance) = (
                    2 * axis + usize::from(away > 0.0),
                    away.abs() / (self.body.metric.areas[axis] * conductivities[3 * n + axis]),
                );
                let of_neighbor = terms[n].links[link] * resistance;
                shares.0.push(ProbeShare {
                    probe,
                    of: self.body.metric.neighbor(node, link),
                    weight: of_neighbor,
                });
                weight -= of_neighbor;
                let faces = (pieces.partition_point(|piece| piece.node < node)..pieces.len())
                    .take_while(|&of| pieces[of].node == node);
                let nearer = faces.filter(|&of| pieces[of].normal[axis] * away > 0.0);
                shares.1.extend(nearer.map(|of| ProbeShare { probe, of, weight: resistance }));
            }
            shares.0.push(ProbeShare { probe, of: node, weight });
        }
        Ok(shares)
    }
}
