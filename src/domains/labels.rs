//! Labeling a block: threads find the connected parts of slabs, and rank 0 joins those of all ranks.

use super::ghosts::{Ghost, Ghosts};
use super::mask::Mask;
use super::particles::{self, Census, Join, Part};
use super::space::Space;
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_grid::{Region, X, Y, Z};
use halite_numerics::Components;

/// A slab of this size keeps its runs in a cache. Thin ones would cut most particles in two.
const SLAB_CELLS: usize = 1 << 21;
const LEAST_THICKNESS: usize = 12;
/// The ghosts, the parts or the cells of a frame, that are worth a thread's while.
const GRAIN: usize = 1 << 10;

/// Like a block, a slab has a layer of ghosts before it.
struct Slab {
    padded: Region,
    components: Components,
    /// The number of its first part on this rank.
    first_part: usize,
}

impl Slab {
    fn label(mask: &Mask, space: &Space, own: Region) -> (Self, Vec<Part>) {
        let padded = Region { start: own.start.map(|start| start - 1), ..own };
        let components = Components::of_rows(padded.size()[Y], padded.rows().map(|(j, k)| mask.runs(j, k)));
        let mut parts = vec![Part::EMPTY; components.count];
        for (j, k) in own.rows() {
            for run in components.row(padded.row_of(j, k)).iter().filter(|run| run.end > 1) {
                let start = run.start.max(1);
                let first = [padded.start[X] + start as isize, j, k];
                parts[run.component as usize].add_run(&space.grid, first, run.end - start);
            }
        }
        (Self { padded, components, first_part: 0 }, parts)
    }

    /// The part of each run of a row.
    fn parts_in(&self, j: isize, k: isize) -> impl Iterator<Item = u32> {
        self.components.row(self.padded.row_of(j, k)).iter().map(|run| self.first_part as u32 + run.component)
    }

    /// With the slab before it, whose last layer is its ghosts.
    fn joins(&self, before: &Self, rank: u32) -> Vec<Join> {
        let mut joins = Vec::new();
        for (j, k) in self.padded.intersection(&before.padded).rows() {
            let pairs = self.parts_in(j, k).zip(before.parts_in(j, k));
            joins.extend(pairs.map(|(own, other)| Join { own, rank, other, image: [0; 3] }));
        }
        distinct(joins)
    }
}

fn distinct(mut joins: Vec<Join>) -> Vec<Join> {
    joins.dedup();
    joins.sort_unstable();
    joins.dedup();
    joins
}

pub struct Labels {
    /// The axis that the block is cut along.
    axis: usize,
    slabs: Vec<Slab>,
    of_parts: Vec<i32>,
}

impl Labels {
    /// Also gives rank 0 the particles. Collective.
    pub fn find(
        comm: &Comm,
        pool: &Pool,
        space: &Space,
        mask: &Mask,
        ghosts: &Ghosts,
        mixed_size: Option<f64>,
    ) -> (Self, Census) {
        let (mut size, rank) = (mask.region.size(), comm.rank() as u32);
        let axis = if size[Z] >= size[Y] { Z } else { Y };
        let cached = SLAB_CELLS / (size[X] * size[Y + Z - axis]).max(1);
        // Each thread gets as many slabs as the others.
        let slabs = size[axis].div_ceil(cached.max(1)).max(1).next_multiple_of(pool.threads());
        size[axis] = size[axis].div_ceil(slabs).max(LEAST_THICKNESS);
        let pieces: Vec<Region> = mask.region.pieces(size).collect();
        let (mut slabs, parts): (Vec<Slab>, Vec<Vec<Part>>) =
            pool.map(pieces.len(), 1, |n| Slab::label(mask, space, pieces[n])).into_iter().unzip();
        for n in 1..slabs.len() {
            slabs[n].first_part = slabs[n - 1].first_part + slabs[n - 1].components.count;
        }
        let part = |n: usize| {
            let slab = slabs.partition_point(|slab| slab.first_part <= n) - 1;
            parts[slab][n - slabs[slab].first_part]
        };
        let parts = pool.map(parts.iter().map(Vec::len).sum(), GRAIN, part);
        let with_next = |n: usize| slabs[n + 1].joins(&slabs[n], rank);
        let mut joins = pool.map(slabs.len().saturating_sub(1), 1, with_next).concat();
        let mut labels = Self { axis, slabs, of_parts: Vec::new() };
        joins.extend(labels.joins_through(comm, pool, ghosts));

        let (parts, joins) = (comm.gather(parts), comm.gather(joins));
        let (of_parts, census) = particles::assemble(pool, space, &parts, &joins, mixed_size);
        labels.of_parts = comm.deliver(of_parts).swap_remove(0);
        (labels, census)
    }

    /// A ghost belongs with the cell that it copies. Collective.
    fn joins_through(&self, comm: &Comm, pool: &Pool, ghosts: &Ghosts) -> Vec<Join> {
        let parts_at = |cells: &Vec<[isize; 3]>| pool.map(cells.len(), GRAIN, |n| self.part_at(cells[n]));
        let homes = comm.deliver(ghosts.sent.iter().map(parts_at).collect());
        let mut joins = Vec::new();
        for (rank, (ghosts, homes)) in (0..).zip(ghosts.received.iter().zip(homes)) {
            joins.extend(pool.map(ghosts.len(), GRAIN, |n| {
                let Ghost { first, image, .. } = ghosts[n];
                Join { own: self.part_at(first.map(|index| index as isize)), rank, other: homes[n], image }
            }));
        }
        distinct(joins)
    }

    fn slab_of(&self, cell: [isize; 3]) -> &Slab {
        &self.slabs[self.slabs.partition_point(|slab| slab.padded.end[self.axis] <= cell[self.axis])]
    }

    fn part_at(&self, cell @ [i, j, k]: [isize; 3]) -> u32 {
        let slab = self.slab_of(cell);
        let component = slab.components.at(slab.padded.row_of(j, k), (i - slab.padded.start[X]) as usize);
        (slab.first_part + component.expect("a ghost and its cell are both in the mask")) as u32
    }

    /// The label of each of some own cells, in C order; 0 outside the mask.
    pub fn paint(&self, pool: &Pool, region: &Region) -> Vec<i32> {
        let (mut labels, width) = (vec![0; region.cells()], region.size()[X]);
        pool.for_chunks(&mut labels, width.max(1), GRAIN.div_ceil(width.max(1)), |row, labels| {
            let cell @ [first, j, k] = region.cell_at(row * width);
            let slab = self.slab_of(cell);
            let place =
                |bit: u32| (slab.padded.start[X] + bit as isize - first).clamp(0, width as isize) as usize;
            for run in slab.components.row(slab.padded.row_of(j, k)) {
                labels[place(run.start)..place(run.end)]
                    .fill(self.of_parts[slab.first_part + run.component as usize]);
            }
        });
        labels
    }
}
