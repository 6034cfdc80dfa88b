// REACH relaxing passes over a 2D lattice in one march, with the bits of pass.cu. With HAS_WINDOW, all tiles are `VARYING`.
#include "march.cuh"
#include "heat/physics.cuh"

// How a tile's coefficients vary, within its reach. The twin of `Pattern` in src/models/heat/cuda/patterns.rs.
enum Pattern : int {
    PLAIN,    // all nodes are the common one, which is free and has no sink
    STRIPED,  // all rows are alike, so a lane keeps its nodes in registers
    MIXED,    // they come from the caches in every stage
    VARYING,  // they are too many for the caches, and wait in a `Window`
};

struct PatternedTile {
    Tile tile;
    Pattern pattern;
};

// The bricks' index covers the halo too, with a segment more at either end of a row.
struct Sweeps {
    Block block;
    const real *bricks, *added;
    unsigned own_bricks;
    const unsigned* index;
    u64* tallies[MOST_STAGES];
    int colors[MOST_STAGES];
    double number;
    Node common;

    __device__ unsigned brick_of(int i, int j) const {
        const int segments = (block.x.cells + LANES - 1) / LANES + 2;
        return __ldg(index + i64(clamp(j + REACH, 0, block.y.stored() - 1)) * segments + min((i + LANES) / LANES, segments - 1));
    }

    __device__ const real* lane(unsigned brick, int i) const {
        return (brick < own_bricks ? bricks + i64(brick) * (COLUMNS * LANES) : added + i64(brick - own_bricks) * (COLUMNS * LANES)) + (i + LANES) % LANES;
    }

    __device__ __forceinline__ void load(unsigned brick, int i, Node (&nodes)[CELLS]) const {
        const Cells* __restrict__ lanes = reinterpret_cast<const Cells*>(lane(brick, i));
        const auto column = [&](int n) { return lanes[n * (LANES / CELLS)]; };
        const Cells sink = column(SINK), load = column(LOAD), weight = column(WEIGHT);
        const Cells west = column(LINKS), east = column(LINKS + 1), south = column(LINKS + 2), north = column(LINKS + 3);
#pragma unroll
        for (int n = 0; n < CELLS; n++) nodes[n] = {sink[n], load[n] + 0, weight[n], 0, {west[n], east[n], south[n], north[n]}};
    }
};

// The coefficients of the rows that the stages work on, and of those on their way. A link is kept once.
// Each lane copies and reads only its own cells, which must be 16 bytes at most.
struct Window {
    static constexpr int ROWS = REACH + AHEAD, KEPT = 5;
    Cells rows[ROWS][KEPT][32];

    __device__ __forceinline__ void fetch(int slot, const real* lane) {
        constexpr int COLUMN[KEPT] = {SINK, LOAD, WEIGHT, LINKS + 1, LINKS + 3};
#pragma unroll
        for (int n = 0; n < KEPT; n++) start_copy(&rows[slot][n][threadIdx.x], lane + COLUMN[n] * LANES);
    }

    __device__ Cells northward(int slot) const { return rows[slot][KEPT - 1][threadIdx.x]; }

    __device__ __forceinline__ void load(int slot, const Cells& south, Node (&nodes)[CELLS]) const {
        const auto kept = [&](int n) { return rows[slot][n][threadIdx.x]; };
        const Cells sink = kept(0), load = kept(1), weight = kept(2), east = kept(3), north = northward(slot);
        const real west = from_west(east[CELLS - 1]);
#pragma unroll
        for (int n = 0; n < CELLS; n++) nodes[n] = {sink[n], load[n] + 0, weight[n], 0, {n ? east[n - 1] : west, east[n], south[n], north[n]}};
    }
};

extern __shared__ Window window[];

