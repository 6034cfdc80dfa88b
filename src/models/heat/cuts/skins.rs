//! Thin layers on the surface that store heat behind a contact, and for which no box is left.
//!
//! The nodes just outside the solid below carry such a *skin's* temperature, although they may lie in the void. Each
//! patch of its surface *hangs* from the solid by one of them. That parts R_s in the middle of the skin, where its heat is
//! stored. Volumes follow the patches, so that all of a skin has one time constant.

use super::Place;
use super::conductivity::{Conductivities, Conductivity};
use super::depths::Sounder;
use super::homes::{Homes, Stray};
use super::links::Links;
use super::node_box::{NodeBox, Part};
use super::node_set::NodeSet;
use super::pieces::Patch;
use super::scene::{NODES, Scene, neighbor};
use crate::circuit::Resistor;
use halite_base::Result;
use halite_case::Point;
use halite_case::ray::{difference, dot};
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_numerics::ExactSum;

/// The cosine of the largest angle between a skin's two faces.
const PARALLEL: f64 = 0.9;
/// A patch looks for its nodes up to so many boxes away.
const REACH: usize = 2;
/// A material is refused if more of it finds no room outside.
const MOST_WITHOUT_ROOM: f64 = 0.5;
/// A node whose own box lies in a skin keeps this share of its volume, so that it exists and conducts along the skin.
const KEPT_SHARE: f64 = 0.01;

pub struct Hanger {
    /// A place among the box's patches.
    pub patch: usize,
    pub material: u16,
    /// The patch's area times the skin's thickness, and later its share of the skin's true volume.
    pub volume: f64,
    /// The skin's node, the link from there to the solid below, and the offset to the skin's middle.
    pub place: Place,
    link: usize,
    anchor: Point,
    /// That link's part, and R_s.
    inner: Resistor,
    pub outer: Resistor,
}

/// By box, unless there are none.
pub struct Skins(Vec<Vec<Hanger>>);

/// A patch's skin has no node outside, as the grid ends or another solid lies there. It has this volume.
struct NoRoom(f64);

type Hung = std::result::Result<Option<Hanger>, NoRoom>;

impl Skins {
    /// Collective.
    pub fn find(
        comm: &Comm,
        pool: &Pool,
        homes: Homes<'_>,
        conductivities: &Conductivities<'_>,
        strays: &[Stray],
    ) -> Result<Self> {
        let Homes { scene, set, boxes } = homes;
        if strays.is_empty() {
            return Ok(Self(Vec::new()));
        }
        let stray_of = |material: u16| strays.binary_search_by_key(&material, |stray| stray.material).ok();
        let found = pool.map(boxes.len(), NODES, |node| {
            let patches = boxes[node].patches.iter().enumerate();
            let hang = |patch| hanger(homes, &mut conductivities.access(), set.places[node], patch);
            let skins = patches.filter_map(|it| Some((stray_of(it.1.material())?, hang(it))));
            Vec::from_iter(skins)
        });
        // By stray, three volumes: what finds no room, what hangs, and what the boxes give for that.
        let mut sums = vec![<[ExactSum; 3]>::default(); strays.len()];
        let is_own = |node: &usize| scene.own.contains(set.places[*node]);
        for (stray, hung) in (0..boxes.len()).filter(is_own).flat_map(|node| &found[node]) {
            match hung {
                Err(NoRoom(volume)) => sums[*stray][0].add(*volume),
                Ok(hanger) => sums[*stray][1].add(hanger.as_ref().map_or(0.0, |hanger| hanger.volume)),
            }
        }
        let hangers = |found: Vec<(_, Hung)>| found.into_iter().filter_map(|it| it.1.ok()?).collect();
        let mut skins = Self(found.into_iter().map(hangers).collect());
        for node in (0..boxes.len()).filter(is_own) {
            for (stray, part) in boxes[node].parts.iter().filter_map(|it| Some((stray_of(it.material)?, it)))
            {
                sums[stray][2].add(skins.share_given(homes, node, part) * part.volume());
            }
        }
        let sums = ExactSum::over_ranks(comm, sums.into_flattened());
        let sums = sums.as_chunks::<3>().0;
        if let Some((stray, _)) =
            strays.iter().zip(sums).find(|(it, sums)| sums[0] > MOST_WITHOUT_ROOM * it.volume)
        {
            return Err(stray.refusal(scene));
        }
        for hanger in skins.0.iter_mut().flatten() {
            let [.., hung, given] = sums[stray_of(hanger.material).expect("only strays hang")];
            hanger.volume *= given / hung;
            // On a curved body, the inner face differs from the outer one by twice as much as the middle does.
            hanger.inner.series =
                hanger.inner.series.times((2.0 * given / hung - 1.0).clamp(0.5, 2.0).recip());
        }
        Ok(skins)
    }

