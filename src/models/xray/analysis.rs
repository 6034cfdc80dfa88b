//! What is made of the wave at the exit. It runs on the host, and no rank holds more than its own lines.

mod detector;
mod far_field;

use std::f64::consts::TAU;

use num_complex::{Complex, Complex64};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::outputs::PlaneWriter;
use super::params::{Params, Shot};
use halite_base::Result;
use halite_comm::Comm;
use halite_device::cpu::Cpu;
use halite_exchange::HaloOptions;
use halite_grid::{Sheet, X};
use halite_numerics::fourier::{Spectral, in_f64, rounded};
use halite_numerics::{ExactSum, Lines, cell_hash};
use halite_output::Contents;

/// The results of one scan point.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    pub power_in: f64,
    pub power_out: f64,
    pub scattered_power: f64,
    pub absorbed_power: f64,
    pub nyquist_fraction: f64,
    pub edge_fraction: f64,
    /// Of the exit field.
    pub hash: u64,
}

/// The wave and its reference, in rows. Methods are collective in the team.
pub struct Exit<'a, T> {
    pub params: &'a Params,
    pub shot: &'a Shot,
    pub cpu: &'a Cpu,
    pub team: &'a Comm,
    pub sheet: Sheet,
    pub wave: &'a [T],
    pub reference: &'a [T],
}

/// The rows of a plane, less those of another.
#[derive(Clone, Copy)]
struct Rows<'a, T> {
    sheet: Sheet,
    plane: &'a [T],
    less: Option<&'a [T]>,
}

impl<T: Spectral> Rows<'_, T> {
    fn load(&self, row: usize, line: &mut [Complex<T>]) {
        self.sheet.load(self.plane, X, row, line);
        self.less
            .into_iter()
            .for_each(|less| self.sheet.merge(less, X, row, line, |sample, other| sample - other));
    }
}

/// The name of an array, and what it holds of a sample; the sample itself if it is complex.
pub type View = (&'static str, Option<fn(Complex64) -> f64>);

impl<T: Spectral> Exit<'_, T> {
    /// Writes the arrays of `contents` that it has. Gives `None` if the wave is not finite.
    pub fn analyze(
        &self,
        contents: &Contents,
        power_in: f64,
        file: &mut PlaneWriter<'_, '_>,
    ) -> Result<Option<Findings>> {
        let mut lines = self.lines(self.sheet)?;
        let Some(mut findings) = self.measure(&lines, file.point) else { return Ok(None) };
        let views: [View; 3] = [
            ("exit_field", None),
            ("exit_intensity", Some(|u| u.norm_sqr())),
            ("exit_phase", Some(|u| u.arg())),
        ];
        write_views(&lines, self.wave, contents, (&views, None), file)?;
        write_views(&lines, self.reference, contents, (&[("reference_field", None)], None), file)?;

        let own = self.rows(!self.params.objects.is_empty());
        // Below this the scattered wave is rounding.
        let noise = (32.0 * T::EPSILON).powi(2) * self.params.window.slices as f64 * findings.power_out;
        match own.less.is_none() && findings.power_out > 0.0 || findings.scattered_power > noise {
            true => findings.nyquist_fraction = self.nyquist_fraction(&mut lines, own)?,
            false => findings.edge_fraction = 0.0,
        }
        self.write_detectors(&mut lines, contents, file)?;
        lines.close()?;
        if let Some(far) = &self.params.far_field {
            self.write_far_field(far, file)?;
        }
        Ok(Some(Findings { power_in, ..findings }))
    }

    fn k(&self) -> f64 {
        TAU / self.shot.wavelength
    }

    fn rows(&self, less_reference: bool) -> Rows<'_, T> {
        Rows { sheet: self.sheet, plane: self.wave, less: less_reference.then_some(self.reference) }
    }

    fn lines(&self, sheet: Sheet) -> Result<Lines<Cpu, T>> {
        Lines::connect(self.cpu, self.cpu, self.team, sheet, HaloOptions { route: None, overlap: false })
    }

    /// The sums over all rows of each of a row's numbers. They do not depend on the ranks.
    fn totals<const N: usize>(&self, rows: &[[f64; N]]) -> [f64; N] {
        let totals = ExactSum::over_ranks(self.team, (0..N).map(|n| rows.iter().map(|row| row[n]).collect()));
        std::array::from_fn(|n| totals[n])
    }

    fn measure(&self, lines: &Lines<Cpu, T>, point: usize) -> Option<Findings> {
        let Self { sheet, wave, reference, params, .. } = *self;
        let (window, has_objects) = (params.window, !params.objects.is_empty());
        let is_at_edge = |axis: usize, index: usize| {
            axis < window.axes && index.min(window.shape[axis] - 1 - index) < window.shape[axis].div_ceil(20)
        };
        let power = |line: &[Complex<T>]| line.iter().map(|&sample| in_f64(sample).norm_sqr()).sum::<f64>();
        let (sums, hashes): (Vec<[f64; 4]>, Vec<u64>) = (lines.survey(X, |row, line, _| {
            sheet.load(reference, X, row, line);
            let of_reference = power(line);
            sheet.load(wave, X, row, line);
            let (of_wave, hash) =
                (power(line), hash_of(line, (point * window.shape[1] + row).wrapping_mul(line.len())));
            if has_objects {
                sheet.merge(reference, X, row, line, |sample, other| sample - other);
            }
            let at_edge = (0..line.len()).filter(|&column| is_at_edge(1, row) || is_at_edge(X, column));
            (
                [
                    of_wave,
                    of_reference,
                    power(line),
                    at_edge.map(|column| power(&line[column..=column])).sum(),
                ],
                hash,
            )
        }))
        .into_iter()
        .unzip();
        let [power_out, of_reference, own, at_edge] =
            self.totals(&sums).map(|sum| sum * window.sample_area());
        let [hash] = self.team.sum([hashes.into_iter().fold(0, u64::wrapping_add)]);
        (power_out + of_reference + own).is_finite().then_some(Findings {
            power_out,
            scattered_power: if has_objects { own } else { 0.0 },
            absorbed_power: of_reference - power_out,
            edge_fraction: at_edge / own,
            hash,
            ..Findings::default()
        })
    }
}

