//! From boxes and links to the rows that the assembly takes.

use std::array::from_fn;

use super::Place;
use super::conductivity::Conductivities;
use super::homes::Homes;
use super::links::Links;
use super::node_set::NodeSet;
use super::scene::{SLIVER, Scene, neighbor};
use super::survey::{NODES, NodeBox, Part};
use crate::cut_rows::{CutNode, Face, Rows, Share};
use halite_device::cpu::Pool;

/// A disconnected sliver is left out if its nodes lie at most this far apart.
const SLIVER_SPAN: isize = 2;

struct Body<'a> {
    scene: &'a Scene<'a>,
    set: &'a NodeSet,
    boxes: &'a [NodeBox],
    links: &'a [Links],
}

pub fn gather(
    pool: &Pool,
    scene: &Scene<'_>,
    conductivities: &Conductivities<'_>,
    set: &NodeSet,
    boxes: &[NodeBox],
    links: &[Links],
) -> Rows {
    let body = Body { scene, set, boxes, links };
    let exists = pool.map(boxes.len(), NODES, |node| !boxes[node].parts.is_empty() && !body.is_sliver(node));
    let is_kept = |place: Place| set.find(place).is_some_and(|node| exists[node]);
    let chunks = pool.map(boxes.len().div_ceil(NODES), 1, |chunk| {
        let (mut rows, mut conductivity) = (Rows::default(), conductivities.access());
        for node in (chunk * NODES..boxes.len()).take(NODES) {
            let (place, contents) = (set.places[node], &boxes[node]);
            let row = match exists[node] {
                true => CutNode {
                    place,
                    links: links[node],
                    fixed_by: contents.fixed_by,
                    is_in_void: contents.is_in_void,
                },
                false => CutNode { place, links: [0.0; 6], fixed_by: None, is_in_void: true },
            };
            rows.nodes.extend(scene.images(place).map(|place| CutNode { place, ..row }));
            let shares = contents.parts.iter().flat_map(|part| body.shares(node, part));
            for share in shares.filter(|share| is_kept(share.place)) {
                rows.shares.extend(scene.images(share.place).map(|place| Share { place, ..share }));
            }
            let faces = contents
                .patches
                .iter()
                .filter_map(|it| it.face(scene, &mut conductivity, (set, boxes), place));
            for face in faces.chain(body.touches(node)).filter(|face| is_kept(face.place)) {
                rows.pieces.extend(scene.images(face.place).map(|place| Face { place, ..face }));
            }
        }
        rows
    });
    let design = scene.design;
    let boundaries = (0..design.surfaces.len()).map(|it| scene.figure_of_boundary(it));
    let boundaries = boundaries.chain((0..design.fixed.len()).map(|it| scene.figure_of_region(it)));
    Rows {
        nodes: in_order(chunks.iter().map(|rows| &rows.nodes[..]), |node| node.place),
        shares: in_order(chunks.iter().map(|rows| &rows.shares[..]), |share| share.place),
        pieces: in_order(chunks.iter().map(|rows| &rows.pieces[..]), |face| face.place),
        materials_met: (0..design.materials.len()).filter(|&it| scene.was_met(it)).collect(),
        boundaries_met: boundaries.enumerate().filter(|it| scene.was_met(it.1)).map(|it| it.0).collect(),
        ..Rows::default()
    }
}

/// The sort is stable, so the entries of one place keep the order of the nodes that they came from, on any split.
fn in_order<'a, T: Copy + 'a>(lists: impl Iterator<Item = &'a [T]>, place: impl Fn(&T) -> Place) -> Vec<T> {
    let mut list = lists.collect::<Vec<_>>().concat();
    list.sort_by_key(|entry| {
        let [x, y, z] = place(entry);
        [z, y, x]
    });
    list
}

impl Body<'_> {
    /// Rays may find a corner of a solid in a box, and no way out of it. Its temperature would be undetermined.
    fn is_sliver(&self, node: usize) -> bool {
        let limit = SLIVER * self.scene.grid.cell_volume();
        if self.boxes[node].volume() > limit {
            return false;
        }
        let (mut members, mut volume, mut next) = (vec![(node, self.set.places[node])], 0.0, 0);
        while let Some(&(member, place)) = members.get(next) {
            (volume, next) = (volume + self.boxes[member].volume(), next + 1);
            for link in (0..6).filter(|&link| self.links[member][link] > 0.0) {
                let place = neighbor(place, link);
                let is_near =
                    |other: &Place| (0..3).all(|axis| (other[axis] - place[axis]).abs() <= SLIVER_SPAN);
                match self.set.find(place) {
                    Some(other) if members.iter().any(|member| member.0 == other) => {}
                    Some(other) if volume <= limit && members.iter().all(|it| is_near(&it.1)) => {
                        members.push((other, place))
                    }
                    _ => return false,
                }
            }
        }
        volume <= limit
    }

    /// One for each cell, or one for all if the material is the same in them.
    fn shares(&self, node: usize, part: &Part) -> impl Iterator<Item = Share> {
        let homes = Homes { scene: self.scene, set: self.set, boxes: self.boxes };
        let place = homes.keeper(self.set.places[node], &self.boxes[node], part);
        let (design, mut volumes) = (self.scene.design, part.volumes);
        if design.solid(part.material).is_some_and(|solid| solid.is_uniform(&design.fields)) {
            let first = volumes.iter().position(|&volume| volume > 0.0);
            volumes = from_fn(|octant| if Some(octant) == first { part.volumes.iter().sum() } else { 0.0 });
        }
        (0..8).filter(move |&octant| volumes[octant] > 0.0).map(move |octant| Share {
            place,
            material: part.material,
            cell: self.scene.cell_of_octant(self.set.places[node], octant),
            volume: volumes[octant],
        })
    }

    /// A piece without area for each fixed region that the node touches.
    fn touches(&self, node: usize) -> impl Iterator<Item = Face> {
        let (scene, place) = (self.scene, self.set.places[node]);
        self.boxes[node].regions.iter().map(move |&region| Face {
            place,
            boundary: scene.design.surfaces.len() + usize::from(region),
            cell: scene.cell_at(scene.position_of(place)),
            point: scene.point_at(scene.position_of(place)),
            normal: [0.0; 3],
            area: 0.0,
            depth: 0.0,
        })
    }
}
