// One step of the classic scheme in one march. The first stage gives the new elevation, and the second the sand
// fraction that follows from it. A cell that is inactive or off the grid has NaN for its elevation.
#include "march.cuh"
#include "sediment/explicit.cuh"

// A lane's last three rows of one value.
struct Column {
    real south = 0, center = 0, north = 0;

    __device__ void push(real value) { south = center, center = north, north = value; }
    __device__ Cross cross() const { return {center, from_west(center), from_east(center), south, north}; }
};

extern "C" __global__ void __launch_bounds__(32, BLOCKS)
    sweep(const real* old_state, real* new_state, const Tile* __restrict__ tiles, Findings* findings, const Scheme s,
          const Passed<Instants> passed) {
    __shared__ Ring<FIELDS> ring;
    const Instant& now = unwrap(passed).of[0];
    if (DT_ON_GPU && now.head.is_idle) return;
    const Tile tile = tiles[blockIdx.x];
    const int i = strip_start(tile) + threadIdx.x;

    // These are the rows that were read last, from the north.
    Cells rows[3][FIELDS] = {};
    const auto input = [&](InputField field, int k) { return s.input(field, rows[k], 0); };
    const auto supply = [&](int k, int j) { return add_influxes(s, now, 0, i, j, {input(SAND_SOURCE, k), input(MUD_SOURCE, k)}); };
    Column h, diffusivity, sand_flow, risen, p;
    real rise = 0;
    march<2, 2, 3>(s.block, tile, ring, fields_of(s, old_state).from, new_state, [&](int j, Cells (&row)[FIELDS]) {
#pragma unroll
        for (int f = 0; f < FIELDS; f++) rows[2][f] = rows[1][f], rows[1][f] = rows[0][f], rows[0][f] = row[f];
        const Mix own = s.diffusivities(now.head.sea_level[0], row[0][0], row, 0);
        h.push(row[0][0]);
        diffusivity.push(mixed_diffusivity(row[1][0], own.sand, own.mud));
        sand_flow.push(own.sand * row[1][0]);

        const real south_rise = rise;
        rise = classic_rise(s.constants, now.head.dt, h.cross(), diffusivity.cross(), supply(1, j - 1));
        risen.push(s.is_free(i, j - 1, h.center, input(FIXED, 1)) ? h.center + rise : h.center);
        p.push(sand_flow.center);

        // The second stage lags two rows behind.
        j -= 2;
        row[0] = rows[2][0], row[1] = rows[2][1];
        const real mixed = classic_fraction(s.constants, now.head.dt, risen.cross(), p.cross(), row[1][0], south_rise, supply(2, j).sand);
        if (!(s.is_free(i, j, h.south, input(FIXED, 2)) && i >= tile.x0 && i < tile.x1 && j >= tile.y0 && j < tile.y1)) return;
        row[0][0] = subsided(risen.center, now.head.dt, input(SUBSIDENCE, 2)), row[1][0] = mixed;
        if (!(s.constants.top_layer + south_rise > 0 && is_finite(row[0][0]) && is_finite(mixed))) report_failure(s, findings, now.head.step, 0, i, j);
        if (mixed < 0 || mixed > 1) findings->left_range = 1;
    });
}
