//! From one level to the next: each part of a split block becomes a node. Every stage takes all nodes at once,
//! and no outcome depends on their order. `kernels/heat/multigrid/coarsen.cuh` has the same stages.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::graph::Graph;
use super::{GRAIN, PIECE};
use crate::multigrid::algebra::{Blocks, Forest};
use crate::multigrid::level::{Groups, Matrix, NO_PARENT, SLICE, entry, link_of};
use halite_base::Result;
use halite_device::cpu::{Cpu, HostBuffer};
use halite_device::{Device, Value};

/// A link is strong from this part of a node's largest on.
const STRONG: f64 = 0.25;
/// Smoothing alone settles a node whose sink is this many times its links.
const DOMINANT: f64 = 4.0;
/// Flags a node that has no strong link in its block. In the forest, that makes it the last choice for a root.
const ALONE: u32 = 1 << 31;

/// A node's mark has the upper bits of its largest link, or is 0 if the node is left out.
fn largest_link(mark: u32) -> f64 {
    f64::from_bits(u64::from(mark & !ALONE) << 32)
}

fn color(place: u64, blocks: Blocks) -> usize {
    (place & blocks.color_bits).count_ones() as usize % 2
}

/// The root of a node's tree, with its flag.
#[inline]
fn root(forest: &[AtomicU32], node: u32) -> u32 {
    let mut key = forest[(node & !ALONE) as usize].load(Relaxed);
    loop {
        match forest[(key & !ALONE) as usize].load(Relaxed) {
            next if next == key => return key,
            next => key = next,
        }
    }
}

/// Hangs the higher root on the lower.
#[inline]
fn join(forest: &[AtomicU32], first: usize, second: usize) {
    loop {
        let (first, second) = (root(forest, first as u32), root(forest, second as u32));
        let (low, high) = (first.min(second), first.max(second));
        if low == high
            || forest[(high & !ALONE) as usize].compare_exchange(high, low, Relaxed, Relaxed).is_ok()
        {
            return;
        }
    }
}

/// Turns counts into the sums of those before each.
fn scan(counts: &mut [u32]) {
    counts.iter_mut().fold(0, |sum, count| sum + std::mem::replace(count, sum));
}

pub fn split(cpu: &Cpu, graph: &impl Graph, ghosts: usize, blocks: Blocks) -> Result<Forest<Cpu>> {
    let (nodes, stored) = (graph.nodes(), graph.nodes() + ghosts);
    let (mut roots, mut marks) = (HostBuffer::<u32>::zeros(stored)?, HostBuffer::<u32>::zeros(stored)?);
    let (forest, shared_marks) = (roots.atomics(), marks.atomics());
    let mark = |node: usize| shared_marks[node].load(Relaxed);
    let is_same_block = |first: u64, second: u64| (first ^ second) & blocks.mask == 0;
    cpu.pool.for_each(stored, PIECE, |node| {
        let (mut sum, mut largest) = (0.0, 0.0);
        let add =
            |_, link: f64, _| (sum, largest) = (sum + link, if link > largest { link } else { largest });
        let is_kept = node < nodes && graph.row(node, add) < DOMINANT * sum;
        shared_marks[node].store(if is_kept { (largest.to_bits() >> 32) as u32 } else { 0 }, Relaxed);
        forest[node].store(if is_kept { node as u32 } else { NO_PARENT }, Relaxed);
    });
    cpu.pool.for_each(nodes, PIECE, |node| {
        let own_mark @ 1.. = mark(node) else { return };
        let (place, mut is_alone) = (graph.place(node), true);
        graph.row(node, |other, link, other_place| {
            let larger = |other_mark: u32| largest_link(own_mark.max(other_mark & !ALONE));
            if is_same_block(place, other_place) && mark(other) != 0 && link >= STRONG * larger(mark(other)) {
                is_alone = false;
                if other < node {
                    join(forest, node, other);
                }
            }
        });
        if is_alone {
            shared_marks[node].store(own_mark | ALONE, Relaxed);
            _ = forest[node].compare_exchange(node as u32, node as u32 | ALONE, Relaxed, Relaxed);
        }
    });
    // A lone node joins its strongest neighbor in the block, or else in a group of another block.
    cpu.pool.for_each(nodes, PIECE, |node| {
        let own_mark @ ALONE.. = mark(node) else { return };
        let (place, mut best) = (graph.place(node), None);
        graph.row(node, |other, link, other_place| {
            let rank = (is_same_block(place, other_place), link);
            let may_join = mark(other) != 0 && (rank.0 || mark(other) < ALONE);
            if may_join && link >= STRONG * largest_link(own_mark) && best.is_none_or(|(best, _)| rank > best)
            {
                best = Some((rank, other));
            }
        });
        best.into_iter().for_each(|(_, other)| join(forest, node, other));
    });
    let counts = cpu.pool.map(nodes.div_ceil(PIECE), GRAIN, |piece| {
        let mut counts = [0; 2];
        for node in (piece * PIECE..nodes.min((piece + 1) * PIECE)).filter(|&node| mark(node) != 0) {
            let root = root(forest, node as u32);
            forest[node].store(root, Relaxed);
            if root & !ALONE == node as u32 {
                counts[color(graph.place(node), blocks)] += 1;
            }
        }
        counts
    });
    let mut before: Vec<u32> =
        [0, 1].iter().flat_map(|&color| counts.iter().map(move |it| it[color])).collect();
    scan(&mut before);
    let counts = [0, 1].map(|color| counts.iter().map(|it| it[color] as usize).sum());
    Ok(Forest { roots, marks, roots_before: cpu.holding(&before)?, counts })
}