    pub fn of(&self, node: usize) -> &[Hanger] {
        self.0.get(node).map_or(&[], |hangers| hangers)
    }

    /// Of a part's volume, what goes to the hangers. It is of a skin if its patches hang, or those of a part next to it.
    pub fn share_given(&self, Homes { scene, set, boxes }: Homes<'_>, node: usize, part: &Part) -> f64 {
        let is_hung = |node: usize| self.of(node).iter().any(|hanger| hanger.material == part.material);
        let goes_on = (0..6).filter(|&link| !self.0.is_empty() && part.shared[link] > 0.0);
        let mut beside = goes_on.filter_map(|link| set.find(neighbor(set.places[node], link)));
        match is_hung(node) || beside.any(is_hung) {
            true if scene.is_alike(boxes[node].home, part.material) => 1.0 - KEPT_SHARE,
            is_skin => is_skin.into(),
        }
    }

    /// Makes the skins the homes of their nodes, and links those to other solids by the hangers alone.
    pub fn hang(&self, scene: &Scene<'_>, set: &NodeSet, boxes: &mut [NodeBox], links: &mut [Links]) {
        let node_at = |place| set.find(place).expect("a hanger's nodes have boxes");
        let homes = Homes { scene, set, boxes };
        let lies_in_skin = |node: usize| {
            boxes[node].part(boxes[node].home).is_some_and(|part| self.share_given(homes, node, part) > 0.0)
        };
        let mut nodes = Vec::from_iter((0..self.0.len()).filter(|&node| lies_in_skin(node)));
        for hanger in self.0.iter().flatten() {
            nodes.push(node_at(hanger.place));
            boxes[node_at(hanger.place)].settle_amid(hanger.material, hanger.anchor);
        }
        for node in nodes {
            let home = boxes[node].home;
            boxes[node].is_at_anchor = true;
            for link in 0..6 {
                let other = set.find(neighbor(set.places[node], link));
                if let Some(other) = other.filter(|&other| !scene.is_alike(boxes[other].home, home)) {
                    links[node].cut(link);
                    links[other].cut(link ^ 1);
                }
            }
        }
        for &Hanger { place, link, inner, .. } in self.0.iter().flatten() {
            links[node_at(place)].add(scene, link, inner);
            links[node_at(neighbor(place, link))].add(scene, link ^ 1, inner);
        }
    }
}

/// `None` where the material is no thin layer on another, or is hardly parted from that.
fn hanger(
    homes: Homes<'_>,
    conductivity: &mut Conductivity<'_>,
    own: Place,
    (number, patch): (usize, &Patch),
) -> Hung {
    let (scene, material, sample) = (homes.scene, patch.material(), &patch.sample);
    let Some(mut sounder) = Sounder::new(homes, conductivity, patch, own) else { return Ok(None) };
    let (line, length) = sounder.line_below();
    let mut layers = line.up_to(length).map(|it| it.0).skip_while(|it| it.material != material);
    let Some(under) = layers.nth(1).filter(|it| scene.is_solid(it.material)) else { return Ok(None) };
    let is_fixed = homes.at(own).is_some_and(|it| it.fixed_by.is_some());
    if -dot(under.normal, sample.normal) < PARALLEL || is_fixed {
        return Ok(None);
    }

    let is_other = |it: &&NodeBox| !it.parts.is_empty() && !scene.is_alike(it.home, material);
    let (outward, mut place) = (sample.face.heading, own);
    for _ in 0..REACH {
        place = match [place, neighbor(place, outward ^ 1)].map(|it| homes.at(it).filter(is_other).is_some())
        {
            [true, _] => neighbor(place, outward),
            [false, false] => neighbor(place, outward ^ 1),
            [false, true] => break,
        };
    }
    let below = neighbor(place, outward ^ 1);
    let Some(base) = homes.at(below).filter(is_other) else { return Ok(None) };
    let outer = sounder.through(material, under.start / 2.0);
    let inner = sounder.down_to(below, base) + outer.times(-1.0);
    if inner.total() <= 0.0 {
        return Ok(None);
    }
    let volume = patch.area * under.start;
    homes.at(place).filter(|it| !is_other(it)).ok_or(NoRoom(volume))?;
    let middle = scene.advanced(sample.position, sample.normal, -under.start / 2.0);
    Ok(Some(Hanger {
        patch: number,
        material,
        volume,
        place,
        link: outward ^ 1,
        anchor: difference(middle, scene.position_of(place)),
        inner: sounder.resistor(inner.times(patch.area.recip())),
        outer: sounder.resistor(outer),
    }))
}
