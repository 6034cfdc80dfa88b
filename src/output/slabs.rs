//! How the ranks' blocks of a field get into a shared file, slab by slab.
//!
//! In each round, a rank writes one run of bytes. If its slab is no such run of the file's array, the ranks that have
//! cells of the same rows or planes first exchange parts. The parts of a compressed chunk go to the rank with most of it.

use std::array::from_fn;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use bytemuck::cast_slice;
use zlib_rs::{DeflateConfig, ReturnCode};

use super::labels::{axes_of, describe_field, field_builder};
use super::shared_file::SharedFile;
use super::{Contents, Quantity};
use halite_base::Result;
use halite_comm::{Channel, Comm, Message};
use halite_grid::{Grid, Precision, Region, Split, X, Y, Z};

/// The most that a rank reads or writes at once, and the largest chunk.
pub const SLAB_BYTES: usize = 64 << 20;

/// Of some cells, in C order.
pub enum Values<'a> {
    F32(Cow<'a, [f32]>),
    F64(Cow<'a, [f64]>),
    Whole(Vec<i32>),
}

impl<'a> Values<'a> {
    pub fn of_bytes(precision: Precision, bytes: &'a [u8]) -> Self {
        match precision {
            _ if bytes.is_empty() => Self::Whole(Vec::new()),
            Precision::F32 => Self::F32(cast_slice(bytes).into()),
            Precision::F64 => Self::F64(cast_slice(bytes).into()),
        }
    }

    /// As whole numbers if `is_whole`, and else in `precision`.
    pub(super) fn stored_as(self, is_whole: bool, precision: Precision) -> Self {
        match (&self, is_whole, precision) {
            (Self::Whole(_), true, _) | (Self::F32(_), false, Precision::F32) => self,
            (Self::F64(_), false, Precision::F64) => self,
            (_, true, _) => Self::Whole(self.converted(|value| value as i32)),
            (_, _, Precision::F32) => Self::F32(self.converted(|value| value as f32).into()),
            (_, _, Precision::F64) => Self::F64(self.converted(|value| value).into()),
        }
    }

    fn converted<T>(&self, convert: impl Fn(f64) -> T) -> Vec<T> {
        match self {
            Self::F32(values) => values.iter().map(|&value| convert(value.into())).collect(),
            Self::F64(values) => values.iter().map(|&value| convert(value)).collect(),
            Self::Whole(values) => values.iter().map(|&value| convert(value.into())).collect(),
        }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        match self {
            Self::F32(values) => cast_slice(values),
            Self::F64(values) => cast_slice(values),
            Self::Whole(values) => cast_slice(values),
        }
    }
}

/// Where the values of fields come from.
pub trait Slabs {
    /// The values of some global cells of this rank's block, in C order. Collective: all ranks are
    /// asked equally often, some for an empty region.
    fn fetch(&mut self, field: &Quantity, layer: usize, region: &Region) -> Result<Values<'_>>;
}

/// Where in its data set a field goes.
#[derive(Clone, Copy)]
pub(super) enum Destination<'a> {
    /// In chunks of this size along the field's stored axes.
    Frame {
        frame: usize,
        chunk: &'a [usize],
    },
    Contiguous {
        layer: usize,
        address: u64,
    },
}

/// Creates and writes a field that has no time axis. Collective.
pub(super) fn write_whole_field(
    shared: &SharedFile,
    field: &Quantity,
    (contents, split): (&Contents, &Split),
    source: &mut dyn Slabs,
) -> Result<()> {
    let start = shared.edit(|structure| {
        let file = &structure.file;
        let axes = axes_of(file, field, contents, field.layered.then_some("layer"))?;
        let shape: Vec<usize> = axes.iter().map(|axis| axis.size()).collect();
        let data = field_builder(file, field, contents).shape(shape).create(field.name)?;
        describe_field(&data, field, contents, &axes).map(|()| data.offset().unwrap_or_default())
    })?;
    let layer_bytes = (contents.place_of(field).region.cells() * contents.value_bytes(field)) as u64;
    (0..contents.layers_of(field).len()).try_for_each(|layer| {
        let destination = Destination::Contiguous { layer, address: start + layer as u64 * layer_bytes };
        write_field(shared, (field, destination), (contents, split), source)
    })
}

