// The local free energy of each cell. The twin of src/models/copolymer/cpu/energy.rs.
// It is specialized only by TAU_AXIS and TEMPLATE: every axis is looked at for walls.
constexpr bool THREE_D = true, WALLS_X = true, WALLS_Y = true, WALLS_Z = true;
#include "copolymer/scheme.cuh"

constexpr int PIECE = 256;

// The terms of the potential that differ from place to place. They are linear in psi, so their energy is -psi times
// their value at psi/2.
__device__ inline real local_terms(const real* lines, const Scheme& s, const Instant& now, int i, int j, int k, real psi) {
    const Block& b = s.block;
    real sum = 0;
    const auto attract = [&](real affinity) { sum = add_attraction(now.coefficients, affinity, psi, sum); };
    if (TAU_AXIS >= 0) sum = add_quench(tau_at(lines, b, now, i, j, k), psi, sum);
    if (TEMPLATE) attract(s.affinities[b.row_start(j, k) + b.x.slot(i)]);
    if (const int side = b.x.wall_side(i); side >= 0) attract(wall_affinity(s, 0, side, b.y, j, b.z, k));
    if (const int side = b.y.wall_side(j); side >= 0) attract(wall_affinity(s, 1, side, b.x, i, b.z, k));
    if (const int side = b.z.wall_side(k); side >= 0) attract(wall_affinity(s, 2, side, b.x, i, b.y, j));
    return sum;
}

// A thread block takes pieces of rows. Here the planes of L are those across x.
extern "C" __global__ void energy(const real* __restrict__ psi, real* __restrict__ energy, const real* __restrict__ lines,
                                  const Scheme s, const Instant now) {
    const Block& b = s.block;
    const Coefficients& c = now.coefficients;
    const i64 pieces_per_row = (b.x.cells + PIECE - 1) / PIECE, pieces = pieces_per_row * b.y.cells * b.z.cells;
    for (i64 piece = blockIdx.x; piece < pieces; piece += gridDim.x) {
        const i64 row = piece / pieces_per_row;
        const int first = piece % pieces_per_row * PIECE, j = row % b.y.cells, k = row / b.y.cells;
        for (int i = first + threadIdx.x; i < min(first + PIECE, b.x.cells); i += blockDim.x) {
            auto sums = [&](int at) {
                auto value = [&](int dj, int dk) { return dk && b.z.total == 1 ? 0 : psi[b.row_start(j + dj, k + dk) + b.x.slot(at)]; };
                return PlaneSums{value(0, 0), (value(-1, 0) + value(1, 0)) + (value(0, -1) + value(0, 1)),
                                 (value(-1, -1) + value(1, -1)) + (value(-1, 1) + value(1, 1))};
            };
            const PlaneSums own = sums(i);
            const real lent = lent_to_next_planes(c.gradient, sums(i - 1)) + lent_to_next_planes(c.gradient, sums(i + 1));
            const real local = energy_density(c, own.center, add_own_plane(c.gradient, own, 0) + lent);
            energy[b.row_start(j, k) + b.x.slot(i)] = local - own.center * local_terms(lines, s, now, i, j, k, real(0.5) * own.center);
        }
    }
}
