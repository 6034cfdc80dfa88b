//! Chooses each link's route: the first of peer, NCCL, direct and staged that carries a known pattern.

use std::cell::RefCell;

use super::nccl::NcclLinks;
use super::peer::PeerLinks;
use super::staged::StagedLinks;
use super::trial::{Trial, check_pattern};
use crate::{HaloOptions, Neighbor, Route};
use halite_base::text::{duration, joined};
use halite_base::{Error, Result};
use halite_comm::watch::trial_patience;
use halite_comm::{Channel, Comm, Message};
use halite_device::cuda::{Cuda, DeviceBuffer, Shadow, nccl_version};

/// Modest bytes a second for each GPU, between PCIe and NVLink, of a 200 Gb/s network, and of one core's copies.
const PEER_RATE: f64 = 60e9;
const NETWORK_RATE: f64 = 25e9;
const STAGED_RATE: f64 = 10e9;

/// The routes that a rank's links take.
pub struct Routing {
    pub peers: PeerLinks,
    /// The other links, and their route, which is the same on all ranks.
    pub others: Vec<Message>,
    pub route: Route,
    pub nccl: Option<NcclLinks>,
    pub fallback: Option<String>,
}

impl Routing {
    /// Collective.
    pub fn choose(
        cuda: &Cuda,
        comm: &Comm,
        mut others: Vec<Message>,
        boxes: [&mut DeviceBuffer<u8>; 2],
        HaloOptions { route: forced, overlap, .. }: HaloOptions,
    ) -> Result<Self> {
        let may_take = |route| forced.is_none_or(|forced| forced == route);
        let mut failures = Vec::new();
        let mut give_up = |route: Route, cause: Error| match forced {
            Some(_) => {
                Err(Error::refused(format!("--halo {route} cannot work: {cause}; use --halo auto or staged")))
            }
            None => {
                failures.push((route, cause));
                Ok(())
            }
        };
        let mut peers = PeerLinks::default();
        if may_take(Route::Peer) {
            let verdict;
            (peers, verdict) = PeerLinks::open(cuda, comm, &others, boxes, overlap);
            comm.agree(verdict).or_else(|cause| give_up(Route::Peer, cause))?;
            others.retain(|message| peers.messages().all(|peer| peer.rank != message.rank));
        }
        let has_others = comm.max([(!others.is_empty()).into()]) == [1];
        let (mut route, mut nccl) = (Route::Staged, None);
        if may_take(Route::Nccl) && has_others {
            match NcclLinks::open(cuda, comm, &others)? {
                Ok(links) => (route, nccl) = (Route::Nccl, Some(links).filter(|_| !others.is_empty())),
                Err(cause) => give_up(Route::Nccl, cause)?,
            }
        } else if forced == Some(Route::Nccl) {
            comm.agree(nccl_version().map(drop)).or_else(|cause| give_up(Route::Nccl, cause))?;
        }
        let is_claimed = comm.min(comm.is_cuda_aware().into()) == 1;
        if forced == Some(Route::Direct)
            || (forced.is_none() && is_claimed && has_others && route == Route::Staged)
        {
            match try_direct(cuda, comm, &others, is_claimed) {
                Ok(()) => route = Route::Direct,
                Err(cause) => give_up(Route::Direct, cause)?,
            }
        }
        if route == Route::Staged && has_others {
            StagedLinks::try_out(cuda, comm, &others).map_err(|cause| cause.prefixed("MPI does not work"))?;
        }
        Ok(Self { peers, others, route, nccl, fallback: warning(route, &failures) })
    }

    pub fn wire_seconds(&self) -> f64 {
        wire_seconds(&Vec::from_iter(self.peers.messages().cloned()), &self.others, self.route)
    }

    pub fn neighbors(&self) -> Vec<Neighbor> {
        let peers = self.peers.messages().map(|message| Neighbor { rank: message.rank, route: Route::Peer });
        peers
            .chain(self.others.iter().map(|message| Neighbor { rank: message.rank, route: self.route }))
            .collect()
    }
}

/// A guess at the time of an exchange, whose `others` go by `route`.
pub fn wire_seconds(peers: &[Message], others: &[Message], route: Route) -> f64 {
    let bytes = |messages: &[Message]| {
        messages.iter().map(|it| it.send.len().max(it.receive.len()) as f64).sum::<f64>()
    };
    let rate = if route == Route::Staged { STAGED_RATE } else { NETWORK_RATE };
    (bytes(peers) / PEER_RATE).max(bytes(others) / rate)
}

fn warning(route: Route, failures: &[(Route, Error)]) -> Option<String> {
    let causes = failures.iter().map(|(failed, cause)| match failed {
        Route::Peer => format!(
            "peer copies failed: {cause} (let every rank see all of its node's GPUs: --gpus-per-node under Slurm)"
        ),
        _ => format!("{failed} failed: {cause}"),
    });
    (!failures.is_empty())
        .then(|| format!("some halos fall back to the {route} route, as {}", joined(causes, "; and ")))
}

/// MPI's claim tells how it was built, and not whether the transport that it chose takes device memory. Collective.
fn try_direct(cuda: &Cuda, comm: &Comm, messages: &[Message], is_claimed: bool) -> Result<()> {
    thread_local!(static EARLIER: RefCell<Result<()>> = const { RefCell::new(Ok(())) });
    if !is_claimed {
        return Err(Error::refused(
            "this MPI is not CUDA-aware (set HALITE_CUDA_AWARE_MPI=1 for one that is but does not say so)",
        ));
    }
    comm.agree(EARLIER.with_borrow(Clone::clone))?;
    let Trial { messages, outbox, inbox } = comm.agree(Trial::new(cuda, comm, messages))?;
    let shadow = comm.agree(Shadow::behind([&outbox, &inbox]))?;
    // On a group of their own, messages that come late cannot be taken for later ones.
    let channel = Channel::new(&comm.team(0), messages.clone(), outbox, inbox);
    let outcome = match channel.try_within(trial_patience()) {
        Some(mut channel) => {
            drop(shadow);
            let checked =
                messages.iter().try_for_each(|message| check_pattern(comm, message, channel.wait().1));
            checked.map_err(|cause| cause.prefixed("MPI claims to be CUDA-aware, but its transport is not"))
        }
        None => {
            std::mem::forget(shadow);
            let time = duration(trial_patience().as_secs_f64());
            Err(Error::failed(format!("MPI did not carry a test pattern in device memory within {time}")))
        }
    };
    comm.agree(outcome).inspect_err(|cause| EARLIER.set(Err(cause.clone())))
}
