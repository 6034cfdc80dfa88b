// Several steps of a 2D stencil for one trip through memory. The twin of src/device/cuda/strips.rs.
//
// A thread block is one warp. It marches north along a strip, and each lane holds CELLS adjacent columns.
// A row that is read goes through one stage for each step, all in registers; a stage finishes the row south
// of the one that it is given. Strips overlap by their REACH, so warps never wait for each other.
// The host also defines AHEAD, the rows that are on their way from memory.
#pragma once
#include "block.cuh"

constexpr int STRIP = 32 * CELLS, MARGIN = (REACH + CELLS - 1) / CELLS * CELLS;

// A lane's part of a row.
struct alignas(CELLS * sizeof(real) < 16 ? CELLS * sizeof(real) : 16) Cells {
    real at[CELLS];

    __device__ real& operator[](int i) { return at[i]; }
    __device__ real operator[](int i) const { return at[i]; }
};

// Rows wait in shared memory, as the stages need all the registers.
template <int FIELDS>
using Ring = Cells[AHEAD + 1][FIELDS][32];

__device__ inline real from_west(real value) { return __shfl_up_sync(WHOLE_WARP, value, 1); }
__device__ inline real from_east(real value) { return __shfl_down_sync(WHOLE_WARP, value, 1); }

// The column of lane 0. It is a multiple of CELLS.
__device__ inline int strip_start(const Tile& tile) { return tile.x0 / CELLS * CELLS - MARGIN; }

#if defined(__CUDA_ON_CPU__) || __CUDA_ARCH__ < 800
__device__ inline void start_copy(real* shared, const real* global) { *shared = *global; }
__device__ inline void await_oldest_row() {}
__device__ inline void end_row() {}
#else
// One value at a time, so that a lattice of any width is aligned.
__device__ inline void start_copy(real* shared, const real* global) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(unsigned(__cvta_generic_to_shared(shared))), "l"(global),
                 "n"(sizeof(real)) : "memory");
}
__device__ inline void end_row() { asm volatile("cp.async.commit_group;" ::: "memory"); }
__device__ inline void await_oldest_row() { asm volatile("cp.async.wait_group %0;" ::"n"(AHEAD) : "memory"); }
#endif

// Calls advance(j, row) for each row j within REACH of the tile, and perhaps for copies of the last. That must
// replace the first OUT fields with the finished row j - LAG, which is stored. Columns out of reach hold anything.
template <int OUT, int LAG, int UNROLL, int FIELDS, class Advance>
__device__ __forceinline__ void march(const Block& b, const Tile& tile, Ring<FIELDS>& ring, const real* const (&from)[FIELDS],
                                      real* to, Advance advance) {
    const int lane = threadIdx.x, first = tile.y0 - REACH, last = tile.y1 + REACH - 1;
    // Memory is reached by columns lane, lane + 32 and so on, which coalesces.
    const int column = strip_start(tile) + lane;
    const auto offset = [&](int j) { return i64(j + b.y.halo) * b.x.stored() + b.x.halo + column; };
    const auto is_within = [&](int n, int reach) { return column + 32 * n >= tile.x0 - reach && column + 32 * n < tile.x1 + reach; };
    const auto spread = [&](Cells* field, int n) { return reinterpret_cast<real*>(field) + lane + 32 * n; };

    const auto fetch = [&](int slot, int j) {
        const i64 at = offset(min(j, last));
#pragma unroll
        for (int n = 0; n < CELLS; n++)
#pragma unroll
            for (int f = 0; f < FIELDS; f++)
                if (is_within(n, REACH)) start_copy(spread(ring[slot][f], n), from[f] + at + 32 * n);
        end_row();
    };
    for (int slot = 0; slot < AHEAD; slot++) fetch(slot, first + slot);

    int slot = AHEAD;
#pragma unroll 1
    for (int rows = first; rows <= last; rows += UNROLL) {
#pragma unroll
        for (int j = rows; j < rows + UNROLL; j++) {
            fetch(slot, j + AHEAD);
            slot = slot == AHEAD ? 0 : slot + 1;
            await_oldest_row();
            __syncwarp();
            Cells row[FIELDS];
#pragma unroll
            for (int f = 0; f < FIELDS; f++) row[f] = ring[slot][f][lane];
            advance(j, row);
#pragma unroll
            for (int f = 0; f < OUT; f++) ring[slot][f][lane] = row[f];
            __syncwarp();
            const bool is_own = j - LAG >= tile.y0 && j - LAG < tile.y1;
#pragma unroll
            for (int f = 0; f < OUT; f++)
#pragma unroll
                for (int n = 0; n < CELLS; n++)
                    if (is_own && is_within(n, 0)) to[f * b.plane_size() + offset(j - LAG) + 32 * n] = *spread(ring[slot][f], n);
        }
    }
    // The ring may be used again.
    for (int n = 0; n < AHEAD; n++) end_row();
    await_oldest_row();
    __syncwarp();
}
