//! What becomes of the solids that share a box with its home.
//!
//! One that a contact or a poorer solid parts from the home has another temperature, so its volume goes to an *heir*:
//! a node nearby whose home it is. A thin part may have none. If that part is loaded, it becomes the home itself.

use super::Place;
use super::node_set::NodeSet;
use super::scene::{Scene, neighbor};
use super::survey::{NODES, NodeBox, Part};
use halite_base::{Error, Result};
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_grid::Region;
use halite_numerics::ExactSum;

/// This share of a loaded material may lack a node, as the slivers along a slanted contact do.
const MOST_STRAYED: f64 = 0.05;
/// If more of it lies in the boxes of a slanted contact, its own nodes have only slivers, which conduct too little.
const MOST_ASLANT: f64 = 0.5;

#[derive(Clone, Copy)]
pub struct Homes<'a> {
    pub scene: &'a Scene<'a>,
    pub set: &'a NodeSet,
    pub boxes: &'a [NodeBox],
}

/// A material whose load would act on the wrong side of a contact or a layer.
struct Stray {
    material: u16,
    /// The share of a cell that it has in a mean box.
    thickness: f64,
    /// Whether that holds for much of the material, and not only around a small load.
    is_widespread: bool,
}

/// Gives nodes to the thin loaded parts that have none, or refuses the grid. Collective.
pub fn house_loads(
    comm: &Comm,
    pool: &Pool,
    scene: &Scene<'_>,
    (set, boxes): (&NodeSet, &mut [NodeBox]),
    own: &Region,
) -> Result<()> {
    if scene.design.solids().nth(1).is_none() || !can_be_loaded(scene) {
        return Ok(());
    }
    let homes = Homes { scene, set, boxes };
    let strays = Vec::from_iter(homes.strays(comm, pool, own).iter().map(|stray| stray.material));
    if strays.is_empty() {
        return Ok(());
    }
    // Links across a slanted surface count on each home being the best conductor in its box.
    let chosen = pool.map(boxes.len(), NODES, |node| {
        let needs_node = |part: &&Part| {
            strays.binary_search(&part.material).is_ok()
                && boxes[node].is_cut_off(scene, part)
                && !boxes[node].is_aslant(part)
                && homes.root(set.places[node], part).is_none()
        };
        let best = boxes[node].parts.iter().filter(needs_node).max_by(|a, b| a.rank.total_cmp(&b.rank));
        best.map(|part| part.material)
    });
    for (node, home) in chosen.into_iter().enumerate().filter_map(|(node, home)| Some((node, home?))) {
        boxes[node].settle_in(scene, set.places[node], home);
    }
    match (Homes { scene, set, boxes }).strays(comm, pool, own).iter().find(|it| it.is_widespread) {
        // An emulated rank sees only its own part of the body.
        Some(stray) if !comm.is_emulated() => Err(Error::refused(format!(
            "{} is too thin for this grid: it is loaded and lies behind a contact or a poorer conductor, but no \
             node is left to carry its temperature; make the spacing across it at most {:.1e}",
            scene.design.materials[usize::from(stray.material)].entry.label(),
            stray.thickness * scene.least_spacing() / 2.0
        ))),
        _ => Ok(()),
    }
}

fn can_be_loaded(scene: &Scene<'_>) -> bool {
    let design = scene.design;
    let has_flux = design.surfaces.iter().any(|surface| surface.flux.is_some());
    design.solids().any(|(_, it)| !design.fields.is_zero(it.source) || (has_flux && it.capacity.is_some()))
}