/// Collective.
pub(super) fn write_field(
    shared: &SharedFile,
    (field, destination): (&Quantity, Destination<'_>),
    (contents, split): (&Contents, &Split),
    source: &mut dyn Slabs,
) -> Result<()> {
    let (comm, place, width) = (&shared.comm, contents.place_of(field), contents.value_bytes(field));
    let split = place.split(split);
    let (tile_size, layer, is_compressed) = match destination {
        Destination::Frame { chunk, .. } => (place.widened(chunk), 0, contents.compression > 0),
        Destination::Contiguous { layer, .. } => (contiguous_tile(&split), layer, false),
    };
    for tile in rounds(&split, comm.rank(), tile_size) {
        // The array that the cells are stored in. A chunk may reach beyond the lattice.
        let array = match destination {
            Destination::Frame { .. } => place.flattened(tile),
            Destination::Contiguous { .. } => place.region,
        };
        let own = split.region(comm.rank()).intersection(&place.region).intersection(&tile);
        let values = source.fetch(field, layer, &own)?.stored_as(field.is_whole, contents.precision);
        let (share, bytes) = match (own.is_empty(), is_compressed) {
            (true, _) => (own, Cow::default()),
            (false, true) => {
                let team = Team::holding(&split, array, &place.region);
                let (share, bytes) = team.exchange(comm, &team.all_to_largest(), values.bytes());
                (share, deflated(&bytes, width, contents.compression).into())
            }
            (false, false) => {
                let room = array.intersection(&tile);
                let rows = own.with(X, room.range(X));
                let run = if own.size()[Z] > 1 { rows.with(Y, room.range(Y)) } else { rows };
                let team = Team::holding(&split, run, &place.region);
                team.exchange(comm, &team.even_shares(), values.bytes())
            }
        };
        let address = match destination {
            Destination::Contiguous { address, .. } => address,
            Destination::Frame { frame, .. } => {
                let chunk_bytes = if is_compressed { bytes.len() } else { array.cells() * width };
                let corner = place.stored(array.start.map(|start| start as usize));
                let mut request = [0; 5];
                for (word, number) in request.iter_mut().zip([chunk_bytes, frame].into_iter().chain(corner)) {
                    *word = number as u64;
                }
                place_chunks(shared, field.name, if share.is_empty() { [0; 5] } else { request })?
            }
        };
        let [x, y, z] = from_fn(|axis| unsigned(share.relative_to(array.start).range(axis)));
        let [columns, rows, planes] = array.size();
        comm.agree(match (share.is_empty(), is_compressed) {
            (true, _) => Ok(()),
            (false, true) => shared.write(address, &bytes),
            (false, false) => shared.write_box(address, &[planes, rows, columns], &[z, y, x], &bytes),
        })?;
    }
    Ok(())
}

/// The size of tiles that span the array along all but the axis that they cut it along, and hold one slab of each block.
fn contiguous_tile(split: &Split) -> [usize; 3] {
    let (block, [columns, rows, _]) = (split.region(0), split.grid.shape);
    // An exchange holds a slab several times over.
    let exchanges = split.parts[X] > 1 || (split.parts[Y] > 1 && block.size()[Z] > 1);
    match block.slab_size(SLAB_BYTES / 8 / if exchanges { 2 } else { 1 }, [X, Y, Z]) {
        [_, _, planes] if planes > 1 => [columns, rows, planes],
        [_, rows, _] if rows > 1 => [columns, rows, 1],
        _ => slab_size(&split.grid.region().with(Y, 0..1).with(Z, 0..1)),
    }
}

/// Gives the address of the chunk that this rank asks for by its size and its corner, unless that size is 0. Only rank 0
/// hears of the others' chunks. Collective.
fn place_chunks(shared: &SharedFile, name: &str, request: [u64; 5]) -> Result<u64> {
    let requests = shared.comm.gather_words(request);
    let addresses = shared.keep(|structure| {
        let data = structure.file.dataset(name)?;
        // Ranks that share a chunk ask alike, and HDF5 might move a chunk that is placed again.
        let (mut placed, axes) = (BTreeMap::new(), data.ndim());
        for request @ [bytes, corner @ ..] in &requests {
            if *bytes > 0 && !placed.contains_key(request) {
                placed.insert(request, structure.place_chunk(&data, &corner[..axes], *bytes as usize)?);
            }
        }
        Ok(requests.iter().map(|request| placed.get(request).copied().unwrap_or(0)).collect::<Vec<_>>())
    })?;
    Ok(shared.comm.scatter_words(&addresses.unwrap_or_default()))
}

/// The ranks that have cells of a box, with those cells, in the order of the ranks.
struct Team {
    whole: Region,
    members: Vec<(usize, Region)>,
}

impl Team {
    fn holding(split: &Split, whole: Region, stored: &Region) -> Self {
        let cells = whole.intersection(stored);
        let parts = Region::new(from_fn(|axis| {
            let part = |cell: isize| split.part_holding(axis, cell as usize) as isize;
            part(cells.start[axis])..part(cells.end[axis] - 1) + 1
        }));
        let ranks = parts.each_cell().map(|part| split.rank_at(part.map(|index| index as usize)));
        Self { whole, members: ranks.map(|rank| (rank, split.region(rank).intersection(&cells))).collect() }
    }

    /// Each is some whole planes, or some whole rows of one.
    fn even_shares(&self) -> Vec<Region> {
        let (count, planes) = (self.members.len(), self.whole.size()[Z]);
        let part = |region: Region, axis: usize, number: usize, parts: usize| {
            let cut = |number: usize| region.start[axis] + (number * region.size()[axis] / parts) as isize;
            region.with(axis, cut(number)..cut(number + 1))
        };
        if planes >= count {
            return (0..count).map(|member| part(self.whole, Z, member, count)).collect();
        }
        let of_plane = |plane: usize| {
            let members = (plane + 1) * count / planes - plane * count / planes;
            (0..members).map(move |member| part(part(self.whole, Z, plane, planes), Y, member, members))
        };
        (0..planes).flat_map(of_plane).collect()
    }

    fn all_to_largest(&self) -> Vec<Region> {
        let largest = self.members.iter().max_by_key(|member| member.1.cells());
        let share = |member| if Some(member) == largest { self.whole } else { Region::of_size([0; 3]) };
        self.members.iter().map(share).collect()
    }

    /// Turns the bytes of this rank's cells into those of its share. Each member must call it.
    fn exchange<'a>(&self, comm: &Comm, shares: &[Region], bytes: &'a [u8]) -> (Region, Cow<'a, [u8]>) {
        let index = self.members.iter().position(|member| member.0 == comm.rank()).expect("it has cells");
        let (own, share) = (self.members[index].1, shares[index]);
        if own == self.whole {
            return (share, bytes.into());
        }
        let width = bytes.len() / own.cells();
        let others = || self.members.iter().zip(shares).filter(|(member, _)| member.0 != comm.rank());
        let (mut outbox, mut received, mut messages) = (Vec::with_capacity(bytes.len()), 0, Vec::new());
        for (&(rank, cells), their_share) in others() {
            let starts = (outbox.len(), received);
            rows_in(own, own.intersection(their_share), width).for_each(|row| outbox.extend(&bytes[row]));
            received += cells.intersection(&share).cells() * width;
            if starts != (outbox.len(), received) {
                messages.push(Message { rank, send: starts.0..outbox.len(), receive: starts.1..received });
            }
        }
        let mut channel = Channel::new(comm, messages, outbox, vec![0u8; received]);
        channel.start();

        let (mut gathered, kept) = (vec![0; share.cells() * width], own.intersection(&share));
        for (to, from) in rows_in(share, kept, width).zip(rows_in(own, kept, width)) {
            gathered[to].copy_from_slice(&bytes[from]);
        }
        let mut inbox = &channel.wait().1[..];
        for row in others().flat_map(|((_, cells), _)| rows_in(share, cells.intersection(&share), width)) {
            let arrived = inbox.split_off(..row.len()).expect("the messages hold these rows");
            gathered[row].copy_from_slice(arrived);
        }
        (share, gathered.into())
    }
}

