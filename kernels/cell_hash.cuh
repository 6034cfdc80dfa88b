// The twin of `cell_hash` in src/numerics/statistics.rs.
#pragma once
#include "block.cuh"

__device__ inline u64 cell_hash(double value, u64 cell) {
    u64 h = u64(__double_as_longlong(value)) + (cell + 1) * 0x9E3779B97F4A7C15ull;
    h = (h ^ h >> 30) * 0xBF58476D1CE4E5B9ull;
    h = (h ^ h >> 27) * 0x94D049BB133111EBull;
    return h ^ h >> 31;
}
