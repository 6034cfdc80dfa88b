//! What the exposed faces around a node add to its equation.

use std::sync::atomic::Ordering;

use super::{Node, Piece, Slab};
use crate::assembly::{Contact, Term};
use crate::body::{UNPAINTED, cell_at_corner};
use crate::design::Surface;
use crate::given::point_of;
use crate::params::Params;
use crate::stencil::{LOAD, SINK};
use halite_base::Result;
use halite_case::Point;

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
    fn matches(&self, face: &Face) -> bool {
        let is_wanted = |wanted: Option<u16>, found| wanted.is_none_or(|wanted| wanted == found);
        (self.sides.is_empty() || (face.is_on_side && self.sides.contains(&face.normal)))
            && (self.normals.is_empty() || self.normals.contains(&face.normal))
            && is_wanted(self.material, face.materials[0])
            && is_wanted(self.facing, face.materials[1])
            && self.entry.contains(face.center)
    }
}

impl<'a> Slab<'a> {
    pub(super) fn add_faces(&self, node: &mut Node, piece: &mut Piece) -> Result<()> {
        self.faces(node).try_for_each(|face| self.add_face(node, &face, piece))
    }

    /// The exposed faces that have the node as a corner.
    fn faces(&self, node: &Node) -> impl Iterator<Item = Face> + use<'_, 'a> {
        let (Params { grid, design, .. }, place, materials) = (self.rows.params, node.place, node.materials);
        let pairs = (0..grid.dimensions).flat_map(|axis| {
            (0..1usize << grid.dimensions)
                .filter(move |below| below >> axis & 1 == 0)
                .map(move |below| (axis, [below, below | 1 << axis]))
        });
        pairs.filter_map(move |(axis, corners)| {
            let [is_below, is_above] = corners.map(|corner| design.solid(materials[corner]).is_some());
            (is_below != is_above).then(|| {
                let (solid, void) = (corners[usize::from(is_above)], corners[usize::from(is_below)]);
                let solid_cell = cell_at_corner(place, solid, grid.dimensions);
                let mut center = point_of(&self.rows.cells, solid_cell);
                center[axis] = grid.center(axis, place[axis]);
                let is_on_side = place[axis] == 0 || place[axis] == grid.shape[axis] as isize - 1;
                Face {
                    normal: 2 * axis + usize::from(is_below),
                    is_on_side,
                    center,
                    solid_cell,
                    materials: [materials[solid], materials[void]],
                }
            })
        })
    }

    fn add_face(&self, node: &mut Node, face: &Face, piece: &mut Piece) -> Result<()> {
        let (Params { grid, design, .. }, ledger) = (self.rows.params, &mut piece.ledger);
        let Some(account) = design.surfaces.iter().rposition(|surface| surface.matches(face)) else {
            return Ok(());
        };
        (0..=account)
            .for_each(|earlier| self.rows.note_match(earlier, || design.surfaces[earlier].matches(face)));
        let surface = &design.surfaces[account];
        node.fixed_by = node.fixed_by.max(surface.temperature.map(|field| (account, field)));

        let mut area =
            self.rows.volume / grid.spacing[face.normal / 2] / (self.body.steps_back.len() / 2) as f64;
        match surface.is_smooth {
            Some(true) => area *= self.true_share(face),
            None if (surface.flux.is_some() || surface.film.is_some()) && self.true_share(face) < FLAT => {
                self.rows.has_steps[account].store(true, Ordering::Relaxed);
            }
            _ => {}
        }
        let value = |field| self.values.at(field, face.solid_cell, face.center);
        let (mut film, mut load) = (0.0, 0.0);
        if let Some([coefficient, ambient]) = surface.film {
            film = value(coefficient)? * area;
            piece.sums.ambient.add(film * value(ambient)?);
        }
        for (field, factor) in surface
            .flux
            .map(|flux| (flux, area))
            .into_iter()
            .chain(surface.film.map(|[_, ambient]| (ambient, film)))
        {
            match (value(field)?, design.givens.timed(field)) {
                (_, Some(_)) => ledger.timed_loads.push(Term {
                    node: node.offset,
                    account,
                    field,
                    point: face.center,
                    factor,
                }),
                (value, None) => load += value * factor,
            }
        }
        node.terms[SINK] += film;
        node.terms[LOAD] += load;
        let own = ledger.contacts.iter_mut().rev().take_while(|contact| contact.node == node.offset);
        match own.into_iter().find(|contact| contact.account == account) {
            Some(contact) => (contact.film, contact.load) = (contact.film + film, contact.load + load),
            None => ledger.contacts.push(Contact { node: node.offset, account, film, load }),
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
