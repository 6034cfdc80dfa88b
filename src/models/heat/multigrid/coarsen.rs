//! From one level to the next, in sparse rows: each part of a split block becomes a node.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use super::graph::{Blocks, GRAIN, Graph, Place, Sparse};
use super::splitter::Splitter;
use halite_base::{Error, Result};
use halite_comm::Comm;
use halite_device::Value;
use halite_device::cpu::{HostBuffer, Pool};
use halite_exchange::{Border, Borders};

/// The parent of a node that is fixed, void or left out. A link to it is a sink.
pub const NO_PARENT: u32 = u32::MAX;
/// A level this small is gathered, and every rank then works on all of it.
const GATHERED_NODES: u64 = 5000;
const PIECES_PER_THREAD: usize = 8;

/// Some coarse nodes of one color.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Piece {
    /// The number of its first node.
    first: usize,
    places: Vec<Place>,
    /// Empty for another rank's nodes.
    #[serde(skip)]
    member_counts: Vec<u32>,
    #[serde(skip)]
    members: Vec<u32>,
    link_counts: Vec<u32>,
    columns: Vec<u32>,
    links: Vec<f64>,
    sinks: Vec<f64>,
}

pub struct Coarsened {
    pub level: Sparse,
    /// The finer nodes of each node.
    pub member_starts: HostBuffer<u32>,
    pub members: HostBuffer<u32>,
    /// By finer node.
    pub parents: Vec<u32>,
    pub borders: Borders,
    pub is_gathered: bool,
    /// Over all ranks.
    pub total: u64,
}

/// The finer level.
pub struct Finer<'a> {
    pub borders: &'a Borders,
    /// By node, other ranks' included.
    pub is_free: &'a [bool],
    /// Whether the ranks' blocks can shrink no further by themselves.
    pub must_gather: bool,
}

/// Collective.
pub fn coarsen(
    comm: &Comm,
    pool: &Pool,
    graph: &impl Graph,
    blocks: &impl Blocks,
    finer: Finer<'_>,
) -> Result<Coarsened> {
    let count = (PIECES_PER_THREAD * pool.threads()).min(finer.is_free.len().div_ceil(GRAIN));
    let split = pool.map(count, 1, |piece| {
        let (mut splitter, mut colors) = (Splitter::default(), <[Piece; 2]>::default());
        blocks.visit(piece, count, |place, nodes, is_like_last| {
            if !is_like_last {
                splitter.split(graph, finer.is_free, nodes);
            }
            let piece = &mut colors[place.iter().sum::<u32>() as usize % 2];
            for group in splitter.groups.chunk_by(|a, b| a.0 == b.0) {
                piece.places.push(place);
                piece.member_counts.push(group.len() as u32);
                piece.members.extend(group.iter().map(|&(_, own)| nodes[own] as u32));
            }
        });
        colors
    });
    join_pieces(comm, pool, split, finer, &|piece, parents| piece.add_rows(graph, parents))
}

/// Numbers the nodes of the red and the black pieces, and gives them their rows. Collective.
fn join_pieces(
    comm: &Comm,
    pool: &Pool,
    mut split: Vec<[Piece; 2]>,
    finer: Finer<'_>,
    add_rows: &(dyn Fn(&mut Piece, &[u32]) + Sync),
) -> Result<Coarsened> {
    let own = [0, 1].map(|color| split.iter().map(|pair| pair[color].places.len()).sum::<usize>());
    let [total] = comm.sum([(own[0] + own[1]) as u64]);
    let is_gathered = comm.size() > 1 && (total <= GATHERED_NODES || finer.must_gather);

    // A gathered level is numbered by color, and then by rank.
    let (counts, rank) = if is_gathered { (comm.all_gather(own), comm.rank()) } else { (vec![own], 0) };
    let sum = |color: usize, ranks: usize| counts[..ranks].iter().map(|count| count[color]).sum::<usize>();
    let (reds, mut pieces) = (sum(0, counts.len()), Vec::new());
    for (color, mut first) in [(0, sum(0, rank)), (1, reds + sum(1, rank))] {
        for piece in split.iter_mut().map(|pair| std::mem::take(&mut pair[color])) {
            let next = first + piece.places.len();
            pieces.push(Piece { first, ..piece });
            first = next;
        }
    }
    let mut parents = assign_parents(pool, finer.is_free.len(), &pieces);
    let remote = finer.borders.exchange(comm, |node| parents[node])?;
    let mut borders = Borders::default();
    match is_gathered {
        true => finer.borders.received().zip(remote).for_each(|(ghost, parent)| parents[ghost] = parent),
        false => borders = number_ghosts(finer.borders, &remote, &mut parents, own[0] + own[1]),
    }
    pool.for_chunks(&mut pieces, 1, 1, |_, piece| add_rows(&mut piece[0], &parents));
    if is_gathered {
        let all = comm.all_gather(pieces.clone()).into_iter().enumerate();
        pieces.extend(all.filter(|&(other, _)| other != rank).flat_map(|(_, theirs)| theirs));
        pieces.iter_mut().for_each(|piece| piece.member_counts.resize(piece.places.len(), 0));
        pieces.sort_unstable_by_key(|piece| piece.first);
    }
    let level = Sparse {
        reds,
        places: joined(pool, &pieces, |piece| &piece.places)?,
        starts: starts(&pieces, |piece| &piece.link_counts)?,
        columns: joined(pool, &pieces, |piece| &piece.columns)?,
        links: joined(pool, &pieces, |piece| &piece.links)?,
        sinks: joined(pool, &pieces, |piece| &piece.sinks)?,
    };
    let member_starts = starts(&pieces, |piece| &piece.member_counts)?;
    let members = joined(pool, &pieces, |piece| &piece.members)?;
    Ok(Coarsened { level, member_starts, members, parents, borders, is_gathered, total })
}

