// What the sediment kernels are told. src/models/sediment/cuda/layout.rs fills these structs and defines:
//
//   RECORD, MARINE_SAND, MARINE_MUD, SOURCES, SUBSIDES, FIXED_SIDES   whether the case has them
//   STEPS, RATE     the steps of a pass, and whether it finds the rate of the state that it leaves
//   DT_ON_GPU       whether step_chooser.cu chooses the step, so that Instants are passed by a pointer
//   VARYING         a bit for each InputField that is stored; the others are one number
//   RIVERS          a count
#pragma once
#include "sediment/physics.cuh"

enum InputField { SAND, MUD, SEA_SAND, SEA_MUD, SAND_SOURCE, MUD_SOURCE, SUBSIDENCE, BASEMENT, INITIAL_H, INITIAL_S, INPUT_COUNT };

// A march's row has the elevation, the sand fraction, and then the input fields that vary.
__device__ constexpr int place_of(int field) {
    int place = 2;
    for (int earlier = 0; earlier < INPUT_COUNT; earlier++) place += earlier < field && VARYING >> earlier & 1;
    return place;
}
constexpr int FIELDS = place_of(BASEMENT);

// Fixed for the run. A buffer holds fields of `block` one after another.
struct Scheme {
    Block block;
    Tile free_box;  // in local cells; it may reach beyond the block
    int layers;
    Constants constants;
    real uniform[INPUT_COUNT];
    const real* stored[INPUT_COUNT];
    real* record;  // each layer's thickness and sand, then the erosion of the basement

    __device__ real input(InputField field, i64 cell) const { return VARYING >> field & 1 ? stored[field][cell] : uniform[field]; }
    template <class Row> __device__ real input(InputField field, const Row* row, int i) const {
        return VARYING >> field & 1 ? row[place_of(field)][i] : uniform[field];
    }
    template <class Row> __device__ Mix diffusivities(const Row* row, int i, real sea_level, real h) const {
        const real wet = wetness(constants, sea_level, h), sand = input(SAND, row, i), mud = input(MUD, row, i);
        return {MARINE_SAND ? blend(sand, input(SEA_SAND, row, i), wet) : sand, MARINE_MUD ? blend(mud, input(SEA_MUD, row, i), wet) : mud};
    }
    __device__ bool is_unfixed(int i, int j) const { return i >= free_box.x0 && i < free_box.x1 && j >= free_box.y0 && j < free_box.y1; }
    __device__ bool is_free(int i, int j, real h) const { return is_unfixed(i, j) && h == h; }
};

struct Fields {
    const real* from[FIELDS];
};

__device__ inline Fields fields_of(const Scheme& s, const real* state) {
    Fields fields = {{state, state + s.block.plane_size()}};
#pragma unroll
    for (int field = 0; field < BASEMENT; field++)
        if (VARYING >> field & 1) fields.from[place_of(field)] = s.stored[field];
    return fields;
}

struct River {
    double range[2];  // in cells along its side
    int axis, index;  // the global layer of cells that it feeds
    Mix supply[2];    // at the start of the step, and at its end
};

struct InstantHead {
    u64 step;
    int layer, is_idle;  // an idle step was queued, but is not to be taken
    real dt, sea_level[2];
};

// What changes with each step.
struct Instant {
    InstantHead head;
    River rivers[RIVERS ? RIVERS : 1];
};

struct Instants {
    Instant of[STEPS ? STEPS : 1];
};

#if DT_ON_GPU
template <class T> using Passed = const T* __restrict__;
template <class T> __device__ const T& unwrap(const T* passed) { return *passed; }
#else
template <class T> using Passed = T;
template <class T> __device__ const T& unwrap(const T& passed) { return passed; }
#endif

struct Findings {
    u64 largest_rate, failure[2], left_range;
};

// Keeps the first pass that failed, and its first stage and cell that did.
__device__ inline void report_failure(const Scheme& s, Findings* findings, u64 steps_done, int stage, int i, int j) {
    const Block& b = s.block;
    if (atomicMin(&findings->failure[0], steps_done + 1) > steps_done)
        atomicMin(&findings->failure[1], u64(stage) << 56 | (u64(b.y.origin + j) * b.x.total + b.x.origin + i));
}

__device__ inline Mix add_rivers(const Scheme& s, const Instant& now, int when, int i, int j, Mix supply) {
    const int x = s.block.x.origin + i, y = s.block.y.origin + j;
    if (!RIVERS || (x > 0 && y > 0 && x < s.block.x.total - 1 && y < s.block.y.total - 1)) return supply;
#pragma unroll
    for (int n = 0; n < RIVERS; n++) {
        const River& river = now.rivers[n];
        const double along = river.axis ? x : y, cover = fmin(river.range[1], along + 1) - fmax(river.range[0], along);
        if ((river.axis ? y : x) != river.index || cover <= 0) continue;
        supply = {supply.sand + river.supply[when].sand * real(cover), supply.mud + river.supply[when].mud * real(cover)};
    }
    return supply;
}
