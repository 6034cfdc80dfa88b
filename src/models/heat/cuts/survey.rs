//! Follows the rays through the boxes of the nodes beside cuts.

use super::bundle::{Bundle, Strand, visit_nodes};
use super::conductivity::Conductivities;
use super::line::Stretch;
use super::node_box::{CLEARANCE, NodeBox, Part};
use super::node_set::NodeSet;
use super::pieces::{Patch, Piece};
use super::scene::{NODES, SLANTED, Scene};
use halite_case::Point;
use halite_device::cpu::Pool;

/// The box of each node of the set.
pub fn survey(
    pool: &Pool,
    scene: &Scene<'_>,
    conductivities: &Conductivities<'_>,
    set: &NodeSet,
) -> Vec<NodeBox> {
    let design = scene.design;
    let varies = Vec::from_iter(design.surfaces.iter().map(|surface| surface.varies(&design.fields)));
    // A thin part that stores heat may become a skin, which its insulated surface measures too.
    let keeps_all = scene.has_partings() && design.solids().any(|(_, solid)| solid.capacity.is_some());
    let mut boxes = pool.map(set.places.len(), NODES, |_| NodeBox::default());
    let visit = |bundle: &Bundle<'_>, (): &mut (), node: usize, contents: &mut NodeBox| {
        let place = set.places[node];
        let (center, ends) = (scene.position_of(place), scene.box_along(bundle.axis, place));
        let is_layered = scene.may_be_layered(place);
        Surveyor { scene, bundle, varies: &varies, is_layered, keeps_all, center, ends }.follow_all(contents);
    };
    for axis in 0..scene.grid.dimensions {
        visit_nodes(pool, (scene, set, axis), boxes.iter_mut().map(Some).collect(), || (), visit);
    }
    pool.for_chunks(&mut boxes, NODES, 1, |chunk, boxes| {
        let mut conductivity = conductivities.access();
        for (contents, &place) in boxes.iter_mut().zip(&set.places[chunk * NODES..]) {
            contents.choose_home(scene, &mut conductivity, place);
            contents.fix(scene, place);
        }
    });
    boxes
}

/// Follows the rays of a bundle through one box.
struct Surveyor<'a> {
    scene: &'a Scene<'a>,
    bundle: &'a Bundle<'a>,
    /// Pieces are kept apart by cell if their boundary's values vary, or if other solids may lie below.
    varies: &'a [bool],
    is_layered: bool,
    /// Whether pieces that belong to no boundary are kept.
    keeps_all: bool,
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
            *shared += sections.iter().sum::<f64>();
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
                    contents.parts[part].shared[2 * self.bundle.axis + side] += strand.section;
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
        let boundary = piece.boundary(scene, true);
        if boundary.is_some() || (self.keeps_all && self.is_layered) {
            let is_by_cell = boundary.is_some_and(|boundary| self.is_layered || self.varies[boundary]);
            Patch::add(&mut contents.patches, scene, self.center, piece, boundary, is_by_cell);
        }
        if boundary.is_some_and(|boundary| scene.fixes_nodes(boundary)) {
            contents.parts[part].is_held = true;
            contents.fixed_by = contents.fixed_by.max(boundary);
        }
    }
}
