// Loads and temperatures that depend on t. The twin of src/models/heat/cpu.rs and cpu/sources.rs.
#include "block.cuh"

// `formula(field, x, y, z, t)` is generated, and so is `source_of(material)`, which is -1 unless that depends on t.
#include "heat/formulas.cuh"

struct Term {
    u64 node, boundary, piece, field;
    double point[3], factor;
};

struct Spacing {
    double along[3], share;  // a cell's volume, over its corners
};

__device__ inline i64 thread() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }

extern "C" __global__ void cell_sources(const Block b, const unsigned short* materials, real* cells, const Spacing spacing, double t) {
    const i64 at = thread();
    if (at >= b.plane_size() * b.z.stored()) return;
    const auto center = [&](const Axis& axis, i64 slot, int n) { return (double(axis.origin + slot - axis.halo) + 0.5) * spacing.along[n]; };
    const double x = center(b.x, at % b.x.stored(), 0), y = center(b.y, at / b.x.stored() % b.y.stored(), 1);
    const int field = source_of(materials[at]);
    cells[at] = field < 0 ? 0 : formula(field, x, y, DIMENSIONS == 3 ? center(b.z, at / b.plane_size(), 2) : 0, t) * spacing.share;
}

extern "C" __global__ void node_sources(const Block b, const real* cells, real* loads) {
    const i64 row = thread() / b.x.cells;
    if (row >= i64(b.y.cells) * b.z.cells) return;
    const i64 at = b.row_start(row % b.y.cells, row / b.y.cells) + b.x.halo + thread() % b.x.cells;
    const i64 steps[3] = {1, b.x.stored(), b.plane_size()};
    real sum = 0;
    for (int corner = 0; corner < 1 << DIMENSIONS; corner++) {
        i64 cell = at;
        for (int axis = 0; axis < DIMENSIONS; axis++) cell -= corner >> axis & 1 ? 0 : steps[axis];
        sum += cells[cell];
    }
    loads[at] = sum;
}

// The first term of each node sums all of them.
extern "C" __global__ void add_terms(const Term* terms, u64 count, real* to, bool keeps_old, double start, double t) {
    u64 n = thread();
    if (n >= count || (n > 0 && terms[n - 1].node == terms[n].node)) return;
    const u64 node = terms[n].node;
    double sum = keeps_old ? to[node] : start;
    for (; n < count && terms[n].node == node; n++)
        sum += terms[n].factor * formula(terms[n].field, terms[n].point[0], terms[n].point[1], terms[n].point[2], t);
    to[node] = sum;
}
