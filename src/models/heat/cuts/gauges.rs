//! Temperatures between the nodes beside a cut: at probes, and in thin parts that hold no node.
//!
//! A node tells only of its home. From there, a temperature follows the slopes that the flows along its links imply.

use std::array::from_fn;

use super::Place;
use super::conductivity::{Conductivity, resistivity};
use super::homes::Homes;
use super::line::Line;
use super::links::Links;
use super::node_box::nudge;
use super::scene::{neighbor, sum};
use crate::cut_rows::{Gauge, Tap};
use halite_case::Point;
use halite_case::ray::{difference, dot, unit};
use halite_grid::Region;

pub struct Reader<'a, 'b> {
    pub homes: Homes<'a>,
    pub links: &'a [Links],
    pub conductivity: Conductivity<'b>,
}

/// A node as it is seen from a probe.
struct Sight {
    place: Place,
    home: u16,
    /// Its share in an interpolation, and its distance.
    weight: f64,
    distance: f64,
    /// Whether no other solid lies between its home and the probe.
    is_joined: bool,
    /// How many cells of the home would resist as much as the other solids and the contacts on the way add.
    detour: Point,
}

impl Reader<'_, '_> {
    /// Those of the probes in the own boxes that plain interpolation would get wrong.
    pub fn taps(&mut self) -> Vec<Tap> {
        let (scene, mut taps) = (self.homes.scene, Vec::new());
        for (probe, (_, point)) in scene.design.probes.iter().enumerate() {
            let position: Point = from_fn(|axis| (point[axis] / scene.spacing[axis]).clamp(-2.0, 1e10));
            let nearest = position.map(|at| (at + 0.5).floor() as isize);
            let node =
                if scene.grid.on_nodes { scene.grid.wrapped(nearest) } else { scene.cell_at(position) };
            if scene.own.contains(node) {
                let terms = self.terms_at(position).unwrap_or_default().into_iter();
                taps.extend(terms.map(|(place, weight)| Tap {
                    probe,
                    place: scene.grid.wrapped(place),
                    weight,
                }));
            }
        }
        taps
    }

    fn terms_at(&mut self, mut position: Point) -> Option<Vec<(Place, f64)>> {
        let (homes, scene) = (self.homes, self.homes.scene);
        let origin = scene.position_of([0; 3]);
        let around = |beyond: isize| {
            Region::new(from_fn(|axis| {
                let first = (position[axis] - origin[axis]).floor() as isize;
                if axis < scene.grid.dimensions { first - beyond..first + 2 + beyond } else { 0..1 }
            }))
        };
        let (corners, further) = (around(0), around(1));
        let is_cut = |place: &Place| homes.at(*place).is_some();
        corners.each_cell().find(is_cut)?;
        // A probe on a surface belongs to a solid that touches it.
        let nudged = (0..1 << scene.grid.dimensions).map(|turn| sum(position, nudge(scene, [0; 3], turn)));
        let inside = { nudged }.find(|&it| scene.is_solid(Line::material_at(scene, it)))?;
        let exact = std::mem::replace(&mut position, inside);

        let mut sights = Vec::from_iter(corners.each_cell().filter_map(|it| self.sight(it, exact, position)));
        let is_plain = match scene.grid.on_nodes {
            true => sights.len() == corners.cells(),
            false => !is_cut(&scene.cell_at(exact)),
        };
        if is_plain && sights.iter().all(|sight| sight.is_joined) {
            return None;
        }
        sights.retain(|sight| sight.is_joined);
        if sights.is_empty() {
            let others = further.each_cell().filter_map(|it| self.sight(it, exact, position));
            let order =
                |a: &Sight, b: &Sight| b.is_joined.cmp(&a.is_joined).then(a.distance.total_cmp(&b.distance));
            sights.push(others.min_by(order)?);
        }
        let total: f64 = sights.iter().map(|sight| sight.weight).sum();
        let rest = sights.iter().fold([0.0; 3], |rest, sight| {
            let offset = difference(exact, scene.position_of(sight.place));
            sum(rest, offset.map(|part| part * sight.weight / total))
        });
        let mut terms = Vec::new();
        for Sight { place, home, weight, detour, .. } in sights {
            // A fixed node stands for its surface, and that of a thin part for its middle, wherever that lies.
            let stands_in =
                homes.at(place).is_some_and(|it| it.is_at_anchor || (it.fixed_by.is_some() && it.is_mixed()));
            let offset = if stands_in { detour } else { sum(rest, detour) };
            let (slopes, share) = (self.slopes(place, home, offset), weight / total);
            terms.push((place, share * (1.0 - slopes.iter().sum::<f64>())));
            let links = (0..6).filter(|&link| slopes[link] != 0.0);
            terms.extend(links.map(|link| (neighbor(place, link), share * slopes[link])));
        }
        Some(terms)
    }

