//! Normal numbers from random words. The twin of `kernels/normal.cuh`.
//!
//! The logarithm, sine and cosine are our own, since CUDA's and the system's round differently.

use std::f32::consts::{LN_2, PI};

#[inline(always)]
fn logarithm(x: f32) -> f32 {
    // Puts the mantissa between the square roots of 1/2 and 2.
    let exponent = (x.to_bits() as i32 - 0x3F35_04F3) >> 23;
    let mantissa = f32::from_bits((x.to_bits() as i32 - exponent * (1 << 23)) as u32);
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let t = s * s;
    let series =
        (2.0f32 / 9.0).mul_add(t, 2.0 / 7.0).mul_add(t, 2.0 / 5.0).mul_add(t, 2.0 / 3.0).mul_add(t, 2.0);
    (exponent as f32).mul_add(LN_2, s * series)
}

/// For |x| <= pi/2.
#[inline(always)]
fn sine(x: f32) -> f32 {
    let t = x * x;
    let tail = (-1.0f32 / 39_916_800.0).mul_add(t, 1.0 / 362_880.0).mul_add(t, -1.0 / 5040.0);
    x * tail.mul_add(t, 1.0 / 120.0).mul_add(t, -1.0 / 6.0).mul_add(t, 1.0)
}

/// For |x| <= pi/2.
#[inline(always)]
fn cosine(x: f32) -> f32 {
    let t = x * x;
    let tail = (1.0f32 / 479_001_600.0)
        .mul_add(t, -1.0 / 3_628_800.0)
        .mul_add(t, 1.0 / 40_320.0)
        .mul_add(t, -1.0 / 720.0);
    tail.mul_add(t, 1.0 / 24.0).mul_add(t, -0.5).mul_add(t, 1.0)
}

/// Two independent standard normals (Box and Muller 1958). The angle covers half a turn, and a
/// spare bit signs the radius.
#[inline(always)]
pub fn normal_pair(radial: u32, angular: u32) -> [f32; 2] {
    let uniform = ((radial >> 1) as i32 as f32).mul_add(1.0 / 2_147_483_648.0, 1.0 / 4_294_967_296.0);
    let length = (-2.0 * logarithm(uniform)).sqrt();
    let radius = f32::from_bits(length.to_bits() ^ radial << 31);
    let angle = angular as i32 as f32 * (PI / 4_294_967_296.0);
    [radius * cosine(angle), radius * sine(angle)]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::philox;

    #[test]
    fn normals_follow_the_exact_transform() {
        let extremes = [[0, 0, 0, 0], [1, 1 << 31, 0, 0], [u32::MAX, u32::MAX >> 1, 0, 0]];
        for [radial, angular, ..] in (0..100_000).map(|cell| philox::<10>(1, 2, cell)).chain(extremes) {
            let uniform = f64::from(((f64::from((radial >> 1) as f32) + 0.5) / 2f64.powi(31)) as f32);
            let radius = (-2.0 * uniform.ln()).sqrt() * if radial % 2 == 1 { -1.0 } else { 1.0 };
            let angle = f64::from(angular as i32) / 2f64.powi(32) * std::f64::consts::PI;
            let [a, b] = normal_pair(radial, angular).map(f64::from);
            assert!((a - radius * angle.cos()).hypot(b - radius * angle.sin()) <= 5e-7 * radius.abs());
        }
    }
}
