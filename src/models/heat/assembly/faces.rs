//! Finds the exposed faces and the fixed nodes that the case's selectors pick.
//!
//! The backend lists the nodes that may have any, and the host looks only at those.

use std::array::from_fn;

use super::Assembly;
use crate::assembler::{Around, FACES, NODES, Stair, Wanted};
use crate::body::Regions;
use crate::boundary_nodes::Piece;
use crate::case_fields::point_of;
use crate::cut_rows::Rows;
use crate::lists::merged;
use crate::params::Params;
use crate::rule::STAIR_REACH;
use crate::selectors::{Face, Selectors};
use crate::slab::Slab;
use halite_base::Result;
use halite_device::Real;
use halite_grid::Region;
use halite_model::Backend;

/// The nodes that a thread takes at once.
const GRAIN: usize = 1 << 10;

#[derive(Default)]
struct Found {
    /// Without their loads.
    pieces: Vec<Piece>,
    /// Faces of masks, whose areas are still to be weighted.
    stairs: Vec<Piece>,
    /// Nodes, each with the last boundary that fixes it.
    fixed: Vec<(usize, usize)>,
}

/// Looks at the listed nodes.
struct Search<'a> {
    params: &'a Params,
    selectors: &'a Selectors<'a>,
    stored: Region,
}

impl<B: Backend, T: Real> Assembly<B, T> {
    /// Sets the pieces of the own nodes, and gives the fixed ones, each with the last boundary that fixes it.
    pub(super) fn find_faces(
        &mut self,
        selectors: &Selectors<'_>,
        rows: &Rows,
    ) -> Result<Vec<(usize, usize)>> {
        let search = Search { params: &self.params, selectors, stored: self.body.block.stored_region() };
        let (pool, mut listed) = (&self.pool, merged(&self.pool, &self.list_nodes()?, |around| around.node));
        listed.dedup_by_key(|around| around.node);
        let found = pool.map_chunks(&mut listed, GRAIN, 1, |_, nodes| {
            let mut found = Found::default();
            nodes.iter().for_each(|around| search.add_node(around, &mut found));
            found
        });
        let mut stairs = merged(pool, found.iter().map(|found| &found.stairs), |piece| piece.node);
        self.weigh_stairs(&mut stairs)?;
        let pieces = found.iter().map(|found| &found.pieces).chain([&stairs, &rows.pieces]);
        self.boundary_nodes.pieces = merged(pool, pieces, |piece| piece.node);
        Ok(merged(pool, found.iter().map(|found| &found.fixed).chain([&rows.fixed]), |fixed| fixed.0))
    }

    /// Those that any selector may pick. One may come twice.
    fn list_nodes(&self) -> Result<Vec<Vec<Around>>> {
        let (design, block) = (&self.params.design, &self.body.block);
        let (mut wanted, mut sides, mut of_all) = (vec![0; design.materials.len() + 1], 0, 0);
        for surface in &design.surfaces {
            match surface.material.or(surface.facing) {
                _ if !surface.sides.is_empty() => surface.sides.iter().for_each(|side| sides |= 1 << side),
                Some(material) => wanted[usize::from(material)] |= FACES,
                None => of_all = FACES,
            }
        }
        let mut regions = Vec::new();
        for patch in &design.fixed {
            match patch.material.filter(|_| patch.entry.is_everywhere()) {
                Some(material) => wanted[usize::from(material)] |= NODES,
                None => regions.push((patch.entry.bounds.intersection(&block.own_nodes()), true)),
            }
        }
        let wanted: Vec<u8> = wanted.into_iter().map(|wants| wants | of_all).collect();
        let (materials, mut listed) = (&self.backend.holding(&wanted)?, Vec::new());
        for (region, all) in
            regions.into_iter().chain([(block.own_nodes(), false)]).filter(|it| !it.0.is_empty())
        {
            let nodes = Slab::new(&region, &block.stored_region());
            listed.push(self.passes.list_nodes(&self.body, nodes, &Wanted { materials, sides, all })?);
        }
        Ok(listed)
    }

    fn weigh_stairs(&self, pieces: &mut [Piece]) -> Result<()> {
        if pieces.is_empty() {
            return Ok(());
        }
        // A walk along stairs leads further than the halo, so a block that does not hold the whole grid paints more.
        let (block, stored) = (&self.body.block, self.body.block.stored_region());
        let mut region = block.grown(STAIR_REACH + 2);
        for axis in (0..3).filter(|&axis| !block.grid.periodic[axis]) {
            region.end[axis] = region.end[axis].min(block.grid.case_cells().shape[axis] as isize);
        }
        let wider = (region.intersection(&stored) != region).then(|| self.paint(&region)).transpose()?;
        let canvas = match &wider {
            Some((canvas, _)) => (Slab::new(&region, &region), canvas),
            None => (Slab::new(&region, &stored), &self.body.materials),
        };
        let stair = |piece: &Piece| {
            let axis = piece.axis();
            let normal = 2 * axis as i32 + i32::from(piece.normal[axis] > 0.0);
            Stair { cell: from_fn(|axis| (piece.cell[axis] - region.start[axis]) as i32), normal }
        };
        let weights =
            self.passes.weigh_stairs(&self.body, canvas, &Vec::from_iter(pieces.iter().map(stair)))?;
        for (piece, weight) in pieces.iter_mut().zip(weights) {
            piece.area *= weight;
            piece.half_cell *= weight;
        }
        Ok(())
    }
}

