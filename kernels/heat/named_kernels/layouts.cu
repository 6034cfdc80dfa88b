// One Jacobi sweep, with four ways for threads to reach a node's neighbors. All have the bits of pass.cu.
#include "heat/named_kernels/named.cuh"

constexpr int EDGE = TILE + 2, DEPTH = DIMENSIONS == 3 ? TILE : 1, Z_HALO = DIMENSIONS == 3;
constexpr int TILE_NODES = TILE * TILE * DEPTH, TILE_STORED = EDGE * EDGE * (DEPTH + 2 * Z_HALO);

// `center` points into an array whose rows and planes are that far apart.
__device__ inline real relax(const Stencil& s, const Pass& pass, int kind, int i, int j, int k, const real* center, i64 row, i64 plane) {
    real around[NEIGHBORS];
#pragma unroll
    for (int link = 0; link < NEIGHBORS; link++) around[link] = center[(link % 2 ? 1 : -1) * (link < 2 ? 1 : link < 4 ? row : plane)];
    const Node node = s.node(s.brick_of(i, j, k), i);
    const real value = visit(RELAX, node, pass.load(node, pass.added_load(s.offset(i, j, k))), *center, around, 0, true).value;
    tally_sweep(pass, kind, node, *center, value);
    return value;
}

// A thread for each node. With STRIDED, neighboring threads are neighbors along the slowest axis.
template <class Index>
__device__ void sweep_nodes(const Stencil& s, const Pass& pass, int kind, Index n) {
    const Index width = s.block.x.cells, height = s.block.y.cells, depth = s.block.z.cells;
    const int i = LAYOUT == PLAIN ? n % width : n / depth / height, j = n / (LAYOUT == PLAIN ? width : depth) % height;
    const int k = LAYOUT == PLAIN ? n / width / height : n % depth;
    const i64 at = s.offset(i, j, k);
    pass.to[at] = relax(s, pass, kind, i, j, k, pass.from + at, s.step(3), s.step(5));
}

// A thread block for each tile, which it first loads into shared memory.
__device__ void sweep_tile(const Stencil& s, const Pass& pass, int kind, const real* old_tiles, real* new_tiles, bool writes_all) {
    __shared__ real tile[TILE_STORED];
    const Axis axes[3] = {s.block.x, s.block.y, s.block.z};
    const unsigned across = (axes[0].cells + TILE - 1) / TILE, along = (axes[1].cells + TILE - 1) / TILE;
    const int first[3] = {int(blockIdx.x % across * TILE), int(blockIdx.x / across % along * TILE), int(blockIdx.x / across / along * DEPTH)};
    const i64 own = i64(blockIdx.x) * TILE_STORED;

    for (int n = threadIdx.x; n < TILE_STORED; n += THREADS) {
        const int i = first[0] + n % EDGE - 1, j = first[1] + n / EDGE % EDGE - 1, k = first[2] + n / (EDGE * EDGE) - Z_HALO;
        const bool is_stored = i <= axes[0].cells && j <= axes[1].cells && k <= axes[2].cells;
        // The block's own halo comes from its neighbors, and is never regrouped.
        const bool is_own = i >= 0 && j >= 0 && k >= 0 && i < axes[0].cells && j < axes[1].cells && k < axes[2].cells;
        tile[n] = LAYOUT == REGROUPED && is_own ? old_tiles[own + n] : is_stored ? pass.from[s.offset(i, j, k)] : 0;
    }
    __syncthreads();
    for (int n = threadIdx.x; n < TILE_NODES; n += THREADS) {
        const int within[3] = {n % TILE, n / TILE % TILE, n / (TILE * TILE)};
        const int node[3] = {first[0] + within[0], first[1] + within[1], first[2] + within[2]};
        if (node[0] >= axes[0].cells || node[1] >= axes[1].cells || node[2] >= axes[2].cells) continue;
        const int slot = ((within[2] + Z_HALO) * EDGE + within[1] + 1) * EDGE + within[0] + 1;
        const real value = relax(s, pass, kind, node[0], node[1], node[2], tile + slot, EDGE, EDGE * EDGE);
        bool is_written = writes_all || LAYOUT == SHARED;
        if (LAYOUT == REGROUPED) {
            new_tiles[own + slot] = value;
#pragma unroll
            for (int axis = 0; axis < DIMENSIONS; axis++) {
                const i64 next_tile = i64(axis == 0 ? 1 : axis == 1 ? across : across * along) * TILE_STORED;
                const int over_tile = TILE * (axis == 0 ? 1 : axis == 1 ? EDGE : EDGE * EDGE);
                const bool is_first = node[axis] == 0, is_last = node[axis] == axes[axis].cells - 1;
                if (within[axis] == 0 && !is_first) new_tiles[own - next_tile + slot + over_tile] = value;
                if (within[axis] == TILE - 1 && !is_last) new_tiles[own + next_tile + slot - over_tile] = value;
                is_written |= is_first || is_last;
            }
        }
        if (is_written) pass.to[s.offset(node[0], node[1], node[2])] = value;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    sweep(const Stencil s, const Pass pass, int kind, const real* old_tiles, real* new_tiles, int writes_all) {
    const i64 nodes = i64(s.block.x.cells) * s.block.y.cells * s.block.z.cells;
    if constexpr (LAYOUT >= SHARED) sweep_tile(s, pass, kind, old_tiles, new_tiles, writes_all);
    // Division is far quicker in 32 bits.
    else if (thread() < nodes) nodes >> 32 ? sweep_nodes<u64>(s, pass, kind, thread()) : sweep_nodes<unsigned>(s, pass, kind, thread());
}
