//! Sums that are exact until they are read, and so do not depend on the order of their terms.
//!
//! They take terms of any size. Hot loops with bounded terms use [`FixedPoint`](crate::FixedPoint).

use halite_comm::Comm;

/// Limbs of 32 bits span every f64, with room above for carries.
const LIMBS: usize = 68;
/// A limb takes this many terms before it could overflow.
const MAX_PENDING: u32 = 1 << 30;

#[derive(Clone, Debug)]
pub struct ExactSum {
    /// Limb n counts units of 2^(32n − 1074). The last counts the terms that were not finite.
    limbs: [i64; LIMBS + 1],
    pending: u32,
}

impl Default for ExactSum {
    fn default() -> Self {
        Self { limbs: [0; LIMBS + 1], pending: 0 }
    }
}

impl ExactSum {
    /// Of 64 bits, that a kernel keeps a sum in.
    pub const WORDS: usize = LIMBS + 1;

    pub fn of_words(words: &[u64]) -> Self {
        Self { limbs: std::array::from_fn(|n| words[n] as i64), pending: 0 }
    }

    pub fn into_words(mut self) -> [u64; Self::WORDS] {
        self.carry();
        self.limbs.map(|limb| limb as u64)
    }

    #[inline]
    pub fn add(&mut self, term: f64) {
        let (bits, sign) = (term.abs().to_bits(), if term < 0.0 { -1 } else { 1 });
        let place = (bits >> 52).saturating_sub(1);
        let shifted = u128::from(bits - (place << 52)) << (place % 32);
        for (n, limb) in self.limbs[place as usize / 32..][..3].iter_mut().enumerate() {
            *limb += sign * i64::from((shifted >> (32 * n)) as u32);
        }
        self.limbs[LIMBS] += i64::from(!term.is_finite());
        self.pending += 1;
        if self.pending == MAX_PENDING {
            self.carry();
        }
    }

    pub fn plus(mut self, mut other: Self) -> Self {
        other.carry();
        self.limbs.iter_mut().zip(other.limbs).for_each(|(limb, other)| *limb += other);
        self.carry();
        self
    }

    /// Leaves each limb within ±2³¹, which makes the limbs unique.
    fn carry(&mut self) {
        for n in 0..LIMBS - 1 {
            let low = i64::from(self.limbs[n] as i32);
            self.limbs[n + 1] += (self.limbs[n] - low) >> 32;
            self.limbs[n] = low;
        }
        self.pending = 0;
    }

    /// NaN if any term was not finite.
    pub fn value(mut self) -> f64 {
        self.carry();
        let parts = (0..LIMBS).map(|n| libm::ldexp(self.limbs[n] as f64, 32 * n as i32 - 1074));
        if self.limbs[LIMBS] == 0 { parts.fold(0.0, |sum, part| sum + part) } else { f64::NAN }
    }

    /// Each sum's value, over all ranks. Collective.
    pub fn over_ranks(comm: &Comm, sums: impl IntoIterator<Item = Self>) -> Vec<f64> {
        let mut limbs: Vec<u64> = sums.into_iter().flat_map(Self::into_words).collect();
        comm.sum_each(&mut limbs);
        limbs.chunks(Self::WORDS).map(|words| Self::of_words(words).value()).collect()
    }
}

impl FromIterator<f64> for ExactSum {
    fn from_iter<I: IntoIterator<Item = f64>>(terms: I) -> Self {
        let mut sum = Self::default();
        terms.into_iter().for_each(|term| sum.add(term));
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_terms_cancel_without_a_trace() {
        let sum = |terms: &[f64]| terms.iter().copied().collect::<ExactSum>();
        for small in [5e-324, -3e-310, 0.1, -288.15, 7e200] {
            assert_eq!(sum(&[f64::MAX, 0.3, small]).plus(sum(&[-0.3, f64::MIN])).value(), small);
        }
        assert_eq!(sum(&[0.1; 10]).value(), 1.0);
        assert!(sum(&[1.0, f64::INFINITY, f64::NEG_INFINITY]).value().is_nan());
    }
}
