//! What the exposed faces around a node add to its equation.

use std::sync::atomic::Ordering;

use super::{Node, Piece, Slab};
use crate::body::{UNPAINTED, cell_at_corner};
use crate::boundary_nodes::{Contact, Term};
use crate::case_fields::point_of;
use crate::design::Surface;
use crate::params::Params;
use crate::stencil::{LOAD, SINK};
use halite_base::Result;
use halite_case::Point;
use halite_numerics::Scope;

/// A face that has this share of true area is no step of a staircase.
const FLAT: f64 = 0.99;

/// An exposed face.
struct Face {
    /// Twice the axis of the outward normal, plus one if that points up.
    normal: usize,
    is_on_side: bool,
    center: Point,
    solid_cell: [isize; 3],
    /// Behind it, and in front.
    materials: [u16; 2],
}

impl Surface {
    /// Given that the face has its materials.
    fn matches(&self, face: &Face) -> bool {
        (self.sides.is_empty() || (face.is_on_side && self.sides.contains(&face.normal)))
            && (self.normals.is_empty() || self.normals.contains(&face.normal))
            && self.entry.contains(face.center)
    }
}

impl Slab<'_> {
    /// Adds the exposed faces that have the node as a corner.
    pub(super) fn add_faces(&self, node: &mut Node, piece: &mut Piece) -> Result<()> {
        let (Params { grid, design, .. }, place, around) = (self.rows.params, node.place, node.materials);
        for axis in 0..grid.dimensions {
            for below in (0..1 << grid.dimensions).filter(|corner| corner >> axis & 1 == 0) {
                let above = below | 1 << axis;
                let (solid, void, normal) = match [below, above].map(|corner| design.solid(around[corner])) {
                    [Some(_), None] => (below, above, 2 * axis + 1),
                    [None, Some(_)] => (above, below, 2 * axis),
                    _ => continue,
                };
                let solid_cell = cell_at_corner(place, solid, grid.dimensions);
                let mut center = point_of(&self.rows.cells, solid_cell);
                center[axis] = grid.center(axis, place[axis]);
                let is_on_side = place[axis] == 0 || place[axis] == grid.shape[axis] as isize - 1;
                let materials = [around[solid], around[void]];
                self.add_face(node, &Face { normal, is_on_side, center, solid_cell, materials }, piece)?;
            }
        }
        Ok(())
    }

    fn add_face(&self, node: &mut Node, face: &Face, piece: &mut Piece) -> Result<()> {
        let (Params { grid, design, .. }, nodes) = (self.rows.params, &mut piece.boundary_nodes);
        let scope = Scope::at(node.place, face.materials.map(|material| Some(material.into())));
        let matches = |boundary: usize| design.surfaces[boundary].matches(face);
        let Some(boundary) = self.rows.surfaces.last(&scope, matches) else { return Ok(()) };
        self.rows.surfaces.each(&scope, &mut |other| self.rows.note_match(other, || matches(other)));
        let surface = &design.surfaces[boundary];
        node.fixed_by = node.fixed_by.max(surface.temperature.map(|field| (boundary, field)));

        let mut area =
            self.rows.volume / grid.spacing[face.normal / 2] / (self.body.steps_back.len() / 2) as f64;
        match surface.is_smooth {
            Some(true) => area *= self.true_share(face),
            None if (surface.flux.is_some() || surface.film.is_some()) && self.true_share(face) < FLAT => {
                self.rows.has_steps[boundary].store(true, Ordering::Relaxed);
            }
            _ => {}
        }
        let value = |field| self.values.at(field, face.solid_cell, face.center);
        let (mut film, mut load) = (0.0, 0.0);
        if let Some([coefficient, ambient]) = surface.film {
            film = value(coefficient)? * area;
            piece.sums.ambient.add(film * value(ambient)?);
        }
        let loads = [surface.flux.map(|flux| (flux, area)), surface.film.map(|[_, ambient]| (ambient, film))];
        for (field, factor) in loads.into_iter().flatten() {
            let term = Term { node: node.offset, boundary, field, point: face.center, factor };
            match (value(field)?, design.fields.timed(field)) {
                (_, Some(_)) => nodes.timed_loads.push(term),
                (value, None) => load += value * factor,
            }
        }
        node.terms[SINK] += film;
        node.terms[LOAD] += load;
        let own = nodes.contacts.iter_mut().rev().take_while(|contact| contact.node == node.offset);
        match own.into_iter().find(|contact| contact.boundary == boundary) {
            Some(contact) => (contact.film, contact.load) = (contact.film + film, contact.load + load),
            None => nodes.contacts.push(Contact { node: node.offset, boundary, film, load }),
        }
        Ok(())
    }

    /// The cosine between a face and the surface that it stands for. Weighted by it, a staircase has that surface's area.
    fn true_share(&self, face: &Face) -> f64 {
        let (axis, [solid, void], mut void_cell) = (face.normal / 2, face.materials, face.solid_cell);
        void_cell[axis] += if face.normal % 2 == 1 { 1 } else { -1 };
        let [behind, in_front] = [face.solid_cell, void_cell].map(|cell| point_of(&self.rows.cells, cell));
        let entry = |material: u16| &self.rows.params.design.materials[usize::from(material)].entry;
        // The later material has drawn the surface.
        let normal = match void {
            _ if face.is_on_side => None,
            _ if void == UNPAINTED || void < solid => entry(solid).normal_between(behind, in_front),
            _ => entry(void).normal_between(in_front, behind),
        };
        normal.map_or(1.0, |normal| normal[axis].abs().min(1.0))
    }
}
