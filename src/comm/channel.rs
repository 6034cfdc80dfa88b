//! A fixed set of non-blocking messages, sent again and again between two buffers.

use std::ops::{DerefMut, Range};
use std::time::{Duration, Instant};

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

// SAFETY: a channel never lends the vector itself to be changed, so its values stay in place.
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

impl Message {
    /// The same traffic as messages of at most `bytes` each way. Both ends cut it alike.
    pub fn pieces(&self, bytes: usize) -> impl Iterator<Item = Self> {
        let count = self.send.len().max(self.receive.len()).div_ceil(bytes);
        (0..count).map(move |n| {
            let cut = |range: &Range<usize>| {
                let [start, end] = [n, n + 1].map(|n| range.end.min(range.start + n * bytes));
                start..end
            };
            Self { rank: self.rank, send: cut(&self.send), receive: cut(&self.receive) }
        })
    }
}

/// Owns its buffers, so that nothing can touch or free them while MPI does, nor replace them once their
/// ranges have been checked.
///
/// ```compile_fail
/// # use halite_comm::{Channel, Comm};
/// let mut channel = Channel::new(&Comm::alone(), Vec::new(), vec![0u8; 8], vec![0u8; 8]);
/// *channel.wait().1 = Vec::new();
/// ```
pub struct Channel<M: MessageMemory> {
    comm: Comm,
    messages: Vec<Message>,
    requests: Requests,
    /// The requests that receive each message.
    receipts: Vec<Range<usize>>,
    outbox: M,
    inbox: M,
}

impl<M: MessageMemory> Channel<M> {
    pub fn new(comm: &Comm, messages: Vec<Message>, outbox: M, inbox: M) -> Self {
        for Message { rank, send, receive } in &messages {
            assert!(send.start <= send.end && send.end <= outbox.bytes());
            assert!(receive.start <= receive.end && receive.end <= inbox.bytes());
            assert!(M::ON_HOST || comm.is_cuda_aware());
            assert!(*rank < comm.size && (comm.group.is_some() || send.len() == receive.len()));
        }
        assert!(messages.is_sorted_by(|first, second| first.receive.end <= second.receive.start));
        Self {
            comm: comm.clone(),
            messages,
            requests: Requests::default(),
            receipts: Vec::new(),
            outbox,
            inbox,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The outbox and the inbox, once every message has gone and come.
    pub fn wait(&mut self) -> (&M, &M) {
        self.requests.wait();
        (&self.outbox, &self.inbox)
    }

    /// The outbox's values, once every message has gone.
    pub fn outbox<T>(&mut self) -> &mut [T]
    where
        M: DerefMut<Target = [T]>,
    {
        self.requests.wait();
        &mut self.outbox
    }

    pub fn start(&mut self) {
        self.start_receiving();
        (0..self.messages.len()).for_each(|number| self.send(number));
    }

    /// For messages that become ready one by one. `send` must follow for each, in their order.
    pub fn start_receiving(&mut self) {
        self.requests.wait();
        self.receipts.clear();
        let inbox = self.inbox.address();
        for Message { rank, receive, .. } in &self.messages {
            let first = self.requests.count();
            if let Some(group) = &self.comm.group {
                for (start, bytes) in parts(receive) {
                    // SAFETY: `new` checked the range. Every other way to the buffers, dropping them included, waits
                    // for the requests first.
                    unsafe { self.requests.receive(group, *rank, inbox.wrapping_add(start), bytes) };
                }
            }
            self.receipts.push(first..self.requests.count());
        }
    }

    pub fn send(&mut self, number: usize) {
        let (Message { rank, send, receive }, outbox) = (&self.messages[number], self.outbox.address());
        // SAFETY: as above, and `new` checked that a rank without MPI has host memory.
        unsafe {
            match &self.comm.group {
                Some(group) => parts(send).for_each(|(start, bytes)| {
                    self.requests.send(group, *rank, outbox.wrapping_add(start), bytes)
                }),
                None => self.inbox.address().add(receive.start).copy_from(outbox.add(send.start), send.len()),
            }
        }
    }

    /// Of a message that this rank has sent its part of, before `wait` or `progress`.
    pub fn has_arrived(&mut self, number: usize) -> bool {
        self.receipts[number].clone().all(|request| self.requests.has_ended(request))
    }

    /// Likewise.
    pub fn await_arrival(&mut self, number: usize) {
        self.receipts[number].clone().for_each(|request| self.requests.wait_for(request));
    }

    pub fn progress(&mut self) {
        self.requests.progress();
    }

    /// Exchanges the messages once, on a group of their own, where an error of MPI's does not end the job.
    /// If they take longer, the buffers are left to MPI for good.
    pub fn try_within(mut self, patience: Duration) -> Option<Self> {
        self.comm.group.iter().for_each(|group| group.set_errors_fatal(false));
        let start = Instant::now();
        self.start();
        while !self.requests.progress() {
            if start.elapsed() > patience {
                std::mem::forget(self);
                return None;
            }
        }
        self.comm.group.iter().for_each(|group| group.set_errors_fatal(true));
        Some(self)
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
