//! The conductances between neighboring nodes.
//!
//! The rays that cross two boxes' common face conduct in parallel, and each is a series of its stretches. A slanted
//! layer would leak between such rays, so a link conducts no more than the layers between the two anchors let it.

use std::array::from_fn;

use super::Place;
use super::bundle::{Bundle, Strand, visit_nodes};
use super::conductivity::{Conductivities, Conductivity, resistivity};
use super::homes::Homes;
use super::line::{Line, Stretch};
use super::node_set::NodeSet;
use super::pieces::Piece;
use super::scene::{Scene, shifted, sum};
use super::survey::{NODES, NodeBox, nudge};
use halite_case::Point;
use halite_case::ray::{difference, dot, unit};
use halite_device::cpu::Pool;
use halite_grid::Region;

/// Distances from the common face, in cells: that of a node, and the furthest at which a ray may start.
const NODE: f64 = 0.5;
const REACH: f64 = 2.0;
/// The cosine of the largest angle between the two surfaces of a gap.
const PARALLEL: f64 = 0.5;
/// Between these cosines to a link, a surface is slanted.
pub const SLANTED: [f64; 2] = [0.01, 0.9999];

/// G toward −x, +x, −y and so on.
pub type Links = [f64; 6];

/// The node at one end of a link.
struct End<'a> {
    place: Place,
    /// A node of the plain rule has none.
    contents: Option<&'a NodeBox>,
    /// The material in which its rays start, if they can.
    home: Option<u16>,
    anchor: Point,
    is_fixed: bool,
}

struct Linker<'a, 'b> {
    scene: &'a Scene<'a>,
    bundle: &'a Bundle<'a>,
    conductivity: &'a mut Conductivity<'b>,
    homes: Homes<'a>,
    /// Whether the last ray has missed the home of the lower end, and of the upper.
    has_missed: [bool; 2],
}

/// The links of each node of the set.
pub fn connect(
    pool: &Pool,
    scene: &Scene<'_>,
    conductivities: &Conductivities<'_>,
    set: &NodeSet,
    boxes: &[NodeBox],
) -> Vec<Links> {
    let mut links = pool.map(boxes.len(), NODES, |_| Links::default());
    for axis in 0..scene.grid.dimensions {
        let room = || conductivities.access();
        visit_nodes(pool, (scene, set, axis), &mut links, room, |bundle, conductivity, node, links| {
            if boxes[node].parts.is_empty() {
                return;
            }
            let mut linker = Linker {
                scene,
                bundle,
                conductivity,
                homes: Homes { scene, set, boxes },
                has_missed: [false; 2],
            };
            let end = |by| End::at(scene, set, boxes, shifted(set.places[node], axis, by));
            let (own, below) = (end(0), end(-1));
            links[2 * axis + 1] = linker.conductance(&own, &end(1));
            if below.contents.is_none() {
                links[2 * axis] = linker.conductance(&below, &own);
            }
        });
    }
    // A link between two nodes of the set is the lower one's.
    pool.map(boxes.len(), NODES, |node| {
        from_fn(|link| {
            let below = (link % 2 == 0).then(|| set.find(shifted(set.places[node], link / 2, -1))).flatten();
            below.map_or(links[node][link], |below| links[below][link + 1])
        })
    })
}

impl<'a> End<'a> {
    fn at(scene: &Scene<'_>, set: &NodeSet, boxes: &'a [NodeBox], place: Place) -> Self {
        let Some(contents) = set.find(place).map(|node| &boxes[node]) else {
            return Self {
                place,
                contents: None,
                home: None,
                anchor: nudge(scene, place, 0),
                is_fixed: false,
            };
        };
        // A layer between a fixed surface and the home keeps them at different temperatures.
        let holds_home =
            |other: &NodeBox| other.parts.iter().any(|it| it.material == contents.home && it.is_held);
        let mut around = Region::new(place.map(|index| index - 1..index + 2)).each_cell();
        let is_fixed = contents.fixed_by.is_some();
        let has_home = !is_fixed
            || holds_home(contents)
            || around.any(|other| set.find(other).is_some_and(|other| holds_home(&boxes[other])));
        Self {
            place,
            contents: Some(contents),
            home: has_home.then_some(contents.home),
            anchor: contents.anchor,
            is_fixed,
        }
    }
}

