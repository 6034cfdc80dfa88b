// The passes of a long step in which cells do not wait for each other. The twin of src/models/sediment/long/cpu/passes.rs.
#pragma once
#include "elementary.cuh"
#include "sediment/long/step.cuh"

constexpr int PASS_WARPS = 8;
constexpr real LARGEST_TERM = 1ull << 52;

// A thread block takes one piece of a row after another, so that it adds to the tally only once.
template <class Visit> __device__ __forceinline__ void for_each_cell(const Scheme& s, const Step& step, const Forcing& forcing, Visit visit) {
    constexpr unsigned PIECE_CELLS = 32 * PASS_WARPS;
    const unsigned across = (s.block.x.cells + PIECE_CELLS - 1) / PIECE_CELLS, pieces = across * s.block.y.cells;
    for (unsigned piece = blockIdx.x; piece < pieces; piece += gridDim.x) {
        const int i = piece % across * PIECE_CELLS + 32 * threadIdx.y + threadIdx.x;
        if (i < s.block.x.cells) visit(Cell{s, step, forcing, i, int(piece / across)});
    }
}

// Numbers that are not negative sort as their bits do, and NaN comes last.
__device__ inline u64 bits_of(real value) { return __double_as_longlong(fabs(value)); }

__device__ inline void raise_across_warp(u64* most, u64 value) {
    value = warp_max(value);
    if (threadIdx.x == 0 && value) atomicMax(most, value);
}

__device__ inline Bank bank(const Cell& c, int at) {
    const Scheme& s = c.s;
    const real h = s.field(STATE, 0)[at];
    return {h, s.field(STATE, 1)[at], s.diffusivities(c.step.sea_level, h, at), {s.input(RIVER_SAND, at), s.input(RIVER_MUD, at)}, RIVERS ? s.field(POWER, 0)[at] : 0};
}

extern "C" __global__ void __launch_bounds__(32 * PASS_WARPS) find_faces(const Scheme s, const Step step, const Forcing forcing) {
    u64 stiffness = 0, largest_rate = 0;
    for_each_cell(s, step, forcing, [&](const Cell& c) {
        const Bank own = bank(c, c.at);
        const bool is_free = c.is(FREE);
        Four conductances, pulls, ratios, rates;
#pragma unroll
        for (int side = 0; side < 4; side++) {
            const Bank other = bank(c, c.beyond(side));
            const Face face = face_between(own, other);
            const real rise = other.h - own.h;
            conductances[side] = rise == rise ? step.dt * (2 * s.constants.half_weights[side / 2]) * face.diffusivity : 0;
            pulls[side] = rise == rise ? conductances[side] * rise : 0, ratios[side] = face.ratio;
            const real bounds = larger(own.diffusivities.sand, own.diffusivities.mud) + larger(other.diffusivities.sand, other.diffusivities.mud);
            rates[side] = rise == rise ? face_rate(s.constants, s.constants.half_weights[side / 2] * bounds, -rise) : 0;
        }
        real rise = not_a_number();
        if (is_free) {
            const Mix supply = c.supply().sediment;
            const real subsidence = c.subsidence();
            rise = step.dt * ((supply.sand + supply.mud) - subsidence) + sum(pulls);
            largest_rate = max(largest_rate, bits_of(rate(s.constants, sum(rates), supply, subsidence)));
            stiffness = max(stiffness, bits_of(sum(conductances)));
        }
        c.own(BUDGET, 0) = rise, c.own(CONDUCTANCE, 0) = conductances[1], c.own(CONDUCTANCE, 1) = conductances[3];
        if (!UNIFORM_RATIO) c.own(RATIO, 0) = ratios[1], c.own(RATIO, 1) = ratios[3];
    });
    raise_across_warp(&forcing.tally->stiffness, stiffness);
    raise_across_warp(&forcing.tally->largest_rate, largest_rate);
}

extern "C" __global__ void __launch_bounds__(32 * PASS_WARPS) move_volume(const Scheme s, const Step step, const Forcing forcing) {
    u64 largest_flow = 0;
    for_each_cell(s, step, forcing, [&](const Cell& c) {
        const real surface = c.own(STATE, 0) + c.own(OFFSET, 0), fraction = c.own(STATE, 1);
        const bool is_free = c.is(FREE);
        Four flux, sizes;
#pragma unroll
        for (int side = 0; side < 4; side++) {
            const real drop = surface - (c.neighbor(STATE, 0, side) + c.neighbor(OFFSET, 0, side));
            const real conductance = c.face(CONDUCTANCE, side);
            flux[side] = conductance != 0 && (is_free || s.kinds[c.beyond(side)] & FREE) ? conductance * drop : 0;
            sizes[side] = fabs(flux[side]);
        }
        const Mix supply = is_free ? c.supply().sediment : Mix{};
        const real supplied = step.dt * (supply.sand + supply.mud), rise = supplied - sum(flux);
        real sand = s.constants.top_layer * fraction + step.dt * supply.sand;
        if (HAS_RECORD && is_free && rise < 0) {
            Stratum top = exposed_stratum(s, c.at);
            const Strata strata = {s, c.at, top};
            sand += strata.erode(-rise);
            strata.store();
        }
        c.own(NEXT, 0) = flux[1], c.own(NEXT, 1) = flux[3], c.own(BUDGET, 0) = rise, c.own(BUDGET, 1) = sand;
        largest_flow = max(largest_flow, bits_of(supplied + sum(sizes)));
    });
    raise_across_warp(&forcing.tally->largest_flow, largest_flow);
}

