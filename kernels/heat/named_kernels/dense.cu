// Jacobi sweeps with the full matrix in rows, and a thread for each row (Kritikos 2019).
#include "heat/named_kernels/named.cuh"

struct System {
    i64 count;
    const i64* nodes;  // the offset of each row's node, in order
    real *matrix, *old;
};

__device__ inline Node node_at(const Stencil& s, i64 at) {
    const Block& b = s.block;
    const int i = at % b.x.stored() - 1;
    return s.node(s.brick_of(i, at / b.x.stored() % b.y.stored() - 1, at / b.plane_size() - b.z.halo), i);
}

__device__ inline real diagonal(const Node& node) {
    real sum = node.sink;
    for (int link = 0; link < NEIGHBORS; link++) sum += node.links[link];
    return sum;
}

extern "C" __global__ void fill(const Stencil s, const System system) {
    const i64 row = thread();
    if (row >= system.count) return;
    const Node node = node_at(s, system.nodes[row]);
    if (LAYOUT == DENSE) system.matrix[row * system.count + row] = diagonal(node);
    for (int link = 0; link < NEIGHBORS; link++) {
        i64 low = 0, high = system.count - 1;
        while (low < high) {  // a binary search for the neighbor's row
            const i64 middle = (low + high) / 2;
            if (system.nodes[middle] < system.nodes[row] + s.step(link)) low = middle + 1;
            else high = middle;
        }
        if (node.links[link] > 0) system.matrix[row * system.count + low] = -node.links[link];
    }
}

extern "C" __global__ void gather(const System system, const Pass pass) {
    if (thread() < system.count) system.old[thread()] = pass.from[system.nodes[thread()]];
}

extern "C" __global__ void __launch_bounds__(THREADS) sweep(const Stencil s, const System system, const Pass pass, int kind) {
    const i64 row = min(thread(), system.count - 1);
    const real* __restrict__ entries = system.matrix + row * system.count;
    real others = 0;
    if (LAYOUT == DENSE_TILED) {
        __shared__ real tile[THREADS];
        for (i64 first = 0; first < system.count; first += THREADS) {
            const int width = min(i64(THREADS), system.count - first);
            __syncthreads();
            if (int(threadIdx.x) < width) tile[threadIdx.x] = system.old[first + threadIdx.x];
            __syncthreads();
            for (int n = 0; n < width; n++) others = fma(entries[first + n], tile[n], others);
        }
    } else {
        for (i64 column = 0; column < system.count; column++)
            if (LAYOUT == DENSE_SPLIT || column != row) others = fma(entries[column], system.old[column], others);
    }
    if (thread() >= system.count) return;
    const i64 at = system.nodes[row];
    const Node node = node_at(s, at);
    const real old = system.old[row], own = LAYOUT == DENSE ? entries[row] : diagonal(node);
    const real value = old + node.weight * ((pass.load(node, pass.added_load(at)) - others) - own * old);
    pass.to[at] = value;
    tally_sweep(pass, kind, node, old, value);
}
