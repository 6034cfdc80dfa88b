//! Halo exchange, written once for every model and backend.
//!
//! A step starts the exchange of its old field, computes the interior while the halos travel,
//! and computes the border once they are in.

#![allow(unsafe_code)]

mod combine;
mod cpu;
mod cuda;
mod lists;
mod measure;
mod meter;
mod plan;
mod reduce;
mod shared;

use std::cell::RefCell;
use std::fmt::{self, Display};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use self::combine::HasCombiner;
pub use self::lists::{Border, Borders};
pub use self::measure::{LONG_MESSAGE_BYTES, Measurement, Scope, measure_routes};
use self::meter::Meter;
pub use self::meter::Phase;
pub use self::plan::{Plan, Window};
pub use self::reduce::AllReduce;
use halite_base::Result;
use halite_comm::Comm;
use halite_device::{Device, Real, Stopwatch};
use halite_grid::{Block, Boundary, Grid, Region, Split};

/// How halos get from one rank to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Route {
    /// Copies between the GPUs of one node.
    Peer,
    /// Sends and receives that NCCL queues on the GPU.
    Nccl,
    /// Device pointers, given to a CUDA-aware MPI.
    Direct,
    /// Through pinned host memory and MPI.
    Staged,
    /// Between the CPU ranks of one node, through memory that they share.
    Shared,
    /// Between other CPU ranks.
    Mpi,
}

impl Display for Route {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct HaloOptions {
    /// `None` takes the best that works, for each neighbor.
    pub route: Option<Route>,
    pub overlap: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Neighbor {
    pub rank: usize,
    pub route: Route,
}

/// How a rank is connected.
#[derive(Clone, Default)]
pub struct Connections {
    pub neighbors: Vec<Neighbor>,
    /// Why a better route was given up. The same on all ranks.
    pub fallback: Option<String>,
    /// Whether all ranks exchange without their hosts, so that a graph can hold an exchange.
    pub only_queues: bool,
    /// A guess at the time that a GPU's messages are under way, for a model to size its border by.
    pub wire_seconds: f64,
    /// Only an emulated rank that is metered has one.
    pub meter: Option<Rc<RefCell<Meter>>>,
}

/// A backend's means of carrying out a plan.
pub trait Transport<D: Device, T: Real>: Sized {
    /// Collective. `options.overlap` is false for a plan without links.
    fn connect(device: &D, comm: &Comm, plan: Plan, options: HaloOptions) -> Result<(Self, Connections)>;
    /// # Safety
    /// `receive` and `join` must follow, before other work writes the field's halos or reads them.
    unsafe fn send(&mut self, field: &D::Buffer<T>) -> Result<()>;
    fn progress(&mut self) {}
    /// Fills the windows. Returns the queue on which work finds them filled.
    ///
    /// # Safety
    /// As for `send`.
    unsafe fn receive(&mut self, field: &mut D::Buffer<T>) -> Result<&D::Queue>;
    /// Orders all later work after that queue's.
    fn join(&mut self) -> Result<()> {
        Ok(())
    }
    /// The time spent waiting for halos since the last call. The device must be drained.
    fn take_wait_seconds(&mut self) -> Result<f64>;
    /// Collective.
    fn close(self) -> Result<()> {
        Ok(())
    }
}

pub trait HasTransport: HasCombiner {
    type Transport<T: Real>: Transport<Self, T>;
}

/// The interior or the border of a block, and how to work on it.
pub struct Part<'a, Queue> {
    pub is_border: bool,
    pub queue: &'a Queue,
    /// To be called now and then during long work on the host.
    pub progress: &'a mut dyn FnMut(),
}

impl<Queue> Part<'_, Queue> {
    /// This part's entry of a pair that was made from `Halos::parts`.
    pub fn of<'a, T>(&self, pair: &'a [T; 2]) -> &'a T {
        &pair[usize::from(self.is_border)]
    }
}

pub struct Halos<D: HasTransport, T: Real> {
    main: D::Queue,
    transport: D::Transport<T>,
    overlaps: bool,
    pub connections: Connections,
}

