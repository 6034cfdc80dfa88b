// The strata of one cell. The twin of src/models/sediment/cpu/record.rs.
#pragma once
#include "sediment/scheme.cuh"

// Takes `depth` off the layers, youngest first, and then off the basement. Returns the sand freed.
__device__ inline real erode(const Scheme& s, int open_layer, i64 at, real depth) {
    const i64 field = s.block.plane_size();
    real freed = 0;
    for (int m = open_layer; m >= 0 && depth > 0; m--) {
        real* thickness = s.record + 2 * m * field + at;
        if (*thickness > 0) freed += strip(depth, *thickness, thickness[field]);
    }
    if (depth > 0) {
        s.record[2 * s.layers * field + at] += depth;
        freed += depth * s.input(BASEMENT, at);
    }
    return freed;
}

// Lays down or digs up the rise. Returns the top layer, with what that has uncovered.
__device__ inline Mix remix(const Scheme& s, int open_layer, i64 at, Mix layer, real rise) {
    if (rise < 0) return with_uncovered(layer, -rise, erode(s, open_layer, at, -rise));
    if (rise > 0) {
        real* thickness = s.record + 2 * open_layer * s.block.plane_size() + at;
        *thickness += rise;
        thickness[s.block.plane_size()] += sand_fraction(layer) * rise;
    }
    return layer;
}