/// The bytes of each row of `part`, among those of `whole`.
fn rows_in(whole: Region, part: Region, width: usize) -> impl Iterator<Item = Range<usize>> {
    let ([columns, rows, _], part) = (whole.size(), part.relative_to(whole.start));
    let (first, bytes) = (part.start[X] as usize, part.size()[X] * width);
    part.rows().filter(move |_| bytes > 0).map(move |(y, z)| {
        let start = ((z as usize * rows + y as usize) * columns + first) * width;
        start..start + bytes
    })
}

/// As HDF5's filters shuffle and deflate would store values of `width` bytes.
fn deflated(bytes: &[u8], width: usize, level: u8) -> Vec<u8> {
    if bytes.is_empty() {
        return Vec::new();
    }
    let mut shuffled = vec![0; bytes.len()];
    for (byte, plane) in shuffled.chunks_exact_mut(bytes.len() / width).enumerate() {
        plane.iter_mut().zip(bytes.chunks_exact(width)).for_each(|(to, value)| *to = value[byte]);
    }
    let mut room = vec![0; zlib_rs::compress_bound(bytes.len())];
    // This library's level 1 has fixed codes, with which floats hardly shrink. Its level 2 is zlib's 1.
    let (packed, status) =
        zlib_rs::compress_slice(&mut room, &shuffled, DeflateConfig::new(level.max(2).into()));
    assert_eq!(status, ReturnCode::Ok, "the room is enough for any bytes");
    packed.to_vec()
}

