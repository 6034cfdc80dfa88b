// A level as coarsening sees it. The twin of src/models/heat/multigrid/cpu/graph.rs.
#pragma once
#include "heat/multigrid/level.cuh"

struct Blocks {
    u64 units[3], mask, color_bits;
};

// The lattice, if `places` is null, and else the sparse rows.
struct Graph {
    Stencil stencil;
    bool wraps[3];
    Matrix matrix;
    const u64* places;
    Blocks blocks;
    unsigned nodes;

    struct Local {
        int at[3];
    };

    __device__ Local local(unsigned node) const {
        const Block& b = stencil.block;
        const unsigned width = b.x.stored(), height = b.y.stored(), row = node / width;
        return {{int(node % width) - b.x.halo, int(row % height) - b.y.halo, int(row / height) - b.z.halo}};
    }

    __device__ u64 place(unsigned node) const {
        if (places) return node < nodes ? places[node] : 0;
        const Block& b = stencil.block;
        const Local l = local(node);
        return (b.x.origin + l.at[0]) + (b.y.origin + l.at[1]) * blocks.units[1] + (b.z.origin + l.at[2]) * blocks.units[2];
    }

    __device__ int color(u64 place) const { return __popcll(place & blocks.color_bits) & 1; }
    __device__ bool is_same_block(u64 first, u64 second) const { return !((first ^ second) & blocks.mask); }

    // Calls link(neighbor, conductance, its place), and gives the sink.
    template <class Link> __device__ __forceinline__ double row(unsigned node, Link link) const {
        if (places) {
            for (unsigned slot = matrix.starts[node / SLICE]; slot < matrix.starts[node / SLICE + 1]; slot++) {
                const u64 entry = __ldg(matrix.slots + u64(slot) * SLICE + node % SLICE);
                if (link_of(entry) > 0) link(unsigned(entry), link_of(entry), place(unsigned(entry)));
            }
            return matrix.sinks[node];
        }
        const Local l = local(node);
        const int sizes[3] = {stencil.block.x.cells, stencil.block.y.cells, stencil.block.z.cells};
        for (int axis = 0; axis < 3; axis++)
            if (l.at[axis] < 0 || l.at[axis] >= sizes[axis]) return 0;
        const Node own = stencil.node(stencil.brick_of(l.at[0], l.at[1], l.at[2]), l.at[0]);
        if (!(own.weight > 0)) return 0;
#pragma unroll
        for (int n = 0; n < NEIGHBORS; n++) {
            const int axis = n / 2, end = n % 2 ? sizes[axis] - 1 : 0;
            const int steps = (n % 2 ? 1 : -1) * (wraps[axis] && l.at[axis] == end ? 1 - sizes[axis] : 1);
            if (own.links[n] > 0) link(node + unsigned(steps * stencil.step(2 * axis + 1)), own.links[n], place(node) + steps * blocks.units[axis]);
        }
        return own.sink;
    }
};
