//! From boxes and links to the rows that the assembly takes.

use std::array::from_fn;

use super::conductivity::{Conductivities, Conductivity};
use super::depths::Sounder;
use super::gauges::Reader;
use super::homes::Homes;
use super::links::Links;
use super::scene::{NODES, SLIVER, neighbor, sum};
use super::skins::{Hanger, Skins};
use crate::boundary_nodes::Piece;
use crate::circuit::{Resistor, Series, Wiring};
use crate::cut_rows::{Branch, CutNode, Rows, Share};
use crate::lists::merged;
use halite_case::ray::unit;
use halite_device::cpu::Pool;

/// A disconnected sliver is left out if its nodes lie at most this far apart.
const SLIVER_SPAN: isize = 2;

struct Body<'a> {
    homes: Homes<'a>,
    links: &'a [Links],
    skins: &'a Skins,
    /// By node.
    exists: Vec<bool>,
}

pub fn gather(
    pool: &Pool,
    homes: Homes<'_>,
    conductivities: &Conductivities<'_>,
    links: &[Links],
    skins: &Skins,
) -> Rows {
    let Homes { scene, boxes, .. } = homes;
    let exists = |node: usize| scene.is_solid(boxes[node].home) && !is_sliver(homes, links, node);
    let body = Body { homes, links, skins, exists: pool.map(boxes.len(), NODES, exists) };
    let reader = || Reader { homes, links, conductivity: conductivities.access() };
    let chunks = pool.map(boxes.len().div_ceil(NODES), 1, |chunk| {
        let (mut rows, mut reader) = (Rows::default(), reader());
        for node in (chunk * NODES..boxes.len()).take(NODES) {
            body.add_row(node, &mut rows);
            body.add_shares(node, &mut rows);
            body.add_pieces(node, &mut reader.conductivity, &mut rows);
            rows.gauges.extend(body.exists[node].then(|| reader.gauge(node)).flatten());
        }
        rows
    });
    // The entries of one node keep the order of the boxes that they came from, on any split.
    Rows {
        nodes: merged(pool, chunks.iter().map(|rows| &rows.nodes), |row| row.node),
        branches: merged(pool, chunks.iter().map(|rows| &rows.branches), |branch| {
            6 * branch.node + branch.link
        }),
        shares: merged(pool, chunks.iter().map(|rows| &rows.shares), |share| share.node),
        pieces: merged(pool, chunks.iter().map(|rows| &rows.pieces), |piece| piece.node),
        depths: merged(pool, chunks.iter().map(|rows| &rows.depths), |depth| depth.0),
        fixed: chunks.iter().flat_map(|rows| &rows.fixed).copied().collect(),
        gauges: chunks.iter().flat_map(|rows| &rows.gauges).copied().collect(),
        taps: reader().taps(),
        materials_met: (0..scene.design.materials.len()).filter(|&it| scene.was_met(it)).collect(),
    }
}

/// Rays may find a corner of a solid in a box, and no way out of it. Its temperature would be undetermined.
fn is_sliver(Homes { scene, set, boxes }: Homes<'_>, links: &[Links], node: usize) -> bool {
    let limit = SLIVER * scene.grid.cell_volume();
    if boxes[node].volume() > limit {
        return false;
    }
    let (mut members, mut volume, mut next) = (vec![(node, set.places[node])], 0.0, 0);
    while let Some(&(member, place)) = members.get(next) {
        (volume, next) = (volume + boxes[member].volume(), next + 1);
        for link in (0..6).filter(|&link| links[member].conductances[link] > 0.0) {
            let place = neighbor(place, link);
            let is_near =
                |other: [isize; 3]| (0..3).all(|axis| (other[axis] - place[axis]).abs() <= SLIVER_SPAN);
            match set.find(place) {
                Some(other) if members.iter().any(|member| member.0 == other) => {}
                Some(other) if volume <= limit && members.iter().all(|it| is_near(it.1)) => {
                    members.push((other, place))
                }
                _ => return false,
            }
        }
    }
    volume <= limit
}

