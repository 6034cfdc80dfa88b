//! The wave at a distance from the exit, in vacuum.

use std::f64::consts::TAU;

use num_complex::{Complex, Complex64};

use super::{Exit, Rows, View, write_views};
use crate::outputs::{DETECTOR, PlaneWriter};
use crate::physics::Propagator;
use halite_base::Result;
use halite_device::cpu::{Cpu, HostBuffer};
use halite_grid::{X, Y};
use halite_numerics::Lines;
use halite_numerics::fourier::{Spectral, Transform, rounded, wavenumber};
use halite_output::Contents;

impl<T: Spectral> Exit<'_, T> {
    pub(super) fn write_detectors(
        &self,
        lines: &mut Lines<Cpu, T>,
        contents: &Contents,
        file: &mut PlaneWriter<'_, '_>,
    ) -> Result<()> {
        let Some(detector) = &self.params.detector else { return Ok(()) };
        let (mut sum, mut work) = (lines.plane()?, [lines.plane()?, lines.plane()?]);
        for (place, &distance) in detector.distances.iter().enumerate() {
            sum.fill(T::ZERO);
            // A plane wave has no edge, so it travels on the periodic grid, and only the rest is padded.
            let has_carrier = self.params.source.is_plane();
            self.add_carried(
                lines,
                self.rows(has_carrier),
                (distance, detector.padding),
                &mut work,
                &mut sum,
            )?;
            if has_carrier {
                self.add_carried(
                    lines,
                    Rows { plane: self.reference, ..self.rows(false) },
                    (distance, 1),
                    &mut work,
                    &mut sum,
                )?;
            }
            let views: [View; 2] = [(DETECTOR[0], None), (DETECTOR[1], Some(|u| u.norm_sqr()))];
            write_views(lines, &sum, contents, (&views, Some(place)), file)?;
        }
        Ok(())
    }

    /// Pads `rows` with zeros, propagates and crops them, and adds them to `sum`.
    fn add_carried(
        &self,
        lines: &mut Lines<Cpu, T>,
        rows: Rows<'_, T>,
        (distance, padding): (f64, usize),
        [columns, back]: &mut [HostBuffer<T>; 2],
        sum: &mut HostBuffer<T>,
    ) -> Result<()> {
        let (window, sheet, k, simd) = (&self.params.window, self.sheet, self.k(), self.cpu.simd);
        let propagator =
            if self.params.propagator == Propagator::Exact { Propagator::Exact } else { Propagator::Fresnel };
        let lengths = window.across(|axis| padding * window.shape[axis], 1);
        // A wave that would wrap around the padded window is dropped.
        let q_squared = |axis: usize, index| {
            let q = wavenumber(index, lengths[axis], window.spacing[axis]);
            let wraps = q.abs() * distance / k > (1.0 + 1e-12) * padding as f64 * window.width(axis) / 2.0;
            (padding == 1 || !wraps).then_some(q * q)
        };
        let transfer =
            |q_squared: Option<f64>, scale: usize| {
                rounded::<T>(q_squared.map_or(Complex64::ZERO, |square| {
                    propagator.transfer(k, distance, square) / scale as f64
                }))
            };
        let along_y = Transform::new(lengths[Y], simd);

        if propagator == Propagator::Fresnel || lengths[Y] == 1 {
            let along_x = Transform::new(lengths[X], simd);
            let filters: [Vec<_>; 2] = [X, Y].map(|axis| {
                (0..lengths[axis]).map(|index| transfer(q_squared(axis, index), lengths[axis])).collect()
            });
            lines.turn(columns, X, |row, line, scratch| {
                rows.load(row, line);
                along_x.convolve(line, &filters[X], scratch);
            })?;
            lines.turn(back, Y, |column, line, scratch| {
                sheet.load(columns, Y, column, line);
                along_y.convolve(line, &filters[Y], scratch);
            })?;
            lines.update(sum, X, |row, line, _| sheet.merge(back, X, row, line, |sum, part| sum + part));
            return Ok(());
        }

        // Every `padding`th entry of a padded row's spectrum is the plain spectrum of the row times a ramp. Taking
        // those sets in turn needs no plane wider than the grid.
        let along_x = Transform::new(window.shape[X], simd);
        for residue in 0..padding {
            let ramp =
                |column: usize| rounded(Complex64::cis(-TAU * (residue * column) as f64 / lengths[X] as f64));
            let ramp: Vec<Complex<T>> = (0..window.shape[X]).map(ramp).collect();
            lines.turn(columns, X, |row, line, scratch| {
                rows.load(row, line);
                line.iter_mut().zip(&ramp).for_each(|(sample, &ramp)| *sample = *sample * ramp);
                along_x.forward(line, scratch);
            })?;
            lines.turn(back, Y, |column, line, scratch| {
                let of_x = q_squared(X, padding * column + residue);
                sheet.load(columns, Y, column, line);
                along_y.convolve_by(line, scratch, |spectrum| {
                    for (index, value) in spectrum.iter_mut().enumerate() {
                        *value = *value
                            * transfer(
                                of_x.zip(q_squared(Y, index)).map(|(x, y)| x + y),
                                lengths[X] * lengths[Y],
                            );
                    }
                });
            })?;
            lines.update(back, X, |_, line, scratch| {
                along_x.inverse(line, scratch);
                line.iter_mut().zip(&ramp).for_each(|(sample, ramp)| *sample = *sample * ramp.conj());
            });
            lines.update(sum, X, |row, line, _| sheet.merge(back, X, row, line, |sum, part| sum + part));
        }
        Ok(())
    }
}