fn unsigned(range: Range<isize>) -> Range<usize> {
    range.start as usize..range.end as usize
}

/// A region's ranges, slowest axis first.
pub(super) fn file_ranges(grid: &Grid, region: &Region) -> Vec<Range<usize>> {
    (0..grid.dimensions).rev().map(|axis| unsigned(region.range(axis))).collect()
}

/// The size of even slabs of a region, in either precision.
pub(super) fn slab_size(region: &Region) -> [usize; 3] {
    region.slab_size(SLAB_BYTES / 8, [X, Y, Z])
}

/// The tiles that a rank works on in turn, some of which miss its block. All ranks have equally many, and those that
/// share a tile come to it in the same round.
fn rounds(split: &Split, rank: usize, tile: [usize; 3]) -> Vec<Region> {
    let tiles_over = |axis: usize, cells: Range<isize>| {
        cells.start as usize / tile[axis]..(cells.end as usize).div_ceil(tile[axis])
    };
    let most: [usize; 3] = from_fn(|axis| {
        (0..split.parts[axis]).map(|part| tiles_over(axis, split.range(axis, part)).len()).max().unwrap_or(1)
    });
    let block = split.region(rank);
    let tile_of = |round: Region| {
        Region::new(from_fn(|axis| {
            let first = tiles_over(axis, block.range(axis)).start;
            let index = first + (round.start[axis] as usize + most[axis] - first % most[axis]) % most[axis];
            (index * tile[axis]) as isize..((index + 1) * tile[axis]) as isize
        }))
    };
    Region::of_size(most).pieces([1; 3]).map(tile_of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_cover_each_block_and_visit_each_tile_once() {
        let grid = Grid::of_shape([17, 13, 11]);
        for parts in [[1, 1, 1], [1, 1, 5], [2, 3, 2], [5, 1, 3]] {
            for size in [[17, 13, 11], [17, 13, 2], [17, 4, 1], [5, 3, 4]] {
                let (split, mut round_of_tile) = (Split { grid, parts }, BTreeMap::new());
                for rank in 0..split.ranks() {
                    let (block, tiles) = (split.region(rank), rounds(&split, rank, size));
                    let cells = |tile: &Region| tile.intersection(&block).cells();
                    assert_eq!(tiles.len(), rounds(&split, 0, size).len());
                    assert_eq!(tiles.iter().map(cells).sum::<usize>(), block.cells());
                    for (round, tile) in tiles.iter().enumerate().filter(|(_, tile)| cells(tile) > 0) {
                        assert_eq!(*round_of_tile.entry(tile.start).or_insert(round), round);
                    }
                }
            }
        }
    }
}
