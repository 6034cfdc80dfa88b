//! Interpolation between equally spaced cells.

use halite_device::Real;

/// The weights that give the value at `position` from `N` cells, the first of them at `first`.
#[inline(always)]
pub fn weights<const N: usize>(first: i32, position: f64) -> [f64; N] {
    let node = |n: usize| f64::from(first) + n as f64;
    // Plain loops unroll wholly, so that a loop over positions becomes vectors.
    let mut weights = [1.0; N];
    for (m, weight) in weights.iter_mut().enumerate() {
        for l in 0..N {
            *weight *= if l == m { 1.0 } else { (position - node(l)) / (node(m) - node(l)) };
        }
    }
    weights
}

/// Rounds weights so that they sum to exactly 1 in `T`, with `center` taking up the difference.
/// Otherwise every use would scale the field by the same wrong factor, and its mean would drift.
#[inline(always)]
pub fn conserving<T: Real, const N: usize>(weights: [f64; N], center: usize) -> [f64; N] {
    let mut rounded = weights;
    for weight in &mut rounded {
        *weight = (*weight / T::EPSILON).round() * T::EPSILON;
    }
    rounded[center] = 0.0;
    rounded[center] = 1.0 - rounded.iter().sum::<f64>();
    rounded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounded_weights_reproduce_a_quartic_and_sum_to_one() {
        let quartic = |x: f64| x.powi(4) - 2.0 * x.powi(3) + x - 0.5;
        for position in (-60..=60).map(|n| f64::from(n) / 100.0) {
            let rounded =
                conserving::<f32, 5>(weights(-2, position), 2).map(|weight| f64::from(weight as f32));
            assert_eq!(rounded.iter().sum::<f64>(), 1.0);
            let value: f64 =
                rounded.iter().zip(-2..).map(|(weight, node)| weight * quartic(f64::from(node))).sum();
            assert!((value - quartic(position)).abs() < 2e-6);
        }
    }
}
