// Fields that are computed from the state for output. The twin of `derive` in src/models/sediment/cpu.rs.
#include "sediment/scheme.cuh"

enum Derived : int { DEPOSIT, SAND_DEPOSIT, LAYER_FRACTION };

extern "C" __global__ void derive(const real* state, real* result, const Scheme s, Derived kind, int layer, double time) {
    const Block& b = s.block;
    const i64 cell = i64(blockIdx.x) * blockDim.x + threadIdx.x, field = b.plane_size();
    if (cell >= i64(b.x.cells) * b.y.cells) return;
    const int i = cell % b.x.cells, j = cell / b.x.cells;
    const i64 at = b.row_start(j, 0) + b.x.halo + i;
    const real h = state[at], nothing = not_a_number();

    real value = 0;
    if (kind == LAYER_FRACTION) {
        const real thickness = s.record[2 * layer * field + at];
        value = thickness > 0 ? smaller(larger(s.record[(2 * layer + 1) * field + at] / thickness, 0), 1) : nothing;
    } else if (s.is_free(i, j, h) && kind == DEPOSIT) {
        value = (double(h) - s.input(INITIAL_H, at)) + s.input(SUBSIDENCE, at) * time;
    } else if (s.is_free(i, j, h)) {
        double sand = s.constants.top_layer * (double(state[field + at]) - s.input(INITIAL_S, at));
        for (int m = 0; m < s.layers; m++) sand += s.record[(2 * m + 1) * field + at];
        value = sand - double(s.record[2 * s.layers * field + at]) * s.input(BASEMENT, at);
    }
    result[at] = h == h ? value : nothing;
}
