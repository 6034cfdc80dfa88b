//! The functions of formulas in t, which a GPU evaluates too. They use only operations that IEEE 754
//! fixes, so `kernels/elementary.cuh`, their twin, gives the same bits. Each is good to a few units in
//! the last place; `pow` loses one more for each unit of its result's logarithm.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E, LOG10_E, PI, SQRT_2};

/// What `LN_2` and `FRAC_PI_2` leave of the true values.
const LN_2_REST: f64 = 2.3190468138462996e-17;
const FRAC_PI_2_REST: f64 = 6.123233995736766e-17;

fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The sum of x^n / (2n + 1), for |x| < 0.04.
fn odd_series(x: f64) -> f64 {
    (0..12).rev().fold(0.0, |sum, n| 1.0 / f64::from(2 * n + 1) + x * sum)
}

/// The sum of x^n / (2n + first)!, for |x| ≤ 1 and `first` 0 or 1.
fn factorial_series(x: f64, first: i32) -> f64 {
    (1..10).rev().fold(1.0, |sum, n| 1.0 + x * (1.0 / f64::from((2 * n + first - 1) * (2 * n + first))) * sum)
}

pub fn exp(x: f64) -> f64 {
    if x.is_nan() {
        return x;
    }
    let x = x.clamp(-750.0, 750.0);
    let twos = (x * LOG2_E + 0.5).floor();
    let rest = (-twos).mul_add(LN_2, x) - twos * LN_2_REST;
    let (square, half) = (rest * rest, twos as i64 / 2);
    (factorial_series(square, 0) + rest * factorial_series(square, 1))
        * power_of_two(half)
        * power_of_two(twos as i64 - half)
}

pub fn log(x: f64) -> f64 {
    if !(x > 0.0 && x < f64::INFINITY) {
        return if x == 0.0 { f64::NEG_INFINITY } else { x.sqrt() };
    }
    let shift = if x < f64::MIN_POSITIVE { 54 } else { 0 };
    let bits = (x * power_of_two(shift)).to_bits();
    let mantissa = f64::from_bits(bits << 12 >> 12 | 1023 << 52);
    let carry = i64::from(mantissa > SQRT_2);
    let (mantissa, twos) =
        (mantissa * power_of_two(-carry), ((bits >> 52) as i64 - 1023 - shift + carry) as f64);
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    twos * LN_2 + (2.0 * ratio * odd_series(ratio * ratio) + twos * LN_2_REST)
}

pub fn log10(x: f64) -> f64 {
    log(x) * LOG10_E
}

pub fn pow(x: f64, y: f64) -> f64 {
    if y != y.floor() {
        return exp(y * log(x));
    }
    if y.abs() > 64.0 {
        let is_odd = y * 0.5 != (y * 0.5).floor();
        return exp(y * log(x.abs())) * if x < 0.0 && is_odd { -1.0 } else { 1.0 };
    }
    let (mut power, mut square, mut count) = (1.0, x, y.abs() as i32);
    while count > 0 {
        power *= if count % 2 == 1 { square } else { 1.0 };
        (square, count) = (square * square, count / 2);
    }
    if y < 0.0 { 1.0 / power } else { power }
}

/// sin(x + `ahead` π/2).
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

pub fn sin(x: f64) -> f64 {
    wave(x, 0.0)
}

pub fn cos(x: f64) -> f64 {
    wave(x, 1.0)
}

pub fn tan(x: f64) -> f64 {
    sin(x) / cos(x)
}

pub fn atan(x: f64) -> f64 {
    let halve_angle = |x: f64| x / (1.0 + (1.0 + x * x).sqrt());
    let is_steep = x.abs() > 1.0;
    let small = halve_angle(halve_angle(if is_steep { 1.0 / x } else { x }));
    let angle = 4.0 * small * odd_series(-small * small);
    if is_steep { FRAC_PI_2.copysign(x) - angle } else { angle }
}

pub fn atan2(y: f64, x: f64) -> f64 {
    let angle = if x == 0.0 && y == 0.0 { 0.0 } else { atan((y / x).abs()) };
    (if x < 0.0 { PI - angle } else { angle }).copysign(y)
}

pub fn asin(x: f64) -> f64 {
    atan2(x, ((1.0 - x) * (1.0 + x)).sqrt())
}

pub fn acos(x: f64) -> f64 {
    atan2(((1.0 - x) * (1.0 + x)).sqrt(), x)
}

pub fn sinh(x: f64) -> f64 {
    if x.abs() < 1.0 { x * factorial_series(x * x, 1) } else { 0.5 * (exp(x) - exp(-x)) }
}

pub fn cosh(x: f64) -> f64 {
    0.5 * (exp(x) + exp(-x))
}

pub fn tanh(x: f64) -> f64 {
    if x.abs() > 20.0 { 1f64.copysign(x) } else { sinh(x) / cosh(x) }
}
