// Normal numbers from random words. The twin of src/numerics/normal.rs.
#pragma once
#include "block.cuh"

__device__ inline float logarithm(float x) {
    const int exponent = (__float_as_int(x) - 0x3F3504F3) >> 23;
    const float mantissa = __int_as_float(__float_as_int(x) - exponent * (1 << 23));
    const float s = (mantissa - 1.0f) / (mantissa + 1.0f), t = s * s;
    const float series = fmaf(fmaf(fmaf(fmaf(2.0f / 9, t, 2.0f / 7), t, 2.0f / 5), t, 2.0f / 3), t, 2.0f);
    return fmaf(float(exponent), 0.693147180559945f, s * series);
}

__device__ inline float sine(float x) {
    const float t = x * x;
    const float tail = fmaf(fmaf(-1.0f / 39916800, t, 1.0f / 362880), t, -1.0f / 5040);
    return x * fmaf(fmaf(fmaf(tail, t, 1.0f / 120), t, -1.0f / 6), t, 1.0f);
}

__device__ inline float cosine(float x) {
    const float t = x * x;
    const float tail = fmaf(fmaf(fmaf(1.0f / 479001600, t, -1.0f / 3628800), t, 1.0f / 40320), t, -1.0f / 720);
    return fmaf(fmaf(fmaf(tail, t, 1.0f / 24), t, -0.5f), t, 1.0f);
}

// Two independent standard normals (Box and Muller 1958).
__device__ inline float2 normal_pair(unsigned radial, unsigned angular) {
    const float uniform = fmaf(float(int(radial >> 1)), 1.0f / 2147483648.0f, 1.0f / 4294967296.0f);
    const float length = sqrtf(-2.0f * logarithm(uniform));
    const float radius = __uint_as_float(__float_as_uint(length) ^ (radial << 31));
    const float angle = float(int(angular)) * (3.14159265358979f / 4294967296.0f);
    return make_float2(radius * cosine(angle), radius * sine(angle));
}
