//! Halos between CPU ranks: shared memory within a node, and non-blocking MPI between nodes.

use std::time::Instant;

use super::shared::{SharedLinks, spin_until};
use super::{Connections, HaloOptions, HasTransport, Neighbor, Plan, Route, Transport};
use halite_base::Result;
use halite_comm::watch::{Wait, waiting};
use halite_comm::{Channel, Comm};
use halite_device::Real;
use halite_device::cpu::{Cpu, HostBuffer};
use halite_grid::BoxCopy;

pub struct HostTransport<T> {
    comm: Comm,
    local: Vec<BoxCopy>,
    shared: Option<SharedLinks<T>>,
    /// The other links, and their copies.
    channel: Channel<HostBuffer<T>>,
    pack: Vec<BoxCopy>,
    unpack: Vec<BoxCopy>,
    wait_seconds: f64,
}

impl HasTransport for Cpu {
    type Transport<T: Real> = HostTransport<T>;
}

impl<T: Real> Transport<Cpu, T> for HostTransport<T> {
    fn connect(_: &Cpu, comm: &Comm, plan: Plan, _: HaloOptions) -> Result<(Self, Connections)> {
        let shared = SharedLinks::open(comm, &plan);
        let is_shared = |rank| shared.as_ref().is_some_and(|shared| shared.carries(rank));
        let neighbor =
            |rank| Neighbor { rank, route: if is_shared(rank) { Route::Shared } else { Route::Mpi } };
        let neighbors = plan.links.iter().map(|link| neighbor(link.rank)).collect();

        let others = || plan.links.iter().filter(|link| !is_shared(link.rank));
        let outbox = comm.agree(HostBuffer::zeros(others().next_back().map_or(0, |link| link.send.end)))?;
        let inbox = comm.agree(HostBuffer::zeros(others().next_back().map_or(0, |link| link.receive.end)))?;
        let messages = others().map(|link| link.message(size_of::<T>())).collect();
        let transport = Self {
            comm: comm.clone(),
            channel: Channel::new(comm, messages, outbox, inbox),
            pack: others().flat_map(|link| plan.packing(&link.send)).collect(),
            unpack: others().flat_map(|link| plan.unpacking(&link.receive)).collect(),
            local: plan.local,
            shared,
            wait_seconds: 0.0,
        };
        Ok((transport, Connections { neighbors, ..Connections::default() }))
    }

    unsafe fn send(&mut self, field: &HostBuffer<T>) -> Result<()> {
        let Self { comm, shared, channel, pack, wait_seconds, .. } = self;
        let outbox = channel.outbox();
        pack.iter().for_each(|copy| copy.between(field, outbox));
        channel.start();
        if let Some(shared) = shared {
            shared.send(field, |rank, is_done| {
                *wait_seconds += await_neighbor(comm.job_rank(rank), is_done, channel)
            });
        }
        Ok(())
    }

    fn progress(&mut self) {
        self.channel.progress();
    }

    unsafe fn receive(&mut self, field: &mut HostBuffer<T>) -> Result<&()> {
        let Self { comm, local, shared, channel, unpack, wait_seconds, .. } = self;
        local.iter().for_each(|copy| copy.within(field));
        if let Some(shared) = shared {
            shared.receive(field, |rank, is_done| {
                *wait_seconds += await_neighbor(comm.job_rank(rank), is_done, channel)
            });
        }
        if !channel.is_empty() {
            let start = Instant::now();
            let inbox = channel.wait().1;
            *wait_seconds += start.elapsed().as_secs_f64();
            unpack.iter().for_each(|copy| copy.between(inbox, field));
        }
        Ok(&())
    }

    fn take_wait_seconds(&mut self) -> Result<f64> {
        Ok(std::mem::take(&mut self.wait_seconds))
    }
}

/// Waits for a neighbor on this node, and keeps the messages to other nodes moving. Gives the seconds that it took.
fn await_neighbor<T>(
    job_rank: usize,
    is_done: &dyn Fn() -> bool,
    channel: &mut Channel<HostBuffer<T>>,
) -> f64 {
    if is_done() {
        return 0.0;
    }
    let start = Instant::now();
    waiting(Wait::Message(job_rank), || spin_until(is_done, || channel.progress()));
    start.elapsed().as_secs_f64()
}
