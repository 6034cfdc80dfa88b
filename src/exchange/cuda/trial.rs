//! The pattern that a route must carry before it is taken.

use std::ops::Range;

use halite_base::{Error, Result};
use halite_comm::{Comm, Message};
use halite_device::cuda::{Cuda, DeviceBuffer, Pointer};

/// Libraries switch to their protocol for long messages well below this size.
const MOST_BYTES: usize = 1 << 20;

/// It differs with the sender, the receiver and the place, and no word of it is 0.
fn pattern([from, to]: [usize; 2], bytes: usize) -> Vec<u32> {
    let seed = (from as u32).wrapping_mul(0x9E37_79B9) ^ (to as u32).wrapping_mul(0x85EB_CA6B);
    let words = 0..(bytes.min(MOST_BYTES) / size_of::<u32>()) as u32;
    words.map(|n| seed.wrapping_add(n.wrapping_mul(0xC2B2_AE35)) | 1).collect()
}

/// At the start of a message. Gives its bytes.
pub fn write_pattern(comm: &Comm, message: &Message, outbox: &DeviceBuffer<u8>) -> Result<usize> {
    let words = pattern([comm.rank(), message.rank], message.send.len());
    outbox.upload(message.send.start, bytemuck::cast_slice(&words)).map(|()| size_of_val(&words[..]))
}

pub fn check_pattern(comm: &Comm, message: &Message, inbox: &DeviceBuffer<u8>) -> Result<()> {
    let expected = pattern([message.rank, comm.rank()], message.receive.len());
    let mut found = vec![0u32; expected.len()];
    inbox.download(message.receive.start, bytemuck::cast_slice_mut(&mut found))?;
    if found != expected {
        return Err(Error::failed(format!(
            "the test pattern from rank {} did not arrive intact",
            message.rank
        )));
    }
    Ok(())
}

/// Messages like a rank's real ones, in boxes of their own, which can be left behind if a route hangs with them.
pub struct Trial {
    pub messages: Vec<Message>,
    pub outbox: DeviceBuffer<u8>,
    pub inbox: DeviceBuffer<u8>,
}

impl Trial {
    pub fn new(cuda: &Cuda, comm: &Comm, real: &[Message]) -> Result<Self> {
        let (mut sent, mut received) = (0, 0);
        let next = |end: &mut usize, real: &Range<usize>| {
            std::mem::replace(end, *end + real.len().min(MOST_BYTES))..*end
        };
        let messages = Vec::from_iter(real.iter().map(|Message { rank, send, receive }| Message {
            rank: *rank,
            send: next(&mut sent, send),
            receive: next(&mut received, receive),
        }));
        let (outbox, inbox) = (DeviceBuffer::zeros(cuda, sent)?, DeviceBuffer::zeros(cuda, received)?);
        messages.iter().try_for_each(|message| write_pattern(comm, message, &outbox).map(drop))?;
        Ok(Self { messages, outbox, inbox })
    }

    pub fn boxes(&self) -> [Pointer<u8>; 2] {
        [self.outbox.pointer(), self.inbox.pointer()]
    }

    pub fn check(&self, comm: &Comm) -> Result<()> {
        self.messages.iter().try_for_each(|message| check_pattern(comm, message, &self.inbox))
    }
}
