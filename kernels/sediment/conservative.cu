// STEPS steps of the conservative scheme in one march, and with RATE, then the rate that bounds the next.
//
// Each face is computed once. A closed face has no conductance, so an inactive cell can take part as if it
// were at zero, and gets its NaN back when it is stored. The fixed step's conductances serve every stage.
#include "march.cuh"
#include "sediment/explicit.cuh"
#include "sediment/record.cuh"

constexpr bool MARINE = MARINE_SAND || MARINE_MUD;

static_assert(sizeof(Scheme) + sizeof(Instants) + 4 * sizeof(void*) <= 4096, "older GPUs take no more arguments");

__device__ inline real east_of(const Cells& cells, real beyond, int i) { return i + 1 < CELLS ? cells[i + 1] : beyond; }

// Stage k is given row j - k. Influxes and fixed sides are seen only AT_SIDE. Only a march that REPORTS finds
// the step and the cell that failed; any other just tells whether one may have.
template <bool AT_SIDE, bool REPORTS>
struct Stages {
    const Scheme& s;
    const Instants& now;
    const Tile& tile;
    Findings* findings;
    const int x = strip_start(tile) + CELLS * threadIdx.x;

    // The rows from j south. What no stage reads costs no register.
    Cells rows[REACH + 1][FIELDS] = {};
    // Bit k is for row j - k. The last is the next lane's first column.
    unsigned active[CELLS + 1] = {};
    struct { Mix east, south; } conductances[REACH][CELLS] = {};
    // The row that each stage was given last. Its sums lack the northern face.
    struct { real h, s; Mix diffusivities, gained; real bound, along, south; } behind[REACH][CELLS] = {};
    // The sign bits of the top layer's sand and mud, joined: negative once a step may have failed.
    int signs[CELLS] = {};
    real largest_rate = 0;
    // The highest strata of the row that is finished next, and of the row after it, which are on their way from memory.
    Stratum exposed[CELLS] = {}, upcoming[CELLS] = {};

    __device__ real input(InputField field, int k, int i) const { return s.input(field, rows[k], i); }
    __device__ bool is_active(int k, int i) const { return active[i] >> k & 1; }
    __device__ bool owns_column(int i) const { return x + i >= tile.x0 && x + i < tile.x1; }
    __device__ bool owns(int j, int i) const { return owns_column(i) && j >= tile.y0 && j < tile.y1; }
    __device__ real if_open_east(int k, int i, real weight) const { return (active[i] & active[i + 1]) >> k & 1 ? weight : 0; }
    __device__ real if_open_south(int k, int i, real weight) const { return (active[i] >> k & 3) == 3 ? weight : 0; }

    // These two are of the row that stage k finishes, which is j.
    __device__ bool is_unfixed(int k, int i, int j) const { return (!AT_SIDE || s.is_in_free_box(x + i, j)) && s.is_unmarked(input(FIXED, k + 1, i)); }
    __device__ Mix supply(int k, int i, int j, const Instant& instant, int when) const {
        const Mix source = {input(SAND_SOURCE, k + 1, i), input(MUD_SOURCE, k + 1, i)};
        return AT_SIDE ? add_influxes(s, instant, when, x + i, j, source) : source;
    }

    __device__ __forceinline__ void admit(Cells (&row)[FIELDS]) {
#pragma unroll
        for (int i = 0; i < CELLS; i++) {
            const bool is_active = row[0][i] == row[0][i];
            active[i] = active[i] << 1 | is_active;
            if (!is_active) row[0][i] = row[1][i] = 0;
#pragma unroll
            for (int k = REACH; k >= 0; k--) {
#pragma unroll
                for (int f = 2; f < FIELDS; f++) rows[k][f][i] = k ? rows[k - 1][f][i] : row[f][i];
                if (k > 0 && k < STEPS) conductances[k][i] = conductances[k - 1][i];
            }
        }
        active[CELLS] = __shfl_down_sync(WHOLE_WARP, active[0], 1);
    }

    __device__ __forceinline__ void fetch_strata(int j) {
#pragma unroll
        for (int i = 0; i < CELLS; i++) exposed[i] = upcoming[i];
#pragma unroll
        for (int i = 0; i < CELLS; i += PIECE) {
            if (!owns(j, i)) continue;
            const i64 at = s.place(x + i, j);
            const Piece thickness = *reinterpret_cast<Piece*>(s.field(EXPOSED, 0) + at), sand = *reinterpret_cast<Piece*>(s.field(EXPOSED, 1) + at);
#pragma unroll
            for (int n = 0; n < PIECE; n++) upcoming[i + n] = {thickness.at[n], sand.at[n], s.marks[at + n]};
        }
    }