impl<D: HasTransport, T: Real> Halos<D, T> {
    /// Collective.
    pub fn connect(device: &D, comm: &Comm, plan: Plan, options: HaloOptions) -> Result<Self> {
        let overlaps = options.overlap && !plan.links.is_empty();
        let (transport, connections) = if comm.is_emulated() {
            Self::loop_back(device, comm, plan, HaloOptions { overlap: overlaps, ..options })?
        } else {
            D::Transport::connect(device, comm, plan, HaloOptions { overlap: overlaps, ..options })?
        };
        Ok(Self { main: device.queue(), transport, overlaps, connections })
    }

    /// For an emulated rank, whose messages all come back to it.
    fn loop_back(
        device: &D,
        comm: &Comm,
        plan: Plan,
        options: HaloOptions,
    ) -> Result<(D::Transport<T>, Connections)> {
        let messages: Vec<_> = plan.links.iter().map(|link| link.message(size_of::<T>())).collect();
        // The model must size its border as it would for the real links.
        let route = options.route.unwrap_or(Route::Nccl);
        let (peers, others): (Vec<_>, Vec<_>) = messages
            .iter()
            .cloned()
            .partition(|message| route != Route::Staged && comm.would_share_node(message.rank));
        let wire_seconds = cuda::wire_seconds(&peers, &others, route);
        let meter = comm
            .count_exchanges(messages)
            .map(|counter| Meter { counter, watch: Stopwatch::new(device.as_cuda()) });
        // A meter needs the phases to follow one another on one queue.
        let options = HaloOptions { overlap: options.overlap && meter.is_none(), ..options };
        let (transport, connections) =
            D::Transport::connect(device, &Comm::alone(), plan.looped_back(), options)?;
        Ok((
            transport,
            Connections { wire_seconds, meter: meter.map(|meter| Rc::new(meter.into())), ..connections },
        ))
    }

    /// The cells to compute while halos travel, at least `margin` from any; and the boxes around them.
    pub fn parts(&self, block: &Block, margin: [usize; 3]) -> [Vec<Region>; 2] {
        let interior = if self.overlaps { block.interior(margin) } else { Region::of_size([0; 3]) };
        [vec![interior], block.local().around(&interior)]
    }

    /// Fills the halos of the field that `pick` finds in `data`. `work` runs on the interior while
    /// they travel, and on the border once they are in.
    pub fn overlap<Data>(
        &mut self,
        data: &mut Data,
        pick: impl Fn(&mut Data) -> &mut D::Buffer<T>,
        mut work: impl FnMut(&mut Data, Part<'_, D::Queue>) -> Result<()>,
    ) -> Result<()> {
        let (transport, meter) = (&mut self.transport, &self.connections.meter);
        let ends = |phase| meter.as_ref().map_or(Ok(()), |meter| meter.borrow_mut().note_end(phase));
        ends(Phase::Between)?;
        // SAFETY: `receive` and `join` follow, or else an error ends the run. Only unsafe launches reach the
        // halos from `work`.
        unsafe { transport.send(pick(data)) }?;
        ends(Phase::Pack)?;
        work(data, Part { is_border: false, queue: &self.main, progress: &mut || transport.progress() })?;
        ends(Phase::Interior)?;
        // SAFETY: as above.
        let queue = unsafe { transport.receive(pick(data)) }?;
        ends(Phase::Unpack)?;
        work(data, Part { is_border: true, queue, progress: &mut || () })?;
        ends(Phase::Border)?;
        transport.join()
    }

    /// Fills a field's halos, with nothing to do meanwhile.
    pub fn exchange(&mut self, field: &mut D::Buffer<T>) -> Result<()> {
        self.overlap(field, |field| field, |_, _| Ok(()))
    }

    pub fn take_wait_seconds(&mut self) -> Result<f64> {
        self.transport.take_wait_seconds()
    }

    /// Collective.
    pub fn close(self) -> Result<()> {
        self.transport.close()
    }
}

/// The routes that a ring of the ranks would take. Collective.
pub fn connect_ring<D: HasTransport>(device: &D, comm: &Comm, options: HaloOptions) -> Result<Connections> {
    let grid = Grid::of_cells([1, 1, comm.size()], [1.0; 3], 3);
    let split = Split { grid, parts: grid.shape };
    let plan = Plan::new(
        &split,
        &|rank| Block::new(&split, rank, [Boundary::Periodic; 3], 1),
        &Window::halos,
        comm.rank(),
    );
    let (transport, connections) = D::Transport::<f64>::connect(device, comm, plan, options)?;
    transport.close().map(|()| connections)
}