    /// Of a node that exists, from a probe and from the position `inside` its solid that stands for it.
    fn sight(&mut self, place: Place, probe: Point, inside: Point) -> Option<Sight> {
        let (scene, contents) = (self.homes.scene, self.homes.at(place));
        let is_linked = |node: usize| self.links[node].conductances.iter().any(|&link| link > 0.0);
        if !scene.grid.region().contains(scene.grid.wrapped(place))
            || !self.homes.set.find(place).is_none_or(is_linked)
        {
            return None;
        }
        let center = scene.position_of(place);
        // A plain node on a surface is seen from the probe's side.
        let toward = difference(inside, center).map(|part| 1e-3 * part);
        let start = sum(center, contents.map_or(toward, |it| it.anchor));
        let home = contents.map_or_else(|| Line::material_at(scene, start), |it| it.home);
        if !scene.is_solid(home) {
            return None;
        }
        let span = scene.lengths(difference(inside, start));
        let (direction, distance) = (unit(span).unwrap_or([1.0, 0.0, 0.0]), dot(span, span).sqrt());
        let line = Line::across(scene, start, direction, distance.max(2.0 * scene.tolerance));
        let (mut normal, mut before, mut added) = (None, home, 0.0);
        let of_home = self.conductivity.at(home, start);
        for (stretch, end) in line.up_to(distance).filter(|it| scene.is_solid(it.0.material)) {
            if !scene.is_alike(stretch.material, before) {
                let normal = *normal.get_or_insert(stretch.normal);
                added += scene.contact(before, stretch.material).unwrap_or(0.0);
                let middle = scene.advanced(start, direction, stretch.start.midpoint(end));
                let own = resistivity(self.conductivity.at(stretch.material, middle), normal);
                added +=
                    (own - resistivity(of_home, normal)) * (end - stretch.start) * dot(normal, direction);
            }
            before = stretch.material;
        }
        let detour = normal.map_or([0.0; 3], |normal| {
            from_fn(|axis| normal[axis] * added * of_home[axis] / scene.spacing[axis])
        });
        let along = |axis: usize| (1.0 - (probe[axis] - center[axis]).abs()).max(0.0);
        let weight = (0..scene.grid.dimensions).map(along).product::<f64>().max(1e-30);
        Some(Sight { place, home, weight, distance, is_joined: normal.is_none(), detour })
    }

    /// By link: what the neighbor's excess over a node adds to the home's temperature at an offset.
    fn slopes(&mut self, place: Place, home: u16, offset: Point) -> [f64; 6] {
        let mut slopes = [0.0; 6];
        for axis in (0..self.homes.scene.grid.dimensions).filter(|&axis| offset[axis] != 0.0) {
            let (ahead, length) = (2 * axis + usize::from(offset[axis] > 0.0), offset[axis].abs());
            if let Some(slope) = self.slope(place, home, ahead) {
                slopes[ahead] = slope * length;
            } else if let Some(slope) = self.slope(place, home, ahead ^ 1) {
                slopes[ahead ^ 1] = -slope * length;
            }
        }
        slopes
    }

    /// The share of a link's difference by which its flow changes the home's temperature within a cell.
    fn slope(&mut self, place: Place, home: u16, link: usize) -> Option<f64> {
        let (Homes { scene, set, boxes }, axis) = (self.homes, link / 2);
        let ends =
            [(place, link), (neighbor(place, link), link ^ 1)].map(|(at, link)| Some((set.find(at)?, link)));
        let (node, side) = ends[0].or(ends[1])?;
        let (conductance, contents) = (self.links[node].conductances[side], &boxes[node]);
        let of_home =
            |side: usize| contents.part(home).map(|part| part.shared[side]).filter(|&area| area > 0.0);
        let area = of_home(side).or(of_home(side ^ 1));
        let area = area.unwrap_or_else(|| contents.parts.iter().map(|part| part.shared[side]).sum());
        let conductivity = self.conductivity.at(home, scene.position_of(place))[axis];
        let share = conductance * scene.spacing[axis] / (conductivity * area);
        let is_within = ends.iter().flatten().all(|end| boxes[end.0].home == home);
        (share > 0.0 && share.is_finite()).then_some(if is_within { share.min(1.0) } else { share })
    }

    /// For a thin part whose nodes all lie outside it, and which no boundary reads: its temperature at its middle.
    pub fn gauge(&mut self, node: usize) -> Option<Gauge> {
        let (homes, place, contents) = (self.homes, self.homes.set.places[node], &self.homes.boxes[node]);
        let (scene, home) = (homes.scene, contents.part(contents.home)?);
        let is_read = contents.patches.iter().any(|patch| patch.boundary.is_some());
        if contents.is_at_home || contents.fixed_by.is_some() || contents.is_at_anchor || is_read {
            return None;
        }
        let mut around = Region::new(place.map(|index| index - 1..index + 2)).each_cell();
        if around.any(|it| homes.at(it).is_some_and(|other| other.home == home.material && other.is_at_home))
        {
            return None;
        }
        let (mut volume, mut moment) = (home.volume(), home.moment);
        for link in (0..6).filter(|&link| home.shared[link] > 0.0) {
            let other = neighbor(place, link);
            let Some((beside, part)) = homes.at(other).and_then(|it| Some((it, it.part(home.material)?)))
            else {
                continue;
            };
            for (_, share) in homes.keepers(other, beside, part).filter(|keeper| keeper.0 == place) {
                let shift = from_fn(|axis| (other[axis] - place[axis]) as f64 * part.volume());
                volume += share * part.volume();
                moment = sum(moment, sum(part.moment, shift).map(|part| share * part));
            }
        }
        let mut weights = self.slopes(place, home.material, moment.map(|part| part / volume));
        // An extrapolation could invent an extreme, unless a source in the part makes it.
        if !scene.design.has_source(home.material) {
            weights = weights.map(|weight| weight.max(0.0));
        }
        let total = weights.iter().map(|weight| weight.abs()).sum::<f64>().max(1.0);
        Some(Gauge { node: scene.own_node(place)?, weights: weights.map(|weight| weight / total) })
    }
}
