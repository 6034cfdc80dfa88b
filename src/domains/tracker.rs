//! Linking each frame's particles to those of the frame before.

use std::array::from_fn;

use rayon::prelude::*;

use super::Settings;
use super::nearest::Tree;
use super::particles::Particle;
use super::space::{Point, Space};
use halite_base::{Error, Result};
use halite_grid::{X, Y};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Merge = 1,
    Split = 2,
    Birth = 3,
    Death = 4,
}

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub kind: EventKind,
    pub track: u64,
    pub partner: Option<u64>,
}

/// The end of a track. Checkpoints store it as it lies in memory.
#[repr(C)]
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Head {
    pub track: u64,
    center: Point,
    arm: Point,
    pub unwrapped: Point,
}

impl Head {
    fn anchors(&self) -> impl Iterator<Item = Point> + use<> {
        let Self { center, arm, .. } = *self;
        let sides = [0.0, -1.0, 1.0].into_iter().take(if arm == [0.0; 3] { 1 } else { 3 });
        sides.map(move |side| from_fn(|axis| center[axis] + side * arm[axis]))
    }
}

/// What one frame adds to the tables.
#[derive(Default)]
pub struct Entry {
    pub time: f64,
    /// By label. One that percolates has no track.
    pub detections: Vec<(Particle, Option<Head>)>,
    pub events: Vec<Event>,
}

/// Stored as `Head` is.
#[repr(C)]
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
struct Totals {
    frames: u64,
    tracks: u64,
    merges: u64,
    splits: u64,
    /// The last frame's.
    time: f64,
}

#[derive(Default)]
pub struct Tracker {
    totals: Totals,
    /// By their last labels.
    heads: Vec<Head>,
}

impl Tracker {
    /// Of tracks, merges and splits.
    pub fn totals(&self) -> [u64; 3] {
        [self.totals.tracks, self.totals.merges, self.totals.splits]
    }

    pub fn link(&mut self, particles: Vec<Particle>, space: &Space, settings: &Settings, time: f64) -> Entry {
        let (shear, range, old) = (settings.shear, settings.search_range, std::mem::take(&mut self.heads));
        let strain = shear.rate * (time.max(shear.start) - self.totals.time.max(shear.start));
        let drift = |at: Point| strain * (at[Y] - shear.origin);
        let carried = |at: Point| from_fn(|axis| if axis == X { at[X] + drift(at) } else { at[axis] });
        let bounded = particles.iter().filter(|particle| !particle.percolates());
        let mut new: Vec<Head> = bounded
            .map(|&Particle { center, arm, .. }| Head { track: 0, center, arm, unwrapped: center })
            .collect();

        let mut trees: [Tree<'_>; 2] = rayon::join(
            || Tree::new(space, old.iter().map(|head| head.anchors().map(|at| space.wrap(carried(at))))),
            || Tree::new(space, new.iter().map(|head| head.anchors().map(|at| space.wrap(at)))),
        )
        .into();
        let partners = pair_up(&mut trees, [old.len(), new.len()], range);
        for (head, before) in new.iter_mut().zip(partners) {
            match before.map(|before| &old[before]) {
                Some(before) => {
                    let mut way = space.way(carried(before.center), head.center);
                    way[X] += drift(before.center);
                    (head.track, head.unwrapped) =
                        (before.track, from_fn(|axis| before.unwrapped[axis] + way[axis]));
                }
                None => {
                    self.totals.tracks += 1;
                    head.track = self.totals.tracks;
                }
            }
        }
        let events = if self.totals.frames > 0 { events(&trees, [&old, &new], range) } else { Vec::new() };
        let count = |kind| events.iter().filter(|event| event.kind == kind).count() as u64;
        self.totals.merges += count(EventKind::Merge);
        self.totals.splits += count(EventKind::Split);
        (self.totals.frames, self.totals.time, self.heads) = (self.totals.frames + 1, time, new);

        let mut heads = self.heads.iter().copied();
        let detections = particles
            .into_iter()
            .map(|particle| (particle, if particle.percolates() { None } else { heads.next() }));
        Entry { time, detections: detections.collect(), events }
    }

    /// `None` before the first frame.
    pub fn to_bytes(&self) -> Option<Vec<u8>> {
        (self.totals.frames > 0)
            .then(|| [bytemuck::bytes_of(&self.totals), bytemuck::cast_slice(&self.heads)].concat())
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let parts = bytes
            .split_at_checked(size_of::<Totals>())
            .filter(|(_, heads)| heads.len().is_multiple_of(size_of::<Head>()));
        let (totals, heads) = parts.ok_or_else(|| Error::failed("its record of the tracks is cut short"))?;
        let heads = heads.chunks(size_of::<Head>()).map(bytemuck::pod_read_unaligned).collect();
        Ok(Self { totals: bytemuck::pod_read_unaligned(totals), heads })
    }
}

/// The old partner of each new particle, when pairs are taken by rising distance.
///
/// A pair is taken that way exactly when its two are each other's nearest among the free. Going from
/// nearest to nearest ends at such a pair, and visits each particle only a few times in all, whatever the
/// range (Murtagh 1983).
fn pair_up(trees: &mut [Tree<'_>; 2], [old, new]: [usize; 2], range: f64) -> Vec<Option<usize>> {
    let mut partners = vec![None; new];
    // Most pairs are each other's nearest from the start, and all threads can find those.
    let mutual = |before: usize| {
        let after = trees[1].nearest(&trees[0], before, range, false)?;
        (trees[0].nearest(&trees[1], after, range, false) == Some(before)).then_some([before, after])
    };
    let pairs: Vec<[usize; 2]> = (0..old).into_par_iter().filter_map(mutual).collect();
    pairs.iter().for_each(|&[before, after]| partners[after] = Some(before));
    trees
        .par_iter_mut()
        .enumerate()
        .for_each(|(side, tree)| pairs.iter().for_each(|pair| tree.take(pair[side])));
    // Old and new particles in turn.
    let mut chain = Vec::new();
    for start in 0..old {
        chain.extend(trees[0].is_free(start).then_some(start));
        while let Some(&last) = chain.last() {
            let side = (chain.len() - 1) % 2;
            match trees[1 - side].nearest(&trees[side], last, range, true) {
                Some(nearest) if chain.iter().nth_back(1) == Some(&nearest) => {
                    let [before, after] = if side == 0 { [last, nearest] } else { [nearest, last] };
                    trees[0].take(before);
                    trees[1].take(after);
                    partners[after] = Some(before);
                    chain.truncate(chain.len() - 2);
                }
                Some(nearest) => chain.push(nearest),
                None => drop(chain.pop()),
            }
        }
    }
    partners
}

/// Of the old particles that are left over, and then of the new ones.
fn events(trees: &[Tree<'_>; 2], heads: [&[Head]; 2], range: f64) -> Vec<Event> {
    let kinds = [[EventKind::Death, EventKind::Merge], [EventKind::Birth, EventKind::Split]];
    let of_side = |side: usize| {
        heads[side].par_iter().enumerate().filter(move |&(n, _)| trees[side].is_free(n)).map(
            move |(n, head)| {
                let partner = trees[1 - side]
                    .nearest(&trees[side], n, range, false)
                    .map(|other| heads[1 - side][other].track);
                Event { kind: kinds[side][usize::from(partner.is_some())], track: head.track, partner }
            },
        )
    };
    of_side(0).chain(of_side(1)).collect()
}
