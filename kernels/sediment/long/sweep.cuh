// Solves cells that depend on their neighbors, in whatever order they allow. src/models/sediment/long/cpu/sweep.rs is
// the twin, and explains the rounds.
//
// A warp has a tile of 32 by 32 cells, and each lane one row, as a word with a bit for each cell. In each turn every lane
// solves a cell of its row that is ready, and tells its neighbors by shifts and shuffles. So there is no queue and no atomic.
#pragma once
#include "sediment/long/problems.cuh"

constexpr int SWEEP_WARPS = 2;
// The closed form needs few registers, and more warps then fit.
constexpr int SWEEP_BLOCKS = UNIFORM_RATIO ? 12 : 8;
// A round lasts as long as its slowest tile, so one with a long path leaves the rest to the next round.
constexpr int MAX_TURNS = 40;

// What a tile keeps between rounds.
struct SweepTile {
    unsigned due[32], awaited[4][32];
    u64 wake_round, last_round;
};

struct Round {
    u64 number, halos_since;
};

struct TilePlace {
    int across, number, x0, y0, width, height;

    __device__ TilePlace(const Block& b) : across((b.x.cells + 31) / 32), number(blockIdx.x * SWEEP_WARPS + threadIdx.y) {
        x0 = number % across * 32, y0 = number / across * 32;
        width = min(32, b.x.cells - x0), height = min(32, b.y.cells - y0);
    }

    // Whether a halo lies beyond this side.
    __device__ bool ends_block(const Block& b, int side) const {
        return side == 0 ? x0 == 0 : side == 1 ? x0 + width == b.x.cells : side == 2 ? y0 == 0 : y0 + height == b.y.cells;
    }
};

template <class Problem>
__device__ __forceinline__ void start_tile(const Scheme& s, const Step& step, const Forcing& forcing, SweepTile* tiles, u64 first_round) {
    const TilePlace place(s.block);
    if (place.height <= 0) return;
    const int lane = threadIdx.x;
    unsigned words[5] = {};
#pragma unroll 4
    for (int row = 0; row < place.height; row++) {
        const Start start = lane < place.width ? Problem::start(Cell{s, step, forcing, place.x0 + lane, place.y0 + row}) : Start{};
#pragma unroll
        for (int n = 0; n < 5; n++) {
            const unsigned word = __ballot_sync(WHOLE_WARP, n == 4 ? start.is_due : start.awaited >> n & 1);
            if (lane == row) words[n] = word;
        }
    }
    SweepTile& tile = tiles[place.number];
#pragma unroll
    for (int side = 0; side < 4; side++) tile.awaited[side][lane] = words[side];
    tile.due[lane] = words[4];
    if (lane == 0) tile.wake_round = tile.last_round = first_round;
}

