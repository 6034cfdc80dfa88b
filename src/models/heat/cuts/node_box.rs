//! What lies in a node's box.
//!
//! A node's *home* is the best conductor in its box. The node carries the home's temperature, extrapolated if it lies
//! outside. Its *anchor* is itself if it lies in the home, and otherwise the nearest point of the home.

use std::array::from_fn;

use super::Place;
use super::conductivity::{Conductivity, rank};
use super::line::Line;
use super::pieces::Patch;
use super::scene::{Scene, sum};
use crate::body::UNPAINTED;
use halite_case::Point;
use halite_case::ray::SKEW;

/// An anchor keeps this many tolerances away from a surface, so that it lies clearly on one side.
pub const CLEARANCE: f64 = 20.0;
/// A void between solids is a gap if a ray crosses it within this many cells.
const GAP_CELLS: f64 = 3.0;

/// One solid material in a box.
#[derive(Default)]
pub struct Part {
    pub material: u16,
    /// By octant.
    pub volumes: [f64; 8],
    /// Its volume times the offset of its middle from the node.
    pub moment: Point,
    /// Of its best cell.
    pub rank: f64,
    /// The area through which it goes on into the neighbors toward −x, +x, −y and so on.
    pub shared: [f64; 6],
    /// Whether it ends on a surface of given temperature.
    pub is_held: bool,
    /// Whether it meets another solid on a surface that does not lie along the grid.
    pub is_slanted: bool,
    /// Its nearest point on the rays, as an offset from the node, and the square of that length.
    pub nearest: Point,
    pub distance: f64,
}

#[derive(Default)]
pub struct NodeBox {
    /// A node without any does not exist.
    pub parts: Vec<Part>,
    pub patches: Vec<Patch>,
    /// The solids that touch without a contact resistance, in both orders.
    pub joints: Vec<[u16; 2]>,
    /// The fixed regions that it touches.
    pub regions: Vec<u16>,
    /// A place among `Design::boundaries`.
    pub fixed_by: Option<usize>,
    pub home: u16,
    /// An offset from the node.
    pub anchor: Point,
    /// Whether the node lies in its home.
    pub is_at_home: bool,
    pub is_in_void: bool,
    /// Whether it carries the temperature at its anchor instead, which lies in the middle of a thin part.
    pub is_at_anchor: bool,
    pub has_void: bool,
    pub has_gap: bool,
    /// The material that the rays next to the node have there, and whether they differ in it.
    pub around: Option<u16>,
    pub is_near_surface: bool,
}

/// A small offset from a node that lies in no ordinary surface, and leads into the grid.
/// The bits of `turn` mirror it along each axis.
pub fn nudge(scene: &Scene<'_>, node: Place, turn: usize) -> Point {
    let center = scene.position_of(node);
    from_fn(|axis| {
        let is_back = (center[axis] == scene.cells[axis] as f64) != (turn >> axis & 1 == 1);
        let length =
            if axis < scene.grid.dimensions { SKEW[axis] * CLEARANCE * scene.tolerance } else { 0.0 };
        length / scene.spacing[axis] * if is_back { -1.0 } else { 1.0 }
    })
}

impl Part {
    pub fn volume(&self) -> f64 {
        self.volumes.iter().sum()
    }
}

impl NodeBox {
    pub fn part(&self, material: u16) -> Option<&Part> {
        self.parts.iter().find(|part| part.material == material)
    }

    /// The place of a material among the parts, which it joins if it is new.
    #[inline]
    pub fn part_of(&mut self, material: u16) -> usize {
        self.parts.iter().position(|part| part.material == material).unwrap_or_else(|| {
            self.parts.reserve_exact(1);
            self.parts.push(Part { material, distance: f64::INFINITY, ..Part::default() });
            self.parts.len() - 1
        })
    }

    /// A stretch of that many cells.
    #[inline]
    pub fn add_void(&mut self, length: f64) {
        self.has_void = true;
        self.has_gap |= length < GAP_CELLS;
    }

    #[inline]
    pub fn touch(&mut self, region: Option<u16>) {
        if let Some(region) = region.filter(|region| !self.regions.contains(region)) {
            self.regions.push(region);
        }
    }

