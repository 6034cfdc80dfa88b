//! The conductances between neighboring nodes.
//!
//! The rays that cross two boxes' common face conduct in parallel, and each is a series of its stretches. A slanted
//! layer would leak between such rays, so a link conducts no more than the layers between the two anchors let it.

use std::array::from_fn;

use super::Place;
use super::bundle::{Bundle, Strand, visit_nodes};
use super::conductivity::{Conductivities, Conductivity, rank, resistivity};
use super::homes::Homes;
use super::line::{Line, Stretch};
use super::node_box::{NodeBox, nudge};
use super::pieces::Piece;
use super::scene::{NODES, SLANTED, Scene, neighbor, shifted, sum};
use crate::circuit::{Parallel, Resistor, Series, Wiring};
use halite_case::Point;
use halite_case::ray::{difference, dot, unit};
use halite_device::cpu::Pool;
use halite_grid::Region;

/// Distances from the common face, in cells: that of a node, and the furthest at which a ray may start.
const NODE: f64 = 0.5;
const REACH: f64 = 2.0;
/// The cosine of the largest angle between the two surfaces of a gap.
const PARALLEL: f64 = 0.5;

/// Of one node, toward −x, +x, −y and so on.
#[derive(Default)]
pub struct Links {
    pub conductances: [f64; 6],
    /// If any conductivity depends on T: what each link is made of.
    pub branches: Vec<(usize, Resistor)>,
}

#[derive(Default)]
struct Found {
    /// Its upper links, and those to plain nodes.
    links: Links,
    /// What conducts along an axis through its box, but between the heirs of that solid, with the link toward those.
    handed: Vec<(usize, usize, Resistor)>,
    /// By axis.
    needs_rays: [bool; 3],
}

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
    wiring: Wiring<'a>,
    /// Whether the last ray has missed the home of the lower end, and of the upper.
    has_missed: [bool; 2],
}

impl Links {
    pub fn add(&mut self, scene: &Scene<'_>, link: usize, resistor: Resistor) {
        self.conductances[link] += resistor.series.total().recip();
        self.branches.extend((!scene.has_law.is_empty()).then_some((link, resistor)));
    }

    pub fn cut(&mut self, link: usize) {
        self.conductances[link] = 0.0;
        self.branches.retain(|branch| branch.0 != link);
    }
}

/// The links of each node of the set.
pub fn connect(pool: &Pool, homes: Homes<'_>, conductivities: &Conductivities<'_>) -> Vec<Links> {
    let Homes { scene, set, boxes } = homes;
    // A link between two nodes of the set is the lower one's.
    let owner = |node: usize, link: usize| match link % 2 {
        0 => set.find(neighbor(set.places[node], link)).map_or((node, link), |below| (below, link + 1)),
        _ => (node, link),
    };
    let own_links = |node: usize, axis: usize| {
        (2 * axis..2 * axis + 2)
            .filter(move |&link| owner(node, link).1 == link && !boxes[node].parts.is_empty())
    };
    let mut found = pool.map(boxes.len(), NODES, |node| {
        let mut found = Found::default();
        for axis in 0..scene.grid.dimensions {
            for link in own_links(node, axis) {
                found.needs_rays[axis] |=
                    link_within_solid(homes, conductivities, node, link, &mut found.links).is_none();
            }
        }
        found
    });
    for axis in 0..scene.grid.dimensions {
        let states = found.iter_mut().map(|found| found.needs_rays[axis].then_some(found)).collect();
        let room = || conductivities.access();
        visit_nodes(pool, (scene, set, axis), states, room, |bundle, conductivity, node, found| {
            for link in own_links(node, axis) {
                let end = |by| End::at(homes, shifted(set.places[node], axis, link as isize % 2 + by));
                let wiring = Wiring::new(&scene.has_law);
                let mut linker =
                    Linker { scene, bundle, conductivity, homes, wiring, has_missed: [false; 2] };
                found.links.cut(link);
                linker.connect(&end(-1), &end(0), link, found);
            }
        });
    }
    let has_partings = scene.has_partings();
    pool.map(boxes.len(), NODES, |node| {
        let mut links = Links::default();
        for link in 0..2 * scene.grid.dimensions {
            let (owner, side) = owner(node, link);
            let branches = found[owner].links.branches.iter().filter(|branch| branch.0 == side);
            links.conductances[link] = found[owner].links.conductances[side];
            links.branches.extend(branches.map(|branch| (link, branch.1)));
            for toward in (0..6).filter(|toward| has_partings && side % 2 == 1 && toward / 2 != link / 2) {
                let giver = set.find(neighbor(set.places[owner], toward ^ 1));
                let handed = giver.into_iter().flat_map(|giver| &found[giver].handed);
                handed
                    .filter(|it| (it.0, it.1) == (link / 2, toward))
                    .for_each(|it| links.add(scene, link, it.2));
            }
        }
        links
    })
}

