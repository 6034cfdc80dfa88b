//! The wave and its reference at the exit: their powers, and the arrays that show them.

use num_complex::{Complex, Complex64};

use crate::fourier::FftReal;
use crate::lines::{Lines, hash_of};
use crate::outputs::PlaneWriter;
use crate::params::Params;
use crate::results::Measurements;
use crate::slabs::Slabs;
use halite_base::Result;
use halite_comm::Comm;
use halite_device::Real;
use halite_device::cpu::Cpu;
use halite_exchange::HaloOptions;
use halite_grid::{X, Y};
use halite_numerics::ExactSum;
use halite_numerics::fourier::in_f64;

/// Both planes are in rows. Methods that sum or connect are collective in the team.
pub struct ExitWave<'a, T> {
    pub params: &'a Params,
    pub point: usize,
    pub cpu: &'a Cpu,
    pub team: &'a Comm,
    pub slabs: Slabs,
    pub wave: &'a [T],
    pub reference: &'a [T],
}

/// The rows of a plane, less those of another.
#[derive(Clone, Copy)]
pub struct Rows<'a, T> {
    pub slabs: Slabs,
    pub plane: &'a [T],
    pub less: Option<&'a [T]>,
}

impl<T: FftReal> Rows<'_, T> {
    pub fn load(&self, row: usize, line: &mut [Complex<T>]) {
        self.slabs.load(self.plane, X, row, line);
        if let Some(less) = self.less {
            self.slabs.merge(less, X, row, line, |sample, other| sample - other);
        }
    }
}

impl<T: FftReal> ExitWave<'_, T> {
    pub fn rows(&self, less_reference: bool) -> Rows<'_, T> {
        Rows { slabs: self.slabs, plane: self.wave, less: less_reference.then_some(self.reference) }
    }

    pub fn lines(&self, slabs: Slabs) -> Result<Lines<Cpu, T>> {
        Lines::connect(self.cpu, self.cpu, self.team, slabs, HaloOptions { route: None, overlap: false })
    }

    /// The sums over all rows of each of a row's numbers. They do not depend on the ranks.
    pub fn totals<const N: usize>(&self, rows: &[[f64; N]]) -> [f64; N] {
        let totals = ExactSum::over_ranks(self.team, (0..N).map(|n| rows.iter().map(|row| row[n]).collect()));
        std::array::from_fn(|n| totals[n])
    }

    pub fn measure(&self, lines: &Lines<Cpu, T>) -> Option<Measurements> {
        let Self { slabs, wave, reference, params, point, .. } = *self;
        let (window, has_objects) = (params.window, !params.objects.is_empty());
        let is_at_edge = |axis: usize, index: usize| {
            axis < window.axes && index.min(window.shape[axis] - 1 - index) < window.shape[axis].div_ceil(20)
        };
        let power = |line: &[Complex<T>]| line.iter().map(|&sample| in_f64(sample).norm_sqr()).sum::<f64>();
        let rows = lines.map(X, &|row, line, _| {
            slabs.load(reference, X, row, line);
            let of_reference = power(line);
            slabs.load(wave, X, row, line);
            let (of_wave, hash) =
                (power(line), hash_of(line, (point * window.shape[Y] + row).wrapping_mul(line.len())));
            if has_objects {
                slabs.merge(reference, X, row, line, |sample, other| sample - other);
            }
            let edge = (0..line.len()).filter(|&column| is_at_edge(Y, row) || is_at_edge(X, column));
            let at_edge = edge.map(|column| power(&line[column..=column])).sum();
            ([of_wave, of_reference, power(line), at_edge], hash)
        });
        let (sums, hashes): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let [power_out, of_reference, own, at_edge] =
            self.totals(&sums).map(|sum| sum * window.sample_area());
        let [hash] = self.team.sum([hashes.into_iter().fold(0, u64::wrapping_add)]);
        (power_out + of_reference + own).is_finite().then_some(Measurements {
            power_out,
            scattered_power: if has_objects { own } else { 0.0 },
            absorbed_power: of_reference - power_out,
            edge_fraction: at_edge / own,
            hash,
            ..Measurements::default()
        })
    }
}

/// The name of an array, and what it holds of a sample; the sample itself if it is complex.
pub type View = (&'static str, Option<fn(Complex64) -> f64>);

/// Writes those of `views` of a plane of rows that the case asks for, at a `place` on any further axis.
pub fn write_views<T: Real>(
    lines: &Lines<Cpu, T>,
    plane: &[T],
    views: &[View],
    place: Option<usize>,
    file: &mut PlaneWriter<'_, '_>,
) -> Result<()> {
    let (slabs, width, mut values) = (&lines.slabs, lines.slabs.shape[X], Vec::new());
    for &(name, view) in views.iter().filter(|view| file.contents.has_array(view.0)) {
        let row_values = width * if view.is_some() { 1 } else { 2 };
        for rows in slabs.chunks(X) {
            values.resize(rows.len() * row_values, 0.0);
            lines.device.pool.for_chunks(&mut values, row_values, 1, |n, values| {
                for [columns, stored] in slabs.runs(X, &(rows.start + n..rows.start + n + 1)) {
                    for (column, &sample) in columns.zip(bytemuck::cast_slice(&plane[stored])) {
                        match (view, in_f64::<T>(sample)) {
                            (Some(view), u) => values[column] = view(u),
                            (None, u) => values[2 * column..][..2].copy_from_slice(&[u.re, u.im]),
                        }
                    }
                }
            });
            file.write(name, place, [0..width, rows], &values)?;
        }
    }
    Ok(())
}