extern "C" __global__ void __launch_bounds__(32 * PASS_WARPS) finish_step(const Scheme s, const Step step, const Forcing forcing) {
    Tally& tally = *forcing.tally;
    const real per_year = 1 / step.dt;
    u64 largest_gain = 0, sums[2][2] = {};
    const auto add = [&](u64(&limbs)[2], real term) {
        const u64 whole = i64(smaller(term * step.term_scale, LARGEST_TERM));
        limbs[0] += whole >> 32, limbs[1] += unsigned(whole);
    };
    for_each_cell(s, step, forcing, [&](const Cell& c) {
        const real rise = c.own(BUDGET, 0), carried = c.own(BUDGET, 1), old_h = c.own(STATE, 0), old_deposit = c.own(GAINS, 0);
        const Mix before = {c.own(GAINS, 1), c.own(GAINS, 2)};
        Four out;
#pragma unroll
        for (int side = 0; side < 4; side++) out[side] = larger(c.flux(side), 0);
        const real floor = 1e-6 * sum(out) * per_year;
        if (!c.is(FREE)) {
            if (c.is(ACTIVE) && is_finite(rise + carried)) add_exactly(tally.exported[0], carried), add_exactly(tally.exported[1], rise - carried);
            return add(sums[1], floor);
        }
        const real sand = carried + step.dt * c.supply().sediment.sand;
        const Mix gains = {sand * per_year, (rise - sand) * per_year};
        const real h = (old_h + rise) - step.dt * c.subsidence(), deposit = old_deposit + rise;
        if (HAS_RECORD && rise > 0) {
            Stratum top = exposed_stratum(s, c.at);
            const Strata strata = {s, c.at, top};
            strata.deposit(step.layer, rise, c.own(STATE, 1));
            strata.store();
        }
        c.own(STATE, 0) = h, c.own(GAINS, 0) = deposit, c.own(GAINS, 1) = gains.sand, c.own(GAINS, 2) = gains.mud;
        const real size = (fabs(gains.sand) + fabs(gains.mud)) + step.deposit_weight * fabs(deposit);
        add(sums[0], fabs(gains.sand - before.sand) + fabs(gains.mud - before.mud));
        add(sums[1], size + floor);
        largest_gain = max(largest_gain, bits_of(size));
        if (!is_finite(h + size)) atomicMax(&tally.not_failed_cell, ~c.number());
    });
    raise_across_warp(&tally.largest_gain, largest_gain);
#pragma unroll
    for (int n = 0; n < 4; n++) add_across_warp(&tally.sums[n / 2][n % 2], sums[n / 2][n % 2]);
}

extern "C" __global__ void __launch_bounds__(32 * PASS_WARPS) find_power(const Scheme s, const Step step, const Forcing forcing) {
    if (!RIVERS) return;
    u64 undrained_cells = 0, not_undrained_cell = 0;
    for_each_cell(s, step, forcing, [&](const Cell& c) {
        const real h = c.own(STATE, 0), level = c.own(WATER, 0), total = c.own(FLOW, 1);
        real power = 0;
        if (total > 0) {
            const real along_x = c.own(FLOW, 0) * ((c.weight_to(0) + c.weight_to(1)) / total) / step.spacing[1];
            const real along_y = c.own(FLOW, 0) * ((c.weight_to(2) + c.weight_to(3)) / total) / step.spacing[0];
            power = twin::pow(sqrt(along_x * along_x + along_y * along_y), step.exponent) * (1 - wetness(s.constants, larger(level, step.sea_level), h));
        }
        c.own(POWER, 0) = power, c.own(POWER, 1) = !c.is(ACTIVE) ? not_a_number() : is_finite(level) ? level - h : 0;
        if (c.is(ACTIVE) && !is_finite(level)) undrained_cells++, not_undrained_cell = max(not_undrained_cell, ~c.number());
    });
    add_across_warp(&forcing.tally->undrained_cells, undrained_cells);
    raise_across_warp(&forcing.tally->not_undrained_cell, not_undrained_cell);
}
