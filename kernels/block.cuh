// A rank's block of the lattice and how it is stored. The twin of src/grid/block.rs.
// The host defines `real` as float or double.
#pragma once

using i64 = long long;
using u64 = unsigned long long;
constexpr unsigned WHOLE_WARP = ~0u;

enum Edge : int { HALO, WRAP, MIRROR };

struct Axis {
    int cells, halo, origin, total;
    Edge low, high;

    __device__ int stored() const { return cells + 2 * halo; }

    // Where local cell i is stored; i may lie up to a halo's depth outside the block.
    __device__ int slot(int i) const {
        if (i < 0 && low != HALO) i = low == WRAP ? i + cells : -1 - i;
        else if (i >= cells && high != HALO) i = high == WRAP ? i - cells : 2 * cells - 1 - i;
        return i + halo;
    }

    // The global index of local cell i, taking the lattice as periodic.
    __device__ int global(int i) const {
        i += origin;
        return i < 0 ? i + total : i >= total ? i - total : i;
    }

    // 0 or 1 if local cell i is the outermost layer at the low or high wall, or its image; else -1.
    __device__ int wall_side(int i) const {
        return i <= 0 && low == MIRROR ? 0 : i >= cells - 1 && high == MIRROR ? 1 : -1;
    }
};

struct Block {
    Axis x, y, z;

    __device__ i64 plane_size() const { return i64(x.stored()) * y.stored(); }
    __device__ i64 stored() const { return plane_size() * z.stored(); }
    __device__ i64 row_start(int j, int k) const { return z.slot(k) * plane_size() + i64(y.slot(j)) * x.stored(); }
};

// Local cells [x0, x1) x [y0, y1) x [z0, z1).
struct alignas(8) Tile {
    int x0, x1, y0, y1, z0, z1;
};

// Starts a value on its way into the second-level cache.
#ifdef __CUDA_ON_CPU__
__device__ inline void prefetch(const real*) {}
#else
__device__ inline void prefetch(const real* value) { asm volatile("prefetch.global.L2 [%0];" ::"l"(value)); }
#endif

__device__ inline int clamp(int i, int lowest, int highest) { return min(max(i, lowest), highest); }
__device__ inline real not_a_number() { return __int_as_float(0x7FC00000); }
