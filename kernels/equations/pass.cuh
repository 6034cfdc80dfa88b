// What both kernels for a pass of a user's equations are given, and what their printed text calls.
// The host swaps y and z of a 2D lattice, so that the last axis is always long. It defines NUMBERS, and SHORT_AXES if
// a periodic axis may wrap several times.
#pragma once
#include "elementary.cuh"
#include "normal.cuh"
#include "random.cuh"

// The pass's scalars, and then constants. So cases that differ only in their numbers share a kernel.
struct Numbers {
    real at[NUMBERS];
};

__device__ inline int wrapped(int i, int period) { return (i % period + period) % period; }
// Wraps once. Of the three, the least without a sign is the one that lies within the period.
__device__ inline unsigned wrapped_once(unsigned i, unsigned period) { return min(i, min(i + period, i - period)); }
__device__ inline int global_of(const Axis& axis, int i) { return SHORT_AXES ? wrapped(axis.origin + i, axis.total) : wrapped_once(axis.origin + i, axis.total); }

// On an axis with walls: whether local cell i lies beyond one, beyond which, and the real cell that it mirrors.
__device__ inline bool is_ghost(const Axis& axis, int i) { return unsigned(axis.origin + i) >= unsigned(axis.total); }
__device__ inline bool is_high(const Axis& axis, int i) { return axis.origin + i >= 0; }
__device__ inline int image_of(const Axis& axis, int i) {
    return is_ghost(axis, i) ? 2 * ((is_high(axis, i) ? axis.total : 0) - axis.origin) - 1 - i : i;
}

// Has the compiler keep a value as it is. It would otherwise work indices out again at each use, and in wide integers.
__device__ __forceinline__ unsigned kept(unsigned value) {
    asm volatile("" : "+r"(value));
    return value;
}

__device__ __forceinline__ real* kept(real* array) {
    asm volatile("" : "+l"(array));
    __builtin_assume(__isGlobal(array));
    return array;
}

struct Arguments {
    Block block;
    real* banks[6];
    i64 array_size;
    // The tables of the profiles, axis by axis. Each has `profile_margin` more values at both ends than the axis has cells.
    const real* profiles[3];
    int profile_margin;
    u64 seed, step;

    __device__ real* array(int bank, int index) const { return banks[bank] + index * array_size; }

    // A cell whose value is never used may lie anywhere.
    template <int AXIS> __device__ real profile(int table, int i) const {
        const int length = (AXIS == 0 ? block.x : AXIS == 1 ? block.y : block.z).cells + 2 * profile_margin;
        return __ldg(profiles[AXIS] + i64(table) * length + clamp(i + profile_margin, 0, length - 1));
    }

    __device__ RandomWords draw(u64 stream, int later, int i, int j, int k) const {
        const u64 row = u64(global_of(block.z, k)) * block.y.total + global_of(block.y, j);
        return philox<10>(seed, step + later, row * block.x.total + global_of(block.x, i) + (stream << 56));
    }
};

// These are exact, or rounded correctly, so they give the bits of their f64 twins without the conversions.
namespace twin {
__device__ inline float abs(float x) { return ::fabsf(x); }
__device__ inline float sqrt(float x) { return ::sqrtf(x); }
__device__ inline float floor(float x) { return ::floorf(x); }
__device__ inline float ceil(float x) { return ::ceilf(x); }
__device__ inline float min(float a, float b) { return a < b || a != a ? a : b; }
__device__ inline float max(float a, float b) { return a > b || a != a ? a : b; }
}  // namespace twin

// Calls a function, where a copy of it at each of many places would take long to compile.
template <auto FUNCTION, class... Operands> __device__ __noinline__ double called(Operands... operands) { return FUNCTION(operands...); }
