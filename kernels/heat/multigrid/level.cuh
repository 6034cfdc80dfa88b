// A coarse level, and what all of multigrid's kernels share. The twin of src/models/heat/multigrid/level.rs.
// The host defines THREADS.
#pragma once
#include "heat/physics.cuh"

constexpr int SLICE = 8, DOTS = 3;
constexpr unsigned NO_PARENT = ~0u;

// The two colors' numbers, and then the residual.
enum Smoothing : int { RED, BLACK, SMOOTHED_RESIDUAL };

struct Matrix {
    unsigned nodes, reds;
    unsigned* starts;
    u64* slots;
    unsigned char* is_mixed;
    double *sinks, *weights;

    __device__ Smoothing color(unsigned node) const { return node < reds ? RED : BLACK; }
};

struct Groups {
    unsigned finer_nodes;
    unsigned *parents, *member_starts, *members;
};

__device__ inline u64 entry_of(unsigned column, double link) { return (u64(__double_as_longlong(link)) + (1u << 31)) >> 32 << 32 | column; }
__device__ inline double link_of(u64 entry) { return __longlong_as_double(entry >> 32 << 32); }

__device__ inline unsigned thread() { return blockIdx.x * THREADS + threadIdx.x; }

// Where a kernel's dot products go.
struct Dots {
    double* of_blocks;
    unsigned* finished_blocks;
    double* totals;

    // Every thread must call it. The last block to finish adds up all blocks' sums, in a fixed order.
    __device__ void store(double (&sums)[DOTS]) const {
        __shared__ bool is_last;
        block_sums<THREADS>(sums);
        if (threadIdx.x == 0) {
#pragma unroll
            for (int n = 0; n < DOTS; n++) of_blocks[DOTS * blockIdx.x + n] = sums[n];
            __threadfence();
            is_last = atomicInc(finished_blocks, gridDim.x - 1) == gridDim.x - 1;
            __threadfence();
        }
        __syncthreads();
        if (!is_last) return;
        double all[DOTS] = {};
        for (unsigned block = threadIdx.x; block < gridDim.x; block += THREADS)
#pragma unroll
            for (int n = 0; n < DOTS; n++) all[n] += __ldcg(of_blocks + DOTS * block + n);
        block_sums<THREADS>(all);
        if (threadIdx.x != 0) return;
#pragma unroll
        for (int n = 0; n < DOTS; n++) totals[n] = all[n];
    }
};
