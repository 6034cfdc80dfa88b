//! The peer route: writes straight into a neighbor's inbox on the same node, with no MPI call.
//!
//! Two flags per link follow each inbox's data. A sender waits until its `busy` is clear and sets it, writes the data,
//! and sets the receiver's `full`. The receiver awaits that and clears it, unpacks, and clears the sender's `busy`.
//! Without `busy`, a sender that is owed nothing could run ahead. No flag counts, so a graph can repeat an exchange.

use serde::{Deserialize, Serialize};

use super::trial;
use halite_base::{Error, Result};
use halite_comm::{Comm, Message};
use halite_device::cuda::{BoxCopier, Cuda, DeviceBuffer, Flag, IpcHandle, PeerMemory, Pointer, Stream};
use halite_grid::{BoxCopy, Precision, View};

/// Keeps each link's flags on a cache line of their own.
const FLAG_STRIDE: usize = 128;
const FULL: usize = 0;
const BUSY: usize = 1;
/// Up to this size, starting a copy takes longer than the pack needs to write across the link by itself.
const MOST_UNCOPIED_BYTES: usize = 1 << 17;

/// Where the flags of link number `link` lie in the inbox.
fn flag_offset(messages: &[Message], link: usize) -> usize {
    messages.last().map_or(0, |message| message.receive.end).next_multiple_of(FLAG_STRIDE)
        + link * FLAG_STRIDE
}

pub fn inbox_bytes(messages: &[Message]) -> usize {
    flag_offset(messages, messages.len())
}

/// What a rank tells the others on its node.
#[derive(Serialize, Deserialize)]
struct Offer {
    rank: usize,
    inbox: Result<IpcHandle>,
    slots: Vec<Slot>,
}

/// Where in an inbox a neighbor's data and flags go.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Slot {
    neighbor: usize,
    data: usize,
    bytes: usize,
    flags: usize,
}

struct Link {
    message: Message,
    own: Slot,
    own_flags: Pointer<u32>,
    their_flags: Pointer<u32>,
    own_data: Pointer<u8>,
    their_data: Pointer<u8>,
    /// Whether the data goes by way of the outbox. Otherwise the pack writes it into the neighbor's slot.
    is_copied: bool,
    /// `None` when the neighbor is this rank.
    _memory: Option<PeerMemory>,
}

/// Their transport owns the outbox and the inbox that they point into.
#[derive(Default)]
pub struct PeerLinks(Vec<Link>);

impl PeerLinks {
    /// Opens the links within this node that carry a pattern both ways, and tells why any other failed at this end.
    /// Collective.
    pub fn open(
        cuda: &Cuda,
        comm: &Comm,
        messages: &[Message],
        [outbox, inbox]: [&mut DeviceBuffer<u8>; 2],
        overlaps: bool,
    ) -> (Self, Result<()>) {
        let node = comm.node();
        let slot = |(link, message): (usize, &Message)| Slot {
            neighbor: message.rank,
            data: message.receive.start,
            bytes: message.receive.len(),
            flags: flag_offset(messages, link),
        };
        let slots: Vec<Slot> = messages.iter().enumerate().map(slot).collect();
        let handle =
            if node.size() > 1 { inbox.share() } else { Err(Error::failed("no other rank is on this node")) };
        let offers = node.all_gather(Offer { rank: comm.rank(), inbox: handle, slots: slots.clone() });

        let (mut links, mut verdict) = (Self::default(), Ok(()));
        for (message, own) in messages.iter().zip(slots) {
            let Some(offer) = offers.iter().find(|offer| offer.rank == message.rank) else { continue };
            let theirs =
                offer.slots.iter().find(|slot| slot.neighbor == comm.rank()).expect("links are mutual");
            assert_eq!(theirs.bytes, message.send.len());
            let open = || offer.inbox.clone().and_then(|handle| PeerMemory::open(cuda, &handle));
            match (offer.rank != comm.rank()).then(open).transpose() {
                Ok(memory) => {
                    let their_inbox = memory.as_ref().map_or(inbox.pointer(), PeerMemory::pointer);
                    links.0.push(Link {
                        message: message.clone(),
                        own,
                        own_flags: inbox.at(own.flags).cast(),
                        their_flags: their_inbox.offset(theirs.flags).cast(),
                        own_data: outbox.at(message.send.start),
                        their_data: their_inbox.offset(theirs.data),
                        // The interior must not wait for a neighbor's slot to become free.
                        is_copied: overlaps || message.send.len() > MOST_UNCOPIED_BYTES,
                        _memory: memory,
                    });
                }
                Err(error) => verdict = Err(error),
            }
        }
        // The hosts keep the ends in step, so that no GPU waits for a flag that may never come.
        links.keep(comm, &node, &mut verdict, |_| Ok(()));
        links.keep(comm, &node, &mut verdict, |link| link.send_pattern(cuda, comm, outbox));
        links.keep(comm, &node, &mut verdict, |link| link.check_pattern(cuda, comm, inbox));
        let cleared = [outbox, inbox].into_iter().try_for_each(|buffer| buffer.clear_first(buffer.len()));
        let cleared = cleared.and_then(|()| cuda.stream().synchronize());
        links.keep(comm, &node, &mut verdict, |_| cleared.clone());
        (links, verdict)
    }

