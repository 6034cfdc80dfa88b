//! The exposed surface: which boundary each piece belongs to, and the resistance between it and its node.

use std::array::from_fn;

use super::Place;
use super::bundle::{Bundle, Strand};
use super::conductivity::{Conductivity, resistivity};
use super::line::Line;
use super::node_set::NodeSet;
use super::scene::{Scene, sum};
use super::survey::NodeBox;
use crate::cut_rows::Face;
use halite_case::Point;
use halite_case::ray::{difference, dot, unit};
use halite_numerics::Scope;

/// A piece looks for its node's home this many cells below it.
const DEPTH_CELLS: f64 = 2.0;
/// With unknowns in cells, a surface of given temperature lies at least this many cells from its node.
const LEAST_DEPTH: f64 = 0.05;
/// A piece that leaves a coat tries this many depths for a better home.
const DEPTHS_TRIED: u32 = 16;

/// Where one ray passes between solid and void.
#[derive(Clone, Copy)]
pub struct Piece {
    pub position: Point,
    /// Outward.
    pub normal: Point,
    pub area: f64,
    /// The solid behind, and what lies in front.
    pub materials: [u16; 2],
    /// Behind it.
    pub cell: Place,
    /// The side of the grid that it lies on: twice the axis, plus one for the upper end.
    pub side: Option<usize>,
}

/// Neighboring pieces in one box that have the same boundary and material, and face nearly the same way.
pub struct Patch {
    pub boundary: usize,
    heading: usize,
    area: f64,
    /// Sums over the pieces, each times its area: the offset from the node, the normal, and the node's depth below it.
    offsets: Point,
    normals: Point,
    depths: f64,
    /// The piece that lies nearest to the patch's middle, and its squared distance from there.
    sample: Piece,
    distance: f64,
}

impl Piece {
    /// At the start of a stretch, of which either it or the one before is solid.
    #[inline]
    pub fn at(scene: &Scene<'_>, bundle: &Bundle<'_>, strand: &Strand, stretch: usize) -> Self {
        let (axis, [before, after]) =
            (bundle.axis, [stretch - 1, stretch].map(|it| &strand.line.stretches[it]));
        let (at, leaves) = (after.start, scene.is_solid(before.material));
        let mut cell = scene.cell_of_octant(bundle.column, strand.octant);
        let whole = (at + 1.0) as isize - 1;
        cell[axis] = whole - isize::from(leaves && at == whole as f64);
        let is_on_side = !scene.grid.periodic[axis] && (at == 0.0 || at == scene.cells[axis] as f64);
        Self {
            position: bundle.position(strand, at),
            normal: if leaves { after.normal } else { after.normal.map(|part| -part) },
            area: strand.section * after.normal[axis].abs(),
            materials: if leaves {
                [before.material, after.material]
            } else {
                [after.material, before.material]
            },
            cell: scene.grid.wrapped(cell),
            side: is_on_side.then_some(2 * axis + usize::from(leaves)),
        }
    }

    /// Twice the axis that is nearest to its normal, plus one if that points up. Rounding decides no tie.
    #[inline]
    fn heading(&self) -> usize {
        let nearer =
            |a: usize, b: usize| if self.normal[b].abs() > self.normal[a].abs() + 1e-9 { b } else { a };
        let axis = nearer(nearer(0, 1), 2);
        2 * axis + usize::from(self.normal[axis] > 0.0)
    }

