//! The functions of formulas. They use only operations that IEEE 754 fixes, so `kernels/elementary.cuh`,
//! their twin, gives the same bits. Each is good to a few units in the last place; `pow` loses one more
//! for each unit of its result's logarithm.
//!
//! Loops over them must vectorize, so they are inlined, and neither return early nor convert to integers.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E, LOG10_E, PI, SQRT_2};

/// What `LN_2` and `FRAC_PI_2` leave of the true values.
const LN_2_REST: f64 = 2.3190468138462996e-17;
const FRAC_PI_2_REST: f64 = 6.123233995736766e-17;

/// Added to a small whole number, this leaves it in the low bits.
const TWO_TO_52: f64 = (1u64 << 52) as f64;
/// Whole powers up to this one are products.
pub const MAX_MULTIPLIED_POWER: f64 = 64.0;

#[inline(always)]
fn power_of_two(exponent: f64) -> f64 {
    f64::from_bits((exponent + 1023.0 + TWO_TO_52).to_bits() << 52)
}

/// The sum of x^n / (2n + 1), for |x| < 0.04.
#[inline(always)]
fn odd_series(x: f64) -> f64 {
    let mut sum = 0.0;
    for n in (0..12).rev() {
        sum = 1.0 / f64::from(2 * n + 1) + x * sum;
    }
    sum
}

/// The sum of x^n / (2n + first)!, for |x| ≤ 1 and `first` 0 or 1.
#[inline(always)]
fn factorial_series(x: f64, first: i32) -> f64 {
    let mut sum = 1.0;
    for n in (1..10).rev() {
        sum = 1.0 + x * (1.0 / f64::from((2 * n + first - 1) * (2 * n + first))) * sum;
    }
    sum
}

#[inline(always)]
pub fn exp(x: f64) -> f64 {
    let x = x.clamp(-750.0, 750.0);
    let twos = (x * LOG2_E + 0.5).floor();
    let rest = (-twos).mul_add(LN_2, x) - twos * LN_2_REST;
    let (square, half) = (rest * rest, (0.5 * twos).floor());
    (factorial_series(square, 0) + rest * factorial_series(square, 1))
        * power_of_two(half)
        * power_of_two(twos - half)
}

#[inline(always)]
pub fn log(x: f64) -> f64 {
    let shift = if x < f64::MIN_POSITIVE { 54.0 } else { 0.0 };
    let bits = (x * power_of_two(shift)).to_bits();
    let exponent = f64::from_bits(bits >> 52 | TWO_TO_52.to_bits()) - (TWO_TO_52 + 1023.0);
    let mantissa = f64::from_bits(bits << 12 >> 12 | 1023 << 52);
    let carry = f64::from(mantissa > SQRT_2);
    let (mantissa, twos) = (mantissa * power_of_two(-carry), exponent - shift + carry);
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let value = twos * LN_2 + (2.0 * ratio * odd_series(ratio * ratio) + twos * LN_2_REST);
    let beyond = if x == 0.0 {
        f64::NEG_INFINITY
    } else if x > 0.0 {
        x
    } else {
        f64::NAN
    };
    if x > 0.0 && x < f64::INFINITY { value } else { beyond }
}

/// Exact for powers of ten, so that `floor(log10(x))` counts digits.
#[inline(always)]
pub fn log10(x: f64) -> f64 {
    let value = log(x) * LOG10_E;
    let nearest = (value + 0.5).floor();
    if nearest.abs() <= 22.0 && whole_power(10.0, nearest) == x { nearest } else { value }
}

/// For a whole y up to `MAX_MULTIPLIED_POWER`.
#[inline(always)]
fn whole_power(x: f64, y: f64) -> f64 {
    let (mut power, mut square, mut count) = (1.0, x, y.abs());
    for _ in 0..7 {
        let half = (0.5 * count).floor();
        power *= if count == 2.0 * half { 1.0 } else { square };
        (square, count) = (square * square, half);
    }
    if y < 0.0 { 1.0 / power } else { power }
}

#[inline(always)]
pub fn pow(x: f64, y: f64) -> f64 {
    let is_whole = y == y.floor();
    let sign = if x < 0.0 && is_whole && y * 0.5 != (y * 0.5).floor() { -1.0 } else { 1.0 };
    let general = sign * exp(y * log(if is_whole { x.abs() } else { x }));
    let product = whole_power(x, y);
    if is_whole && y.abs() <= MAX_MULTIPLIED_POWER { product } else { general }
}

/// sin(x + `ahead` π/2).
#[inline(always)]
fn wave(x: f64, ahead: f64) -> f64 {
    let quarters = (x * FRAC_2_PI + 0.5).floor();
    let rest = ((-quarters).mul_add(FRAC_PI_2, x) - quarters * FRAC_PI_2_REST).clamp(-1.0, 1.0);
    let quarter = (quarters + ahead) - 4.0 * ((quarters + ahead) * 0.25).floor();
    let value = match quarter == 1.0 || quarter == 3.0 {
        true => factorial_series(-rest * rest, 0),
        false => rest * factorial_series(-rest * rest, 1),
    };
    if quarter >= 2.0 { -value } else { value }
}

#[inline(always)]
pub fn sin(x: f64) -> f64 {
    wave(x, 0.0)
}

#[inline(always)]
pub fn cos(x: f64) -> f64 {
    wave(x, 1.0)
}

#[inline(always)]
pub fn tan(x: f64) -> f64 {
    sin(x) / cos(x)
}

/// The tangent of half the angle whose tangent is x.
#[inline(always)]
fn halve_angle(x: f64) -> f64 {
    x / (1.0 + (1.0 + x * x).sqrt())
}

#[inline(always)]
pub fn atan(x: f64) -> f64 {
    let is_steep = x.abs() > 1.0;
    let small = halve_angle(halve_angle(if is_steep { 1.0 / x } else { x }));
    let angle = 4.0 * small * odd_series(-small * small);
    if is_steep { FRAC_PI_2.copysign(x) - angle } else { angle }
}

#[inline(always)]
pub fn atan2(y: f64, x: f64) -> f64 {
    let angle = if x == 0.0 && y == 0.0 { 0.0 } else { atan((y / x).abs()) };
    (if x < 0.0 { PI - angle } else { angle }).copysign(y)
}

#[inline(always)]
pub fn asin(x: f64) -> f64 {
    atan2(x, ((1.0 - x) * (1.0 + x)).sqrt())
}

#[inline(always)]
pub fn acos(x: f64) -> f64 {
    atan2(((1.0 - x) * (1.0 + x)).sqrt(), x)
}

#[inline(always)]
pub fn sinh(x: f64) -> f64 {
    if x.abs() < 1.0 { x * factorial_series(x * x, 1) } else { 0.5 * (exp(x) - exp(-x)) }
}

#[inline(always)]
pub fn cosh(x: f64) -> f64 {
    0.5 * (exp(x) + exp(-x))
}

#[inline(always)]
pub fn tanh(x: f64) -> f64 {
    if x.abs() > 20.0 { 1f64.copysign(x) } else { sinh(x) / cosh(x) }
}
