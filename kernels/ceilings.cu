// The most that a GPU can do: copy memory, and multiply and add in registers.
#include "block.cuh"

// A quad is 16 bytes, the most that a thread moves at once.
extern "C" __global__ void copy_quads(const double2* __restrict__ from, double2* __restrict__ to, u64 count) {
    const u64 index = u64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (index < count) to[index] = from[index];
}

// CHAINS independent chains hide each operation's latency. Storing their sum keeps them from being optimized away.
extern "C" __global__ void multiply_add(real* sums, real factor, unsigned rounds) {
    real chains[CHAINS], sum = 0;
    for (int n = 0; n < CHAINS; n++) chains[n] = real(threadIdx.x + n);
#pragma unroll 16
    for (unsigned round = 0; round < rounds; round++)
#pragma unroll
        for (int n = 0; n < CHAINS; n++) chains[n] = fma(chains[n], factor, factor);
    for (int n = 0; n < CHAINS; n++) sum += chains[n];
    sums[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}
