// Adding to a sum that is exact, in any order. The twin of `ExactSum::add` in src/numerics/exact_sum.rs.
#pragma once
#include "block.cuh"

constexpr int EXACT_SUM_WORDS = 69;

// The term must be finite, and a sum takes fewer than 2^31 of them.
__device__ inline void add_exactly(u64* limbs, double term) {
    const u64 bits = __double_as_longlong(fabs(term)), place = max(bits >> 52, 1ull) - 1;
    const u64 mantissa = bits - (place << 52), low = mantissa << place % 32;
    const u64 parts[3] = {unsigned(low), low >> 32, mantissa >> 32 >> (32 - place % 32)};
#pragma unroll
    for (int n = 0; n < 3; n++)
        if (parts[n]) atomicAdd(limbs + place / 32 + n, term < 0 ? -parts[n] : parts[n]);
}