    /// Keeps the links that pass a test at both ends. Collective on the node.
    fn keep(
        &mut self,
        comm: &Comm,
        node: &Comm,
        verdict: &mut Result<()>,
        test: impl Fn(&Link) -> Result<()>,
    ) {
        let passed = self.0.iter().filter(|link| test(link).map_err(|error| *verdict = Err(error)).is_ok());
        let passed =
            node.all_gather(Vec::from_iter(passed.map(|link| [comm.rank(), link.message.rank]))).concat();
        self.0.retain(|Link { message: Message { rank, .. }, .. }| {
            passed.contains(&[comm.rank(), *rank]) && passed.contains(&[*rank, comm.rank()])
        });
    }

    pub fn messages(&self) -> impl Iterator<Item = &Message> {
        self.0.iter().map(|link| &link.message)
    }

    pub fn makes_copies(&self) -> bool {
        self.sending().any(|link| link.is_copied)
    }

    /// Where the pack is to write a byte of the outbox, if that is in a neighbor's slot.
    pub fn place_of(&self, byte: usize) -> Option<Pointer<u8>> {
        let link = self.0.iter().find(|link| !link.is_copied && link.message.send.contains(&byte))?;
        Some(link.their_data.offset(byte - link.message.send.start))
    }

    fn sending(&self) -> impl Iterator<Item = &Link> {
        self.0.iter().filter(|link| !link.message.send.is_empty())
    }

    fn receiving(&self) -> impl Iterator<Item = &Link> {
        self.0.iter().filter(|link| !link.message.receive.is_empty())
    }

    /// Before anything is written to the neighbors' slots.
    pub fn claims(&self) -> impl Iterator<Item = Flag> {
        let flags = self.sending().map(|link| link.own_flags.offset(BUSY));
        flags.flat_map(|busy| [Flag::Await(busy, 0), Flag::Set(busy, 1)])
    }

    /// # Safety
    /// The stream must have the pack and the claims before it.
    pub unsafe fn send(&self, stream: &Stream) -> Result<()> {
        // SAFETY: both ends laid out these flags and slots of these lengths, and keep them until they close.
        unsafe {
            for link in self.sending().filter(|link| link.is_copied) {
                stream.copy(link.own_data, link.their_data, link.message.send.len())?;
            }
            stream.signal(set_all(self.sending().map(|link| link.their_flags.offset(FULL)), 1))
        }
    }

    /// Before the unpack.
    pub fn arrivals(&self) -> impl Iterator<Item = Flag> {
        let flags = self.receiving().map(|link| link.own_flags.offset(FULL));
        flags.flat_map(|full| [Flag::Await(full, 1), Flag::Set(full, 0)])
    }

    /// After the unpack.
    pub fn releases(&self) -> impl Iterator<Item = Flag> {
        set_all(self.receiving().map(|link| link.their_flags.offset(BUSY)), 0)
    }
}

fn set_all(flags: impl Iterator<Item = Pointer<u32>>, value: u32) -> impl Iterator<Item = Flag> {
    flags.map(move |flag| Flag::Set(flag, value))
}

impl Link {
    /// In the way that its data will go.
    fn send_pattern(&self, cuda: &Cuda, comm: &Comm, outbox: &DeviceBuffer<u8>) -> Result<()> {
        let (bytes, stream) = (trial::write_pattern(comm, &self.message, outbox)?, cuda.stream());
        let (start, size) = (self.message.send.start / size_of::<f32>(), [bytes / size_of::<f32>(), 1, 1]);
        let words = [BoxCopy { from: View::dense(start, size), to: View::dense(0, size), size }];
        let pack =
            BoxCopier::scattering(cuda, Precision::F32, &words[..usize::from(!self.is_copied)], |_| {
                self.their_data
            })?;
        // SAFETY: the pattern is no longer than the slot, which nothing else uses yet.
        unsafe {
            pack.scatter(stream, outbox)?;
            stream.copy(self.own_data, self.their_data, if self.is_copied { bytes } else { 0 })?;
            stream.signal([Flag::Set(self.their_flags.offset(FULL), 1)])?;
        }
        stream.synchronize()
    }

    fn check_pattern(&self, cuda: &Cuda, comm: &Comm, inbox: &DeviceBuffer<u8>) -> Result<()> {
        let mut full = [0; size_of::<u32>()];
        inbox.download(self.own.flags + FULL * size_of::<u32>(), &mut full)?;
        if u32::from_ne_bytes(full) != 1 {
            return Err(Error::failed(format!("a flag that rank {} set did not arrive", self.message.rank)));
        }
        trial::check_pattern(comm, &self.message, inbox)?;
        // SAFETY: the flag lies in the inbox, and it is set, so the wait only shows that this GPU can wait.
        unsafe { cuda.stream().signal([Flag::Await(self.own_flags.offset(FULL), 1)]) }
    }
}