impl Linker<'_, '_> {
    fn conductance(&mut self, lower: &End<'_>, upper: &End<'_>) -> f64 {
        let (scene, bundle, axis) = (self.scene, self.bundle, self.bundle.axis);
        let face = scene.position_of(lower.place)[axis] + NODE;
        self.conductivity.take_temperatures_of([lower.place, upper.place]);
        // Most rays lie in the home of two free nodes all the way. Those in the same cells conduct alike.
        let home = lower.home.filter(|_| lower.home == upper.home && !lower.is_fixed && !upper.is_fixed);
        let boxes = || [lower, upper].into_iter().filter_map(|end| end.contents);
        // So do all others in a lone solid without gaps, since what lies beyond their ends counts as the home.
        let (is_layered, mut by_octant) = (boxes().any(|it| it.parts.len() > 1 || it.has_gap), [None; 8]);
        let ends = [face - NODE + lower.anchor[axis].min(0.0), face + NODE + upper.anchor[axis].max(0.0)];
        let (mut conductance, mut area) = (0.0, 0.0);
        // What the rays conduct that are no shortcuts, and whether the others serve a solid that has no other way.
        let (mut direct, mut needs_shortcuts) = (0.0, false);
        for strand in bundle.strands() {
            area += strand.section;
            let (line, above) = (&strand.line, strand.line.stretch_from(face));
            let Stretch { start, material, .. } = line.stretches[above];
            let below = above - usize::from(start == face);
            if !scene.is_solid(material) || !scene.is_solid(line.stretches[below].material) {
                continue;
            }
            let mut per_area = || {
                let resistance = self.half::<false>(strand, face, [below, above], lower)
                    + self.half::<true>(strand, face, [above, below], upper)
                    + if below == above { 0.0 } else { self.contact_before(strand, above) };
                if resistance > 0.0 { resistance.recip() } else { 0.0 }
            };
            let is_at_home = home == Some(material)
                && (!is_layered || (start <= ends[0] && ends[1] <= line.end_of(above)));
            let per_area =
                if is_at_home { *by_octant[strand.octant].get_or_insert_with(per_area) } else { per_area() };
            conductance += strand.section * per_area;
            let sides = [(lower, upper), (upper, lower)].into_iter().zip(self.has_missed);
            let mut missed = sides.filter(|it| !is_at_home && it.1);
            match missed.find_map(|((end, other), _)| self.shortcut(end, other, material)) {
                Some(has_other_way) => needs_shortcuts |= !has_other_way,
                None => direct += strand.section * per_area,
            }
        }
        let homes_differ = boxes().any(|it| it.home != boxes().next().map_or(it.home, |first| first.home));
        let may_leak = boxes().any(NodeBox::is_mixed) && (homes_differ || is_layered);
        if conductance > 0.0 && may_leak && !lower.is_fixed && !upper.is_fixed {
            conductance = match self.most_per_area(lower, upper) {
                Some(most) => conductance.min(most * area),
                None if direct > 0.0 || !needs_shortcuts => direct,
                None => conductance,
            };
        }
        conductance
    }

    /// Whether a ray in the `other` node's home, which misses this one's, would pass by the contact or the layer
    /// between the two, as at the rim of a die. If so, it tells whether that solid leaves the box by a wider way.
    fn shortcut(&self, end: &End<'_>, other: &End<'_>, material: u16) -> Option<bool> {
        let contents = end.contents.filter(|_| other.home.is_none_or(|home| home == material))?;
        let part = contents.part(material).filter(|part| contents.is_cut_off(self.scene, part))?;
        let [below, above] = [0, 1].map(|side| part.shared[2 * self.bundle.axis + side]);
        Some(self.homes.root(end.place, part).is_some_and(|link| part.shared[link] > 1.01 * below.max(above)))
    }

