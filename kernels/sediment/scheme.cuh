// What all sediment kernels are told. src/models/sediment/gpu_lattice.rs fills the struct and defines:
//
//   HAS_RECORD, MARINE_SAND, MARINE_MUD, SOURCES, SUBSIDES, FIXED_SIDES   whether the case has them
//   VARYING         a bit for each InputField that is stored; the others are one number
#pragma once
#include "sediment/physics.cuh"

enum InputField {
    SAND, MUD, SEA_SAND, SEA_MUD, SAND_SOURCE, MUD_SOURCE, SUBSIDENCE, FIXED, BASEMENT, INITIAL_H, INITIAL_S,
    RIVER_SAND, RIVER_MUD, RAIN, INPUT_COUNT
};

// src/models/sediment/fields.rs says what these hold.
enum Array {
    STATE, NEXT, RECORD, EXPOSED, GAINS, TECTONICS, CONDUCTANCE, RATIO, OFFSET, NEXT_OFFSET, BUDGET, RELAY,
    WATER, FLOW, POWER, ARRAY_COUNT
};
constexpr unsigned char ACTIVE = 1, FREE = 2, FED = 4;

// A march's row has the elevation, the sand fraction, and then the input fields that vary.
__device__ constexpr int place_of(int field) {
    int place = 2;
    for (int earlier = 0; earlier < INPUT_COUNT; earlier++) place += earlier < field && VARYING >> earlier & 1;
    return place;
}

struct Scheme {
    Block block;
    Tile free_box;  // in local cells; it may reach beyond the block
    int layers;
    Constants constants;
    real uniform[INPUT_COUNT];
    const real* stored[INPUT_COUNT];
    real* arrays[ARRAY_COUNT];
    unsigned* marks;
    const unsigned char* kinds;

    __device__ i64 place(int i, int j) const { return i64(j + block.y.halo) * block.x.stored() + (i + block.x.halo); }
    __device__ real* field(Array array, int index) const { return arrays[array] + index * block.plane_size(); }
    __device__ real input(InputField field, i64 cell) const { return VARYING >> field & 1 ? stored[field][cell] : uniform[field]; }
    template <class Row> __device__ real input(InputField field, const Row* row, int i) const {
        return VARYING >> field & 1 ? row[place_of(field)][i] : uniform[field];
    }
    // `cell` is a place, or a march's row and a column in it.
    template <class... Cell> __device__ Mix diffusivities(real sea_level, real h, Cell... cell) const {
        const real wet = wetness(constants, sea_level, h), sand = input(SAND, cell...), mud = input(MUD, cell...);
        return {MARINE_SAND ? blend(sand, input(SEA_SAND, cell...), wet) : sand, MARINE_MUD ? blend(mud, input(SEA_MUD, cell...), wet) : mud};
    }
    // `mark` is the cell's value of FIXED.
    __device__ static bool is_unmarked(real mark) { return !(VARYING >> FIXED & 1) || mark == 0; }
    __device__ bool is_in_free_box(int i, int j) const { return i >= free_box.x0 && i < free_box.x1 && j >= free_box.y0 && j < free_box.y1; }
    __device__ bool is_free(int i, int j, real h, real mark) const { return is_in_free_box(i, j) && is_unmarked(mark) && h == h; }
};
