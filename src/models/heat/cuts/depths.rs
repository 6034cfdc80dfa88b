//! The resistance R_s between a patch of the surface and a node.

use std::array::from_fn;

use super::Place;
use super::conductivity::{Conductivity, rank, resistivity};
use super::homes::Homes;
use super::line::Line;
use super::node_box::NodeBox;
use super::pieces::Patch;
use super::scene::{neighbor, sum};
use crate::case_fields::point_of;
use crate::circuit::{Resistor, Series, Wiring};
use halite_case::Point;
use halite_case::ray::{difference, dot, unit};

/// A piece looks for its node's home this many cells below it.
const DEPTH_CELLS: f64 = 2.0;
/// With unknowns in cells, a surface of given temperature lies at least this many cells from its node.
const LEAST_DEPTH: f64 = 0.05;
/// A piece that leaves a coat tries this many depths for a better home.
const DEPTHS_TRIED: u32 = 16;

/// Looks down from one patch.
pub struct Sounder<'a, 'b> {
    homes: Homes<'a>,
    conductivity: &'a mut Conductivity<'b>,
    wiring: Wiring<'a>,
    patch: &'a Patch,
    /// Of the node whose box holds the patch.
    place: Place,
    normal: Point,
}

impl<'a, 'b> Sounder<'a, 'b> {
    /// `None` for a patch that has no area.
    pub fn new(
        homes: Homes<'a>,
        conductivity: &'a mut Conductivity<'b>,
        patch: &'a Patch,
        place: Place,
    ) -> Option<Self> {
        let wiring = Wiring::new(&homes.scene.has_law);
        Some(Self { homes, conductivity, wiring, patch, place, normal: unit(patch.normals)? })
    }

    /// The node that gets the patch, and R_s.
    pub fn find_node(&mut self) -> Option<(Place, Series)> {
        let (scene, own) = (self.homes.scene, self.homes.at(self.place)?);
        if scene.fixes_nodes(self.patch.boundary?) {
            return Some((self.place, Series::default()));
        }
        let (place, node) = self.better_node(own).or_else(|| self.heir(own)).unwrap_or((self.place, own));
        let depth = self.down_to(place, node);
        let least = self.through(node.home, LEAST_DEPTH * scene.least_spacing());
        let is_held = scene.design.surfaces[self.patch.boundary?].temperature.is_some();
        Some((place, if is_held && depth.total() < least.total() { least } else { depth }))
    }

    pub fn resistor(&self, series: Series) -> Resistor {
        let point = point_of(&self.homes.scene.grid.case_cells(), self.patch.sample.face.cell);
        self.wiring.resistor(series, self.normal, point)
    }

    /// That of a length of a material along the normal.
    pub fn through(&mut self, material: u16, length: f64) -> Series {
        let conductivity = self.conductivity.in_cell(material, self.patch.sample.face.cell);
        self.wiring.series(material, length * resistivity(conductivity, self.normal))
    }

    /// To any node nearby.
    pub fn down_to(&mut self, place: Place, node: &NodeBox) -> Series {
        let (patch, moved) = (self.patch, from_fn(|axis| (self.place[axis] - place[axis]) as f64));
        let moved = difference(moved, node.shift());
        let below = patch.depths / patch.area + dot(self.normal, self.homes.scene.lengths(moved));
        let is_layered = node.parts.len() > 1 || node.home != patch.material();
        match is_layered.then(|| self.layers_above_home(place, node)).flatten() {
            Some(layers) => self.through(node.home, below) + layers,
            None => self.through(patch.material(), below),
        }
    }

    /// What lies under the patch, and for what length.
    pub fn line_below(&self) -> (Line, f64) {
        let (scene, sample) = (self.homes.scene, &self.patch.sample);
        let cells = (0..3).map(|axis| sample.normal[axis].abs() / scene.spacing[axis]).fold(0.0, f64::max);
        let (inward, length) = (sample.normal.map(|part| -part), DEPTH_CELLS / cells);
        (Line::across(scene, sample.position, inward, length), length)
    }

