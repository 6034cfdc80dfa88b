//! The wave at the entry.

use std::ops::Range;

use num_complex::Complex64;

use super::fourier::{Scratch, TOLERATED_ROUGHNESS, Transform, convolution_length, filter_over};
use super::march::Screen;
use super::params::{Params, Profile, ScanPoint, uniform_value};
use super::physics::Propagator;
use super::scene::Scene;
use super::slabs::{CHUNK_SAMPLES, pieces};
use halite_base::{Error, Result};
use halite_case::{Field, FieldKind};
use halite_device::cpu::simd::Simd;
use halite_device::cpu::{Cpu, Pool};
use halite_grid::{AXIS_NAMES, Grid, Precision, Region, X, Y};
use halite_readers::{Array, Wanted, root_numbers};

/// A source file's energy and coordinates may differ from the run's by this share of the energy, or of a spacing.
const MATCH: f64 = 1e-6;

pub struct IncidentWave<'a> {
    params: &'a Params,
    /// A factor for each axis. Their product is the whole wave if the source is separable, and else its tilt.
    pub profiles: [Vec<Complex64>; 2],
    /// Of the amplitude and the phase.
    files: [Option<Array>; 2],
}

impl<'a> IncidentWave<'a> {
    pub fn open(params: &'a Params, point: &ScanPoint) -> Result<Self> {
        let (window, source) = (&params.window, &params.source);
        let grid = Grid::of_cells([window.shape[X], window.shape[Y], 1], [1.0; 3], 2);
        let wanted = Wanted { grid, layer: (window.axes == 1).then_some(Y) };
        let open = |field: &Field, open: fn(&_, _) -> Result<Array>| match &field.kind {
            FieldKind::File(name) => open(name, wanted)
                .and_then(|array| check_match(params, &array).map(|()| Some(array)))
                .map_err(|error| error.prefixed(&field.key)),
            _ => Ok(None),
        };
        let files = [open(&source.amplitude, Array::open_wave)?, open(&source.phase, Array::open)?];
        let mut profiles = [X, Y].map(|axis| profile(params, point, axis));
        if source.is_separable() {
            let uniform =
                Complex64::from_polar(uniform_value(&source.amplitude), uniform_value(&source.phase));
            profiles[Y].iter_mut().for_each(|factor| *factor *= uniform);
        }
        Ok(Self { params, profiles, files })
    }

    /// Looks for what would refuse a run. Of a formula on a large grid, it tries only the first rows.
    pub fn check(&self, pool: &Pool) -> Result<()> {
        let power_of = |values: &[Complex64]| values.iter().map(Complex64::norm_sqr).sum::<f64>();
        if self.params.source.is_separable() {
            return check_power(power_of(&self.profiles[X]) * power_of(&self.profiles[Y]));
        }
        let (mut power, [columns, rows]) = (0.0, self.params.window.shape);
        for chunk in pieces(0..rows, (CHUNK_SAMPLES / columns).max(1)) {
            power += power_of(&self.rows(pool, &chunk)?);
            if chunk.end < rows && self.files.iter().all(Option::is_none) {
                return Ok(());
            }
        }
        check_power(power)
    }

    /// The profiles of a separable source at the exit, without objects. Fresnel's step and the absorber both factor,
    /// so each profile marches by itself.
    pub fn marched(&self, scene: &Scene, cpu: &Cpu) -> [Vec<Complex64>; 2] {
        let (window, is_strang, mut profiles) = (&scene.window, self.params.is_strang, self.profiles.clone());
        cpu.pool.for_chunks(&mut profiles, 1, 1, |axis, profile| {
            let (line, scratch) = (&mut profile[0], &mut Scratch::default());
            let transform =
                Transform::<f64>::new(convolution_length(line.len(), TOLERATED_ROUGHNESS), cpu.simd);
            let filters = [0, 1, 2].map(|half_slices| scene.filter(axis, half_slices, transform.len()));
            for slice in 0..window.slices {
                transform.convolve(line, &filters[if slice == 0 && is_strang { 1 } else { 2 }], scratch);
                let damping = scene.damping.iter().flat_map(|both| &both[axis]);
                line.iter_mut().zip(damping).for_each(|(sample, factor)| *sample *= factor);
            }
            transform.convolve(line, &filters[usize::from(is_strang)], scratch);
        });
        let background =
            scene.exponent(&Screen { background_slices: window.slices, ..Screen::default() }).exp();
        profiles[Y].iter_mut().for_each(|factor| *factor *= background);
        profiles
    }

