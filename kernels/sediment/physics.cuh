// Sand and mud moving downslope, per cell. The twin of src/models/sediment/physics.rs, which explains
// each term: the same names and the same operations in the same order, so that both give the same bits.
#pragma once
#include "block.cuh"

struct Constants {
    real half_weights[2], top_layer, per_top_layer, per_transition_depth;
};

struct Cross {
    real center, west, east, south, north;
};

struct Mix {
    real sand, mud;
};

__device__ inline real larger(real a, real b) { return a > b ? a : b; }
__device__ inline real smaller(real a, real b) { return a < b ? a : b; }
__device__ inline real or_else(real value, real otherwise) { return value != value ? otherwise : value; }
__device__ inline bool is_finite(real value) { return value * 0 == 0; }

__device__ inline real wetness(const Constants& c, real sea_level, real h) {
    return smaller(larger((sea_level - h) * c.per_transition_depth, 0), 1);
}

__device__ inline real blend(real land, real marine, real wet) { return land + wet * (marine - land); }

// It has the sign and the exponent. Integer tests on it spare the f64 units.
__device__ inline int high_word(double value) { return __double2hiint(value); }

__device__ inline Mix conductance(real weight, Mix one, Mix other) {
    return {weight * (one.sand + other.sand), weight * (one.mud + other.mud)};
}

__device__ inline Mix split_rise(real h, real s, real next_h, real next_s) {
    const real rise = next_h - h, upstream = high_word(rise) < 0 ? s : next_s;
    return {upstream * rise, fma(-upstream, rise, rise)};
}

__device__ inline Mix carried(Mix face, Mix rise) { return {face.sand * rise.sand, face.mud * rise.mud}; }

__device__ inline Mix without_north(Mix west, Mix east, Mix face, Mix rise) {
    return {fma(-face.sand, rise.sand, east.sand - west.sand), fma(-face.mud, rise.mud, east.mud - west.mud)};
}

__device__ inline Mix with_north(Mix gained, Mix face, Mix rise) {
    return {fma(face.sand, rise.sand, gained.sand), fma(face.mud, rise.mud, gained.mud)};
}

__device__ inline Mix with_supply(Mix gained, real dt, Mix supply) {
    return {fma(dt, supply.sand, gained.sand), fma(dt, supply.mud, gained.mud)};
}

__device__ inline Mix top_layer(const Constants& c, real s, Mix gain) {
    return {fma(c.top_layer, s, gain.sand), fma(c.top_layer, 1 - s, gain.mud)};
}

// Correctly rounded for a quotient that is zero or far from the ends of the range. The compiler's own division
// takes these steps too, but branches to a slow path for zero.
__device__ inline double divide(double dividend, double divisor) {
    double inverse;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(divisor));
    // Without this last bit, the inverse of a divisor just below a power of two would meet a tie, and round down.
    inverse = __hiloint2double(high_word(inverse), 1);
    const double error = fma(-divisor, inverse, 1.0);
    inverse = fma(inverse, fma(error, error, error), inverse);
    inverse = fma(inverse, fma(-divisor, inverse, 1.0), inverse);
    const double quotient = dividend * inverse;
    return fma(fma(-divisor, quotient, dividend), inverse, quotient);
}

__device__ inline real sand_fraction(Mix layer) {
    constexpr int TRACE = (1023 - 664) << 20;
    return divide(high_word(layer.sand) < TRACE ? 0 : layer.sand, layer.sand + layer.mud);
}

__device__ inline bool is_sound(Mix layer) { return layer.sand >= 0 && layer.mud >= 0; }
__device__ inline real subsided(real h, real dt, real subsidence) { return fma(-dt, subsidence, h); }

__device__ inline real strip(real& depth, real& thickness, real& sand) {
    const real take = smaller(depth, thickness), freed = take > 0 ? sand * (take / thickness) : 0;
    depth -= take, thickness -= take, sand -= freed;
    return freed;
}

__device__ inline Mix with_uncovered(Mix layer, real depth, real freed) {
    return {layer.sand + freed, layer.mud + larger(depth - freed, 0)};
}

__device__ inline real face_rate(const Constants& c, real face, real drop) { return face * (1 + larger(drop, 0) * c.per_top_layer); }

__device__ inline real rate(const Constants& c, real faces, Mix supply, real subsidence) {
    return faces + ((supply.sand + supply.mud) + larger(subsidence, -subsidence)) * c.per_top_layer;
}

__device__ inline real mixed_diffusivity(real s, real a, real b) { return a * s + b * (1 - s); }

__device__ inline real classic_rise(const Constants& c, real dt, const Cross& h, const Cross& k, Mix supply) {
    const auto face = [&](int axis, real Cross::*n) {
        return or_else((c.half_weights[axis] * (k.center + k.*n)) * (h.*n - h.center), 0);
    };
    return dt * (((face(0, &Cross::west) + face(0, &Cross::east)) + (face(1, &Cross::south) + face(1, &Cross::north))) +
                 (supply.sand + supply.mud));
}

__device__ inline real classic_fraction(const Constants& c, real dt, const Cross& h, const Cross& p, real s, real rise,
                                        real sand_supply) {
    const auto along = [&](int axis, real Cross::*low, real Cross::*high) {
        const real h_low = or_else(h.*low, h.center), h_high = or_else(h.*high, h.center), slope = (h_high - h_low) * real(0.5);
        const real difference = slope > 0 ? or_else(p.*high, p.center) - p.center : p.center - or_else(p.*low, p.center);
        return (difference * slope + p.center * ((h_high - h.center) + (h_low - h.center))) * (c.half_weights[axis] * 2);
    };
    const real transport = along(0, &Cross::west, &Cross::east) + along(1, &Cross::south, &Cross::north);
    return (c.top_layer * s + dt * (transport + sand_supply)) / (c.top_layer + rise);
}