template <class Problem>
__device__ __forceinline__ void visit_tile(const Scheme& s, const Step& step, const Forcing& forcing, SweepTile* tiles, Round round) {
    const TilePlace place(s.block);
    if (place.height <= 0) return;
    const int number = place.number, x0 = place.x0, y0 = place.y0, width = place.width, height = place.height;
    const int lane = threadIdx.x;
    SweepTile& tile = tiles[number];
    const Sides outer = sides_where([&](int side) { return place.ends_block(s.block, side); });
    // A neighbor may wake the tile meanwhile, so the lanes must agree.
    if (!__any_sync(WHOLE_WARP, tile.wake_round >= round.number) && !(outer && round.halos_since < round.number)) return;

    unsigned due = tile.due[lane], awaited[4];
#pragma unroll
    for (int side = 0; side < 4; side++) awaited[side] = Problem::RELAXES ? 0 : tile.awaited[side][lane];
    const auto hear = [&](int side, unsigned cells) { Problem::RELAXES ? due |= cells : awaited[side] &= ~cells; };
    const auto has_news = [&](int side, int i, int j) {
        const real stamp = s.field(RELAY, 1)[s.place(x0 + i, y0 + j)];
        return stamp >= real(outer >> side & 1 ? round.halos_since : tile.last_round) && stamp < real(round.number);
    };
    const unsigned last_column = 1u << (width - 1), columns = lane < height ? 2 * last_column - 1 : 0;
    hear(0, lane < height && has_news(0, -1, lane) ? 1 : 0);
    hear(1, lane < height && has_news(1, width, lane) ? last_column : 0);
    const bool from_south = lane < width && has_news(2, lane, -1), from_north = lane < width && has_news(3, lane, height);
    const unsigned southern = __ballot_sync(WHOLE_WARP, from_south), northern = __ballot_sync(WHOLE_WARP, from_north);
    hear(2, lane == 0 ? southern : 0);
    hear(3, lane == height - 1 ? northern : 0);

    Sides woken = 0;
    bool is_unfinished = false;
    for (int turn = 0;; turn++) {
        const unsigned ready = due & ~(awaited[0] | awaited[1] | awaited[2] | awaited[3]), cell = ready & -ready;
        if (!__any_sync(WHOLE_WARP, ready != 0)) break;
        is_unfinished = turn == MAX_TURNS;
        if (is_unfinished) break;
        Sides told = 0;
        if (ready) {
            const Cell c = {s, step, forcing, x0 + __ffs(ready) - 1, y0 + lane};
            told = Problem::solve(c);
            const Sides leaving = told & ((cell == 1) | (cell == last_column) << 1 | (lane == 0) << 2 | (lane == height - 1) << 3);
            if (leaving) c.own(RELAY, 1) = real(round.number);
            woken |= leaving;
        }
        __syncwarp();
        due &= ~cell;
        const unsigned northward = __shfl_up_sync(WHOLE_WARP, told & 8 ? cell : 0, 1), southward = __shfl_down_sync(WHOLE_WARP, told & 4 ? cell : 0, 1);
        hear(0, told & 2 ? cell << 1 & columns : 0);
        hear(1, told & 1 ? cell >> 1 : 0);
        hear(2, lane > 0 ? northward & columns : 0);
        hear(3, lane < 31 ? southward : 0);
    }

    tile.due[lane] = due;
#pragma unroll
    for (int side = 0; side < 4; side++)
        if (!Problem::RELAXES) tile.awaited[side][lane] = awaited[side];
    woken = warp_reduce(woken, [](Sides a, Sides b) { return a | b; });
    if (lane < 4 && (woken & ~outer) >> lane & 1) tiles[number + (lane % 2 ? 1 : -1) * (lane / 2 ? place.across : 1)].wake_round = round.number + 1;
    if (lane != 0) return;
    tile.last_round = round.number;
    if (is_unfinished) tile.wake_round = round.number + 1;
    if (woken || is_unfinished) forcing.tally->latest_round = round.number;
}

// The twin of `Problem` in src/models/sediment/long/kernels.rs.
enum Problem : int { OF_SAND, OF_LEVEL, OF_DISTANCE, OF_DISCHARGE };

template <class Work> __device__ __forceinline__ void with_problem(Problem problem, Work work) {
    if (!RIVERS || problem == OF_SAND) work(Sand{});
    else if (problem == OF_LEVEL) work(Level{});
    else if (problem == OF_DISTANCE) work(Distance{});
    else work(Discharge{});
}

extern "C" __global__ void __launch_bounds__(32 * SWEEP_WARPS)
    start_sweep(const Scheme s, const Step step, const Forcing forcing, Problem problem, SweepTile* tiles, u64 first_round) {
    with_problem(problem, [&](auto it) { start_tile<decltype(it)>(s, step, forcing, tiles, first_round); });
}

extern "C" __global__ void __launch_bounds__(32 * SWEEP_WARPS, SWEEP_BLOCKS)
    take_round(const Scheme s, const Step step, const Forcing forcing, Problem problem, SweepTile* tiles, Round round) {
    with_problem(problem, [&](auto it) { visit_tile<decltype(it)>(s, step, forcing, tiles, round); });
}
