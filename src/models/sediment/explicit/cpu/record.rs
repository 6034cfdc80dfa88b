//! The strata of a row of cells. The twin of `remix` in `kernels/sediment/record.cuh`.

use super::band::Band;
use super::loops::{Pair, Row, cut, mix, new_fraction, vectorized};
use crate::params::InputField::Fixed;
use crate::physics;
use crate::record::Record;
use halite_grid::X;

/// Lays down or digs up the rise of each cell in the band's row `j`, and corrects `s` for what that uncovers.
/// A run with a record takes one step in a pass, so the rows start one cell before the band.
pub fn record_row(band: &Band, j: isize, row: &Row, gains: Pair, record: &Record, s: &mut [f64]) {
    let (columns, open_layer, record) = (&band.tile.range(X), band.now.layer as usize, *record);
    let (unfixed, Row { constants, dt, old, supply, .. }) = (band.scheme.unfixed(j, columns), *row);
    let (first, count, start) = (unfixed.start, unfixed.len(), band.scheme.index(columns.start, j));
    let [old_h, marks] = cut([band.old(0, j, columns), band.input(Fixed, j, columns)], first, count);
    vectorized!(band.scheme.simd, {
        let (gains, supply) = (cut(gains, first + 1, count), cut(supply, first + 1, count));
        let (s, old_s) = (&mut s[first + 1..][..count], &old[1][first + 1..][..count]);
        for n in (0..count).filter(|&n| !old_h[n].is_nan() && marks[n] == 0.0) {
            let gained = physics::with_supply(mix(gains, n), dt, mix(supply, n));
            let (at, rise) = (start + first + n, gained.sand + gained.mud);
            if rise > 0.0 {
                record.deposit(at, open_layer, rise, s[n]);
            } else if rise < 0.0 {
                let layer = physics::top_layer(&constants, old_s[n], gained);
                s[n] = new_fraction(physics::with_uncovered(layer, -rise, record.erode(at, -rise)));
            }
        }
    });
}
