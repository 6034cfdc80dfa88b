//! What lies in each node's box.
//!
//! A node's *home* is the best conductor in its box. The node carries the home's temperature, extrapolated if it lies
//! outside. Its *anchor* is itself if it lies in the home, and otherwise the nearest point of the home.

use std::array::from_fn;

use super::Place;
use super::bundle::{Bundle, Strand, visit_nodes};
use super::conductivity::{Conductivities, Conductivity, rank};
use super::line::{Line, Stretch};
use super::links::SLANTED;
use super::node_set::NodeSet;
use super::pieces::{Patch, Piece};
use super::scene::{Role, Scene, sum};
use crate::body::UNPAINTED;
use halite_case::Point;
use halite_case::ray::{SKEW, unit};
use halite_device::cpu::Pool;
use halite_grid::Region;

/// An anchor keeps this many tolerances away from a surface, so that it lies clearly on one side.
const CLEARANCE: f64 = 20.0;
/// A void between solids is a gap if a ray crosses it within this many cells.
const GAP_CELLS: f64 = 3.0;
/// A thread settles this many nodes at once.
pub const NODES: usize = 1024;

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
    pub shared: [f32; 6],
    /// Whether it ends on a surface of given temperature.
    pub is_held: bool,
    /// Whether it meets another solid on a surface that does not lie along the grid.
    pub is_slanted: bool,
    /// Its nearest point on the rays, as an offset from the node, and the square of that length.
    nearest: Point,
    distance: f64,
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
    pub has_void: bool,
    pub has_gap: bool,
    /// The material that the rays next to the node have there, and whether they differ in it.
    around: Option<u16>,
    is_near_surface: bool,
}

/// The box of each node of the set.
pub fn survey(
    pool: &Pool,
    scene: &Scene<'_>,
    conductivities: &Conductivities<'_>,
    set: &NodeSet,
) -> Vec<NodeBox> {
    let design = scene.design;
    let is_layered = design.solids().nth(1).is_some();
    let by_cell: Vec<bool> =
        design.surfaces.iter().map(|it| is_layered || it.varies(&design.fields)).collect();
    let mut boxes = pool.map(set.places.len(), NODES, |_| NodeBox::default());
    let visit = |bundle: &Bundle<'_>, (): &mut (), node: usize, contents: &mut NodeBox| {
        let place = set.places[node];
        let (center, ends) = (scene.position_of(place), scene.box_along(bundle.axis, place));
        Surveyor { scene, bundle, by_cell: &by_cell, center, ends }.follow_all(contents);
    };
    for axis in 0..scene.grid.dimensions {
        visit_nodes(pool, (scene, set, axis), &mut boxes, || (), visit);
    }
    pool.for_chunks(&mut boxes, NODES, 1, |chunk, boxes| {
        let (mut conductivity, mut figures) = (conductivities.access(), Vec::new());
        for (contents, &place) in boxes.iter_mut().zip(&set.places[chunk * NODES..]) {
            contents.choose_home(scene, &mut conductivity, place);
            contents.fix(scene, place, &mut figures);
        }
    });
    boxes
}

/// Follows the rays of a bundle through one box.
struct Surveyor<'a> {
    scene: &'a Scene<'a>,
    bundle: &'a Bundle<'a>,
    /// By boundary: whether its pieces are kept apart by cell.
    by_cell: &'a [bool],
    center: Point,
    ends: [f64; 2],
}

/// Rays in a row that pass through a whole box in the same solid, as most do.
struct Passage<'a> {
    stretch: &'a Stretch,
    /// By the strands' octant.
    sections: [f64; 8],
    nearest: &'a Strand,
}

