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
