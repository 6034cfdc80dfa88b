//! Compiled kernels on disk. Any entry may be missing, damaged or unwritable, at the cost of a compilation.

use std::path::PathBuf;

use xxhash_rust::xxh3::xxh3_64;

use crate::cpu::host;

fn path(fingerprint: u128) -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let folder = variable("HALITE_CACHE_DIR")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("halite")))
        .or_else(|| Some(variable("HOME")?.join(".cache/halite")))?;
    Some(folder.join(format!("{fingerprint:032x}.kernel")))
}

pub fn load(fingerprint: u128) -> Option<Vec<u8>> {
    let entry = std::fs::read(path(fingerprint)?).ok()?;
    let (checksum, image) = entry.split_first_chunk()?;
    (u64::from_le_bytes(*checksum) == xxh3_64(image)).then(|| image.to_vec())
}

pub fn store(fingerprint: u128, image: &[u8]) {
    let Some(path) = path(fingerprint) else { return };
    // Ranks on many nodes may store the same entry at once.
    let draft = path.with_extension(format!("{}-{}", host::name(), std::process::id()));
    let write = || {
        std::fs::create_dir_all(path.parent().unwrap_or(&path))?;
        std::fs::write(&draft, [&xxh3_64(image).to_le_bytes(), image].concat())?;
        std::fs::rename(&draft, &path)
    };
    if let Err(error) = write() {
        log::debug!("cannot cache a kernel as {}: {error}", path.display());
        std::fs::remove_file(&draft).ok();
    }
}
