// Random numbers that depend only on seed, step and cell. The twin of src/numerics/random.rs.
#pragma once
#include "block.cuh"

struct RandomWords {
    unsigned word[4];
};

// Philox4x32 (Salmon et al. 2011).
template <int ROUNDS>
__device__ inline RandomWords philox(u64 seed, u64 step, u64 cell) {
    unsigned a = cell, b = cell >> 32, c = step, d = step >> 32, key_low = seed, key_high = seed >> 32;
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) {
        const u64 first = u64(0xD2511F53u) * a, second = u64(0xCD9E8D57u) * c;
        a = unsigned(second >> 32) ^ b ^ key_low;
        b = second;
        c = unsigned(first >> 32) ^ d ^ key_high;
        d = first;
        key_low += 0x9E3779B9u;
        key_high += 0xBB67AE85u;
    }
    return {{a, b, c, d}};
}

// Uniform in [-1, 1).
__device__ inline double symmetric_uniform(RandomWords random) {
    return double(i64(u64(random.word[1]) << 32 | random.word[0]) >> 11) * 0x1p-52;
}
