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

__device__ inline Mix face_gain(real half_weight, real rise, real s, real other_s, real a_sum, real b_sum) {
    rise = or_else(rise, 0);
    const real upstream = rise > 0 ? other_s : s;
    return {(half_weight * a_sum) * (upstream * rise), (half_weight * b_sum) * ((1 - upstream) * rise)};
}

__device__ inline Mix gain(const Constants& c, real dt, const Cross& h, const Cross& s, const Cross& a, const Cross& b,
                           Mix supply) {
    const auto face = [&](int axis, real Cross::*n) {
        return face_gain(c.half_weights[axis], h.*n - h.center, s.center, s.*n, a.center + a.*n, b.center + b.*n);
    };
    const Mix w = face(0, &Cross::west), e = face(0, &Cross::east), so = face(1, &Cross::south), n = face(1, &Cross::north);
    return {dt * (((w.sand + e.sand) + (so.sand + n.sand)) + supply.sand),
            dt * (((w.mud + e.mud) + (so.mud + n.mud)) + supply.mud)};
}

__device__ inline Mix top_layer(const Constants& c, real s, Mix gain) {
    return {c.top_layer * s + gain.sand, c.top_layer * (1 - s) + gain.mud};
}

__device__ inline real sand_fraction(Mix layer) { return layer.sand / (layer.sand + layer.mud); }
__device__ inline bool is_sound(Mix layer) { return layer.sand >= 0 && layer.mud >= 0; }
__device__ inline real subsided(real h, real dt, real subsidence) { return h - dt * subsidence; }

__device__ inline real strip(real& depth, real& thickness, real& sand) {
    const real take = smaller(depth, thickness), freed = take > 0 ? sand * (take / thickness) : 0;
    depth -= take, thickness -= take, sand -= freed;
    return freed;
}

__device__ inline Mix with_uncovered(Mix layer, real depth, real freed) {
    return {layer.sand + freed, layer.mud + larger(depth - freed, 0)};
}

__device__ inline real rate(const Constants& c, const Cross& h, const Cross& k, Mix supply, real subsidence) {
    const auto face = [&](int axis, real Cross::*n) {
        const real drop = h.center - h.*n;
        return drop != drop ? 0 : (c.half_weights[axis] * (k.center + k.*n)) * (1 + larger(drop, 0) * c.per_top_layer);
    };
    return ((face(0, &Cross::west) + face(0, &Cross::east)) + (face(1, &Cross::south) + face(1, &Cross::north))) +
           ((supply.sand + supply.mud) + larger(subsidence, -subsidence)) * c.per_top_layer;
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
