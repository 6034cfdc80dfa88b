// One time step in one pass over memory.
//
// A warp owns a strip of up to 28 columns and marches north, a lane to a column; two lanes at each
// end only supply neighbors. Row j of the old state completes row j-1 of the new elevation. Where
// there is a second stage, that completes row j-2 of it: the classic scheme's sand fraction, or the
// rate that bounds the next step. A cell that is inactive or off the grid has NaN for its elevation.
#include "sediment/scheme.cuh"

constexpr bool TWO_STAGES = RATE || CLASSIC;
// Whether the rate is that of the step's end.
constexpr bool LATER = RATE && (UPDATE || PILOTED);
constexpr int REACH = UPDATE && TWO_STAGES ? 2 : 1;

// Rows in flight. The march is unrolled as often, so that they need not move between registers. A
// second stage leaves no registers for that, and gains more from a further thread block.
constexpr int AHEAD = TWO_STAGES ? 1 : 3;
constexpr bool IS_LEAN = !RECORD && (VARYING & ((1 << BASEMENT) - 1)) >> SEA_SAND == 0;
constexpr int BLOCKS = !IS_LEAN ? 3 : TWO_STAGES ? 6 : 5;

// A lane's last three rows of one value.
struct Column {
    real south = 0, center = 0, north = 0;

    __device__ void push(real value) { south = center, center = north, north = value; }
    __device__ Cross cross() const {
        return {center, __shfl_up_sync(WHOLE_WARP, center, 1), __shfl_down_sync(WHOLE_WARP, center, 1), south, north};
    }
};

struct Cell {
    real h, s;
    Mix land, marine, source;
    real subsidence;

    __device__ Mix diffusivities(const Constants& c, real sea_level, real elevation) const {
        const real wet = wetness(c, sea_level, elevation);
        return {MARINE_SAND ? blend(land.sand, marine.sand, wet) : land.sand, MARINE_MUD ? blend(land.mud, marine.mud, wet) : land.mud};
    }
};

__device__ inline Cell load(const Scheme& s, const real* __restrict__ state, i64 at) {
    return {state[at],
            state[s.block.plane_size() + at],
            {s.given(SAND, at), s.given(MUD, at)},
            {s.given(SEA_SAND, at), s.given(SEA_MUD, at)},
            {s.given(SAND_SOURCE, at), s.given(MUD_SOURCE, at)},
            s.given(SUBSIDENCE, at)};
}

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
        freed += depth * s.given(BASEMENT, at);
    }
    return freed;
}

// The conservative scheme's new sand fraction; NaN if the top layer has run out.
__device__ inline real remix(const Scheme& s, const Instant& now, i64 at, real fraction, Mix gained) {
    const real rise = gained.sand + gained.mud;
    Mix layer = top_layer(s.c, fraction, gained);
    if (RECORD && rise < 0) layer = with_uncovered(layer, -rise, erode(s, now.layer, at, -rise));
    fraction = sand_fraction(layer);
    if (RECORD && rise > 0) {
        real* thickness = s.record + 2 * now.layer * s.block.plane_size() + at;
        *thickness += rise;
        thickness[s.block.plane_size()] += fraction * rise;
    }
    return is_sound(layer) ? fraction : real(__int_as_float(0x7FC00000));
}

#if PILOTED
using GivenInstant = const Instant* __restrict__;
__device__ inline const Instant& instant(GivenInstant given) { return *given; }
#else
using GivenInstant = Instant;
__device__ inline const Instant& instant(const GivenInstant& given) { return given; }
#endif