    /// Some rows of a source that is not separable, one after another.
    pub fn rows(&self, pool: &Pool, rows: &Range<usize>) -> Result<Vec<Complex64>> {
        let (window, profiles, width) = (&self.params.window, &self.profiles, self.params.window.shape[X]);
        let (mut values, phases) = (self.values(pool, 0, rows)?, self.values(pool, 1, rows)?);
        let largest =
            if self.params.precision == Precision::F32 { f64::from(f32::MAX).powi(2) } else { f64::MAX };
        let broken = pool.map_chunks(&mut values, width, 1, |n, row| {
            for ((sample, profile), phase) in row.iter_mut().zip(&profiles[X]).zip(&phases[n * width..]) {
                *sample = *sample * Complex64::cis(phase.re) * profiles[Y][rows.start + n] * profile;
            }
            row.iter()
                .position(|sample| !(..=largest).contains(&sample.norm_sqr()))
                .map(|column| [column, rows.start + n])
        });
        let Some([column, row]) = broken.into_iter().flatten().next() else { return Ok(values) };
        Err(Error::refused(format!(
            "xray.source is not finite in {} at x = {}, y = {}; give every sample a finite amplitude and phase",
            self.params.precision.name(),
            window.position(X, column),
            window.position(Y, row)
        )))
    }

    /// The amplitudes or the phases.
    fn values(&self, pool: &Pool, which: usize, rows: &Range<usize>) -> Result<Vec<Complex64>> {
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

/// A file is taken sample by sample, so it means the same wave only at its own energy and on its own grid.
fn check_match(params: &Params, array: &Array) -> Result<()> {
    let (window, path) = (&params.window, array.path());
    let mismatch = |cause: String| Err(Error::refused(cause).prefixed(path.display()));
    let of_frame =
        root_numbers(path, "scan_energy").and_then(|energies| energies.get(array.frame()).copied());
    let stored = of_frame.or_else(|| root_numbers(path, "energy")?.first().copied());
    for (stored, energy) in
        params.scan.energy_range().into_iter().filter_map(|energy| Some((stored?, energy)))
    {
        if (stored - energy).abs() > MATCH * energy {
            return mismatch(format!(
                "the wave has {stored} eV, and this run has {energy} eV; give both the same energy"
            ));
        }
    }
    for (axis, places) in array.coordinates().into_iter().enumerate().take(window.axes) {
        let mut places = places.unwrap_or_default();
        places.sort_by(f64::total_cmp);
        let mut pairs = places
            .into_iter()
            .enumerate()
            .map(|(index, stored)| (index, stored, window.position(axis, index)));
        if let Some((index, stored, own)) =
            pairs.find(|(_, stored, own)| (stored - own).abs() > MATCH * window.spacing[axis])
        {
            return mismatch(format!(
                "its sample {index} lies at {} = {stored}, and this run's at {own} nm; give both the same grid.spacing and grid.origin",
                AXIS_NAMES[axis]
            ));
        }
    }
    Ok(())
}

fn profile(params: &Params, point: &ScanPoint, axis: usize) -> Vec<Complex64> {
    let (window, source, k) = (&params.window, &params.source, point.wavenumber());
    let (slope, i, length) = (source.slopes[axis], Complex64::I, window.shape[axis]);
    let offsets = (0..length).map(|index| window.position(axis, index) - source.center[axis]);
    let (waist, past_focus) = match source.profile {
        Profile::Gaussian { waist, focus } if axis < window.axes => (waist, window.entry - focus),
        _ => return offsets.map(|offset| Complex64::cis(k * slope * offset)).collect(),
    };
    // An exact beam drifts by the tangent of its tilt, where Fresnel's takes the sine.
    let secant = (1.0 - source.slopes.iter().map(|slope| slope * slope).sum::<f64>()).sqrt().recip();
    let drift = if params.aims_gaussian() { past_focus * slope * (secant - 1.0) } else { 0.0 };
    let spread = 1.0 + 2.0 * i * past_focus / (k * waist * waist);
    let value = |offset: f64| {
        let envelope = -((offset - slope * past_focus) / waist).powi(2) / spread;
        Complex64::cis(k * slope * offset) * (envelope - i * k * slope * slope * past_focus / 2.0).exp()
            / spread.sqrt()
    };
    let mut line: Vec<_> = offsets.map(|offset| value(offset - drift)).collect();
    if params.aims_gaussian() {
        // This takes it back to its focus and its center, from where the exact propagator brings it to the entry.
        let back = |q: f64| Complex64::cis(q * drift) * Propagator::Fresnel.transfer(k, -past_focus, q * q);
        let spectrum = (0..length).map(|index| back(window.wavenumber(axis, index))).collect();
        let transform = Transform::<f64>::new(length, Simd::widest());
        transform.convolve(&mut line, &filter_over(length, spectrum), &mut Scratch::default());
    }
    line
}
