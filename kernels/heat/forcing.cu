// Loads and temperatures that depend on t, and conductivities in T.
// The twin of src/models/heat/forcing/cpu.rs; forcing.rs explains the table.
// The host defines DIMENSIONS, the flag CUT, and how many nodes a cell has, its CORNERS.
#include "block.cuh"
#include "elementary.cuh"

struct Term {
    u64 node, boundary, piece, field;
    double point[3], factor;
};

struct Row {
    double factor;
    u64 field, first, count;
};

struct Table {
    const Row *by_field, *by_material;
    u64 materials;
    const double (*samples)[2];
};

struct Cells {
    Block block;
    u64 counts[3];
    double spacing[3];
    const unsigned short* materials;

    __device__ i64 stored() const { return block.plane_size() * block.z.stored(); }
    __device__ const Axis& along(int axis) const { return axis == 0 ? block.x : axis == 1 ? block.y : block.z; }
    __device__ i64 step(int axis) const { return axis == 0 ? 1 : axis == 1 ? block.x.stored() : block.plane_size(); }
    __device__ i64 slot(i64 at, int axis) const { return at / step(axis) % along(axis).stored(); }

    // A painted cell beyond the grid is a periodic image.
    __device__ double center(i64 at, int axis) const {
        const i64 count = counts[axis], index = (along(axis).origin + slot(at, axis) - along(axis).halo + count) % count;
        return axis < DIMENSIONS ? (double(index) + 0.5) * spacing[axis] : 0;
    }

    // From a cell's offset to that of one of its nodes.
    __device__ i64 to_corner(int corner) const {
        i64 offset = 0;
        for (int axis = 0; axis < DIMENSIONS; axis++) offset += corner >> axis & 1 ? step(axis) : 0;
        return offset;
    }
};

// The part of a field that varies in space.
__device__ double formula(int field, double x, double y, double z, double t) {
#include "heat/formulas.cuh"
    return 1;
}

__device__ double sum_at(const Table& table, const Row& row, double x, double y, double z) {
    double sum = 0;
    for (u64 n = row.first; n < row.first + row.count; n++) sum += table.samples[n][1] * formula(row.field, x, y, z, table.samples[n][0]);
    return sum;
}

__device__ inline i64 thread() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }

extern "C" __global__ void sample_cells(const Table table, const Cells cells, real* to) {
    const i64 at = thread();
    if (at >= cells.stored() || cells.materials[at] >= table.materials) return;
    const Row row = table.by_material[cells.materials[at]];
    if (row.count > 0) to[at] = sum_at(table, row, cells.center(at, 0), cells.center(at, 1), cells.center(at, 2));
}

extern "C" __global__ void spread(const Table table, const Cells cells, const unsigned char* flags, const real* values, real* to) {
    const Block& b = cells.block;
    const i64 row = thread() / b.x.cells;
    if (row >= i64(b.y.cells) * b.z.cells) return;
    const i64 at = b.row_start(row % b.y.cells, row / b.y.cells) + b.x.halo + thread() % b.x.cells;
    real sum = 0;
#pragma unroll
    for (int corner = CORNERS - 1; corner >= 0; corner--) {
        const i64 cell = at - cells.to_corner(corner);
        const double factor = cells.materials[cell] < table.materials ? table.by_material[cells.materials[cell]].factor : 0;
        if (factor != 0) sum += real(values ? factor * values[cell] : factor);
    }
    to[at] = flags[at] & CUT ? real(0) : sum;
}

// The first term of each place sums all of them.
template <u64 Term::*PLACE, class Value>
__device__ void sum_terms(const Table& table, const Term* terms, u64 count, Value* to, bool keeps_old, double start) {
    u64 n = thread();
    if (n >= count || (n > 0 && terms[n - 1].*PLACE == terms[n].*PLACE)) return;
    const u64 place = terms[n].*PLACE;
    double sum = keeps_old ? to[place] : start;
    for (; n < count && terms[n].*PLACE == place; n++) {
        const Term& term = terms[n];
        const Row row = table.by_field[term.field];
        sum += term.factor * (row.factor * (row.count ? sum_at(table, row, term.point[0], term.point[1], term.point[2]) : 1));
    }
    to[place] = sum;
}

extern "C" __global__ void add_terms(const Table table, const Term* terms, u64 count, real* to, bool keeps_old, double start) {
    sum_terms<&Term::node>(table, terms, count, to, keeps_old, start);
}

extern "C" __global__ void sum_by_piece(const Table table, const Term* terms, u64 count, double* to) {
    sum_terms<&Term::piece>(table, terms, count, to, false, 0);
}

__device__ double law(int material, int axis, const double* curves, double x, double y, double z, double T, bool& exists) {
    exists = true;
#include "heat/laws.cuh"
    exists = false;
    return 0;
}

// The fault is the complement of the first cell's offset, or 0.
extern "C" __global__ void conduct(const Cells cells, int axis, const double* curves, const real* temperatures, double* to, u64* fault) {
    const i64 at = thread();
    if (at >= cells.stored()) return;
    // The last stored cell along an axis lacks its upper corners, and no own node needs it.
    for (int n = 0; 1 << n < CORNERS; n++)
        if (cells.slot(at, n) == cells.along(n).stored() - 1) return;
    double sum = 0, count = 0;
    for (int corner = 0; corner < CORNERS; corner++) {
        const double value = temperatures[at + cells.to_corner(corner)];
        if (value == value) sum += value, count += 1;
    }
    bool exists;
    const double T = sum / count;
    const double value = law(cells.materials[at], axis, curves, cells.center(at, 0), cells.center(at, 1), cells.center(at, 2), T, exists);
    if (!exists || count == 0) return;
    const bool is_usable = value > 0 && value - value == 0;
    to[at] = is_usable ? value : T;
    if (!is_usable) atomicMax(fault, ~u64(at));
}
