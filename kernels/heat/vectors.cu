// Sums and dot products of whole vectors. The twin of src/models/heat/vectors/cpu.rs; vectors.rs explains both.
#include "warp.cuh"

constexpr int MOST_READ = 20, MOST_WRITTEN = 16;

struct List {
    real* vectors[MOST_READ];
    int count;

    // All loads are in flight together. Places beyond the count hold 0, as all do in a void.
    __device__ void load(u64 at, real (&values)[MOST_READ], bool is_void = false) const {
#pragma unroll
        for (int n = 0; n < MOST_READ; n++) values[n] = n < count && !is_void ? vectors[n][at] : real(0);
    }
};

struct Weights {
    real rows[MOST_WRITTEN][MOST_READ];
};

// Sets a bit for each place that holds NaN.
extern "C" __global__ void note_voids(const real* values, u64 length, unsigned* voids) {
    const u64 at = u64(blockIdx.x) * THREADS + threadIdx.x;
    if (at < length && values[at] != values[at]) atomicOr(voids + at / 32, 1u << at % 32);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    combine(const List from, const List to, const Weights weights, u64 length, const unsigned* voids) {
    const u64 at = u64(blockIdx.x) * THREADS + threadIdx.x;
    if (at >= length) return;
    real values[MOST_READ];
    from.load(at, values, voids[at / 32] >> at % 32 & 1);
    // Unrolled, the loops index the parameters by constants, so those need no copy in local memory.
#pragma unroll
    for (int row = 0; row < MOST_WRITTEN; row++) {
        if (row >= to.count) return;
        real sum = 0;
#pragma unroll
        for (int n = 0; n < MOST_READ; n++)
            if (n < from.count) sum = fma(weights.rows[row][n], values[n], sum);
        to.vectors[row][at] = sum;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) dots(const real* first, const real* second, const List with, u64 length, double* sums) {
    double own[2 * MOST_READ] = {};
    for (u64 at = u64(blockIdx.x) * THREADS + threadIdx.x; at < length; at += u64(gridDim.x) * THREADS) {
        const double of[2] = {first[at], second[at]};
        // Most of a void costs only this look.
        if (of[0] == 0 && of[1] == 0) continue;
        real values[MOST_READ];
        with.load(at, values);
#pragma unroll
        for (int n = 0; n < 2 * MOST_READ; n++) own[n] = fma(of[n % 2], double(values[n / 2]), own[n]);
    }
    block_sums<THREADS>(own);
    if (threadIdx.x != 0) return;
#pragma unroll
    for (int n = 0; n < 2 * MOST_READ; n++) sums[blockIdx.x * 2 * MOST_READ + n] = own[n];
}