    __device__ __forceinline__ void store_strata(int j) const {
#pragma unroll
        for (int i = 0; i < CELLS; i += PIECE) {
            if (!owns(j, i)) continue;
            Piece thickness, sand;
#pragma unroll
            for (int n = 0; n < PIECE; n++) thickness.at[n] = exposed[i + n].thickness, sand.at[n] = exposed[i + n].sand;
            *reinterpret_cast<Piece*>(s.field(EXPOSED, 0) + s.place(x + i, j)) = thickness;
            *reinterpret_cast<Piece*>(s.field(EXPOSED, 1) + s.place(x + i, j)) = sand;
        }
    }

    __device__ __forceinline__ void find_conductances(int k, const Cells& h) {
        Mix own[CELLS + 1];
#pragma unroll
        for (int i = 0; i < CELLS; i++) own[i] = s.diffusivities(now.of[k].head.sea_level[0], h[i], rows[k], i);
        own[CELLS] = {MARINE_SAND || VARYING >> SAND & 1 ? from_east(own[0].sand) : own[0].sand,
                      MARINE_MUD || VARYING >> MUD & 1 ? from_east(own[0].mud) : own[0].mud};
#pragma unroll
        for (int i = 0; i < CELLS; i++) {
            conductances[k][i] = {conductance(if_open_east(k, i, now.of[0].head.dt * s.constants.half_weights[0]), own[i], own[i + 1]),
                                  conductance(if_open_south(k, i, now.of[0].head.dt * s.constants.half_weights[1]), own[i], behind[k][i].diffusivities)};
            behind[k][i].diffusivities = own[i];
        }
    }

    // Takes the row north of j, and gives row j a step later.
    __device__ __forceinline__ void step(int k, int j, Cells& h, Cells& fraction) {
        if (MARINE || k == 0) find_conductances(k, h);
        const real h_beyond = from_east(h[0]), fraction_beyond = from_east(fraction[0]);
        Mix westward[CELLS + 1];
#pragma unroll
        for (int i = 0; i < CELLS; i++)
            westward[i + 1] = carried(conductances[k][i].east, split_rise(h[i], fraction[i], east_of(h, h_beyond, i), east_of(fraction, fraction_beyond, i)));
        westward[0] = {from_west(westward[CELLS].sand), from_west(westward[CELLS].mud)};
#pragma unroll
        for (int i = 0; i < CELLS; i++) {
            auto& last = behind[k][i];
            const real old_h = last.h, old_fraction = last.s;
            const Mix rise = split_rise(old_h, old_fraction, h[i], fraction[i]), face = conductances[k][i].south;
            const Mix gained = with_north(last.gained, face, rise);
            last.h = h[i], last.s = fraction[i];
            last.gained = without_north(westward[i], westward[i + 1], face, rise);
            h[i] = old_h, fraction[i] = old_fraction;
            finish(k, i, j, gained, h[i], fraction[i]);
        }
    }

    __device__ __forceinline__ void finish(int k, int i, int j, Mix gained, real& h, real& fraction) {
        const Instant& instant = now.of[k];
        const bool is_free = is_unfixed(k, i, j);
        // A march that only looks for the failure again must not add this twice.
        if (SUMS_EXPORTS && REPORTS == bool(HAS_RECORD) && !is_free && is_active(k + 1, i) && owns(j, i)) {
            atomicAdd(s.field(GAINS, 1) + s.place(x + i, j), gained.sand);
            atomicAdd(s.field(GAINS, 2) + s.place(x + i, j), gained.mud);
        }
        if (SOURCES || (AT_SIDE && INFLUXES)) gained = with_supply(gained, instant.head.dt, supply(k, i, j, instant, 0));
        const bool counts = is_free && is_active(k + 1, i) && owns(j, i);
        const real rise = gained.sand + gained.mud;
        Mix layer = top_layer(s.constants, fraction, gained);
        if (HAS_RECORD && counts) layer = remix(Strata{s, s.place(x + i, j), exposed[i]}, instant.head.layer, layer, rise);
        const real new_h = SUBSIDES ? subsided(h + rise, instant.head.dt, input(SUBSIDENCE, k + 1, i)) : h + rise;
        const real mixed = sand_fraction(layer);
        if (is_free) {
            h = new_h, fraction = mixed;
            signs[i] |= high_word(layer.sand) | high_word(layer.mud);
        }
        // What is not finite stays so.
        if (k == STEPS - 1 && !is_finite(h + fraction)) signs[i] = -1;
        if (REPORTS && counts && !(is_sound(layer) && is_finite(h) && is_finite(fraction))) report_failure(s, findings, now.of[0].head.step, k, x + i, j);
    }

