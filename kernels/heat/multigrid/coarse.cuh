// Multigrid's operations on coarse levels, with a thread for each row. The twin of src/models/heat/multigrid/cpu/coarse.rs.
#pragma once
#include "heat/multigrid/level.cuh"

constexpr double TRIAL_STEP = 1.5, LEAST_APART = 1e-7;

struct Vectors {
    double *load, *directions[2], *room, *dots;
};

// -A v in one row, in the difference form. The loads of a regular row are in flight together.
__device__ inline double inflow(const Matrix& m, unsigned node, const double* values) {
    const unsigned end = __ldg(m.starts + node / SLICE + 1);
    const double center = __ldg(values + node);
    double sum = -__ldg(m.sinks + node) * center;
    for (unsigned first = __ldg(m.starts + node / SLICE); first < end; first += NEIGHBORS) {
        u64 entries[NEIGHBORS];
#pragma unroll
        for (int n = 0; n < NEIGHBORS; n++) entries[n] = first + n < end ? __ldg(m.slots + u64(first + n) * SLICE + node % SLICE) : 0;
#pragma unroll
        for (int n = 0; n < NEIGHBORS; n++) sum = fma(link_of(entries[n]), __ldg(values + unsigned(entries[n])) - center, sum);
    }
    return sum;
}

// Sets the load, and the red half sweep from zero.
__device__ inline void set_load(const Matrix& m, unsigned node, double load, const Vectors& v) {
    v.load[node] = load;
    v.room[node] = m.color(node) == RED ? __ldg(m.weights + node) * load : 0;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    smooth(const Matrix m, Smoothing smoothing, const double* load, const double* from, double* to) {
    const unsigned node = thread();
    if (node >= m.nodes) return;
    if (smoothing == SMOOTHED_RESIDUAL) {
        const bool is_settled = m.color(node) == BLACK && !__ldg(m.is_mixed + node / SLICE);
        to[node] = is_settled ? 0 : __ldg(load + node) + inflow(m, node, from);
    } else if (smoothing == m.color(node)) {
        const double weight = __ldg(m.weights + node), own_load = __ldg(load + node);
        to[node] = fma(weight, own_load + inflow(m, node, from), __ldg(from + node));
    } else {
        to[node] = __ldg(from + node);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    multiply(const Matrix m, const double* direction, bool is_last, const Vectors v, const Dots dots) {
    double sums[DOTS] = {};
    for (unsigned node = thread(); node < m.nodes; node += gridDim.x * THREADS) {
        const double load = v.load[node], own = __ldg(direction + node), first = __ldg(v.directions[0] + node);
        const double product = -inflow(m, node, direction);
        sums[0] = fma(own, product, sums[0]);
        sums[1] = fma(own, load, sums[1]);
        sums[2] = fma(first, product, sums[2]);
        if (!is_last) set_load(m, node, fma(-TRIAL_STEP, product, load), v);
    }
    dots.store(sums);
}

extern "C" __global__ void __launch_bounds__(THREADS) sum_members(const Groups groups, const Matrix m, const double* from, const Vectors v) {
    constexpr int AT_ONCE = 1 << DIMENSIONS;
    const unsigned node = thread();
    if (node >= m.nodes) return;
    const unsigned end = __ldg(groups.member_starts + node + 1);
    double sum = 0;
    for (unsigned first = __ldg(groups.member_starts + node); first < end; first += AT_ONCE) {
        double terms[AT_ONCE];
#pragma unroll
        for (int n = 0; n < AT_ONCE; n++) terms[n] = __ldg(from + __ldg(groups.members + min(first + n, end - 1)));
#pragma unroll
        for (int n = 0; n < AT_ONCE; n++) sum += first + n < end ? terms[n] : 0;
    }
    set_load(m, node, sum, v);
}

struct Combination {
    double first, second;
};

__device__ inline Combination combination(const double* dots) {
    const double energy = dots[0], along = dots[1], second_energy = dots[DOTS], second_along = dots[DOTS + 1], overlap = dots[DOTS + 2];
    if (energy <= 0) return {0, 0};
    const double step = along / energy, beta = overlap / energy, apart = second_energy - beta * overlap;
    if (apart <= LEAST_APART * fabs(second_energy)) return {step, 0};
    const double second_step = (second_along + (TRIAL_STEP - step) * overlap) / apart;
    return {step - beta * second_step, second_step};
}

// A thread takes ROWS nodes, which repays its divisions.
extern "C" __global__ void __launch_bounds__(THREADS) prolong(const Groups groups, const Vectors v, double* to) {
    const auto node = [](int n) { return (blockIdx.x * ROWS + n) * THREADS + threadIdx.x; };
    unsigned parents[ROWS];
#pragma unroll
    for (int n = 0; n < ROWS; n++) parents[n] = node(n) < groups.finer_nodes ? __ldg(groups.parents + node(n)) : NO_PARENT;
    const Combination multiples = combination(v.dots);
    double values[ROWS];
#pragma unroll
    for (int n = 0; n < ROWS; n++) {
        const bool has_parent = parents[n] != NO_PARENT;
        const double first = has_parent ? __ldg(v.directions[0] + parents[n]) : 0, second = has_parent ? __ldg(v.directions[1] + parents[n]) : 0;
        values[n] = (has_parent ? to[node(n)] : 0) + fma(multiples.first, first, multiples.second * second);
    }
#pragma unroll
    for (int n = 0; n < ROWS; n++)
        if (parents[n] != NO_PARENT) to[node(n)] = values[n];
}

// A warp for each row.
extern "C" __global__ void __launch_bounds__(THREADS) solve(const double* inverse, unsigned nodes, const Vectors v) {
    const unsigned row = thread() / 32;
    if (row >= nodes) return;
    double sum = 0;
#pragma unroll 8
    for (unsigned n = thread() % 32; n < nodes; n += 32) sum = fma(__ldg(inverse + row * nodes + n), __ldg(v.load + n), sum);
    sum = warp_sum(sum);
    if (thread() % 32 == 0) v.directions[0][row] = sum;
}

extern "C" __global__ void pack(const unsigned* nodes, unsigned count, const double* from, double* to) {
    if (thread() < count) to[thread()] = from[nodes[thread()]];
}
