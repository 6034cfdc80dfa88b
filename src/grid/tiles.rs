//! The units of work that threads and warps take.

use std::ops::Deref;

use super::Region;

/// Boxes of cells that are known not to overlap, so each may be written by another thread.
#[derive(Clone, Debug, Default)]
pub struct Tiles(Vec<Region>);

impl Tiles {
    /// Cuts each of the disjoint `regions` into pieces of the size that `size_for` gives it.
    pub fn cut(regions: &[Region], size_for: impl Fn(&Region) -> [usize; 3]) -> Self {
        for (n, region) in regions.iter().enumerate() {
            assert!(regions[..n].iter().all(|other| other.intersection(region).is_empty()));
        }
        let filled = regions.iter().filter(|region| !region.is_empty());
        Self(filled.flat_map(|region| region.pieces(size_for(region))).collect())
    }

    pub fn sort_by_key<K: Ord>(&mut self, key: impl FnMut(&Region) -> K) {
        self.0.sort_by_key(key);
    }
}

impl Deref for Tiles {
    type Target = [Region];

    fn deref(&self) -> &[Region] {
        &self.0
    }
}