    /// The last one whose selectors all match. If it `counts`, all that match are noted as met.
    #[inline]
    pub fn boundary(&self, scene: &Scene<'_>, counts: bool) -> Option<usize> {
        let (scope, mut last) = (Scope::at(self.cell, self.materials.map(|it| Some(it.into()))), None);
        scene.selectors.each(&scope, &mut |boundary| {
            let (surface, figure) = (&scene.design.surfaces[boundary], scene.figure_of_boundary(boundary));
            let matches = (Some(boundary) > last || !scene.was_met(figure))
                && (surface.sides.is_empty() || self.side.is_some_and(|side| surface.sides.contains(&side)))
                && (surface.normals.is_empty() || surface.normals.contains(&self.heading()))
                && (surface.entry.is_everywhere()
                    || surface.entry.contains_within(scene.point_at(self.position), scene.tolerance));
            if matches {
                last = last.max(Some(boundary));
            }
            if matches && counts {
                scene.note_met(figure);
            }
        });
        last
    }
}

impl Patch {
    pub fn material(&self) -> u16 {
        self.sample.materials[0]
    }

    /// Adds a piece to the patch that it belongs to, among those of the node at `center`.
    /// With `is_by_cell`, a patch stays within one cell.
    #[inline]
    pub fn add(
        patches: &mut Vec<Self>,
        scene: &Scene<'_>,
        center: Point,
        piece: Piece,
        boundary: usize,
        is_by_cell: bool,
    ) {
        let (heading, offset) = (piece.heading(), difference(piece.position, center));
        let fits = |patch: &Self| {
            (patch.boundary, patch.heading, patch.sample.materials[0])
                == (boundary, heading, piece.materials[0])
                && (!is_by_cell || patch.sample.cell == piece.cell)
        };
        let place = patches.iter().rposition(fits).unwrap_or_else(|| {
            let (offsets, normals, distance) = ([0.0; 3], [0.0; 3], f64::INFINITY);
            patches.reserve_exact(1);
            patches.push(Self {
                boundary,
                heading,
                area: 0.0,
                offsets,
                normals,
                depths: 0.0,
                sample: piece,
                distance,
            });
            patches.len() - 1
        });
        let patch = &mut patches[place];
        patch.area += piece.area;
        patch.offsets = sum(patch.offsets, offset.map(|part| part * piece.area));
        patch.normals = sum(patch.normals, piece.normal.map(|part| part * piece.area));
        patch.depths += piece.area * dot(piece.normal, scene.lengths(offset));
        let middle = if is_by_cell && scene.grid.on_nodes { 0.25 } else { 0.0 };
        let distance = offset.iter().map(|part| (part.abs() - middle).powi(2)).sum();
        if distance < patch.distance {
            (patch.sample, patch.distance) = (piece, distance);
        }
    }

    /// As the assembly takes it. It may go to another node than the one at `place`, whose box holds it.
    pub fn face(
        &self,
        scene: &Scene<'_>,
        conductivity: &mut Conductivity<'_>,
        (set, boxes): (&NodeSet, &[NodeBox]),
        mut place: Place,
    ) -> Option<Face> {
        let normal = unit(self.normals)?;
        let middle = sum(scene.position_of(place), self.offsets.map(|part| part / self.area));
        let (mut below, mut depth) = (self.depths / self.area, 0.0);
        if !scene.fixes_nodes(self.boundary) {
            let mut node = &boxes[set.find(place)?];
            if let Some((other, better)) = self.better_node(scene, conductivity, (set, boxes), node, below) {
                below += dot(normal, scene.lengths(from_fn(|axis| (place[axis] - other[axis]) as f64)));
                (place, node) = (other, better);
            }
            conductivity.take_temperatures_of([place; 2]);
            let mut along_normal =
                |material| resistivity(conductivity.in_cell(material, self.sample.cell), normal);
            let (own, home) = (along_normal(self.sample.materials[0]), along_normal(node.home));
            let layers = (node.parts.len() > 1 || node.home != self.sample.materials[0])
                .then(|| self.layers_above_home(scene, conductivity, place, node));
            depth = layers.flatten().map_or(own * below, |layers| home * below + layers);
            if scene.design.surfaces[self.boundary].temperature.is_some() {
                depth = depth.max(home * LEAST_DEPTH * scene.least_spacing());
            }
        }
        let (boundary, cell, area) = (self.boundary, self.sample.cell, self.area);
        Some(Face {
            place: scene.grid.wrapped(place),
            boundary,
            cell,
            point: scene.point_at(middle),
            normal,
            area,
            depth,
        })
    }

