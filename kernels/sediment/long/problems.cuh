// What sweeps solve. The twin of src/models/sediment/long/cpu/problems.rs, which explains each.
#pragma once
#include "sediment/long/step.cuh"

// Bit n stands for side n.
using Sides = unsigned;

struct Start {
    bool is_due;
    Sides awaited;
};

template <class Test> __device__ __forceinline__ Sides sides_where(Test test) {
    Sides sides = 0;
#pragma unroll
    for (int side = 0; side < 4; side++) sides |= Sides(test(side)) << side;
    return sides;
}

__device__ inline real infinity() { return __longlong_as_double(0x7FFll << 52); }
__device__ inline real least(const Four& of) { return smaller(smaller(of[0], of[1]), smaller(of[2], of[3])); }

struct Sand {
    static constexpr bool RELAXES = false;

    __device__ static Start start(const Cell& c) { return {c.is(ACTIVE), sides_where([&](int side) { return c.flux(side) < 0; })}; }

    __device__ __forceinline__ static Sides solve(const Cell& c) {
        const real rise = c.own(BUDGET, 0), top_layer = c.s.constants.top_layer, fraction = c.own(STATE, 1);
        SandBudget cell = {top_layer + (HAS_RECORD ? larger(rise, 0) : rise), c.own(BUDGET, 1), top_layer + fabs(rise)};
        const bool is_free = c.is(FREE);
#pragma unroll
        for (int side = 0; side < 4; side++) {
            cell.flux[side] = c.flux(side);
            // Loading what may not be needed is quicker than waiting for the flux.
            cell.relays[side] = c.neighbor(RELAY, 0, side);
            if (UNIFORM_RATIO) continue;
            const real ratio = c.face(RATIO, side);
            cell.ratio[side] = cell.flux[side] != 0 ? ratio : 1, cell.upstream[side] = c.neighbor(STATE, 1, side);
        }
        const Sorted sorted = UNIFORM_RATIO ? sort_sand_evenly(cell, c.step.ratio, fraction, is_free) : sort_sand(cell, fraction, is_free);
        c.own(STATE, 1) = sorted.fraction, c.own(RELAY, 0) = sorted.relay, c.own(BUDGET, 1) = sorted.gain;
        return sides_where([&](int side) { return cell.flux[side] > 0; });
    }
};

struct Level {
    static constexpr bool RELAXES = true;

    __device__ static Start start(const Cell& c) {
        const bool is_sink = c.is_sink(c.at);
        c.own(WATER, 0) = is_sink ? c.own(STATE, 0) : infinity();
        return {!is_sink && sides_where([&](int side) { return c.is_sink(c.beyond(side)); }), 0};
    }

    __device__ static Sides solve(const Cell& c) {
        const Four around = {c.neighbor(WATER, 0, 0), c.neighbor(WATER, 0, 1), c.neighbor(WATER, 0, 2), c.neighbor(WATER, 0, 3)};
        const real level = larger(least(around), c.own(STATE, 0));
        if (!(level < c.own(WATER, 0))) return 0;
        c.own(WATER, 0) = level;
        return sides_where([&](int side) { return around[side] > level; });
    }
};

struct Distance {
    static constexpr bool RELAXES = true;

    __device__ static Start start(const Cell& c) {
        const real level = c.own(WATER, 0);
        const bool is_flat = is_finite(level) && !c.is_sink(c.at) && !sides_where([&](int side) { return c.neighbor(WATER, 0, side) < level; });
        c.own(WATER, 1) = is_flat ? infinity() : 0;
        return {is_flat, 0};
    }

    __device__ static Sides solve(const Cell& c) {
        const Pond own = c.pond(c.at);
        const Sides level = sides_where([&](int side) { return c.neighbor(WATER, 0, side) == own.level; });
        Four around;
#pragma unroll
        for (int side = 0; side < 4; side++) around[side] = level >> side & 1 ? c.neighbor(WATER, 1, side) : infinity();
        const real distance = least(around) + 1;
        if (!(distance < own.distance)) return 0;
        c.own(WATER, 1) = distance;
        return level & sides_where([&](int side) { return around[side] > distance + 1; });
    }
};

struct Discharge {
    static constexpr bool RELAXES = false;

    __device__ static Start start(const Cell& c) {
        if (!c.is(ACTIVE)) c.own(FLOW, 0) = not_a_number();
        return {c.is(ACTIVE), sides_where([&](int side) { return c.weight_from(side) > 0; })};
    }

    __device__ static Sides solve(const Cell& c) {
        Four received, weights;
#pragma unroll
        for (int side = 0; side < 4; side++) {
            const real weight = c.weight_from(side), total = weight > 0 ? c.neighbor(FLOW, 1, side) : 0;
            received[side] = total > 0 ? c.neighbor(FLOW, 0, side) * (weight / total) : 0;
            weights[side] = c.weight_to(side);
        }
        const real own = c.is(FREE) && is_finite(c.own(WATER, 0)) ? c.supply().water * (c.step.spacing[0] * c.step.spacing[1]) : 0;
        c.own(FLOW, 0) = own + sum(received), c.own(FLOW, 1) = c.is_sink(c.at) ? 0 : sum(weights);
        return sides_where([&](int side) { return weights[side] > 0; });
    }
};
