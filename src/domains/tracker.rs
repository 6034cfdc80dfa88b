//! Linking each frame's particles to those of the frame before.

use std::array::from_fn;

use super::nearest::Tree;
use super::particles::Particle;
use super::settings::{Instant, Settings};
use super::space::{Point, Space};
use halite_base::{Error, Result};
use halite_device::cpu::Pool;
use halite_grid::{X, Y};

/// The searches that are worth a thread's while.
const GRAIN: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Merge = 1,
    Split = 2,
    Birth = 3,
    Death = 4,
}

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub time: f64,
    pub kind: EventKind,
    pub track: u64,
    /// −1 for none.
    pub partner: i64,
}

/// The end of a track. Checkpoints store it as it lies in memory.
#[repr(C)]
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
struct Head {
    track: u64,
    center: Point,
    arm: Point,
    unwrapped: Point,
}

/// The centers and sub-centers of `heads`, as `place` puts them in the box.
fn tree_of<'a>(space: &'a Space, heads: &[Head], place: &dyn Fn(Point) -> Point) -> Tree<'a> {
    let mut points = Vec::new();
    for (particle, &Head { center, arm, .. }) in heads.iter().enumerate() {
        for side in [0.0, -1.0, 1.0].into_iter().take(if arm == [0.0; 3] { 1 } else { 3 }) {
            points.push((place(from_fn(|axis| center[axis] + side * arm[axis])), particle));
        }
    }
    Tree::new(space, points)
}

pub struct Detection {
    pub time: f64,
    pub label: u32,
    pub particle: Particle,
    /// −1 and NaN if it percolates.
    pub track: i64,
    pub unwrapped: Point,
}

/// What one frame adds to the tables.
#[derive(Default)]
pub struct Entry {
    pub detections: Vec<Detection>,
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
    /// The last frame's.
    strain: f64,
    /// By their last labels.
    heads: Vec<Head>,
}

impl Tracker {
    /// Of tracks, merges and splits.
    pub fn totals(&self) -> [u64; 3] {
        [self.totals.tracks, self.totals.merges, self.totals.splits]
    }

    pub fn link(
        &mut self,
        pool: &Pool,
        particles: &[Particle],
        space: &Space,
        settings: &Settings,
        Instant { time, strain, .. }: Instant,
    ) -> Entry {
        let (range, old) = (settings.search_range, std::mem::take(&mut self.heads));
        let added_strain = strain - std::mem::replace(&mut self.strain, strain);
        let drift = |at: Point| added_strain * (at[Y] - settings.shear_origin);
        let carried = |at: Point| from_fn(|axis| if axis == X { at[X] + drift(at) } else { at[axis] });
        let bounded = particles.iter().filter(|particle| !particle.percolates());
        let mut new: Vec<Head> = bounded
            .map(|&Particle { center, arm, .. }| Head { track: 0, center, arm, unwrapped: center })
            .collect();

        let mut trees: [Tree<'_>; 2] = rayon::join(
            || tree_of(space, &old, &|at| space.wrap(carried(at))),
            || tree_of(space, &new, &|at| space.wrap(at)),
        )
        .into();
        let partners = pair_up(pool, &mut trees, [old.len(), new.len()], range);
        for (head, before) in new.iter_mut().zip(partners) {
            match before.map(|before| &old[before]) {
                Some(before) => {
                    let mut step = space.displacement(carried(before.center), head.center);
                    step[X] += drift(before.center);
                    (head.track, head.unwrapped) =
                        (before.track, from_fn(|axis| before.unwrapped[axis] + step[axis]));
                }
                None => {
                    self.totals.tracks += 1;
                    head.track = self.totals.tracks;
                }
            }
        }
        let events =
            if self.totals.frames > 0 { events(pool, &trees, [&old, &new], range, time) } else { Vec::new() };
        let count = |kind| events.iter().filter(|event| event.kind == kind).count() as u64;
        self.totals.merges += count(EventKind::Merge);
        self.totals.splits += count(EventKind::Split);
        (self.totals.frames, self.totals.time, self.heads) = (self.totals.frames + 1, time, new);

        let mut heads = self.heads.iter().map(|head| (head.track as i64, head.unwrapped));
        let detections = (1..).zip(particles).map(|(label, &particle)| {
            let head = if particle.percolates() { None } else { heads.next() };
            let (track, unwrapped) = head.unwrap_or((-1, [f64::NAN; 3]));
            Detection { time, label, particle, track, unwrapped }
        });
        Entry { detections: detections.collect(), events }
    }

    /// `None` before the first frame.
    pub fn to_bytes(&self) -> Option<Vec<u8>> {
        (self.totals.frames > 0)
            .then(|| [bytemuck::bytes_of(&self.totals), bytemuck::cast_slice(&self.heads)].concat())
    }

    pub fn from_bytes(bytes: &[u8], strain_at: &dyn Fn(f64) -> f64) -> Result<Self> {
        let parts = bytes
            .split_at_checked(size_of::<Totals>())
            .filter(|(_, heads)| heads.len().is_multiple_of(size_of::<Head>()));
        let (totals, heads) = parts.ok_or_else(|| Error::failed("its record of the tracks is cut short"))?;
        let heads = heads.chunks(size_of::<Head>()).map(bytemuck::pod_read_unaligned).collect();
        let totals: Totals = bytemuck::pod_read_unaligned(totals);
        Ok(Self { totals, strain: strain_at(totals.time), heads })
    }
}

/// The old partner of each new particle, when pairs are taken by rising distance.
///
/// A pair is taken that way exactly when its two are each other's nearest among the free. Going from
/// nearest to nearest ends at such a pair, and visits each particle only a few times in all, whatever the
/// range (Murtagh 1983).
fn pair_up(pool: &Pool, trees: &mut [Tree<'_>; 2], [old, new]: [usize; 2], range: f64) -> Vec<Option<usize>> {
    let mut partners = vec![None; new];
    // Most pairs are each other's nearest from the start, and all threads can find those.
    let mutual = |before: usize| {
        let after = trees[1].nearest(&trees[0], before, range, false)?;
        (trees[0].nearest(&trees[1], after, range, false) == Some(before)).then_some([before, after])
    };
    let pairs: Vec<[usize; 2]> = pool.map(old, GRAIN, mutual).into_iter().flatten().collect();
    pairs.iter().for_each(|&[before, after]| partners[after] = Some(before));
    pool.for_chunks(trees, 1, 1, |side, tree| pairs.iter().for_each(|pair| tree[0].take(pair[side])));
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
fn events(pool: &Pool, trees: &[Tree<'_>; 2], heads: [&[Head]; 2], range: f64, time: f64) -> Vec<Event> {
    let kinds = [[EventKind::Death, EventKind::Merge], [EventKind::Birth, EventKind::Split]];
    let of_side = |side: usize| {
        let left: Vec<usize> = (0..heads[side].len()).filter(|&n| trees[side].is_free(n)).collect();
        pool.map(left.len(), GRAIN, |n| {
            let nearest = trees[1 - side].nearest(&trees[side], left[n], range, false);
            let partner = nearest.map_or(-1, |other| heads[1 - side][other].track as i64);
            let kind = kinds[side][usize::from(nearest.is_some())];
            Event { time, kind, track: heads[side][left[n]].track, partner }
        })
    };
    [0, 1].map(of_side).concat()
}