    // Takes the row north of j, and finds the rates in row j.
    __device__ __forceinline__ void find_rates(int j, const Cells& h) {
        // Whether it is the rate at the step's end.
        constexpr int k = STEPS, LATER = STEPS || DT_ON_GPU;
        Cells bound, to_west;
#pragma unroll
        for (int i = 0; i < CELLS; i++) {
            const Mix own = s.diffusivities(now.of[0].head.sea_level[LATER], h[i], rows[k], i);
            bound[i] = larger(own.sand, own.mud);
        }
        const real h_beyond = from_east(h[0]), bound_beyond = from_east(bound[0]);
        real to_east[CELLS];
#pragma unroll
        for (int i = 0; i < CELLS; i++) {
            const real face = if_open_east(k, i, s.constants.half_weights[0]) * (bound[i] + east_of(bound, bound_beyond, i));
            const real drop = h[i] - east_of(h, h_beyond, i);
            to_east[i] = face_rate(s.constants, face, drop), to_west[(i + 1) % CELLS] = face_rate(s.constants, face, -drop);
        }
        to_west[0] = from_west(to_west[0]);
#pragma unroll
        for (int i = 0; i < CELLS; i++) {
            auto& last = behind[k][i];
            const real face = if_open_south(k, i, s.constants.half_weights[1]) * (bound[i] + last.bound), drop = last.h - h[i];
            const real own = rate(s.constants, last.along + (last.south + face_rate(s.constants, face, drop)), supply(k, i, j, now.of[0], LATER), input(SUBSIDENCE, k + 1, i));
            if (owns(j, i) && is_active(k + 1, i) && is_unfixed(k, i, j)) largest_rate = larger(own, largest_rate);
            last.h = h[i], last.bound = bound[i];
            last.along = to_west[i] + to_east[i], last.south = face_rate(s.constants, face, -drop);
        }
    }

    // Returns whether a step may have failed.
    __device__ __forceinline__ bool run(Ring<FIELDS>& ring, const real* const (&from)[FIELDS], real* to) {
        march<STEPS ? 2 : 0, STEPS, AT_SIDE || REPORTS ? 1 : 2>(s.block, tile, ring, from, to, [&](int j, Cells (&row)[FIELDS]) {
            if constexpr (HAS_RECORD && STEPS) fetch_strata(j);
            admit(row);
#pragma unroll
            for (int k = 0; k < STEPS; k++) step(k, j - k - 1, row[0], row[1]);
            if constexpr (HAS_RECORD && STEPS) store_strata(j - 1);
            if constexpr (RATE) find_rates(j - REACH, row[0]);
#pragma unroll
            for (int i = 0; i < CELLS; i++)
                if (!is_active(STEPS, i)) row[0][i] = row[1][i] = not_a_number();
        });
        if (RATE) {
            largest_rate = warp_reduce(largest_rate, [](real own, real other) { return larger(other, own); });
            // Rates are not negative, so their bits sort as they do.
            if (threadIdx.x == 0) atomicMax(&findings->largest_rate, u64(__double_as_longlong(largest_rate)));
        }
        bool may_have_failed = false;
#pragma unroll
        for (int i = 0; i < CELLS; i++) may_have_failed |= owns_column(i) && signs[i] < 0;
        return __any_sync(WHOLE_WARP, may_have_failed);
    }
};

extern "C" __global__ void __launch_bounds__(32, BLOCKS)
    sweep(const real* old_state, real* new_state, const Tile* __restrict__ tiles, Findings* findings, const Scheme s,
          const Passed<Instants> passed) {
    __shared__ Ring<FIELDS> ring;
    const Instants& now = unwrap(passed);
    if (DT_ON_GPU && now.of[0].head.is_idle) return;
    const Tile tile = tiles[blockIdx.x];
    const auto [from] = fields_of(s, old_state);

    const auto reaches_side = [](const Axis& axis, int first, int end) { return axis.origin + first <= REACH || axis.origin + end + REACH >= axis.total; };
    constexpr bool HAS_SIDES = INFLUXES || FIXED_SIDES;
    // Testing every cell at every step would cost a third. A warp that may have failed marches again, to find the
    // step and the cell; but a record can be changed only once.
    constexpr bool AT_ONCE = HAS_RECORD && STEPS;
    const bool is_at_side = HAS_SIDES && (reaches_side(s.block.x, tile.x0, tile.x1) || reaches_side(s.block.y, tile.y0, tile.y1));
    const bool may_have_failed = is_at_side ? Stages<HAS_SIDES, AT_ONCE>{s, now, tile, findings}.run(ring, from, new_state)
                                            : Stages<false, AT_ONCE>{s, now, tile, findings}.run(ring, from, new_state);
    if (STEPS && !AT_ONCE && may_have_failed) Stages<HAS_SIDES, true>{s, now, tile, findings}.run(ring, from, new_state);
}
