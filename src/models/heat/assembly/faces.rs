//! Finds the exposed faces and the fixed nodes that the case's selectors pick.
//!
//! The backend lists the nodes that may have any, and the host looks only at those.

use std::array::from_fn;
use std::sync::atomic::{AtomicBool, Ordering};

use rayon::slice::ParallelSliceMut;

use super::Assembly;
use crate::assembler::{Around, FACES, NODES, Stair, Wanted};
use crate::body::Regions;
use crate::boundary_nodes::Piece;
use crate::case_fields::point_of;
use crate::cut_rows::{self, Rows};
use crate::design::Surface;
use crate::params::Params;
use crate::rule::STAIR_REACH;
use crate::slab::Slab;
use halite_base::Result;
use halite_case::Point;
use halite_device::Real;
use halite_device::cpu::Pool;
use halite_grid::{Grid, Region};
use halite_model::Backend;
use halite_numerics::{Finder, Scope};

/// The nodes that a thread takes at once.
const GRAIN: usize = 1 << 10;

#[derive(Default)]
pub struct Found {
    /// Without their loads.
    pub pieces: Vec<Piece>,
    /// Faces of masks, whose areas are still to be weighted.
    stairs: Vec<Piece>,
    /// Nodes, each with the last boundary that fixes it.
    pub fixed: Vec<(usize, usize)>,
}

/// An exposed face of a cell.
struct Face {
    /// Twice the axis of the outward normal, plus one if that points up.
    normal: usize,
    is_on_side: bool,
    center: Point,
}

struct Selectors<'a> {
    params: &'a Params,
    cells: Grid,
    stored: Region,
    /// Their labels are the material, and for a boundary the void that it faces.
    surfaces: Finder,
    regions: Finder,
    /// By boundary or fixed region: whether its selectors have matched anything.
    selects: Vec<AtomicBool>,
}

impl Surface {
    /// Given that the face has its materials.
    fn matches(&self, face: &Face) -> bool {
        (self.sides.is_empty() || (face.is_on_side && self.sides.contains(&face.normal)))
            && (self.normals.is_empty() || self.normals.contains(&face.normal))
            && self.entry.contains(face.center)
    }
}

impl<B: Backend, T: Real> Assembly<B, T> {
    /// Those of the own nodes, in their order, and whether each boundary and fixed region has matched anything.
    pub(super) fn find_faces(&self, rows: &Rows) -> Result<(Found, Vec<bool>)> {
        let selectors = Selectors::new(&self.params, self.body.block.stored_region());
        let mut found = selectors.search(&self.pool, self.list_nodes()?);
        self.weigh_stairs(&mut found.stairs)?;
        found.add_cut(&self.pool, rows, &self.body.block.own_nodes(), &selectors.stored);
        let mut selects: Vec<bool> = selectors.selects.into_iter().map(AtomicBool::into_inner).collect();
        rows.boundaries_met.iter().for_each(|&boundary| selects[boundary] = true);
        Ok((found, selects))
    }

