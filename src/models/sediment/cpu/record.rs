//! The strata of a row of cells. The twin of `kernels/sediment/record.cuh`.

use super::band::Band;
use super::loops::{Pair, Row, cut, mix, new_fraction, vectorized};
use crate::params::InputField::Basement;
use crate::physics;
use halite_device::{Real, cpu::TileWriter};
use halite_grid::X;

/// Lays down or digs up the rise of each cell in the band's row `j`, and corrects `s` for what that uncovers.
/// A run with a record takes one step in a pass, so the rows start one cell before the band.
pub fn record_row<T: Real>(
    band: &Band<T>,
    j: isize,
    row: &Row<T>,
    gains: Pair<T>,
    record: &mut TileWriter<T>,
    s: &mut [T],
) {
    let (columns, open) = (&band.tile.range(X), 2 * band.now.layer as isize);
    let (old_h, basement) = (band.old(0, j, columns), band.input(Basement, j, columns));
    let (unfixed, Row { constants, dt, old, supply, .. }) = (band.scheme.unfixed(j, columns), *row);
    let (first, count, layers) = (unfixed.start, unfixed.len(), band.scheme.params.pace.layers as isize);
    vectorized!(band.scheme.simd, {
        let (gains, supply) = (cut(gains, first + 1, count), cut(supply, first + 1, count));
        let s = &mut s[first + 1..][..count];
        for field in [open, open + 1] {
            for (n, stored) in (0..count).zip(&mut record.row(j, field)[first..][..count]) {
                let gained = physics::with_supply(mix(gains, n), dt, mix(supply, n));
                let (rise, share) = (gained.sand + gained.mud, if field == open { T::ONE } else { s[n] });
                *stored = if rise > T::ZERO { *stored + share * rise } else { *stored };
            }
        }
        for (n, column) in unfixed.enumerate() {
            let gained = physics::with_supply(mix(gains, n), dt, mix(supply, n));
            let depth = -(gained.sand + gained.mud);
            if depth > T::ZERO && !old_h[column].is_nan() {
                let (mut freed, left) = erode(record, j, column, open, depth);
                if left > T::ZERO {
                    let eroded = &mut record.row(j, 2 * layers)[column];
                    *eroded = *eroded + left;
                    freed = freed + left * basement[column];
                }
                let layer = physics::top_layer(&constants, old[1][column + 1], gained);
                s[n] = new_fraction(physics::with_uncovered(layer, depth, freed));
            }
        }
    });
}

/// Takes `depth` off the layers, youngest first, from the field `open` down. Gives the sand freed, and the depth left.
#[inline(always)]
fn erode<T: Real>(record: &mut TileWriter<T>, j: isize, column: usize, open: isize, mut depth: T) -> (T, T) {
    let (mut freed, mut field) = (T::ZERO, open);
    while field >= 0 && depth > T::ZERO {
        let mut thickness = record.row(j, field)[column];
        if thickness > T::ZERO {
            freed = freed + physics::strip(&mut depth, &mut thickness, &mut record.row(j, field + 1)[column]);
            record.row(j, field)[column] = thickness;
        }
        field -= 2;
    }
    (freed, depth)
}
