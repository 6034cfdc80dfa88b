//! The NCCL route: one kernel sends and receives for all its links, so the host never waits.
//!
//! On a badly set up site NCCL hangs as often as it fails. So it starts, and connects each new pair of ranks, on a
//! thread that can be left behind.

use std::cell::RefCell;
use std::sync::mpsc;

use super::trial::Trial;
use halite_base::{Context, Error, Result, text};
use halite_comm::watch::trial_patience;
use halite_comm::{Comm, Message};
use halite_device::cuda::{Cuda, Nccl, NcclId, Pointer, Stream, nccl_version};

/// A communicator takes seconds to make and much of the GPU's memory, so it serves every group that it contains.
#[derive(Clone)]
struct Communicator {
    nccl: Nccl,
    /// By their numbers in the job.
    members: Vec<usize>,
}

thread_local! {
    /// In the order in which they were made, or else why NCCL is not tried again.
    static COMMUNICATORS: RefCell<Result<Vec<Communicator>>> = const { RefCell::new(Ok(Vec::new())) };
}

pub struct NcclLinks {
    nccl: Nccl,
    /// With the communicator's numbers for the ranks.
    messages: Vec<Message>,
}

impl NcclLinks {
    /// Has the route carry a pattern. After an inner error, another route can be taken. After an outer one, links
    /// that were opened before are lost too. Collective.
    pub fn open(cuda: &Cuda, comm: &Comm, messages: &[Message]) -> Result<Result<Self>> {
        let members: Vec<_> = (0..comm.size()).map(|rank| comm.job_rank(rank)).collect();
        let earlier = match comm.agree(nccl_version().and_then(|_| COMMUNICATORS.with_borrow(Clone::clone))) {
            Ok(all) => all.into_iter().find(|it| members.iter().all(|member| it.members.contains(member))),
            Err(cause) => return Ok(Err(cause)),
        };
        let is_in_use = earlier.is_some();
        let links =
            earlier.map_or_else(|| Communicator::start(cuda, comm, members), Ok).and_then(|communicator| {
                let tried = communicator.try_out(cuda, comm, messages);
                tried.map(|()| communicator.links(comm, messages)).inspect_err(|_| communicator.abort())
            });
        if let Err(cause) = &links {
            COMMUNICATORS.set(Err(cause.clone()));
            if is_in_use {
                return Err(Error::failed(format!(
                    "NCCL works between some ranks only: {cause}; use --halo staged"
                )));
            }
        }
        Ok(links)
    }

    /// # Safety
    /// The boxes must hold the messages until the stream is done with them.
    pub unsafe fn exchange(&self, stream: &Stream, boxes: [Pointer<u8>; 2]) -> Result<()> {
        // SAFETY: a communicator belongs to the thread that opened it, but for a trial, which that thread awaits. If
        // it is aborted, its links are never used again.
        unsafe { self.nccl.exchange(stream, boxes, &self.messages) }
    }
}

impl Communicator {
    /// Collective.
    fn start(cuda: &Cuda, comm: &Comm, members: Vec<usize>) -> Result<Self> {
        let id = comm.on_root(|| patiently("start", NcclId::new))?;
        let (cuda, rank, size) = (cuda.clone(), comm.rank(), comm.size());
        let nccl = comm.agree(patiently("connect the ranks", move || Nccl::join(&cuda, &id, rank, size)))?;
        let communicator = Self { nccl, members };
        COMMUNICATORS.with_borrow_mut(|all| all.iter_mut().for_each(|all| all.push(communicator.clone())));
        Ok(communicator)
    }

    fn links(&self, comm: &Comm, messages: &[Message]) -> NcclLinks {
        let number = |rank| self.members.iter().position(|&member| member == comm.job_rank(rank));
        let renumbered = |message: &Message| Message {
            rank: number(message.rank).expect("it is a member"),
            ..message.clone()
        };
        NcclLinks { nccl: self.nccl, messages: messages.iter().map(renumbered).collect() }
    }

    /// Collective.
    fn try_out(&self, cuda: &Cuda, comm: &Comm, messages: &[Message]) -> Result<()> {
        let trial = comm.agree(Trial::new(cuda, comm, messages))?;
        let (links, boxes, cuda) = (self.links(comm, &trial.messages), trial.boxes(), cuda.clone());
        let carried = patiently("carry a test pattern", move || {
            let stream = cuda.join().and_then(|()| cuda.urgent_stream())?;
            // SAFETY: the boxes are freed only if this ends well.
            unsafe { links.exchange(&stream, boxes) }?;
            stream.synchronize()
        });
        match comm.agree(carried) {
            Ok(()) => comm.agree(trial.check(comm)),
            Err(cause) => {
                std::mem::forget(trial);
                Err(cause)
            }
        }
    }

    /// A kernel of NCCL's that went on waiting would hold up every later call that waits for the whole GPU.
    fn abort(&self) {
        let nccl = self.nccl;
        // SAFETY: after a failure, no communicator is used again.
        patiently("stop", move || unsafe { nccl.abort() }).ok();
    }
}

fn patiently<T: Send + 'static>(
    action: &str,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let ((answer, outcome), patience) = (mpsc::channel(), trial_patience());
    std::thread::Builder::new()
        .spawn(move || answer.send(work()).is_ok())
        .or_fail("cannot start a thread for NCCL")?;
    outcome.recv_timeout(patience).unwrap_or_else(|_| {
        let time = text::duration(patience.as_secs_f64());
        Err(Error::failed(format!("NCCL did not {action} within {time} (NCCL_DEBUG=WARN may show why)")))
    })
}
