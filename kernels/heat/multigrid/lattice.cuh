// Multigrid's operations on the lattice. The twin of src/models/heat/multigrid/cpu/lattice.rs.
// A thread takes a few nodes along y, and has all of their loads in flight together. The host defines ROWS.
#pragma once
#include "heat/multigrid/level.cuh"

struct Gradients {
    double *r, *p, *q, *z, *w;
};

struct LatticeNode {
    unsigned at;
    const double* lane;
    // It is positive if the node is free.
    double weight;
    int color;

    __device__ double weight_if(int due) const { return color == due ? weight : 0; }

    // -A v, in the difference form.
    __device__ double inflow(const Stencil& s, const double* values) const {
        const double center = __ldg(values + at);
        double sum = -__ldg(lane + SINK * LANES) * center;
#pragma unroll
        for (int link = 0; link < NEIGHBORS; link++)
            sum = fma(__ldg(lane + (LINKS + link) * LANES), __ldg(values + (at + unsigned(s.step(link)))) - center, sum);
        return sum;
    }
};

// Calls store(node, load(node)) for each free node.
template <int BAND = ROWS, class Load, class Store>
__device__ __forceinline__ void for_free_nodes(const Stencil& s, Load load, Store store) {
    const Block& b = s.block;
    const unsigned width = b.x.cells, bands = (b.y.cells + BAND - 1) / BAND;
    for (unsigned item = thread(); item < width * bands * b.z.cells; item += gridDim.x * THREADS) {
        const int i = item % width, first = item / width % bands * BAND, k = item / width / bands;
        LatticeNode nodes[BAND];
        bool is_any_free = false;
#pragma unroll
        for (int n = 0; n < BAND; n++) {
            const int j = min(first + n, b.y.cells - 1);
            const double* lane = s.lane(s.brick_of(i, j, k), i);
            const double weight = __ldg(lane + WEIGHT * LANES);
            nodes[n] = {unsigned(s.offset(i, j, k)), lane, j == first + n ? weight : 0, (b.x.origin + i + b.y.origin + j + b.z.origin + k) & 1};
            is_any_free |= nodes[n].weight > 0;
        }
        if (!is_any_free) continue;
        decltype(load(nodes[0])) loaded[BAND];
#pragma unroll
        for (int n = 0; n < BAND; n++) loaded[n] = load(nodes[n]);
#pragma unroll
        for (int n = 0; n < BAND; n++)
            if (nodes[n].weight > 0) store(nodes[n], loaded[n]);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) take_residual(const Stencil s, const double* from, const Gradients v) {
    for_free_nodes(
        s, [&](const LatticeNode& node) { return __ldg(from + node.at); },
        [&](const LatticeNode& node, double residual) {
            v.r[node.at] = residual;
            v.z[node.at] = node.weight_if(BLACK) * residual;
        });
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    smooth_lattice(const Stencil s, Smoothing smoothing, const double* load, const double* from, double* to) {
    const auto smoothed = [&](const LatticeNode& node) {
        const double residual = __ldg(load + node.at) + node.inflow(s, from);
        return smoothing == SMOOTHED_RESIDUAL ? residual : fma(node.weight_if(smoothing), residual, __ldg(from + node.at));
    };
    for_free_nodes(s, smoothed, [&](const LatticeNode& node, double value) { to[node.at] = value; });
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) multiply_lattice(const Stencil s, const Gradients v, const Dots dots) {
    struct Loaded {
        double z, others[DOTS];
    };
    double sums[DOTS] = {};
    for_free_nodes(
        s, [&](const LatticeNode& node) { return Loaded{__ldg(v.z + node.at), {-node.inflow(s, v.z), __ldg(v.r + node.at), __ldg(v.q + node.at)}}; },
        [&](const LatticeNode& node, const Loaded& loaded) {
            v.w[node.at] = loaded.others[0];
#pragma unroll
            for (int n = 0; n < DOTS; n++) sums[n] = fma(loaded.z, loaded.others[n], sums[n]);
        });
    dots.store(sums);
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    update(const Stencil s, const double* products, bool is_first, double* x, const Gradients v, const Dots dots) {
    // The last step's norms are overwritten only once every block has finished.
    const double last_energy = is_first ? 0 : dots.totals[1], overlap = products[2];
    const double beta = last_energy > 0 ? overlap / last_energy : 0, energy = products[0] - beta * overlap;
    const double alpha = energy > 0 ? products[1] / energy : 0;
    struct Updated {
        double p, q, x, r;
    };
    double sums[DOTS] = {};
    const auto updated = [&](const LatticeNode& node) {
        const double p = fma(-beta, v.p[node.at], v.z[node.at]), q = fma(-beta, v.q[node.at], v.w[node.at]);
        return Updated{p, q, fma(alpha, p, x[node.at]), fma(-alpha, q, v.r[node.at])};
    };
    // More nodes would not fit the registers.
    for_free_nodes<2>(s, updated, [&](const LatticeNode& node, const Updated& next) {
        v.p[node.at] = next.p;
        v.q[node.at] = next.q;
        x[node.at] = next.x;
        v.r[node.at] = next.r;
        v.z[node.at] = node.weight_if(BLACK) * next.r;
        sums[0] = fma(next.r, next.r, sums[0]);
        sums[1] = fma(next.p, next.q, sums[1]);
    });
    dots.store(sums);
}
