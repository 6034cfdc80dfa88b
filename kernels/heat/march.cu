// STAGES relaxing passes over a 2D lattice for one trip through memory, with the bits of pass.cu.
//
// A warp marches north along a strip, a lane to a column. Each row that it reads completes one row of
// each stage, a row further south every time. STAGES lanes at each end, and as many rows, only supply
// neighbors. Beyond the lattice they repeat its edge, to which no link leads, so the block must be all of it.
#include "heat/physics.cuh"

// Rows in flight; with the three that a stage holds, unrolling then moves nothing between registers.
constexpr int AHEAD = 6;

struct Stages {
    u64* tallies[STAGES];
    int colors[STAGES];
    double number;
};

template <Kind KIND>
__device__ void march(const Stencil& s, const real* __restrict__ from, real* __restrict__ to, const Stages& stages, const Tile& tile) {
    const int column = tile.x0 - STAGES + threadIdx.x, i = clamp(column, 0, s.block.x.cells - 1), first = tile.y0 - STAGES;
    const bool owns_column = column >= tile.x0 && column < tile.x1;
    const auto within = [&](int j) { return clamp(j, 0, s.block.y.cells - 1); };

    real ahead[AHEAD], south[STAGES] = {}, center[STAGES] = {};
    unsigned bricks_ahead[AHEAD], loaded[STAGES + 1];
    Node nodes[STAGES];
    u64 largest[STAGES] = {};
    const auto fetch = [&](int slot, int j) { ahead[slot] = from[s.offset(i, within(j), 0)], bricks_ahead[slot] = s.brick_of(i, within(j), 0); };
#pragma unroll
    for (int n = 0; n < AHEAD; n++) fetch(n, first + n);
    loaded[STAGES] = bricks_ahead[0];
#pragma unroll
    for (int stage = 0; stage < STAGES; stage++) loaded[stage] = bricks_ahead[0], nodes[stage] = s.node(bricks_ahead[0], i);

    for (int rows = first; rows < tile.y1 + STAGES; rows += AHEAD) {
#pragma unroll
        for (int n = 0; n < AHEAD; n++) {
            const int row = rows + n;
            real north = ahead[n];
            // The last entry holds the brick of the row that was read last, and each stage hands its own on.
            unsigned brick = loaded[STAGES];
            loaded[STAGES] = bricks_ahead[n];
            fetch(n, min(row + AHEAD, tile.y1 + STAGES - 1));
#pragma unroll
            for (int stage = 0; stage < STAGES; stage++) {
                const int j = row - 1 - stage;
                const unsigned old_brick = loaded[stage];
                if (brick != old_brick) nodes[stage] = s.node(brick, i);
                loaded[stage] = brick, brick = old_brick;

                const real own = center[stage];
                const real around[] = {__shfl_up_sync(WHOLE_WARP, own, 1), __shfl_down_sync(WHOLE_WARP, own, 1), south[stage], north};
                const bool is_due = !COLORED || (i + j & 1) == stages.colors[stage];
                const Visit result = visit(KIND, nodes[stage], nodes[stage].load + 0, own, around, stages.number, is_due);
                south[stage] = own, center[stage] = north, north = result.value;
                if (!(owns_column && j >= tile.y0 && j < tile.y1)) continue;
                if (tallies(KIND)) largest[stage] = max(largest[stage], magnitude(result.tallied));
                if (stage == STAGES - 1) to[s.offset(i, j, 0)] = result.value;
            }
        }
    }
#pragma unroll
    for (int stage = 0; stage < STAGES && tallies(KIND); stage++) tally_across_warp(stages.tallies[stage], largest[stage]);
}

#define KERNEL(KIND) \
    extern "C" __global__ void __launch_bounds__(32 * WARPS, 3) \
        pass_##KIND(const Stencil s, const real* from, real* to, const Stages stages, const Tile* tiles, unsigned count) { \
        const unsigned n = blockIdx.x * WARPS + __shfl_sync(WHOLE_WARP, threadIdx.y, 0); \
        if (n < count) march<KIND>(s, from, to, stages, Tile(tiles[n])); \
    }

KERNEL(RELAX) KERNEL(RELAX_CHANGE) KERNEL(RELAX_VALUE)