impl<'a> Homes<'a> {
    pub fn at(&self, place: Place) -> Option<&'a NodeBox> {
        self.set.find(place).map(|node| &self.boxes[node])
    }

    /// The link through which a part shares the most area with a neighbor whose home it is.
    pub fn root(&self, place: Place, part: &Part) -> Option<usize> {
        let is_home = |link| self.at(neighbor(place, link)).is_some_and(|other| other.home == part.material);
        widest(part, is_home)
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

    /// The node that gets a part's volume.
    pub fn keeper(&self, place: Place, contents: &NodeBox, part: &Part) -> Place {
        let heir = contents.is_parted(self.scene, part).then(|| self.heir(place, part)).flatten();
        self.scene.grid.wrapped(heir.unwrap_or(place))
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
    fn strays(&self, comm: &Comm, pool: &Pool, own: &Region) -> Vec<Stray> {
        let (scene, count) = (self.scene, self.boxes.len());
        let parts = pool.map(count.div_ceil(NODES), 1, |chunk| {
            let nodes =
                (chunk * NODES..count).take(NODES).filter(|&node| own.contains(self.set.places[node]));
            let parts = nodes.flat_map(|node| self.boxes[node].parts.iter().map(move |part| (node, part)));
            let terms = |(node, part): (usize, &Part)| {
                let (contents, volume) = (&self.boxes[node], part.volume());
                if !contents.is_loaded(scene, part.material) {
                    return (part.material, [1.0, volume, 0.0, 0.0, 0.0]);
                }
                let aslant = f64::from(contents.is_cut_off(scene, part) && contents.is_aslant(part)) * volume;
                (part.material, [1.0, volume, volume, self.strayed_volume(node, part), aslant])
            };
            Vec::from_iter(parts.map(terms))
        });
        let mut sums = vec![ExactSum::default(); 5 * scene.design.materials.len()];
        for (material, terms) in parts.into_iter().flatten() {
            sums[5 * usize::from(material)..].iter_mut().zip(terms).for_each(|(sum, term)| sum.add(term));
        }
        let stray = |(sums, material): (&[f64], u16)| {
            let (boxes, volume, loaded, strayed, aslant) = (sums[0], sums[1], sums[2], sums[3], sums[4]);
            let thickness = volume / (boxes * scene.grid.cell_volume());
            let is_widespread = strayed > MOST_STRAYED * volume || aslant > MOST_ASLANT * volume;
            (is_widespread || strayed > MOST_STRAYED * loaded).then_some(Stray {
                material,
                thickness,
                is_widespread,
            })
        };
        ExactSum::over_ranks(comm, sums).chunks(5).zip(0..).filter_map(stray).collect()
    }
}

/// Of the links that are `wanted`, the one through which a part goes on with the most area.
fn widest(part: &Part, wanted: impl Fn(usize) -> bool) -> Option<usize> {
    let links = (0..6).filter(|&link| part.shared[link] > 0.0 && wanted(link));
    links.max_by(|&a, &b| part.shared[a].total_cmp(&part.shared[b]))
}

impl NodeBox {
    /// Whether a contact or a poorer solid may lie between a part and the home.
    fn is_parted(&self, scene: &Scene<'_>, part: &Part) -> bool {
        part.material != self.home
            && (scene.contact(part.material, self.home).is_some_and(|it| it > 0.0)
                || self.parts.iter().any(|other| other.rank < part.rank))
    }

    /// Whether a better conductor than a part ends on a slanted surface here.
    fn is_aslant(&self, part: &Part) -> bool {
        self.parts.iter().any(|other| other.rank > part.rank && other.is_slanted)
    }

    /// Whether a contact or a poorer solid does lie between a part and the home.
    pub fn is_cut_off(&self, scene: &Scene<'_>, part: &Part) -> bool {
        self.is_parted(scene, part) && !self.joints.contains(&[part.material, self.home])
    }

    /// Whether a material has a source, or must store the heat that a flux brings it here.
    pub fn is_loaded(&self, scene: &Scene<'_>, material: u16) -> bool {
        let design = scene.design;
        let has_flux = || {
            let mut patches = self.patches.iter().filter(|patch| patch.material() == material);
            patches.any(|patch| {
                design.surfaces[patch.boundary].flux.is_some_and(|it| !design.fields.is_zero(it))
            })
        };
        let solid = design.solid(material);
        solid.is_some_and(|it| !design.fields.is_zero(it.source) || (it.capacity.is_some() && has_flux()))
    }
}
