//! The spectrum of the exit wave. One axis is transformed and cropped before the other, so the padded
//! square never exists.

use std::f64::consts::TAU;
use std::ops::Range;

use num_complex::Complex;

use super::{Exit, Rows};
use crate::outputs::PlaneWriter;
use crate::params::FarField;
use halite_base::Result;
use halite_device::cpu::Cpu;
use halite_grid::{Sheet, X, Y};
use halite_numerics::Lines;
use halite_numerics::fourier::{Spectral, Transform, in_f64};

const LOT_VALUES: usize = 1 << 20;

impl FarField {
    /// The plane between the two transforms.
    pub fn sheet(&self, rows: &Sheet) -> Sheet {
        let own = Sheet::new([self.kept[X].len(), rows.shape[Y]], rows.ranks, [1, 1]);
        Sheet { share: [own.share[X], rows.share[Y]], ..own }
    }
}

impl<T: Spectral> Exit<'_, T> {
    /// What `reduce(mode, |A|²)` makes of each of this rank's columns of the kept spectrum.
    fn columns<R: Send>(
        &self,
        lines: &mut Lines<Cpu, T>,
        rows: Rows<'_, T>,
        (points, kept): ([usize; 2], &[Range<isize>; 2]),
        reduce: impl Fn(isize, &mut dyn Iterator<Item = f64>) -> R + Sync,
    ) -> Result<Vec<R>> {
        let (transforms, sheet) = (points.map(|length| Transform::new(length, self.cpu.simd)), lines.sheet);
        let entry = |spectrum: &[Complex<T>], mode: isize| {
            spectrum[mode.rem_euclid(spectrum.len() as isize) as usize]
        };
        let mut turned = lines.plane()?;
        lines.turn(&mut turned, X, |row, line, scratch| {
            let spectrum =
                transforms[X].padded_spectrum(rows.sheet.shape[X], scratch, |line| rows.load(row, line));
            line.iter_mut().zip(kept[X].clone()).for_each(|(sample, mode)| *sample = entry(spectrum, mode));
        })?;
        Ok(lines.survey(Y, |column, _, scratch| {
            let spectrum = transforms[Y]
                .padded_spectrum(sheet.shape[Y], scratch, |line| sheet.load(&turned, Y, column, line));
            reduce(
                kept[X].start + column as isize,
                &mut kept[Y].clone().map(|mode| in_f64(entry(spectrum, mode)).norm_sqr()),
            )
        }))
    }

    /// The share of the power in the outer third of the spectrum along either axis.
    pub(super) fn nyquist_fraction(&self, lines: &mut Lines<Cpu, T>, rows: Rows<'_, T>) -> Result<f64> {
        let shape = self.sheet.shape;
        let all = shape.map(|length| -((length / 2) as isize)..length.div_ceil(2) as isize);
        let is_outer = |axis: usize, mode: isize| 3 * mode.unsigned_abs() > shape[axis];
        let sums = self.columns(lines, rows, (shape, &all), |across, powers| {
            all[Y].clone().zip(powers).fold([0.0; 2], |[outer, total], (mode, power)| {
                [outer + if is_outer(X, across) || is_outer(Y, mode) { power } else { 0.0 }, total + power]
            })
        })?;
        let [outer, total] = self.totals(&sums);
        Ok(Some(outer / total).filter(|share| share.is_finite()).unwrap_or(0.0))
    }

    pub(super) fn write_far_field(&self, far: &FarField, file: &mut PlaneWriter<'_, '_>) -> Result<()> {
        let window = &self.params.window;
        let scale = (self.k() / TAU).powi(window.axes as i32) * window.sample_area().powi(2);
        let (mut lines, rows) = (self.lines(far.sheet(&self.sheet))?, self.rows(far.subtracts_reference));
        let columns = self.columns(&mut lines, rows, (far.points, &far.kept), |_, powers| {
            powers.map(|power| scale * power).collect::<Box<[f64]>>()
        })?;
        let (own, height) = (lines.sheet.own(Y), far.kept[Y].len());
        let lot = (LOT_VALUES / own.len().max(1)).max(1);
        for rows in (0..height).step_by(lot).map(|first| first..height.min(first + lot)) {
            let values: Vec<f64> =
                rows.clone().flat_map(|row| columns.iter().map(move |column| column[row])).collect();
            file.write("far_field", None, [own.clone(), rows], &values)?;
        }
        lines.close()
    }
}
