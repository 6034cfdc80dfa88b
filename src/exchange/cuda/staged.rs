//! The staged route: through pinned host memory and MPI.
//!
//! Messages go in stages, so that one is on the wire while the next comes down from the GPU and the last goes up.

use std::ops::Range;

use super::trial::Trial;
use halite_base::Result;
use halite_comm::{Channel, Comm, Message};
use halite_device::cuda::{Cuda, Event, PinnedBuffer, Pointer, Stream};

/// Smaller stages start the wire sooner, and each costs two copies and a message.
const STAGE_BYTES: usize = 1 << 19;

pub struct StagedLinks {
    /// Its boxes are laid out as the GPU's are.
    channel: Channel<PinnedBuffer>,
    pinned: [Pointer<u8>; 2],
    stages: Vec<Stage>,
}

struct Stage {
    /// By their numbers in the channel.
    pieces: Range<usize>,
    /// Their bytes in the outbox and the inbox, with neighboring pieces joined.
    runs: [Vec<Range<usize>>; 2],
    downloaded: Event,
}

impl StagedLinks {
    pub fn new(cuda: &Cuda, comm: &Comm, messages: &[Message]) -> Result<Self> {
        let pieces: Vec<_> = messages.iter().flat_map(|message| message.pieces(STAGE_BYTES)).collect();
        let (mut stages, mut room) = (Vec::<Stage>::new(), 0);
        for (number, Message { send, receive, .. }) in pieces.iter().enumerate() {
            let bytes = send.len().max(receive.len());
            if bytes > room {
                stages.push(Stage {
                    pieces: number..number,
                    runs: Default::default(),
                    downloaded: Event::new(cuda)?,
                });
                room = STAGE_BYTES;
            }
            room -= bytes;
            let stage = stages.last_mut().expect("no piece is empty, so the first has begun a stage");
            stage.pieces.end += 1;
            for (runs, range) in stage.runs.iter_mut().zip([send, receive]) {
                match runs.last_mut().filter(|last| last.end == range.start) {
                    Some(last) => last.end = range.end,
                    None => runs.push(range.clone()),
                }
            }
        }
        let ends = messages.last().map_or([0; 2], |last| [last.send.end, last.receive.end]);
        let (outbox, inbox) = (PinnedBuffer::new(cuda, ends[0])?, PinnedBuffer::new(cuda, ends[1])?);
        let pinned = [outbox.pointer(), inbox.pointer()];
        Ok(Self { channel: Channel::new(comm, pieces, outbox, inbox), pinned, stages })
    }

    /// Has the route carry a pattern. Collective.
    pub fn try_out(cuda: &Cuda, comm: &Comm, messages: &[Message]) -> Result<()> {
        let trial = comm.agree(Trial::new(cuda, comm, messages))?;
        let (mut links, [outbox, inbox]) =
            (comm.agree(Self::new(cuda, comm, &trial.messages))?, trial.boxes());
        // SAFETY: the links were made for these boxes, and the check waits for the stream.
        let carried =
            unsafe { links.download(cuda.stream(), outbox).and_then(|()| links.relay(cuda.stream(), inbox)) };
        comm.or_abort(carried)?;
        comm.agree(trial.check(comm))
    }

    /// # Safety
    /// The GPU's outbox must hold the messages, and `relay` must follow on the same stream.
    pub unsafe fn download(&self, stream: &Stream, outbox: Pointer<u8>) -> Result<()> {
        self.stages.iter().try_for_each(|stage| {
            // SAFETY: both outboxes have room for all messages, and MPI reads a stage only after its event.
            unsafe { copy_runs(stream, &stage.runs[0], outbox, self.pinned[0]) }?;
            stream.record(&stage.downloaded)
        })
    }

    /// Sends each stage as it comes down, and queues the upload of each as it arrives.
    ///
    /// # Safety
    /// The GPU's inbox must have room for the messages.
    pub unsafe fn relay(&mut self, stream: &Stream, inbox: Pointer<u8>) -> Result<()> {
        let Self { channel, pinned, stages } = self;
        // SAFETY: both inboxes have room for all messages, and MPI writes again only after a later event of this stream.
        let upload = |stage: &Stage| unsafe { copy_runs(stream, &stage.runs[1], pinned[1], inbox) };
        let mut uploaded = 0;
        for (number, stage) in stages.iter().enumerate() {
            stage.downloaded.synchronize()?;
            if number == 0 {
                channel.start_receiving();
            }
            stage.pieces.clone().for_each(|piece| channel.send(piece));
            while uploaded <= number
                && stages[uploaded].pieces.clone().all(|piece| channel.has_arrived(piece))
            {
                upload(&stages[uploaded])?;
                uploaded += 1;
            }
        }
        for stage in &stages[uploaded..] {
            stage.pieces.clone().for_each(|piece| channel.await_arrival(piece));
            upload(stage)?;
        }
        channel.wait();
        Ok(())
    }
}

/// # Safety
/// As for `Stream::copy`, in each run.
unsafe fn copy_runs(
    stream: &Stream,
    runs: &[Range<usize>],
    from: Pointer<u8>,
    to: Pointer<u8>,
) -> Result<()> {
    // SAFETY: the caller vouches for the runs.
    runs.iter()
        .try_for_each(|run| unsafe { stream.copy(from.offset(run.start), to.offset(run.start), run.len()) })
}