    /// Those that any selector may pick. One may come twice.
    fn list_nodes(&self) -> Result<Vec<Around>> {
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
            listed.append(&mut self.passes.list_nodes(
                &self.body,
                nodes,
                &Wanted { materials, sides, all },
            )?);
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

impl Found {
    fn add_cut(&mut self, pool: &Pool, rows: &Rows, own: &Region, stored: &Region) {
        let piece = |&cut_rows::Face { place, boundary, cell, point, normal, area, depth }| Piece {
            node: stored.index_of(place),
            boundary,
            cell,
            point,
            normal,
            area,
            depth,
            ..Piece::default()
        };
        self.pieces.append(&mut self.stairs);
        self.pieces.extend(rows.pieces.iter().filter(|face| own.contains(face.place)).map(piece));
        pool.install(|| self.pieces.par_sort_by_key(|piece| piece.node));
        let nodes = rows.nodes.iter().filter(|node| own.contains(node.place));
        self.fixed.extend(nodes.filter_map(|node| Some((stored.index_of(node.place), node.fixed_by?))));
        self.fixed.sort();
    }
}

impl<'a> Selectors<'a> {
    fn new(params: &'a Params, stored: Region) -> Self {
        let design = &params.design;
        let surfaces = design.surfaces.iter().map(|surface| {
            Scope::new(&surface.entry.bounds, [surface.material, surface.facing].map(|it| it.map(u32::from)))
        });
        let regions = design
            .fixed
            .iter()
            .map(|patch| Scope::new(&patch.entry.bounds, [patch.material.map(u32::from), None]));
        Self {
            params,
            cells: params.grid.case_cells(),
            stored,
            surfaces: Finder::new(surfaces.zip(0..)),
            regions: Finder::new(regions.zip(0..)),
            selects: design.boundaries().map(|_| false.into()).collect(),
        }
    }

    fn search(&self, pool: &Pool, mut listed: Vec<Around>) -> Found {
        listed.sort_by_key(|around| around.node);
        listed.dedup_by_key(|around| around.node);
        let shares = pool.map_chunks(&mut listed, GRAIN, 1, |_, nodes| {
            let mut found = Found::default();
            nodes.iter().for_each(|around| self.add_node(around, &mut found));
            found
        });
        let mut all = Found::default();
        for mut found in shares {
            all.pieces.append(&mut found.pieces);
            all.stairs.append(&mut found.stairs);
            all.fixed.append(&mut found.fixed);
        }
        all
    }

    fn note_match(&self, boundary: usize, matches: impl FnOnce() -> bool) {
        if !self.selects[boundary].load(Ordering::Relaxed) && matches() {
            self.selects[boundary].store(true, Ordering::Relaxed);
        }
    }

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
        for boundary in self.regions_at(place, point_of(grid, place), &materials[own]) {
            found.pieces.push(Piece { node, boundary, ..Piece::default() });
            fixed_by = Some(boundary);
        }
        found.fixed.extend(fixed_by.map(|boundary| (node, boundary)));
    }

    /// The fixed regions that hold a point at a place and have one of the materials, as boundaries in the case's order.
    fn regions_at(&self, place: [isize; 3], point: Point, materials: &[u16]) -> Vec<usize> {
        let (design, mut found) = (&self.params.design, Vec::new());
        for run in materials.chunk_by(|a, b| a == b) {
            self.regions
                .each(&Scope::at(place, [Some(run[0].into()), None]), &mut |region| found.push(region));
        }
        found.sort_unstable();
        found.dedup();
        found.retain(|&region| design.fixed[region].entry.contains(point));
        found.iter_mut().for_each(|region| *region += design.surfaces.len());
        found.iter().for_each(|&boundary| self.note_match(boundary, || true));
        found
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
        let (Params { grid, design, .. }, cells) = (self.params, &self.cells);
        let (axis, side, place) = (normal / 2, normal % 2, cells.wrapped(cell));
        let mut center = point_of(cells, place);
        center[axis] = (place[axis] + side as isize) as f64 * grid.spacing[axis];
        let is_on_side = !grid.periodic[axis] && place[axis] as usize == side * (cells.shape[axis] - 1);
        let (face, scope) =
            (Face { normal, is_on_side, center }, Scope::at(place, materials.map(|it| Some(it.into()))));
        let matches = |boundary: usize| design.surfaces[boundary].matches(&face);
        self.surfaces.each(&scope, &mut |boundary| self.note_match(boundary, || matches(boundary)));
        // With unknowns at the centers, a fixed region of a void has no node, and holds the faces toward it instead.
        let names_void =
            |&boundary: &usize| design.fixed[boundary - design.surfaces.len()].material.is_some();
        let electrode = (!grid.on_nodes)
            .then(|| self.regions_at(place, center, &materials[1..]).into_iter().rfind(names_void));
        let boundary = electrode.flatten().or_else(|| self.surfaces.last(&scope, matches))?;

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