    /// A solid that is cut off from the home takes its patches along, unless the home lies under them.
    fn heir(&mut self, own: &NodeBox) -> Option<(Place, &'a NodeBox)> {
        let part = own.part(self.patch.material()).filter(|part| own.is_cut_off(self.homes.scene, part))?;
        let place = neighbor(self.place, self.homes.root(self.place, part)?);
        self.layers_above_home(self.place, own).is_none().then_some((place, self.homes.at(place)?))
    }

    /// A node outside a thin coat leaves its pieces to the first node with the better conductor under the coat.
    fn better_node(&mut self, node: &NodeBox) -> Option<(Place, &'a NodeBox)> {
        let (homes, scene, patch) = (self.homes, self.homes.scene, self.patch);
        if patch.depths >= 0.0 || !scene.may_be_layered(self.place) {
            return None;
        }
        let (start, inward) = (patch.sample.position, patch.sample.normal.map(|part| -part));
        let ((line, _), cell) = (self.line_below(), scene.least_spacing());
        let mut rank_at = |material, position| rank(self.conductivity.at(material, position));
        // A loaded part behind a contact or a poorer layer has a temperature of its own, which its surface must see.
        let flux = scene.design.surfaces[patch.boundary?].flux;
        let has_flux = flux.is_some_and(|it| !scene.design.fields.is_zero(it));
        if node.home == patch.material() && (has_flux || scene.design.needs_node(node.home)) {
            let mut materials = line.up_to(cell).map(|it| it.0.material);
            let under = materials.find(|&it| it != node.home && scene.is_solid(it))?;
            let is_parted = scene.contact(node.home, under).is_some_and(|it| it > 0.0);
            if is_parted || rank_at(under, start) < rank_at(node.home, start) {
                return None;
            }
        }
        let mut is_better = |material, position| rank_at(material, position) > rank_at(node.home, position);
        let (under, _) = line.up_to(cell).find(|(stretch, end)| {
            is_better(stretch.material, scene.advanced(start, inward, stretch.start.midpoint(*end)))
        })?;
        (0..=DEPTHS_TRIED).find_map(|step| {
            let deeper = cell * (f64::from(step) / f64::from(DEPTHS_TRIED)).max(1e-4);
            let position = scene.advanced(start, inward, under.start + deeper);
            let half = if scene.grid.on_nodes { 0.5 } else { 0.0 };
            let place = position.map(|at| (at + half).floor() as isize);
            let other = homes.at(place)?;
            is_better(other.home, position).then_some((place, other))
        })
    }

    /// What other solids and contacts add to the home's resistance, from the surface down to the home's last layer
    /// above the node's anchor, or else to its first. There is none if the home does not lie below.
    fn layers_above_home(&mut self, place: Place, node: &NodeBox) -> Option<Series> {
        let (scene, sample) = (self.homes.scene, &self.patch.sample);
        let (start, inward) = (sample.position, sample.normal.map(|part| -part));
        let anchor = sum(scene.position_of(place), node.anchor);
        let level = dot(inward, scene.lengths(difference(anchor, start)));
        let (mut added, mut above_home, mut before) = (Series::default(), None, None);
        let (line, length) = self.line_below();
        for (stretch, end) in line.up_to(length) {
            if above_home.is_some() && stretch.start >= level {
                break;
            }
            let contact = before.and_then(|before| scene.contact(before, stretch.material));
            added = added + Series::constant(contact.unwrap_or(0.0));
            if scene.is_alike(stretch.material, node.home) {
                above_home = Some(added);
            } else if scene.is_solid(stretch.material) {
                let middle = scene.advanced(start, inward, stretch.start.midpoint(end));
                for (material, length) in
                    [(stretch.material, end - stretch.start), (node.home, stretch.start - end)]
                {
                    let resistivity = resistivity(self.conductivity.at(material, middle), inward);
                    added = added + self.wiring.series(material, length * resistivity);
                }
            }
            before = Some(stretch.material);
        }
        above_home
    }
}
