// Conduction at one node. The twin of src/models/heat/physics.rs, which explains each kind of pass,
// and of the bricks in stencil.rs. The host defines DIMENSIONS, and COLUMNS of a brick.
#pragma once
#include "fixed_point.cuh"
#include "warp.cuh"

constexpr int LANES = 16, SINK = 0, LOAD = 1, WEIGHT = 2, LINKS = 3, NEIGHBORS = 2 * DIMENSIONS;

enum Kind { RELAX, RELAX_CHANGE, RELAX_VALUE, RESIDUAL, BALANCE, HISTORY, RESET, ADD_OFFSET, SUBTRACT_OFFSET, NORM, ROUNDING };

__device__ constexpr bool sums_squares(Kind kind) { return kind == NORM || kind == ROUNDING; }
__device__ constexpr bool tallies(Kind kind) { return sums_squares(kind) || kind == RELAX_CHANGE || kind == RELAX_VALUE; }

struct Node {
    real sink, load, weight, inertia, links[NEIGHBORS];
};

struct Stencil {
    Block block;
    const real* bricks;
    const unsigned* index;

    __device__ i64 offset(int i, int j, int k) const {
        return (k + block.z.halo) * block.plane_size() + i64(j + block.y.halo) * block.x.stored() + i + block.x.halo;
    }
    // From a node's offset to its neighbor's.
    __device__ i64 step(int link) const {
        return (link % 2 ? 1 : -1) * (link < 2 ? 1 : link < 4 ? block.x.stored() : block.plane_size());
    }
    __device__ unsigned brick_of(int i, int j, int k) const {
        return __ldg(index + (i64(k) * block.y.cells + j) * ((block.x.cells + LANES - 1) / LANES) + i / LANES);
    }
    __device__ const real* lane(unsigned brick, int i) const { return bricks + i64(brick) * (COLUMNS * LANES) + i % LANES; }
    // Its inertia is still the capacity.
    __device__ Node node(unsigned brick, int i) const {
        const auto column = [&](int n) { return n < COLUMNS ? __ldg(lane(brick, i) + n * LANES) : real(0); };
        Node node = {column(SINK), column(LOAD), column(WEIGHT), column(LINKS + NEIGHBORS)};
#pragma unroll
        for (int n = 0; n < NEIGHBORS; n++) node.links[n] = column(LINKS + n);
        return node;
    }
};

struct Pass {
    const real* from;
    real* to;
    const real* loads[2];  // either may be null
    u64* tally;            // the bits of the largest magnitude, and then the limbs
    double scale;
    real number, inertia;
    int has_own_load, color;  // -1 for both colors

    __device__ real added_load(i64 at) const {
        return (loads[0] ? __ldg(loads[0] + at) : real(0)) + (loads[1] ? __ldg(loads[1] + at) : real(0));
    }
    __device__ real load(const Node& node, real added) const { return (has_own_load ? node.load : real(0)) + added; }
};

__device__ inline real add_flows(const Node& node, const real (&rises)[NEIGHBORS], real sum) {
#pragma unroll
    for (int n = 0; n < NEIGHBORS; n++) sum = fma(n % 2 ? node.links[n] : -node.links[n], rises[n], sum);
    return sum;
}

__device__ inline real residual(const Node& node, real load, real center, const real (&around)[NEIGHBORS]) {
    real rises[NEIGHBORS];
#pragma unroll
    for (int n = 0; n < NEIGHBORS; n++) rises[n] = n % 2 ? around[n] - center : center - around[n];
    return add_flows(node, rises, fma(-node.sink, center, load));
}

struct Visit {
    real value, tallied;
};

__device__ inline Visit visit(Kind kind, const Node& node, real load, real center, const real (&around)[NEIGHBORS], real number,
                              bool is_due) {
    real links = 0;
#pragma unroll
    for (int n = 0; n < NEIGHBORS; n++) links += node.links[n];
    const bool is_active = is_due && node.weight > 0, exists = node.weight > 0 || signbit(node.weight);
    const auto if_active = [&](real value, real otherwise) { return is_active ? value : otherwise; };
    const real r = residual(node, load, center, around);
    const real relaxed = if_active(fma(node.weight, r, center), center), stored = node.inertia * center;
    switch (kind) {
        case RELAX: case RELAX_VALUE: return {relaxed, if_active(relaxed + number, 0)};
        case RELAX_CHANGE: return {relaxed, if_active(relaxed - center, 0)};
        case RESIDUAL: case NORM: return {if_active(r, 0), if_active(r, 0)};
        case BALANCE: return {r, 0};
        case HISTORY: return {if_active(fma(number, r + stored, stored), 0), 0};
        case RESET: return {if_active(0, center), 0};
        case ADD_OFFSET: return {exists ? center + number : not_a_number(), 0};
        case SUBTRACT_OFFSET: return {exists ? center - number : 0, 0};
        default: return {0, if_active((node.sink + links) * center, 0)};
    }
}

// Magnitudes sort as their bits do, with NaN last.
__device__ inline u64 magnitude(real value) { return u64(__double_as_longlong(value)) << 1 >> 1; }

// Most threads find that they have nothing to add, and spare the atomic.
__device__ inline void tally_largest(u64* tally, u64 bits) {
    if (bits > __ldcg(tally)) atomicMax(tally, bits);
}

__device__ inline void tally_across_warp(u64* tally, u64 bits) {
    bits = warp_max(bits);
    if (threadIdx.x == 0) tally_largest(tally, bits);
}

constexpr int LIMBS = 5;
__device__ constexpr FixedPoint squares() { return FixedPoint::of(-8, 28); }

__device__ inline Limbs<double, LIMBS> split_square(double value) {
    constexpr double LARGEST_SQUARE = 1 << 20;
    return squares().split<LIMBS>(value * value < LARGEST_SQUARE ? value * value : LARGEST_SQUARE);
}