/// Adds a link that needs no rays, as both its boxes hold only one uniform solid, with no gap or fixed surface.
fn link_within_solid(
    Homes { scene, set, boxes }: Homes<'_>,
    conductivities: &Conductivities<'_>,
    node: usize,
    link: usize,
    links: &mut Links,
) -> Option<()> {
    let (contents, place, axis) = (&boxes[node], set.places[node], link / 2);
    let is_simple = |it: &NodeBox| {
        it.parts.iter().all(|part| part.material == contents.home) && !it.has_gap && it.fixed_by.is_none()
    };
    // With unknowns in cells, a plain neighbor's half of the link may be of another solid.
    let other = set.find(neighbor(place, link)).map_or(scene.grid.on_nodes, |other| is_simple(&boxes[other]));
    let conductivity = conductivities.uniform(contents.home).filter(|_| other && is_simple(contents))?;
    let (area, mut wiring) = (contents.parts[0].shared[link], Wiring::new(&scene.has_law));
    if area > 0.0 {
        let series = wiring.series(contents.home, scene.spacing[axis] / (conductivity[axis] * area));
        let mut middle = sum(scene.position_of(place), contents.anchor);
        middle[axis] = scene.box_along(axis, place)[link % 2];
        links.add(scene, link, wiring.resistor(series, along(axis), scene.point_at(middle)));
    }
    Some(())
}

fn along(axis: usize) -> Point {
    from_fn(|other| f64::from(other == axis))
}