impl Search<'_> {
    fn add_node(&self, &Around { node, materials }: &Around, found: &mut Found) {
        let (Params { grid, design, .. }, place) = (self.params, self.stored.cell_at(node));
        let (dimensions, mut fixed_by) = (grid.dimensions, None);
        // The cells that it lies in or on.
        let own = if grid.on_nodes { 0..1 << dimensions } else { 2 * dimensions..2 * dimensions + 1 };
        for behind in own.clone().filter(|&n| design.solid(materials[n]).is_some()) {
            let cell = from_fn(|axis| {
                place[axis] - isize::from(grid.on_nodes && axis < dimensions && behind >> axis & 1 == 0)
            });
            for normal in 0..2 * dimensions {
                // Of a cell's two faces across an axis, only one has the node as a corner.
                let in_front = match grid.on_nodes {
                    true if behind >> (normal / 2) & 1 == normal % 2 => continue,
                    true => materials[behind ^ 1 << (normal / 2)],
                    false => materials[normal],
                };
                if design.solid(in_front).is_none() {
                    let boundary = self.add_face(node, cell, normal, [materials[behind], in_front], found);
                    fixed_by = fixed_by
                        .max(boundary.filter(|&it| grid.on_nodes && design.temperature_of(it).is_some()));
                }
            }
        }
        for boundary in self.selectors.regions_at(place, point_of(grid, place), &materials[own]) {
            found.pieces.push(Piece { node, boundary, ..Piece::default() });
            fixed_by = Some(boundary);
        }
        found.fixed.extend(fixed_by.map(|boundary| (node, boundary)));
    }

    /// Gives the boundary that takes it. `materials` lie behind it and in front.
    fn add_face(
        &self,
        node: usize,
        cell: [isize; 3],
        normal: usize,
        materials: [u16; 2],
        found: &mut Found,
    ) -> Option<usize> {
        let (Params { grid, design, .. }, cells) = (self.params, &self.params.grid.case_cells());
        let (axis, side, place) = (normal / 2, normal % 2, cells.wrapped(cell));
        let mut center = point_of(cells, place);
        center[axis] = (place[axis] + side as isize) as f64 * grid.spacing[axis];
        let is_on_side = !grid.periodic[axis] && place[axis] as usize == side * (cells.shape[axis] - 1);
        let face = Face { cell: place, materials, heading: normal, is_on_side };
        let selected = self.selectors.boundary(&face, || center, true);
        // With unknowns at the centers, a fixed region of a void has no node, and holds the faces toward it instead.
        let names_void =
            |&boundary: &usize| design.fixed[boundary - design.surfaces.len()].material.is_some();
        let electrode = (!grid.on_nodes)
            .then(|| self.selectors.regions_at(place, center, &materials[1..]).into_iter().rfind(names_void));
        let boundary = electrode.flatten().or(selected)?;

        let area = grid.cell_volume()
            / grid.spacing[axis]
            / if grid.on_nodes { f64::from(1 << (grid.dimensions - 1)) } else { 1.0 };
        let half_cell = if grid.on_nodes { 0.0 } else { grid.spacing[axis] / 2.0 };
        let outward = from_fn(|along| if along == axis { [-1.0, 1.0][side] } else { 0.0 });
        let piece = Piece {
            node,
            boundary,
            cell,
            point: center,
            normal: outward,
            area,
            half_cell,
            ..Piece::default()
        };
        let (surface, has_mask) =
            (design.surfaces.get(boundary), |&material: &u16| design.has_mask(material));
        if surface.is_none_or(|surface| surface.is_smooth) && !is_on_side && materials.iter().any(has_mask) {
            found.stairs.push(piece);
            return Some(boundary);
        }
        // The faces around a corner are one piece, unless their loads differ.
        let may_join =
            grid.on_nodes && surface.is_some_and(|it| it.loads().all(|id| design.fields.is_uniform(id)));
        let mut earlier = found.pieces.iter_mut().rev().take_while(|piece| may_join && piece.node == node);
        match earlier.find(|piece| piece.boundary == boundary) {
            Some(piece) => piece.area += area,
            None => found.pieces.push(piece),
        }
        Some(boundary)
    }
}
