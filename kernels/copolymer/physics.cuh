// Cell dynamics, per cell. The twin of src/models/copolymer/physics.rs, which explains each term:
// the same names and the same operations in the same order, so that both give the same bits.
#pragma once
#include "random.cuh"

struct Weights {
    real face, edge, corner;
};

struct Coefficients {
    Weights gradient, diffusion;
    real linear, quadratic, cubic, block_fraction, mobility, retention, electric, noise;
};

struct PlaneSums {
    real center, cross, diagonal;
};

struct Shift {
    int whole;
    real weights[4];
};

// Three bits in each of eight nibbles.
struct Faces {
    unsigned x, y, z;
};

__device__ inline PlaneSums plane_sums(const real (&column)[3], const real (&pairs)[3]) {
    return {column[1], pairs[1] + (column[0] + column[2]), pairs[0] + pairs[2]};
}

__device__ inline real lent_to_next_planes(const Weights& w, const PlaneSums& s) {
    return fma(w.corner, s.diagonal, fma(w.edge, s.cross, w.face * s.center));
}

__device__ inline real add_own_plane(const Weights& w, const PlaneSums& s, real sum) {
    return fma(w.edge, s.diagonal, fma(w.face, s.cross, sum));
}

__device__ inline real add_chemical_potential(const Coefficients& c, const PlaneSums& psi, real sum) {
    const real landau = fma(fma(c.cubic, psi.center, c.quadratic), psi.center, c.linear);
    return add_own_plane(c.gradient, psi, fma(landau, psi.center, sum));
}

__device__ inline real add_quench(real tau, real psi, real sum) { return fma(tau, psi, sum); }

__device__ inline real add_attraction(const Coefficients& c, real affinity, real psi, real sum) {
    return fma(-affinity, fma(real(0.5), psi, c.block_fraction), sum);
}

__device__ inline real energy_density(const Coefficients& c, real psi, real neighbors) {
    const real landau = fma(fma(real(0.25) * c.cubic, psi, c.quadratic / 3), psi, real(0.5) * c.linear);
    return -psi * fma(landau, psi, real(0.5) * neighbors);
}

__device__ inline real add_diffusion(const Coefficients& c, const PlaneSums& gamma, real sum) {
    return add_own_plane(c.diffusion, gamma, fma(c.mobility, gamma.center, sum));
}

__device__ inline real add_retained(real retention, real psi, real sum) { return fma(retention, psi, sum); }

__device__ inline real add_advected(real west_weight, real west, real east_weight, real east, real sum) {
    return fma(east_weight, east, fma(west_weight, west, sum));
}

__device__ inline real add_electric(const Coefficients& c, real neighbors, real sum) {
    return fma(c.electric, neighbors, sum);
}

__device__ inline real add_noise(const Coefficients& c, int net, real sum) { return fma(c.noise, real(net), sum); }

__device__ inline real add_noise_from_below(const Coefficients& c, real level, real sum) { return fma(-c.noise, level, sum); }

__device__ inline real interpolate(const real (&weights)[4], const real (&values)[4]) {
    return fma(weights[3], values[3], fma(weights[2], values[2], fma(weights[1], values[1], weights[0] * values[0])));
}

// The levels 0, 0, 0, 0, 5, -5, 12 and -12 of eight faces, a byte for each, and raised by this so that none is negative.
constexpr int LEVEL_RAISE = 12;

__device__ inline uint2 raised_levels(unsigned bits) {
    constexpr unsigned FIRST_FOUR = 0x0C0C0C0Cu, LAST_FOUR = 0x00180711u;
    return {__byte_perm(FIRST_FOUR, LAST_FOUR, bits), __byte_perm(FIRST_FOUR, LAST_FOUR, bits >> 16)};
}