impl<'a> End<'a> {
    fn at(Homes { scene, set, boxes }: Homes<'a>, place: Place) -> Self {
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
        let holds_home = |other: &NodeBox| {
            other.parts.iter().any(|it| it.is_held && scene.is_alike(it.material, contents.home))
        };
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

    fn shift(&self) -> Point {
        self.contents.map_or([0.0; 3], NodeBox::shift)
    }
}

impl Linker<'_, '_> {
    /// Adds the link between two nodes to what is found for one of them.
    fn connect(&mut self, lower: &End<'_>, upper: &End<'_>, link: usize, found: &mut Found) {
        let (scene, bundle, axis) = (self.scene, self.bundle, self.bundle.axis);
        let face = scene.position_of(lower.place)[axis] + NODE;
        let is_free = !lower.is_fixed && !upper.is_fixed;
        // Most rays lie in the home of two free nodes all the way. Those in the same cells conduct alike.
        let home =
            lower.home.filter(|&it| is_free && upper.home.is_some_and(|other| scene.is_alike(it, other)));
        let boxes = || [lower, upper].into_iter().filter_map(|end| end.contents);
        // So do all others in a lone solid without gaps, since what lies beyond their ends counts as the home.
        let (is_layered, mut by_octant) = (boxes().any(|it| it.parts.len() > 1 || it.has_gap), [None; 8]);
        let ends = [face - NODE + lower.anchor[axis].min(0.0), face + NODE + upper.anchor[axis].max(0.0)];
        // All rays that stay with this link, those of them that are no shortcuts, and those that go to heirs.
        let (mut all, mut direct, mut handed) = <(Parallel, Parallel, [Parallel; 6])>::default();
        // Whether the shortcuts serve a solid that has no other way.
        let (mut area, mut needs_shortcuts) = (0.0, false);
        for strand in bundle.strands() {
            area += strand.section;
            let (line, above) = (&strand.line, strand.line.stretch_from(face));
            let Stretch { start, material, .. } = line.stretches[above];
            let below = above - usize::from(start == face);
            if !scene.is_solid(material) || !scene.is_solid(line.stretches[below].material) {
                continue;
            }
            let mut follow = || {
                self.half::<false>(strand, face, [below, above], lower)
                    + self.half::<true>(strand, face, [above, below], upper)
                    + Series::constant(if below == above { 0.0 } else { self.contact_before(strand, above) })
            };
            let is_at_home = home.is_some_and(|home| scene.is_alike(home, material))
                && (!is_layered || (start <= ends[0] && ends[1] <= line.end_of(above)));
            let series =
                if is_at_home { *by_octant[strand.octant].get_or_insert_with(follow) } else { follow() };
            let has_missed = if is_at_home { [false; 2] } else { self.has_missed };
            if has_missed == [true; 2]
                && let Some(toward) = self.toward_heirs([lower, upper], material)
            {
                handed[toward].add(strand.section, series);
                continue;
            }
            all.add(strand.section, series);
            let mut missed = [(lower, upper), (upper, lower)].into_iter().zip(has_missed).filter(|it| it.1);
            match missed.find_map(|((end, other), _)| self.shortcut(end, other, material)) {
                Some(has_other_way) => needs_shortcuts |= !has_other_way,
                None => direct.add(strand.section, series),
            }
        }

        let homes_differ =
            lower.contents.zip(upper.contents).is_some_and(|(a, b)| !scene.is_alike(a.home, b.home));
        let mut direction = along(axis);
        if all.conductance > 0.0 && is_free && boxes().any(NodeBox::is_mixed) && (homes_differ || is_layered)
        {
            match self.layers_between(lower, upper) {
                Some((layers, normal)) if area * normal[axis].abs() < all.conductance * layers.total() => {
                    (all, direction) = (Parallel::default(), normal);
                    all.add(area * normal[axis].abs(), layers);
                }
                None if direct.conductance > 0.0 || !needs_shortcuts => all = direct,
                _ => {}
            }
        }
        let [start, end] = [lower, upper].map(|end| sum(scene.position_of(end.place), end.anchor));
        let point = scene.point_at(from_fn(|axis| start[axis].midpoint(end[axis])));
        all.branches()
            .for_each(|it| found.links.add(scene, link, self.wiring.resistor(it, direction, point)));
        for (toward, rays) in handed.iter().enumerate() {
            found.handed.extend(
                rays.branches().map(|it| (axis, toward, self.wiring.resistor(it, along(axis), point))),
            );
        }
    }

