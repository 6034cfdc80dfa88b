//! Labeling a block: threads find the connected parts of slabs, and rank 0 joins those of all ranks.

use rayon::prelude::*;

use super::Mask;
use super::ghosts::{Ghost, Ghosts};
use super::particles::{self, Join, Part, Particle};
use super::space::Space;
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_grid::{Region, X, Y, Z};
use halite_numerics::Components;

/// A slab of this size keeps its runs in a cache. Thin ones would cut most particles in two.
const SLAB_CELLS: usize = 1 << 21;
const LEAST_THICKNESS: usize = 16;

/// Like a block, a slab has a layer of ghosts before it.
struct Slab {
    padded: Region,
    components: Components,
    /// The number of its first part on this rank.
    first_part: usize,
}

impl Slab {
    fn row(&self, j: isize, k: isize) -> usize {
        (k - self.padded.start[Z]) as usize * self.padded.size()[Y] + (j - self.padded.start[Y]) as usize
    }

    fn label(mask: &Mask, space: &Space, own: Region) -> (Self, Vec<Part>) {
        let padded = Region { start: own.start.map(|start| start - 1), ..own };
        let components = Components::of_rows(padded.size()[Y], padded.rows().map(|(j, k)| mask.runs(j, k)));
        let (mut parts, slab) =
            (vec![Part::EMPTY; components.count], Self { padded, components, first_part: 0 });
        for (j, k) in own.rows() {
            for run in slab.components.row(slab.row(j, k)).iter().filter(|run| run.end > 1) {
                let start = run.start.max(1);
                parts[run.component as usize].add_run(
                    &space.grid,
                    [padded.start[X] + start as isize, j, k],
                    run.end - start,
                );
            }
        }
        (slab, parts)
    }

    /// With the slab before it, whose last layer is its ghosts.
    fn joins(&self, before: &Self, rank: usize) -> Vec<Join> {
        let runs = |slab: &'_ Self, (j, k)| {
            let parts = slab
                .components
                .row(slab.row(j, k))
                .iter()
                .map(|run| slab.first_part + run.component as usize);
            parts.collect::<Vec<_>>()
        };
        let pairs = self
            .padded
            .intersection(&before.padded)
            .rows()
            .flat_map(|row| runs(self, row).into_iter().zip(runs(before, row)));
        distinct(pairs.map(|(own, other)| Join {
            own: own as u32,
            rank: rank as u32,
            other: other as u32,
            image: [0; 3],
        }))
    }
}

fn distinct(joins: impl Iterator<Item = Join>) -> Vec<Join> {
    let mut joins: Vec<Join> = joins.collect();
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
    /// Also gives rank 0 the particles, in the order of their labels. Collective.
    pub fn find(
        comm: &Comm,
        pool: &Pool,
        space: &Space,
        (mask, ghosts): (&Mask, &Ghosts),
        mixed_size: Option<f64>,
    ) -> (Self, Vec<Particle>) {
        let (mut size, rank) = (mask.region.size(), comm.rank());
        let axis = if size[Z] >= size[Y] { Z } else { Y };
        size[axis] = (SLAB_CELLS / (size[X] * size[Y + Z - axis]).max(1)).max(LEAST_THICKNESS);
        let pieces: Vec<Region> = mask.region.pieces(size).collect();
        let (mut slabs, parts): (Vec<Slab>, Vec<_>) =
            pool.install(|| pieces.into_par_iter().map(|own| Slab::label(mask, space, own)).unzip());
        for n in 1..slabs.len() {
            slabs[n].first_part = slabs[n - 1].first_part + slabs[n - 1].components.count;
        }
        let mut joins: Vec<Join> = pool
            .install(|| slabs.par_windows(2).flat_map_iter(|pair| pair[1].joins(&pair[0], rank)).collect());
        let mut labels = Self { axis, slabs, of_parts: Vec::new() };
        joins.extend(labels.joins_through(comm, pool, ghosts));

        let (parts, joins) = (comm.gather(parts.concat()), comm.gather(joins));
        let (of_parts, particles) = pool.install(|| particles::assemble(space, &parts, &joins, mixed_size));
        labels.of_parts = comm.deliver(of_parts).swap_remove(0);
        (labels, particles)
    }

    /// A ghost belongs with the cell that it copies. Collective.
    fn joins_through(&self, comm: &Comm, pool: &Pool, ghosts: &Ghosts) -> Vec<Join> {
        let homes = pool.install(|| {
            ghosts
                .sent
                .iter()
                .map(|cells| cells.par_iter().map(|&cell| self.part_at(cell)).collect())
                .collect()
        });
        let from_ranks = (0..).zip(&ghosts.received).zip(comm.deliver::<u32>(homes));
        let joins = from_ranks.flat_map(|((rank, ghosts), homes)| {
            let join = |(&Ghost { first, image, .. }, other)| Join {
                own: self.part_at(first.map(|index| index as isize)),
                rank,
                other,
                image,
            };
            pool.install(|| ghosts.par_iter().zip(homes).map(join).collect::<Vec<_>>())
        });
        distinct(joins)
    }

    fn slab_of(&self, cell: [isize; 3]) -> &Slab {
        &self.slabs[self.slabs.partition_point(|slab| slab.padded.end[self.axis] <= cell[self.axis])]
    }

    fn part_at(&self, cell @ [i, j, k]: [isize; 3]) -> u32 {
        let slab = self.slab_of(cell);
        let component = slab.components.at(slab.row(j, k), (i - slab.padded.start[X]) as usize);
        (slab.first_part + component.expect("a ghost and its cell are both in the mask")) as u32
    }

    /// The label of each of some own cells, in C order; 0 outside the mask.
    pub fn paint(&self, pool: &Pool, region: &Region) -> Vec<i32> {
        let (mut labels, width) = (vec![0; region.cells()], region.size()[X]);
        let paint_row = |(row, labels): (usize, &mut [i32])| {
            let cell @ [first, j, k] = region.cell_at(row * width);
            let slab = self.slab_of(cell);
            let place =
                |bit: u32| (slab.padded.start[X] + bit as isize - first).clamp(0, width as isize) as usize;
            for run in slab.components.row(slab.row(j, k)) {
                labels[place(run.start)..place(run.end)]
                    .fill(self.of_parts[slab.first_part + run.component as usize]);
            }
        };
        pool.install(|| labels.par_chunks_mut(width.max(1)).enumerate().for_each(paint_row));
        labels
    }
}
