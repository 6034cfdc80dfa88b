// Order-independent reductions over a block. The twin of src/numerics/statistics.rs.
// Each warp takes pieces of rows; all totals are integers, so atomics do not change them.
#include "cell_hash.cuh"
#include "fixed_point.cuh"
#include "warp.cuh"

constexpr int PIECE = 1024;

template <class Visit>
__device__ void for_each_cell(const real* field, const Block& block, Visit visit) {
    const i64 pieces_per_row = (block.x.cells + PIECE - 1) / PIECE;
    const i64 pieces = pieces_per_row * block.y.cells * block.z.cells;
    for (i64 piece = blockIdx.x * blockDim.y + threadIdx.y; piece < pieces; piece += gridDim.x * blockDim.y) {
        const i64 row = piece / pieces_per_row;
        const int first = piece % pieces_per_row * PIECE, j = row % block.y.cells, k = row / block.y.cells;
        const real* values = field + block.row_start(j, k) + block.x.halo;
        const u64 row_cell = (u64(block.z.origin + k) * block.y.total + block.y.origin + j) * block.x.total;
        const int end = min(first + PIECE, block.x.cells);
#pragma unroll 4
        for (int i = first + threadIdx.x; i < end; i += 32) visit(double(values[i]), row_cell + block.x.origin + i);
    }
}

__device__ u64 ordered_key(double value) {
    const i64 bits = __double_as_longlong(value);
    return u64(bits) ^ (u64(bits >> 63) | 1ull << 63);
}

// totals: the complement of the lowest key, the highest key, the checksum.
extern "C" __global__ void range_and_hash(const real* field, Block block, u64* totals) {
    u64 not_lowest = 0, highest = 0, checksum = 0;
    for_each_cell(field, block, [&](double value, u64 cell) {
        if (value != value) return;
        not_lowest = max(not_lowest, ~ordered_key(value));
        highest = max(highest, ordered_key(value));
        checksum += cell_hash(value, cell);
    });
    not_lowest = warp_max(not_lowest);
    highest = warp_max(highest);
    if (threadIdx.x == 0) atomicMax(totals, not_lowest), atomicMax(totals + 1, highest);
    add_across_warp(totals + 2, checksum);
}

// totals: the limbs of the two sums.
extern "C" __global__ void moments(const real* field, Block block, double center, double scale, u64* totals) {
    constexpr int LIMBS = 3;
    constexpr double ONE = 1ull << 60;
    const FixedPoint fixed = FixedPoint::of(40, 20);
    Limbs<double, LIMBS> first = {}, second = {};
    for_each_cell(field, block, [&](double value, u64) {
        const double deviation = value != value ? 0 : (value - center) * scale;
        first += fixed.split<LIMBS>(trunc(deviation * ONE));
        second += fixed.split<LIMBS>(trunc(deviation * deviation * ONE));
    });
#pragma unroll
    for (int n = 0; n < LIMBS; n++) {
        add_across_warp(totals + n, fixed.counts(first).limb[n]);
        add_across_warp(totals + LIMBS + n, fixed.counts(second).limb[n]);
    }
}
