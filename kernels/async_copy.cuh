// Copies into shared memory that go on beside the arithmetic. They are awaited a row at a time, and the host defines
// AHEAD, the rows that may still be on their way. Older GPUs copy at once.
#pragma once
#include "block.cuh"

#if defined(__CUDA_ON_CPU__) || __CUDA_ARCH__ < 800
template <class Values> __device__ inline void start_copy(Values* shared, const real* global) { *shared = *reinterpret_cast<const Values*>(global); }
__device__ inline void await_oldest_row() {}
__device__ inline void end_row() {}
#else
template <class Values> __device__ inline void start_copy(Values* shared, const real* global) {
    const unsigned to = __cvta_generic_to_shared(shared);
    if constexpr (sizeof(Values) == 16) asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(global) : "memory");
    else asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(global), "n"(sizeof(Values)) : "memory");
}
__device__ inline void end_row() { asm volatile("cp.async.commit_group;" ::: "memory"); }
__device__ inline void await_oldest_row() { asm volatile("cp.async.wait_group %0;" ::"n"(AHEAD) : "memory"); }
#endif
