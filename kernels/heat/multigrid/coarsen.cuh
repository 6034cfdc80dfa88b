// From one level to the next. src/models/heat/multigrid/cpu/coarsen.rs has the same stages, and explains them.
#pragma once
#include "heat/multigrid/graph.cuh"

constexpr double STRONG = 0.25, DOMINANT = 4;
constexpr unsigned ALONE = 1u << 31;

struct Forest {
    unsigned *roots, *marks, *roots_before;

    // Other threads hang roots on each other meanwhile, so no load may come from the first-level cache.
    __device__ unsigned root(unsigned node) const {
        unsigned key = __ldcg(roots + node);
        for (unsigned last = node; key != last; key = __ldcg(roots + (key & ~ALONE))) last = key;
        return key;
    }

    __device__ void join(unsigned first, unsigned second) const {
        while (true) {
            const unsigned a = root(first), b = root(second), low = min(a, b), high = max(a, b);
            if (low == high || atomicCAS(roots + (high & ~ALONE), high, low) == high) return;
        }
    }
};

__device__ inline double largest_link(unsigned mark) { return link_of(u64(mark & ~ALONE) << 32); }

// A thread for each node, other ranks' included.
extern "C" __global__ void __launch_bounds__(THREADS) mark_nodes(const Graph graph, unsigned stored, const Forest forest) {
    const unsigned node = thread();
    if (node >= stored) return;
    double sum = 0, largest = 0;
    const auto add = [&](unsigned, double link, u64) {
        sum += link;
        largest = fmax(largest, link);
    };
    const double sink = node < graph.nodes ? graph.row(node, add) : 0;
    const bool is_kept = sink < DOMINANT * sum;
    forest.marks[node] = is_kept ? __double2hiint(largest) : 0;
    forest.roots[node] = is_kept ? node : NO_PARENT;
}

extern "C" __global__ void __launch_bounds__(THREADS) join_strong(const Graph graph, const Forest forest) {
    const unsigned node = thread(), own_mark = node < graph.nodes ? forest.marks[node] : 0;
    if (!own_mark) return;
    const u64 place = graph.place(node);
    bool is_alone = true;
    graph.row(node, [&](unsigned other, double link, u64 other_place) {
        const unsigned mark = graph.is_same_block(place, other_place) ? forest.marks[other] & ~ALONE : 0;
        if (!mark || link < STRONG * largest_link(max(own_mark, mark))) return;
        is_alone = false;
        if (other < node) forest.join(node, other);
    });
    if (!is_alone) return;
    forest.marks[node] = own_mark | ALONE;
    atomicCAS(forest.roots + node, node, node | ALONE);
}

extern "C" __global__ void __launch_bounds__(THREADS) join_lone(const Graph graph, const Forest forest) {
    const unsigned node = thread(), own_mark = node < graph.nodes ? forest.marks[node] : 0;
    if (own_mark < ALONE) return;
    const u64 place = graph.place(node);
    unsigned best = NO_PARENT;
    double best_link = 0;
    bool is_best_inside = false;
    graph.row(node, [&](unsigned other, double link, u64 other_place) {
        const unsigned mark = forest.marks[other];
        const bool is_inside = graph.is_same_block(place, other_place);
        if (!mark || !(is_inside || mark < ALONE) || link < STRONG * largest_link(own_mark)) return;
        if (is_inside == is_best_inside ? link <= best_link : is_best_inside) return;
        best = other;
        best_link = link;
        is_best_inside = is_inside;
    });
    if (best != NO_PARENT) forest.join(node, best);
}

// The lanes of this warp whose nodes are roots of each color.
struct RootLanes {
    unsigned of_color[2];
};

__device__ inline RootLanes root_lanes(const Graph& graph, unsigned node, unsigned root) {
    const int color = (root & ~ALONE) == node ? graph.color(graph.place(node)) : -1;
    return {{__ballot_sync(WHOLE_WARP, color == RED), __ballot_sync(WHOLE_WARP, color == BLACK)}};
}

// The runs of `roots_before` are the warps of this launch.
__device__ inline unsigned run_of(int color) { return color * gridDim.x * (THREADS / 32) + thread() / 32; }

extern "C" __global__ void __launch_bounds__(THREADS) count_roots(const Graph graph, const Forest forest) {
    const unsigned node = thread();
    unsigned root = NO_PARENT;
    if (node < graph.nodes && forest.marks[node]) forest.roots[node] = root = forest.root(node);
    const RootLanes lanes = root_lanes(graph, node, root);
    if (threadIdx.x % 32) return;
    forest.roots_before[run_of(RED)] = __popc(lanes.of_color[RED]);
    forest.roots_before[run_of(BLACK)] = __popc(lanes.of_color[BLACK]);
}

// A color's shift leads from a count of roots to a node's number.
extern "C" __global__ void __launch_bounds__(THREADS)
    number_roots(const Graph graph, const Forest forest, unsigned red_shift, unsigned black_shift, u64* places) {
    const unsigned node = thread(), lane_bit = 1u << threadIdx.x % 32;
    const RootLanes lanes = root_lanes(graph, node, node < graph.nodes ? forest.roots[node] : NO_PARENT);
#pragma unroll
    for (int color = RED; color <= BLACK; color++) {
        if (!(lanes.of_color[color] & lane_bit)) continue;
        const unsigned before = forest.roots_before[run_of(color)] + __popc(lanes.of_color[color] & (lane_bit - 1));
        const unsigned number = (color == RED ? red_shift : black_shift) + before;
        forest.marks[node] = number;
        places[number] = graph.place(node);
    }
}

