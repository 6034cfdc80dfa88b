// What the 32 lanes of a warp do together. All of them must take part.
#pragma once
#include "block.cuh"

// The value of the lane before this one, and of the lane after it.
__device__ inline real from_west(real value) { return __shfl_up_sync(WHOLE_WARP, value, 1); }
__device__ inline real from_east(real value) { return __shfl_down_sync(WHOLE_WARP, value, 1); }

// Every lane gets the result. The order is fixed, so a run repeats exactly.
template <class Value, class Combine> __device__ inline Value warp_reduce(Value value, Combine combine) {
    for (int distance = 16; distance; distance /= 2) value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    return value;
}

template <class Value> __device__ inline Value warp_sum(Value value) {
    return warp_reduce(value, [](Value a, Value b) { return a + b; });
}

__device__ inline u64 warp_max(u64 value) {
    return warp_reduce(value, [](u64 a, u64 b) { return max(a, b); });
}

// Adds the lanes' counts to a total in global memory. threadIdx.x must be the lane.
__device__ inline void add_across_warp(u64* total, u64 count) {
    count = warp_sum(count);
    if (threadIdx.x == 0 && count) atomicAdd(total, count);
}

// Thread 0 gets the sum of each value over a block of BLOCK_THREADS threads along x, in a fixed order.
template <int BLOCK_THREADS, int COUNT> __device__ inline void block_sums(double (&values)[COUNT]) {
    __shared__ double of_warps[COUNT][BLOCK_THREADS / 32];
    __syncthreads();  // thread 0 may still be reading an earlier call's
#pragma unroll
    for (int n = 0; n < COUNT; n++) {
        values[n] = warp_sum(values[n]);
        if (threadIdx.x % 32 == 0) of_warps[n][threadIdx.x / 32] = values[n];
    }
    __syncthreads();
    if (threadIdx.x != 0) return;
#pragma unroll
    for (int n = 0; n < COUNT; n++)
        for (int warp = 1; warp < BLOCK_THREADS / 32; warp++) values[n] += of_warps[n][warp];
}
