//! The wave at a distance from the exit, in vacuum.

use std::f64::consts::TAU;

use num_complex::{Complex, Complex64};

use super::exit_wave::{ExitWave, Rows, View, write_views};
use crate::fourier::{FftReal, Transform, wavenumber};
use crate::lines::Lines;
use crate::outputs::{DETECTOR, PlaneWriter};
use crate::physics::Propagator;
use halite_base::Result;
use halite_device::cpu::{Cpu, HostBuffer};
use halite_grid::{X, Y};
use halite_numerics::fourier::rounded;

const VIEWS: [View; 2] = [(DETECTOR[0], None), (DETECTOR[1], Some(|u| u.norm_sqr()))];

pub fn write<T: FftReal>(
    exit: &ExitWave<'_, T>,
    lines: &mut Lines<Cpu, T>,
    file: &mut PlaneWriter<'_, '_>,
) -> Result<()> {
    let Some(detector) = &exit.params.detector else { return Ok(()) };
    let (mut sum, mut work) = (lines.plane()?, [lines.plane()?, lines.plane()?]);
    // A plane wave has no edge, so it travels on the periodic grid, and only the rest is padded.
    let carrier =
        exit.params.source.is_plane().then(|| (Rows { plane: exit.reference, ..exit.rows(false) }, 1));
    let parts = [Some((exit.rows(carrier.is_some()), detector.padding)), carrier];
    for (place, &distance) in detector.distances.iter().enumerate() {
        sum.fill(T::ZERO);
        for (rows, padding) in parts.into_iter().flatten() {
            add_propagated(exit, lines, rows, distance, padding, &mut work, &mut sum)?;
        }
        write_views(lines, &sum, &VIEWS, Some(place), file)?;
    }
    Ok(())
}

/// Pads `rows` with zeros, propagates and crops them, and adds them to `sum`.
fn add_propagated<T: FftReal>(
    &ExitWave { params, point, slabs, cpu: &Cpu { simd, .. }, .. }: &ExitWave<'_, T>,
    lines: &mut Lines<Cpu, T>,
    rows: Rows<'_, T>,
    distance: f64,
    padding: usize,
    [columns, back]: &mut [HostBuffer<T>; 2],
    sum: &mut [T],
) -> Result<()> {
    let (window, k) = (&params.window, params.points[point].wavenumber());
    let propagator =
        if params.propagator == Propagator::Exact { Propagator::Exact } else { Propagator::Fresnel };
    let lengths = window.across(|axis| padding * window.shape[axis], 1);
    // A wave that would wrap around the padded window is dropped.
    let q_squared = |axis: usize, index| {
        let q = wavenumber(index, lengths[axis], window.spacing[axis]);
        let wraps = q.abs() * distance / k > (1.0 + 1e-12) * padding as f64 * window.width(axis) / 2.0;
        (padding == 1 || !wraps).then_some(q * q)
    };
    let transfer = |q_squared: Option<f64>, scale: usize| {
        let factor = q_squared.map(|square| propagator.transfer(k, distance, square) / scale as f64);
        rounded::<T>(factor.unwrap_or(Complex64::ZERO))
    };
    let mut add = |lines: &Lines<Cpu, T>, part: &[T]| {
        lines.update(sum, X, &|row, line, _| slabs.merge(part, X, row, line, |sum, part| sum + part))
    };
    let along_y = Transform::new(lengths[Y], simd);

    if propagator == Propagator::Fresnel || lengths[Y] == 1 {
        let along_x = Transform::new(lengths[X], simd);
        let filters: [Vec<_>; 2] = [X, Y].map(|axis| {
            (0..lengths[axis]).map(|index| transfer(q_squared(axis, index), lengths[axis])).collect()
        });
        lines.transpose(columns, X, &|row, line, scratch| {
            rows.load(row, line);
            along_x.convolve(line, &filters[X], scratch);
        })?;
        lines.transpose(back, Y, &|column, line, scratch| {
            slabs.load(columns, Y, column, line);
            along_y.convolve(line, &filters[Y], scratch);
        })?;
        add(lines, back);
        return Ok(());
    }

    // Every `padding`th entry of a padded row's spectrum is the plain spectrum of the row times a ramp. Taking
    // those sets in turn needs no plane wider than the grid.
    let (along_x, scale) = (Transform::new(window.shape[X], simd), lengths[X] * lengths[Y]);
    for residue in 0..padding {
        let ramp =
            |column: usize| rounded(Complex64::cis(-TAU * (residue * column) as f64 / lengths[X] as f64));
        let ramp: Vec<Complex<T>> = (0..window.shape[X]).map(ramp).collect();
        lines.transpose(columns, X, &|row, line, scratch| {
            rows.load(row, line);
            line.iter_mut().zip(&ramp).for_each(|(sample, &ramp)| *sample = *sample * ramp);
            along_x.forward(line, scratch);
        })?;
        lines.transpose(back, Y, &|column, line, scratch| {
            let of_x = q_squared(X, padding * column + residue);
            slabs.load(columns, Y, column, line);
            along_y.convolve_by(line, scratch, &|spectrum| {
                for (index, value) in spectrum.iter_mut().enumerate() {
                    *value = *value * transfer(of_x.zip(q_squared(Y, index)).map(|(x, y)| x + y), scale);
                }
            });
        })?;
        lines.update(back, X, &|_, line, scratch| {
            along_x.inverse(line, scratch);
            line.iter_mut().zip(&ramp).for_each(|(sample, ramp)| *sample = *sample * ramp.conj());
        });
        add(lines, back);
    }
    Ok(())
}
