//! Halos between GPUs. One kernel packs and one unpacks for all neighbors, whatever their routes.

mod monitor;
mod nccl;
mod peer;
mod routing;
mod staged;
mod trial;

use self::monitor::Monitor;
use self::nccl::NcclLinks;
use self::peer::{PeerLinks, inbox_bytes};
use self::routing::Routing;
pub(super) use self::routing::wire_seconds;
use self::staged::StagedLinks;
use super::{Connections, HaloOptions, HasTransport, Plan, Route, Transport};
use halite_base::Result;
use halite_comm::{Channel, Comm, Message};
use halite_device::Real;
use halite_device::cuda::{BoxCopier, Cuda, DeviceBuffer, Event, Pointer, Stream};
use halite_grid::Precision;

pub struct GpuTransport {
    comm: Comm,
    main: Stream,
    /// Where the exchange and the border run: an urgent stream if they overlap the interior, else `main`.
    stream: Stream,
    /// Where copies to peers run beside NCCL's kernel, if a rank has both routes.
    beside: Option<Stream>,
    overlaps: bool,
    has_links: bool,
    pack: BoxCopier,
    unpack: BoxCopier,
    local: BoxCopier,
    peers: PeerLinks,
    nccl: Option<NcclLinks>,
    staged: Option<StagedLinks>,
    /// Owns the GPU's outbox and inbox, which all routes use.
    direct: Channel<DeviceBuffer<u8>>,
    boxes: [Pointer<u8>; 2],
    order: Event,
    packed: Event,
    monitor: Monitor,
}

impl HasTransport for Cuda {
    type Transport<T: Real> = GpuTransport;
}

impl<T: Real> Transport<Cuda, T> for GpuTransport {
    fn connect(cuda: &Cuda, comm: &Comm, plan: Plan, options: HaloOptions) -> Result<(Self, Connections)> {
        Self::open(cuda, comm, &plan, T::PRECISION, options)
    }

    unsafe fn send(&mut self, field: &DeviceBuffer<T>) -> Result<()> {
        if !self.has_links {
            return Ok(());
        }
        let Self { main, stream, order, pack, peers, nccl, monitor, .. } = self;
        let note = monitor.begin(main)?;
        // SAFETY: the boxes, the flags and the neighbors' slots last until `close`. The pack follows the main stream's
        // work, whose later work only reads the field until `join`. It writes a neighbor's slot only once that is free.
        unsafe {
            if !self.overlaps {
                monitor.mark_need(main)?;
                main.signal(note.into_iter().chain(peers.claims()))?;
                pack.scatter(main, field)?;
            } else if nccl.is_none() {
                // Once the interior has filled the GPU, a kernel starts only when a tile ends. So the pack goes first.
                pack.scatter(main, field)?;
                stream.follow(main, order)?;
                stream.signal(note)?;
            } else {
                // NCCL's kernel must get ahead of the interior too, and does as the next in the pack's own stream.
                stream.follow(main, order)?;
                stream.signal(note)?;
                pack.scatter(stream, field)?;
                main.follow(stream, order)?;
            }
            self.dispatch()
        }
    }

    unsafe fn receive(&mut self, field: &mut DeviceBuffer<T>) -> Result<&Stream> {
        // SAFETY: it fills only windows, which work on the interior does not reach.
        unsafe { self.local.launch(&self.stream, field, field) }?;
        if !self.has_links {
            return Ok(&self.stream);
        }
        self.collect()?;
        // SAFETY: as above, and the inbox has been filled by all routes. The flags last until `close`.
        unsafe {
            self.unpack.launch(&self.stream, self.direct.wait().1, field)?;
            self.stream.signal(self.peers.releases().chain(self.monitor.end()))?;
        }
        self.monitor.mark_arrival(&self.stream)?;
        Ok(&self.stream)
    }

    fn join(&mut self) -> Result<()> {
        if self.overlaps { self.main.follow(&self.stream, &self.order) } else { Ok(()) }
    }

    fn take_wait_seconds(&mut self) -> Result<f64> {
        self.monitor.take_wait_seconds()
    }

    /// Memory must stay until every neighbor has stopped writing to it and has closed it.
    fn close(mut self) -> Result<()> {
        self.comm.or_abort(self.main.synchronize())?;
        self.peers = PeerLinks::default();
        self.comm.barrier();
        // SAFETY: every rank has dropped its links before the barrier.
        unsafe { self.direct.wait().1.unshare() };
        Ok(())
    }
}

