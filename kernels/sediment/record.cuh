// The strata of one cell. The twin of src/models/sediment/record.rs, which explains how they are kept.
#pragma once
#include "sediment/scheme.cuh"

// Layer m has the number m + 1. The basement has the number 0, the depth cut into it, and its sand fraction.
struct Stratum {
    real thickness, sand;
    unsigned number;
};

__device__ inline Stratum exposed_stratum(const Scheme& s, i64 at) { return {s.field(EXPOSED, 0)[at], s.field(EXPOSED, 1)[at], s.marks[at]}; }

struct Strata {
    const Scheme& s;
    const i64 at;
    // The caller stores its thickness and sand.
    Stratum& top;

    __device__ real& thickness(unsigned number) const { return s.field(RECORD, number ? 2 * number - 2 : 2 * s.layers)[at]; }
    __device__ real& sand(unsigned number) const { return s.field(RECORD, 2 * number - 1)[at]; }
    __device__ real& buried_sand() const { return s.field(EXPOSED, 2)[at]; }
    __device__ unsigned& filled(int word) const { return s.marks[(1 + word) * s.block.plane_size() + at]; }

    __device__ Stratum basement() const { return {thickness(0), s.input(BASEMENT, at), 0}; }

    __device__ void store() const { s.field(EXPOSED, 0)[at] = top.thickness, s.field(EXPOSED, 1)[at] = top.sand; }

    __device__ void write_back() const {
        thickness(top.number) = top.thickness;
        if (top.number) sand(top.number) = top.sand;
    }

    __device__ void cover(const Stratum& stratum) const {
        write_back();
        // No other thread has this cell, but a warp need not wait for an atomic whose result it does not use.
        if (top.number) atomicOr(&filled((top.number - 1) / 32), 1u << (top.number - 1) % 32), atomicAdd(&buried_sand(), top.sand);
        top = stratum, s.marks[at] = top.number;
    }

    __device__ void uncover() const {
        // The basement is the likeliest, so it comes from memory while the bits do.
        const Stratum lowest = basement();
        unsigned number = 0;
        for (int word = (top.number - 1) / 32; word >= 0 && !number; word--) {
            const unsigned bits = filled(word);
            if (!bits) continue;
            const int bit = 31 - __clz(bits);
            number = 32 * word + bit + 1, filled(word) = bits ^ 1u << bit;
        }
        write_back();
        top = number ? Stratum{thickness(number), sand(number), number} : lowest, s.marks[at] = number;
        buried_sand() = number ? not_a_number() : 0;
    }

    __device__ real erode(real depth) const {
        real freed = 0;
        while (top.number && depth > 0) {
            freed += strip(depth, top.thickness, top.sand);
            if (!(top.thickness > 0)) uncover();
        }
        if (depth > 0) top.thickness += depth, freed += depth * top.sand;
        return freed;
    }

    __device__ void deposit(int open_layer, real rise, real fraction) const {
        if (top.number != open_layer + 1) cover({0, 0, unsigned(open_layer + 1)});
        top.thickness += rise, top.sand += fraction * rise;
    }
};

// Lays down or digs up an explicit step's rise. Returns the top layer, with what that has uncovered.
__device__ inline Mix remix(const Strata& strata, int open_layer, Mix layer, real rise) {
    if (rise < 0) return with_uncovered(layer, -rise, strata.erode(-rise));
    if (rise > 0) strata.deposit(open_layer, rise, sand_fraction(layer));
    return layer;
}
