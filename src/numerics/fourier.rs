//! What all Fourier transforms share: complex precisions, the order of modes, and the lengths that are fast.

use num_complex::{Complex, Complex64};

use halite_device::Real;

#[inline(always)]
pub fn rounded<T: Real>(value: Complex64) -> Complex<T> {
    Complex::new(T::from_f64(value.re), T::from_f64(value.im))
}

#[inline(always)]
pub fn in_f64<T: Real>(value: Complex<T>) -> Complex64 {
    Complex::new(value.re.to_f64(), value.im.to_f64())
}

/// The periods across the window of entry `index` of a spectrum, from −⌊n/2⌋ to ⌈n/2⌉ − 1.
#[inline]
pub fn mode(index: usize, length: usize) -> isize {
    index as isize - if index < length.div_ceil(2) { 0 } else { length as isize }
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