pub fn number(
    cpu: &Cpu,
    graph: &impl Graph,
    blocks: Blocks,
    Forest { roots: mut parents, mut marks, roots_before, counts }: Forest<Cpu>,
    firsts: [usize; 2],
    nodes: usize,
) -> Result<(Groups<Cpu>, HostBuffer<u64>)> {
    let (finer_nodes, mut places) = (graph.nodes(), HostBuffer::<u64>::zeros(nodes)?);
    let (shared_places, roots) = (places.atomics(), &parents[..]);
    cpu.pool.for_chunks(&mut marks[..finer_nodes], PIECE, GRAIN, |piece, numbers| {
        let blacks_before = roots_before[roots_before.len() / 2 + piece] as usize - counts[0];
        let mut next = [firsts[0] + roots_before[piece] as usize, firsts[1] + blacks_before];
        for (node, number) in (piece * PIECE..).zip(numbers).filter(|it| roots[it.0] & !ALONE == it.0 as u32)
        {
            let place = graph.place(node);
            let next = &mut next[color(place, blocks)];
            shared_places[*next].store(place, Relaxed);
            (*number, *next) = (*next as u32, *next + 1);
        }
    });
    // Each group's entry lies one further on. It is its count, then its start, and at last its end.
    let mut member_starts = HostBuffer::<u32>::zeros(nodes + 1)?;
    let (sizes, numbers) = (member_starts.atomics(), &marks[..]);
    cpu.pool.for_chunks(&mut parents[..finer_nodes], PIECE, GRAIN, |_, parents| {
        for run in parents.chunk_by_mut(|a, b| a == b).filter(|run| run[0] != NO_PARENT) {
            run.fill(numbers[(run[0] & !ALONE) as usize]);
            sizes[run[0] as usize + 1].fetch_add(run.len() as u32, Relaxed);
        }
    });
    scan(&mut member_starts);
    let (ends, members) = (member_starts.atomics(), marks.atomics());
    cpu.pool.for_ranges(finer_nodes, PIECE, &|range| {
        let mut node = range.start as u32;
        for run in parents[range].chunk_by(|a, b| a == b) {
            if run[0] != NO_PARENT {
                let start = ends[run[0] as usize + 1].fetch_add(run.len() as u32, Relaxed) as usize;
                (node..).zip(&members[start..][..run.len()]).for_each(|(node, to)| to.store(node, Relaxed));
            }
            node += run.len() as u32;
        }
    });
    Ok((Groups { parents, finer_nodes, member_starts, members: marks }, places))
}

