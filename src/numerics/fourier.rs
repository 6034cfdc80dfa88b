//! Fourier transforms and cyclic convolutions of single lines, on the host.

use std::f64::consts::TAU;
use std::sync::Arc;

use num_complex::{Complex, Complex64};
use rustfft::algorithm::BluesteinsAlgorithm;
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};

use halite_device::Real;
use halite_device::cpu::simd::{Simd, widened};

/// rustfft is quick and accurate on a length whose rough part is up to this, such as 7 × 11 × 13.
pub const TOLERATED_ROUGHNESS: usize = 143;

/// A precision that can be transformed.
pub trait Spectral: Real + FftNum {}

impl<T: Real + FftNum> Spectral for T {}

#[inline(always)]
pub fn rounded<T: Real>(value: Complex64) -> Complex<T> {
    Complex::new(T::from_f64(value.re), T::from_f64(value.im))
}

#[inline(always)]
pub fn in_f64<T: Real>(value: Complex<T>) -> Complex64 {
    Complex::new(value.re.to_f64(), value.im.to_f64())
}

/// The periods across the window of entry `index` of a spectrum, from −⌊n/2⌋ to ⌈n/2⌉ − 1.
pub fn mode(index: usize, length: usize) -> isize {
    index as isize - if index < length.div_ceil(2) { 0 } else { length as isize }
}

pub fn wavenumber(index: usize, length: usize, spacing: f64) -> f64 {
    TAU * mode(index, length) as f64 / (length as f64 * spacing)
}

/// What is left of a length without its factors of 2, 3, 5 and 7.
pub fn rough_part(length: usize) -> usize {
    [2, 3, 5, 7].into_iter().fold(length, |mut rest, prime| {
        while rest.is_multiple_of(prime) {
            rest /= prime;
        }
        rest
    })
}

pub fn next_fast_length(least: usize) -> usize {
    (least..).find(|&length| rough_part(length) == 1).unwrap_or(least)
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

/// For a large prime rustfft may choose Rader's algorithm, whose error on a nearly constant line grows with
/// the length and has one sign. A march would add it up, to 3e-10 over 500 slices of 3001 samples.
fn plan<T: FftNum>(length: usize, direction: FftDirection) -> Arc<dyn Fft<T>> {
    let padded = convolution_length(length, TOLERATED_ROUGHNESS);
    let inner = FftPlanner::new().plan_fft(padded, direction);
    if padded == length { inner } else { Arc::new(BluesteinsAlgorithm::new(length, inner)) }
}

/// A thread's working space. It grows to what its transforms need.
pub struct Scratch<T>([Vec<Complex<T>>; 3]);

impl<T> Default for Scratch<T> {
    fn default() -> Self {
        Self(Default::default())
    }
}

/// Of one length. Neither direction scales.
pub struct Transform<T> {
    forward: Arc<dyn Fft<T>>,
    inverse: Arc<dyn Fft<T>>,
    simd: Simd,
}

impl<T: Spectral> Transform<T> {
    pub fn new(length: usize, simd: Simd) -> Self {
        Self {
            forward: plan(length, FftDirection::Forward),
            inverse: plan(length, FftDirection::Inverse),
            simd,
        }
    }

    pub fn len(&self) -> usize {
        self.forward.len()
    }

    pub fn forward(&self, line: &mut [Complex<T>], Scratch([space, ..]): &mut Scratch<T>) {
        self.forward.process_with_scratch(line, room(space, self.forward.get_inplace_scratch_len()));
    }

    pub fn inverse(&self, line: &mut [Complex<T>], Scratch([space, ..]): &mut Scratch<T>) {
        self.inverse.process_with_scratch(line, room(space, self.inverse.get_inplace_scratch_len()));
    }

    /// The spectrum of a line that `fill` puts at the start, before zeros.
    pub fn padded_spectrum<'a>(
        &self,
        length: usize,
        scratch: &'a mut Scratch<T>,
        fill: impl FnOnce(&mut [Complex<T>]),
    ) -> &'a [Complex<T>] {
        let Scratch([space, padded, _]) = scratch;
        let padded = room(padded, self.len());
        fill(&mut padded[..length]);
        padded[length..].fill(rounded(Complex64::ZERO));
        self.forward.process_with_scratch(padded, room(space, self.forward.get_inplace_scratch_len()));
        padded
    }

    /// Multiplies the spectrum by `filter`. A shorter line is padded with zeros, and cropped again.
    pub fn convolve(&self, line: &mut [Complex<T>], filter: &[Complex<T>], scratch: &mut Scratch<T>) {
        self.convolve_by(line, scratch, |spectrum| {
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
        scratch: &mut Scratch<T>,
        change: impl FnOnce(&mut [Complex<T>]),
    ) {
        let Scratch([space, padded, spectrum]) = scratch;
        let space = room(
            space,
            self.forward.get_outofplace_scratch_len().max(self.inverse.get_outofplace_scratch_len()),
        );
        let spectrum = room(spectrum, self.len());
        let through = |whole: &mut [Complex<T>]| {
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

/// The first `length` values of a list that grows if it must.
pub fn room<T: Real>(values: &mut Vec<Complex<T>>, length: usize) -> &mut [Complex<T>] {
    values.resize(values.len().max(length), rounded(Complex64::ZERO));
    &mut values[..length]
}
