//! Halos between the CPU ranks of one node. A rank packs into memory that its neighbors read as they unpack.
//!
//! MPI would copy each message once more, and move it only while both ranks are inside a call.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use super::plan::{Link, Plan};
use halite_comm::Comm;
use halite_device::Real;
use halite_device::cpu::SharedMemory;
use halite_grid::BoxCopy;

/// With `never`, all halos between CPU ranks go through MPI.
const VARIABLE: &str = "HALITE_SHARED_HALOS";
/// Each counter has cache lines of its own, and the values follow them.
const COUNTER_BYTES: usize = 128;
const HEAD_BYTES: usize = 2 * COUNTER_BYTES;
/// After so many looks at a counter, a rank offers its core to others between looks.
const SPINS: u32 = 200;

/// The exchanges that an outbox's owner has got through.
#[derive(Clone, Copy)]
enum Counter {
    Packed,
    Unpacked,
}

/// Only its owner writes to it.
struct Outbox<T> {
    memory: SharedMemory,
    values: PhantomData<T>,
}

impl<T: Real> Outbox<T> {
    fn of(memory: SharedMemory) -> Self {
        assert!(memory.bytes() >= HEAD_BYTES);
        Self { memory, values: PhantomData }
    }

    fn counter(&self, counter: Counter) -> &AtomicU64 {
        // SAFETY: the head is mapped and aligned, and all processes reach it through atomics alone.
        unsafe { AtomicU64::from_ptr(self.memory.address().add(counter as usize * COUNTER_BYTES).cast()) }
    }

    fn has_reached(&self, counter: Counter, exchange: u64) -> bool {
        // Only a relaxed load is promised to work on memory that is mapped for reading.
        let has_reached = self.counter(counter).load(Ordering::Relaxed) >= exchange;
        std::sync::atomic::fence(Ordering::Acquire);
        has_reached
    }

    fn values(&self) -> *mut [T] {
        let length = (self.memory.bytes() - HEAD_BYTES) / size_of::<T>();
        std::ptr::slice_from_raw_parts_mut(self.memory.address().wrapping_add(HEAD_BYTES).cast(), length)
    }
}

struct Neighbor<T> {
    rank: usize,
    outbox: Outbox<T>,
    /// From its outbox to this rank's field.
    unpack: Vec<BoxCopy>,
}

pub struct SharedLinks<T> {
    outbox: Outbox<T>,
    pack: Vec<BoxCopy>,
    neighbors: Vec<Neighbor<T>>,
    /// Those that have been packed.
    exchanges: u64,
}

impl<T: Real> SharedLinks<T> {
    /// The links of a plan that stay on the node. `None` if there are none, or if any of its ranks cannot share memory.
    /// Collective.
    pub fn open(comm: &Comm, plan: &Plan) -> Option<Self> {
        let node = comm.node();
        let is_wanted = !std::env::var(VARIABLE).is_ok_and(|value| value == "never");
        let bytes = HEAD_BYTES + plan.outbox_length() * size_of::<T>();
        let (memory, offer) = is_wanted.then(|| SharedMemory::create(bytes).ok()).flatten().unzip();
        let starts: Vec<_> = plan.links.iter().map(|link| (link.rank, link.send.start)).collect();
        let offers =
            node.all_gather((comm.rank(), offer.as_ref().map(|offer| offer.address.clone()), starts));

        let (mut pack, mut neighbors, mut has_failed) = (Vec::new(), Vec::new(), memory.is_none());
        for Link { rank, send, receive } in &plan.links {
            let Some((_, address, starts)) = offers.iter().find(|offer| offer.0 == *rank) else { continue };
            let Some(theirs) = address.as_ref().and_then(|address| SharedMemory::open(address).ok()) else {
                has_failed = true;
                break;
            };
            let start = starts.iter().find(|start| start.0 == comm.rank()).map_or(0, |start| start.1);
            let mut unpack = plan.unpacking(receive);
            unpack.iter_mut().for_each(|copy| copy.from.start = copy.from.start - receive.start + start);
            neighbors.push(Neighbor { rank: *rank, outbox: Outbox::of(theirs), unpack });
            pack.extend(plan.packing(send));
        }
        // Each offer lives until here, when all have been opened.
        let works = node.max([has_failed.into()]) == [0] && !neighbors.is_empty();
        memory.filter(|_| works).map(|memory| Self {
            outbox: Outbox::of(memory),
            pack,
            neighbors,
            exchanges: 0,
        })
    }

    pub fn carries(&self, rank: usize) -> bool {
        self.neighbors.iter().any(|neighbor| neighbor.rank == rank)
    }

    /// `wait` returns once the condition that it is given holds.
    pub fn send(&mut self, field: &[T], mut wait: impl FnMut(usize, &dyn Fn() -> bool)) {
        for Neighbor { rank, outbox, .. } in &self.neighbors {
            wait(*rank, &|| outbox.has_reached(Counter::Unpacked, self.exchanges));
        }
        // SAFETY: every neighbor has unpacked the last exchange, and reads again only after the counter below.
        let values = unsafe { &mut *self.outbox.values() };
        self.pack.iter().for_each(|copy| copy.between(field, values));
        self.exchanges += 1;
        self.outbox.counter(Counter::Packed).store(self.exchanges, Ordering::Release);
    }

    pub fn receive(&mut self, field: &mut [T], mut wait: impl FnMut(usize, &dyn Fn() -> bool)) {
        for Neighbor { rank, outbox, unpack } in &self.neighbors {
            wait(*rank, &|| outbox.has_reached(Counter::Packed, self.exchanges));
            // SAFETY: the neighbor has packed this exchange, and packs again only after the counter below.
            let values = unsafe { &*outbox.values() };
            unpack.iter().for_each(|copy| copy.between(values, field));
        }
        self.outbox.counter(Counter::Unpacked).store(self.exchanges, Ordering::Release);
    }
}

/// Waits until `has_happened`, and runs `meanwhile` between looks.
pub fn spin_until(has_happened: &dyn Fn() -> bool, mut meanwhile: impl FnMut()) {
    let mut looks = 0;
    while !has_happened() {
        if looks < SPINS {
            looks += 1;
            std::hint::spin_loop();
        } else {
            meanwhile();
            std::thread::yield_now();
        }
    }
}

impl Plan {
    /// The copies that fill some values of the outbox.
    pub(super) fn packing(&self, values: &Range<usize>) -> Vec<BoxCopy> {
        self.pack.iter().filter_map(|copy| part_within(copy, copy.to.start, values)).collect()
    }

    /// The copies that read some values of the inbox.
    pub(super) fn unpacking(&self, values: &Range<usize>) -> Vec<BoxCopy> {
        self.unpack.iter().filter_map(|copy| part_within(copy, copy.from.start, values)).collect()
    }
}

/// The part of a copy that belongs to one message, if its values lie in the box from `start` on. Only a copy of one row
/// reaches over several messages.
fn part_within(copy: &BoxCopy, start: usize, message: &Range<usize>) -> Option<BoxCopy> {
    let common = start.max(message.start)..(start + copy.cells()).min(message.end);
    if common.is_empty() || common.len() == copy.cells() {
        return (!common.is_empty()).then_some(*copy);
    }
    assert!(copy.size[1..] == [1, 1]);
    let skipped = [(common.start - start) as isize, 0, 0];
    Some(BoxCopy {
        from: copy.from.advanced(skipped),
        to: copy.to.advanced(skipped),
        size: [common.len(), 1, 1],
    })
}
