// What the kernels of a long step are told. src/models/sediment/long/cuda.rs fills these structs and defines:
//
//   RIVERS          whether the case has them
//   UNIFORM_RATIO   whether every face has the same ratio, which is then not stored
#pragma once
#include "exact_sum.cuh"
#include "sediment/long/physics.cuh"
#include "sediment/record.cuh"
#include "warp.cuh"

// src/models/sediment/long/kernels.rs explains these.
struct Step {
    real dt, sea_level, rain_factor, deposit_weight, term_scale, ratio, exponent, transition_depth, spacing[2], drain_weights[2];
    int layer, inlets, tectonics;
};

struct Inlet {
    real cells[2][2];
    Mix supply;
    real water;
};

struct Tally {
    u64 stiffness, largest_rate, largest_flow, largest_gain, latest_round, not_failed_cell, undrained_cells, not_undrained_cell;
    u64 sums[2][2], exported[2][EXACT_SUM_WORDS];
};

struct Forcing {
    const Inlet* inlets;
    const real* factors;
    Tally* tally;
};

struct Supply {
    Mix sediment;
    real water;
};

// A cell of the block, with all that is known of the step.
struct Cell {
    const Scheme& s;
    const Step& step;
    const Forcing& forcing;
    const int i, j;
    // The host checks that a field has fewer than 2^31 values.
    const int at = (j + s.block.y.halo) * s.block.x.stored() + (i + s.block.x.halo);

    // West, east, south, north.
    __device__ int beyond(int side) const { return at + (side % 2 ? 1 : -1) * (side / 2 ? s.block.x.stored() : 1); }
    __device__ real& own(Array array, int index) const { return s.field(array, index)[at]; }
    __device__ real neighbor(Array array, int index, int side) const { return s.field(array, index)[beyond(side)]; }
    // Of an array that holds the east and the north faces.
    __device__ real face(Array array, int side) const { return s.field(array, side / 2)[side % 2 ? at : beyond(side)]; }
    __device__ real flux(int side) const { return side % 2 ? face(NEXT, side) : -face(NEXT, side); }
    __device__ u64 number() const { return u64(s.block.y.origin + j) * s.block.x.total + s.block.x.origin + i; }
    __device__ bool is(unsigned char kind) const { return s.kinds[at] & kind; }

    // Of a free cell.
    __device__ Supply supply() const {
        Supply all = {{s.input(SAND_SOURCE, at), s.input(MUD_SOURCE, at)}, s.input(RAIN, at) * step.rain_factor};
        if (!is(FED)) return all;
        const real x = s.block.x.origin + i, y = s.block.y.origin + j;
        for (int n = 0; n < step.inlets; n++) {
            const Inlet& inlet = forcing.inlets[n];
            const auto overlap = [](const real(&range)[2], real start) { return larger(smaller(range[1], start + 1) - larger(range[0], start), 0); };
            const real cover = overlap(inlet.cells[0], x) * overlap(inlet.cells[1], y);
            all = {{all.sediment.sand + inlet.supply.sand * cover, all.sediment.mud + inlet.supply.mud * cover}, all.water + inlet.water * cover};
        }
        return all;
    }

    __device__ real subsidence() const {
        real rate = s.input(SUBSIDENCE, at);
        for (int n = 0; n < step.tectonics; n++) rate += own(TECTONICS, n) * forcing.factors[n];
        return rate;
    }

    __device__ bool is_sink(int place) const {
        return s.kinds[place] & ACTIVE && (!(s.kinds[place] & FREE) || s.field(STATE, 0)[place] <= step.sea_level - step.transition_depth);
    }

    __device__ Pond pond(int place) const { return {s.field(WATER, 0)[place], s.field(WATER, 1)[place]}; }
    __device__ real weight_to(int side) const { return drain_weight(step.drain_weights[side / 2], pond(at), pond(beyond(side))); }
    __device__ real weight_from(int side) const { return drain_weight(step.drain_weights[side / 2], pond(beyond(side)), pond(at)); }
};
