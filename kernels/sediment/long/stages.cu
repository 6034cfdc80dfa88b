// REACH stages of a long step in one march. The twin of src/models/sediment/long/cpu/stages.rs.
#include "march.cuh"
#include "sediment/long/physics.cuh"

constexpr int MAX_STAGES = 4;

struct Stages {
    Stage of[MAX_STAGES];
    int is_first;  // the offsets are then 0, whatever their array holds
};

enum Field { LAST, EARLIER, EAST, NORTH, RISE, FIELDS };

extern "C" __global__ void __launch_bounds__(32, 12)
    take_stages(const Block block, const Tile* __restrict__ tiles, const real* offsets, const real* conductances, const real* rises,
                real* next_offsets, const Stages stages) {
    __shared__ Ring<FIELDS> ring;
    const Tile tile = tiles[blockIdx.x];
    // The first pass ignores the offsets, so it reads what is in the cache anyway.
    const real *last = stages.is_first ? rises : offsets, *earlier = stages.is_first ? rises : offsets + block.plane_size();
    const real* const from[FIELDS] = {last, earlier, conductances, conductances + block.plane_size(), rises};

    // For each stage, the row that it was given last, and what that row passes to the south.
    Cells rows[REACH][FIELDS] = {}, southward[REACH] = {};
    march<2, REACH, 2>(block, tile, ring, from, next_offsets, [&](int, Cells (&row)[FIELDS]) {
        if (stages.is_first) row[LAST] = row[EARLIER] = {};
#pragma unroll
        for (int k = 0; k < REACH; k++) {
            Cells(&own)[FIELDS] = rows[k];
            const real beyond = from_east(own[LAST][0]);
            real westward[CELLS + 1];
#pragma unroll
            for (int i = 0; i < CELLS; i++) westward[i + 1] = own[EAST][i] * ((i + 1 < CELLS ? own[LAST][i + 1] : beyond) - own[LAST][i]);
            westward[0] = from_west(westward[CELLS]);
            Cells finished[FIELDS] = {{}, own[LAST], own[EAST], own[NORTH], own[RISE]};
#pragma unroll
            for (int i = 0; i < CELLS; i++) {
                const real from_north = own[NORTH][i] * (row[LAST][i] - own[LAST][i]);
                const real exchanged = (westward[i + 1] - westward[i]) + (from_north - southward[k][i]);
                finished[LAST][i] = next_offset(stages.of[k], own[RISE][i], exchanged, own[LAST][i], own[EARLIER][i]);
                southward[k][i] = from_north;
            }
#pragma unroll
            for (int f = 0; f < FIELDS; f++) own[f] = row[f], row[f] = finished[f];
        }
    });
}
