// Fills the ghost rows at the sheared boundary; src/models/copolymer/scheme.rs describes the strip
// that they are made from. blockIdx.y is the side: 0 below the block, 1 above it.
#include "copolymer/scheme.cuh"

// The shifted value at cell x of a periodic row whose cells are value(0) .. value(length - 1).
template <class Value>
__device__ real shifted(const Shift& shift, int x, int length, Value value) {
    real values[4];
    int source = (unsigned(x + shift.whole) + length - 1) % length;
#pragma unroll
    for (int n = 0; n < 4; n++) {
        values[n] = value(source);
        source = source + 1 == length ? 0 : source + 1;
    }
    return interpolate(shift.weights, values);
}

// The sums around cell x of the row beyond `side`, whose neighbor across the seam is a shifted row.
__device__ inline PlaneSums sums_beyond(const real* strip, const Block& b, const Instant& now, int side, int x, int k) {
    const real* outer = strip + strip_row(b, side ? 3 : 0, k);
    const real* middle = strip + strip_row(b, side ? 2 : 1, k);
    const real* own = strip + strip_row(b, side ? 1 : 2, k);
    const Shift back = side ? now.shifts[0] : now.shifts[1];
    const auto across = [&](int i) { return shifted(back, i, b.x.total, [&](int source) { return own[source]; }); };
    const int west = x ? x - 1 : b.x.total - 1, east = x + 1 == b.x.total ? 0 : x + 1;
    return plane_sums({outer[x], middle[x], across(x)},
                      {outer[west] + outer[east], middle[west] + middle[east], across(west) + across(east)});
}

// The chemical potential at cell x of the row beyond `side`.
__device__ inline real potential_beyond(const real* strip, const real* lines, const Scheme& s, const Instant& now, int side,
                                        int x, int k) {
    const Block& b = s.block;
    const auto lent_by = [&](int k) { return lent_to_next_planes(now.coefficients.gradient, sums_beyond(strip, b, now, side, x, k)); };
    const PlaneSums psi = sums_beyond(strip, b, now, side, x, k);
    real gamma = add_chemical_potential(now.coefficients, psi, THREE_D ? lent_by(k - 1) : 0);
    if (TAU_AXIS >= 0) {
        const int index[3] = {x, side ? 0 : b.y.total - 1, b.z.origin + clamp(k, -1, b.z.cells)};
        gamma = add_quench(tau_at(lines, now, index[max(TAU_AXIS, 0)]), psi.center, gamma);
    }
    if (TEMPLATE) {
        const real affinity = s.affinities[b.stored() + strip_row(b, 1 + side, k) + x];
        gamma = add_attraction(now.coefficients, affinity, psi.center, gamma);
    }
    if (const int wall = b.z.wall_side(k); WALLS_Z && wall >= 0) {
        const real* affinities = wall ? s.seam_walls[1] : s.seam_walls[0];
        gamma = add_attraction(now.coefficients, affinities[i64(side) * b.x.total + x], psi.center, gamma);
    }
    if (THREE_D) gamma += lent_by(k + 1);
    return gamma;
}

// The level of the high y face of cell x in the last row.
__device__ inline real level_below(const Scheme& s, const Instant& now, int x, int k) {
    const unsigned bits = open_faces(s, now, x / 8, s.block.y.total - 1, s.block.z.global(k)).y >> 4 * (x % 8);
    return int(raised_levels(bits).x & 0xFF) - LEVEL_RAISE;
}

// Shifts psi into the inner ghost row, the chemical potential into the outer one, and the noise below row 0 into the
// strip. A thread block takes a segment of a row: each thread finds one source cell's values, and four give a ghost.
extern "C" __global__ void seam(real* psi, const real* __restrict__ lines, const Scheme s, const Instant now) {
    constexpr int SEGMENT = THREADS - 3;
    const Block& b = s.block;
    const int side = blockIdx.y, segments = (b.x.stored() + SEGMENT - 1) / SEGMENT;
    if (!(side ? s.at_seam[1] : s.at_seam[0])) return;
    const int column = blockIdx.x % segments * SEGMENT + threadIdx.x, plane = blockIdx.x / segments;
    const int i = column - b.x.halo, k = plane - b.z.halo;
    const Shift shift = side ? now.shifts[1] : now.shifts[0];
    const int source = (i64(b.x.origin) + i + shift.whole - 1 + b.x.total) % b.x.total;
    const bool has_noise = NOISE && side == 0;

    __shared__ real values[THREADS], potentials[THREADS], levels[THREADS];
    real* strip = psi + b.stored();
    values[threadIdx.x] = strip[strip_row(b, 1 + side, k) + source];
    potentials[threadIdx.x] = potential_beyond(strip, lines, s, now, side, source, k);
    if (has_noise) levels[threadIdx.x] = level_below(s, now, source, k);
    __syncthreads();
    if (threadIdx.x >= SEGMENT || column >= b.x.stored()) return;

    const auto ghost_of = [&](const real* sources) {
        const real* first = sources + threadIdx.x;
        return interpolate(shift.weights, {first[0], first[1], first[2], first[3]});
    };
    const auto place = [&](int j) { return plane * b.plane_size() + i64(b.y.slot(j)) * b.x.stored() + column; };
    psi[place(side ? b.y.cells : -1)] = ghost_of(values);
    psi[place(side ? b.y.cells + 1 : -2)] = ghost_of(potentials);
    if (has_noise && i >= 0 && i < b.x.cells)
        strip[(i64(plane) * STRIP_ROWS + NOISE_ROW) * b.x.total + b.x.origin + i] = ghost_of(levels);
}