impl Body<'_> {
    /// The offset of the node at a place, if it exists and is the rank's own.
    fn kept(&self, place: [isize; 3]) -> Option<usize> {
        self.homes
            .scene
            .own_node(place)
            .filter(|_| self.homes.set.find(place).is_some_and(|it| self.exists[it]))
    }

    fn add_row(&self, number: usize, rows: &mut Rows) {
        let Homes { scene, set, boxes } = self.homes;
        let (contents, none) = (&boxes[number], Links::default());
        let Links { conductances, branches } = if self.exists[number] { &self.links[number] } else { &none };
        let varies = |link: usize| branches.iter().any(|branch| branch.0 == link && branch.1.series.varies());
        for place in scene.images(set.places[number]) {
            let (node, is_in_void) =
                (scene.stored.index_of(place), contents.is_in_void || !self.exists[number]);
            rows.nodes.push(CutNode { node, links: *conductances, is_in_void });
            let used =
                branches.iter().filter(|it| varies(it.0) && scene.wanted.contains(neighbor(place, it.0)));
            rows.branches.extend(used.map(|&(link, resistor)| Branch { node, link, resistor }));
        }
        rows.fixed.extend(self.kept(set.places[number]).zip(contents.fixed_by));
    }

    /// For each part, one for each cell, or one for all if the material is the same in them.
    fn add_shares(&self, number: usize, rows: &mut Rows) {
        let (homes, Homes { scene, set, boxes }) = (self.homes, self.homes);
        for part in &boxes[number].parts {
            let (material, mut volumes) = (part.material, part.volumes);
            if scene.design.solid(material).is_some_and(|solid| solid.is_uniform(&scene.design.fields)) {
                let first = volumes.iter().position(|&volume| volume > 0.0);
                volumes = from_fn(|octant| if Some(octant) == first { part.volume() } else { 0.0 });
            }
            let rest = 1.0 - self.skins.share_given(homes, number, part);
            for (place, share) in homes.keepers(set.places[number], &boxes[number], part) {
                let Some(node) = self.kept(place).filter(|_| rest > 0.0) else { continue };
                rows.shares.extend((0..8).filter(|&octant| volumes[octant] > 0.0).map(|octant| {
                    let cell = scene.cell_of_octant(set.places[number], octant);
                    Share { node, material, cell, volume: rest * share * volumes[octant] }
                }));
            }
        }
        for &Hanger { patch, material, volume, place, .. } in self.skins.of(number) {
            let cell = boxes[number].patches[patch].sample.face.cell;
            rows.shares.extend(self.kept(place).map(|node| Share { node, material, cell, volume }));
        }
    }

    fn add_pieces(&self, number: usize, conductivity: &mut Conductivity<'_>, rows: &mut Rows) {
        let (scene, own, contents) =
            (self.homes.scene, self.homes.set.places[number], &self.homes.boxes[number]);
        let mut add = |place, piece: Piece, depth: Resistor| {
            let Some(node) = self.kept(place) else { return };
            rows.pieces.push(Piece { node, depth: depth.series.total(), ..piece });
            rows.depths.extend((!scene.has_law.is_empty()).then_some((node, depth)));
        };
        for (n, patch) in contents.patches.iter().enumerate() {
            let Some((boundary, normal)) = patch.boundary.zip(unit(patch.normals)) else { continue };
            let point =
                scene.point_at(sum(scene.position_of(own), patch.offsets.map(|part| part / patch.area)));
            let (cell, area) = (patch.sample.face.cell, patch.area);
            let piece = Piece { boundary, cell, point, normal, area, ..Piece::default() };
            if let Some(hanger) = self.skins.of(number).iter().find(|hanger| hanger.patch == n) {
                add(hanger.place, piece, hanger.outer);
            } else if let Some(mut sounder) = Sounder::new(self.homes, conductivity, patch, own)
                && let Some((place, depth)) = sounder.find_node()
            {
                add(place, piece, sounder.resistor(depth));
            }
        }
        // A fixed region's touch has no area.
        for &region in &contents.regions {
            let piece =
                Piece { boundary: scene.design.surfaces.len() + usize::from(region), ..Piece::default() };
            add(own, piece, Wiring::new(&[]).resistor(Series::default(), piece.normal, piece.point));
        }
    }
}
