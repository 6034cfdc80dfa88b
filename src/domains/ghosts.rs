//! Filling a mask's ghosts, across ranks and across the ends of the box.
//!
//! Two cells touch when they share a corner. With ghosts before it alone, a block sees all eight
//! cells around each of its own cells' lowest corners, so some rank sees every pair that touches.

use std::ops::Range;

use super::mask::Mask;
use super::space::{Image, Space};
use halite_comm::Comm;
use halite_grid::{Split, X, Y, Z};

/// A run of cells, where its receiver sees it: in `image` of the box.
#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Ghost {
    pub first: [i32; 3],
    length: i32,
    pub image: Image,
}

/// By rank, and in the same order at both ends.
pub struct Ghosts {
    /// One of the cells of each run that was sent, where it really is.
    pub sent: Vec<Vec<[isize; 3]>>,
    pub received: Vec<Vec<Ghost>>,
}

/// A block along one axis that holds a cell or its ghost, at this index and in this image.
#[derive(Clone, Copy)]
struct Holder {
    part: usize,
    index: isize,
    image: i32,
}

impl Ghosts {
    /// Collective.
    pub fn fill(comm: &Comm, split: &Split, space: &Space, mask: &mut Mask) -> Self {
        let (own, place) = (mask.region, split.place(comm.rank()));
        let holders = |axis: usize, index: isize| {
            let next = match index + 1 == space.cells.end[axis] {
                true => space.periodic[axis].then_some(Holder { part: 0, index: -1, image: -1 }),
                false => {
                    (index + 1 == own.end[axis]).then_some(Holder { part: place[axis] + 1, index, image: 0 })
                }
            };
            [Holder { part: place[axis], index, image: 0 }].into_iter().chain(next).enumerate()
        };
        let (mut sent, mut parcels) = (vec![Vec::new(); comm.size()], vec![Vec::new(); comm.size()]);
        let mut send = |run: Range<isize>, home: [isize; 2], y: Holder, z: Holder| {
            for (x, length) in holders_along_x(split, space, &run, y.image) {
                let (rank, image) = (split.rank_at([x.part, y.part, z.part]), [x.image, y.image, z.image]);
                if rank != comm.rank() || image != [0; 3] {
                    let first = [x.index, y.index, z.index].map(|index| index as i32);
                    parcels[rank].push(Ghost { first, length: length as i32, image });
                    sent[rank].push([run.start, home[0], home[1]]);
                }
            }
        };
        for (j, k) in own.rows() {
            for ((y_away, y), (z_away, z)) in holders(Y, j).flat_map(|y| holders(Z, k).map(move |z| (y, z))) {
                if y_away + z_away > 0 {
                    let global = |bit: usize| own.start[X] - 1 + bit as isize;
                    mask.runs(j, k).for_each(|run| send(global(run.start)..global(run.end), [j, k], y, z));
                } else if mask.has([own.end[X] - 1, j, k]) {
                    send(own.end[X] - 1..own.end[X], [j, k], y, z);
                }
            }
        }
        let received = comm.deliver(parcels);
        for &Ghost { first, length, .. } in received.iter().flatten() {
            let [i, j, k] = first.map(|index| index as isize);
            mask.set(i..i + length as isize, j, k);
        }
        Self { sent, received }
    }
}

/// The pieces of a run that blocks see along x, with their lengths, in the images `above` the box.
fn holders_along_x(
    split: &Split,
    space: &Space,
    run: &Range<isize>,
    above: i32,
) -> impl Iterator<Item = (Holder, isize)> {
    let (width, wraps) = (space.cells.end[X], i32::from(space.periodic[X]));
    (-wraps..=wraps).flat_map(move |image| {
        let shift = image as isize * width + above as isize * space.whole_offset();
        let (start, end) = (run.start + shift, run.end + shift);
        let [first, last] =
            [start, end].map(|index| split.part_holding(X, index.clamp(0, width - 1) as usize));
        (first..=last).filter_map(move |part| {
            let cells = split.range(X, part);
            let (index, end) = (start.max(cells.start - 1), end.min(cells.end));
            (index < end).then_some((Holder { part, index, image }, end - index))
        })
    })
}
