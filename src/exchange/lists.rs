//! Halos of values that lie on a graph, where lists name what goes to each neighbor.

use std::array::from_fn;

use super::Plan;
use super::plan::Link;
use halite_base::Result;
use halite_comm::{Channel, Comm};
use halite_device::Value;
use halite_device::cpu::HostBuffer;
use halite_grid::{Block, BoxCopy, Region, Split, View};

/// The places in an array whose values go to one rank, and those that its values fill.
#[derive(Clone, Debug)]
pub struct Border {
    pub rank: usize,
    pub send: Vec<usize>,
    pub receive: Vec<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Borders(pub Vec<Border>);

impl Borders {
    /// The faces of a stored field that meet other ranks, one cell deep.
    pub fn of_block(split: &Split, rank: usize, block: &Block) -> Self {
        let mut borders: Vec<Border> = Vec::new();
        for (axis, side) in (0..6).map(|face| (face / 2, face % 2)) {
            let (parts, cells, mut place) = (split.parts[axis], block.axes[axis].cells, split.place(rank));
            if parts == 1 || (block.axes[axis].ends_lattice(side) && !split.grid.periodic[axis]) {
                continue;
            }
            place[axis] = (place[axis] + parts + 2 * side - 1) % parts;
            let offsets = |layer: isize| -> Vec<usize> {
                let layer = block.local().with(axis, layer..layer + 1);
                layer.each_cell().map(|cell| block.view_from(cell).start).collect()
            };
            let [send, receive] = [[0, -1], [cells - 1, cells]][side].map(offsets);
            match borders.last_mut().filter(|last| last.rank == split.rank_at(place)) {
                // Two parts of a periodic axis meet twice. The low face, which is sent first, fills the high halo.
                Some(last) => {
                    last.send.extend(send);
                    last.receive.splice(..0, receive);
                }
                None => borders.push(Border { rank: split.rank_at(place), send, receive }),
            }
        }
        Self(borders)
    }

    /// All of its halos, on a lattice that does not wrap around.
    pub fn of_halos(split: &Split, rank: usize, block: &Block) -> Self {
        let (own, depth) = (split.region(rank), block.axes.map(|axis| axis.halo));
        let padded = |region: Region| {
            Region::new(from_fn(|axis| region.start[axis] - depth[axis]..region.end[axis] + depth[axis]))
        };
        let offsets = |cells: Region| {
            cells.relative_to(own.start).each_cell().map(|cell| block.view_from(cell).start).collect()
        };
        let others = (0..split.ranks()).filter(|&other| other != rank).map(|rank| (rank, split.region(rank)));
        let neighbors = others.filter(|(_, other)| !other.intersection(&padded(own)).is_empty());
        Self(
            neighbors
                .map(|(rank, other)| Border {
                    rank,
                    send: offsets(own.intersection(&padded(other))),
                    receive: offsets(other.intersection(&padded(own))),
                })
                .collect(),
        )
    }

    pub fn sent(&self) -> impl Iterator<Item = usize> + Clone {
        self.0.iter().flat_map(|border| border.send.iter().copied())
    }

    pub fn received(&self) -> impl Iterator<Item = usize> + Clone {
        self.0.iter().flat_map(|border| border.receive.iter().copied())
    }

    fn links(&self) -> Vec<Link> {
        let link = |ends: &mut [usize; 2], border: &Border| {
            let [sent, received] =
                std::mem::replace(ends, [ends[0] + border.send.len(), ends[1] + border.receive.len()]);
            Some(Link { rank: border.rank, send: sent..ends[0], receive: received..ends[1] })
        };
        self.0.iter().scan([0; 2], link).collect()
    }

    /// Gives each place of `received` the neighbor's value for its place of `sent`. Collective; for set-up.
    pub fn exchange<T: Value>(&self, comm: &Comm, value_at: impl Fn(usize) -> T) -> Result<Vec<T>> {
        self.exchange_values(comm, &Vec::from_iter(self.sent().map(value_at)))
    }

    /// The same, given the value for each place of `sent`.
    pub fn exchange_values<T: Value>(&self, comm: &Comm, values: &[T]) -> Result<Vec<T>> {
        let mut outbox = comm.agree(HostBuffer::zeros(self.sent().count()))?;
        let inbox = comm.agree(HostBuffer::zeros(self.received().count()))?;
        outbox.copy_from_slice(values);
        let messages = self.links().iter().map(|link| link.message(size_of::<T>())).collect();
        let mut channel = Channel::new(comm, messages, outbox, inbox);
        channel.start();
        Ok(channel.wait().1.to_vec())
    }

    /// For an array that takes the received values together from `ghosts` on, and holds those to be sent after them.
    pub fn plan(&self, ghosts: usize) -> Plan {
        let (sent, received) = (self.sent().count(), self.received().count());
        let copy = |from, to, count| {
            let size = [count, 1, 1];
            Vec::from_iter((count > 0).then(|| BoxCopy {
                from: View::dense(from, size),
                to: View::dense(to, size),
                size,
            }))
        };
        Plan {
            pack: copy(ghosts + received, 0, sent),
            unpack: copy(0, ghosts, received),
            local: Vec::new(),
            links: self.links(),
        }
    }
}
