// Fills the ghost rows at the sheared boundary; src/models/copolymer/scheme.rs describes the strip
// that they are made from. blockIdx.y is the side: 0 below the block, 1 above it.
#include "copolymer/scheme.cuh"

constexpr int FIRST_POTENTIAL_ROW = 4;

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

// Computes the chemical potential on the row beyond each side, whole along x, and the noise below row 0.
extern "C" __global__ void seam_potential(real* strip, const real* __restrict__ lines, const Scheme s, const Instant now) {
    const Block& b = s.block;
    const int side = blockIdx.y;
    const i64 cell = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (!(side ? s.at_seam[1] : s.at_seam[0]) || cell >= i64(b.x.total) * b.z.stored()) return;
    const int x = cell % b.x.total, plane = cell / b.x.total, k = plane - b.z.halo;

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
    strip[(i64(plane) * STRIP_ROWS + FIRST_POTENTIAL_ROW + side) * b.x.total + x] = gamma;

    if (!NOISE || side) return;
    const auto level = [&](int cell) {
        const unsigned bits = open_faces(s, now, cell / 8, b.y.total - 1, b.z.global(k)).y >> 4 * (cell % 8);
        return real(int(raised_levels(bits).x & 0xFF) - LEVEL_RAISE);
    };
    strip[(i64(plane) * STRIP_ROWS + NOISE_ROW) * b.x.total + x] = shifted(now.shifts[0], x, b.x.total, level);
}

// Shifts psi into the inner ghost row, and the chemical potential into the outer one.
extern "C" __global__ void seam_ghosts(const real* strip, real* psi, const Scheme s, const Instant now) {
    const Block& b = s.block;
    const int side = blockIdx.y;
    const i64 cell = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (!(side ? s.at_seam[1] : s.at_seam[0]) || cell >= i64(b.x.stored()) * b.z.stored()) return;
    const int column = cell % b.x.stored(), plane = cell / b.x.stored(), x = b.x.global(column - b.x.halo);

    const Shift shift = side ? now.shifts[1] : now.shifts[0];
    const auto fill = [&](int j, int row) {
        const real* source = strip + (i64(plane) * STRIP_ROWS + row) * b.x.total;
        psi[plane * b.plane_size() + i64(b.y.slot(j)) * b.x.stored() + column] =
            shifted(shift, x, b.x.total, [&](int i) { return source[i]; });
    };
    fill(side ? b.y.cells : -1, 1 + side);
    fill(side ? b.y.cells + 1 : -2, FIRST_POTENTIAL_ROW + side);
}
