//! The wave at the entry.

use std::ops::Range;

use num_complex::{Complex, Complex64};

use super::params::{Params, Profile, ScanPoint, Source, uniform_value};
use super::slabs::{CHUNK_SAMPLES, pieces};
use halite_base::{Error, Result};
use halite_case::{Field, FieldKind};
use halite_device::Real;
use halite_device::cpu::Pool;
use halite_grid::{Grid, Region, X, Y};
use halite_numerics::fourier::{in_f64, rounded};
use halite_readers::{Array, Wanted};

pub struct IncidentWave<'a> {
    params: &'a Params,
    /// The tilt and the Gaussian, as a factor for each axis.
    profiles: [Vec<Complex64>; 2],
    /// Of the amplitude and the phase.
    files: [Option<Array>; 2],
}

impl<'a> IncidentWave<'a> {
    pub fn open(params: &'a Params, point: &ScanPoint) -> Result<Self> {
        let (window, source) = (&params.window, &params.source);
        let grid = Grid::of_cells([window.shape[X], window.shape[Y], 1], [1.0; 3], 2);
        let wanted = Wanted { grid, layer: (window.axes == 1).then_some(Y) };
        let open = |field: &Field, open: fn(&_, _) -> Result<Array>| match &field.kind {
            FieldKind::File(name) => open(name, wanted).map(Some).map_err(|error| error.prefixed(&field.key)),
            _ => Ok(None),
        };
        let files = [open(&source.amplitude, Array::open_wave)?, open(&source.phase, Array::open)?];
        Ok(Self { params, profiles: [X, Y].map(|axis| profile(params, point, axis)), files })
    }

    /// Whether it is a product of one profile for each axis, and so needs no look at every sample.
    fn is_plain(&self) -> bool {
        let Source { amplitude, phase, .. } = &self.params.source;
        matches!((&amplitude.kind, &phase.kind), (FieldKind::Uniform(_), FieldKind::Uniform(_)))
    }

    /// Looks for what would refuse a run. Of a formula on a large grid, it tries only the first rows.
    pub fn check(&self, pool: &Pool) -> Result<()> {
        if self.is_plain() {
            let [x, y] = self.profiles.each_ref().map(|all| all.iter().map(Complex64::norm_sqr).sum::<f64>());
            return check_power(uniform_value(&self.params.source.amplitude).powi(2) * (x * y));
        }
        let (mut power, [columns, rows]) = (0.0, self.params.window.shape);
        for chunk in pieces(0..rows, (CHUNK_SAMPLES / columns).max(1)) {
            power += self.rows::<f64>(pool, &chunk)?.1.iter().sum::<f64>();
            if chunk.end < rows && self.files.iter().all(Option::is_none) {
                return Ok(());
            }
        }
        check_power(power)
    }

    /// Some rows, one after another, and each one's Σ|u|².
    pub fn rows<T: Real>(&self, pool: &Pool, rows: &Range<usize>) -> Result<(Vec<Complex<T>>, Vec<f64>)> {
        let (source, width) = (&self.params.source, self.params.window.shape[X]);
        let (amplitudes, phases) = (self.values(pool, 0, rows)?, self.values(pool, 1, rows)?);
        let uniform = Complex64::from_polar(uniform_value(&source.amplitude), uniform_value(&source.phase));
        let (profiles, is_plain) = (&self.profiles, self.is_plain());
        let mut values = vec![rounded::<T>(Complex64::ZERO); rows.len() * width];
        let powers = pool.map_chunks(&mut values, width, 1, |n, row| {
            let samples = row.iter_mut().zip(&profiles[X]).enumerate().map(|(column, (sample, profile))| {
                let place = n * width + column;
                let factor =
                    if is_plain { uniform } else { amplitudes[place] * Complex64::cis(phases[place].re) };
                *sample = rounded(factor * profiles[Y][rows.start + n] * profile);
                in_f64(*sample).norm_sqr()
            });
            samples.sum::<f64>()
        });
        let Some(n) = powers.iter().position(|power| !power.is_finite()) else { return Ok((values, powers)) };
        let is_broken = |&value: &Complex<T>| !in_f64(value).norm_sqr().is_finite();
        let column = values[n * width..][..width].iter().position(is_broken).unwrap_or(0);
        Err(Error::refused(format!(
            "xray.source is not finite in {} at x = {}, y = {}; give every sample a finite amplitude and phase",
            T::PRECISION.name(),
            self.params.window.position(X, column),
            self.params.window.position(Y, rows.start + n)
        )))
    }

    /// The amplitudes or the phases; none for a plain source.
    fn values(&self, pool: &Pool, which: usize, rows: &Range<usize>) -> Result<Vec<Complex64>> {
        if self.is_plain() {
            return Ok(Vec::new());
        }
        let (window, field) =
            (&self.params.window, [&self.params.source.amplitude, &self.params.source.phase][which]);
        let region = Region::new([0..window.shape[X] as isize, rows.start as isize..rows.end as isize, 0..1]);
        let (mut real, mut imaginary) =
            (vec![uniform_value(field); region.cells()], vec![0.0; region.cells()]);
        if let Some(array) = &self.files[which] {
            let read =
                array.read(&region, &mut real).and_then(|()| array.read_imaginary(&region, &mut imaginary));
            read.map_err(|error| error.prefixed(&field.key))?;
        } else if let FieldKind::Formula(formula) = &field.kind {
            let xs: Vec<f64> = (0..window.shape[X]).map(|column| window.position(X, column)).collect();
            pool.for_chunks(&mut real, xs.len(), 1, |n, values| {
                formula.evaluate_row(&xs, [window.position(Y, rows.start + n), window.entry, 0.0], values)
            });
        }
        Ok(real.into_iter().zip(imaginary).map(|(re, im)| Complex64::new(re, im)).collect())
    }
}

pub fn check_power(power: f64) -> Result<()> {
    match power {
        _ if power.is_normal() => Ok(()),
        ..1.0 => Err(Error::refused(
            "xray.source has no power on the grid; check its center and waist, and that its amplitude or file is not all 0",
        )),
        _ => Err(Error::refused("the power of xray.source overflows; lower its amplitude")),
    }
}

fn profile(params: &Params, point: &ScanPoint, axis: usize) -> Vec<Complex64> {
    let (window, source, k) = (&params.window, &params.source, point.wavenumber());
    let (slope, i) = (source.slopes[axis], Complex64::I);
    let value = |index| {
        let offset = window.position(axis, index) - source.center[axis];
        let tilt = Complex64::cis(k * slope * offset);
        match source.profile {
            Profile::Gaussian { waist, focus } if axis < window.axes => {
                let past_focus = window.entry - focus;
                let spread = 1.0 + 2.0 * i * past_focus / (k * waist * waist);
                let envelope = -((offset - slope * past_focus) / waist).powi(2) / spread;
                tilt * (envelope - i * k * slope * slope * past_focus / 2.0).exp() / spread.sqrt()
            }
            _ => tilt,
        }
    };
    (0..window.shape[axis]).map(value).collect()
}