    /// What a contact at the start of a stretch adds to a ray. A slanted one has more area than the ray, but the
    /// rays along the other axes cross it too.
    #[inline]
    fn contact_before(&self, strand: &Strand, stretch: usize) -> f64 {
        let [before, after] = [stretch - 1, stretch].map(|it| &strand.line.stretches[it]);
        let contact = self.scene.contact(before.material, after.material);
        contact.map_or(0.0, |resistance| resistance / after.normal[self.bundle.axis].abs().max(1e-9))
    }

    /// A ray's resistance times area from the common face to one end. `first` is the stretch on this side of the
    /// face, and `opposite` that on the other.
    ///
    /// The ray ends in the node's home: at the home's last point up to the node or its anchor, and failing that at its
    /// first point beyond. From there to the node's plane it counts the home, which has the node's temperature.
    /// For a fixed node, the surface of given temperature takes the place of that plane.
    #[inline]
    fn half<const IS_UPWARD: bool>(
        &mut self,
        strand: &Strand,
        face: f64,
        [first, opposite]: [usize; 2],
        end: &End<'_>,
    ) -> f64 {
        let (line, axis, sign) = (&strand.line, self.bundle.axis, if IS_UPWARD { 1.0 } else { -1.0 });
        if line.stretches[first].region.is_some() && line.stretches[opposite].region.is_none() {
            return 0.0;
        }
        let own_part = NODE.max(NODE + sign * end.anchor[axis]);
        // Each of these is a distance from the face, and the resistance up to there.
        let (mut reached, mut at_node, mut at_surface) = ((0.0, 0.0), f64::INFINITY, None);
        let (mut in_home, mut stretch) = (None, first);
        loop {
            let ((near, before), material) = (reached, line.stretches[stretch].material);
            let far =
                if IS_UPWARD { line.end_of(stretch) - face } else { face - line.stretches[stretch].start };
            let mut up_to = |distance: f64| {
                before + self.integral(strand, material, face, [near, distance].map(|it| sign * it))
            };
            if near < NODE && NODE <= far {
                at_node = up_to(NODE);
            }
            if Some(material) == end.home && (near < own_part || in_home.is_none()) {
                let distance = far.min(own_part).max(near);
                in_home =
                    Some((distance, up_to(distance), distance + if distance > near { -1e-9 } else { 1e-9 }));
            }
            let is_settled = far >= own_part && (in_home.is_some() || end.home.is_none());
            if far > REACH || (is_settled && (!end.is_fixed || at_surface.is_some())) {
                break;
            }
            let (next, whole) = (if IS_UPWARD { stretch + 1 } else { stretch - 1 }, up_to(far));
            if end.is_fixed && at_surface.is_none() && self.ends_on_fixed_surface(strand, stretch, next) {
                at_surface = Some((far, whole));
            }
            (reached, stretch) = ((far, whole + self.contact_before(strand, stretch.max(next))), next);
        }
        self.has_missed[usize::from(IS_UPWARD)] = in_home.is_none();
        let (plane, at_plane) = at_surface.unwrap_or((NODE, at_node));
        match in_home.zip(end.home).filter(|((distance, ..), _)| at_surface.is_none() || *distance <= plane) {
            Some(((distance, resistance, _), _)) if distance == plane => resistance,
            Some(((distance, resistance, inside), home)) => {
                let conductivity =
                    self.conductivity.at(home, self.bundle.position(strand, face + sign * inside));
                resistance + (plane - distance) * self.scene.spacing[axis] / conductivity[axis]
            }
            None => at_plane,
        }
    }

