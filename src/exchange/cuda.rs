//! Halos between GPUs. One kernel packs and one unpacks for all neighbors, whatever their routes.

use super::peer::{PeerLink, flag_offset};
use super::{Connections, HaloOptions, HasTransport, Neighbor, Plan, Route, Transport};
use halite_base::{Error, Result};
use halite_comm::{Channel, Comm, Message};
use halite_device::Real;
use halite_device::cuda::{BoxCopier, Cuda, DeviceBuffer, Event, PinnedBuffer, Stream};
use halite_grid::Precision;

pub struct GpuTransport {
    comm: Comm,
    main: Stream,
    /// Where the exchange and the border run: an urgent stream if they overlap the interior, else `main`.
    stream: Stream,
    overlaps: bool,
    pack: BoxCopier,
    unpack: BoxCopier,
    local: BoxCopier,
    peers: Vec<PeerLink>,
    staged: Channel<PinnedBuffer>,
    /// Owns the GPU's outbox and inbox, which all routes use.
    direct: Channel<DeviceBuffer<u8>>,
    order: Event,
    packed: Event,
    waits: WaitSampler,
    exchange: u32,
}

impl HasTransport for Cuda {
    type Transport<T: Real> = GpuTransport;
}

/// The routes that a rank's links take.
struct Routing {
    peers: Vec<PeerLink>,
    /// The other links, and their route.
    others: (Vec<Message>, Route),
    fallback: Option<String>,
}

/// Collective.
fn choose_routes(
    cuda: &Cuda,
    comm: &Comm,
    mut messages: Vec<Message>,
    boxes: [&DeviceBuffer<u8>; 2],
    forced: Option<Route>,
) -> Result<Routing> {
    let [any_unaware] = comm.max([u64::from(!comm.is_cuda_aware())]);
    let route = match (forced, any_unaware) {
        (None | Some(Route::Direct), 0) => Route::Direct,
        (Some(Route::Direct), _) => {
            return Err(Error::refused(
                "--halo direct needs a CUDA-aware MPI, and this job has none; use --halo auto, or set \
                 HALITE_CUDA_AWARE_MPI=1 for a library that is but does not say so",
            ));
        }
        _ => Route::Staged,
    };
    let (peers, verdict) = match forced {
        None | Some(Route::Peer) => PeerLink::open_all(cuda, comm, &messages, boxes),
        _ => (Vec::new(), Ok(())),
    };
    let fallback = match comm.agree(verdict) {
        Err(cause) if forced.is_some() => {
            return Err(Error::refused(format!(
                "--halo peer cannot work: {cause}; use --halo auto or staged"
            )));
        }
        Err(cause) => Some(format!(
            "some halos fall back to the {route} route, as peer copies failed: {cause}; let every rank see all \
             of its node's GPUs (--gpus-per-node under Slurm)"
        )),
        Ok(()) => None,
    };
    messages.retain(|message| peers.iter().all(|peer| peer.message.rank != message.rank));
    Ok(Routing { peers, others: (messages, route), fallback })
}

impl<T: Real> Transport<Cuda, T> for GpuTransport {
    fn connect(cuda: &Cuda, comm: &Comm, plan: Plan, options: HaloOptions) -> Result<(Self, Connections)> {
        Self::open(cuda, comm, &plan, T::PRECISION, options)
    }

    unsafe fn send(&mut self, field: &DeviceBuffer<T>) -> Result<()> {
        if !self.has_links() {
            return Ok(());
        }
        self.exchange = self.exchange.wrapping_add(1);
        self.waits.exchanges += 1;
        if self.overlaps {
            self.stream.follow(&self.main, &self.order)?;
        } else {
            self.waits.mark(&self.main, &self.waits.needed)?;
        }
        let (outbox, pinned) = (self.direct.wait().0, self.staged.wait().0.pointer());
        // SAFETY: this stream follows the main one, whose later work only reads the field until `join`.
        unsafe { self.pack.launch(&self.stream, field, outbox) }?;
        let outbox = outbox.pointer();
        for Message { send, .. } in self.staged.messages() {
            // SAFETY: both outboxes have room for all messages, and MPI starts only after the event below.
            unsafe { self.stream.copy(outbox.offset(send.start), pinned.offset(send.start), send.len()) }?;
        }
        if self.uses_mpi() {
            self.stream.record(&self.packed)?;
        }
        self.peers.iter().try_for_each(|peer| peer.send(&self.stream, self.exchange))
    }

    unsafe fn receive(&mut self, field: &mut DeviceBuffer<T>) -> Result<&Stream> {
        // SAFETY: it fills only windows, which work on the interior does not reach.
        unsafe { self.local.launch(&self.stream, field, field) }?;
        if !self.has_links() {
            return Ok(&self.stream);
        }
        if self.overlaps {
            self.waits.mark(&self.main, &self.waits.needed)?;
        }
        if self.uses_mpi() {
            self.exchange_through_mpi()?;
        }
        self.peers.iter().try_for_each(|peer| peer.await_data(&self.stream, self.exchange))?;
        // SAFETY: as above, and the inbox has been filled by all routes.
        unsafe { self.unpack.launch(&self.stream, self.direct.wait().1, field) }?;
        self.peers.iter().try_for_each(|peer| peer.release(&self.stream, self.exchange))?;
        self.waits.mark(&self.stream, &self.waits.arrived)?;
        Ok(&self.stream)
    }