extern "C" __global__ void __launch_bounds__(32 * WARPS, BLOCKS)
    sweep(const real* __restrict__ old_state, real* __restrict__ new_state, const Tile* __restrict__ tiles,
          unsigned tile_count, Findings* findings, const Scheme s, const GivenInstant given) {
    const Instant& now = instant(given);
    if (PILOTED && now.is_idle) return;
    // The shuffle tells the compiler that a warp stays together.
    const unsigned index = blockIdx.x * WARPS + __shfl_sync(WHOLE_WARP, threadIdx.y, 0);
    if (index >= tile_count) return;
    const Tile tile = tiles[index];
    const Block& b = s.block;
    const int i = tile.x0 - 2 + threadIdx.x, end = tile.y1 + REACH;
    const bool owns_column = i >= tile.x0 && i < tile.x1;
    const i64 pitch = b.x.stored(), column = b.y.halo * pitch + b.x.halo + clamp(i, tile.x0 - REACH, tile.x1 + REACH - 1);

    const auto store = [&](int j, const Cell& old, bool free, real h, real fraction) {
        new_state[column + j * pitch] = free ? h : old.h;
        new_state[b.plane_size() + column + j * pitch] = free ? fraction : old.s;
        if (free && !(is_finite(h) && is_finite(fraction)) && atomicMin(&findings->failed_step, now.step + 1) > now.step)
            atomicMin(&findings->failed_cell, u64(b.y.origin + j) * b.x.total + b.x.origin + i);
        if (CLASSIC && free && (fraction < 0 || fraction > 1)) findings->left_range = 1;
    };

    Column h, fraction, a, mud, second_h, second;
    Cell ahead[AHEAD];
#pragma unroll
    for (int n = 0; n < AHEAD; n++) ahead[n] = load(s, old_state, column + min(tile.y0 - REACH + n, end - 1) * pitch);
    // Starting from a loaded cell keeps uniform fields out of the registers.
    Cell north = ahead[0], middle = north, south = north;
    real rise = 0, largest_rate = 0;
#pragma unroll AHEAD
    for (int row = tile.y0 - REACH; row < end + !UPDATE; row++) {
        south = middle, middle = north, north = ahead[0];
#pragma unroll
        for (int n = 1; n < AHEAD; n++) ahead[n - 1] = ahead[n];
        ahead[AHEAD - 1] = load(s, old_state, column + min(row + AHEAD, end - 1) * pitch);
        const Mix k = north.diffusivities(s.c, now.sea_level[0], north.h);
        h.push(north.h), fraction.push(north.s), mud.push(k.mud);
        a.push(CLASSIC ? mixed_diffusivity(north.s, k.sand, k.mud) : k.sand);

        int j = row - 1;
        bool free = s.is_free(i, j, middle.h);
        const Mix supply = add_rivers(s, now, 0, i, j, middle.source);
        const real south_rise = rise;
        real new_h = middle.h;
        if (UPDATE && CLASSIC) {
            rise = classic_rise(s.c, now.dt, h.cross(), a.cross(), supply);
            if (free) new_h += rise;
        } else if (UPDATE) {
            const Mix gained = gain(s.c, now.dt, h.cross(), fraction.cross(), a.cross(), mud.cross(), supply);
            if (free) new_h = subsided(middle.h + (gained.sand + gained.mud), now.dt, middle.subsidence);
            if (owns_column && j >= tile.y0 && j < tile.y1)
                store(j, middle, free, new_h, free ? remix(s, now, column + j * pitch, middle.s, gained) : 0);
        }
        if (!TWO_STAGES) continue;

        const Mix later = middle.diffusivities(s.c, now.sea_level[LATER], RATE ? new_h : middle.h);
        second_h.push(new_h), second.push(RATE ? larger(later.sand, later.mud) : later.sand * middle.s);
        const Cross elevation = second_h.cross(), other = second.cross();
        j = row - 2, free = s.is_free(i, j, south.h);
        if (!owns_column || j < tile.y0) continue;
        const Mix south_supply = add_rivers(s, now, LATER, i, j, south.source);
        if (RATE) {
            if (free) largest_rate = larger(rate(s.c, elevation, other, south_supply, south.subsidence), largest_rate);
        } else {
            const real mixed = classic_fraction(s.c, now.dt, elevation, other, south.s, south_rise, south_supply.sand);
            store(j, south, free, subsided(elevation.center, now.dt, south.subsidence),
                  s.c.top_layer + south_rise > 0 ? mixed : real(__int_as_float(0x7FC00000)));
        }
    }
    if (!RATE) return;
    for (int distance = 16; distance; distance /= 2)
        largest_rate = larger(__shfl_xor_sync(WHOLE_WARP, largest_rate, distance), largest_rate);
    // Rates are not negative, so their bits sort as they do.
    if (threadIdx.x == 0) atomicMax(&findings->largest_rate, u64(__double_as_longlong(largest_rate)));
}
