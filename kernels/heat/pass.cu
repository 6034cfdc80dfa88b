// One pass over the lattice. A warp takes a tile of 32 columns and ROWS rows, loads all that it needs,
// and keeps a brick's coefficients in registers for as long as the rows share it.
#include "heat/physics.cuh"

template <Kind KIND>
__device__ void visit_tile(const Stencil& s, const Pass& pass, const Tile& tile, u64& largest, Limbs<double, LIMBS>& limbs) {
    // Lanes and rows beyond the tile repeat its last, and keep nothing.
    const int i = min(tile.x0 + int(threadIdx.x), tile.x1 - 1), k = tile.z0, rows = tile.y1 - tile.y0;
    const bool owns_column = tile.x0 + int(threadIdx.x) < tile.x1;
    const i64 first = s.offset(i, tile.y0, k), pitch = s.step(3);
    const int parity = s.block.x.origin + i + s.block.y.origin + tile.y0 + s.block.z.origin + k;

    real column[ROWS + 2], around[ROWS][NEIGHBORS], added[ROWS];
    unsigned bricks[ROWS];
#pragma unroll
    for (int n = 0; n < ROWS + 2; n++) column[n] = __ldg(pass.from + first + min(n - 1, rows) * pitch);
#pragma unroll
    for (int n = 0; n < ROWS; n++) {
        const i64 at = first + min(n, rows - 1) * pitch;
        bricks[n] = s.brick_of(i, tile.y0 + min(n, rows - 1), k);
        added[n] = HAS_LOADS ? pass.added_load(at) : 0;
#pragma unroll
        for (int link = 0; link < NEIGHBORS; link++)
            around[n][link] = link / 2 == 1 ? column[n + 2 * (link % 2)] : __ldg(pass.from + at + s.step(link));
    }
    Node node;
#pragma unroll
    for (int n = 0; n < ROWS; n++) {
        if (n == 0 || bricks[n] != bricks[n - 1]) {
            node = s.node(bricks[n], i);
            node.inertia *= pass.inertia;
        }
        const bool is_own = owns_column && n < rows, is_due = is_own && (pass.color < 0 || (parity + n & 1) == pass.color);
        const Visit result = visit(KIND, node, pass.load(node, added[n]), column[n + 1], around[n], pass.number, is_due);
        if (is_own && !sums_squares(KIND)) pass.to[first + n * pitch] = result.value;
        if (tallies(KIND)) largest = max(largest, magnitude(result.tallied));
        if (sums_squares(KIND)) limbs += split_square(result.tallied * pass.scale);
    }
}

// A pass that tallies runs with few blocks, each of which takes many tiles, so that few atomics meet.
template <Kind KIND>
__device__ void run(const Stencil& s, const Pass& pass, const Tile* __restrict__ tiles, unsigned count) {
    u64 largest = 0;
    Limbs<double, LIMBS> limbs = {};
    for (unsigned n = blockIdx.x * WARPS + __shfl_sync(WHOLE_WARP, threadIdx.y, 0); n < count; n += gridDim.x * WARPS) {
        visit_tile<KIND>(s, pass, tiles[n], largest, limbs);
        if (!tallies(KIND)) return;
    }
    if (!tallies(KIND)) return;
    tally_across_warp(pass.tally, largest);
    if (!sums_squares(KIND)) return;
    const Limbs<u64, LIMBS> counts = squares().counts(limbs);
#pragma unroll
    for (int n = 0; n < LIMBS; n++) add_across_warp(pass.tally + 1 + n, counts.limb[n]);
}

#define KERNEL(KIND) \
    extern "C" __global__ void __launch_bounds__(32 * WARPS, BLOCKS) \
        pass_##KIND(const Stencil s, const Pass pass, const Tile* tiles, unsigned count) { run<KIND>(s, pass, tiles, count); }

KERNEL(RELAX) KERNEL(RELAX_CHANGE) KERNEL(RELAX_VALUE) KERNEL(RESIDUAL) KERNEL(BALANCE)
KERNEL(HISTORY) KERNEL(RESET) KERNEL(ADD_OFFSET) KERNEL(SUBTRACT_OFFSET) KERNEL(NORM) KERNEL(ROUNDING)