    pub fn is_mixed(&self) -> bool {
        self.parts.len() + usize::from(self.has_void) > 1
    }

    pub fn volume(&self) -> f64 {
        self.parts.iter().flat_map(|part| part.volumes).sum()
    }

    pub fn choose_home(&mut self, scene: &Scene<'_>, conductivity: &mut Conductivity<'_>, place: Place) {
        for part in &mut self.parts {
            let cells = (0..8).filter(|&it| part.volumes[it] > 0.0).map(|it| scene.cell_of_octant(place, it));
            part.rank = cells.map(|cell| rank(conductivity.in_cell(part.material, cell))).fold(0.0, f64::max);
        }
        let best =
            self.parts.iter().max_by(|a, b| a.rank.total_cmp(&b.rank).then(a.material.cmp(&b.material)));
        self.settle_in(scene, place, best.map_or(UNPAINTED, |part| part.material));
    }

    /// Makes a material the home.
    pub fn settle_in(&mut self, scene: &Scene<'_>, place: Place, home: u16) {
        (self.home, self.anchor, self.is_at_home) = (home, nudge(scene, place, 0), true);
        self.is_at_anchor = false;
        let alike = self.parts.iter().filter(|part| scene.is_alike(part.material, home));
        let nearest = alike.min_by(|a, b| a.distance.total_cmp(&b.distance)).map(|part| part.nearest);
        let Some(nearest) = nearest.filter(|_| self.is_mixed()) else { return };
        let material_at =
            |turn| Line::material_at(scene, sum(scene.position_of(place), nudge(scene, place, turn)));
        let material = self.around.filter(|_| !self.is_near_surface).unwrap_or_else(|| material_at(0));
        if !scene.is_alike(material, home) {
            (self.anchor, self.is_at_home) = (nearest, false);
        }
        // A node on the surface has solid in some direction, if only in one at a corner.
        let is_on_surface = || (1..1 << scene.grid.dimensions).any(|turn| scene.is_solid(material_at(turn)));
        self.is_in_void = !(scene.is_solid(material) || (self.is_near_surface && is_on_surface()));
    }

    /// Makes a thin part the home. Better conductors lie around it, so its temperature must not be extrapolated.
    pub fn settle_amid(&mut self, home: u16, middle: Point) {
        (self.home, self.anchor) = (home, middle);
        (self.is_at_anchor, self.is_at_home, self.is_in_void) = (true, false, false);
    }

    /// The offset from the node to where its temperature holds.
    pub fn shift(&self) -> Point {
        if self.is_at_anchor { self.anchor } else { [0.0; 3] }
    }

    /// A region without volume, such as a plane, is seen by no ray, but may hold the node itself.
    pub fn fix(&mut self, scene: &Scene<'_>, place: Place) {
        let first = scene.design.surfaces.len();
        if scene.design.fixed.is_empty() {
            return;
        }
        let materials = Vec::from_iter(self.parts.iter().map(|part| part.material));
        for region in scene.selectors.regions_at(place, scene.point_at(scene.position_of(place)), &materials)
        {
            self.touch(Some((region - first) as u16));
        }
        self.regions.sort_unstable();
        for boundary in self.regions.iter().map(|&region| first + usize::from(region)) {
            scene.selectors.note_met(boundary);
            self.fixed_by = Some(boundary);
        }
    }

    /// Whether a contact or a poorer solid may lie between a part and the home.
    pub fn is_parted(&self, scene: &Scene<'_>, part: &Part) -> bool {
        !scene.is_alike(part.material, self.home)
            && (scene.contact(part.material, self.home).is_some_and(|it| it > 0.0)
                || self.parts.iter().any(|other| other.rank < part.rank))
    }

    /// Whether a better conductor than a part ends on a slanted surface here.
    pub fn is_aslant(&self, part: &Part) -> bool {
        self.parts.iter().any(|other| other.rank > part.rank && other.is_slanted)
    }

    /// Whether a contact or a poorer solid does lie between a part and the home.
    pub fn is_cut_off(&self, scene: &Scene<'_>, part: &Part) -> bool {
        self.is_parted(scene, part) && !self.joints.contains(&[part.material, self.home])
    }
}
