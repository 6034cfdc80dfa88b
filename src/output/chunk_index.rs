//! Where a data set's chunks lie, read from the file's own bytes.
//!
//! Before version 1.14, HDF5 walks the whole index for each chunk that it is asked about, which
//! would take a long run hours. This reads the index once. It follows the HDF5 File Format
//! Specification for the earliest format: a version 1 object header, and a version 1 B-tree.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use hdf5::Dataset;

use super::h5;

const LAYOUT_MESSAGE: u64 = 0x08;
const CONTINUATION_MESSAGE: u64 = 0x10;
const NO_ADDRESS: u64 = u64::MAX;

pub struct ChunkIndex {
    header: u64,
    axes: usize,
    /// Chunks that start before this place on the first axis are full.
    full_before: u64,
}

impl ChunkIndex {
    pub fn of(data: &Dataset) -> hdf5::Result<Self> {
        let depth = data.chunk().ok_or("a growing data set has no chunks")?[0];
        Ok(Self {
            header: h5::header_address(data)?,
            axes: data.ndim(),
            full_before: (data.shape()[0] / depth * depth) as u64,
        })
    }

    /// The bytes of each full chunk in the flushed `file`.
    pub fn full_chunks(&self, file: &File) -> io::Result<Vec<Range<u64>>> {
        // An entry is a chunk's size, its filter mask and its place on each axis and one more; then an address.
        let entry_bytes = 8 + 8 * (self.axes + 1) + 8;
        let mut nodes: Vec<u64> =
            [self.root_node(file)?].into_iter().filter(|&root| root != NO_ADDRESS).collect();
        let mut chunks = Vec::new();
        while let Some(node) = nodes.pop() {
            let head = read(file, node, 24)?;
            if &head[..5] != b"TREE\x01" {
                return Err(unknown_format());
            }
            let (is_leaf, entries) = (head[5] == 0, number(&head[6..8]) as usize);
            for entry in read(file, node + 24, entries * entry_bytes)?.chunks(entry_bytes) {
                let address = number(&entry[entry_bytes - 8..]);
                if !is_leaf {
                    nodes.push(address);
                } else if number(&entry[8..16]) < self.full_before {
                    chunks.push(address..address + number(&entry[..4]));
                }
            }
        }
        Ok(chunks)
    }

    fn root_node(&self, file: &File) -> io::Result<u64> {
        let prefix = read(file, self.header, 16)?;
        let mut blocks =
            if prefix[0] == 1 { vec![(self.header + 16, number(&prefix[8..12]))] } else { Vec::new() };
        while let Some((start, length)) = blocks.pop() {
            let block = read(file, start, length as usize)?;
            let mut rest = &block[..];
            while let Some((head, after)) = rest.split_at_checked(8) {
                let (message, after) =
                    after.split_at_checked(number(&head[2..4]) as usize).ok_or_else(unknown_format)?;
                match (number(&head[..2]), message) {
                    // Version 3, chunked.
                    (LAYOUT_MESSAGE, [3, 2, ..]) => return Ok(number(&message[3..11])),
                    (CONTINUATION_MESSAGE, _) => {
                        blocks.push((number(&message[..8]), number(&message[8..16])))
                    }
                    _ => {}
                }
                rest = after;
            }
        }
        Err(unknown_format())
    }
}

fn unknown_format() -> io::Error {
    io::Error::other("its chunk index is not in HDF5's earliest format")
}

pub(super) fn read_range(file: &File, range: &Range<u64>) -> io::Result<Vec<u8>> {
    read(file, range.start, (range.end - range.start) as usize)
}

fn read(file: &File, start: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    file.read_exact_at(&mut bytes, start).map(|()| bytes)
}

/// Where the file's superblock says that it ends.
pub(super) fn recorded_end(file: &File) -> Option<u64> {
    let superblock = read(file, 0, 48).ok().filter(|head| head.starts_with(b"\x89HDF\r\n\x1a\n\0"))?;
    Some(number(&superblock[40..]))
}

fn number(little_endian: &[u8]) -> u64 {
    little_endian.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deep_index_gives_the_chunks_that_hdf5_reports() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("deep.h5");
        let file =
            hdf5::File::with_options().with_fapl(|access| access.libver_earliest()).create(&path).unwrap();
        let values = ndarray::Array2::from_shape_fn((4203, 3), |(row, column)| (row * row + column) as f64);
        let data =
            file.new_dataset_builder().chunk((2, 2)).deflate(1).with_data(&values).create("values").unwrap();
        file.flush().unwrap();

        let reported = (0..data.num_chunks().unwrap()).map(|n| data.chunk_info(n).unwrap());
        let mut expected: Vec<_> = reported
            .filter(|chunk| chunk.offset[0] < 4202)
            .map(|chunk| chunk.addr..chunk.addr + chunk.size)
            .collect();
        let mut found = ChunkIndex::of(&data).unwrap().full_chunks(&File::open(&path).unwrap()).unwrap();
        [&mut expected, &mut found].into_iter().for_each(|chunks| chunks.sort_by_key(|chunk| chunk.start));
        assert_eq!((found.len(), found), (4202, expected));
    }
}
