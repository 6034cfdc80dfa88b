// What the named Jacobi kernels share. The host defines LAYOUT, TILE (nodes along an edge) and THREADS.
#pragma once
#include "heat/physics.cuh"

enum Layout { PLAIN, STRIDED, SHARED, REGROUPED, DENSE, DENSE_SPLIT, DENSE_TILED };

__device__ inline i64 thread() { return i64(blockIdx.x) * THREADS + threadIdx.x; }

__device__ inline void tally_sweep(const Pass& pass, int kind, const Node& node, real old_value, real new_value) {
    if (kind != RELAX && node.weight > 0) tally_largest(pass.tally, magnitude(new_value + (kind == RELAX_CHANGE ? -old_value : pass.number)));
}