template <Kind KIND, Pattern PATTERN>
__device__ __forceinline__ void relax(const Sweeps& s, const Tile& tile, Ring<1>& ring, const real* from, real* to) {
    const int x = strip_start(tile) + CELLS * threadIdx.x, parity = s.block.x.origin + x + s.block.y.origin;
    // The row that each stage was given last, and the rise to it from the south.
    Cells centers[REACH] = {}, rises[REACH] = {};
    u64 largest[REACH] = {};
    Node nodes[CELLS];
    // Those of the rows from j south.
    unsigned bricks[REACH + 1] = {};
    if (PATTERN == STRIPED) s.load(s.brick_of(x, tile.y0), x, nodes);

    // The window's slot for the next row to be fetched, that row's brick, and the last stage's links to the south.
    int next_slot = 0;
    unsigned next_brick = PATTERN == VARYING ? s.brick_of(x, tile.y0 - REACH) : 0;
    Cells last_south = {};
    const auto wrapped = [](int slot) { return slot < Window::ROWS ? slot : slot - Window::ROWS; };
    const auto slot_of = [&](int stage) { return wrapped(next_slot + REACH - 1 - stage); };
    const auto fetch = [&](int j) {
        if constexpr (PATTERN == VARYING) window->fetch(next_slot, s.lane(next_brick, x));
        next_slot = wrapped(next_slot + 1);
        next_brick = s.brick_of(x, j + 1);
    };
    if (PATTERN == VARYING)
        for (int n = 0; n < AHEAD; n++) fetch(tile.y0 - REACH + n);

    march<1, REACH, PATTERN == PLAIN ? AHEAD + 1 : PATTERN == STRIPED ? 2 : 1>(s.block, tile, ring, {from}, to, [&](int row, Cells (&fields)[1]) {
        Cells& north = fields[0];
#pragma unroll
        for (int k = REACH; k > 0; k--) bricks[k] = bricks[k - 1];
        if (PATTERN == MIXED) bricks[0] = s.brick_of(x, row);
#pragma unroll
        for (int k = 0; k < REACH; k++) {
            const int j = row - k - 1;
            const Cells center = centers[k];
            if (PATTERN == MIXED) s.load(bricks[k + 1], x, nodes);
            if (PATTERN == VARYING) window->load(slot_of(k), k + 1 < REACH ? window->northward(slot_of(k + 1)) : last_south, nodes);
            real eastward[CELLS + 1];
#pragma unroll
            for (int i = 0; i < CELLS; i++) eastward[i + 1] = (i + 1 < CELLS ? center[i + 1] : from_east(center[0])) - center[i];
            eastward[0] = from_west(eastward[CELLS]);
#pragma unroll
            for (int i = 0; i < CELLS; i++) {
                const Node& node = PATTERN == PLAIN ? s.common : nodes[i];
                const real rise = north[i] - center[i];
                const real r = add_flows(node, {eastward[i], eastward[i + 1], rises[k][i], rise},
                                         PATTERN == PLAIN ? node.load : fma(-node.sink, center[i], node.load));
                const bool is_active = (PATTERN == PLAIN || node.weight > 0) && (!COLORED || (parity + i + j & 1) == s.colors[k]);
                centers[k][i] = north[i];
                rises[k][i] = rise;
                north[i] = is_active ? fma(node.weight, r, center[i]) : center[i];
                if (tallies(KIND) && is_active && x + i >= tile.x0 && x + i < tile.x1 && j >= tile.y0 && j < tile.y1)
                    largest[k] = max(largest[k], magnitude(KIND == RELAX_CHANGE ? north[i] - center[i] : north[i] + real(s.number)));
            }
        }
        if (PATTERN != VARYING) return;
        // The last stage's row makes room for a new one, which arrives with the temperatures of the row after it.
        last_south = window->northward(slot_of(REACH - 1));
        fetch(row + AHEAD);
    });
    if (!tallies(KIND)) return;
#pragma unroll
    for (int k = 0; k < REACH; k++) tally_across_warp(s.tallies[k], largest[k]);
}

// Eight warps to a multiprocessor leave each all the registers that it can name.
extern "C" __global__ void __launch_bounds__(32, 8)
    sweeps(const Sweeps s, const real* from, real* to, const PatternedTile* __restrict__ tiles) {
    __shared__ Ring<1> ring;
    const auto [tile, pattern] = tiles[blockIdx.x];
    if constexpr (HAS_WINDOW) relax<Kind(PASS_KIND), VARYING>(s, tile, ring, from, to);
    else if (pattern == PLAIN) relax<Kind(PASS_KIND), PLAIN>(s, tile, ring, from, to);
    else if (pattern == STRIPED) relax<Kind(PASS_KIND), STRIPED>(s, tile, ring, from, to);
    else relax<Kind(PASS_KIND), MIXED>(s, tile, ring, from, to);
}
