//! What becomes of the solids that share a box with its home.
//!
//! One that a contact or a poorer solid parts from the home has another temperature, so its volume goes to its *heirs*:
//! nodes nearby whose home it is. A thin part may have none. If that part makes or stores heat, it becomes the home
//! itself. Where even that fails, one that only stores heat becomes a skin (`skins.rs`).

use std::array::from_fn;

use super::Place;
use super::node_box::{NodeBox, Part};
use super::node_set::NodeSet;
use super::scene::{NODES, Scene, neighbor};
use halite_base::{Error, Result};
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_numerics::ExactSum;

/// This share of a material may lack a node, as the slivers along a slanted contact do.
const MOST_STRAYED: f64 = 0.05;
/// If more of it lies in the boxes of a slanted contact, its own nodes have only slivers, which conduct too little.
const MOST_ASLANT: f64 = 0.5;

#[derive(Clone, Copy)]
pub struct Homes<'a> {
    pub scene: &'a Scene<'a>,
    pub set: &'a NodeSet,
    pub boxes: &'a [NodeBox],
}

/// A material whose heat would lie on the wrong side of a contact or a layer.
pub struct Stray {
    pub material: u16,
    /// In the boxes beside cuts, and the share of a cell that it has in a mean one.
    pub volume: f64,
    thickness: f64,
}

impl Stray {
    pub fn refusal(&self, scene: &Scene<'_>) -> Error {
        Error::refused(format!(
            "{} is too thin for this grid: it makes or stores heat behind a contact or a poorer conductor, but no \
             node is left to carry its temperature; make the spacing across it at most {:.1e}",
            scene.design.materials[usize::from(self.material)].entry.label(),
            self.thickness * scene.least_spacing() / 2.0
        ))
    }
}

/// Gives nodes to the thin parts that need them, and returns those for which that fails. Collective.
pub fn house_thin_parts(
    comm: &Comm,
    pool: &Pool,
    scene: &Scene<'_>,
    set: &NodeSet,
    boxes: &mut [NodeBox],
) -> Result<Vec<Stray>> {
    let design = scene.design;
    // An emulated rank sees only its own part of the body.
    if comm.is_emulated()
        || !scene.has_partings()
        || !design.solids().any(|it| design.needs_node(it.0 as u16))
    {
        return Ok(Vec::new());
    }
    let homes = Homes { scene, set, boxes };
    let strays = homes.strays(comm, pool);
    if strays.is_empty() {
        return Ok(strays);
    }
    let is_among =
        |strays: &[Stray], material| strays.binary_search_by_key(&material, |it| it.material).is_ok();
    // Links across a slanted surface count on each home being the best conductor in its box.
    let chosen = pool.map(boxes.len(), NODES, |node| {
        let needs_node = |part: &&Part| {
            is_among(&strays, part.material)
                && boxes[node].is_cut_off(scene, part)
                && !boxes[node].is_aslant(part)
                && homes.root(set.places[node], part).is_none()
        };
        let best = boxes[node].parts.iter().filter(needs_node).max_by(|a, b| a.rank.total_cmp(&b.rank));
        best.map(|part| (node, boxes[node].home, part.material, part.moment.map(|it| it / part.volume())))
    });
    for &(node, _, new, middle) in chosen.iter().flatten() {
        boxes[node].settle_amid(new, middle);
    }
    let strays = (Homes { scene, set, boxes }).strays(comm, pool);
    if let Some(stray) = strays.iter().find(|stray| design.has_source(stray.material)) {
        return Err(stray.refusal(scene));
    }
    for &(node, old, ..) in chosen.iter().flatten().filter(|(_, _, new, _)| is_among(&strays, *new)) {
        boxes[node].settle_in(scene, set.places[node], old);
    }
    Ok(strays)
}

