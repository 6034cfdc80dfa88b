//! What the analysis does to each line of a plane: pad it, transform it, and keep a part. Both backends follow it.

use std::f64::consts::TAU;
use std::ops::Range;

use num_complex::Complex64;

use super::physics::Propagator;
use halite_device::mirror;
use halite_numerics::fourier::mode;

#[derive(Clone, Copy)]
pub struct Sweep<'a> {
    pub along: usize,
    /// Of the padded line.
    pub length: usize,
    /// Where the line's own samples begin in it.
    pub start: usize,
    /// What follows them, in place of zeros.
    pub continuation: Option<&'a Continuation>,
    pub work: Work<'a>,
    /// The first entry of the result that is kept. Those after its end come from its start.
    pub first_kept: usize,
}

impl<'a> Sweep<'a> {
    pub fn new(along: usize, length: usize, work: Work<'a>) -> Self {
        Self { along, length, start: 0, continuation: None, work, first_kept: 0 }
    }

    pub fn result_length(&self) -> usize {
        if let Work::Bin(bins) = self.work { bins.starts.len() } else { self.length }
    }
}

/// No transform scales.
#[derive(Clone, Copy)]
pub enum Work<'a> {
    Nothing,
    Forward,
    Inverse,
    /// Multiplies the spectrum by a table.
    Filter(&'a [Complex64]),
    /// Multiplies the spectrum of columns, whose rows are transformed already, by the exact propagator's H.
    Exact(Transfer),
    Bin(&'a Bins),
}

/// Each further sample is a blend of two of the line's: those that lie `guard` inside its end and its start.
pub struct Continuation {
    pub guard: usize,
    pub factors: Vec<[Complex64; 2]>,
}

/// Each bin is a weighted sum of `band` samples from its start on, around the line's end if need be.
pub struct Bins {
    pub band: usize,
    pub starts: Vec<u32>,
    pub weights: Vec<f64>,
}

mirror! {
    /// H over a padded window.
    pub struct Transfer as Transfer {
        pub k: f64,
        pub distance: f64,
        pub scale: f64,
        pub lengths: [usize; 2],
        pub spacing: [f64; 2],
        /// H is 0 where |q| exceeds one of these along its axis, or the last as a whole.
        pub limits: [f64; 3],
        /// The entry of the rows' spectra that is the plane's first column.
        pub first_column: usize,
    }

    /// A real number that is made of a sample: a weighted sum of Re u, Im u, |u|², arg u and 1.
    pub struct View as View {
        weights: [f64; 5],
    }

    /// Σ|u|² inside and outside a band of a line, and the line's hash.
    #[derive(Default, bytemuck::Zeroable, bytemuck::Pod)]
    pub struct LineSums as LineSums {
        pub inside: f64,
        pub outside: f64,
        pub hash: u64,
    }
}

impl Transfer {
    #[inline]
    pub fn at(&self, propagator: Propagator, [column, row]: [usize; 2]) -> Complex64 {
        let q = |axis: usize, index: usize| {
            TAU * mode(index, self.lengths[axis]) as f64 / (self.lengths[axis] as f64 * self.spacing[axis])
        };
        let (qx, qy) = (q(0, self.first_column + column), q(1, row));
        let square = qx * qx + qy * qy;
        if qx.abs() > self.limits[0] || qy.abs() > self.limits[1] || square > self.limits[2] * self.limits[2]
        {
            return Complex64::ZERO;
        }
        self.scale * propagator.transfer(self.k, self.distance, square)
    }
}

impl View {
    pub const PHASE: Self = Self { weights: [0.0, 0.0, 0.0, 1.0, 0.0] };

    pub const fn intensity(scale: f64) -> Self {
        Self { weights: [0.0, 0.0, scale, 0.0, 0.0] }
    }

    /// Of the real part (0) or the imaginary one (1).
    pub fn part(part: usize, scale: f64, offset: f64) -> Self {
        let mut weights = [0.0, 0.0, 0.0, 0.0, offset];
        weights[part] = scale;
        Self { weights }
    }

    #[inline(always)]
    pub fn of(&self, u: Complex64) -> f64 {
        let [re, im, square, phase, offset] = self.weights;
        if phase != 0.0 { phase * u.arg() } else { offset + re * u.re + im * u.im + square * u.norm_sqr() }
    }
}

/// How a sweep's lines go into a plane.
#[derive(Clone, Copy)]
pub struct Placing {
    /// If so, the plane still needs its exchange.
    pub transposes: bool,
    pub adds: bool,
}

impl Placing {
    pub const TRANSPOSED: Self = Self { transposes: true, adds: false };
}

/// What is summed of each line.
#[derive(Clone)]
pub struct Tally {
    pub band: Range<usize>,
    /// The place that the hash gives to the first sample of the whole plane.
    pub first_place: usize,
}
