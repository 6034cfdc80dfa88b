//! Halos between CPU ranks: non-blocking MPI.

use std::time::Instant;

use super::{Connections, HaloOptions, HasTransport, Neighbor, Plan, Route, Transport};
use halite_base::Result;
use halite_comm::{Channel, Comm};
use halite_device::Real;
use halite_device::cpu::{Cpu, HostBuffer};

pub struct HostTransport<T> {
    plan: Plan,
    channel: Channel<HostBuffer<T>>,
    wait_seconds: f64,
}

impl HasTransport for Cpu {
    type Transport<T: Real> = HostTransport<T>;
}

impl<T: Real> Transport<Cpu, T> for HostTransport<T> {
    fn connect(_: &Cpu, comm: &Comm, plan: Plan, _: HaloOptions) -> Result<(Self, Connections)> {
        let outbox = comm.agree(HostBuffer::zeros(plan.outbox_length()))?;
        let inbox = comm.agree(HostBuffer::zeros(plan.inbox_length()))?;
        let messages = plan.links.iter().map(|link| link.message(size_of::<T>())).collect();
        let neighbors =
            plan.links.iter().map(|link| Neighbor { rank: link.rank, route: Route::Mpi }).collect();
        let channel = Channel::new(comm, messages, outbox, inbox);
        Ok((Self { plan, channel, wait_seconds: 0.0 }, Connections { neighbors, ..Connections::default() }))
    }

    unsafe fn send(&mut self, field: &HostBuffer<T>) -> Result<()> {
        let outbox = self.channel.outbox();
        self.plan.pack.iter().for_each(|copy| copy.between(field, outbox));
        self.channel.start();
        Ok(())
    }

    fn progress(&mut self) {
        self.channel.progress();
    }

    unsafe fn receive(&mut self, field: &mut HostBuffer<T>) -> Result<&()> {
        self.plan.local.iter().for_each(|copy| copy.within(field));
        if !self.channel.is_empty() {
            let start = Instant::now();
            let inbox = self.channel.wait().1;
            self.wait_seconds += start.elapsed().as_secs_f64();
            self.plan.unpack.iter().for_each(|copy| copy.between(inbox, field));
        }
        Ok(&())
    }

    fn take_wait_seconds(&mut self) -> Result<f64> {
        Ok(std::mem::take(&mut self.wait_seconds))
    }
}