    /// A layer along the grid that is cut off from both homes conducts between its heirs. Gives the link toward those.
    fn toward_heirs(&self, ends: [&End<'_>; 2], material: u16) -> Option<usize> {
        let [first, second] = ends.map(|end| {
            let part = end.contents?.part(material).filter(|part| !part.is_slanted)?;
            let link =
                end.contents?.is_cut_off(self.scene, part).then(|| self.homes.root(end.place, part))??;
            (self.homes.at(neighbor(end.place, link))?.fixed_by.is_some() == end.is_fixed).then_some(link)
        });
        first.filter(|link| first == second && link / 2 != self.bundle.axis)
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
    ) -> Series {
        let (line, axis, sign) = (&strand.line, self.bundle.axis, if IS_UPWARD { 1.0 } else { -1.0 });
        if line.stretches[first].region.is_some() && line.stretches[opposite].region.is_none() {
            return Series::default();
        }
        let own_part = NODE.max(NODE + sign * end.anchor[axis]);
        // Each of these is a distance from the face, and the resistance up to there.
        let (mut reached, mut at_node, mut at_surface) =
            ((0.0, Series::default()), Series::constant(f64::INFINITY), None);
        let (mut in_home, mut stretch) = (None, first);
        loop {
            let ((near, before), material) = (reached, line.stretches[stretch].material);
            let far =
                if IS_UPWARD { line.end_of(stretch) - face } else { face - line.stretches[stretch].start };
            let is_home = end.home.is_some_and(|home| self.scene.is_alike(home, material));
            let mut up_to = |distance: f64| {
                let resistance = self.integral(strand, material, face, [near, distance].map(|it| sign * it));
                before + self.wiring.series(material, resistance)
            };
            if near < NODE && NODE <= far {
                at_node = up_to(NODE);
            }
            if is_home && (near < own_part || in_home.is_none()) {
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
            let contact = Series::constant(self.contact_before(strand, stretch.max(next)));
            (reached, stretch) = ((far, whole + contact), next);
        }
        self.has_missed[usize::from(IS_UPWARD)] = in_home.is_none();
        let (plane, at_plane) = at_surface.unwrap_or((NODE + sign * end.shift()[axis], at_node));
        match in_home.zip(end.home).filter(|((distance, ..), _)| at_surface.is_none() || *distance <= plane) {
            Some(((distance, resistance, _), _)) if distance == plane => resistance,
            Some(((distance, resistance, inside), home)) => {
                let conductivity =
                    self.conductivity.at(home, self.bundle.position(strand, face + sign * inside));
                resistance
                    + self
                        .wiring
                        .series(home, (plane - distance) * self.scene.spacing[axis] / conductivity[axis])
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
        if let Some(conductivity) = self.conductivity.all.uniform(material) {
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

    /// If the line between the anchors crosses a slanted gap, contact or change of home, the heat flows along that
    /// surface's normal. Gives its layers in series, and the normal.
    fn layers_between(&mut self, lower: &End<'_>, upper: &End<'_>) -> Option<(Series, Point)> {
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

        // A chord of a curved layer leaves it and comes back through the same surface, and so crosses no gap.
        let turns_back = layers.len() == 3 && dot(layers[1].0.normal, last.0.normal) < -PARALLEL;
        if turns_back && scene.is_alike(first.0.material, last.0.material) {
            return None;
        }

        let (mut gap, mut interface, mut fall, mut contacts) = (None, None, None, 0.0);
        for pair in layers.windows(2).filter(|pair| pair[0].0.material != pair[1].0.material) {
            let [before, after] = [0, 1].map(|it| rank(pair[it].3));
            let (normal, change) = (pair[1].0.normal, after - before);
            let contact = scene.contact(pair[0].0.material, pair[1].0.material).unwrap_or(0.0);
            contacts += contact;
            if contact > 0.0 || (change > 0.0 && fall.is_some_and(|fall| dot(fall, normal) > PARALLEL)) {
                gap = gap.or(Some(normal));
            }
            if !scene.is_alike(homes[0], homes[1]) && change != 0.0 && normal[axis].abs() > SLANTED[0] {
                interface = interface.or(Some(normal));
            }
            fall = if change < 0.0 { Some(normal) } else { fall };
        }
        let normal = gap.or(interface).filter(|normal| normal[axis].abs() < SLANTED[1])?;

        let mut through = |material: u16, position: Point, length: f64| {
            self.wiring
                .series(material, length * resistivity(self.conductivity.at(material, position), normal))
        };
        let [to_lower, to_upper] =
            [lower, upper].map(|end| dot(normal, scene.lengths(difference(end.anchor, end.shift()))));
        let mut series = through(homes[0], first.2, to_lower) + through(homes[1], last.2, -to_upper);
        for (stretch, length, middle, _) in &layers {
            series = series + through(stretch.material, *middle, length * dot(normal, direction));
        }
        Some((series + Series::constant(contacts), normal)).filter(|(series, _)| series.total() > 0.0)
    }
}
