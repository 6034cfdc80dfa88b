//! A file as it will be once some changes, which wait in memory, have been written.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

/// Neighboring changes are written as one, up to this size.
const JOINED_BYTES: usize = 1 << 20;

pub struct Overlay {
    file: Arc<File>,
    /// By where they start. None overlap.
    changes: BTreeMap<u64, Vec<u8>>,
    length: u64,
    committed_length: u64,
}

impl Overlay {
    pub fn of(file: Arc<File>) -> io::Result<Self> {
        let length = file.metadata()?.len();
        Ok(Self { file, changes: BTreeMap::new(), length, committed_length: length })
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn set_length(&mut self, length: u64) {
        self.leave_to_file(length..u64::MAX);
        self.length = length;
    }

    pub fn write(&mut self, start: u64, bytes: &[u8]) {
        let end = start + bytes.len() as u64;
        self.leave_to_file(start..end);
        self.changes.insert(start, bytes.to_vec());
        self.length = self.length.max(end);
    }

    /// Drops the changes within `range`.
    pub fn leave_to_file(&mut self, range: Range<u64>) {
        for start in self.overlapping(&range).map(|change| change.0).collect::<Vec<_>>() {
            let mut bytes = self.changes.remove(&start).expect("it was just listed");
            if start + bytes.len() as u64 > range.end {
                self.changes.insert(range.end, bytes.split_off((range.end - start) as usize));
            }
            if start < range.start {
                bytes.truncate((range.start - start) as usize);
                self.changes.insert(start, bytes);
            }
        }
    }

    fn overlapping(&self, range: &Range<u64>) -> impl Iterator<Item = (u64, &[u8])> {
        let earlier = self.changes.range(..range.end).rev().map(|(&start, bytes)| (start, &bytes[..]));
        earlier.take_while(|(start, bytes)| start + bytes.len() as u64 > range.start)
    }

    /// What lies beyond the file's end reads as zeros.
    pub fn read(&self, start: u64, buffer: &mut [u8]) -> io::Result<()> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.file.read_at(&mut buffer[filled..], start + filled as u64)? {
                0 => break,
                count => filled += count,
            }
        }
        buffer[filled..].fill(0);
        for (place, bytes) in self.overlapping(&(start..start + buffer.len() as u64)) {
            let from = &bytes[start.saturating_sub(place) as usize..];
            let to = &mut buffer[place.saturating_sub(start) as usize..];
            let count = from.len().min(to.len());
            to[..count].copy_from_slice(&from[..count]);
        }
        Ok(())
    }

    /// Gives the file its length, and has `write` put the changes into it.
    ///
    /// The file's head goes first, as it says how long the file is, and then the rest from the end. What is new lies
    /// after what points to it, so a reader seldom meets a pointer to nothing.
    pub fn commit(&mut self, mut write: impl FnMut(&[u8], u64) -> io::Result<()>) -> io::Result<()> {
        if self.length != self.committed_length {
            self.file.set_len(self.length)?;
            self.committed_length = self.length;
        }
        let mut changes = std::mem::take(&mut self.changes);
        // The head is kept, and written each time, since another program that closes the file writes its old one.
        self.changes.extend(changes.remove_entry(&0));
        let mut joined: Vec<(u64, Vec<u8>)> = Vec::new();
        for (start, bytes) in changes {
            match joined.last_mut() {
                Some((first, before))
                    if *first + before.len() as u64 == start
                        && before.len() + bytes.len() <= JOINED_BYTES =>
                {
                    before.extend(bytes)
                }
                _ => joined.push((start, bytes)),
            }
        }
        self.changes.values().try_for_each(|head| write(head, 0))?;
        joined.iter().rev().try_for_each(|(start, bytes)| write(bytes, *start))
    }

    /// Fails if another program has cut the file, since further writes would leave holes that read as zeros.
    pub fn check_length(&self) -> io::Result<()> {
        if self.file.metadata()?.len() < self.committed_length {
            return Err(io::Error::other(
                "another program has cut it short; --resume goes on from the last checkpoint",
            ));
        }
        Ok(())
    }

    /// Cuts off what was written beyond the last commit.
    pub fn abandon(&self) -> io::Result<()> {
        self.check_length()?;
        self.file.set_len(self.committed_length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_and_commits_as_a_plain_list_of_bytes_would() {
        let file = Arc::new(tempfile::tempfile().unwrap());
        let (mut stored, mut overlay) = (Vec::new(), Overlay::of(file.clone()).unwrap());
        let mut expected = stored.clone();
        for turn in 1..2000usize {
            let start = 1 + turn * 7919 % 300;
            let end = start + 1 + turn * 104_729 % 61;
            if turn % 5 == 0 && end <= stored.len() {
                overlay.leave_to_file(start as u64..end as u64);
                expected[start..end].copy_from_slice(&stored[start..end]);
            } else {
                overlay.write(start as u64, &vec![turn as u8; end - start]);
                expected.resize(expected.len().max(end), 0);
                expected[start..end].fill(turn as u8);
            }
            if turn % 37 == 0 {
                overlay.commit(|bytes, start| file.write_all_at(bytes, start)).unwrap();
                stored = vec![0; file.metadata().unwrap().len() as usize];
                file.read_exact_at(&mut stored, 0).unwrap();
                assert_eq!(stored, expected);
            }
            let from = turn % expected.len();
            let mut found = vec![1; expected.len() - from];
            overlay.read(from as u64, &mut found).unwrap();
            assert_eq!(found, expected[from..]);
        }
    }
}
