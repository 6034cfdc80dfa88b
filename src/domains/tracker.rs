//! Linking each frame's particles to those of the frame before (Crocker and Grier 1995).

use std::array::from_fn;

use num_complex::Complex64;

use super::assignment::{Candidate, assign};
use super::nearest::nearest;
use super::particles::Particle;
use super::settings::{Instant, Settings};
use super::space::{Point, Space};
use super::tree::Tree;
use halite_base::{Error, Result};
use halite_device::cpu::Pool;
use halite_grid::{X, Y};

/// The searches that are worth a thread's while.
const GRAIN: usize = 64;
/// An old particle may be linked to this many of the nearest new ones.
const CANDIDATES: usize = 10;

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

impl Head {
    /// Its center and any sub-centers.
    fn anchors(&self) -> impl Iterator<Item = Point> {
        let sides = [0.0, -1.0, 1.0].into_iter().take(if self.arm == [0.0; 3] { 1 } else { 3 });
        sides.map(|side| from_fn(|axis| self.center[axis] + side * self.arm[axis]))
    }
}

/// The anchors of `heads`, as `place` puts them in the box.
fn tree_of(heads: &[Head], place: impl Fn(Point) -> Point) -> Tree {
    let mut sites = Vec::with_capacity(heads.len());
    for (particle, head) in heads.iter().enumerate() {
        sites.extend(head.anchors().map(|anchor| (place(anchor), particle)));
    }
    Tree::new(sites)
}

pub struct Detection {
    pub time: f64,
    pub label: u32,
    pub particle: Particle,
    /// −1 and NaN if it percolates.
    pub track: i64,
    pub unwrapped: Point,
    pub order: Order,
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

        let (place_old, place_new) = (|at| space.wrap(carried(at)), |at| space.wrap(at));
        let (old_tree, new_tree) = rayon::join(|| tree_of(&old, place_old), || tree_of(&new, place_new));
        let candidates = pool.map(old.len(), GRAIN, |n| {
            nearest(space, &new_tree, old[n].anchors().map(place_old), range, CANDIDATES)
        });
        let partners = assign(&candidates, new.len(), range * range);
        for (head, &before) in new.iter_mut().zip(&partners) {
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
        let sources = |head: &Head| nearest(space, &old_tree, head.anchors().map(place_new), range, 1);
        let events = match self.totals.frames {
            0 => Vec::new(),
            _ => events(pool, [&old, &new], &partners, &candidates, &sources, time),
        };
        let count = |kind| events.iter().filter(|event| event.kind == kind).count() as u64;
        self.totals.merges += count(EventKind::Merge);
        self.totals.splits += count(EventKind::Split);
        (self.totals.frames, self.totals.time, self.heads) = (self.totals.frames + 1, time, new);

        let mut heads = self.heads.iter().map(|head| (head.track as i64, head.unwrapped));
        let detections = (1..).zip(particles).map(|(label, &particle)| {
            let head = if particle.percolates() { None } else { heads.next() };
            let (track, unwrapped) = head.unwrap_or((-1, [f64::NAN; 3]));
            Detection { time, label, particle, track, unwrapped, order: Order::LEFT_OUT }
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

/// Of the old particles that are left over, and then of the new ones. `sources` finds a new one's nearest.
fn events(
    pool: &Pool,
    [old, new]: [&[Head]; 2],
    partners: &[Option<usize>],
    candidates: &[Vec<Candidate>],
    sources: &(dyn Fn(&Head) -> Vec<Candidate> + Sync),
    time: f64,
) -> Vec<Event> {
    let event = |head: &Head, nearest: &[Candidate], others: &[Head], [alone, near]: [EventKind; 2]| {
        let (kind, partner) =
            nearest.first().map_or((alone, -1), |first| (near, others[first.index].track as i64));
        Event { time, kind, track: head.track, partner }
    };
    let mut is_linked = vec![false; old.len()];
    partners.iter().flatten().for_each(|&before| is_linked[before] = true);
    let ended = (0..old.len()).filter(|&n| !is_linked[n]);
    let ended = ended.map(|n| event(&old[n], &candidates[n], new, [EventKind::Death, EventKind::Merge]));
    let started: Vec<&Head> = (0..new.len()).filter(|&n| partners[n].is_none()).map(|n| &new[n]).collect();
    let started = pool.map(started.len(), GRAIN, |n| {
        event(started[n], &sources(started[n]), old, [EventKind::Birth, EventKind::Split])
    });
    ended.chain(started).collect()
}

/// A particle's place among its neighbors in a plane, as `order.rs` measures it.
#[derive(Clone, Copy, Debug)]
pub struct Order {
    pub neighbors: u32,
    pub psi6: Complex64,
}

impl Order {
    /// Of a particle that percolates, or whose cell meets a wall.
    pub const LEFT_OUT: Self = Self { neighbors: 0, psi6: Complex64::new(f64::NAN, f64::NAN) };

    pub fn modulus(&self) -> f64 {
        self.psi6.norm_sqr().sqrt()
    }
}