    /// A node outside a thin coat leaves its pieces to the first node with the better conductor under the coat.
    fn better_node<'a>(
        &self,
        scene: &Scene<'_>,
        conductivity: &mut Conductivity<'_>,
        (set, boxes): (&NodeSet, &'a [NodeBox]),
        node: &NodeBox,
        below: f64,
    ) -> Option<(Place, &'a NodeBox)> {
        if below >= 0.0 || scene.design.solids().nth(1).is_none() {
            return None;
        }
        let (start, inward, cell) =
            (self.sample.position, self.sample.normal.map(|part| -part), scene.least_spacing());
        let line = Line::across(scene, start, inward, cell);
        // A loaded part behind a contact or a poorer layer has a temperature of its own, which its surface must see.
        let has_flux =
            scene.design.surfaces[self.boundary].flux.is_some_and(|it| !scene.design.fields.is_zero(it));
        if node.home == self.material() && (has_flux || node.is_loaded(scene, node.home)) {
            let own = conductivity.rank_at(node.home, start);
            let mut under =
                line.up_to(cell).map(|it| it.0.material).filter(|&it| it != node.home && scene.is_solid(it));
            if under.next().is_some_and(|it| {
                scene.contact(node.home, it).is_some_and(|it| it > 0.0)
                    || conductivity.rank_at(it, start) < own
            }) {
                return None;
            }
        }
        let mut is_better = |material, position| {
            conductivity.rank_at(material, position) > conductivity.rank_at(node.home, position)
        };
        let (under, _) = line.up_to(cell).find(|(stretch, end)| {
            is_better(stretch.material, scene.advanced(start, inward, stretch.start.midpoint(*end)))
        })?;
        (0..=DEPTHS_TRIED).find_map(|step| {
            let deeper = cell * (f64::from(step) / f64::from(DEPTHS_TRIED)).max(1e-4);
            let position = scene.advanced(start, inward, under.start + deeper);
            let half = if scene.grid.on_nodes { 0.5 } else { 0.0 };
            let place = position.map(|at| (at + half).floor() as isize);
            let other = &boxes[set.find(place)?];
            is_better(other.home, position).then_some((place, other))
        })
    }

    /// What other solids and contacts add to the home's resistance, from the surface down to both the home and the
    /// depth of the node's anchor. There is none if the home does not lie below.
    fn layers_above_home(
        &self,
        scene: &Scene<'_>,
        conductivity: &mut Conductivity<'_>,
        place: Place,
        node: &NodeBox,
    ) -> Option<f64> {
        let (start, inward) = (self.sample.position, self.sample.normal.map(|part| -part));
        let anchor = sum(scene.position_of(place), node.anchor);
        let level = dot(inward, scene.lengths(difference(anchor, start)));
        let length =
            DEPTH_CELLS / (0..3).map(|axis| inward[axis].abs() / scene.spacing[axis]).fold(0.0, f64::max);
        let (mut added, mut has_met, mut before) = (0.0, false, None);
        for (stretch, end) in Line::across(scene, start, inward, length).up_to(length) {
            if has_met && stretch.start >= level {
                break;
            }
            added += before.and_then(|before| scene.contact(before, stretch.material)).unwrap_or(0.0);
            if stretch.material == node.home {
                has_met = true;
            } else if scene.is_solid(stretch.material) {
                let end = if has_met { end.min(level) } else { end };
                let middle = scene.advanced(start, inward, stretch.start.midpoint(end));
                let [own, home] =
                    [stretch.material, node.home].map(|it| resistivity(conductivity.at(it, middle), inward));
                added += (own - home) * (end - stretch.start);
            }
            before = Some(stretch.material);
        }
        has_met.then_some(added)
    }
}
