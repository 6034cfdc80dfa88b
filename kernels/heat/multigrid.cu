// The operations of multigrid on vectors and on coarse levels; src/models/heat/multigrid/program.rs says
// what each does. Several in one launch read what the earlier ones wrote, so no load may be read-only.
#include "warp.cuh"

constexpr int DOTS = 3, RHO = 3, ALPHA = 4, BETA = 5;
constexpr unsigned NO_PARENT = ~0u;

enum Code : int { RELAX, RESIDUAL, RESTRICT, PROLONG, RESTRICT_NESTED, PROLONG_NESTED, PACK, SOLVE, TAKE_DOTS, ADD_DOTS, STEP_SIZE, UPDATE };

struct Nesting {
    unsigned nodes[3], halving[3], first[2], strides[2][2];
};

// Most operations read vector 0 and write vector 1.
struct Op {
    Code code;
    unsigned count, numbers[2];
    const unsigned* lists[2];
    double* vectors[7];
    const Nesting* nesting;
};

template <class Work>
__device__ inline void for_each(u64 count, Work work) {
    for (u64 n = blockIdx.x * THREADS + threadIdx.x; n < count; n += gridDim.x * THREADS) work(n);
}

// The sum of term(entry) over a row. The loads of a few entries are in flight together.
template <int AT_ONCE, class Term>
__device__ inline double row_sum(const unsigned* starts, unsigned row, Term term) {
    const unsigned end = __ldg(starts + row + 1);
    double sum = 0;
    for (unsigned first = __ldg(starts + row); first < end; first += AT_ONCE) {
        double terms[AT_ONCE];
#pragma unroll
        for (int n = 0; n < AT_ONCE; n++) terms[n] = term(min(first + n, end - 1));
#pragma unroll
        for (int n = 0; n < AT_ONCE; n++) sum += first + n < end ? terms[n] : 0;
    }
    return sum;
}

__device__ inline void store_block_sums(double (&sums)[DOTS], double* to) {
    block_sums<THREADS>(sums);
    if (threadIdx.x != 0) return;
#pragma unroll
    for (int n = 0; n < DOTS; n++) to[n] = sums[n];
}

// Lists: row starts and columns. Vectors 2 to 5: the load, links, sinks and weights. Numbers: the nodes that are due.
__device__ inline void apply_matrix(const Op& op) {
    const double *from = op.vectors[0], *load = op.vectors[2];
    for_each(op.count, [&](unsigned node) {
        const double center = from ? from[node] : 0;
        double value = center;
        if (op.code == RESIDUAL || (node >= op.numbers[0] && node < op.numbers[1])) {
            value = (load ? load[node] : 0) - __ldg(op.vectors[4] + node) * center;
            if (from) value += row_sum<6>(op.lists[0], node, [&](unsigned n) { return __ldg(op.vectors[3] + n) * (from[__ldg(op.lists[1] + n)] - center); });
            if (op.code == RELAX) value = fma(__ldg(op.vectors[5] + node), value, center);
        }
        op.vectors[1][node] = value;
    });
}

// A thread for each block of a lattice. List: the bits of the free fine nodes.
template <bool RESTRICTS>
__device__ inline void transfer(const Op& op) {
    const Nesting s = *op.nesting;
    double *coarse = op.vectors[RESTRICTS], *fine = op.vectors[!RESTRICTS];
    for_each(s.nodes[0] * s.nodes[1] * s.nodes[2], [&](unsigned node) {
        const unsigned i = node % s.nodes[0], j = node / s.nodes[0] % s.nodes[1], k = node / s.nodes[0] / s.nodes[1];
        double& parent = coarse[s.first[0] + i + j * s.strides[0][0] + k * s.strides[0][1]];
        const unsigned first = s.first[1] + (i << s.halving[0]) + (j << s.halving[1]) * s.strides[1][0] + (k << s.halving[2]) * s.strides[1][1];
        const auto exists = [&](unsigned n) { return n % 2 <= s.halving[0] && n / 2 % 2 <= s.halving[1] && n / 4 <= s.halving[2]; };
        const auto at = [&](unsigned n) { return first + n % 2 + n / 2 % 2 * s.strides[1][0] + n / 4 * s.strides[1][1]; };
        double values[8], sum = RESTRICTS ? 0 : parent;
#pragma unroll
        for (int n = 0; n < 8; n++) values[n] = exists(n) ? fine[at(n)] : 0;
#pragma unroll
        for (int n = 0; n < 8; n++) {
            if (RESTRICTS) sum += values[n];
            else if (exists(n) && __ldg(op.lists[0] + at(n) / 32) >> at(n) % 32 & 1) fine[at(n)] = values[n] + sum;
        }
        if (RESTRICTS) parent = sum;
    });
}