/// Of samples that have their places from `first` on. Such hashes add up.
pub fn hash_of<T: Spectral>(samples: &[Complex<T>], first: usize) -> u64 {
    let parts = bytemuck::cast_slice::<_, T>(samples).iter().enumerate();
    parts.fold(0, |sum, (n, &part)| {
        sum.wrapping_add(cell_hash(part.to_f64(), (first as u64).wrapping_mul(2).wrapping_add(n as u64)))
    })
}

/// Writes those of `views` of a plane of rows that `contents` has, at a place on any further axis.
fn write_views<T: Spectral>(
    lines: &Lines<Cpu, T>,
    plane: &[T],
    contents: &Contents,
    (views, place): (&[View], Option<usize>),
    file: &mut PlaneWriter<'_, '_>,
) -> Result<()> {
    let (sheet, pool) = (&lines.sheet, &lines.device.pool);
    let (width, mut values) = (sheet.shape[X], Vec::new());
    for &(name, view) in views.iter().filter(|view| contents.has_array(view.0)) {
        let row_values = width * if view.is_some() { 1 } else { 2 };
        for rows in lines.lots(X) {
            values.resize(rows.len() * row_values, 0.0);
            let fill = |line: &mut Vec<Complex<T>>, (row, values): (usize, &mut [f64])| {
                sheet.load(plane, X, row, line);
                let samples = line.iter().map(|&sample| in_f64(sample));
                match view {
                    Some(view) => {
                        values.iter_mut().zip(samples).for_each(|(value, sample)| *value = view(sample))
                    }
                    None => bytemuck::cast_slice_mut(values)
                        .iter_mut()
                        .zip(samples)
                        .for_each(|(value, sample)| *value = sample),
                }
            };
            let parts = rows.clone().into_par_iter().zip(values.par_chunks_mut(row_values));
            pool.install(|| parts.for_each_init(|| vec![rounded(Complex64::ZERO); width], fill));
            file.write(name, place, [0..width, rows], &values)?;
        }
    }
    Ok(())
}
