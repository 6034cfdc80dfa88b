// Sums of bounded terms, in any order. The twin of src/numerics/fixed_point.rs, which explains each function.
#pragma once
#include "block.cuh"

template <class Limb, int LIMBS> struct Limbs {
    Limb limb[LIMBS];

    __device__ __forceinline__ void operator+=(const Limbs& other) {
#pragma unroll
        for (int n = 0; n < LIMBS; n++) limb[n] += other.limb[n];
    }

    // The limbs of the total lie `stride` apart.
    __device__ __forceinline__ void add_atomically(Limb* total, i64 stride = 1) const {
#pragma unroll
        for (int n = 0; n < LIMBS; n++) atomicAdd(total + n * stride, limb[n]);
    }
};

struct FixedPoint {
    double scale, base;

    __device__ static constexpr double power_of_two(int n) { return n < 0 ? 1.0 / (1ull << -n) : double(1ull << n); }
    __device__ static constexpr FixedPoint of(int exponent, int bits) { return {power_of_two(-exponent), power_of_two(bits)}; }

    template <int LIMBS> __device__ __forceinline__ Limbs<double, LIMBS> split(double term) const {
        Limbs<double, LIMBS> parts;
        double rounder = double(3ull << 51) / scale;
#pragma unroll
        for (int n = 0; n < LIMBS; n++, rounder /= base) {
            parts.limb[n] = (term + rounder) - rounder;
            term -= parts.limb[n];
        }
        return parts;
    }

    template <int LIMBS> __device__ __forceinline__ Limbs<u64, LIMBS> counts(const Limbs<double, LIMBS>& parts) const {
        Limbs<u64, LIMBS> whole;
        double units = scale;
#pragma unroll
        for (int n = 0; n < LIMBS; n++, units *= base) whole.limb[n] = i64(parts.limb[n] * units);
        return whole;
    }

    template <int LIMBS> __device__ __forceinline__ Limbs<u64, LIMBS> truncate(double term) const {
        Limbs<u64, LIMBS> whole;
        double rest = term * scale;
#pragma unroll
        for (int n = 0; n < LIMBS; n++) {
            whole.limb[n] = i64(rest);
            rest = (rest - double(i64(rest))) * base;
        }
        return whole;
    }
};
