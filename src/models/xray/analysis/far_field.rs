//! The spectrum of the exit wave. One axis is transformed and cropped before the other, so the padded
//! square never exists.

use std::f64::consts::TAU;

use num_complex::Complex;

use super::exit_wave::ExitWave;
use crate::fourier::{FftReal, Transform};
use crate::lines::Lines;
use crate::outputs::PlaneWriter;
use crate::params::FarField;
use crate::slabs::{CHUNK_SAMPLES, pieces};
use halite_base::Result;
use halite_device::cpu::Cpu;
use halite_grid::{X, Y};
use halite_numerics::fourier::in_f64;

/// What `reduce(mode, |A|²)` makes of each of this rank's columns of the kept spectrum.
fn columns<T: FftReal, R: Send>(
    exit: &ExitWave<'_, T>,
    lines: &mut Lines<Cpu, T>,
    &FarField { points, ref kept, subtracts_reference }: &FarField,
    reduce: impl Fn(isize, &mut dyn Iterator<Item = f64>) -> R + Sync,
) -> Result<Vec<R>> {
    let [along_x, along_y] = points.map(|length| Transform::new(length, exit.cpu.simd));
    let (rows, slabs, mut transposed) = (exit.rows(subtracts_reference), lines.slabs, lines.plane()?);
    let entry =
        |spectrum: &[Complex<T>], mode: isize| spectrum[mode.rem_euclid(spectrum.len() as isize) as usize];
    lines.transpose(&mut transposed, X, &|row, line, scratch| {
        let spectrum = along_x.padded_spectrum(rows.slabs.shape[X], scratch, |line| rows.load(row, line));
        line.iter_mut().zip(kept[X].clone()).for_each(|(sample, mode)| *sample = entry(spectrum, mode));
    })?;
    Ok(lines.map(Y, &|column, _, scratch| {
        let spectrum =
            along_y.padded_spectrum(slabs.shape[Y], scratch, |line| slabs.load(&transposed, Y, column, line));
        let mut powers = kept[Y].clone().map(|mode| in_f64(entry(spectrum, mode)).norm_sqr());
        reduce(kept[X].start + column as isize, &mut powers)
    }))
}

/// The share of the scattered power in the outer third of the spectrum along either axis.
pub fn nyquist_fraction<T: FftReal>(exit: &ExitWave<'_, T>, lines: &mut Lines<Cpu, T>) -> Result<f64> {
    let points = exit.slabs.shape;
    let kept = points.map(|length| -((length / 2) as isize)..length.div_ceil(2) as isize);
    let whole = FarField { points, kept, subtracts_reference: !exit.params.objects.is_empty() };
    let is_outer = |axis: usize, mode: isize| 3 * mode.unsigned_abs() > points[axis];
    let sums = columns(exit, lines, &whole, |across, powers| {
        whole.kept[Y].clone().zip(powers).fold([0.0; 2], |[outer, total], (mode, power)| {
            [outer + if is_outer(X, across) || is_outer(Y, mode) { power } else { 0.0 }, total + power]
        })
    })?;
    let [outer, total] = exit.totals(&sums);
    Ok(Some(outer / total).filter(|share| share.is_finite()).unwrap_or(0.0))
}

pub fn write<T: FftReal>(exit: &ExitWave<'_, T>, file: &mut PlaneWriter<'_, '_>) -> Result<()> {
    let Some(far) = &exit.params.far_field else { return Ok(()) };
    let (window, k) = (&exit.params.window, exit.params.points[exit.point].wavenumber());
    let scale = (k / TAU).powi(window.axes as i32) * window.sample_area().powi(2);
    let mut lines = exit.lines(exit.slabs.with_width(far.kept[X].len()))?;
    let columns: Vec<Box<[f64]>> =
        columns(exit, &mut lines, far, |_, powers| powers.map(|power| scale * power).collect())?;
    let own = lines.slabs.own(Y);
    for rows in pieces(0..far.kept[Y].len(), (CHUNK_SAMPLES / own.len().max(1)).max(1)) {
        let values: Vec<f64> =
            rows.clone().flat_map(|row| columns.iter().map(move |column| column[row])).collect();
        file.write("far_field", None, [own.clone(), rows], &values)?;
    }
    lines.all_to_all.close()
}