impl<'a> Homes<'a> {
    pub fn at(&self, place: Place) -> Option<&'a NodeBox> {
        self.set.find(place).map(|node| &self.boxes[node])
    }

    /// The link through which a part shares the most area with a neighbor whose home it is.
    pub fn root(&self, place: Place, part: &Part) -> Option<usize> {
        widest(part, |link| self.has_home(place, link, part))
    }

    fn has_home(&self, place: Place, link: usize, part: &Part) -> bool {
        self.at(neighbor(place, link)).is_some_and(|other| self.scene.is_alike(other.home, part.material))
    }

    /// The nearest node whose home a part is. Beside a slanted surface, the way there may lead through another box.
    fn heir(&self, place: Place, part: &Part) -> Option<Place> {
        let onward = |link| {
            let next = neighbor(place, link);
            Some(neighbor(next, self.root(next, self.at(next)?.part(part.material)?)?))
        };
        let near = self.root(place, part).map(|link| neighbor(place, link));
        near.or_else(|| onward(widest(part, |link| onward(link).is_some())?))
    }

    /// The nodes that get a part's volume, each with its share. One heir alone would move it along a slanted surface.
    pub fn keepers(
        &self,
        place: Place,
        contents: &NodeBox,
        part: &Part,
    ) -> impl Iterator<Item = (Place, f64)> {
        let is_parted = contents.is_parted(self.scene, part);
        let areas: [f64; 6] =
            from_fn(
                |link| if is_parted && self.has_home(place, link, part) { part.shared[link] } else { 0.0 },
            );
        let total: f64 = areas.iter().sum();
        let lone =
            (total == 0.0).then(|| is_parted.then(|| self.heir(place, part)).flatten().unwrap_or(place));
        let heirs = (0..6).filter(move |&link| areas[link] > 0.0);
        heirs.map(move |link| (neighbor(place, link), areas[link] / total)).chain(lone.map(|it| (it, 1.0)))
    }

    /// How much of a part has no node of its own, or has one only by leaving a better conductor without any.
    fn strayed_volume(&self, node: usize, part: &Part) -> f64 {
        let (place, contents) = (self.set.places[node], &self.boxes[node]);
        let is_stray =
            |part: &Part| contents.is_cut_off(self.scene, part) && self.heir(place, part).is_none();
        if part.material != contents.home {
            return if is_stray(part) { part.volume() } else { 0.0 };
        }
        let displaced = contents.parts.iter().filter(|other| other.rank >= part.rank && is_stray(other));
        displaced.map(|other| other.volume() * other.rank / part.rank).sum::<f64>().min(part.volume())
    }

    /// In the order of their materials. Collective.
    fn strays(&self, comm: &Comm, pool: &Pool) -> Vec<Stray> {
        let (scene, count) = (self.scene, self.boxes.len());
        let parts = pool.map(count.div_ceil(NODES), 1, |chunk| {
            let nodes =
                (chunk * NODES..count).take(NODES).filter(|&node| scene.own.contains(self.set.places[node]));
            let parts = nodes.flat_map(|node| self.boxes[node].parts.iter().map(move |part| (node, part)));
            let terms = |(node, part): (usize, &Part)| {
                let (contents, volume) = (&self.boxes[node], part.volume());
                let aslant = f64::from(contents.is_cut_off(scene, part) && contents.is_aslant(part)) * volume;
                (part.material, [1.0, volume, self.strayed_volume(node, part), aslant])
            };
            Vec::from_iter(parts.filter(|(_, part)| scene.design.needs_node(part.material)).map(terms))
        });
        let mut sums = vec![ExactSum::default(); 4 * scene.design.materials.len()];
        for (material, terms) in parts.into_iter().flatten() {
            sums[4 * usize::from(material)..].iter_mut().zip(terms).for_each(|(sum, term)| sum.add(term));
        }
        let stray = |(&[boxes, volume, strayed, aslant], material): (&[f64; 4], u16)| {
            let thickness = volume / (boxes * scene.grid.cell_volume());
            let is_stray = strayed > MOST_STRAYED * volume || aslant > MOST_ASLANT * volume;
            is_stray.then_some(Stray { material, volume, thickness })
        };
        ExactSum::over_ranks(comm, sums).as_chunks().0.iter().zip(0..).filter_map(stray).collect()
    }
}

/// Of the links that are `wanted`, the one through which a part goes on with the most area.
fn widest(part: &Part, wanted: impl Fn(usize) -> bool) -> Option<usize> {
    let links = (0..6).filter(|&link| part.shared[link] > 0.0 && wanted(link));
    links.max_by(|&a, &b| part.shared[a].total_cmp(&part.shared[b]))
}
