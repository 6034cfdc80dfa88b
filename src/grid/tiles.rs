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
}

impl Deref for Tiles {
    type Target = [Region];

    #[inline]
    fn deref(&self) -> &[Region] {
        &self.0
    }
}

/// The length of a march's tiles, up to `most`. `waves` tells how often tiles of a length fill the GPU. Long tiles
/// read their `extra` layers less often; many leave less of the GPU idle at the end.
pub fn march_length(most: usize, extra: usize, waves: impl Fn(usize) -> usize) -> usize {
    let lengths = std::iter::successors(Some(1), |length| Some(length + 1 + length / 128))
        .take_while(|&length| length <= most);
    lengths.min_by_key(|&length| waves(length) * (length + extra)).unwrap_or(1)
}
