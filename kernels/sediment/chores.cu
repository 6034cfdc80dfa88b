// What is done to each cell between steps. The twin of src/models/sediment/chores/cpu.rs.
#include "sediment/record.cuh"

enum Chore : int { DEPOSIT, EXPORTED, SAND_DEPOSIT, LAYER_FRACTION, CLEAR, WRITE_BACK, REBUILD };

__device__ inline void rebuild(const Strata& strata) {
    const Scheme& s = strata.s;
    for (int word = 0; 32 * word < s.layers; word++) strata.filled(word) = 0;
    strata.top = strata.basement(), s.marks[strata.at] = 0, strata.buried_sand() = 0;
    for (unsigned number = 1; number <= s.layers; number++)
        if (strata.thickness(number) > 0) strata.cover({strata.thickness(number), strata.sand(number), number});
    strata.store();
}

__device__ inline real sand_gained(const Strata& strata) {
    const auto& [s, at, top] = strata;
    if (strata.buried_sand() != strata.buried_sand()) {
        real sum = 0;
        for (unsigned number = 1; number < top.number; number++) sum += strata.sand(number);
        strata.buried_sand() = sum;
    }
    const real on_top = s.constants.top_layer * (s.field(STATE, 1)[at] - s.input(INITIAL_S, at));
    const Stratum basement = top.number ? strata.basement() : top;
    return ((on_top + strata.buried_sand()) + (top.number ? top.sand : 0)) - basement.thickness * basement.sand;
}

extern "C" __global__ void do_chore(const Scheme s, Chore chore, int layer, double time, int gain_fields) {
    const Block& b = s.block;
    const i64 cell = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (cell >= i64(b.x.cells) * b.y.cells) return;
    const int i = cell % b.x.cells, j = cell / b.x.cells;
    const i64 at = s.place(i, j);
    const real h = s.field(STATE, 0)[at], nothing = not_a_number(), zero = h == h ? 0 : nothing;
    const bool is_free = s.is_free(i, j, h, s.input(FIXED, at));
    Stratum top = HAS_RECORD && chore != DEPOSIT ? exposed_stratum(s, at) : Stratum{};
    const Strata strata = {s, at, top};
    real& result = s.field(NEXT, 0)[at];

    if (chore == DEPOSIT) s.field(gain_fields ? GAINS : NEXT, 0)[at] = is_free ? (h - s.input(INITIAL_H, at)) + s.input(SUBSIDENCE, at) * time : zero;
    if (chore == EXPORTED) result = is_free ? 0 : s.field(GAINS, 1 + layer)[at];
    if (chore == CLEAR)
        for (int n = 0; n < gain_fields; n++) s.field(GAINS, n)[at] = zero;
    if (!HAS_RECORD) return;
    if (chore == SAND_DEPOSIT) result = is_free ? sand_gained(strata) : zero;
    if (chore == LAYER_FRACTION) {
        const real thickness = strata.thickness(layer + 1);
        result = thickness > 0 ? smaller(larger(strata.sand(layer + 1) / thickness, 0), 1) : nothing;
    }
    if (chore == CLEAR)
        for (int n = 0; n <= 2 * s.layers; n++) s.field(RECORD, n)[at] = zero;
    if (chore == WRITE_BACK) strata.write_back();
    if (chore == CLEAR || chore == REBUILD) rebuild(strata);
}