// The parents are the roots so far, and the members are the roots' numbers.
extern "C" __global__ void count_members(const Groups groups) {
    const unsigned node = thread();
    if (node >= groups.finer_nodes || groups.parents[node] == NO_PARENT) return;
    const unsigned parent = groups.members[groups.parents[node] & ~ALONE];
    groups.parents[node] = parent;
    atomicAdd(groups.member_starts + parent + 1, 1u);
}

extern "C" __global__ void list_members(const Groups groups) {
    const unsigned node = thread();
    if (node >= groups.finer_nodes || groups.parents[node] == NO_PARENT) return;
    groups.members[atomicAdd(groups.member_starts + groups.parents[node] + 1, 1u)] = node;
}

// Calls link(column, conductance) for a group's links to other groups, and gives its sink. A row with very many
// links may have a column more than once.
template <class Link> __device__ __forceinline__ double sum_rows(const Graph& graph, const Groups& groups, unsigned own, Link link) {
    constexpr int ROOM = 48;
    unsigned columns[ROOM];
    double links[ROOM], sink = 0, grounded = 0;
    int count = 0;
    const auto flush = [&] {
        for (int n = 0; n < count; n++) link(columns[n], links[n]);
        count = 0;
    };
    for (unsigned member = groups.member_starts[own]; member < groups.member_starts[own + 1]; member++) {
        sink += graph.row(groups.members[member], [&](unsigned other, double value, u64) {
            const unsigned parent = __ldg(groups.parents + other);
            if (parent == NO_PARENT) grounded += value;
            if (parent == NO_PARENT || parent == own) return;
            int n = 0;
            while (n < count && columns[n] != parent) n++;
            if (n < count) {
                links[n] += value;
                return;
            }
            if (count == ROOM) flush();
            columns[count] = parent;
            links[count++] = value;
        });
    }
    flush();
    return sink + grounded;
}

// Sorts the members, and leaves the width of each slice in its start.
extern "C" __global__ void __launch_bounds__(THREADS) measure_rows(const Graph graph, const Groups groups, const Matrix m) {
    const unsigned node = thread();
    if (node >= m.nodes) return;
    unsigned* members = groups.members + groups.member_starts[node];
    const unsigned size = groups.member_starts[node + 1] - groups.member_starts[node];
    for (unsigned sorted = 1; sorted < size; sorted++) {
        const unsigned member = members[sorted];
        unsigned to = sorted;
        for (; to > 0 && members[to - 1] > member; to--) members[to] = members[to - 1];
        if (to != sorted) members[to] = member;
    }
    unsigned width = 0;
    sum_rows(graph, groups, node, [&](unsigned, double) { width++; });
    atomicMax(m.starts + node / SLICE, width);
}

extern "C" __global__ void __launch_bounds__(THREADS) fill_rows(const Graph graph, const Groups groups, const Matrix m) {
    const unsigned node = thread();
    if (node >= m.nodes) return;
    u64 slot = m.starts[node / SLICE];
    double links = 0;
    const double sink = sum_rows(graph, groups, node, [&](unsigned column, double link) {
        const u64 entry = entry_of(column, link);
        m.slots[slot++ * SLICE + node % SLICE] = entry;
        links += link_of(entry);
        if (column >= m.nodes || m.color(column) == m.color(node)) m.is_mixed[node / SLICE] = 1;
    });
    m.sinks[node] = sink;
    m.weights[node] = sink + links > 0 ? 1 / (sink + links) : 0;
}

// Two launches turn counts into the sums of those before each. A block takes `length` counts.
extern "C" __global__ void __launch_bounds__(THREADS) sum_counts(const unsigned* counts, unsigned size, unsigned length, unsigned* sums) {
    double sum[1] = {};
    for (unsigned n = blockIdx.x * length + threadIdx.x; n < min(size, (blockIdx.x + 1) * length); n += THREADS) sum[0] += counts[n];
    block_sums<THREADS>(sum);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum[0];
}

// The sum of the values of the block's earlier threads. All of them are added to `total`.
__device__ inline unsigned scan_block(unsigned value, unsigned& total) {
    __shared__ unsigned of_warps[THREADS / 32];
    unsigned through = value;
    for (int distance = 1; distance < 32; distance *= 2) {
        const unsigned earlier = __shfl_up_sync(WHOLE_WARP, through, distance);
        if (threadIdx.x % 32 >= distance) through += earlier;
    }
    __syncthreads();
    if (threadIdx.x % 32 == 31) of_warps[threadIdx.x / 32] = through;
    __syncthreads();
    for (int warp = 0; warp < THREADS / 32; warp++) {
        if (warp < threadIdx.x / 32) through += of_warps[warp];
        total += of_warps[warp];
    }
    return through - value;
}

extern "C" __global__ void __launch_bounds__(THREADS) scan_counts(unsigned* counts, unsigned size, unsigned length, const unsigned* sums) {
    unsigned earlier = 0, total = 0;
    for (unsigned block = threadIdx.x; block < blockIdx.x; block += THREADS) earlier += sums[block];
    scan_block(earlier, total);
    for (unsigned n = blockIdx.x * length + threadIdx.x; n < (blockIdx.x + 1) * length; n += THREADS) {
        const unsigned before = total, within = scan_block(n < size ? counts[n] : 0, total);
        if (n < size) counts[n] = before + within;
    }
}