impl Drop for GpuTransport {
    fn drop(&mut self) {
        // After an error, copies into a neighbor's memory may still be queued.
        for stream in self.beside.iter().chain([&self.stream]) {
            stream.synchronize().ok();
        }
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
        let mut outbox = comm.agree(DeviceBuffer::zeros(cuda, plan.outbox_length() * precision.bytes()))?;
        let mut inbox = comm.agree(DeviceBuffer::zeros(cuda, inbox_bytes(&messages)))?;
        let routing = Routing::choose(cuda, comm, messages, [&mut outbox, &mut inbox], options)?;
        let (neighbors, wire_seconds) = (routing.neighbors(), routing.wire_seconds());
        let boxes = [outbox.pointer(), inbox.pointer()];
        let Routing { peers, others, route, nccl, fallback } = routing;
        let by = |wanted| if route == wanted { others.clone() } else { Vec::new() };
        let (direct, staged) = (by(Route::Direct), by(Route::Staged));
        let uses_host = !(direct.is_empty() && staged.is_empty());
        let build = || {
            // Each box must belong to one message, as those go to different places.
            let boxes_to_pack = Vec::from_iter(plan.links.iter().flat_map(|link| plan.packing(&link.send)));
            let place = |byte| peers.place_of(byte).unwrap_or(boxes[0].offset(byte));
            Ok(Self {
                comm: comm.clone(),
                main: cuda.stream().clone(),
                stream: if options.overlap { cuda.urgent_stream()? } else { cuda.stream().clone() },
                beside: (nccl.is_some() && peers.makes_copies()).then(|| cuda.urgent_stream()).transpose()?,
                overlaps: options.overlap,
                has_links: !neighbors.is_empty(),
                pack: BoxCopier::scattering(cuda, precision, &boxes_to_pack, place)?,
                unpack: BoxCopier::new(cuda, precision, &plan.unpack)?,
                local: BoxCopier::new(cuda, precision, &plan.local)?,
                peers,
                nccl,
                staged: (!staged.is_empty()).then(|| StagedLinks::new(cuda, comm, &staged)).transpose()?,
                direct: Channel::new(comm, direct, outbox, inbox),
                boxes,
                order: Event::new(cuda)?,
                packed: Event::new(cuda)?,
                monitor: Monitor::new(cuda, comm, &neighbors)?,
            })
        };
        let transport = comm.agree(build())?;
        let only_queues = comm.max([uses_host.into()]) == [0];
        Ok((
            transport,
            Connections { neighbors, fallback, only_queues, wire_seconds, ..Connections::default() },
        ))
    }

    /// Sends the packed messages on their ways.
    ///
    /// # Safety
    /// The pack must have been queued, and `collect` must follow.
    unsafe fn dispatch(&mut self) -> Result<()> {
        let Self { stream, beside, peers, boxes, .. } = self;
        // SAFETY: the boxes and the flags last until `close`, and the next pack follows this exchange's end.
        unsafe {
            self.staged.iter().try_for_each(|staged| staged.download(stream, boxes[0]))?;
            if !self.direct.is_empty() {
                stream.record(&self.packed)?;
            }
            beside.iter().try_for_each(|beside| beside.follow(stream, &self.order))?;
            let for_peers = beside.as_ref().unwrap_or(stream);
            if self.overlaps {
                for_peers.signal(peers.claims())?;
            }
            peers.send(for_peers)?;
            self.nccl.iter().try_for_each(|nccl| nccl.exchange(stream, *boxes))
        }
    }

    /// Orders the stream after all messages. The interior is already queued, so the GPU works if the host waits here.
    fn collect(&mut self) -> Result<()> {
        let Self { stream, boxes, .. } = self;
        if self.overlaps {
            self.monitor.mark_need(&self.main)?;
        }
        if !self.direct.is_empty() {
            // This also means that the last exchange has been read out of the inbox.
            self.packed.synchronize()?;
            self.direct.start();
            self.direct.wait();
        }
        self.beside.iter().try_for_each(|beside| stream.follow(beside, &self.order))?;
        // SAFETY: the inbox and the flags last until `close`, and `dispatch` has queued the downloads.
        unsafe {
            self.staged.iter_mut().try_for_each(|staged| staged.relay(stream, boxes[1]))?;
            stream.signal(self.peers.arrivals())
        }
    }
}
