//! A fixed set of non-blocking messages, sent again and again between two buffers.

use std::ops::Range;

use super::Comm;
use super::mpi::Requests;

/// MPI counts with 32 bits, so longer messages go in parts.
const MAX_PART_BYTES: usize = 1 << 30;

/// Memory that MPI may read and write.
///
/// # Safety
/// `address` must give `bytes` bytes that stay in place while the value lives, also when it moves.
pub unsafe trait MessageMemory {
    /// Whether the processor itself can read the memory.
    const ON_HOST: bool;

    fn address(&mut self) -> *mut u8;
    fn bytes(&self) -> usize;
}

// SAFETY: a channel lends its buffers only between messages, and asks for their addresses at each start.
unsafe impl<T: bytemuck::Pod> MessageMemory for Vec<T> {
    const ON_HOST: bool = true;

    fn address(&mut self) -> *mut u8 {
        self.as_mut_ptr().cast()
    }

    fn bytes(&self) -> usize {
        size_of_val(&self[..])
    }
}

/// What goes to and comes from one rank, as ranges of bytes in the outbox and the inbox.
#[derive(Clone, Debug)]
pub struct Message {
    pub rank: usize,
    pub send: Range<usize>,
    pub receive: Range<usize>,
}

/// Owns its buffers, so that nothing can touch or free them while MPI does.
pub struct Channel<M: MessageMemory> {
    comm: Comm,
    messages: Vec<Message>,
    requests: Requests,
    outbox: M,
    inbox: M,
}

impl<M: MessageMemory> Channel<M> {
    pub fn new(comm: &Comm, messages: Vec<Message>, outbox: M, inbox: M) -> Self {
        for message in &messages {
            assert!(message.send.end <= outbox.bytes() && message.receive.end <= inbox.bytes());
            assert!(comm.group.is_some() || (M::ON_HOST && message.send.len() == message.receive.len()));
        }
        Self { comm: comm.clone(), messages, requests: Requests::default(), outbox, inbox }
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The outbox and the inbox, once every message has gone and come.
    pub fn buffers(&mut self) -> (&mut M, &mut M) {
        self.requests.wait();
        (&mut self.outbox, &mut self.inbox)
    }

    pub fn start(&mut self) {
        self.requests.wait();
        let (outbox, inbox) = (self.outbox.address(), self.inbox.address());
        // SAFETY: `new` checked the ranges, and that a rank without MPI has host memory. Every other
        // way to the buffers, dropping them included, waits for the requests first.
        unsafe {
            let Some(group) = &self.comm.group else {
                for Message { send, receive, .. } in &self.messages {
                    inbox.add(receive.start).copy_from(outbox.add(send.start), send.len());
                }
                return;
            };
            for Message { rank, receive, .. } in &self.messages {
                for (start, bytes) in parts(receive) {
                    self.requests.receive(group, *rank, inbox.wrapping_add(start), bytes);
                }
            }
            for Message { rank, send, .. } in &self.messages {
                for (start, bytes) in parts(send) {
                    self.requests.send(group, *rank, outbox.wrapping_add(start), bytes);
                }
            }
        }
    }

    pub fn progress(&mut self) {
        self.requests.progress();
    }
}

impl<M: MessageMemory> Drop for Channel<M> {
    fn drop(&mut self) {
        self.requests.wait();
    }
}

fn parts(range: &Range<usize>) -> impl Iterator<Item = (usize, i32)> {
    range.clone().step_by(MAX_PART_BYTES).map(|start| (start, (range.end - start).min(MAX_PART_BYTES) as i32))
}
