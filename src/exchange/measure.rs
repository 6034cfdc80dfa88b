//! Tries and times every route, within nodes and between them, for `halite info`.

use std::collections::BTreeMap;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::{HaloOptions, Halos, HasTransport, Plan, Route};
use halite_base::{Error, Result};
use halite_comm::Comm;
use halite_grid::View;

/// The size of a face of a large block.
pub const LONG_MESSAGE_BYTES: usize = 8 << 20;
const LEAST_SECONDS: f64 = 0.03;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Node,
    Network,
}

/// Of whole exchanges, with their packing, while every rank sends to the next in a ring. The slowest rank counts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Measurement {
    pub scope: Scope,
    pub route: Route,
    /// Of one value.
    pub latency_seconds: Option<f64>,
    /// Of one rank, in each direction.
    pub bytes_per_second: Option<f64>,
    pub unusable_because: Option<String>,
}

/// Of the route in `options`, or else of all. Collective.
pub fn measure_routes<D: HasTransport>(device: &D, comm: &Comm, options: HaloOptions) -> Vec<Measurement> {
    let node = comm.node();
    let places = comm.all_gather([node.min(comm.rank() as u64) as usize, node.rank()]);
    let mut measurements = Vec::new();
    // A ring joins the ranks of a node, or those that have the same place on their nodes.
    for (shared, scope) in [Scope::Node, Scope::Network].into_iter().enumerate() {
        let ring = Vec::from_iter(
            (0..comm.size()).filter(|&rank| places[rank][shared] == places[comm.rank()][shared]),
        );
        if comm.max([ring.len() as u64]) == [1] {
            continue;
        }
        let routes = match (device.as_cuda(), scope) {
            (None, _) => &[None][..],
            (_, Scope::Node) => &[Route::Peer, Route::Nccl, Route::Direct, Route::Staged].map(Some),
            (_, Scope::Network) => &[Route::Nccl, Route::Direct, Route::Staged].map(Some),
        };
        for &route in routes
            .iter()
            .filter(|route| route.is_none() || options.route.is_none() || **route == options.route)
        {
            let options = HaloOptions { route, overlap: false };
            let time = |values| time_ring(device, comm, &ring, values, options);
            let times = time(1).and_then(|short| Ok((short, time(LONG_MESSAGE_BYTES / size_of::<f64>())?.1)));
            let (times, unusable_because) = (times.clone().ok(), times.err().map(|error| error.message));
            measurements.push(Measurement {
                scope,
                route: times.map(|((taken, _), _)| taken).or(route).unwrap_or(Route::Mpi),
                latency_seconds: times.map(|((_, seconds), _)| seconds),
                bytes_per_second: times.map(|(_, seconds)| LONG_MESSAGE_BYTES as f64 / seconds),
                unusable_because,
            });
        }
    }
    measurements
}

/// The route that was taken, and the seconds of one exchange. Collective.
fn time_ring<D: HasTransport>(
    device: &D,
    comm: &Comm,
    ring: &[usize],
    values: usize,
    options: HaloOptions,
) -> Result<(Route, f64)> {
    let place = ring.binary_search(&comm.rank()).expect("a rank is in its own ring");
    let [next, previous] = [1, ring.len() - 1].map(|step| ring[(place + step) % ring.len()]);
    let half = |number| (View::dense(number * values, [values, 1, 1]), [values, 1, 1]);
    let mut traffic = BTreeMap::<_, [Vec<_>; 2]>::new();
    if ring.len() > 1 {
        traffic.entry(next).or_default()[0].push(half(0));
        traffic.entry(previous).or_default()[1].push(half(1));
    }
    let numbers_of = |rank: usize| (0..values).map(move |n| (1 + n + rank * values) as f64);
    let mut field = comm.agree(device.zeros(2 * values))?;
    comm.agree(device.write(&mut field, 0, &Vec::from_iter(numbers_of(comm.rank()))))?;
    let mut halos = Halos::<D, f64>::connect(device, comm, Plan::of_traffic(traffic), options)?;
    let taken = comm.all_gather(halos.connections.neighbors.first().map(|neighbor| neighbor.route));

    let mut seconds_of = |exchanges: u32| {
        comm.barrier();
        let start = Instant::now();
        comm.or_abort(
            (0..exchanges).try_for_each(|_| halos.exchange(&mut field)).and_then(|()| device.drain()),
        )?;
        Ok(comm.max_seconds([start.elapsed().as_secs_f64()])[0])
    };
    // The first exchange also touches the memory.
    let (mut exchanges, mut seconds) = (1, seconds_of(1).and_then(|_| seconds_of(1))?);
    while seconds < LEAST_SECONDS {
        exchanges *= 4;
        seconds = seconds_of(exchanges)?;
    }
    let arrived = device.read(&field, values..2 * values).and_then(|found| {
        let is_right = ring.len() == 1 || found.iter().copied().eq(numbers_of(previous));
        is_right
            .then_some(())
            .ok_or_else(|| Error::failed(format!("the values from rank {previous} arrived wrong")))
    });
    halos.close()?;
    comm.agree(arrived)?;
    Ok((taken.into_iter().flatten().max().expect("some ring has two ranks"), seconds / f64::from(exchanges)))
}
