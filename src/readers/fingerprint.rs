//! Hashes that tell whether an input has changed since a run began.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::slices;

/// How much of an input is read.
const SAMPLE_BYTES: u64 = 64 << 20;

/// Of all of a file up to 64 MiB, and beyond that of its length and 64 pieces spread over it. Slices share
/// those 64 MiB.
pub fn fingerprint(path: &Path) -> Option<u64> {
    if !slices::names_slices(path) {
        return of_pieces(path, 64, SAMPLE_BYTES);
    }
    let paths = slices::list(path).ok()?;
    let share = (SAMPLE_BYTES / paths.len() as u64).max(1 << 14);
    paths
        .iter()
        .try_fold(0, |hash, path| Some(xxh3_64_with_seed(&of_pieces(path, 4, share)?.to_le_bytes(), hash)))
}

fn of_pieces(path: &Path, pieces: u64, total_bytes: u64) -> Option<u64> {
    let piece_bytes = total_bytes / pieces;
    let length = path.metadata().ok().filter(|file| file.is_file())?.len();
    let file = File::open(path).ok()?;
    (0..length).step_by((length / pieces).max(piece_bytes) as usize).try_fold(length, |hash, start| {
        let mut piece = vec![0; piece_bytes.min(length - start) as usize];
        file.read_exact_at(&mut piece, start).ok().map(|()| xxh3_64_with_seed(&piece, hash))
    })
}