    fn ends_on_fixed_surface(&self, strand: &Strand, stretch: usize, next: usize) -> bool {
        let (scene, [own, beyond]) = (self.scene, [stretch, next].map(|it| &strand.line.stretches[it]));
        let boundary = || Piece::at(scene, self.bundle, strand, stretch.max(next)).boundary(scene, false);
        scene.is_solid(own.material)
            && ((own.region.is_none() && beyond.region.is_some())
                || (!scene.is_solid(beyond.material) && boundary().is_some_and(|it| scene.fixes_nodes(it))))
    }

    /// ∫ρ ds of one material between two offsets from the face, which is infinite for a void.
    #[inline]
    fn integral(&mut self, strand: &Strand, material: u16, face: f64, [from, to]: [f64; 2]) -> f64 {
        let (axis, spacing) = (self.bundle.axis, self.scene.spacing[self.bundle.axis]);
        if let Some(conductivity) = self.conductivity.uniform(material) {
            return if from == to { 0.0 } else { (to - from).abs() * spacing / conductivity[axis] };
        }
        let (low, high) = (face + from.min(to), face + from.max(to));
        let in_cell = |cell: isize| {
            let (start, end) = (low.max(cell as f64), high.min(cell as f64 + 1.0));
            let conductivity =
                self.conductivity.at(material, self.bundle.position(strand, cell as f64 + 0.5));
            (end - start) * spacing / conductivity[axis]
        };
        (low.floor() as isize..high.ceil() as isize).map(in_cell).sum()
    }

    /// The most that a unit of the common face may conduct, if the line between the anchors crosses a slanted gap,
    /// contact or change of home. The heat then flows along that surface's normal, through its layers in series.
    fn most_per_area(&mut self, lower: &End<'_>, upper: &End<'_>) -> Option<f64> {
        let (scene, axis) = (self.scene, self.bundle.axis);
        let [start, end] = [lower, upper].map(|end| sum(scene.position_of(end.place), end.anchor));
        let span = scene.lengths(difference(end, start));
        let (direction, length) = (unit(span)?, dot(span, span).sqrt());
        let line = Line::across(scene, start, direction, length);
        let layers: Vec<_> = (line.up_to(length))
            .map(|(stretch, end)| {
                let middle = scene.advanced(start, direction, stretch.start.midpoint(end));
                (stretch, end - stretch.start, middle, self.conductivity.at(stretch.material, middle))
            })
            .collect();
        let (first, last) = (layers.first()?, layers.last()?);
        let homes = [(lower, first), (upper, last)]
            .map(|(end, layer)| end.contents.map_or(layer.0.material, |it| it.home));

        let (mut gap, mut interface, mut fall, mut contacts) = (None, None, None, 0.0);
        for pair in layers.windows(2).filter(|pair| pair[0].0.material != pair[1].0.material) {
            let [before, after] = [0, 1].map(|it| self.conductivity.rank_at(pair[it].0.material, pair[it].2));
            let (normal, change) = (pair[1].0.normal, after - before);
            let contact = scene.contact(pair[0].0.material, pair[1].0.material).unwrap_or(0.0);
            contacts += contact;
            if contact > 0.0 || (change > 0.0 && fall.is_some_and(|fall| dot(fall, normal) > PARALLEL)) {
                gap = gap.or(Some(normal));
            }
            if homes[0] != homes[1] && change != 0.0 && normal[axis].abs() > SLANTED[0] {
                interface = interface.or(Some(normal));
            }
            fall = if change < 0.0 { Some(normal) } else { fall };
        }
        let normal = gap.or(interface).filter(|normal| normal[axis].abs() < SLANTED[1])?;

        let along_line: f64 = layers.iter().map(|layer| layer.1 * resistivity(layer.3, normal)).sum();
        let mut to_node = |end: &End<'_>, home: u16, position: Point| {
            resistivity(self.conductivity.at(home, position), normal) * dot(normal, scene.lengths(end.anchor))
        };
        let resistance = along_line * dot(normal, direction) + contacts + to_node(lower, homes[0], first.2)
            - to_node(upper, homes[1], last.2);
        (resistance > 0.0).then(|| normal[axis].abs() / resistance)
    }
}
