// What the kernels of explicit steps are told. src/models/sediment/explicit/cuda/layout.rs fills these structs and defines:
//
//   STEPS, RATE     the steps of a pass, and whether it finds the rate of the state that it leaves
//   DT_ON_GPU       whether step_chooser.cu chooses the step, so that Instants are passed by a pointer
//   SUMS_EXPORTS    whether fixed cells add what they gain to GAINS
//   INFLUXES        a count
#pragma once
#include "sediment/scheme.cuh"

constexpr int FIELDS = place_of(BASEMENT);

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

struct Influx {
    double range[2];  // in cells along its side
    int axis, index;  // the global layer of cells that it feeds
    Mix supply[2];    // for the step, and for the rate at its end
};

struct InstantHead {
    u64 step;
    int layer, is_idle;  // an idle step was queued, but is not to be taken
    real dt, sea_level[2];
};

// What changes with each step.
struct Instant {
    InstantHead head;
    Influx influxes[INFLUXES ? INFLUXES : 1];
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

__device__ inline Mix add_influxes(const Scheme& s, const Instant& now, int when, int i, int j, Mix supply) {
    const int x = s.block.x.origin + i, y = s.block.y.origin + j;
    if (!INFLUXES || (x > 0 && y > 0 && x < s.block.x.total - 1 && y < s.block.y.total - 1)) return supply;
#pragma unroll
    for (int n = 0; n < INFLUXES; n++) {
        const Influx& influx = now.influxes[n];
        const double along = influx.axis ? x : y, cover = fmin(influx.range[1], along + 1) - fmax(influx.range[0], along);
        if ((influx.axis ? y : x) != influx.index || cover <= 0) continue;
        supply = {supply.sand + influx.supply[when].sand * real(cover), supply.mud + influx.supply[when].mud * real(cover)};
    }
    return supply;
}
