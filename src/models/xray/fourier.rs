//! Fourier transforms and cyclic convolutions of single lines, on the host.

use std::f64::consts::TAU;
use std::sync::Arc;

use num_complex::{Complex, Complex64};

use halite_device::Real;
use halite_device::cpu::simd::{Simd, widened};
use halite_fft::{Fft, FftDirection, Planned};
use halite_numerics::fourier::{mode, next_fast_length, rough_part, rounded};

/// rustfft is quick and accurate on a length whose rough part is up to this, such as 7 × 11 × 13.
pub const TOLERATED_ROUGHNESS: usize = 143;

/// A precision that can be transformed.
pub trait FftReal: Real + Planned {}

impl<T: Real + Planned> FftReal for T {}

pub fn wavenumber(index: usize, length: usize, spacing: f64) -> f64 {
    TAU * mode(index, length) as f64 / (length as f64 * spacing)
}

/// The length of the transforms that convolve a line: its own, unless its rough part is above `tolerated`.
/// Padding to twice the length takes half the work of Bluestein's algorithm.
pub fn convolution_length(length: usize, tolerated: usize) -> usize {
    const UNIT: usize = 16;
    if rough_part(length) <= tolerated {
        length
    } else {
        UNIT * next_fast_length((2 * length - 1).div_ceil(UNIT))
    }
}

/// The factors that have the effect of `spectrum` on a line, when that is padded with zeros to `length`.
/// They include the scale of the transforms. `length` is the spectrum's own, or at least twice that less one.
pub fn filter_over(length: usize, mut spectrum: Vec<Complex64>) -> Vec<Complex64> {
    let (own, mut scale) = (spectrum.len(), length as f64);
    if length > own {
        plan(own, FftDirection::Inverse).process(&mut spectrum);
        // The lags from −(own − 1) to own − 1.
        spectrum.resize(length, Complex64::ZERO);
        spectrum.copy_within(1..own, length - own + 1);
        plan(length, FftDirection::Forward).process(&mut spectrum);
        scale *= own as f64;
    }
    spectrum.into_iter().map(|factor| factor / scale).collect()
}

/// For Bluestein's transform of `length` as a convolution of `pitch`: the chirp, and the spectrum of its conjugate,
/// with the scale of that convolution's transforms.
pub fn chirp_tables(length: usize, pitch: usize) -> [Vec<Complex64>; 2] {
    let turns = |n: usize| (n * n % (2 * length)) as f64 / (2 * length) as f64;
    let chirp: Vec<_> = (0..length).map(|n| Complex64::cis(-TAU * turns(n))).collect();
    let at_lag =
        |n: usize| chirp.get(n.min(pitch - n)).map_or(Complex64::ZERO, |it| it.conj() / pitch as f64);
    let mut spectrum: Vec<_> = (0..pitch).map(at_lag).collect();
    plan(pitch, FftDirection::Forward).process(&mut spectrum);
    [chirp, spectrum]
}

/// For a large prime rustfft may choose Rader's algorithm, whose error on a nearly constant line grows with
/// the length and has one sign. A march would add it up, to 3e-10 over 500 slices of 3001 samples.
fn plan<T: Planned>(length: usize, direction: FftDirection) -> Arc<dyn Fft<T>> {
    T::plan(length, convolution_length(length, TOLERATED_ROUGHNESS), direction)
}

/// A thread's working space. It grows to what its transforms need.
pub type Scratch<T> = [Vec<Complex<T>>; 3];

/// Of one length. Neither direction scales.
pub struct Transform<T> {
    forward: Arc<dyn Fft<T>>,
    inverse: Arc<dyn Fft<T>>,
    simd: Simd,
}

impl<T: FftReal> Transform<T> {
    pub fn new(length: usize, simd: Simd) -> Self {
        let [forward, inverse] = [FftDirection::Forward, FftDirection::Inverse].map(|way| plan(length, way));
        Self { forward, inverse, simd }
    }

    pub fn len(&self) -> usize {
        self.forward.len()
    }

    pub fn forward(&self, line: &mut [Complex<T>], [space, ..]: &mut Scratch<T>) {
        self.forward.process_with_scratch(line, room(space, self.forward.get_inplace_scratch_len()));
    }

    pub fn inverse(&self, line: &mut [Complex<T>], [space, ..]: &mut Scratch<T>) {
        self.inverse.process_with_scratch(line, room(space, self.inverse.get_inplace_scratch_len()));
    }

    /// Multiplies the spectrum by `filter`. A shorter line is padded with zeros, and cropped again.
    pub fn convolve(&self, line: &mut [Complex<T>], filter: &[Complex<T>], scratch: &mut Scratch<T>) {
        self.convolve_by(line, scratch, &|spectrum| {
            widened(
                self.simd,
                #[inline(always)]
                || spectrum.iter_mut().zip(filter).for_each(|(value, &factor)| *value = *value * factor),
            );
        });
    }

    pub fn convolve_by(
        &self,
        line: &mut [Complex<T>],
        [space, padded, spectrum]: &mut Scratch<T>,
        change: &dyn Fn(&mut [Complex<T>]),
    ) {
        let needed = self.forward.get_outofplace_scratch_len().max(self.inverse.get_outofplace_scratch_len());
        let space = room(space, needed);
        let spectrum = room(spectrum, self.len());
        let mut through = |whole: &mut [Complex<T>]| {
            self.forward.process_outofplace_with_scratch(whole, spectrum, space);
            change(spectrum);
            self.inverse.process_outofplace_with_scratch(spectrum, whole, space);
        };
        if line.len() == self.len() {
            return through(line);
        }
        let padded = room(padded, self.len());
        padded[..line.len()].copy_from_slice(line);
        padded[line.len()..].fill(rounded(Complex64::ZERO));
        through(padded);
        line.copy_from_slice(&padded[..line.len()]);
    }
}

/// `length` values of a list that grows if it must. They start a cache line, so that no vector spans two.
pub fn room<T: Real>(values: &mut Vec<Complex<T>>, length: usize) -> &mut [Complex<T>] {
    const SPARE: usize = 8;
    values.resize(values.len().max(length + SPARE), rounded(Complex64::ZERO));
    let start = values.as_ptr().align_offset(64).min(SPARE);
    &mut values[start..][..length]
}
