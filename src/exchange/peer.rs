//! The peer route: copies straight into a neighbor's inbox on the same node, with no MPI call.
//!
//! Two flags per link follow each inbox's data. For exchange number n, a sender awaits
//! `free` >= n - 1, copies, and sets the receiver's `ready` to n. The receiver awaits that, unpacks,
//! and sets the sender's `free` to n. Without `free`, a sender that is owed nothing could run ahead.

use serde::{Deserialize, Serialize};

use halite_base::{Error, Result};
use halite_comm::{Comm, Message};
use halite_device::cuda::{Cuda, DeviceBuffer, IpcHandle, PeerMemory, Pointer, Stream};

/// Keeps each link's flags on a cache line of their own.
const FLAG_STRIDE: usize = 128;
const READY: usize = 0;
const FREE: usize = 1;

/// Where the flags of link number `link` lie in the inbox. Past the last link, the inbox's size.
pub fn flag_offset(messages: &[Message], link: usize) -> usize {
    messages.iter().map(|message| message.receive.end).max().unwrap_or(0).next_multiple_of(FLAG_STRIDE)
        + link * FLAG_STRIDE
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

/// Its transport owns the outbox and the inbox that it points into.
pub struct PeerLink {
    pub message: Message,
    own_flags: Pointer<u32>,
    their_flags: Pointer<u32>,
    own_data: Pointer<u8>,
    their_data: Pointer<u8>,
    /// `None` when the neighbor is this rank.
    _memory: Option<PeerMemory>,
}

impl PeerLink {
    /// Opens the links within this node that work from both ends, and tells why any other failed
    /// at this end. Collective.
    pub fn open_all(
        cuda: &Cuda,
        comm: &Comm,
        messages: &[Message],
        [outbox, inbox]: [&DeviceBuffer<u8>; 2],
    ) -> (Vec<Self>, Result<()>) {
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

        let (mut links, mut verdict) = (Vec::new(), Ok(()));
        for (message, own) in messages.iter().zip(slots) {
            let Some(offer) = offers.iter().find(|offer| offer.rank == message.rank) else { continue };
            let theirs =
                offer.slots.iter().find(|slot| slot.neighbor == comm.rank()).expect("links are mutual");
            assert_eq!(theirs.bytes, message.send.len());
            let open = || offer.inbox.clone().and_then(|handle| PeerMemory::open(cuda, &handle));
            match (offer.rank != comm.rank()).then(open).transpose() {
                Ok(memory) => {
                    let their_inbox = memory.as_ref().map_or(inbox.pointer(), PeerMemory::pointer);
                    links.push(Self {
                        message: message.clone(),
                        own_flags: inbox.at(own.flags).cast(),
                        their_flags: their_inbox.offset(theirs.flags).cast(),
                        own_data: outbox.at(message.send.start),
                        their_data: their_inbox.offset(theirs.data),
                        _memory: memory,
                    });
                }
                Err(error) => verdict = Err(error),
            }
        }
        let opened: Vec<_> = links.iter().map(|link| (comm.rank(), link.message.rank)).collect();
        let opened = node.all_gather(opened).concat();
        links.retain(|link| opened.contains(&(link.message.rank, comm.rank())));
        (links, verdict)
    }

    pub fn send(&self, stream: &Stream, exchange: u32) -> Result<()> {
        let send = &self.message.send;
        if send.is_empty() {
            return Ok(());
        }
        // SAFETY: both ends laid out these flags and a slot of this length, and keep them until they close.
        unsafe {
            stream.await_flag(self.own_flags.offset(FREE), exchange.wrapping_sub(1))?;
            stream.copy(self.own_data, self.their_data, send.len())?;
            stream.raise_flag(self.their_flags.offset(READY), exchange)
        }
    }

    pub fn await_data(&self, stream: &Stream, exchange: u32) -> Result<()> {
        if self.message.receive.is_empty() {
            Ok(())
        } else {
            // SAFETY: as in `send`.
            unsafe { stream.await_flag(self.own_flags.offset(READY), exchange) }
        }
    }

    pub fn release(&self, stream: &Stream, exchange: u32) -> Result<()> {
        if self.message.receive.is_empty() {
            Ok(())
        } else {
            // SAFETY: as in `send`.
            unsafe { stream.raise_flag(self.their_flags.offset(FREE), exchange) }
        }
    }
}
