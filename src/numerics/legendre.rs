//! Gauss–Legendre quadrature.
//!
//! The crate `gauss-quad` (0.3) has this rule, but it cannot be had without nalgebra, and the two take 12 CPU-seconds
//! to build.

use std::f64::consts::PI;

/// The nodes on (−1, 1), ascending, each with its weight.
pub fn nodes(count: usize) -> Vec<(f64, f64)> {
    let order = count as f64;
    let value_and_slope = |x: f64| {
        let step = |(last, this): (f64, f64), n: usize| {
            (this, ((2 * n + 1) as f64 * x * this - n as f64 * last) / (n + 1) as f64)
        };
        let (last, this) = (1..count).fold((1.0, x), step);
        (this, order * (x * this - last) / (x * x - 1.0))
    };
    let node = |index: usize| {
        // From this guess, Newton's method has converged after four steps.
        let guess = -libm::cos(PI * (index as f64 + 0.75) / (order + 0.5));
        let x = (0..5).fold(guess, |x, _| {
            let (value, slope) = value_and_slope(x);
            x - value / slope
        });
        (x, 2.0 / ((1.0 - x * x) * value_and_slope(x).1.powi(2)))
    };
    (0..count).map(node).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn polynomials_below_twice_the_count_are_exact() {
        for count in [1, 2, 7, 32, 513] {
            for power in [0, 2 * count as i32 - 2] {
                let sum: f64 = super::nodes(count).iter().map(|(x, weight)| weight * x.powi(power)).sum();
                assert!((sum * f64::from(power + 1) / 2.0 - 1.0).abs() < 1e-11, "{count} {power}");
            }
        }
    }
}