impl Piece {
    fn groups<'a>(counts: &'a [u32], mut members: &'a [u32]) -> impl Iterator<Item = &'a [u32]> {
        counts.iter().filter_map(move |&count| members.split_off(..count as usize))
    }

    /// Sinks add, and so do the links between two groups.
    fn add_rows(&mut self, graph: &impl Graph, parents: &[u32]) {
        let Self { first, member_counts, members, link_counts, columns, links, sinks, .. } = self;
        columns.reserve(6 * member_counts.len());
        links.reserve(6 * member_counts.len());
        for (own, group) in (*first as u32..).zip(Self::groups(member_counts, members)) {
            let (start, mut sink, mut grounded) = (columns.len(), 0.0, 0.0);
            for &member in group {
                sink += graph.row(member as usize, |other, link| match parents[other] {
                    NO_PARENT => grounded += link,
                    parent if parent == own => {}
                    parent => match columns[start..].iter().position(|&column| column == parent) {
                        Some(entry) => links[start + entry] += link,
                        None => {
                            columns.push(parent);
                            links.push(link);
                        }
                    },
                });
            }
            link_counts.push((columns.len() - start) as u32);
            sinks.push(sink + grounded);
        }
    }
}

fn assign_parents(pool: &Pool, nodes: usize, pieces: &[Piece]) -> Vec<u32> {
    let parents = pool.map(nodes, GRAIN, |_| AtomicU32::new(NO_PARENT));
    pool.for_each(pieces.len(), 1, |piece| {
        let Piece { first, member_counts, members, .. } = &pieces[piece];
        for (parent, group) in (*first as u32..).zip(Piece::groups(member_counts, members)) {
            group.iter().for_each(|&member| parents[member as usize].store(parent, Relaxed));
        }
    });
    parents.into_iter().map(AtomicU32::into_inner).collect()
}

/// Gives other ranks' coarse nodes numbers from `next` on. Both ends of a border sort the same parents,
/// and so agree on its order.
fn number_ghosts(finer: &Borders, mut remote: &[u32], parents: &mut [u32], mut next: usize) -> Borders {
    let distinct = |parents: &mut dyn Iterator<Item = u32>| {
        let mut parents: Vec<usize> =
            parents.filter(|&parent| parent != NO_PARENT).map(|parent| parent as usize).collect();
        parents.sort_unstable();
        parents.dedup();
        parents
    };
    let coarse = finer.0.iter().map(|border| {
        let theirs = remote.split_off(..border.receive.len()).unwrap_or_default();
        let ghosts = distinct(&mut theirs.iter().copied());
        for (&node, &parent) in border.receive.iter().zip(theirs) {
            parents[node] =
                ghosts.binary_search(&(parent as usize)).map_or(NO_PARENT, |ghost| (next + ghost) as u32);
        }
        next += ghosts.len();
        let send = distinct(&mut border.send.iter().map(|&node| parents[node]));
        Border { rank: border.rank, send, receive: (next - ghosts.len()..next).collect() }
    });
    Borders(coarse.filter(|border| !(border.send.is_empty() && border.receive.is_empty())).collect())
}

fn joined<T: Value>(pool: &Pool, pieces: &[Piece], list: fn(&Piece) -> &[T]) -> Result<HostBuffer<T>> {
    let mut all = HostBuffer::zeros(pieces.iter().map(|piece| list(piece).len()).sum())?;
    let mut rest = &mut all[..];
    let mut places: Vec<_> =
        pieces.iter().filter_map(|piece| rest.split_off_mut(..list(piece).len())).collect();
    pool.for_chunks(&mut places, 1, 1, |piece, place| place[0].copy_from_slice(list(&pieces[piece])));
    Ok(all)
}

fn starts(pieces: &[Piece], counts: fn(&Piece) -> &[u32]) -> Result<HostBuffer<u32>> {
    let mut starts = HostBuffer::zeros(1 + pieces.iter().map(|piece| piece.places.len()).sum::<usize>())?;
    let mut end = 0u32;
    for (start, &count) in starts[1..].iter_mut().zip(pieces.iter().flat_map(counts)) {
        end = end.checked_add(count).ok_or_else(|| {
            Error::failed("a multigrid level has over 2^32 links on one rank; use more ranks")
        })?;
        *start = end;
    }
    Ok(starts)
}
