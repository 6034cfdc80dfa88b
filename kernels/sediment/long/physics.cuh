// One cell's part in a long step. The twin of src/models/sediment/long/physics.rs, which explains each term.
#pragma once
#include "sediment/physics.cuh"

constexpr real MAX_RATIO = 1e6, MIN_RATIO = 1e-6, SAND_TOLERANCE = 1e-13, LEAST_OUTFLOW = 1e-200;
constexpr int MAX_ITERATIONS = 100;

// West, east, south, north.
using Four = real[4];

__device__ inline real sum(const Four& of) { return (of[0] + of[1]) + (of[2] + of[3]); }

struct Bank {
    real h, s;
    Mix diffusivities, river;
    real power;
};

struct Face {
    real diffusivity, ratio;
};

__device__ inline real diffusivity_ratio(Mix k) { return k.mud > 0 ? smaller(larger(k.sand / k.mud, MIN_RATIO), MAX_RATIO) : MAX_RATIO; }

__device__ inline Face face_between(const Bank& one, const Bank& other) {
    const auto upper = [&](real own, real others) { return one.h > other.h ? own : one.h < other.h ? others : (own + others) * 0.5; };
    const real power = upper(one.power, other.power), s = upper(one.s, other.s);
    const Mix k = {((one.diffusivities.sand + other.diffusivities.sand) + (one.river.sand + other.river.sand) * power) * 0.5,
                   ((one.diffusivities.mud + other.diffusivities.mud) + (one.river.mud + other.river.mud) * power) * 0.5};
    return {mixed_diffusivity(s, k.sand, k.mud), diffusivity_ratio(k)};
}

struct Stage {
    real of_rise, of_pull, of_last, of_earlier;
};

__device__ inline real next_offset(const Stage& stage, real rise, real exchanged, real last, real earlier) {
    const real offset = stage.of_last * (last + stage.of_pull * (stage.of_rise * rise + exchanged)) - stage.of_earlier * earlier;
    return rise == rise ? offset : 0;
}

struct SandBudget {
    real room, sand, bulk;
    Four flux, ratio, upstream, relays;
};

struct Sorted {
    real fraction, relay, gain;
};

__device__ inline real spread(real ratio, real x) { return divide(1, ratio * x + (1 - x)); }

struct Quotient {
    real dividend, divisor;
};

__device__ inline Quotient quadratic_root(real room, real sand, real outflow, real of_sand, real of_mud) {
    const real a = room * (of_sand - of_mud), b = (room * of_mud + outflow * of_sand) - sand * (of_sand - of_mud), c = sand * of_mud;
    const real root = sqrt(larger(b * b + 4 * (a * c), 0));
    return b > 0 ? Quotient{2 * c, b + root} : Quotient{root - b, 2 * a};
}

__device__ __forceinline__ Sorted sort_sand_evenly(const SandBudget& cell, real ratio, real s, bool is_free) {
    Four out, in;
#pragma unroll
    for (int n = 0; n < 4; n++) out[n] = cell.flux[n] > 0 ? cell.flux[n] : 0, in[n] = cell.flux[n] < 0 ? -cell.flux[n] * cell.relays[n] : 0;
    const real outflow = sum(out), received = sum(in), sand = cell.sand + received;
    const bool drains = outflow > LEAST_OUTFLOW;
    const real per_outflow = divide(1, drains ? outflow : 1), old_share = ratio * s * spread(ratio, s);
    const bool is_kept = !is_free || fabs((sand - cell.room * s) - outflow * old_share) <= SAND_TOLERANCE * (cell.bulk + outflow);
    Quotient root = quadratic_root(cell.room, sand, outflow, ratio, 1);
    if (!drains) root = {sand, cell.room};
    const real x = is_kept ? s : smaller(larger(root.dividend / root.divisor, 0), 1);
    const real share = is_free && drains && !(is_kept && s == 1) ? (sand - cell.room * x) * per_outflow : old_share;
    return {x, share, received - outflow * share};
}

__device__ __forceinline__ Sorted sort_sand(const SandBudget& cell, real s, bool is_free) {
    Four out, spreads, in;
#pragma unroll
    for (int n = 0; n < 4; n++) {
        const real x = cell.flux[n] < 0 ? cell.upstream[n] : s;
        out[n] = larger(cell.flux[n], 0), spreads[n] = spread(cell.ratio[n], x);
        in[n] = cell.flux[n] < 0 ? -cell.flux[n] * (cell.ratio[n] * x * spreads[n] + cell.relays[n]) : 0;
    }
    const real outflow = sum(out), received = sum(in), sand = cell.sand + received;
    const real tolerance = SAND_TOLERANCE * (cell.bulk + outflow);
    real x = s, low = 0, high = 1, sent, left;
    for (int iteration = 0;; iteration++) {
        Four of_mud, of_sand, slopes;
#pragma unroll
        for (int n = 0; n < 4; n++) of_mud[n] = out[n] * spreads[n], of_sand[n] = of_mud[n] * cell.ratio[n], slopes[n] = of_sand[n] * spreads[n];
        sent = sum(of_sand) * x, left = (sand - cell.room * x) - sent;
        if (!is_free || !(fabs(left) > tolerance) || iteration == MAX_ITERATIONS) break;
        (left > 0 ? low : high) = x;
        const bool is_first = iteration == 0 && outflow > 0;
        const Quotient move = is_first ? quadratic_root(cell.room, sand, outflow, sum(of_sand), sum(of_mud)) : Quotient{left, cell.room + sum(slopes)};
        real next = (is_first ? 0 : x) + move.dividend / move.divisor;
        if (iteration > 0 && next == x) break;
        if (!(next > low && next < high)) next = (low + high) * 0.5;
        if (!(next > low && next < high)) break;
        x = next;
#pragma unroll
        for (int n = 0; n < 4; n++) spreads[n] = spread(cell.ratio[n], x);
    }
    const bool passes_on = is_free && x < 1 && outflow > LEAST_OUTFLOW && left != 0;
    return {x, passes_on ? left / outflow : 0, received - (passes_on ? sent + left : sent)};
}

struct Pond {
    real level, distance;
};

__device__ inline real drain_weight(real weight, Pond from, Pond to) {
    if (!is_finite(from.level)) return 0;
    if (from.distance == 0) return weight * larger(from.level - to.level, 0);
    return to.level == from.level && to.distance < from.distance ? weight : 0;
}