// Vectors: x, r, w, y, p, q and the scalars.
__device__ inline void update(const Op& op) {
    const bool is_first = op.numbers[0], is_last = op.numbers[1];
    const double alpha = op.vectors[6][ALPHA], beta = op.vectors[6][BETA];
    for_each(op.count, [&](u64 n) {
        const auto old = [&](int vector, bool is_needed) { return is_needed ? op.vectors[vector][n] : 0; };
        const double x = old(0, !is_first), r = old(1, !is_last);
        const double p = old(2, true) - beta * old(4, !is_first), q = old(3, !is_last) - beta * old(5, !is_first && !is_last);
        op.vectors[0][n] = fma(alpha, p, x);
        if (is_last) return;
        op.vectors[1][n] = fma(alpha, q, r);
        op.vectors[4][n] = p;
        op.vectors[5][n] = q;
    });
}

__device__ inline void set_step_size(double* scalars, bool is_first) {
    const double energy = -scalars[0], along = scalars[1], overlap = is_first ? 0 : -scalars[2];
    const double beta = scalars[RHO] > 0 ? overlap / scalars[RHO] : 0, rho = energy - beta * overlap;
    scalars[BETA] = beta;
    scalars[RHO] = rho;
    scalars[ALPHA] = rho > 0 ? along / rho : 0;
}

__device__ inline void execute(const Op& op) {
    double *from = op.vectors[0], *to = op.vectors[1], sums[DOTS] = {};
    switch (op.code) {
        case RELAX: case RESIDUAL: return apply_matrix(op);
        case RESTRICT:
            return for_each(op.count, [&](unsigned node) { to[node] = row_sum<8>(op.lists[0], node, [&](unsigned n) { return from[__ldg(op.lists[1] + n)]; }); });
        case PROLONG:
            return for_each(op.count, [&](u64 node) {
                const unsigned parent = __ldg(op.lists[0] + node);
                const double old = to[node];
                if (parent != NO_PARENT) to[node] = old + from[parent];
            });
        case RESTRICT_NESTED: return transfer<true>(op);
        case PROLONG_NESTED: return transfer<false>(op);
        case PACK: return for_each(op.count, [&](u64 n) { to[n] = from[op.lists[0][n]]; });
        case SOLVE:  // a warp for each row of vector 2
            return for_each(32 * op.count, [&](unsigned thread) {
                double sum = 0;
                for (unsigned n = thread % 32; n < op.count; n += 32) sum = fma(__ldg(op.vectors[2] + thread / 32 * op.count + n), from[n], sum);
                sum = warp_sum(sum);
                if (thread % 32 == 0) to[thread / 32] = sum;
            });
        case TAKE_DOTS:  // with vectors 2 to 4; each block stores its own
            for_each(op.count, [&](u64 n) {
#pragma unroll
                for (int dot = 0; dot < DOTS; dot++) sums[dot] = fma(from[n], op.vectors[2 + dot][n], sums[dot]);
            });
            return store_block_sums(sums, to + DOTS * blockIdx.x);
        case ADD_DOTS:
            for_each(op.count, [&](u64 n) {
#pragma unroll
                for (int dot = 0; dot < DOTS; dot++) sums[dot] += from[DOTS * n + dot];
            });
            return store_block_sums(sums, to);
        case STEP_SIZE: return for_each(1, [&](u64) { set_step_size(from, op.numbers[0]); });
        case UPDATE: return update(op);
    }
}

// More than one operation needs a grid of one block.
extern "C" __global__ void __launch_bounds__(THREADS, 2) run(const Op* __restrict__ ops, int count) {
    for (int n = 0; n < count; n++) {
        const Op op = ops[n];
        execute(op);
        __syncthreads();
    }
}
