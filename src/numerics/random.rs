//! Random numbers that depend only on seed, step and cell. The twin of `kernels/random.cuh`.

/// Philox4x32 (Salmon et al. 2011). Seven rounds pass their tests, and ten are their default.
#[inline(always)]
pub fn philox<const ROUNDS: usize>(seed: u64, step: u64, cell: u64) -> [u32; 4] {
    let halves = |word: u64| (word as u32, (word >> 32) as u32);
    let ((mut a, mut b), (mut c, mut d), (mut key_low, mut key_high)) =
        (halves(cell), halves(step), halves(seed));
    for _ in 0..ROUNDS {
        let (first, second) = (halves(0xD251_1F53 * u64::from(a)), halves(0xCD9E_8D57 * u64::from(c)));
        (a, b, c, d) = (second.1 ^ b ^ key_low, second.0, first.1 ^ d ^ key_high, first.0);
        key_low = key_low.wrapping_add(0x9E37_79B9);
        key_high = key_high.wrapping_add(0xBB67_AE85);
    }
    [a, b, c, d]
}

/// Uniform in [-1, 1).
#[inline(always)]
pub fn symmetric_uniform([low, high, ..]: [u32; 4]) -> f64 {
    ((u64::from(high) << 32 | u64::from(low)) as i64 >> 11) as f64 * f64::EPSILON
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn philox_gives_its_authors_known_answers() {
        assert_eq!(philox::<7>(0, 0, 0), [0x5f6fb709, 0x0d893f64, 0x4f121f81, 0x4f730a48]);
        assert_eq!(philox::<10>(0, 0, 0), [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]);
        assert_eq!(
            philox::<10>(u64::MAX, u64::MAX, u64::MAX),
            [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]
        );
        let digits_of_pi = philox::<10>(0x299f31d0_a4093822, 0x03707344_13198a2e, 0x85a308d3_243f6a88);
        assert_eq!(digits_of_pi, [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]);
    }
}
