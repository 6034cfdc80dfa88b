// Combines the ranks' values of one round of a reduction, in their order. The twin of `combine` in src/exchange/combine.rs.
#include "block.cuh"

extern "C" __global__ void combine(const u64* from, u64* to, u64 count, unsigned slots, bool is_sum) {
    const u64 n = u64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (n >= count) return;
    u64 result = from[n];
    for (unsigned slot = 1; slot < slots; slot++) {
        const u64 next = from[slot * count + n];
        if (is_sum) result = __double_as_longlong(__longlong_as_double(result) + __longlong_as_double(next));
        else if (next > result) result = next;
    }
    to[n] = result;
}