/// The rows of some slices.
#[derive(Default)]
struct Rows {
    widths: Vec<u32>,
    slots: Vec<[u64; SLICE]>,
    is_mixed: Vec<u8>,
    sinks: Vec<f64>,
    weights: Vec<f64>,
}

pub fn connect(
    cpu: &Cpu,
    graph: &impl Graph,
    groups: &mut Groups<Cpu>,
    reds: usize,
    nodes: usize,
) -> Result<Matrix<Cpu>> {
    let (parents, starts, mut rest) =
        (&groups.parents[..], &groups.member_starts[..], &mut groups.members[..]);
    let piece_members = |first: usize| {
        let count = starts[nodes.min(first + PIECE)] - starts[first];
        rest.split_off_mut(..count as usize).unwrap_or_default()
    };
    let mut pieces: Vec<_> = (0..nodes).step_by(PIECE).map(piece_members).collect();
    let pieces = cpu.pool.map_chunks(&mut pieces, 1, 1, |piece, members| {
        let (mut rows, mut members, mut links) =
            (Rows::default(), &mut *members[0], Vec::<(u32, f64)>::new());
        for first in (piece * PIECE..nodes.min((piece + 1) * PIECE)).step_by(SLICE) {
            let (first_slot, mut is_mixed) = (rows.slots.len(), false);
            let other_color = if first < reds { reds..nodes } else { 0..reds };
            for node in first..first + SLICE {
                let group =
                    members.split_off_mut(..(starts[node + 1] - starts[node]) as usize).unwrap_or_default();
                group.sort_unstable();
                let sink = sum_rows(graph, parents, node as u32, group, &mut links);
                rows.slots.resize(rows.slots.len().max(first_slot + links.len()), [0; SLICE]);
                let mut diagonal = sink;
                for (slot, &(column, link)) in rows.slots[first_slot..].iter_mut().zip(&links) {
                    slot[node - first] = entry(column, link);
                    diagonal += link_of(slot[node - first]);
                    is_mixed |= !other_color.contains(&(column as usize));
                }
                rows.sinks.push(sink);
                rows.weights.push(if diagonal > 0.0 { 1.0 / diagonal } else { 0.0 });
            }
            rows.widths.push((rows.slots.len() - first_slot) as u32);
            rows.is_mixed.push(is_mixed.into());
        }
        rows
    });
    let mut starts: Vec<u32> = pieces.iter().flat_map(|rows| &rows.widths).copied().chain([0]).collect();
    scan(&mut starts);
    Ok(Matrix {
        nodes,
        reds,
        starts: cpu.holding(&starts)?,
        slots: joined(cpu, &pieces, |rows| &rows.slots)?,
        is_mixed: joined(cpu, &pieces, |rows| &rows.is_mixed)?,
        sinks: joined(cpu, &pieces, |rows| &rows.sinks)?,
        weights: joined(cpu, &pieces, |rows| &rows.weights)?,
    })
}

/// Sets a group's links to other groups, and gives its sink.
#[inline]
fn sum_rows(
    graph: &impl Graph,
    parents: &[u32],
    own: u32,
    members: &[u32],
    links: &mut Vec<(u32, f64)>,
) -> f64 {
    let (mut sink, mut grounded) = (0.0, 0.0);
    links.clear();
    for &member in members {
        sink += graph.row(member as usize, |other, link, _| match parents[other] {
            NO_PARENT => grounded += link,
            parent if parent == own => {}
            parent => match links.iter_mut().find(|known| known.0 == parent) {
                Some(known) => known.1 += link,
                None => links.push((parent, link)),
            },
        });
    }
    sink + grounded
}

fn joined<T: Value>(cpu: &Cpu, pieces: &[Rows], list: fn(&Rows) -> &[T]) -> Result<HostBuffer<T>> {
    let mut all = HostBuffer::zeros(pieces.iter().map(|piece| list(piece).len()).sum())?;
    let mut rest = &mut all[..];
    let mut places: Vec<_> =
        pieces.iter().filter_map(|piece| rest.split_off_mut(..list(piece).len())).collect();
    cpu.pool.for_chunks(&mut places, 1, GRAIN, |piece, place| place[0].copy_from_slice(list(&pieces[piece])));
    Ok(all)
}
