//! Who sends which cells to whom. Every rank derives the same plans, without communication.

use std::array::from_fn;
use std::collections::BTreeMap;
use std::ops::Range;

use halite_comm::Message;
use halite_grid::{Block, Boundary, BoxCopy, Region, Split, View, X, Y, Z};

/// Cells that a rank wants a copy of.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    /// In global indices, which wrap around the lattice.
    pub cells: Region,
    /// Where they go in the rank's stored field.
    pub to: View,
    /// Which of the fields that a buffer holds one after another they come from.
    pub field: usize,
}

impl Window {
    /// The same cells of another of a buffer's fields, which go to the same place in it.
    pub fn of_field(self, field: usize, block: &Block) -> Self {
        Self { to: View { start: self.to.start + field * block.stored(), ..self.to }, field, ..self }
    }

    /// A block's halos, edges and corners included, except those that the model supplies.
    pub fn halos(block: &Block) -> Vec<Self> {
        let spans = block.axes.map(|axis| {
            let supplied = |side| axis.boundary == Boundary::Supplied && axis.ends_lattice(side);
            let halo = |side| if supplied(side) { 0..0 } else { axis.halo_range(side) };
            [0..axis.cells, halo(0), halo(1)]
        });
        (1..27)
            .map(|n| {
                Region::new([spans[X][n % 3].clone(), spans[Y][n / 3 % 3].clone(), spans[Z][n / 9].clone()])
            })
            .filter(|halo| !halo.is_empty())
            .map(|halo| Self { cells: halo.moved(block.origin()), to: block.view_from(halo.start), field: 0 })
            .collect()
    }
}

/// The traffic with one rank, as ranges of values in the outbox and the inbox. Either may be empty.
#[derive(Clone, Debug)]
pub struct Link {
    pub rank: usize,
    pub send: Range<usize>,
    pub receive: Range<usize>,
}

impl Link {
    pub fn message(&self, value_bytes: usize) -> Message {
        let bytes = |values: &Range<usize>| values.start * value_bytes..values.end * value_bytes;
        Message { rank: self.rank, send: bytes(&self.send), receive: bytes(&self.receive) }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// From the field to the outbox.
    pub pack: Vec<BoxCopy>,
    /// From the inbox to the field.
    pub unpack: Vec<BoxCopy>,
    /// Within the field.
    pub local: Vec<BoxCopy>,
    pub links: Vec<Link>,
}

impl Plan {
    pub fn new(
        split: &Split,
        block_of: &dyn Fn(usize) -> Block,
        windows_of: &dyn Fn(&Block) -> Vec<Window>,
        rank: usize,
    ) -> Self {
        let own = block_of(rank);
        let mut plan = Self::default();
        // For each neighbor: the boxes to send, then those to receive.
        let mut traffic: BTreeMap<usize, [Vec<FieldBox>; 2]> = BTreeMap::new();
        for receiver in 0..split.ranks() {
            for window in windows_of(&block_of(receiver)) {
                for piece in pieces(split, &window).filter(|piece| piece.owner == rank || receiver == rank) {
                    let size = piece.cells.size();
                    let from = || {
                        let view = own.view_from(piece.cells.relative_to(own.origin()).start);
                        View { start: view.start + window.field * own.stored(), ..view }
                    };
                    let forced = |axis: usize| {
                        piece.wrapped[axis] && own.axes[axis].boundary == Boundary::PeriodicByMessage
                    };
                    if piece.owner == receiver && !(0..3).any(forced) {
                        plan.local.push(BoxCopy { from: from(), to: piece.to, size });
                        continue;
                    }
                    if piece.owner == rank {
                        traffic.entry(receiver).or_default()[0].push((from(), size));
                    }
                    if receiver == rank {
                        traffic.entry(piece.owner).or_default()[1].push((piece.to, size));
                    }
                }
            }
        }
        Self { local: plan.local, ..Self::of_traffic(traffic) }
    }

    /// From the boxes that go to each rank, and those that come from it.
    pub(super) fn of_traffic(traffic: BTreeMap<usize, [Vec<FieldBox>; 2]>) -> Self {
        let mut plan = Self::default();
        traffic.into_iter().for_each(|(rank, [sent, received])| plan.add_link(rank, &sent, &received));
        plan
    }

    /// Exchanges the nth run of `block` values with rank n, in place.
    pub fn all_to_all(block: usize, ranks: usize, rank: usize) -> Self {
        let mut plan = Self::default();
        // Each starts with its next neighbor, so that no rank is everyone's first.
        for other in (rank + 1..ranks).chain(0..rank) {
            let run = [(View::dense(other * block, [block, 1, 1]), [block, 1, 1])];
            plan.add_link(other, &run, &run);
        }
        plan
    }

    /// With one link, which brings the outbox back to a rank that is alone.
    pub fn looped_back(mut self) -> Self {
        let length = self.outbox_length().max(self.inbox_length());
        self.links =
            Vec::from_iter((length > 0).then_some(Link { rank: 0, send: 0..length, receive: 0..length }));
        self
    }

    fn add_link(&mut self, rank: usize, sent: &[FieldBox], received: &[FieldBox]) {
        let send = lay_out(sent, self.outbox_length(), &mut self.pack, |from, to| (from, to));
        let receive = lay_out(received, self.inbox_length(), &mut self.unpack, |to, from| (from, to));
        self.links.push(Link { rank, send, receive });
    }

