// What the sediment kernels are told. src/models/sediment/cuda.rs fills these structs and defines:
//
//   CLASSIC, RECORD, MARINE_SAND, MARINE_MUD   0 or 1
//   UPDATE, RATE    whether a pass steps the state, and whether it finds the rate of the state that it leaves
//   PILOTED         whether pilot.cu chooses the step, and so keeps its Instant on the card
//   VARYING         a bit for each Given that is stored; the others are one number
//   RIVERS, WARPS   counts
#pragma once
#include "sediment/physics.cuh"

enum Given { SAND, MUD, SEA_SAND, SEA_MUD, SAND_SOURCE, MUD_SOURCE, SUBSIDENCE, BASEMENT, FIRST_H, FIRST_S, GIVEN_COUNT };

// Fixed for the run. A buffer holds fields of `block` one after another.
struct Scheme {
    Block block;
    Tile free_box;  // in local cells; it may reach beyond the block
    int layers;
    Constants c;
    real uniform[GIVEN_COUNT];
    const real* stored[GIVEN_COUNT];
    real* record;  // each layer's thickness and sand, then the erosion of the basement

    __device__ real given(Given field, i64 cell) const { return VARYING >> field & 1 ? stored[field][cell] : uniform[field]; }
    __device__ bool is_free(int i, int j, real h) const {
        return i >= free_box.x0 && i < free_box.x1 && j >= free_box.y0 && j < free_box.y1 && h == h;
    }
};

struct River {
    double from, to;  // in cells along its side
    int axis, index;  // the global layer of cells that it feeds
    Mix supply[2];    // at the start of the step, and at its end
};

// Changes with each step. The host's list of rivers is longer; a launch takes what is declared here.
struct Instant {
    u64 step;
    int layer, is_idle;
    real dt, sea_level[2];
    River rivers[RIVERS ? RIVERS : 1];
};

// The twin of `Findings` in backend.rs.
struct Findings {
    u64 largest_rate, failed_step, failed_cell, left_range;
};

__device__ inline Mix add_rivers(const Scheme& s, const Instant& now, int when, int i, int j, Mix supply) {
    const int x = s.block.x.origin + i, y = s.block.y.origin + j;
    if (!RIVERS || (x > 0 && y > 0 && x < s.block.x.total - 1 && y < s.block.y.total - 1)) return supply;
#pragma unroll
    for (int n = 0; n < RIVERS; n++) {
        const River& river = now.rivers[n];
        const double along = river.axis ? x : y, cover = fmin(river.to, along + 1) - fmax(river.from, along);
        if ((river.axis ? y : x) != river.index || cover <= 0) continue;
        supply = {supply.sand + river.supply[when].sand * real(cover), supply.mud + river.supply[when].mud * real(cover)};
    }
    return supply;
}
