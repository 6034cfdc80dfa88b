//! The host's long lists, of nodes on the surface and beside cuts.

use rayon::slice::ParallelSliceMut;

use super::slab::GRAIN;
use halite_device::cpu::Pool;

/// The places of some items, by their group.
pub fn grouped(groups: usize, items: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
    let mut places = vec![Vec::new(); groups];
    items.enumerate().for_each(|(place, group)| places[group].push(place));
    places
}

/// All entries in the order of their nodes. Those of one node keep the order that they had.
pub fn merged<'a, T: Copy + Send + Sync + 'a>(
    pool: &Pool,
    lists: impl IntoIterator<Item = &'a Vec<T>>,
    node: impl Fn(&T) -> usize + Sync,
) -> Vec<T> {
    let (lists, mut starts) = (Vec::from_iter(lists), vec![0]);
    lists.iter().for_each(|list| starts.push(starts[starts.len() - 1] + list.len()));
    let entry = |n: usize| {
        let list = starts.partition_point(|&start| start <= n) - 1;
        &lists[list][n - starts[list]]
    };
    let mut order = pool.map(starts[lists.len()], GRAIN, |n| (node(entry(n)), n));
    pool.install(|| order.par_sort());
    pool.map(order.len(), GRAIN, |n| *entry(order[n].1))
}
