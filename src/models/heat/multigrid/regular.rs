//! Coarsening a lattice none of whose blocks splits. The coarse level is then a lattice too, with the
//! same equations as its sparse rows would have, but with shared bricks and no lists.

use std::array::from_fn;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::graph::{Graph, Lattice};
use super::splitter::Splitter;
use crate::stencil::{self, BrickTable, LANES, LINKS, SINK, Stencil, WEIGHT};
use halite_device::cpu::Pool;
use halite_grid::{Axis, Block, X, Z};

halite_device::mirror! {
    /// How the nodes of two lattices belong together.
    #[derive(bytemuck::Pod, bytemuck::Zeroable)]
    pub struct Nesting as Nesting {
        /// The coarse block's own nodes along each axis.
        pub nodes: [u32; 3],
        pub halving: [u32; 3],
        /// The offsets of the first coarse node and of its block's first fine node, which may lie in the halo.
        pub first: [u32; 2],
        /// To the next row and the next plane: coarse, then fine.
        pub strides: [[u32; 2]; 2],
    }
}

impl Nesting {
    pub fn new(fine: &Lattice<'_>, coarse: &Block) -> Self {
        let (block, halving) = (&fine.stencil.block, fine.halving);
        let before = from_fn(|axis| (coarse.origin()[axis] << halving[axis]) - block.origin()[axis]);
        let views = [coarse.view_from([0; 3]), block.view_from(before)];
        Self {
            nodes: coarse.local().size().map(|count| count as u32),
            halving,
            first: views.map(|view| view.start as u32),
            strides: views.map(|view| [view.row as u32, view.plane as u32]),
        }
    }

    /// The offsets of a coarse row's first node, and of the first nodes of its fine rows.
    pub fn rows(&self, j: usize, k: usize) -> (usize, impl Iterator<Item = usize>) {
        let at = move |level: usize, j: usize, k: usize| {
            let [row, plane] = self.strides[level].map(|stride| stride as usize);
            self.first[level] as usize + j * row + k * plane
        };
        let [_, along_y, along_z] = self.halving.map(|shift| 1usize << shift);
        let fine = move |n| at(1, j * along_y + n % along_y, k * along_z + n / along_y);
        (at(0, j, k), (0..along_y * along_z).map(fine))
    }
}

/// `None` if a block splits, or a node is left out.
pub fn coarsen(pool: &Pool, fine: &Lattice<'_>) -> Option<Stencil> {
    let (nodes, block) = (fine.coarse_nodes(), fine.stencil.block);
    let axis = |n: usize| Axis { cells: nodes.size()[n] as isize, origin: nodes.start[n], ..block.axes[n] };
    let mut coarse = Stencil::empty(Block { axes: from_fn(axis), ..block }, fine.stencil.columns);

    // Rows whose fine rows are alike are built once.
    let keys = pool.map(nodes.cells() / nodes.size()[X], 1, |row| fine.fingerprint(row));
    let mut firsts = HashMap::new();
    let distinct: Vec<usize> =
        (0..keys.len()).filter(|&row| *firsts.entry(keys[row]).or_insert(row) == row).collect();
    let is_regular = AtomicBool::new(true);
    let built = pool.map(distinct.len(), 1, |n| {
        // One block that splits settles it, so the other rows are spared.
        let bricks = is_regular.load(Relaxed).then(|| bricks_of_row(fine, distinct[n]))?;
        is_regular.fetch_and(bricks.is_some(), Relaxed);
        bricks
    });
    let mut built = built.into_iter().collect::<Option<Vec<_>>>()?.into_iter();

    let (mut table, segments) = (BrickTable::default(), stencil::segments_in_row(&coarse.block));
    for (row, first) in keys.iter().map(|key| firsts[key]).enumerate() {
        if first < row {
            coarse.index.extend_from_within(first * segments..(first + 1) * segments);
            continue;
        }
        for brick in built.next()?.chunks(coarse.columns * LANES) {
            let number = coarse.number(&mut table, brick);
            coarse.index.push(number);
        }
    }
    Some(coarse)
}

fn bricks_of_row(fine: &Lattice<'_>, row: usize) -> Option<Vec<f64>> {
    let (columns, nodes) = (fine.stencil.columns, fine.coarse_nodes());
    let mut bricks = vec![0.0; nodes.size()[X].div_ceil(LANES) * columns * LANES];
    let (mut splitter, mut terms, mut is_regular) = (Splitter::default(), [0.0; LINKS + 6], true);
    fine.visit_rows(row..row + 1, |place, members, is_like_last| {
        if !is_like_last {
            let groups = splitter.split(fine, fine.is_free, members);
            let free = members.iter().filter(|&&node| fine.is_free[node]);
            is_regular &=
                groups.len() == free.clone().count() && groups.iter().all(|member| member.0 == groups[0].0);
            terms = [0.0; _];
            for &node in free {
                let sink = fine.row(node, |other, link| {
                    match fine.steps.iter().position(|step| node.wrapping_add(*step) == other) {
                        _ if !fine.is_free[other] => terms[SINK] += link,
                        Some(direction) if !members.contains(&other) => terms[LINKS + direction] += link,
                        _ => {}
                    }
                });
                terms[SINK] += sink;
            }
            terms[WEIGHT] = if groups.is_empty() { 0.0 } else { 1.0 / terms.iter().sum::<f64>() };
        }
        // A place has z first.
        let i = place[Z] as usize - nodes.start[X] as usize;
        let lane = bricks[i / LANES * columns * LANES + i % LANES..].iter_mut().step_by(LANES);
        lane.zip(&terms[..LINKS + fine.steps.len()]).for_each(|(entry, term)| *entry = *term);
    });
    is_regular.then_some(bricks)
}