    fn join(&mut self) -> Result<()> {
        if self.overlaps { self.main.follow(&self.stream, &self.order) } else { Ok(()) }
    }

    fn take_wait_seconds(&mut self) -> Result<f64> {
        self.waits.take_seconds()
    }

    /// Memory must stay until every neighbor has stopped writing to it and has closed it.
    fn close(mut self) -> Result<()> {
        self.comm.or_abort(self.main.synchronize())?;
        self.peers.clear();
        self.comm.barrier();
        // SAFETY: every rank has dropped its links before the barrier.
        unsafe { self.direct.wait().1.unshare() };
        Ok(())
    }
}

impl Drop for GpuTransport {
    fn drop(&mut self) {
        // After an error, copies into a neighbor's memory may still be queued.
        self.stream.synchronize().ok();
    }
}

impl GpuTransport {
    fn open(
        cuda: &Cuda,
        comm: &Comm,
        plan: &Plan,
        precision: Precision,
        options: HaloOptions,
    ) -> Result<(Self, Connections)> {
        let messages: Vec<Message> = plan.links.iter().map(|link| link.message(precision.bytes())).collect();
        let sizes = [
            messages.iter().map(|message| message.send.end).max().unwrap_or(0),
            flag_offset(&messages, messages.len()),
        ];
        let outbox = comm.agree(DeviceBuffer::zeros(cuda, sizes[0]))?;
        let inbox = comm.agree(DeviceBuffer::zeros(cuda, sizes[1]))?;
        let Routing { peers, others: (others, route), fallback } =
            choose_routes(cuda, comm, messages, [&outbox, &inbox], options.route)?;

        let mut neighbors: Vec<_> =
            peers.iter().map(|peer| Neighbor { rank: peer.message.rank, route: Route::Peer }).collect();
        neighbors.extend(others.iter().map(|message| Neighbor { rank: message.rank, route }));
        let (direct, staged) =
            if route == Route::Direct { (others, Vec::new()) } else { (Vec::new(), others) };
        let [pinned_outbox, pinned_inbox] =
            sizes.map(|bytes| PinnedBuffer::new(cuda, if staged.is_empty() { 0 } else { bytes }));
        let build = || {
            Ok(Self {
                comm: comm.clone(),
                main: cuda.stream().clone(),
                stream: if options.overlap { cuda.urgent_stream()? } else { cuda.stream().clone() },
                overlaps: options.overlap,
                pack: BoxCopier::new(cuda, precision, &plan.pack)?,
                unpack: BoxCopier::new(cuda, precision, &plan.unpack)?,
                local: BoxCopier::new(cuda, precision, &plan.local)?,
                peers,
                staged: Channel::new(comm, staged, pinned_outbox?, pinned_inbox?),
                direct: Channel::new(comm, direct, outbox, inbox),
                order: Event::new(cuda)?,
                packed: Event::new(cuda)?,
                waits: WaitSampler {
                    needed: Event::timed(cuda)?,
                    arrived: Event::timed(cuda)?,
                    exchanges: 0,
                },
                exchange: 0,
            })
        };
        Ok((comm.agree(build())?, Connections { neighbors, fallback, meter: None }))
    }

    fn uses_mpi(&self) -> bool {
        !(self.staged.is_empty() && self.direct.is_empty())
    }

    fn has_links(&self) -> bool {
        self.uses_mpi() || !self.peers.is_empty()
    }

    /// The interior is already queued, so the GPU works while the host waits here.
    fn exchange_through_mpi(&mut self) -> Result<()> {
        // This also means that the last exchange has been read out of the inboxes.
        self.packed.synchronize()?;
        self.direct.start();
        self.staged.start();
        let (inbox, pinned) = (self.direct.wait().1.pointer(), self.staged.wait().1.pointer());
        self.staged.messages().iter().try_for_each(|Message { receive, .. }| {
            // SAFETY: both inboxes have room for all messages, and the next exchange awaits this stream.
            unsafe {
                self.stream.copy(pinned.offset(receive.start), inbox.offset(receive.start), receive.len())
            }
        })
    }
}

/// Estimates the wait for halos from one exchange late in each batch: timing all would slow them.
struct WaitSampler {
    needed: Event,
    arrived: Event,
    exchanges: u64,
}

impl WaitSampler {
    fn mark(&self, stream: &Stream, event: &Event) -> Result<()> {
        if self.exchanges.is_power_of_two() { stream.record(event) } else { Ok(()) }
    }

    fn take_seconds(&mut self) -> Result<f64> {
        match std::mem::take(&mut self.exchanges) {
            0 => Ok(0.0),
            exchanges => Ok(self.arrived.seconds_since(&self.needed)?.max(0.0) * exchanges as f64),
        }
    }
}
