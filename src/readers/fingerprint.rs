//! Hashes that tell whether an input has changed since a run began.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::format::Format;
use super::sidecars::{Sidecars, auxiliary_items, read_beside};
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
    let share = share_of(paths.len());
    paths
        .iter()
        .try_fold(0, |hash, path| Some(xxh3_64_with_seed(&of_pieces(path, 4, share)?.to_le_bytes(), hash)))
}

/// Of the files beside a raster or beside each slice, and of their absence. None for formats that have none.
pub fn fingerprint_of_sidecars(path: &Path) -> Option<u64> {
    let paths = if slices::names_slices(path) { slices::list(path).ok()? } else { vec![path.to_owned()] };
    if !matches!(Format::of(&paths[0]).ok()?, Format::Tiff | Format::Png | Format::Esri) {
        return None;
    }
    let share = share_of(paths.len());
    paths.iter().try_fold(0, |hash, path| {
        let Sidecars { world, projection, auxiliary, mask } = Sidecars::of(path);
        let hash = [world, projection, mask].iter().try_fold(hash, |hash, file| {
            let own = file.as_ref().map_or(Some(0), |file| of_pieces(file, 4, share))?;
            Some(xxh3_64_with_seed(&own.to_le_bytes(), hash))
        })?;
        let items = read_beside(auxiliary, auxiliary_items).ok()?.unwrap_or_default();
        let texts = items.iter().flat_map(|(name, text)| [name, text]);
        Some(texts.fold(hash, |hash, text| xxh3_64_with_seed(text.as_bytes(), hash)))
    })
}

fn share_of(files: usize) -> u64 {
    (SAMPLE_BYTES / files as u64).max(1 << 14)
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
