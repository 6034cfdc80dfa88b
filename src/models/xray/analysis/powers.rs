//! The powers of the wave and its reference at the exit, and where the scattered power lies.

use std::ops::Range;

use super::Analysis;
use crate::planes::{Slot, Wave};
use crate::results::Measurements;
use crate::sweep::{LineSums, Placing, Sweep, Tally, Work};
use halite_base::Result;
use halite_grid::{Precision, X, Y};
use halite_numerics::ExactSum;

impl Analysis<'_, '_> {
    /// Gives `None` if the wave is not finite.
    pub(super) fn measure(&mut self) -> Result<Option<Measurements>> {
        let (params, window) = (self.params, &self.params.window);
        let has_objects = !params.objects.is_empty();
        let scattered = Wave(Slot::Wave, has_objects.then_some(self.reference));
        let clear_of_edge = |axis: usize| {
            let rim = if axis < window.axes { window.shape[axis].div_ceil(20) } else { 0 };
            rim..(window.shape[axis] - rim).max(rim)
        };
        let march = self.shot.item * params.scan.marches() + self.shot.march;
        let tally = Tally { band: clear_of_edge(X), first_place: march.wrapping_mul(window.samples()) };
        let sweep = Sweep::new(X, window.shape[X], Work::Nothing);
        let mut rows_of = |wave: Wave| self.planes.sums(&sweep, wave, tally.clone());
        let rows = [rows_of(Slot::Wave.into())?, rows_of(self.reference.into())?, rows_of(scattered)?];
        let [hash] = self.team.sum([rows[0].iter().map(|row| row.hash).fold(0, u64::wrapping_add)]);
        let [[_, power_out], [_, of_reference], [at_edge, own]] = rows.map(|rows| {
            let at_edge = |row, sums: &LineSums| clear_of_edge(Y).contains(&row).then_some(sums.outside);
            self.totals(X, &rows, at_edge).map(|sum| sum * window.sample_area())
        });
        if !(power_out + of_reference + own).is_finite() {
            return Ok(None);
        }
        // Below this the scattered wave is rounding.
        let epsilon = if params.precision == Precision::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let noise =
            if has_objects { (32.0 * epsilon).powi(2) * window.slices as f64 * power_out } else { 0.0 };
        let is_seen = own > noise && !self.beam.is_flat;
        Ok(Some(Measurements {
            power_out,
            scattered_power: if has_objects { own } else { 0.0 },
            absorbed_power: of_reference - power_out,
            nyquist_fraction: if is_seen { self.nyquist_fraction(scattered)? } else { 0.0 },
            edge_fraction: if is_seen { at_edge / own } else { 0.0 },
            hash,
            ..Measurements::default()
        }))
    }

    /// The share of a wave's power in the outer third of its spectrum along either axis.
    fn nyquist_fraction(&mut self, wave: Wave) -> Result<f64> {
        let shape = self.params.window.shape;
        let outer = |axis: usize| -> Range<usize> { shape[axis] / 3 + 1..shape[axis] - shape[axis] / 3 };
        let [rows, columns] = [X, Y].map(|axis| Sweep::new(axis, shape[axis], Work::Forward));
        self.planes.sweep(&rows, wave, Slot::Spare, Placing::TRANSPOSED)?;
        self.planes.exchange(Slot::Spare)?;
        let sums =
            self.planes.sums(&columns, Slot::Spare.into(), Tally { band: outer(Y), first_place: 0 })?;
        let [counted, all] =
            self.totals(Y, &sums, |column, sums| (!outer(X).contains(&column)).then_some(sums.inside));
        Ok(Some(counted / all).filter(|share| share.is_finite()).unwrap_or(0.0))
    }

    /// Over all lines: the sum of a `part` of each, or of all of it where that gives none; and the sum of all.
    /// They do not depend on the ranks.
    fn totals(
        &self,
        along: usize,
        lines: &[LineSums],
        part: impl Fn(usize, &LineSums) -> Option<f64>,
    ) -> [f64; 2] {
        let whole = |line: &LineSums| line.inside + line.outside;
        let own = self.planes.slabs(Slot::Wave).own(along).zip(lines);
        let parts = own.map(|(index, line)| part(index, line).unwrap_or(whole(line))).collect();
        let totals = ExactSum::over_ranks(self.team, [parts, lines.iter().map(whole).collect()]);
        [totals[0], totals[1]]
    }
}
