//! Sums of bounded terms in fixed point, which do not depend on the order of the terms. The twin of
//! `kernels/fixed_point.cuh`.
//!
//! [`ExactSum`](crate::ExactSum) takes terms of any size and loses nothing, but it fills 69 words and picks
//! among them for each term. That is too slow for every cell of a lattice, and too large for every bin of a
//! histogram. Where the terms are bounded, a few limbs with fixed units do, and they stay in registers.

halite_device::mirror! {
    /// The units of the limbs. A sum is an array of counts of them, largest first, in two's complement.
    pub struct FixedPoint as FixedPoint {
        /// The first limb's units in 1.
        scale: f64,
        /// A limb's units in one of the limb before it.
        base: f64,
    }
}

/// Adding this many units rounds a number to a whole count of them.
const ROUNDER: f64 = (3u64 << 51) as f64;

impl FixedPoint {
    /// The first limb has the unit 2^`exponent`, and each further one has `bits` more bits.
    pub const fn new(exponent: i32, bits: i32) -> Self {
        Self { scale: power_of_two(-exponent), base: power_of_two(bits) }
    }

    /// A term below 2⁵¹ of the first unit, rounded to the last, as a multiple of each unit. Sums of such
    /// parts are exact up to 2⁵³ units.
    ///
    /// With constant units this only adds, so it vectorizes where no instruction converts to integers.
    #[inline(always)]
    pub fn split<const LIMBS: usize>(self, term: f64) -> [f64; LIMBS] {
        let (mut parts, mut rest, mut rounder) = ([0.0; LIMBS], term, ROUNDER / self.scale);
        for part in &mut parts {
            *part = (rest + rounder) - rounder;
            rest -= *part;
            rounder /= self.base;
        }
        parts
    }

    /// The counts in parts from `split`, or in their sums.
    #[inline(always)]
    pub fn counts<const LIMBS: usize>(self, parts: [f64; LIMBS]) -> [u64; LIMBS] {
        let (mut counts, mut scale) = ([0; LIMBS], self.scale);
        for (count, part) in counts.iter_mut().zip(parts) {
            *count = (part * scale) as i64 as u64;
            scale *= self.base;
        }
        counts
    }

    /// The counts in a term below 2⁶³ of the first unit, rounded toward zero. It is for terms that go
    /// straight to scattered sums, where the limbs can use all their bits.
    #[inline(always)]
    pub fn truncate<const LIMBS: usize>(self, term: f64) -> [u64; LIMBS] {
        let (mut counts, mut rest) = ([0; LIMBS], term * self.scale);
        for count in &mut counts {
            let whole = rest as i64;
            *count = whole as u64;
            rest = (rest - whole as f64) * self.base;
        }
        counts
    }

    /// What a sum stands for.
    #[inline]
    pub fn value(self, counts: &[u64]) -> f64 {
        counts.iter().rfold(0.0, |lower, &count| count as i64 as f64 + lower / self.base) / self.scale
    }

    /// Adds one sum, or a list of them, to another.
    #[inline(always)]
    pub fn add(totals: &mut [u64], counts: &[u64]) {
        for (total, &count) in totals.iter_mut().zip(counts) {
            *total = total.wrapping_add(count);
        }
    }
}

const fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_are_cut_at_the_last_unit_and_then_cancel_exactly() {
        let (fixed, unit) = (FixedPoint::new(-4, 30), power_of_two(-64));
        let sum = |cut: &dyn Fn(f64) -> [u64; 3]| {
            let mut total = [0; 3];
            for term in [1e9 + 0.1, 2.75 * unit, -0.3, -1e9 - 0.1, 0.3] {
                FixedPoint::add(&mut total, &cut(term));
            }
            fixed.value(&total)
        };
        assert_eq!(sum(&|term| fixed.counts(fixed.split(term))), 3.0 * unit);
        assert_eq!(sum(&|term| fixed.truncate(term)), 2.0 * unit);
    }
}