impl Surveyor<'_> {
    fn follow_all(&self, contents: &mut NodeBox) {
        let ([low, high], mut passage) = (self.ends, None::<Passage<'_>>);
        for strand in self.bundle.strands() {
            let first = strand.line.stretch_from(low);
            let (stretch, end) = (&strand.line.stretches[first], strand.line.end_of(first));
            if strand.is_central || stretch.start == low || end <= high {
                self.follow(strand, first, contents);
            } else if !self.scene.is_solid(stretch.material) {
                contents.add_void(end - stretch.start);
            } else {
                let is_other = |it: &mut Passage<'_>| {
                    (it.stretch.material, it.stretch.region) != (stretch.material, stretch.region)
                };
                if let Some(ended) = passage.take_if(is_other) {
                    self.add_passage(&ended, contents);
                }
                let passage = passage.get_or_insert(Passage { stretch, sections: [0.0; 8], nearest: strand });
                passage.sections[strand.octant] += strand.section;
                if strand.distance < passage.nearest.distance {
                    passage.nearest = strand;
                }
            }
        }
        if let Some(passage) = passage {
            self.add_passage(&passage, contents);
        }
    }

    fn add_passage(&self, Passage { stretch, sections, nearest }: &Passage<'_>, contents: &mut NodeBox) {
        contents.touch(stretch.region);
        let part = contents.part_of(stretch.material);
        let part = &mut contents.parts[part];
        for (octant, &section) in sections.iter().enumerate().filter(|it| *it.1 > 0.0) {
            self.add_volume(part, octant, section, self.ends);
        }
        for shared in &mut part.shared[2 * self.bundle.axis..][..2] {
            *shared += sections.iter().sum::<f64>() as f32;
        }
        self.approach(part, nearest, self.ends);
    }

    /// From the `first` stretch that lies in the box.
    #[inline]
    fn follow(&self, strand: &Strand, first: usize, contents: &mut NodeBox) {
        let (line, [low, high], middle) = (&strand.line, self.ends, self.center[self.bundle.axis]);
        for stretch in (first..line.stretches.len()).take_while(|&it| line.stretches[it].start < high) {
            let (Stretch { start, material, region, .. }, end) =
                (line.stretches[stretch], line.end_of(stretch));
            if strand.is_central && (start..=end).contains(&middle) {
                contents.is_near_surface |=
                    contents.around.replace(material).is_some_and(|it| it != material);
            }
            if !self.scene.is_solid(material) {
                contents.add_void(end - start);
                continue;
            }
            let (part, within) = (contents.part_of(material), [start.max(low), end.min(high)]);
            self.add_volume(&mut contents.parts[part], strand.octant, strand.section, within);
            self.approach(&mut contents.parts[part], strand, within);
            contents.touch(region);
            for (side, is_within, other) in [(0, start >= low, stretch - 1), (1, end <= high, stretch + 1)] {
                if is_within {
                    self.add_end(strand, [stretch, other], part, contents);
                } else {
                    contents.parts[part].shared[2 * self.bundle.axis + side] += strand.section as f32;
                }
            }
        }
    }

    /// A volume is the mean of what the rays along each axis measure.
    #[inline]
    fn add_volume(&self, part: &mut Part, octant: usize, section: f64, [from, to]: [f64; 2]) {
        let (scene, axis) = (self.scene, self.bundle.axis);
        let per_cell = section * scene.spacing[axis] / scene.grid.dimensions as f64;
        part.moment[axis] +=
            section * scene.spacing[axis] * (to - from) * (from.midpoint(to) - self.center[axis]);
        let parting = self.center[axis].max(from).min(to);
        part.volumes[octant] += per_cell * (parting - from);
        part.volumes[octant | usize::from(scene.grid.on_nodes) << axis] += per_cell * (to - parting);
    }

    /// Notes the point of a stretch that is nearest to the node, unless the part has a nearer one.
    #[inline]
    fn approach(&self, part: &mut Part, strand: &Strand, [from, to]: [f64; 2]) {
        if strand.distance >= part.distance {
            return;
        }
        let (scene, axis, middle) = (self.scene, self.bundle.axis, self.center[self.bundle.axis]);
        let margin = (CLEARANCE * scene.tolerance / scene.spacing[axis]).min((to - from) / 2.0);
        let along = middle.max(from + margin).min(to - margin) - middle;
        let distance = strand.distance + (along * scene.spacing[axis]).powi(2);
        if distance < part.distance {
            (part.nearest, part.distance) = (strand.offset, distance);
            part.nearest[axis] = along;
        }
    }

    /// Where a solid stretch meets the `other` within the box.
    #[inline]
    fn add_end(&self, strand: &Strand, [stretch, other]: [usize; 2], part: usize, contents: &mut NodeBox) {
        let (scene, [own, beyond]) = (self.scene, [stretch, other].map(|it| &strand.line.stretches[it]));
        contents.parts[part].is_held |= own.region.is_none() && beyond.region.is_some();
        if scene.is_solid(beyond.material) {
            let cosine = strand.line.stretches[stretch.max(other)].normal[self.bundle.axis];
            contents.parts[part].is_slanted |= cosine.abs() < SLANTED[1];
            let joint = [own.material, beyond.material];
            if !contents.joints.contains(&joint)
                && scene.contact(joint[0], joint[1]).is_none_or(|it| it == 0.0)
            {
                contents.joints.push(joint);
            }
            return;
        }
        contents.touch(beyond.region);
        let piece = Piece::at(scene, self.bundle, strand, stretch.max(other));
        let Some(boundary) = piece.boundary(scene, true) else { return };
        Patch::add(&mut contents.patches, scene, self.center, piece, boundary, self.by_cell[boundary]);
        if scene.fixes_nodes(boundary) {
            contents.parts[part].is_held = true;
            contents.fixed_by = contents.fixed_by.max(Some(boundary));
        }
    }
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
    fn part_of(&mut self, material: u16) -> usize {
        self.parts.iter().position(|part| part.material == material).unwrap_or_else(|| {
            self.parts.reserve_exact(1);
            self.parts.push(Part { material, distance: f64::INFINITY, ..Part::default() });
            self.parts.len() - 1
        })
    }

    /// A stretch of that many cells.
    #[inline]
    fn add_void(&mut self, length: f64) {
        self.has_void = true;
        self.has_gap |= length < GAP_CELLS;
    }

    #[inline]
    fn touch(&mut self, region: Option<u16>) {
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

    fn choose_home(&mut self, scene: &Scene<'_>, conductivity: &mut Conductivity<'_>, place: Place) {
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
        let Some(nearest) = self.part(home).filter(|_| self.is_mixed()).map(|part| part.nearest) else {
            return;
        };
        let material_at = |turn: usize| {
            let (offset, length) = (nudge(scene, place, turn), 2.0 * scene.tolerance);
            let direction = unit(scene.lengths(offset)).expect("a nudge has a length");
            let line = Line::across(scene, sum(scene.position_of(place), offset), direction, length);
            line.stretches[line.stretch_from(0.0)].material
        };
        let material = self.around.filter(|_| !self.is_near_surface).unwrap_or_else(|| material_at(0));
        if material != self.home {
            (self.anchor, self.is_at_home) = (nearest, false);
        }
        // A node on the surface has solid in some direction, if only in one at a corner.
        let is_on_surface = || (1..1 << scene.grid.dimensions).any(|turn| scene.is_solid(material_at(turn)));
        self.is_in_void = !(scene.is_solid(material) || (self.is_near_surface && is_on_surface()));
    }

    /// A region without volume, such as a plane, is seen by no ray, but may hold the node itself.
    fn fix(&mut self, scene: &Scene<'_>, place: Place, figures: &mut Vec<usize>) {
        if self.parts.is_empty() || scene.design.fixed.is_empty() {
            return;
        }
        scene.find_figures(&Region::new(place.map(|index| index..index + 1)), figures);
        for &figure in &*figures {
            let Role::Region(region) = scene.figures[figure].role else { continue };
            let patch = &scene.design.fixed[usize::from(region)];
            let has_material =
                patch.material.is_none_or(|it| self.parts.iter().any(|part| part.material == it));
            if has_material
                && patch.entry.composite.is_none()
                && patch.entry.contains(scene.point_at(scene.position_of(place)))
            {
                self.touch(Some(region));
            }
        }
        self.regions.sort_unstable();
        for &region in &self.regions {
            scene.note_met(scene.figure_of_region(region.into()));
            self.fixed_by = Some(scene.design.surfaces.len() + usize::from(region));
        }
    }
}