    pub fn outbox_length(&self) -> usize {
        self.links.last().map_or(0, |link| link.send.end)
    }

    pub fn inbox_length(&self) -> usize {
        self.links.last().map_or(0, |link| link.receive.end)
    }
}

/// A box of the stored field, and its size.
type FieldBox = (View, [usize; 3]);

/// Places boxes one after another in a message from `start` on, and adds their copies.
fn lay_out(
    boxes: &[FieldBox],
    start: usize,
    copies: &mut Vec<BoxCopy>,
    direction: impl Fn(View, View) -> (View, View),
) -> Range<usize> {
    let mut end = start;
    for &(in_field, size) in boxes {
        let (from, to) = direction(in_field, View::dense(end, size));
        copies.push(BoxCopy { from, to, size });
        end += size.iter().product::<usize>();
    }
    start..end
}

/// The part of a window that one rank owns.
struct Piece {
    owner: usize,
    cells: Region,
    wrapped: [bool; 3],
    to: View,
}

fn pieces(split: &Split, window: &Window) -> impl Iterator<Item = Piece> {
    let runs: [_; 3] = from_fn(|axis| runs(split, axis, window.cells.range(axis)));
    let places = Region::of_size(from_fn(|axis| runs[axis].len())).pieces([1; 3]);
    places.map(move |place| {
        let run: [&Run; 3] = from_fn(|axis| &runs[axis][place.start[axis] as usize]);
        Piece {
            owner: split.rank_at(run.map(|run| run.part)),
            cells: Region::new(run.map(|run| run.cells.clone())),
            wrapped: run.map(|run| run.wrapped),
            to: window.to.advanced(run.map(|run| run.offset)),
        }
    })
}

/// The stretch of a range that lies in one part of an axis.
struct Run {
    part: usize,
    cells: Range<isize>,
    /// From the start of the range.
    offset: isize,
    wrapped: bool,
}

fn runs(split: &Split, axis: usize, range: Range<isize>) -> Vec<Run> {
    let mut runs = Vec::new();
    let mut next = range.start;
    while next < range.end {
        let first = next.rem_euclid(split.grid.shape[axis] as isize);
        let part = split.part_holding(axis, first as usize);
        let length = (split.range(axis, part).end - first).min(range.end - next);
        runs.push(Run {
            part,
            cells: first..first + length,
            offset: next - range.start,
            wrapped: first != next,
        });
        next += length;
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;
    use halite_grid::Grid;

    const UNSET: u64 = u64::MAX;

    /// Gives every cell its address, carries out all ranks' plans, and looks two cells beyond each block.
    fn check_every_neighbor(split: Split, boundaries: [Boundary; 3]) {
        let block_of = |rank| Block::new(&split, rank, boundaries, 2);
        let plans: Vec<_> =
            (0..split.ranks()).map(|rank| Plan::new(&split, &block_of, &Window::halos, rank)).collect();
        let (mut fields, mut outboxes) = (Vec::new(), Vec::new());
        for (rank, plan) in plans.iter().enumerate() {
            let block = block_of(rank);
            let (mut field, mut outbox) = (vec![UNSET; block.stored()], vec![UNSET; plan.outbox_length()]);
            for cell in block.local().pieces([1; 3]) {
                field[block.view_from(cell.start).start] =
                    split.grid.cell_number(cell.moved(block.origin()).start);
            }
            plan.pack.iter().for_each(|copy| copy.between(&field, &mut outbox));
            fields.push(field);
            outboxes.push(outbox);
        }
        for (rank, (plan, field)) in plans.iter().zip(&mut fields).enumerate() {
            let mut inbox = vec![UNSET; plan.inbox_length()];
            for link in &plan.links {
                let back = plans[link.rank].links.iter().find(|back| back.rank == rank).unwrap();
                inbox[link.receive.clone()].copy_from_slice(&outboxes[link.rank][back.send.clone()]);
            }
            plan.unpack.iter().for_each(|copy| copy.between(&inbox, field));
            plan.local.iter().for_each(|copy| copy.within(field));

            let block = block_of(rank);
            for cell in Region::new(block.axes.map(|axis| -2..axis.cells + 2)).pieces([1; 3]) {
                let expected = from_fn(|axis| {
                    let (index, total) =
                        (cell.start[axis] + block.origin()[axis], split.grid.shape[axis] as isize);
                    match boundaries[axis] {
                        Boundary::Wall if !(0..total).contains(&index) => (-1 - index).rem_euclid(total),
                        _ => index.rem_euclid(total),
                    }
                });
                let found = field[block.view_from(cell.start).start];
                assert_eq!(found, split.grid.cell_number(expected), "{split:?} {boundaries:?} {cell:?}");
            }
        }
    }

    #[test]
    fn every_halo_cell_gets_its_owners_value() {
        use Boundary::{Periodic, PeriodicByMessage, Wall};
        for n in 0..27 {
            let split =
                Split { grid: Grid::of_shape([11, 7, 6]), parts: [1 + n % 3, 1 + n / 3 % 3, 1 + n / 9] };
            for boundaries in
                [[Periodic; 3], [Wall; 3], [PeriodicByMessage; 3], [Periodic, Wall, PeriodicByMessage]]
            {
                check_every_neighbor(split, boundaries);
            }
        }
    }
}
